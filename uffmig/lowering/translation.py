"""A source model's way through surgery and lowering, and what came of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import onnx_ir as ir

from uffmig.core.collector import collector_paused
from uffmig.core.errors import InputError, suspecting
from uffmig.core.findings import Finding, group_findings
from uffmig.core.options import ModelOptions, given_options, without_effect
from uffmig.core.progress import Progress
from uffmig.core.results import Binding, Conversion, Readings
from uffmig.core.stock import DETECTIONS, GRID_ANCHORS, NMS, STOCK_PLUGINS
from uffmig.core.targets import parse_target
from uffmig.core.tensors import Feed, Port
from uffmig.formats.model_files import UFF, UFF_TEXT
from uffmig.formats.onnx_graphs import Bindings, moving_values
from uffmig.frontend.graph import Graph, port_of, spec_of
from uffmig.frontend.maps.edges import short
from uffmig.frontend.old_parser.reading_notes import finding_of
from uffmig.frontend.surgery.control_flow import BRANCH, LOOP, gather_control_flow, outermost_holders
from uffmig.frontend.surgery.cut_proposals import propose_cuts
from uffmig.frontend.surgery.detectors import INNER_SUPPRESSORS, SUPPRESSORS, settle_detectors, state_defaults
from uffmig.frontend.surgery.inference_mode import prepare_for_inference
from uffmig.frontend.surgery.inputs import Input, bind_inputs
from uffmig.frontend.surgery.outputs import select_outputs
from uffmig.frontend.surgery.plugin_options import apply_plugin_options
from uffmig.frontend.surgery.plugins import resolve_plugins
from uffmig.frontend.surgery.regions import mark_region_heads
from uffmig.frontend.surgery.ssd_export import cut_ssd, find_ssd
from uffmig.frontend.user_plugins import USER_LOWERINGS
from uffmig.lowering.draft import Draft
from uffmig.lowering.lower import VARIABLES, Lowering, lower, output_names
from uffmig.lowering.registry import HANDLERS
from uffmig.lowering.source_model import SourceModel, suspects_the_map
from uffmig.lowering.tensor import Dim, Tensor

if TYPE_CHECKING:
    from uffmig.frontend.old_parser.registration import Registration
    from uffmig.runtimes.unpadded import Padded


@dataclass
class Translation:
    """A source model after lowering, whether or not that went well."""

    graph: Graph
    bound: list[Input]
    lowering: Lowering
    map_notes: list[Finding]
    options: ModelOptions
    chosen_outputs: list[Port] = field(default_factory=list)  # as the file or the user names them
    differences: list[Finding] = field(default_factory=list)  # those of `map_notes` that hold the map against its graph
    suspects: Callable[[], list[Finding]] = list  # what else a refusal says of the map
    # Of a UFF file that the old parser takes.
    readings: Readings | None = None
    old_calls: Mapping[str, Registration] = field(default_factory=dict)
    old_inputs: dict[str, Binding] = field(default_factory=dict)
    old_outputs: dict[Port, Binding] = field(default_factory=dict)

    @property
    def blockers(self) -> tuple[Finding, ...]:
        return (*self.graph.blockers, *group_findings(self.lowering.blockers))

    @property
    def notes(self) -> tuple[Finding, ...]:
        readings = [finding_of(self.readings)] if self.readings else []
        spare = (
            "This output has a fixed number of rows. The new output {} says how many are true; the last one repeats."
        )
        padded = [(name, spare.format(count)) for name, (_, count) in self.padded.items()]
        return (*readings, *self.map_notes, *group_findings([*self.graph.notes, *self.lowering.builder.notes, *padded]))

    @property
    def padded(self) -> Padded:
        return {name: (rows.axis, count) for name, (rows, count) in self.lowering.padded_outputs(self.bound).items()}

    def declared_inputs(self) -> tuple[Binding, ...]:
        return tuple(map(declared_binding, self.bound))

    def inputs(self) -> tuple[Binding, ...]:
        return tuple(self._binding(entry.name, entry.value) for entry in self.bound)

    def outputs(self) -> tuple[Binding, ...]:
        return tuple(self._binding(name, value) for name, value in output_names(self.graph, self.bound).items())

    def _binding(self, name: str, value: ir.Value) -> Binding:
        tensor = self.lowering.tensors.get(value)
        if tensor is None:
            return Binding(name=name, dtype=None, shape=None)
        return Binding(name=name, dtype=tensor.dtype.name, shape=tuple(map(_public_size, tensor.shape)))

    def facts(self) -> dict[Port, Tensor]:
        """What is known of each tensor, as the graph sees it: for an input, after its change of layout."""
        tensors = self.lowering.tensors
        adapted = {Port(entry.name): tensors[entry.adapted] for entry in self.bound if entry.adapted in tensors}
        return {port_of(value): tensor for value, tensor in tensors.items()} | adapted

    def constant_outputs(self) -> set[str]:
        """The outputs that no input's values reach."""
        given = [self.lowering.tensors[entry.value].value for entry in self.bound]
        moving = moving_values(given, self.lowering.builder.nodes)
        named = output_names(self.graph, self.bound)
        return {name for name, value in named.items() if self.lowering.tensors[value].value not in moving}

    def require_no_blockers(self) -> None:
        if self.blockers:
            with suspecting(lambda: [*self.differences, *self.suspects()]):
                raise InputError(f"Cannot convert {self.graph.path}:", self.blockers, self.cut_proposals())

    def cut_proposals(self) -> list[Finding]:
        """Ops behind a blocker were never tried, but the table tells which of them it lacks."""
        around = outermost_holders(self.graph)
        known = {"Placeholder", LOOP, BRANCH, *HANDLERS}
        lacking = [node for node in self.graph.live_nodes() if node.op_type not in known]
        nodes = [*self.lowering.unsupported, *lacking] if self.lowering.unsupported else []
        # No cut is the remedy for a plugin, or for a graph that is not frozen.
        nodes = [node for node in nodes if not spec_of(node).plugin and not node.op_type.startswith(VARIABLES)]
        nodes = [around.get(node, node) for node in nodes]
        return propose_cuts(self.graph, nodes) if nodes else []

    def drafter(self) -> Callable[[], Draft]:
        """What assembles the model, once. It holds nothing of the source graph, which can be freed first."""
        self.require_no_blockers()
        parts, source, file_format = self.lowering.parts(self.bound), self.graph.path, self.graph.format
        before, notes = self._bindings_before(self.outputs()), (*self.notes, *self._plugins_gone())
        options, readings = self.options, self.readings
        return lambda: Draft(parts.assembled(), source, file_format, options, before, notes, readings=readings)

    def write_onnx(self, path: Path, feeds: Sequence[Feed] = ()) -> Conversion:
        """Call this once: it spends the lowered nodes."""
        make_draft = self.drafter()
        return make_draft().write_onnx(path, feeds)

    def _plugins_gone(self) -> list[Finding]:
        """A plugin that stays has a note of its own."""
        stock = [op for op in self.graph.plugins if op in STOCK_PLUGINS]
        if not stock or any(node.domain for node in self.lowering.builder.nodes):
            return []
        return [Finding(message=f"Standard ONNX ops replace {', '.join(stock)}. The model needs no plugin library.")]

    def conversion(
        self, path: Path, inputs: Sequence[Binding], outputs: Sequence[Binding], notes: Sequence[Finding]
    ) -> Conversion:
        """Pair the bindings of a written file with those of the source."""
        position = {entry.name: at for at, entry in enumerate(self.bound)}
        inputs_before, outputs_before = self._bindings_before(outputs)
        return Conversion(
            model=self.graph.path,
            model_format=self.graph.format,
            path=path,
            inputs_before=inputs_before,
            outputs_before=outputs_before,
            inputs=tuple(sorted(inputs, key=lambda entry: position.get(entry.name, len(position)))),
            outputs=tuple(outputs),
            notes=tuple(notes),
            readings=self.readings,
        )

    def _bindings_before(self, outputs: Sequence[Binding]) -> Bindings:
        """Where the old engine's are not known, the written `outputs` stand in, under the source's names."""
        old_outputs = []
        for (port, _), new in zip(self.graph.outputs, outputs, strict=True):
            old_outputs.append(self.old_outputs.get(port) or replace(new, name=short(port)))
        return tuple(self.old_inputs.get(entry.name, entry) for entry in self.declared_inputs()), tuple(old_outputs)


