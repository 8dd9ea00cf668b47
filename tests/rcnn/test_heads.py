"""Layouts and ranks around the plugins, where the UFF parser and TensorFlow differ."""

import numpy as np

from tests.rcnn import definitions as d
from tests.rcnn.harness import BATCH, Case, check_engine, check_onnx, each, plugin_node, uniform
from tests.rcnn.layers import AsNumpy, AsUff, network_case, weights
from tests.support.gpu import needs_gpu
from tests.support.models import noise

# As many regions as channels, so that a bias along the wrong axis would broadcast and not fail.
BOXES = uniform(BATCH, 4, 4, 1)
PLANAR = {"features": noise(BATCH, 4, 7, 10), "boxes": BOXES}
KERNEL, BIAS, DENSE = weights("kernel", 1, 1, 3, 4), weights("bias", 4), weights("dense", 2 * 3 * 4, 5)


def cropped(net, features, boxes):
    return net.plugin("crop", "CropAndResize", d.crop_and_resize, features, boxes, crop_height=2, crop_width=3)


def convolutional_classifier(orders):
    def network(net, features, boxes):
        x = net.pool("pool", cropped(net, features, boxes), "max", 2, 2)
        return [net.softmax(net.conv("logits", x, 1, 4, 5), orders, axis=1)]

    return network_case(network, PLANAR)


def tensorflow_ops(file, features, boxes):
    """As a frozen graph has them after the Mask R-CNN sample's map, which reconnects the data as first input."""
    x = file.node("bias", "_BiasAdd", cropped(AsUff(file), features, boxes), file.const("b", BIAS), data_format="NCHW")
    given = file.const("stack", [4, 5, 4, 6], np.int32), file.const("kernel", weights("up", 2, 2, 5, 4))
    fields = {"data_format": "NCHW", "strides": [1, 1, 2, 2], "padding": "VALID"}
    return [file.node("up", "_Conv2DBackpropInput", x, *given, **fields)]


def tensorflow_ops_reference(features, boxes):
    return [AsNumpy().deconv("up", cropped(AsNumpy(), features, boxes) + BIAS[:, None, None], 4, 5, None)]


def interleaved_conv(file, name, x, kernel=KERNEL):
    return file.node(name, "Conv", x, file.const(f"{name}/kernel", kernel), orders="N+C_+CK", strides=[1, 1])


def interleaved_head(file, image, boxes):
    x = cropped(AsUff(file), interleaved_conv(file, "trunk", image), boxes)
    x = interleaved_conv(file, "head", x, weights("head", 1, 1, 4, 4))
    x = file.node("bias", "Binary", x, file.const("b", BIAS), func="add")
    return [file.node("fc", "FullyConnected", x, file.const("w", DENSE), orders="NC_CK")]


def interleaved_head_reference(image, boxes):
    crops = cropped(AsNumpy(), (image @ KERNEL[0, 0]).transpose(2, 0, 1), boxes).transpose(0, 2, 3, 1)
    return [(crops @ weights("head", 1, 1, 4, 4)[0, 0] + BIAS).reshape(4, -1) @ DENSE]


def yolo(file, image):
    x = plugin_node(file, "reorg", "Reorg_TRT", interleaved_conv(file, "trunk", image), stride=2)
    return [plugin_node(file, "region", "Region_TRT", x, num=2, coords=4, classes=3)]


def yolo_reference(image):
    return [d.region(d.reorg((image @ KERNEL[0, 0]).transpose(2, 0, 1), 2), 2, 4, 3).transpose(1, 2, 0)]


CASES = {
    "softmax with the filler order": convolutional_classifier("N+C"),
    "softmax with the patched order": convolutional_classifier("NC+"),
    "TensorFlow's ops": Case(tensorflow_ops, tensorflow_ops_reference, PLANAR),
    "channels-last head": Case(
        interleaved_head, interleaved_head_reference, {"image": noise(BATCH, 7, 10, 3), "boxes": BOXES}
    ),
    "channels-last YOLO": Case(yolo, yolo_reference, {"image": noise(BATCH, 6, 10, 3)}),
}


@each(CASES)
def test_onnx_matches_numpy_and_builds(case, tmp_path):
    check_onnx(case, tmp_path)


@needs_gpu
@each(CASES)
def test_engine_matches_numpy(case, tmp_path):
    check_engine(case, tmp_path)
