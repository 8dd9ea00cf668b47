"""Seeds and calls for the readers of everything but UFF, GraphDef and maps."""

import base64
import io
import json
import shutil
from unittest import mock

import numpy as np

import uffmig
from tests.deployment.test_deepstream import CLEAN, YAML
from tests.precision.harness import write_cache
from tests.repair import cases, test_nms
from tests.repair.models import write
from tests.sources.files import dense, etlt_header, save
from tests.support.models import noise
from tests.support.samples import ROOT
from tests.support.uff_files import UffFile
from uffmig.api.folders.jobs import Job
from uffmig.api.migrate import exit_status_of

_STORED = ROOT / "tests/stored"
_TRTEXEC = """sudo trtexec --uff=model.uff --uffInput=image,3,24,16 --output=output \\
    --maxBatch=8 --batch=2 --workspace=512 --int8 --calib=cache --plugins=old.so '--saveEngine=a b' 2>&1 | tee log"""
_MORE_KEYS = "network-mode=1\nint8-calib-file=cache\nmodel-engine-file=old.engine\ntlt-model-key=k ; k\n"
_ALIASES = "a: &a [x, x, x]\nb: &b [*a, *a, *a]\n"


def _holding(name, content):
    """The file lies beside a model.onnx and a model.uff."""

    def write_all(folder):
        save(dense(), folder / "model.onnx")
        uff = UffFile()
        uff.save(
            folder / "model.uff", uff.node("output", "Activation", uff.input("image", [1, 24, 16, 3]), func="relu")
        )
        write_cache(folder / "cache", {"image": 1, "output": 1, "x": 4, "h": 30, "y": 30})
        made = content(folder) if callable(content) else content
        (folder / name).write_bytes(made.encode() if isinstance(made, str) else made)
        return folder / name

    return write_all


def _saved(write, *arrays, **named):
    write(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


def onnx_seeds():
    def text(graph, opset):
        return lambda folder: write(folder, graph, opset)

    seeds = {name: text(case.graph, case.opset) for name, case in (cases.MENDED | cases.DECLINED).items()}
    seeds |= {f"sound {name}": text(graph, 13) for name, graph in cases.SOUND.items()}
    return seeds | {
        f"nms {batch}": lambda folder, batch=batch: test_nms.detector(folder, batch=batch) for batch in "12"
    }


@mock.patch("uffmig.core.limits.MAX_LOOP_SECONDS", 0.3)  # what stays within the true limits may take minutes
@mock.patch("uffmig.core.limits.MAX_DRAWN_ELEMENTS", 2**20)
def read_onnx(model, out, rng):
    target, way = rng.choice(("7.2", "7.2", "8.0", "8.2", "8.5", "10.0", "11", "8.6", "rtx")), rng.randrange(9)
    if way == 0:
        uffmig.inspect(model)
    elif way == 1:
        uffmig.check(model, target=target)
    elif way < 5:
        uffmig.fix(model, out / "new.onnx", target=target)
    elif way == 5:
        uffmig.compare([model, model], speed=False)
    else:
        uffmig.convert(model, out / "new.onnx", target=target, precision=rng.choice(("fp32", "fp32", "fp16")))


def recording_seeds():
    return {"dense": _holding("r.npz", lambda d: uffmig.record(d / "model.onnx", d / "r.npz").paths[0].read_bytes())}


def compare_with(recording, out, rng):
    uffmig.compare([recording, recording.with_name("model.onnx")][:: rng.choice((1, -1))], speed=False).to_json()


def run_on(inputs, out, rng):
    uffmig.record(inputs.with_name("model.onnx"), out / "r.npz", inputs=inputs)


def npy_seeds():
    return {"npy": _holding("x.npy", _saved(np.save, noise(2, 50)))}


def npz_seeds():
    return {"npz": _holding("x.npz", _saved(np.savez, x=noise(2, 50)))}


def polygraphy_seeds():
    feed = {"x": {"array": base64.b64encode(_saved(np.save, noise(1, 50))).decode()}}
    return {"json": _holding("x.json", json.dumps([feed, feed]))}


def report_seeds():
    return {"first": _holding("report.json", (_STORED / "report-v1.json").read_bytes())}


def state_seeds():
    return {"state": _holding("state.json", _state)}


def config_seeds():
    ini = CLEAN.replace("batch-size=4\n", _MORE_KEYS)
    return {"ini": _holding("infer.txt", ini), "yaml": _holding("infer.yml", _ALIASES + YAML)}


def trtexec_seeds():
    return {"line": _holding("line.sh", _TRTEXEC)}


def cache_seeds():
    return {"cache": _holding("cache.txt", lambda folder: (folder / "cache").read_bytes())}


def log_seeds():
    lines = (ROOT / "samples/refused/trtexec.log").read_bytes()
    return {"trtexec": _holding("build.log", lines), "short": _holding("build.log", "[E]")}


def etlt_seeds():
    return {name: _holding("m.etlt", etlt_header(name) + noise(10).tobytes()) for name in ("", "Input")}


def read_report(path, out, rng):
    report = uffmig.load_report(path)
    exit_status_of(report), report.to_json(), [str(note) for note in report.conversion.notes]


def _state(folder):
    (folder / "job").mkdir()
    shutil.copy(_STORED / "report-v1.json", folder / "job/report.json")
    Job(folder / "model.uff", folder / "job", {}).remember("same")
    return (folder / "job/state.json").read_bytes()


def read_state(state, out, rng):
    shutil.copy(state, state.parent / "job/state.json")
    if Job(state.with_name("model.uff"), state.parent / "job", {}).earlier_report("same") is None:
        raise uffmig.InputError("The model is migrated again.")


def deploy(settings, out, rng):
    """As on a machine without TensorRT, whose builds would take all the time."""
    with mock.patch("uffmig.api.steps.migration.build_engine", side_effect=uffmig.MissingComponentError("none")):
        if settings.suffix != ".sh":
            return uffmig.deploy(settings, out)
        line = settings.read_text(errors="surrogateescape")
        return uffmig.deploy(None, out, trtexec=line.replace("=model", f"={settings.parent}/model"))


def calibrate(cache, out, rng):
    uffmig.convert(cache.with_name("model.onnx"), out / "new.onnx", precision="int8", calibration=cache)


def explain(log, out, rng):
    uffmig.check(log=log, target=rng.choice((None, None, "8.2"))).to_json()


def read_etlt(path, out, rng):
    uffmig.inspect(path, key=rng.choice((None, None, "key")))
