"""--plugin-option, and what is said when a plugin's values do not fit."""

from dataclasses import replace

import pytest

from tests.rcnn import definitions as d
from tests.rcnn.harness import BATCH, plugin_case
from tests.rcnn.test_networks import CASES as NETWORKS
from tests.rcnn.test_plugins import CASES, align_since_8_4, proposal
from tests.support.models import assert_same, noise, run_onnx
from uffmig.core.errors import InputError


def with_options(case, **options):
    return replace(case, options={"plugin_options": options})


def unsized_proposal_layer():
    """Of a 64x64 image, from before the plugin had image_size."""
    arrays = [abs(noise(BATCH, 1023, 2)) / 5, noise(BATCH, 1023, 4)]
    return plugin_case("ProposalLayer_TRT", d.proposal_layer, arrays, prenms_topk=20, keep_topk=5, iou_threshold=0.7)


def test_the_flag_that_a_refusal_names_settles_it(cli, tmp_path):
    case, flag = unsized_proposal_layer(), "ProposalLayer_TRT.image_size=3,64,64"
    command = "convert", case.save(tmp_path), "-o", tmp_path / "model.onnx"
    refused = cli(*command)
    assert refused.status == 2 and flag in refused.err and "261888" in refused.err
    assert cli(*command, "--plugin-option", flag).status == 0
    limits = {"prenms_topk": 20, "keep_topk": 5, "iou_threshold": 0.7, "image_size": [3, 64, 64]}
    sized = replace(case, reference=lambda *item: [d.proposal_layer(*item, **limits)])
    assert_same(run_onnx(tmp_path / "model.onnx", case.feed), sized.expected())


@pytest.mark.parametrize(
    ("name", "op", "same_as"),
    [
        ("tao", "MultilevelProposeROI_TRT", {}),
        ("mask", "ProposalLayer_TRT", {"PyramidROIAlign_TRT.legacy_image_size": "64,96"}),
    ],
)
def test_one_compiled_in_image_size_serves_the_whole_family(name, op, same_as, tmp_path):
    sized = NETWORKS[name]

    def without_sizes(file, image):
        outputs = sized.wire(file, image)
        for node in file.meta.graphs[0].nodes:
            node.fields.pop("image_size_u_ilist", None)
        return outputs

    unsized = with_options(replace(sized, wire=without_sizes), **{f"{op}.image_size": "3,64,96"})
    expected = run_onnx(with_options(sized, **same_as).convert(tmp_path).path, sized.feed)
    assert_same(run_onnx(unsized.convert(tmp_path).path, sized.feed), expected)


def test_a_node_wins_over_its_op_and_over_the_file(tmp_path):
    case = with_options(CASES["crop"], **{"plugin.crop_height": "6", "CropAndResize.crop_height": 2})
    assert case.convert(tmp_path).outputs[0].shape[-2:] == (6, 5)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("ProposalLayer.image_size", "3,64,64", "names no stock plugin.*Nearest names: ProposalLayer_TRT"),
        ("image_size", "3,64,64", "Write OP_OR_NODE.name=value"),
        ("in0.shape", "3", "names no stock plugin"),
        ("plugin.size", "3", "has no option `size`. Its options: anchor_ratios, .*keep_topk"),
        ("plugin.keep_topk", "2.5", "takes one integer"),
        ("plugin.keep_topk", [2, 3], "takes one integer"),
        ("plugin.min_score", "nan", "takes one number"),
        ("plugin.image_size", "3x64x64", "takes integers, as in plugin.image_size=3,1024,1024"),
        ("plugin.image_size", "64,96", "must be 3 positive numbers"),
        ("plugin.keep_topk", 0, "must be a positive integer"),
        ("plugin.anchor_scales", "8,16", "must be 5 positive numbers"),
    ],
)
def test_a_bad_option_is_refused(key, value, message, tmp_path):
    with pytest.raises(InputError, match=message):
        with_options(CASES["proposal layer"], **{key: value}).convert(tmp_path)


def swapped(case):
    return replace(case, wire=lambda file, first, second, *rest: case.wire(file, second, first, *rest))


REFUSALS = {
    "need scores of 3 channels": proposal(anchor_sizes=[16.0]),
    "order of its inputs": swapped(CASES["detection layer"]),
    r"scores of shape \[batch, 60, 7\]": with_options(CASES["detection layer"], **{"plugin.num_classes": 7}),
    "makes 1536, 384, 96, 24, 6 anchors": with_options(
        CASES["multilevel propose"], **{"plugin.image_size": [3, 64, 128]}
    ),
    "plugin.sampling_ratio=2 for an approximation": align_since_8_4(sampling_ratio=0),
    "multiple of 9": with_options(CASES["reorg"], **{"plugin.stride": 3}),
    "need 18 channels": with_options(CASES["region"], **{"plugin.classes": 4}),
    "only coords = 4": with_options(CASES["region"], **{"plugin.coords": 3}),
    "weights for 2 channels": with_options(CASES["instance norm"], **{"plugin.bias": [1, 2]}),
    "lacks its attribute `stride`. Add it to the plugin map": plugin_case("Reorg_TRT", None, [noise(1, 4, 2, 6)]),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_plugin_that_does_not_fit_is_named(message, tmp_path):
    with pytest.raises(InputError, match=message) as refusal:
        REFUSALS[message].convert(tmp_path)
    assert [tuple(blocker.nodes) for blocker in refusal.value.blockers] == [("plugin",)]


def test_a_stock_image_size_that_the_maps_contradict_is_noted(tmp_path):
    hint = "PyramidROIAlign_TRT.legacy_image_size=64,96"
    assert hint in str(CASES["align"].convert(tmp_path).notes)
    assert "legacy_image_size" not in str(CASES["align for another image"].convert(tmp_path).notes)