@collector_paused()
@suspects_the_map
def translate(
    model: SourceModel, progress: Progress, *, keep_plugins: bool = True, graph: Graph | None = None
) -> Translation:
    """`keep_plugins` False is for writing UFF: it overrides that option and `nms`. `graph` is a fresh read."""
    options, graph = model.options, graph or model.read()
    outputs = options.get("outputs", ())
    wants_detections = {Port.parse(name).node for name in outputs} <= set(DETECTIONS)
    may_cut = keep_plugins and wants_detections and not options.get("plugin_map")
    export = find_ssd(graph) if may_cut else None
    if export:
        cut_ssd(graph, export)
    else:
        select_outputs(graph, outputs)
    chosen = [port for port, _ in graph.outputs]
    shapes = settle_plugins(graph, options, keep_plugins=keep_plugins)
    prepare_for_inference(graph)
    mark_region_heads(graph)
    if graph.format not in (UFF, UFF_TEXT):  # which lost the ports of its switches
        gather_control_flow(graph)
    bound = bind_inputs(graph, shapes, options.get("uff_inputs") or {}, options.get("uff_nhwc", False))
    progress("Working out ops and shapes")
    lowering = lower(graph, bound)
    differences = []
    if any(node.op_type in (*GRID_ANCHORS, *NMS) for node in graph.nodes.values()) and model.original_ssd:
        from uffmig.lowering.ssd.map_differences import map_differences

        differences = list(map_differences(model.original_ssd, graph, bound))
    notes = [*model.notes, *differences, *_idle_options(model, graph)]
    return Translation(graph, bound, lowering, notes, options, chosen, differences, model.suspects)


