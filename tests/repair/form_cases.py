"""More models for the rules, on forms of ops that TensorRT has: quantized, recurrent, pooled, of odd types and ranks."""

# ruff: noqa: E501  (a model reads best on one line)

import math

import numpy as np

from tests.repair import cases
from tests.repair.cases import Case, binary, resize, unary


def constant(name, *shape, dtype="float"):
    drawn = np.random.default_rng([*name.encode(), *shape]).uniform(-1, 1, math.prod(shape))
    values = {"float": drawn.round(2), "uint8": (drawn * 120 + 128).astype(int)}.get(dtype, (drawn * 120).astype(int))
    return f"{dtype}[{','.join(map(str, shape))}] {name} = {{{', '.join(map(str, values))}}}"


def pair(zero, scale="float s = {0.03125}", attrs=""):
    z = ", z" if zero else ""
    return f"(float[2,3,5] a) => (float[2,3,5] y) <{scale}, {zero or 'float u = {0}'}> {{ q = QuantizeLinear{attrs}(a, s{z})  y = DequantizeLinear{attrs}(q, s{z}) }}"


def quantized_conv(bias="", more=""):
    return f"""(float[1,2,4,5] a) => (float[1,3,3,4] y) <float s = {{0.03125}}, int8 z = {{0}}, {constant("w", 3, 2, 2, 2, dtype="int8")}{more}> {{
        q = QuantizeLinear(a, s, z)  d = DequantizeLinear(q, s, z)  k = DequantizeLinear(w, s, z)  {bias}  y = Conv(d, k{", f" if bias else ""}) }}"""


def recurrent(op, attrs, directions=2, shape="5,2,3"):
    rows = {"LSTM": 16, "GRU": 12, "RNN": 4}[op]
    weights = f"{constant('w', directions, rows, 3)}, {constant('r', directions, rows, 4)}, {constant('b', directions, 2 * rows)}"
    way = "bidirectional" if directions == 2 else "forward"
    return f'(float[{shape}] a) => (float[?,?,?,?] y, float[?,?,?] h) <{weights}> {{ y, h = {op}<hidden_size = 4, direction = "{way}", {attrs}>(a, w, r, b) }}'


def batch_first(a):
    w, r, b = (np.random.default_rng([ord(n), *s]).uniform(-1, 1, s).round(2) for n, s in zip("wrb", [(1, 4, 3), (1, 4, 4), (1, 8)], strict=True))  # fmt: skip
    states = [np.zeros((len(a), 4))]
    for step in range(a.shape[1]):
        states.append(np.tanh(a[:, step] @ w[0].T + states[-1] @ r[0].T + b[0, :4] + b[0, 4:]))
    return np.stack(states[1:], 1)[:, :, None]


def pool(op, attrs, shape="2,3,7,6"):
    return f"(float[{shape}] a) => (float[?,?,?,?] y) {{ y = {op}<{attrs}>(a) }}"


def indexed(attrs, shape="2,3,7,6"):
    """After a Relu, many windows have several largest elements."""
    return f"(float[{shape}] a) => (float[?,?,?,?] y, int64[?,?,?,?] i) {{ r = Relu(a)  y, i = MaxPool<{attrs}>(r) }}"


def scatter(op, reduction):
    places = "int64[2,1] i = {3, 1}" if op == "ScatterND" else "int64[2,3] i = {3, 1, 0, 2, 1, 1}"
    return (
        f'(float[4,3] a, float[2,3] u) => (float[4,3] y) <{places}> {{ y = {op}<reduction = "{reduction}">(a, i, u) }}'
    )


def einsum(equation, result):
    return f'(float[2,3,4] a, float[2,4,4] b) => (float[{result}] y) {{ y = Einsum<equation = "{equation}">(a, b) }}'


HARD = 'activations = ["HardSigmoid", "Tanh", "Tanh", "HardSigmoid", "Tanh", "Tanh"]'
HALVES = "kernel_shape = [2, 2], strides = [2, 2]"
BYTES = "float s = {0.03125}, uint8 z = {100}, float t = {0.25}"

