"""Tell the model of the old parser what lowering found out about each tensor."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from uffmig.core.tensors import Port
from uffmig.formats.onnx_graphs import inputs
from uffmig.frontend.graph import Graph, name_of, spec_of
from uffmig.frontend.old_parser.meanings import Meaning, Meanings
from uffmig.frontend.surgery.inputs import Input
from uffmig.frontend.surgery.layouts import CROPPERS, takes_planar
from uffmig.lowering.batches import Batches, batch_symbol
from uffmig.lowering.tensor import BATCH, Dim, Tensor, has_batch


def meanings_of(
    facts: Mapping[Port, Tensor], bound: Sequence[Input], graph: Graph, originals: Mapping[str, str] | None = None
) -> Meanings:
    """`graph` still has its plugins. Tensors of a free size are left out, and so are those of an R-CNN's heads."""
    firsts = [facts[Port(entry.name)].shape[:1] for entry in bound if Port(entry.name) in facts]
    batch = max((size for first in firsts for size in first if isinstance(size, int)), default=1)
    found = {port: _meaning(tensor, batch) for port, tensor in facts.items()}
    meanings = {port: meaning for port, meaning in found.items() if meaning}
    in_heads, wishes = set(), {}
    for node in graph.live_nodes():
        spec, port = spec_of(node), Port(name_of(node))
        if spec.op in CROPPERS or any(value.producer() in in_heads for value in inputs(node)):
            in_heads.add(node)  # these follow the parser's rules, and not TensorFlow's
            meanings.pop(port, None)
        elif spec.plugin or spec.replaced or spec.is_stock or len(node.outputs) > 1:
            wishes[port.node] = takes_planar(node)
            if spec.is_stock and port in meanings:
                meanings[port] = replace(meanings[port], is_stock=True)
    for name, original in {**{name: name for name in wishes}, **(originals or {})}.items():
        if Port(name) in meanings and original in wishes:
            meanings[Port(name)] = replace(meanings[Port(name)], takes_planar=wishes[original])
    return meanings


def _meaning(tensor: Tensor, batch: int) -> Meaning | None:
    """`batch` is the size that the inputs state, or 1 if it is free."""
    sizes = [_for_one_item(size) for size in tensor.shape]
    if None in sizes:
        return None
    shape = tuple(size or 0 for size in sizes)
    meaning = Meaning(shape, tensor.dtype.kind != "f", tensor.const, is_sizes=tensor.symbolic is not None)
    if tensor.known is not None:
        return meaning
    if any(map(has_batch, tensor.shape)):
        grows_alone = not any(map(has_batch, tensor.shape[1:])) and tensor.shape[0] == BATCH * shape[0]
        return replace(meaning, has_batch=True, moves_batch=not grows_alone)
    if batch == 1:
        return meaning
    if not shape or shape[0] % batch:
        return replace(meaning, moves_batch=True)
    return replace(meaning, shape=(shape[0] // batch, *shape[1:]), has_batch=True)


@functools.lru_cache(maxsize=1024)
def _for_one_item(size: Dim) -> int | None:
    if isinstance(size, int):
        return size
    if isinstance(size, Batches):
        return size.count
    number = size.subs(batch_symbol(), 1)
    return int(number) if number.is_Integer else None
