"""What a hurried person reads comes first, and the commands that uffmig prints work when they are pasted."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import uffmig
from tests.commands.test_cuts import from_a_queue
from tests.comparison.test_pages import Page
from tests.detectors.exports import export
from tests.detectors.test_maps_and_folding import TRUE_MAP
from tests.old_parser.test_readings import COMPUTED, PLANAR, write
from tests.support.frozen import conv, freeze, tf
from tests.support.models import assert_same, run_onnx
from tests.support.samples import ROOT
from uffmig.cli.help import EXAMPLES
from uffmig.cli.remedies import rerun


@pytest.fixture(autouse=True)
def _among_the_samples(tmp_path, monkeypatch):
    for folder in ("classifier", "refused", "split", "ssd"):
        shutil.copytree(ROOT / "samples" / folder, tmp_path, dirs_exist_ok=True)
    shutil.copy(ROOT / "samples/classifier/tensorflow.npz", tmp_path)
    monkeypatch.chdir(tmp_path)


def printed(outcome):
    """The arguments of each uffmig command that stands on a line of its own."""
    return [shlex.split(line) for line in re.findall(r"(?m)^ +uffmig (.*)$", outcome.out + outcome.err)]


def test_migrate_gives_the_verdict_then_the_tasks_then_the_rest(cli):
    said = cli("migrate", "model.pb", "-p", "config.py", "-o", "out").out
    report = uffmig.load_report("out/report.json")
    verdict = f"{report.verdict.capitalize()}."
    assert said.startswith(verdict) and said.splitlines()[-1].startswith(verdict)
    tasks, rest = said.split("What you must do\n")[1].split("\nChecks\n")
    assert report.commands[0] in tasks and "setInputShape" in tasks and "setInputShape" not in rest
    assert "is replaced by the subgraph" in rest and "is replaced by the subgraph" not in tasks
    assert ["setInputShape" in note.message for note in report.conversion.notes if note.is_task] == [True]
    tasks, rest = Page(Path("out/report.html").read_text()).text.split("What you must do")[1].split("Checks")
    assert report.commands[0] in tasks and "setInputShape" in tasks and "setInputShape" not in rest
    assert "is replaced by the subgraph" in rest and "is replaced by the subgraph" not in tasks


def test_a_uff_alone_is_confirmed_by_a_recording(cli, tmp_path):
    record, compare = printed(cli("migrate", "model.uff", "-o", "new folder"))
    assert cli(*record).status == 0 and (tmp_path / "new folder/kit/uffmig_record.py").exists()
    shutil.copy("tensorflow.npz", "recording.npz")  # in place of the old host's
    assert cli(*compare).status == 0


def test_a_failure_leads_to_the_command_that_corrects_the_map(cli, tmp_path):
    export(tmp_path / "ssd.pb", is_old=True)
    (tmp_path / "map.py").write_text(TRUE_MAP.replace("'minSize': 0.2", "'minSize': 0.3").replace("0.95", "0.8"))
    failed = cli("migrate", "ssd.pb", "-p", "map.py", "-O", "NMS", "-o", "out")
    assert failed.status == 1 and "1. Find the cause" in failed.out and "trtexec" not in failed.out.split("Checks")[0]
    (corrected,) = printed(failed)
    page = Page(Path("out/report.html").read_text()).text
    assert page.index("Remedy") < page.index(corrected[-1]) < page.index("Checks")
    assert cli(*corrected).status == 0


def test_the_other_reading_is_one_command_away(cli, tmp_path):
    write(tmp_path / "m.uff", "Softmax", axis=0, orders="N+C")
    other, *_ = printed(cli("migrate", "m.uff", "--uff-input=image,3,9,7", "--reading=engine", "-o", "out"))
    assert other.count("--reading") == 1 and cli(*other).status == 0
    assert_same(run_onnx(tmp_path / "out/m.onnx", {"image": PLANAR}), [COMPUTED["graph"]])


def test_a_choice_is_offered_once_beside_a_fixed_uff(cli, tmp_path):
    write(tmp_path / "m.uff", "Softmax", axis=0, orders="N+C")
    np.savez("engine.npz", image=PLANAR, out=COMPUTED["engine"])
    outcome = cli("migrate", "m.uff", "--uff-input=image,3,9,7", "--bind=concat", "--reference=engine.npz", "-o", "out")
    assert uffmig.load_report("out/report.json").uff.readings
    assert outcome.out.count("The old engine differs") == 1 and printed(outcome)[0].count("--reading") == 1


def test_a_failed_comparison_opens_with_the_other_reading(cli, tmp_path):
    write(tmp_path / "m.uff", "Softmax", axis=0, orders="N+C")
    np.savez("engine.npz", image=PLANAR, scores=COMPUTED["engine"])
    line = ["compare", "engine.npz", "m.uff", "--html", "r.html"]
    assert cli(*line).status == 1
    (flags,) = re.findall(r"Compare again with (.*?),", Page(Path("r.html").read_text()).text)
    assert cli(*line, *flags.split()).status == 0


def test_the_recorder_says_why_the_model_did_not_run(cli):
    assert "nothing says what the plugin Split_TRT computes" in cli("record", "broken.uff", "--script", "kit").out


def test_no_remedy_adds_inputs_to_a_reference(cli):
    with np.load("tensorflow.npz") as arrays:
        np.savez("dull.npz", **{name: np.repeat(array[:1], 3, axis=0) for name, array in arrays.items()})
    said = " ".join(cli("migrate", "model.uff", "--reference", "dull.npz", "-o", "out").out.split())
    assert "Try real data with another --reference" in said and "with --inputs" not in said


def test_a_plugin_that_this_tensorrt_lacks_leads_to_the_target(cli):
    line = ["migrate", "ssd.uff", "--nms", "efficient", "-o", "out"]
    failed = cli(*line)
    assert "migrate again with that as --target" in " ".join(failed.out.split())
    assert "Accepted by" not in cli(*printed(failed)[0]).out
    tasks = cli(*line, "--target", "10.3").out.split("\nChecks\n")[0]
    assert "name its Python with --tensorrt" in " ".join(tasks.split())


def test_a_refusal_ends_with_the_command_that_cuts_the_graph(cli, tmp_path):
    freeze(tmp_path / "m.pb", lambda: tf.as_string(tf.nn.relu(conv(from_a_queue(), 4), name="scores"), name="text"))
    (cut,) = printed(cli("convert", "m.pb", "-Otext", "--via", "uffmig", "-o", "m.onnx"))
    assert cli(*cut).status == 0
    assert len(run_onnx(tmp_path / "m.onnx", {"input": np.ones((1, 6, 5, 3), np.float32)})) == 1


@pytest.mark.parametrize("flags", ["--target=jetpack-4.6.1", "--log trtexec.log"])
def test_check_prints_the_fix(flags, cli):
    (fix,) = printed(cli("check", "count_nonzero.onnx", *flags.split()))
    assert cli(*fix).status == 0
    assert cli("check", fix[-1], "--target", "8.2").status == 0


def test_inspect_prints_the_migration(cli):
    (migrate,) = printed(cli("inspect", "model.uff", "--uff-input", "image,3,24,16"))
    assert json.loads(cli(*migrate, "--json").out)["conversion"]["inputs"][0]["shape"] == ["batch", 3, 24, 16]


def test_the_application_is_ported_in_its_folder(cli, tmp_path):
    (command,) = re.findall(r"`uffmig (port.*?)`", " ".join(cli("migrate", "ssd.uff", "-o", "out").out.split()))
    cli(*command.split())
    assert "old_detect.py" in (tmp_path / "port.patch").read_text()


@pytest.mark.parametrize("key", [["--key", "secret"], ["--key=secret"], ["--key", "--a=secret"]])
def test_no_command_shows_the_key(key, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["uffmig", "migrate", "m.etlt", *key, "--shape", "a:1x2", "--shape", "b:3"])
    assert rerun(["--shape a:4x5"]) == ["uffmig migrate m.etlt --key KEY --shape b:3 --shape a:4x5"]


@pytest.mark.parametrize("command", EXAMPLES)
def test_the_examples_of_help_run(command, cli, tmp_path):
    uffmig.convert("model.uff", "model.onnx")
    shutil.copy("old_detect.py", "detect.py")
    script = (tmp_path / "old_convert.py").read_text()
    (tmp_path / "convert.py").write_text(script.replace("sys.argv[1]", '"split.uff"'))
    examples = printed(cli(command, "--help"))
    assert examples
    for example in examples:
        outcome = cli(*example)
        assert outcome.status == int("--log" in example), (example, outcome.out, outcome.err)


def test_help_leaves_few_options_without_a_purpose(cli):
    general = cli("migrate", "--help").out.split("Options:\n")[1].split("\n\n")[0]
    assert re.findall(r"--[\w-]+", general) == ["--out", "--jobs", "--json", "--help"]


def test_a_text_dump_is_named_as_one_for_an_old_target_too(cli):
    assert cli("convert-to-uff", "model.pb", "-o", "dumped.uff", "-t").status == 0
    (blocker,) = uffmig.check("dumped.pbtxt", target="8.5").blockers
    assert "text dump" in blocker.message
