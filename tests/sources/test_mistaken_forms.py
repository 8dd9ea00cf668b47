"""Graphs that resemble a form which surgery rewrites, and that mean something else."""

import numpy as np
import pytest

import uffmig
from tests.detectors.exports import export
from tests.support.frozen import freeze, tf
from tests.support.models import assert_same, noise, run_onnx
from uffmig.formats.schema import graphdef_pb2 as pb

FEED = {"x": noise(3, 4)}
TANH = [np.tanh(FEED["x"])]


def converted(build, tmp_path):
    frozen = freeze(tmp_path / "m.pb", build, x=[None, 4])
    return run_onnx(uffmig.convert(frozen.path, tmp_path / "m.onnx", via="uffmig").path, FEED)


def mask(x, keep):
    return tf.floor(keep + tf.random_uniform(tf.shape(x)))


@pytest.mark.parametrize(
    "make_keep",
    [lambda: 0.5, lambda: tf.placeholder(tf.float32), lambda: tf.placeholder(tf.float32, [2])[1]],
    ids=["constant", "fed", "one of several"],
)
@pytest.mark.parametrize("is_scale_first", [False, True])
def test_dropout_keeps_the_data_on_either_side_of_its_scale(make_keep, is_scale_first, tmp_path):
    def build(x):
        keep, y = make_keep(), tf.tanh(x)
        return (1 / keep * y if is_scale_first else y * (1 / keep)) * mask(x, keep)

    assert_same(converted(build, tmp_path), TANH)


@pytest.mark.parametrize("factor", [tf.sigmoid, lambda x: [1.0, 2.0, 3.0, 4.0]], ids=["gate", "weights"])
def test_a_masked_product_does_not_lose_a_factor(factor, tmp_path):
    with pytest.raises(uffmig.InputError, match="RandomUniform"):
        converted(lambda x: tf.tanh(x) * factor(x) * mask(x, 0.5), tmp_path)


@pytest.mark.parametrize("name", ["use_constraint", "pretrained/squash"])
def test_a_flag_that_only_spells_train_keeps_its_default(name, tmp_path):
    def build(x):
        return tf.cond(tf.placeholder_with_default(True, (), name), lambda: tf.tanh(x), lambda: -x)

    assert_same(converted(build, tmp_path), TANH)


def test_an_ssd_that_takes_encoded_images_is_refused_with_a_cut(tmp_path):
    path = export(tmp_path / "ssd.pb", is_old=True).path
    graph = pb.GraphDef.FromString(path.read_bytes())
    pixels = next(node for node in graph.node if node.name == "pixels")
    pixels.CopyFrom(pb.NodeDef(name="pixels", op="DecodeJpeg", input=["encoded"]))
    encoded = graph.node.add(name="encoded", op="Placeholder")
    encoded.attr["dtype"].type = pb.DT_STRING
    encoded.attr["shape"].shape.dim.add(size=-1)
    path.write_bytes(graph.SerializeToString())
    with pytest.raises(uffmig.InputError, match=r"(?s)DT_STRING.*--shape pixels:"):
        uffmig.convert(path, tmp_path / "m.onnx", via="uffmig")


def test_sizes_for_the_input_that_an_ssd_loses_are_not_ignored_in_silence(tmp_path):
    path = export(tmp_path / "ssd.pb", is_old=True).path
    conversion = uffmig.convert(path, tmp_path / "m.onnx", shapes={"pixels": [2, 60, 80, 3]})
    (note,) = [note for note in conversion.notes if note.nodes == ("pixels",)]
    assert note.message.endswith("sizes are ignored. The inputs: Input.")
