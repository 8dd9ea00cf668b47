"""TAO's Faster R-CNN and Mask R-CNN. Their exporters delete the reshapes around the layers that run on regions."""

from tests.rcnn import definitions as d
from tests.tao.blocks import efficient_block, pooled, residual_block, resnet_stem
from tests.tao.keras_layers import Tensor
from tests.tao.single_shot import nms

CLASSES, REGIONS = 4, 11
_EXPORTED_BATCH = 4  # of Mask R-CNN's frozen graph, whose constant shapes state it


def _crops(net, size):
    """The heads are not padded, so no region reaches the far borders. There the real plugin may round to outside."""
    x = net.pool("pool2", resnet_stem(net, net.input("input_image")), "max", (2, 2), 2)
    scores = net.activation(net.conv("rpn_out_class", x, 6, (3, 3), padding=()), "sigmoid")
    offsets = net.conv("rpn_out_regress", x, 6 * 4, (3, 3), padding=(), gain=0.1)
    _, _, height, width = net.image.shape
    attrs = {
        **{"input_height": height, "input_width": width, "rpn_stride": 8, "roi_min_size": 1.0},
        **{"nms_iou_threshold": 0.7, "pre_nms_top_n": 40, "post_nms_top_n": REGIONS},
        **{"anchor_sizes": [12.0, 18.0], "anchor_ratios": [1.0, 0.5, 2.0]},
    }
    regions = net.plugin("proposal", "Proposal", d.proposal, scores, offsets, **attrs)
    name, sizes = "roi_pooling_conv_1/CropAndResize_new", {"crop_height": size, "crop_width": size}
    return regions, net.plugin(name, "CropAndResize", d.crop_and_resize, x, regions, **sizes)


def _priors(net, regions, batch):
    """The regions with x before y, and once more where the plugin wants variances that it does not read."""
    boxes = net.reshape("nms_inputs_1/Reshape", regions, REGIONS, 4, 1, batch=batch)
    corners = [net.column(f"nms_inputs_1/corner_{at}", boxes, 2, at) for at in (1, 0, 3, 2)]
    boxes = net.concat("nms_inputs_1/concat", corners, 2)
    boxes = net.reshape("nms_inputs_1/Reshape_1", boxes, 1, REGIONS * 4, 1, batch=batch)
    return net.concat("nms_inputs_1/prior_data", [boxes, boxes], 1)


def _offsets(net, x, batch):
    """Scaled, and with those of the first class once more for the background."""
    x = net.reshape("nms_inputs_1/Reshape_2", x, REGIONS, CLASSES - 1, 4, batch=batch)
    columns = []
    for at, factor in enumerate((0.1, 0.1, 0.2, 0.2)):
        name, column = f"nms_inputs_1/mul_{at}", net.column(f"nms_inputs_1/offset_{at}", x, 3, at)
        columns.append(net.binary(name, "mul", column, net.floats(f"{name}/y", factor)))
    x = net.concat("nms_inputs_1/concat_1", columns, 3)
    x = net.concat("nms_inputs_1/concat_2", [x, net.column("nms_inputs_1/first_class", x, 2, 0)], 2)
    return net.reshape("nms_inputs_1/loc_data", x, REGIONS * CLASSES * 4, 1, 1, batch=batch)


def _flattened(net, x):
    return net.flatten("time_distributed_flatten/Reshape_1", x)


def _detections(net, regions, x):
    """This exporter's copy of the converter writes channels-first for a Softmax."""
    scores = net.softmax("dense_class_td/Softmax", net.dense("dense_class_td", x, CLASSES), orders="NC+")
    batch = net.batch_size("nms_inputs_1", regions)
    return nms(
        net,
        _priors(net, regions, batch),
        _offsets(net, net.dense("dense_regress_td", x, 4 * (CLASSES - 1)), batch),
        net.reshape("nms_inputs_1/conf_data", scores, REGIONS * CLASSES, 1, 1, batch=batch),
        **{"shareLocation": 0, "varianceEncodedInTarget": 1, "backgroundLabelId": CLASSES - 1, "numClasses": CLASSES},
        **{"confidenceThreshold": 0.0001, "nmsThreshold": 0.3, "topK": REGIONS, "keepTopK": 9},
        **{"confSigmoid": 0, "isBatchAgnostic": 0},
    )


def faster_rcnn_resnet(net):
    regions, x = _crops(net, 6)
    x = residual_block(net, "time_distributed_1", x, 7, stride=2)
    return _detections(net, regions, _flattened(net, pooled(net, "time_distributed_2", x)))


