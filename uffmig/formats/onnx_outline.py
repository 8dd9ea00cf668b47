"""An ONNX model's message without its weights, which is cheap to check and to copy."""

from __future__ import annotations

import contextlib
import functools
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir
from onnx_ir.traversal import RecursiveGraphIterator

_SMALL = 1024  # bytes
_MARK = "#"  # onnx's checker looks for no file at a location that starts so


class Outline:
    """A stub stands in for each of `tensors`. The model is left as it was."""

    def __init__(self, model: ir.Model) -> None:
        self.tensors: dict[str, ir.TensorProtocol] = {}  # by the location that the stub states
        self.data_files: set[Path] = set()  # those that the model's tensors are read from
        bodies: list[ir.Graph | ir.Function] = [model.graph, *model.functions.values()]
        graphs: dict[Any, None] = {}
        with contextlib.ExitStack() as restore:
            for body in bodies:
                for node in RecursiveGraphIterator(body, enter_graph=graphs.setdefault):
                    for name, attr in node.attributes.data.items():
                        if attr.type == ir.AttributeType.TENSOR and not attr.is_ref():
                            restore.callback(node.attributes.add, attr)
                            node.attributes[name] = ir.AttrTensor(name, self._stub(attr.value), attr.doc_string)
            for graph in graphs:
                if isinstance(graph, ir.Graph):
                    self._stub_initializers(graph, restore)
            self.encoded: bytes = ir.to_proto(model).SerializeToString()  # a tenth of the message's size in memory

    @functools.cached_property
    def proto(self) -> onnx.ModelProto:
        return onnx.ModelProto.FromString(self.encoded)

    @functools.cached_property
    def weights(self) -> list[tuple[onnx.TensorProto, ir.TensorProtocol]]:
        """Each stub in `proto`, with the tensor that it stands for."""
        return [(stub, self.tensors[stub.external_data[0].value]) for stub in _stubs(self.proto)]

    def _stub_initializers(self, graph: ir.Graph, restore: contextlib.ExitStack) -> None:
        for value in graph.initializers.values():
            tensor = value.const_value
            if tensor is None:
                continue
            stub = self._stub(tensor)
            if stub is not tensor:
                restore.callback(setattr, value, "const_value", tensor)
                value.const_value = stub

    def _stub(self, tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if isinstance(tensor, ir.ExternalTensor):
            self.data_files.add(Path(tensor.path))
        # Runtimes read sizes and axes while they load the graph, so these stay in it.
        stays = tensor.dtype == ir.DataType.STRING or tensor.nbytes < _SMALL
        if stays or (tensor.dtype == ir.DataType.INT64 and len(tensor.shape) == 1 and tensor.size < _SMALL):
            return _loaded(tensor) if isinstance(tensor, ir.ExternalTensor) else tensor
        location = f"{_MARK}{len(self.tensors)}"
        self.tensors[location] = tensor
        stub = ir.ExternalTensor(location, None, None, tensor.dtype, shape=ir.Shape(tensor.shape.numpy()), name="")
        stub.name, stub.doc_string = tensor.name or "", tensor.doc_string
        stub.metadata_props.update(tensor.metadata_props)
        return stub


def _loaded(tensor: ir.ExternalTensor) -> ir.TensorProtocol:
    proto = onnx.TensorProto(name=tensor.name, dims=tensor.shape.numpy(), data_type=tensor.dtype)
    buffer = io.BytesIO()
    tensor.tofile(buffer)
    proto.raw_data = buffer.getvalue()
    return ir.serde.deserialize_tensor(proto)


def _stubs(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    bodies: list[onnx.GraphProto | onnx.FunctionProto] = [model.graph, *model.functions]
    for body in bodies:  # grows while it is read
        attributes = [attr for node in body.node for attr in node.attribute]
        bodies += [graph for attr in attributes for graph in ([attr.g] if attr.HasField("g") else attr.graphs)]
        tensors = [*getattr(body, "initializer", ()), *(attr.t for attr in attributes if attr.HasField("t"))]
        yield from (tensor for tensor in tensors if tensor.data_location == onnx.TensorProto.EXTERNAL)
