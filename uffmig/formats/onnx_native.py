"""onnx's checker, shape inference and version converter, which some releases of it let crash on an ill-formed node."""

from __future__ import annotations

import bisect
import contextlib
import math
from collections.abc import Sequence

import onnx

from uffmig.core.isolation import CrashError, isolated

_READ_BY_INFERENCE = 1024  # elements: sizes, axes and scales, but no weights


def invalidity(encoded: bytes, *, may_crash: bool = True) -> str | None:
    """What onnx's full check finds. It is spared the outputs of unknown rank, which every runtime takes."""

    def check() -> str | None:
        ranked = _without_unranked_outputs(encoded)
        try:
            onnx.checker.check_model(ranked)  # `full_check` takes both steps, on two copies of the model at once
            onnx.shape_inference.infer_shapes(ranked, check_type=True, strict_mode=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            return str(error)
        return None

    try:
        return isolated(check) if may_crash else check()
    except CrashError as crash:
        return f"onnx's checker crashed on it ({crash}). Upgrade onnx."


def _without_unranked_outputs(encoded: bytes) -> bytes:
    proto = onnx.ModelProto.FromString(encoded)
    outputs = list(proto.graph.output)
    ranked = [x for x in outputs if not x.type.HasField("tensor_type") or x.type.tensor_type.HasField("shape")]
    if len(ranked) == len(outputs):
        return encoded
    proto.graph.ClearField("output")
    proto.graph.output.extend(ranked)
    return proto.SerializeToString()


def crashing_node(model: onnx.ModelProto, tensors: Sequence[onnx.TensorProto]) -> onnx.NodeProto | None:
    """Rehearse inference, so that later steps can run it in this process. `tensors` are all those of the model."""

    def infer(count: int) -> None:
        del model.graph.node[count:]
        for tensor in tensors:
            if math.prod(tensor.dims) > _READ_BY_INFERENCE:
                tensor.ClearField("raw_data")
        with contextlib.suppress(Exception):  # a refusal is for the later steps to judge
            onnx.shape_inference.infer_shapes(model, data_prop=True)

    def crashes_by(last: int) -> bool:
        try:
            isolated(lambda: infer(last + 1))
        except CrashError:
            return True
        return False

    last = len(model.graph.node) - 1
    if last < 0 or not crashes_by(last):
        return None
    return model.graph.node[bisect.bisect_left(range(last), True, key=crashes_by)]


def in_opset(model: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    """Raises ValueError with the cause, if the converter refuses the model or crashes on it."""

    def convert() -> bytes:
        try:
            return onnx.version_converter.convert_version(model, opset).SerializeToString()
        except (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
            raise ValueError(str(error)) from None

    try:
        return onnx.ModelProto.FromString(isolated(convert))
    except CrashError as crash:
        raise ValueError(f"onnx's converter crashed: {crash}") from crash
