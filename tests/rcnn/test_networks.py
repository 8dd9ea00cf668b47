"""Small detectors, wired as NVIDIA's UFF samples and TAO wire theirs: with no reshapes around the heads."""

from functools import partial

from tests.rcnn import definitions as d
from tests.rcnn.harness import BATCH, check_engine, check_onnx, each
from tests.rcnn.layers import network_case
from tests.support.gpu import needs_gpu
from tests.support.models import noise

HEIGHT, WIDTH, CLASSES = 64, 96, 4
IMAGE = [3, HEIGHT, WIDTH]


def faster_rcnn(net, image):
    x = net.relu(net.batch_norm("bn", net.conv("conv1", image, 4, 3, 6, stride=4), 6))
    features = net.relu(net.conv("conv2", net.pool("pool", x, "max", 2, 2), 2, 6, 8, stride=2))
    shared = net.relu(net.conv("rpn_conv1", features, 3, 8, 10, same=True))
    scores = net.sigmoid(net.conv("rpn_out_class", shared, 1, 10, 6))
    offsets = net.conv("rpn_out_regress", shared, 1, 10, 24, gain=0.2)
    attrs = {
        **{"input_height": HEIGHT, "input_width": WIDTH, "rpn_stride": 16, "roi_min_size": 1.0},
        **{"nms_iou_threshold": 0.7, "pre_nms_top_n": 100, "post_nms_top_n": 11},
        **{"anchor_sizes": [24.0, 48.0], "anchor_ratios": [1.0, 0.5, 2.0]},
    }
    regions = net.plugin("proposal", "Proposal", d.proposal, scores, offsets, **attrs)
    x = net.plugin("crop", "CropAndResize", d.crop_and_resize, features, regions, crop_height=5, crop_width=7)
    x = net.relu(net.batch_norm("head_bn", net.conv("head_conv", x, 3, 8, 9, same=True), 9))
    x = net.relu(net.dense("fc", net.flatten(net.pool("head_pool", x, "avg", 3, 2)), 9 * 2 * 3, 12))
    classes = net.softmax(net.dense("dense_class", x, 12, CLASSES), orders="NC+")  # as the sample's patch writes it
    return [classes, net.dense("dense_regress", x, 12, 4 * (CLASSES - 1)), regions]


def doubled(x, scale):
    return x.repeat(int(scale), 1).repeat(int(scale), 2)


def feature_pyramid(net, image):
    stages = [net.relu(net.conv("c2", image, 4, 3, 6, stride=4))]
    for level in (3, 4, 5):
        stages.append(net.relu(net.conv(f"c{level}", stages[-1], 2, 6, 6, stride=2, gain=1.5)))
    maps = [net.conv("fpn_c5p5", stages[3], 1, 6, 5)]
    for level in (4, 3, 2):
        above = net.plugin(f"fpn_p{level + 1}upsampled", "ResizeNearest_TRT", doubled, maps[0], scale=2.0)
        maps.insert(0, net.add(net.conv(f"fpn_c{level}p{level}", stages[level - 2], 1, 6, 5), above))
    return [*maps, net.pool("fpn_p6", maps[-1], "max", 1, 2)]


def proposal_heads(net, maps, counts, score_row, offset_row):
    for level, (x, count) in enumerate(zip(maps, counts, strict=True)):
        x = net.relu(net.conv(f"rpn{level}", x, 3, 5, 7, same=True, shared="rpn"))
        scores = net.conv(f"rpn{level}/class", x, 1, 7, 3 * score_row[0], shared="rpn/class")
        offsets = net.conv(f"rpn{level}/bbox", x, 1, 7, 12, gain=0.2, shared="rpn/bbox")
        yield net.by_anchor(scores, count, *score_row), net.by_anchor(offsets, count, *offset_row)


def mask_head(net, x, count):
    x = net.relu(net.unfused_batch_norm("mask_bn1", net.conv("mask_conv1", x, 3, 5, 6, same=True), 6))
    x = net.relu(net.deconv("mask_deconv", x, 6, 7, stated=[count, 7, 8, 8]))
    return net.sigmoid(net.conv("mrcnn_mask", x, 1, 7, CLASSES))


