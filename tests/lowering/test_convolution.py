from itertools import product

from tests.lowering.harness import case, check, each
from tests.support.frozen import conv, tf, weights

raw = tf.raw_ops
PADDINGS = ("SAME", "VALID")
VOLUME = (None, 5, 6, 7, 2)
FREE = {"x": (None, None, None, 4), "fed": {"x": (2, 7, 10, 4)}}


def first(x):
    return tf.transpose(x, [0, 3, 1, 2])


def plain(x):
    windows = product([(3, 2), (1, 1), (4, 5)], [1, 2, (3, 2)], PADDINGS)
    return [conv(x, 5, size, strides=strides, padding=padding) for size, strides, padding in windows]


def special(x):
    uneven = [[0, 0], [2, 0], [1, 3], [0, 0]]
    return [
        *(conv(x, 5, dilations=rates, padding=padding) for rates, padding in product([2, (2, 3)], PADDINGS)),
        *(conv(x, 5, strides=strides, padding=uneven) for strides in (1, (2, 3))),
        *(tf.nn.conv2d(x, weights(3, 2, *channels), 1, "SAME") for channels in [(2, 6), (1, 4), (1, 8)]),
        conv(x, 2, (9, 12)),
        conv(tf.pad(x, uneven), 3, strides=2),
        conv(tf.pad(x, uneven, constant_values=2), 3),
        conv(tf.pad(x, uneven, "REFLECT"), 3),
    ]


def channels_first(x):
    x, kernel = first(x), weights(3, 2, 4, 5)
    return [
        *(tf.nn.conv2d(x, kernel, [1, 1, 2, 3], padding, data_format="NCHW") for padding in PADDINGS),
        tf.nn.conv2d(x, kernel, 1, [[0, 0], [0, 0], [2, 0], [1, 3]], data_format="NCHW"),
        tf.nn.conv2d(x, kernel, 1, "SAME", data_format="NCHW", dilations=[1, 1, 2, 3]),
        tf.nn.depthwise_conv2d_native(x, weights(3, 2, 4, 2), [1, 1, 2, 2], "SAME", data_format="NCHW"),
        *(pool(x, (3, 2), (2, 3), "SAME", "NCHW") for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d)),
    ]


def depthwise(x):
    options = product([1, 3], [1, 2], [*PADDINGS, [[0, 0], [2, 0], [1, 1], [0, 0]]])
    return [tf.nn.depthwise_conv2d_native(x, weights(3, 2, 4, m), [1, s, s, 1], padding) for m, s, padding in options]


def volumes(x):
    kernel, strides = weights(2, 3, 2, 2, 3), [1, 2, 1, 3, 1]
    grown = tf.stack([tf.shape(x)[0], 10, 6, 20, 3])
    return [
        *(tf.nn.conv3d(x, kernel, strides, padding) for padding in PADDINGS),
        *(pool(x, (2, 3, 2), strides, p) for pool, p in product([tf.nn.max_pool3d, tf.nn.avg_pool3d], PADDINGS)),
        tf.nn.conv3d_transpose(x, weights(3, 2, 4, 3, 2), grown, strides),
    ]


def deconv(x, kernel, strides, padding, size, **options):
    shape = tf.stack([tf.shape(x)[0], *size, 3])
    return tf.nn.conv2d_transpose(x, weights(*kernel, 3, int(x.shape[-1])), shape, strides, padding, **options)


def deconvs(padding):
    """Every output size that each window allows."""

    def build(x):
        results = []
        for kernel, stride in [((3, 2), 1), ((3, 4), 2), ((1, 2), 2), ((2, 5), 3)]:
            least = [(n - 1) * stride + (k if padding == "VALID" else 1) for n, k in zip((7, 10), kernel, strict=True)]
            results += [
                deconv(x, kernel, stride, padding, (least[0] + i, least[1] + stride - 1 - i)) for i in range(stride)
            ]
        return results

    return case(build)


def special_deconvs(x):
    batch, kernel = tf.shape(x)[0], weights(3, 2, 3, 4)
    explicit = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 0, 1, 0, 0], "strides": [1, 2, 2, 1]}
    return [
        deconv(x, (3, 2), 1, "SAME", (7, 10), dilations=2),
        tf.nn.conv2d_transpose(first(x), kernel, [batch, 3, 14, 19], 2, data_format="NCHW"),
        raw.Conv2DBackpropInput(input_sizes=[batch, 14, 19, 3], filter=kernel, out_backprop=x, **explicit),
        raw.Conv2DBackpropInput(
            input_sizes=[13, 20], filter=kernel, out_backprop=x, strides=[1, 2, 2, 1], padding="SAME"
        ),
        tf.nn.conv1d_transpose(x[:, 0], weights(3, 5, 4), [batch, 20, 5], 2),
    ]


