import numpy as np

from tests.lowering.harness import IMAGE, case, check, each
from tests.support.frozen import tf, weights

raw = tf.raw_ops
FREE = {"x": (None, None, None, 4), "fed": {"x": (3, 7, 10, 4)}}
AMOUNTS = [[0, 0], [2, 0], [1, 3], [0, 1]]


def random_index(rng, shape):
    """An index that selects something, with every feature that StridedSlice has a mask for."""
    while True:
        index = []
        for size in shape:
            start, stop = (None if rng.random() < 0.4 else int(rng.integers(-size - 2, size + 3)) for _ in range(2))
            step = int(rng.choice([1, 1, 2, 3, -1, -2]))
            index.append(int(rng.integers(-size, size)) if rng.random() < 0.25 else slice(start, stop, step))
        start = int(rng.integers(len(shape) + 1))
        index[start : start + rng.integers(3)] = [...]
        for _ in range(rng.integers(3)):
            index.insert(rng.integers(len(index) + 1), None)
        if np.empty(shape)[tuple(index)].size:
            return tuple(index[:-1] if index[-1] is ... and len(index) > 1 else index)


def sweep(seed, **shapes):
    def build(x):
        rng = np.random.default_rng(seed)
        batch = () if x.shape[0] == 3 else (slice(None),)
        return [x[batch + random_index(rng, (3, 7, 10, 4)[len(batch) :])] for _ in range(40)]

    return case(build, **shapes)


def computed_bounds(x):
    height, width = tf.shape(x)[1], tf.shape(x)[2]
    return [
        x[:, : height // 2, width // 3 :],
        x[:, height - 1, 1 : width - 1 : 2],
        x[:, height - 2 :: -1],
        x[:, -height:, :width],
        x[: tf.shape(x)[0], 1:],
        tf.slice(x, [0, (height - 4) // 2, 1, 0], [-1, 4, width - 2, -1]),
        tf.slice(x, [0, 1, 2, 0], [-1, tf.minimum(height, 4), tf.minimum(width, -1), -1]),
        tf.image.resize_image_with_crop_or_pad(x, 4, 13),
        tf.slice(x, [0, 1, 0, 0], tf.shape(x) - [0, 1, 2, 0]),
    ]


def pieces(x):
    return [
        *tf.split(x, 2, -1),
        *tf.split(x, 5, 2),
        *tf.split(x, [2, -1, 1], 1),
        tf.split(x, 1, 1)[0],
        *tf.unstack(x, axis=-1),
        tf.slice(x, [0, 1, 2, 0], [-1, 3, -1, 2]),
        *(tf.reverse(x, axes) for axes in ([1], [-1, 2], [0], [])),
    ]


def rearranged(x):
    return [
        tf.roll(x, [-2, 13, 4], [1, 2, -1]),
        *(tf.linalg.band_part(x, *widths) for widths in [(-1, 0), (2, 1), (0, -1)]),
        tf.linalg.band_part(x > 0, 1, 0),
    ]


def gathers(x):
    best = tf.argmax(x, 1, output_type=tf.int32)
    rows = tf.stack([tf.range(tf.shape(x)[0]), best[:, 0, 0]], 1)
    return [
        *(tf.gather(x, indices, axis=axis) for indices, axis in [(2, 1), ([3, 0, 3], -1), ([[1, 2], [6, 0]], 2)]),
        tf.gather(weights(7, 5), best),
        raw.Gather(params=weights(7), indices=tf.cast(best, tf.int64)),
        tf.gather_nd(x, rows),
        tf.gather_nd(weights(7, 7, 2), best[..., :2]),
    ]


def batched_gathers(x):
    best = tf.argmax(x, 1, output_type=tf.int32)
    options = [(best[:, 0], 1, 1), (best, 1, 1), (best[:, 0, 0], 1, 1), (best[:, 0], 2, 1), (best[:, :7], 2, 2)]
    return [
        *(raw.GatherV2(params=x, indices=i, axis=axis, batch_dims=shared) for i, axis, shared in options),
        raw.GatherV2(params=x[..., 0], indices=best[:, :7], axis=2, batch_dims=-1),
    ]


def pads(x):
    return [
        *(tf.pad(x, AMOUNTS, mode) for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")),
        tf.pad(x, AMOUNTS, constant_values=-1.5),
        tf.pad(x, np.array([[1, 0], [0, 0], [0, 0], [2, 0]], np.int64)),
        tf.pad(x, [[0, 0], [7, 7], [0, 0], [0, 0]], "SYMMETRIC"),
        tf.pad(tf.cast(x * 5, tf.int32), AMOUNTS, constant_values=7),
        tf.pad(x > 0, AMOUNTS),
        tf.pad(x, [[0, 0], [0, -tf.shape(x)[1] % 4], [tf.shape(x)[2] // 3, 0], [0, 0]]),
    ]


def on_constants(build):
    def folded(x):
        return [tf.reshape(tf.cast(t, tf.float32), [-1]) + x for t in build(tf.constant(weights(3, 7, 10, 4)))]

    return case(folded, x=(None, 1))


CASES = {
    "sweep_static": sweep(0, x=(3, 7, 10, 4)),
    "sweep_free_batch": sweep(1, x=IMAGE),
    "sweep_free_sizes": sweep(2, **FREE),
    "sweep_folded": on_constants(sweep(3).build),
    **{build.__name__: case(build) for build in (computed_bounds, pieces, rearranged, gathers, batched_gathers, pads)},
    **{f"free_{build.__name__}": case(build, **FREE) for build in (computed_bounds, pieces, batched_gathers, pads)},
    **{f"folded_{build.__name__}": on_constants(build) for build in (pieces, gathers, batched_gathers, pads)},
}


@each(CASES)
def test_matches_tensorflow(case, tmp_path):
    check(case, tmp_path)
