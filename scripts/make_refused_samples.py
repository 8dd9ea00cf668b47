"""Write samples/refused: two ONNX files that TensorRT refuses with a message that hides the cause.

Needs the extra `tf`.
"""

from pathlib import Path

import numpy as np
import tensorflow as tf
import tf2onnx
from onnx import TensorProto, helper, numpy_helper

FOLDER = Path(__file__).parents[1] / "samples/refused"


def count_nonzero() -> bytes:
    """A model that counts the scores above a threshold, as tf2onnx exports it: with Equal on BOOL inputs."""
    signature = [tf.TensorSpec((None, 5), tf.float32, name="scores")]

    @tf.function(input_signature=signature)
    def count(scores):
        # count_nonzero once compared BOOL with False itself. Today's skips that step, so it is spelled out.
        chosen = tf.not_equal(scores > 0.5, False)
        return {"count": tf.math.count_nonzero(chosen, axis=1, dtype=tf.int32)}

    model, _ = tf2onnx.convert.from_function(count, input_signature=signature, opset=13)
    return model.SerializeToString()


def paddle_cut_off() -> bytes:
    """The first half of a convolution that bears the producer's name that Paddle2ONNX writes."""
    weights = np.random.default_rng(0).standard_normal((8, 3, 3, 3), np.float32)
    graph = helper.make_graph(
        [helper.make_node("Conv", ["image", "conv2d_0.w_0"], ["conv2d_0.tmp_0"], name="Conv_0")],
        "paddle-onnx",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, (1, 3, 12, 10))],
        [helper.make_tensor_value_info("conv2d_0.tmp_0", TensorProto.FLOAT, (1, 8, 10, 8))],
        [numpy_helper.from_array(weights, "conv2d_0.w_0")],
    )
    opset = helper.make_opsetid("", 11)
    whole = helper.make_model(graph, producer_name="PaddlePaddle", ir_version=7, opset_imports=[opset])
    data = whole.SerializeToString()
    return data[: len(data) // 2]


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    (FOLDER / "count_nonzero.onnx").write_bytes(count_nonzero())
    (FOLDER / "paddle_cut_off.onnx").write_bytes(paddle_cut_off())
