"""Nothing is lost, and nothing from a model acts on the terminal."""

import errno
import os
import subprocess
import sys

import pytest

import uffmig
from tests.support.samples import CLASSIFIER, SPLIT, SPLIT_MAP
from tests.support.uff_files import UffFile


@pytest.mark.parametrize("command", ["convert", "fix", "build"])
def test_an_input_is_never_overwritten(command, cli, tmp_path):
    (model := tmp_path / "model.uff").write_bytes(CLASSIFIER.read_bytes())
    (tmp_path / "link.uff").symlink_to(model)
    outcome = cli(command, model, "-o", tmp_path / "link.uff")
    assert (outcome.status, "overwrite" in outcome.err) == (2, True)
    assert model.read_bytes() == CLASSIFIER.read_bytes()


def test_migrate_spares_a_model_saved_under_its_output_name(cli, tmp_path):
    (model := tmp_path / "model.onnx").write_bytes(CLASSIFIER.read_bytes())
    assert cli("migrate", model, "-o", tmp_path).status == 2
    assert model.read_bytes() == CLASSIFIER.read_bytes()


def test_a_full_disk_leaves_the_earlier_output_whole(cli, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (out := tmp_path / "m.onnx").write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", full)
    outcome = cli("convert", CLASSIFIER, "-o", out)
    assert (outcome.status, "No space left" in outcome.err) == (2, True)
    assert [(path, path.read_bytes()) for path in tmp_path.iterdir()] == [(out, b"earlier")]


def test_names_stay_text(cli, tmp_path):
    u = UffFile()
    model = u.save(tmp_path / "m.uff", u.node("[bold]y\x1b[2J", "Unary", u.input("x", [-1, 3]), func="neg"))
    assert "[bold]y\\x1b[2J" in cli("inspect", model).out


def test_inspect_shows_plugins_and_ports(cli):
    found = uffmig.inspect(SPLIT, plugin_map=SPLIT_MAP)
    assert (found.plugins, found.ops["Conv2D"], found.blockers) == (("Split_TRT",), 3, ())
    assert [(use.node, use.port, use.readers) for use in found.ports] == [
        ("Halves", 0, ("left/Conv2D",)),
        ("Halves", 1, ("right/Conv2D",)),
    ]
    assert "right/Conv2D" in cli("inspect", SPLIT).out


def test_inspect_reads_onnx(tmp_path):
    conversion = uffmig.convert(CLASSIFIER, tmp_path / "m.onnx")
    found = uffmig.inspect(conversion.path)
    assert (found.model_format, found.inputs, found.outputs) == ("onnx", conversion.inputs, conversion.outputs)


def test_heavy_packages_load_only_when_needed(tmp_path):
    script = f"""
import sys, uffmig.cli.app
assert not {{"numpy", "onnx", "rich"}} & sys.modules.keys()
uffmig.convert({str(SPLIT)!r}, {str(tmp_path / "m.onnx")!r}, plugin_map={str(SPLIT_MAP)!r})
assert not {{"tensorflow", "tensorrt_rtx", "onnxruntime", "PIL", "yaml", "libcst", "jinja2"}} & sys.modules.keys()
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_an_unknown_keyword_is_an_error():
    with pytest.raises(TypeError, match="'shape'"):
        uffmig.inspect(CLASSIFIER, shape={})


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_closed_pipe_changes_neither_the_work_nor_the_status(flags, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    line = [sys.executable, "-m", "uffmig", "convert", CLASSIFIER, "-o", tmp_path / "m.onnx", *flags]
    with os.fdopen(writing, "w") as closed:
        assert subprocess.run(line, stdout=closed, stderr=closed, check=False).returncode == 0
    assert (tmp_path / "m.onnx").exists()


def test_help_cuts_no_summary_short(cli):
    assert "..." not in cli("--help").out.split("Commands:")[1]
