"""Turn predicted offsets into corner boxes, x first."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from uffmig.core.errors import NodeError
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import slice_axes
from uffmig.lowering.ssd.fields import FIX_THE_MAP
from uffmig.lowering.tensor import Tensor

CORNER, CENTER_SIZE, CORNER_SIZE, TF_CENTER = range(4)


def decode(b: Builder, offsets: Tensor, priors: Tensor, variances: Tensor | None, code_type: int) -> Tensor:
    """All have four numbers on the last axis, and broadcast against each other."""
    if code_type not in (CORNER, CENTER_SIZE, CORNER_SIZE, TF_CENTER):
        raise NodeError(f"its codeType is {code_type}, and must be 0, 1, 2 or 3. {FIX_THE_MAP}")
    last = offsets.rank - 1
    if code_type == TF_CENTER:
        offsets = swap_x_and_y(b, offsets)
    if variances is not None:
        offsets = b.op("Mul", offsets, variances)
    if code_type == CORNER:
        return b.op("Add", priors, offsets)
    near, far = halves(b, priors)
    size, half = b.op("Sub", far, near), b.const(0.5, np.float32)
    if code_type == CORNER_SIZE:
        return b.op("Add", priors, b.op("Mul", offsets, b.op("Concat", size, size, axis=size.rank - 1)))
    shift, growth = halves(b, offsets)
    centre = b.op("Add", b.op("Mul", shift, size), b.op("Mul", b.op("Add", near, far), half))
    reach = b.op("Mul", b.op("Exp", growth), b.op("Mul", size, half))
    return b.op("Concat", b.op("Sub", centre, reach), b.op("Add", centre, reach), axis=last)


def swap_x_and_y(b: Builder, boxes: Tensor) -> Tensor:
    return b.op("Gather", boxes, b.ints([1, 0, 3, 2]), axis=boxes.rank - 1)


def halves(b: Builder, boxes: Tensor) -> Sequence[Tensor]:
    return [slice_axes(b, boxes, {boxes.rank - 1: (start, start + 2, 1)}) for start in (0, 2)]
