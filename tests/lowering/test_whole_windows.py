import onnx
import pytest

from tests.lowering.harness import case, check
from tests.support.frozen import conv


@pytest.mark.parametrize(("padding", "window"), [("VALID", [1, 1]), ("SAME", [3, 2])])
def test_a_window_over_the_whole_input_is_flattened(tmp_path, padding, window):
    whole = case(lambda x: conv(conv(x, 5, (1, 1)), 6, (3, 2), strides=2, padding=padding), x=(None, 3, 2, 4))
    last = [node for node in onnx.load(check(whole, tmp_path).path).graph.node if node.op_type == "Conv"][-1]
    assert next(field.ints for field in last.attribute if field.name == "kernel_shape") == window
