"""Bad input ends in exit status 2 and a message that names the cause, and writes nothing."""

import numpy as np
import pytest
from google.protobuf import text_format

import uffmig
from tests.support.samples import CLASSIFIER, SPLIT
from tests.support.uff_files import UffFile
from uffmig.formats.schema import graphdef_pb2, uff_pb2


@pytest.fixture
def refusal(cli, tmp_path):
    def convert(model, *options):
        outcome = cli("convert", model, "-o", tmp_path / "out" / "m.onnx", *options)
        assert outcome.status == 2
        assert model.name in outcome.err
        assert not list((tmp_path / "out").glob("*"))
        return outcome.err

    return convert


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"\x08\x01\x12\x02\x0a\x00", "SavedModel"),
        (b"just some words", "not a model"),
        (b'node { name: "a" op: ', "damaged"),
        (CLASSIFIER.read_bytes()[:9000], "has 9000"),
        (SPLIT.read_bytes()[:700], "cut off"),
    ],
    ids=range(6),
)
def test_names_what_the_file_is(content, words, refusal, tmp_path):
    (model := tmp_path / "model.uff").write_bytes(content)
    assert words in refusal(model)


def test_missing_file_and_folder(refusal, tmp_path):
    assert "No such file" in refusal(tmp_path / "gone.uff")
    assert "folder" in refusal(tmp_path)


@pytest.mark.parametrize("save", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_text_graph_gives_the_same_model(save, tmp_path):
    text = text_format.MessageToString(graphdef_pb2.GraphDef.FromString(SPLIT.read_bytes()))
    (tmp_path / "model.pb").write_bytes(save(text))
    from_text, from_binary = (
        uffmig.convert(m, tmp_path / f"{i}.onnx") for i, m in enumerate((tmp_path / "model.pb", SPLIT))
    )
    assert from_text.model_format == "graphdef-text"
    assert from_text.path.read_bytes() == from_binary.path.read_bytes()


def test_text_dump_is_inspected_and_not_converted(refusal, tmp_path):
    meta = uff_pb2.MetaGraph.FromString(CLASSIFIER.read_bytes())
    for entry in meta.referenced_data:
        if len(entry.value.blob) > 32:
            entry.value.blob = b"(...%d bytes skipped...)" % len(entry.value.blob)
    (dump := tmp_path / "model.pbtxt").write_text(text_format.MessageToString(meta))
    assert uffmig.inspect(dump).outputs[0].shape == ("batch", 10)
    assert "leaves out the weights" in refusal(dump)


def looping_reference(u):
    u.meta.referenced_data.add(key="a", value=uff_pb2.Data(ref="a"))
    return u.node("y", "Const", values=uff_pb2.Data(ref="a"))


FAULTS = {
    "which is not in the file": lambda u: u.node("y", "Identity", "nowhere"),
    "two nodes have this name": lambda u: u.node(u.node("y", "Identity", "x"), "Identity", "x"),
    "depends on itself": lambda u: u.node("y", "Identity", u.node("z", "Identity", "y")),
    "its data is not in the file": looping_reference,
    "needs 24 bytes and has 3": lambda u: u.node("y", "Const", shape=[2, 3], values=uff_pb2.Data(blob=b"abc")),
    "larger than the 2 GiB": lambda u: u.node("y", "Const", shape=[10**6, 10**6], values=uff_pb2.Data(blob=b"abcd")),
    "without its value": lambda u: u.node("y", "GatherV2", "x", u.const("i", [], np.int64), axis=1),
    "without its exponent": lambda u: u.node("y", "Unary", "x", func="pow"),
    "lacks its field `func`": lambda u: u.node("y", "Binary", "x", "x"),
    "cannot reshape [batch, 6]": lambda u: u.node("y", "Reshape", "x", u.const("s", [2, -1, -1], np.int32)),
    "also the output": lambda u: "x",
}


@pytest.mark.parametrize("words", FAULTS)
def test_damaged_graph(words, refusal, tmp_path):
    u = UffFile()
    u.input("x", [-1, 6])
    assert words in refusal(u.save(tmp_path / "model.uff", FAULTS[words](u)))


def test_every_unsupported_op_is_listed_at_once(refusal, tmp_path):
    u = UffFile()
    first = u.node("first", "_Zeta", u.input("x", [-1, 6]))
    last = u.node("last", "_Private_TRT", u.node("second", "_Lgamma", u.node("again", "_Zeta", first)))
    said = refusal(u.save(tmp_path / "model.uff", last))
    assert "first, again: the op Zeta" in said
    assert "second: the op Lgamma" in said
    assert "last: nothing says what the plugin Private_TRT computes" in said


@pytest.mark.parametrize("sample", [CLASSIFIER, SPLIT], ids=["uff", "pb"])
def test_random_damage_never_gives_a_traceback(sample, tmp_path):
    rng, sound, refused = np.random.default_rng(0), sample.read_bytes(), 0
    for _ in range(150):
        content = bytearray(sound)
        for at in rng.integers(0, min(len(sound), 2500), 2):  # the nodes, which come before the weights
            content[at] = rng.integers(0, 128)
        (tmp_path / "model").write_bytes(content)
        try:
            uffmig.convert(tmp_path / "model", tmp_path / f"out.{rng.choice(['onnx', 'uff'])}")
        except uffmig.InputError:
            refused += 1
    assert refused > 30
