"""What TensorRT's UFF parser refuses or misreads. It was not run: this follows NVIDIA's samples and users' reports."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from uffmig.diagnoses import Refusal
from uffmig.reading.uff import main_graph
from uffmig.results import PortUse
from uffmig.schema import uff_pb2
from uffmig.stock import STOCK_PLUGINS

_SOURCE = "NVIDIA's UFF samples, and users' reports"
_MENDED = ("Switch", "Merge", "RandomUniform")


def parser_refusals(meta: uff_pb2.MetaGraph, ports: Iterable[PortUse]) -> Iterator[Refusal]:
    nodes = main_graph(meta).nodes
    ids = {node.id for node in nodes}
    for node in nodes:
        op = node.operation.removeprefix("_")
        if op != node.operation and op not in STOCK_PLUGINS:
            is_training = op in _MENDED
            remedy = "removes it if it only serves training" if is_training else "load one, or use `uffmig migrate`"
            message = f"the UFF parser has no {op}, and needs a plugin of that name"
            yield _refusal("uff-operation", node.id, op, message, remedy, mendable=is_training)
        if numbered := next((text for text in node.inputs if text not in ids), None):
            message = f"the UFF parser cannot find the input {numbered}, since it takes plain node ids only"
            yield _refusal("uff-port", node.id, op, message, "binds the port in a way that it takes", mendable=True)
    for use in ports:
        for reader in use.readers if use.port is None else ():
            message = f"the UFF parser gives it output 0 of {use.node}, whichever was meant"
            yield _refusal("uff-lost-port", reader, "", message, "give `uffmig fix` --source or --port", mendable=False)


def _refusal(rule: str, node: str, op: str, message: str, remedy: str, *, mendable: bool) -> Refusal:
    return Refusal(rule=rule, message=message, node=node, op=op, mendable=mendable, remedy=remedy, source=_SOURCE)
