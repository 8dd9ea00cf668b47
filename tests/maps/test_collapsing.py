import time

import pytest

from tests.maps.graphs import SPLIT, graph, names, record, wiring
from uffmig import InputError
from uffmig.frontend.maps.nodes import create_node, create_plugin_node
from uffmig.frontend.maps.notes import collecting

GATE = """
    x Placeholder
    y Placeholder
    gate/sum Add y x:0
    gate/tanh Tanh gate/sum
    gate/product Mul gate/sum x
    out Sub gate/product gate/tanh
"""


def plugin(name="P", op="Mine_TRT", **attributes):
    return create_plugin_node(name, op, **attributes)


@pytest.mark.parametrize("keys", [["split"], ["split:0"], ["split", "split:1", "split:2"]])
def test_a_split_keeps_its_numbering_and_its_unused_port(keys):
    g = graph(SPLIT)
    g.collapse_namespaces(dict.fromkeys(keys, plugin()))
    assert wiring(g) == {"x": [], "a": ["P:2"], "b": ["P", "P:2"], "P": ["x"]}
    replaced = record(g, "P")
    assert (replaced.inputs, replaced.outputs) == (["x:0"], ["split:0", "split:1", "split:2"])
    assert [(node.name, list(node.input)) for node in replaced.nodes] == [
        ("split/split_dim", []),
        ("split", ["split/split_dim", "x"]),
    ]


@pytest.mark.parametrize(("source", "count"), [("Unpack x num=4", 4), ("SplitV x num_split=2", 2), ("TopKV2 x", 2)])
def test_numbering_holds_through_identities(source, count):
    g = graph(f"x Placeholder\n n/s {source}\n n/a Identity n/s:1\n n/b Identity n/a\n out AddN n/b n/s n/s:1")
    g.collapse_namespaces({"n": plugin()})
    assert wiring(g)["out"] == ["P:1", "P", "P:1"]
    assert record(g, "P").outputs == [f"n/s:{number}" for number in range(count)]


def test_ports_and_inputs_follow_the_order_of_the_nodes():
    g = graph(GATE)
    g.collapse_namespaces({"gate": plugin()})
    assert wiring(g)["out"] == ["P:1", "P"]
    assert wiring(g)["P"] == ["y", "x:0"]
    assert record(g, "P").outputs == ["gate/tanh:0", "gate/product:0"]


def test_repeated_inputs_can_be_kept():
    g = graph(GATE)
    g.collapse_namespaces({"gate": plugin()}, unique_inputs=False)
    assert record(g, "P").inputs == ["y:0", "x:0", "x:0"]


def test_the_map_can_order_the_outputs():
    g = graph(GATE)
    g.collapse_namespaces({"gate": plugin()}, outputs={"P": ["gate/sum", "gate/product:0", "gate/tanh"]})
    assert wiring(g)["out"] == ["P:1", "P:2"]
    assert record(g, "P").outputs == ["gate/sum:0", "gate/product:0", "gate/tanh:0"]


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ({"P": ["gate/tanh"]}, "leave out gate/product"),
        ({"P": ["gate/tahn"]}, "Nearest names: gate/tanh"),
        ({"P": ["gate/tanh", "gate/tanh:0"]}, "repeat a tensor"),
        ({"Q": ["gate/tanh"]}, "Q, which is no plugin"),
    ],
)
def test_wrong_outputs_are_refused_and_change_nothing(outputs, message):
    g = graph(GATE)
    with pytest.raises(InputError, match=message):
        g.collapse_namespaces({"gate": plugin()}, outputs=outputs)
    assert wiring(g) == wiring(graph(GATE))


def test_at_the_end_of_the_graph_the_ends_are_the_outputs():
    g = graph("x Placeholder\n n/a Relu x\n n/b Tanh n/a\n n/unused Const\n n/top TopKV2 n/a")
    g.collapse_namespaces({"n": plugin()})
    assert record(g, "P").outputs == ["n/b:0", "n/top:0", "n/top:1"]


@pytest.mark.parametrize("together", [True, False])
def test_ports_pass_from_one_plugin_to_the_next(together):
    g = graph(SPLIT)
    entries = {"b": plugin("B"), "split": plugin("S")}
    for part in [entries] if together else [{key: node} for key, node in entries.items()]:
        g.collapse_namespaces(part)
    assert wiring(g)["B"] == ["S", "S:2"]
    assert record(g, "B").inputs == ["split:0", "split:2"]


def test_a_plugin_inside_a_later_one_keeps_its_numbering():
    g = graph(SPLIT)
    g.collapse_namespaces({"split": plugin("inner")})
    g.collapse_namespaces({"inner": plugin("outer")})
    assert wiring(g)["a"] == ["outer:2"]
    assert record(g, "outer").outputs == ["inner:0", "inner:1", "inner:2"]


def test_a_port_can_have_a_node_of_its_own():
    g = graph("next IteratorGetNext\n out Add next next:1")
    g.collapse_namespaces({"next": plugin("image", "Placeholder"), "next:1": plugin("info", "Placeholder")})
    assert wiring(g) == {"out": ["image", "info"], "image": [], "info": []}
    assert record(g, "info").outputs == ["next:1"]


