"""Outputs that were recorded elsewhere, as a candidate: a recording, or a plain .npz of inputs and outputs by name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from uffmig.comparison.candidate import Candidate, bindings_for
from uffmig.comparison.detections import FLOORS
from uffmig.comparison.pairing import arranged, common_name, pair
from uffmig.core.errors import InputError
from uffmig.core.files import read_bytes
from uffmig.core.limits import MAX_RUNS
from uffmig.core.results import Binding
from uffmig.core.tensors import Array, Feed, Results
from uffmig.core.tolerances import coarsest
from uffmig.formats.array_files import load_arrays
from uffmig.formats.recordings import Recording, is_recording, load_recording
from uffmig.runtimes.base import Replay
from uffmig.runtimes.engine import as_declared
from uffmig.runtimes.refitted import items_in
from uffmig.runtimes.samples import has_free_batch

_Run = tuple[Feed, Results]


def is_npz(path: Path) -> bool:
    """Other archives are left to the model readers, which say what they are."""
    try:
        with path.open("rb") as file:
            start = file.read(1024)
    except OSError:
        return False
    return start.startswith(b"PK\x03\x04") and b".npy" in start


def recorded(path: Path, known: Sequence[Binding] = ()) -> Candidate:
    """`known` are the inputs of the other candidates, by which a plain file's inputs are told from its outputs."""
    if is_recording(path):
        file_format, stored = "recording", load_recording(path)
    elif is_npz(path):
        file_format, stored = "npz", _plain(path, known)
    else:
        read_bytes(path, 0)  # says so if it cannot be read
        raise InputError(f"{path} is neither a recording nor a .npz of inputs and outputs. `uffmig record` makes one.")
    return Candidate(path, file_format, stored.precision, stored.inputs, stored.outputs, Replay(stored.runtime, stored))


def _plain(path: Path, known: Sequence[Binding]) -> Recording:
    """An array is an input if its name begins with `in:`, or is that of a known input."""
    names = {common_name(entry.name) for entry in known}
    arrays = load_arrays(path, "")
    feed = {n.removeprefix("in:"): a for n, a in arrays.items() if n.startswith("in:") or common_name(n) in names}
    results = {n.removeprefix("out:"): a for n, a in arrays.items() if n.removeprefix("in:") not in feed}
    if not feed or not results:
        remedy = "To run on it, give it as --inputs." if feed else "Name each input as the model does, or in:NAME."
        raise InputError(f"{path} must hold inputs and outputs to be compared, and has {', '.join(arrays)}. {remedy}")
    return Recording(
        bindings_for(feed), bindings_for(results), [feed], [list(results.values())], "recorded", "fp32", ()
    )


def in_place_of(model: Candidate, path: Path, max_batch: int) -> Candidate:
    """The recording with the model's bindings, and with its runs cut to batches that the model's engine takes."""
    found = recorded(path, model.inputs)
    stored = found.recording
    assert stored is not None
    places = []
    for entry, place in zip(model.outputs, pair(model.outputs, stored.outputs), strict=True):
        if place is None:
            held = ", ".join(each.name for each in stored.outputs)
            raise InputError(f"{path} has no output for {entry.name}; it has {held}. Record it too, or choose with -O.")
        places.append(place)
    floors = [at for at, entry in enumerate(stored.outputs) if entry.name == FLOORS]
    whole: list[_Run] = []
    for feed, results in zip(stored.feeds, stored.results, strict=True):
        expected = [_fitted(results[place], entry) for entry, place in zip(model.outputs, places, strict=True)]
        whole.append((feed, [*expected, *(results[at] for at in floors)]))
    runs = _runs_for(model, whole, path, max_batch)
    name = f"{stored.runtime} as recorded in {path.name}"
    if found.format == "npz":  # which does not say what computed it
        name = f"the outputs recorded in {path.name}"
    cut = replace(stored, feeds=[feed for feed, _ in runs], results=[results for _, results in runs])
    return replace(model, path=path, precision=coarsest(model.precision, stored.precision), runtime=Replay(name, cut))


def recorded_feeds(path: Path, inputs: Sequence[Binding], max_batch: int) -> list[Feed]:
    """Its inputs alone, for a model with these bindings."""
    model = replace(recorded(path), path=Path("The model"), inputs=tuple(inputs))
    whole: list[_Run] = [(feed, []) for feed in load_recording(path).feeds]
    return [feed for feed, _ in _runs_for(model, whole, path, max_batch)]


def _runs_for(model: Candidate, whole: Sequence[_Run], path: Path, max_batch: int) -> list[_Run]:
    try:
        runs = [run for feed, results in whole for run in _cut(model.own(feed), results, model, max_batch)]
    except InputError as error:
        raise InputError(f"The inputs in {path} do not fit the model. {error}") from error
    if not 2 <= len(runs) <= MAX_RUNS:
        raise InputError(f"{path} must hold 2 to {MAX_RUNS} runs or items, to show that the outputs follow the inputs.")
    return runs


def _fitted(array: Array, entry: Binding) -> Array:
    array = as_declared(array, entry)
    if entry.shape is None:
        return array
    fitted = arranged(array, ("batch", *entry.shape[1:]))
    return array if fitted is None else fitted


def _cut(feed: Feed, results: Results, model: Candidate, max_batch: int) -> list[_Run]:
    """Each item alone, and then one batch. A model with a fixed batch gets groups of that size."""
    count, size = items_in(feed), model.fixed_batch or 1
    is_free = all(map(has_free_batch, model.inputs))
    has_items = [array.shape[:1] == (count,) for array in results]
    if count <= size or count % size or not (is_free or model.fixed_batch) or (results and not any(has_items)):
        return [(feed, results)]
    parts = [slice(start, start + size) for start in range(0, count, size)]
    if is_free:
        parts.append(slice(max(max_batch, 2)))
    runs = []
    for items in parts:
        own = [array[items] if is_cut else array for array, is_cut in zip(results, has_items, strict=True)]
        runs.append(({name: array[items] for name, array in feed.items()}, own))
    return runs
