"""Compute one ONNX node on constants, with ONNX Runtime. ONNX's own evaluator gets some ops wrong, such as LRN."""

from __future__ import annotations

from collections.abc import Mapping

import onnx
from onnx import helper

from uffmig.core.errors import NodeError
from uffmig.core.tensors import Array

_ERRORS_ONLY = 3


def run_alone(node: onnx.NodeProto, feed: Mapping[str, Array], opset: int) -> list[Array]:
    import onnxruntime

    given = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape) for n, a in feed.items()
    ]
    graph = helper.make_graph([node], node.op_type, given, list(map(helper.make_empty_tensor_value_info, node.output)))
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
    onnxruntime.set_default_logger_severity(_ERRORS_ONLY)  # kernels warn of deprecated modes past the session's level
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        return list(session.run(None, feed))
    except Exception as error:  # ONNX Runtime's errors share no base class
        cause = str(error).strip().splitlines()[0][-200:]
        raise NodeError(f"ONNX {node.op_type} fails on its constant inputs ({cause}). Check --shape.") from error
