"""Users of graphsurgeon and of TensorRT's plugins."""

import itertools
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.detectors import definitions
from tests.detectors.files import GRID, NMS, plugin, published_ssd, published_ssd_results
from tests.support.frozen import freeze, tf
from tests.support.models import assert_same, noise, op_counts, run_onnx
from tests.support.samples import SPLIT, SPLIT_MAP, recording
from tests.support.uff_files import UffFile

SSD_MAP = f"""
import graphsurgeon as gs

def preprocess(graph):
    graph.collapse_namespaces({{
        "grid": gs.create_plugin_node("grid", op="GridAnchor_TRT", numLayers=2, featureMapShapes=[2, 1], **{GRID}),
        "anchors": gs.create_node("priors", op="ConcatV2", axis=2),
        "loc": gs.create_plugin_node("boxes", op="FlattenConcat_TRT"),
        "conf": gs.create_plugin_node("scores", op="FlattenConcat_TRT"),
        "Postprocessor": gs.create_plugin_node("NMS", op="NMS_TRT", inputOrder=[0, 2, 1], **{NMS}),
    }})
    graph.remove(graph.graph_outputs, remove_exclusive_dependencies=False)
"""


def write_map(*lines):
    Path("config.py").write_text("\n    ".join(["import graphsurgeon as gs\ndef preprocess(graph):", *lines]))


def test_a_config_may_pass_names_and_hears_of_its_failing_line(says, tmp_path):
    """https://github.com/NVIDIA/TensorRT/issues/788

    A config.py dies inside graphsurgeon, which asks a string for its name.
    """
    frozen = freeze(tmp_path / "model.pb", lambda x: tf.tanh(tf.negative(x, "flip"), "y"), x=[None, 5])
    x = noise(2, 5)
    for given in ('"flip"', '["flip"]', 'graph.find_nodes_by_name("flip")'):
        write_map(f"graph.forward_inputs({given})")
        says("convert model.pb -p config.py -o model.onnx")
        assert_same(run_onnx("model.onnx", {"x": x}), frozen.run({"x": -x}))
    write_map('node = "flip"', "print(node.name)")
    printed = says("convert model.pb -p config.py -o model.onnx", status=2)
    assert "config.py, line 4: print(node.name)" in printed and "Traceback" not in printed


def frozen_ssd(path):
    """Its post-processing is only a stand-in for the map to replace. As in real exports, `add` shifts the classes."""

    def build(image):
        offsets, logits = tf.identity(image[:, :, :, :4], "loc"), tf.identity(image[:, :, :, 4:], "conf")
        anchors = tf.identity(tf.zeros([18, 4], name="grid"), "anchors")
        classes = tf.raw_ops.AddN(
            inputs=[tf.reduce_sum(x, name="Postprocessor/sum") for x in (offsets, anchors, logits)],
            name="Postprocessor/all",
        )
        return tf.identity(tf.add(classes, 1.0, "add"), "detection_classes")

    freeze(path, build, image=[None, 18, 1, 7])


@pytest.mark.parametrize("model", ["ssd.pb -p config.py", "edited.pb"])
def test_an_ssd_converts_with_its_config_or_already_edited(model, says, tmp_path):
    """https://github.com/jkjung-avt/tensorrt_demos/issues/566

    The graph that graphsurgeon wrote holds plugin nodes, so TensorFlow and tf2onnx cannot load it.
    """
    frozen_ssd(tmp_path / "ssd.pb")
    Path("config.py").write_text(SSD_MAP)
    Path("edit.py").write_text(
        f"{SSD_MAP}\ngraph = gs.DynamicGraph('ssd.pb')\npreprocess(graph)\ngraph.write('edited.pb')"
    )
    says("run edit.py")
    edited = tf.GraphDef.FromString(Path("edited.pb").read_bytes())
    for node in edited.node:  # NVIDIA's graphsurgeon keeps no record of what a plugin replaced
        for key in [key for key in node.attr if key.startswith("_uffmig")]:
            del node.attr[key]
    Path("edited.pb").write_bytes(edited.SerializeToString())
    assert any("numClasses_u_int" in node.attr for node in edited.node)

    says(f"convert {model} -o ssd.onnx")
    assert [output.name for output in onnx.load("ssd.onnx").graph.output] == ["NMS", "NMS_1"]
    image = noise(2, 18, 1, 7)
    priors = np.concatenate(list(definitions.grid_anchors([(2, 2), (1, 1)], **GRID)), 1)
    expected = definitions.nms(image[..., :4], image[..., 4:], priors[None], NMS)
    assert expected[1].min() > 1
    assert_same(run_onnx("ssd.onnx", {"image": image}), expected)


def test_an_anchor_generator_needs_no_input(says, tmp_path):
    """https://github.com/jkjung-avt/tensorrt_demos/issues/65

    The parser aborts at a GridAnchor_TRT node that reads nothing.
    """
    file = UffFile()
    anchors = plugin(file, "GridAnchor", "GridAnchor_TRT", numLayers=1, featureMapShapes=[2], **GRID)
    file.save(tmp_path / "model.uff", file.node("y", "Binary", file.input("x", [-1, 2, 48, 1]), anchors, func="add"))
    assert "The only layer's scale is minSize" in says("convert model.uff -o model.onnx")
    assert op_counts("model.onnx").keys() <= {"Add", "Constant"}
    first_layer, _ = definitions.grid_anchors([(2, 2), (1, 1)], **GRID)
    x = noise(3, 2, 48, 1)
    assert_same(run_onnx("model.onnx", {"x": x}), [x + first_layer])


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_every_input_order_of_a_retrained_ssd_leads_to_the_values_that_fit(order, says, tmp_path):
    """https://github.com/jkjung-avt/tensorrt_demos/issues/149

    numClasses leaves the background out, so the plugin aborts whichever inputOrder is tried.
    """
    published_ssd(tmp_path / "ssd.uff", numClasses=2, inputOrder=list(order))
    printed = says("convert ssd.uff -o ssd.onnx", status=2)
    assert "numClasses=3 fits, and not 2. numClasses counts the background" in printed
    assert ("inputOrder=[0, 2, 1] fits" in printed) == (order != (0, 2, 1))
    says(f"convert ssd.uff -o ssd.onnx {printed[printed.index('--plugin-option') :].rstrip('.')}")
    images = noise(1, 3, 10, 10)
    assert_same(run_onnx("ssd.onnx", {"Input": images}), published_ssd_results(images))


def test_a_plugin_with_two_outputs_is_one_node_wired_by_index(says, tmp_path):
    """https://github.com/NVIDIA/TensorRT/issues/28

    Both branches behind a plugin get its first output.
    """
    for source, name in ((SPLIT, "model.pb"), (SPLIT_MAP, "config.py")):
        (tmp_path / name).write_bytes(source.read_bytes())
    printed = says("convert model.pb -p config.py --keep-plugins -o kept.onnx")
    assert "--plugin-lib" in printed and "Halves: This stays a node of the plugin Split_TRT" in printed
    nodes = onnx.load("kept.onnx").graph.node
    (node,) = (node for node in nodes if node.op_type == "Split_TRT")
    readers = [[other.name.split("/")[0] for other in nodes if output in other.input] for output in node.output]
    assert readers == [["left"], ["right"]]

    says("convert model.pb -p config.py -o plain.onnx")
    feed, expected = recording(SPLIT)
    assert_same(run_onnx("plain.onnx", feed), expected)
