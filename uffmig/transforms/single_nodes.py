"""Compute one ONNX node on constants, with ONNX Runtime. ONNX's own evaluator gets some ops wrong, such as LRN."""

from __future__ import annotations

import importlib
from collections.abc import Mapping

import numpy as np
import onnx
from onnx import helper

from uffmig.core.errors import NodeError
from uffmig.core.isolation import CrashError, Fork
from uffmig.core.tensors import Array
from uffmig.core.workspace import once

_ERRORS_ONLY = 3


def run_alone(node: onnx.NodeProto, feed: Mapping[str, Array], opset: int) -> list[Array]:
    if node.op_type in ("Div", "Mod") and _overflows(*(feed[name] for name in node.input)):
        raise NodeError("divides an integer by zero, or the lowest integer by -1. Check --shape.")
    given = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape) for n, a in feed.items()
    ]
    graph = helper.make_graph([node], node.op_type, given, list(map(helper.make_empty_tensor_value_info, node.output)))
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
    importlib.import_module("onnxruntime")  # here, so that each fork has it
    fork = once("the fork that folds", lambda: Fork(_run))  # one for each constant would be slow
    try:
        return fork.call(model.SerializeToString(), feed)
    except CrashError as crash:
        raise NodeError(f"ONNX Runtime crashed on ONNX {node.op_type} of constants ({crash}). Upgrade it.") from crash
    except RuntimeError as error:
        raise NodeError(f"ONNX {node.op_type} fails on its constant inputs ({error}). Check --shape.") from error


def _run(model: bytes, feed: Mapping[str, Array]) -> list[Array]:
    import onnxruntime

    onnxruntime.set_default_logger_severity(_ERRORS_ONLY)  # kernels warn of deprecated modes past the session's level
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        return list(onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"]).run(None, feed))
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise RuntimeError(str(error).strip().splitlines()[0][-200:]) from None


def _overflows(dividend: Array, divisor: Array) -> bool:
    """Some processors trap on that, and others give an arbitrary result."""
    if divisor.dtype.kind not in "iu":
        return False
    is_lowest = dividend == np.iinfo(divisor.dtype).min
    return not divisor.all() or (divisor.dtype.kind == "i" and bool((is_lowest & (divisor == -1)).any()))
