import json
import os
import re
import shutil
import time
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pytest

import uffmig
from tests.sources.files import dense, save
from tests.support.samples import CLASSIFIER, SPLIT
from uffmig.api.folders.jobs import Job, machine_of
from uffmig.api.folders.migrate_folder import migrate_folder
from uffmig.api.folders.search import find_models
from uffmig.runtimes.trt.installs import own_tensorrt

CODE, TOML = "def preprocess(graph): pass", "version = 1\n[[plugin]]"


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.read_bytes() if isinstance(content, Path) else content.encode())


def test_models_are_found_with_what_lies_beside_them(tmp_path):
    empty = "a/old.uff a/frozen.pb b/x.uff b/x.pb b/y.pb b/z.uff c/m.pb d/saved_model.pb d/assets/m.pb e/m.etlt e/m.pb"
    write(tmp_path, dict.fromkeys(f"{empty} out/m.uff .git/m.uff f/m.onnx f/m.fixed.uff".split(), ""))
    write(tmp_path, {"a/config.py": CODE, "b/config.py": CODE, "b/y.toml": TOML, "c/1.toml": TOML, "c/2.toml": TOML})
    write(tmp_path, {"e/config.py": "RATE = 1", "e/pyproject.toml": "", "f/report.json": '{"format": "uffmig.report"}'})
    assert [
        [path.relative_to(tmp_path).as_posix() for path in (found.model, found.source, *found.maps) if path]
        for found in find_models(tmp_path, tmp_path / "out")
    ] == [
        ["a/old.uff", "a/frozen.pb", "a/config.py"],
        *(["b/x.uff", "b/x.pb", "b/config.py"], ["b/y.pb", "b/y.toml"], ["b/z.uff"]),
        *(["c/m.pb", "c/1.toml", "c/2.toml"], ["d"], ["e/m.etlt"], ["e/m.pb"]),
    ]


def test_a_bad_file_and_a_crash_stop_nothing_and_a_second_run_skips(cli, tmp_path):
    crash = "import os\ndef preprocess(graph): os.kill(os.getpid(), 9)"
    write(tmp_path, {"a #1/m.uff": CLASSIFIER, "<b>.uff": "junk", "c/m.pb": SPLIT, "c/config.py": crash})
    out = tmp_path / "out"
    first = cli("migrate", tmp_path, "-o", out, "--jobs", "2")
    models = json.loads((out / "summary.json").read_text())["models"]
    assert [model["exit_status"] for model in models] == [2, 0, 1]
    assert (first.status, models[0]["verdict"], models[2]["verdict"]) == (1, "refused", "crashed")
    assert "config.py (executed)" in first.out
    assert "not a model in a known format" in first.out
    page = (out / "summary.html").read_text()
    (link,) = re.findall(r'href="(a%20%231/m.uff/report[^"]*)"', page)
    assert (out / unquote(link)).is_file()
    assert "<b>" not in page

    shutil.rmtree(tmp_path / "c")
    (tmp_path / "<b>.uff").unlink()
    built = (out / "a #1/m.uff/m.engine").stat().st_mtime_ns
    second = cli("migrate", tmp_path, "-o", out, "--json")
    assert (second.status, [model["unchanged"] for model in json.loads(second.out)["models"]]) == (0, [True])
    assert (out / "a #1/m.uff/m.engine").stat().st_mtime_ns == built


def test_any_change_makes_the_work_stale(tmp_path, monkeypatch):
    write(tmp_path, {"m.uff": CLASSIFIER, "config.py": CODE, "helper.py": "", "m.pb": "a"})
    arguments = {"source": tmp_path / "m.pb", "plugin_map": f"{tmp_path}/config.py:preprocess"}
    job = Job(tmp_path / "m.uff", tmp_path / "out", arguments)
    report = uffmig.migrate(job.model, job.folder)

    def is_kept_after(change):
        job.remember(job.fingerprint())
        change()
        return job.earlier_report(job.fingerprint()) == report

    assert is_kept_after(lambda: os.utime(job.model, (0, 0)))
    assert is_kept_after(lambda: arguments.update(key="s3cret"))
    for name in ("m.uff", "m.pb", "config.py", "helper.py", "out/m.onnx", "out/state.json"):
        assert not is_kept_after(lambda name=name: write(tmp_path, {name: "changed"})), name
    assert not is_kept_after((job.folder / "m.engine").unlink)
    assert not is_kept_after(lambda: arguments.update(max_batch=2))
    assert not is_kept_after(lambda: monkeypatch.setattr(uffmig, "__version__", "99"))


def test_external_weights_are_an_input(tmp_path):
    job = Job(save(dense(), tmp_path / "m.onnx", save_as_external_data=True, location="w.bin"), tmp_path / "out", {})
    before = job.fingerprint()
    (tmp_path / "w.bin").write_bytes((tmp_path / "w.bin").read_bytes()[::-1])
    assert job.fingerprint() != before


def test_an_interruption_stops_the_workers_and_keeps_finished_work(tmp_path):
    mark = tmp_path / "pid"
    endless = f"import os, time\ndef preprocess(graph):\n  print(os.getpid(), file=open({str(mark)!r}, 'w'))\n"
    write(tmp_path / "in", {"a.uff": CLASSIFIER, "b/m.pb": SPLIT, "b/config.py": f"{endless}  time.sleep(600)"})

    def interrupt(step):
        if step.startswith("[1/2]"):
            deadline = time.monotonic() + 120
            while not (mark.exists() and mark.read_text()) and time.monotonic() < deadline:
                time.sleep(0.05)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        migrate_folder(tmp_path / "in", tmp_path / "out", jobs=2, progress=interrupt)
    with pytest.raises(ProcessLookupError):
        os.kill(int(mark.read_text()), 0)
    shutil.rmtree(tmp_path / "in/b")
    assert [model.unchanged for model in migrate_folder(tmp_path / "in", tmp_path / "out").models] == [True]


def test_a_doubtful_map_is_refused(tmp_path):
    write(tmp_path, {"m.pb": SPLIT, "1.toml": TOML, "2.toml": TOML})
    (outcome,) = migrate_folder(tmp_path, tmp_path / "out").models
    assert (outcome.verdict, "1.toml, 2.toml" in outcome.detail) == ("refused", True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["-o", "out"], "holds no .uff"), (["-o", "."], "a folder of their own"), (["-o", "o", "--jobs", "0"], "--jobs")],
)
def test_bad_requests_are_refused(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    outcome = cli("migrate", ".", *arguments)
    assert (outcome.status, message in outcome.err) == (2, True)


def test_a_gpu_makes_the_work_stale(tmp_path):
    machines = [machine_of([replace(own_tensorrt(), gpu=gpu)]) for gpu in (None, "NVIDIA H100", "NVIDIA T4")]
    assert len({Job(CLASSIFIER, tmp_path, {}, machine).fingerprint() for machine in machines}) == 3


def test_options_that_suit_no_model_of_the_folder(cli, tmp_path):
    write(tmp_path, {"in/m.uff": "junk", "config.py": CODE})
    line = ["migrate", tmp_path / "in", "-o", tmp_path / "out"]
    refused = cli(*line, "--max-batch", 0)
    assert refused.status == 2 and "must be a positive number" in refused.err and not (tmp_path / "out").exists()
    assert "-p has no effect" in cli(*line, "-p", tmp_path / "config.py").err
