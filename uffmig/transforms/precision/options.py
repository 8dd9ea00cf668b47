"""What `--precision` does to a model."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import onnx_ir as ir

from uffmig.core.errors import InputError
from uffmig.core.findings import Finding
from uffmig.core.options import ModelOptions
from uffmig.core.targets import parse_target
from uffmig.core.tensors import Feed
from uffmig.core.text import shell_word
from uffmig.transforms.repair.sizes import check_sizes

_HALVES = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16)
_READS_QDQ = (8, 0)


def apply_precision(model: ir.Model, source: Path, options: ModelOptions, feeds: Sequence[Feed]) -> list[Finding]:
    """Edit the model in place, and return the notes for the user."""
    precision, cache = options.get("precision"), options.get("calibration")
    may_spare = not options.get("all_layers")
    if cache and precision != "int8":
        raise InputError(f"The calibration cache {cache} serves INT8 only. Add --precision int8, or leave it out.")
    if precision in ("fp16", "int8") and model.producer_name != "uffmig":
        check_sizes(model, source)  # before it is run
    if precision == "fp16":
        from uffmig.transforms.precision.half import to_half

        return to_half(model, source, feeds, may_spare)
    if precision == "int8":
        from uffmig.transforms.precision.int8 import to_int8

        if not cache:
            raise InputError(
                f"INT8 needs the ranges of the tensors of {source}. Give the old deployment's cache "
                "(trtexec's --calib, DeepStream's int8-calib-file) with --calibration, or use --precision fp16."
            )
        target = parse_target(options.get("target"))
        if target.is_before(_READS_QDQ):
            raise InputError(
                f"{target.label} cannot read INT8 from an ONNX file. Leave --precision and --calibration out, "
                f"and build there with `trtexec --int8 {shell_word(f'--calib={cache}')}`."
            )
        return to_int8(model, source, Path(cache), target, feeds, may_spare)
    return _below_fp32(model) if precision else []


def _below_fp32(model: ir.Model) -> list[Finding]:
    values = [
        value
        for node in model.graph
        for value in (*node.inputs, *node.outputs)
        if value is not None and (value.dtype in _HALVES or (node.op_type == "DequantizeLinear" and not value.index()))
    ]
    names = tuple(dict.fromkeys(value.name or "" for value in values))
    message = "The model itself is 16-bit or quantized here, and --precision fp32 does not widen it."
    return [Finding(message=message, nodes=names)] if names else []
