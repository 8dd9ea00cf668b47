"""Random models of the kinds that exporters write, and that ONNX's node tests barely cover."""

import numpy as np
from onnx.helper import make_node
from variants import finished

FAMILIES = []
_CELLS = {"LSTM": (4, ["Sigmoid", "Tanh", "Tanh"]), "GRU": (3, ["Sigmoid", "Tanh"]), "RNN": (1, ["Tanh"])}


def family(make):
    FAMILIES.append(make)
    return make


def numbers(rng, *shape, dtype="float32"):
    drawn = np.random.default_rng(rng.getrandbits(32)).normal(0, 1, shape)
    return np.asarray(drawn if np.dtype(dtype).kind == "f" else abs(drawn) * 20, dtype)


def some(rng, **choices):
    """Each attribute, one time in three."""
    return {name: value for name, value in choices.items() if rng.random() < 1 / 3}


def mostly_stored(rng, arrays):
    return {name for name in arrays if name != "x" and rng.random() < 0.85}


def _window(rng, rank):
    steps = {name: [rng.randint(1, 2) for _ in range(rank)] for name in ("strides", "dilations")}
    padding = rng.choice([{}, {"pads": [rng.randint(0, 1) for _ in range(2 * rank)]}, {"auto_pad": "SAME_UPPER"}])
    return {"kernel_shape": [rng.randint(2, 3) for _ in range(rank)], **some(rng, **steps), **padding}


@family
def convolution(rng):
    rank, groups, op = rng.choice((1, 2, 2, 3)), rng.choice((1, 1, 2)), rng.choice(("Conv", "ConvTranspose"))
    window, dtype = _window(rng, rank), rng.choice(("float32", "float32", "float16"))
    kernel = numbers(rng, 4, 4 // groups, *window["kernel_shape"], dtype=dtype)
    arrays = {"x": numbers(rng, 2, 4, *(7, 6, 5)[:rank], dtype=dtype), "w": kernel}
    arrays |= some(rng, b=numbers(rng, 4, dtype=dtype))
    nodes = [make_node(op, list(arrays), ["y"], group=groups, **window)]
    return finished(nodes, arrays, mostly_stored(rng, arrays), rng.choice((11, 13, 17)), rng.choice((0, 1)))


@family
def pooling(rng):
    rank, op = rng.choice((1, 2, 2, 3)), rng.choice(("MaxPool", "MaxPool", "AveragePool", "LpPool"))
    outputs = ["y", "i"] if op == "MaxPool" and rng.random() < 0.5 else ["y"]
    nodes = [make_node(op, ["x"], outputs, **_window(rng, rank), **some(rng, ceil_mode=1))]
    arrays = {"x": numbers(rng, 2, 3, *(7, 6, 5)[:rank])}
    return finished(nodes, arrays, (), rng.choice((11, 13, 17, 19)), rng.choice((0, 0, 1, 8)))


@family
def recurrent(rng):
    op = rng.choice(list(_CELLS))
    gates, usual = _CELLS[op]
    direction = rng.choice(("forward", "reverse", "bidirectional", "bidirectional"))
    count = 1 + (direction == "bidirectional")
    arrays = {
        "x": numbers(rng, 5, 2, 3),
        "w": numbers(rng, count, 4 * gates, 3),
        "r": numbers(rng, count, 4 * gates, 4),
    }
    arrays |= some(rng, b=numbers(rng, count, 8 * gates), n=np.int32([5, 3]), h=numbers(rng, count, 2, 4))
    hard = ["HardSigmoid", *usual[1:]]
    gating = rng.choice(
        [
            {},
            {"activations": hard * count},
            {"activations": hard * count, "activation_alpha": [0.25] * count, "activation_beta": [0.5] * count},
            {"activations": usual + hard * (count - 1)},
        ]
    )
    inputs = [name if name in arrays else "" for name in "xwrbnh"]
    outputs = rng.choice([["y"], ["y", "last"], ["", "last"]])
    node = make_node(op, inputs, outputs, hidden_size=4, direction=direction, **gating, **some(rng, clip=3.0))
    # ONNX's evaluator has few of these forms.
    return finished([node], arrays, mostly_stored(rng, arrays), rng.choice((11, 13, 17)), rng.choice((0, 1)), run=False)


@family
def quantized(rng):
    def zero_point(shape):
        dtype, value = rng.choice(
            [("int8", 0), ("int8", 0), ("int8", -7), ("uint8", 0), ("uint8", 128), ("uint8", 100)]
        )
        return np.full(shape, value, dtype)

    def pair(op, source, result, scale, zero, **attributes):
        return make_node(op, [source, scale, *[zero] * (zero in arrays)], [result], **attributes)

    channels = rng.choice([(), (), (4,)])
    arrays = {"x": numbers(rng, 2, 3, 6, 5), "s": np.array(0.02, "f"), "z": zero_point(())}
    arrays |= {"ws": np.full(channels, 0.01, "f"), "wz": zero_point(channels)}
    if rng.random() < 0.1:
        del arrays["z"]
    axis = {"axis": 0} if channels else {}
    nodes = [pair("QuantizeLinear", "x", "q", "s", "z"), pair("DequantizeLinear", "q", "d", "s", "z")]
    if rng.random() < 0.5:
        arrays["wq"] = numbers(rng, 4, 3, 3, 2, dtype=arrays["wz"].dtype)
    else:
        arrays["w"] = numbers(rng, 4, 3, 3, 2)
        nodes.append(pair("QuantizeLinear", "w", "wq", "ws", "wz", **axis))
    nodes.append(pair("DequantizeLinear", "wq", "wf", "ws", "wz", **axis))
    if has_bias := rng.random() < 0.3:
        arrays |= {"b": numbers(rng, 4, dtype="int32"), "bs": np.full(channels, 2e-4, "f")}
        arrays |= some(rng, bz=np.zeros(channels, "int32"))
        nodes.append(pair("DequantizeLinear", "b", "bf", "bs", "bz", **axis))
    stated = rng.choice([{}, {"kernel_shape": [3, 2]}])
    nodes.append(make_node("Conv", ["d", "wf", *["bf"] * has_bias], ["y"], **stated))
    return finished(nodes, arrays, set(arrays) - {"x"}, rng.choice((13, 13, 17, 19, 21)), rng.choice((0, 1)), run=False)


@family
def resizing(rng):
    rank, mode = rng.choice((3, 4, 4, 4, 5)), rng.choice(("nearest", "linear", "linear", "cubic"))
    shape, first = (2, 3, 5, 4, 6)[:rank], rng.choice((1, 2, 2, 2))
    scales = np.float32([2 if first <= axis < rank - (first == 1) else 1 for axis in range(rank)])
    arrays = {"x": numbers(rng, *shape), "roi": np.float32([])}
    arrays |= rng.choice([{"scales": scales}, {"scales": np.float32([]), "sizes": np.int64(scales * shape)}])
    transform = rng.choice(("asymmetric", "align_corners", "half_pixel", "pytorch_half_pixel"))
    node = make_node("Resize", list(arrays), ["y"], mode=mode, coordinate_transformation_mode=transform)
    stored = mostly_stored(rng, arrays) | {name for name, array in arrays.items() if not array.size}
    return finished([node], arrays, stored, rng.choice((11, 13, 18)), rng.choice((0, 1, 8)), run=False)
