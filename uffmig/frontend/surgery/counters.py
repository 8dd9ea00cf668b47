"""Tell what a loop's states do from trip to trip: stay, count, or collect."""

from __future__ import annotations

from dataclasses import dataclass

import onnx_ir as ir

from uffmig.formats.onnx_graphs import inputs
from uffmig.frontend.graph import constant_of, origin, readers, unaliased
from uffmig.frontend.surgery.control_flow import regions_of

# Where a write has its index, its item and its list.
WRITES = {"TensorArrayWriteV3": (1, 2, 3), "TensorListSetItem": (1, 2, 0)}
# For a counter on the left: the step that brings it to its limit, and whether the limit itself gets a trip.
_COMPARISONS = {"Less": (1, False), "LessEqual": (1, True), "Greater": (-1, False), "GreaterEqual": (-1, True)}


@dataclass(frozen=True)
class Bound:
    """Both are values of the loop's condition."""

    counter: ir.Value
    limit: ir.Value
    step: int
    is_inclusive: bool


class States:
    def __init__(self, loop: ir.Node) -> None:
        self._regions = regions = regions_of(loop)
        self._next = regions.second.results
        self._state_of = {value: at for at, names in enumerate(regions.aliases[: len(self._next)]) for value in names}
        self.changing = [at for at, value in enumerate(self._next) if self.state_of(value) != at]
        self._readers = readers(dict.fromkeys([*regions.first.nodes, *regions.second.nodes]))

    def state_of(self, value: ir.Value) -> int | None:
        return self._state_of.get(unaliased(value))

    def step_of(self, value: ir.Value) -> int | None:
        """If the value is a state that each trip changes by a constant."""
        state = self.state_of(value)
        if state is None:
            return None
        node = origin(self._next[state])
        if node.op_type not in ("Add", "AddV2", "Sub") or len(node.inputs) != 2:
            return None
        counter, amount = inputs(node)[0], constant_of(inputs(node)[1])
        if self.state_of(counter) != state or amount is None or amount.ndim or amount.dtype.kind != "i":
            return None
        return -int(amount) if node.op_type == "Sub" else int(amount)

    def bounds(self) -> list[Bound] | None:
        """None unless the loop goes on just while some counters have not reached limits that stay."""
        changing = {value for value, state in self._state_of.items() if state in self.changing}
        for node in self._regions.first.nodes:
            if not changing.isdisjoint(node.inputs):
                changing.update(node.outputs)
        bounds, pending = [], list(self._regions.first.results)
        for term in pending:  # grows while it is read
            node = origin(term)
            if node.op_type == "LogicalAnd" and len(pending) < 64:
                pending += inputs(node)
                continue
            if node.op_type not in _COMPARISONS or len(node.inputs) != 2:
                return None
            (counter, limit), (step, is_inclusive) = inputs(node), _COMPARISONS[node.op_type]
            if self.step_of(counter) != step or limit in changing:
                return None
            bounds.append(Bound(counter, limit, step, is_inclusive))
        return bounds

    def collected(self, state: int) -> tuple[ir.Value, ir.Value] | None:
        """The index and the item, for a list that each trip writes once and that the loop does not read."""
        write = origin(self._next[state])
        if write.op_type not in WRITES or len(write.inputs) <= max(WRITES[write.op_type]):
            return None
        index, item, earlier = (inputs(write)[at] for at in WRITES[write.op_type])
        if self.state_of(earlier) != state:
            return None
        pending = [*self._regions.aliases[state], write.outputs[0]]
        for value in pending:  # grows while it is read
            for reader in self._readers.get(value, []):
                if reader.op_type == "Identity":
                    pending.append(reader.outputs[0])
                elif reader is not write:
                    return None
        return (index, item) if sum(value in pending for value in self._next) == 1 else None

    def writes_out_of_order(self) -> list[ir.Node]:
        """The writes whose index is not a counter that rises by 1."""
        writes = [node for node in self._regions.second.nodes if node.op_type in WRITES and len(node.inputs) > 1]
        return [node for node in writes if self.step_of(inputs(node)[1]) != 1]
