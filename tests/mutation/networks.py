"""Sound networks with seeded weights. Each is made for one range of inputs, which the judge is not told."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import uffmig
from tests.comparison.models import save
from tests.detectors.files import published_ssd
from tests.support.models import run_onnx


@dataclass(frozen=True)
class Network:
    path: Path
    span: tuple[float, float]
    parts: tuple[slice, ...] = (slice(None),)  # of the last axis, each with a unit of its own
    uff: Path | None = None  # of one that ends in NMS_TRT


class Layers:
    def __init__(self, seed):
        self.nodes, self.constants, self.rng = [], {}, np.random.default_rng(seed)

    def op(self, op, *inputs, outputs=1, **attributes):
        name = f"{op.lower()}{len(self.nodes)}"
        reads = [each if isinstance(each, str) else f"{name}_in{at}" for at, each in enumerate(inputs)]
        self.constants |= {read: each for read, each in zip(reads, inputs, strict=True) if read is not each}
        makes = [f"{name}_{port}" for port in range(outputs)]
        self.nodes.append((op, " ".join(reads), " ".join(makes), attributes))
        return makes if outputs > 1 else makes[0]

    def drawn(self, *shape, size=1.0):
        return np.float32(size * self.rng.standard_normal(shape))

    def conv(self, x, channels, filters, side=3, stride=1, gain=1.0):
        kernel = self.drawn(filters, channels, side, side, size=gain / side / channels**0.5)
        return self.op("Conv", x, kernel, self.drawn(filters, size=0.2), pads=[side // 2] * 4, strides=[stride] * 2)

    def norm(self, x, channels):
        """Variances from 0.002 to 1, as trained networks have them."""
        variance = np.float32(10 ** self.rng.uniform(-2.7, 0, channels))
        x = self.op("Mul", x, np.sqrt(variance)[:, None, None])
        scale, shift = 1.4 + self.drawn(channels, size=0.1), self.drawn(channels, size=0.2)
        return self.op("BatchNormalization", x, scale, shift, 0 * shift, variance, epsilon=1e-3)

    def relu6(self, x):
        return self.op("Clip", x, np.float32(0), np.float32(6))

    def saved(self, path, shape, output):
        return save(path, self.nodes, {"x": ("n", *shape)}, output, **self.constants)


def classifier(folder, seed):
    """It takes pixels as they are, and splits its channels as ShuffleNet does."""
    net = Layers(seed)
    x = net.relu6(net.norm(net.conv("x", 3, 8, stride=2, gain=1 / 64), 8))
    left, right = net.op("Split", x, outputs=2, axis=1)
    right = net.relu6(net.norm(net.conv(right, 4, 4), 4))
    x = net.op("AveragePool", net.op("Concat", left, right, axis=1), kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    x = net.op("ReduceMean", net.relu6(net.norm(net.conv(x, 8, 16), 16)), axes=[2, 3], keepdims=0)
    # Centred as training would leave them. Random logits hardly follow the input.
    pixels = np.float32(net.rng.uniform(0, 255, (16, 3, 5, 4))).repeat(4, 2).repeat(4, 3)
    (features,) = run_onnx(net.saved(folder / "features.onnx", (3, 20, 16), x), {"x": pixels})
    weights = net.drawn(10, 16, size=0.6)
    logits = net.op("Gemm", x, weights, -weights @ features.mean(0), transB=1)
    return Network(net.saved(folder / "classifier.onnx", (3, 20, 16), net.op("Softmax", logits, axis=1)), (0, 255))


def segmenter(folder, seed):
    net = Layers(seed)
    skip = net.op("Relu", net.norm(net.conv("x", 3, 6), 6))
    x = net.op("MaxPool", skip, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    x = net.conv(x, 6, 8)
    x = net.op("InstanceNormalization", x, 1 + net.drawn(8, size=0.1), net.drawn(8, size=0.2), epsilon=1e-3)
    x = net.op("ConvTranspose", net.op("Relu", x), net.drawn(8, 6, 2, 2, size=0.4), net.drawn(6), strides=[2, 2])
    x = net.op("LeakyRelu", net.conv(net.op("Concat", x, skip, axis=1), 12, 6), alpha=0.1)
    classes = net.op("Softmax", net.conv(x, 6, 5, side=1), axis=1)
    return Network(net.saved(folder / "segmenter.onnx", (3, 16, 12), classes), (-1, 1))


def yolo(folder, seed):
    """One output has the boxes in pixels, and the scores, most of which are low."""
    net = Layers(seed)
    x = net.op("LeakyRelu", net.norm(net.conv("x", 3, 8, stride=2, gain=2), 8), alpha=0.1)
    x = net.op("Add", x, net.op("LeakyRelu", net.norm(net.conv(x, 8, 8), 8), alpha=0.1))
    centres, sizes = net.op("Split", net.op("Sigmoid", net.conv(x, 8, 4, stride=2, gain=0.5)), outputs=2, axis=1)
    cells = np.float32(np.indices((4, 5))[::-1])
    centres = net.op("Mul", net.op("Add", centres, cells), np.float32(128))
    branch = net.op("LeakyRelu", net.norm(net.conv(x, 8, 6, stride=2), 6), alpha=0.1)
    scores = net.op("Sigmoid", net.op("Sub", net.conv(branch, 6, 3, side=1, gain=0.5), np.float32(2)))
    rows = net.op("Concat", centres, net.op("Mul", sizes, np.float32(300)), scores, axis=1)
    rows = net.op("Transpose", net.op("Reshape", rows, np.int64([0, 7, 20])), perm=[0, 2, 1])
    return Network(net.saved(folder / "yolo.onnx", (3, 16, 20), rows), (0, 1), (slice(0, 4), slice(4, 7)))


def ssd(folder, seed):
    """Its weights are fixed, so the seed moves its thresholds."""
    uff = published_ssd(folder / "ssd.uff", confidenceThreshold=0.6 + 0.01 * seed, nmsThreshold=0.3 + 0.02 * seed)
    return Network(uffmig.convert(uff, folder / "ssd.onnx").path, (-1, 1), uff=uff)


NETWORKS = (classifier, segmenter, yolo, ssd)
