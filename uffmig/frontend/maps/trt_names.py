"""The constants and small types of TensorRT 4 to 8, which old code uses long before it builds anything."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from uffmig.frontend.maps.nodes import listed

_CALIBRATORS = ("Calibrator", "EntropyCalibrator", "EntropyCalibrator2", "LegacyCalibrator", "MinMaxCalibrator")
_DIMS = ("Dims", "Dims2", "Dims3", "Dims4", "DimsHW", "DimsCHW", "DimsNCHW")


class _Constant(enum.IntEnum):
    def __bool__(self) -> bool:
        """As TensorRT's are, the first one too."""
        return True

    def __str__(self) -> str:
        """Scripts put this into the names of their files."""
        return f"{type(self).__name__}.{self.name}"

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)


class DataType(_Constant):
    FLOAT = 0
    HALF = 1
    INT8 = 2
    INT32 = 3
    BOOL = 4

    @property
    def itemsize(self) -> int:
        return np.dtype(nptype(self)).itemsize


class UffInputOrder(_Constant):
    NCHW = 0
    NHWC = 1
    NC = 2


class BuilderFlag(_Constant):
    FP16 = 0
    INT8 = 1
    DEBUG = 2
    GPU_FALLBACK = 3
    STRICT_TYPES = 4
    REFIT = 5
    DISABLE_TIMING_CACHE = 6
    TF32 = 7
    SPARSE_WEIGHTS = 8
    SAFETY_SCOPE = 9
    OBEY_PRECISION_CONSTRAINTS = 10
    PREFER_PRECISION_CONSTRAINTS = 11
    DIRECT_IO = 12
    REJECT_EMPTY_ALGORITHMS = 13


class NetworkDefinitionCreationFlag(_Constant):
    EXPLICIT_BATCH = 0
    EXPLICIT_PRECISION = 1


class MemoryPoolType(_Constant):
    WORKSPACE = 0
    DLA_MANAGED_SRAM = 1
    DLA_LOCAL_DRAM = 2
    DLA_GLOBAL_DRAM = 3


class Severity(_Constant):
    INTERNAL_ERROR = 0
    ERROR = 1
    WARNING = 2
    INFO = 3
    VERBOSE = 4


class Handle:
    """Scripts end the life of TensorRT's objects by `with` or by `destroy`."""

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *details: object) -> None:
        return None

    def destroy(self) -> None:
        return None


class Logger(Handle):
    INTERNAL_ERROR, ERROR, WARNING, INFO, VERBOSE = Severity

    def __init__(self, min_severity: int = Severity.WARNING) -> None:
        self.min_severity = min_severity

    def log(self, severity: int, msg: str) -> None:
        if severity <= self.min_severity:
            print(msg)

    Severity = Severity


class Calibrator:
    """The base of a script's own calibrator."""


_NUMPY_NAMES = dict(zip(DataType, ("float32", "float16", "int8", "int32", "bool"), strict=True))


def nptype(trt_type: DataType) -> type:
    return np.dtype(_NUMPY_NAMES[trt_type]).type


def volume(iterable: Iterable[int]) -> int:
    return math.prod(iterable)


def _dims(*sizes: Any) -> tuple[int, ...]:
    """From the sizes, or from one sequence of them."""
    return tuple(size for each in sizes for size in listed(each))


def tensorrt_names() -> dict[str, Any]:
    """With the spellings of TensorRT 4, which kept them in `tensorrt.infer`."""
    types = (DataType, UffInputOrder, BuilderFlag, NetworkDefinitionCreationFlag, MemoryPoolType)
    return {
        "__version__": "7.2.3.4",
        **{kind.__name__: kind for kind in types},
        **{name: kind for kind, name in _NUMPY_NAMES.items()},
        **{f"DataType_k{kind.name}": kind for kind in DataType},
        **{f"UffInputOrder_k{order.name}": order for order in UffInputOrder},
        **dict.fromkeys(("Logger", "ILogger", "ConsoleLogger"), Logger),
        **{prefix + name: Calibrator for prefix in ("IInt8", "Int8", "") for name in _CALIBRATORS},
        **dict.fromkeys(_DIMS, _dims),
        "LogSeverity": Severity,
        "nptype": nptype,
        "volume": volume,
    }
