"""The real TensorFlow behind our stand-in, for scripts that build or freeze a graph.

It is imported when a script first asks for a name that we lack. TensorFlow and Keras import
`tensorflow` themselves, so the stand-in cannot sit in `sys.modules`: it is handed out by the
import statement, to the user's files alone.
"""

from __future__ import annotations

import builtins
import contextlib
import functools
import importlib
import inspect
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from uffmig.maps.dtypes import DTYPES, DType
from uffmig.maps.nodes import copy_as, is_message
from uffmig.maps.stand_ins import make_modules
from uffmig.maps.tf_names import tensorflow_modules
from uffmig.maps.user_code import is_library
from uffmig.schema import graphdef_pb2 as pb

_TOP, _V1 = "tensorflow", "tensorflow.compat.v1"
_NEEDS_GRAPH_MODE = re.compile(r"Session\b|\bplaceholder\b|get_session|disable_eager_execution|disable_v2_behavior")
_FREEZES_A_FUNCTION = "convert_variables_to_constants_v2"
# Private modules that scripts freeze with, and where their functions are today.
_MOVED = {f"tensorflow.python.framework.{name}": f"{_V1}.graph_util" for name in ("graph_util", "graph_util_impl")}


@contextlib.contextmanager
def tensorflow_on_demand(script_text: str) -> Iterator[None]:
    plain_import = builtins.__import__
    with contextlib.ExitStack() as undo:
        real = _RealTensorFlow(script_text, undo)

        def users_import(
            name: str,
            globals: Mapping[str, Any] | None = None,
            locals: Mapping[str, Any] | None = None,
            fromlist: Sequence[str] | None = (),
            level: int = 0,
        ) -> ModuleType:
            if level or name.partition(".")[0] != _TOP or not _is_users(globals or {}):
                return plain_import(name, globals, locals, fromlist or (), level)
            module = real.stand_ins.get(name) or real.module(name)
            return module if fromlist else real.stand_ins[_TOP]

        undo.callback(setattr, builtins, "__import__", plain_import)
        builtins.__import__ = users_import
        yield


def _is_users(namespace: Mapping[str, Any]) -> bool:
    file = namespace.get("__file__")
    return namespace.get("__name__") == "__main__" or (file is not None and not is_library(Path(file)))


class _RealTensorFlow:
    def __init__(self, script_text: str, undo: contextlib.ExitStack) -> None:
        self.stand_ins = make_modules(tensorflow_modules() | {name: {} for name in _MOVED}, self._look_up)
        self._script_text, self._undo = script_text, undo
        self._is_tf2 = _FREEZES_A_FUNCTION in script_text
        self._loaded = self._in_graph_mode = False

    def module(self, name: str) -> ModuleType:
        self._load()
        module: ModuleType = _adapted(importlib.import_module(name))
        return module

    def _load(self) -> None:
        if self._loaded:
            return
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
        tf = importlib.import_module(_TOP)
        self._loaded = True
        for name in (_TOP, _V1):
            vars(self.stand_ins[name]).update({key: getattr(tf, key) for key in (*DTYPES, "DType", "as_dtype")})
        if _NEEDS_GRAPH_MODE.search(self._script_text):
            self._enter_graph_mode()

    def _enter_graph_mode(self) -> None:
        """Behave as TensorFlow 1 until the script ends. `disable_eager_execution` could not be undone."""
        if self._in_graph_mode or self._is_tf2:
            return
        self._in_graph_mode = True
        v1 = importlib.import_module(_V1)
        self._undo.enter_context(importlib.import_module("tensorflow.python.eager.context").graph_mode())
        if v1.control_flow_v2_enabled():
            v1.disable_control_flow_v2()
            self._undo.callback(v1.enable_control_flow_v2)

    def _look_up(self, module: str, name: str) -> Any:
        self._load()
        if _NEEDS_GRAPH_MODE.search(name):
            self._enter_graph_mode()
        # To a script of TensorFlow 1, `tf.x` is today's `tf.compat.v1.x`.
        homes = [module, _MOVED.get(module, module.replace(_TOP, _V1, 1))]
        for home in homes if self._is_tf2 else reversed(homes):
            with contextlib.suppress(ImportError, AttributeError):
                return _adapted(getattr(importlib.import_module(home), name))
        with contextlib.suppress(ImportError):
            return self.module(f"{module}.{name}")
        version = importlib.import_module(_TOP).__version__
        raise AttributeError(
            f"TensorFlow {version} has no {module}.{name}. Freeze the graph where the script was made."
        )


class _Adapter(ModuleType):
    """A module of TensorFlow's whose functions take and return our graphs."""

    def __init__(self, module: ModuleType) -> None:
        super().__init__(module.__name__)
        self.__module = module

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [key for key in dir(self.__module) if not key.startswith("_")]
        return _adapted(getattr(self.__module, name))


def _adapted(item: Any) -> Any:
    if isinstance(item, ModuleType):
        # Keras passes no GraphDefs around, and looks its own functions up by identity.
        return item if "keras" in item.__name__ else _Adapter(item)
    if not inspect.isfunction(item):
        return item

    @functools.wraps(item)
    def call(*arguments: Any, **keywords: Any) -> Any:
        result = item(*map(_theirs, arguments), **{key: _theirs(value) for key, value in keywords.items()})
        return copy_as(pb.GraphDef, result) if is_message(result, pb.GraphDef) else result

    return call


def _theirs(value: Any) -> Any:
    if isinstance(value, pb.GraphDef | pb.NodeDef):
        return getattr(importlib.import_module(_V1), type(value).__name__).FromString(value.SerializeToString())
    return importlib.import_module(_TOP).as_dtype(value.name) if isinstance(value, DType) else value
