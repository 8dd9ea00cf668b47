"""Tell which port of each Switch a reader in a UFF file meant."""

from __future__ import annotations

from uffmig.core.limits import MAX_BRANCH_NESTING
from uffmig.core.tensors import Port
from uffmig.frontend.graph import Spec


def restore_switch_ports(specs: dict[str, Spec]) -> None:
    """`tf.cond` always lists the false branch first in its Merge, which tells each Switch reader's port."""
    seen: set[tuple[str, tuple[int, ...]]] = set()
    # Walking back, a Merge opens a branch and a Switch closes the innermost one.
    pending: list[tuple[Spec, tuple[int, ...]]] = [(spec, ()) for spec in specs.values() if spec.op == "Merge"]
    if any(spec.op == "NextIteration" for spec in specs.values()):
        return  # a while loop uses the same ops in another way, and is refused later
    while pending:
        spec, branches = pending.pop()
        if (spec.name, branches) in seen or len(branches) > MAX_BRANCH_NESTING:
            continue
        seen.add((spec.name, branches))
        for index, port in enumerate(spec.inputs[:1] if spec.op == "Switch" else spec.inputs):
            inside = (*branches, min(index, 1)) if spec.op == "Merge" else branches
            source = specs.get(port.node)
            if source is not None and source.op == "Switch":
                spec.inputs[index], inside = Port(port.node, port.number or inside[-1]), inside[:-1]
            if source is not None and inside:
                pending.append((source, inside))
