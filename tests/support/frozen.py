"""Frozen graphs made and run by TensorFlow, which is the independent reference."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # NCHW kernels on the CPU
tf = pytest.importorskip("tensorflow").compat.v1
tf.disable_control_flow_v2()  # Switch and Merge, as in the graphs of the UFF years
AS_WRITTEN = tf.ConfigProto()
AS_WRITTEN.graph_options.rewrite_options.disable_meta_optimizer = True  # some of its fusions fail on valid graphs


def weights(*shape, seed=0, scale=0.5):
    return (scale * np.random.default_rng([seed, *shape]).standard_normal(shape)).astype(np.float32)


def conv(x, filters, size=(3, 2), name=None, seed=0, **options):
    kernel = weights(*size, int(x.shape[-1]), filters, seed=seed)
    return tf.nn.conv2d(x, kernel, name=name, **{"strides": 1, "padding": "SAME"} | options)


@dataclass
class Frozen:
    path: Path
    graph: object
    outputs: list[str]

    def run(self, feed):
        with tf.Session(graph=self.graph, config=AS_WRITTEN) as session:
            return session.run(self.outputs, {f"{name}:0": array for name, array in feed.items()})


def freeze(path, build, dtype=np.float32, **shapes):
    """Call `build` with a placeholder for each shape, and save the graph. None is a free size."""
    with tf.Graph().as_default() as graph:
        results = build(*(tf.placeholder(dtype, shape, name=name) for name, shape in shapes.items()))
    path.write_bytes(graph.as_graph_def().SerializeToString())
    return Frozen(
        path, graph, [tensor.name for tensor in (results if isinstance(results, list | tuple) else [results])]
    )
