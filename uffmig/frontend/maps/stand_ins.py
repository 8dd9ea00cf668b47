"""The modules that old code imports, and their time in `sys.modules`."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from uffmig.core.errors import InputError, UffmigError
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.frontend.maps import graphs, nodes
from uffmig.frontend.maps.tf_names import tensorflow_modules
from uffmig.frontend.maps.trt_names import tensorrt_names

Modules = dict[str, ModuleType]
# Called with a module's name and a name that it lacks.
Fallback = Callable[[str, str], Any]
Refusal = Callable[[str], UffmigError]

# Calls that scripts make in passing, and whose results a conversion does not need.
_HARMLESS = {
    *("init_libnvinfer_plugins", "get_plugin_registry", "Runtime", "create_infer_runtime", "destroy"),
    *("init", "Device", "make_context", "make_default_context", "push", "pop", "detach"),
    *("Stream", "Event", "name", "mem_alloc", "memcpy_htod", "free"),
}
_TENSORRT_4 = ("infer", "lite", "utils", "parsers.uffparser", "parsers.caffeparser")
_PYCUDA = ("autoinit", "autoprimaryctx", "driver", "gpuarray", "compiler", "tools")


class NotProvidedError(AttributeError):
    """A name of the real package that its stand-in lacks."""


def make_modules(contents: Mapping[str, Mapping[str, Any]], fallback: Fallback | None = None) -> Modules:
    """Modules by full name, with the packages above them."""
    paths = [name.split(".") for name in contents]
    modules: Modules = {}
    for name in sorted({".".join(path[:end]) for path in paths for end in range(1, len(path) + 1)}):
        module = modules[name] = ModuleType(name)
        vars(module).update(contents.get(name, {}), __path__=[], __spec__=ModuleSpec(name, None, is_package=True))
        if fallback:
            vars(module)["__getattr__"] = _module_getattr(name, fallback)
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(modules[parent], child, module)
    return modules


def _module_getattr(module: str, fallback: Fallback) -> Callable[[str], Any]:
    def look_up(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return fallback(module, name)

    return look_up


_EDITORS: list[DynamicGraph] = []  # of TensorFlow's own GraphDefs, while the modules are installed


@contextlib.contextmanager
def installed(modules: Modules) -> Iterator[None]:
    before = {name: sys.modules[name] for name in modules if name in sys.modules}
    sys.modules.update(modules)
    earlier = len(_EDITORS)
    try:
        yield
    finally:
        for name in modules:
            sys.modules.pop(name, None)
        sys.modules.update(before)
        del _EDITORS[earlier:]


class DynamicGraph(graphs.DynamicGraph):
    """graphsurgeon edits the very GraphDef that it is given, and old code may go on to convert that."""

    def __init__(self, graphdef: Any = None) -> None:
        super().__init__(graphdef)
        given = graphdef._proto if isinstance(graphdef, graphs.StaticGraph) else graphdef
        if isinstance(given, pb.GraphDef):
            self._proto = given
        elif nodes.is_message(given, pb.GraphDef):  # TensorFlow's own, which cannot hold our nodes
            self._foreign, self._digests = given, (_digest(given), _digest(self._proto))
            _EDITORS.append(self)


def as_edited(graphdef: Any) -> Any:
    """The graph that holds the edits which were meant for this GraphDef, or else that itself."""
    edited = [each for each in _EDITORS if each._foreign is graphdef and _digest(each._proto) != each._digests[1]]
    if not edited:
        return graphdef
    if len(edited) > 1 or _digest(graphdef) != edited[0]._digests[0]:
        raise InputError(
            "This GraphDef of TensorFlow's was edited in two ways, and each saw a copy of its own. "
            "Make all edits in one DynamicGraph, and convert its as_graph_def()."
        )
    return edited[0]


def _digest(graphdef: Any) -> int:
    return hash(graphdef.SerializeToString(deterministic=True))


def _handled_by_the_converter(dynamic_graph: graphs.DynamicGraph) -> None:
    """Leave the graph as it is: uffmig converts dilated convolutions and softmaxes in their original form."""


def graphsurgeon() -> Modules:
    api = (graphs.StaticGraph, DynamicGraph, nodes.create_node, nodes.create_plugin_node, nodes.update_node)
    extras = dict.fromkeys(("process_dilated_conv", "process_softmax"), _handled_by_the_converter)
    return make_modules(
        {
            "graphsurgeon": {item.__name__: item for item in api} | {"__version__": "0.4.5"},
            "graphsurgeon.extras": extras,
        }
    )


def tensorflow(remedy: str) -> Modules:
    def lacking(module: str, name: str) -> Any:
        raise NotProvidedError(f"{module}.{name} needs the real TensorFlow. {remedy}")

    return make_modules(tensorflow_modules(), lacking)


def tensorrt(refusal: Refusal, working: Mapping[str, Any] | None = None) -> Modules:
    """With pycuda, which scripts import along with it and whose import needs a GPU. Each module has all names."""
    packages = ["tensorrt", "tensorrt.legacy"]
    packages += [f"{package}.{module}" for package in packages for module in _TENSORRT_4]
    names = {**tensorrt_names(), **(working or {})}
    contents = dict.fromkeys([*packages, "tensorrt.tensorrt"], names)
    contents |= {f"pycuda.{module}": {} for module in _PYCUDA}
    contents["pycuda.driver"] = {"pagelocked_empty": np.empty, "pagelocked_zeros": np.zeros}
    return inert(contents, refusal)


def inert(contents: Mapping[str, Mapping[str, Any]], refusal: Refusal) -> Modules:
    """Modules that have every name, and refuse only when asked to do real work."""
    return make_modules(contents, lambda module, name: Inert(f"{module}.{name}", refusal))


class Inert:
    def __init__(self, path: str, refusal: Refusal) -> None:
        self._path, self._refusal = path, refusal

    def __getattr__(self, name: str) -> Inert:
        if name.startswith("_"):
            raise AttributeError(name)
        return Inert(f"{self._path}.{name}", self._refusal)

    def __call__(self, *arguments: Any, **keywords: Any) -> Inert:
        if self._path.rpartition(".")[2] not in _HARMLESS:
            raise self._refusal(self._path)
        return self

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type, ...]:
        """Scripts derive profilers and plugin factories from TensorRT's classes."""
        return ()

    def __enter__(self) -> Inert:
        return self

    def __exit__(self, *details: object) -> None:
        return None

    def __int__(self) -> int:
        """For flags, and for the address of device memory."""
        return 0

    def __iter__(self) -> Iterator[Any]:
        """For the list of plugin creators."""
        return iter(())

    def __repr__(self) -> str:
        return self._path
