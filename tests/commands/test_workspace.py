"""A command reads each file once, runs the user's code once, and leaves nothing to the next command."""

import shlex
import shutil
import sys
from collections import Counter

import pytest

import uffmig
from tests.detectors.exports import PLUGIN_MAP, export
from tests.support.samples import CLASSIFIER, ROOT, SPLIT
from uffmig.formats import model_files
from uffmig.frontend.user_plugins import USER_LOWERINGS

LOWERINGS = SPLIT.with_name("lowerings.py")
COUNTING = "\nwith open('runs', 'a') as runs:\n    print(__name__, file=runs)\n"
COMMANDS = [
    "inspect model.pb -p config.py",
    "convert model.pb -p config.py -o out.uff",
    "convert fixed.uff --source model.pb -p config.py --lowerings lowerings.py -o out.onnx",
    "check model.pb -p config.py --lowerings lowerings.py --target 10.3",
    "check fixed.uff --source model.pb -p config.py",
    "fix broken.uff --source model.pb -p config.py -o out.uff",
    "fix model.onnx -o old.onnx --target 10.3",
    "build model.pb -p config.py -o out.engine",
    "migrate model.pb -p config.py -o out",
    "migrate ssd.pb -p ssd.py --for jetson-inference -o out",
    "compare model.pb fixed.uff --source model.pb -p config.py",
    "compare model.onnx model.onnx --html old.onnx",
    "record model.pb -p config.py --script kit",
    "deploy config_infer.txt -o out",
    "deploy --trtexec 'trtexec --uff=ssd.uff --uffInput=Input,3,10,10 --output=NMS' -o out",
]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for sample in ("split", "ssd"):
        shutil.copytree(ROOT / "samples" / sample, folder, dirs_exist_ok=True)
    uffmig.convert(SPLIT, folder / "fixed.uff", plugin_map=folder / "config.py")
    uffmig.convert(CLASSIFIER, folder / "model.onnx")
    export(folder / "ssd.pb", is_old=True)
    (folder / "ssd.py").write_text(PLUGIN_MAP)
    (folder / "old.onnx").write_text("an earlier output")
    for name in ("config.py", "lowerings.py", "ssd.py"):
        (folder / name).write_text((folder / name).read_text() + COUNTING)
    return folder


@pytest.mark.parametrize("line", COMMANDS)
def test_each_file_is_read_once_and_each_program_runs_once(line, files, cli, tmp_path, monkeypatch):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    reads, read = Counter(), model_files.read_model_bytes
    monkeypatch.setattr(model_files, "read_model_bytes", lambda path: reads.update([path.resolve()]) or read(path))
    outcome = cli(*shlex.split(line))
    assert outcome.status == 0, outcome.out + outcome.err
    assert set(reads.values()) == {1}, reads
    runs = (tmp_path / "runs").read_text().split() if ".py" in line else []
    assert len(runs) == line.count(".py"), runs


def test_the_next_call_sees_a_changed_file(tmp_path):
    for sample in (CLASSIFIER, SPLIT, CLASSIFIER):
        shutil.copyfile(sample, tmp_path / "model")
        assert uffmig.inspect(tmp_path / "model").ops == uffmig.inspect(sample).ops


def test_lowerings_end_with_their_call(files, tmp_path):
    assert not uffmig.inspect(files / "fixed.uff", lowerings=LOWERINGS).blockers
    assert uffmig.inspect(files / "fixed.uff").blockers
    with pytest.raises(uffmig.InputError, match="nowhere"):
        uffmig.convert(files / "fixed.uff", tmp_path / "m.onnx", lowerings=LOWERINGS, outputs=["nowhere"])
    assert uffmig.inspect(files / "fixed.uff").blockers


def test_lowerings_hide_the_programs_own_only_for_their_call(files, monkeypatch):
    monkeypatch.setattr(USER_LOWERINGS, "of_program", {})

    @uffmig.plugin("Split_TRT", outputs="num")
    def unfinished(op, x):
        raise NotImplementedError

    assert not uffmig.inspect(files / "fixed.uff", lowerings=LOWERINGS).blockers
    assert "unfinished failed" in str(uffmig.inspect(files / "fixed.uff").blockers)


def test_lowerings_that_a_library_registers_serve_a_second_call(files, tmp_path, monkeypatch, request):
    monkeypatch.setattr(USER_LOWERINGS, "of_program", {})
    (tmp_path / "library").mkdir()
    shutil.copyfile(LOWERINGS, tmp_path / "library/our_plugins.py")
    monkeypatch.syspath_prepend(tmp_path / "library")
    request.addfinalizer(lambda: sys.modules.pop("our_plugins"))
    (tmp_path / "lowerings.py").write_text("import our_plugins")
    for _ in range(2):
        assert not uffmig.inspect(files / "fixed.uff", lowerings=tmp_path / "lowerings.py").blockers
