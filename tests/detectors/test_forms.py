"""The forms of suppression that `--nms` and `--target` choose among."""

import numpy as np
import onnx
import pytest

import uffmig
from tests.detectors import definitions
from tests.detectors.files import NMS, check, published_ssd, published_ssd_results
from tests.detectors.test_nms import as_inputs, one_plugin
from tests.support.models import noise, run_onnx
from uffmig.lowering.suppression import UNROLLED_ROUNDS


def ops_of(conversion):
    return {node.op_type for node in onnx.load(conversion.path).graph.node}


def test_the_unrolled_form_has_no_loop_and_the_same_detections(tmp_path):
    images = noise(3, 3, 10, 10)
    conversion = check(
        published_ssd(tmp_path / "m.uff"), {"Input": images}, published_ssd_results(images), nms="unrolled"
    )
    assert "Loop" not in ops_of(conversion)


@pytest.mark.parametrize(("overlaps", "status"), [(UNROLLED_ROUNDS, "passed"), (UNROLLED_ROUNDS + 1, "failed")])
def test_migrate_finds_a_chain_that_is_too_long_to_unroll(tmp_path, overlaps, status):
    count = overlaps + 1
    attrs = NMS | {"codeType": 0, "numClasses": 2, "nmsThreshold": 0.5}
    chain = (np.arange(count)[:, None] * [3, 0, 3, 0] + [0, 0, 10, 10]) / 128
    scores = np.linspace([[4], [3]], 1, count, axis=1).repeat(2, axis=2)
    feed = as_inputs(offsets=np.zeros((2, count, 4)), priors=np.tile(chain, (2, 2, 1, 1)), scores=scores)
    path = one_plugin(tmp_path / "m.uff", "NMS_TRT", feed, attrs)
    np.savez(tmp_path / "inputs.npz", **feed)
    report = uffmig.migrate(path, tmp_path / "out", nms="unrolled", inputs=tmp_path / "inputs.npz")
    assert [each.status for each in report.checks if each.name == "Unrolled suppression is exact"] == [status]
    greedy = definitions.nms(feed["offsets"], feed["scores"], feed["priors"], attrs)[1]
    np.testing.assert_array_equal(run_onnx(report.conversion.path, feed)[1], greedy + (status == "failed"))


@pytest.mark.parametrize(
    ("target", "changes", "op", "why"),
    [
        (None, {}, "NMSDynamic_TRT", "TensorRT 11 and TensorRT-RTX do not have"),
        ("8.0", {}, "NMSDynamic_TRT", "which TensorRT 8.0 has"),
        ("10.16", {}, "NMSDynamic_TRT", "which TensorRT 10.16 has"),
        ("11", {}, "EfficientNMS_TRT", "has no NMSDynamic_TRT"),
        ("11", {"confidenceThreshold": -1.0}, "Loop", "cannot take its settings"),
        ("7.2", {}, "Loop", "EfficientNMS_TRT is missing too"),
        ("rtx", {}, "Loop", "EfficientNMS_TRT is missing too"),
    ],
)
def test_the_target_chooses_the_plugin(tmp_path, target, changes, op, why):
    path = published_ssd(tmp_path / "m.uff", **changes)
    conversion = uffmig.convert(path, tmp_path / "m.onnx", nms="plugin", target=target)
    assert ops_of(conversion) & {"NMSDynamic_TRT", "EfficientNMS_TRT", "Loop"} == {op}
    assert any(why in note.message for note in conversion.notes)
    assert [(each.name, each.dtype, each.shape) for each in conversion.outputs] == [
        ("NMS", "float32", ("batch", 1, 25, 7)),
        ("NMS_1", "int32", ("batch", 1, 1, 1)),
    ]


@pytest.mark.parametrize(("target", "is_told"), [("8.5", True), ("jetpack-6.0", True), ("10.3", False), (None, False)])
def test_a_target_with_slow_loops_hears_of_the_cure(tmp_path, target, is_told):
    conversion = uffmig.convert(published_ssd(tmp_path / "m.uff"), tmp_path / "m.onnx", target=target)
    assert any("--nms unrolled" in note.message for note in conversion.notes) == is_told
    assert any("cudaMallocHost" in note.message for note in conversion.notes) == is_told


def test_the_efficient_plugin_is_not_given_a_threshold_that_it_refuses(tmp_path):
    path = published_ssd(tmp_path / "m.uff", confidenceThreshold=-1.0)
    with pytest.raises(uffmig.InputError, match=r"NMS: .*threshold of -1.*--nms exact"):
        uffmig.convert(path, tmp_path / "m.onnx", nms="efficient")
