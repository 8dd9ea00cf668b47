"""A small ONNX model or data file that asks for much memory or time. See docs/limits.md."""

import io
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest

import uffmig
from tests.repair.models import write
from tests.repair.test_nms import detector
from tests.robustness.commands import contents, write_inputs
from tests.robustness.test_limits import MILLION, peak_bytes
from uffmig.core import limits
from uffmig.core.targets import parse_target
from uffmig.formats import array_files
from uffmig.formats.model_files import open_model
from uffmig.formats.onnx_model import read_onnx
from uffmig.transforms.repair.sites import RULES
from uffmig.transforms.repair.sweep import repair

LOOP = """(float[3] a) => (float[3] y) <bool go = {{1}}, int64 n = {{{}}}> {{
    w = {}(a)  y = Loop({}, go, w) <body = b (int64 i, bool c, float[3] s) => (bool d, float[3] t)
    {{ d = Identity(c)  t = Sin(s) }}> }}"""
ENDLESS = LOOP.format(0, "Round", "")
# Its size shows only as it runs.
GROWING = """(float[2] a) => (float[?,?] y) <float[2] far = {1e6, 1e6}, float[1] one = {1}>
    { w = Round(a)  s = Add(w, far)  n = Cast<to = 7>(s)  y = Expand(one, n) }"""
HUGE = {
    "input": "(float[1000000,1000000] a) => (float[?,?] y) { y = Relu(a) }",
    "Resize": "(float[1,1,2,2] a) => (float[?,?,?,?] y) <float[4] s = {1, 1, 1e6, 1e6}> { y = Resize(a, , s) }",
    "Pad": "(float[2,2] a) => (float[?,?] y) <int64[4] p = {0, 0, 1000000, 1000000}> { y = Pad(a, p) }",
    "trips": LOOP.format(10**12, "Relu", "n"),
}
LINES = (
    *("check model.onnx", "fix model.onnx -o out/m.onnx", "convert model.onnx --precision fp16 -o out/m.onnx"),
    *("migrate model.onnx -o out", "compare model.onnx model.onnx", "record model.onnx -o out/r.npz"),
    "build model.onnx -o out/m.engine",
)


@pytest.mark.parametrize("line", LINES)
@pytest.mark.parametrize("graph", HUGE.values(), ids=HUGE)
def test_refused_at_once(graph, line, cli, here):
    write(Path(), graph)
    refused = cli(*line.split())
    assert (refused.status, contents("out")) == (2, {})
    assert any(words in refused.err for words in ("limit", "too large", "GiB allowed")), refused.err


