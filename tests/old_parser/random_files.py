"""Seeded UFF files that are valid by TensorFlow's rules, each with what it computes in plain NumPy.

They are written as NVIDIA's converter would, with no regard for the parser: many are refused or misread.
The generator is NumPy's frozen one, since what the real parser said of each seed is stored.
"""

import math
from dataclasses import dataclass

import numpy as np

from tests.support.uff_files import UffFile

BATCH = 2


@dataclass
class Known:
    name: str
    value: np.ndarray

    @property
    def item(self):
        return self.value.shape[1:]


def slide(x, size, strides, rates, padding, fill=0.0):
    """The windows of an NHWC array, as N, H, W, C, h, w. `padding` is "same", or the zeros on both sides."""
    reach = [(k - 1) * rate + 1 for k, rate in zip(size, rates, strict=True)]
    rows = [(amount, amount) for amount in padding] if padding != "same" else []
    for axis in range(2 - len(rows)):
        total = max((-(-x.shape[axis + 1] // strides[axis]) - 1) * strides[axis] + reach[axis] - x.shape[axis + 1], 0)
        rows.append((total // 2, total - total // 2))
    x = np.pad(x, [(0, 0), *rows, (0, 0)], constant_values=fill if padding == "same" else 0)
    windows = np.lib.stride_tricks.sliding_window_view(x, reach, (1, 2))
    return windows[:, :: strides[0], :: strides[1], :, :: rates[0], :: rates[1]]


class RandomFile:
    """`prefix` starts every name, so that several graphs can share one file."""

    def __init__(self, seed, file=None, prefix=""):
        self.rng, self.file, self.prefix = np.random.RandomState(seed), file or UffFile(), prefix
        self.count, self.layout = 0, self.pick(["N+C"] * 4 + ["NC+"])
        item = self.pick([self.sizes(3)] * 6 + [self.sizes(2), self.sizes(1)])
        self.input = Known(self.file.input(f"{prefix}x", [-1, *item]), self.noise(BATCH, *item))
        self.known = [self.input]
        if len(item) == 3 and (self.layout == "NC+" or self.rng.random() < 0.7):
            self.known = [self.conv(self.input)]
        wanted = len(self.known) + self.rng.randint(1, 7)
        while len(self.known) < wanted:
            x = self.known[-1] if self.rng.random() < 0.75 else self.pick(self.known)
            made = getattr(self, self.pick(self.choices(x)))(x)
            if made is not None:
                self.known.append(made)
        read = {name for node in self.file.meta.graphs[0].nodes for name in node.inputs}
        self.outputs = [
            x for x in self.known if x is not self.input and (x.name not in read or self.rng.random() < 0.1)
        ]

    @property
    def is_image(self):
        """Whether the input is channels-last. Those that are not go into a convolution first."""
        return len(self.input.item) == 3 and self.layout == "N+C"

    @property
    def has_plain_outputs(self):
        """The parser makes up names where two outputs are one tensor, and a gather can leave its range."""
        operations = [node.operation for node in self.file.meta.graphs[0].nodes]
        return "GatherV2" not in operations and (
            len(self.outputs) == 1 or {"Flatten", "Squeeze", "Pad"}.isdisjoint(operations)
        )

    def save(self, path):
        return self.file.save(path, *(x.name for x in self.outputs))

    def choices(self, x):
        if x.value.dtype.kind == "i":
            return ["look_up", "reshape"]
        if x.value.size > 4000:
            return ["reduce", "cut"]
        anywhere = "function constant both softmax reduce search reshape flatten expand squeeze transpose"
        anywhere += " concat cut pad gather stack constant both concat transpose reshape"
        special = {3: "conv conv depthwise deconv pool pool batch_norm lrn", 1: "dense dense dense"}
        return f"{anywhere} {special.get(len(x.item), '')}".split()

    def pick(self, options):
        return options[self.rng.randint(len(options))]

    def sizes(self, count):
        """Unequal as a rule, since equal ones hide a wrong axis from a shape, and so are worth a try too."""
        sizes = self.rng.choice([2, 3, 4, 5, 6, 7], count, replace=self.rng.random() < 0.2)
        return tuple(1 if self.rng.random() < 0.08 else int(size) for size in sizes)

    def noise(self, *shape):
        return self.rng.standard_normal(shape).astype(np.float32)

    def axis(self, x):
        """Never the batch. Returns it as stated, and counted from 0."""
        axis = int(self.rng.randint(1, x.value.ndim))
        return (axis - x.value.ndim if self.rng.random() < 0.15 else axis), axis

    def const(self, values, dtype=None):
        self.count += 1
        return self.file.const(f"{self.prefix}c{self.count}", values, dtype)

    def node(self, operation, value, *inputs, **fields):
        self.count += 1
        names = [
            x.name if isinstance(x, Known) else self.const(x, np.int32 if type(x) is list else None) for x in inputs
        ]
        value = np.asarray(value, np.float32 if value.dtype.kind == "f" else np.int32)
        return Known(self.file.node(f"{self.prefix}{operation}{self.count}", operation, *names, **fields), value)

    def function(self, x):
        operation, func, compute = self.pick(
            [
                ("Activation", "relu", lambda v: np.maximum(v, 0)),
                ("Activation", "tanh", np.tanh),
                ("Unary", "neg", np.negative),
                ("Unary", "sin", np.sin),
                ("Identity", None, np.copy),
            ]
        )
        return self.node(operation, compute(x.value), x, **({"func": func} if func else {}))

    def binary(self, left, right):
        funcs = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
        func = self.pick(["add", "mul", *funcs])
        left, right = (left, right) if self.rng.random() < 0.75 else (right, left)
        values = [side.value if isinstance(side, Known) else side for side in (left, right)]
        return self.node("Binary", funcs[func](*values), left, right, func=func)

    def constant(self, x):
        some = [size if self.rng.random() < 0.5 else 1 for size in x.item]
        return self.binary(x, self.noise(*self.pick([(), x.item[-1:], x.item[-1:], x.item, some])))

    def both(self, x):
        def fits(other):
            pairs = zip(x.item, other.item, strict=False)
            return other.value.ndim == x.value.ndim and all(a == b or 1 in (a, b) for a, b in pairs)

        return self.binary(x, self.pick([y for y in self.known if y.value.dtype.kind == "f" and fits(y)]))

    def softmax(self, x):
        powers = np.exp(x.value - x.value.max(-1, keepdims=True))
        return self.node("Softmax", powers / powers.sum(-1, keepdims=True), x, axis=0, orders="N+C")

    def reduce(self, x):
        stated, axes = zip(
            *{axis: (as_stated, axis) for as_stated, axis in (self.axis(x), self.axis(x))}.values(), strict=True
        )
        func, keep = self.pick(["sum", "mean", "max"]), len(axes) == len(x.item) or bool(self.rng.random() < 0.5)
        value = getattr(np, func)(x.value, axes, keepdims=keep)
        return self.node("Reduce", value, x, func=func, axes=list(stated), keepdims=keep)

    def search(self, x):
        stated, axis = self.axis(x)
        ranked = np.sort(x.value, axis)
        is_clear = x.value.shape[axis] > 1 and np.diff(ranked, axis=axis).min() > 1e-4
        is_clear = is_clear and len(np.unique(x.value)) == x.value.size  # along any axis that the parser may take
        return self.node("ArgMax", x.value.argmax(axis), x, axis=stated) if is_clear and len(x.item) > 1 else None

    def reshape(self, x):
        count = math.prod(x.item)
        item = []
        for _ in range(self.pick([0, 1, 2, 2, 2, 3])):
            item.append(self.pick([size for size in range(1, 9) if count // math.prod(item) % size == 0]))
        item.append(count // math.prod(item))
        return self.node("Reshape", x.value.reshape(-1, *item), x, [-1, *item])

    def flatten(self, x):
        return self.node("Flatten", x.value.reshape(BATCH, -1), x)

    def expand(self, x):
        axis = self.pick([*range(1, x.value.ndim + 1), -1])
        return self.node("ExpandDims", np.expand_dims(x.value, axis), x, axis=axis) if len(x.item) < 4 else None

    def squeeze(self, x):
        axes = [axis for axis, size in enumerate(x.item, 1) if size == 1][: len(x.item) - 1]
        return self.node("Squeeze", x.value.squeeze(tuple(axes)), x, axes=axes) if axes else None

    def transpose(self, x):
        order = [0, *(int(axis) + 1 for axis in self.rng.permutation(len(x.item)))]
        return self.node("Transpose", x.value.transpose(order), x, permutation=order)

    def concat(self, x):
        stated, axis = self.axis(x)
        rest = np.delete(x.value.shape, axis).tolist()
        others = [y for y in self.known if y.value.ndim == x.value.ndim and y.value.dtype == x.value.dtype]
        others = [y for y in others if np.delete(y.value.shape, axis).tolist() == rest]
        parts = [x, self.pick(others)][:: self.pick([1, -1])]
        return self.node("Concat", np.concatenate([y.value for y in parts], axis), *parts, axis=stated)

    def stack(self, x):
        stated, axis = self.axis(x)
        is_rare = len(x.item) < 4 and stated > 0 and self.rng.random() < 0.3
        return self.node("Stack", np.stack([x.value] * 2, axis), x, x, axis=axis) if is_rare else None

    def cut(self, x):
        _, axis = self.axis(x)
        size = x.value.shape[axis]
        begin = int(self.rng.randint(size))
        end, stride = int(self.rng.randint(begin, size)) + 1, self.pick([1, 1, 1, 2])
        if self.rng.random() < 0.1:
            begin, end, stride = size - 1, 0, -1 if size > 1 else 1
        begin -= size * (self.rng.random() < 0.1)
        shrinks = len(x.item) > 1 and stride == 1 and self.rng.random() < 0.1
        value = x.value[(slice(None),) * axis + (begin if shrinks else slice(begin, end, stride),)]
        vectors = [
            [bound if at == axis else rest for at in range(x.value.ndim)]
            for bound, rest in ((begin, 0), (end, 0), (stride, 1))
        ]
        whole = 2**x.value.ndim - 1 - 2**axis
        masks = {"begin_mask": whole, "end_mask": whole, "shrink_axis_mask": int(shrinks) << axis}
        return self.node("StridedSlice", value, x, *vectors, **masks) if value.size else None

    def pad(self, x):
        axes = {self.axis(x)[1] for _ in range(2)}
        rows = [self.rng.randint(3, size=2).tolist() if axis in axes else [0, 0] for axis in range(x.value.ndim)]
        return self.node("Pad", np.pad(x.value, rows), x, rows)

    def gather(self, x):
        _, axis = self.axis(x)
        chosen = self.rng.randint(min(x.item), size=self.pick([2, 3])).tolist()  # in range on any axis
        return self.node("GatherV2", x.value.take(chosen, axis), x, chosen, axis=axis, **_GATHER_TYPES)

    def look_up(self, x):
        table = self.noise(4000, 2)  # longer than any axis
        return self.node("GatherV2", table[x.value], table, x, axis=0, **_GATHER_TYPES) if len(x.item) < 4 else None

    def dense(self, x):
        matrix = self.noise(x.item[0], *self.sizes(1)) / np.float32(x.item[0] ** 0.5)
        return self.node("FullyConnected", x.value @ matrix, x, matrix, orders="NC_CK")

    def as_nhwc(self, x):
        return x.value if self.layout == "N+C" else x.value.transpose(0, 2, 3, 1)

    def windowed(self, operation, value, *inputs, weights="", **fields):
        value = value if self.layout == "N+C" else value.transpose(0, 3, 1, 2)
        return self.node(operation, value, *inputs, orders=self.layout + weights, **fields)

    def window(self, maps):
        """The size, the strides and the padding, and those as fields."""
        size = [min(self.pick([1, 2, 3]), limit) for limit in maps.shape[1:3]]
        strides, padding = (
            [self.pick([1, 1, 2]) for _ in size],
            self.pick(["same", "same", [0, 0], [k // 2 for k in size]]),
        )
        return (
            size,
            strides,
            padding,
            {"strides": strides, "implicit_padding" if padding == "same" else "padding": padding},
        )

    def conv(self, x):
        maps = self.as_nhwc(x)
        size, strides, padding, fields = self.window(maps)
        rates = [2, 1] if padding == "same" and strides == [1, 1] and self.rng.random() < 0.3 else [1, 1]
        kernel = self.noise(*size, maps.shape[3], *self.sizes(1)) / np.float32(3)
        value = np.einsum("nhwcij,ijck->nhwk", slide(maps, size, strides, rates, padding), kernel)
        return self.windowed("Conv", value, x, kernel, weights="_+CK", dilation=rates, **fields)

    def depthwise(self, x):
        maps = self.as_nhwc(x)
        size, strides, padding, fields = self.window(maps)
        kernel = self.noise(*size, maps.shape[3], self.pick([1, 1, 2]))
        value = np.einsum("nhwcij,ijcm->nhwcm", slide(maps, size, strides, [1, 1], padding), kernel)
        value = value.reshape(*value.shape[:3], -1)
        return self.windowed("Conv", value, x, kernel, weights="_+CK", number_groups=maps.shape[3], **fields)

    def deconv(self, x):
        maps, size, is_same = self.as_nhwc(x), [self.pick([1, 2, 3, 4]) for _ in range(2)], self.rng.random() < 0.6
        kernel = self.noise(*size, *self.sizes(1), maps.shape[3]) / np.float32(3)
        full = np.zeros((BATCH, 2 * maps.shape[1] + size[0], 2 * maps.shape[2] + size[1], kernel.shape[2]))
        for row, column in np.ndindex(*size):
            full[:, row::2, column::2][:, : maps.shape[1], : maps.shape[2]] += maps @ kernel[row, column].T
        for axis, reach in enumerate(size, 1):
            whole = 2 * maps.shape[axis] - 2 + reach
            wanted = 2 * maps.shape[axis] - self.pick([0, 0, 1]) if is_same else whole + self.pick([0, 1])
            start = max(whole - wanted, 0) // 2 if is_same else 0
            full = full.take(range(start, start + wanted), axis)
        shape = [-1, *(full.shape[1:] if self.layout == "N+C" else (full.shape[3], *full.shape[1:3]))]
        fields = {"implicit_padding": "same"} if is_same else {}
        return self.windowed("ConvTranspose", full, x, kernel, shape, weights="_+KC", strides=[2, 2], **fields)

    def pool(self, x):
        maps, func = self.as_nhwc(x), self.pick(["max", "avg"])
        size, strides, padding, fields = self.window(maps)
        windows = slide(maps, size, strides, [1, 1], padding, fill=np.nan)
        value = (np.nanmax if func == "max" else np.nanmean)(windows, (4, 5))
        return self.windowed("Pool", value, x, func=func, kernel=size, **fields)

    def batch_norm(self, x):
        maps = self.as_nhwc(x)
        gamma, beta, mean, spread = (self.noise(maps.shape[3]) for _ in range(4))
        variance = spread**2 + np.float32(0.5)
        value = (maps - mean) / np.sqrt(variance + 0.01) * gamma + beta
        return self.windowed("BatchNorm", value, x, gamma, beta, mean, variance, epsilon=0.01)

    def lrn(self, x):
        radius, channels = self.pick([1, 2, 3]), np.arange(x.item[-1])
        total = x.value**2 @ (abs(channels[:, None] - channels) <= radius)
        fields = {"window_size": radius, "alpha": 0.5, "beta": 0.75, "k": 2.0}
        return self.node("LRN", x.value / (2 + 0.5 * total) ** 0.75, x, orders="NC+", **fields)


_GATHER_TYPES = {"params_dtype": np.dtype("float32"), "indices_dtype": np.dtype("int32")}
