import configparser
import json
import shutil

import onnx
import pytest
import yaml

import uffmig
from tests.detectors.files import published_ssd_results
from tests.precision.harness import measured_ranges, write_cache
from tests.sources.files import dense, encode_etlt, etlt_header
from tests.support.models import assert_same, noise, run_onnx
from tests.support.samples import CLASSIFIER, ROOT, recording
from tests.support.uff_files import UffFile
from uffmig import InputError
from uffmig.api.deploy import deploy

CLEAN = """\
# The classifier
[property]
uff-file=model.uff
labelfile-path=../labels.txt
uff-input-dims=3;24;16;0
uff-input-blob-name=image
output-blob-names=output
batch-size=4
mean-file=/opt/mean.ppm

[class-attrs-all]
batch-size=unrelated
"""
NEW = CLEAN.replace("uff-file=model.uff", "onnx-file=model.onnx").replace(
    "uff-input-dims=3;24;16;0\nuff-input-blob-name=image", "infer-dims=3;24;16\nnetwork-input-order=0"
)
YAML = """\
property:
  uff-file: "model.uff"  # from 2019
  labelfile-path: labels.txt
  infer-dims:
    - 3
    - 24
    - 16
  # the order
  uff-input-order: 1
  batch-size: 4
class-attrs-all:
  topk: 20
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "old").mkdir()
    shutil.copy(CLASSIFIER, tmp_path / "old")

    def run(text, name="infer.txt", encoding="utf-8", **options):
        (tmp_path / "old" / name).write_bytes(text.encode(encoding))
        return deploy(tmp_path / "old" / name, tmp_path / "new", **options)

    return run


def settings(deployment):
    parser = configparser.ConfigParser(inline_comment_prefixes="#")
    parser.read(deployment.config, "latin-1")
    return dict(parser["property"])


def bindings(deployment):
    engine = deployment.report.engine
    return [(entry.name, entry.shape) for entry in (*engine.inputs, *engine.outputs)], engine.max_batch


def test_only_the_models_keys_change(run):
    deployment = run(CLEAN)
    assert deployment.config.read_text() == NEW
    assert deployment.config.with_name("infer.txt.diff").read_text() == deployment.diff
    assert "-uff-file=model.uff\n+onnx-file=model.onnx\n" in deployment.diff
    feed, expected = recording(CLASSIFIER)
    assert_same(run_onnx(deployment.report.conversion.path, {"image": feed["image"].transpose(0, 3, 1, 2)}), expected)


def test_the_sample_ssd_keeps_its_bindings_and_its_files(cli, tmp_path):
    outcome = cli("deploy", ROOT / "samples/ssd/config_infer.txt", "-o", tmp_path / "a/b", "--json")
    result = json.loads(outcome.out)
    assert (outcome.status, result["format"]) == (0, "uffmig.deployment")
    assert [entry["name"] for entry in result["report"]["engine"]["outputs"]] == ["NMS", "NMS_1"]
    assert "detectNet" not in outcome.out
    new = dict(line.split("=") for line in (tmp_path / "a/b/config_infer.txt").read_text().split("\n") if "=" in line)
    assert (tmp_path / "a/b" / new["labelfile-path"]).samefile(ROOT / "samples/ssd/labels.txt")
    assert (new["output-blob-names"], new["model-engine-file"]) == ("NMS;NMS_1", "ssd.onnx_b2_gpu0_fp32.engine")
    images = noise(2, 3, 10, 10)
    assert_same(run_onnx(tmp_path / "a/b" / new["onnx-file"], {"Input": images}), published_ssd_results(images))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace("\n", "\r\n"), "utf-16"),
        (CLEAN.replace("The", "Thé"), "latin-1"),
        (CLEAN.replace("=", " = ").replace(";", " ; ").replace("\nuff", "\n\tuff"), "utf-8"),
        (CLEAN.replace(";0", ";0;").replace("=output", "=output;").replace(".uff", ".uff;"), "utf-8"),
        (CLEAN.replace("model.uff", '"model.uff"  # old').replace("=4", "=4 # cameras"), "utf-8"),
        (CLEAN.replace("uff-file", "uff-file=gone.uff\nuff-input-dims=3;8;8;1\nuff-file"), "utf-8"),
        (CLEAN.replace("uff-input-blob-name=image\n", ""), "utf-8"),
    ],
)
def test_configs_as_people_save_them(run, text, encoding):
    deployment = run(text, encoding=encoding)
    assert bindings(deployment) == ([("image", ("batch", 3, 24, 16)), ("output", ("batch", 10))], 4)
    written = deployment.config.read_bytes()
    assert b"uff" not in written
    assert written.count(b"\r\n") == (written.count(b"\n") if "\r" in text else 0)
    assert written.startswith(b"# Th\xe9" if encoding == "latin-1" else b"# The")
    assert (b"# old\nonnx-file=model.onnx\n" in written) == ("# old" in text)


@pytest.mark.parametrize("dims", ["uff-input-dims=3;24;16;1", "infer-dims=24;16;3\nuff-input-order=1"])
def test_an_interleaved_input_stays_so(run, dims):
    deployment = run(CLEAN.replace("uff-input-dims=3;24;16;0", dims))
    new = settings(deployment)
    assert (new["infer-dims"], new["network-input-order"]) == ("3;24;16", "1")
    feed, expected = recording(CLASSIFIER)
    assert_same(run_onnx(deployment.report.conversion.path, feed), expected)


def test_yaml_keeps_its_comments(run):
    text = run(YAML, "infer.yml").config.read_text()
    assert yaml.safe_load(text) == {
        "property": {
            **{"onnx-file": "model.onnx", "labelfile-path": "../old/labels.txt", "infer-dims": "3;24;16"},
            **{"network-input-order": 1, "batch-size": 4},
        },
        "class-attrs-all": {"topk": 20},
    }
    assert "  # from 2019\n" in text
    assert "  # the order\n" in text


def test_options_win(run):
    text = CLEAN.replace("batch-size=4", "batch-size=4\nnetwork-mode=2").replace("=model.uff", "=/gone/model.uff")
    deployment = run(text, model=CLASSIFIER, max_batch=2, precision="fp32", shapes={"image": [-1, 24, 16, 3]})
    assert bindings(deployment) == ([("image", ("batch", 24, 16, 3)), ("output", ("batch", 10))], 2)
    new = settings(deployment)
    assert [new[key] for key in ("batch-size", "network-mode", "network-input-order")] == ["2", "0", "1"]


@pytest.mark.parametrize(
    ("mode", "cache", "new_mode", "op"),
    [(2, "", "2", "Cast"), (1, "cal.bin", "1", "QuantizeLinear"), (1, "gone.bin", "2", "Cast")],
)
def test_the_network_mode_becomes_the_precision(run, tmp_path, mode, cache, new_mode, op):
    plain = uffmig.convert(CLASSIFIER, tmp_path / "plain.onnx").path
    write_cache(tmp_path / "old/cal.bin", measured_ranges(plain, recording(CLASSIFIER)[0]))
    deployment = run(CLEAN.replace("batch-size=4", f"network-mode={mode}\nint8-calib-file={cache}"))
    assert deployment.report.engine
    assert op in {node.op_type for node in onnx.load(deployment.report.conversion.path).graph.node}
    new = settings(deployment)
    assert (new["network-mode"], new["int8-calib-file"]) == (new_mode, cache and f"../old/{cache}")
    assert any("gone.bin is missing" in note.message for note in deployment.notes) == (cache == "gone.bin")


def test_only_a_typed_precision_wins_on_the_command_line(cli, tmp_path):
    (tmp_path / "infer.txt").write_text(f"[property]\nuff-file={CLASSIFIER}\nnetwork-mode=2\n")
    for flags, is_half in (([], True), (["--precision", "fp32"], False)):
        assert ("--fp16" in cli("deploy", tmp_path / "infer.txt", "-o", tmp_path / "new", *flags).out) == is_half


TAO = CLEAN.replace("uff-file=model.uff", "tlt-encoded-model=model.etlt\ntlt-model-key=s3cret")


def test_an_etlt_is_decoded_with_the_configs_key(run, tmp_path):
    encode_etlt(tmp_path / "old/model.etlt", CLASSIFIER.read_bytes(), "image", "s3cret")
    deployment = run(TAO)
    assert bindings(deployment) == ([("image", ("batch", 3, 24, 16)), ("output", ("batch", 10))], 4)
    assert deployment.config.read_text() == NEW
    assert "s3cret" not in deployment.to_json()
    with pytest.raises(InputError, match="key does not fit"):
        run(TAO, key="another")


def test_an_etlt_that_holds_onnx_keeps_its_own_bindings(run, tmp_path):
    encode_etlt(tmp_path / "old/model.etlt", dense().SerializeToString(), "", "s3cret")
    assert bindings(run(TAO)) == ([("x", ("batch", 50)), ("y", ("batch", 30))], 4)


def test_an_etlt_without_its_key_is_refused(run, tmp_path, monkeypatch):
    monkeypatch.delenv("UFFMIG_KEY", raising=False)
    (tmp_path / "old/model.etlt").write_bytes(etlt_header("") + bytes(range(1, 99)))
    with pytest.raises(InputError, match=r"encrypted ONNX model\. Give the key"):
        run("[property]\ntlt-encoded-model=model.etlt\ninfer-dims=3;24;16")


def test_an_onnx_model_gets_its_free_sizes_from_the_config(run, tmp_path):
    text = '<ir_version: 7, opset_import: ["": 13]> g (float[N,H,W,3] x) => (float[N,H,W,3] y) { y = Tanh(x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "old/m.onnx")
    deployment = run("[property]\nonnx-file=m.onnx\ninfer-dims=3;8;6\nnetwork-input-order=1")
    assert bindings(deployment)[0][0] == ("x", ("batch", 8, 6, 3))
    assert settings(deployment) == {"onnx-file": "m.onnx", "infer-dims": "3;8;6", "network-input-order": "1"}


def test_a_numbered_output_may_be_a_binding_or_a_node(run, tmp_path):
    file = UffFile()
    x = file.input("x", [1, 3, 1, 1])
    ends = [file.node(name, "Activation", x, func=kind) for name, kind in (("y", "tanh"), ("y_1", "sigmoid"))]
    two = file.save(tmp_path / "two.uff", *ends)
    for model, names in ((two, ["y", "y_1"]), (ROOT / "samples/ssd/ssd.uff", ["NMS", "NMS_1"])):
        deployment = run(f"[property]\nuff-file={model}\noutput-blob-names={';'.join(names)}")
        assert [entry.name for entry in deployment.report.engine.outputs] == names


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "infer.txt",
            CLEAN.replace("batch-size=4", "tlt-model-key=s3cret # s3cret\n#tlt-model-key = f0rmer\n; s3cret"),
        ),
        ("infer.txt", f"{CLEAN}tlt-model-key=s3cret"),
        ("infer.yml", YAML.replace("  batch-size: 4", "  tlt-model-key: >\n    s3cret\n  gpu-id: 0 # key: s3cret.")),
    ],
)
def test_the_key_appears_nowhere(cli, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    outcome = cli("deploy", tmp_path / name, "--model", CLASSIFIER, "-o", tmp_path / "new")
    assert outcome.status == 0, outcome.err
    said = (outcome.out + outcome.err).encode() + b"".join(path.read_bytes() for path in (tmp_path / "new").iterdir())
    assert b"(hidden)" in said
    assert b"s3cret" not in said
    assert b"f0rmer" not in said


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("3;24;16;0", "3,24,16,0", "line 5: cannot read uff-input-dims=3,24,16,0. Write it as C;H;W;ORDER"),
        ("batch-size=4", "batch-size=0", "line 8: batch-size is 0"),
        ("batch-size=4", "Batch_Size=4", "line 8: DeepStream ignores this key. Spell it batch-size"),
        ("batch-size=4", "tlt-model-key s3cret", "line 8, is no setting"),
        ("batch-size=4", "onnx-file=a.onnx", "both uff-file and onnx-file"),
        ("uff-file=model.uff", "model-file=a.caffemodel", "Caffe"),
        ("=model.uff", "=gone.uff", "gone.uff, which does not exist. Give its place with --model"),
        ("[property]", "[primary-gie]", "no nvinfer config"),
        (CLEAN, "property:\n  tlt-model-key: *s3cret\n", "not valid YAML at line 2"),
        (CLEAN, "property: {uff-file: model.uff}", "one plain `key: value` to a line"),
    ],
)
def test_bad_configs_are_refused(run, tmp_path, old, new, message):
    with pytest.raises(InputError, match=message) as refusal:
        run(CLEAN.replace(old, new))
    assert "s3cret" not in str(refusal.value)
    assert not (tmp_path / "new").exists()


def test_the_old_config_is_never_overwritten(tmp_path):
    shutil.copytree(ROOT / "samples/ssd", tmp_path / "ssd")
    with pytest.raises(InputError, match="would overwrite the input"):
        deploy(tmp_path / "ssd/config_infer.txt", tmp_path / "ssd")
    assert not (tmp_path / "ssd/ssd.onnx").exists()
