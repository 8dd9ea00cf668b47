"""UFF files whose ports were lost or written as `node:1`."""

import numpy as np
import pytest

import uffmig
from tests.support.frozen import freeze, tf
from tests.support.models import assert_same, noise, run_onnx
from tests.support.parser_rules import assert_parser_safe, nodes_of, strip_ports
from tests.support.uff_files import UffFile
from uffmig.formats.schema import uff_pb2

X = noise(2, 5, 6)
EXPECTED = [X[..., 4:] - np.tanh(X[..., :2])]
COUNTS = {"_Split": 3, "_Thirds_TRT": 3}


def patched_file(path, plugin=False):
    u = UffFile()
    x = u.input("x", [-1, 5, 6]) + ":0"
    if plugin:
        u.node("split", "_Thirds_TRT", x, parts_u_int=3)
    else:
        u.node("split", "_Split", u.const("split/split_dim", 2, np.int32), x, num_split=3)
    return u.save(
        path, u.node("y", "Binary", "split:2", u.node("Tanh", "Activation", "split", func="tanh"), func="sub")
    )


@pytest.fixture
def source(tmp_path):
    def build(x):
        first, _, last = tf.split(x, 3, 2)
        return tf.subtract(tf.identity(last), tf.tanh(first), name="y")

    plugin = 'name = "split"\nop = "Thirds_TRT"\nreplaces = ["split"]\nattributes = { parts = 3 }'
    (tmp_path / "map.toml").write_text(f"version = 1\n[[plugin]]\n{plugin}")
    return {"source": freeze(tmp_path / "m.pb", build, x=[None, 5, 6]).path, "plugin_map": tmp_path / "map.toml"}


def result_of(model, **options):
    return run_onnx(uffmig.convert(model, model.with_suffix(".onnx"), **options).path, {"x": X})


def test_patched_file_is_read_and_mended_alone(tmp_path):
    patched = patched_file(tmp_path / "patched.uff")
    assert_same(result_of(patched), EXPECTED)
    fixed = uffmig.fix(patched, tmp_path / "fixed.uff").path
    assert_parser_safe(fixed, COUNTS)
    assert not any(node.operation.startswith("_") for node in nodes_of(fixed).values())
    assert_same(result_of(fixed), EXPECTED)


@pytest.mark.parametrize("command", ["convert", "fix"])
def test_lost_ports_are_refused_with_both_remedies(command, cli, tmp_path):
    lost = strip_ports(patched_file(tmp_path / "patched.uff"), tmp_path / "lost.uff")
    outcome = cli(command, lost, "-o", tmp_path / ("m.onnx" if command == "convert" else "m.uff"))
    assert outcome.status == 2
    assert all(words in outcome.err for words in ("Tanh, y: reads one of the 3 outputs of split", "--source", "--port"))
    assert [(use.node, use.port, use.readers) for use in uffmig.inspect(lost).ports] == [("split", None, ("Tanh", "y"))]


def test_ports_stated_by_flag(cli, tmp_path):
    lost = strip_ports(patched_file(tmp_path / "patched.uff"), tmp_path / "lost.uff")
    out = ("-o", tmp_path / "fixed.uff")
    assert "Tanh: reads one of" in cli("fix", lost, *out, "--port", "y=split:2").err
    assert "does not fit y" in cli("fix", lost, *out, "--port", "y=split:2,split:1").err
    assert (
        "does not exist"
        in cli("convert", lost, "-o", tmp_path / "m.onnx", "--port", "y=split:3", "--port", "Tanh=split:0").err
    )
    assert cli("fix", lost, *out, "--port", "y=split:2", "--port", "Tanh=split:0").status == 0
    assert_same(result_of(tmp_path / "fixed.uff"), EXPECTED)


