"""The route to a UFF file: from a frozen graph, or from a UFF file to be mended."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import uffmig.lowering.uff.ops  # noqa: F401  (it registers the op writers)
from uffmig.core.collector import collector_paused
from uffmig.core.errors import InputError
from uffmig.core.files import atomic
from uffmig.core.findings import Finding, group_findings
from uffmig.core.limits import MAX_FILE_BYTES
from uffmig.core.options import ROUNDING, ModelOptions, without_effect
from uffmig.core.progress import Progress, quiet
from uffmig.core.results import Binding, Conversion
from uffmig.core.tensors import Port
from uffmig.core.tolerances import TOLERANCES
from uffmig.formats.model_files import GRAPHDEF, UFF
from uffmig.formats.onnx_graphs import producer
from uffmig.formats.schema import graphdef_pb2, uff_pb2
from uffmig.formats.uff_editor import Editor
from uffmig.formats.uff_fields import DTYPES, MARKER
from uffmig.frontend.graph import Graph, name_of, port_of, spec_of
from uffmig.frontend.maps.edges import full
from uffmig.frontend.old_parser.reading_notes import finding_of
from uffmig.frontend.old_parser.registration import Registration, calls_for, usual_registrations
from uffmig.frontend.surgery.branches import resolve_branches
from uffmig.frontend.surgery.cuts import cut_inputs
from uffmig.frontend.surgery.dropout import remove_dropout
from uffmig.frontend.surgery.inference_mode import prepare_for_inference
from uffmig.frontend.surgery.inputs import Input, Shape
from uffmig.frontend.surgery.layouts import CROPPERS, first_layer
from uffmig.frontend.surgery.outputs import select_outputs
from uffmig.frontend.surgery.plugins import expand_plugin
from uffmig.lowering.readings import translate_as_chosen
from uffmig.lowering.source_model import SourceModel, suspects_the_map
from uffmig.lowering.tensor import BATCH, has_batch
from uffmig.lowering.translation import Translation, translate
from uffmig.lowering.uff.fitter import Policy, fit_to_parser
from uffmig.lowering.uff.meanings import meanings_of
from uffmig.lowering.uff.ports import METHODS, bind_ports
from uffmig.lowering.uff.writer import Facts, Pairs, Writer

Bind = str | Mapping[str, str] | None
# Unequal, and divisible by 64, as networks that halve and double their maps need.
_TRIAL_SIZES = ((192, 320), (448, 256))


@dataclass
class WrittenUff:
    editor: Editor
    inputs: tuple[Binding, ...]
    outputs: tuple[Binding, ...]
    notes: tuple[Finding, ...]
    calls: tuple[str, ...]
    translation: Translation

    @property
    def meta(self) -> uff_pb2.MetaGraph:
        return self.editor.whole()

    def save(self, path: Path, more_notes: Sequence[Finding] = ()) -> Conversion:
        """Call this once: it spends the weights."""
        with atomic(path) as scratch, scratch.open("wb") as file:
            self.editor.write(file)
        return replace(
            self.translation.conversion(path, self.inputs, self.outputs, [*self.notes, *more_notes]), calls=self.calls
        )


def options_beyond_uff(path: Path, options: ModelOptions) -> list[Finding]:
    """For a command that writes UFF alone: refuse those that would change the model, and note the others."""
    if options.get("plugin_options") or options.get("nms", "exact") != "exact":
        raise InputError(
            f"--plugin-option and --nms shape an ONNX model, and {path} will be UFF. Edit the map instead."
        )
    if options.get("via") == "tf2onnx":
        raise InputError(f"tf2onnx writes ONNX, and {path} will be UFF. Leave --via out.")
    return [
        *without_effect(options, ROUNDING, "the precision of a UFF file is chosen when its engine is built"),
        *without_effect(options, ["target"], "a UFF file is written by the rules of TensorRT 8.5's parser"),
    ]


def graphdef_to_uff(proto: graphdef_pb2.GraphDef, label: Path, outputs: Sequence[str]) -> WrittenUff:
    """For the legacy API, which holds a graph and not a file. Its users may have plugins for ops that UFF lacks."""
    return write_uff(SourceModel(label, GRAPHDEF, proto, {"outputs": outputs}), None, quiet, keeps_unknown_ops=True)


@collector_paused()
@suspects_the_map
def write_uff(model: SourceModel, bind: Bind, progress: Progress, *, keeps_unknown_ops: bool = False) -> WrittenUff:
    choices, graph = _choices(bind), model.read()
    is_uff = isinstance(model.proto, uff_pb2.MetaGraph)
    cuts = cut_inputs(graph)
    if is_uff and cuts:
        raise InputError(f"{model.path} can start at its inner tensor {cuts[0].name} only as ONNX. Write that.")
    # Lowering to ONNX tells the shapes. Where it stops short, UFF may still do without them.
    translation = translate(model, progress, keep_plugins=False, graph=graph.copy())
    progress("Writing UFF")
    readings = translate_as_chosen(model, progress).readings if is_uff else None
    keeps_unknown_ops |= is_uff or model.options.get("keep_plugins", False)
    policy = Policy((), keeps_unknown_ops, keeps_differences=bool(readings and readings.chosen == "engine"))
    job = _Job(model, choices, translation, policy)
    draft = job.for_any_size() or job.write(graph, translation)
    if draft.blockers or draft.graph.blockers:
        blockers = [*draft.graph.blockers, *group_findings(draft.blockers)]
        raise InputError(f"Cannot write {model.path} as UFF:", blockers, translation.cut_proposals())
    misread = not policy.keeps_differences and _misread_heads(model, draft)
    if misread:
        raise InputError(f"Cannot write {model.path} as UFF:", [misread])
    size = draft.editor.size()
    if size > MAX_FILE_BYTES:
        raise InputError(f"The constants of {model.path} take {size} bytes, and a UFF file holds 2 GiB. Write ONNX.")
    unstored = "--plugin-option changes nothing in a UFF file. Give it again when converting this one, or edit the map."
    notes = [*draft.graph.notes, *draft.notes, *((key, unstored) for key in model.options.get("plugin_options") or {})]
    marked = [node.inputs[0] for node in draft.editor.nodes if node.operation == MARKER]
    inputs, outputs = _inputs(draft.editor), _outputs(marked, draft.graph, translation)
    calls = calls_for([entry.name for entry in inputs], job.registrations(translation), marked)
    translation.readings = readings
    findings = (*translation.map_notes, *group_findings(notes))
    if all(len(node.outputs) == 1 for node in translation.graph.live_nodes()):
        findings += tuple(without_effect({"bind": bind}, ["bind"], f"{model.path.name} has no multi-output node"))
    if readings:
        findings = (finding_of(readings), *findings)
    return WrittenUff(draft.editor, inputs, outputs, findings, calls, translation)


@dataclass
class _Draft:
    graph: Graph
    editor: Editor
    notes: Pairs
    blockers: Pairs


@dataclass
class _Job:
    model: SourceModel
    choices: dict[str, str]
    translation: Translation  # with the sizes that the user and the file state
    policy: Policy

    def registrations(self, translation: Translation) -> list[dict[str, Registration]]:
        return usual_registrations(translation.bound, self.model.options.get("uff_inputs") or {})

    def write(self, graph: Graph, sized: Translation) -> _Draft:
        """Write the nodes, bind their ports, and fit them to the parser. This spends `graph`."""
        choices, facts = dict(self.choices), sized.facts()
        select_outputs(graph, self.model.options.get("outputs", ()))
        if isinstance(self.model.proto, uff_pb2.MetaGraph):
            self.model.read()  # which numbers the ports that are known
            draft = _mend(copy.deepcopy(self.model.proto), graph)
        else:
            draft = self._from_frozen_graph(graph, facts, choices)
        if draft.blockers:
            return draft
        specs = [spec_of(node) for node in graph.live_nodes()]
        plugins = {spec.name for spec in specs if spec.plugin or spec.replaced}
        draft.editor.taken.update(port.node for port in facts)  # a new node of such a name would take on its facts
        draft.editor.finish()
        bound = bind_ports(draft.editor, facts, graph, plugins, choices)
        if bound.blockers:
            return replace(draft, blockers=bound.blockers)
        draft.editor.finish()
        plugins |= {name for name, original in bound.originals.items() if original in plugins}
        custom = {node.id for node in draft.editor.nodes if node.operation.startswith("_")}
        meanings = meanings_of(facts, sized.bound, graph, bound.originals)
        policy = replace(self.policy, plugins=plugins & custom)
        fit = fit_to_parser(draft.editor, meanings, self.registrations(sized), policy)
        return replace(draft, notes=[*draft.notes, *bound.notes, *fit.notes], blockers=fit.blockers)

    def _from_frozen_graph(self, graph: Graph, facts: Facts, choices: dict[str, str]) -> _Draft:
        for node in graph.live_nodes():
            wants_no_plugin = len(node.outputs) > 1 and choices.get(name_of(node), choices.get("")) == "slices"
            if wants_no_plugin and expand_plugin(graph, node):
                choices.pop(name_of(node), None)
        prepare_for_inference(graph)
        writer = Writer(graph, facts, {entry.name: entry.graph_shape for entry in self.translation.bound})
        writer.write()
        return _Draft(graph, writer.editor, writer.notes, writer.blockers)

    def for_any_size(self) -> _Draft | None:
        """Where an image's size is free, write the file for two sizes. If that gives one file, it serves all."""
        drafts = [self.write(self.model.read(), trial) for trial in trial_translations(self.model, self.translation)]
        if len(drafts) < 2:
            return None
        first, second = (draft.editor.contents() for draft in drafts)
        remedy = "the UFF parser reads it right only in a form that holds the input's size. Give that with --shape."
        differing = [name for name in first if first[name] != second.get(name)]
        owners = dict.fromkeys(_owner(name, drafts[0].graph) for name in differing)
        return replace(drafts[0], blockers=drafts[0].blockers or [(name, remedy) for name in owners])


