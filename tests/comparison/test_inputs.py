"""What the models are run on, recordings, and what is refused."""

import base64
import io
import json

import numpy as np
import onnx
import pytest
from PIL import Image

from tests.comparison.models import save, simple
from tests.support.models import noise
from tests.support.samples import CLASSIFIER, SPLIT, SPLIT_MAP
from uffmig.api.compare import compare
from uffmig.api.fix import fix
from uffmig.api.record import record
from uffmig.formats.recordings import load_recording


@pytest.fixture
def model(tmp_path):
    return simple(tmp_path / "m.onnx", ("Sin", "x", "y"))


def fed(cli, model, *flags):
    outcome = cli("record", model, "-o", model.with_name("r.npz"), *flags)
    assert outcome.status == 0, outcome.err
    recording = load_recording(model.with_name("r.npz"))
    given = np.concatenate([feed["x"] for feed in recording.feeds])
    np.testing.assert_allclose(np.concatenate([y for (y,) in recording.results]), np.sin(given), atol=1e-5)
    return given


def test_random_inputs_follow_the_range_and_the_seed(model, cli):
    first, again, other = (fed(cli, model, "--range", "-3,-2", "--seed", seed) for seed in (1, 1, 2))
    assert -3 <= first.min() < first.max() < -2
    assert (first == again).all() and (first != other).any()


def test_inputs_come_from_npy_npz_and_polygraphy(model, tmp_path, cli):
    def encoded(array):
        np.save(stream := io.BytesIO(), array)
        return {"array": base64.b64encode(stream.getvalue()).decode(), "polygraphy_class": "ndarray"}

    x = noise(2, 3, 6, 4)
    np.save(tmp_path / "x.npy", x)
    np.savez(tmp_path / "x.npz", x=x)
    (tmp_path / "x.json").write_text(json.dumps([{"x:0": encoded(x[:1])}, {"x:0": encoded(x[1:])}]))
    for name in ("x.npy", "x.npz", "x.json", "r.npz"):
        (tmp_path / "given").write_bytes((tmp_path / name).read_bytes())
        assert (fed(cli, model, "--inputs", tmp_path / "given") == x).all()


