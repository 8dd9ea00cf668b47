"""TAO's SSD, DSSD and RetinaNet, with two feature maps where it has five or six."""

import numpy as np

from tests.detectors import definitions
from tests.rcnn.harness import plugin_node
from tests.tao.blocks import conv_block, resnet_stem
from tests.tao.keras_layers import Tensor

CLASSES, RATIOS, VARIANCES = 4, (1.0, 2.0), (0.1, 0.1, 0.2, 0.2)


def nms(net, priors, offsets, scores, **attrs):
    """Every exporter gives the priors first."""
    attrs |= {"codeType": 1, "inputOrder": [1, 2, 0], "isNormalized": 1, "scoreBits": 0}
    plugin_node(net.file, "NMS", "NMS_TRT", priors.name, offsets.name, scores.name, **attrs)
    rows, counts = definitions.nms(offsets.value, scores.value, priors.value, attrs)
    return [Tensor("NMS", rows), Tensor("NMS_1", counts)]


def _anchors(net, level, offsets):
    """A constant, which a plugin repeats for each item of the batch."""
    batch, _, height, width = offsets.value.shape
    centres = [((column + 0.5) / width, (row + 0.5) / height) for row, column in np.ndindex(height, width)]
    rows = [[[*definitions.around(*xy, 0.3 + 0.2 * level, ratio), *VARIANCES] for ratio in RATIOS] for xy in centres]
    boxes = net.floats(f"anchor_{level}/Const", [rows])
    tiled = boxes.value.repeat(batch, 0)
    return net.node(f"FirstDimTile_{level}", "_BatchTilePlugin_TRT", tiled, offsets, boxes)


def _by_anchor(net, name, x, width):
    return net.reshape(f"{name}/Reshape", net.permute(f"{name}_permute", x, 2, 3, 1), -1, 1, width)


def _joined_heads(net, maps, *, shared):
    anchors, offsets, scores = [], [], []
    for level, x in enumerate(maps):
        conf, loc = f"conf_{level}", f"loc_{level}"
        logits = net.conv(conf, x, len(RATIOS) * CLASSES, (3, 3), layer="conf" if shared else conf)
        moves = net.conv(loc, x, len(RATIOS) * 4, (3, 3), layer="loc" if shared else loc)
        anchors.append(net.reshape(f"anchor_reshape_{level}/Reshape", _anchors(net, level, moves), -1, 1, 8))
        offsets.append(_by_anchor(net, f"loc_reshape_{level}", moves, 4))
        scores.append(_by_anchor(net, f"conf_reshape_{level}", logits, CLASSES))
    parts = {"priorbox": anchors, "loc": offsets, "conf": scores}
    return [net.concat(f"mbox_{name}/concat", each, 1) for name, each in parts.items()]


def _detections(net, anchors, offsets, scores, *, are_logits):
    anchors = net.permute("anchor_permute", net.reshape("anchor_reshape/Reshape", anchors, -1, 2, 4), 2, 1, 3)
    return nms(
        net,
        net.reshape("anchor_data/Reshape", anchors, 2, -1, 1),
        net.reshape("loc_data/Reshape", offsets, -1, 1, 1),
        net.reshape("conf_data/Reshape", scores, -1, 1, 1),
        **{"shareLocation": 1, "varianceEncodedInTarget": 0, "backgroundLabelId": 0, "numClasses": CLASSES},
        **{"confidenceThreshold": 0.01, "nmsThreshold": 0.6, "topK": 20, "keepTopK": 10},
        confSigmoid=int(are_logits),
    )


def _ssd_head(net, maps):
    """The exporter deletes the transposes around Softmax. That leaves the classes on the parser's axis."""
    anchors, offsets, logits = _joined_heads(net, maps, shared=False)
    scores = net.softmax("mbox_conf_softmax_/Softmax", net.permute("before_softmax_permute", logits, 3, 2, 1), axis=1)
    return _detections(net, anchors, offsets, net.permute("mbox_conf_softmax", scores, 3, 2, 1), are_logits=False)


def _two_maps(net):
    large = resnet_stem(net, net.input("Input"))
    return large, net.relu(conv_block(net, "expand_block_0", large, 7, stride=2))


def ssd(net):
    return _ssd_head(net, _two_maps(net))


def dssd(net):
    """The larger map has an odd height, which the kernel and the padding after the deconvolution make up for."""
    large, small = _two_maps(net)
    x = net.deconv("dssd_small_deconv", small, large.channels, is_same=True, bias=False)
    x = net.batch_norm("dssd_small_bn", net.conv("dssd_small_conv", x, x.channels, (2, 3), padding=(0, 1), bias=False))
    return _ssd_head(net, [net.relu(net.binary("dssd_mul/mul", "mul", large, x)), small])


def retinanet(net):
    large, small = _two_maps(net)
    reduced = net.conv("C5_reduced", small, large.channels)
    merged = net.binary("P4_merged/add", "add", net.upsample("P5_upsampled", reduced), large)
    heads = _joined_heads(net, [net.relu(merged), net.relu(reduced)], shared=True)
    return _detections(net, *heads, are_logits=True)
