"""Record what a TensorRT deployment computes, and how fast, for `uffmig compare`.

    python3 uffmig_record.py deployed.engine --precision fp16
    python3 uffmig_record.py model.uff --uff-input Input,3,300,300

Needs Python 3.6, numpy, tensorrt (5 or later) and pycuda.
"""

# This file travels alone to hosts with Python 3.6 and NumPy 1.13, so it imports nothing of uffmig.
# ruff: noqa: UP006, UP035

import argparse
import collections
import ctypes
import importlib
import json
import os
import re
import sys
import zipfile
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, Sequence, Tuple

import numpy as np

FORMAT_VERSION = 1  # of the inputs, and of the recording
INPUTS_FILE, INPUTS_METADATA = "uffmig_inputs.npz", "uffmig_inputs"
WARM_UP_RUNS = 20
DTYPES = {"FLOAT": "f4", "HALF": "f2", "INT32": "i4", "INT64": "i8", "UINT8": "u1", "BOOL": "?"}
TRANSPOSES = {"none": (0, 1, 2, 3), "to-chw": (0, 3, 1, 2), "to-hwc": (0, 2, 3, 1)}

# `shape` has the batch axis, and -1 for a free size.
Binding = collections.namedtuple("Binding", "number name is_input dtype shape")


class RefusalError(Exception):
    """Something that the user can put right."""


def require(result: Any, complaint: str) -> Any:
    """TensorRT reports most failures only by returning None or False."""
    if result is None or result is False:
        raise RefusalError(complaint)
    return result


