"""Put mutants before `compare`. What each really changes is measured apart from it, on more and other inputs."""

import math
from dataclasses import dataclass

import numpy as np
import onnxruntime

import uffmig
from tests.mutation.faults import mutants

TOLERANCES = {"fp32": 2e-4, "fp16": 1e-2}
_INPUTS = 64


@dataclass(frozen=True)
class Trial:
    name: str
    precision: str
    change: float  # in tolerances
    verdict: str

    @property
    def is_real(self):
        """Rounding alone may use up one tolerance, in either direction."""
        return self.change > 2


def verdict(network, path, precision, seed):
    if precision == "fp16":
        path = uffmig.convert(path, path.with_suffix(".half.onnx"), precision="fp16", all_layers=True).path
    return uffmig.compare([network.path, path], seed=seed).verdict


def trials(network, seed, every=1):
    """A mutant that does not run is none: any run reports it."""
    feed = _feed(network, seed)
    sound = _run(network.path, feed)
    for name, write in list(mutants(network))[seed % every :: every]:
        write(path := network.path.with_name("mutant.onnx"))
        try:
            results = _run(path, feed)
        except onnxruntime.capi.onnxruntime_pybind11_state.Fail:
            continue
        change = _lost_detections(results, sound) if network.uff else _change(results[0], sound[0], network.parts)
        for precision, tolerance in TOLERANCES.items():
            found = verdict(network, path, precision, seed)
            yield Trial(f"{network.path.stem}: {name}", precision, change / tolerance, found)


def _session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(path, options)


def _run(path, feed):
    return _session(path).run(None, feed)


def _feed(network, seed):
    """Waves with noise, in the network's own range."""
    (entry,) = _session(network.path).get_inputs()
    rng = np.random.default_rng([seed, 7])
    rows, columns = np.indices(entry.shape[2:])
    down, across, phase = rng.uniform(-1, 1, (3, _INPUTS, 3, 1, 1))
    values = 0.5 + 0.35 * np.sin(down * rows + across * columns + 3 * phase)
    values += rng.uniform(-0.15, 0.15, values.shape)
    low, high = network.span
    return {entry.name: np.float32(low + (high - low) * values)}


def _change(got, expected, parts):
    if got.shape != expected.shape:
        return math.inf
    return max(np.abs(got - expected)[..., part].max() / np.abs(expected[..., part]).max() for part in parts)


def _lost_detections(got, expected):
    """How far the worst detection of either side is from the nearest of the other."""
    worst = 0
    for mine, theirs in zip(got[0][:, 0], expected[0][:, 0], strict=True):
        gaps = np.abs(mine[:, None, 1:] - theirs[None, :, 1:]).max(2)
        worst = max(worst, gaps.min(0).max(), gaps.min(1).max())
    return worst
