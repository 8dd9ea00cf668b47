"""`--plugin-option`: set what a file does not record, because it was compiled into the plugin."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import onnx_ir as ir

from uffmig.core.errors import InputError, suggest
from uffmig.core.stock import NAMESAKES, STOCK_PLUGINS, TF_SUPPRESSIONS
from uffmig.frontend.graph import Graph, attr, name_of, spec_of

_MULTIPLIERS = [0.1, 0.1, 0.2, 0.2]
_TAO = ("MultilevelProposeROI_TRT", "MultilevelCropAndResize_TRT", "GenerateDetection_TRT")
_TAO_IMAGE = [3, 832, 1344]

# The values of NVIDIA's own builds. Each also gives its option's type.
DEFAULTS: dict[str, dict[str, Any]] = {
    "ProposalLayer_TRT": {
        "image_size": [3, 1024, 1024],
        "anchor_scales": [32.0, 64.0, 128.0, 256.0, 512.0],
        "anchor_ratios": [0.5, 1.0, 2.0],
        "backbone_strides": [4, 8, 16, 32, 64],
        "anchor_stride": 1,
        "offset_multipliers": _MULTIPLIERS,
        "min_score": 0.01,
    },
    "DetectionLayer_TRT": {"offset_multipliers": _MULTIPLIERS, "min_score": 0.01},
    "PyramidROIAlign_TRT": {
        "pooled_size": 7,
        "legacy": 1,
        "legacy_image_size": [1024, 1024],
        "image_size": [1024, 1024],
        "fpn_scale": 224,
        "sampling_ratio": 0,
        "roi_coords_absolute": 1,
        "roi_coords_swap": 0,
        "roi_coords_plusone": 0,
        "roi_coords_transform": 2,
    },
    "MultilevelProposeROI_TRT": {
        "image_size": _TAO_IMAGE,
        "min_level": 2,
        "anchor_scale": 8.0,
        "anchor_widths": [1.0, 1.4, 0.7],
        "anchor_heights": [1.0, 0.7, 1.4],
    },
    "MultilevelCropAndResize_TRT": {"image_size": _TAO_IMAGE},
    "GenerateDetection_TRT": {"image_size": _TAO_IMAGE, "offset_divisors": [10.0, 10.0, 5.0, 5.0], "min_score": 0.01},
    **NAMESAKES,
    **{op: {"topK": 2048} for op in TF_SUPPRESSIONS},  # for one class
}


def option(node: ir.Node, name: str) -> Any:
    """The node's attribute, or else the stock value."""
    return attr(node, name, DEFAULTS[node.op_type][name])


def apply_plugin_options(graph: Graph, options: Mapping[str, Any]) -> None:
    """Keys are `OP_OR_NODE.name`; a node's own entry wins. Values are numbers, lists, or text such as `3,512,512`."""
    plugins = [node for node in graph.nodes.values() if node.op_type in STOCK_PLUGINS or node.op_type in DEFAULTS]
    ops = {node.op_type for node in plugins}
    unsized = [node for node in plugins if "image_size" not in spec_of(node).attrs]
    for key in sorted(options, key=lambda key: key.rpartition(".")[0] not in ops):
        target, _, name = key.rpartition(".")
        chosen = [node for node in plugins if node.op_type == target]
        chosen = chosen or [node for node in plugins if name_of(node) == target]
        if not chosen:
            hint = suggest(target, [*ops, *map(name_of, plugins)]) or f" It has: {', '.join(sorted(ops)) or 'none'}."
            raise InputError(
                f"--plugin-option {key} names no stock plugin of {graph.path}. Write OP_OR_NODE.name=value.{hint}"
            )
        for node in chosen:
            spec = spec_of(node)
            known = {name: value for name, value in spec.attrs.items() if _is_numeric(value)}
            known |= DEFAULTS.get(spec.op, {})
            if name not in known:
                listed = ", ".join(sorted(known)) or "none"
                raise InputError(f"--plugin-option {key}: {spec.op} has no option `{name}`. Its options: {listed}.")
            spec.attrs[name] = _parse(key, options[key], known[name])
    _share_image_size(unsized)


def _share_image_size(unsized: list[ir.Node]) -> None:
    """Plugins without the attribute were all compiled with one header, so a size given for one holds for the rest."""
    given = {node.op_type: attr(node, "image_size") for node in unsized if attr(node, "image_size", None)}
    of_tao = [given[op] for op in _TAO if op in given]
    for node in unsized:
        attrs = spec_of(node).attrs
        if node.op_type in _TAO and of_tao:
            attrs.setdefault("image_size", of_tao[0])
        elif node.op_type == "PyramidROIAlign_TRT" and "ProposalLayer_TRT" in given:
            attrs.setdefault("legacy_image_size", given["ProposalLayer_TRT"][1:])


def _is_numeric(value: Any) -> bool:
    items = _items(value)
    return bool(items) and all(isinstance(item, int | float) for item in items)


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _parse(key: str, given: Any, model: Any) -> Any:
    """Give the value the type of `model`."""
    is_list = isinstance(model, list)
    is_float = any(isinstance(item, float) for item in _items(model))
    if isinstance(given, str):
        items = given.strip("[]() ").split(",")
    else:
        items = given if hasattr(given, "__iter__") else [given]
    try:
        numbers = [float(item) for item in items]
    except (TypeError, ValueError):
        numbers = []
    fits = all(math.isfinite(number) and (is_float or number.is_integer()) for number in numbers)
    if not (numbers and fits and (is_list or len(numbers) == 1)):
        kind = "number" if is_float else "integer"
        wanted = f"{kind}s" if is_list else f"one {kind}"
        example = ",".join(map(str, _items(model)[:8]))
        raise InputError(f"--plugin-option {key} takes {wanted}, as in {key}={example}, and not {given!r}.")
    values = numbers if is_float else [int(number) for number in numbers]
    return values if is_list else values[0]
