"""Convert a UFF file once, and compare it with NumPy on ONNX Runtime and, where there is a GPU, as an engine."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pytest

import uffmig
from tests.support.gpu import installed_target
from tests.support.models import assert_same, run_onnx
from tests.support.uff_files import UffFile
from uffmig.runtimes.engine import EngineRuntime

BATCH = 3


def uniform(*shape, low=0.0, high=1.0, seed=0):
    return np.random.default_rng([seed, 2, *shape]).uniform(low, high, shape).astype(np.float32)


def plugin_node(file, name, op, *inputs, **attrs):
    """With the type suffixes that graphsurgeon gives the attributes."""

    def suffix(value):
        if isinstance(value, list):
            return "flist" if any(isinstance(item, float) for item in value) else "ilist"
        return type(value).__name__

    return file.node(name, f"_{op}", *inputs, **{f"{key}_u_{suffix(value)}": value for key, value in attrs.items()})


@dataclass
class Case:
    """`wire` adds nodes to a file and returns the outputs' names. `reference` gives one item's outputs."""

    wire: Callable
    reference: Callable
    feed: dict
    options: dict = field(default_factory=dict)
    declared_batch: int = -1

    def save(self, folder):
        file = UffFile()
        names = [file.input(name, (self.declared_batch, *array.shape[1:])) for name, array in self.feed.items()]
        return file.save(folder / "model.uff", *self.wire(file, *names))

    def convert(self, folder, **options):
        """In the graph's reading, and so in the order of `wire`. tests/tao has the old engine's."""
        return uffmig.convert(self.save(folder), folder / "model.onnx", reading="graph", **self.options, **options)

    def expected(self):
        items = [self.reference(*(array[at].astype(np.float64) for array in self.feed.values())) for at in range(BATCH)]
        outputs = [np.array(output, np.float32) for output in zip(*items, strict=True)]
        assert all(not np.allclose(output[0], output[1]) for output in outputs), "the input does not reach an output"
        return outputs


def plugin_case(op, definition, arrays, compiled=None, **attrs):
    """One plugin on its own. `compiled` holds the values that only --plugin-option can give."""
    compiled = compiled or {}
    return Case(
        lambda file, *names: [plugin_node(file, "plugin", op, *names, **attrs)],
        lambda *item: [definition(*item, **attrs | compiled)],
        {f"in{index}": array for index, array in enumerate(arrays)},
        {"plugin_options": {f"{op}.{name}": value for name, value in compiled.items()}},
    )


def each(cases):
    return pytest.mark.parametrize("case", cases.values(), ids=cases.keys())


def check_onnx(case, folder):
    """Also builds the engine, which needs no GPU."""
    conversion, expected = case.convert(folder), case.expected()
    assert [binding.shape for binding in conversion.outputs] == [("batch", *array.shape[1:]) for array in expected]
    _compare(lambda feeds: [run_onnx(conversion.path, feed) for feed in feeds], case, expected)
    uffmig.build(conversion.path, folder / "model.engine", max_batch=BATCH)


def check_engine(case, folder):
    conversion = case.convert(folder, target=installed_target())
    uffmig.build(conversion.path, folder / "model.engine", max_batch=BATCH)
    runtime = EngineRuntime(folder / "model.engine", [binding.name for binding in conversion.outputs])
    _compare(runtime.run, case, case.expected())


def _compare(run, case, expected):
    whole, last = run([case.feed, {name: array[-1:] for name, array in case.feed.items()}])
    for got, wanted in ((whole, expected), (last, [array[-1:] for array in expected])):
        assert_same(got, wanted)
        for mine, theirs in zip(got, wanted, strict=True):
            if theirs.shape[2:] == (6,):  # detections: scores must not hide behind the size of pixel coordinates
                assert_same([mine[..., 5]], [theirs[..., 5]])