MENDED = cases.MENDED | {
    "asymmetric": Case("quantized-form", "8.6", pair("uint8 z = {100}")),
    "asymmetric int8": Case("quantized-form", "rtx", pair("int8 z = {-9}")),
    "asymmetric by channel": Case("quantized-form", "8.5", pair("uint8[3] z = {3, 100, 250}", "float[3] s = {0.5, 0.125, 0.25}", "<axis = 1>")),
    "centred bytes": Case("quantized-form", "8.5", pair("uint8 z = {128}")),
    "bytes by default": Case("quantized-form", "10.3", pair("")),
    "pairs on 7": Case("quantized-form", "7.2", pair("int8 z = {0}"), 11, accepted_by="8.0"),
    "int32 bias": Case("quantized-form", "rtx", quantized_conv("f = DequantizeLinear(b, s)", f", {constant('b', 3, dtype='int32')}")),
    "no zero point": Case(
        "zero-point", "8.6", f"(float[2,3] a) => (float[2,3] y) <float s = {{0.5}}, {constant('w', 2, 3, dtype='int8')}> {{ k = DequantizeLinear(w, s)  y = Mul(a, k) }}",
        accepted_by="10.0",
    ),
    "int8 convolution": Case("int8-convolution", "rtx", quantized_conv(), accepted_by="8.5"),
    "dynamic quantization": Case(
        "missing-operator", "8.6",
        f"""(float[3,5] a) => (float[3,4] y) <{constant("w", 5, 4, dtype="uint8")}, {constant("v", 4, dtype="uint8")}, float t = {{0.001}}> {{
        q, s, z = DynamicQuantizeLinear(a)  i = MatMulInteger(q, w, z, v)  f = Cast<to = 1>(i)  k = Mul(s, t)  y = Mul(f, k) }}""",
    ),
    "integer convolution": Case(
        "missing-operator", "rtx",
        f"(uint8[1,2,4,5] a) => (int32[1,3,5,6] y) <{constant('w', 3, 2, 2, 2, dtype='uint8')}, {BYTES}> {{ y = ConvInteger<pads = [1, 1, 1, 1]>(a, w, z, z) }}",
    ),
    "quantized operators": Case(
        "missing-operator", "8.5",
        f"""(float[1,2,4,5] a) => (float[1,3,2,2] y) <{constant("w", 3, 2, 2, 2, dtype="uint8")}, {constant("m", 3, 2, dtype="uint8")}, {constant("b", 3, dtype="int32")}, {BYTES}> {{
        q = QuantizeLinear(a, s, z)  c = QLinearConv(q, s, z, w, s, z, t, z, b)  p = MaxPool<kernel_shape = [2, 2]>(c)
        e = QLinearMatMul(p, t, z, m, s, z, t, z)  y = DequantizeLinear(e, t, z) }}""",
    ),
    "default alphas": Case("rnn-directions", "7.2", recurrent("LSTM", f"{HARD}, activation_alpha = [0.2, 0.2], activation_beta = [0.5, 0.5]"), 11, accepted_by="8.0"),
    "gru alphas": Case("rnn-directions", "rtx", recurrent("GRU", 'activations = ["HardSigmoid", "Tanh", "HardSigmoid", "Tanh"], activation_alpha = [0.3, 0.25], activation_beta = [0.5, 0.4]')),
    "two activations": Case("rnn-directions", "8.5", recurrent("RNN", 'activations = ["Tanh", "Sigmoid"]')),
    "batch first": Case("rnn-layout", "rtx", recurrent("RNN", "layout = 1", 1, "2,5,3").replace(", float[?,?,?] h", "").replace("y, h", "y"), 14, batch_first),
    "indices": Case("pool-form", "rtx", indexed(HALVES)),
    "indices of a free batch": Case("pool-form", "8.5", indexed("kernel_shape = [3, 2], strides = [2, 1], pads = [1, 0, 1, 1], ceil_mode = 1", "N,3,8,6")),
    "indices by column": Case("pool-form", "rtx", indexed(f'{HALVES}, storage_order = 1, auto_pad = "SAME_LOWER"')),
    "unpooling": Case("missing-operator", "8.2", f"(float[N,3,4,6] a) => (float[N,3,4,6] y) {{ p, i = MaxPool<{HALVES}>(a)  y = MaxUnpool<{HALVES}>(p, i) }}"),
    "dilated pool": Case("pool-form", "rtx", pool("MaxPool", "kernel_shape = [2, 3], dilations = [3, 2], pads = [1, 1, 0, 2]")),
    "dilated average": Case("pool-form", "rtx", pool("AveragePool", "kernel_shape = [2, 3], dilations = [3, 2], pads = [1, 1, 0, 2]"), 19),
    "cubes": Case("pool-form", "8.5", pool("LpPool", f"{HALVES}, p = 3")),
    "scalar": Case("reduce-scalar", "10.11", "(float[2,3] a) => (float y) { s = ReduceSum<keepdims = 0>(a)  y = ReduceL1<keepdims = 0>(s) }"),
    "no axes": Case("reduce-no-axes", "8.6", unary("ReduceSum<noop_with_empty_axes = 1>"), accepted_by="10.0"),
    "last of a vector": Case("unsupported-form", "rtx", "(float[9] a) => (int64[1] y) { r = Sign(a)  y = ArgMax<select_last_index = 1>(r) }"),
    "vector times batch": Case("unsupported-form", "rtx", "(float[4] a, float[2,4,3] b) => (float[2,3] y) { y = MatMul(a, b) }"),
    "causal mask": Case("trilu-rank", "8.5", "(float[N,3,4,5] a) => (float[N,3,4,5] y) <int64 k = {1}> { y = Trilu<upper = 0>(a, k) }", 14, accepted_by="8.6"),
    "part of a shape": Case("shape-range", "8.6", "(float[N,3,4] a) => (int64[2] y) { y = Shape<start = 1>(a) }", 15, accepted_by="10.0"),
    "ellipsis": Case("einsum-form", "10.11", einsum("...ij,...jk", "2,3,4"), accepted_by="10.12"),
    "capitals": Case("unsupported-form", "rtx", einsum("Bij,Bjk->Bki", "2,4,3")),
    "reduction none": Case("scatter-attribute", "10.1", scatter("ScatterND", "none"), 16, accepted_by="10.9"),
    "gathered bools": Case("operand-type", "8.4", "(bool[3,5] a) => (bool[2,5] y) <int64[2] i = {2, 0}> { y = Gather(a, i) }", accepted_by="8.5"),
    "split bools": Case("operand-type", "7.2", "(bool[4,5] a) => (bool[2,5] y, bool[2,5] z) { y, z = Split(a) }", 11, accepted_by="8.0"),
    "integer product": Case("operand-type", "rtx", "(int32[3,5] a, int32[5,2] b) => (int32[3,2] y) { y = MatMul(a, b) }"),
    "half bounds": Case(
        "operand-type", "8.4", "(float16[3,5] a) => (float16[3,5] y) <float16 l = {0}, float16 h = {15360}> { y = Clip(a, l, h) }",
        expected=lambda a: a.clip(0, 1), accepted_by="8.5",
    ),
    "sign of integers": Case("operand-type", "8.6", unary("Sign", "int32"), accepted_by="10.0"),
    "bytes to integers": Case("uint8-inside", "8.5", unary("Cast<to = 6>", "uint8", "int32"), accepted_by="rtx"),
    "integers to bytes": Case("uint8-inside", "8.5", unary("Cast<to = 2>", "int32", "uint8"), accepted_by="rtx"),
    "renamed sampling": Case(
        "opset", "8.6", '(float[1,2,4,5] a, float[1,3,2,2] g) => (float[1,2,3,2] y) { y = GridSample<mode = "linear">(a, g) }', 20, accepted_by="10.0"
    ),
    "kernel shape": Case("kernel-shape", "8.5", "(float[1,4,8,8] a, float[4,1,3,2] k) => (float[1,4,6,7] y) { y = Conv<group = 4>(a, k) }", accepted_by="10.4"),
    "cropping pad": Case("pad-negative", "8.5", cases.pad("", "0, 0, -1, 2, 0, 0, 3, -2", 1.5), accepted_by="rtx"),
    "wrapping pad": Case("pad-mode", "8.6", cases.pad('<mode = "wrap">', "0, 0, 1, 2, 0, 0, 3, 1"), 19, accepted_by="10.0"),
    "scalar celu": Case("unsupported-form", "8.5", "(float a) => (float y) { y = Celu(a) }"),
    "plain int8": Case("int8-inside", "8.5", "(int8[3,5] a) => (int8[5,3] y) { y = Transpose(a) }", accepted_by="rtx"),
    "stored int8": Case("int8-inside", "rtx", "(int8[3,5] a) => (bool[3,5] y) <int8 k = {2}> { y = Greater(a, k) }"),
    "last state alone": Case(
        "blank-output", "8.5", recurrent("GRU", "linear_before_reset = 1").replace("float[?,?,?,?] y, ", "").replace("y, h =", '"", h =').replace("r, b)", "r, b, , s)").replace("] a)", "] a, float[2,2,4] s)"),
        accepted_by="rtx",
    ),
    "counter": Case("loop-counter", "8.5", cases.loop("n, go", "d = Identity(c)  f = Cast<to = 1>(i)  t = Add(s, f)"), accepted_by="8.6"),
    "mean by input": Case("opset", "8.6", "(float[3,5] a) => (float[3,1] y) <int64[1] x = {1}> { y = ReduceMean(a, x) }", 18, accepted_by="10.0"),
    "half and float": Case("mixed-types", "rtx", binary("Add", "float", other="float16"), expected=np.add, accepted_by="8.6"),
    "normalized kernel": Case(
        "computed-parameter", "8.2",
        f"(float[1,40,3,4] a) => (float[1,30,3,4] y) <{constant('v', 30, 40, 1, 1)}> {{ n = ReduceL1<axes = [1]>(v)  w = Div(v, n)  y = Conv(a, w) }}",
        accepted_by="8.5",
    ),
    "computed bias": Case(
        "computed-parameter", "8.4", f"(float[1,2,3,4] a, float[3] b) => (float[1,3,3,4] y) <{constant('w', 3, 2, 1, 1)}> {{ y = Conv(a, w, b) }}", accepted_by="8.5"
    ),
    "blended channels": Case("resize-mode", "rtx", resize('mode = "linear"', "float[5] s = {1, 2, 1, 1, 2}", shape="1,2,3,4,5").replace("?,?,?,?", "?,?,?,?,?"), expected=lambda a: doubled(doubled(a, 1), 4)),
}  # fmt: skip


