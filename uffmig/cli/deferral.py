"""Put off the imports that our libraries make and a conversion seldom needs."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import LazyLoader
from types import ModuleType

_DEFERRED = {
    # onnx-ir imports both, and the second reads from the first. They take longer than most conversions.
    "sympy",
    "onnx_ir._symbolic_shapes",
    # It imports these too, and onnx the rest.
    "onnx_ir.passes",
    "onnx_ir.schemas",
    "onnx.compose",
    "onnx.gen_proto",
    "onnx.utils",
    "google.protobuf.json_format",
}


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _DEFERRED:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.loader:
            spec.loader = LazyLoader(spec.loader)
        return spec


def defer_unneeded_imports() -> None:
    """Each of them then runs when it is first used. This is for the command: a library leaves its host's imports be."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
