"""The UFF parser, and the network that it fills."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from uffmig.compat.old_builder.request import RegisteredInput, Request
from uffmig.core.errors import InputError
from uffmig.core.files import read_model_bytes
from uffmig.frontend.maps.trt_names import DataType, Handle, UffInputOrder

_NO_LAYERS = (
    "The script uses {}, and the stand-in for TensorRT has no layers to read or edit. "
    "Make any such edit in the graph, then migrate that with `uffmig migrate`."
)


class Network(Handle):
    """It knows what was registered, and nothing of the layers. An edit would be lost, so it is refused."""

    def __init__(self, has_explicit_batch: bool) -> None:
        self.has_implicit_batch_dimension = not has_explicit_batch
        self.name = ""
        self.parsed: Request | None = None
        self.refusal: InputError | None = None  # the script may catch it and build all the same

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self.refuse(f"network.{name}")

    def refuse(self, what: str) -> NoReturn:
        self.refusal = InputError(_NO_LAYERS.format(what))
        raise self.refusal

    def request(self) -> Request:
        if self.refusal:
            raise self.refusal
        if self.parsed is None:
            raise InputError("No UFF model was parsed into this network, and only such a model can be migrated here.")
        return self.parsed

    @property
    def num_inputs(self) -> int:
        return len(self.request().inputs)

    def get_input(self, index: int) -> _Tensor:
        name, registered = list(self.request().inputs.items())[index]
        return _Tensor(self, name=name, shape=registered.sizes)

    @property
    def num_outputs(self) -> int:
        return len(self.request().outputs)

    def get_output(self, index: int) -> _Tensor:
        return _Tensor(self, name=self.request().outputs[index])


class _Tensor:
    _network: Network

    def __init__(self, network: Network, **known: object) -> None:
        vars(self).update(known, _network=network)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._network.refuse(f"a tensor's {name}")

    def __setattr__(self, name: str, value: object) -> NoReturn:
        self._network.refuse(f"a tensor's {name}")


class Parser(Handle):
    uff_required_version_major, uff_required_version_minor, uff_required_version_patch = 0, 6, 9

    def __init__(self, on_parse: Callable[[Network], None]) -> None:
        self._on_parse = on_parse
        self._inputs: dict[str, RegisteredInput] = {}
        self._outputs: dict[str, None] = {}

    def register_input(self, name: str, shape: Iterable[int], order: int = UffInputOrder.NCHW) -> bool:
        if not isinstance(order, UffInputOrder):
            order = self._order_of(order)
        self._inputs[name] = RegisteredInput(tuple(map(operator.index, shape)), order)
        return True

    def _order_of(self, number: int) -> UffInputOrder:
        """TensorRT 4 took a plain number here, and its scripts often count their inputs with it."""
        if number == len(self._inputs):
            return UffInputOrder.NCHW
        return UffInputOrder(number)

    def register_output(self, name: str) -> bool:
        self._outputs[name] = None
        return True

    def parse(self, file: Any, network: Network, weights_type: DataType = DataType.FLOAT) -> bool:
        """In TensorRT 4, this took the buffer."""
        if not isinstance(file, str | os.PathLike):
            return self.parse_buffer(file, network, weights_type)
        self.parse_buffer(read_model_bytes(Path(file)), network, weights_type)
        network.parsed = replace(network.request(), path=Path(file).absolute())
        return True

    parse_from_file = parse

    def parse_buffer(self, buffer: Any, network: Network, weights_type: DataType = DataType.FLOAT) -> bool:
        network.parsed = Request(bytes(memoryview(buffer)), None, dict(self._inputs), list(self._outputs))
        if weights_type != DataType.FLOAT:
            network.parsed.ignored.append("weights_type")
        self._on_parse(network)
        return True

    def set_plugin_factory(self, factory: object) -> None:
        """The model's plugin nodes are converted, whoever made their layers."""