def doubled(a, axis):
    size = a.shape[axis]
    return np.apply_along_axis(lambda row: np.interp(np.arange(2 * size) / 2 - 0.25, np.arange(size), row), axis, a)


DECLINED = cases.DECLINED | {
    "computed kernel": Case("computed-parameter", "jetpack-4.6.1", "(float[1,4,8,8] a, float[4,1,3,3] k) => (float[1,4,6,6] y) { y = Conv<group = 4>(a, k) }", 11),
    "misplaced alpha": Case("rnn-parameters", "8.6", recurrent("GRU", 'activations = ["Sigmoid", "LeakyRelu"], activation_alpha = [0.3]', 1)),
    "coupled gates": Case("unsupported-form", "rtx", recurrent("LSTM", "input_forget = 1")),
    "indices of free maps": Case("pool-form", "rtx", indexed(HALVES, "1,3,H,W")),
    "added elements": Case("scatter-reduction", "8.6", scatter("ScatterElements", "add"), 16),
    "added rows": Case("scatter-reduction", "10.3", scatter("ScatterND", "add"), 16),
    "diagonal": Case("einsum-form", "8.6", einsum("bij,bjj->bi", "2,3")),
    "training": Case("unsupported-form", "rtx", "(float[3,5] a) => (float[3,5] y) <float r = {0.5}, bool t = {1}> { y = Dropout(a, r, t) }"),
    "free squeeze": Case("free-size", "rtx", "(float[N,1,5] a) => (float[?,5] y) { y = Squeeze(a) }"),
    "live scales": Case("shape-input", "8.6", "(float[1,2,3,4] a, float[4] s) => (float[?,?,?,?] y) { y = Resize(a, , s) }"),
    "live axes": Case("computed-parameter", "rtx", "(float[3,5] a, int64[1] x) => (float[?,?,?] y) { y = Unsqueeze(a, x) }"),
    "integers and floats": Case("mixed-types", "8.6", binary("Add", "float", other="int32")),
    "bfloat16": Case("unknown-type", "8.6", unary("Identity", "bfloat16")),
    "plugin too new": Case("plugin-missing", "jetpack-4.5", unary("my.EfficientNMS_TRT")),
    "plugin removed": Case("plugin-missing", "11", unary("my.NMS_TRT")),
    "static plugin": Case("plugin-free-size", "8.5", unary("my.ResizeNearest_TRT").replace("3,5", "N,5")),
    "volume": Case("unsupported-form", "8.5", "(float[1,1,2,3,4] a, float[1,2,2,2,3] g) => (float[1,1,2,2,2] y) { y = GridSample(a, g) }", 16),
    "plain plugin": Case("plugin-interface", "8.5", unary("my.LReLU_TRT")),
}  # fmt: skip
