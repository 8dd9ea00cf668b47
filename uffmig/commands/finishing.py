"""The last steps of every route to an ONNX file: precision, the target's repairs, and writing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from uffmig.onnx_graphs import bindings_of
from uffmig.options import ModelOptions
from uffmig.precision.apply import apply_precision
from uffmig.results import Binding, Finding
from uffmig.runtimes.base import Feed
from uffmig.writing.onnx_file import save_onnx


@dataclass(frozen=True)
class Finished:
    inputs: tuple[Binding, ...]
    outputs: tuple[Binding, ...]
    notes: tuple[Finding, ...]


def finish(model: ir.Model, path: Path, source: Path, options: ModelOptions, feeds: Sequence[Feed] = ()) -> Finished:
    """`source` is the file that the user named. `feeds` are inputs that show the model's ranges, if any are at hand."""
    notes = apply_precision(model, source, options, feeds)
    save_onnx(model, path, source)
    return Finished(*bindings_of(model), tuple(notes))
