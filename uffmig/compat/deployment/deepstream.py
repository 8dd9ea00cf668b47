"""The keys of DeepStream's nvinfer: what they say about the old model, and what they must say about the new one."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from uffmig.compat.deployment.legacy import Legacy
from uffmig.core.errors import InputError
from uffmig.core.files import path_from
from uffmig.core.findings import Task
from uffmig.core.options import ModelOptions
from uffmig.core.results import Conversion
from uffmig.formats.config_file import ConfigFile, Entry

_KEY, _HIDDEN = "tlt-model-key", "(hidden)"
_MODELS = ("uff-file", "tlt-encoded-model", "onnx-file")
_DIMS = ("infer-dims", "uff-input-dims", "input-dims")  # the first overrides the others, which end in the order
_ORDERS = ("network-input-order", "uff-input-order")
_RETIRED = (*_MODELS, *_DIMS, *_ORDERS, _KEY, "uff-input-blob-name", "force-implicit-batch-dim")
_PATHS = ("labelfile-path", "int8-calib-file", "mean-file", "custom-lib-path", "ip-tensor-file", "op-tensor-files")
_READ = (*_RETIRED, *_PATHS, "output-blob-names", "batch-size", "network-mode", "model-engine-file")
_PRECISIONS = ("fp32", "int8", "fp16", "int8")  # by network-mode. The last is "best"
_CHANNELS = (1, 3)  # all that nvinfer can feed
_REMARKS = {
    "custom-lib-path": "Build the library of custom-lib-path again, against the new DeepStream.",
    "engine-create-func-name": "While engine-create-func-name is set, that function builds the engine, not nvinfer.",
    "layer-device-precision": "layer-device-precision names layers, and TensorRT now names them otherwise. Check it.",
}


def read_legacy(config: ConfigFile, model: Path | None) -> Legacy:
    """`model` stands in for the file that the config names."""
    notes = _check_keys(config)
    model_key = _model_key(config)
    path = model or _path_of(config, model_key)
    if path is None or (model is None and not path.exists()):
        raise InputError(f"{config.path}: {model_key} names {path}, which does not exist. Give its place with --model.")
    sizes, nhwc = _input(config, model_key == "uff-file")
    if sizes and nhwc != bool(_number(config, "network-input-order", range(2), 0)):
        notes.append("network-input-order did not match the order of the old input. It now follows the model's.")
    key = config.entry(_KEY)
    return Legacy(
        model=path,
        is_uff=model_key == "uff-file" and model is None,
        inputs={_text(config, "uff-input-blob-name") or "": sizes} if sizes else {},
        nhwc=nhwc,
        outputs=_items(config, "output-blob-names"),
        max_batch=_number(config, "batch-size", range(1, 2**31), 1),
        precision=_PRECISIONS[_number(config, "network-mode", range(4), 0)],
        calibration=_path_of(config, "int8-calib-file"),
        key=_key_in(key) if key else None,
        notes=notes,
    )


def _path_of(config: ConfigFile, key: str) -> Path | None:
    """DeepStream starts from the folder in which the config really lies."""
    text = _text(config, key)
    if not text:
        return None
    real = config.path.resolve() if config.path.is_symlink() else config.path
    return path_from(text, real.parent)


def files_of(config: ConfigFile) -> list[Path]:
    """The config itself, and the files that it names."""
    return [config.path, *filter(None, (_path_of(config, key) for key in (*_MODELS, *_PATHS, "model-engine-file")))]


def _key_in(entry: Entry) -> str:
    """A key may hold a semicolon, so only one after a space begins a comment."""
    return re.split(r"\s;", entry.value)[0].rstrip()


def _check_keys(config: ConfigFile) -> list[str]:
    notes: list[str] = [Task(remark) for key, remark in _REMARKS.items() if config.entry(key)]
    last = {entry.key: entry for entry in config.entries}
    for entry in config.entries:
        meant = re.split(r"[\s:]", entry.key.lower().replace("_", "-"))[0]
        if meant in _READ and meant != entry.key:
            raise InputError(f"{config.where(entry)}: DeepStream ignores this key. Spell it {meant}, or remove it.")
        if entry.key in _READ and entry.value != last[entry.key].value:
            notes.append(f"{config.where(entry)}: {entry.key} is set again further down. The last one counts.")
    return notes


def _model_key(config: ConfigFile) -> str:
    named = [key for key in _MODELS if config.entry(key)]
    if len(named) > 1:
        raise InputError(f"{config.path} has both {named[0]} and {named[1]}. Remove the one that is not in use.")
    if not named:
        message = f"{config.path} has no uff-file, tlt-encoded-model or onnx-file. Name the model there."
        if config.entry("model-file"):
            message += " Its model-file is a Caffe model, which uffmig does not read."
        raise InputError(message)
    return named[0]


def _input(config: ConfigFile, is_uff: bool) -> tuple[tuple[int, ...], bool]:
    """The sizes in the order of the binding, and whether that is H, W, C."""
    default = 0 if is_uff else _number(config, "network-input-order", range(2), 0)
    order = _number(config, "uff-input-order", range(3), default)
    entry = next(filter(None, map(config.entry, _DIMS)), None)
    if entry is None:
        return (), order == 1
    form, pattern = "C;H;W", r"[1-9]\d{0,8}(;[1-9]\d{0,8}){2}"
    if entry.key != "infer-dims":
        form, pattern = f"{form};ORDER", f"{pattern};[012]"
    items = ";".join(_items(config, entry.key))
    if not re.fullmatch(pattern, items):
        raise InputError(f"{config.where(entry)}: cannot read {entry.key}={entry.value}. Write it as {form}.")
    channels, height, width, *stated = map(int, items.split(";"))
    own = config.entry("uff-input-order")
    if stated and not (own and own.lines.start > entry.lines.start):
        order = stated[0]
    if order != 1 or (channels not in _CHANNELS and width in _CHANNELS):  # some write H;W;C there
        return (channels, height, width), order == 1
    return (height, width, channels), True


def _items(config: ConfigFile, key: str) -> list[str]:
    entry = config.entry(key)
    if entry is None:
        return []
    return [item.strip() for item in entry.value.split(";") if item.strip()]


def _text(config: ConfigFile, key: str) -> str | None:
    """What follows a semicolon is a comment."""
    return next(iter(_items(config, key)), None)


def _number(config: ConfigFile, key: str, allowed: range, default: int) -> int:
    entry = config.entry(key)
    if entry is None:
        return default
    text = _text(config, key) or ""
    if not re.fullmatch(r"\+?\d{1,10}", text) or int(text) not in allowed:
        span = f"from {allowed.start} to {allowed.stop - 1}"
        raise InputError(f"{config.where(entry)}: {key} is {entry.value}. Give a whole number {span}.")
    return int(text)


def rewrite(
    config: ConfigFile, destination: Path, conversion: Conversion, options: ModelOptions, max_batch: int
) -> tuple[str, str]:
    """The text of the config for the converted model, and a diff that leads to it. Neither holds the key."""
    keys = {_key_in(entry) for entry in config.entries if entry.key == _KEY}
    secrets = set(filter(None, [*keys, options.get("key"), os.environ.get("UFFMIG_KEY")]))
    config = replace(config, entries=[replace(e, comment="") if e.key == _KEY else e for e in config.entries])
    settings = _moved_paths(config, destination.parent) | _new_settings(config, conversion, options, max_batch)
    cache = options.get("calibration")  # without one, nvinfer does not turn INT8 on
    if cache and Path(cache) != _path_of(config, "int8-calib-file"):
        settings["int8-calib-file"] = _relative(Path(cache), destination.parent)
    before = _hidden(config.edited({_KEY: {_KEY: _HIDDEN}}), secrets)
    after = _hidden(config.edited(_changes(config, settings)), secrets)
    sides = (before.splitlines(keepends=True), after.splitlines(keepends=True))
    lines = difflib.unified_diff(*sides, os.fspath(config.path), os.fspath(destination))
    return after, "".join(line if line.endswith("\n") else f"{line}\n" for line in lines)


def _new_settings(config: ConfigFile, conversion: Conversion, options: ModelOptions, max_batch: int) -> dict[str, str]:
    precision, name = options.get("precision", "fp32"), conversion.path.name
    settings = {"onnx-file": name}
    shape = conversion.inputs[0].shape or ()
    if len(shape) == 4:
        nhwc = options.get("uff_nhwc", False)
        if (shape[1] in _CHANNELS) != (shape[3] in _CHANNELS) and not options.get("uff_inputs"):
            nhwc = shape[3] in _CHANNELS
        settings["infer-dims"] = ";".join(str(shape[axis]) for axis in ((3, 1, 2) if nhwc else (1, 2, 3)))
        settings["network-input-order"] = str(int(nhwc))
    if max_batch != _number(config, "batch-size", range(2**31), 1):
        settings["batch-size"] = str(max_batch)
    mode = _number(config, "network-mode", range(4), 0)
    if precision != _PRECISIONS[mode]:
        mode = _PRECISIONS.index(precision)
        settings["network-mode"] = str(mode)
    names = [output.name for output in conversion.outputs]
    if not set(_items(config, "output-blob-names")) <= set(names):
        settings["output-blob-names"] = ";".join(names)
    if config.entry("model-engine-file"):  # the name under which nvinfer saves the engine that it builds
        device = f"gpu{_text(config, 'gpu-id') or 0}"
        if _text(config, "enable-dla") == "1":
            device = f"dla{_text(config, 'use-dla-core') or 0}"
        settings["model-engine-file"] = f"{name}_b{max_batch}_{device}_{'best' if mode == 3 else precision}.engine"
    return settings


def _moved_paths(config: ConfigFile, folder: Path) -> dict[str, str]:
    way = _relative(config.path.resolve().parent, folder)
    moved = {}
    for key in _PATHS:
        texts = _items(config, key) if key.endswith("files") else _items(config, key)[:1]
        if not all(text.startswith("/") for text in texts):
            moved[key] = ";".join(os.path.normpath(Path(way, text)) for text in texts)
    return moved


def _relative(path: Path, folder: Path) -> str:
    return os.path.relpath(path.resolve(), folder.resolve())


def _changes(config: ConfigFile, settings: dict[str, str]) -> dict[str, dict[str, str]]:
    """A setting takes the place of its own key, or else of its forerunner, or else follows the model."""
    changes: dict[str, dict[str, str]] = {key: {} for key in _RETIRED}
    for key, value in settings.items():
        forerunners = {"infer-dims": _DIMS, "network-input-order": (*_ORDERS, *_DIMS)}.get(key, ())
        place = next(other for other in (key, *forerunners, *_MODELS) if config.entry(other))
        changes.setdefault(place, {})[key] = value
    return changes


def _hidden(text: str, secrets: Collection[str]) -> str:
    """Comments tend to hold the key, and earlier ones."""

    def hide(comment: re.Match[str]) -> str:
        said = comment[0]
        for secret in sorted(secrets, key=len, reverse=True):
            said = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", _HIDDEN, said)
        return said

    text = re.sub(rf"(?i)({_KEY}[ \t]*[=:][ \t]*)\S[^\r\n]*", rf"\1{_HIDDEN}", text)  # in any group, or a comment
    return re.sub(r"(?:#|(?<!\S);)[^\r\n]*", hide, text)
