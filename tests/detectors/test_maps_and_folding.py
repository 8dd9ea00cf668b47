"""A map that disagrees with its graph, and exports whose constants were folded."""

import numpy as np
import pytest
from tensorflow.python.grappler import tf_optimizer

import uffmig
from tests.detectors import definitions
from tests.detectors.exports import KEPT, PLUGIN_MAP, SIZE, export
from tests.detectors.files import GRID
from tests.support.frozen import tf
from tests.support.models import assert_same, noise, run_onnx
from uffmig.lowering.ssd.anchors import grid_of

TRUE_MAP = PLUGIN_MAP.replace("confidenceThreshold=0.4", "confidenceThreshold=0.2")


@pytest.fixture(scope="module")
def ssd(tmp_path_factory):
    return export(tmp_path_factory.mktemp("ssd") / "ssd.pb", is_old=True).path


def said(model, folder, *changes):
    """The notes, or the refusal, with a map in which these pairs of texts were exchanged."""
    text = TRUE_MAP
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (folder / "config.py").write_text(text)
    try:
        conversion = uffmig.convert(model, folder / "m.onnx", plugin_map=folder / "config.py", outputs=["NMS"])
    except uffmig.InputError as error:
        return str(error)
    return "\n".join(map(str, conversion.notes))


def test_nothing_is_said_of_a_true_map(ssd, tmp_path):
    assert "ssd.pb" not in said(ssd, tmp_path, (f" topK={KEPT}", " topK=50"))


def test_each_difference_is_named_with_both_values(ssd, tmp_path):
    notes = said(
        ssd,
        tmp_path,
        *(("0.33]", "0.3]"), ("'minSize': 0.2", "'minSize': 0.25"), ("0.95", "0.9"), ("0.1, 0.15", "0.15, 0.1")),
        *(("nmsThreshold=0.3", "nmsThreshold=0.6"), ("Threshold=0.2", "Threshold=1e-8"), ("Sigmoid=1", "Sigmoid=0")),
        *((f" topK={KEPT}", " topK=20"), (f"keepTopK={KEPT}", "keepTopK=10")),
    )
    values = {
        "aspectRatios": ("1,2,0.5,3,0.3", "1,2,0.5,3,0.33"),
        "variance": ("0.15,0.1,0.2,0.25", "0.1,0.15,0.2,0.25"),
        **{"minSize": (0.25, 0.2), "maxSize": (0.9, 0.95), "nmsThreshold": (0.6, 0.3), "confSigmoid": (0, 1)},
        **{"confidenceThreshold": (1e-8, 0.2), "topK": (20, KEPT), "keepTopK": (10, KEPT)},
    }
    for name, (stated, own) in values.items():
        assert f"The map's {name} is {stated}, and that of ssd.pb is {own}." in notes
    assert notes.count("The map's") == len(values)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("numClasses=3", "numClasses=91"), "numClasses is 91, and that of ssd.pb is 3"),
        (("[3, 5, 2, 3]", "[19, 19, 10, 10]"), "featureMapShapes is 19,19,10,10, and that of ssd.pb is 3,5,2,3"),
        (("GridAnchorRect_TRT", "GridAnchor_TRT"), "are 3x5, 2x3, which takes a GridAnchorRect_TRT"),
        ((str(SIZE), "(24, 40)"), "This input is 24x40, and ssd.pb resizes images to 12x20"),
        (('"join"', '"joint"'), "key joint matches no node"),  # lowering refuses
        (('"after"', '"later"'), "key later matches no node"),  # the map's own code fails
    ],
    ids=["classes", "maps", "square", "size", "key", "key that the code needs"],
)
def test_a_refusal_names_the_fault_in_the_map(ssd, tmp_path, change, cause):
    assert cause in said(ssd, tmp_path, change).partition("The cause may be in the plugin map:")[2]


def test_a_dropped_softmax_is_named(tmp_path):
    frozen = export(tmp_path / "ssd.pb", is_old=False, converter=tf.nn.softmax)
    assert "takes a softmax of its scores, which the map drops" in said(frozen.path, tmp_path)


def test_a_uff_file_is_held_against_its_source(ssd, tmp_path):
    (tmp_path / "config.py").write_text(TRUE_MAP.replace("0.33]", "0.3]"))
    written = uffmig.convert(ssd, tmp_path / "m.uff", plugin_map=tmp_path / "config.py", outputs=["NMS"])
    for conversion in (written, uffmig.convert(written.path, tmp_path / "m.onnx", source=ssd)):
        assert any("--plugin-option anchors.aspectRatios=1,2,0.5,3,0.33" in note.message for note in conversion.notes)


@pytest.mark.parametrize("maps", [[(19, 19), (10, 10), (1, 1), (1, 1)], [(3, 5), (1, 2)]], ids=str)
def test_attributes_are_read_off_anchors(maps):
    anchors = np.concatenate([layer[0].reshape(-1, 4) for layer in definitions.grid_anchors(maps, **GRID)])
    grid = grid_of(anchors)
    assert grid.maps == maps
    np.testing.assert_allclose([*grid.ratios, grid.smallest, grid.largest], [*GRID["aspectRatios"], 0.2, 0.95], 1e-5)
    anchors[40, 2] += 0.01
    assert grid_of(anchors) is None


def folded(frozen, path):
    """By TensorFlow's own constant folding, which also turns divisions into products."""
    names = [name.partition(":")[0] for name in frozen.outputs]
    for name in names:
        frozen.graph.add_to_collection("train_op", frozen.graph.get_operation_by_name(name))
    config = tf.ConfigProto()
    config.graph_options.rewrite_options.optimizers.append("constfold")
    with frozen.graph.as_default():
        graph = tf_optimizer.OptimizeGraph(config, tf.train.export_meta_graph())
    path.write_bytes(tf.graph_util.extract_sub_graph(graph, names).SerializeToString())
    return path


@pytest.mark.parametrize("is_old", [True, False], ids=["centres and sides", "corners"])
def test_a_folded_export_gives_what_the_plain_one_does(tmp_path, is_old):
    frozen, feed = export(tmp_path / "plain.pb", is_old=is_old), {"Input": noise(3, 3, *SIZE)}
    paths = [frozen.path, folded(frozen, tmp_path / "ssd.pb")]
    unpacks = [uffmig.inspect(path).ops["Unpack"] for path in paths]
    assert unpacks[0] - unpacks[1] == is_old  # that of the anchors
    expected, got = (run_onnx(uffmig.convert(path, path.with_suffix(".onnx")).path, feed) for path in paths)
    assert expected[1].min() > 10
    assert_same(got, expected)
    refusal = said(paths[1], tmp_path)
    assert "key grid matches no node" in refusal and "also converts without a map" in refusal
