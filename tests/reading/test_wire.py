"""Arrays reach a file in row-major order, a part at a time."""

import numpy as np
import pytest

from uffmig.formats.wire import chunks

KERNEL = np.random.default_rng(0).random((3, 2, 300, 401), np.float32)
ARRAYS = {
    "scalar": np.array(2.5),
    "empty": np.zeros((3, 0, 2)),
    "long vector": KERNEL.ravel()[::-1],
    "transposed": KERNEL.transpose(3, 2, 0, 1),
    "long rows": KERNEL.transpose(1, 0, 3, 2),
    "broadcast": np.broadcast_to(KERNEL[0, 0, :, :1], (5, 300, 700)),
}


@pytest.mark.parametrize("array", ARRAYS.values(), ids=ARRAYS)
def test_chunks_are_small_and_in_order(array):
    parts = list(chunks(array))
    assert b"".join(parts) == array.tobytes()
    assert all(len(part) <= 2**20 for part in parts)
