"""Turn a model into an `Inspection`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from uffmig.compat.fallback.route import reason_for_tf2onnx
from uffmig.core.findings import Finding
from uffmig.core.options import ROUNDING, ModelOptions, given_options, without_effect
from uffmig.core.progress import Progress
from uffmig.core.results import Binding, Inspection, PortUse
from uffmig.formats.etlt import LockedError
from uffmig.formats.model_files import ETLT, ONNX, SAVED_MODEL, ModelFile, open_shared
from uffmig.formats.onnx_graphs import bindings_of
from uffmig.formats.onnx_model import plugin_nodes, read_onnx
from uffmig.frontend.graph import Graph, name_of, readers, spec_of
from uffmig.frontend.reading.saved_model import read_saved_model
from uffmig.lowering.readings import translate_as_chosen
from uffmig.lowering.source_model import SourceModel, load


def describe(path: Path, options: ModelOptions, progress: Progress) -> Inspection:
    try:
        file = open_shared(path, options.get("key"))
    except LockedError as locked:
        return Inspection(
            model=path,
            model_format=ETLT,
            inputs=(Binding(name=locked.input_name, dtype=None, shape=None),) if locked.input_name else (),
            outputs=(),
            ops={},
            blockers=(Finding(message=f"The file holds {locked.holds}. {locked.remedy}"),),
        )
    return describe_file(file, options, progress)


def describe_file(file: ModelFile, options: ModelOptions, progress: Progress) -> Inspection:
    if file.format == SAVED_MODEL and not given_options(options):
        return _describe_signature(file)
    if file.format == ONNX:
        return _describe_onnx(file, options)
    return _describe_source(load(file, options, progress), progress)


def _describe_source(model: SourceModel, progress: Progress) -> Inspection:
    translation = translate_as_chosen(model, progress)
    graph, reason = translation.graph, reason_for_tf2onnx(model, translation)
    idle = without_effect(model.options, ROUNDING, "inspect writes no model")
    ways_on = [_route_note(reason)] if reason else translation.cut_proposals()
    resolved = zip(translation.inputs(), translation.declared_inputs(), strict=True)
    return Inspection(
        model=graph.path,
        model_format=graph.format,
        inputs=tuple(declared if bound.shape is None else bound for bound, declared in resolved),
        outputs=translation.outputs(),
        ops=_commonest_first(graph.op_counts),
        plugins=graph.plugins,
        ports=tuple(_port_uses(graph)),
        blockers=translation.blockers,
        notes=(*translation.notes, *idle, *ways_on),
        readings=translation.readings,
    )


def _describe_signature(file: ModelFile) -> Inspection:
    saved = read_saved_model(file)
    note = Finding(message=f"The bindings are those of the signature {saved.signature}.")
    return Inspection(
        model=file.path,
        model_format=file.format,
        inputs=saved.inputs,
        outputs=saved.outputs,
        ops=_commonest_first(saved.ops),
        notes=(note, _route_note("it is a SavedModel")),
    )


def _route_note(reason: str) -> Finding:
    message = f"convert, build and migrate hand this model to tf2onnx (the extra `tf`), since {reason}."
    return Finding(message=f"{message} Whether tf2onnx can convert it shows only then.")


def _port_uses(graph: Graph) -> Iterator[PortUse]:
    nodes = graph.live_nodes()
    users, outputs = readers(nodes), {value for _, value in graph.outputs}
    for node in nodes:
        is_in_the_file = graph.nodes.get(name_of(node)) is node  # and not inside a plugin's subgraph
        lost = spec_of(node).ports_lost
        if (len(node.outputs) == 1 and not lost) or node.op_type in ("Switch", "Merge") or not is_in_the_file:
            continue
        for number, value in enumerate(node.outputs[:1] if lost else node.outputs):
            names = list(dict.fromkeys(map(name_of, users.get(value, []))))
            if value in outputs:
                names.append("(output)")
            yield PortUse(node=name_of(node), port=None if lost else number, readers=tuple(names))


def _describe_onnx(file: ModelFile, options: ModelOptions) -> Inspection:
    model = read_onnx(file)
    inputs, outputs = bindings_of(model)
    idle = sorted(options.keys() - {"key"})
    return Inspection(
        model=file.path,
        model_format=file.format,
        inputs=inputs,
        outputs=outputs,
        ops=_commonest_first(Counter(node.op_type for node in model.graph.all_nodes())),
        plugins=tuple(sorted({node.op_type for node in plugin_nodes(model)})),
        notes=(*file.notes_given(options), *without_effect(options, idle, "an ONNX model is described as it is")),
    )


def _commonest_first(counts: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
