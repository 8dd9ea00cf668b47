"""The options of `migrate` that say what an old application said about its model."""

from __future__ import annotations

import re
from typing import cast

from uffmig.api.steps.inspection import describe
from uffmig.compat.deployment.legacy import Legacy
from uffmig.core.errors import InputError
from uffmig.core.options import ModelOptions
from uffmig.core.progress import quiet
from uffmig.core.results import Inspection


def settled_options(legacy: Legacy, stated: ModelOptions) -> ModelOptions:
    """The user's own options win."""
    given = cast(ModelOptions, {name: value for name, value in stated.items() if value})
    options = ModelOptions(key=legacy.key) | given
    found = None if legacy.is_uff and "" not in legacy.inputs else describe(legacy.model, options, quiet)
    if found and found.model_format == "etlt":  # it has no key, which `migrate` will say
        return options
    if found and found.model_format == "onnx":
        return _onnx_shapes(legacy, found) | _precision(legacy, given) | options
    outputs = ModelOptions() if "outputs" in given else ModelOptions(outputs=_outputs(legacy, options))
    return outputs | _precision(legacy, given) | options | _registered(legacy, given, found)


def _registered(legacy: Legacy, given: ModelOptions, found: Inspection | None) -> ModelOptions:
    inputs, nhwc = dict(legacy.inputs), legacy.nhwc
    if found and "" in inputs:
        if len(found.inputs) != 1:
            raise InputError(f"{legacy.model} has {len(found.inputs)} inputs. Name one with uff-input-blob-name.")
        inputs = {found.inputs[0].name: inputs[""]}
    stated = dict(given.get("uff_inputs") or {})
    settled = {*stated, *(given.get("shapes") or ())}
    inputs = {name: sizes for name, sizes in inputs.items() if name not in settled}
    if stated or "uff_nhwc" in given:
        nhwc = "uff_nhwc" in given
    if nhwc != legacy.nhwc:
        inputs = {name: (b, c, a) if nhwc else (c, a, b) for name, (a, b, c) in inputs.items()}
    return ModelOptions(uff_inputs=inputs | stated, uff_nhwc=nhwc and bool(inputs or stated))


def _onnx_shapes(legacy: Legacy, found: Inspection) -> ModelOptions:
    """An ONNX model states its layout and outputs itself. Only sizes that it leaves free need telling."""
    if len(legacy.inputs) != 1 or len(found.inputs) != 1:
        return ModelOptions()
    (entry,), (sizes,) = found.inputs, legacy.inputs.values()
    if not entry.shape or all(isinstance(size, int) for size in entry.shape[1:]):
        return ModelOptions()
    return ModelOptions(shapes={entry.name: (entry.shape[0] if isinstance(entry.shape[0], int) else -1, *sizes)})


def _outputs(legacy: Legacy, options: ModelOptions) -> list[str]:
    """`NMS_1` may be the second binding of `NMS`, or a node of its own."""
    numbered = {name: re.fullmatch(r"(.+)_\d+", name) for name in legacy.outputs}
    nodes = [name for name, found in numbered.items() if not found or found[1] not in numbered]
    if len(nodes) < len(numbered):
        bound = describe(legacy.model, options | {"outputs": nodes}, quiet).outputs
        if numbered.keys() <= {entry.name for entry in bound}:
            return nodes
    return legacy.outputs


def _precision(legacy: Legacy, given: ModelOptions) -> ModelOptions:
    precision = given.get("precision", legacy.precision)
    if precision != "int8" or "calibration" in given:
        return ModelOptions(precision=precision)
    if legacy.calibration and legacy.calibration.is_file():
        return ModelOptions(precision=precision, calibration=legacy.calibration)
    if "precision" not in given:
        lack = f"{legacy.calibration} is missing" if legacy.calibration else "none is named"
        legacy.notes.append(
            f"INT8 needs a calibration cache, and {lack}. The model is FP16 instead, which is DeepStream's "
            "fallback too. For INT8, add --calibration CACHE."
        )
    return ModelOptions(precision="fp16")
