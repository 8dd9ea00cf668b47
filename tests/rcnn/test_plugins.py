"""Each plugin on its own, against its definition."""

from dataclasses import replace

import numpy as np
import pytest

from tests.rcnn import definitions as d
from tests.rcnn.harness import BATCH, check_engine, check_onnx, each, plugin_case, uniform
from tests.support.gpu import needs_gpu
from tests.support.models import noise


def boxes(count, scale=(1, 1)):
    """Of every size from a fortieth of the image to all of it, so that each level of a pyramid is read."""
    sizes = np.geomspace(0.025, 1, count)[:, None] * uniform(BATCH, count, 2, low=0.7)
    near = uniform(BATCH, count, 2, seed=1) * (1 - sizes)
    return (np.concatenate([near, near + sizes], axis=2) * np.tile(scale, 2)).astype(np.float32)


def with_odd_boxes(usual, scale=(1, 1)):
    """Adds a filler, the whole image, boxes on and over the border, and one with swapped corners."""
    odd = [[0, 0, 0, 0], [0, 0, 1, 1], [0.37, 0.11, 1, 1], [-0.23, 0.4, 0.6, 1.31], [0.9, 0.7, 0.2, 0.1]]
    return np.concatenate([usual, np.tile(odd * np.tile(scale, 2), (BATCH, 1, 1))], axis=1).astype(np.float32)


def pyramid(height, width, count):
    return [noise(BATCH, 2, height >> level, width >> level) for level in range(count)]


def proposal(shape=(5, 7), op="Proposal", steps=2**20, **changes):
    attrs = {
        **{"input_height": shape[0] * 16, "input_width": shape[1] * 16, "rpn_stride": 16, "roi_min_size": 1.0},
        **{"anchor_sizes": [16.0, 40.0], "anchor_ratios": [1.0, 0.5, 2.0], "nms_iou_threshold": 0.4},
        **{"pre_nms_top_n": 90, "post_nms_top_n": 20},
    }
    scores = np.round(uniform(BATCH, 6, *shape) * steps) / steps
    return plugin_case(op, d.proposal, [scores, 0.4 * noise(BATCH, 24, *shape)], **attrs | changes)


def proposal_layer(count=1536, scale=1.0, compiled=None, **changes):
    attrs = {"prenms_topk": 70, "keep_topk": 12, "iou_threshold": 0.6, "image_size": [3, 64, 96]}
    arrays = [uniform(BATCH, count, 2, 1, high=scale), 2 * noise(BATCH, count, 4, 1)]
    return plugin_case("ProposalLayer_TRT", d.proposal_layer, arrays, compiled, **attrs | changes)


def multilevel_propose(counts=(1152, 288, 72, 18, 3), compiled=None, **changes):
    attrs = {"prenms_topk": 30, "keep_topk": 90, "fg_threshold": 0.3, "iou_threshold": 0.5, "image_size": [3, 64, 96]}
    arrays = [x for count in counts for x in (0.3 * noise(BATCH, count, 4, 1), uniform(BATCH, count, 1, 1))]
    # A growth past the plugin's limit, which shows because the box is shifted far away.
    arrays[0][:, 0, :, 0], arrays[1][:, 0] = [31.5, 0, 5, 0], 1
    return plugin_case("MultilevelProposeROI_TRT", d.multilevel_propose, arrays, compiled, **attrs | changes)


def detection(op, definition, size=(1, 1), scale=1.0, compiled=None, **changes):
    attrs = {"num_classes": 5, "keep_topk": 45, "score_threshold": 0.5, "iou_threshold": 0.2}
    scores = d.softmax(2 * noise(BATCH, 60, 5, 1, 1), 2)
    scores[:, 0, :, 0, 0] = [0.125, 0.125, 0.5, 0.125, 0.125]  # exactly the threshold, which passes
    arrays = [noise(BATCH, 60, 20, 1, 1), scores * np.float32(scale), boxes(60, size)]
    return plugin_case(op, definition, arrays, compiled, **attrs | changes)


def crop(op="CropAndResize", **attrs):
    return plugin_case(op, d.crop_and_resize, [noise(BATCH, 2, 7, 10), with_odd_boxes(boxes(6))[..., None]], **attrs)


def align(compiled=None):
    arrays = [with_odd_boxes(boxes(12)), *pyramid(16, 24, 4)]
    return plugin_case("PyramidROIAlign_TRT", d.pyramid_roi_align, arrays, compiled, pooled_size=3)


def align_since_8_4(scale=(96, 64), **coords):
    arrays = [with_odd_boxes(boxes(12, scale), scale), *pyramid(16, 24, 4)]
    attrs = {"pooled_size": 3, "image_size": [64, 96], "fpn_scale": 20, "sampling_ratio": 2}
    return plugin_case("PyramidROIAlign_TRT", d.pyramid_roi_align_since_8_4, arrays, **attrs | coords)


