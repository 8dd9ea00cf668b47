"""The command that builds a model's engine on the target, where no engine from here would load."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from uffmig.compat.deployment.flags import ALWAYS_TYPED, flags_for, remarks_on
from uffmig.compat.deployment.precision import NAMES_LAYERS, StatedPrecision, stated_precision
from uffmig.core.files import AnyPath
from uffmig.core.findings import Task
from uffmig.core.options import ModelOptions
from uffmig.core.results import Conversion, Report
from uffmig.core.targets import Target, parse_target, release
from uffmig.core.text import shell_line
from uffmig.formats.model_files import ONNX

LONGEST_ARGUMENT = 2**17  # what Linux allows
_LONGEST_ON_WINDOWS = 8191  # there, of the whole line
_UNCONSTRAINED = (
    "The trtexec of {} cannot hold single layers to FP32, so with --fp16 it may narrow those that are kept so. "
    "`{}` holds them."
)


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
        if self.precision.fp32_layers and self.target.is_before(NAMES_LAYERS) and not self._is_beyond_trtexec():
            return [Task(_UNCONSTRAINED.format(self.target.label, self._our_own()))]
        return []

    def _is_beyond_trtexec(self) -> bool:
        """It cannot shorten sums, nor read a name that holds one of its separators. Shells limit a line's length."""
        names = [entry.name for entry in self.conversion.inputs]
        if self.target.is_before(ALWAYS_TYPED) and not self.target.is_before(NAMES_LAYERS):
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
