"""A bug in uffmig is reported as one, and damage as damage."""

import pytest

import uffmig
from tests.support.samples import CLASSIFIER, SPLIT
from uffmig.formats.schema.graphdef_pb2 import GraphDef
from uffmig.frontend.old_parser import parser
from uffmig.frontend.reading.uff_ops import TRANSLATORS
from uffmig.lowering.registry import HANDLERS
from uffmig.lowering.uff.writer import OP_WRITERS
from uffmig.transforms.repair.sites import RULES


def slip(first, *others):
    return len(None)


def assert_ours(message):
    assert "bug in uffmig" in message and "TypeError at " in message
    assert not any(blame in message.lower() for blame in ("damaged", "--shape", "again"))


@pytest.mark.parametrize(
    ("table", "op", "entry", "model", "output"),
    [
        (HANDLERS, "Conv2D", lambda b, node, x, kernel: slip(x), SPLIT, "m.onnx"),
        (OP_WRITERS, "Conv2D", slip, SPLIT, "m.uff"),
        (TRANSLATORS, "Conv", (2, slip), CLASSIFIER, "m.onnx"),
        (RULES, "Conv", [(None, slip)], SPLIT, "m.onnx"),
    ],
    ids=["lowering", "writing", "reading", "repair"],
)
def test_a_type_error_on_a_sound_node_is_ours(table, op, entry, model, output, tmp_path, monkeypatch):
    import uffmig.lowering.uff.ops  # which would otherwise register over the entry

    monkeypatch.setitem(table, op, entry)
    with pytest.raises(uffmig.UffmigError) as refusal:
        uffmig.convert(model, tmp_path / output)
    assert_ours(str(refusal.value))


def test_a_type_error_in_the_model_of_the_old_parser_is_ours(monkeypatch):
    monkeypatch.setattr(parser, "validate", slip)
    assert_ours(uffmig.check(CLASSIFIER, target="8.5").blockers[-1].message)


def test_an_attribute_of_the_wrong_kind_is_named_as_damage(tmp_path):
    graph = GraphDef.FromString(SPLIT.read_bytes())
    next(node for node in graph.node if node.op == "Split").attr["num_split"].s = b"two"
    (tmp_path / "m.pb").write_bytes(graph.SerializeToString())
    with pytest.raises(uffmig.InputError, match="num_split") as refusal:
        uffmig.convert(tmp_path / "m.pb", tmp_path / "m.onnx")
    assert "bug" not in str(refusal.value)
