"""Run the rules over a model: list what the target refuses, and rewrite until nothing more can be mended."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import onnx
import onnx_ir as ir

import uffmig.transforms.repair.rules  # noqa: F401  (registers them)
from uffmig.core.errors import SLIPS, InputError, UffmigError, describe_slip, is_type_slip, own_fault
from uffmig.core.targets import Target
from uffmig.formats.onnx_editor import label_of
from uffmig.formats.onnx_graphs import op_of, subgraphs
from uffmig.transforms.repair.constants import stored
from uffmig.transforms.repair.rules.operators import inline_functions
from uffmig.transforms.repair.rules.opsets import OLDEST_WRITTEN, newer_opset, raise_opset
from uffmig.transforms.repair.rules.plugins import foreign_operator
from uffmig.transforms.repair.shapes import infer_shapes, refine_shapes
from uffmig.transforms.repair.sites import MODEL_RULES, RULES, Fault, ModelRule, Scene, Site, UnsoundModelError
from uffmig.transforms.repair.sizes import check_sizes

_Result = TypeVar("_Result")
_MODEL_RULES = (*MODEL_RULES, newer_opset)  # the opset falls last, for the nodes that the others write too
_MAX_ROUNDS = 64  # a round opens one level of nested subgraphs, and protobuf allows about 30


@dataclass(frozen=True)
class Sighting:
    """A fault, with what a user needs to find its node after the model has changed."""

    fault: Fault
    node: str
    op: str = ""
    input_types: tuple[str, ...] = ()
    inside: str = ""
    outputs: tuple[str, ...] = ()


@dataclass
class Outcome:
    before: list[Sighting]
    mended: list[Sighting] = field(default_factory=list)
    after: list[Sighting] = field(default_factory=list)
    padded: dict[str, tuple[int, str]] = field(default_factory=dict)


def repair(
    model: ir.Model, target: Target, source: Path, *, has_shapes: bool = False, plugin_libs: Sequence[Path] = ()
) -> Outcome:
    """Edit the model in place. What does not block is mended only for a target that was named."""
    try:
        return _reading("a node", lambda: _sweep(Scene(model, target, _faults_in, plugin_libs), source, has_shapes))
    except UnsoundModelError as error:
        raise InputError(f"{source} is a damaged ONNX model: {error}. Export it again.") from error


def _sweep(scene: Scene, source: Path, has_shapes: bool) -> Outcome:
    model, target = scene.model, scene.target
    functions = [Sighting(fault, fault.subject) for fault in inline_functions(scene)]
    if not has_shapes:
        infer_shapes(model)
        check_sizes(model, source)
    scene.forget_stray_readers()
    found = _survey(scene)
    outcome = Outcome([*(s for s in functions if s.fault.fact.binds(target)), *found], functions, found, scene.padded)
    if not any(sighting.fault.fact.blocks or _is_due(scene, sighting.fault) for sighting in found):
        return outcome
    if scene.opset < OLDEST_WRITTEN and any(_is_due(scene, s.fault) for s in found):
        raised = raise_opset(scene)
        if raised is None:
            return outcome
        outcome.mended.append(Sighting(raised, ""))
    for _ in range(_MAX_ROUNDS):
        scene.drop_unused()
        if outcome.mended:
            infer_shapes(model)
        scene.forget_constants()
        mended = _mend_nodes(scene) or _mend_model(scene)
        if mended:
            outcome.mended += mended
            continue
        outcome.after = _survey(scene)
        is_open = any(s.fault.fact.blocks for s in outcome.after) or any(v.shape is None for v in model.graph.outputs)
        if not is_open or not refine_shapes(model, scene.opset):
            return outcome
    outcome.after = _survey(scene)
    return outcome


def _is_due(scene: Scene, fault: Fault) -> bool:
    return fault.mend is not None and (fault.fact.blocks or not scene.target.is_default)


def _survey(scene: Scene) -> list[Sighting]:
    with scene.only_reading():
        whole = [Sighting(fault, fault.subject) for match in _MODEL_RULES for fault in _model_faults(scene, match)]
    return whole + [_sighting(site, inside, fault) for site, inside in _walk(scene) for fault in _node_faults(site)]


def _faults_in(scene: Scene, graph: ir.Graph) -> list[Fault]:
    """What blocks in a subgraph. Every Loop around it asks, so the answer is kept."""
    if graph not in scene.surveyed:
        faults = []
        for node in graph:
            faults += [fault for fault in _node_faults(Site(scene, node)) if fault.fact.blocks]
            faults += [fault for inner in _parsed(node) for fault in _faults_in(scene, inner)]
        scene.surveyed[graph] = faults
    return scene.surveyed[graph]


def _mend_nodes(scene: Scene) -> list[Sighting]:
    """One rewrite for each node: the next round looks at what it wrote."""
    mended = []
    for site, inside in _walk(scene):
        fault = next((fault for fault in _node_faults(site) if _is_due(scene, fault)), None)
        if fault and fault.mend:
            mended.append(_sighting(site, inside, fault))
            _reading(site.origin, fault.mend)
            scene.surveyed.clear()
    return mended


def _mend_model(scene: Scene) -> list[Sighting]:
    """One rule at a time, since each may change every tensor."""
    for match in _MODEL_RULES:
        faults = [fault for fault in _model_faults(scene, match) if _is_due(scene, fault)]
        for mend in dict.fromkeys(fault.mend for fault in faults if fault.mend):
            mend()
        if faults:
            return [Sighting(fault, fault.subject) for fault in faults]
    return []


def _model_faults(scene: Scene, match: ModelRule) -> Iterator[Fault]:
    return (fault for fault in match(scene) if fault.fact.binds(scene.target))


def _node_faults(site: Site) -> Iterator[Fault]:
    node, target = site.node, site.scene.target
    required = _required_inputs(op_of(node), site.scene.opset)
    if required is None:
        yield from (fault for fault in foreign_operator(site) if fault.fact.binds(target))
    elif len(node.inputs) >= required and (node.op_type == "Loop" or None not in node.inputs[:required]):
        for fact, match in (*RULES.get(node.op_type, ()), *RULES["*"]):
            if fact is None or fact.binds(target):
                fault = _reading(site.origin, match, site)
                if fault and fault.fact.binds(target):
                    yield fault


def _reading(name: str, step: Callable[..., _Result], *arguments: object) -> _Result:
    """Reading the file has checked the types of the attributes, but not their lengths or the nodes' inputs."""
    try:
        return step(*arguments)
    except SLIPS as error:
        if is_type_slip(error):
            raise UffmigError(f"{name}: {own_fault(error)}") from error
        raise UnsoundModelError(f"{name} has unusable attributes or inputs ({describe_slip(error)})") from error


