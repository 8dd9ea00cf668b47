"""What earlier releases wrote still opens. The files in stored/ are never written again."""

import json

import pytest

import uffmig
from tests.support.models import assert_same, run_onnx
from tests.support.samples import ROOT, SPLIT, SPLIT_MAP, recording

STORED = ROOT / "tests/stored"


def holds(new, old):
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items() if key != "format_version")
    return all(holds(*pair) for pair in zip(new, old, strict=True)) if isinstance(old, list) else new == old


@pytest.mark.parametrize("path", sorted(STORED.glob("report-*.json")), ids=lambda path: path.name)
def test_report_opens_whole(path):
    report = uffmig.load_report(path)
    assert report.uff_engine.inputs[0] == uffmig.Binding(name="image", dtype="float32", shape=("batch", 24, 16, 3))
    assert holds(json.loads(report.to_json()), json.loads(path.read_text()))


@pytest.mark.parametrize("path", sorted(STORED.glob("*.uff")), ids=lambda path: path.name)
def test_uff_gives_the_same_numbers(path, tmp_path):
    conversion = uffmig.convert(path, tmp_path / "m.onnx", source=SPLIT, plugin_map=SPLIT_MAP)
    feed, expected = recording(SPLIT)
    assert_same(run_onnx(conversion.path, feed), expected)


@pytest.mark.parametrize("path", sorted(STORED.glob("*.uff")), ids=lambda path: path.name)
def test_fix_upgrades_a_uff_file_for_the_real_parser(path, tmp_path):
    options = {"source": SPLIT, "plugin_map": SPLIT_MAP}
    fixed = uffmig.fix(path, tmp_path / "fixed.uff", **options).path
    found = uffmig.check(fixed, target="8.5", **options)
    assert [each.rule for each in (*found.blockers, *found.warnings) if each.op != "Split_TRT"] == []
    feed, expected = recording(SPLIT)
    assert_same(run_onnx(uffmig.convert(fixed, tmp_path / "m.onnx", reading="engine", **options).path, feed), expected)
