"""A sweep's outcome in the user's terms."""

from __future__ import annotations

from collections.abc import Iterable

from uffmig.core.diagnoses import Refusal
from uffmig.core.findings import Finding, group_findings
from uffmig.formats.onnx_graphs import Bindings
from uffmig.transforms.repair.sweep import Outcome, Sighting


def refusals(outcome: Outcome, *, blocking: bool) -> tuple[Refusal, ...]:
    """A fault is mendable if the sweep left nothing in its node's place: a rewrite may need another that fails."""
    stuck = {s.node: s for s in outcome.after if s.fault.fact.blocks and s.op}
    left = {(s.node, s.fault.fact.name): s for s in outcome.after}
    found = []
    for sighting in (s for s in outcome.before if s.fault.fact.blocks == blocking):
        obstacle = left.get((sighting.node, sighting.fault.fact.name))
        if obstacle and obstacle.fault.mend and not blocking:
            obstacle = None  # the rewrite only waits for a named target
        elif not obstacle and sighting.op:
            obstacle = stuck.get(sighting.node)
        found.append(_refusal(sighting, obstacle))
    named = {sighting.node for sighting in outcome.before}
    later = [s for s in outcome.after if blocking and s.fault.fact.blocks and s.node not in named]
    return tuple(dict.fromkeys([*found, *(_refusal(sighting, sighting) for sighting in later)]))


def left_blockers(outcome: Outcome) -> tuple[Refusal, ...]:
    return tuple(dict.fromkeys(_refusal(s, s) for s in outcome.after if s.fault.fact.blocks))


def _refusal(sighting: Sighting, obstacle: Sighting | None) -> Refusal:
    fault = sighting.fault
    if obstacle is None and sighting.op and not fault.mend:
        remedy = "removes the cause by its other changes"
    elif obstacle is None:
        remedy = fault.remedy
    elif obstacle.fault.mend:
        remedy = "the model's opset is too old to rewrite; export it with opset 11 or later"
    else:
        remedy = obstacle.fault.remedy
    return Refusal(
        rule=fault.fact.name,
        message=_message(sighting),
        node=sighting.node,
        op=sighting.op,
        input_types=sighting.input_types,
        inside=sighting.inside,
        accepted_from=fault.fact.accepted_from,
        mendable=obstacle is None,
        remedy=remedy,
        source=fault.fact.source,
    )


def _message(sighting: Sighting) -> str:
    fault = sighting.fault
    return f"{fault.fact.says} ({fault.detail})" if fault.detail else fault.fact.says


def changes(outcome: Outcome) -> tuple[Finding, ...]:
    return _grouped((s.node, f"{_message(s)}, so uffmig {s.fault.remedy}.") for s in outcome.mended)


def notes(outcome: Outcome, before: Bindings, after: Bindings) -> tuple[Finding, ...]:
    """Every change of a binding, and where a rewrite is not exact. Sizes that were only worked out are no change."""
    old = {entry.name: entry.dtype for side in before for entry in side}
    pairs = [
        (name, f"This output has a fixed size now. Read only its first `{count}` rows.")
        for name, (_, count) in outcome.padded.items()
    ]
    for entry in (*after[0], *after[1]):
        name, was = entry.name, old.get(entry.name)
        if name not in old:
            pairs.append((name, "This output is new. It counts the true rows of those that have a fixed size now."))
        elif was not in (entry.dtype, None):
            pairs.append((name, f"This binding changes from {was} to {entry.dtype}. Adapt its buffer."))
    pairs += [(s.node, f"The rewrite is not exact: {s.fault.caveat}.") for s in outcome.mended if s.fault.caveat]
    return _grouped(pairs)


def as_findings(found: Iterable[Refusal]) -> tuple[Finding, ...]:
    return _grouped((refusal.node, f"{refusal.message}: {refusal.remedy}.") for refusal in found)


def _grouped(pairs: Iterable[tuple[str, str]]) -> tuple[Finding, ...]:
    return tuple(Finding(message=f.message, nodes=tuple(filter(None, f.nodes))) for f in group_findings(pairs))
