import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import uffmig
from tests.detectors import definitions
from tests.detectors.files import NMS, check, plugin, published_ssd, published_ssd_results
from tests.support.models import assert_same, noise, run_onnx
from tests.support.uff_files import UffFile
from uffmig.formats.schema.uff_pb2 import MetaGraph

PRIORS = 41
VARIANTS = {
    "corner": {"codeType": 0, "backgroundLabelId": -1},
    "centre": {"codeType": 1, "varianceEncodedInTarget": 1, "backgroundLabelId": 1, "confidenceThreshold": 0.8},
    "corner-size": {"codeType": 2, "shareLocation": 0, "isBatchAgnostic": 0},
    "tensorflow": {"varianceEncodedInTarget": 1, "topK": 9, "keepTopK": 7},
    "pixels": {"isNormalized": 0, "nmsThreshold": 0.4, "topK": 60, "keepTopK": 55},
    "logits": {"confSigmoid": 0, "confidenceThreshold": -1.0, "topK": 41, "keepTopK": 41},
}


def corner_boxes(rng, *shape):
    near = 0.8 * rng.random((*shape, 2)) - 0.1
    return np.float32(np.concatenate([near, near + 0.1 + 0.5 * rng.random(near.shape)], -1))


def one_plugin(path, op, feed, attrs):
    file = UffFile()
    given = [file.input(name, [-1, *array.shape[1:]]) for name, array in feed.items()]
    return file.save(path, plugin(file, "NMS", op, *given, **attrs))


def as_inputs(**arrays):
    return {name: np.float32(x).reshape(len(x), 2 if name == "priors" else 1, -1, 1) for name, x in arrays.items()}


def beyond_float16():
    """For BatchedNMS_TRT. Float16 holds every input exactly, but neither the areas nor the indices above 2048."""
    rng, count = np.random.default_rng(5), 3001
    near = 350 * rng.integers(0, 4, (4, count, 1, 2)) + rng.integers(0, 9, (4, count, 1, 2))
    boxes = np.concatenate([near, near + rng.integers(320, 340, near.shape)], -1)  # an IoU is 0, or above 0.8
    scores = np.zeros((4, count, 3, 1))
    scores[:, -300:] = [1 + rng.permutation(900).reshape(300, 3, 1) / 1024 for _ in scores]
    attrs = NMS | {"scoreThreshold": 0.5, "iouThreshold": 0.5, "clipBoxes": 0, "topK": 40, "keepTopK": 35}
    return {"boxes": np.float32(boxes), "scores": np.float32(scores)}, attrs


def test_suppression_in_float16_selects_the_same_boxes(tmp_path):
    feed, attrs = beyond_float16()
    path = uffmig.convert(
        one_plugin(tmp_path / "m.uff", "BatchedNMS_TRT", feed, attrs), tmp_path / "m.onnx", nms="unrolled"
    ).path
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            tensor.CopyFrom(
                onnx.numpy_helper.from_array(
                    np.float16(onnx.numpy_helper.to_array(tensor).clip(-65504, 65504)), tensor.name
                )
            )
    for node in model.graph.node:
        if node.op_type == "Cast" and node.attribute[0].i == onnx.TensorProto.FLOAT:
            node.attribute[0].i = onnx.TensorProto.FLOAT16
    with np.errstate(all="ignore"):
        got = ReferenceEvaluator(model).run(None, {name: np.float16(array) for name, array in feed.items()})
    assert got[1].dtype == np.float16 and 20 < got[0].min() <= got[0].max() < 35
    for mine, theirs in zip(got, run_onnx(path, feed), strict=True):
        np.testing.assert_array_equal(mine, theirs)


@pytest.mark.parametrize("changes", VARIANTS.values(), ids=VARIANTS)
def test_nms_follows_its_definition(tmp_path, changes):
    attrs, rng = NMS | changes, np.random.default_rng(2)
    priors = np.stack([corner_boxes(rng, 3, PRIORS), 0.1 + 0.2 * rng.random((3, PRIORS, 4))], 1)
    offsets = noise(3, PRIORS, 1 if attrs["shareLocation"] else 3, 4)
    feed = as_inputs(offsets=offsets, priors=priors, scores=np.round(noise(3, PRIORS, 3) * 4) / 4)  # many ties
    expected = definitions.nms(feed["offsets"], feed["scores"], feed["priors"], attrs)
    assert expected[1].min() > 1
    check(one_plugin(tmp_path / "model.uff", "NMS_TRT", feed, attrs), feed, expected)