def _misread_heads(model: SourceModel, draft: _Draft) -> Finding | None:
    """An R-CNN's heads have no shapes in TensorFlow's terms to fit them by. So both readings of the file are run."""
    if not any(node.operation[1:] in CROPPERS for node in draft.editor.nodes):
        return None
    options = model.options | {"outputs": (), "ports": None, "reading": "auto"}
    readings = translate_as_chosen(SourceModel(model.path, UFF, draft.editor.whole(), options), quiet).readings
    if readings is None or readings.distance is None or readings.distance <= TOLERANCES["fp32"]:
        return None
    message = f"{readings.difference}, and the outputs differ by {readings.distance:.2g} of their peak."
    return Finding(nodes=(readings.node,), message=f"{message} Convert to ONNX instead.")


def _owner(name: str, graph: Graph) -> str:
    """The graph's node that a written one was made for."""
    while name not in graph.nodes and "/" in name:
        name = name.rpartition("/")[0]
    return name


def _choices(bind: Bind) -> dict[str, str]:
    choices = {"": bind} if isinstance(bind, str) else dict(bind or {})
    unknown = set(choices.values()) - set(METHODS)
    if unknown:
        raise InputError(f"--bind takes {', '.join(METHODS)} or NODE=one of those, not {min(unknown)}.")
    return choices


