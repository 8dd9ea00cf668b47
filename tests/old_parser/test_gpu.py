"""Hold the model of the old parser, the writer and the engine's reading to the real parser, on generated files."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import uffmig
from tests.old_parser.outcomes import RECORDED_SEEDS, STORED, predicted, prediction_for, registrations, summary_of
from tests.old_parser.random_files import RandomFile
from tests.support.gpu import OLD, needs_uff_parser, old_tensorrt, run_old_engine
from tests.support.models import run_onnx
from tests.support.real_parser import parse_uff
from tests.support.uff_files import UffFile
from uffmig.runtimes.trt.uff_engines import Application, OldEngineError, build_from_uff

pytestmark = needs_uff_parser
SEEDS, GRAPHS_PER_ENGINE = range(2000), 16
ASK_THE_GPU = {"Conv", "ConvTranspose"}  # even to be parsed, which a fork cannot


def real_outcome(graph, path, registered):
    """As `predicted` has it. None where an abort is likely, and would cost a new worker."""
    trt, refusals = old_tensorrt(), [text for _, text in prediction_for(path, registered).refusals]
    can_fork = ASK_THE_GPU.isdisjoint(node.operation for node in graph.file.meta.graphs[0].nodes)
    if refusals and not can_fork and (len(refusals) > 1 or "aborts" in refusals[0] or "radius" in refusals[0]):
        return None
    found = parse_uff(trt, path.read_bytes(), registered, forked=can_fork and bool(refusals))
    has_sizes = all(dims is not None and 0 not in dims for layer in found.layers for _, dims in layer.outputs)
    if found.outcome != "parsed" or not found.outputs or not has_sizes or "both input and output" in found.said:
        return "refused"
    if refusals:  # the parser can pass on a layer that the builder rejects
        try:
            build_from_uff(trt, Application(path.read_bytes(), registered, (), 1), path.with_suffix(".engine"), path)
        except OldEngineError:
            return "refused"
    return summary_of(dims for _, dims in found.outputs)


@pytest.mark.parametrize("part", range(10))
def test_the_model_refuses_what_the_parser_does_and_gives_its_shapes(part, tmp_path):
    wrong = {}
    for seed in SEEDS[part::10]:
        graph = RandomFile(seed)
        path = graph.save(tmp_path / "m.uff")
        for registered in registrations(graph):
            ours, real = predicted(prediction_for(path, registered)), real_outcome(graph, path, registered)
            if real not in (None, ours):
                wrong[seed] = (registered, ours, real)
    assert not wrong


def test_the_stored_outcomes_are_the_parsers(tmp_path):
    """`UFFMIG_RECORDINGS=DIR` saves them anew."""
    outcomes = []
    for seed in RECORDED_SEEDS:
        graph = RandomFile(seed)
        path = graph.save(tmp_path / "m.uff")
        outcomes.append([real_outcome(graph, path, registered) for registered in registrations(graph)])
    if folder := os.environ.get("UFFMIG_RECORDINGS"):
        Path(folder, STORED.name).write_text(json.dumps(outcomes) + "\n")
    assert outcomes == json.loads(STORED.read_text())


def many_graphs(path, seeds):
    """A build is slow to start, so the graphs share a file."""
    file = UffFile()
    graphs = [RandomFile(seed, file, f"g{seed}/") for seed in seeds]
    return graphs, file.save(path, *(x.name for graph in graphs for x in graph.outputs))


def run_registered(path, graphs, side):
    """Returns the calls, the bytes that went in, and the outputs in the engine's order."""
    calls, feed = {}, {}
    for graph in graphs:
        ((name, (dims, order)),) = registrations(graph)[side].items()
        x = graph.input.value
        calls[name], feed[name] = (dims, order), x.transpose(0, 3, 1, 2) if graph.is_image and order == "NCHW" else x
        feed[name] = np.ascontiguousarray(feed[name]).reshape(len(x), *dims)
    return calls, feed, run_old_engine(path, calls, feed)


def assert_close(got, expected, name):
    allowed = 2e-4 * np.abs(expected).max()
    np.testing.assert_allclose(got.ravel(), expected.ravel(), rtol=0, atol=allowed, err_msg=name)


@pytest.mark.parametrize("side", [0, -1], ids=["planar", "kNHWC"])
def test_a_fixed_file_computes_its_graph(side, tmp_path):
    first = 5000 if side else 6000
    graphs, path = many_graphs(tmp_path / "m.uff", range(first, first + GRAPHS_PER_ENGINE))
    _, _, results = run_registered(uffmig.fix(path, tmp_path / "fixed.uff").path, graphs, side)
    for x in (x for graph in graphs for x in graph.outputs):
        assert_close(results[x.name], x.value, x.name)


@pytest.mark.parametrize("side", [0, -1], ids=["planar", "kNHWC"])
def test_the_engines_reading_is_what_the_old_engine_computes(side, tmp_path):
    """Of the files that the parser takes, those that it misreads."""
    seeds = []
    for seed in range(7000, 9000):
        graph = RandomFile(seed)
        if graph.is_image and graph.has_plain_outputs and len(seeds) < GRAPHS_PER_ENGINE:
            ((name, (dims, order)),) = registrations(graph)[side].items()
            path = graph.save(tmp_path / "m.uff")
            found = uffmig.check(path, target="8.5", uff_inputs={name: dims}, uff_nhwc=order == "NHWC")
            seeds += [seed] if found.warnings and not found.blockers else []
    graphs, path = many_graphs(tmp_path / "m.uff", seeds)
    calls, feed, results = run_registered(path, graphs, side)
    options = {"uff_inputs": {name: dims for name, (dims, _) in calls.items()}, "uff_nhwc": bool(side)}
    converted = uffmig.convert(path, tmp_path / "m.onnx", **options)
    ours = dict(zip((entry.name for entry in converted.outputs), run_onnx(converted.path, feed), strict=True))
    for name, expected in results.items():
        assert ours[name].dtype == expected.dtype
        assert_close(ours[name], expected, name)
    assert list(ours) == list(results)


def test_migrate_verifies_a_uff_file_alone_against_its_old_engine(tmp_path):
    file = UffFile()
    kernel = file.const("kernel", np.random.default_rng(0).standard_normal((3, 2, 3, 4)), np.float32)
    features = file.node("conv", "Conv", file.input("image", [-1, 9, 7, 3]), kernel, orders="N+C_+CK")
    path = file.save(tmp_path / "m.uff", file.node("scores", "Softmax", features, axis=0, orders="N+C"))
    report = uffmig.migrate(path, tmp_path / "out", uff_inputs={"image": (3, 9, 7)}, **OLD)
    assert (report.verdict, report.conversion.readings.node) == ("verified", "scores")
