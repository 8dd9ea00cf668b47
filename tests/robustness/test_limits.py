"""A small file that asks for much is refused before anything is allocated. See docs/limits.md."""

import tracemalloc

import numpy as np
import pytest

import uffmig
from tests.support.uff_files import UffFile
from uffmig.core import limits
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.formats.schema import uff_pb2
from uffmig.frontend.maps.dtypes import shape_proto
from uffmig.frontend.maps.nodes import create_node

MILLION = 10**6


class Frozen:
    def __init__(self):
        self.graph = pb.GraphDef()
        self.x = self.input(1, 8, 8, 3)

    def add(self, op, *inputs, **attributes):
        self.graph.node.append(create_node(f"n{len(self.graph.node)}", op, inputs=inputs, **attributes))
        return self.graph.node[-1].name

    def input(self, *shape):
        return self.add("Placeholder", dtype=np.float32, shape=shape)

    def ints(self, values):
        return self.add("Const", value=np.array(values, np.int32))

    def floats(self, shape, listed=(1,)):
        """The last value repeats to fill the shape."""
        name, tensor = self.add("Const"), pb.TensorProto(dtype=pb.DT_FLOAT, float_val=listed)
        tensor.tensor_shape.CopyFrom(shape_proto(shape))
        self.graph.node[-1].attr["value"].tensor.CopyFrom(tensor)
        return name

    def plus_input(self, *terms):
        return self.add("AddN", self.input(1), *terms)


REFUSED = {
    "constant": ("larger than the 2 GiB", lambda g: g.plus_input(g.floats([MILLION, MILLION], [1, 2]))),
    "constants together": ("expand to", lambda g: g.plus_input(*(g.floats([2**28]) for _ in range(3)))),
    "Fill": ("256 GiB", lambda g: g.add("Fill", g.ints([MILLION, MILLION]), g.floats([]))),
    "Tile": ("256 GiB", lambda g: g.add("Tile", g.floats([2, 2]), g.ints([MILLION, MILLION]))),
    "outer product": ("256 GiB", lambda g: g.add("Mul", g.floats([MILLION, 1]), g.floats([MILLION]))),
    "input": ("256 GiB", lambda g: g.add("Relu", g.input(1, MILLION, MILLION))),
    "rank": ("33 axes", lambda g: g.add("Reshape", g.input(1), g.ints([1] * 33))),
    "rank of a result": ("do not fit a result", lambda g: g.add("Fill", g.ints([3]), g.x)),
    "sizes": ("at most 32 axes", lambda g: g.add("Reshape", g.x, g.floats([10 * MILLION]))),
    "axes": ("limit is 4096", lambda g: g.add("Sum", g.x, g.floats([10 * MILLION]))),
    "ports": ("more than 4096 outputs", lambda g: g.add("Unpack", g.x, num=2**31)),
    "edges": ("edges", lambda g: [g.add("Unpack", g.x, num=4096) for _ in range(1000)][-1]),
    "LinSpace": ("table of", lambda g: g.add("LinSpace", g.floats([]), g.floats([]), g.ints(2**31 - 1))),
    "LRN": ("table of", lambda g: g.add("LRN", g.input(1, 1, 1, MILLION), depth_radius=50)),
    "ResizeArea": ("table of", lambda g: g.add("ResizeArea", g.x, g.ints([2**30, 1]))),
    "band": ("table of", lambda g: g.add("MatrixBandPart", g.input(1, 10**5, 10**5), g.ints(0), g.ints(1))),
}


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def convert(graph, output, folder, suffix=".onnx"):
    (folder / "m.pb").write_bytes(graph.graph.SerializeToString())
    options = {"via": "uffmig"} if suffix == ".onnx" else {"keep_plugins": True}
    return uffmig.convert(folder / "m.pb", folder / "out" / f"m{suffix}", outputs=[output], **options)


@pytest.mark.parametrize(("words", "build"), REFUSED.values(), ids=REFUSED)
def test_refused_at_once(words, build, tmp_path):
    graph = Frozen()
    convert(graph, graph.add("Relu", graph.x), tmp_path).path.unlink()  # imports must not count
    output = build(graph)

    def refuse():
        with pytest.raises(uffmig.InputError, match=words):
            convert(graph, output, tmp_path)

    assert peak_bytes(refuse) < 20 * MILLION
    assert not list((tmp_path / "out").iterdir())


def test_a_uff_file_cannot_hold_them_either(tmp_path):
    graph = Frozen()
    with pytest.raises(uffmig.InputError, match="holds 2 GiB"):
        convert(graph, REFUSED["constants together"][1](graph), tmp_path, ".uff")


def test_a_long_range_stays_an_op(tmp_path):
    graph = Frozen()
    numbers = graph.add("Cast", graph.add("Range", *map(graph.ints, (0, 10**9, 1))), DstT=np.float32)
    assert convert(graph, graph.plus_input(numbers), tmp_path).path.stat().st_size < 1000


@pytest.mark.parametrize("grown_by", ["reading", "folding"])
def test_many_modest_constants_add_up(grown_by, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXPANSION_BYTES", 10 * MILLION)
    graph = Frozen()

    def term():
        if grown_by == "reading":
            return graph.floats([MILLION], [1, 2])
        return graph.add("Fill", graph.ints([MILLION]), graph.floats([]))

    terms = [term(), term()]
    convert(graph, graph.plus_input(*terms), tmp_path)
    with pytest.raises(uffmig.InputError, match="expand to"):
        convert(graph, graph.plus_input(*terms, term()), tmp_path)


def test_data_that_many_nodes_refer_to_is_held_once(tmp_path):
    file = UffFile()
    file.const("w", np.zeros(MILLION // 4, np.float32))
    for at in range(200):
        file.node(f"w{at}", "Const", shape=[MILLION // 4], values=uff_pb2.Data(ref="weights_w"))
    path = file.save(tmp_path / "m.uff", file.node("y", "Identity", file.input("x", [1, 3])))
    uffmig.inspect(path)
    assert peak_bytes(lambda: uffmig.inspect(path)) < 20 * MILLION


def test_too_many_nodes(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_NODES", 2)
    graph, file = Frozen(), UffFile()
    with pytest.raises(uffmig.InputError, match="has 3 nodes"):
        convert(graph, graph.plus_input(), tmp_path)
    with pytest.raises(uffmig.InputError, match="has 3 nodes"):
        uffmig.inspect(file.save(tmp_path / "m.uff", file.node("y", "Identity", file.input("x", [1, 3]))))


def test_too_large_a_file(tmp_path):
    with (tmp_path / "m.pb").open("wb") as file:
        file.truncate(2**34 + 1)
    with pytest.raises(uffmig.InputError, match="17179869185 bytes"):
        uffmig.inspect(tmp_path / "m.pb")
