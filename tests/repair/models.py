"""ONNX models from text, and what every repair must hold to."""

import numpy as np
import onnx
import onnx.parser

import uffmig
from tests.support.models import run_onnx


def write(folder, graph, opset=13, ir_version=6, name="model.onnx"):
    model = onnx.parser.parse_model(f'<ir_version: {ir_version}, opset_import: ["" : {opset}, "my" : 1]> g {graph}')
    onnx.save(model, folder / name)
    return folder / name


def feed_for(path, seed=0):
    """Small signed numbers. A free size is 2."""
    rng, feed = np.random.default_rng(seed), {}
    for value in onnx.load(path).graph.input:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        shape = [dim.dim_value or 2 for dim in value.type.tensor_type.shape.dim]
        ranges = {"b": (0, 2), "u": (0, 256), "i": (-6, 7)}
        drawn = rng.integers(*ranges[dtype.kind], shape) if dtype.kind in ranges else 2 * rng.standard_normal(shape)
        feed[value.name] = np.asarray(drawn, dtype)
    return feed


def rules_of(refusals):
    return {refusal.rule for refusal in refusals}


def mended(path, target, rule, **options):
    """Check, fix, and check again."""
    found = uffmig.check(path, target=target, **options)
    matches = [refusal for refusal in found.blockers + found.warnings if refusal.rule == rule]
    assert matches, found
    assert all(refusal.mendable for refusal in matches + list(found.blockers)), found
    repair = uffmig.fix(path, path.with_name("fixed.onnx"), target=target, **options)
    assert repair.changes and not repair.blockers
    assert "failed" not in [check.status for check in repair.checks], repair.checks
    again = uffmig.check(repair.path, target=target)
    assert not again.blockers and rule not in rules_of(again.warnings)
    return repair


def run_mended(repair, feed):
    return run_onnx(repair.path, {entry.name: feed[entry.name].astype(entry.dtype) for entry in repair.inputs})
