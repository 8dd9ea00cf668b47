"""Each plugin as a plain loop over one batch item, written from its definition. Shares no code with uffmig."""

import math
from itertools import product

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def reorg(x, stride):
    channels, height, width = x.shape
    fewer, result = channels // stride**2, np.empty_like(x)
    source = x.reshape(fewer, height * stride, width * stride)
    for c, row, column in np.ndindex(x.shape):
        down, across = divmod(c // fewer, stride)
        result[c, row, column] = source[c % fewer, row * stride + down, column * stride + across]
    return result.reshape(channels * stride**2, height // stride, width // stride)


def region(x, num, coords, classes):
    result, block = x.copy(), coords + 1 + classes
    for start in range(0, num * block, block):
        for channel in (0, 1, 4):
            result[start + channel] = sigmoid(x[start + channel])
        result[start + 5 : start + block] = softmax(x[start + 5 : start + block], 0)
    return result


def instance_norm(x, scales, bias, epsilon=0.0, relu=0, alpha=0.0):
    planes = [s * (p - p.mean()) / math.sqrt(p.var() + epsilon) + o for p, s, o in zip(x, scales, bias, strict=True)]
    result = np.array(planes)
    return np.where(result < 0, alpha * result, result) if relu else result


def bilinear(x, row, column):
    row, column = min(max(row, 0), x.shape[1] - 1), min(max(column, 0), x.shape[2] - 1)
    top, left, bottom, right = math.floor(row), math.floor(column), math.ceil(row), math.ceil(column)
    down, across = row - top, column - left
    upper = x[:, top, left] * (1 - across) + x[:, top, right] * across
    return upper * (1 - down) + (x[:, bottom, left] * (1 - across) + x[:, bottom, right] * across) * down


def crop_and_resize(x, boxes, crop_height, crop_width):
    result = np.zeros((len(boxes), len(x), crop_height, crop_width))
    for (at, (y1, x1, y2, x2)), i, j in product(enumerate(boxes.reshape(-1, 4)), range(crop_height), range(crop_width)):
        row = y1 + (y2 - y1) * (i / (crop_height - 1) if crop_height > 1 else 0.5)
        column = x1 + (x2 - x1) * (j / (crop_width - 1) if crop_width > 1 else 0.5)
        if 0 <= round(row, 12) <= 1 and 0 <= round(column, 12) <= 1:
            result[at, :, i, j] = bilinear(x, row * (x.shape[1] - 1), column * (x.shape[2] - 1))
    return result


def level_of(area, threshold, count):
    level = 0
    while level < count - 1 and area > threshold * 4**level:
        level += 1
    return level


def pyramid_roi_align(boxes, *maps, pooled_size, legacy_image_size=(1024, 1024)):
    crops = []
    for box in boxes.clip(0, 1):
        (y1, y2), (x1, x2) = sorted(box[::2]), sorted(box[1::2])
        x = maps[level_of((y2 - y1) * (x2 - x1), 224**2 / 8 / math.prod(legacy_image_size), 4)]
        crops.append(crop_and_resize(x, np.array([[y1, x1, y2, x2]]), pooled_size, pooled_size)[0])
    return np.array(crops)


def pyramid_roi_align_since_8_4(boxes, *maps, pooled_size, image_size, fpn_scale, sampling_ratio, **coords):
    height, width = image_size
    transform, extra = coords.get("roi_coords_transform", 2), coords.get("roi_coords_plusone", 0)
    result = np.zeros((len(boxes), len(maps[0]), pooled_size, pooled_size))
    for at, box in enumerate(boxes):
        ys, xs = (box[::2], box[1::2]) if coords.get("roi_coords_swap", 0) else (box[1::2], box[::2])
        if coords.get("roi_coords_absolute", 1):
            ys, xs = ys / height, xs / width
        ys, xs = np.sort(ys).clip(0, 1), np.sort(xs).clip(0, 1)
        area = (ys[1] - ys[0] + extra / height) * (xs[1] - xs[0] + extra / width)
        x = maps[level_of(area, fpn_scale**2 / 4 / (height * width), 4)]
        if transform == -1:
            ys, xs, cells = ys * (x.shape[1] - 1), xs * (x.shape[2] - 1), pooled_size - 1
        else:
            shift = 0.5 if transform == 2 else 0
            ys, xs, cells = ys * x.shape[1] - shift, xs * x.shape[2] - shift, pooled_size
        offset = 0.5 if transform > 0 else 0
        for i, j, k, m in np.ndindex(pooled_size, pooled_size, sampling_ratio, sampling_ratio):
            row = ys[0] + (ys[1] - ys[0]) / cells * (i + (k + offset) / sampling_ratio)
            column = xs[0] + (xs[1] - xs[0]) / cells * (j + (m + offset) / sampling_ratio)
            result[at, :, i, j] += bilinear(x, row, column) / sampling_ratio**2
    return result


def multilevel_crop_and_resize(boxes, *maps, pooled_size, image_size):
    result = np.zeros((len(boxes), len(maps[0]), pooled_size, pooled_size))
    for at, (y1, x1, y2, x2) in enumerate(boxes):
        if 0 <= y1 < y2 <= image_size[1] and 0 <= x1 < x2 <= image_size[2]:
            level = level_of((y2 - y1) * (x2 - x1), 224**2 / 4, 5)
            for i, j in np.ndindex(pooled_size, pooled_size):
                row, column = y1 + (y2 - y1) * (i + 0.5) / pooled_size, x1 + (x2 - x1) * (j + 0.5) / pooled_size
                result[at, :, i, j] = bilinear(maps[level], row / 2 ** (level + 2), column / 2 ** (level + 2))
    return result


def overlap(a, b, extra):
    shared = math.prod(max(min(a[i + 2], b[i + 2]) - max(a[i], b[i]) + extra, 0) for i in (0, 1))
    union = sum((box[2] - box[0] + extra) * (box[3] - box[1] + extra) for box in (a, b)) - shared
    return shared / union if union > 0 else 0


def ranked(candidates):
    """Candidates are (score, class, box). Python's sort is stable."""
    return sorted(candidates, key=lambda candidate: -candidate[0])


def greedy(candidates, threshold, extra=0):
    kept = []
    for score, label, box in candidates:
        if not any(label == theirs and overlap(box, other, extra) > threshold for _, theirs, other in kept):
            kept.append((score, label, box))
    return kept


def filled(rows, count, filler=(0, 0, 0, 0)):
    return np.array([*rows, *[filler] * count][:count], np.float64)


def proposal(scores, offsets, *, input_height, input_width, rpn_stride, anchor_sizes, anchor_ratios, **limits):
    last, candidates = np.array([input_height - 1, input_width - 1] * 2), []
    for a, (size, ratio) in enumerate(product(anchor_sizes, anchor_ratios)):
        for row, column in np.ndindex(scores.shape[1:]):
            tx, ty, tw, th = offsets[4 * a : 4 * a + 4, row, column]
            h, w = size / math.sqrt(ratio), size * math.sqrt(ratio)
            y, x = (row + 0.5) * rpn_stride + ty * h, (column + 0.5) * rpn_stride + tx * w
            h, w = h * math.exp(th), w * math.exp(tw)
            box = np.clip([y - h / 2, x - w / 2, y + h / 2, x + w / 2], 0, last).tolist()
            is_small = min(box[2] - box[0], box[3] - box[1]) <= limits.get("roi_min_size", 0)
            candidates.append((-math.inf if is_small else scores[a, row, column], 0, box))
    kept = greedy(ranked(candidates)[: limits["pre_nms_top_n"]], limits["nms_iou_threshold"], extra=1)
    return (filled([box for *_, box in kept], limits["post_nms_top_n"]) / last)[..., None]


def normalised_box(box, offsets, multipliers):
    dy, dx, dh, dw = offsets * multipliers
    h, w = box[2] - box[0], box[3] - box[1]
    y, x = (box[0] + box[2]) / 2 + dy * h, (box[1] + box[3]) / 2 + dx * w
    h, w = h * math.exp(dh), w * math.exp(dw)
    return np.clip([y - h / 2, x - w / 2, y + h / 2, x + w / 2], 0, 1).tolist()


def pixel_box(box, offsets, image_size):
    dy, dx, dh, dw = offsets
    h, w = box[2] - box[0] + 1, box[3] - box[1] + 1
    y, x = box[0] + h / 2 + dy * h, box[1] + w / 2 + dx * w
    h, w = h * min(math.exp(dh), 1000 / 16), w * min(math.exp(dw), 1000 / 16)
    last = [image_size[1] - 1, image_size[2] - 1] * 2
    return np.clip([y - h / 2, x - w / 2, y + h / 2 - 1, x + w / 2 - 1], 0, last).tolist()


def proposal_layer(scores, offsets, *, prenms_topk, keep_topk, iou_threshold, image_size, **compiled):
    _, height, width = image_size
    anchors, ratios = [], compiled.get("anchor_ratios", (0.5, 1, 2))
    strides = [compiled.get("anchor_stride", 1) * s for s in compiled.get("backbone_strides", (4, 8, 16, 32, 64))]
    for scale, stride in zip(compiled.get("anchor_scales", (32, 64, 128, 256, 512)), strides, strict=True):
        for y, x, ratio in product(range(0, height, stride), range(0, width, stride), ratios):
            h, w = scale / math.sqrt(ratio), scale * math.sqrt(ratio)
            anchors.append(np.divide([y - h / 2, x - w / 2, y + h / 2 - 1, x + w / 2 - 1], [height - 1, width - 1] * 2))
    multipliers = compiled.get("offset_multipliers", (0.1, 0.1, 0.2, 0.2))
    candidates = [
        (score[1], 0, normalised_box(anchor, own, multipliers))
        for score, own, anchor in zip(scores.reshape(-1, 2), offsets.reshape(-1, 4), anchors, strict=True)
    ]
    kept = greedy(ranked(candidates)[:prenms_topk], iou_threshold)
    return filled([box for score, _, box in kept if score > compiled.get("min_score", 0.01)], keep_topk)


def multilevel_propose(*levels, prenms_topk, keep_topk, fg_threshold, iou_threshold, image_size, **compiled):
    found, first = [], compiled.get("min_level", 2)
    widths, heights = compiled.get("anchor_widths", (1, 1.4, 0.7)), compiled.get("anchor_heights", (1, 0.7, 1.4))
    for level, (offsets, scores) in enumerate(zip(levels[::2], levels[1::2], strict=True), first):
        stride, anchors = 2**level, []
        half = stride * compiled.get("anchor_scale", 8) / 2
        for y, x in product(range(stride // 2, image_size[1], stride), range(stride // 2, image_size[2], stride)):
            for w, h in zip(widths, heights, strict=True):
                anchors.append([y - half * h, x - half * w, y + half * h, x + half * w])
        candidates = [
            (score, 0, pixel_box(anchor, own, image_size))
            for score, own, anchor in zip(scores.ravel(), offsets.reshape(-1, 4), anchors, strict=True)
        ]
        best = [entry for entry in ranked(candidates)[:prenms_topk] if entry[0] >= fg_threshold and entry[0] > 0]
        found += greedy(best, iou_threshold)[:keep_topk]
    return filled([box for *_, box in ranked(found)], keep_topk)


def detections(candidates, *, num_classes, keep_topk, score_threshold, iou_threshold, min_score=0.01):
    kept = greedy(ranked(entry for entry in candidates if entry[1] and entry[0] >= score_threshold), iou_threshold)
    rows = [(*box, label, score) for score, label, box in kept if score > min_score]
    return filled(rows, keep_topk, (0, 0, 0, 0, -1, 0))


def detection_layer(offsets, scores, boxes, *, offset_multipliers=(0.1, 0.1, 0.2, 0.2), **limits):
    candidates = []
    for own, probabilities, box in zip(offsets, scores, boxes, strict=True):
        label = probabilities.argmax()
        candidates.append(
            (probabilities.max(), label, normalised_box(box, own.reshape(-1, 4)[label], offset_multipliers))
        )
    return detections(candidates, **limits)


def generate_detection(offsets, scores, boxes, *, image_size, offset_divisors=(10, 10, 5, 5), **limits):
    candidates = []
    for own, probabilities, box in zip(offsets, scores, boxes, strict=True):
        label = 1 + probabilities[1:].argmax()
        moved = pixel_box(box, own.reshape(-1, 4)[label] / offset_divisors, image_size)
        candidates.append((probabilities[1:].max(), label, moved))
    return detections(candidates, **limits)
