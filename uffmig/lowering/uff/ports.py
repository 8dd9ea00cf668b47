"""Restructure multi-output nodes so that every input is a plain node id, and the parser still wires it right.

The parser gives an ordinary op output 0 of the node that it names. Only a Concat or an output
marker receives them all.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.core.findings import Task
from uffmig.core.tensors import Port
from uffmig.formats.schema import uff_pb2 as pb
from uffmig.formats.uff_editor import Editor
from uffmig.formats.uff_fields import MARKER
from uffmig.formats.uff_names import INDEX_ATTR, port_node, renamed
from uffmig.frontend.graph import Graph, name_of, spec_of
from uffmig.frontend.maps.edges import port_among
from uffmig.frontend.old_parser.network import with_size
from uffmig.frontend.surgery.layouts import takes_planar
from uffmig.lowering.tensor import Tensor
from uffmig.lowering.uff.writer import Facts, Remarks

METHODS = ("concat", "index", "slices")
# Which inputs hold the data and the axis.
_SPLITTERS = {"_Split": (1, 0), "_SplitV": (0, 2), "_Unpack": (0, None)}


@dataclass
class Bound(Remarks):
    originals: dict[str, str] = field(default_factory=dict)  # for a copied or renamed node, its name in the graph


@dataclass
class _Fork:
    """A multi-output node and its readers."""

    node: pb.Node
    source: ir.Node
    is_plugin: bool
    outputs: list[Tensor | None]
    reads: list[tuple[pb.Node, int]]

    @property
    def used(self) -> list[int]:
        return sorted({number for _, number in self.reads})

    @property
    def known(self) -> list[Tensor]:
        return [output for output in self.outputs if output]

    @property
    def is_splitter(self) -> bool:
        return self.node.operation in _SPLITTERS and not any("_u_" in key for key in self.node.fields)

    @property
    def is_planar(self) -> bool:
        """Whether its outputs are channels-last maps that lie as C,H,W."""
        is_map = any(output is None or output.rank == 4 for output in self.outputs)
        return is_map and not spec_of(self.source).is_stock and any(takes_planar(self.source))

    def text(self, number: int) -> str:
        return f"{self.node.id}:{number}"


def bind_ports(
    editor: Editor, facts: Facts, graph: Graph, plugins: Collection[str], choices: Mapping[str, str]
) -> Bound:
    """`choices` maps a node, or "" for all, to a method. `facts` gains the new nodes."""
    sources = {name_of(node): node for node in [*graph.nodes.values(), *graph.live_nodes()]}
    by_id = {node.id: node for node in editor.nodes}
    reads = defaultdict(list)
    for reader in editor.nodes:
        for port in (Port.parse(text) for text in reader.inputs if text not in by_id):
            reads[port.node].append((reader, port.number))
    binder = _Binder(editor, facts)
    blockers = binder.bound.blockers
    for name, found in reads.items():
        count = len(sources[name].outputs)
        if count == 1:
            binder.targets[f"{name}:0"] = name
            continue
        outputs = [facts.get(Port(name, number)) for number in range(count)]
        fork = _Fork(by_id[name], sources[name], name in plugins, outputs, found)
        try:
            binder.bind(fork, choices.get(name) or choices.get(""))
        except NodeError as error:
            blockers.append((name, str(error)))
    blockers += [
        (name, "--bind names it, but it is no multi-output node that is read.")
        for name in choices.keys() - reads.keys() - {""}
    ]
    editor.redirect(binder.targets)
    return binder.bound


class _Binder:
    def __init__(self, editor: Editor, facts: Facts) -> None:
        self._editor, self._facts = editor, facts
        self._ids = {node.id for node in editor.nodes}
        self.targets: dict[str, str] = {}
        self.bound = Bound()
        self.notes = self.bound.notes

    def bind(self, fork: _Fork, method: str | None) -> None:
        name = fork.node.id
        if not fork.node.operation.startswith("_"):
            raise NodeError(f"output {fork.used[-1]} of {fork.node.operation} does not exist in UFF. Convert to ONNX.")
        is_top_k = fork.node.operation == "_TopKV2" and not fork.is_plugin
        if method in ("concat", "index") and (is_top_k or (fork.is_splitter and not fork.is_plugin)):
            self.notes.append((name, f"--bind {method} has no effect here, since no map makes it a plugin."))
            method = None
        if is_top_k:  # each output is spelled out later
            self._bind_by_index(fork)
            return
        if method is None and not fork.is_splitter and self._bind_directly(fork):
            return
        is_cut = fork.is_splitter and method != "concat"
        axis, obstacle = self._cut_axis(fork) if is_cut else self._join_axis(fork)
        if method == "slices" and not fork.is_splitter:
            raise NodeError("--bind slices needs a plain Split, SplitV or Unpack. Convert the frozen graph with it.")
        if method in ("slices", "concat") and axis is None:
            raise NodeError(f"--bind {method} is not possible: {obstacle}. Use --bind index.")
        if method == "index" or axis is None:
            self._bind_by_index(fork)
            task = Task(
                f"Bound as one node for each output, since {'--bind says so' if method else obstacle}. The plugin "
                f"{fork.node.operation[1:]} must read the int field `{INDEX_ATTR}`, and give that output alone."
            )
            self.notes.append((name, task))
        elif is_cut:
            self._slice_outputs(fork, fork.node.inputs[_SPLITTERS[fork.node.operation][0]], axis, joined=False)
            self.notes.append((name, "Bound as slices of its input: it only cuts a tensor, so no plugin is needed."))
        else:
            joined = self._editor.fresh(f"{name}/outputs")
            self._slice_outputs(fork, joined, axis, joined=True)
            self._editor.add(joined, "Concat", [self._keep(fork)], {"axis": axis})
            first, total = fork.known[0], sum(output.shape[axis] for output in fork.known)
            self._facts[Port(joined)] = first.resized(with_size(first.shape, axis, total))
            self.notes.append((
                name,
                f"Bound as one Concat of its {len(fork.outputs)} outputs on axis {axis}, and a slice for each one that "
                "is read. They agree in type and in the other sizes, so the plugin stays as it is.",
            ))  # fmt: skip

    def _record(self, port: Port, fact: Tensor | None) -> None:
        if fact:
            self._facts[port] = fact

    def _clashes(self, fork: _Fork) -> bool:
        return any(Port(fork.node.id, number).tensor_name in self._ids for number in range(1, len(fork.outputs)))

    def _keep(self, fork: _Fork) -> str:
        """The id under which the node stays. The parser names its outputs `id_1`, `id_2`, which must be free."""
        if self._clashes(fork):
            self.notes.append((fork.node.id, "Renamed, since the parser would give an output another node's name."))
            self.bound.originals[renamed(fork.node.id)] = fork.node.id
            fork.node.id = renamed(fork.node.id)
            for number in range(len(fork.outputs)):
                self._record(Port(fork.node.id, number), fork.outputs[number])
        self._editor.taken.update(Port(fork.node.id, number).tensor_name for number in range(len(fork.outputs)))
        return fork.node.id

    def _bind_directly(self, fork: _Fork) -> bool:
        """Nothing need change if every reader takes all outputs in order, as a Concat and the markers can."""
        everything = [fork.text(number) for number in range(len(fork.outputs))]
        readers = list({reader.id: reader for reader, _ in fork.reads}.values())
        markers = [reader for reader in readers if reader.operation == MARKER]
        marked = [text for marker in markers for text in marker.inputs]
        joins = [reader for reader in readers if reader.operation == "Concat" and list(reader.inputs) == everything]
        # The parser restores no layout for several outputs of one node.
        can_mark = (
            marked == everything and not self._clashes(fork) and not (fork.is_planar and None not in fork.outputs)
        )
        if len(markers) + len(joins) < len(readers) or (markers and not can_mark):
            return False
        name = self._keep(fork)
        for reader in [*joins, *markers[:1]]:
            reader.inputs[:] = [name]
        for marker in markers[1:]:
            self._editor.discard(marker)
        self.notes.append((name, "Left as it is: its readers take all of its outputs in order, as the parser can."))
        return True

    def _bind_by_index(self, fork: _Fork) -> None:
        for number in fork.used:
            fields = dict(fork.node.fields) | {f"{INDEX_ATTR}_u_int": number}
            name = self._editor.add(port_node(fork.node.id, number), fork.node.operation, fork.node.inputs, fields)
            self.targets[fork.text(number)], self.bound.originals[name] = name, fork.node.id
            self._record(Port(name), fork.outputs[number])

    def _slice_outputs(self, fork: _Fork, data: str, axis: int, *, joined: bool) -> None:
        drops_axis = fork.node.operation == "_Unpack" and not joined
        sizes = [1 if drops_axis else output.shape[axis] for output in fork.known]
        rank = fork.known[0].rank + drops_axis
        edges = list(itertools.accumulate(sizes, initial=0))
        if not joined:
            self._editor.discard(fork.node)
        for number in fork.used:
            rows: list[tuple[int | None, int | None, int]] = [(None, None, 1)] * rank
            rows[axis] = (edges[number], edges[number + 1], 1)
            # With the node gone, its slices can take the names that the parser would have given its outputs.
            name = Port(fork.node.id, number).tensor_name
            if joined or (number and name in self._ids):
                name = self._editor.fresh(port_node(fork.node.id, number))
            self.targets[fork.text(number)] = self._editor.strided_slice(name, data, rows, drops_axis << axis)
            self._record(Port(name), fork.outputs[number])

    def _input_fact(self, fork: _Fork, index: int | None) -> Tensor | None:
        if index is None or index >= len(fork.node.inputs):
            return None
        return self._facts.get(port_among(fork.node.inputs[index], self._ids))

    def _cut_axis(self, fork: _Fork) -> tuple[int | None, str]:
        data_at, axis_at = _SPLITTERS[fork.node.operation]
        data, stated = self._input_fact(fork, data_at), self._input_fact(fork, axis_at)
        if data is None or None in fork.outputs:
            return None, "its shapes are not known (give them with --shape)"
        unpack_axis = fork.node.fields.get("axis", pb.Data()).i
        axis = data.axis(unpack_axis if stated is None else stated.integer("axis"))
        if not isinstance(data.shape[axis], int):
            return None, "it cuts an axis of free size (fix it with --shape)"
        return axis, ""

    def _join_axis(self, fork: _Fork) -> tuple[int | None, str]:
        if None in fork.outputs:
            return None, "the shapes of its outputs are not known (give --shape, and --source for a UFF file)"
        if len({output.dtype for output in fork.known}) > 1:
            return None, "its outputs differ in type"
        shapes = [output.shape for output in fork.known]
        if len(set(map(len, shapes))) == 1:
            differing = {axis for axis, sizes in enumerate(zip(*shapes, strict=True)) if len(set(sizes)) > 1}
            possible = [
                axis
                for axis in range(1, len(shapes[0]))  # the parser cannot join or cut the batch
                if differing <= {axis} and all(isinstance(shape[axis], int) for shape in shapes)
            ]
            # Joining on the axis that the plugin cut reads best.
            data = self._input_fact(fork, 0)
            cut = [a for a in possible if data and data.rank == len(shapes[0]) and data.shape[a] != shapes[0][a]]
            if possible and data and data.rank != len(shapes[0]):
                return possible[0], ""  # the one axis that lies in front, however the plugin pads its shapes
            if possible:
                return (cut or possible)[-1], ""
        return None, "its outputs differ in shape, so no Concat can hold them"