def mask_rcnn(net, image):
    maps = feature_pyramid(net, image)
    heads = list(proposal_heads(net, maps, (1152, 288, 72, 18, 6), (2,), (4,)))
    scores = net.concat("rpn_class", [net.softmax(logits) for logits, _ in heads])
    offsets = net.concat("rpn_bbox", [offsets for _, offsets in heads])
    limits = {"prenms_topk": 60, "keep_topk": 21, "iou_threshold": 0.7, "image_size": IMAGE}
    regions = net.plugin("ROI", "ProposalLayer_TRT", d.proposal_layer, scores, offsets, **limits)

    align = partial(d.pyramid_roi_align, legacy_image_size=(256, 384))
    x = net.plugin("roi_align_classifier", "PyramidROIAlign_TRT", align, regions, *maps[:4], pooled_size=3)
    x = net.relu(net.unfused_batch_norm("class_bn1", net.conv("class_conv1", x, 3, 5, 10), 10))
    x = net.relu(net.conv("class_conv2", x, 1, 10, 9, gain=2.0))
    heads = net.dense("bbox_fc", x, 9, 4 * CLASSES), net.softmax(net.dense("class_scores", x, 9, CLASSES))
    limits = {"num_classes": CLASSES, "keep_topk": 13, "score_threshold": 0.3, "iou_threshold": 0.3}
    found = net.plugin("mrcnn_detection", "DetectionLayer_TRT", d.detection_layer, *heads, regions, **limits)

    boxes = net.plugin("mrcnn_detection_bboxes", "SpecialSlice_TRT", lambda rows: rows[:, :4], found)
    x = net.plugin("roi_align_mask_trt", "PyramidROIAlign_TRT", align, boxes, *maps[:4], pooled_size=4)
    return [found, mask_head(net, x, 13)]


def tao_mask_rcnn(net, image):
    maps = feature_pyramid(net, image)
    # The plugin has one anchor position on P6 of so small an image, where the pool leaves two.
    heads = proposal_heads(
        net, [*maps[:4], net.pool("p6", maps[3], "max", 2, 2)], (1152, 288, 72, 18, 3), (1, 1), (4, 1)
    )
    levels = [x for logits, offsets in heads for x in (offsets, net.sigmoid(logits))]
    limits = {"prenms_topk": 25, "keep_topk": 21, "fg_threshold": 0.0, "iou_threshold": 0.7, "image_size": IMAGE}
    regions = net.plugin("propose", "MultilevelProposeROI_TRT", d.multilevel_propose, *levels, **limits)

    def crop(name, boxes, size):
        op, definition = "MultilevelCropAndResize_TRT", d.multilevel_crop_and_resize
        return net.plugin(name, op, definition, boxes, *maps, pooled_size=size, image_size=IMAGE)

    x = net.relu(net.dense("fc7", net.relu(net.dense("fc6", crop("crop_box", regions, 3), 45, 10)), 10, 9))
    heads = net.dense("box-predict", x, 9, 4 * CLASSES), net.softmax(net.dense("class-predict", x, 9, CLASSES))
    limits = {
        "num_classes": CLASSES,
        "keep_topk": 13,
        "score_threshold": 0.0,
        "iou_threshold": 0.3,
        "image_size": IMAGE,
    }
    found = net.plugin("generate_detections", "GenerateDetection_TRT", d.generate_detection, *heads, regions, **limits)
    boxes = net.plugin("boxes", "SpecialSlice_TRT", lambda rows: rows[:, :4], found)
    return [found, mask_head(net, crop("crop_mask", boxes, 4), 13)]


FEED = {"input_image": noise(BATCH, *IMAGE)}
CASES = {
    "faster": network_case(faster_rcnn, FEED),
    "mask": network_case(mask_rcnn, FEED, plugin_options={"PyramidROIAlign_TRT.legacy_image_size": "256,384"}),
    "tao": network_case(tao_mask_rcnn, FEED),
}


@each(CASES)
def test_onnx_matches_numpy_and_builds(case, tmp_path):
    check_onnx(case, tmp_path)


@needs_gpu
@each(CASES)
def test_engine_matches_numpy(case, tmp_path):
    check_engine(case, tmp_path)


@each({name: CASES[name] for name in ("mask", "tao")})
def test_the_references_detect_something(case):
    found, masks = case.expected()
    assert ((found[..., 4] > 0).sum(axis=1) >= 3).all()
    assert len(set(found[..., 4].ravel()) - {-1}) >= 2
    assert masks.std(axis=1).min() > 0 and 0 < masks.min() < masks.max() < 1
