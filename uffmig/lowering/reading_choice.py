"""Choose between a UFF file's two readings: what the old engine computed, and what TensorFlow meant."""

from __future__ import annotations

import math
import tempfile
from dataclasses import replace
from pathlib import Path

import onnx_ir as ir

from uffmig.comparison.differences import distance_between
from uffmig.core.errors import InputError
from uffmig.core.findings import group_findings
from uffmig.core.progress import Progress, quiet
from uffmig.core.results import Reading, Readings
from uffmig.core.stock import LAYER_PLUGINS, NAMESAKES, STOCK_PLUGINS
from uffmig.core.tolerances import TOLERANCES
from uffmig.formats.onnx_file import save_onnx
from uffmig.formats.schema import uff_pb2
from uffmig.formats.uff_origin import is_written_by_uffmig
from uffmig.frontend.old_parser.plugins import CHECKS_FIELDS_FROM
from uffmig.frontend.old_parser.reading_notes import SUSPECTED_BUG
from uffmig.frontend.old_parser.registration import registrations_of
from uffmig.frontend.surgery.cuts import cut_inputs
from uffmig.frontend.surgery.plugins import is_private_plugin
from uffmig.lowering.engine_reading import (
    Faults,
    OldRun,
    engine_translation,
    old_bindings,
    old_run,
    registrations_to_try,
)
from uffmig.lowering.source_model import SourceModel
from uffmig.lowering.translation import Translation, translate
from uffmig.runtimes.base import RunError
from uffmig.runtimes.samples import random_samples

# Most deployments ran an older TensorRT than the model's, whose plugins did not yet insist on their fields.
_DEPLOYED = (CHECKS_FIELDS_FROM[0], CHECKS_FIELDS_FROM[1] - 1)
_UNTOLD = (
    "From here on, uffmig cannot tell whether the old engine computed what the graph means, and takes the graph. "
    "`uffmig record` on the old host shows what the engine computes."
)


def chosen_translation(model: SourceModel, plain: SourceModel, graph: Translation, progress: Progress) -> Translation:
    """`graph` is the file's translation as TensorFlow meant it. `plain` is the model in a form that can be run."""
    wanted = model.options.get("reading", "auto")
    cuts = cut_inputs(graph.graph)
    if cuts:
        if wanted == "engine":
            raise InputError(f"No old engine had {cuts[0].name} of {model.path} as its input. Use --reading graph.")
        return graph
    run = _deployed_run(model, graph)
    refusals = _why_no_engine(run)
    if refusals:
        if wanted == "engine":
            blockers = group_findings((node.id, f"{text}.") for node, text in refusals)
            raise InputError(f"No old engine can be told from {model.path}. Use --reading graph:", blockers)
        return graph
    chosen, why = _choose(model, run)
    differences = run.differences()
    is_in_doubt = chosen == "engine" and bool(run.prediction.unchecked or graph.blockers)
    if not differences and not is_in_doubt:
        return _with_old_bindings(graph, run, chosen)
    progress("Comparing the old engine's reading with TensorFlow's")
    engine = engine_translation(run)
    if engine.blockers and not differences:
        if not graph.blockers:
            graph.graph.notes.append((run.prediction.unchecked[0].id, _UNTOLD))
        return _with_old_bindings(graph, run, chosen)
    distance = _distance(plain, run)
    if not differences and distance is not None and distance <= TOLERANCES["fp32"]:
        return _with_old_bindings(graph, run, chosen)
    node, difference = _first(run, differences)
    result = engine if chosen == "engine" else graph
    is_miscomputed = run.miscomputes() and not (model.is_etlt or _stock_plugins(run) - LAYER_PLUGINS)
    result.readings = Readings(
        chosen=chosen,
        why=why,
        node=node,
        difference=difference,
        later_nodes=tuple(dict.fromkeys(later.id for later, _ in differences if later.id != node)),
        distance=distance if distance != math.inf else None,
        is_miscomputed=is_miscomputed,
        evidence=(SUSPECTED_BUG,) if is_miscomputed and model.source else (),
    )
    return _with_old_bindings(result, run, chosen)


def _deployed_run(model: SourceModel, graph: Translation) -> OldRun:
    """Where the `registerInput` calls are not known, take those under which the parser does best."""
    candidates, as_bound = registrations_to_try(model, graph), registrations_of(graph.bound)
    runs = []
    for registered in sorted(candidates, key=lambda calls: calls != as_bound):
        run = old_run(model, graph, registered, _DEPLOYED)
        if not _why_no_engine(run) and not run.differences():
            return run
        runs.append(run)
    runs.sort(key=lambda run: candidates.index(dict(run.prediction.registered)))  # most deployments were planar
    return min(runs, key=lambda run: (bool(_why_no_engine(run)), len(run.differences())))


