"""The table of readers to fuzz. A new one needs its seeds, its mutators and a call."""

import functools
import importlib
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import uffmig
from tests.robustness import data_readers as data
from tests.robustness.data_mutators import damage_json, damage_npy, damage_npz, damage_onnx, damage_words
from tests.robustness.mutators import damage_bytes, damage_graphdef, damage_text, damage_uff
from tests.support.samples import CLASSIFIER, SPLIT, SPLIT_MAP

_FAMILIES = ("convolution", "elementwise", "layout", "reductions", "resize", "shapes", "slicing")
_TOML = """version = 1
remove = ["nothing"]
forward = ["nothing"]
[[plugin]]
name = "Halves"
op = "Split_TRT"
replaces = ["split"]
outputs = ["split:0", "split:1"]
attributes = { axis = 3, scale = 2.0, sizes = [4, 4] }
[[plugin]]
name = "Input"
op = "Placeholder"
replaces = ["image"]
attributes = { dtype = "float32", shape = [1, 24, 16, 3] }
"""


@dataclass(frozen=True)
class Reader:
    seeds: Callable[[], Mapping[str, Callable]]  # by name; each writes a sound file in a folder, and returns its path
    mutators: Sequence[Callable]
    call: Callable  # with the damaged file, an empty folder for outputs, and a `random.Random`
    least_of_each: int = 5  # of 100 damaged files, how many must be read, and how many refused


def attempt(reader, seed, folder, rng):
    """Damage a seed and read it. Returns whether it was refused; any other failure propagates."""
    sound = _made(seed, folder)
    damaged, out = sound.with_stem("damaged"), folder / "out"
    damaged.write_bytes(rng.choice(reader.mutators)(sound.read_bytes(), rng))
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    try:
        reader.call(damaged, out, rng)
    except uffmig.UffmigError as error:
        assert str(error), "a refusal needs a message"
        assert not list(out.iterdir()), "a refusal left files behind"
        return True
    return False


@functools.cache
def _made(seed, folder):
    (own := folder / f"seed{len(list(folder.glob('seed*')))}").mkdir()
    return seed(own)


def copy_of(path):
    return lambda folder: shutil.copyfile(path, folder / f"model{path.suffix}")


def _uff_seeds():
    from tests.detectors.files import published_ssd
    from tests.rcnn import test_heads, test_plugins

    return {
        "classifier": copy_of(CLASSIFIER),
        "ssd": lambda folder: published_ssd(folder / "model.uff"),
        "ports": lambda folder: uffmig.convert(SPLIT, folder / "model.uff", plugin_map=SPLIT_MAP).path,
        "split": lambda folder: uffmig.convert(SPLIT, folder / "model.uff", plugin_map=SPLIT_MAP, bind="index").path,
        **{name: case.save for name, case in (test_plugins.CASES | test_heads.CASES).items()},
    }


def _graphdef_seeds():
    from tests.support.frozen import freeze

    def frozen(case):
        return lambda folder: freeze(folder / "model.pb", case.build, case.dtype, **case.shapes).path

    families = {family: importlib.import_module(f"tests.lowering.test_{family}").CASES for family in _FAMILIES}
    seeds = {f"{family}/{name}": frozen(case) for family, cases in families.items() for name, case in cases.items()}
    return seeds | {
        "split": copy_of(SPLIT),
        "old ssd": _ssd_export,
        "ssd": functools.partial(_ssd_export, is_old=False),
    }


def _ssd_export(folder, is_old=True):
    from tests.detectors.exports import export

    return export(folder / "model.pb", is_old=is_old).path


def _map_seeds():
    """Each map lies beside its model.pb."""
    from tests.detectors.exports import PLUGIN_MAP
    from tests.rcnn.test_frozen_graph import MAP, detector
    from tests.support.frozen import freeze

    def beside(model, name, text):
        def write(folder):
            model(folder)
            (folder / name).write_text(text)
            return folder / name

        return write

    def rcnn(folder):
        freeze(folder / "model.pb", detector, image=(2, 7, 10, 3), boxes=(2, 5, 4))

    return {
        "split": beside(copy_of(SPLIT), "config.py", SPLIT_MAP.read_text()),
        "toml": beside(copy_of(SPLIT), "map.toml", _TOML),
        "ssd": beside(_ssd_export, "config.py", PLUGIN_MAP),
        "rcnn": beside(rcnn, "config.py", MAP),
    }


def _read_model(model, out, rng, **options):
    if (suffix := rng.choice((".onnx", ".onnx", ".onnx", ".uff", None))) is None:
        uffmig.inspect(model, **options)
    else:
        uffmig.convert(model, out / f"new{suffix}", **options, **{"via": "uffmig"} if suffix == ".onnx" else {})


def _read_map(plugin_map, out, rng):
    _read_model(plugin_map.with_name("model.pb"), out, rng, plugin_map=plugin_map)


_WORDS = [damage_bytes, *[damage_words] * 3]
READERS = {
    "uff": Reader(_uff_seeds, [damage_bytes, *[damage_uff] * 4], _read_model),
    "graphdef": Reader(_graphdef_seeds, [damage_bytes, *[damage_graphdef] * 4], _read_model),
    "map": Reader(_map_seeds, [damage_text], _read_map),
    "onnx": Reader(data.onnx_seeds, [damage_bytes, *[damage_onnx] * 7], data.read_onnx),
    "recording": Reader(data.recording_seeds, [damage_bytes, *[damage_npz] * 3], data.compare_with, 1),
    "npy": Reader(data.npy_seeds, [damage_bytes, damage_npy], data.run_on),
    "npz": Reader(data.npz_seeds, [damage_bytes, damage_npz], data.run_on, 1),
    "polygraphy": Reader(data.polygraphy_seeds, [damage_bytes, damage_json], data.run_on, 1),
    "report": Reader(data.report_seeds, [damage_bytes, damage_json], data.read_report),
    "state": Reader(data.state_seeds, [damage_bytes, damage_json], data.read_state),
    "config": Reader(data.config_seeds, _WORDS, data.deploy),
    "trtexec": Reader(data.trtexec_seeds, _WORDS, data.deploy),
    "cache": Reader(data.cache_seeds, _WORDS, data.calibrate),
    "log": Reader(data.log_seeds, _WORDS, data.explain, 0),
    "etlt": Reader(data.etlt_seeds, [damage_bytes], data.read_etlt),
}
