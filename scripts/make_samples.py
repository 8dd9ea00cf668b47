"""Write the models in samples/, with seeded weights, and TensorFlow's outputs for them. Needs the extra `tf`."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

import uffmig
from uffmig.formats.schema import uff_pb2

SAMPLES = Path(__file__).parents[1] / "samples"
RNG = np.random.default_rng(2019)


def weights(*shape: int) -> Any:
    return (RNG.standard_normal(shape) * np.sqrt(2 / np.prod(shape[:-1]))).astype(np.float32)


def conv(x: Any, filters: int, name: str, stride: int = 1) -> Any:
    with tf.name_scope(name):
        y = tf.nn.conv2d(x, weights(3, 3, x.shape[-1], filters), stride, "SAME")
        return tf.nn.relu(tf.nn.bias_add(y, weights(filters) / 10))


def split_model(image: Any) -> Any:
    left, right = tf.split(conv(image, 8, "stem"), 2, axis=3, name="split")
    return tf.subtract(conv(left, 4, "left"), conv(right, 4, "right"), name="output")


def classifier(image: Any) -> Any:
    features = tf.nn.max_pool(conv(conv(image, 8, "conv1"), 16, "conv2", stride=2), 2, 2, "VALID")
    flat = tf.reshape(features, [-1, np.prod(features.shape[1:])])
    return tf.nn.softmax(tf.matmul(flat, weights(flat.shape[1], 10)), name="output")


def write(build: Callable[[Any], Any], frozen: Path, recording: Path) -> None:
    with tf.Graph().as_default() as graph, tf.Session() as session:
        image = tf.placeholder(tf.float32, [None, 24, 16, 3], name="image")
        given = RNG.random((3, 24, 16, 3), np.float32)
        np.savez_compressed(recording, image=given, output=session.run(build(image), {image: given}))
    frozen.write_bytes(graph.as_graph_def().SerializeToString())


def write_with_lost_ports(path: Path) -> None:
    """The split model as NVIDIA's converter leaves it: both branches name the plugin, and neither its output."""
    uffmig.convert(path.with_name("model.pb"), path, plugin_map=path.with_name("config.py"), bind="concat")
    meta = uff_pb2.MetaGraph.FromString(path.read_bytes())
    nodes = [node for node in meta.graphs[0].nodes if not node.id.startswith("Halves/")]
    for node in nodes:
        node.inputs[:] = ["Halves" if name.startswith("Halves/") else name for name in node.inputs]
    meta.graphs[0].CopyFrom(uff_pb2.Graph(id=meta.graphs[0].id, nodes=nodes))
    for stored in [stored for stored in meta.referenced_data if "Halves/" in stored.key]:
        meta.referenced_data.remove(stored)
    path.write_bytes(meta.SerializeToString(deterministic=True))


def write_ssd(path: Path) -> None:
    """The tests' tiny SSD, which is wired as published files are."""
    sys.path.insert(0, str(SAMPLES.parent))
    from tests.detectors.files import published_ssd

    published_ssd(path, is_tidy=True)


write(split_model, SAMPLES / "split/model.pb", SAMPLES / "split/tensorflow.npz")
with tempfile.TemporaryDirectory() as scratch:
    write(classifier, Path(scratch, "model.pb"), SAMPLES / "classifier/tensorflow.npz")
    uffmig.convert(Path(scratch, "model.pb"), SAMPLES / "classifier/model.uff")
write_with_lost_ports(SAMPLES / "split/broken.uff")
write_ssd(SAMPLES / "ssd/ssd.uff")
