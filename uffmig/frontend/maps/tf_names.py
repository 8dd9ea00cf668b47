"""The TensorFlow 1 names that maps and conversion scripts use, without TensorFlow."""

from __future__ import annotations

import glob
import io
import logging
import os
import shutil
from pathlib import Path
from typing import IO, Any

from google.protobuf import text_format

from uffmig.core.files import AnyPath, atomic
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.frontend.maps.dtypes import DTYPES, DType, as_dtype, make_ndarray, make_tensor_proto

_LEVELS = {"DEBUG": 10, "INFO": 20, "WARN": 30, "ERROR": 40, "FATAL": 50}


class _Writer(io.BufferedWriter):
    """TensorFlow's files take text and bytes in any mode."""

    def write(self, content: Any) -> int:
        return super().write(content.encode() if isinstance(content, str) else content)


def _open(name: AnyPath, mode: str = "r") -> IO[Any]:
    if "r" in mode:
        return Path(name).open(mode, encoding=None if "b" in mode else "utf-8")
    return _Writer(Path(name).open("ab" if "a" in mode else "wb", buffering=0))


def _write_graph(graph_or_graph_def: Any, logdir: AnyPath, name: str, as_text: bool = True) -> str:
    proto = getattr(graph_or_graph_def, "as_graph_def", lambda: graph_or_graph_def)()
    with atomic(Path(logdir, name)) as scratch:
        scratch.write_bytes(text_format.MessageToBytes(proto) if as_text else proto.SerializeToString())
    return str(Path(logdir, name))


def _make_folders(path: AnyPath) -> None:
    Path(path).mkdir(parents=True, exist_ok=True)


def _nothing_to_switch() -> None:
    """Without TensorFlow there is no eager mode; with it, a script that uses sessions gets graph mode anyway."""


def tensorflow_modules() -> dict[str, dict[str, Any]]:
    """The content of each module, by its full name."""
    logger = logging.getLogger("tensorflow")
    files = {
        ("Exists", "exists"): os.path.exists,
        ("IsDirectory", "isdir"): os.path.isdir,
        ("ListDirectory", "listdir"): os.listdir,
        ("Glob", "glob"): glob.glob,
        ("MakeDirs", "makedirs"): _make_folders,
        ("Remove", "remove"): os.remove,
        ("DeleteRecursively", "rmtree"): shutil.rmtree,
    }
    gfile = {"GFile": _open, "FastGFile": _open, "Open": _open} | {old: call for (old, _), call in files.items()}
    dtypes = {**DTYPES, "DType": DType, "as_dtype": as_dtype}
    top = {
        "": {
            **dtypes,
            **{kind.__name__: kind for kind in (pb.GraphDef, pb.NodeDef, pb.AttrValue)},
            **dict.fromkeys(("__version__", "VERSION"), "1.15.5"),
            **dict.fromkeys(("disable_eager_execution", "disable_v2_behavior"), _nothing_to_switch),
            "make_tensor_proto": make_tensor_proto,
            "make_ndarray": make_ndarray,
            "get_logger": lambda: logger,
        },
        ".dtypes": dtypes,
        ".gfile": gfile,
        ".io": {"write_graph": _write_graph},
        ".io.gfile": {"GFile": _open} | {new: call for (_, new), call in files.items()},
        ".train": {"write_graph": _write_graph},
        ".logging": {
            **_LEVELS,
            **{name: getattr(logger, name) for name in ("debug", "info", "warning", "error")},
            "warn": logger.warning,
            "set_verbosity": logger.setLevel,
        },
    }
    inner = {
        ".core.framework.graph_pb2": {"GraphDef": pb.GraphDef},
        ".core.framework.node_def_pb2": {"NodeDef": pb.NodeDef},
        ".core.framework.attr_value_pb2": {"AttrValue": pb.AttrValue},
        ".core.framework.tensor_pb2": {"TensorProto": pb.TensorProto},
        ".core.framework.tensor_shape_pb2": {"TensorShapeProto": pb.TensorShapeProto},
        ".core.framework.types_pb2": dict(pb.DataType.items()),
        ".python.framework.dtypes": dtypes,
        ".python.framework.graph_io": {"write_graph": _write_graph},
        ".python.framework.tensor_util": {"make_tensor_proto": make_tensor_proto, "MakeNdarray": make_ndarray},
        ".python.platform.gfile": gfile,
    }
    modules: dict[str, Any] = top | {f".compat.v1{name}": content for name, content in top.items()} | inner
    return {f"tensorflow{name}": content for name, content in modules.items()}
