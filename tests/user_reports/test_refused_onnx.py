"""Users who made it to an .onnx file, which TensorRT refuses or runs slowly."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import uffmig
from tests.repair.models import write
from tests.repair.test_nms import IN_A_LOOP, detector, scene
from tests.sources.files import dense
from tests.sources.test_lookalikes import LFS
from tests.support.models import assert_same, noise, run_onnx

PIXELS = np.random.default_rng(0).integers(0, 256, (1, 6, 8, 3), np.uint8)
CASTS = {
    "cast first": "f = Cast<to = 1>(image_tensor)  x = Transpose<perm = [0, 3, 1, 2]>(f)",
    "transpose first": "t = Transpose<perm = [0, 3, 1, 2]>(image_tensor)  x = Cast<to = 1>(t)",
}
GATHER = "column = Slice(rows, two, end, one)  picked = Reshape(column, flat)  found = Gather<axis = 1>(boxes, picked)"


def gathering_detector(folder):
    return detector(folder, GATHER, "float[1,?,4] found", batch=1, opset=11)


@pytest.mark.parametrize("order", CASTS)
@pytest.mark.parametrize(("target", "dtype"), [("7.1", "float32"), ("8.6", "uint8")])
def test_a_uint8_image_changes_its_type_only_where_it_must(order, target, dtype, says, tmp_path):
    """https://github.com/onnx/onnx-tensorrt/issues/400

    The parser stops at the UINT8 input of an exported SSD.
    """
    head = "(uint8[1,6,8,3] image_tensor) => (float[1,1,6,8] y) <float[1,3,1,1] w = {1, -2, 4}>"
    write(tmp_path, f"{head} {{ {CASTS[order]}  y = Conv(x, w) }}", 11)
    says(f"check model.onnx --target {target}", status=int((order, target) != ("cast first", "8.6")))
    printed = says(f"fix model.onnx --target {target} -o fixed.onnx")
    assert ("image_tensor: This binding changes from uint8 to float32" in printed) == (dtype == "float32")
    says(f"check fixed.onnx --target {target}")
    expected = (PIXELS @ np.float32([1, -2, 4]))[:, None]
    assert_same(run_onnx("fixed.onnx", {"image_tensor": PIXELS.astype(dtype)}), [expected])


def test_the_verdict_on_nms_follows_the_release_and_detections_get_a_fixed_size(says, tmp_path):
    """https://github.com/onnx/onnx-tensorrt/issues/552

    With the input's type patched, the build goes on to fail at NonMaxSuppression.
    """
    original = onnxruntime.InferenceSession(gathering_detector(tmp_path))
    printed = says("check model.onnx --target 7.1", status=1)
    assert "NonMaxSuppression has no importer" in printed and "a bound past the INT32 range" in printed
    assert "gives no count" in says("check model.onnx --target 8.2", status=1)
    assert "No blocker" in says("check model.onnx --target 8.6")

    printed = says("fix model.onnx --target 7.1 -o fixed.onnx")
    assert "found float32 [1, 18, 4]" in printed and "Read only its first `rows_count` rows" in printed
    feed = scene(3, batch=1)
    found, (count,) = run_onnx("fixed.onnx", feed)
    assert_same([found[:, :count]], original.run(None, feed))


@pytest.mark.parametrize("target", ["7.2", "8.0"])
def test_the_tensors_for_an_nms_plugin_are_named(target, says, tmp_path):
    """https://github.com/NVIDIA/TensorRT/issues/1379

    The post-processing sits in a Loop, and the user cannot tell where to attach a plugin.
    """
    write(tmp_path, IN_A_LOOP)
    assert "its boxes and scores with -O decoded -O sure" in says(f"check model.onnx --target {target}", status=1)
    says(f"fix model.onnx --target {target} -O decoded -O sure -o heads.onnx")
    x = noise(1, 40, 6)
    assert_same(run_onnx("heads.onnx", {"features": x}), [np.exp(x[..., :4]), 1 / (1 + np.exp(-x[..., 4:]))])


def test_the_advice_for_a_slow_nms_can_be_followed_to_its_end(says, tmp_path):
    """https://github.com/NVIDIA/TensorRT/issues/4248

    On TensorRT 10.0 to 10.6, the native NMS takes most of a detector's time.
    """
    gathering_detector(tmp_path)
    printed = says("check model.onnx --target 10.3")
    assert "reported to be slow" in printed and "--target rtx" in printed and "uffmig compare" in printed
    says("fix model.onnx --target rtx -o fixed.onnx")
    assert "slow" not in says("check fixed.onnx --target 10.3")

    np.savez("scene.npz", **scene(3, batch=1))  # which fills only some of the rows
    assert "fixed.onnx agrees with model.onnx" in says("compare model.onnx fixed.onnx --inputs scene.npz")
    detector(tmp_path, GATHER, "float[1,?,4] found", batch=1, opset=11, most=5)
    assert "differs" in says("compare model.onnx fixed.onnx --inputs scene.npz", status=1)


@pytest.mark.parametrize(("height", "width"), [(8, 17), (3, 4), (10, 14)])
def test_tf_half_pixel_for_nn_picks_the_same_pixels(height, width, says, tmp_path):
    """https://github.com/onnx/onnx-tensorrt/issues/913

    The parser lacks the mode in which tf2onnx writes TensorFlow 2's nearest resize.
    """
    graph = f"""(float[1,2,5,7] x) => (float[1,2,?,?] y)
        <int64[1] zero = {{0}}, int64[1] two = {{2}}, int64[2] plane = {{{height}, {width}}}, float[0] none = {{}}> {{
        shape = Shape(x)  lead = Slice(shape, zero, two)  to = Concat<axis = 0>(lead, plane)
        y = Resize<coordinate_transformation_mode = "tf_half_pixel_for_nn", nearest_mode = "floor">(x, none, none, to)
    }}"""
    write(tmp_path, graph, 11)
    assert "half_pixel with round_prefer_ceil" in says("fix model.onnx --target 8.5 -o fixed.onnx")
    (node,) = (node for node in onnx.load("fixed.onnx").graph.node if node.op_type == "Resize")
    assert {b"half_pixel", b"round_prefer_ceil"} <= {attribute.s for attribute in node.attribute}
    x = noise(1, 2, 5, 7)
    rows, columns = ((2 * np.arange(new) + 1) * old // (2 * new) for old, new in ((5, height), (7, width)))
    assert_same(run_onnx("fixed.onnx", {"x": x}), [x[:, :, rows][..., columns]])


def test_an_lfs_pointer_is_named_with_the_real_size(says):
    """https://github.com/NVIDIA/TensorRT/issues/1531

    The parser finds no field named version in what should be a model.
    """
    Path("model.onnx").write_bytes(LFS)
    printed = says("check model.onnx", status=2)
    assert "Git LFS pointer" in printed and "19315201 bytes" in printed and "git lfs pull" in printed


def test_half_a_file_is_called_cut_off_with_both_lengths(says):
    """https://github.com/StephenYang190/rangenet_lib/issues/1

    The parser reads a broken download as text, and finds no field named pytorch.
    """
    whole = dense(producer_name="pytorch").SerializeToString()
    Path("model.onnx").write_bytes(whole[: len(whole) // 2])
    graph_end = len(whole) - 6  # only the opset follows
    assert f"cut off: it declares at least {graph_end} bytes and has {len(whole) // 2}" in says("check model.onnx", 2)


def test_a_free_batch_gets_its_profile_from_the_old_maximum(says, tmp_path):
    """https://github.com/onnx/onnx-tensorrt/issues/518

    A Keras export with a free batch stops building, since no optimization profile is defined.
    """
    write(tmp_path, "(float[N,3,6,8] x) => (float[N,1,6,8] y) <float[1,3,1,1] w = {1, -2, 4}> { y = Conv(x, w) }", 11)
    Path("build.log").write_text(
        "[E] Network has dynamic or shape inputs, but no optimization profile has been defined."
    )
    assert "--max-batch N" in says("check --log build.log", status=1)
    printed = says("migrate model.onnx --target 7.1 --max-batch 8 -o out")
    assert "--minShapes=x:1x3x6x8 --optShapes=x:8x3x6x8 --maxShapes=x:8x3x6x8" in printed
    assert uffmig.load_report("out/report.json").engine.max_batch == 8