def test_a_long_chain_of_equal_scores_alternates(tmp_path):
    attrs = NMS | {"codeType": 0, "numClasses": 2, "topK": 300, "keepTopK": 160, "nmsThreshold": 0.5}
    chain = (np.arange(300)[:, None] * [3, 0, 3, 0] + [0, 0, 10, 10]) / 1024
    scores = np.ones((2, 300, 2))
    scores[1, 0] = -9
    feed = as_inputs(offsets=np.zeros((2, 300, 4)), priors=np.tile(chain, (2, 2, 1, 1)), scores=scores)
    expected = definitions.nms(feed["offsets"], feed["scores"], feed["priors"], attrs)
    for item in (0, 1):
        assert_same([expected[0][item, 0, :150, 3:]], [np.float32(chain[item::2])])
    check(one_plugin(tmp_path / "model.uff", "NMS_TRT", feed, attrs), feed, expected)


@pytest.mark.parametrize(
    "changes",
    [{}, {"shareLocation": 0, "isNormalized": 0, "clipBoxes": 0}, {"isNormalized": 0, "caffeSemantics": 0}],
    ids=["plain", "pixels", "uneven"],
)
def test_batched_nms_follows_its_definition(tmp_path, changes):
    attrs = NMS | {"scoreThreshold": 0.7, "iouThreshold": 0.1} | changes
    rng = np.random.default_rng(3)
    boxes = corner_boxes(rng, 2, PRIORS, 1 if attrs["shareLocation"] else 3) * (1 if attrs["isNormalized"] else 3)
    feed = {"boxes": boxes, "scores": rng.random((2, PRIORS, 3, 1), np.float32)}
    pairs = zip(boxes, feed["scores"][..., 0], strict=True)
    rows = np.array([definitions.selected(*pair, attrs, 0.7, 0.1) for pair in pairs])
    corners = rows[..., 2:].clip(0, 1) if attrs.get("clipBoxes", 1) else rows[..., 2:]
    expected = [(rows[..., 0] >= 0).sum(1, dtype=np.int32), corners, rows[..., 1], rows[..., 0]]
    conversion = check(one_plugin(tmp_path / "model.uff", "BatchedNMS_TRT", feed, attrs), feed, expected)
    assert [output.name for output in conversion.outputs] == ["NMS", "NMS_1", "NMS_2", "NMS_3"]


@pytest.mark.parametrize("order", [("boxes", "priors", "scores"), ("Input", "boxes", "priors", "scores")], ids=len)
def test_a_published_ssd_keeps_its_bindings(tmp_path, order):
    images = noise(3, 3, 10, 10)
    conversion = check(published_ssd(tmp_path / "ssd.uff", order), {"Input": images}, published_ssd_results(images))
    assert [(each.name, each.dtype, each.shape) for each in (*conversion.inputs, *conversion.outputs)] == [
        ("Input", "float32", ("batch", 3, 10, 10)),
        ("NMS", "float32", ("batch", 1, 25, 7)),
        ("NMS_1", "int32", ("batch", 1, 1, 1)),
    ]


@pytest.mark.parametrize(
    ("wrong", "advice"),
    [
        ({"numClasses": 2}, r"numClasses=3 fits.*counts the background"),
        ({"order": ("scores", "boxes", "priors")}, r"inputOrder=\[1, 0, 2\] fits"),
        ({"inputOrder": [0, 1, 2], "numClasses": 91}, r"inputOrder=\[0, 2, 1\] fits.*numClasses=3 fits"),
        ({"maps": [19, 10, 5, 3]}, r"featureMapShapes=\[5, 3, 2\] with numLayers=3 fits GridAnchor"),
        ({"codeType": 4}, "must be 0, 1, 2 or 3"),
    ],
)
def test_attributes_that_do_not_fit_are_given_the_value_that_does(tmp_path, wrong, advice):
    with pytest.raises(uffmig.InputError, match=f"NMS: .*{advice}"):
        uffmig.convert(published_ssd(tmp_path / "ssd.uff", **wrong), tmp_path / "ssd.onnx")


