"""When a TensorFlow model goes through tf2onnx, and the steps of that way."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import InputError, MissingComponentError
from uffmig.core.findings import Finding, group_findings
from uffmig.core.progress import Progress
from uffmig.core.stock import STOCK_PLUGINS, TF_SUPPRESSIONS
from uffmig.formats.model_files import SAVED_MODEL
from uffmig.formats.onnx_graphs import bindings_of, producer
from uffmig.formats.schema import graphdef_pb2
from uffmig.frontend.functions import LOOPS, inline_calls
from uffmig.frontend.graph import Graph, name_of, spec_of
from uffmig.frontend.maps.edges import short
from uffmig.frontend.surgery.branches import resolve_branches
from uffmig.frontend.surgery.control_flow import LOOP, nodes_within
from uffmig.frontend.surgery.counters import States
from uffmig.frontend.surgery.cut_proposals import reads_training_data
from uffmig.frontend.surgery.cuts import note_defaults
from uffmig.frontend.surgery.dropout import remove_dropout
from uffmig.frontend.surgery.inputs import Input, bind_inputs
from uffmig.frontend.surgery.outputs import select_outputs
from uffmig.frontend.surgery.plugins import expand_plugin, is_private_plugin, resolve_plugins
from uffmig.lowering.draft import Draft
from uffmig.lowering.lower import VARIABLES, output_names
from uffmig.lowering.registry import HANDLERS
from uffmig.lowering.source_model import SourceModel, suspects_the_map
from uffmig.lowering.translation import Translation, declared_binding
from uffmig.runtimes.base import RunError
from uffmig.runtimes.tf_process import INSTALL_TF, is_installed

# Stock plugins that stand in for a few ops, and leave every shape as the graph has it.
_STAND_INS = ("Clip_TRT", "CustomClipPlugin", "LReLU_TRT", "ResizeNearest_TRT")
_LOWERED_LOOP = Finding(
    message="Freezing took this TensorFlow 2 loop apart. Name the SavedModel, or freeze with lower_control_flow=False."
)


@dataclass(kw_only=True)
class Converted(Draft):
    """tf2onnx's model, and the graph and inputs that it was given."""

    graph: Graph
    bound: list[Input]
    blockers: tuple[Finding, ...]  # what keeps TensorRT from taking it, though it can be written
    cuts: Sequence[Finding]

    def require_no_blockers(self) -> None:
        if self.blockers:
            raise InputError(f"Cannot build an engine from {self.source}:", self.blockers, self.cuts)


def reason_for_tf2onnx(model: SourceModel, translation: Translation) -> str | None:
    """Why tf2onnx converts this model, or None if it does not."""
    via = model.options.get("via", "auto")
    if via == "uffmig" or not isinstance(model.proto, graphdef_pb2.GraphDef):
        return None
    ops = _ops_beyond_the_table(translation, _text_inputs(model.proto))
    if ops:
        return f"uffmig's own table lacks {', '.join(ops)}"
    if via == "tf2onnx":
        return "--via asks for it"
    if model.format != SAVED_MODEL:
        return None
    # tf2onnx computes some loops wrongly, such as those that run backwards. Its suppression has no fixed shape.
    special = [node for node in nodes_within(translation.graph) if node.op_type in (LOOP, *TF_SUPPRESSIONS)]
    is_soft = any(node.op_type in TF_SUPPRESSIONS and spec_of(node).refusal for node in special)
    if is_soft or (special and not translation.blockers):
        return None
    return "it is a SavedModel"


def _text_inputs(proto: graphdef_pb2.GraphDef) -> set[str]:
    placeholders = [node for node in proto.node if node.op == "Placeholder" and "dtype" in node.attr]
    return {node.name for node in placeholders if node.attr["dtype"].type == graphdef_pb2.DT_STRING}


