"""Small SSDs wired as the Object Detection API wired its exports, under other node names."""

import numpy as np

from tests.detectors import definitions
from tests.detectors.files import GRID
from tests.support.frozen import conv, freeze, tf

SIZE, MAPS, CLASSES, KEPT = (12, 20), [(3, 5), (2, 3)], 2, 30
SCALES = [1 / GRID["variance"][at] for at in (1, 0, 3, 2)]  # y first

PLUGIN_MAP = f"""
import graphsurgeon as gs
import tensorflow as tf

def preprocess(graph):
    image = gs.create_node("Input", op="Placeholder", dtype=tf.float32, shape=[1, 3, *{SIZE}])
    anchors = gs.create_plugin_node(
        "anchors", op="GridAnchorRect_TRT", numLayers=2, featureMapShapes=[3, 5, 2, 3], **{GRID}
    )
    nms = gs.create_plugin_node(
        "NMS", op="NMS_TRT", numClasses=3, backgroundLabelId=0, confSigmoid=1, confidenceThreshold=0.4,
        nmsThreshold=0.3, topK={KEPT}, keepTopK={KEPT}, shareLocation=1, isNormalized=1,
    )
    graph.collapse_namespaces({{
        "pixels": image, "before": image, "grid": anchors, "after": nms,
        "join": gs.create_node("priors", op="ConcatV2", axis=2),
        "offsets": gs.create_plugin_node("boxes", op="FlattenConcat_TRT"),
        "logits": gs.create_plugin_node("scores", op="FlattenConcat_TRT"),
    }})
    graph.remove(graph.graph_outputs, remove_exclusive_dependencies=False)
    graph.find_nodes_by_op("NMS_TRT")[0].input[:] = ["boxes", "priors", "scores"]
"""


def export(path, *, is_old, per_class=KEPT, converter=tf.sigmoid):
    """An old export has a fixed batch, and filters and clips before suppression. A new one clips afterwards."""

    def build(pixels):
        with tf.name_scope("before"):
            images = tf.map_fn(lambda x: tf.image.resize_bilinear(x[None], SIZE)[0], tf.cast(pixels, tf.float32))
            images = tf.subtract(images, [120.0, 110.0, 100.0]) * (1 / 64)
        offsets, logits = _heads(images)
        with tf.name_scope("grid"):
            layers = [layer[0].reshape(-1, 4)[:, [1, 0, 3, 2]] for layer in definitions.grid_anchors(MAPS, **GRID)]
            layers = [tf.constant(layer) for layer in layers]
        anchors = tf.concat(layers, 0, name="join")
        with tf.name_scope("after"):
            scores = converter(logits[:, :, 1:]) if is_old else converter(logits)[:, :, 1:]
            results = tf.map_fn(
                lambda pair: _detect(*pair, is_old, per_class),
                [_decode(offsets, anchors), scores],
                [tf.float32] * 4,
            )
        results[2] += 1
        names = ("detection_boxes", "detection_scores", "detection_classes", "num_detections")
        return [tf.identity(result, name) for result, name in zip(results, names, strict=True)]

    return freeze(path, build, np.uint8, pixels=[1, 30, 40, 3] if is_old else [None, None, None, 3])


def _heads(images):
    batch, x, offsets, logits = tf.shape(images)[0], conv(images, 5, strides=2), [], []
    for kinds in (3, 6):
        x = tf.tanh(conv(x, 6, strides=2, seed=kinds) / 4)
        offsets.append(tf.reshape(conv(x, kinds * 4, (1, 1)), [batch, -1, 4]))
        logits.append(tf.reshape(conv(x, kinds * (CLASSES + 1), (1, 1)), [batch, -1, CLASSES + 1]))
    return tf.concat(offsets, 1, name="offsets"), tf.concat(logits, 1, name="logits")


def _decode(offsets, anchors):
    batch = tf.shape(offsets)[0]
    y0, x0, y1, x1 = tf.unstack(tf.transpose(tf.reshape(tf.tile(tf.expand_dims(anchors, 0), [batch, 1, 1]), [-1, 4])))
    ty, tx, th, tw = (
        t / s for t, s in zip(tf.unstack(tf.transpose(tf.reshape(offsets, [-1, 4]))), SCALES, strict=True)
    )
    height, width = y1 - y0, x1 - x0
    y, x, h, w = ty * height + (y0 + y1) / 2, tx * width + (x0 + x1) / 2, tf.exp(th) * height, tf.exp(tw) * width
    return tf.reshape(tf.transpose(tf.stack([y - h / 2, x - w / 2, y + h / 2, x + w / 2])), [batch, -1, 4])


def _in_view(boxes, *others):
    sides = [tf.maximum(tf.minimum(column, 1.0), 0.0) for column in tf.split(boxes, 4, 1)]
    has_area = ((sides[2] - sides[0]) * (sides[3] - sides[1]))[:, 0] > 0
    return _chosen(tf.where(has_area)[:, 0], tf.concat(sides, 1), *others)


def _chosen(indices, *arrays):
    return [tf.gather(array, indices) for array in arrays]


def _detect(boxes, scores, is_old, per_class):
    found = []
    for label in range(CLASSES):
        own = boxes, scores[:, label]
        if is_old:
            own = _in_view(*_chosen(tf.where(own[1] > 0.2)[:, 0], *own))
        limit = tf.minimum(per_class, tf.shape(own[0])[0])
        own = _chosen(tf.image.non_max_suppression(*own, limit, 0.3, -np.inf if is_old else 0.2), *own)
        found.append([*own, tf.zeros_like(own[1]) + label])
    found = [tf.concat(parts, 0) for parts in zip(*found, strict=True)]
    found = _chosen(tf.nn.top_k(found[1], tf.size(found[1]))[1], *found)
    found = found if is_old else _in_view(*found)
    count = tf.minimum(KEPT, tf.size(found[1]))
    padded = [tf.pad(x[:count], [[0, KEPT - count], [0, 0]][: x.shape.rank]) for x in found]
    return [*padded, tf.cast(count, tf.float32)]
