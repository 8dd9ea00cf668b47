"""Run a conversion script as `python script.py` would, with our modules in place of the old ones."""

from __future__ import annotations

import builtins
import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import numpy as np

from uffmig.compat.legacy.converter import Converter
from uffmig.compat.legacy.emptied_files import emptied_files_restored
from uffmig.compat.legacy.real_tensorflow import tensorflow_on_demand
from uffmig.compat.old_builder.request import BuildReached, Request
from uffmig.compat.old_builder.session import Session
from uffmig.core.errors import InputError, MissingComponentError, UffmigError
from uffmig.core.text import shell_line, shell_word
from uffmig.formats.schema import uff_pb2
from uffmig.frontend.maps import stand_ins
from uffmig.frontend.maps.libraries import plugin_libraries
from uffmig.frontend.maps.user_code import executed

# Names that Python 2 and older NumPys had, and that mean the same today.
_ALIASES: dict[ModuleType, dict[str, object]] = {
    builtins: {"xrange": range, "raw_input": input},
    np: {"float": float, "int": int, "bool": bool, "object": object, "str": str},
}


@dataclass
class Outcome:
    request: Request
    plugin_libs: list[Path]


def run_script(script: Path, arguments: Sequence[str], converter: Converter) -> int:
    line = shell_line(["uffmig", "run", "--migrate", "DIR", str(script), *arguments])
    tensorrt = stand_ins.tensorrt(lambda name: _no_parser(name, line, converter.written))
    with plugin_libraries(), emptied_files_restored():
        return _run(script, arguments, converter, tensorrt)


def take_down(script: Path, arguments: Sequence[str], converter: Converter) -> Outcome:
    """Run a script up to its first build, or else to its end."""
    session, status = Session(converter), 0
    with plugin_libraries() as libraries, contextlib.suppress(BuildReached), emptied_files_restored():
        try:
            status = _run(script, arguments, converter, session.modules())
        except UffmigError:
            if session.request is None:
                raise
        if session.request:  # a bare `except:` caught the stop, and the script went on without its engine
            raise BuildReached
    if status and session.request is None:
        raise InputError(f"{script} ended with status {status} before it built an engine. Nothing was migrated.")
    return Outcome(session.request or _unbuilt(script, session, converter), list(dict.fromkeys(libraries)))


def _unbuilt(script: Path, session: Session, converter: Converter) -> Request:
    if session.network:
        return session.network.request()
    contents = {conversion.content for conversion in converter.conversions if conversion.content}
    if not contents:
        raise InputError(
            f"{script} ended, and neither converted nor parsed a UFF model. Check its arguments. "
            "If it builds only when its engine file is missing, move that file away."
        )
    if len(contents) > 1:
        raise InputError(f"{script} converted {len(contents)} models and built none. Give each to `uffmig migrate`.")
    return Request(contents.pop())


def _run(script: Path, arguments: Sequence[str], converter: Converter, tensorrt: stand_ins.Modules) -> int:
    modules = stand_ins.graphsurgeon() | tensorrt | _uff(converter)
    with tensorflow_on_demand(), stand_ins.installed(modules), _own_process_state([str(script), *arguments]):
        try:
            with executed(script, "__main__"):
                return 0
        except SystemExit as stop:
            if stop.code is None or isinstance(stop.code, int):
                return stop.code or 0
            print(stop.code, file=sys.stderr)
            return 1


def _uff(converter: Converter) -> stand_ins.Modules:
    functions = {
        "from_tensorflow": converter.from_tensorflow,
        "from_tensorflow_frozen_model": converter.from_tensorflow_frozen_model,
    }
    return stand_ins.make_modules(
        {
            "uff": {**functions, "__version__": "0.6.9"},
            "uff.converters.tensorflow.conversion_helpers": functions,
            "uff.model.uff_pb2": {name: item for name, item in vars(uff_pb2).items() if not name.startswith("_")},
        }
    )


@contextlib.contextmanager
def _own_process_state(argv: list[str]) -> Iterator[None]:
    """The script has its command line and the old aliases. Its changes of folder and environment end with it."""
    folder, environment = Path.cwd(), dict(os.environ)
    missing = [(module, name) for module, names in _ALIASES.items() for name in names if name not in vars(module)]
    own_argv, sys.argv = sys.argv, argv
    for module, name in missing:
        vars(module)[name] = _ALIASES[module][name]
    try:
        yield
    finally:
        for module, name in missing:
            vars(module).pop(name, None)
        sys.argv = own_argv
        os.chdir(folder)
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)


def _no_parser(name: str, line: str, written: Sequence[Path]) -> MissingComponentError:
    message = (
        f"The script stops at {name}, since TensorRT no longer has a UFF parser. "
        f"To migrate the model with the script's settings, run `{line}`."
    )
    if written:
        message += f" {written[-1]} is written, so `uffmig migrate {shell_word(str(written[-1]))} -o DIR` works too."
    return MissingComponentError(message)
