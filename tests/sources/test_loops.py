"""Stating a loop's trips keeps its numbers, and is left undone where the count is not certain."""

import onnx
import onnx_ir as ir
import pytest

from tests.support.models import assert_same, noise, run_onnx
from uffmig.transforms.repair.trip_counts import state_trip_counts

LOOP = """
<ir_version: 7, opset_import: ["" : 13]>
counting (float[2] x) => (float[?, 2] rows)
    <int64 most = {{{most}}}, int32 start = {{{start}}}, int32 step = {{{step}}}, int32 end = {{{end}}},
     float far = {{50}}> {{
    starts = Less (start, end)
    last, state, rows = Loop (most, starts, start, x) <body = body (int64 trip, bool on, int32 i, float[2] v)
        => (bool goes_on, int32 next, float[2] doubled, float[2] row) {{
        next = Add (i, step)
        doubled = Add (v, v)
        row = Identity (doubled)
        counts = Less (next, end)
        size = ReduceL1 <keepdims = 0> (doubled)
        is_small = Less (size, far)
        goes_on = And (counts, {also})
    }}>
}}
"""
USUAL = {"most": 2**63 - 1, "start": 2, "step": 1, "end": 9, "also": "counts"}


@pytest.mark.parametrize(
    ("changes", "trips"),
    [({}, 7), ({"most": 3}, 3), ({"end": 3}, 1), ({"step": 2}, None), ({"also": "is_small"}, None), ({"end": 2}, None)],
)
def test_trips(changes, trips, tmp_path):
    proto, feed = onnx.parser.parse_model(LOOP.format(**USUAL | changes)), {"x": noise(2)}
    onnx.save(proto, tmp_path / "before.onnx")
    state_trip_counts(model := ir.from_proto(proto))
    count, condition = model.graph[-1].inputs[:2]
    assert (count.const_value.numpy().item() if condition is None else None) == trips
    if trips:
        ir.save(model, tmp_path / "after.onnx")
        assert_same(run_onnx(tmp_path / "after.onnx", feed), run_onnx(tmp_path / "before.onnx", feed))
