"""TAO's structures convert to what their Keras models and the plugins' definitions give in NumPy."""

import numpy as np
import onnx
import pytest

import uffmig
from tests.support.models import TOLERANCE, noise
from tests.tao.exports import EXPORTS, assert_close, convert_and_run, each_export
from tests.tao.keras_layers import Keras

RELY_ON_THE_PARSER = ("ssd", "dssd")
DETECTORS = [name for name in EXPORTS if "rcnn" in name or name in (*RELY_ON_THE_PARSER, "retinanet")]


@each_export
def test_the_old_engines_result_is_the_default(name, tmp_path):
    export, path = EXPORTS[name], tmp_path / "m.uff"
    conversion, got = convert_and_run(path, export.save(path))
    assert_close(got, export.outputs(export.image), TOLERANCE)
    if name in RELY_ON_THE_PARSER:
        assert (conversion.readings.chosen, conversion.readings.node) == ("engine", "mbox_conf_softmax_/Softmax")
    else:  # both readings were made, and agree
        assert conversion.readings is None
        assert not [note for note in conversion.notes if "old engine" in note.message]


@each_export
def test_the_parser_is_predicted_to_take_it(name, tmp_path):
    ((input_name, image),) = EXPORTS[name].save(tmp_path / "m.uff").items()
    found = uffmig.check(tmp_path / "m.uff", target="8.5", uff_inputs={input_name: image.shape[1:]})
    assert not found.blockers


@each_export
def test_the_outputs_tell_the_items_apart(name):
    export = EXPORTS[name]
    for output, (first, second) in export.outputs(export.image).items():
        if output == "NMS":  # whose first column is the item's index
            first, second = first[..., 1:], second[..., 1:]
        assert output == "NMS_1" or np.abs(first - second).max() > 0.01 * np.abs(first).max()


@pytest.mark.parametrize("name", DETECTORS)
def test_detections_fill_every_row_and_hang_on_no_near_tie(name):
    """So an engine that rounds otherwise must find the same."""
    export = EXPORTS[name]
    expected = export.outputs(export.image)
    labels = expected["NMS"][..., 1] if "NMS" in expected else expected["generate_detections"][..., 4]
    assert labels.min() >= 0 and len(np.unique(labels)) > 1
    for seed in (1000, 1001):
        assert_close(export.outputs(export.image + 1e-3 * noise(*export.image.shape, seed=seed)), expected, 5e-3)


@pytest.mark.parametrize("name", [name for name in EXPORTS if name.startswith("faster_rcnn")])
def test_no_region_reaches_the_far_borders(name):
    net = Keras(EXPORTS[name].image)
    EXPORTS[name].network(net)
    assert net.plugin_results["Proposal"].max() < 0.99


def test_a_convolution_on_regions_keeps_its_own_padding(tmp_path):
    EXPORTS["faster_rcnn_resnet"].save(tmp_path / "m.uff")
    conversion = uffmig.convert(tmp_path / "m.uff", tmp_path / "m.onnx", reading="graph")
    pads = [node.name for node in onnx.load(conversion.path).graph.node if node.op_type == "Pad"]
    assert not [name for name in pads if name.startswith("time_distributed")]