@functools.cache
def _required_inputs(op: str, opset: int) -> int | None:
    """None if ONNX has no such op. Exporters also write ops from a later opset than they state."""
    for version in (opset, onnx.defs.onnx_opset_version()):
        if onnx.defs.has(op, version, ""):
            formal = onnx.defs.get_schema(op, version).inputs
            return sum(entry.option != entry.option.Optional for entry in formal)
    return None


def _walk(scene: Scene) -> Iterator[tuple[Site, str]]:
    """Every node that the parser would read, with the subgraph that it is in. A replaced node is not entered."""
    pending = [(scene.graph, "")]
    for current, inside in pending:  # grows while it is read
        for node in list(current):
            if node.graph is not current:
                continue
            yield Site(scene, node), inside
            if node.graph is current:
                for inner in _parsed(node):
                    pending.append((inner, f"{inside} > {label_of(node)}" if inside else label_of(node)))


def _parsed(node: ir.Node) -> list[ir.Graph]:
    condition = stored(node.inputs[0]) if node.op_type == "If" and node.inputs else None
    if condition is None or condition.size != 1:
        return subgraphs(node)
    branch = node.attributes.get_graph("then_branch" if condition.numpy().item() else "else_branch")
    return [] if branch is None else [branch]


def _sighting(site: Site, inside: str, fault: Fault) -> Sighting:
    types = tuple(value.dtype.name if value.dtype else "?" for value in site.inputs)
    outputs = tuple(value.name for value in site.node.outputs if value.name)
    return Sighting(fault, site.origin, site.node.op_type, types, inside, outputs)