def _idle_options(model: SourceModel, graph: Graph) -> list[Finding]:
    """Notes on the options that find nothing to act on in this model."""
    options, name = model.options, model.path.name
    if model.format in (UFF, UFF_TEXT):
        notes = without_effect(options, ["via"], f"{name} is a UFF file, which tf2onnx never converts")
    else:
        notes = without_effect(options, ["reading"], f"{name} is no UFF file")
    if given_options(options).isdisjoint(("nms", "lowerings", "keep_plugins")):
        return notes
    specs = [spec_of(node) for node in graph.live_nodes()]
    ops = {*graph.op_counts, *graph.plugins, *(spec.op for spec in specs)}
    if ops.isdisjoint((*SUPPRESSORS, *INNER_SUPPRESSORS)):
        notes += without_effect(options, ["nms"], f"{name} suppresses no boxes")
    if ops.isdisjoint(USER_LOWERINGS):
        notes += without_effect(options, ["lowerings"], f"{name} has none of the plugins that it registers")
    known = {*HANDLERS, "Placeholder"}
    if not graph.plugins and all(spec.op in known and not spec.plugin for spec in specs):
        notes += without_effect(options, ["keep_plugins"], f"{name} has no plugins")
    return notes


def settle_plugins(graph: Graph, options: ModelOptions, *, keep_plugins: bool) -> dict[str, Sequence[int]]:
    """Decide what each plugin node means. Returns the stated shapes that are left for the inputs."""
    shapes = dict(options.get("shapes") or {})
    state_defaults(graph)
    apply_plugin_options(graph, options.get("plugin_options") or {})
    resolve_plugins(graph, HANDLERS, keep_plugins and options.get("keep_plugins", False), shapes)
    if options.get("keep_plugins"):  # the shapes of plugins' outputs are spent by now
        others = [node for node in graph.nodes.values() if not node.op_type.startswith("Placeholder")]
        spent = {port_of(value).tensor_name for node in others for value in node.outputs}
        shapes = {name: shape for name, shape in shapes.items() if name not in spent}
    target = parse_target(options.get("target"))
    settle_detectors(graph, options.get("nms", "exact"), target, for_uff=not keep_plugins)
    return shapes


def declared_binding(entry: Input) -> Binding:
    shape = None
    if entry.declared is not None:
        shape = tuple(size if size >= 0 else "?" for size in entry.declared)
    return Binding(name=entry.name, dtype=None if entry.dtype is None else entry.dtype.name, shape=shape)


def _public_size(size: Dim) -> int | str:
    return size if isinstance(size, int) else str(size)
