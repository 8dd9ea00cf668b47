"""The recorder with a real TensorRT, against TensorFlow's recorded outputs."""

import subprocess
import sys

import uffmig
from tests.support.gpu import build_as_onnx, needs_gpu
from tests.support.models import assert_same
from tests.support.samples import CLASSIFIER, recording
from uffmig.formats.recordings import load_recording
from uffmig.runtimes.recorder.kit import write_recorder

pytestmark = needs_gpu


def test_a_planar_engine_is_recorded_from_interleaved_samples(tmp_path):
    feed, (expected,) = recording(CLASSIFIER)
    engine = build_as_onnx(CLASSIFIER, tmp_path, max_batch=2, uff_inputs={"image": (3, 24, 16)})
    script, _ = write_recorder(tmp_path, uffmig.inspect(CLASSIFIER).inputs, ["output"], [feed])
    subprocess.run([sys.executable, script, engine.path], cwd=tmp_path, check=True)
    recorded = load_recording(tmp_path / "recording.npz")
    assert_same([results[0] for results in recorded.results], [expected[:2], expected[2:]])
    assert recorded.outputs == engine.outputs
    assert len(recorded.latencies_ms) == 200 and min(recorded.latencies_ms) > 0

    engine.path.write_bytes(engine.path.read_bytes()[:100])
    done = subprocess.run([sys.executable, script, engine.path], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and "cannot load" in done.stderr
