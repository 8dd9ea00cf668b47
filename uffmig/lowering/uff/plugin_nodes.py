"""Give a plugin node the fields and the inputs that it needs. A plugin gets its data as it lies."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from uffmig.core.errors import NodeError
from uffmig.core.stock import GRID_ANCHORS, STOCK_PLUGINS
from uffmig.core.tensors import Port
from uffmig.frontend.old_parser.meanings import Meanings
from uffmig.frontend.old_parser.nodes import Node
from uffmig.lowering.uff.forms import Forms, Value

# What the plugins took before 8.5 where a map left a field out.
_DEFAULTS = {"FlattenConcat_TRT": {"axis": 1, "ignoreBatch": 0}}


def fit_plugin(f: Forms, node: Node, meanings: Meanings, *, keeps_differences: bool) -> list[tuple[str, str]]:
    """`meanings` are the graph's own. Returns notes."""
    defaults = _DEFAULTS.get(node.plugin or "", {})
    missing = {f"{name}_u_int": value for name, value in defaults.items() if name not in node.plugin_fields}
    if missing:
        node = replace(node, fields=node.fields | missing)
    if node.plugin in GRID_ANCHORS:
        if not node.inputs or any(f.nodes[name].operation != "Const" for name in node.inputs):
            node = replace(node, inputs=[f.const(np.ones((1, 1, 1), np.float32))])  # the parser wants one; none is read
        f.add(node, None)
        return []
    steps = f.predict(node)
    if keeps_differences and not any(step.refusal for step in steps):
        f.accept(node, steps)
        return []
    meaning = meanings.get(Port(node.id))
    wishes = dict(enumerate(meaning.takes_planar)) if meaning else {}
    names = [_prepared(f, name, wishes.get(at), meanings) for at, name in enumerate(node.inputs)]
    if node.plugin == "NMS_TRT" and len(names) == 3 and any(step.refusal for step in steps):
        for at in node.plugin_fields.get("inputOrder", [0, 2, 1])[:2]:
            names[at] = _as_vector(f, names[at])
    if names != node.inputs:
        node = replace(node, inputs=names)
    f.add(node, None)
    return [] if node.plugin in STOCK_PLUGINS else _private_notes(f, node.id)


def _prepared(f: Forms, name: str, takes_planar: bool | None, meanings: Meanings) -> str:
    """The input, lying one way under every registration."""
    steps, meaning = f.steps(name), meanings.get(Port(name))
    if not steps[0].parsed.tensors:
        return f.const(steps[0].parsed.constant("it is"))
    placements = [step.placement for step in steps if step.placement]
    if meaning is None or meaning.value is not None or len(placements) < len(steps) or steps[0].parsed.tensors[1:]:
        return name
    if f.meanings[Port(name)].shape != meaning.shape:
        raise NodeError(f"its input {name} has other axes folded into the batch, which the UFF parser cannot do")
    x = Value(name, meaning.shape[1:], meaning.is_int)
    is_map = takes_planar and x.rank == 3
    if f.is_unsettled_image(name):
        x = f.planar(x)
    elif is_map:
        is_planar = all(placement.is_planar for placement in placements)
        if not is_planar or placements[0].dims != (x.shape[2], *x.shape[:2]):
            x = f.planar(x)
    elif len({placement.dims for placement in placements}) > 1:
        x = f.settled(x)
    if takes_planar is False and not all(step.placement and step.placement.is_in_order for step in f.steps(x.id)):
        x = f.laid_in_order(x)
    return x.id


def _as_vector(f: Forms, name: str) -> str:
    meaning = f.meanings.get(Port(name))
    if meaning is None:
        return name
    return f.settled(f.reshape(Value(name, meaning.shape[1:]), [math.prod(meaning.shape)])).id


def _private_notes(f: Forms, name: str) -> list[tuple[str, str]]:
    """Say what the file expects of a plugin that uffmig cannot see into."""
    outputs = f.steps(name)[0].parsed.tensors
    given, first = outputs[0].layer.inputs, f.meanings.get(Port(f.nodes[name].inputs[0]))
    if first is None or any(tensor.known_dims is None for tensor in (*given, *outputs)):
        return []
    for number in range(len(outputs)):
        meaning = f.meanings[Port(name, number)]
        if len(meaning.shape) != len(first.shape):
            f.meanings[Port(name, number)] = replace(meaning, has_unknown_axes=True)
    takes, gives = (", ".join(str(list(tensor.dims)) for tensor in side) for side in (given, outputs))
    return [(name, f"The plugin gets each item as {takes}, which is how it lies, and must give {gives}.")]
