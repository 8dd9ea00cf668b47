from itertools import product

from tests.lowering.harness import Case, case, check, each
from tests.support.frozen import tf

raw = tf.raw_ops
PLACEMENTS = {"asymmetric": {}, "corners": {"align_corners": True}, "centres": {"half_pixel_centers": True}}
SIZES = [(12, 30), (3, 5), (9, 14), (4, 7), (11, 19), (1, 1), (1, 13), (6, 10), (2, 25), (42, 410)]
FREE = {"x": (None, None, None, 2)}, {"x": (2, 6, 10, 2)}


def fixed(op, options):
    def build(x):
        pairs = [*((x, size) for size in SIZES), (x[:, :1, :2], (3, 5)), (x[:, :1, :1], (4, 1))]
        return [getattr(raw, op)(images=images, size=size, **options) for images, size in pairs]

    return case(build, x=(None, 6, 10, 2))


def free(op, options):
    def build(x):
        size = tf.shape(x)[1:3]
        sizes = [size * 2, size * [3, 1], size // 2, size + 3, size * 41, (11, 17), (82, 74), (1, 1)]
        return [getattr(raw, op)(images=x, size=size, **options) for size in sizes]

    return Case(build, *FREE)


def labels(x):
    classes = tf.cast(x * 3, tf.int32)
    return [
        *(tf.image.resize_nearest_neighbor(classes, size) for size in [(14, 20), (5, 3), (9, 11)]),
        tf.image.resize_bilinear(classes, (9, 11)),
    ]


CASES = {
    **{
        f"{kind.__name__}_{op}_{name}": kind(f"Resize{op}", options)
        for kind, ops in [(fixed, "Bilinear NearestNeighbor Bicubic Area"), (free, "Bilinear NearestNeighbor")]
        for op, (name, options) in product(ops.split(), PLACEMENTS.items())
        if (op, name) != ("Area", "centres")
    },
    "labels": case(labels),
}


@each(CASES)
def test_matches_tensorflow(case, tmp_path):
    check(case, tmp_path)
