"""Parse an ONNX or a UFF file into a network, and build its engine."""

from typing import Any, Dict, List, Optional, Sequence, Set

from .failures import DriverError, require
from .library import Library, binding_of, dtype_name, enum_name

_WORKSPACE_MIB = 1024  # where TensorRT's own default is none at all


class Network:
    batch_axis: Sequence[int] = ()  # what the network's shapes leave out

    def __init__(self, library: Library, *flags: int) -> None:
        self._library, self._api, self._builder = library, library.api, library.new_builder()
        self._network = require(self._builder.create_network(*flags), "create a network")

    def build(self, *arguments: Any, **settings: Any) -> bytes:
        raise NotImplementedError

    def bindings(self) -> Dict[str, List[Dict[str, Any]]]:
        def binding(tensor: Any) -> Dict[str, Any]:
            return binding_of(tensor.name, dtype_name(tensor.dtype), [*self.batch_axis, *tensor.shape])

        return {
            "inputs": [binding(tensor) for tensor in _inputs(self._network)],
            "outputs": [binding(tensor) for tensor in _outputs(self._network)],
        }

    def _layers(self) -> List[Any]:
        return [self._network.get_layer(index) for index in range(self._network.num_layers)]

    def _new_config(self, workspace: Optional[int] = None) -> Any:
        config = require(self._builder.create_builder_config(), "configure the builder")
        if hasattr(self._api.BuilderFlag, "TF32"):
            config.clear_flag(self._api.BuilderFlag.TF32)
        if workspace or self._library.is_before(8, 4):
            config.max_workspace_size = (workspace or _WORKSPACE_MIB) << 20
        self._library.share_timings(config)
        return config

    def _plan(self, config: Any) -> bytes:
        if self._library.is_before(8):
            return _serialized(self._builder.build_engine(self._network, config))
        return bytes(require(self._builder.build_serialized_network(self._network, config), "build the engine"))


class OnnxNetwork(Network):
    def __init__(self, library: Library) -> None:
        flags = library.api.NetworkDefinitionCreationFlag
        super().__init__(library, 1 << int(flags.EXPLICIT_BATCH) if library.is_before(10) else 0)

    def parse(self, path: bytes) -> None:
        self._parser = parser = self._api.OnnxParser(self._network, self._library.logger)  # it owns the weights
        if parser.parse_from_file(path):
            return
        faults = []
        for error in map(parser.get_error, range(parser.num_errors)):
            node = error.node_name() if hasattr(error, "node_name") else ""  # since TensorRT 10
            faults.append([node, error.desc()])
        raise DriverError("parse the model", faults=faults)

    def build(self, max_batch: int, shapes: Dict[str, List[int]]) -> bytes:
        """Once the inputs have these shapes, only their batch may be free."""
        for tensor in _inputs(self._network):
            if tensor.name in shapes:
                tensor.shape = shapes[tensor.name]
        config = self._new_config()
        self._allow_stated_precision(config)
        self._add_profile(config, max_batch)
        return self._plan(config)

    def _allow_stated_precision(self, config: Any) -> None:
        """Before 11, TensorRT widens FP16 layers and refuses Q/DQ nodes unless a flag allows them."""
        if not self._library.is_before(11):
            return
        layers = self._layers()
        if any(enum_name(layer.type) == "DEQUANTIZE" for layer in layers):
            config.set_flag(self._api.BuilderFlag.INT8)
        if any(layer.num_outputs and layer.get_output(0).dtype == self._api.float16 for layer in layers):
            config.set_flag(self._api.BuilderFlag.FP16)
            self._keep_fp32(config, layers)

    def _keep_fp32(self, config: Any, layers: List[Any]) -> None:
        """The FP16 flag lets the builder narrow any layer, whatever type the file gives it."""
        flags, wide = self._api.BuilderFlag, self._api.float32
        config.set_flag(flags.STRICT_TYPES if self._library.is_before(8, 2) else flags.OBEY_PRECISION_CONSTRAINTS)
        quantized: Set[str] = set()
        for layer in layers:
            inputs, outputs = list(filter(None, _inputs(layer))), _outputs(layer)
            if enum_name(layer.type) in ("QUANTIZE", "DEQUANTIZE"):
                quantized.update(tensor.name for tensor in outputs)
            if any(each.dtype == self._api.float16 or each.name in quantized for each in inputs + outputs):
                continue
            if any(tensor.is_shape_tensor for tensor in outputs):
                continue
            if inputs and inputs[0].dtype == wide:
                layer.precision = wide
            for index, tensor in enumerate(outputs):
                if inputs and tensor.dtype == wide:
                    layer.set_output_type(index, wide)

    def _add_profile(self, config: Any, max_batch: int) -> None:
        """Batches from 1 to the largest, tuned for the largest, as an implicit-batch engine was."""
        free = [tensor for tensor in _inputs(self._network) if -1 in list(tensor.shape)]
        if not free:
            return
        profile = self._builder.create_optimization_profile()
        for tensor in free:
            item = list(tensor.shape)[1:]
            profile.set_shape(tensor.name, [1, *item], [max_batch, *item], [max_batch, *item])
        config.add_optimization_profile(profile)