def instance_norm(*size, **attrs):
    weights = {"scales": [1.5, -0.5, 2.0, 1.0], "bias": [0.25, 0.0, -1.0, 3.0]}
    return plugin_case("InstanceNormalization_TRT", d.instance_norm, [noise(BATCH, 4, *size)], **weights, **attrs)


NORMALISED = {"scale": (1, 1), "roi_coords_absolute": 0, "roi_coords_swap": 1}
TAO = {"op": "GenerateDetection_TRT", "definition": d.generate_detection, "size": (63, 95), "image_size": [3, 64, 96]}
SAMPLE = {"op": "DetectionLayer_TRT", "definition": d.detection_layer}
CASES = {
    "reorg": plugin_case("Reorg_TRT", d.reorg, [noise(BATCH, 8, 6, 10)], stride=2),
    "reorg by 3": plugin_case("Reorg_TRT", d.reorg, [noise(BATCH, 18, 6, 9)], stride=3),
    "region": plugin_case("Region_TRT", d.region, [noise(BATCH, 16, 4, 5)], num=2, coords=4, classes=3),
    "instance norm": instance_norm(5, 7),
    "instance norm of a volume": instance_norm(2, 5, 7, epsilon=0.125, relu=1, alpha=0.25),
    "crop": crop(crop_height=4, crop_width=5),
    "crop of one row": crop("CropAndResizeDynamic", crop_height=1, crop_width=3),
    "proposal": proposal(),
    "proposal with ties": proposal(op="ProposalDynamic", steps=4),
    "proposal with small boxes and filler": proposal(roi_min_size=20.0, pre_nms_top_n=6000, post_nms_top_n=300),
    "proposal past the limit of TopK": proposal(
        (24, 29), pre_nms_top_n=4000, post_nms_top_n=150, anchor_sizes=[150.0, 220.0], nms_iou_threshold=0.45
    ),
    "special slice": plugin_case("SpecialSlice_TRT", lambda rows: rows[:, :4], [noise(BATCH, 5, 6)]),
    "align": align(),
    "align for another image": align({"legacy_image_size": [512, 768]}),
    "align since 8.4": align_since_8_4(),
    "align on corners": align_since_8_4(**NORMALISED, roi_coords_transform=-1, roi_coords_plusone=1),
    "align without half pixels": align_since_8_4(roi_coords_transform=0, sampling_ratio=1),
    "align with half cells": align_since_8_4(roi_coords_transform=1),
    "proposal layer": proposal_layer(count=1536),
    "proposal layer with low scores": proposal_layer(scale=0.0101, keep_topk=80),
    "proposal layer rebuilt": proposal_layer(
        count=60,
        compiled={
            **{"anchor_scales": [16, 40], "backbone_strides": [8, 16], "anchor_stride": 2, "anchor_ratios": [0.7, 3]},
            **{"offset_multipliers": [0.2, 0.1, 0.3, 0.05], "min_score": 0.85},
        },
    ),
    "detection layer": detection(**SAMPLE),
    "detection layer with low scores": detection(**SAMPLE, scale=0.015, score_threshold=0.0, keep_topk=70),
    "detection layer rebuilt": detection(**SAMPLE, keep_topk=7, compiled={"offset_multipliers": [0.2, 0.1, 0.3, 0.05]}),
    "multilevel propose": multilevel_propose(),
    "multilevel propose rebuilt": multilevel_propose(
        (192, 48),
        {"min_level": 3, "anchor_scale": 3, "anchor_widths": [1, 2], "anchor_heights": [1.5, 0.5]},
        keep_topk=9,
    ),
    "multilevel crop": plugin_case(
        "MultilevelCropAndResize_TRT",
        d.multilevel_crop_and_resize,
        # Smooth maps: far from the origin, float32 places a sample less exactly than noise would forgive.
        [with_odd_boxes(boxes(12, (1088, 1344)), (1088, 1344)), *(x.cumsum(2).cumsum(3) for x in pyramid(272, 336, 5))],
        pooled_size=3,
        image_size=[3, 1088, 1344],
    ),
    "generate detection": detection(**TAO),
    "generate detection rebuilt": detection(**TAO, score_threshold=0.0, compiled={"offset_divisors": [8, 6, 4, 3]}),
}
CASES["crop written for batch 1"] = replace(CASES["crop"], declared_batch=1)


@each(CASES)
def test_onnx_matches_the_definition_and_builds(case, tmp_path):
    check_onnx(case, tmp_path)


@needs_gpu
@each(CASES)
def test_engine_matches_the_definition(case, tmp_path):
    check_engine(case, tmp_path)


@pytest.mark.parametrize("name", [name for name in CASES if "filler" in name or "low scores" in name])
def test_these_cases_hold_both_results_and_filler(name):
    (rows,) = CASES[name].expected()
    used = rows[:, :, :4].reshape(BATCH, -1, 4).any(axis=2)
    assert used[:, :2].all() and not used[:, -1].any()