def test_images_are_scaled_offset_and_ordered(model, tmp_path, cli):
    pixels = np.random.default_rng(0).integers(0, 256, (6, 4, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    given = fed(cli, model, "--images", tmp_path, "--scale", "2/255", "--offset", "-1,0,1", "--bgr")
    np.testing.assert_allclose(given[0].transpose(1, 2, 0), pixels[..., ::-1] * (2 / 255) + [-1, 0, 1], atol=1e-6)


def test_an_integer_input_takes_the_stated_offset_if_it_can_hold_it(tmp_path, cli):
    graph = "g (int8[n, 6, 4, 3] x) => (float[n, 6, 4, 3] y) { f = Cast<to = 1>(x) y = Sin(f) }"
    model = tmp_path / "m.onnx"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> {graph}'), model)
    pixels = np.random.default_rng(0).integers(0, 256, (6, 4, 3))
    Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "a.png")
    recorded = record(model, tmp_path / "r.npz", images=tmp_path, offset=-128)
    assert (load_recording(recorded.paths[0]).feeds[0]["x"] == pixels - 128).all()
    for flags in (("--scale", "1/255"), ("--offset", "-1")):
        outcome = cli("compare", model, model, "--images", tmp_path, *flags)
        assert outcome.status == 2 and "x is int8, which cannot hold" in outcome.err


@pytest.mark.parametrize("name", ["deep.png", "deep.pgm", "deep.tif"])
def test_images_of_16_bits_keep_their_steps(name, model, tmp_path, cli):
    pixels = np.random.default_rng(0).integers(0, 2**16, (6, 4), np.uint16)
    Image.fromarray(pixels.astype(np.int32) if name.endswith("pgm") else pixels).save(tmp_path / name)
    given = fed(cli, model, "--images", tmp_path, "--scale", "1/255")
    np.testing.assert_allclose(given[0], [pixels / 65535] * 3, atol=1e-6)


def test_a_folder_of_images_as_a_mac_leaves_it(model, tmp_path, cli):
    pixels = np.random.default_rng(0).integers(0, 256, (6, 4), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "0.PGM", "PPM")
    (tmp_path / "._0.PGM").write_bytes(b"\0\5\x16\7\0\2\0\0Mac OS X")
    (tmp_path / "album.jpg").mkdir()
    assert (fed(cli, model, "--images", tmp_path, "--scale", "1")[0] == pixels).all()


def test_labels_beside_the_arrays_are_passed_over(model, tmp_path, cli):
    x, labels = noise(2, 3, 6, 4), {"names": np.array(["cat", "dog"]), "settings": np.array({"size": 6})}
    np.savez(tmp_path / "x.npz", x=x, y=np.sin(x), **labels)
    assert (fed(cli, model, "--inputs", tmp_path / "x.npz") == x).all()
    assert compare([tmp_path / "x.npz", model]).verdict == "agree"


def test_a_recording_dictates_the_inputs_in_another_layout():
    comparison = compare([CLASSIFIER.with_name("tensorflow.npz"), CLASSIFIER], uff_inputs={"image": (3, 24, 16)})
    assert comparison.verdict == "agree" and comparison.models[1].inputs[0].shape == ("batch", 3, 24, 16)


def test_a_fixed_batch_runs_a_recording_in_groups(tmp_path):
    np.savez(tmp_path / "r.npz", **{"in:x": (x := noise(5, 3, 6, 4)), "out:y:0": np.sin(x)})
    model = simple(tmp_path / "m.onnx", ("Sin", "x", "y"), shape=(2, 3, 6, 4))
    assert compare([model, tmp_path / "r.npz"]).verdict == "agree"


def test_one_recorded_input_is_evidence_only_if_the_model_responds(model, tmp_path):
    np.savez(single := tmp_path / "r.npz", **{"in:x": (x := noise(1, 3, 6, 4)), "y": np.sin(x)})
    deaf = simple(tmp_path / "deaf.onnx", ("Mul", "x zero", "z"), ("Add", "z k", "y"), zero=np.float32(0), k=np.sin(x))
    assert [each.verdict for each in compare([single, model, deaf, single]).agreements] == [
        "agree",
        *["inconclusive"] * 2,
    ]


def test_tensorflows_recording_vouches_for_a_fixed_uff(tmp_path, cli):
    pytest.importorskip("tensorflow")
    assert record(SPLIT, tmp_path / "tf.npz", value_range=(0, 1)).runtime == "TensorFlow"
    assert cli("convert", SPLIT, "-p", SPLIT_MAP, "-o", tmp_path / "m.uff").status == 0
    assert compare([tmp_path / "tf.npz", tmp_path / "m.uff"], source=SPLIT, plugin_map=SPLIT_MAP).verdict == "agree"


def test_the_old_hosts_recorder_is_written_even_for_a_plugin_that_cannot_run_here(tmp_path, cli):
    assert cli("convert", SPLIT, "-p", SPLIT_MAP, "-o", tmp_path / "m.uff").status == 0
    outcome = cli("record", tmp_path / "m.uff", "--script", tmp_path / "old", "--uff-input", "image,3,24,16", "--json")
    script, inputs = json.loads(outcome.out)["paths"]
    assert script.endswith(".py") and np.load(inputs)["run0_input0"].shape == (1, 3, 24, 16)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("compare m.onnx", "two models or more"),
        ("compare m.onnx gone.onnx", "Cannot read gone.onnx"),
        ("compare m.onnx m.onnx --runtime tflite", "--runtime takes"),
        ("compare m.onnx m.onnx m.onnx --runtime onnxruntime,tensorrt", "once for each"),
        ("compare m.onnx m.onnx --tolerance nan", "--tolerance must be"),
        ("compare m.onnx m.onnx --range 2,1", "the lower first"),
        ("compare m.onnx m.onnx --range 1/0,1", "Cannot read --range"),
        ("compare m.onnx m.onnx --bgr", "Give --images too"),
        ("compare m.onnx m.onnx --html m.onnx", "would overwrite"),
        ("convert m.onnx -o m.plan", "ends in .onnx or .uff."),
        ("fix m.onnx -o m.uff", "ends in .onnx."),
        ("compare m.onnx m.onnx --inputs bad.json", "polygraphy run --save-inputs"),
        ("compare m.onnx wide.onnx", "no layout of"),
        ("compare free.onnx free.onnx", "--shape x:-1x3xSIZEx4"),
        ("compare huge.onnx huge.onnx", "too large"),
        ("compare large.onnx large.onnx", "the limit is 134217728"),
        ("compare large.onnx large.onnx --images floats.tif", "the limit is 134217728"),
        ("compare m.onnx crowd.onnx", "the limit is 134217728"),
        ("compare m.onnx m.onnx --max-batch 100000000", "Give --max-batch 29826161 or less"),
        ("compare m.onnx m.onnx --max-batch 100000000 --inputs inputs.npz", "Give --max-batch 29826161 or less"),
        ("build m.onnx -o m.engine --max-batch 100000000", "Give --max-batch 29826161 or less"),
        ("build m.onnx -o m.engine --max-batch 3000000000", "the limit is 2147483647"),
        ("compare m.onnx m.onnx --images floats.tif", "no known range"),
        ("compare closed.onnx closed.onnx --images floats.tif", "has no inputs"),
        ("compare m.onnx inputs.npz", "give it as --inputs"),
        ("compare m.onnx pickled.npz", "file of numbers"),
        ("compare a.npz m.onnx --seed 1", "dictates the inputs"),
        ("compare a.npz b.npz m.onnx", "recorded on other inputs"),
        ("record old.engine --script kit", "the model that it was built from"),
        ("record m.onnx", "either -o"),
        ("record m.onnx -o m.onnx", "would overwrite"),
    ],
)
def test_refusals(arguments, said, model, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    for name, shape in {"wide": ("n", 3, 6, 5), "free": ("n", 3, "h", 4), "huge": ("n", 3, 10**6, 10**6)}.items():
        simple(tmp_path / f"{name}.onnx", ("Sin", "x", "y"), shape=shape)
    simple(tmp_path / "large.onnx", ("Sin", "x", "y"), shape=("n", 3, 10**4, 10**4))
    simple(tmp_path / "crowd.onnx", ("Sin", "x", "y"), shape=(10**8, 3, 6, 4))
    save(tmp_path / "closed.onnx", [("Sin", "k", "y")], {}, "y", k=noise(2))
    Image.fromarray(noise(6, 4)).save("floats.tif")
    for seed, name in enumerate("ab"):
        np.savez(name, x=(x := noise(2, 3, 6, 4, seed=seed)), y=np.sin(x))
    np.savez("inputs", x=x)
    np.savez("pickled", x=np.array([{}]))
    (tmp_path / "bad.json").write_text('[{"x": [1, 2]}]')
    (tmp_path / "old.engine").write_bytes(b"ptrt" + bytes(60))
    outcome = cli(*arguments.split())
    assert outcome.status == 2 and said in outcome.err


def test_inputs_that_this_machine_cannot_hold_are_refused(tmp_path, monkeypatch, cli):
    monkeypatch.setattr("uffmig.core.limits._memory", lambda: 2**32)
    model = simple(tmp_path / "m.onnx", ("Sin", "x", "y"), shape=("n", 3, 6000, 6000))
    outcome = cli("compare", model, model)
    assert outcome.status == 2 and "this machine's 4" in outcome.err


def test_fix_takes_free_sizes_from_the_inputs(tmp_path):
    text = '<ir_version: 7, opset_import: ["" : 13]> g (float[n,3,h,w] x) => (float[n,3,h,w] y) { y = Relu(x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((2, 3, 7, 5), np.float32))
    proof = fix(tmp_path / "m.onnx", tmp_path / "fixed.onnx", inputs=tmp_path / "x.npy").checks[0]
    assert proof.status == "passed" and "on 2 inputs" in proof.detail
