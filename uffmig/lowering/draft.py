"""An ONNX model that is yet to be written, and the end of every route: precision, repairs and the file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import onnx_ir as ir

from uffmig.core.collector import collector_paused
from uffmig.core.errors import InputError
from uffmig.core.findings import Finding, group_findings
from uffmig.core.options import ModelOptions, beyond_onnx, without_effect
from uffmig.core.progress import Progress
from uffmig.core.results import Binding, Conversion, Readings
from uffmig.core.targets import parse_target
from uffmig.core.tensors import Feed
from uffmig.formats.model_files import ModelFile
from uffmig.formats.onnx_file import save_onnx
from uffmig.formats.onnx_graphs import bindings_of, constant_outputs, fix_input_sizes
from uffmig.formats.onnx_model import plugin_nodes, read_onnx
from uffmig.lowering.ops.plugins import PLUGIN_DOMAIN
from uffmig.transforms.precision.options import apply_precision
from uffmig.transforms.repair import findings
from uffmig.transforms.repair.shapes import infer_shapes
from uffmig.transforms.repair.sweep import repair

if TYPE_CHECKING:
    from uffmig.runtimes.unpadded import Padded


@dataclass
class Draft:
    """Answers the same questions as a `Translation`. `before` holds the bindings as the source has them."""

    model: ir.Model
    source: Path
    format: str
    options: ModelOptions
    before: tuple[tuple[Binding, ...], tuple[Binding, ...]]
    notes: tuple[Finding, ...]
    padded: Padded = field(default_factory=dict)  # once it is written
    readings: Readings | None = None

    def inputs(self) -> tuple[Binding, ...]:
        return bindings_of(self.model)[0]

    def outputs(self) -> tuple[Binding, ...]:
        return bindings_of(self.model)[1]

    def uses_half(self) -> bool:
        graph = self.model.graph
        values = [*graph.inputs, *graph.initializers.values(), *(value for node in graph for value in node.outputs)]
        return any(value.dtype in (ir.DataType.FLOAT16, ir.DataType.BFLOAT16) for value in values)

    def constant_outputs(self) -> set[str]:
        return constant_outputs(self.model.graph)

    @collector_paused()
    def write_onnx(self, path: Path, feeds: Sequence[Feed] = ()) -> Conversion:
        """Call this once: it edits the model. `feeds` are inputs that show its ranges, if any are at hand."""
        model, source, options = self.model, self.source, self.options
        notes = apply_precision(model, source, options, feeds)
        target, unrepaired = parse_target(options.get("target")), bindings_of(model)
        outcome = repair(model, target, source, has_shapes=model.producer_name == "uffmig" and not notes)
        left = findings.as_findings(findings.left_blockers(outcome))
        if left and not target.is_default:
            raise InputError(f"{target.label} would refuse {source}, even after the repairs:", left)
        save_onnx(model, path, source)
        self.padded, after = outcome.padded, bindings_of(model)
        if options.get("precision", "fp32") == "fp32":
            notes += without_effect(options, ["all_layers"], "it is for --precision fp16 or int8")
        return Conversion(
            model=source,
            model_format=self.format,
            path=path,
            inputs_before=self.before[0],
            outputs_before=self.before[1],
            inputs=after[0],
            outputs=after[1],
            notes=(*self.notes, *notes, *findings.changes(outcome), *findings.notes(outcome, unrepaired, after), *left),
            readings=self.readings,
        )


def onnx_draft(file: ModelFile, options: ModelOptions, progress: Progress, *destinations: Path) -> Draft:
    if options.get("outputs"):
        raise InputError(f"{file.path} is an ONNX model, which keeps its outputs here. `uffmig fix -O` cuts it.")
    idle = beyond_onnx(file.path, options)
    progress(f"Reading {file.path}")
    model = read_onnx(file, *destinations)
    before, shapes = bindings_of(model), options.get("shapes") or {}
    notes = _declare_plugins(model)
    fix_input_sizes(model, shapes, file.path)
    if shapes or any(value.shape is None for value in model.graph.outputs):
        infer_shapes(model)
    return Draft(model, file.path, file.format, options, before, (*file.notes_given(options), *idle, *notes))


def _declare_plugins(model: ir.Model) -> tuple[Finding, ...]:
    """Exporters leave plugins in ONNX's own domain, which makes the model invalid. TensorRT ignores the domain."""
    nodes = plugin_nodes(model)
    message = f"is no ONNX op, so it moves to the domain {PLUGIN_DOMAIN}. TensorRT needs a plugin of that name."
    notes = group_findings(
        (node.name or node.op_type, f"{node.op_type} {message}") for node in nodes if not node.domain
    )
    for node in nodes:
        node.domain = node.domain or PLUGIN_DOMAIN
        model.opset_imports.setdefault(node.domain, 1)
    return notes
