"""Numbering the outputs of the node that replaces a namespace."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from uffmig.core.errors import InputError, suggest
from uffmig.core.limits import MAX_PORTS
from uffmig.core.stock import STOCK_PLUGINS
from uffmig.core.tensors import Port
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.frontend.graph import PORT_COUNT_ATTRS, TWO_PORTS
from uffmig.frontend.maps.edges import data_inputs, short, source
from uffmig.frontend.maps.notes import note
from uffmig.frontend.maps.records import record_of

_TENSORFLOW_OPS = """
    Abs Acos Acosh Add AddN AddV2 ArgMax ArgMin Asin Asinh Atan Atanh AvgPool BatchMatMul BatchMatMulV2 BatchToSpaceND
    BiasAdd Cast Ceil Concat ConcatV2 Const Conv2D Conv2DBackpropInput Cos Cosh DepthToSpace DepthwiseConv2dNative Div
    Elu Exp ExpandDims Floor FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3 Gather GatherV2 Identity LeakyRelu Log
    LogSoftmax LRN MatMul Max Maximum MaxPool Mean Min Minimum MirrorPad Mul Neg Pack Pad PadV2 Placeholder
    PlaceholderWithDefault Pow Prod RealDiv Relu Relu6 Reshape ResizeBilinear ResizeNearestNeighbor Rsqrt Selu Shape
    Sigmoid Sin Sinh Slice Softmax Softplus Softsign SpaceToBatchND SpaceToDepth Sqrt Square Squeeze StridedSlice Sub
    Sum Tan Tanh Tile Transpose
"""
TENSORFLOW_OPS = frozenset(_TENSORFLOW_OPS.split())
_FIXED_OUTPUTS = TENSORFLOW_OPS | STOCK_PLUGINS
_MERGING_IS_USUAL = ("Placeholder", "GridAnchor", "NMS", "BatchedNMS")
_NO_RESULT = {"NoOp", "Assert"}


@dataclass
class Group:
    """A replacement, and the nodes that it stands for in GraphDef order."""

    plugin: pb.NodeDef
    members: dict[str, pb.NodeDef] = field(default_factory=dict)
    leaving: set[Port] = field(default_factory=set)
    outputs: list[Port] = field(default_factory=list)
    # The plugin's port for each leaving tensor. Empty where the op defines its own outputs.
    numbers: dict[Port, int] = field(default_factory=dict)


def number_outputs(group: Group, stated: Sequence[str] | None, read: Collection[str], divided: Collection[str]) -> None:
    """Fill in `outputs` and `numbers`. `divided` are the nodes whose ports go to different plugins."""
    place = {name: index for index, name in enumerate(group.members)}
    tensors = sorted(group.leaving, key=lambda port: (place[port.node], port.number)) or _ends(group, read)
    roots: dict[Port, Port] = {}
    if stated is not None:
        group.outputs = _checked(group, stated)
        exact = {port: number for number, port in enumerate(group.outputs)}
        by_root = {_root(group, port, roots): number for port, number in reversed(exact.items())}
        missing = sorted(short(port) for port in group.leaving if _root(group, port, roots) not in by_root)
        if missing:
            raise InputError(
                f"The outputs given for {group.plugin.name} leave out {', '.join(missing)}, which other nodes read. "
                "Add them to the list."
            )
        group.numbers = {port: exact.get(port, by_root[_root(group, port, roots)]) for port in group.leaving}
    elif group.plugin.op in _FIXED_OUTPUTS:
        group.outputs = tensors if len(tensors) == 1 else []
        distinct = {_root(group, port, roots) for port in group.leaving}
        if len(distinct) > 1 and not group.plugin.op.startswith(_MERGING_IS_USUAL):
            note(
                f"{group.plugin.name} has one output, which replaces {len(distinct)} different tensors "
                f"({', '.join(map(short, tensors[:3]))}). Check that its keys take in no more than it computes."
            )
    else:
        origins = {_root(group, port, roots).node for port in tensors}
        only = min(origins, default="")
        count = _port_count(group.members[only]) if len(origins) == 1 and only not in divided else None
        if count:
            group.numbers = {port: _root(group, port, roots).number for port in tensors}
            highest = max(group.numbers.values())
            if highest >= count:
                raise InputError(f"A node reads {only}:{highest}, but {only} has {count} outputs. Export it again.")
            group.outputs = [Port(only, number) for number in range(count)]
        else:
            group.outputs = tensors
            group.numbers = {port: number for number, port in enumerate(tensors)}


def _port_count(node: pb.NodeDef) -> int | None:
    """The number of outputs, for a node whose numbering a plugin takes over."""
    record = record_of(node)
    if record:
        return len(record.outputs) if len(record.outputs) > 1 else None
    key = PORT_COUNT_ATTRS.get(node.op, "")
    if key in node.attr:
        return node.attr[key].i if 0 < node.attr[key].i <= MAX_PORTS else None
    return 2 if node.op in TWO_PORTS else None


def _ends(group: Group, read: Collection[str]) -> list[Port]:
    ends = [node for name, node in group.members.items() if name not in read and node.op not in _NO_RESULT]
    ends = [node for node in ends if node.op != "Const"] or ends
    return [Port(node.name, number) for node in ends for number in range(_port_count(node) or 1)]


def _root(group: Group, port: Port, roots: dict[Port, Port]) -> Port:
    """The tensor behind any Identity nodes of the group."""
    trail: dict[Port, None] = {}
    while port not in roots and port not in trail:
        trail[port] = None
        node = group.members[port.node]
        inputs = data_inputs(node)
        if node.op == "Identity" and inputs and source(inputs[0]).node in group.members:
            port = source(inputs[0])
    root = roots.get(port, port)
    roots.update(dict.fromkeys(trail, root))
    return root


def _checked(group: Group, stated: Sequence[str]) -> list[Port]:
    ports = [Port.parse(text) for text in stated]
    prefix = f"The outputs given for {group.plugin.name}"
    if not ports or len(set(ports)) < len(ports):
        raise InputError(f"{prefix} are none, or repeat a tensor. List each tensor once.")
    for port in ports:
        if port.node not in group.members:
            hint = suggest(port.node, group.members)
            raise InputError(f"{prefix} name {port.node}, which is not among the nodes that it replaces.{hint}")
        count = _port_count(group.members[port.node])
        if count and port.number >= count:
            raise InputError(f"{prefix} name {short(port)}, but {port.node} has {count} outputs, counted from 0.")
    return ports
