"""`run` and `convert_to_uff`: the old ways to make a UFF file."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from uffmig.core.files import AnyPath

if TYPE_CHECKING:
    from uffmig.compat.legacy.converter import Converter


def run(script: AnyPath, arguments: Sequence[str] = ()) -> int:
    """Run an old conversion script unchanged, with uffmig's `graphsurgeon` and `uff`, and return its exit status.

    An exception that ends the script is raised as an `UffmigError` that shows the script's line.
    The script runs in this process, and changes `sys.modules`, `sys.argv` and `open` while it does.
    """
    from uffmig.compat.legacy.scripts import run_script

    return run_script(Path(script), [os.fspath(argument) for argument in arguments], converter_for(Path(script)))


def converter_for(script: Path) -> Converter:
    from uffmig.compat.legacy.converter import Converter
    from uffmig.frontend.maps.plugin_maps import apply_map_here

    return Converter(apply_map_here, script.absolute())


def convert_to_uff(
    model: AnyPath,
    out: AnyPath | None = None,
    *,
    outputs: Sequence[str] = (),
    input_nodes: Sequence[str] = (),
    preprocessor: AnyPath | None = None,
    text: bool = False,
    write_preprocessed: bool = False,
    list_nodes: bool = False,
    quiet: bool = False,
    debug: bool = False,
) -> None:
    """Do what NVIDIA's `convert-to-uff` did. `out` is the model's name with `.uff` unless given."""
    from uffmig.compat.legacy.converter import Converter
    from uffmig.frontend.maps.plugin_maps import apply_map

    Converter(apply_map).from_tensorflow_frozen_model(
        model,
        outputs,
        preprocessor,
        output_filename=out or Path(model).parent / f"{Path(model).stem}.uff",
        input_node=input_nodes,
        text=text,
        write_preprocessed=write_preprocessed,
        list_nodes=list_nodes,
        quiet=quiet,
        debug_mode=debug,
    )
