"""Foreign ONNX models in its text syntax, and calibration caches as TensorRT writes them."""

import struct

import numpy as np
import onnx
import onnx_ir as ir
from onnx import numpy_helper

import uffmig
from tests.support.models import noise, run_onnx
from uffmig.formats.onnx_file import save_onnx
from uffmig.transforms.precision.options import apply_precision


def kernel(*shape, gain=1.0):
    return noise(*shape) * np.float32(gain / np.sqrt(np.prod(shape[1:])))


def foreign(path, text, opset=13, **arrays):
    model = onnx.parser.parse_model(f'<ir_version: 7, opset_import: ["": {opset}, "private": 1]> main {text}')
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(array), name) for name, array in arrays.items())
    onnx.save(model, path)
    return path


def needing_fp32(path):
    """In FP16, `b` would overflow, and `y` would lose all that lies after the point."""
    body = "a = Conv(x, w1)  r = Relu(a)  b = Conv(r, up)  c = Conv(b, down)  d = Conv(c, w2)  y = Add(d, far)"
    gains = {"w1": 1, "up": 1e5, "down": 1e-5, "w2": 1}
    weights = {name: kernel(64, 64, 3, 1, gain=gain) for name, gain in gains.items()}
    return foreign(
        path, f"(float[N,64,40,24] x) => (float[N,64,32,24] y) {{ {body} }}", far=np.float32(3000), **weights
    )


def rewritten(source, feeds=(), *, builds=True, **options):
    """The new file and the notes. Bindings and names must survive, and TensorRT must build it."""
    model, path = ir.load(source), source.with_name("rewritten.onnx")
    notes = apply_precision(model, source, options, feeds)
    save_onnx(model, path, source)
    old, new = onnx.load(source).graph, onnx.load(path).graph
    for before, after in zip([*old.input, *old.output], [*new.input, *new.output], strict=True):
        assert (before.name, before.type.tensor_type.elem_type) == (after.name, after.type.tensor_type.elem_type)
    assert {node.output[0] for node in old.node if node.op_type != "Constant"} <= {node.output[0] for node in new.node}
    if builds:
        uffmig.build(path, path.with_suffix(".engine"), max_batch=2)
    return path, notes


def noted(notes, words):
    return {name for note in notes if words in note.message for name in note.nodes}


def error_of(got, expected):
    assert np.isfinite(expected).all()
    return np.abs(got - expected).max() / np.abs(expected).max()


def measured_ranges(path, feed):
    """By plain NumPy, with every tensor as an output."""
    model = onnx.shape_inference.infer_shapes(onnx.load(path))
    model.graph.output.extend(model.graph.value_info)
    onnx.save(model, probed := path.with_name("probed.onnx"))
    arrays = dict(zip([value.name for value in model.graph.output], run_onnx(probed, feed), strict=True))
    return {name: np.abs(array).max() for name, array in (arrays | feed).items()}


def write_cache(path, ranges):
    lines = [f"{name}: {struct.pack('>f', peak / 127).hex()}\n" for name, peak in ranges.items()]
    path.write_text("".join(["TRT-7103-MinMaxCalibration\n", *lines]))
    return path
