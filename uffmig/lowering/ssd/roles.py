"""Check what NMS_TRT says of its inputs against their shapes, and find the values that fit."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.core.stock import GRID_ANCHORS
from uffmig.core.text import shell_word
from uffmig.formats.onnx_graphs import inputs
from uffmig.frontend.graph import attr, name_of, origin
from uffmig.lowering.builder import Builder
from uffmig.lowering.operands import FIX_THE_MAP, item_size, setting
from uffmig.lowering.ssd.anchors import stated_maps
from uffmig.lowering.tensor import Tensor


def sort_inputs(b: Builder, node: ir.Node, tensors: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """The offsets, the scores and the priors."""
    order, classes = list(attr(node, "inputOrder")), setting(node, "numClasses")
    sizes, shared = [item_size(x) for x in tensors], bool(setting(node, "shareLocation"))
    everything = range(len(tensors))

    def fitting_classes(places: Sequence[int]) -> int | None:
        offsets, scores, priors = (sizes[at] for at in places)
        count = priors // 8
        if not count or priors % 8 or scores % count or (tensors[places[2]].shape[1] not in (2, priors)):
            return None
        return scores // count if offsets == 4 * count * (1 if shared else scores // count) else None

    # Maps often leave a stray input, which inputOrder may or may not count.
    readings = [order] if len(set(order) & set(everything)) == len(order) == 3 else []
    if sorted(order) == [0, 1, 2]:
        readings += [[three[at] for at in order] for three in itertools.combinations(everything, 3)]
    for places in readings:
        if fitting_classes(places) == classes:
            for stray in set(everything) - set(places):
                b.note(f"Its input {stray} holds no offsets, scores or priors, and is ignored.")
            advice = _maps_that_fit(node, tensors[places[0]])
            if advice:
                b.note(f"The anchors are as the file states them, but do not lie on the feature maps: {advice}.")
            offsets, scores, priors = (tensors[at] for at in places)
            return offsets, scores, priors

    found = f"its inputs hold {', '.join(map(str, sizes))} numbers an item"
    fits = [(list(p), count) for p in itertools.permutations(everything, 3) if (count := fitting_classes(p))]
    if fits:
        places, count = min(fits, key=lambda fit: (fit[1] != classes, fit[0] != order))
        values = {"inputOrder": (order, places), "numClasses": (classes, count)}
        wrong = {name: (old, new) for name, (old, new) in values.items() if old != new}
        changes = "; ".join(f"{name}={new} fits, and not {old}" for name, (old, new) in wrong.items())
        hint = " numClasses counts the background." if count == classes + 1 else ""
        word = shell_word(name_of(node))
        flags = " ".join(f"--plugin-option {word}.{name}={_bare(new)}" for name, (_, new) in wrong.items())
        raise NodeError(f"{found}: {changes}.{hint} Correct the plugin map, or give {flags}.")
    for x in tensors:
        advice = _maps_that_fit(node, x)
        if advice:
            raise NodeError(f"{found}, so the anchors do not match the feature maps: {advice}. {FIX_THE_MAP}")
    raise NodeError(
        f"{found}. P priors need {'4P' if shared else f'{4 * classes}P'} offsets, {classes}P scores and 8P numbers "
        f"of their own. Check numClasses, shareLocation and the anchors' aspectRatios. {FIX_THE_MAP}"
    )


def _bare(value: object) -> str:
    return str(value).strip("[]").replace(" ", "")


def _maps_that_fit(node: ir.Node, heads: Tensor) -> str | None:
    """Nothing if the GridAnchor in front of the node agrees with the convolutions, or if either is not found."""
    joins = [origin(value) for value in inputs(node)]
    makers = {origin(value) for join in joins for value in inputs(join) if origin(value).op_type in GRID_ANCHORS}
    if len(makers) != 1:
        return None
    maker, maps = makers.pop(), _feature_maps(heads.value)
    if not maps or maps == stated_maps(maker):
        return None
    is_rect = maker.op_type == "GridAnchorRect_TRT"
    if is_rect or any(height != width for height, width in maps):
        sizes, op = [size for pair in maps for size in pair], "" if is_rect else " as a GridAnchorRect_TRT"
    else:
        sizes, op = [height for height, _ in maps], ""
    return f"featureMapShapes={sizes} with numLayers={len(maps)} fits {name_of(maker)}{op}"


def _feature_maps(heads: ir.Value) -> list[tuple[int, int]]:
    """The sizes of the convolutions that were joined into a tensor."""
    join = _upstream(heads, "Concat")
    if join is None:
        return []
    convolutions = [_upstream(part, "Conv") for part in inputs(join)]
    shapes = [list(conv.outputs[0].shape or ())[2:] if conv else [] for conv in convolutions]
    sizes = [[size for size in shape if isinstance(size, int)] for shape in shapes]
    return [(height, width) for height, width in sizes] if all(len(pair) == 2 for pair in sizes) else []


def _upstream(value: ir.Value, op: str) -> ir.Node | None:
    node = value.producer()
    while node is not None and node.op_type not in ("Concat", "Conv"):
        node = inputs(node)[0].producer()
    return node if node is not None and node.op_type == op else None
