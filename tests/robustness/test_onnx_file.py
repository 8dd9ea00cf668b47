"""The one writer of ONNX files, read back by onnx itself."""

import tracemalloc

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from uffmig import InputError
from uffmig.formats import onnx_file
from uffmig.formats.onnx_file import save_onnx

RNG = np.random.default_rng(0)
X, MAIN, SMALL, CONSTANT, NESTED = (
    RNG.normal(size=shape).astype("f") for shape in [(3, 301), (3, 301), (1,), (3, 301), (301,)]
)


def source(folder, **saving):
    """Weights in every place that can hold them."""
    result = helper.make_tensor_value_info("r", onnx.TensorProto.FLOAT, X.shape)
    add = helper.make_node("Add", ["c", "nested"], ["r"])
    branch = helper.make_graph([add], "branch", [], [result], [numpy_helper.from_array(NESTED, "nested")])
    nodes = [
        helper.make_node("Constant", [], ["constant"], value=numpy_helper.from_array(CONSTANT, "constant")),
        helper.make_node("Sum", ["x", "main", "small", "constant"], ["c"]),
        helper.make_node("If", ["yes"], ["y"], then_branch=branch, else_branch=branch),
    ]
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, X.shape) for name in "xy")
    weights = {"small": SMALL, "main": MAIN, "yes": np.array(True)}
    graph = helper.make_graph(nodes, "g", [x], [y], [numpy_helper.from_array(a, name) for name, a in weights.items()])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    folder.mkdir(exist_ok=True)
    onnx.save(model, folder / "m.onnx", **saving)
    return ir.load(folder / "m.onnx"), folder / "m.onnx"


def external(folder, location="weights"):
    return source(folder, save_as_external_data=True, location=location, size_threshold=0, convert_attribute=True)


def assert_computes(path):
    onnx.checker.check_model(path, full_check=True)
    (y,) = onnxruntime.InferenceSession(path).run(None, {"x": X})
    np.testing.assert_allclose(y, X + MAIN + SMALL + CONSTANT + NESTED, atol=1e-5)


def holding(*arrays):
    weights = [ir.Value(name=f"w{at}", const_value=ir.Tensor(array)) for at, array in enumerate(arrays)]
    return ir.Model(ir.Graph([], [], nodes=[], initializers=weights, opset_imports={"": 13}, name="g"), ir_version=8)


@pytest.mark.parametrize(("make", "files"), [(source, ["a.onnx"]), (external, ["a.onnx", "a.onnx.data"])])
def test_weights_are_stored_as_they_came(make, files, tmp_path):
    model, path = make(tmp_path / "in")
    for folder in ("first", "second"):  # saving leaves the model as it was
        save_onnx(model, tmp_path / folder / "a.onnx", path)
        assert sorted(file.name for file in (tmp_path / folder).iterdir()) == files
        assert_computes(tmp_path / folder / "a.onnx")


def test_weights_that_threads_write_side_by_side_come_back_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_file, "_STRETCH", 5000)
    rng = np.random.default_rng(0)
    arrays = [rng.random((7 * size, 41), np.float32).T for size in rng.integers(1, 9, 30)]
    save_onnx(holding(*arrays), tmp_path / "a.onnx", tmp_path / "source")
    stored = onnx.load(tmp_path / "a.onnx").graph.initializer
    for tensor, array in zip(stored, arrays, strict=True):
        np.testing.assert_array_equal(numpy_helper.to_array(tensor), array)


def test_weights_that_one_file_cannot_hold_go_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_file, "MAX_FILE_BYTES", 5000)
    model, path = source(tmp_path)
    save_onnx(model, tmp_path / "a.onnx", path)
    assert (tmp_path / "a.onnx").stat().st_size < 5000
    assert_computes(tmp_path / "a.onnx")


@pytest.mark.parametrize("location", ["a.onnx", "a.onnx.data"])
def test_the_models_own_data_is_never_replaced(location, tmp_path):
    model, path = external(tmp_path, location)
    before = (tmp_path / location).read_bytes()
    with pytest.raises(InputError, match="would overwrite"):
        save_onnx(model, tmp_path / "a.onnx", path)
    assert (tmp_path / location).read_bytes() == before


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_bytes(file.read_bytes()[:-9])])
def test_damaged_data_writes_nothing(damage, tmp_path):
    model, path = external(tmp_path)
    damage(tmp_path / "weights")
    with pytest.raises(InputError, match="Cannot read the weights"):
        save_onnx(model, tmp_path / "out" / "a.onnx", path)
    assert not (tmp_path / "out").exists()


def test_the_check_sees_the_shapes_of_weights_and_can_be_skipped(tmp_path):
    model, path = source(tmp_path)
    main = model.graph.initializers["main"]
    main.const_value, main.shape = ir.Tensor(MAIN.T), ir.Shape(MAIN.T.shape)
    with pytest.raises(InputError, match="invalid ONNX model"):
        save_onnx(model, tmp_path / "a.onnx", path)
    assert not (tmp_path / "a.onnx").exists()
    save_onnx(model, tmp_path / "a.onnx", path, validate=False)
    assert onnx.load(tmp_path / "a.onnx").graph.initializer[-1].dims == [301, 3]


def test_views_are_written_without_a_copy(tmp_path):
    arrays = RNG.random((1500, 2000), "f").T, np.broadcast_to(np.float16(3), (2000, 3000))
    tracemalloc.start()
    save_onnx(holding(*arrays), tmp_path / "a.onnx", tmp_path / "m.pb")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < arrays[0].nbytes / 2
    for stored, array in zip(onnx.load(tmp_path / "a.onnx").graph.initializer, arrays, strict=True):
        assert np.array_equal(numpy_helper.to_array(stored), array)


def test_constants_that_expand_too_far_are_refused(tmp_path):
    with pytest.raises(InputError, match="expand to"):
        save_onnx(holding(*[np.broadcast_to(np.float32(1), 2**28)] * 3), tmp_path / "a.onnx", tmp_path / "m.pb")
