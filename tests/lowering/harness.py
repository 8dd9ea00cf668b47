"""Convert a graph, compare it with TensorFlow, and build it with TensorRT.

If UFFMIG_RECORDINGS names a folder, each case is also saved there as NAME.onnx and NAME.npz (`in:<input name>`,
`out:<index>`), to be replayed on a host that has a GPU and no TensorFlow.
"""

import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

import uffmig
from tests.support.frozen import freeze
from tests.support.models import assert_same, noise, run_onnx

BATCH = 3
IMAGE = (None, 7, 10, 4)


@dataclass
class Case:
    """`shapes` are the placeholders', where None is free. `fed` holds the shapes to run at, if not just BATCH."""

    build: Callable
    shapes: dict
    fed: dict = field(default_factory=dict)
    dtype: type = np.float32

    def feed(self):
        shapes = {name: [size or BATCH for size in shape] for name, shape in self.shapes.items()} | self.fed
        arrays = {name: noise(*shape, seed=seed) for seed, (name, shape) in enumerate(shapes.items())}
        return {name: a if a.dtype == self.dtype else (abs(a) * 50).astype(self.dtype) for name, a in arrays.items()}


def case(build, fed=None, dtype=np.float32, **shapes):
    return Case(build, shapes or {"x": IMAGE}, fed or {}, dtype)


def each(cases):
    return pytest.mark.parametrize("case", cases.values(), ids=cases.keys())


def convert(case, folder):
    frozen = freeze(folder / "model.pb", case.build, case.dtype, **case.shapes)
    return frozen, uffmig.convert(frozen.path, folder / "model.onnx", outputs=frozen.outputs, via="uffmig")


def check(case, folder):
    frozen, conversion = convert(case, folder)
    feed = case.feed()
    expected = frozen.run(feed)
    for binding, mine, theirs in zip(conversion.outputs, run_onnx(conversion.path, feed), expected, strict=True):
        try:
            assert_same([mine], [theirs])
            assert all(s == n or isinstance(s, str) for s, n in zip(binding.shape, mine.shape, strict=True))
        except AssertionError as error:
            raise AssertionError(f"output {binding.name} {binding.shape}: {error}") from None
    sizes = {entry.name: [*entry.shape[:1], *feed[entry.name].shape[1:]] for entry in conversion.inputs}
    sizes = {name: [size if isinstance(size, int) else -1 for size in shape] for name, shape in sizes.items()}
    uffmig.build(conversion.path, folder / "model.engine", max_batch=BATCH, shapes=sizes)
    record(conversion, feed, expected)
    return conversion


def record(conversion, feed, expected):
    if folder := os.environ.get("UFFMIG_RECORDINGS"):
        test = os.environ["PYTEST_CURRENT_TEST"].rsplit(" ", 1)[0].rpartition("lowering/")[2]
        name = re.sub(r"\W+", "-", test.replace("test_", "").replace(".py", "")).strip("-")
        Path(folder).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(conversion.path, Path(folder, f"{name}.onnx"))
        arrays = {f"in:{key}": array for key, array in feed.items()}
        np.savez(Path(folder, f"{name}.npz"), **arrays, **{f"out:{i}": array for i, array in enumerate(expected)})
