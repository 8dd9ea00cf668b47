"""Record what a TensorRT deployment computes, and how fast, for `uffmig compare`.

    python3 uffmig_record.py deployed.engine --precision fp16
    python3 uffmig_record.py model.uff --uff-input Input,3,300,300

Needs Python 3.6, numpy, tensorrt (5 or later), pycuda, and the folder that it came in.
"""

# This file travels to hosts with Python 3.6 and NumPy 1.13. Of uffmig it imports only the driver, which goes with it.

import argparse
import json
import os
import re
import sys
import zipfile
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, Sequence, Tuple

import numpy as np

from uffmig.runtimes.trt.driver.client import Worker
from uffmig.runtimes.trt.driver.failures import DriverError, LackError

FORMAT_VERSION = 1  # of the inputs, and of the recording
INPUTS_FILE, INPUTS_METADATA = "uffmig_inputs.npz", "uffmig_inputs"
TRANSPOSES = {"none": (0, 1, 2, 3), "to-chw": (0, 3, 1, 2), "to-hwc": (0, 2, 3, 1)}

Binding = Dict[str, Any]  # its name, its dtype, and its shape with the batch axis, in which a free size is a word


class RefusalError(Exception):
    """Something that the user can put right."""


def require(condition: bool, complaint: str) -> None:
    if not condition:
        raise RefusalError(complaint)


def build_from_uff(worker: Worker, options: Any, output_names: Sequence[str]) -> bytes:
    require(bool(options.uff_input), "Say what the application passed to registerInput: --uff-input NAME,C,H,W.")
    require(options.precision in ("fp32", "fp16"), "A UFF file is built as fp32 or fp16. Give the deployed engine.")
    content, order = options.model.read_bytes(), "NHWC" if options.uff_nhwc else "NCHW"
    inputs = {name: [sizes, order] for name, sizes in options.uff_input}
    worker.ask(
        "parse_uff", content=content, inputs=inputs, outputs=options.output or nodes_among(output_names, content)
    )
    built = worker.ask("build", max_batch=options.max_batch, precision=options.precision, workspace=options.workspace)
    return bytes(built["plan"])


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
    theirs = {re.sub(":0$", "", binding["name"]): binding for binding in bindings}
    complaint = (
        f"The engine's inputs are {sorted(theirs)}, and the samples are for {sorted(ours)}. Is it the same model?"
    )
    require(ours.keys() == theirs.keys(), complaint)
    return [(name, theirs[key]) for key, name in ours.items()]


def fit(array: Any, binding: Binding, transpose: str) -> Any:
    """The array in the binding's layout and type. `transpose` is a key of TRANSPOSES, or `auto`."""
    name, dtype, shape = binding["name"], np.dtype(binding["dtype"]), binding["shape"]
    views = [array]
    if array.ndim == 4:
        views = [array.transpose(order) for key, order in TRANSPOSES.items() if transpose in (key, "auto")]
    item = shape[1:]
    fitting = [view for view in views if takes(shape, view.shape)]
    if not fitting and item and without_ones(views[0].shape[1:]) == without_ones(item):
        fitting = [views[0].reshape((-1, *item))]
    sizes = f"The engine's {name} is {shape}, and the samples are {list(array.shape)}"
    require(bool(fitting), f"{sizes}. Write them again with `uffmig record --script` and --shape or --uff-input.")
    is_settled = len(fitting) == 1 or len(without_ones(array.shape[1:])) < 2
    require(is_settled, f"{sizes}, which fits in several ways. Choose with --transpose.")
    fitted = np.array(fitting[0], dtype, order="C")
    is_whole = dtype.kind == "f" or np.array_equal(fitted, fitting[0])
    require(is_whole, f"The engine's {name} is {dtype}, which cannot hold the {array.dtype} samples.")
    return fitted


def takes(declared: Sequence[Any], shape: Sequence[int]) -> bool:
    return len(declared) == len(shape) and all(declared[axis] in ("?", shape[axis]) for axis in range(1, len(shape)))


def without_ones(shape: Sequence[int]) -> List[int]:
    return [size for size in shape if size != 1]


