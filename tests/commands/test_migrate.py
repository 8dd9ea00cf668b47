"""`migrate` and `build`, on real TensorRT."""

import importlib.util
import json
import shutil
import subprocess

import numpy as np
import pytest

import uffmig
from tests.support.frozen import conv, freeze, tf, weights
from tests.support.models import assert_same, noise, op_counts, run_onnx
from tests.support.samples import CLASSIFIER, SPLIT, SPLIT_MAP, recording
from uffmig.runtimes.trt.short_sums import write_with_short_sums

MATCHES, RESPONDS = "ONNX Runtime matches TensorFlow", "Outputs depend on the input"


def statuses(report):
    return {check.name: check.status for check in report.checks}


def test_frozen_graph_with_a_map(cli, tmp_path):
    outcome = cli("migrate", SPLIT, "-p", SPLIT_MAP, "-o", tmp_path, "--max-batch", 4, "--json")
    report = uffmig.load_report(tmp_path / "report.json")
    assert (outcome.status, outcome.out) == (0, report.to_json())
    for name in (MATCHES, RESPONDS, "Engine builds", "Fixed UFF matches TensorFlow"):
        assert statuses(report)[name] == "passed"
    assert (report.verdict, report.uff_engine) == ("partly verified", None)
    assert not (tmp_path / "model.fixed.engine").exists()
    details = {check.name: check.detail for check in report.checks}
    assert "uffmig's model of" in details["Fixed UFF is written"]
    assert "--tensorrt" in details["Fixed UFF's engine builds"]
    assert report.engine.max_batch == 4
    assert min(result.path.stat().st_size for result in (report.engine, report.uff)) > 1000


def test_uff_alone_is_never_called_verified(cli, tmp_path):
    outcome = cli("migrate", CLASSIFIER, "-o", tmp_path)
    report = uffmig.load_report(tmp_path / "report.json")
    assert (outcome.status, statuses(report)[MATCHES]) == (0, "not run")
    assert report.verdict in ("not verified", "partly verified")
    assert "--source" in outcome.out
    assert "float32 [?, 24, 16, 3]" in outcome.out and "float32 [batch, 24, 16, 3]" in outcome.out


@pytest.mark.parametrize(("seed", "status"), [(0, 0), (1, 1)])
def test_uff_against_its_source_or_another(seed, status, cli, tmp_path):
    for name, used in (("a.pb", 0), ("b.pb", seed)):
        freeze(tmp_path / name, lambda x, used=used: conv(x, 4, name="y", seed=used), x=[1, 9, 7, 3])
    uffmig.convert(tmp_path / "a.pb", tmp_path / "a.uff")
    outcome = cli(
        "migrate", tmp_path / "a.uff", "--source", tmp_path / "b.pb", "--uff-input", "x,3,9,7", "-o", tmp_path
    )
    assert outcome.status == status
    assert statuses(uffmig.load_report(tmp_path / "report.json"))[MATCHES] == ("failed" if status else "passed")


def test_a_wrong_plugin_attribute_fails(tmp_path):
    frozen = freeze(tmp_path / "m.pb", lambda x: tf.nn.leaky_relu(conv(x, 4), 0.1, "act"), x=[None, 9, 7, 3])
    plugin = 'name = "act"\nop = "LReLU_TRT"\nreplaces = ["act"]\nattributes = { negSlope = 0.2 }'
    (tmp_path / "map.toml").write_text(f"version = 1\n[[plugin]]\n{plugin}")
    report = uffmig.migrate(frozen.path, tmp_path, plugin_map=tmp_path / "map.toml")
    assert (report.verdict, statuses(report)[MATCHES]) == ("failed", "failed")


def test_a_fault_that_only_larger_inputs_reach_fails(tmp_path):
    frozen = freeze(tmp_path / "m.pb", lambda x: tf.nn.relu6(conv(x, 4) / 8, "act"), x=[None, 9, 7, 3])
    plugin = 'name = "act"\nop = "CustomClipPlugin"\nreplaces = ["act"]\nattributes = { clipMin = 0.0, clipMax = 60.0 }'
    (tmp_path / "map.toml").write_text(f"version = 1\n[[plugin]]\n{plugin}")
    report = uffmig.migrate(frozen.path, tmp_path, plugin_map=tmp_path / "map.toml")
    assert statuses(report)[MATCHES] == statuses(report)["Fixed UFF matches TensorFlow"] == "failed"
    detail = {check.name: check.detail for check in report.checks}[MATCHES]
    assert "on inputs in [0, 255)" in detail and "First diverging layer: act" in detail


@pytest.mark.parametrize(
    ("build", "response"),
    [
        (lambda x: tf.nn.softmax(tf.matmul(x, weights(7, 3, scale=1e-9))), "failed"),
        (lambda x: tf.log(-tf.abs(x) - 1), "failed"),
        (lambda x: tf.sigmoid(1e9 * (tf.abs(x) + 1)), "not run"),
    ],
    ids=["flat", "nan", "saturated"],
)
def test_uninformative_outputs_are_no_pass(build, response, tmp_path):
    report = uffmig.migrate(freeze(tmp_path / "m.pb", build, x=[None, 7]).path, tmp_path)
    assert statuses(report)[RESPONDS] == response
    assert statuses(report)[MATCHES] != "passed"
    assert report.verdict == ("failed" if response == "failed" else "not verified")