@pytest.mark.parametrize(
    ("graph", "words"),
    [
        (ENDLESS, "did not end"),
        (
            ENDLESS.replace("w = Round(a)", "e = Round(a)  k = Cast<to = 4>(e)  m = Sub(k, k)  w = Cast<to = 1>(m)"),
            "did not end",
        ),
        (GROWING, "GiB allowed"),
        ("(float[100000,100000] a) => (float[?,?] y) { y = Round(a) }", "too large"),
    ],
)
def test_what_cannot_be_run_is_mended_and_not_compared(graph, words, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LOOP_SECONDS", 0.2)
    check = uffmig.fix(write(tmp_path, graph), tmp_path / "new.onnx", target="7.2").checks[0]
    assert check.status == "not run" and words in check.detail


def test_an_endless_loop_ends_migrate_and_compare(cli, here, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LOOP_SECONDS", 0.2)
    write(Path(), ENDLESS)
    refused = cli("compare", "model.onnx", "model.onnx")
    assert refused.status == 2 and "did not end" in refused.err
    report = uffmig.migrate("model.onnx", "out")
    assert {check.status for check in report.checks if "matches" in check.name} == {"not run"}
    assert any("did not end" in check.detail for check in report.checks)


def test_a_huge_nms_is_left_as_it_is(tmp_path):
    model = detector(tmp_path, batch=10**7, most=10**12)
    assert peak_bytes(lambda: uffmig.check(model, target="7.2")) < 100 * MILLION
    assert not any(refusal.mendable for refusal in uffmig.check(model, target="7.2").blockers)


@pytest.mark.parametrize(
    ("graph", "words"),
    [
        (ENDLESS.replace("go, w)", "go, w, w)"), "other numbers of inputs"),
        ("(float[3] a) => (float[3] y) { y = LeakyRelu<alpha = [1]>(a) }", "is INTS, and must be FLOAT"),
        ("(float[3] a) => (float[3] y) { y = Add(a) }", "lacks an input"),
        ('(float[3] a) => (float[3] y) { y = ""(a) }', "lacks its op"),
    ],
)
def test_a_node_must_fit_its_op(graph, words, tmp_path):
    with pytest.raises(uffmig.InputError, match=words):
        uffmig.check(write(tmp_path, graph))


def test_minus_one_is_a_free_size(tmp_path):
    model = write(tmp_path, "(float[-1,3] a) => (float[-1,3] y) { y = Round(a) }")
    repair = uffmig.fix(model, tmp_path / "new.onnx", target="7.2")
    assert (repair.inputs[0].shape, repair.checks[0].status) == (("?", 3), "passed")


@pytest.mark.parametrize("command", ["fix", "record", "migrate"])
def test_inputs_that_declare_more_than_they_hold(command, here, monkeypatch):
    monkeypatch.setattr(array_files, "MAX_EXPANSION_BYTES", MILLION)
    write_inputs()
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**10, 50)})
    Path("terabytes.npy").write_bytes(header.getvalue())
    np.savez_compressed("bomb.npz", x=np.zeros((10**4, 50), "f"))
    with zipfile.ZipFile("bz2.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("x.npy", header.getvalue())
    for name, words in (("terabytes.npy", "declares"), ("bomb.npz", "unpacks to"), ("bz2.npz", "compressed")):
        with pytest.raises(uffmig.InputError, match=words):
            getattr(uffmig, command)("in/m.onnx", "out/new", inputs=name)
    assert not contents("out")


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))


@pytest.mark.parametrize(
    "text",
    [
        f"{LAUGHS}property:\n  uff-file: *a30\n",
        "property: " + "[\n" * 10**4,
        "[property]\n" + f"a={' ' * 4000}x{' ' * 4000}y\n[{' ' * 9000}=\n" * 20,
    ],
    ids=["aliases", "nesting", "spaces"],
)
def test_a_config_is_refused_quickly(text, tmp_path):
    (tmp_path / "c.txt").write_text(text)
    start = time.process_time()
    with pytest.raises(uffmig.InputError):
        uffmig.deploy(tmp_path / "c.txt", tmp_path / "out")
    assert time.process_time() - start < 2


def test_a_log_is_read_in_linear_time(tmp_path):
    runs = ("pars", "parse ", "parsing text-format", 'While parsing node number 1 [a -> "', "\x1b[1", "[TRT] ")
    (tmp_path / "log").write_text("".join(f"[E] {run * 10**4}\n" for run in runs) * 50)
    start = time.process_time()
    assert uffmig.check(log=tmp_path / "log").explanations
    assert time.process_time() - start < 2


def nested_loops(depth):
    inner = f"t{depth} = Sin(s{depth})"
    for at in reversed(range(depth)):
        of = at + 1
        takes, gives = f"int64 i{of}, bool c{of}, float[3] s{of}", f"bool d{of}, float[3] t{of}"
        inner = (
            f"t{at} = Loop(n, go, s{at}) <body = b{of} ({takes}) => ({gives}) {{ d{of} = Identity(c{of}) {inner} }}>"
        )
    return f"(float[3] s0) => (float[3] t0) <bool go = {{1}}, int64 n = {{1}}> {{ {inner} }}"


def test_a_node_is_looked_at_no_more_often_for_each_loop_around_it(tmp_path, monkeypatch):
    looks = []
    monkeypatch.setitem(RULES, "Sin", [(None, looks.append)])
    counts = []
    for depth in (1, 4, 10):
        looks.clear()
        path = write(tmp_path, nested_loops(depth))
        assert not repair(read_onnx(open_model(path)), parse_target(None), path).after
        counts.append(len(looks))
    assert counts == [2, 2, 2]