class UffNetwork(Network):
    batch_axis = (-1,)

    def __init__(self, library: Library) -> None:
        require(hasattr(library.api, "UffParser"), "parse UFF", "only 8.6 and older have the UFF parser")
        super().__init__(library)  # no flag: implicit batch

    def parse(self, content: bytes, inputs: Dict[str, Any], outputs: Sequence[str]) -> None:
        self._content, self._parser = content, self._api.UffParser()  # the weights stay in these
        for name, (dims, order) in inputs.items():
            is_taken = self._parser.register_input(name, dims, getattr(self._api.UffInputOrder, order))
            require(is_taken, f"register the input {name}")
        for name in outputs:
            require(self._parser.register_output(name), f"register the output {name}")
        require(self._parser.parse_buffer(content, self._network), "parse the model")

    def layers(self) -> Dict[str, Any]:
        """What the parser made. A tensor is its name and its dims, without the batch; None if they are invalid."""

        def ends(owner: Any) -> Dict[str, Any]:
            sides = {"inputs": _inputs(owner), "outputs": _outputs(owner)}
            return {side: [[each.name, _dims(each)] for each in filter(None, sides[side])] for side in sides}

        layers = [{"type": enum_name(layer.type), "name": layer.name, **ends(layer)} for layer in self._layers()]
        return {"layers": layers, **ends(self._network)}

    def build(
        self, max_batch: int, precision: str, scales: Optional[Dict[str, float]] = None, workspace: Optional[int] = None
    ) -> bytes:
        """`scales` are a calibration cache's, for INT8. `workspace` is in MiB."""
        builder, is_half = self._builder, precision == "fp16"
        require(builder.platform_has_fast_fp16 or not is_half, "build in FP16", "this GPU has no fast FP16")
        builder.max_batch_size = max_batch
        if precision == "int8":
            self._set_ranges(scales or {})
        if self._library.is_before(6):
            builder.max_workspace_size = (workspace or _WORKSPACE_MIB) << 20
            builder.fp16_mode, builder.int8_mode = is_half, precision == "int8"
            return _serialized(builder.build_cuda_engine(self._network))
        config = self._new_config(workspace)
        if precision != "fp32":
            config.set_flag(getattr(self._api.BuilderFlag, precision.upper()))
        return self._plan(config)

    def _set_ranges(self, scales: Dict[str, float]) -> None:
        """As a calibrator that only reads its cache does, but for a cache of any version and algorithm."""
        tensors = _inputs(self._network) + [tensor for layer in self._layers() for tensor in _outputs(layer)]
        named = [tensor for tensor in tensors if tensor.name in scales and dtype_name(tensor.dtype) == "float32"]
        require(bool(named), "build in INT8", "the calibration cache names none of its tensors")
        for tensor in named:
            bound = 127 * scales[tensor.name]
            require(tensor.set_dynamic_range(-bound, bound), f"set the range of {tensor.name}")


def _inputs(owner: Any) -> List[Any]:
    """Of a network or a layer."""
    return [owner.get_input(index) for index in range(owner.num_inputs)]


def _outputs(owner: Any) -> List[Any]:
    return [owner.get_output(index) for index in range(owner.num_outputs)]


def _dims(tensor: Any) -> Optional[List[int]]:
    dims = tensor.shape
    count = dims.__len__()  # which can be -1, and `len` would raise
    return None if count < 0 else [dims[axis] for axis in range(count)]


def _serialized(engine: Any) -> bytes:
    return bytes(require(require(engine, "build the engine").serialize(), "serialize the engine"))
