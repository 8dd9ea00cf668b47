"""The steps from a source file to ONNX, shared by all commands."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnx_ir as ir

from uffmig.errors import InputError
from uffmig.files import atomic
from uffmig.graph import Graph
from uffmig.lowering.lower import Lowering, lower, output_names
from uffmig.lowering.tensor import Dim
from uffmig.progress import Progress
from uffmig.reading.formats import ModelFile
from uffmig.reading.source import read_source
from uffmig.reading.values import MAX_CONSTANT_BYTES
from uffmig.results import Binding, Conversion, Finding, group_findings
from uffmig.surgery.inputs import Input, bind_inputs
from uffmig.surgery.prepare import prepare_for_inference


@dataclass
class Translation:
    """A source model after lowering, whether or not that went well."""

    graph: Graph
    bound: list[Input]
    lowering: Lowering

    @property
    def blockers(self) -> tuple[Finding, ...]:
        return (*self.graph.blockers, *group_findings(self.lowering.blockers))

    @property
    def notes(self) -> tuple[Finding, ...]:
        return group_findings([*self.graph.notes, *self.lowering.builder.notes])

    def declared_inputs(self) -> tuple[Binding, ...]:
        return tuple(
            Binding(
                name=entry.name,
                dtype=None if entry.dtype is None else entry.dtype.name,
                shape=None if entry.declared is None else tuple(s if s >= 0 else "?" for s in entry.declared),
            )
            for entry in self.bound
        )

    def inputs(self) -> tuple[Binding, ...]:
        return tuple(self._binding(entry.name, entry.value) for entry in self.bound)

    def outputs(self) -> tuple[Binding, ...]:
        return tuple(self._binding(name, value) for name, value in output_names(self.graph, self.bound).items())

    def _binding(self, name: str, value: ir.Value) -> Binding:
        if (tensor := self.lowering.tensors.get(value)) is None:
            return Binding(name=name, dtype=None, shape=None)
        return Binding(name=name, dtype=tensor.dtype.name, shape=tuple(map(_public_size, tensor.shape)))

    def constant_outputs(self) -> set[str]:
        """The outputs that no input's values reach."""
        moving = {self.lowering.tensors[entry.value].value for entry in self.bound}
        for node in self.lowering.builder.nodes:
            if node.op_type != "Shape" and not moving.isdisjoint(node.inputs):
                moving.update(node.outputs)
        named = output_names(self.graph, self.bound)
        return {name for name, value in named.items() if self.lowering.tensors[value].value not in moving}

    def require_no_blockers(self) -> None:
        if self.blockers:
            raise InputError(f"Cannot convert {self.graph.path}:", self.blockers)

    def write_onnx(self, path: Path) -> Conversion:
        """Call this once: it spends the lowered nodes."""
        self.require_no_blockers()
        source = self.graph.path
        model = self.lowering.to_onnx(self.bound)
        weights = sum(value.const_value.nbytes for value in model.graph.initializers.values() if value.const_value)
        if weights > MAX_CONSTANT_BYTES:
            raise InputError(f"The constants of {source} expand to {weights} bytes, more than one ONNX file can hold.")
        with atomic(path) as scratch:
            scratch.write_bytes(ir.to_proto(model).SerializeToString())
            try:
                onnx.checker.check_model(scratch, full_check=True)
            except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
                raise InputError(f"{source} gives an invalid ONNX model, so none was written: {error}") from error
        outputs = self.outputs()
        return Conversion(
            model=source,
            model_format=self.graph.format,
            path=path,
            inputs_before=self.declared_inputs(),
            outputs_before=tuple(
                Binding(
                    name=f"{port.node}:{port.number}" if port.number else port.node, dtype=new.dtype, shape=new.shape
                )
                for (port, _), new in zip(self.graph.outputs, outputs, strict=True)
            ),
            inputs=self.inputs(),
            outputs=outputs,
            notes=self.notes,
        )


def translate(
    file: ModelFile,
    outputs: Sequence[str],
    shapes: Mapping[str, Sequence[int]] | None,
    uff_inputs: Mapping[str, Sequence[int]] | None,
    uff_nhwc: bool,
    progress: Progress,
) -> Translation:
    progress(f"Reading {file.path}")
    graph = read_source(file)
    prepare_for_inference(graph, [outputs] if isinstance(outputs, str) else outputs)
    bound = bind_inputs(graph, shapes or {}, uff_inputs or {}, uff_nhwc)
    progress("Converting to ONNX")
    return Translation(graph, bound, lower(graph, bound))


def _public_size(size: Dim) -> int | str:
    return size if isinstance(size, int) else str(size)
