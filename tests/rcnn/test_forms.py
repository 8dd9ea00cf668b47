"""The forms that `--nms` gives the R-CNN plugins, and the real plugins that they stand for."""

import numpy as np
import onnx
import pytest

import uffmig
from tests.rcnn.harness import BATCH, each
from tests.rcnn.test_plugins import CASES
from tests.support.gpu import installed_target, needs_plugins, needs_uff_parser, run_old_engine
from tests.support.models import assert_same, run_onnx
from uffmig.runtimes.engine import EngineRuntime

NODES = {
    "proposal": "ProposalDynamic",
    "proposal layer": "ProposalLayer_TRT",
    "detection layer": "DetectionLayer_TRT",
    "multilevel propose": "MultilevelProposeROI_TRT",
    "generate detection": "GenerateDetection_TRT",
}
SUPPRESSING = {name: CASES[name] for name in NODES}


def forms_in(conversion):
    return {node.op_type for node in onnx.load(conversion.path).graph.node} & {"Loop", *NODES.values()}


def one_item(case):
    return {name: (1, *array.shape[1:]) for name, array in case.feed.items()}


@each(SUPPRESSING)
def test_the_unrolled_form_has_no_loop_and_the_same_boxes(case, tmp_path):
    conversion = case.convert(tmp_path, nms="unrolled")
    assert not forms_in(conversion)
    assert_same(run_onnx(conversion.path, case.feed), case.expected())


@pytest.mark.parametrize(("name", "op"), NODES.items())
def test_the_plugin_stays_at_a_batch_of_one(name, op, tmp_path):
    case = CASES[name]
    conversion = case.convert(tmp_path, nms="plugin", target="8.5", shapes=one_item(case))
    assert forms_in(conversion) == {op}
    assert [each.shape for each in conversion.outputs] == [each[:1].shape for each in case.expected()]


@pytest.mark.parametrize(
    ("name", "options", "op", "why"),
    [
        ("proposal", {"target": "10.16"}, "ProposalDynamic", "which TensorRT 10.16 has"),
        ("proposal", {"target": "11"}, "Loop", "has no ProposalDynamic"),
        ("proposal", {"nms": "efficient"}, "Loop", "does not apply"),
        ("detection layer", {"target": "11"}, "Loop", "takes a batch of 1 only"),
        ("detection layer", {"target": "7.2"}, "Loop", "only since TensorRT 8.0"),
        ("detection layer", {"target": "rtx"}, "Loop", "has no DetectionLayer_TRT"),
        ("detection layer rebuilt", {}, "Loop", "another offset_multipliers compiled in"),
        ("multilevel propose rebuilt", {}, "Loop", "takes five levels"),
    ],
)
def test_a_note_says_which_form_was_chosen(name, options, op, why, tmp_path):
    conversion = CASES[name].convert(tmp_path, **{"nms": "plugin"} | options)
    assert forms_in(conversion) == {op}
    assert any(why in note.message for note in conversion.notes)


def test_a_kept_plugin_with_a_larger_batch_is_a_blocker(tmp_path):
    case = CASES["detection layer"]
    path = case.convert(tmp_path, nms="plugin", target="8.5", shapes=one_item(case)).path
    assert not uffmig.check(path, target="8.5").blockers
    model = onnx.load(path)
    for value in (*model.graph.input, *model.graph.output, *model.graph.value_info):
        value.type.tensor_type.shape.dim[0].dim_value = BATCH
    onnx.save(model, path)
    assert [blocker.rule for blocker in uffmig.check(path, target="8.5").blockers] == ["plugin-batch"]


@needs_uff_parser
@each(SUPPRESSING | {name: CASES[name] for name in ("reorg", "region", "special slice")})
def test_the_real_plugin_follows_the_definition(case, tmp_path):
    calls = {name: (array.shape[1:], "NCHW") for name, array in case.feed.items()}
    (expected,) = case.expected()
    assert_same([run_old_engine(case.save(tmp_path), calls, case.feed)["plugin"].reshape(expected.shape)], [expected])


@needs_plugins
@each(SUPPRESSING | {"with filler": CASES["proposal with small boxes and filler"]})
def test_the_kept_plugin_follows_the_definition(case, tmp_path):
    conversion = case.convert(tmp_path, nms="plugin", target=installed_target(), shapes=one_item(case))
    engine = uffmig.build(conversion.path, tmp_path / "m.engine")
    feeds = [{name: array[at : at + 1] for name, array in case.feed.items()} for at in range(BATCH)]
    assert_same(
        [np.concatenate([got for (got,) in EngineRuntime(engine.path, ["plugin"]).run(feeds)])], case.expected()
    )