def grouped_deconvs(x):
    """Only the stated number of channels tells that there are groups. The last size is known at run time alone."""
    batch, height, width = tf.unstack(tf.shape(x)[:3])
    widths = 2 * width, 2 * width - tf.cast(tf.reduce_max(x) > 0, tf.int32)
    return [tf.nn.conv2d_transpose(x, weights(3, 2, 3, 4), [batch, 2 * height, size, 6], 2) for size in widths]


def pools(x):
    options = product([tf.nn.max_pool2d, tf.nn.avg_pool2d], [(3, 2), (1, 1), (7, 10)], [1, (2, 3)], PADDINGS)
    return [pool(x - 2, size, strides, padding) for pool, size, strides, padding in options]


def special_pools(x):
    return [
        tf.nn.max_pool2d(x - 2, 3, 2, [[0, 0], [1, 0], [2, 1], [0, 0]]),
        tf.nn.max_pool2d(x, [1, 1, 1, 2], [1, 1, 1, 2], "VALID"),
        *(pool(x, (9, 13), 1, "SAME") for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d)),
        raw.MaxPoolV2(input=x, ksize=[1, 3, 2, 1], strides=[1, 2, 2, 1], padding="SAME"),
    ]


def fused(x):
    options = {"paddings": [[0, 0], [2, 1], [0, 3], [0, 0]], "filter": weights(3, 2, 4, 5), "padding": "VALID"}
    options |= {"input": x, "strides": [1, 2, 1, 1]}
    return [
        *(raw.FusedPadConv2D(mode=mode, **options) for mode in ("REFLECT", "SYMMETRIC")),
        *(
            raw.FusedResizeAndPadConv2D(size=[9, 13], mode="REFLECT", resize_align_corners=corners, **options)
            for corners in (False, True)
        ),
    ]


def patches(x):
    return [
        tf.extract_image_patches(x, [1, 2, 2, 1], [1, 2, 2, 1], [1, 1, 1, 1], "VALID"),
        tf.extract_image_patches(x, [1, 3, 2, 1], [1, 2, 1, 1], [1, 2, 3, 1], "SAME"),
    ]


def free_windows(x):
    height, width = tf.shape(x)[1], tf.shape(x)[2]
    options = list(product([(1, 1), (3, 3), (4, 2)], [1, 2], PADDINGS))
    return [
        *(conv(x, 3, size, strides=strides, padding=padding) for size, strides, padding in options),
        conv(x, 3, (3, 2), strides=(1, 3)),
        *(pool(x, (3, 2), 2, p) for pool, p in product([tf.nn.max_pool2d, tf.nn.avg_pool2d], PADDINGS)),
        deconv(x, (3, 4), 2, "SAME", (height * 2, width * 2)),
        deconv(x, (3, 4), 2, "VALID", (height * 2 + 1, width * 2 + 2)),
    ]


def free_skip(x):
    """The decoder takes its size from the encoder's, which may be odd or even."""
    size = tf.shape(x)[1], tf.shape(x)[2]
    return [
        tf.concat([x, deconv(conv(x, 5, strides=2), (3, 4), 2, "SAME", size)], 3),
        deconv(tf.nn.max_pool2d(x, 2, 2, "SAME"), (2, 2), 2, "SAME", size),
        deconv(tf.nn.max_pool2d(x, 2, 2, "VALID"), (2, 2), 2, "VALID", size),
    ]


CASES = {
    "plain": case(plain),
    "special": case(special),
    "channels_first": case(channels_first),
    "depthwise": case(depthwise),
    "volumes": case(volumes, x=VOLUME),
    "deconv_same": deconvs("SAME"),
    "deconv_valid": deconvs("VALID"),
    "special_deconvs": case(special_deconvs),
    "grouped_deconvs": case(grouped_deconvs),
    "pools": case(pools),
    "special_pools": case(special_pools),
    # TensorFlow's fused kernels repeat the first item's result for the whole batch.
    "fused": case(fused, fed={"x": (1, 7, 10, 4)}),
    "patches": case(patches),
    "computed_kernel": case(lambda x, y: tf.nn.conv2d(x, tf.tanh(y[0]), 1, "SAME"), x=(1, 7, 10, 4), y=(1, 3, 2, 4, 5)),
    "free_windows": case(free_windows, **FREE),
    "free_pools_that_skip": case(
        lambda x: [p(x, (1, 2), 4, "SAME") for p in (tf.nn.max_pool2d, tf.nn.avg_pool2d)],
        x=FREE["x"],
        fed={"x": (2, 8, 12, 4)},
    ),
    "free_skip": case(free_skip, **FREE),
}


@each(CASES)
def test_matches_tensorflow(case, tmp_path):
    check(case, tmp_path)
