"""The command that builds a model's engine on the target, where no engine from here would load."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from uffmig.compat.deployment.flags import ALWAYS_TYPED, flags_for, remarks_on
from uffmig.core.files import AnyPath
from uffmig.core.findings import Task
from uffmig.core.options import ModelOptions
from uffmig.core.report import Report
from uffmig.core.results import Conversion
from uffmig.core.targets import Target, parse_target, release
from uffmig.core.text import shell_line
from uffmig.formats.model_files import ONNX
from uffmig.formats.onnx_editor import infer_types
from uffmig.formats.onnx_graphs import FLOAT, HALF, inputs, live_values, op_of, operands

LONGEST_ARGUMENT = 2**17  # what Linux allows
_LONGEST_ON_WINDOWS = 8191  # there, of the whole line
_NAMES_LAYERS = (8, 4)  # the first trtexec with --layerPrecisions
_PAIR = ("QuantizeLinear", "DequantizeLinear")
_UNCONSTRAINED = (
    "The trtexec of {} cannot hold single layers to FP32, so with --fp16 it may narrow those that are kept so. "
    "`{}` holds them."
)


@dataclass(frozen=True)
class StatedPrecision:
    """That of an ONNX file. Before TensorRT 11, trtexec needs flags to keep it."""

    has_fp16: bool = False
    has_int8: bool = False
    fp32_layers: tuple[str, ...] = ()  # beside FP16 ones; --fp16 alone lets the builder narrow them too

    def flags(self) -> list[str]:
        flags = []
        if self.has_fp16:
            flags.append("--fp16")
        if self.has_int8:
            flags.append("--int8")
        if self.fp32_layers:
            listed = ",".join(f"{name}:fp32" for name in self.fp32_layers)
            flags += ["--precisionConstraints=obey", f"--layerPrecisions={listed}"]
        return flags


@dataclass(frozen=True)
class Build:
    conversion: Conversion
    target: Target
    max_batch: int
    precision: StatedPrecision
    plugin_libs: Sequence[Path]
    precise: bool
    program: str = "trtexec"
    flags: Sequence[str] = ("--noTF32",)  # further ones, as TensorRT 8 spelled them
    engine: str | None = None  # by default beside the model
    run_batch: int | None = None

    @property
    def _is_for_windows(self) -> bool:
        return self.program.endswith(".exe")

    def commands(self) -> tuple[str, ...]:
        """One, or two where no one line serves every TensorRT of the default target."""
        if self._is_beyond_trtexec():
            return (self._our_own(),)
        oldest, newest = self._line(self.target), self._line(release(ALWAYS_TYPED))
        if not self.target.is_default or oldest == newest:
            return (oldest,)
        return (f"{oldest}  # TensorRT 8.6 to 10", f"{newest}  # TensorRT 11")

    def remarks(self) -> list[str]:
        """What became of the further flags."""
        remarks = remarks_on(self.flags, self.target)
        if self.target.is_default:
            remarks += remarks_on(flags_for(self.flags, self.target), release(ALWAYS_TYPED))
        return remarks

    def warnings(self) -> list[str]:
        """Where the command builds another engine than the one that was checked."""
        if self.precision.fp32_layers and self.target.is_before(_NAMES_LAYERS) and not self._is_beyond_trtexec():
            return [Task(_UNCONSTRAINED.format(self.target.label, self._our_own()))]
        return []

    def _is_beyond_trtexec(self) -> bool:
        """It cannot shorten sums, nor read a name that holds one of its separators. Shells limit a line's length."""
        names = [entry.name for entry in self.conversion.inputs]
        if self.target.is_before(ALWAYS_TYPED) and not self.target.is_before(_NAMES_LAYERS):
            names += self.precision.fp32_layers
        if self.precise or any(mark in name for name in names for mark in ",'"):
            return True
        longest = _LONGEST_ON_WINDOWS if self._is_for_windows else LONGEST_ARGUMENT
        return len(self._line(self.target)) >= longest

    def _engine(self) -> str:
        return self.engine or os.fspath(self.conversion.path.with_suffix(".engine"))

    def _our_own(self) -> str:
        words = ["uffmig", "build", os.fspath(self.conversion.path), "-o", self._engine()]
        words += [f"--max-batch={self.max_batch}", *(f"--plugin-lib={path}" for path in self.plugin_libs)]
        return shell_line([*words, "--precise"] if self.precise else words)

    def _line(self, target: Target) -> str:
        flags = [f"--onnx={self.conversion.path}", f"--saveEngine={self._engine()}", *self._shapes()]
        flags += self.precision.flags()
        flags += [*(f"--plugins={path}" for path in self.plugin_libs), *self.flags]
        program = "tensorrt_rtx" if target.version is None else self.program
        quote = subprocess.list2cmdline if self._is_for_windows else shell_line
        return quote([program, *flags_for(flags, target)])

    def _shapes(self) -> list[str]:
        batches = {"minShapes": 1, "optShapes": self.max_batch, "maxShapes": self.max_batch, "shapes": self.run_batch}
        items = {
            f"'{entry.name}'" if ":" in entry.name else entry.name: entry.shape[1:]
            for entry in self.conversion.inputs
            if entry.shape and not isinstance(entry.shape[0], int)
        }
        return [
            f"--{flag}=" + ",".join(f"{name}:{'x'.join(map(str, (batch, *item)))}" for name, item in items.items())
            for flag, batch in batches.items()
            if items and batch
        ]


def build_of(report: Report, max_batch: int, plugin_libs: Sequence[AnyPath], options: ModelOptions) -> Build:
    """The build that `migrate` made and checked here."""
    conversion, precision = report.conversion, StatedPrecision()
    if options.get("precision", "fp32") != "fp32" or conversion.model_format == ONNX:
        precision = stated_precision(conversion.path)
    return Build(
        conversion=conversion,
        target=parse_target(options.get("target")),
        max_batch=max_batch,
        precision=precision,
        plugin_libs=list(map(Path, plugin_libs)),
        precise=bool(report.engine and report.engine.precise),
    )


def stated_precision(path: Path) -> StatedPrecision:
    model = ir.load(path, format="protobuf")
    infer_types(model)
    nodes = list(model.graph.all_nodes())
    has_fp16 = any(value.dtype == HALF for node in nodes for value in node.outputs)
    has_int8 = any(op_of(node) == "DequantizeLinear" for node in nodes)
    if not has_fp16:
        return StatedPrecision(has_int8=has_int8)
    live = live_values(model.graph)
    names = []
    for node in nodes:
        is_constant = node.graph is model.graph and live.isdisjoint(operands(node))
        if not is_constant and _computes_in_fp32(node):
            names.append(node.name or f"node_of_{node.outputs[0].name}")  # as the parser names its layer
    return StatedPrecision(True, has_int8, tuple(dict.fromkeys(names)))


def _computes_in_fp32(node: ir.Node) -> bool:
    given = inputs(node)
    if op_of(node) in ("Shape", "Size", *_PAIR) or any(op_of(value.producer()) in _PAIR for value in given):
        return False
    return bool(given) and given[0].dtype == FLOAT and all(value.dtype != HALF for value in (*given, *node.outputs))
