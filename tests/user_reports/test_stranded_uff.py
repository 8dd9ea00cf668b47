"""Users who hold a .uff or .etlt file that their new TensorRT cannot load."""

import subprocess
import sys

import numpy as np
import onnx

import uffmig
from tests.detectors.files import published_ssd, published_ssd_results
from tests.rcnn.test_networks import CASES
from tests.sources.files import etlt_header
from tests.support.models import assert_same, noise, run_onnx
from tests.support.samples import ROOT, SPLIT, SPLIT_MAP, recording
from tests.support.uff_files import UffFile
from tests.user_reports.models import conv_node, convolved, one_conv
from uffmig.formats.schema.uff_pb2 import MetaGraph


def has_plugins(path):
    return any(node.domain or node.op_type.endswith("_TRT") for node in onnx.load(path).graph.node)


def test_a_stock_ssd_converts_alone_and_warns_of_detectnet(says, tmp_path):
    """https://github.com/dusty-nv/jetson-inference/issues/1941

    The SSD that jetson-inference ships stops loading on TensorRT 10.3.
    """
    published_ssd(tmp_path / "ssd.uff")
    printed = says("convert ssd.uff --target 10.3 -o ssd.onnx")
    assert "NMS float32 [batch, 1, 25, 7]" in printed and "NMS_1 int32" in printed
    assert "detectNet expects raw scores and boxes" in printed and "--for jetson-inference" in printed
    assert not has_plugins("ssd.onnx")
    images = noise(2, 3, 10, 10)
    assert_same(run_onnx("ssd.onnx", {"Input": images}), published_ssd_results(images))


def test_a_decoded_facedetect_keeps_its_names_under_an_onnx_suffix(says, tmp_path):
    """https://forums.developer.nvidia.com/t/cannot-convert-etlt-to-engine-when-trying-to-use-facedetect/334491/3

    The decoded .etlt is named .onnx but holds UFF, so no ONNX tool opens it.
    """
    file, heads = UffFile(), (noise(1, 1, 32, 1) / 6, noise(1, 1, 32, 4))
    scale, offset, mean, variance = statistics = np.abs(noise(4, 32)) + 0.5
    x = conv_node(file, "conv1", file.input("input_1", [-1, 9, 7, 3]))
    vectors = [file.const(f"bn/{at}", vector) for at, vector in enumerate(statistics)]
    x = file.node(
        "relu", "Activation", file.node("bn", "BatchNorm", x, *vectors, orders="N+C", epsilon=0.125), func="relu"
    )
    coverage = file.node("output_cov/Sigmoid", "Activation", conv_node(file, "cov", x, heads[0]), func="sigmoid")
    file.save(tmp_path / "face.onnx", coverage, conv_node(file, "output_bbox/BiasAdd", x, heads[1]))

    assert "face.onnx is really a UFF file" in says("convert face.onnx -o new.onnx")
    assert [output.name for output in onnx.load("new.onnx").graph.output] == [coverage, "output_bbox/BiasAdd"]
    images = noise(2, 9, 7, 3)
    features = np.maximum(scale * (convolved(images) - mean) / np.sqrt(variance + 0.125) + offset, 0)
    expected = [1 / (1 + np.exp(-convolved(features, heads[0]))), convolved(features, heads[1])]
    assert_same(run_onnx("new.onnx", {"input_1": images}), expected)


def test_an_etlt_in_a_deepstream_config_is_called_an_encrypted_uff(says, tmp_path, monkeypatch):
    """https://forums.developer.nvidia.com/t/does-tao-5-0-support-exporting-a-model-trained-by-tao-3-0/350314

    DeepStream 8 builds no engine from a YOLOv4 that TAO 3 exported.
    """
    monkeypatch.delenv("UFFMIG_KEY", raising=False)
    monkeypatch.setitem(sys.modules, "eff_tao_encryption.tao_codec", None)
    (tmp_path / "yolov4.etlt").write_bytes(etlt_header("Input") + np.random.default_rng(0).bytes(500))
    (tmp_path / "infer.txt").write_text("[property]\ntlt-encoded-model=yolov4.etlt\ninfer-dims=3;24;16\n")
    printed = says("deploy infer.txt -o out", status=2)
    assert "an encrypted UFF model with the input Input" in printed and "tlt-model-key" in printed
    assert "NVIDIA's nvidia-eff-tao-encryption" in says("deploy infer.txt --key mine -o out", status=3)


def test_tao_mask_rcnn_keeps_its_outputs_and_says_that_no_plugin_remains(says, tmp_path):
    """https://forums.developer.nvidia.com/t/mask-rcnn-fails-to-generate-onnx-model-bydefault-it-generate-uff-model/319404/3

    TAO exports Mask R-CNN as UFF only.
    """
    case, logits = CASES["tao"], "mask_fcn_logits/BiasAdd"
    meta = MetaGraph.FromString((path := case.save(tmp_path)).read_bytes())
    nodes = {node.id: node for node in meta.graphs[0].nodes}
    nodes["mrcnn_mask/BiasAdd"].id = nodes["mrcnn_mask/BiasAdd/Sigmoid"].inputs[0] = logits
    nodes["MarkOutput_1"].inputs[0] = logits
    path.write_bytes(meta.SerializeToString())

    printed = says("convert model.uff -o model.onnx")
    assert "GenerateDetection_TRT, MultilevelCropAndResize_TRT" in printed and "needs no plugin library" in printed
    assert not has_plugins("model.onnx")
    assert [output.name for output in onnx.load("model.onnx").graph.output] == ["generate_detections", logits]
    found, masks = run_onnx("model.onnx", case.feed)
    assert_same([found, 1 / (1 + np.exp(-masks))], case.expected())


def test_an_implicit_batch_becomes_an_axis_a_profile_and_new_calls(says, tmp_path):
    """https://github.com/NVIDIA/TensorRT/issues/2969

    An application written for TensorRT 7.2 and its implicit batch breaks on 8.6.
    """
    one_conv(tmp_path / "model.uff", [3, 9, 7])
    printed = says("migrate model.uff --max-batch 4 --target 8.6 -o out")
    assert "x float32 [3, 9, 7] x float32 [batch, 3, 9, 7]" in printed
    assert "--minShapes=x:1x3x9x7 --optShapes=x:4x3x9x7 --maxShapes=x:4x3x9x7" in printed
    assert "setInputShape" in printed and "executeV2 or enqueueV3" in printed
    assert uffmig.load_report("out/report.json").engine.max_batch == 4
    images = noise(4, 3, 9, 7)
    assert_same(run_onnx("out/model.onnx", {"x": images}), [convolved(images.transpose(0, 2, 3, 1))])


def test_a_frozen_graph_converts_without_the_old_toolchain(tmp_path):
    """https://github.com/NVIDIA/TensorRT/issues/513

    NVIDIA's converter cannot even be imported beside TensorFlow 2.
    """
    without = "import sys; sys.modules.update(tensorflow=None, tf2onnx=None, uff=None, graphsurgeon=None)"
    program = f"{without}; from uffmig.cli.app import main; main()"
    arguments = ["convert", SPLIT, "-p", SPLIT_MAP, "-o", tmp_path / "model.onnx"]
    subprocess.run([sys.executable, "-c", program, *arguments], cwd=ROOT, check=True)
    feed, expected = recording(SPLIT)
    assert_same(run_onnx(tmp_path / "model.onnx", feed), expected)
