"""The steps that end in a UFF file: from a frozen graph, or from a UFF file to be mended."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import uffmig.writing.ops
import uffmig.writing.windows  # noqa: F401  (both register op writers)
from uffmig.collector import collector_paused
from uffmig.commands.loading import Model
from uffmig.commands.pipeline import Translation, translate
from uffmig.errors import InputError
from uffmig.files import atomic
from uffmig.graph import Graph, Port, name_of, port_of, producer, spec_of
from uffmig.limits import MAX_FILE_BYTES
from uffmig.progress import Progress, quiet
from uffmig.reading.formats import GRAPHDEF
from uffmig.reading.uff import MARKER
from uffmig.reading.uff_fields import DTYPES
from uffmig.results import Binding, Conversion, Finding, group_findings
from uffmig.schema import graphdef_pb2, uff_pb2
from uffmig.surgery.branches import resolve_branches
from uffmig.surgery.dropout import remove_dropout
from uffmig.surgery.outputs import select_outputs
from uffmig.surgery.plugins import expand_plugin
from uffmig.surgery.prepare import prepare_for_inference
from uffmig.writing.binding import METHODS, Pairs, bind_ports
from uffmig.writing.messages import Editor
from uffmig.writing.writer import Writer

Bind = str | Mapping[str, str] | None


@dataclass
class WrittenUff:
    editor: Editor
    inputs: tuple[Binding, ...]
    outputs: tuple[Binding, ...]
    notes: tuple[Finding, ...]
    translation: Translation

    @property
    def meta(self) -> uff_pb2.MetaGraph:
        return self.editor.whole()

    def save(self, path: Path) -> Conversion:
        """Call this once: it spends the weights."""
        with atomic(path) as scratch, scratch.open("wb") as file:
            self.editor.write(file)
        return self.translation.conversion(path, self.inputs, self.outputs, self.notes)


def graphdef_to_uff(proto: graphdef_pb2.GraphDef, label: Path, outputs: Sequence[str]) -> WrittenUff:
    """For the legacy API, which holds a graph and not a file."""
    return write_uff(Model(label, GRAPHDEF, proto, {"outputs": outputs}), None, quiet)


@collector_paused()
def write_uff(model: Model, bind: Bind, progress: Progress) -> WrittenUff:
    choices, graph = _choices(bind), model.read()
    # Lowering to ONNX tells the shapes. Where it stops short, UFF may still do without them.
    translation = translate(model, progress, keep_plugins=False, graph=graph.copy())
    progress("Writing UFF")
    select_outputs(graph, model.options.get("outputs", ()))
    if isinstance(model.proto, uff_pb2.MetaGraph):
        editor, notes, blockers = _mend(model.proto, graph)
    else:
        for node in graph.live_nodes():
            wants_no_plugin = len(node.outputs) > 1 and choices.get(name_of(node), choices.get("")) == "slices"
            if wants_no_plugin and expand_plugin(graph, node):
                choices.pop(name_of(node), None)
        prepare_for_inference(graph)
        shapes = {entry.name: entry.graph_shape for entry in translation.bound}
        writer = Writer(graph, translation.facts(), shapes)
        writer.write()
        editor, notes, blockers = writer.editor, writer.notes, writer.blockers
    if not blockers:
        counts = {name_of(node): len(node.outputs) for node in [*graph.nodes.values(), *graph.live_nodes()]}
        editor.finish()
        bound, blockers = bind_ports(editor, translation.facts(), counts, choices)
        notes += bound
    if blockers or graph.blockers:
        raise InputError(f"Cannot write {model.path} as UFF:", [*graph.blockers, *group_findings(blockers)])
    editor.finish()
    if (size := editor.size()) > MAX_FILE_BYTES:
        raise InputError(f"The constants of {model.path} take {size} bytes, and a UFF file holds 2 GiB. Write ONNX.")
    unstored = "--plugin-option changes nothing in a UFF file. Give it again when converting this one, or edit the map."
    notes += [(key, unstored) for key in model.options.get("plugin_options") or {}]
    findings = (*model.notes, *group_findings([*graph.notes, *notes]))
    return WrittenUff(editor, _inputs(editor), _outputs(editor, graph, translation), findings, translation)


def _choices(bind: Bind) -> dict[str, str]:
    choices = {"": bind} if isinstance(bind, str) else dict(bind or {})
    if unknown := set(choices.values()) - set(METHODS):
        raise InputError(f"--bind takes {', '.join(METHODS)} or NODE=one of those, not {min(unknown)}.")
    return choices


def _mend(meta: uff_pb2.MetaGraph, graph: Graph) -> tuple[Editor, Pairs, Pairs]:
    """Edit the file in place, so that whatever needs no mending stays as it was. Its ports are numbered by now."""
    editor = Editor(meta)
    resolve_branches(graph)
    remove_dropout(graph)

    def text(port: Port) -> str:
        return f"{port.node}:{port.number}" if spec_of(graph.nodes[port.node]).port_count > 1 else port.node

    pruned = {name_of(producer(old)): text(port_of(new)) for old, new in graph.rerouted.items()}
    for name, target in pruned.items():  # dropout may follow a pruned branch
        pruned[name] = pruned.get(target, target)
    bindings = {port.node for port, _ in graph.outputs}
    for node in editor.nodes:
        # The reader has refused any that carry data, so these were control edges.
        if dangling := {text for text in node.inputs if graph.nodes.keys().isdisjoint((text, Port.parse(text).node))}:
            node.inputs[:] = [text for text in node.inputs if text not in dangling]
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
    return editor, notes, [(spec.name, spec.refusal) for spec in specs if spec.refusal]


def _inputs(editor: Editor) -> tuple[Binding, ...]:
    bindings = []
    for node in editor.nodes:
        if node.operation == "Input":
            dtype, shape = (node.fields.get(key, uff_pb2.Data()) for key in ("dtype", "shape"))
            sizes = tuple(size if size >= 0 else "?" for size in shape.i_list.val)
            name = DTYPES[dtype.dtype].name if dtype.dtype in DTYPES else None
            bindings.append(Binding(name=node.id, dtype=name, shape=sizes or None))
    return tuple(bindings)


def _outputs(editor: Editor, graph: Graph, translation: Translation) -> tuple[Binding, ...]:
    """A marker names one binding, or all of a multi-output node's."""
    marked = [node.inputs[0] for node in editor.nodes if node.operation == MARKER]
    names = iter(marked)
    outputs = []
    for (port, _), binding in zip(graph.outputs, translation.outputs(), strict=True):
        follows = port.number and port.node in marked and len(marked) < len(graph.outputs)
        outputs.append(
            Binding(name=port.tensor_name if follows else next(names), dtype=binding.dtype, shape=binding.shape)
        )
    return tuple(outputs)