def faster_rcnn_vgg(net):
    regions, x = _crops(net, 4)
    x = _flattened(net, net.pool("time_distributed_1", x, "max", (2, 2), 2))
    return _detections(net, regions, net.relu(net.dense("time_distributed_2", x, 9)))


def faster_rcnn_efficientnet(net):
    regions, x = _crops(net, 3)
    x = efficient_block(net, "time_distributed_1", x)
    return _detections(net, regions, _flattened(net, pooled(net, "time_distributed_2", x)))


def _pyramid(net):
    """Pools stand for the backbone's stages, and there are no lateral layers: a build is slow for each convolution."""
    x = net.relu(net.fused_batch_norm("bn_conv1", net.conv("conv1", net.input("Input"), 5, (7, 7), 2, "same")))
    stages = [net.pool("max_pooling2d", x, "max", (3, 3), 2, "same")]
    for level in (3, 4, 5):
        stages.append(net.pool(f"block_{level}", stages[-1], "avg", (2, 2), 2))
    maps = [net.conv("l5", stages[3], 5)]
    for level in (4, 3, 2):
        above = net.upsample(f"nearest_upsampling_{level}", maps[0])
        maps.insert(0, net.binary(f"FPN_add_{level}/add", "add", stages[level - 2], above))
    return [*maps, net.pool("p6", maps[-1], "max", (1, 1), 2)]


def _level_heads(net, level, x):
    scope, count = f"MLP/multilevel_propose_rois/level_{level}", 3 * x.value[0, 0].size
    logits = net.conv(f"rpn-class_{level}", x, 3, padding=(), gain=0.5, layer="rpn-class")
    offsets = net.conv(f"rpn-box_{level}", x, 3 * 4, padding=(), gain=0.1, layer="rpn-box")
    logits, offsets = (net.permute(f"permute_{level}_{at}", y, 2, 3, 1) for at, y in enumerate((logits, offsets)))
    return [
        net.reshape(f"{scope}/Reshape_1", offsets, count, 4, batch=_EXPORTED_BATCH),
        net.activation(net.reshape(f"{scope}/Reshape", logits, count, batch=_EXPORTED_BATCH), "sigmoid"),
    ]


def _level_crops(net, name, boxes, maps, size):
    attrs = {"pooled_size": size, "image_size": list(net.image.shape[1:])}
    return net.plugin(name, "MultilevelCropAndResize_TRT", d.multilevel_crop_and_resize, boxes, *maps, **attrs)


def _masks(net, x):
    _, count, *item = x.value.shape
    x = net.relu(net.conv("mask-conv-l0", x, x.channels, (3, 3), padding="same"))
    x = net.relu(net.deconv("conv5-mask", x, 6, is_same=False, bias=True, shape=[_EXPORTED_BATCH * count, *item]))
    return net.conv("mask_fcn_logits", x, CLASSES, padding=())


def mask_rcnn(net):
    maps, limits = _pyramid(net), {"image_size": list(net.image.shape[1:])}
    heads = [y for level, x in enumerate(maps, 2) for y in _level_heads(net, level, x)]
    attrs = limits | {"prenms_topk": 4096, "keep_topk": REGIONS, "fg_threshold": 0.0, "iou_threshold": 0.7}
    regions = net.plugin("multilevel_propose_rois", "MultilevelProposeROI_TRT", d.multilevel_propose, *heads, **attrs)

    x = _level_crops(net, "pyramid_crop_and_resize_box", regions, maps, 3)
    x = net.relu(net.dense("fc6", Tensor(x.name, x.value.reshape(*x.value.shape[:2], -1)), 16))  # with no Flatten
    offsets = net.dense("box-predict", x, 4 * CLASSES)
    scores = net.softmax("box_head_softmax", net.dense("class-predict", x, CLASSES))
    attrs = limits | {"num_classes": CLASSES, "keep_topk": 7, "score_threshold": 0.0, "iou_threshold": 0.5}
    inputs = offsets, scores, regions
    found = net.plugin("generate_detections", "GenerateDetection_TRT", d.generate_detection, *inputs, **attrs)

    boxes = net.plugin("mrcnn_detection_bboxes", "SpecialSlice_TRT", lambda rows: rows[:, :4], found)
    return [found, _masks(net, _level_crops(net, "pyramid_crop_and_resize_mask", boxes, maps, 4))]
