"""For each rule, models that it mends and models that it must leave alone."""

# ruff: noqa: E501  (a model reads best on one line)

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass
class Case:
    rule: str
    target: str
    graph: str
    opset: int = 13
    expected: Callable | None = None  # NumPy, where ONNX Runtime cannot run the original
    accepted_by: str | None = None  # a target for which the rule must stay silent


def binary(op, dtype, result=None, other=None, attrs=""):
    return f"({dtype}[3,5] a, {other or dtype}[5] b) => ({result or dtype}[3,5] y) {{ y = {op}{attrs}(a, b) }}"


def unary(op, dtype="float", result=None):
    return f"({dtype}[3,5] a) => ({result or dtype}[3,5] y) {{ y = {op}(a) }}"


def power(base, exponent):
    return f"({base}[3,5] a) => ({base}[3,5] y) <{exponent}> {{ y = Pow(a, e) }}"


def top_k(dtype, attrs=""):
    return f"({dtype}[3,7] a) => ({dtype}[3,4] y, int64[3,4] i) <int64[1] k = {{4}}> {{ y, i = TopK{attrs}(a, k) }}"


def resize(attrs, to="float[4] s = {1, 1, 1.7, 2.5}", dtype="float", shape="N,2,5,7"):
    inputs = "r, s" if to.startswith("float") else "r, r, s"
    return (
        f"({dtype}[{shape}] a) => ({dtype}[?,?,?,?] y) <float[0] r = {{}}, {to}> {{ y = Resize<{attrs}>(a, {inputs}) }}"
    )


def mode(transform, rounding="floor", kind="nearest"):
    return f'mode = "{kind}", coordinate_transformation_mode = "{transform}", nearest_mode = "{rounding}"'


def pad(attrs, pads, value=0, shape="2,3,4,5"):
    return f"(float[{shape}] a) => (float[?,?,?,?] y) <int64[8] p = {{{pads}}}, float v = {{{value}}}> {{ y = Pad{attrs}(a, p, v) }}"


def branch(shape, yes, no, result="float[?,?]"):
    """The condition asks whether the first size is 1."""
    return f"""(float[{shape}] a) => ({result} y) <int64 zero = {{0}}, int64 one = {{1}}, int64[1] first = {{0}}> {{
        s = Shape(a)  n = Gather(s, zero)  c = Equal(n, one)
        y = If(c) <then_branch = yes () => {yes}, else_branch = no () => {no}> }}"""


def loop(inputs, body, state="float[3] s", result="float[3] t", extra=""):
    return f"""(float[3] a{extra}) => (float[?] y) <int64 n = {{4}}, bool go = {{1}}> {{
        y = Loop({inputs}, a) <body = b (int64 i, bool c, {state}) => (bool d, {result}) {{ {body} }}> }}"""


SIZES = "int64[4] s = {1, 2, 8, 11}"
RELU, SQUEEZED = "(float[?,?] p) { p = Relu(a) }", "(float[5] q) { q = Squeeze(a, first) }"
APPEND = "d = Identity(c)  m = Neg(s)  t = Concat<axis = 0>(s, m)"
WHILE = """(float[3] a) => (float[3] y, float[?,3] z) <bool go = {1}, int32 start = {0}> {
    k, y, z = Loop(, go, start, a) <body = b (int64 i, bool c, int32 j, float[3] s) => (bool d, int32 l, float[3] t, float[3] r)
    <int32 one = {1}, int32 end = {5}> { l = Add(j, one)  d = Less(l, end)  t = Add(s, a)  r = Sin(t) }> }"""
SCALES = """(float[N,2,{}] a) => (float[?,?,?,?] y)
    <float[2] wanted = {{10, 21}}, float[2] ones = {{1, 1}}, int64[1] two = {{2}}, int64[1] four = {{4}}> {{
    s = Shape(a)  hw = Slice(s, two, four)  f = Cast<to = 1>(hw)  q = Div(wanted, f)  scales = Concat<axis = 0>(ones, q)
    y = Resize(a, , scales) }}"""
BYTES = "(uint8[2,3,4] a) => (float[2,4,3] y) { t = Transpose<perm = [0, 2, 1]>(a)  y = Cast<to = 1>(t) }"
WRAPS = "({0}[3,5] a) => (float[3,5] y) {{ t = Add(a, a)  y = Cast<to = 1>(t) }}"

