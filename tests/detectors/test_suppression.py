import numpy as np
import onnx_ir as ir
import pytest

import uffmig
from tests.support.models import run_onnx
from uffmig.lowering.assembly import assemble
from uffmig.lowering.builder import Builder
from uffmig.lowering.suppression import LOWEST, stable_top_k, suppress, take_rows
from uffmig.lowering.tensor import BATCH


def computed(folder, function, **feed):
    """Build the function's graph on TensorRT, and run it on ONNX Runtime."""
    b = Builder()
    given = [b.tensor(array.dtype, [BATCH, *array.shape[1:]], name) for name, array in feed.items()]
    outputs = {f"out{at}": result.value for at, result in enumerate(function(b, *given))}
    ir.save(assemble(b.nodes, [x.value for x in given], outputs, "main"), folder / "model.onnx")
    uffmig.build(folder / "model.onnx", folder / "model.engine", max_batch=3)
    return run_onnx(folder / "model.onnx", feed)


def greedy(boxes, valid, threshold, extra):
    kept = []
    for at in np.flatnonzero(valid):
        box, others = boxes[at], boxes[kept]
        shared = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2]) + extra).clip(0).prod(1)
        union = (box[2:] - box[:2] + extra).prod() + (others[:, 2:] - others[:, :2] + extra).prod(1) - shared
        if not (shared > threshold * union).any():
            kept.append(at)
    return np.isin(np.arange(len(boxes)), kept)


@pytest.mark.parametrize(("shape", "k"), [((2, 3, 50), 17), ((2, 9), 20), ((1, 4100), 4000)])
def test_ties_go_to_the_lower_index(tmp_path, shape, k):
    rng = np.random.default_rng(0)
    scores = rng.choice(np.float32([-np.inf, -2, 0, 0.5, 0.75, 3]), shape)
    rows = rng.random((*shape, 4), np.float32)

    def rank(b, scores, rows):
        values, indices = stable_top_k(b, scores, k)
        return values, indices, take_rows(b, rows, indices)

    values, indices, taken = computed(tmp_path, rank, scores=scores, rows=rows)
    expected = np.argsort(-scores, kind="stable")[..., :k]
    np.testing.assert_array_equal(indices, expected)
    np.testing.assert_array_equal(values, np.take_along_axis(scores, expected, -1).clip(np.float32(LOWEST)))
    np.testing.assert_array_equal(taken, np.take_along_axis(rows, expected[..., None], -2))


@pytest.mark.parametrize("plus_one", [False, True])
def test_suppression_is_greedy(tmp_path, plus_one):
    rng = np.random.default_rng(1)
    near = rng.integers(0, 12, (3, 2, 61, 2))
    boxes = np.concatenate([near, near + rng.integers(0, 9, near.shape)], -1).astype(np.float32)
    valid = rng.random(boxes.shape[:-1]) < 0.8
    # Each box of a chain overlaps only its neighbours, so its fate depends on every box before it.
    boxes[0, 0], valid[0, 0] = np.arange(61)[:, None] * [3, 0, 3, 0] + [0, 0, 10, 10], True

    def keep(b, boxes, valid):
        return [suppress(b, boxes, valid, 0.5, plus_one=plus_one)]

    (got,) = computed(tmp_path, keep, boxes=boxes, valid=valid)
    for at in np.ndindex(3, 2):
        np.testing.assert_array_equal(got[at], greedy(boxes[at], valid[at], 0.5, plus_one))
    np.testing.assert_array_equal(got[0, 0], np.arange(61) % 2 == 0)
