"""Run an engine beside ONNX's reference, for models that TensorRT takes and may misread."""

import functools

import numpy as np
import onnx
from asking import FREE_SIZE
from onnx.reference import ReferenceEvaluator

from uffmig.runtimes.trt.driver.device import Device
from uffmig.runtimes.trt.driver.execution import LoadedEngine
from uffmig.runtimes.trt.driver.library import Library

FAR_OFF = 0.05  # of the peak, which no rounding explains


def feed_for(model):
    """Integers are 0, which is valid as an index or an axis."""
    rng, feed = np.random.default_rng(0), {}
    for value in model.graph.input:
        kind = value.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
        shape = [size.dim_value if size.HasField("dim_value") else FREE_SIZE for size in kind.shape.dim]
        feed[value.name] = np.asarray(rng.standard_normal(shape) if dtype.kind == "f" else np.zeros(shape), dtype)
    return feed


@functools.cache
def start():
    return Library(keeps_tf32=False), Device()


def is_miscomputed(content, plan):
    """None if either side does not run."""
    model = onnx.load_from_string(content)
    feed = feed_for(model)
    try:
        expected = ReferenceEvaluator(model).run(None, feed)
        got = LoadedEngine(*start(), bytes(plan)).run(feed)
    except Exception:  # the reference raises every kind
        return None
    for value, wanted in zip(model.graph.output, expected, strict=True):
        wanted, found = (np.nan_to_num(np.asarray(array, np.float32)) for array in (wanted, got[value.name]))
        if wanted.shape != found.shape or np.any(np.abs(wanted - found) > FAR_OFF * np.abs(wanted).max(initial=0)):
            return True
    return False
