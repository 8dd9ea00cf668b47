"""What a file is, when it is not the model that its name promises."""

import base64
import bz2
import gzip
import io
import lzma
import pickle
import tarfile
import zipfile

import pytest

import uffmig
from tests.sources.files import dense
from tests.support.models import assert_same, run_onnx
from tests.support.samples import CLASSIFIER, ROOT, SPLIT, recording

ONNX = dense(producer_name="pytorch").SerializeToString()
MODELS = {"uff": CLASSIFIER.read_bytes(), "graphdef": SPLIT.read_bytes(), "onnx": ONNX}
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:%b\nsize 19315201\n" % (b"4d" * 32)


def zipped(members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def tarred():
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as archive:
        archive.add(SPLIT, "model.pb")
    return stream.getvalue()


LOOKALIKES = {
    "Git LFS pointer, not the file of 19315201 bytes.*git lfs pull": LFS,
    "Git LFS pointer": LFS.decode().replace("\n", "\r\n").encode("utf-16"),
    "web page": b"\n\n<!DOCTYPE html><html><style>\nnode { color: red }</style>",
    "server's error page": b'{\n  "message": "Not Found"\n}',
    r"archive \(zip": zipped({"model.onnx": ONNX}),
    r"archive \(gzip": gzip.compress(ONNX),
    r"archive \(tar": tarred(),
    r"archive \(bz2": bz2.compress(ONNX),
    r"archive \(xz": lzma.compress(ONNX),
    r"archive \(7z": b"7z\xbc\xaf\x27\x1c\x00\x04",
    r"archive \(zstd": b"\x28\xb5\x2f\xfd\x04\x00",
    r"archive \(rar": b"Rar!\x1a\x07\x01\x00",
    "NumPy arrays": SPLIT.with_name("tensorflow.npz").read_bytes(),
    "PyTorch file .a zip": zipped({"resnet/data.pkl": b"", "resnet/version": b"3"}),
    "PyTorch file .a pickle": pickle.dumps(0x1950A86A20F9469CFC6C, 2),
    "Python pickle": pickle.dumps({"conv.w_0": [1.0]}, 4),
    "Keras .keras": zipped({"metadata.json": '{"keras_version": "3.3.3"}', "config.json": "{}"}),
    "Keras HDF5": b"\x89HDF\r\n\x1a\n\x00\x00",
    "Keras model's JSON": b'{"class_name": "Sequential", "config": {}}',
    "PaddlePaddle program": b"\x0a\x0d\x08\x00\x10" + b"\xff" * 9 + b"\x01",
    "PaddlePaddle model's weights": bytes(16) + b"\x04\x00\x00\x00\x08\x05\x10\x01" + bytes(4),
    "TensorFlow Lite": b"\x1c\x00\x00\x00TFL3\x14\x00 \x00",
    "Caffe model": b"\x0a\x05LeNet\xa2\x06\x06\x0a\x04data",
    "Caffe network": b'name: "LeNet"\nlayer {\n  name: "data"\n}\n',
    "calibration cache": b"TRT-7103-EntropyCalibration2\ninput: 3c010a14\n",
    "nothing but zeros": bytes(5000),
}
TRANSFERS = {
    "every LF byte into CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "replacement characters": lambda data: data.decode(errors="replace").encode(),
    "re-encoded as UTF-8": lambda data: data.decode("latin-1").encode(),
    "UTF-16": lambda data: data.decode("cp437").encode("utf-16"),
    "base64": base64.encodebytes,
}


def assert_named(path, words, content=None):
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(uffmig.InputError, match=words) as refusal:
        uffmig.inspect(path)
    assert str(path) in str(refusal.value)


@pytest.mark.parametrize("words", LOOKALIKES)
def test_a_lookalike_is_named(words, tmp_path):
    assert_named(tmp_path / "model.onnx", words, LOOKALIKES[words])


@pytest.mark.parametrize("command", ["inspect", "convert", "build", "migrate", "fix"])
def test_every_command_names_the_founding_samples_fault(command, cli, tmp_path):
    out = [] if command == "inspect" else ["-o", tmp_path / "out"]
    outcome = cli(command, ROOT / "samples/refused/paddle_cut_off.onnx", *out)
    assert outcome.status == 2
    assert "ONNX model that was cut off: it declares at least 1054 bytes and has 530" in outcome.err


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("words", TRANSFERS)
def test_a_text_mode_transfer_is_named(kind, words, tmp_path):
    assert_named(tmp_path / "model", words, TRANSFERS[words](MODELS[kind]))


@pytest.mark.parametrize("kind", MODELS)
def test_dropped_carriage_returns_are_suspected(kind, tmp_path):
    sound = MODELS[kind]
    for at in (len(sound) // 2, len(sound) - 200):  # weights that happen to hold the pair
        content = (sound[:at] + b"\r\n" + sound[at + 2 :]).replace(b"\r\n", b"\n")
        assert_named(tmp_path / "model", "turned each to LF", content)


@pytest.mark.parametrize("kind", MODELS)
def test_a_cut_anywhere_is_noticed(kind, tmp_path):
    sound = MODELS[kind]
    assert_named(tmp_path / "m", rf"declares at least \d+ bytes and has {len(sound) // 2}", sound[: len(sound) // 2])
    for size in range(40, len(sound) - 10, 97):  # a cut between two nodes shows as a missing node
        (tmp_path / "m").write_bytes(sound[:size])
        try:
            found = uffmig.inspect(tmp_path / "m")
        except uffmig.InputError as error:
            assert "cut off" in str(error) or "incomplete" in str(error), size
        else:
            assert found.blockers or kind == "graphdef"


def test_onnx_cut_between_two_fields(tmp_path):
    assert_named(tmp_path / "m.onnx", "cut off: it has no graph", ONNX[:11])
    assert_named(tmp_path / "m.onnx", "cut off: it has no opset", ONNX[:-6])


def test_a_real_checkpoint(tmp_path):
    from tests.support.frozen import tf

    with tf.Graph().as_default(), tf.Session() as session:
        session.run(tf.get_variable("w", (30, 20)).initializer)
        tf.train.Saver().save(session, str(tmp_path / "model.ckpt"))
    files = list(tmp_path.iterdir())
    assert len(files) == 4
    for path in files:
        assert_named(path, "TensorFlow checkpoint")
        if ".data" not in path.name:
            assert_named(tmp_path / "renamed.pb", "TensorFlow checkpoint", path.read_bytes())


def test_a_real_engine(tmp_path):
    pytest.importorskip("tensorrt_rtx")
    assert_named(uffmig.build(CLASSIFIER, tmp_path / "model.uff").path, "a TensorRT engine")


@pytest.mark.parametrize(("kind", "name"), [("uff", "m.onnx"), ("graphdef", "m.uff"), ("onnx", "m.pb")])
def test_a_wrong_suffix_gets_a_note(kind, name, tmp_path):
    (path := tmp_path / name).write_bytes(MODELS[kind])
    for result in (uffmig.inspect(path), uffmig.convert(path, tmp_path / "new.onnx")):
        assert result.model_format == kind
        assert f"{name} is really" in result.notes[0].message


def test_a_decoded_uff_that_is_named_onnx_keeps_its_names(tmp_path):
    """NVIDIA's recipe for decoding an .etlt names its result .onnx, whatever it holds."""
    (path := tmp_path / "model.onnx").write_bytes(MODELS["uff"])
    conversion, (feed, expected) = uffmig.convert(path, tmp_path / "new.onnx"), recording(CLASSIFIER)
    assert [entry.name for entry in conversion.outputs] == ["output"]
    assert_same(run_onnx(conversion.path, feed), expected)
