"""Build an engine from an ONNX file."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from uffmig.engines.int8_convolutions import write_without_int8_convolutions
from uffmig.engines.library import TensorRT, load_plugins, load_tensorrt, without_tf32
from uffmig.engines.short_sums import write_with_short_sums
from uffmig.errors import InputError, MissingComponentError, suggest
from uffmig.files import atomic
from uffmig.results import Binding, Engine, Finding
from uffmig.text import shell_word

_RTX_ROUNDS = "For float32 accuracy this engine is built with NVIDIA_TF32_OVERRIDE=0, and runs only with it set."


@dataclass(frozen=True)
class Settings:
    max_batch: int
    precise: bool
    plugin_libs: tuple[Path, ...]

    def __post_init__(self) -> None:
        if not 1 <= self.max_batch < 2**31:
            raise InputError(f"--max-batch must be a positive number, not {self.max_batch}.")


def build_engine(
    onnx_path: Path, destination: Path, source: Path, settings: Settings, shapes: Mapping[str, Sequence[int]]
) -> Engine:
    """`source` is the file that the user named, for messages."""
    trt, max_batch = load_tensorrt(), settings.max_batch
    load_plugins(trt, settings.plugin_libs)
    trt.take_errors()
    with without_tf32(trt), tempfile.TemporaryDirectory(prefix="uffmig-") as folder:
        if settings.precise:
            write_with_short_sums(onnx_path, Path(folder, "precise.onnx"))
            onnx_path = Path(folder, "precise.onnx")
        if trt.is_rtx and write_without_int8_convolutions(onnx_path, Path(folder, "rtx.onnx")):
            onnx_path = Path(folder, "rtx.onnx")
        builder = _new_builder(trt)
        network = builder.create_network(_network_flags(trt))
        parser = trt.api.OnnxParser(network, trt.logger)
        if not parser.parse_from_file(os.fspath(onnx_path)):
            faults = [_parser_fault(parser.get_error(index)) for index in range(parser.num_errors)]
            if trt.is_rtx and any("plugin" in fault.message.lower() for fault in faults):
                faults.append(Finding(message="Plugins written for TensorRT need TensorRT itself, not TensorRT-RTX."))
            raise InputError(f"{trt.label} cannot parse {source}:{'' if faults else ' ' + trt.take_errors()}", faults)
        inputs = [network.get_input(index) for index in range(network.num_inputs)]
        _apply_shapes(source, inputs, shapes)
        bindings = tuple(_binding(trt, tensor) for tensor in inputs)
        require_buildable(source, bindings)
        config = builder.create_builder_config()
        config.clear_flag(trt.api.BuilderFlag.TF32)
        _allow_stated_precision(trt, network, config)
        is_free = _add_profile(builder, config, inputs, max_batch)
        plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise InputError(f"{trt.label} cannot build {source}: {trt.take_errors()}")
    with atomic(destination) as scratch:
        scratch.write_bytes(plan)
    notes = [_RTX_ROUNDS] if trt.is_rtx else []
    if max_batch > 1 and not is_free:
        notes.append(f"--max-batch {max_batch} has no effect: the model's batch size is fixed.")
    return Engine(
        path=destination,
        tensorrt=trt.label,
        max_batch=max_batch if is_free else None,
        precise=settings.precise,
        inputs=bindings,
        outputs=tuple(_binding(trt, network.get_output(index)) for index in range(network.num_outputs)),
        notes=tuple(Finding(message=note) for note in notes),
    )


def require_buildable(source: Path, inputs: Sequence[Binding]) -> None:
    """Only the batch has a range that can be assumed."""
    blockers = []
    for entry in inputs:
        if entry.shape and not all(isinstance(size, int) for size in entry.shape[1:]):
            sizes = [str(s) if isinstance(s, int) else "SIZE" if axis else "-1" for axis, s in enumerate(entry.shape)]
            flag = f"--shape {shell_word(entry.name)}:{'x'.join(sizes)}"
            message = f"only its batch may be free. Give the other sizes with {flag}."
            blockers.append(Finding(message=message, nodes=(entry.name,)))
    if blockers:
        raise InputError(f"Cannot build an engine from {source}:", blockers)


def _new_builder(trt: TensorRT) -> Any:
    try:
        return trt.api.Builder(trt.logger)
    except (TypeError, RuntimeError) as error:  # the bindings raise TypeError for a null builder
        raise MissingComponentError(
            f"{trt.label} cannot start ({trt.take_errors()}). It needs a GPU and a driver; only TensorRT-RTX does not."
        ) from error


def _network_flags(trt: TensorRT) -> int:
    flags = trt.api.NetworkDefinitionCreationFlag
    return 1 << int(flags.EXPLICIT_BATCH) if not trt.is_rtx and trt.version < (10,) else 0


def _allow_stated_precision(trt: TensorRT, network: Any, config: Any) -> None:
    """Before 11, TensorRT widens FP16 layers and refuses Q/DQ nodes unless a flag allows them."""
    if trt.is_rtx or trt.version >= (11,):
        return
    layers = [network.get_layer(index) for index in range(network.num_layers)]
    if any(layer.type == trt.api.LayerType.DEQUANTIZE for layer in layers):
        config.set_flag(trt.api.BuilderFlag.INT8)
    if any(layer.num_outputs and layer.get_output(0).dtype == trt.api.float16 for layer in layers):
        config.set_flag(trt.api.BuilderFlag.FP16)


def _parser_fault(error: Any) -> Finding:
    node = error.node_name() if hasattr(error, "node_name") else ""  # since TensorRT 10
    return Finding(message=" ".join(error.desc().split())[:400], nodes=(node,) if node else ())


def _apply_shapes(source: Path, inputs: list[Any], shapes: Mapping[str, Sequence[int]]) -> None:
    by_name = {tensor.name: tensor for tensor in inputs}
    for name, shape in shapes.items():
        if name not in by_name:
            raise InputError(f"{source} has no input {name}, which --shape names.{suggest(name, by_name)}")
        declared = list(by_name[name].shape)
        fits = len(declared) == len(shape) and all(
            new == old or (old == -1 and 0 < new < 2**31) for old, new in zip(declared, shape, strict=True)
        )
        if not fits:
            raise InputError(f"{source}: --shape gives {name} the shape {list(shape)}, which does not fit {declared}.")
        by_name[name].shape = list(shape)


def _add_profile(builder: Any, config: Any, inputs: list[Any], max_batch: int) -> bool:
    """Batches from 1 to the largest, tuned for the largest, as an implicit-batch engine was."""
    free = [tensor for tensor in inputs if -1 in list(tensor.shape)]
    if free:
        profile = builder.create_optimization_profile()
        for tensor in free:
            item = list(tensor.shape)[1:]
            profile.set_shape(tensor.name, [1, *item], [max_batch, *item], [max_batch, *item])
        config.add_optimization_profile(profile)
    return bool(free)


def _binding(trt: TensorRT, tensor: Any) -> Binding:
    shape = tuple(size if size >= 0 else "?" if axis else "batch" for axis, size in enumerate(tensor.shape))
    try:
        dtype = np.dtype(trt.api.nptype(tensor.dtype)).name
    except TypeError:  # BF16, FP8 and the like
        dtype = tensor.dtype.name.lower()
    return Binding(name=tensor.name, dtype=dtype, shape=shape)
