"""The order of a source graph's live nodes is kept between edits, and never past one."""

from pathlib import Path

from uffmig.core.tensors import Port
from uffmig.frontend.graph import Spec, link, new_node


def test_live_nodes_follow_every_edit():
    specs = [Spec("x", "Placeholder"), Spec("a", "Relu", [Port("x")]), Spec("y", "Neg", [Port("a")])]
    graph = link(Path("model.pb"), "graphdef", specs)

    def names():
        return [node.name for node in graph.live_nodes()]

    graph.outputs.append((Port("a"), graph.value(Port("a"))))
    assert names() == ["x", "a"]
    graph.outputs[0] = Port("y"), graph.value(Port("y"))
    graph.live_nodes().clear()
    assert names() == ["x", "a", "y"]
    graph.value(Port("a")).replace_all_uses_with(new_node("b", "Abs", [graph.value(Port("x"))]))
    assert names() == ["x", "b", "y"]
    graph.nodes["y"].resize_inputs(0)
    assert names() == ["y"]
