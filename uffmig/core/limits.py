"""How much a model may ask for. Each limit lies far above what real models need; docs/limits.md lists them."""

from __future__ import annotations

import functools
import math
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from uffmig.core.errors import InputError, NodeError

MAX_FILE_BYTES = 2**31 - 1  # protobuf's own limit
MAX_READ_BYTES = 2**34  # some exporters write ONNX past that limit, which `fix` mends
MAX_NODES = 1_000_000
MAX_PORTS = 4096  # of one node
MAX_EDGES = 4 * MAX_NODES  # the inputs of all nodes together, and likewise their outputs
MAX_RANK = 32  # NumPy 1's limit
MAX_BRANCH_NESTING = 8
MAX_CONTROL_NESTING = 16  # loops and branches inside one another
MAX_LOOP_NESTING = 4
MAX_TENSOR_BYTES = 2**38  # at run time: more than a GPU holds
MAX_CONSTANT_BYTES = 2**31 - 1
MAX_TABLE_ELEMENTS = 2**25  # of a constant that a handler makes up from sizes, such as anchors
# What a model's constants may take beyond the bytes that its file stores. Folding gets a multiple of those besides.
MAX_EXPANSION_BYTES = 2**31 - 1
FOLDING_FACTOR = 16
MAX_TEXT_BYTES = 2**28  # of a config, a log, a calibration cache or a report
MAX_TRIPS = 2**24  # of a Loop that no condition can end
MAX_BATCH_ELEMENTS = 2**31 - 1  # of one input at the largest batch: TensorRT counts them in an int32
# For running a model on the CPU.
MAX_DRAWN_ELEMENTS = 2**27  # of the random inputs or the images of one run
BYTES_PER_DRAWN = 48  # measured: the inputs in each range, each side's results, and their difference in float64
MAX_RUNS = 100_000  # in a file of inputs
MAX_RUN_BYTES = 2**34
MAX_LOOP_SECONDS = 60  # for one run of a model that has a Loop
# For tf2onnx, which never ends on some graphs.
TF2ONNX_SECONDS, TF2ONNX_SECONDS_PER_NODE, TF2ONNX_SECONDS_PER_BYTE = 120, 0.1, 2e-6


def check_node_count(path: Path, count: int) -> None:
    if count > MAX_NODES:
        raise InputError(f"{path} has {count} nodes, and the limit is {MAX_NODES}. Export only the part for inference.")


def check_edge_count(path: Path, count: int) -> None:
    if count > MAX_EDGES:
        raise InputError(f"{path} has {count} edges, and the limit is {MAX_EDGES}. Export it again.")


@functools.lru_cache(maxsize=4096)  # a network has few shapes
def check_tensor(shape: tuple[object, ...], item_bytes: int) -> None:
    """Free sizes count as 1."""
    if len(shape) > MAX_RANK:
        raise NodeError(f"its tensor has {len(shape)} axes, and the limit is {MAX_RANK}. Check --shape.")
    if math.prod(size or 1 for size in shape if isinstance(size, int)) * item_bytes > MAX_TENSOR_BYTES:
        raise NodeError(f"its tensor of shape {list(shape)} is larger than the limit of 256 GiB. Check --shape.")


def check_max_batch(max_batch: int, item_elements: int = 1, name: str = "") -> None:
    """`item_elements` is how many numbers one item of the input `name` has."""
    if max_batch < 1:
        raise InputError(f"--max-batch must be a positive number, not {max_batch}.")
    most = MAX_BATCH_ELEMENTS // max(item_elements, 1)
    if max_batch > most:
        which = f" for {name}" if name else ""
        remedy = f"Give --max-batch {most} or less" if most else "Check --shape"
        raise InputError(
            f"A batch of {max_batch} is too large{which}: the limit is {MAX_BATCH_ELEMENTS} numbers in one input. "
            f"{remedy}."
        )


def check_fill(name: str, shape: Sequence[object], runs: int, count: int) -> None:
    """Call this before making inputs. `count` is the numbers in one run, up to and with this input."""
    needed = runs * count * BYTES_PER_DRAWN
    if count > MAX_DRAWN_ELEMENTS:
        why = f"one run has {count} numbers, and the limit is {MAX_DRAWN_ELEMENTS}"
    elif needed > _memory():
        why = f"comparing takes about {needed / 2**30:.0f} GiB, and the limit is this machine's {_memory() / 2**30:.0f}"
    else:
        return
    raise InputError(f"The input {name} {list(shape)} is too large to fill: {why}. Check its sizes, and --shape.")


def _memory() -> float:
    return math.inf if sys.platform == "win32" else os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def check_table(*sizes: int) -> None:
    """Call this before allocating an array whose sizes come from the model."""
    count = math.prod(max(size, 1) for size in sizes)
    if count > MAX_TABLE_ELEMENTS:
        raise NodeError(
            f"needs a table of {count} numbers, and the limit is {MAX_TABLE_ELEMENTS}. Check its sizes, and --shape."
        )


class Allowance:
    """The bytes of constants that one pass over a model may still make."""

    def __init__(self) -> None:
        self._left = MAX_EXPANSION_BYTES

    def grant(self, count: int) -> None:
        self._left += count

    def spend(self, count: int) -> None:
        if count > self._left:
            raise NodeError(
                "with this node, the model's constants expand to over 2 GiB more than its file accounts for. "
                "The file is likely damaged; copy it again."
            )
        self._left -= count