def _ops_beyond_the_table(translation: Translation, text_inputs: set[str]) -> list[str]:
    """Empty if anything else is wrong as well, which tf2onnx would not mend."""
    if not translation.lowering.blockers or translation.graph.blockers:
        return []
    nodes = [node for node in nodes_within(translation.graph) if not _is_stand_in(node)]
    nodes = [node for node in nodes if name_of(node) not in text_inputs]
    if any(_is_plugin(node) or _stops_tf2onnx_too(node) for node in nodes):
        return []
    unsupported = translation.lowering.unsupported
    if len(unsupported) < len(translation.lowering.blockers):
        return []
    is_op_known = {node.op_type: node.op_type in HANDLERS and not _is_tensorflows_crop(node) for node in unsupported}
    takes_text = is_op_known.pop("Placeholder", None) is not None
    if (takes_text or all(is_op_known.values())) and not is_installed("tensorflow", "tf2onnx"):
        return []  # each of these refusals has a remedy of its own
    lacking = [f"this form of {op}" if is_known else op for op, is_known in sorted(is_op_known.items())]
    if takes_text:
        lacking.append("inputs of strings")
    return lacking


def _is_plugin(node: ir.Node) -> bool:
    return not _is_tensorflows_crop(node) and (node.op_type in STOCK_PLUGINS or is_private_plugin(node, HANDLERS))


def _is_stand_in(node: ir.Node) -> bool:
    return node.op_type in _STAND_INS and spec_of(node).replaced is not None


def _is_tensorflows_crop(node: ir.Node) -> bool:
    return node.op_type == "CropAndResize" and not spec_of(node).plugin and len(node.inputs) == 4


def _stops_tf2onnx_too(node: ir.Node) -> bool:
    if node.op_type == "Placeholder":
        return spec_of(node).has_foreign_type
    return reads_training_data(node) or node.op_type.startswith(("KeptPlugin", "SsdPostprocessor", *VARIABLES))


@suspects_the_map
def through_tf2onnx(model: SourceModel, translation: Translation, reason: str, progress: Progress) -> Converted:
    """`translation` is our own attempt. Its blockers are listed if tf2onnx fails too."""
    from uffmig.compat.fallback.conversion import convert_graphdef
    from uffmig.compat.fallback.graphs import as_graphdef

    model = _in_tf2onnx_form(model)
    assert isinstance(model.proto, graphdef_pb2.GraphDef)
    graph, bound = _prepared(model, translation, _text_inputs(model.proto))
    listed = "".join(f"\n  - {blocker}" for blocker in translation.blockers)
    if not is_installed("tensorflow", "tf2onnx"):
        raise MissingComponentError(f"{model.path} needs tf2onnx, which is not installed: {INSTALL_TF}.{listed}")
    _refuse_misread_loops(model, translation)
    progress("Converting with tf2onnx")
    proto, tensors = as_graphdef(graph, bound, model.proto)
    try:
        outputs = dict(zip(output_names(graph, bound), tensors, strict=True))
        onnx = convert_graphdef(proto, [entry.name for entry in bound], outputs)
    except MissingComponentError as error:
        raise MissingComponentError(f"{model.path} needs tf2onnx. {error}.{listed}") from error
    except RunError as error:
        theirs = Finding(message=f"tf2onnx cannot convert it{' either' if translation.blockers else ''}: {error}")
        reasons = [*translation.blockers, theirs]
        if {"Enter", "TensorListReserve"} <= {node.op for node in proto.node}:
            reasons.append(_LOWERED_LOOP)
        raise InputError(f"Cannot convert {model.path}:", reasons, translation.cut_proposals()) from error

    done = Finding(message=f"Converted by tf2onnx, since {reason}. `uffmig migrate` compares it with TensorFlow.")
    blockers = _text_blockers(onnx)
    cuts = translation.cut_proposals() if blockers else []
    remarks = group_findings([*graph.notes, *_batch_notes(bound), *_noise_notes(onnx)])
    notes = (*model.notes, done, *remarks, *blockers, *cuts)
    names = [short(port) for port, _ in graph.outputs]
    results = tuple(replace(new, name=name) for name, new in zip(names, bindings_of(onnx)[1], strict=True))
    before = tuple(map(declared_binding, bound)), results
    return Converted(
        onnx,
        model.path,
        model.format,
        model.options,
        before,
        notes,
        graph=graph,
        bound=bound,
        blockers=blockers,
        cuts=cuts,
    )


