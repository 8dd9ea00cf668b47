"""Write the folder that a user copies to the old host."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from uffmig.core.errors import InputError
from uffmig.core.files import atomic
from uffmig.core.results import Binding
from uffmig.core.tensors import Feed
from uffmig.runtimes.recorder.uffmig_record import FORMAT_VERSION, INPUTS_FILE, INPUTS_METADATA

SCRIPT_FILE = "uffmig_record.py"
_DRIVER, _DRIVER_IN_A_KIT = "uffmig.runtimes.trt.driver", "uffmig_driver"


def kit_files(folder: Path) -> list[Path]:
    return [folder / INPUTS_FILE, *_programs(folder)]


def _programs(folder: Path) -> dict[Path, bytes]:
    """The recorder and the driver, which has a name of its own where there is no uffmig."""
    script = resources.files("uffmig.runtimes.recorder").joinpath(SCRIPT_FILE).read_text(encoding="ascii")
    modules = [file for file in resources.files(_DRIVER).iterdir() if file.name.endswith(".py")]
    driver = {folder / _DRIVER_IN_A_KIT / file.name: file.read_bytes() for file in modules}
    return {folder / SCRIPT_FILE: script.replace(_DRIVER, _DRIVER_IN_A_KIT).encode(), **driver}


def write_recorder(
    folder: Path, inputs: Sequence[Binding], output_names: Sequence[str], feeds: Sequence[Feed]
) -> list[Path]:
    """Returns the script, then its inputs. The feeds have a batch axis, and the layout of `inputs`."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --script a folder.")
    metadata = {
        "format_version": FORMAT_VERSION,
        "inputs": [dataclasses.asdict(entry) for entry in inputs],
        "output_names": list(output_names),
        "runs": len(feeds),
    }
    arrays: dict[str, Any] = {INPUTS_METADATA: np.frombuffer(json.dumps(metadata).encode(), np.uint8)}
    for run, feed in enumerate(feeds):
        arrays |= {f"run{run}_input{index}": feed[entry.name] for index, entry in enumerate(inputs)}
    with contextlib.ExitStack() as files:
        for path, content in _programs(folder).items():
            files.enter_context(atomic(path)).write_bytes(content)
        with files.enter_context(atomic(folder / INPUTS_FILE)).open("wb") as file:
            np.savez(file, **arrays)
    return [folder / SCRIPT_FILE, folder / INPUTS_FILE]
