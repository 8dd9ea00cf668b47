"""An option that has no effect is accepted, and a note says so."""

import shlex
import shutil

import pytest

import uffmig
from tests.support.samples import CLASSIFIER, ROOT, SPLIT, SPLIT_MAP

IDLE = [
    ("convert model.uff -o out.onnx", "--key k", "--nms none", "--keep-plugins", "--all-layers", "--via uffmig"),
    ("convert model.uff -o out.onnx", "--lowerings lowerings.py"),
    ("convert model.pb -o out.onnx", "--key k", "--reading graph", "--keep-plugins", "--nms efficient"),
    ("convert model.onnx -o out.onnx", "--key k", "--all-layers"),
    ("convert model.pb -o out.uff", "--precision fp16", "--all-layers", "--calibration cache", "--target 8.2"),
    ("fix model.uff -o out.uff", "--precision fp16", "--plugin-lib none.so"),
    ("fix model.onnx -o out.onnx", "--key k", "--all-layers"),
    ("inspect model.uff", "--precision fp16", "--nms none"),
    ("inspect model.onnx", "--target 8.2", "--keep-plugins"),
    ("check model.uff", "--key k", "--nms none"),
    ("check model.uff --target 8.5", "--key k", "--precision fp16"),
    ("check --log trtexec.log", "--nms none"),
    ("compare model.uff model.onnx", "--precise", "--plugin-lib none.so", "--key k"),
    ("compare model.onnx model.onnx", "--shape absent:1x2", "-O absent"),
    ("compare model.onnx model.onnx -O output", "--shape image:1x9x9x3", "-O absent"),
    ("compare model.onnx model.onnx", "--uff-input image,3,24,16", "--nms none", "--target 8.2"),
    ("compare model.uff model.onnx", "--precision fp16", "-p config.py", "--via uffmig"),
    ("record model.uff --script kit", "--via uffmig"),
    ("convert model.pb -o out.onnx", "--bind index"),
    ("migrate model.onnx -o out", "--bind index"),
    ("fix model.uff -o out.uff", "--bind index"),
    ("fix model.onnx -o out.onnx", "--bind index", "--precision int8", "--calibration cache"),
    ("fix model.uff -o out.uff", "--inputs recording.npz"),
    ("check model.onnx", "--precision fp16"),
    ("check model.uff --target 8.5", "--nms none", "--via uffmig"),
    ("compare recording.npz model.onnx", "--max-batch 4"),
    ("record model.onnx -o out.npz", "--precise"),
]
USED = [
    "convert ssd.uff -o out.onnx --nms none --target 10.3",
    "convert fixed.uff -o out.onnx --lowerings lowerings.py --reading graph",
    "convert model.pb -p config.py -o out.onnx --keep-plugins --via uffmig",
    "convert model.pb -p config.py -o out.uff --bind index",
    "convert model.uff -o out.onnx --precision fp16 --all-layers",
    "compare model.onnx model.onnx --shape image:1x24x16x3 -O output --max-batch 4",
]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    for sample in ("classifier", "split", "ssd", "refused"):
        shutil.copytree(ROOT / "samples" / sample, tmp_path, dirs_exist_ok=True)
    uffmig.convert(CLASSIFIER, tmp_path / "model.onnx")
    uffmig.convert(SPLIT, tmp_path / "fixed.uff", plugin_map=SPLIT_MAP)
    shutil.copy(CLASSIFIER.with_name("tensorflow.npz"), tmp_path / "recording.npz")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("case", IDLE, ids=" ".join)
def test_an_option_without_effect_gets_one_note(case, cli):
    line, *options = case
    plain, outcome = cli(*shlex.split(line)), cli(*shlex.split(" ".join(case)))
    assert outcome.status == plain.status < 2, outcome.err
    assert "no effect" not in plain.out
    for option in options:
        assert " ".join(outcome.out.split()).count(f"{option.split()[0]} has no effect: ") == 1, outcome.out


@pytest.mark.parametrize("line", USED)
def test_an_option_that_is_used_gets_none(line, cli):
    outcome = cli(*shlex.split(line))
    assert outcome.status == 0, outcome.err
    assert "no effect" not in " ".join(outcome.out.split())


def test_jobs_are_for_a_folder(cli):
    assert "--jobs has no effect" in cli("migrate", "model.onnx", "-o", "out", "--jobs", 2).err