def test_own_inputs(tmp_path):
    np.save(tmp_path / "in.npy", recording(CLASSIFIER)[0]["image"])
    report = uffmig.migrate(CLASSIFIER, tmp_path, inputs=tmp_path / "in.npy")
    assert "3 inputs from in.npy" in {check.name: check.detail for check in report.checks}[RESPONDS]
    np.savez(tmp_path / "wrong.npz", image=noise(2, 3, 24, 16))
    with pytest.raises(uffmig.InputError, match=r"wrong.npz: image has shape \[2, 3, 24, 16\]"):
        uffmig.migrate(CLASSIFIER, tmp_path / "other", inputs=tmp_path / "wrong.npz")
    assert not (tmp_path / "other").exists()


def test_own_inputs_are_also_run_as_the_largest_batch(tmp_path):
    np.save(tmp_path / "in.npy", noise(3, 9, 7, 3))
    frozen = freeze(tmp_path / "m.pb", lambda x: conv(x, 4), x=[None, 9, 7, 3])
    report = uffmig.migrate(frozen.path, tmp_path, inputs=tmp_path / "in.npy", max_batch=20)
    assert "at batch 1 and 20" in {check.name: check.detail for check in report.checks}[MATCHES]


def test_without_tensorflow_and_tensorrt(cli, tmp_path, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name.startswith("tensor") else find(name))
    assert cli("build", SPLIT, "-o", tmp_path / "m.engine").status == 3
    assert cli("migrate", SPLIT, "-o", tmp_path).status == 3
    report = uffmig.load_report(tmp_path / "report.json")
    assert (report.verdict, report.engine, report.missing) == ("not verified", None, ("TensorRT",))
    assert_same(run_onnx(report.conversion.path, recording(SPLIT)[0]), recording(SPLIT)[1])


def test_free_height_needs_a_shape_to_build(tmp_path):
    frozen = freeze(tmp_path / "m.pb", lambda x: conv(x, 4), x=[None, None, None, 3])
    onnx_path = uffmig.convert(frozen.path, tmp_path / "m.onnx").path
    for job in (lambda: uffmig.migrate(frozen.path, tmp_path / "out"), lambda: uffmig.build(onnx_path, tmp_path / "e")):
        with pytest.raises(uffmig.InputError, match="--shape x:-1xSIZExSIZEx3"):
            job()
    engine = uffmig.build(onnx_path, tmp_path / "m.engine", shapes={"x": [-1, 9, 7, 3]}, max_batch=2)
    assert engine.outputs[0].shape == ("batch", 9, 7, 4)


def test_what_tensorrt_refuses_is_a_message(cli, tmp_path):
    frozen = freeze(tmp_path / "m.pb", lambda x: tf.nn.top_k(x, 4000)[0], x=[None, 5000])
    outcome = cli("build", frozen.path, "-o", tmp_path / "m.engine")
    assert (outcome.status, "m.pb" in outcome.err, (tmp_path / "m.engine").exists()) == (2, True, False)


def test_short_sums_keep_the_numbers(tmp_path):
    def build(x):
        return tf.matmul(tf.reshape(conv(x, 4), [-1, 5 * 3 * 4]), weights(60, 3))

    frozen = freeze(tmp_path / "m.pb", build, x=[None, 5, 3, 19])
    write_with_short_sums(uffmig.convert(frozen.path, tmp_path / "m.onnx").path, tmp_path / "short.onnx")
    assert [op_counts(tmp_path / "short.onnx")[op] for op in ("Conv", "MatMul", "Sum")] == [3, 8, 2]
    assert_same(run_onnx(tmp_path / "short.onnx", {"x": noise(2, 5, 3, 19)}), frozen.run({"x": noise(2, 5, 3, 19)}))
    assert uffmig.build(frozen.path, tmp_path / "m.engine", precise=True).precise


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_plugin_library_is_loaded_for_the_build(tmp_path):
    mark = tmp_path / "loaded"
    source = f'#include <stdio.h>\n__attribute__((constructor)) void f(void) {{ fclose(fopen("{mark}", "w")); }}'
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "lib.so"], input=source.encode(), check=True)
    uffmig.build(CLASSIFIER, tmp_path / "m.engine", plugin_libs=[tmp_path / "lib.so"])
    assert mark.exists()
    with pytest.raises(uffmig.InputError, match="Cannot load the plugin library"):
        uffmig.build(CLASSIFIER, tmp_path / "m.engine", plugin_libs=[mark])


def test_the_spare_rows_of_tf2onnxs_repaired_model_are_not_compared(tmp_path):
    def suppressed(boxes, scores):
        return tf.image.non_max_suppression(boxes, scores, 15, 0.1)

    frozen = freeze(tmp_path / "m.pb", suppressed, boxes=(20, 4), scores=(20,))
    report = uffmig.migrate(frozen.path, tmp_path / "out", via="tf2onnx", target="8.2")
    assert statuses(report)["tf2onnx's ONNX matches TensorFlow"] == "passed"


def test_report_of_a_newer_release_is_refused(tmp_path):
    (tmp_path / "report.json").write_text(json.dumps({"format": "uffmig.report", "format_version": 99}))
    with pytest.raises(uffmig.InputError, match="newer uffmig"):
        uffmig.load_report(tmp_path / "report.json")