def test_the_longest_key_wins_and_keys_match_whole_segments():
    g = graph("x Placeholder\n n/a Relu x\n n/m/b Relu n/a\n n/keep Relu n/m/b\n n_1 Relu n/keep")
    g.collapse_namespaces({"n": plugin("N"), "n/m": plugin("M")}, exclude_nodes=["n/keep"])
    assert wiring(g) == {"x": [], "n/keep": ["M"], "n_1": ["n/keep"], "N": ["x"], "M": ["N"]}


def test_an_op_with_outputs_of_its_own_is_named_once():
    g = graph("grid/a Const\n grid/b Const\n join/axis Const\n join ConcatV2 grid/a grid/b join/axis\n out Relu join")
    g.collapse_namespaces({"grid": plugin("Grid", "GridAnchor_TRT"), "join": create_node("Join", "ConcatV2", axis=2)})
    assert wiring(g) == {"out": ["Join"], "Grid": [], "Join": ["Grid"]}
    assert (record(g, "Grid").outputs, record(g, "Join").outputs) == ([], ["join:0"])


def test_a_square_of_a_stock_plugin_keeps_both_factors():
    g = graph("x Placeholder\n leaky Relu x\n out Mul leaky leaky")
    g.collapse_namespaces({"leaky": plugin(op="LReLU_TRT")})
    assert wiring(g)["out"] == ["P", "P"]


def test_merging_into_a_single_output_is_reported():
    g = graph(GATE)
    with collecting() as findings:
        g.collapse_namespaces({"gate": plugin(op="LReLU_TRT")})
    assert wiring(g)["out"] == ["P"]
    assert "replaces 2 different tensors" in findings[0].message


@pytest.mark.parametrize("by_hand", [True, False])
def test_a_new_input_reads_nothing(by_hand):
    g = graph("image Placeholder\n mean Const\n pre/sub Sub image:0 mean\n out Relu pre/sub")
    g.collapse_namespaces(dict.fromkeys(["image", "pre"], plugin("Input", "Placeholder")))
    if by_hand:
        g.find_nodes_by_name("Input")[0].input.remove("image:0")
    assert wiring(g)["Input"] == record(g, "Input").inputs == []
    assert names(record(g, "Input").nodes) == ["image", "pre/sub"]


def test_control_inputs_are_no_ports():
    g = graph("x Placeholder\n c NoOp\n n/a Relu x ^c\n n/check Assert n/a\n out Relu n/a\n late Const ^n/check")
    g.collapse_namespaces({"n": plugin()})
    assert (wiring(g)["P"], wiring(g)["late"]) == (["x", "^c"], ["^P"])
    assert (record(g, "P").inputs, record(g, "P").outputs) == (["x:0"], ["n/a:0"])


def test_the_record_follows_later_edits():
    g = graph("x Placeholder\n y Placeholder\n z Placeholder\n i Identity x\n n AddN i y z")
    g.collapse_namespaces({"n": plugin()})
    node = g.node_map["P"]
    node.input.remove("z")
    node.input.insert(0, "z")
    g.forward_inputs("i")
    assert (wiring(g)["P"], record(g, "P").inputs) == (["z", "x", "y"], ["z:0", "i:0", "y:0"])
    node.input[2] = "other"
    assert record(g, "P").inputs == ["z:0", "i:0", "y:0"]
    g.remove("z")
    node.input.append("extra")
    assert record(g, "P").inputs == ["i:0", "y:0", "extra:0"]


def test_a_plugin_that_was_appended_first_is_not_doubled():
    g, node = graph(SPLIT), plugin()
    g.append(node)
    g.collapse_namespaces({"split": "P"})
    assert names(g) == ["x", "a", "b", "P"]
    assert wiring(g)["P"] == ["x"]


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"split": plugin("a")}, "already has a Relu node named a"),
        ({"a": plugin(n=1), "b": plugin(n=2)}, "two different nodes named P"),
        ({"split": plugin("P"), "split:0": plugin("Q")}, "split:0 to two nodes"),
        ({"split": 3}, "entry 'split'"),
    ],
)
def test_contradictions_are_refused(entries, message):
    with pytest.raises(InputError, match=message):
        graph(SPLIT).collapse_namespaces(entries)


def test_a_long_chain_takes_linear_time():
    count = 20_000
    g = graph("n0 Placeholder\n" + "\n".join(f"n{i} Identity n{i - 1}" for i in range(1, count + 1)))
    start = time.process_time()
    g.forward_inputs([f"n{i}" for i in range(1, count // 2)])
    g.collapse_namespaces({f"n{i}": plugin(f"p{i // 5}") for i in range(count // 2, count)})
    assert wiring(g)[f"p{count // 10}"] == ["n0"]
    g.remove(f"n{count}", remove_exclusive_dependencies=True)
    assert len(g) == 0
    assert time.process_time() - start < 20