def _mend(meta: uff_pb2.MetaGraph, graph: Graph) -> _Draft:
    """Edit the file in place, so that whatever needs no mending stays as it was. Its ports are numbered by now."""
    editor = Editor(meta)
    resolve_branches(graph)
    remove_dropout(graph)

    def text(port: Port) -> str:
        return full(port) if spec_of(graph.nodes[port.node]).port_count > 1 else port.node

    pruned = {name_of(producer(old)): text(port_of(new)) for old, new in graph.rerouted.items()}
    for name, target in pruned.items():  # dropout may follow a pruned branch
        pruned[name] = pruned.get(target, target)
    bindings = {port.node for port, _ in graph.outputs}
    for node in editor.nodes:
        # The reader has refused any that carry data, so these were control edges.
        present = [name for name in node.inputs if name in graph.nodes or Port.parse(name).node in graph.nodes]
        if len(present) < len(node.inputs):
            node.inputs[:] = present
        if node.operation == MARKER:
            editor.discard(node)
        elif node.id in pruned and node.id in bindings:
            node.operation, node.inputs[:] = "Identity", [pruned.pop(node.id)]
            node.fields.clear()
    editor.redirect(pruned)
    for index, (port, _) in enumerate(graph.outputs):
        editor.add(editor.fresh(f"{MARKER}_{index}"), MARKER, [text(port)])
    specs = [spec_of(node) for node in graph.live_nodes()]
    notes = [(spec.name, note) for spec in specs if spec.plugin for note in spec.notes]
    return _Draft(graph, editor, notes, [(spec.name, spec.refusal) for spec in specs if spec.refusal])


