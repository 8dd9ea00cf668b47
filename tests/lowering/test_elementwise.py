import numpy as np

from tests.lowering.harness import case, check, each
from tests.support.frozen import tf, weights

raw = tf.raw_ops
PAIR = {"x": (None, 5, 6), "y": (None, 1, 6)}


def apply(names, *arguments):
    return [getattr(tf.raw_ops, name)(**dict(arguments)) for name in names.split()]


def whole(x, dtype=tf.int32):
    return tf.cast(x * 7, dtype)


def nonzero(x, dtype=tf.int32):
    return whole(x, dtype) * 2 + 1


def unary(x):
    return [
        *apply("Abs Asinh Atan Ceil Cos Cosh Erf Erfc Exp Expm1 Floor Neg Sigmoid Sign Sin Sinh Square Tanh", ("x", x)),
        *apply("Acos Asin Atanh Tan", ("x", tf.tanh(x) * 0.9)),
        *apply("Acosh Inv Log Log1p Reciprocal Rsqrt Sqrt", ("x", abs(x) + 1.5)),
        *apply("Rint Round", ("x", tf.floor(x * 4) / 2)),
        *apply("Elu Relu Relu6 Selu Softplus Softsign LeakyRelu", ("features", x * 4)),
        *(tf.nn.leaky_relu(x, alpha) for alpha in (0.0, -0.3, 1.5)),
    ]


def binary(x, y):
    return [
        *apply("Add AddV2 Sub Mul Maximum Minimum SquaredDifference", ("x", x), ("y", y)),
        *apply("Div RealDiv FloorDiv FloorMod", ("x", x), ("y", tf.sign(y) + y)),
        *(tf.pow(abs(x) + 1, y), tf.pow(x, 3.0), tf.pow(2.0, x), 1 - x, 2 / (abs(x) + 1)),
        tf.math.divide_no_nan(x, tf.round(y)),
        tf.add_n([x, x * y, tf.tanh(x)]),
        raw.ClipByValue(t=x, clip_value_min=-0.5, clip_value_max=0.25),
    ]


def integers(dtype):
    def build(x, y):
        i, j = whole(x, dtype), nonzero(y, dtype)
        return [
            *apply("AddV2 Sub Mul Maximum Minimum SquaredDifference Div FloorDiv FloorMod", ("x", i), ("y", j)),
            *apply("Equal NotEqual Less LessEqual Greater GreaterEqual", ("x", i), ("y", j)),
            *apply("Abs Neg Sign Square Round", ("x", i)),
            *apply("Relu Relu6", ("features", i)),
            *(i // 4, i % -3, i**2, tf.where_v2(x > 0, i, j), tf.clip_by_value(i, -2, 3)),
        ]

    return case(build, **PAIR)


def logic(x, y):
    p, q = x > 0, y < 0.3
    return [
        *apply("Equal NotEqual Less LessEqual Greater GreaterEqual", ("x", tf.round(x)), ("y", tf.round(y))),
        *apply("Equal NotEqual LogicalAnd LogicalOr", ("x", p), ("y", q)),
        *(tf.logical_not(p), tf.is_nan(tf.sqrt(x)), tf.where(p, x, -2 * x), tf.where(x[:, 0, 0] > 0, x, -2 * x)),
        tf.is_finite(tf.log(tf.round(x))),
        *(tf.where_v2(q, x, 0.5), tf.where_v2(q, p, x < -1), tf.where_v2(True, x, y)),
    ]


def casts(x):
    return [
        *(tf.cast(x * 9, dtype) for dtype in (tf.int32, tf.int64)),
        *(tf.cast(x > 0, dtype) for dtype in (tf.float32, tf.int32)),
        tf.cast(tf.round(x), tf.bool),
        tf.cast(whole(x), tf.bool),
        tf.cast(tf.cast(tf.round(x * 9), tf.float16), tf.float32),
        tf.cast(tf.cast(x, tf.float64) * np.float64(0.3), tf.float32),
        tf.cast(abs(x) * 40, tf.uint8),
        tf.cast(tf.cast(abs(x) * 40, tf.uint8), tf.float32),
    ]


def byte_images(image):
    return [
        tf.image.resize_nearest_neighbor(image[:, 1:], (12, 20)),
        tf.image.resize_bilinear(tf.pad(image, [[0, 0], [1, 2], [0, 1], [0, 0]], constant_values=9), (5, 6)),
        tf.cast(tf.cast(image, tf.int32) * 9 - 300, tf.uint8),
        tf.cast(image, tf.float32),
        tf.cast(tf.argmax(image, 3), tf.uint8),
        tf.cast(tf.cast(tf.maximum(image, 130), tf.int8), tf.float32),
        tf.cast(tf.cast(tf.cast(image, tf.int32) * 9, tf.uint16), tf.uint8),
        image > 30,
    ]


def quantized(x):
    return [
        tf.fake_quant_with_min_max_args(x, -1.1, 2.0),
        tf.fake_quant_with_min_max_vars(x, 0.2, 1.5, num_bits=4, narrow_range=True),
        tf.fake_quant_with_min_max_vars_per_channel(x, -abs(weights(4)), abs(weights(4, seed=1))),
        x + tf.fake_quant_with_min_max_vars(x, 0.0, 0.0),
        tf.fake_quant_with_min_max_vars_per_channel(x, [-1.1, 0, 0, -0.3], [0.9, 0, 2.1, 0]),
    ]


def pass_through(x):
    return [
        *apply("Identity StopGradient PreventGradient Snapshot", ("input", x + 1)),
        tf.subtract(*tf.identity_n([x * 2, x * 3])),
        tf.check_numerics(x * 4, "finite"),
        tf.ensure_shape(x * 5, x.shape),
        x * tf.placeholder_with_default(0.5, []),
    ]


def biases(x):
    return [
        tf.nn.bias_add(x, weights(4)),
        tf.nn.bias_add(x, weights(7), "NCHW"),
        tf.nn.bias_add(x[..., 0], weights(7), "NCHW"),
        raw.BiasAddV1(value=x, bias=weights(4)),
    ]


def on_constants(build, *shapes):
    """The same ops again, now evaluated while converting."""

    def folded(x):
        results = build(*(tf.constant(weights(*shape, scale=1)) for shape in shapes))
        return [tf.cast(result, tf.float32) + x for result in results]

    return case(folded, x=(None, 1, 1, 1))


CASES = {
    "unary": case(unary),
    "binary": case(binary, **PAIR),
    "int32": integers(tf.int32),
    "int64": integers(tf.int64),
    "logic": case(logic, **PAIR),
    "casts": case(casts),
    "byte_images": case(byte_images, dtype=np.uint8),
    "quantized": case(quantized),
    "pass_through": case(pass_through),
    "biases": case(biases),
    "folded_unary": on_constants(unary, (2, 5, 6)),
    "folded_binary": on_constants(binary, (2, 5, 6), (2, 1, 6)),
    "folded_int32": on_constants(integers(tf.int32).build, (2, 5, 6), (2, 1, 6)),
    "folded_logic": on_constants(logic, (2, 5, 6), (2, 1, 6)),
}


@each(CASES)
def test_matches_tensorflow(case, tmp_path):
    check(case, tmp_path)
