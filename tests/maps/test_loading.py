import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

from tests.maps.graphs import SPLIT, graphdef, record, wiring
from uffmig import InputError, MissingComponentError, UffmigError
from uffmig.frontend.maps import edits, nodes
from uffmig.frontend.maps.plugin_maps import apply_map, map_file

CONFIG = """\
import graphsurgeon as gs
import tensorflow as tf
import tensorrt as trt
import uff
from tensorflow.python.platform import gfile

trt.init_libnvinfer_plugins(trt.Logger(trt.Logger.INFO), "")
plugin = gs.create_plugin_node("P", op="Split_TRT", axis=3, dtype=tf.compat.v1.float32)

def preprocess(graph):
    print("editing")
    graph.collapse_namespaces({"split": plugin})

if __name__ == "__main__":
    uff.from_tensorflow_frozen_model("model.pb")
"""
TOML = """\
version = 1

[[plugin]]
name = "P"
op = "Split_TRT"
replaces = ["split"]
attributes = { axis = 3, dtype = "float32" }
"""


@pytest.fixture
def apply(tmp_path):
    def run(text, name="config.py", function="", source=SPLIT):
        (tmp_path / name).write_bytes(dedent(text).encode())
        return apply_map(graphdef(source), f"{tmp_path / name}{function}")

    return run


def test_a_config_runs_and_leaves_no_trace(apply, capsys):
    watched = ("tensorflow", "tensorflow.compat.v1", "graphsurgeon", "uff", "tensorrt")
    before = [sys.modules.get(name) for name in watched], list(sys.path), list(sys.argv)
    proto, findings = apply(CONFIG)
    assert (wiring(proto)["b"], findings) == (["P", "P:2"], [])
    assert capsys.readouterr() == ("", "editing\n")
    assert ([sys.modules.get(name) for name in watched], sys.path, sys.argv) == before


def test_tensorflow_is_never_imported(tmp_path):
    (tmp_path / "config.py").write_text(CONFIG)
    program = f"""
        import sys
        from tests.maps.graphs import SPLIT, graphdef
        from uffmig.frontend.maps.plugin_maps import apply_map
        apply_map(graphdef(SPLIT), {str(tmp_path / "config.py")!r})
        print([name for name in sys.modules if name.startswith(("tensorflow", "tensorrt"))])
    """
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", dedent(program)], cwd=root, text=True).strip() == "[]"


def test_a_named_function_may_return_another_graph(apply):
    text = """
        import graphsurgeon as gs
        def add_plugin(graph):
            copy = gs.DynamicGraph(graph.as_graph_def())
            copy.remove("a")
            return copy
    """
    assert "a" not in wiring(apply(text, function=":add_plugin")[0])
    with pytest.raises(InputError, match=r"no function preprocess. .*config.py:add_plugin"):
        apply(text)


def test_map_file():
    assert map_file("a/config.py:add_plugin") == map_file(Path("a/config.py")) == Path("a/config.py")
    assert map_file("C:config") == Path("C:config")


def test_neighbours_are_imported_afresh(tmp_path):
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "settings.py").write_text(f"DROP = {name!r}")
        (tmp_path / name / "config.py").write_text("import settings\ndef preprocess(g): g.remove(settings.DROP)")
        assert {"a", "b"} - wiring(apply_map(graphdef(SPLIT), tmp_path / name / "config.py")[0]).keys() == {name}


