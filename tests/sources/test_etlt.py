"""TAO's .etlt files. Those that encode one need NVIDIA's package."""

import sys
import tempfile

import numpy as np
import pytest

import uffmig
from tests.sources.files import dense, dense_in_numpy, encode_etlt, etlt_header
from tests.support.models import assert_same, noise, run_onnx
from tests.support.samples import CLASSIFIER, recording
from uffmig.formats.model_files import open_model

KEY = "c2VjcmV0-owner_key"
OPAQUE = np.random.default_rng(0).bytes(500)


@pytest.fixture(autouse=True)
def no_key_in_the_environment(monkeypatch):
    monkeypatch.delenv("UFFMIG_KEY", raising=False)


@pytest.fixture(params=["uff", "onnx"])
def encoded(request, tmp_path):
    """An .etlt file, a feed, and the right outputs."""
    if request.param == "uff":
        return encode_etlt(tmp_path / "m.etlt", CLASSIFIER.read_bytes(), "image", KEY), *recording(CLASSIFIER)
    x = noise(2, 50)
    return encode_etlt(tmp_path / "m.etlt", dense().SerializeToString(), "", KEY), {"x": x}, dense_in_numpy(x)


@pytest.mark.parametrize(("name", "words"), [("Input", "UFF model with the input Input"), ("", "encrypted ONNX")])
def test_the_header_tells_without_a_key(name, words, cli, tmp_path):
    (path := tmp_path / "yolov4.etlt").write_bytes(etlt_header(name) + OPAQUE)
    assert [entry.name for entry in uffmig.inspect(path).inputs] == ([name] if name else [])
    shown = cli("inspect", path)
    assert shown.status == 0
    assert words in shown.out and "--key" in shown.out
    for command in ("convert", "build", "migrate", "fix"):
        refused = cli(command, path, "-o", tmp_path / "out")
        assert refused.status == 2
        assert words in refused.err and "UFFMIG_KEY" in refused.err


def test_without_nvidias_package(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "eff_tao_encryption.tao_codec", None)
    (path := tmp_path / "m.etlt").write_bytes(etlt_header("Input") + OPAQUE)
    outcome = cli("convert", path, "--key", KEY, "-o", tmp_path / "m.onnx")
    assert outcome.status == 3
    assert '".[tao]"' in outcome.err and KEY not in outcome.err


def test_the_key_comes_from_the_option_or_the_environment(encoded, tmp_path, monkeypatch):
    path, feed, expected = encoded
    monkeypatch.setenv("UFFMIG_KEY", "another")
    assert_same(run_onnx(uffmig.convert(path, tmp_path / "a.onnx", key=KEY).path, feed), expected)
    monkeypatch.setenv("UFFMIG_KEY", KEY)
    assert_same(run_onnx(uffmig.convert(path, tmp_path / "b.onnx").path, feed), expected)
    assert uffmig.inspect(path).ops


def test_a_wrong_key_is_named(encoded):
    for number in range(20):
        with pytest.raises(uffmig.InputError, match="The key does not fit") as refusal:
            uffmig.inspect(encoded[0], key=f"{KEY}{number}")
        assert KEY not in str(refusal.value)


def test_a_cut_off_file_is_no_wrong_key(encoded):
    encoded[0].write_bytes(encoded[0].read_bytes()[:3000])
    with pytest.raises(uffmig.InputError, match="cut off"):
        uffmig.inspect(encoded[0], key=KEY)


@pytest.mark.parametrize("command", ["build", "migrate"])
def test_neither_the_key_nor_the_plain_model_leaks(command, encoded, cli, tmp_path, monkeypatch):
    pytest.importorskip("tensorrt_rtx")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))  # any temporary file there would raise
    out = tmp_path / "out"
    outcome = cli(command, encoded[0], "--key", KEY, "--precise", "-o", out / "m.engine" if command == "build" else out)
    assert outcome.status == 0, outcome.err
    assert (out / "m.engine").exists()
    assert KEY not in outcome.out + outcome.err + repr(open_model(encoded[0], KEY))
    assert not [path for path in out.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.etlt", "out"]


def test_converting_to_fp16_runs_the_model_from_memory(encoded, tmp_path, monkeypatch):
    made, make = [], tempfile.mkdtemp
    monkeypatch.setattr(tempfile, "mkdtemp", lambda *given, **named: made.append(make(*given, **named)) or made[-1])
    uffmig.convert(encoded[0], tmp_path / "m.onnx", key=KEY, precision="fp16")
    assert made and all(folder.startswith("/dev/shm/") for folder in made)
