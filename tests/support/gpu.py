"""What this machine can run.

`UFFMIG_TENSORRT` names a Python with TensorRT 8, where ours has none. `UFFMIG_SPLIT_PLUGIN` names the library built
from samples/split. The tests of the UFF parser all pass `OLD`, so that they share one worker.
"""

import os

import pytest

import uffmig
from uffmig.core.targets import older_target
from uffmig.runtimes.engine import EngineRuntime
from uffmig.runtimes.trt.settings import Settings
from uffmig.runtimes.trt.uff_engines import Application, build_from_uff

OLD = {
    "tensorrt": list(filter(None, [os.environ.get("UFFMIG_TENSORRT")])),
    "plugin_libs": list(filter(None, [os.environ.get("UFFMIG_SPLIT_PLUGIN")])),
}


def old_tensorrt():
    return Settings.of(**OLD).for_uff()


def installed_target():
    """What `--target` must say for the TensorRT that builds ONNX here."""
    trt = Settings().for_onnx()
    return None if trt.is_rtx else older_target(trt.version)


def _lack(find, fits=lambda trt: True, otherwise=""):
    try:
        trt = find()
        trt.runtime_name()
    except uffmig.MissingComponentError as error:
        return str(error)
    return "" if fits(trt) else f"{trt.label} {otherwise}"


def _needs(lack):
    return pytest.mark.skipif(bool(lack), reason=lack)


needs_gpu = _needs(_lack(Settings().for_onnx))
needs_plugins = _needs(_lack(Settings().for_onnx, lambda trt: not trt.is_rtx, "has no plugins, and no FP16 flag"))
# ONNX models are written for 8.6 and later, unless a test names a target.
needs_new_tensorrt = _needs(_lack(Settings().for_onnx, lambda trt: not trt.is_before((8, 6)), "is older than 8.6"))
needs_uff_parser = _needs(_lack(old_tensorrt, lambda trt: trt.has_uff_parser, "has no UFF parser"))
needs_split_plugin = _needs("" if OLD["plugin_libs"] else "UFFMIG_SPLIT_PLUGIN is not set")


def run_old_engine(path, calls, feed):
    """Through the real UFF parser. Returns the outputs by name, in the order of the engine's bindings."""
    trt, batch = old_tensorrt(), len(next(iter(feed.values())))
    engine = build_from_uff(trt, Application(path.read_bytes(), calls, (), batch), path.with_suffix(".engine"), path)
    names = [entry.name for entry in EngineRuntime(engine.path, (), trt).describe()[1]]
    return dict(zip(names, EngineRuntime(engine.path, names, trt).run([feed])[0], strict=True))


def build_as_onnx(model, folder, max_batch=1, **options):
    """An engine with an explicit batch, even where `build` would use the UFF parser."""
    converted = uffmig.convert(model, folder / "converted.onnx", **options).path
    return uffmig.build(converted, folder / "m.engine", max_batch=max_batch)
