"""The real TensorFlow behind our stand-in, for scripts that build or freeze a graph.

It is imported when a script first asks for a name that we lack.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import inspect
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from uffmig.core.errors import InputError, MissingComponentError
from uffmig.core.files import read_bytes
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.frontend.maps.dtypes import DTYPES, DType
from uffmig.frontend.maps.nodes import copy_as, is_message
from uffmig.frontend.maps.stand_ins import Inert, NotProvidedError, installed, make_modules
from uffmig.frontend.maps.tf_names import tensorflow_modules
from uffmig.frontend.maps.user_imports import handed_to_users

_TOP, _V1 = "tensorflow", "tensorflow.compat.v1"
# Packages that TensorFlow 2 dropped. Scripts often import them and never call them.
_DROPPED = ("tensorflow.contrib", "tensorflow.examples", "tensorflow.tools.graph_transforms")
_MESSAGES = ("GraphDef", "NodeDef", "AttrValue", "TensorProto", "TensorShapeProto", "make_tensor_proto")
_KERAS = re.compile(r"(?:tensorflow\.(?:compat\.v1\.|python\.)?)?keras((?:\.\w+)*)")
_OLD_KERAS = "tf_keras.api._v1.keras"  # that of TensorFlow 1, which lives on as `tf-keras`
_GETS_MESSAGES = re.compile(r"(Session|get_session|as_graph_def|as_proto)\(")
_USES_GRAPHSURGEON = re.compile("graphsurgeon")
_USES_KERAS_SESSION = re.compile(r"\b(get_session|set_session|set_learning_phase)\b")
_USES_OLD_LAYERS = re.compile(r"\b(tf|v1)\.layers\b|\brnn_cell\b")
_NEEDS_GRAPH_MODE = re.compile(r"Session\b|\bplaceholder\b|get_session|disable_eager_execution|disable_v2_behavior")
_FREEZES_A_FUNCTION = re.compile("convert_variables_to_constants_v2")
# Private modules that scripts freeze with, and where their functions are today.
_MOVED = {f"tensorflow.python.framework.{name}": f"{_V1}.graph_util" for name in ("graph_util", "graph_util_impl")}


@contextlib.contextmanager
def tensorflow_on_demand() -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        real = _RealTensorFlow(undo)
        if not real.is_installed:
            undo.enter_context(installed(real.stand_ins))
        undo.enter_context(handed_to_users([_TOP, "keras"], real.find))
        yield


class _RealTensorFlow:
    def __init__(self, undo: contextlib.ExitStack) -> None:
        contents: dict[str, dict[str, Any]] = tensorflow_modules() | {name: {} for name in _MOVED}
        self._messages = {name: names[name] for names in contents.values() for name in _MESSAGES if name in names}
        for module, names in contents.items():
            contents[module] = {name: item for name, item in names.items() if name not in _MESSAGES}
        self.stand_ins = make_modules(contents, self._look_up)
        self.is_installed = importlib.util.find_spec(_TOP) is not None
        self._undo = undo
        self._texts: dict[Path, str] = {}  # of the files that import TensorFlow or Keras
        self._loaded = self._in_graph_mode = False

    @property
    def _is_tf2(self) -> bool:
        return self._mentions(_FREEZES_A_FUNCTION)

    @property
    def _has_own_messages(self) -> bool:
        """Protobuf cannot mix TensorFlow's nodes with ours. Its graphs give the first, and graphsurgeon the second."""
        return self.is_installed and self._mentions(_GETS_MESSAGES) and not self._mentions(_USES_GRAPHSURGEON)

    def _mentions(self, pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.search, self._texts.values()))

    def _is_old_keras(self, name: str) -> bool:
        return bool(_KERAS.fullmatch(name)) and self._mentions(_USES_KERAS_SESSION) and not self._is_tf2

    def find(self, name: str, importer: Path) -> Any:
        if importer not in self._texts and importer.is_file():
            self._texts[importer] = read_bytes(importer).decode(errors="replace")
        return self.stand_ins.get(name) or self.module(name)

    def module(self, name: str) -> Any:
        if name.startswith(_DROPPED):
            return Inert(name, _dropped)
        self._load(name)
        if self._is_old_keras(name):
            self._enter_graph_mode()
            return _old_keras(name)
        return self._adapted(importlib.import_module(name))

    def _load(self, needed: str) -> None:
        if not self.is_installed:
            raise NotProvidedError(
                f"{needed} needs the real TensorFlow. Install the extra: pip install '.[tf]' in the uffmig folder."
            )
        if self._loaded:
            return
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
        if self._mentions(_USES_OLD_LAYERS) and importlib.util.find_spec("tf_keras") and not self._is_tf2:
            os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
        tf = importlib.import_module(_TOP)
        self._loaded = True
        for name in (_TOP, _V1):
            vars(self.stand_ins[name]).update({key: getattr(tf, key) for key in (*DTYPES, "DType", "as_dtype")})
        if self._mentions(_NEEDS_GRAPH_MODE):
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
        if v1.resource_variables_enabled():  # which `freeze_graph` cannot restore
            v1.disable_resource_variables()
            self._undo.callback(v1.enable_resource_variables)
        if isinstance(v1.TensorShape([1])[0], int):  # scripts write `shape[1].value`
            v1.disable_v2_tensorshape()
            self._undo.callback(v1.enable_v2_tensorshape)

    def _look_up(self, module: str, name: str) -> Any:
        full_name = f"{module}.{name}"
        if name in _MESSAGES and not self._has_own_messages:
            return self._messages[name]
        if full_name in _DROPPED or self._is_old_keras(full_name):
            return self.module(full_name)
        self._load(full_name)
        if name == "layers":
            _require_old_keras("tf.layers")
        if _NEEDS_GRAPH_MODE.search(name):
            self._enter_graph_mode()
        # To a script of TensorFlow 1, `tf.x` is today's `tf.compat.v1.x`.
        homes = [module, _MOVED.get(module, module.replace(_TOP, _V1, 1))]
        for home in homes if self._is_tf2 else reversed(homes):
            with contextlib.suppress(ImportError, AttributeError):
                return self._adapted(getattr(importlib.import_module(home), name))
        with contextlib.suppress(ImportError):
            return self.module(full_name)
        version = importlib.import_module(_TOP).__version__
        raise AttributeError(
            f"TensorFlow {version} has no {module}.{name}. Freeze the graph where the script was made."
        )

    def _adapted(self, item: Any) -> Any:
        if isinstance(item, ModuleType):
            # Keras passes no GraphDefs around, and looks its own functions up by identity.
            return item if "keras" in item.__name__ else _Adapter(item, self._adapted)
        if not inspect.isfunction(item):
            return item

        @functools.wraps(item)
        def call(*arguments: Any, **keywords: Any) -> Any:
            result = item(*map(_theirs, arguments), **{key: _theirs(value) for key, value in keywords.items()})
            if is_message(result, pb.GraphDef) and not self._has_own_messages:
                return copy_as(pb.GraphDef, result)
            return result

        return call


