"""Ten times the nodes, and ten times the weights, on a chain of blocks that each swap the halves of a convolution."""

import tempfile
from pathlib import Path

import numpy as np
from processes import header, memory, row, uffmig

from uffmig.core.files import atomic
from uffmig.formats.schema.graphdef_pb2 import GraphDef
from uffmig.formats.uff_editor import Editor, new_file
from uffmig.frontend.maps.nodes import create_node

# Blocks and channels. A block has 8 nodes.
MANY_NODES = (6250, 8)
SIZES = {
    "5,000 to 50,000 nodes": [(625, 8), MANY_NODES],
    "100 MB to 1 GB": [(10, 528), (10, 1670)],
}
PLUGIN_MAP = """
import graphsurgeon as gs

def preprocess(graph):
    splits = graph.find_nodes_by_op("Split")
    graph.collapse_namespaces({node.name: gs.create_plugin_node(node.name, op="Split_TRT") for node in splits})
"""


def measure(folder):
    header("Growth", "Command", "Small", "Large", "Ratio", "Peak memory, large (target)")
    for growth, sizes in SIZES.items():
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            small, large = (_costs(folder, Path(scratch), *size) for size in sizes)
        for command, (source, cost) in large.items():
            before = small[command][1].seconds
            times = f"{before:.1f} s", f"{cost.seconds:.1f} s", f"{cost.seconds / before:.1f}"
            row(growth, command, *times, memory(cost, source))


def many_nodes(folder):
    frozen = chain(folder, *MANY_NODES, ".pb")
    cost = uffmig("convert", frozen, "-o", frozen.with_suffix(".onnx"), runs=3)
    header("`convert`", "Time", "Peak memory")
    row("50,000 nodes", f"{cost.seconds:.1f} s", f"{cost.megabytes:.0f} MB")


def chain(folder, blocks, channels, suffix):
    path = folder / f"chain-{blocks}x{channels}{suffix}"
    if not path.exists():
        make = {".pb": _frozen_graph, ".uff": _uff_with_ports}[suffix]
        with atomic(path) as partial:
            partial.write_bytes(make(_blocks(blocks, channels), channels).SerializeToString())
    return path


def _costs(folder, scratch, blocks, channels):
    frozen, uff = (chain(folder, blocks, channels, suffix) for suffix in (".pb", ".uff"))
    plugin_map = scratch / "config.py"
    plugin_map.write_text(PLUGIN_MAP)
    onnx = scratch / "model.onnx"
    commands = {
        "`convert`": ["convert", frozen, "-o", onnx],
        "`convert -p`, to UFF": ["convert", frozen, "-p", plugin_map, "--bind", "slices", "-o", scratch / "model.uff"],
        "`fix`, UFF": ["fix", uff, "-o", scratch / "model.uff"],
        "`fix --target 8.2`, ONNX": ["fix", onnx, "--target", "8.2", "-o", scratch / "fixed.onnx"],
    }
    return {label: (frozen if words[1] == onnx else words[1], uffmig(*words)) for label, words in commands.items()}


def _blocks(count, channels):
    """Each block's name, input, kernel and bias."""
    rng = np.random.default_rng(0)
    for at in range(count):
        kernel = rng.standard_normal((3, 3, channels, channels), np.float32) * (2 / 9 / channels) ** 0.5
        yield f"b{at}", f"b{at - 1}" if at else "image", kernel, rng.standard_normal(channels, np.float32)


def _frozen_graph(blocks, channels):
    graph = GraphDef(node=[create_node("image", "Placeholder", dtype=np.float32, shape=[None, 8, 8, channels])])

    def add(name, op, *inputs, **attributes):
        graph.node.append(create_node(name, op, inputs=inputs, **attributes))
        return name

    for name, x, kernel, bias in blocks:
        kernel, bias = add(f"{name}/kernel", "Const", value=kernel), add(f"{name}/bias", "Const", value=bias)
        x = add(f"{name}/conv", "Conv2D", x, kernel, strides=[1] * 4, padding="SAME")
        x = add(f"{name}/relu", "Relu", add(f"{name}/add", "BiasAdd", x, bias))
        axis = add(f"{name}/axis", "Const", value=np.array(3, np.int32))
        split = add(f"{name}/split", "Split", axis, x, num_split=2)
        add(name, "ConcatV2", f"{split}:1", split, axis)
    return graph


def _uff_with_ports(blocks, channels):
    """As a patched converter writes it, with `split:1` inputs that the parser cannot read."""
    file = Editor(new_file())
    file.add("image", "Input", [], {"shape": [-1, 8, 8, channels], "dtype": np.dtype("float32")})
    window = {"inputs_orders": file.orders("N+C", "+CK"), "strides": [1, 1], "implicit_padding": "same"}
    for name, x, kernel, bias in blocks:
        x = file.add(f"{name}/conv", "Conv", [x, file.constant(f"{name}/kernel", kernel)], window)
        x = file.add(f"{name}/add", "Binary", [x, file.constant(f"{name}/bias", bias)], {"func": "add"})
        x = file.add(f"{name}/relu", "Activation", [x], {"func": "relu"})
        split = file.add(f"{name}/split", "_Split", [file.ints(f"{name}/axis", 3), x], {"num_split": 2})
        file.add(name, "Concat", [f"{split}:1", split], {"axis": 3})
    file.add("MarkOutput_0", "MarkOutput", [name])
    return file.whole()
