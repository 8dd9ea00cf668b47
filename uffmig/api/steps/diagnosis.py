"""The steps of `check`. Those for the old UFF parser need no GPU and no TensorRT."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from uffmig.api.steps.inspection import describe_file
from uffmig.api.steps.repair import as_given, open_and_repair
from uffmig.api.steps.routes import to_onnx
from uffmig.comparison.checks import passed
from uffmig.core.diagnoses import Diagnosis, Refusal
from uffmig.core.errors import InputError, WriteError
from uffmig.core.findings import Finding
from uffmig.core.options import NO_EFFECT, ROUNDING, ModelOptions, beyond_onnx, without_effect
from uffmig.core.progress import Progress, quiet
from uffmig.core.results import Binding, Check, PortUse
from uffmig.core.targets import Target, parse_target
from uffmig.formats import model_files as formats
from uffmig.formats.etlt import scratch_in_memory
from uffmig.formats.schema import uff_pb2
from uffmig.frontend.graph import spec_of
from uffmig.frontend.old_parser.nodes import Node, nodes_of
from uffmig.frontend.old_parser.parser import MODELLED
from uffmig.frontend.old_parser.plugins import REGISTERED
from uffmig.frontend.old_parser.registration import input_call
from uffmig.lowering.engine_reading import NARROWED, OldRun, old_run, registrations_to_try
from uffmig.lowering.readings import in_reading
from uffmig.lowering.source_model import SourceModel, load
from uffmig.lowering.translation import translate
from uffmig.lowering.uff.conversion import trial_translations, write_uff
from uffmig.runtimes.trt.onnx_engines import try_build
from uffmig.runtimes.trt.settings import Settings
from uffmig.transforms.repair.findings import refusals
from uffmig.transforms.repair.rules.plugins import old_interface
from uffmig.transforms.repair.sweep import Sighting

_WITHOUT_UFF = (9, 0)
_SOURCE = "TensorRT 8.5.3's UFF parser, as run"
_INSTALLED = "the installed TensorRT"
_UFF = (formats.UFF, formats.UFF_TEXT)
_FOR_TRAINING = ("Switch", "Merge", "RandomUniform")


def diagnose(
    path: Path, options: ModelOptions, settings: Settings, progress: Progress
) -> tuple[Diagnosis, Sequence[Sighting]]:
    file = formats.open_model(path, options.get("key"))
    target = parse_target(options.get("target"))
    with scratch_in_memory(file.encrypted):
        if file.format == formats.ONNX:
            return _onnx(file, target, options, settings, progress)
        file.is_shared = True
        if file.format == formats.UFF and target.is_before(_WITHOUT_UFF) and not target.is_default:
            return _old_parser(load(file, options, progress), target, settings, progress), ()
        return _source(file, target, options, settings, progress), ()


def idle_warnings(notes: Iterable[Finding]) -> tuple[Refusal, ...]:
    """A diagnosis has no notes, so those on options without effect become warnings."""
    return _from_findings("no-effect", [note for note in notes if NO_EFFECT in note.message])


def _onnx(
    file: formats.ModelFile, target: Target, options: ModelOptions, settings: Settings, progress: Progress
) -> tuple[Diagnosis, Sequence[Sighting]]:
    idle = [*file.notes_given(options), *beyond_onnx(file.path, options)]
    idle += without_effect(options, ROUNDING, "check keeps the precision")
    with as_given(file, options) as given:
        _, (inputs, _), outcome = open_and_repair(file, options, settings.plugin_libs, progress)
        built, error = try_build(given, target, inputs, settings, file.path)
    blockers, warnings = refusals(outcome, blocking=True), refusals(outcome, blocking=False)
    if error and not blockers:
        said = error.blockers or [Finding(message=built.detail)]
        blockers = _from_findings("tensorrt", said, _INSTALLED)
    diagnosis = Diagnosis(
        model=file.path,
        model_format=file.format,
        target=target.label,
        blockers=blockers,
        warnings=(*warnings, *_needing_a_profile(inputs), *idle_warnings(idle)),
        checks=(built,),
    )
    return diagnosis, outcome.before


def _needing_a_profile(inputs: Sequence[Binding]) -> Iterator[Refusal]:
    message = "it has a free size, so a build needs an optimization profile"
    remedy = "`uffmig build --max-batch N` makes one from the old largest batch, and `migrate` prints trtexec's flags"
    for entry in inputs:
        if not all(isinstance(size, int) for size in entry.shape or ()):
            yield Refusal(rule="needs-profile", message=message, node=entry.name, remedy=remedy)


def _source(
    file: formats.ModelFile, target: Target, options: ModelOptions, settings: Settings, progress: Progress
) -> Diagnosis:
    """What blocks a migration. What the UFF parser would refuse is a warning here."""
    ports = describe_file(file, options, quiet).ports
    result = _trial_migration(file, target, options, settings, progress)
    return replace(result, warnings=(*_legacy(file, options, ports, progress), *result.warnings))


def _trial_migration(
    file: formats.ModelFile, target: Target, options: ModelOptions, settings: Settings, progress: Progress
) -> Diagnosis:
    result = Diagnosis(model=file.path, model_format=file.format, target=target.label)
    with tempfile.TemporaryDirectory(prefix="uffmig-") as scratch:
        try:
            written = to_onnx(file, options, progress).write_onnx(Path(scratch, "model.onnx"))
        except WriteError:
            raise
        except InputError as error:
            said = error.blockers or [Finding(message=str(error))]
            return replace(result, blockers=_from_findings("migration", said))
        built, refusal = try_build(written.path, target, written.inputs, settings, file.path)
    blockers = [Refusal(rule="tensorrt", message=built.detail, source=_INSTALLED)] if refusal else []
    is_free = any(_needing_a_profile(written.inputs))
    old = old_interface(settings.plugin_libs, is_free) if options.get("keep_plugins") else None
    if old:
        blockers.append(Refusal(rule=old.fact.name, message=f"{old.fact.says} ({old.detail})", remedy=old.remedy))
    return replace(result, blockers=tuple(blockers), warnings=idle_warnings(written.notes), checks=(built,))


def _legacy(
    file: formats.ModelFile, options: ModelOptions, ports: Sequence[PortUse], progress: Progress
) -> tuple[Refusal, ...]:
    if file.format in _UFF:
        return tuple(_plain_refusals(nodes_of(file.parse(uff_pb2.MetaGraph)), ports))
    if file.format == formats.SAVED_MODEL:
        return ()
    for_uff = ModelOptions(
        outputs=options.get("outputs", ()), shapes=options.get("shapes"), plugin_map=options.get("plugin_map")
    )
    try:
        written = write_uff(load(file, for_uff, progress), None, progress)
    except InputError as error:
        return _from_findings("uff-writing", error.blockers)
    return tuple(_plain_refusals(nodes_of(written.meta), ()))


def _from_findings(rule: str, findings: Sequence[Finding], source: str = "") -> tuple[Refusal, ...]:
    return tuple(
        Refusal(rule=rule, message=finding.message, node=node, source=source)
        for finding in findings
        for node in finding.nodes or [""]
    )


def _old_parser(model: SourceModel, target: Target, settings: Settings, progress: Progress) -> Diagnosis:
    """Every node that the parser would refuse, and as warnings those that it would compute otherwise."""
    translation = translate(model, progress)
    sized = next(trial_translations(model, translation), translation)
    progress("Following the UFF parser")
    run = old_run(model, sized, registrations_to_try(model, sized)[0], target.version or MODELLED)
    refused = [_finding("uff-refused", node, text) for node, text in run.prediction.refusals]
    differing = [_finding("uff-differs", node, text) for node, text in run.differences()]
    lacking = [_missing_plugin(node) for node in run.missing_plugins()]
    if settings.plugin_libs:
        differing += [replace(each, message=f"{each.message}, which --plugin-lib must have") for each in lacking]
    else:
        refused += lacking
    unfit = _unfit_nodes(model) if refused or differing else set()
    warnings = [*(_with_remedy(each, unfit) for each in differing), *_lost_ports(run), *_unchecked(run)]
    given, names = {**model.options, "tensorrt": settings.pythons}, [*ROUNDING, "nms", "via", "tensorrt"]
    idle = without_effect(given, names, "the UFF parser is predicted, and no engine is built")
    return Diagnosis(
        model=model.path,
        model_format=model.format,
        target=target.label,
        blockers=tuple(_with_remedy(each, unfit) for each in refused),
        warnings=(*warnings, *idle_warnings([*model.notes, *idle])),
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
    custom = [node for node in written.editor.nodes if node.operation.startswith("_")]
    return {node.id for node in custom if node.operation[1:] not in REGISTERED}


def _with_remedy(finding: Refusal, unfit: set[str] | None) -> Refusal:
    if finding.message == NARROWED:
        return replace(finding, remedy="read that binding as int32")
    if unfit is None or finding.node in unfit:
        remedy = finding.remedy or "convert the file to ONNX with `uffmig migrate`"
        return replace(finding, mendable=False, remedy=remedy)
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
        trial = "" if is_sized else " The sizes are a trial."
        detail += f"{trial} Give the application's own call with --uff-input"
    return passed("The UFF parser is predicted", detail)


def _plain_refusals(nodes: Sequence[Node], ports: Iterable[PortUse]) -> Iterator[Refusal]:
    """What shows without a target: custom nodes, and ports."""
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
