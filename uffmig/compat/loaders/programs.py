"""Fill the two templates with a model's bindings."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template

from uffmig.core.errors import InputError
from uffmig.core.report import Report
from uffmig.core.results import Binding
from uffmig.core.targets import Target
from uffmig.core.text import write_text

_Row = tuple[str, str, tuple[int, ...]]  # a name, a type and sizes, of which -1 is free

ENDINGS = ("_loader.py", "_loader.cpp")
_TENSOR_API, _INT64 = (8, 5), (10, 0)
_CPP_TYPES = {
    **{"float32": ("kFLOAT", 4), "float16": ("kHALF", 2), "bool": ("kBOOL", 1)},
    **{"int8": ("kINT8", 1), "uint8": ("kUINT8", 1), "int32": ("kINT32", 4), "int64": ("kINT64", 8)},
}
_WHY_TF32 = "as when the engine was built, or it does not load"


def require_tensor_api(target: Target) -> None:
    if target.is_before(_TENSOR_API):
        raise InputError(f"--loader writes for TensorRT 8.5 and later, not for {target.label}. Leave it out.")


def loaders_of(report: Report) -> list[Path]:
    model = report.conversion.path
    return [model.with_name(f"{model.stem}{ending}") for ending in ENDINGS]


def write_loaders(report: Report, target: Target, max_batch: int, plugin_libs: Sequence[Path]) -> str:
    """Returns a note for the report."""
    engine = report.engine
    is_built_by_rtx = engine is not None and engine.tensorrt.startswith("TensorRT-RTX")
    is_rtx = target.includes_rtx and (is_built_by_rtx or not target.is_default)
    described = engine or report.conversion
    bindings = (*described.inputs, *described.outputs)
    odd = [entry.name for entry in bindings if entry.dtype not in _CPP_TYPES]
    if odd:
        return f"No loader is written: {', '.join(odd)} has no type that both NumPy and TensorRT have."
    programs = _Programs(
        engine=report.conversion.path.with_suffix(".engine").name,
        inputs=[_row(entry, target) for entry in described.inputs],
        outputs=[_row(entry, target) for entry in described.outputs],
        max_batch=max_batch,
        plugin_libs=[os.fspath(path.absolute()) for path in plugin_libs],
        is_rtx=is_rtx,
        is_without_tf32=is_rtx and is_built_by_rtx,
    )
    python, cpp = loaders_of(report)
    write_text(python, programs.python())
    write_text(cpp, programs.cpp())
    return f"{python.name} and {cpp.name} load the engine on {'TensorRT-RTX' if is_rtx else 'TensorRT'}."


@dataclass(frozen=True)
class _Programs:
    engine: str
    inputs: Sequence[_Row]
    outputs: Sequence[_Row]
    max_batch: int
    plugin_libs: Sequence[str]
    is_rtx: bool
    is_without_tf32: bool

    def python(self) -> str:
        def rows(entries: Sequence[_Row]) -> str:
            return "\n".join(f"    {name!a}: ({dtype!a}, {sizes})," for name, dtype, sizes in entries)

        imports, environment = "", ""
        if self.plugin_libs:
            imports += "import ctypes\n"
        if self.is_without_tf32:
            imports += "import os\n"
            environment = f'os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")  # {_WHY_TF32}\n\n'
        setup = [f"ctypes.CDLL({path!a}, ctypes.RTLD_GLOBAL)" for path in self.plugin_libs]
        return _template("loader.py.in").substitute(
            imports=imports,
            environment=environment,
            module="tensorrt_rtx" if self.is_rtx else "tensorrt",
            engine=ascii(self.engine),
            max_batch=self.max_batch,
            inputs=rows(self.inputs),
            outputs=rows(self.outputs),
            setup="".join(f"        {line}\n" for line in setup),
        )

    def cpp(self) -> str:
        def row(name: str, dtype: str, sizes: tuple[int, ...]) -> str:
            constant, size = _CPP_TYPES[dtype]
            return f"    {{{_quoted(name)}, nvinfer1::DataType::{constant}, {size}, {{{', '.join(map(str, sizes))}}}}},"

        setup, headers, libraries = [], ["NvInfer.h"], "-ltensorrt_rtx -lcudart"
        if self.is_without_tf32:
            setup.append(f'setenv("NVIDIA_TF32_OVERRIDE", "0", 0); // {_WHY_TF32}')
        for path in map(_quoted, self.plugin_libs):
            setup.append(f'require(dlopen({path}, RTLD_NOW | RTLD_GLOBAL) != nullptr, "load " {path});')
        if not self.is_rtx:
            setup.append('initLibNvInferPlugins(&logger, "");')
            headers.append("NvInferPlugin.h")
            libraries = "-lnvinfer -lnvinfer_plugin -lcudart"
        if self.plugin_libs:
            headers.append("dlfcn.h")
            libraries += " -ldl"
        return _template("loader.cpp.in").substitute(
            libraries=libraries,
            includes="".join(f"#include <{header}>\n" for header in headers),
            engine=_quoted(self.engine),
            max_batch=self.max_batch,
            inputs="\n".join(row(*entry) for entry in self.inputs),
            outputs="\n".join(row(*entry) for entry in self.outputs),
            setup="".join(f"    {line}\n" for line in setup),
        )


def _template(name: str) -> Template:
    return Template(Path(__file__).with_name(name).read_text(encoding="utf-8"))


def _row(entry: Binding, target: Target) -> _Row:
    is_narrowed = entry.dtype == "int64" and target.is_before(_INT64) and not target.is_default
    sizes = tuple(size if isinstance(size, int) else -1 for size in entry.shape or ())
    return entry.name, "int32" if is_narrowed else str(entry.dtype), sizes


def _quoted(text: str) -> str:
    """As a C++ literal."""
    characters = (chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in os.fsencode(text))
    return f'"{"".join(characters)}"'