def _inputs(editor: Editor) -> tuple[Binding, ...]:
    bindings = []
    for node in editor.nodes:
        if node.operation == "Input":
            dtype, shape = (node.fields.get(key, uff_pb2.Data()) for key in ("dtype", "shape"))
            sizes = tuple(size if size >= 0 else "?" for size in shape.i_list.val)
            name = DTYPES[dtype.dtype].name if dtype.dtype in DTYPES else None
            bindings.append(Binding(name=node.id, dtype=name, shape=sizes or None))
    return tuple(bindings)


def _outputs(marked: Sequence[str], graph: Graph, translation: Translation) -> tuple[Binding, ...]:
    """A marker names one binding, or all of a multi-output node's."""
    names = iter(marked)
    outputs = []
    for (port, _), binding in zip(graph.outputs, translation.outputs(), strict=True):
        follows = port.number and port.node in marked and len(marked) < len(graph.outputs)
        name = port.tensor_name if follows else next(names)
        outputs.append(Binding(name=name, dtype=binding.dtype, shape=binding.shape))
    return tuple(outputs)


def trial_translations(model: SourceModel, translation: Translation) -> Iterator[Translation]:
    """The old parser's rules need numbers. Where an image's size is free, try the model at sizes of our own.

    None if every size is stated, or if the graph does not work at ours.
    """
    free = [entry for entry in translation.bound if entry.shape is None or -1 in entry.shape[1:]]
    if not free:
        return
    for sizes in _TRIAL_SIZES:
        shapes = {entry.name: _filled(entry, sizes) for entry in free}
        if not all(shapes.values()):
            return
        options = model.options | {"shapes": {**(model.options.get("shapes") or {}), **shapes}}
        trial = translate(replace(model, options=options), quiet, keep_plugins=False, graph=model.read())
        if not _works(trial, translation):
            return
        yield trial


def _filled(entry: Input, sizes: tuple[int, int]) -> Shape:
    """Empty where the input is no image, or nothing tells its channels."""
    first, shape = first_layer(entry.value), entry.shape or (-1,) * 4
    if first is None or entry.permutation or len(shape) != 4:
        return ()
    channels = first.channels or 0
    image = (-1, *sizes, channels) if first.channels_last else (-1, channels, *sizes)
    filled = tuple(stated if stated > 0 else ours for stated, ours in zip(shape, image, strict=True))
    return filled if all(filled) else ()


def _works(trial: Translation, stated: Translation) -> bool:
    """A graph for one size fails at another, or folds the surplus into its batch."""
    fails = {name for name, _ in trial.lowering.blockers} - {name for name, _ in stated.lowering.blockers}
    firsts = [tensor.shape[0] for tensor in trial.lowering.tensors.values() if tensor.shape]
    return not fails and all(size == BATCH or not has_batch(size) for size in firsts)
