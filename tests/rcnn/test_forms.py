"""The forms that `--nms` gives the R-CNN plugins, and the real plugins that they stand for."""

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


def fixed_batch(case):
    return {name: array.shape for name, array in case.feed.items()}


@each(SUPPRESSING)
def test_the_unrolled_form_has_no_loop_and_the_same_boxes(case, tmp_path):
    conversion = case.convert(tmp_path, nms="unrolled")
    assert not forms_in(conversion)
    assert_same(run_onnx(conversion.path, case.feed), case.expected())


@pytest.mark.parametrize(("name", "op"), NODES.items())
def test_the_plugin_stays_at_a_fixed_batch(name, op, tmp_path):
    case = CASES[name]
    conversion = case.convert(tmp_path, nms="plugin", target="8.5", shapes=fixed_batch(case))
    assert forms_in(conversion) == {op}
    assert [each.shape for each in conversion.outputs] == [each.shape for each in case.expected()]


@pytest.mark.parametrize(
    ("name", "options", "op", "why"),
    [
        ("proposal", {"target": "10.16"}, "ProposalDynamic", "which TensorRT 10.16 has"),
        ("proposal", {"target": "11"}, "Loop", "has no ProposalDynamic"),
        ("proposal", {"nms": "efficient"}, "Loop", "does not apply"),
        ("detection layer", {"target": "11"}, "Loop", "takes no free batch"),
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


@needs_uff_parser
@each(SUPPRESSING | {name: CASES[name] for name in ("reorg", "region", "special slice")})
def test_the_real_plugin_follows_the_definition(case, tmp_path):
    calls = {name: (array.shape[1:], "NCHW") for name, array in case.feed.items()}
    (expected,) = case.expected()
    assert_same([run_old_engine(case.save(tmp_path), calls, case.feed)["plugin"].reshape(expected.shape)], [expected])


@needs_plugins
@each(SUPPRESSING | {"with filler": CASES["proposal with small boxes and filler"]})
def test_the_kept_plugin_follows_the_definition(case, tmp_path):
    conversion = case.convert(tmp_path, nms="plugin", target=installed_target(), shapes=fixed_batch(case))
    engine = uffmig.build(conversion.path, tmp_path / "m.engine", max_batch=BATCH)
    assert_same(EngineRuntime(engine.path, ["plugin"]).run([case.feed])[0], case.expected())
