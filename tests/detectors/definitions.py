"""The plugins as plain loops over one batch item, written from their definitions."""

import math

import numpy as np


def packed(boxes, variance):
    return np.float32([boxes, [variance] * len(boxes)]).reshape(2, -1, 1)


def around(x, y, scale, ratio):
    width, height = scale * math.sqrt(ratio), scale / math.sqrt(ratio)
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def grid_anchors(maps, minSize, maxSize, aspectRatios, variance):
    scales = [minSize + (maxSize - minSize) * k / (len(maps) - 1) for k in range(len(maps))] + [1]
    for k, (height, width) in enumerate(maps):
        boxes = []
        for row, column in np.ndindex(height, width):
            centre = (column + 0.5) / width, (row + 0.5) / height
            for at, ratio in enumerate(aspectRatios if k else aspectRatios[:3]):
                boxes.append(around(*centre, scales[k] if k or at else 0.1, ratio))
            if k:
                boxes.append(around(*centre, math.sqrt(scales[k] * scales[k + 1]), 1))
        yield packed(boxes, variance)


def decoded(prior, v, t, code_type):
    x0, y0, x1, y1 = prior
    width, height = x1 - x0, y1 - y0
    if code_type == 0:
        return prior + v * t
    if code_type == 2:
        return prior + v * t * [width, height, width, height]
    tx, ty, tw, th = t if code_type == 1 else (t[1], t[0], t[3], t[2])
    x, y = (x0 + x1) / 2 + v[0] * tx * width, (y0 + y1) / 2 + v[1] * ty * height
    width, height = width * math.exp(v[2] * tw), height * math.exp(v[3] * th)
    return np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2])


def iou(one, other, area_extra, overlap_extra):
    one, other = ([*np.minimum(box[:2], box[2:]), *np.maximum(box[:2], box[2:])] for box in (one, other))
    width, height = (min(one[at + 2], other[at + 2]) - max(one[at], other[at]) for at in (0, 1))
    if width < 0 or height < 0:
        width = height = 0
    shared = (width + overlap_extra) * (height + overlap_extra)
    own = sum((box[2] - box[0] + area_extra) * (box[3] - box[1] + area_extra) for box in (one, other))
    return shared / (own - shared) if shared else 0


def selected(boxes, scores, a, score_threshold, iou_threshold):
    """Rows of class, score and box, from boxes [P, 1 or K, 4] and scores [P, K]."""
    extra = 1 - a["isNormalized"]
    found = []
    for label in range(scores.shape[1]):
        own, kept = boxes[:, label % boxes.shape[1]], []
        passing = [p for p in np.argsort(-scores[:, label], kind="stable") if scores[p, label] > score_threshold]
        for p in passing[: a["topK"]] if label != a["backgroundLabelId"] else []:
            if all(iou(own[p], own[q], extra, extra * a.get("caffeSemantics", 1)) <= iou_threshold for q in kept):
                kept.append(p)
        found += [[label, scores[p, label], *own[p]] for p in kept] + [[-1, 0, 0, 0, 0, 0]] * (a["topK"] - len(kept))
    return np.float32(sorted(found, key=lambda row: -row[1])[: a["keepTopK"]])


def nms(offsets, scores, priors, a):
    """Both outputs of NMS_TRT, for a batch."""
    results = []
    for item in range(len(offsets)):
        corners, variances = priors[0 if a.get("isBatchAgnostic", 1) else item].reshape(2, -1, 4)
        code_type = a.get("codeType", 3)
        if a["varianceEncodedInTarget"] and code_type != 3:
            variances = np.ones_like(variances)
        each = offsets[item].reshape(len(corners), -1, 4)
        boxes = np.array(
            [[decoded(p, v, t, code_type) for t in ts] for p, v, ts in zip(corners, variances, each, strict=True)]
        )
        own = scores[item].reshape(len(corners), -1)
        own = 1 / (1 + np.exp(-own)) if a["confSigmoid"] else own
        rows = selected(boxes, own, a, a["confidenceThreshold"], a["nmsThreshold"])
        results.append([[item, *row[:2], *row[2:].clip(0, 1)] for row in rows])
    rows = np.float32(results)[:, None]
    return [rows, (rows[..., 1] >= 0).sum((1, 2)).astype(np.int32).reshape(-1, 1, 1, 1)]
