"""Which tests give each public report its right result. A name without a folder is in this one."""

import ast
import functools
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
FORUM, TENSORRT = "https://forums.developer.nvidia.com/t", "https://github.com/NVIDIA/TensorRT/issues"
GITHUB = "https://github.com"

COVERED_BY = {
    f"{GITHUB}/dusty-nv/jetson-inference/issues/1941": [
        "test_stranded_uff.py::test_a_stock_ssd_converts_alone_and_warns_of_detectnet",
        "deployment/test_detectnet.py::test_the_variant_finds_in_rgb_what_the_uff_found_in_bgr",
    ],
    f"{FORUM}/cannot-convert-etlt-to-engine-when-trying-to-use-facedetect/334491/3": [
        "test_stranded_uff.py::test_a_decoded_facedetect_keeps_its_names_under_an_onnx_suffix",
    ],
    f"{FORUM}/does-tao-5-0-support-exporting-a-model-trained-by-tao-3-0/350314": [
        "test_stranded_uff.py::test_an_etlt_in_a_deepstream_config_is_called_an_encrypted_uff",
        "deployment/test_deepstream.py::test_an_etlt_is_decoded_with_the_configs_key",
    ],
    f"{FORUM}/mask-rcnn-fails-to-generate-onnx-model-bydefault-it-generate-uff-model/319404/3": [
        "test_stranded_uff.py::test_tao_mask_rcnn_keeps_its_outputs_and_says_that_no_plugin_remains",
        "rcnn/test_networks.py::test_onnx_matches_numpy_and_builds",
    ],
    f"{TENSORRT}/2969": ["test_stranded_uff.py::test_an_implicit_batch_becomes_an_axis_a_profile_and_new_calls"],
    f"{TENSORRT}/513": ["test_stranded_uff.py::test_a_frozen_graph_converts_without_the_old_toolchain"],
    f"{TENSORRT}/788": ["test_plugin_maps.py::test_a_config_may_pass_names_and_hears_of_its_failing_line"],
    f"{GITHUB}/jkjung-avt/tensorrt_demos/issues/566": [
        "test_plugin_maps.py::test_an_ssd_converts_with_its_config_or_already_edited",
    ],
    f"{GITHUB}/jkjung-avt/tensorrt_demos/issues/65": ["test_plugin_maps.py::test_an_anchor_generator_needs_no_input"],
    f"{GITHUB}/jkjung-avt/tensorrt_demos/issues/149": [
        "test_plugin_maps.py::test_every_input_order_of_a_retrained_ssd_leads_to_the_values_that_fit",
    ],
    f"{TENSORRT}/28": [
        "test_plugin_maps.py::test_a_plugin_with_two_outputs_is_one_node_wired_by_index",
        "ports/test_mending.py::test_lost_ports_are_refused_with_both_remedies",
        "ports/test_mending.py::test_a_plugin_that_is_read_twice_is_never_passed_in_silence",
    ],
    f"{GITHUB}/tensorflow/tensorrt/issues/129": ["test_ops_and_layouts.py::test_fused_batch_norm_v3_is_a_batch_norm"],
    f"{TENSORRT}/1631": ["test_ops_and_layouts.py::test_resize_nearest_neighbor_honours_its_flags"],
    f"{GITHUB}/nwesem/mtcnn_facenet_cpp_tensorRT/issues/8": [
        "test_ops_and_layouts.py::test_facenets_training_flag_is_pinned_and_named",
        "commands/test_inference_mode.py::test_uff_that_lost_its_switch_ports",
    ],
    f"{GITHUB}/nwesem/mtcnn_facenet_cpp_tensorRT/issues/5": [
        "test_ops_and_layouts.py::test_sizes_registered_in_the_wrong_order_are_given_the_right_one",
    ],
    f"{GITHUB}/onnx/tensorflow-onnx/issues/1986": [
        "test_ops_and_layouts.py::test_both_ends_have_the_old_engines_layout_and_are_shown",
    ],
    f"{TENSORRT}/592": [
        "repair/test_commands.py::test_every_blocker_of_a_detector_is_listed_at_once_and_the_result_builds",
        "detectors/test_exports.py::test_an_export_needs_no_map",
    ],
    f"{GITHUB}/onnx/onnx-tensorrt/issues/400": [
        "test_refused_onnx.py::test_a_uint8_image_changes_its_type_only_where_it_must",
    ],
    f"{TENSORRT}/3037": ["repair/test_commands.py::test_equal_on_bool_is_the_same_for_all_four_pairs"],
    f"{GITHUB}/onnx/onnx-tensorrt/issues/552": [
        "test_refused_onnx.py::test_the_verdict_on_nms_follows_the_release_and_detections_get_a_fixed_size",
    ],
    f"{TENSORRT}/1379": ["test_refused_onnx.py::test_the_tensors_for_an_nms_plugin_are_named"],
    f"{TENSORRT}/4248": [
        "test_refused_onnx.py::test_the_advice_for_a_slow_nms_can_be_followed_to_its_end",
        "test_gpu.py::test_the_forms_of_nms_are_timed",
        "detectors/test_nms.py::test_the_efficient_plugin_is_repacked_into_the_old_rows",
    ],
    f"{GITHUB}/onnx/tensorflow-onnx/issues/805": [
        "test_ops_and_layouts.py::test_no_transpose_lies_between_convolutions",
        "test_gpu.py::test_latencies_stand_side_by_side",
    ],
    f"{GITHUB}/onnx/onnx-tensorrt/issues/913": [
        "test_refused_onnx.py::test_tf_half_pixel_for_nn_picks_the_same_pixels"
    ],
    f"{TENSORRT}/675": [
        "test_wrong_outputs.py::test_an_ssd_that_finds_nothing_never_passes",
        "test_wrong_outputs.py::test_a_threshold_that_hides_all_of_tensorflows_detections_is_named",
        "detectors/test_exports.py::test_a_mapped_ssd_is_judged_by_tensorflows_detections",
        "detectors/test_matching.py::test_an_empty_result_is_no_pass",
    ],
    f"{GITHUB}/dusty-nv/jetson-inference/issues/1349": [
        "test_wrong_outputs.py::test_an_old_hosts_detections_are_matched_by_class_and_overlap",
        "runtimes/test_uff_parser_gpu.py::test_the_recorder_builds_a_uff_file",
    ],
    f"{TENSORRT}/1531": ["test_refused_onnx.py::test_an_lfs_pointer_is_named_with_the_real_size"],
    f"{GITHUB}/StephenYang190/rangenet_lib/issues/1": [
        "test_refused_onnx.py::test_half_a_file_is_called_cut_off_with_both_lengths",
    ],
    f"{GITHUB}/onnx/onnx-tensorrt/issues/518": [
        "test_refused_onnx.py::test_a_free_batch_gets_its_profile_from_the_old_maximum",
    ],
}


@functools.cache
def docstrings_in(path):
    functions = (node for node in ast.parse(path.read_text()).body if isinstance(node, ast.FunctionDef))
    return {function.name: ast.get_docstring(function) for function in functions}


@pytest.mark.parametrize("report", COVERED_BY)
def test_a_reports_tests_exist(report):
    for file, name in (test.split("::") for test in COVERED_BY[report]):
        if "/" in file:
            assert name in docstrings_in(TESTS / file)
        else:
            assert docstrings_in(Path(__file__).with_name(file))[name].split()[0] == report
