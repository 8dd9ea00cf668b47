"""Inner tensors as inputs, optional inputs, and the cuts that a refusal proposes."""

import re
import shlex

import numpy as np
import pytest

import uffmig
from tests.support.frozen import conv, freeze, tf
from tests.support.models import assert_same, noise, run_onnx

STACKED = "map/TensorArrayStack/TensorArrayGatherV3"


def from_a_queue():
    queue = tf.FIFOQueue(8, [tf.int64, tf.float32], [[], [6, 5, 3]])
    labels, images = queue.dequeue_up_to(tf.placeholder(tf.int32, name="count"))
    tf.identity(labels, "labels")
    return tf.identity(tf.identity(images), "input")


def from_an_iterator():
    iterator = tf.data.Iterator.from_structure((tf.int64, tf.float32), ([None], [None, 6, 5, 3]))
    return iterator.get_next(name="next")[1]


def from_a_jpeg():
    image = tf.image.decode_jpeg(tf.placeholder(tf.string, (), name="bytes"), 3, name="decoded")
    return tf.cast(image, tf.float32)[None]


def from_a_batch_of_jpegs():
    def decoded(text):
        return tf.image.resize_images(tf.image.decode_jpeg(text, 3), (6, 5))

    return tf.map_fn(decoded, tf.placeholder(tf.string, (None,), name="bytes"), dtype=tf.float32)


def matches_tensorflow(report):
    return {check.name: check.status for check in report.checks}["ONNX Runtime matches TensorFlow"] == "passed"


@pytest.mark.parametrize(
    ("source", "flag", "tensor", "data"),
    [
        (from_a_queue, "--shape input:-1x6x5x3", "input:0", noise(2, 6, 5, 3)),
        (from_an_iterator, "--shape next:1:-1x6x5x3", "next:1", noise(2, 6, 5, 3)),
        (from_a_jpeg, "--shape decoded:SIZES", "decoded:0", (abs(noise(6, 5, 3)) * 50).astype(np.uint8)),
        (from_a_batch_of_jpegs, f"--shape {STACKED}:-1xHxWx3", f"{STACKED}:0", noise(2, 6, 5, 3)),
    ],
    ids=["queue", "iterator", "jpeg", "jpegs"],
)
def test_the_proposed_cuts_work(source, flag, tensor, data, cli, tmp_path):
    frozen = freeze(tmp_path / "m.pb", lambda: tf.as_string(tf.nn.relu(conv(source(), 4), name="scores"), name="text"))
    with pytest.raises(uffmig.InputError) as refusal:
        uffmig.convert(frozen.path, tmp_path / "m.onnx", outputs=["text"], via="uffmig")
    flags = " ".join(re.findall(r"(?m)^To .*, give (.*)$", str(refusal.value)))
    assert flags == f"{flag} -O scores"
    assert flag in str(uffmig.inspect(frozen.path, outputs=["text"]).notes)
    words = shlex.split(flags.replace("SIZES", "6x5x3").replace("HxW", "6x5"))
    assert cli("convert", frozen.path, *words, "-o", tmp_path / "m.onnx").status == 0
    with tf.Session(graph=frozen.graph) as session:
        expected = session.run(["scores:0"], {tensor: data})
    name = tensor.removesuffix(":0").replace(":", "_")
    assert_same(run_onnx(tmp_path / "m.onnx", {name: data}), expected)


def test_a_cut_graph_is_migrated_and_written_as_uff(tmp_path):
    frozen = freeze(tmp_path / "m.pb", lambda: tf.nn.relu(conv(from_a_queue(), 4), name="y"))
    options, x = {"uff_inputs": {"input": (3, 6, 5)}}, noise(2, 6, 5, 3)
    report = uffmig.migrate(frozen.path, tmp_path / "out", **options)
    assert matches_tensorflow(report) and [entry.name for entry in report.conversion.outputs] == ["y"]
    uffmig.convert(frozen.path, tmp_path / "m.uff", **options)
    for path in (report.conversion.path, uffmig.convert(tmp_path / "m.uff", tmp_path / "m.onnx", **options).path):
        assert_same(run_onnx(path, {"input": x.transpose(0, 3, 1, 2)}), frozen.run({"input": x}))


@pytest.mark.parametrize("port", [0, 1])
def test_one_port_is_fed_and_the_other_computed(port, tmp_path):
    frozen = freeze(tmp_path / "m.pb", lambda x: tf.subtract(*tf.split(x, 2, 1, name="halves")), x=(None, 6))
    report = uffmig.migrate(frozen.path, tmp_path / "out", shapes={f"halves:{port}": (-1, 3)})
    x, half = noise(2, 6), noise(2, 3)
    got = run_onnx(report.conversion.path, {"x": x, "halves_1" if port else "halves": half})
    assert_same(got, [x[:, :3] - half if port else half - x[:, 3:]])
    assert matches_tensorflow(report)