def test_a_key_that_matches_nothing(apply):
    proto, findings = apply(CONFIG.replace('"split"', '"splitt"'))
    assert proto == graphdef(SPLIT)
    assert findings[0].message.startswith("The map's key splitt matches no node or namespace. Nearest names: split")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def preprocess(g):\n    g.node_map['a'].input.remove('z')", r"line 2: g.node_map.*\n  ValueError"),
        ("def preprocess(g):\n    g.remove(3)", r"line 2: g.remove\(3\)\n  Expected a node"),
        ("\nprint 'old'", r"line 2: print 'old'\n  SyntaxError"),
        ("import absent_module", "line 1: import absent_module\n  ModuleNotFoundError"),
        ("import tensorrt\ntensorrt.Builder()", r"line 2: .*\n  tensorrt.Builder cannot be called"),
        ("raise SystemExit(4)", r"exited \(4\)"),
        ("def preprocess(g, spec): pass", r"preprocess\(g, spec\) must take the graph alone"),
        ("def preprocess(g): g.remove(g)", "leaves no node"),
    ],
)
def test_a_failing_config_shows_its_line(apply, text, message):
    with pytest.raises(InputError, match=f"config.py.*{message}"):
        apply(text)
    assert "graphsurgeon" not in sys.modules


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("g.remove()", "TypeError: .*missing 1 required"),
        ("g.remove('a', no_such_option=True)", "TypeError: .*no_such_option"),
        ("g.remove(len(None) for _ in 'a')", "TypeError: .*has no len"),
        ("g.collapse_namespaces(['split'])", "Expected a dictionary, and got a list"),
        ("g.collapse_namespaces({}, outputs=['split'])", "Expected a dictionary"),
        ("g.find_node_inputs(None)", "Expected a node or a node's name, and got a NoneType"),
        ("g['split']", "Expected a node's number"),
        ("g.write(None)", "Expected a path"),
        ("gs.create_node(1.5)", "Expected a string"),
        ("gs.create_node('a', shape=3)", "Node a cannot hold shape=3"),
    ],
)
def test_a_wrong_call_is_blamed_on_its_line(apply, call, message):
    with pytest.raises(InputError, match=f"config.py, line 2: .*\n  {message}"):
        apply(f"import graphsurgeon as gs\ndef preprocess(g): {call}")


@pytest.mark.parametrize(("module", "function"), [(edits, "number_outputs"), (nodes, "as_dtype")])
def test_a_type_error_inside_our_graphsurgeon_is_ours(apply, module, function, monkeypatch):
    monkeypatch.setattr(module, function, lambda *arguments: len(None))
    with pytest.raises(UffmigError, match=r"TypeError at frontend/maps/.*bug in uffmig") as refusal:
        apply(CONFIG)
    assert not isinstance(refusal.value, InputError) and ", line " not in str(refusal.value)


def test_a_config_that_needs_tensorflow(apply):
    with pytest.raises(MissingComponentError, match=r"line 2: tf.Session\(\)\n.*uffmig run"):
        apply("import tensorflow as tf\ntf.Session()")


def test_a_plugin_that_would_feed_itself(apply):
    with pytest.raises(InputError, match="plugin P would read its own output, through between"):
        apply(CONFIG, source="x Placeholder\n split/a Relu x\n between Relu split/a\n split/b Relu between")


def test_toml_equals_the_config(apply):
    assert apply("\ufeff" + TOML.replace("\n", "\r\n"), "map.toml") == apply(CONFIG)


def test_toml_removes_forwards_and_orders(apply):
    text = TOML.replace("\n\n", '\nremove = ["a"]\nforward = ["i"]\n') + 'outputs = ["split:2", "split:0"]'
    proto, _ = apply(text, "map.toml", source=SPLIT + "i Identity split:2\n c Relu i")
    assert wiring(proto) == {"x": [], "b": ["P:1", "P"], "c": ["P"], "P": ["x"]}
    assert record(proto, "P").outputs == ["split:2", "split:0"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "", "must begin with `version = 1`"),
        ("version = 1", "version = 2", "Upgrade uffmig"),
        ("version = 1", "version = ", "not valid TOML.*line 1"),
        ("[[plugin]]", "[[plugins]]", "unknown key plugins. Nearest names: plugin"),
        ("[[plugin]]", "[plugin]", "double brackets"),
        ("replaces", "replace", "Plugin P has the unknown key replace"),
        ('["split"]', '"split"', "must be a list of names"),
        ('op = "Split_TRT"', "", "needs `op"),
        ("axis = 3", "axis = {}", "cannot hold axis"),
        ("axis", "name", "attribute named name"),
        ("axis", "node", "attribute named node"),
        ("version = 1", TOML, "Two plugins are named P"),
        ("version = 1", TOML.replace('"P"', '"Q"'), "Both Q and P replace split"),
    ],
)
def test_bad_toml(apply, old, new, message):
    with pytest.raises(InputError, match=f"map.toml.*{message}"):
        apply(TOML.replace(old, new), "map.toml")


@pytest.mark.parametrize(("name", "message"), [("absent.py", "Cannot read"), ("map.json", "is not a plugin map")])
def test_not_a_map(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        apply_map(graphdef(SPLIT), tmp_path / name)
