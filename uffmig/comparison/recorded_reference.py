"""Outputs that were recorded on another machine, as the reference of a migration."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from uffmig.comparison.detections import FLOORS
from uffmig.comparison.pairing import arranged, pair
from uffmig.comparison.plain_recordings import is_npz, load_plain_recording
from uffmig.comparison.sides import Side, items_in
from uffmig.core.errors import InputError
from uffmig.core.files import read_bytes
from uffmig.core.limits import MAX_RUNS
from uffmig.core.results import Binding
from uffmig.core.tensors import Feed, Results
from uffmig.formats.recordings import Recording, is_recording, load_recording
from uffmig.runtimes.old_engine import as_declared
from uffmig.runtimes.samples import Samples

_Run = tuple[Feed, Results]


@dataclass(frozen=True)
class RecordedReference:
    """It dictates the inputs, and answers to no others."""

    name: str
    precision: str
    samples: Samples
    results: list[Results]

    def run(self, feeds: Sequence[Feed]) -> list[Results]:
        assert len(feeds) == len(self.results)
        return self.results


def load_reference(
    path: Path, model: Path, inputs: Sequence[Binding], outputs: Sequence[Binding], max_batch: int
) -> RecordedReference:
    """Its runs are cut to batches that the model's engine takes, in the layouts of the model's bindings."""
    recording, name = _open(path, inputs)
    places = pair(outputs, recording.outputs)
    lacking = [entry.name for entry, place in zip(outputs, places, strict=True) if place is None]
    if lacking:
        held = ", ".join(entry.name for entry in recording.outputs)
        raise InputError(f"{path} has no output for {lacking[0]}; it has {held}. Record it too, or choose with -O.")
    floors = [at for at, entry in enumerate(recording.outputs) if entry.name == FLOORS]
    side = Side(model, "onnx", recording.precision, tuple(inputs), tuple(outputs), recording)
    runs: list[_Run] = []
    for feed, results in zip(recording.feeds, recording.results, strict=True):
        try:
            own = side.own(feed)
        except InputError as error:
            raise InputError(f"The inputs in {path} do not fit the model. {error}") from error
        expected = []
        for entry, place in zip(outputs, places, strict=True):
            array = as_declared(results[place or 0], entry)
            fitted = None if entry.shape is None else arranged(array, ("batch", *entry.shape[1:]))
            expected.append(array if fitted is None else fitted)
        runs += _cut((own, [*expected, *(results[at] for at in floors)]), side, max_batch)
    if not 2 <= len(runs) <= MAX_RUNS:
        raise InputError(f"{path} must hold 2 to {MAX_RUNS} runs or items, to show that the outputs follow the inputs.")
    samples = Samples([feed for feed, _ in runs], f"the inputs in {path.name}")
    return RecordedReference(name, recording.precision, samples, [results for _, results in runs])


def _open(path: Path, inputs: Sequence[Binding]) -> tuple[Recording, str]:
    """With its name in a report. A plain file does not say what computed it."""
    if is_recording(path):
        recording = load_recording(path)
        return recording, f"{recording.runtime} as recorded in {path.name}"
    if not is_npz(path):
        read_bytes(path, 0)  # says so if it cannot be read
        raise InputError(f"{path} is neither a recording nor a .npz of inputs and outputs. `uffmig record` makes one.")
    return load_plain_recording(path, [entry.name for entry in inputs]), f"the outputs recorded in {path.name}"


def _cut(run: _Run, side: Side, max_batch: int) -> list[_Run]:
    """Each item alone, and then one batch. A model with a fixed batch gets groups of that size."""
    feed, results = run
    count, size = items_in(feed), side.fixed_batch or 1
    is_free = all(entry.shape and isinstance(entry.shape[0], str) for entry in side.inputs)
    has_items = [array.shape[:1] == (count,) for array in results]
    if count <= size or count % size or not (is_free or side.fixed_batch) or not any(has_items):
        return [run]

    def part(items: slice) -> _Run:
        own = [array[items] if is_cut else array for array, is_cut in zip(results, has_items, strict=True)]
        return {name: array[items] for name, array in feed.items()}, own

    parts = [part(slice(start, start + size)) for start in range(0, count, size)]
    return [*parts, part(slice(max(max_batch, 2)))] if is_free else parts