def test_indices_that_become_an_input_keep_their_type(tmp_path):
    def build(words):
        return tf.gather(noise(9, 4), tf.strings.to_hash_bucket_fast(words, 9, name="ids"))

    frozen, feed = freeze(tmp_path / "m.pb", build, tf.string, words=(None, 3)), {"ids": np.arange(6).reshape(2, 3)}
    conversion = uffmig.convert(frozen.path, tmp_path / "m.onnx", shapes={"ids": (-1, 3)})
    assert_same(run_onnx(conversion.path, feed), frozen.run(feed))


def test_a_uff_file_starts_at_an_inner_tensor(tmp_path):
    frozen = freeze(tmp_path / "m.pb", lambda x: conv(tf.tanh(conv(x, 4), name="middle"), 2), x=(None, 6, 5, 3))
    uff, shapes = uffmig.convert(frozen.path, tmp_path / "m.uff").path, {"middle": (-1, 6, 5, 4)}
    report, feed = (
        uffmig.migrate(uff, tmp_path / "out", shapes=shapes, source=frozen.path),
        {"middle": noise(2, 6, 5, 4)},
    )
    assert matches_tensorflow(report)
    assert_same(run_onnx(report.conversion.path, feed), frozen.run(feed))
    with pytest.raises(uffmig.InputError, match="only as ONNX"):
        uffmig.convert(uff, tmp_path / "cut.uff", shapes=shapes)


def optional(name):
    return tf.placeholder_with_default(np.ones((1, 3), np.float32), (None, 3), name)


def test_an_optional_input_is_told_of_or_fed(tmp_path):
    frozen = freeze(tmp_path / "m.pb", lambda x: x - optional("state"), x=(None, 3))
    feed = {"x": noise(2, 3), "state": noise(2, 3, seed=1)}
    for suffix in ("onnx", "uff"):
        assert "--shape state:-1x3" in str(uffmig.convert(frozen.path, tmp_path / f"m.{suffix}").notes)
    assert_same(run_onnx(tmp_path / "m.onnx", {"x": feed["x"]}), [feed["x"] - 1])
    uffmig.convert(frozen.path, tmp_path / "m.onnx", shapes={"state": (-1, 3)})
    assert_same(run_onnx(tmp_path / "m.onnx", feed), frozen.run(feed))


def test_the_only_input_may_be_optional(tmp_path):
    frozen, feed = freeze(tmp_path / "m.pb", lambda: tf.tanh(optional("image"))), {"image": noise(2, 3)}
    assert_same(run_onnx(uffmig.convert(frozen.path, tmp_path / "m.onnx").path, feed), frozen.run(feed))


def test_a_graph_with_no_placeholder_gets_its_cut_without_named_outputs(tmp_path):
    frozen = freeze(tmp_path / "m.pb", lambda: tf.nn.relu(conv(from_an_iterator(), 4), name="scores"))
    with pytest.raises(uffmig.InputError, match="give --shape next:1:-1x6x5x3"):
        uffmig.convert(frozen.path, tmp_path / "m.onnx")


def test_a_rate_of_no_stated_shape_is_not_the_models_input(tmp_path):
    def build(keep):
        return tf.tanh(tf.nn.dropout(optional("image"), keep_prob=keep))

    frozen, feed = freeze(tmp_path / "m.pb", build, keep=None), {"image": noise(2, 3)}
    conversion = uffmig.convert(frozen.path, tmp_path / "m.onnx")
    assert_same(run_onnx(conversion.path, feed), frozen.run(feed | {"keep": 1}))


def test_an_optional_input_behind_layers_is_not_the_models_input(tmp_path):
    def build():
        return tf.tanh(tf.placeholder_with_default(conv(from_an_iterator(), 4), (None, 6, 5, 4), "bottleneck"))

    with pytest.raises(uffmig.InputError, match="give --shape next:1:-1x6x5x3"):
        uffmig.convert(freeze(tmp_path / "m.pb", build).path, tmp_path / "m.onnx")


def test_a_dataset_is_no_output(tmp_path):
    def build(x):
        iterator = tf.data.make_initializable_iterator(tf.data.Dataset.from_tensor_slices(x).batch(2))
        return conv(iterator.get_next(name="next"), 4)

    with pytest.raises(uffmig.InputError, match="give --shape next:-1x6x5x3"):
        uffmig.convert(freeze(tmp_path / "m.pb", build, x=(None, 6, 5, 3)).path, tmp_path / "m.onnx")
