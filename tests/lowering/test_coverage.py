import uffmig.lowering.ops  # noqa: F401  (registers the handlers)
from tests.lowering import (
    test_convolution,
    test_dilation,
    test_elementwise,
    test_reductions,
    test_resize,
    test_shapes,
    test_slicing,
)
from tests.support.frozen import freeze, tf
from uffmig.lowering.registry import HANDLERS

FAMILIES = (test_convolution, test_dilation, test_elementwise, test_reductions, test_resize, test_shapes, test_slicing)
# TensorFlow no longer runs these in a frozen graph. They have tests of their own, in test_retired_ops.py.
RETIRED = {"BatchNormWithGlobalNormalization", "ResourceGather"}


def test_every_tensorflow_op_with_a_handler_has_a_case(tmp_path):
    covered = set(RETIRED)
    for case in (case for family in FAMILIES for case in family.CASES.values()):
        frozen = freeze(tmp_path / "model.pb", case.build, case.dtype, **case.shapes)
        outputs = [name.partition(":")[0] for name in frozen.outputs]
        covered |= {node.op for node in tf.graph_util.extract_sub_graph(frozen.graph.as_graph_def(), outputs).node}
    # Plugins and our own ops are the handlers whose names TensorFlow does not know.
    assert {op for op in HANDLERS if hasattr(tf.raw_ops, op)} - covered == set()