def runs_for(engine: Dict[str, Any], feed: Dict[str, Any]) -> Iterator[Dict[str, Any]]:
    """A batch that is too large for the engine becomes several runs. One that is too small repeats its items."""
    counts, first = {array.shape[:1] for array in feed.values()}, engine["inputs"][0]["shape"]
    if len(counts) > 1 or counts == {()} or not first:
        yield feed
        return
    count, (least, most) = counts.pop()[0], engine["batches"] or (first[0], first[0])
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


def start(worker: Worker, options: Any) -> str:
    """Returns the runtime's name."""
    found = worker.ask("open", keeps_tf32=options.keep_tf32 or options.precision == "tf32")
    if not found["gpu"]:
        raise LackError(found["why_no_gpu"])
    for fault in worker.ask("load_plugins", paths=[bytes(path.resolve()) for path in options.plugin_lib]):
        require(not fault, f"Cannot load a plugin library: {fault}")
    return f"{found['label']} on {found['gpu']}"


def load_engine(worker: Worker, options: Any, output_names: Sequence[str]) -> Tuple[bytes, Dict[str, Any]]:
    """The engine's content and its description."""
    if options.model.suffix.lower() == ".uff":
        content = build_from_uff(worker, options, output_names)
        if options.save_engine:
            write_atomically(options.save_engine, lambda file: file.write(content))
    else:
        content = options.model.read_bytes()
    try:
        return content, worker.ask("describe", plan=content)
    except DriverError as error:
        raise RefusalError(
            f"TensorRT cannot load {options.model}: it {error}. An engine needs the version and the GPU that built it, "
            "and its plugins (--plugin-lib). If NVIDIA_TF32_OVERRIDE is named, see --keep-tf32."
        ) from error


def record(worker: Worker, options: Any) -> None:
    plan, feeds = load_inputs(Path(__file__).with_name(INPUTS_FILE))
    runtime = start(worker, options)
    content, engine = load_engine(worker, options, plan["output_names"])
    for binding in engine["inputs"] + engine["outputs"]:
        require(binding["dtype"] != "int8", f"The binding {binding['name']} is quantized, and cannot be recorded.")
    pairs = pair_inputs([entry["name"] for entry in plan["inputs"]], engine["inputs"])
    places = {name: place for place, name in enumerate(plan["output_names"])}
    outputs = sorted(engine["outputs"], key=lambda binding: places.get(binding["name"], len(places)))
    runs = [run for feed in feeds for run in runs_for(engine, feed)]
    fitted = [{binding["name"]: fit(run[name], binding, options.transpose) for name, binding in pairs} for run in runs]
    arrays = {}
    for number, results in enumerate(worker.ask("run", plan=content, feeds=fitted)):
        arrays.update({f"run{number}_input{k}": runs[number][name] for k, (name, _) in enumerate(pairs)})
        arrays.update({f"run{number}_output{k}": results[binding["name"]] for k, binding in enumerate(outputs)})
    latencies = []
    if options.timed_runs:
        latencies = worker.ask("time_alone", plan=content, feed=fitted[0], runs=options.timed_runs)
    metadata = {
        "format_version": FORMAT_VERSION,
        "inputs": plan["inputs"],
        "outputs": outputs,
        "runs": len(runs),
        "runtime": runtime,
        "precision": options.precision,
        "latencies_ms": latencies,
    }
    header = np.frombuffer(json.dumps(metadata).encode(), np.uint8)
    write_atomically(options.recording, lambda file: np.savez(file, uffmig_recording=header, **arrays))
    for name, binding in pairs:
        print(f"Samples {list(runs[0][name].shape)} went into {binding['name']!a} {binding['shape']}.")
    speed = f", median {np.median(latencies):.3f} ms" if latencies else ""
    print(f"Wrote {options.recording}: {len(runs)} runs of {runtime}, as {options.precision}{speed}.")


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


def complain(text: str) -> None:
    print("Error: " + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text), file=sys.stderr)


def main() -> int:
    options = parse_options()
    worker = Worker(sys.executable)
    try:
        record(worker, options)
    except LackError as error:
        complain(f"this needs tensorrt, pycuda and a GPU ({error}).")
        return 3
    except DriverError as error:
        complain(f"{options.model}: TensorRT {error}")
        return 2
    except (RefusalError, OSError) as error:
        complain(str(error))
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    finally:
        worker.close()
    return 0


if __name__ == "__main__":
    sys.exit(main())
