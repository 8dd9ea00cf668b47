import numpy as np
import pytest

from tests.maps.graphs import SPLIT, graph, graphdef, names, wiring
from uffmig import InputError
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.frontend.maps.dtypes import DTYPES, make_ndarray, make_tensor_proto
from uffmig.frontend.maps.graphs import DynamicGraph, StaticGraph
from uffmig.frontend.maps.nodes import create_node, create_plugin_node, update_node
from uffmig.frontend.maps.notes import collecting


@pytest.mark.parametrize(
    ("value", "key", "stored"),
    [
        (3, "v_u_int", {"i": 3}),
        (True, "v_u_int", {"i": 1}),
        (np.int64(3), "v_u_int", {"i": 3}),
        (2.0, "v_u_float", {"f": 2.0}),
        ("SIGMOID", "v_u_str", {"s": b"SIGMOID"}),
        ((1, 2), "v_u_ilist", {"list": {"i": [1, 2]}}),
        ([1, 0.5], "v_u_flist", {"list": {"f": [1.0, 0.5]}}),
        (DTYPES["int32"], "v", {"type": pb.DT_INT32}),
    ],
)
def test_plugin_attributes_carry_their_type(value, key, stored):
    assert dict(create_plugin_node("p", v=value).attr) == {key: pb.AttrValue(**stored)}


def test_ordinary_nodes():
    node = create_node("Relu", inputs=["a:1", create_node("b")], dtype=np.float16, shape=[None, 3], axis=2, keep=True)
    assert (node.op, list(node.input)) == ("Relu", ["a:1", "b"])
    assert (node.attr["dtype"].type, node.attr["axis"].i, node.attr["keep"].b) == (pb.DT_HALF, 2, True)
    assert [dim.size for dim in node.attr["shape"].shape.dim] == [-1, 3]
    constant = create_node("c", "Const", value=np.arange(6, dtype=np.int32).reshape(2, 3))
    assert constant.attr["dtype"].type == pb.DT_INT32
    assert make_ndarray(constant.attr["value"].tensor).tolist() == [[0, 1, 2], [3, 4, 5]]


def test_an_update_replaces_a_field_of_another_type():
    node = create_plugin_node("p", scale=2)
    update_node(node, op="New", trt_plugin=True, scale=2.5)
    assert (node.name, node.op, list(node.attr)) == ("p", "New", ["scale_u_float"])


@pytest.mark.parametrize("attributes", [{"v": {}}, {"v": [[1]]}, {"v": 2**70}, {"dtype": "real"}, {"shape": 3}])
def test_a_value_that_no_node_can_hold(attributes):
    with pytest.raises(InputError, match="Node p cannot hold"):
        create_plugin_node("p", **attributes)


def test_constants_agree_with_tensorflow():
    tf = pytest.importorskip("tensorflow")
    for value, options in [(1.5, {"shape": [2, 2]}), ([1, 2], {}), (np.float16([1, 2]), {}), (True, {})]:
        theirs = tf.make_tensor_proto(value, **options)
        for tensor in (theirs, make_tensor_proto(value, **options)):
            np.testing.assert_array_equal(make_ndarray(tensor), tf.make_ndarray(theirs), strict=True)


def test_searching():
    g = StaticGraph(graphdef(SPLIT + "n/a AddV2 a b"))
    assert names(g.find_nodes_by_op("Add")) == ["b"]
    assert names(g.find_nodes_by_op(["Add.*", "Relu"])) == ["a", "b", "n/a"]
    assert names(g.find_nodes_by_name("a")) == ["a", "n/a"]
    assert names(g.find_nodes_by_path(["a", "split/.*", "("])) == ["split/split_dim", "a"]
    assert names(g.find_node_inputs("a")) == ["split"]
    assert names(g.find_node_inputs_by_op(g.node_map["split"], "Const")) == ["split/split_dim"]
    assert names(g.find_node_inputs_by_name("n/a", "b")) == ["b"]
    assert list(map(names, g.find_node_chains_by_op(["Split", "Add", "AddV2"]))) == [["split", "b", "n/a"]]
    assert names(g.node_outputs["split"]) == ["a", "b"]
    assert (names(g.graph_inputs), names(g.graph_outputs)) == (["x"], ["n/a"])
    with pytest.raises(KeyError, match="Nearest names: split"):
        g.node_map["splt"]


def test_forwarding_keeps_ports_and_puts_control_inputs_last():
    g = graph(SPLIT + "c NoOp\n i Identity split:1 ^c\n j Identity i:0\n n IdentityN a j\n out Sub n:1 j\n k Const ^j")
    g.forward_inputs(g.find_nodes_by_op("IdentityN?"))
    assert wiring(g)["out"] == ["split:1", "split:1", "^c"]
    assert wiring(g)["k"] == ["^split", "^c"]


def test_forwarding_a_loop_is_refused():
    with pytest.raises(InputError, match="loop of forwarded nodes"):
        graph("a Identity b\n b Identity a").forward_inputs(["a", "b"])


def test_removing():
    g = graph(SPLIT + "w Const\n r Identity w\n c Mul r a\n out AddN c:0 split:1 ^c")
    with collecting() as findings:
        g.remove(["c", "outt"], remove_exclusive_dependencies=True)
    assert names(g) == ["x", "split/split_dim", "split", "b", "out"]
    assert wiring(g)["out"] == ["split:1"]
    assert findings[0].message.startswith("There is no node outt to remove. Nearest names: out")


def test_nodes_stay_editable_across_edits():
    g = graph(SPLIT)
    held = g.node_map["b"]
    g.remove(g.node_map["a"])
    g.collapse_namespaces({"split": create_plugin_node("P")})
    g._internal_graphdef.node.extend([create_node("late", "Const")])
    held.input[0] = "late"
    assert wiring(g)["b"] == ["late", "P:2"]
    assert "late" in g.node_map


def test_files(tmp_path):
    proto = graphdef(SPLIT)
    DynamicGraph(proto).remove("a")
    StaticGraph(proto).write(tmp_path / "model.pb")
    g = DynamicGraph(str(tmp_path / "model.pb"))
    g.write_tensorboard(tmp_path / "logs")
    assert StaticGraph(tmp_path / "logs" / "graph.pbtxt").as_graph_def() == graphdef(SPLIT)
    with pytest.raises(InputError, match="would overwrite the input"):
        g.write(tmp_path / "model.pb")


def test_tensorflows_messages_are_accepted():
    tf = pytest.importorskip("tensorflow").compat.v1
    g = DynamicGraph(tf.GraphDef.FromString(graphdef(SPLIT).SerializeToString()))
    g.collapse_namespaces({"split": update_node(tf.NodeDef(name="P", op="Mine"), dtype=tf.int32)})
    g.append(tf.NodeDef(name="c", op="Const"))
    assert names(g) == ["x", "a", "b", "P", "c"]
    assert g.node_map["P"].attr["dtype"].type == pb.DT_INT32
