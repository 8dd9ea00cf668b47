"""The old parser's rules need numbers. Where an image's size is free, try a model at sizes of our own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from uffmig.api.steps.loading import Model
from uffmig.api.steps.pipeline import Translation, translate
from uffmig.core.progress import quiet
from uffmig.frontend.surgery.inputs import Input, Shape
from uffmig.frontend.surgery.layouts import first_layer
from uffmig.lowering.tensor import BATCH, has_batch

# Unequal, and divisible by 64, as networks that halve and double their maps need.
_SIZES = ((192, 320), (448, 256))


def trial_translations(model: Model, translation: Translation) -> Iterator[Translation]:
    """None if every size is stated, or if the graph does not work at ours."""
    free = [entry for entry in translation.bound if entry.shape is None or -1 in entry.shape[1:]]
    for sizes in _SIZES if free else ():
        shapes = {entry.name: _filled(entry, sizes) for entry in free}
        known = {name: shape for name, shape in shapes.items() if shape}
        if len(known) < len(free):
            return
        options = model.options | {"shapes": {**(model.options.get("shapes") or {}), **known}}
        trial = translate(replace(model, options=options), quiet, keep_plugins=False, graph=model.read())
        if not _works(trial, translation):
            return
        yield trial


def _filled(entry: Input, sizes: tuple[int, int]) -> Shape | None:
    first, shape = first_layer(entry.value), entry.shape
    if first is None or entry.permutation or len(shape or "NHWC") != 4:
        return None
    image = (-1, *sizes, first.channels) if first.channels_last else (-1, first.channels, *sizes)
    filled = [stated if stated > 0 else ours for stated, ours in zip(shape or (-1,) * 4, image, strict=True)]
    return None if None in filled else tuple(size or 0 for size in filled)


def _works(trial: Translation, stated: Translation) -> bool:
    """A graph for one size fails at another, or folds the surplus into its batch."""
    fails = {name for name, _ in trial.lowering.blockers} - {name for name, _ in stated.lowering.blockers}
    firsts = [tensor.shape[0] for tensor in trial.lowering.tensors.values() if tensor.shape]
    return not fails and all(size == BATCH or not has_batch(size) for size in firsts)
