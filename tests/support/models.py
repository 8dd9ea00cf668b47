"""Running and checking ONNX files. Nothing here needs TensorFlow."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime

TOLERANCE = 2e-5  # of the largest expected magnitude


def noise(*shape, seed=0):
    return np.random.default_rng([seed, 1, *shape]).standard_normal(shape).astype(np.float32)


def run_onnx(path, feed):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options).run(None, feed)


def op_counts(path):
    return Counter(node.op_type for node in onnx.load(path).graph.node)


def assert_same(got, expected):
    """Two lists of arrays agree in shape and type, exactly for integers and to TOLERANCE for floats."""
    for mine, theirs in zip(got, map(np.asarray, expected), strict=True):
        assert (mine.shape, mine.dtype) == (theirs.shape, theirs.dtype)
        assert theirs.size and np.isfinite(theirs).all()
        allowed = TOLERANCE * np.abs(theirs).max() if theirs.dtype.kind == "f" else 0
        np.testing.assert_allclose(mine.astype(np.float64), theirs.astype(np.float64), rtol=0, atol=allowed)