def test_the_advised_flags_mend_the_file(tmp_path, cli):
    path = published_ssd(tmp_path / "ssd.uff", ("scores", "boxes", "priors"), numClasses=2)
    flags = ["--plugin-option", "NMS.inputOrder=1,0,2", "--plugin-option", "NMS.numClasses=3"]
    assert " ".join(flags) in " ".join(cli("convert", path, "-o", tmp_path / "ssd.onnx").err.split())
    assert cli("convert", path, *flags, "-o", tmp_path / "ssd.onnx").status == 0
    images = noise(2, 3, 10, 10)
    assert_same(run_onnx(tmp_path / "ssd.onnx", {"Input": images}), published_ssd_results(images))


def test_a_mended_file_keeps_the_plugins_wiring(tmp_path):
    def wiring(path):
        return {node.id: list(node.inputs) for node in MetaGraph.FromString(path.read_bytes()).graphs[0].nodes}

    path = published_ssd(tmp_path / "ssd.uff")
    anchors = {"GridAnchor": ["GridAnchor/Const"], "GridAnchor/Const": []}  # for a node that the parser lacks
    before = {name: inputs for name, inputs in wiring(path).items() if name != "sizes"}
    assert wiring(uffmig.fix(path, tmp_path / "fixed.uff").path) == before | anchors


def test_no_suppression_ends_at_boxes_and_scores(tmp_path, cli):
    assert cli("convert", published_ssd(tmp_path / "ssd.uff"), "--nms", "none", "-o", tmp_path / "ssd.onnx").status == 0
    assert [output.name for output in onnx.load(tmp_path / "ssd.onnx").graph.output] == ["NMS_boxes", "NMS_scores"]
    images = noise(1, 3, 10, 10)
    boxes, scores = run_onnx(tmp_path / "ssd.onnx", {"Input": images})
    rows = definitions.selected(boxes[0], scores[0], NMS, 0.6, 0.3)
    assert_same(
        [rows[:, 1], rows[:, 2:].clip(0, 1)], [published_ssd_results(images)[0][0, 0, :, at] for at in (2, np.s_[3:])]
    )
    assert cli("convert", tmp_path / "ssd.uff", "--nms", "fast", "-o", tmp_path / "ssd.onnx").status == 2


def test_the_efficient_plugin_is_repacked_into_the_old_rows(tmp_path):
    """No TensorRT that the tests can install has the plugin, so its outputs are fed in."""
    path = uffmig.convert(published_ssd(tmp_path / "ssd.uff"), tmp_path / "ssd.onnx", nms="efficient").path
    model = onnx.load(path)
    (node,) = (node for node in model.graph.node if node.op_type == "EfficientNMS_TRT")
    fields = {field.name: onnx.helper.get_attribute_value(field) for field in node.attribute}
    assert (fields["max_output_boxes"], fields["background_class"], fields["score_activation"]) == (25, 0, 0)
    assert (fields["score_threshold"], fields["iou_threshold"]) == pytest.approx((0.6, 0.3))

    images = noise(2, 3, 10, 10)
    rows, _ = published_ssd_results(images)
    count = np.int32([[4], [9]])
    given = [count, rows[:, 0, :, 3:].copy(), rows[:, 0, :, 2].copy(), np.int32(rows[:, 0, :, 1])]
    feed = dict(zip(node.output, given, strict=True))
    model.graph.node.remove(node)
    for name, array in feed.items():
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, ["batch", *array.shape[1:]]))
    onnx.save(model, path)
    rows[0, 0, 4:, 1:] = rows[1, 0, 9:, 1:] = [-1, 0, 0, 0, 0, 0]
    assert_same(run_onnx(path, feed | {"Input": images}), [rows, count[..., None, None]])
