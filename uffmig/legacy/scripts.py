"""Run a conversion script as `python script.py` would, with our modules in place of the old ones."""

from __future__ import annotations

import contextlib
import importlib.util
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from uffmig.errors import MissingComponentError
from uffmig.files import read_bytes
from uffmig.legacy.converter import Converter
from uffmig.legacy.real_tensorflow import tensorflow_on_demand
from uffmig.maps import stand_ins
from uffmig.maps.user_code import executed


def run_script(script: Path, arguments: Sequence[str], converter: Converter) -> int:
    text = read_bytes(script).decode(errors="replace")
    functions = {
        "from_tensorflow": converter.from_tensorflow,
        "from_tensorflow_frozen_model": converter.from_tensorflow_frozen_model,
    }
    modules = (
        stand_ins.graphsurgeon()
        | stand_ins.tensorrt(lambda name: _no_parser(name, converter.written))
        | stand_ins.make_modules(
            {"uff": {**functions, "__version__": "0.6.9"}, "uff.converters.tensorflow.conversion_helpers": functions}
        )
    )
    with contextlib.ExitStack() as undo:
        if importlib.util.find_spec("tensorflow"):
            undo.enter_context(tensorflow_on_demand(text))
        else:
            modules |= stand_ins.tensorflow("Install the extra: pip install '.[tf]' in the uffmig folder.")
        undo.enter_context(stand_ins.installed(modules))
        undo.callback(setattr, sys, "argv", sys.argv)
        sys.argv = [str(script), *arguments]
        try:
            with executed(script, "__main__"):
                return 0
        except SystemExit as stop:
            if stop.code is None or isinstance(stop.code, int):
                return stop.code or 0
            print(stop.code, file=sys.stderr)
            return 1


def _no_parser(name: str, written: Sequence[Path]) -> MissingComponentError:
    if written:
        remedy = f"{written[-1]} is written: go on with `uffmig migrate {shlex.quote(str(written[-1]))} -o DIR`."
    else:
        remedy = "Build the engine with `uffmig migrate MODEL.uff -o DIR`; `output_filename` makes `uff` save the file."
    return MissingComponentError(f"The script stops at {name}, since TensorRT no longer has a UFF parser. {remedy}")
