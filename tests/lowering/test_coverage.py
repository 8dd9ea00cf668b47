import pytest

import uffmig.lowering.ops
from tests.lowering import (
    test_control_flow,
    test_convolution,
    test_dilation,
    test_elementwise,
    test_reductions,
    test_resize,
    test_shapes,
    test_slicing,
    test_suppression,
)
from tests.support.frozen import freeze, tf
from uffmig.core.stock import STOCK_PLUGINS
from uffmig.lowering.registry import HANDLERS

FAMILIES = (
    test_control_flow,
    test_convolution,
    test_dilation,
    test_elementwise,
    test_reductions,
    test_resize,
    test_shapes,
    test_slicing,
    test_suppression,
)
# TensorFlow no longer runs these in a frozen graph. They have tests of their own, in test_retired_ops.py.
RETIRED = {"BatchNormWithGlobalNormalization", "ResourceGather"}


def test_every_tensorflow_op_with_a_handler_has_a_case(tmp_path):
    covered = set(RETIRED)
    for case in (case for family in FAMILIES for case in family.CASES.values()):
        frozen = freeze(tmp_path / "model.pb", case.build, case.dtype, **case.shapes)
        outputs = [name.partition(":")[0] for name in frozen.outputs]
        covered |= {node.op for node in tf.graph_util.extract_sub_graph(frozen.graph.as_graph_def(), outputs).node}
    # TensorFlow does not know our own ops. Its CropAndResize is not the stock plugin of that name.
    assert {op for op in HANDLERS if hasattr(tf.raw_ops, op)} - STOCK_PLUGINS - covered == set()


def test_tensorflows_crop_and_resize_is_not_taken_for_the_plugin(tmp_path):
    frozen = freeze(
        tmp_path / "m.pb", lambda x: tf.image.crop_and_resize(x, [[0, 0, 1, 1]], [0], [3, 2]), x=[1, 5, 4, 3]
    )
    with pytest.raises(uffmig.InputError, match="only TensorRT's plugin of that name"):
        uffmig.convert(frozen.path, tmp_path / "m.onnx", via="uffmig")
