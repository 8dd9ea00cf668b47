"""The builder and its config."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from uffmig.compat.old_builder.parser import Network
from uffmig.compat.old_builder.request import Request
from uffmig.core.errors import InputError
from uffmig.frontend.maps.trt_names import BuilderFlag, Handle, MemoryPoolType, NetworkDefinitionCreationFlag

_MODES = {"fp16_mode": BuilderFlag.FP16, "half2_mode": BuilderFlag.FP16, "int8_mode": BuilderFlag.INT8}
_DEFAULTS = {"max_batch_size": 1, "max_workspace_size": 0, "flags": 0, "int8_calibrator": None}
_SWITCHES = (*_MODES, "strict_type_constraints", "debug_sync", "refittable")


class _Yes(int):
    """An answer that is a property since TensorRT 5, and was a method before."""

    def __call__(self) -> bool:
        return True


class _Settings(Handle):
    """Takes down `x.name = value`, and the `x.set_name(value)` of TensorRT 4."""

    stated: dict[str, Any]

    def __init__(self) -> None:
        vars(self)["stated"] = {}

    def __setattr__(self, name: str, value: Any) -> None:
        self.stated[name] = value

    def __getattr__(self, name: str) -> Any:
        known = dict.fromkeys(_SWITCHES, False) | _DEFAULTS | self.stated
        verb, _, setting = name.partition("_")
        if name in known:
            return known[name]
        if verb in ("set", "add"):
            return functools.partial(self._set, setting)
        if verb == "get" and setting in known:
            return lambda: known[setting]
        raise AttributeError(f"The stand-in for TensorRT's builder has no {name}. Take that line out of the script.")

    def _set(self, name: str, /, *arguments: Any, **keywords: Any) -> None:
        given = [*arguments, *keywords.values()]
        self.stated[name] = given[0] if given else True


class Profile:
    largest_batch = 1

    def set_shape(self, input: str, min: Sequence[int], opt: Sequence[int], max: Sequence[int]) -> None:
        self.largest_batch = int(max[0])


class Config(_Settings):
    def add_optimization_profile(self, profile: Profile) -> None:
        self.stated["max_batch_size"] = max(self.max_batch_size, profile.largest_batch)

    def set_flag(self, flag: int) -> None:
        self.stated["flags"] = self.flags | 1 << flag

    def clear_flag(self, flag: int) -> None:
        self.stated["flags"] = self.flags & ~(1 << flag)

    def get_flag(self, flag: int) -> bool:
        return bool(self.flags >> flag & 1)

    def set_memory_pool_limit(self, pool: MemoryPoolType, pool_size: int) -> None:
        self.stated["max_workspace_size" if pool == MemoryPoolType.WORKSPACE else pool.name] = pool_size

    def create_timing_cache(self, serialized_timing_cache: object) -> Handle:
        return Handle()


class Builder(_Settings):
    platform_has_fast_fp16 = platform_has_fast_int8 = platform_has_tf32 = _Yes(1)
    num_DLA_cores = 0
    _on_build: Callable[[Request], NoReturn]

    def __init__(self, on_build: Callable[[Request], NoReturn]) -> None:
        super().__init__()
        vars(self)["_on_build"] = on_build

    def create_network(self, flags: int = 0) -> Network:
        return Network(bool(flags >> NetworkDefinitionCreationFlag.EXPLICIT_BATCH & 1))

    def create_builder_config(self) -> Config:
        return Config()

    def create_optimization_profile(self) -> Profile:
        return Profile()

    def build_cuda_engine(self, network: Network) -> NoReturn:
        config = Config()
        for name, value in self.stated.items():
            if name in _MODES and value:
                config.set_flag(_MODES[name])
            elif name not in (*_MODES, "max_batch_size"):
                config.stated[name] = value
        self._on_build(_configured(network, self.max_batch_size, config))

    def build_engine(self, network: Network, config: Config) -> NoReturn:
        """Given a config, TensorRT took only the batch from the builder."""
        request = _configured(network, self.max_batch_size, config)
        request.ignored += [
            f"builder.{name}" for name, value in self.stated.items() if value and name != "max_batch_size"
        ]
        self._on_build(request)

    build_serialized_network = build_engine


def _configured(network: Network, max_batch: int, config: Config) -> Request:
    request = replace(network.request(), max_batch=int(max_batch), workspace=int(config.max_workspace_size))
    if not network.has_implicit_batch_dimension:
        request = _without_batch_axis(request, config.max_batch_size)
    if config.get_flag(BuilderFlag.INT8):
        request.precision, request.cache = "int8", _cache_of(config.int8_calibrator)
    elif config.get_flag(BuilderFlag.FP16):
        request.precision = "fp16"
    request.ignored = [
        *request.ignored,
        *(name for name, value in config.stated.items() if name not in _DEFAULTS and value is not False),
        *(flag.name for flag in BuilderFlag if config.get_flag(flag) and flag.name != request.precision.upper()),
    ]
    return request


def _without_batch_axis(request: Request, profiled_batch: int) -> Request:
    batched = {name: entry for name, entry in request.inputs.items() if len(entry.sizes) > 3}
    items = {name: replace(entry, sizes=entry.sizes[1:]) for name, entry in batched.items()}
    # Beside a batch axis, the builder's own setting had no effect.
    batches = [entry.sizes[0] for entry in batched.values()] or [request.max_batch]
    return replace(request, inputs=request.inputs | items, max_batch=max(profiled_batch, *batches))


def _cache_of(calibrator: Any) -> bytes | None:
    read = getattr(calibrator, "read_calibration_cache", None)
    if read is None:
        return None
    try:
        inspect.signature(read).bind()
    except TypeError:
        cache = read(0)  # TensorRT 4 passed a length
    else:
        cache = read()
    if isinstance(cache, str):
        return cache.encode()
    if not isinstance(cache, bytes | bytearray | memoryview | None):
        raise InputError(f"The calibrator's read_calibration_cache gave a {type(cache).__name__}, and not bytes.")
    return bytes(cache or b"")
