"""Plugins from public projects, against NumPy and in both readings of a file."""

import numpy as np
import pytest

import uffmig
from tests.detectors.files import check, conv, plugin, published_ssd, published_ssd_results, weights
from tests.support.frozen import freeze, tf
from tests.support.models import assert_same, noise, run_onnx
from tests.support.uff_files import UffFile

IMAGES = 4 * noise(3, 5, 7, 2)
FEATURES = IMAGES @ weights("conv", 2, 4)
each_reading = pytest.mark.parametrize("reading", ["graph", "engine"])


def behind_a_convolution():
    file = UffFile()
    return file, conv(file, "conv", file.input("image", [-1, 5, 7, 2]), 2, 4)


def soft_argmax(maps, beta=0.1):
    points, confidences = np.zeros((len(maps), 2, maps.shape[1])), np.zeros(maps.shape[:2])
    for item, channel in np.ndindex(maps.shape[:2]):
        heat = np.exp(beta * (maps[item, channel] - maps[item, channel].max()))
        for (row, column), weight in np.ndenumerate(heat):
            points[item, :, channel] += np.array([column, row]) * weight / (heat.sum() + 1e-6)
        confidences[item, channel] = (heat.sum() + 1e-6) / heat.size
    return [np.float32(x).reshape(len(maps), -1, 1, 1) for x in (points, confidences)]


@each_reading
def test_jetbots_flatten_concat_ends_an_ssd(tmp_path, reading):
    path = published_ssd(tmp_path / "ssd.uff", is_tidy=True)
    file = UffFile()
    file.meta.ParseFromString(path.read_bytes())
    for node in file.meta.graphs[0].nodes:
        if node.operation == "_FlattenConcat_TRT":
            node.operation += "_jetbot"
            node.fields["axis_u_int"].i = 2  # which it does not read
    images = noise(3, 3, 10, 10)
    check(file.save(path), {"Input": images}, published_ssd_results(images), reading=reading)


@each_reading
def test_the_steps_of_an_l2_norm(tmp_path, reading):
    file, x = behind_a_convolution()
    floor = plugin(file, "floor", "L2Norm_Helper_TRT", x, op_type=0, eps=0.25)
    root = plugin(file, "root", "L2Norm_Helper_TRT", floor, op_type=2)
    inverse = plugin(file, "inverse", "L2Norm_Helper_TRT", root, op_type=1)
    path = file.save(tmp_path / "m.uff", file.node("out", "Binary", x, inverse, func="mul"))
    check(path, {"image": IMAGES}, [FEATURES * np.maximum(FEATURES, 0.25) ** -0.25], reading=reading)


def test_an_unknown_step_is_refused(tmp_path):
    file, x = behind_a_convolution()
    path = file.save(tmp_path / "m.uff", plugin(file, "step", "L2Norm_Helper_TRT", x, op_type=3))
    with pytest.raises(uffmig.InputError, match="step: its op_type is 3"):
        uffmig.convert(path, tmp_path / "m.onnx")


@each_reading
def test_a_landmark_network(tmp_path, reading):
    file, x = behind_a_convolution()
    heat = conv(file, "heat", plugin(file, "up", "UpsamplingNearest", x), 4, 3)
    path = file.save(tmp_path / "m.uff", plugin(file, "softargmax", "Softargmax", heat))
    maps = FEATURES.repeat(2, 1).repeat(2, 2) @ weights("heat", 4, 3)
    conversion = check(path, {"image": IMAGES}, soft_argmax(maps.transpose(0, 3, 1, 2)), reading=reading)
    assert [output.name for output in conversion.outputs] == ["softargmax", "softargmax_1"]
    assert conversion.readings is None


@each_reading
def test_planar_data_and_another_beta(tmp_path, reading):
    file = UffFile()
    larger = plugin(file, "up", "UpsamplingNearest", file.input("maps", [-1, 5, 7, 2]))
    path = file.save(tmp_path / "m.uff", plugin(file, "points", "Softargmax", larger))
    options = {"outputs": ["points"], "plugin_options": {"Softargmax.beta": "2.5"}, "reading": reading}
    check(path, {"maps": IMAGES}, soft_argmax(IMAGES.repeat(2, 2).repeat(2, 3), 2.5), **options)


def test_the_engines_reading_takes_the_data_as_it_lay(tmp_path):
    """The parser's Softmax leaves its result channels-last."""
    file, x = behind_a_convolution()
    x = file.node("softmax", "Softmax", x, axis=0, orders="N+C")
    path = file.save(tmp_path / "m.uff", plugin(file, "points", "Softargmax", x))
    lying = np.exp(FEATURES) / np.exp(FEATURES).sum(1, keepdims=True)
    assert check(path, {"image": IMAGES}, soft_argmax(lying), reading="engine").readings.node == "softmax"


def test_the_old_parser_needs_their_libraries(tmp_path):
    file, x = behind_a_convolution()
    x = plugin(file, "up", "UpsamplingNearest", plugin(file, "root", "L2Norm_Helper_TRT", x, op_type=2))
    found = uffmig.check(file.save(tmp_path / "m.uff", x), target="8.5")
    assert [refusal.rule for refusal in found.blockers] == ["uff-operation"] * 2


def test_a_namesake_with_fields_of_its_own_is_not_guessed(tmp_path):
    file, x = behind_a_convolution()
    path = file.save(tmp_path / "m.uff", plugin(file, "up", "UpsamplingNearest", x, scale=3))
    with pytest.raises(uffmig.InputError, match="nothing says what the plugin UpsamplingNearest computes"):
        uffmig.convert(path, tmp_path / "m.onnx")


def test_a_namesakes_known_subgraph_comes_first(tmp_path):
    def build(image):
        x = tf.nn.conv2d(image, weights("conv", 2, 4)[None, None], 1, "SAME")
        return tf.nn.relu(tf.image.resize_nearest_neighbor(x, (15, 21), name="up"), name="out")

    frozen, config = freeze(tmp_path / "m.pb", build, image=[None, 5, 7, 2]), tmp_path / "config.py"
    node = 'gs.create_plugin_node("up", op="UpsamplingNearest")'
    config.write_text(f'import graphsurgeon as gs\ndef preprocess(g): g.collapse_namespaces({{"up": {node}}})')
    written = uffmig.convert(frozen.path, tmp_path / "m.uff", plugin_map=config).path
    for model, options in ((frozen.path, {}), (written, {"source": frozen.path, "reading": "engine"})):
        conversion = uffmig.convert(model, tmp_path / "m.onnx", plugin_map=config, **options)
        assert_same(run_onnx(conversion.path, {"image": IMAGES}), frozen.run({"image": IMAGES}))
