"""What `--precision` does to a model."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import onnx_ir as ir

from uffmig.errors import InputError
from uffmig.options import ModelOptions
from uffmig.results import Finding
from uffmig.runtimes.base import Feed


def apply_precision(model: ir.Model, source: Path, options: ModelOptions, feeds: Sequence[Feed]) -> list[Finding]:
    """Edit the model in place, and return the notes for the user."""
    if options.get("precision", "fp32") != "fp32":
        raise InputError(f"{source}: --precision {options['precision']} is not implemented.")
    return []