MENDED = {
    "argmax on an early axis": Case("unsupported-form", "8.6", "(float[3,2,1,4,5] a) => (int64[2,1,4,5] y) { y = ArgMax<keepdims = 0>(a) }"),
    "top on an early axis": Case("unsupported-form", "8.6", "(float[3,2,1,4,5] a) => (float[2,2,1,4,5] y, int64[2,2,1,4,5] i) <int64[1] k = {2}> { y, i = TopK<axis = 0>(a, k) }"),
    "integer literals": Case("constant-literal", "8.6", "(float[3,4] a) => (float[6] y) { s = Constant<value_ints = [2, 6]>()  i = Constant<value_int = 1>()  r = Reshape(a, s)  y = Gather(r, i) }"),
    "stored bytes as an output": Case("uint8-inside", "rtx", "(float[3] a) => (float[3] z, uint8[2] y) { z = Relu(a)  y = Constant<value = uint8[2] {7, 200}>() }"),
    "softmax of a vector": Case("unsupported-form", "rtx", "(float[7] a) => (float[7] y) { y = Softmax(a) }"),
    "log-softmax of a vector": Case("unsupported-form", "rtx", "(float[7] a) => (float[7] y) { y = LogSoftmax(a) }"),
    "stated output shape": Case("unsupported-form", "rtx", '(float[1,1,3,4] a) => (float[1,1,10,9] y) <float[1,1,3,2] w = {1, 2, 3, 4, 5, 6}> { y = ConvTranspose<output_shape = [10, 9], strides = [3, 2], auto_pad = "SAME_LOWER">(a, w) }'),
    "equal": Case("equal-on-bool", "8.4", binary("Equal", "bool"), accepted_by="8.5"),
    "greater": Case("order-on-bool", "rtx", binary("Greater", "bool"), expected=np.greater),
    "less or equal": Case("order-on-bool", "7.1", binary("LessOrEqual", "bool"), expected=np.less_equal),
    "add": Case("arithmetic-on-bool", "rtx", binary("Add", "bool"), expected=np.logical_or),
    "mask": Case("arithmetic-on-bool", "10.3", binary("Mul", "float", other="bool"), expected=np.multiply),
    "any": Case(
        "arithmetic-on-bool", "rtx", "(bool[9,2] a) => (bool[9] y) <int64[1] x = {1}> { y = ReduceMax<keepdims = 0>(a, x) }",
        20, lambda a: a.any(1),
    ),
    "and": Case("logic-on-numbers", "rtx", binary("And", "int32", "bool", "float"), expected=np.logical_and),
    "where": Case(
        "where-on-bool", "8.2", "(bool[3,5] a, bool[5] b, bool[3,1] c) => (bool[3,5] y) { y = Where(a, b, c) }",
        expected=np.where, accepted_by="8.5",
    ),
    "xor": Case("missing-operator", "8.2", binary("Xor", "bool"), accepted_by="8.4"),
    **{
        f"power {n}": Case("pow-integer-base", "10.11", power("int32", f"int32 e = {{{n}}}"), accepted_by="10.12")
        for n in (0, 1, 2, 11)
    },
    "powers": Case("pow-integer-base", "8.6", power("int64", "int64[5] e = {0, 1, 2, 3, 7}")),
    "float power": Case("pow-integer-base", "8.6", power("int32", "float e = {3}")),
    "integer exponent": Case("pow-integer-exponent", "10.7", power("float", "int64 e = {3}"), accepted_by="10.8"),
    "live exponent": Case("pow-integer-exponent", "8.6", binary("Pow", "float", other="int32")),
    "relu": Case("relu-on-integers", "rtx", unary("Relu", "int32"), 14),
    "argmax": Case("argmax-on-integers", "8.5", "(int32[3,5] a) => (int64[1,5] y) { y = ArgMax(a) }", accepted_by="8.6"),
    "top integers": Case("topk-on-integers", "8.5", top_k("int32"), accepted_by="8.6"),
    "smallest": Case("topk-smallest", "8.2", top_k("float", "<largest = 0>"), accepted_by="8.5"),
    "smallest integers": Case("topk-smallest", "8.2", top_k("int64", "<largest = 0>")),
    "byte input": Case("uint8-binding", "8.4", BYTES, accepted_by="8.5"),
    "byte transpose": Case("uint8-inside", "rtx", BYTES),
    "byte output": Case(
        "uint8-inside", "rtx", "(int32[3,5] a) => (uint8[5,3] y) <int32 k = {97}> { m = Mul(a, k)  u = Cast<to = 2>(m)  y = Transpose(u) }",
    ),
    "int16": Case(
        "unknown-type", "rtx", "(int32[3,5] a) => (int16[5,3] y) <int32 k = {9001}> { m = Mul(a, k)  u = Cast<to = 5>(m)  y = Transpose(u) }",
    ),
    "double": Case("double", "7.1", "(double[3] a) => (double[3] y) <double k = {0.1}> { y = Mul(a, k) }", 11, accepted_by="7.2"),
    "double bound": Case("double-narrows", "rtx", "(double[3] a) => (double[3] y) <double k = {1e300}> { y = Min(a, k) }"),
    "long bindings": Case("int64-binding", "8.6", binary("Add", "int64"), accepted_by="10.0"),
    "slice end": Case(
        "int64-bound", "8.2",
        "(float[3,5] a) => (float[2,5] y) <int64[1] s = {1}, int64[1] e = {9223372036854775807}> { y = Slice(a, s, e) }",
        accepted_by="10.0",
    ),
    "short slice": Case("slice-axes", "rtx", "(float[3,5] a) => (float[2,5] y) <int32[1] s = {1}, int32[1] e = {3}> { y = Slice(a, s, e) }"),
    "long to float": Case(
        "int64-value", "8.6", "(float[3] a) => (float[3] y) <int64 k = {5000000000}> { f = Cast<to = 1>(k)  y = Mul(a, f) }",
        accepted_by="10.0",
    ),
    "half pixel for nn": Case("resize-mode", "rtx", resize(mode("tf_half_pixel_for_nn")), 11),
    "half pixel for nn, shrinking": Case("resize-mode", "8.2", resize(mode("tf_half_pixel_for_nn"), "int64[4] s = {2, 2, 3, 4}"), 11),
    "half pixel for nn, ceil": Case("resize-mode", "rtx", resize(mode("tf_half_pixel_for_nn", "ceil")), 11),
    "half pixel for nn on 7": Case("resize-mode", "7.2", resize(mode("tf_half_pixel_for_nn")), 11),
    "antialias": Case("resize-mode", "rtx", resize('mode = "linear", antialias = 1', "float[4] s = {1, 1, 0.6, 0.5}"), 18),
    "rounded on 7": Case("resize-mode-7", "7.2", resize(mode("half_pixel", "round_prefer_ceil")), 11, accepted_by="8.0"),
    "asymmetric on 7": Case("resize-mode-7", "7.2", resize(mode("asymmetric", kind="linear"), SIZES, shape="1,2,5,7"), 11),
    "cubic": Case("resize-cubic", "8.4", resize('mode = "cubic"'), accepted_by="8.5"),
    "resized integers": Case("resize-on-integers", "rtx", resize(mode("asymmetric"), dtype="int32")),
    "computed scales": Case("computed-parameter", "8.2", SCALES.format("5,7"), accepted_by="8.4"),
    "reflect": Case("pad-mode", "8.0", pad('<mode = "reflect">', "0, 0, 1, 2, 0, 0, 3, 1"), accepted_by="8.2"),
    "padded channels": Case("pad-mode", "7.2", pad("", "0, 1, 0, 2, 0, 2, 0, 0", 1.5), 11),
    "if on 7": Case("if-computed", "7.2", branch("1,5", RELU, "(float[?,?] q) { q = Neg(a) }"), 11, accepted_by="8.0"),
    "if on 8.0": Case("if-emulated", "8.0", branch("3,5", RELU, "(float[?,?] q) { q = Neg(a) }"), accepted_by="8.2"),
    "if shapes": Case("if-shapes", "8.6", branch("1,5", SQUEEZED, RELU, "float[5]"), accepted_by="rtx", expected=np.squeeze),
    "dead branch": Case("if-dead-branch", "rtx", branch("1,5", RELU, "(float[?,?] q) { q = my.Unknown(a) }"), expected=lambda a: a.clip(0)),
    "growing loop": Case("loop-grows", "rtx", loop("n, go", APPEND, "float[M] s", "float[K] t")),
    "while with rows": Case("loop-length", "rtx", WHILE),
    "long while": Case("loop-length", "rtx", WHILE.replace("end = {5}", "end = {700}").replace("Add(s, a)", "Neg(s)")),
    "while from tf2onnx": Case("loop-length", "rtx", WHILE.replace("Loop(, go", "Loop(most, go").replace("<bool go", "<int64 most = {9223372036854775807}, bool go")),
    "loop without condition": Case("loop-inputs", "rtx", loop("n, ", "d = Identity(c)  t = Add(s, a)")),
    "k by trip": Case(
        "loop-constants", "8.2",
        loop("n, go", "d = Identity(c)  o = Constant<value = int64[1] {1}>()  h = Constant<value = int64[1] {2}>()  l = Div(i, h) "
             "k = Add(l, o)  v, w = TopK(s, k)  m = ReduceMin(v)  t = Add(s, m)"),
        accepted_by="8.6",
    ),
    "sign": Case("missing-operator", "8.0", unary("Sign"), accepted_by="8.2"),
    "round": Case(
        "missing-operator", "8.0", "(int32[9,5] a) => (float[9,5] y) <float q = {4}> { f = Cast<to = 1>(a)  h = Div(f, q)  y = Round(h) }",
    ),
    "is nan": Case("missing-operator", "8.0", "(float[9,5] a) => (bool[9,5] y) { r = Sqrt(a)  y = IsNaN(r) }"),
    "is inf": Case("missing-operator", "8.4", "(int32[9,5] a) => (bool[9,5] y) { f = Cast<to = 1>(a)  r = Reciprocal(f)  y = IsInf(r) }"),
    **{
        f"mod {fmod}": Case(
            "missing-operator", "8.4", f"(int32[9,4] a) => (int32[9,4] y) <int32[4] m = {{3, -3, 4, -5}}> {{ y = Mod<fmod = {fmod}>(a, m) }}"
        )
        for fmod in (0, 1)
    },
    "hard swish": Case("missing-operator", "8.2", unary("HardSwish"), 14),
    "swish": Case("missing-operator", "10.16", unary("Swish"), 24, lambda a: a / (1 + np.exp(-a))),
    "mish": Case("missing-operator", "8.6", unary("Mish"), 18),
    "gelu": Case("missing-operator", "8.6", unary("Gelu"), 20),
    "gelu by tanh": Case("missing-operator", "8.6", unary('Gelu<approximate = "tanh">'), 20),
    "cast like": Case("missing-operator", "8.6", binary("CastLike", "int32", "float", "float"), 15),
    "layer norm": Case("missing-operator", "8.5", binary("LayerNormalization", "float"), 17, accepted_by="8.6"),
    "opset 18": Case(
        "opset", "7.2",
        """(float[2,7,4] a) => (float[2,3,1] y, float[2,1,4] z, int32[2] n) { x = Constant<value_ints = [2]>()
        s = Softmax<axis = 1>(a)  p, q, z = Split<axis = 1, num_outputs = 3>(s)  m = ReduceMean<keepdims = 0>(p, x)
        y = Unsqueeze(m, x)  h = Shape<start = 1>(q)  c = Cast<to = 6>(h)  k = Constant<value = int32 {4}>()  n = Max(c, k) }""",
        18, accepted_by="10.0",
    ),
    "opset 13 resize": Case(
        "opset", "7.2", f"(float[1,2,5,7] a) => (float[1,2,8,11] y) <{SIZES}> {{ y = Resize<{mode('asymmetric')}>(a, , , s) }}"
    ),
    "opset 9": Case(
        "equal-on-bool", "8.2",
        """(float[1,2,3,4] a) => (bool[1,2,6,10] y) <float[4] s = {1, 1, 2, 2.5}, float z = {0}, bool f = {0}> {
        u = Upsample(a, s)  g = Greater(u, z)  y = Equal(g, f) }""",
        9,
    ),
}  # fmt: skip

