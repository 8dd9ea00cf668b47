"""Load whichever TensorRT this Python has, and its plugins."""

import ctypes
import importlib.util
import os
from typing import Any, Dict, List, Sequence

from .failures import LackError

_DTYPES = {"FLOAT": "float32", "HALF": "float16"}  # the others have NumPy's names, or none there


class Library:
    def __init__(self, keeps_tf32: bool) -> None:
        names = [name for name in ("tensorrt", "tensorrt_rtx") if importlib.util.find_spec(name)]
        if not names:
            raise LackError("it has no module tensorrt")
        self.is_rtx = names[0] == "tensorrt_rtx"
        if self.is_rtx and not keeps_tf32:
            os.environ["NVIDIA_TF32_OVERRIDE"] = "0"  # it ignores its TF32 flag, and would round products to 10 bits
        try:
            self.api = importlib.import_module(names[0])
            self.version = tuple(int(part) for part in self.api.__version__.split(".")[:2])
        except (ImportError, OSError, AttributeError) as error:
            raise LackError(f"{names[0]} is installed but does not load ({error})") from error
        self.label = f"{'TensorRT-RTX' if self.is_rtx else 'TensorRT'} {self.api.__version__}"
        self.logger = self.api.Logger(self.api.Logger.WARNING)  # TensorRT keeps the first logger of a process
        self._first_builder: Any = None
        self._timings: Any = None

    def is_before(self, *version: int) -> bool:
        """TensorRT-RTX counts from 1, and has the interface of the newest."""
        return not self.is_rtx and self.version < version

    def load_plugins(self, paths: Sequence[str]) -> List[str]:
        """A library registers its plugins as it loads. The first of a name stays, so the stock ones come last."""
        faults = []
        for path in paths:
            try:
                ctypes.CDLL(path, mode=ctypes.RTLD_GLOBAL)
            except OSError as error:
                faults.append(str(error))
            else:
                faults.append("")
        if hasattr(self.api, "init_libnvinfer_plugins"):
            self.api.init_libnvinfer_plugins(self.logger, "")
        return faults

    def new_builder(self) -> Any:
        """One builder stays alive, and with it TensorRT's kernels, which take seconds to load."""
        try:
            if self._first_builder is None:
                self._first_builder = self.api.Builder(self.logger)
            return self.api.Builder(self.logger)
        except (TypeError, RuntimeError) as error:  # the bindings raise TypeError for a null builder
            reason = f"{self.label} cannot start. It needs a GPU and a driver; only TensorRT-RTX does not."
            raise LackError(reason) from error

    def share_timings(self, config: Any) -> None:
        """So that a later build does not time the same kernels again. TensorRT-RTX times none."""
        if self.is_rtx or self.is_before(8):
            return
        if self._timings is None:
            self._timings = self._first_builder.create_builder_config().create_timing_cache(b"")
        config.set_timing_cache(self._timings, False)


def enum_name(member: Any) -> str:
    return str(member).split(".")[-1]  # the oldest bindings have no `.name`


def dtype_name(member: Any) -> str:
    """TensorRT 8's own `nptype` fails with NumPy 1.24 and later."""
    name = enum_name(member)
    return _DTYPES.get(name, name.lower())


def binding_of(name: str, dtype: str, sizes: Sequence[int]) -> Dict[str, Any]:
    """As results and recordings state it: a free size is a word."""
    shape: List[Any] = [size if size >= 0 else "?" for size in sizes]
    if shape[:1] == ["?"]:
        shape[0] = "batch"
    return {"name": name, "dtype": dtype, "shape": shape}
