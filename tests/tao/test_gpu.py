"""TAO's structures go through the real parser and plugins, and our ONNX must give what that engine does."""

import os
from pathlib import Path

import numpy as np

from tests.support.gpu import needs_uff_parser, run_old_engine
from tests.tao.exports import EXPORTS, assert_close, convert_and_run, each_export

pytestmark = needs_uff_parser


@each_export
def test_our_onnx_matches_the_old_engine(name, tmp_path):
    """`UFFMIG_RECORDINGS=DIR` saves each file, with its feed and the engine's outputs."""
    path = tmp_path / f"{name}.uff"
    feed = EXPORTS[name].save(path)
    expected = run_old_engine(path, {key: (image.shape[1:], "NCHW") for key, image in feed.items()}, feed)
    if folder := os.environ.get("UFFMIG_RECORDINGS"):
        Path(folder).mkdir(parents=True, exist_ok=True)
        Path(folder, f"tao_{name}.uff").write_bytes(path.read_bytes())
        np.savez(Path(folder, f"tao_{name}.npz"), **feed, **expected)
    if "NMS_1" in expected:  # the plugin declares a float, and writes an integer
        expected["NMS_1"] = expected["NMS_1"].view(np.int32)
    _, got = convert_and_run(path, feed)
    if name == "mask_rcnn":  # the plugin leaves the crop of an empty box unwritten
        boxes, masks = expected["generate_detections"], "mask_fcn_logits/BiasAdd"
        has_area = (boxes[..., :2] < boxes[..., 2:4]).all(axis=-1)
        got[masks], expected[masks] = got[masks].reshape(expected[masks].shape)[has_area], expected[masks][has_area]
    assert_close(got, expected, 2e-4)
    assert list(got) == list(expected)