def _text_blockers(model: ir.Model) -> tuple[Finding, ...]:
    bindings = [*model.graph.inputs, *model.graph.outputs]
    message = (
        "TensorRT cannot build this model, since it takes or gives strings. For an engine, cut the graph where it "
        "has numbers, with --shape or -O."
    )
    return tuple(group_findings((value.name or "", message) for value in bindings if value.dtype == ir.DataType.STRING))


def _refuse_misread_loops(model: SourceModel, translation: Translation) -> None:
    loops = [node for node in nodes_within(translation.graph) if node.op_type == LOOP]
    message = "tf2onnx ignores the index of this write, and would stack the list in the order of the trips."
    faults = [(name_of(node), message) for loop in loops for node in States(loop).writes_out_of_order()]
    if faults:
        raise InputError(f"Cannot convert {model.path}:", (*translation.blockers, *group_findings(faults)))


def _in_tf2onnx_form(model: SourceModel) -> SourceModel:
    """tf2onnx does best with If and While as they were written, but only switches let a training flag be fixed."""
    if model.functional is None:
        return model
    graph, proto = model.read(), copy.deepcopy(model.functional)
    select_outputs(graph, model.options.get("outputs", ()))
    if resolve_branches(graph):
        inline_calls(proto, model.path, kept=LOOPS)
    return replace(model, proto=proto)


def _prepared(model: SourceModel, translation: Translation, text_inputs: set[str]) -> tuple[Graph, list[Input]]:
    """The surgery of `translate`, but for the steps that bring in ops of our own."""
    options, graph = model.options, model.read()
    select_outputs(graph, options.get("outputs", ()))
    resolve_plugins(graph, HANDLERS, False, {})
    for node in filter(_is_stand_in, graph.live_nodes()):
        if expand_plugin(graph, node):
            message = f"tf2onnx gets the subgraph that {node.op_type} stood for. The plugin's attributes are not used."
            graph.notes.append((name_of(node), message))
    resolve_branches(graph)
    remove_dropout(graph)
    note_defaults(graph)
    for node in graph.live_nodes():
        if node.op_type == "Placeholder" and name_of(node) in text_inputs:
            spec_of(node).refusal, spec_of(node).attrs["dtype"] = None, np.dtype(object)
    shapes, registered = options.get("shapes") or {}, options.get("uff_inputs") or {}
    bound = bind_inputs(graph, shapes, registered, options.get("uff_nhwc", False))
    refusals = {entry.name: spec_of(producer(entry.value)).refusal for entry in bound}
    faults = [(name, refusal) for name, refusal in refusals.items() if refusal]
    for node in graph.live_nodes():
        if _is_plugin(node):
            faults.append((name_of(node), f"tf2onnx does not know the plugin {node.op_type}. Use --via uffmig."))
        elif reads_training_data(node):
            faults.append((name_of(node), f"{node.op_type} reads or decodes data for TensorFlow."))
        elif node.op_type.startswith(VARIABLES):
            faults.append((name_of(node), "the graph is not frozen. Freeze it first, or export a SavedModel."))
    if faults:
        raise InputError(f"Cannot convert {model.path}:", group_findings(faults), translation.cut_proposals())
    # Nothing here can tell whether a graph that is written for one batch size works for others.
    for entry in bound:
        if entry.shape and entry.shape[0] == -1:
            has_batch = entry.item_shape is not None or len(entry.declared or ()) == len(entry.shape)
            declared = -1
            if entry.declared and has_batch and not entry.batch_is_stated:
                declared = entry.declared[0]
            entry.shape = (translation.lowering.builder.freed_batch or declared, *entry.shape[1:])
    return graph, bound


def _noise_notes(model: ir.Model) -> list[tuple[str, str]]:
    message = "The model keeps these random numbers, as the graph does. If they serve training, export it without them."
    drawn = (node for node in model.graph.all_nodes() if node.op_type.startswith(("Random", "Multinomial")))
    return [(node.name or node.op_type, message) for node in drawn]


def _batch_notes(bound: Sequence[Input]) -> list[tuple[str, str]]:
    message = "The batch size stays as the graph declares it. If the graph allows others, free it with --shape."
    fixed = (entry for entry in bound if entry.shape and len(entry.shape) > 1 and entry.shape[0] > 0)
    return [(entry.name, message) for entry in fixed if not entry.batch_is_stated]