def _require_old_keras(feature: str) -> None:
    if not importlib.util.find_spec("tf_keras"):
        raise MissingComponentError(
            f"The script uses {feature}, which Keras 3 does not have. Install Keras 2: pip install tf-keras."
        )


def _old_keras(name: str) -> ModuleType:
    """Modules such as `keras.layers.core` are gone. Their names are in the package above them."""
    _require_old_keras("Keras's session")
    parts = _KERAS.sub(r"\1", name).replace(".engine", ".layers").split(".")
    for end in range(len(parts), 1, -1):
        with contextlib.suppress(ModuleNotFoundError):
            return importlib.import_module(_OLD_KERAS + ".".join(parts[:end]))
    return importlib.import_module(_OLD_KERAS)


def _dropped(name: str) -> InputError:
    package = next(package for package in _DROPPED if name.startswith(package)).replace(_TOP, "tf")
    return InputError(
        f"TensorFlow 2 has no {package}, and the script calls {name}. Freeze the graph where it was made."
    )


class _Adapter(ModuleType):
    """A module of TensorFlow's whose functions take and return our graphs."""

    def __init__(self, module: ModuleType, adapted: Callable[[Any], Any]) -> None:
        super().__init__(module.__name__)
        self.__module, self.__adapted = module, adapted

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [key for key in dir(self.__module) if not key.startswith("_")]
        if not hasattr(self.__module, name) and not name.startswith("__"):  # as in `from package import module`
            with contextlib.suppress(ModuleNotFoundError):
                return self.__adapted(importlib.import_module(f"{self.__name__}.{name}"))
        return self.__adapted(getattr(self.__module, name))


def _theirs(value: Any) -> Any:
    if isinstance(value, pb.GraphDef | pb.NodeDef):
        return getattr(importlib.import_module(_V1), type(value).__name__).FromString(value.SerializeToString())
    if isinstance(value, DType):
        return importlib.import_module(_TOP).as_dtype(value.name)
    return value