def _why_no_engine(run: OldRun) -> Faults:
    """A TensorFlow op that UFF lacks is taken to have had no plugin."""
    source = run.translation.graph.nodes
    unknown = [node for node in run.missing_plugins() if node.plugin not in STOCK_PLUGINS and node.id in source]
    lacking = [node for node in unknown if not _is_users_plugin(source[node.id])]
    unsized = [name for name, call in run.prediction.registered.items() if min(call.dims) < 1]
    unsized += [entry.name for entry in run.translation.bound if entry.shape is None]
    remedy = "the old engine's input had a fixed size. Give it with --uff-input"
    return [
        *((node, f"the UFF parser has no {node.plugin}") for node in lacking),
        *((node, remedy) for node in run.prediction.nodes if node.id in unsized),
        *run.prediction.refusals,
    ]


def _is_users_plugin(node: ir.Node) -> bool:
    return node.op_type in ("IdentityN", "KeptPlugin", *NAMESAKES) or is_private_plugin(node, ())


def _choose(model: SourceModel, run: OldRun) -> tuple[Reading, str]:
    """The reading, and why, for a file that the parser takes."""
    wanted = model.options.get("reading", "auto")
    if wanted != "auto":
        return ("engine" if wanted == "engine" else "graph"), "--reading says so"
    stock = _stock_plugins(run)
    # A detector's graph was edited for the parser, and may rely on it, whoever then wrote the file.
    if isinstance(model.proto, uff_pb2.MetaGraph) and is_written_by_uffmig(model.proto) and stock <= LAYER_PLUGINS:
        return "graph", "uffmig wrote the file from the graph"
    if run.mends_ports():
        return "graph", "the file lost its ports"
    if model.options.get("uff_inputs"):
        return "engine", "the deployment's registerInput call is known"
    if model.is_etlt:
        return "engine", "TAO exported the file for that engine"
    if stock:
        return "engine", "the file has TensorRT's plugins"
    return "graph", "nothing tells how the file was deployed"


def _stock_plugins(run: OldRun) -> set[str]:
    return {node.plugin for node in run.prediction.nodes if node.plugin in STOCK_PLUGINS}


def _first(run: OldRun, differences: Faults) -> tuple[str, str]:
    if differences:
        return differences[0][0].id, differences[0][1]
    blocked = next((finding for finding in run.translation.blockers if finding.nodes), None)
    if blocked:
        fault = blocked.message.split(". ")[0]
        return blocked.nodes[0], f"the UFF parser took it, but by TensorFlow's rules it {fault}"
    return run.prediction.unchecked[0].id, "from here on the UFF parser's shapes are not TensorFlow's"


def _with_old_bindings(translation: Translation, run: OldRun, chosen: str) -> Translation:
    """Unless -O gives an order, the engine's reading has the old engine's."""
    translation.old_calls = run.prediction.registered
    translation.old_inputs, translation.old_outputs = old_bindings(run)
    if chosen == "engine" and not translation.options.get("outputs"):
        places = {name: at for at, name in enumerate(translation.old_outputs)}
        translation.graph.outputs.sort(key=lambda output: places.get(output[0], len(places)))
    return translation


def _distance(plain: SourceModel, run: OldRun) -> float | None:
    """The largest difference between the readings' outputs on seeded inputs, as a fraction of an output's peak.

    It is infinite if their sizes differ, and None if one does not run.
    """
    from uffmig.runtimes.onnx_runtime import OnnxRuntime

    graph = translate(plain, quiet)
    readings = [graph, engine_translation(replace(run, model=plain, translation=graph))]
    if any(each.blockers for each in readings):
        return None
    feeds, results = random_samples(graph.inputs(), 1, {})[0].feeds[:1], []
    with tempfile.TemporaryDirectory(prefix="uffmig-") as scratch:
        for each in readings:
            path = Path(scratch, "model.onnx")
            save_onnx(each.lowering.parts(each.bound).assembled(), path, plain.path, validate=False)
            try:
                results += OnnxRuntime(path).run(feeds)
            except RunError:
                return None
    return max(distance_between(meant, computed) for meant, computed in zip(*results, strict=True))
