"""The steps of `check` for the old UFF parser. They need no GPU and no TensorRT."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from uffmig.core.diagnoses import Diagnosis, Refusal
from uffmig.core.errors import InputError
from uffmig.core.progress import Progress, quiet
from uffmig.core.results import Check, PortUse
from uffmig.core.targets import Target
from uffmig.frontend.graph import spec_of
from uffmig.frontend.old_parser.nodes import Node
from uffmig.frontend.old_parser.parser import MODELLED
from uffmig.frontend.old_parser.plugins import REGISTERED
from uffmig.frontend.old_parser.registration import input_call
from uffmig.lowering.engine_reading import NARROWED, OldRun, old_run, registrations_to_try
from uffmig.lowering.readings import in_reading
from uffmig.lowering.source_model import SourceModel
from uffmig.lowering.translation import translate
from uffmig.lowering.uff.conversion import trial_translations, write_uff

_SOURCE = "TensorRT 8.5.3's UFF parser, as run"
_FOR_TRAINING = ("Switch", "Merge", "RandomUniform")


def parser_verdict(model: SourceModel, target: Target, has_plugins: bool, progress: Progress) -> Diagnosis:
    """Every node that the parser would refuse, and as warnings those that it would compute otherwise."""
    translation = translate(model, progress)
    sized = next(trial_translations(model, translation), translation)
    progress("Following the UFF parser")
    run = old_run(model, sized, registrations_to_try(model, sized)[0], target.version or MODELLED)
    refused = [_finding("uff-refused", node, text) for node, text in run.prediction.refusals]
    differing = [_finding("uff-differs", node, text) for node, text in run.differences()]
    lacking = [_missing_plugin(node) for node in run.missing_plugins()]
    if has_plugins:
        differing += [replace(each, message=f"{each.message}, which --plugin-lib must have") for each in lacking]
    else:
        refused += lacking
    unfit = _unfit_nodes(model) if refused or differing else set()
    return Diagnosis(
        model=model.path,
        model_format=model.format,
        target=target.label,
        blockers=tuple(_with_remedy(each, unfit) for each in refused),
        warnings=(*(_with_remedy(each, unfit) for each in differing), *_lost_ports(run), *_unchecked(run)),
        checks=(_assumptions(run, is_sized=sized is translation),),
    )


def _finding(rule: str, node: Node, message: str) -> Refusal:
    return Refusal(rule=rule, message=message, node=node.id, op=node.operation.removeprefix("_"), source=_SOURCE)


def _missing_plugin(node: Node) -> Refusal:
    finding = _finding("uff-operation", node, f"the UFF parser has no {node.plugin}, and needs a plugin of that name")
    if node.plugin in _FOR_TRAINING:
        return replace(finding, mendable=True, remedy="removes it if it only serves training")
    return replace(finding, remedy="load one, or use `uffmig migrate`")


def _unfit_nodes(model: SourceModel) -> set[str] | None:
    """What `fix` would leave as a blocker or as a custom node. None if it writes no file."""
    try:
        written = write_uff(in_reading(model, "graph"), None, quiet)
    except InputError:
        return None
    return {
        node.id for node in written.editor.nodes if node.operation[1:] not in REGISTERED and node.operation[0] == "_"
    }


def _with_remedy(finding: Refusal, unfit: set[str] | None) -> Refusal:
    if finding.message == NARROWED:
        return replace(finding, remedy="read that binding as int32")
    if unfit is None or finding.node in unfit:
        return replace(
            finding, mendable=False, remedy=finding.remedy or "convert the file to ONNX with `uffmig migrate`"
        )
    remedy = "rewrites it into forms that the parser reads right"
    if finding.rule == "uff-differs":
        remedy = f"with --reading graph {remedy}"
    return finding if finding.mendable else replace(finding, mendable=True, remedy=remedy)


def _lost_ports(run: OldRun) -> Iterator[Refusal]:
    nodes = run.translation.graph.nodes
    lost = {name for name, node in nodes.items() if spec_of(node).ports_lost}
    for node in run.prediction.nodes:
        yield from (_lost_port(node.id, name) for name in dict.fromkeys(node.inputs) if name in lost)


def _lost_port(reader: str, source: str) -> Refusal:
    message = f"the UFF parser gives it output 0 of {source}, whichever was meant"
    remedy = "give `uffmig fix` --source or --port"
    return Refusal(rule="uff-lost-port", message=message, node=reader, remedy=remedy, source=_SOURCE)


def _unchecked(run: OldRun) -> Iterator[Refusal]:
    for node in run.prediction.unchecked:
        if run.prediction.steps[node.id].parsed.tensor.known_dims is None:
            message = "sizes are not known from here on, so later nodes may be refused too"
            remedy = "give --uff-input, and for a private plugin --source and -p"
        else:
            message = "the graph's own shapes are not known from here on, so later nodes may be computed otherwise"
            remedy = "`uffmig inspect` compares what both compute"
        yield replace(_finding("uff-unchecked", node, message), remedy=remedy)


def _assumptions(run: OldRun, *, is_sized: bool) -> Check:
    calls = " ".join(input_call(name, call) for name, call in run.prediction.registered.items())
    detail = f"by the rules of TensorRT 8.5, for {calls or 'inputs of unknown size.'}"
    if not run.model.options.get("uff_inputs"):
        detail += f" {'' if is_sized else 'The sizes are a trial. '}Give the application's own call with --uff-input"
    return Check(name="The UFF parser is predicted", status="passed", detail=detail)


def plain_refusals(nodes: Iterable[Node], ports: Iterable[PortUse]) -> Iterator[Refusal]:
    """What shows without a target: custom nodes, and ports."""
    nodes = list(nodes)
    ids = {node.id for node in nodes}
    for node in nodes:
        if node.plugin and (node.plugin not in REGISTERED or node.plugin == "Split"):
            yield _missing_plugin(node)
        numbered = next((text for text in node.inputs if text not in ids), None)
        if numbered:
            message = f"the UFF parser cannot find the input {numbered}, since it takes plain node ids only"
            remedy = "binds the port in a way that it takes"
            yield replace(_finding("uff-port", node, message), mendable=True, remedy=remedy)
    for use in ports:
        yield from (_lost_port(reader, use.node) for reader in use.readers if use.port is None)
