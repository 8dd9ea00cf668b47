import onnx
import pytest

from tests.lowering.harness import case, check
from tests.support.frozen import conv


@pytest.mark.parametrize(
    ("size", "kernel", "padding", "window"),
    [
        ((3, 2), (3, 2), "VALID", [1, 1]),
        ((2, 2), (3, 4), "SAME", [1, 1]),
        ((1, 1), (3, 3), "SAME", [1, 1]),
        ((3, 2), (3, 2), "SAME", [3, 2]),  # two windows
        ((4, 2), (3, 2), "VALID", [3, 2]),  # one, which leaves a row out
    ],
)
def test_a_window_over_the_whole_input_is_flattened(tmp_path, size, kernel, padding, window):
    whole = case(lambda x: conv(conv(x, 5, (1, 1)), 6, kernel, strides=2, padding=padding), x=(None, *size, 4))
    last = [node for node in onnx.load(check(whole, tmp_path).path).graph.node if node.op_type == "Conv"][-1]
    assert next(field.ints for field in last.attribute if field.name == "kernel_shape") == window
