"""ONNX as a source."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import uffmig
from tests.sources.files import WEIGHTS, dense, dense_in_numpy, model_of, save, tensor
from tests.support.models import assert_same, noise, run_onnx
from tests.support.samples import ROOT
from uffmig.lowering import draft

EXTERNAL = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
COMMANDS = [("inspect",), ("convert", "-o", "out/m.onnx"), ("build", "-o", "out/m.engine"), ("migrate", "-o", "out")]


@pytest.fixture
def refusals(cli, tmp_path, monkeypatch):
    """What every command says of a model, if they all refuse it alike."""
    monkeypatch.chdir(tmp_path)

    def run(path):
        outcomes = [cli(command, path, *rest) for command, *rest in COMMANDS]
        assert {outcome.status for outcome in outcomes} == {2}
        assert not (tmp_path / "out").exists()
        (said,) = {outcome.err.partition("error: ")[2] for outcome in outcomes}
        return said

    return run


@pytest.mark.parametrize("storage", [{}, EXTERNAL], ids=["whole", "external"])
def test_convert_keeps_the_numbers(storage, tmp_path):
    source, x = save(dense(), tmp_path / "m.onnx", **storage), noise(3, 50)
    conversion = uffmig.convert(source, tmp_path / "out/m.onnx")
    assert conversion.model_format == "onnx"
    assert conversion.inputs == conversion.inputs_before
    assert_same(run_onnx(conversion.path, {"x": x}), dense_in_numpy(x))


def test_shape_fixes_free_sizes_only(tmp_path):
    source = save(dense(), tmp_path / "m.onnx")
    conversion = uffmig.convert(source, tmp_path / "new.onnx", shapes={"x": (4, 50)})
    assert (conversion.inputs_before[0].shape, conversion.outputs[0].shape) == (("N", 50), (4, 30))
    with pytest.raises(uffmig.InputError, match="does not fit"):
        uffmig.convert(source, tmp_path / "new.onnx", shapes={"x": (4, 49)})


@pytest.mark.parametrize("options", [{"outputs": ["h"]}, {"uff_inputs": {"x": [3, 4, 5]}}])
@pytest.mark.parametrize("command", [uffmig.convert, uffmig.build, uffmig.migrate])
def test_options_for_other_formats_are_refused(command, options, tmp_path):
    with pytest.raises(uffmig.InputError, match="is an ONNX model"):
        command(save(dense(), tmp_path / "m.onnx"), tmp_path / "out", **options)


@pytest.mark.parametrize("line", ["convert -o n.onnx", "fix -o n.onnx", "check", "build -o n.engine", "migrate -o out"])
def test_options_that_find_nothing_in_onnx_get_a_note(cli, line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = cli(*line.split(), save(dense(), tmp_path / "m.onnx"), "--nms", "unrolled")
    assert outcome.status == 0 and outcome.out.count("--nms has no effect: m.onnx is an ONNX model") == 1


def test_migrate_compares_with_the_original(tmp_path):
    report = uffmig.migrate(save(dense(), tmp_path / "m.onnx"), tmp_path / "out")
    checks = {check.name: check for check in report.checks}
    assert checks["ONNX Runtime matches the original"].status == "passed"
    assert "at batch 1 and 2" in checks["ONNX Runtime matches the original"].detail
    assert "TensorFlow" not in report.to_json()


def test_migrate_notices_a_wrong_rewrite(tmp_path, monkeypatch):
    real_repair = draft.repair

    def repair(model, *rest, **options):
        model.graph[-1].op_type = "Abs"
        return real_repair(model, *rest, **options)

    monkeypatch.setattr(draft, "repair", repair)
    assert uffmig.migrate(save(dense(), tmp_path / "m.onnx"), tmp_path / "out").verdict == "failed"


def test_migrate_follows_a_binding_that_changes_its_type(tmp_path):
    model = dense()
    model.graph.node.insert(0, helper.make_node("Cast", ["bytes"], ["x"], to=TensorProto.FLOAT))
    model.graph.input[0].CopyFrom(tensor("bytes", "N", 50, dtype=TensorProto.UINT8))
    report = uffmig.migrate(save(model, tmp_path / "m.onnx"), tmp_path / "out", target="8.2")
    assert report.conversion.inputs[0].dtype == "float32"
    assert "ONNX Runtime matches the original" in report.summary or report.verdict == "verified"


def test_a_plugin_node_is_kept(tmp_path):
    source = save(model_of([helper.make_node("Private_TRT", ["x"], ["y"])]), tmp_path / "m.onnx")
    assert uffmig.inspect(source).plugins == ("Private_TRT",)
    assert onnx.load(uffmig.convert(source, tmp_path / "new.onnx").path).graph.node[0].op_type == "Private_TRT"


def test_nodes_in_any_order_are_taken(tmp_path):
    model, x = dense(), noise(2, 50)
    model.graph.node.reverse()
    converted = uffmig.convert(save(model, tmp_path / "m.onnx"), tmp_path / "new.onnx")
    assert_same(run_onnx(converted.path, {"x": x}), dense_in_numpy(x))


DAMAGE = {
    "cycle": lambda g: g.node[0].input.__setitem__(0, "y"),
    "reads nowhere, which is not in the file": lambda g: g.node[0].input.__setitem__(0, "nowhere"),
    "the outputs: reads z": lambda g: setattr(g.output[0], "name", "z"),
    "h: two tensors have this name": lambda g: g.node.append(helper.make_node("Abs", ["x"], ["h"])),
    "w: two tensors have this name": lambda g: g.initializer.append(g.initializer[0]),
    "needs 6000 bytes and has 3": lambda g: setattr(g.initializer[0], "raw_data", b"abc"),
    "needs 1500 values and has 0": lambda g: g.initializer[0].ClearField("raw_data"),
    "needs 6000000000000000 bytes": lambda g: g.initializer[0].dims.append(10**12),
    "impossible": lambda g: g.initializer[0].dims.append(-1),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_a_damaged_graph_is_refused(words, refusals, tmp_path):
    model = dense()
    DAMAGE[words](model.graph)
    assert words in refusals(save(model, tmp_path / "m.onnx"))


def test_a_comment_may_be_in_any_encoding(tmp_path):
    content = dense(doc_string="path").SerializeToString()
    (tmp_path / "m.onnx").write_bytes(content.replace(b"path", b"\xc4\xa3\xd0\xcd"))
    assert uffmig.convert(tmp_path / "m.onnx", tmp_path / "new.onnx").outputs[0].name == "y"


def stored_at(location):
    weights = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=WEIGHTS.shape, data_location="EXTERNAL")
    weights.external_data.add(key="location", value=str(location))
    return weights


def holding(weights, place):
    """`dense` without its Relu, with the weights in one of the places where ONNX can keep a tensor."""
    product, constant = helper.make_node("MatMul", ["x", "w"], ["y"]), helper.make_node("Constant", [], ["w"])
    constant.attribute.append(helper.make_attribute("value", weights))
    if place == "initializer":
        return model_of([product], constants=[weights])
    if place == "attribute":
        return model_of([constant, product])
    if place == "subgraph":
        product.output[0] = "inner"
        branch = helper.make_graph([product], "branch", [], [tensor("inner", "N", 30)], [weights])
        choice = helper.make_node("If", ["flag"], ["y"], then_branch=branch, else_branch=branch)
        return model_of([choice], constants=[numpy_helper.from_array(np.array(True), "flag")])
    function = helper.make_function("own", "F", ["x"], ["y"], [constant, product], [helper.make_opsetid("", 13)])
    model = model_of([helper.make_node("F", ["x"], ["y"], domain="own")], functions=[function])
    model.opset_import.add(domain="own", version=1)
    return model


@pytest.mark.parametrize("place", ["initializer", "attribute", "subgraph", "function"])
def test_external_data_must_lie_in_the_models_folder(place, refusals, tmp_path):
    (folder := tmp_path / "model").mkdir()
    for path in (tmp_path / "outside.bin", folder / "inside.bin"):
        WEIGHTS.tofile(path)
    (folder / "link.bin").symlink_to(tmp_path / "outside.bin")
    for location in ("../outside.bin", tmp_path / "outside.bin", "link.bin"):
        (folder / "m.onnx").write_bytes(holding(stored_at(location), place).SerializeToString())
        assert f"{location} leads out of the model's folder" in refusals(folder / "m.onnx")
    (folder / "m.onnx").write_bytes(holding(stored_at("inside.bin"), place).SerializeToString())
    x = noise(2, 50)
    assert_same(run_onnx(uffmig.convert(folder / "m.onnx", tmp_path / "new.onnx").path, {"x": x}), [x @ WEIGHTS])


def test_external_data_that_is_missing_or_short(refusals, tmp_path):
    source, data = save(dense(), tmp_path / "m.onnx", **EXTERNAL), tmp_path / "weights.bin"
    data.write_bytes(data.read_bytes()[:100])
    assert "weights.bin was cut off: it needs 6000 bytes and has 100" in refusals(source)
    data.write_text("version https://git-lfs.github.com/spec/v1\nsize 6000\n")
    assert "git lfs pull" in refusals(source)
    data.unlink()
    assert "weights.bin is missing" in refusals(source)


@pytest.mark.parametrize(
    ("command", "data", "out"),
    [
        (uffmig.convert, "weights.bin", "weights.bin"),
        (uffmig.convert, "new.onnx.data", "new.onnx"),
        (uffmig.build, "weights.bin", "weights.bin"),
        (uffmig.migrate, "out/m.engine", "out"),
    ],
)
def test_external_data_is_never_overwritten(command, data, out, tmp_path):
    (tmp_path / "out").mkdir()
    WEIGHTS.tofile(tmp_path / data)
    (tmp_path / "m.onnx").write_bytes(holding(stored_at(data), "initializer").SerializeToString())
    with pytest.raises(uffmig.InputError, match="would overwrite"):
        command(tmp_path / "m.onnx", tmp_path / out)
    assert (tmp_path / data).read_bytes() == WEIGHTS.tobytes()


def test_random_damage_never_gives_a_traceback(tmp_path):
    rng, refused = np.random.default_rng(0), 0
    sound = (ROOT / "samples/refused/count_nonzero.onnx").read_bytes()
    for _ in range(300):
        content = bytearray(sound)
        content[rng.integers(len(sound))] = rng.integers(256)
        (tmp_path / "m.onnx").write_bytes(content)
        try:
            uffmig.inspect(tmp_path / "m.onnx").to_json()
            uffmig.convert(tmp_path / "m.onnx", tmp_path / "new.onnx").to_json()
        except uffmig.InputError:
            refused += 1
    assert refused > 100
