"""Refuse an output that would replace one of the command's inputs, or that is named as another kind of file."""

from __future__ import annotations

from pathlib import Path

from uffmig.core.errors import InputError
from uffmig.core.files import check_destination
from uffmig.core.options import ModelOptions, check_options
from uffmig.formats import model_files as formats
from uffmig.formats.onnx_model import data_files_of


def refuse_suffixes(destination: Path, fitting: str, *refused: str) -> None:
    suffix = destination.suffix.lower()
    if suffix in refused:
        raise InputError(f"{destination} would be no {suffix} file. Give -o a name that ends in {fitting}.")


def protect_inputs(destination: Path, model: Path, options: ModelOptions, *others: Path | None) -> None:
    check_options(options)
    named = options.get("source"), options.get("lowerings"), options.get("calibration")
    files = [Path(name) for name in named if name]
    plugin_map = options.get("plugin_map")
    if plugin_map:
        from uffmig.frontend.maps.plugin_maps import map_file

        files.append(map_file(plugin_map))
    folder = model.parent if model.name == formats.SAVED_MODEL_FILE else model
    files += [folder / formats.SAVED_MODEL_FILE, *folder.glob("variables/variables.*")]
    check_destination(destination, model, *files, *others)
    if destination.suffix.lower() == ".onnx":
        check_destination(Path(f"{destination}.data"), model, *files, *others)


def protect_with_data(destination: Path, model: Path, options: ModelOptions, *others: Path | None) -> None:
    """And the model's external data, for a command that has not read it yet. Reads it only if there is a doubt."""
    protect_inputs(destination, model, options, *others)
    if destination.is_file() and destination.resolve().is_relative_to(model.absolute().parent.resolve()):
        check_destination(destination, *data_files_of(model))
