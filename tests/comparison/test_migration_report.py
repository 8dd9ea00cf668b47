"""What `migrate` adds to its checks."""

import re
import shlex

import pytest

import uffmig
from tests.comparison.test_pages import Page
from tests.repair.models import write
from tests.support.samples import SPLIT, SPLIT_MAP


def test_a_failed_check_names_the_first_diverging_layer(tmp_path):
    pytest.importorskip("tensorflow")
    model = uffmig.convert(SPLIT, tmp_path / "m.uff", bind="slices").path
    content = model.read_bytes()
    assert content.count(b"\x03sub") == 1
    model.write_bytes(content.replace(b"\x03sub", b"\x03add"))
    report = uffmig.migrate(model, tmp_path / "out", source=SPLIT)
    (check,) = (check for check in report.checks if check.name == "ONNX Runtime matches TensorFlow")
    assert check.status == "failed" and "First diverging layer: output (Add)" in check.detail
    assert uffmig.load_report(tmp_path / "out/report.json") == report
    page = Page((tmp_path / "out/report.html").read_text())
    opening = ("Failed", "Cause", "off by", "First wrong node", "output (Add)", "Remedy", "frozen graph", "Checks")
    places = [page.text.index(words) for words in (*opening, "Where m.onnx goes wrong")]
    assert places == sorted(places)


def test_the_command_for_an_engine_that_does_not_build_runs(cli, tmp_path):
    model = write(tmp_path, "(float[3,3] a) => (float y) { y = Det(a) }")
    said = cli("migrate", model, "-o", tmp_path / "my models").out
    if uffmig.load_report(tmp_path / "my models/report.json").missing:
        pytest.skip("no TensorRT")
    (command,) = re.findall("uffmig check .*", Page((tmp_path / "my models/report.html").read_text()).text)
    assert command in said.split("\nChecks\n")[0]
    listed = cli(*shlex.split(command)[1:])
    assert listed.status == 1 and "Det" in listed.out


def test_the_report_draws_the_wiring(tmp_path):
    model = uffmig.convert(SPLIT, tmp_path / "m.uff", plugin_map=SPLIT_MAP).path
    report = uffmig.migrate(model, tmp_path, lowerings=SPLIT.with_name("lowerings.py"))
    assert [wiring.node for wiring in uffmig.load_report(tmp_path / "report.json").wirings] == ["Halves"]
    assert not report.traces and "As m.uff wires it" in Page((tmp_path / "report.html").read_text()).text
