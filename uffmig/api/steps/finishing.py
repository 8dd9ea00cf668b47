"""The last steps of every route to an ONNX file: precision, the target's repairs, and writing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from uffmig.core.errors import InputError
from uffmig.core.findings import Finding
from uffmig.core.options import ModelOptions, without_effect
from uffmig.core.results import Binding
from uffmig.core.targets import parse_target
from uffmig.core.tensors import Feed
from uffmig.formats.onnx_file import save_onnx
from uffmig.formats.onnx_graphs import bindings_of
from uffmig.runtimes.unpadded import Padded
from uffmig.transforms.precision.apply import apply_precision
from uffmig.transforms.repair import telling
from uffmig.transforms.repair.sweep import repair


@dataclass(frozen=True)
class Finished:
    inputs: tuple[Binding, ...]
    outputs: tuple[Binding, ...]
    notes: tuple[Finding, ...]
    padded: Padded


def finish(model: ir.Model, path: Path, source: Path, options: ModelOptions, feeds: Sequence[Feed] = ()) -> Finished:
    """`source` is the file that the user named. `feeds` are inputs that show the model's ranges, if any are at hand."""
    notes = apply_precision(model, source, options, feeds)
    target, before = parse_target(options.get("target")), bindings_of(model)
    outcome = repair(model, target, source, has_shapes=model.producer_name == "uffmig" and not notes)
    left = telling.as_findings(telling.left_blockers(outcome))
    if left and not target.is_default:
        raise InputError(f"{target.label} would refuse {source}, even after the repairs:", left)
    save_onnx(model, path, source)
    after = bindings_of(model)
    if options.get("precision", "fp32") == "fp32":
        notes += without_effect(options, ["all_layers"], "it is for --precision fp16 or int8")
    return Finished(
        *after, (*notes, *telling.changes(outcome), *telling.notes(outcome, before, after), *left), outcome.padded
    )
