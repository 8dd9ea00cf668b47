"""What the user said about building engines, and which TensorRT that gives each file."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from uffmig.core.errors import InputError
from uffmig.core.files import AnyPath
from uffmig.core.limits import check_max_batch
from uffmig.core.progress import Progress, quiet
from uffmig.runtimes.trt.installs import TensorRT, is_importable, named_tensorrt, own_tensorrt


@dataclass(frozen=True)
class Settings:
    max_batch: int = 1
    precise: bool = False
    plugin_libs: tuple[Path, ...] = ()
    pythons: tuple[str, ...] = ()  # as --tensorrt names them

    @classmethod
    def of(
        cls,
        plugin_libs: Sequence[AnyPath],
        tensorrt: AnyPath | Sequence[AnyPath],
        progress: Progress = quiet,
        max_batch: int = 1,
        precise: bool = False,
    ) -> Settings:
        """From the arguments of a public function. A Python that will not do is refused before any work."""
        check_max_batch(max_batch)
        pythons = [tensorrt] if isinstance(tensorrt, str | os.PathLike) else tensorrt
        settings = cls(max_batch, precise, tuple(map(Path, plugin_libs)), tuple(os.fspath(each) for each in pythons))
        if settings.pythons:
            progress(f"Starting TensorRT in {' and '.join(settings.pythons)}")
            settings.tensorrts()
        return settings

    def tensorrts(self) -> list[TensorRT]:
        """Those named, in order, or else the importable one. A library is built for one, so only one must load it."""
        found = [named_tensorrt(python, self.plugin_libs) for python in self.pythons]
        found = found or [own_tensorrt(self.plugin_libs)]
        for path in self.plugin_libs:
            faults = [each.plugin_faults.get(path.resolve()) for each in found]
            if all(faults):
                raise InputError(f"Cannot load the plugin library {path} ({faults[0]}). Build it for {found[0].label}.")
        return found

    def for_onnx(self) -> TensorRT:
        return self.tensorrts()[-1]

    def for_engines(self) -> Iterator[TensorRT]:
        """Each that might load an engine file. The importable one comes last."""
        yield from self.tensorrts()
        if self.pythons and is_importable():
            yield own_tensorrt(self.plugin_libs)

    def for_uff(self) -> TensorRT:
        """The first with the UFF parser. If none has it, the file is converted, and built as ONNX is."""
        return next((each for each in self.tensorrts() if each.has_uff_parser), self.for_onnx())
