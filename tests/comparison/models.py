"""Small ONNX models, sound and spoiled. Nothing here needs TensorFlow."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

import uffmig
from tests.support.models import noise
from tests.support.samples import SPLIT


def save(path, nodes, inputs, outputs, **constants):
    """A node is (op, inputs, outputs, attributes), with names between spaces. `inputs` maps names to shapes."""
    made = [helper.make_node(op, reads.split(), makes.split(), **dict(*rest)) for op, reads, makes, *rest in nodes]
    graph = helper.make_graph(
        made,
        "test",
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in inputs.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs.split()],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    return path


def simple(path, *nodes, shape=("n", 3, 6, 4), outputs="y", **constants):
    return save(path, nodes, {"x": shape}, outputs, **constants)


def upsampler(path, mode, depth=12):
    """Residual blocks before and after a Resize."""
    nodes, constants, last = [], {"scales": np.float32([1, 1, 2, 2])}, "x"
    for at in range(depth):
        if at == 2 * depth // 3:
            nodes.append(("Resize", f"{last} roi scales", "grow", {"mode": mode}))
            last = "grow"
        constants[f"w{at}"] = noise(4, 4, 3, 3, seed=at) / 8
        nodes += [
            ("Conv", f"{last} w{at}", f"conv{at}", {"pads": [1] * 4}),
            ("Tanh", f"conv{at}", f"tanh{at}"),
            ("Add", f"tanh{at} {last}", last := f"sum{at}"),
        ]
    return simple(path, *nodes, shape=("n", 4, 10, 6), outputs=last, roi=np.float32([]), **constants)


def edited(source, path, edit):
    model = onnx.load(source)
    edit({node.output[0]: node for node in model.graph.node})
    onnx.save(model, path)
    return path


def split_models(folder):
    """The split sample, and a copy whose right half reads port 0, as it did after NVIDIA's converter."""

    def miswire(nodes):
        (reader,) = (node for node in nodes.values() if "split_1" in node.input)
        reader.input[0] = "split"

    good = uffmig.convert(SPLIT, folder / "good.onnx").path
    return good, edited(good, folder / "miswired.onnx", miswire)