# The rule finds a blocker, and says that it cannot mend it.
DECLINED = {
    "free length behind a cast": Case("shape-input", "8.5", "(int32[N] a) => (float[?] y) { s = Cast<to = 7>(a)  y = ConstantOfShape(s) }"),
    "divided by false": Case("arithmetic-on-bool", "8.6", binary("Div", "float", other="bool")),
    "large k": Case("topk-size", "rtx", top_k("float").replace("3,7", "3,5000").replace("3,4", "3,4000").replace("{4}", "{4000}")),
    "live k": Case("computed-parameter", "8.5", "(float[3,7] a, int64[1] k) => (float[3,?] y) { y, i = TopK(a, k) }"),
    "free scales": Case("computed-parameter", "8.2", SCALES.format("H,W")),
    "byte sum": Case("uint8-binding", "8.2", WRAPS.format("uint8"), 14),
    "byte sum inside": Case("uint8-inside", "rtx", WRAPS.format("uint8"), 14),
    "int16 sum": Case("unknown-type", "rtx", WRAPS.format("int16"), 14),
    "uint64": Case("unknown-type", "rtx", unary("Identity", "uint64")),
    "long sum": Case("int64-value", "8.6", "(int64[3] a) => (int64[3] y) <int64 k = {5000000000}> { y = Add(a, k) }"),
    "long floor": Case("int64-value", "8.6", "(int64[3] a) => (int64[3] y) <int64 k = {5000000000}> { y = Max(a, k) }"),
    "rank": Case("rank", "rtx", unary("Relu").replace("3,5", "1,1,1,1,1,1,1,3,5")),
    "free resize": Case("resize-mode", "rtx", resize(mode("tf_half_pixel_for_nn", "ceil"), shape="1,2,H,W"), 11),
    "free resize on 7": Case("resize-mode-7", "7.2", resize(mode("half_pixel"), shape="1,2,H,W"), 11),
    "free cubic": Case("resize-cubic", "8.4", resize('mode = "cubic"', shape="1,2,H,W")),
    "blended integers": Case("resize-on-integers", "rtx", resize('mode = "linear"', dtype="int32")),
    **{
        f"smoothed {dtype}": Case("resize-mode", "rtx", resize('mode = "linear", antialias = 1', "float[4] s = {1, 1, 0.6, 0.5}", dtype), 18)
        for dtype in ("int32", "uint8")
    },
    "free pad": Case("pad-mode", "8.0", pad('<mode = "edge">', "0, 0, 1, 2, 0, 0, 3, 1", shape="2,3,H,W")),
    "live if": Case("if-computed", "7.2", branch("N,5", RELU, "(float[?,?] q) { q = Neg(a) }"), 11),
    "live if shapes": Case("if-shapes", "8.6", branch("N,5", SQUEEZED, RELU)),
    "live branch": Case("missing-operator", "8.6", branch("N,5", RELU, "(float[?,?] q) { q = my.Unknown(a) }")),
    "live trips": Case("loop-grows", "8.6", loop("trips, go", APPEND, "float[M] s", "float[K] t", ", int64 trips")),
    "live while": Case("loop-length", "8.6", WHILE.replace("d = Less(l, end)", "m = ReduceMax<keepdims = 0>(t)  n = Cast<to = 6>(m)  d = Less(n, end)").replace("t = Add(s, a)  r", "r").replace("l = Add", "t = Add(s, a)  l = Add")),
    "unclear end": Case("loop-inputs", "8.6", loop("n, ", "d = Not(c)  t = Add(s, a)")),
    "non-zero": Case("missing-operator", "8.4", "(float[3,5] a) => (int64[2,?] y) { y = NonZero(a) }"),
    "float mod": Case("missing-operator", "8.4", binary("Mod", "float", attrs="<fmod = 1>")),
    "later meaning": Case("opset", "8.6", "(float[1,1,2,2] a) => (float[1,1,1,1] y) { y = MaxPool<kernel_shape = [1, 1], strides = [2, 2], ceil_mode = 1>(a) }", 22),
    "plugin": Case("plugin-on-rtx", "rtx", unary("my.EfficientNMS_TRT")),
    "free wrapping pad": Case("opset", "8.6", pad('<mode = "wrap">', "0, 0, 1, 2, 0, 0, 3, 1", shape="2,3,H,W"), 19),
}  # fmt: skip

# Near each rule's pattern, and accepted by every release.
SOUND = {
    "equal": binary("Equal", "int32", "bool"),
    "greater": binary("Greater", "float", "bool"),
    "and": binary("And", "bool"),
    "where": "(bool[3,5] a, float[5] b, float[3,1] c) => (float[3,5] y) { y = Where(a, b, c) }",
    "power": power("float", "float e = {2}"),
    "relu": unary("Relu"),
    "top": "(float[3,7] a) => (float[3,4] y) <int64[1] k = {4}> { y, i = TopK(a, k) }",
    "resize": resize(mode("asymmetric")),
    "pad": pad("", "0, 0, 1, 2, 0, 0, 3, 1"),
    "slice": "(float[3,5] a) => (float[2,5] y) <int64[2] s = {1, 0}, int64[2] e = {2147483647, 5}> { y = Slice(a, s, e) }",
    "loop": loop("n, go", "d = Identity(c)  t = Add(s, a)"),
}
