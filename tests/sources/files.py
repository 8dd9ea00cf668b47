"""A small ONNX model with its NumPy twin, and .etlt files."""

import io
import struct

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.support.models import noise

WEIGHTS = noise(50, 30)


def tensor(name, *shape, dtype=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, dtype, shape)


def model_of(nodes, inputs=None, outputs=None, constants=(), **fields):
    graph = helper.make_graph(
        nodes, "g", inputs or [tensor("x", "N", 50)], outputs or [tensor("y", "N", 30)], constants
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)], **fields)


def dense(**fields):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["h"]), helper.make_node("Relu", ["h"], ["y"])]
    return model_of(nodes, constants=[numpy_helper.from_array(WEIGHTS, "w")], **fields)


def dense_in_numpy(x):
    return [np.maximum(x @ WEIGHTS, 0)]


def save(model, path, **options):
    onnx.save(model, path, **options)
    return path


def etlt_header(input_name):
    return struct.pack("<i", len(input_name)) + input_name.encode()


def encode_etlt(path, plain, input_name, key):
    """As TAO does it, with NVIDIA's own package."""
    codec = pytest.importorskip("eff_tao_encryption.tao_codec")
    body = io.BytesIO()
    codec.encrypt_stream(io.BytesIO(plain), body, key, encryption=True, rewind=False)
    path.write_bytes(etlt_header(input_name) + body.getvalue())
    return path
