"""The steps of `check`."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from uffmig.api.steps.inspection import describe_file
from uffmig.api.steps.parser_verdict import parser_verdict, plain_refusals
from uffmig.api.steps.repair import as_given, open_and_repair
from uffmig.api.steps.routes import to_onnx
from uffmig.core.diagnoses import Diagnosis, Refusal
from uffmig.core.errors import InputError, WriteError
from uffmig.core.findings import Finding
from uffmig.core.options import NO_EFFECT, ROUNDING, ModelOptions, without_effect
from uffmig.core.progress import Progress, quiet
from uffmig.core.results import Binding, PortUse
from uffmig.core.targets import parse_target
from uffmig.formats import model_files as formats
from uffmig.formats.etlt import scratch_in_memory
from uffmig.formats.schema import uff_pb2
from uffmig.frontend.old_parser.nodes import nodes_of
from uffmig.lowering.source_model import load
from uffmig.lowering.uff.conversion import write_uff
from uffmig.runtimes.trt.onnx_building import try_build
from uffmig.runtimes.trt.settings import Settings
from uffmig.transforms.repair.rules.plugins import old_interface
from uffmig.transforms.repair.sweep import Sighting
from uffmig.transforms.repair.telling import refusals

_WITHOUT_UFF = (9, 0)


def diagnose(
    path: Path, options: ModelOptions, settings: Settings, progress: Progress
) -> tuple[Diagnosis, Sequence[Sighting]]:
    file = formats.open_model(path, options.get("key"))
    with scratch_in_memory(file.encrypted):
        if file.format == formats.ONNX:
            return _onnx(file, options, settings, progress)
        file.is_shared = True
        target = parse_target(options.get("target"))
        if file.format in (formats.UFF, formats.UFF_TEXT) and target.is_before(_WITHOUT_UFF) and not target.is_default:
            return _old_parser(file, options, settings, progress), ()
        return _source(file, options, settings, progress), ()


def idle_warnings(notes: Iterable[Finding]) -> tuple[Refusal, ...]:
    """A diagnosis has no notes, so those on options without effect become warnings."""
    return _from_findings("no-effect", [note for note in notes if NO_EFFECT in note.message])


def _old_parser(file: formats.ModelFile, options: ModelOptions, settings: Settings, progress: Progress) -> Diagnosis:
    model, target = load(file, options, progress), parse_target(options.get("target"))
    verdict = parser_verdict(model, target, bool(settings.plugin_libs), progress)
    given = {**options, "tensorrt": settings.pythons}
    idle = without_effect(given, [*ROUNDING, "tensorrt"], "the UFF parser is predicted, and no engine is built")
    return replace(verdict, warnings=(*verdict.warnings, *idle_warnings([*model.notes, *idle])))


def _onnx(
    file: formats.ModelFile, options: ModelOptions, settings: Settings, progress: Progress
) -> tuple[Diagnosis, Sequence[Sighting]]:
    target = parse_target(options.get("target"))
    with as_given(file, options) as given:
        _, (inputs, _), outcome = open_and_repair(file, options, settings.plugin_libs, progress)
        built, error = try_build(given, target, inputs, settings, file.path)
    blockers, warnings = refusals(outcome, blocking=True), refusals(outcome, blocking=False)
    if error and not blockers:
        said = error.blockers or [Finding(message=built.detail)]
        blockers = _from_findings("tensorrt", said, "the installed TensorRT")
    idle = [*file.notes_given(options), *without_effect(options, ROUNDING, "check keeps the precision")]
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


def _source(file: formats.ModelFile, options: ModelOptions, settings: Settings, progress: Progress) -> Diagnosis:
    """What blocks a migration. What the UFF parser would refuse is a warning here."""
    target, inspection = parse_target(options.get("target")), describe_file(file, options, quiet)
    result = Diagnosis(model=file.path, model_format=file.format, target=target.label)
    idle: tuple[Refusal, ...] = ()
    with tempfile.TemporaryDirectory(prefix="uffmig-") as scratch:
        try:
            written = to_onnx(file, options, progress).write_onnx(Path(scratch, "model.onnx"))
        except WriteError:
            raise
        except InputError as error:
            result = replace(
                result, blockers=_from_findings("migration", error.blockers or [Finding(message=str(error))])
            )
        else:
            idle = idle_warnings(written.notes)
            built, refusal = try_build(written.path, target, written.inputs, settings, file.path)
            said = [Finding(message=built.detail)] if refusal else []
            result = replace(
                result, blockers=_from_findings("tensorrt", said, "the installed TensorRT"), checks=(built,)
            )
            is_free = any(_needing_a_profile(written.inputs))
            old = old_interface(settings.plugin_libs, is_free) if options.get("keep_plugins") else None
            if old:
                refused = Refusal(rule=old.fact.name, message=f"{old.fact.says} ({old.detail})", remedy=old.remedy)
                result = replace(result, blockers=(*result.blockers, refused))
    return replace(result, warnings=(*_legacy(file, options, inspection.ports, progress), *idle))


def _legacy(
    file: formats.ModelFile, options: ModelOptions, ports: Sequence[PortUse], progress: Progress
) -> tuple[Refusal, ...]:
    if file.format in (formats.UFF, formats.UFF_TEXT):
        return tuple(plain_refusals(nodes_of(file.parse(uff_pb2.MetaGraph)), ports))
    if file.format == formats.SAVED_MODEL:
        return ()
    for_uff = ModelOptions(
        outputs=options.get("outputs", ()), shapes=options.get("shapes"), plugin_map=options.get("plugin_map")
    )
    try:
        written = write_uff(load(file, for_uff, progress), None, progress)
    except InputError as error:
        return _from_findings("uff-writing", error.blockers)
    return tuple(plain_refusals(nodes_of(written.meta), ()))


def _from_findings(rule: str, findings: Sequence[Finding], source: str = "") -> tuple[Refusal, ...]:
    return tuple(
        Refusal(rule=rule, message=finding.message, node=node, source=source)
        for finding in findings
        for node in finding.nodes or [""]
    )