@pytest.mark.parametrize("bind", [None, "concat", "index"])
def test_plugin_is_mended_from_its_source(bind, source, tmp_path):
    lost = strip_ports(patched_file(tmp_path / "patched.uff", plugin=True), tmp_path / "lost.uff")
    assert_same(result_of(lost, **source), EXPECTED)
    fixed = uffmig.fix(lost, tmp_path / "fixed.uff", bind=bind, **source)
    assert_parser_safe(fixed.path, COUNTS)
    plugins = [node for node in nodes_of(fixed.path).values() if node.operation == "_Thirds_TRT"]
    assert len(plugins) == (2 if bind == "index" else 1)
    assert any(("output_index" if bind == "index" else "one Concat") in note.message for note in fixed.notes)
    assert_same(result_of(fixed.path, **source), EXPECTED)


def test_a_source_that_is_not_the_files_is_refused(source, tmp_path):
    lost = strip_ports(patched_file(tmp_path / "patched.uff"), tmp_path / "lost.uff")
    other = freeze(tmp_path / "other.pb", lambda x: tf.negative(x, name="y"), x=[None, 5, 6])
    with pytest.raises(uffmig.InputError, match="does not record which"):
        uffmig.fix(lost, tmp_path / "fixed.uff", source=other.path)


def test_bind_slices_drops_the_plugin(source, tmp_path):
    written = uffmig.convert(
        source["source"], tmp_path / "m.uff", plugin_map=source["plugin_map"], bind={"split": "slices"}
    )
    assert uffmig.inspect(written.path).plugins == ()
    assert_same(result_of(written.path), EXPECTED)


@pytest.mark.parametrize(
    ("bind", "words"), [("concat", "differ in type"), ("glue", "not glue"), ({"z": "index"}, "z: --bind")]
)
def test_impossible_bind_is_refused(bind, words, tmp_path):
    frozen = freeze(tmp_path / "m.pb", lambda x: tf.nn.top_k(x, 2), x=[None, 5])
    (tmp_path / "config.py").write_text(
        "import graphsurgeon as gs\ndef preprocess(graph):\n"
        "    graph.collapse_namespaces({'TopKV2': gs.create_plugin_node('TopKV2', op='Best_TRT')})"
    )
    with pytest.raises(uffmig.InputError, match=words):
        uffmig.convert(frozen.path, tmp_path / "m.uff", plugin_map=tmp_path / "config.py", bind=bind)


@pytest.mark.parametrize("bind", ["concat", "index"])
def test_a_split_that_no_map_names_needs_no_plugin_whatever_is_asked(bind, source, tmp_path):
    written = uffmig.convert(source["source"], tmp_path / "m.uff", bind=bind)
    assert uffmig.inspect(written.path).plugins == ()
    assert [note.nodes for note in written.notes if f"--bind {bind} has no effect" in note.message] == [("split",)]
    assert_same(result_of(written.path), EXPECTED)


@pytest.mark.parametrize(("op", "status"), [("_Split_TRT", 2), ("_Swish_TRT", 0)])
def test_a_plugin_that_is_read_twice_is_never_passed_in_silence(op, status, cli, tmp_path):
    u = UffFile()
    u.node("p", op, u.input("x", [-1, 6]))
    model = u.save(tmp_path / "m.uff", u.node("y", "Binary", "p", "p", func="sub"))
    for command in (
        ["fix", model, "-o", tmp_path / "f.uff"],
        ["convert", model, "--keep-plugins", "-o", tmp_path / "o"],
    ):
        outcome = cli(*command)
        assert (outcome.status, "--port" in outcome.out + outcome.err) == (status, True)


def test_an_input_without_a_shape_takes_that_of_the_source(tmp_path):
    frozen = freeze(tmp_path / "m.pb", lambda x: tf.negative(x, name="y"), x=[None, 5, 6])
    meta = uff_pb2.MetaGraph.FromString(uffmig.convert(frozen.path, tmp_path / "m.uff").path.read_bytes())
    next(node for node in meta.graphs[0].nodes if node.id == "x").fields.pop("shape")
    (tmp_path / "m.uff").write_bytes(meta.SerializeToString())
    assert uffmig.inspect(tmp_path / "m.uff").blockers
    assert uffmig.inspect(tmp_path / "m.uff", source=frozen.path).inputs[0].shape == ("batch", 5, 6)
