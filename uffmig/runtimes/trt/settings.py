"""What the user said about building engines, and which TensorRT that gives each file."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from uffmig.core.errors import InputError, MissingComponentError
from uffmig.core.files import AnyPath
from uffmig.core.limits import check_max_batch
from uffmig.core.progress import Progress, quiet
from uffmig.formats.model_files import ONNX, UFF, UFF_TEXT, ModelFile
from uffmig.runtimes.trt.installs import TensorRT, is_importable, named_tensorrt, own_tensorrt

_RUNTIMES = ("onnxruntime", "tensorrt")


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


def tensorrts_for(
    files: Mapping[int, ModelFile], runtime: str | Sequence[str], settings: Settings
) -> dict[int, TensorRT]:
    """For the files that run on TensorRT, the one that each gets."""
    choosing = [at for at, file in files.items() if file.format in (UFF, UFF_TEXT, ONNX)]
    runtimes = _runtimes(runtime, len(choosing), "tensorrt" if settings.pythons else "onnxruntime")
    places = [at for at, name in zip(choosing, runtimes, strict=True) if name == "tensorrt"]
    chosen = {}
    for turn, at in enumerate(places):
        try:
            if len(places) == len(settings.pythons):
                chosen[at] = settings.tensorrts()[turn]
            elif files[at].format == ONNX:
                chosen[at] = settings.for_onnx()
            else:
                chosen[at] = settings.for_uff()
            chosen[at].runtime_name()  # which raises without a GPU
        except MissingComponentError as error:
            raise MissingComponentError(f"Cannot run {files[at].path} on TensorRT: {error}") from error
    return chosen


def _runtimes(given: str | Sequence[str], count: int, default: str) -> list[str]:
    names = [name for text in ([given] if isinstance(given, str) else given) for name in text.split(",")]
    for name in names:
        if name not in _RUNTIMES:
            raise InputError(f"--runtime takes {' or '.join(_RUNTIMES)}, not {name}.")
    if len(names) > 1 and len(names) != count:
        raise InputError(
            f"--runtime is given {len(names)} times, for {count} ONNX or UFF files. Give it once, or once for each."
        )
    return names if len(names) > 1 else (names or [default]) * count