class Engine:
    """One interface over implicit batch, the binding API of explicit batch, and the tensor API."""

    def __init__(self, engine: Any, cuda: Any) -> None:
        self.engine, self.cuda, self.stream = engine, cuda, cuda.Stream()
        complaint = "TensorRT could not create a context. If its log above names NVIDIA_TF32_OVERRIDE, see --keep-tf32."
        self.context = require(engine.create_execution_context(), complaint)
        self.is_implicit = hasattr(engine, "num_bindings") and getattr(engine, "has_implicit_batch_dimension", True)
        self.by_name = not self.is_implicit and hasattr(engine, "num_io_tensors")
        if self.by_name:
            self.bindings = [self._tensor(number) for number in range(engine.num_io_tensors)]
        else:  # each profile repeats the bindings, and the first is used
            profiles = max(getattr(engine, "num_optimization_profiles", 1), 1)
            self.bindings = [self._binding(number) for number in range(engine.num_bindings // profiles)]
        self.inputs = [binding for binding in self.bindings if binding.is_input]
        self.outputs = [binding for binding in self.bindings if not binding.is_input]

    def _tensor(self, number: int) -> Binding:
        engine, name = self.engine, self.engine.get_tensor_name(number)
        dtype = plain_dtype(
            name, engine.get_tensor_dtype(name), engine.get_tensor_format(name), engine.get_tensor_location(name)
        )
        is_input = enum_name(engine.get_tensor_mode(name)) == "INPUT"
        return Binding(number, name, is_input, dtype, tuple(engine.get_tensor_shape(name)))

    def _binding(self, number: int) -> Binding:
        engine, name = self.engine, self.engine.get_binding_name(number)
        layout = engine.get_binding_format(number) if hasattr(engine, "get_binding_format") else "LINEAR"
        dtype = plain_dtype(name, engine.get_binding_dtype(number), layout, engine.get_location(number))
        shape = ((-1,) if self.is_implicit else ()) + tuple(engine.get_binding_shape(number))
        return Binding(number, name, engine.binding_is_input(number), dtype, shape)

    def batch_range(self) -> Tuple[int, int]:
        if self.is_implicit:
            return 1, self.engine.max_batch_size
        first = self.inputs[0]
        if first.shape[0] != -1:
            return first.shape[0], first.shape[0]
        if self.by_name:
            least, _, most = self.engine.get_tensor_profile_shape(first.name, 0)
        else:
            least, _, most = self.engine.get_profile_shape(0, first.number)
        return least[0], most[0]

    def run(self, feed: Dict[str, Any], timed_runs: int) -> Tuple[Dict[str, Any], List[float]]:
        """The outputs by name, and the milliseconds of each timed run."""
        batch = len(feed[self.inputs[0].name]) if self.is_implicit else 0
        for binding in self.inputs:
            self._set_shape(binding, feed[binding.name].shape)
        results = {binding.name: np.zeros(self._shape(binding, batch), binding.dtype) for binding in self.outputs}
        memory = {}
        for name, array in [*feed.items(), *results.items()]:
            memory[name] = self.cuda.mem_alloc(max(array.nbytes, 1))
            if array.size:
                self.cuda.memcpy_htod(memory[name], array)
        launch = self._launcher([int(memory[binding.name]) for binding in self.bindings], batch)
        self.cuda.Context.synchronize()
        self._time(launch)
        for name, array in results.items():
            if array.size:
                self.cuda.memcpy_dtoh(array, memory[name])
        times = [self._time(launch) for _ in range(WARM_UP_RUNS + timed_runs if timed_runs else 0)]
        return results, times[WARM_UP_RUNS:]

    def _set_shape(self, binding: Binding, shape: Sequence[int]) -> None:
        complaint = f"The engine does not take {binding.name} of shape {list(shape)}. Record with its sizes."
        if self.by_name:
            require(self.context.set_input_shape(binding.name, shape), complaint)
        elif not self.is_implicit and -1 in binding.shape:
            require(self.context.set_binding_shape(binding.number, shape), complaint)

    def _shape(self, binding: Binding, batch: int) -> Tuple[int, ...]:
        if self.is_implicit:
            return (batch, *binding.shape[1:])
        context = self.context
        shape = context.get_tensor_shape(binding.name) if self.by_name else context.get_binding_shape(binding.number)
        require(-1 not in tuple(shape), f"The size of {binding.name} depends on the data, which cannot be recorded.")
        return tuple(shape)

    def _launcher(self, addresses: List[int], batch: int) -> Callable[[], Any]:
        context, stream = self.context, self.stream.handle
        if self.by_name:
            for binding in self.bindings:
                require(context.set_tensor_address(binding.name, addresses[binding.number]), "TensorRT cannot bind.")
            return lambda: context.execute_async_v3(stream)
        if self.is_implicit:
            return lambda: context.execute_async(batch_size=batch, bindings=addresses, stream_handle=stream)
        padded = addresses + [0] * (self.engine.num_bindings - len(addresses))
        return lambda: context.execute_async_v2(bindings=padded, stream_handle=stream)

    def _time(self, launch: Callable[[], Any]) -> float:
        start, end = self.cuda.Event(), self.cuda.Event()
        start.record(self.stream)
        require(launch(), "TensorRT could not run the engine. Its log above says why.")
        end.record(self.stream)
        end.synchronize()
        return float(end.time_since(start))


def enum_name(member: Any) -> str:
    return str(member).split(".")[-1]  # the oldest bindings have no `.name`


def plain_dtype(name: str, dtype: Any, layout: Any, location: Any) -> Any:
    kind = [enum_name(member) for member in (dtype, layout, location)]
    is_plain = kind[0] in DTYPES and kind[1:] in (["LINEAR", "DEVICE"], ["NCHW", "DEVICE"])
    require(
        is_plain, f"The binding {name} is {', '.join(kind)}. Only unquantized, linear ones on the GPU are recorded."
    )
    return np.dtype(DTYPES[kind[0]])


def build_from_uff(trt: Any, logger: Any, options: Any, output_names: Sequence[str]) -> bytes:
    require(hasattr(trt, "UffParser"), f"TensorRT {trt.__version__} has no UFF parser. Use 8.6 or older, or an engine.")
    require(bool(options.uff_input), "Say what the application passed to registerInput: --uff-input NAME,C,H,W.")
    require(options.precision in ("fp32", "fp16"), "A UFF file is built as fp32 or fp16. Give the deployed engine.")
    builder, parser = trt.Builder(logger), trt.UffParser()
    network = require(builder.create_network(), "TensorRT could not create a network.")  # no flag: implicit batch
    for name, sizes in options.uff_input:
        order = trt.UffInputOrder.NHWC if options.uff_nhwc else trt.UffInputOrder.NCHW
        require(parser.register_input(name, sizes, order), f"The UFF parser refuses the input {name}.")
    for name in options.output or nodes_among(output_names, options.model.read_bytes()):
        require(parser.register_output(name), f"The UFF parser refuses the output {name}. Name outputs with -O.")
    require(parser.parse(str(options.model), network), f"The UFF parser refuses {options.model}. See its log above.")
    is_half = options.precision == "fp16"
    require(builder.platform_has_fast_fp16 or not is_half, "This GPU has no fast FP16. Use --precision fp32.")
    builder.max_batch_size = options.max_batch
    if hasattr(builder, "create_builder_config"):  # since TensorRT 6
        config = require(builder.create_builder_config(), "TensorRT could not create a builder configuration.")
        config.max_workspace_size = options.workspace << 20
        config.flags = is_half << int(trt.BuilderFlag.FP16)  # which also clears TF32
        engine = builder.build_engine(network, config)
    else:
        builder.max_workspace_size, builder.fp16_mode = options.workspace << 20, is_half
        engine = builder.build_cuda_engine(network)
    require(engine, f"TensorRT cannot build {options.model}. See its log above; a larger --workspace may help.")
    return bytes(require(engine.serialize(), "TensorRT could not serialize the engine."))


def nodes_among(names: Sequence[str], uff: bytes) -> List[str]:
    """`NMS_1` is a binding and no node: registering `NMS` gives both. An id is stored after a tag and its length."""
    nodes = []
    for name in names:
        size = len(name.encode())
        length = [size] if size < 128 else [size % 128 + 128, size // 128]
        if bytes([10, *length]) + name.encode() in uff:
            nodes.append(name)
    require(bool(nodes), f"The UFF file has no node named {' or '.join(names)}. Name its outputs with -O.")
    return nodes


def pair_inputs(names: Sequence[str], bindings: Sequence[Binding]) -> List[Tuple[str, Binding]]:
    if len(names) == len(bindings) == 1:
        return [(names[0], bindings[0])]
    ours = {re.sub(":0$", "", name): name for name in names}
    theirs = {re.sub(":0$", "", binding.name): binding for binding in bindings}
    complaint = (
        f"The engine's inputs are {sorted(theirs)}, and the samples are for {sorted(ours)}. Is it the same model?"
    )
    require(ours.keys() == theirs.keys(), complaint)
    return [(name, theirs[key]) for key, name in ours.items()]


def fit(array: Any, binding: Binding, transpose: str) -> Any:
    """The array in the binding's layout and type. `transpose` is a key of TRANSPOSES, or `auto`."""
    views = [array]
    if array.ndim == 4:
        views = [array.transpose(order) for name, order in TRANSPOSES.items() if transpose in (name, "auto")]
    item = binding.shape[1:]
    fitting = [view for view in views if takes(binding.shape, view.shape)]
    if not fitting and item and without_ones(views[0].shape[1:]) == without_ones(item):
        fitting = [views[0].reshape((-1, *item))]
    sizes = f"The engine's {binding.name} is {list(binding.shape)}, and the samples are {list(array.shape)}"
    require(bool(fitting), f"{sizes}. Write them again with `uffmig record --script` and --shape or --uff-input.")
    is_settled = len(fitting) == 1 or len(without_ones(array.shape[1:])) < 2
    require(is_settled, f"{sizes}, which fits in several ways. Choose with --transpose.")
    fitted = np.array(fitting[0], binding.dtype, order="C")
    is_whole = binding.dtype.kind == "f" or np.array_equal(fitted, fitting[0])
    require(is_whole, f"The engine's {binding.name} is {binding.dtype}, which cannot hold the {array.dtype} samples.")
    return fitted


def takes(declared: Sequence[int], shape: Sequence[int]) -> bool:
    return len(declared) == len(shape) and all(declared[axis] in (-1, shape[axis]) for axis in range(1, len(shape)))


def without_ones(shape: Sequence[int]) -> List[int]:
    return [size for size in shape if size != 1]


def runs_for(engine: Engine, feed: Dict[str, Any]) -> Iterator[Dict[str, Any]]:
    """A batch that is too large for the engine becomes several runs. One that is too small repeats its items."""
    counts = {array.shape[:1] for array in feed.values()}
    if len(counts) > 1 or counts == {()} or not engine.inputs[0].shape:
        require(not engine.is_implicit, "The samples share no batch axis, which an implicit-batch engine needs.")
        yield feed
        return
    count, (least, most) = counts.pop()[0], engine.batch_range()
    for start in range(0, count, most):
        items = np.arange(start, start + max(least, min(most, count - start))) % count
        yield {name: array[items] for name, array in feed.items()}


def load_inputs(path: Path) -> Tuple[Any, List[Dict[str, Any]]]:
    try:
        with np.load(str(path), allow_pickle=False) as stored:
            plan = json.loads(stored[INPUTS_METADATA].tobytes().decode())
            require(plan["format_version"] <= FORMAT_VERSION, f"{path} is from a newer uffmig. Copy its recorder too.")
            names = list(enumerate(entry["name"] for entry in plan["inputs"]))
            return plan, [{name: stored[f"run{run}_input{k}"] for k, name in names} for run in range(plan["runs"])]
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise RefusalError(f"Cannot read {path} ({error}). Copy all that `uffmig record --script` wrote.") from error


def write_atomically(path: Path, write: Callable[[Any], Any]) -> None:
    scratch = path.with_name(f".uffmig-{os.getpid()}.part")
    try:
        with scratch.open("wb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        if scratch.exists():
            scratch.unlink()


def load_engine(trt: Any, logger: Any, options: Any, output_names: Sequence[str]) -> Tuple[Any, Any]:
    """The runtime, which must outlive the engine, and the engine."""
    for library in options.plugin_lib:
        ctypes.CDLL(str(library.resolve()), mode=ctypes.RTLD_GLOBAL)
    if hasattr(trt, "init_libnvinfer_plugins"):
        require(trt.init_libnvinfer_plugins(logger, ""), "TensorRT could not register its own plugins.")
    if options.model.suffix.lower() == ".uff":
        plan = build_from_uff(trt, logger, options, output_names)
        if options.save_engine:
            write_atomically(options.save_engine, lambda file: file.write(plan))
    else:
        plan = options.model.read_bytes()
    runtime = trt.Runtime(logger)
    complaint = (
        f"TensorRT {trt.__version__} cannot load {options.model}. "
        "An engine needs the version and the GPU that built it, and its plugins (--plugin-lib)."
    )
    return runtime, require(runtime.deserialize_cuda_engine(plan), complaint)


def record(trt: Any, cuda: Any, logger: Any, options: Any) -> None:
    plan, feeds = load_inputs(Path(__file__).with_name(INPUTS_FILE))
    _runtime, loaded = load_engine(trt, logger, options, plan["output_names"])
    engine = Engine(loaded, cuda)
    pairs = pair_inputs([entry["name"] for entry in plan["inputs"]], engine.inputs)
    places = {name: place for place, name in enumerate(plan["output_names"])}
    outputs = sorted(engine.outputs, key=lambda binding: places.get(binding.name, len(places)))
    runs = [run for feed in feeds for run in runs_for(engine, feed)]
    arrays, latencies = {}, []
    for number, run in enumerate(runs):
        fitted = {binding.name: fit(run[name], binding, options.transpose) for name, binding in pairs}
        results, times = engine.run(fitted, 0 if number else options.timed_runs)
        latencies += times
        arrays.update({f"run{number}_input{k}": run[name] for k, (name, _) in enumerate(pairs)})
        arrays.update({f"run{number}_output{k}": results[binding.name] for k, binding in enumerate(outputs)})
    label = "TensorRT-RTX" if trt.__name__ == "tensorrt_rtx" else "TensorRT"
    metadata = {
        "format_version": FORMAT_VERSION,
        "inputs": plan["inputs"],
        "outputs": [described(binding) for binding in outputs],
        "runs": len(runs),
        "runtime": f"{label} {trt.__version__} on {cuda.Context.get_device().name()}",
        "precision": options.precision,
        "latencies_ms": latencies,
    }
    header = np.frombuffer(json.dumps(metadata).encode(), np.uint8)
    write_atomically(options.recording, lambda file: np.savez(file, uffmig_recording=header, **arrays))
    for name, binding in pairs:
        print(f"Samples {list(runs[0][name].shape)} went into {binding.name!a} {list(binding.shape)}.")
    speed = f", median {np.median(latencies):.3f} ms" if latencies else ""
    print(f"Wrote {options.recording}: {len(runs)} runs of {metadata['runtime']}, as {options.precision}{speed}.")


def described(binding: Binding) -> Dict[str, Any]:
    shape = [size if size >= 0 else "?" if axis else "batch" for axis, size in enumerate(binding.shape)]
    return {"name": binding.name, "dtype": binding.dtype.name, "shape": shape}


def uff_input(text: str) -> Tuple[str, Tuple[int, ...]]:
    if not re.fullmatch(r".+(,[1-9][0-9]*){3}", text):
        raise argparse.ArgumentTypeError(f"{text} is not a name and three sizes, such as Input,3,300,300")
    name, *sizes = text.rsplit(",", 3)
    return name, tuple(map(int, sizes))


def parse_options() -> Any:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("model", type=Path, help="the deployed engine, or a .uff file")
    add("-o", dest="recording", type=Path, default="recording.npz", help="default: recording.npz")
    add("--precision", choices=["fp32", "tf32", "fp16", "int8"], default="fp32", help="how the engine was or is built")
    add("--fp16", dest="precision", action="store_const", const="fp16", help="short for --precision fp16")
    add("--plugin-lib", type=Path, action="append", default=[], metavar="LIB.so", help="repeatable")
    add("--transpose", choices=["auto", *TRANSPOSES], default="auto", help="from the samples' layout to the engine's")
    add("--keep-tf32", action="store_true", help="for a TensorRT-RTX engine built without NVIDIA_TF32_OVERRIDE=0")
    add("--timed-runs", type=int, default=200, metavar="N", help="default: 200")
    add = parser.add_argument_group("for a .uff file").add_argument
    add("--uff-input", type=uff_input, action="append", metavar="NAME,C,H,W", help="registerInput's arguments")
    add("--uff-nhwc", action="store_true", help="those sizes are H, W, C")
    add("-O", dest="output", action="append", metavar="NODE", help="an output to register; repeatable")
    add("--max-batch", type=int, default=1, metavar="N", help="default: 1")
    add("--workspace", type=int, default=1024, metavar="MIB", help="default: 1024")
    add("--save-engine", type=Path, metavar="FILE", help="keep the engine")
    options = parser.parse_args()
    if min(options.max_batch, options.workspace, options.timed_runs + 1) < 1:
        parser.error("--max-batch and --workspace must be positive, and --timed-runs at least 0")
    if options.model.suffix.lower() != ".uff" and (options.uff_input or options.output or options.save_engine):
        parser.error("--uff-input, -O and --save-engine are for a model whose name ends in .uff")
    taken = [options.model, *options.plugin_lib, Path(__file__), Path(__file__).with_name(INPUTS_FILE)]
    for path in filter(None, [options.recording, options.save_engine]):
        if path.is_dir() or not path.parent.is_dir() or path.resolve() in [other.resolve() for other in taken]:
            parser.error(f"cannot write {path}: name a file in an existing folder, and none that is in use here")
        taken.append(path)
    return options


def import_tensorrt(keeps_tf32: bool) -> Any:
    try:
        return importlib.import_module("tensorrt")
    except ModuleNotFoundError:
        if not keeps_tf32:
            os.environ["NVIDIA_TF32_OVERRIDE"] = "0"  # as uffmig builds; TensorRT-RTX wants the same when it runs
        return importlib.import_module("tensorrt_rtx")


def main() -> int:
    options = parse_options()
    try:
        trt = import_tensorrt(options.keep_tf32 or options.precision == "tf32")
        cuda = importlib.import_module("pycuda.driver")
        importlib.import_module("pycuda.autoinit")
    except Exception as error:  # pycuda's own types, if there is no GPU
        print(f"Error: this needs tensorrt, pycuda and a GPU ({error}).", file=sys.stderr)
        return 3
    logger = trt.Logger(trt.Logger.WARNING)  # must outlive all that TensorRT makes
    try:
        record(trt, cuda, logger, options)
    except (RefusalError, OSError, cuda.Error) as error:
        print("Error: " + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(error)), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
