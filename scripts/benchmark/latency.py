"""Engine latency: uffmig's ONNX against tf2onnx's, and an SSD with suppression against the same one without."""

import contextlib
import multiprocessing
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from converting import OUTPUTS, SSD, SSD_ENDING, frozen_graphs, with_tf2onnx
from onnx import numpy_helper
from processes import header, row

import uffmig
from uffmig.runtimes.trt.driver.device import Device
from uffmig.runtimes.trt.driver.execution import LoadedEngine
from uffmig.runtimes.trt.driver.library import Library
from uffmig.runtimes.trt.installs import close_workers, own_tensorrt

PRECISIONS, BATCHES = ("fp32", "fp16"), (1, 8)
WARM_UP, ROUNDS, RUNS = 10, 20, 5
PATIENCE = 300  # seconds: after these, timing starts even though some engines are still being compiled


def pack(folder):
    """Latency hardly depends on the weights' values, so only their spread travels to the GPU's host."""
    (packed := folder / "gpu").mkdir(exist_ok=True)
    for name, frozen in frozen_graphs(folder).items():
        if not (theirs := frozen.with_suffix(".tf2onnx.onnx")).exists():
            with_tf2onnx(frozen)
        _hollow(theirs, packed / theirs.name)
        variants = {"uffmig": {}}
        if name == SSD:
            variants |= {nms: SSD_ENDING | {"nms": nms} for nms in ("exact", "none")}
        for label, options in variants.items():
            ours = uffmig.convert(frozen, packed / f"{name}.{label}.onnx", **options).path
            _hollow(ours, ours)


def _hollow(source, destination):
    model = onnx.load(source)
    kernels = {node.input[1] for node in model.graph.node if node.op_type in ("Conv", "Gemm", "MatMul")}
    for tensor in model.graph.initializer:
        if tensor.name in kernels:
            tensor.doc_string = str(numpy_helper.to_array(tensor).std())
            tensor.ClearField("raw_data")
    onnx.save(model, destination)


def _refill(source, destination):
    """Returns the input's name and the shape of one item."""
    model, rng = onnx.load(source), np.random.default_rng(0)
    for tensor in model.graph.initializer:
        if tensor.doc_string:
            tensor.raw_data = (rng.standard_normal(tensor.dims, np.float32) * float(tensor.doc_string)).tobytes()
    onnx.save(model, destination)
    (image,) = model.graph.input
    return image.name, [dim.dim_value for dim in image.type.tensor_type.shape.dim[1:]]


def measure(folder):
    against_peer = [(name, precision, batch) for name in OUTPUTS for precision in PRECISIONS for batch in BATCHES]
    jobs = [(*case, ("uffmig", "tf2onnx")) for case in against_peer]
    jobs += [(SSD, precision, 1, ("exact", "none")) for precision in PRECISIONS]
    print(f"\n{own_tensorrt().runtime_name()}")
    close_workers()
    spawning = multiprocessing.get_context("spawn")
    with spawning.Manager() as manager, ProcessPoolExecutor(len(jobs), spawning) as pool:
        ready, gpu = manager.Barrier(len(jobs)), manager.Lock()
        running = [pool.submit(_time_pair, folder / "gpu", *job, ready, gpu) for job in jobs]
        results = [future.result() for future in running]
    header("Model", "Precision", "Batch", "uffmig", "tf2onnx", "Ratio")
    for case, (ours, theirs) in zip(against_peer, results, strict=False):
        row(*case, f"{ours:.3f} ms", f"{theirs:.3f} ms", f"{ours / theirs:.3f}")
    header(f"{SSD}, batch 1", "`--nms exact`", "`--nms none`", "Difference")
    for precision, (exact, none) in zip(PRECISIONS, results[len(against_peer) :], strict=True):
        row(precision, f"{exact:.3f} ms", f"{none:.3f} ms", f"{exact - none:.3f} ms")


def _time_pair(folder, name, precision, batch, labels, ready, gpu):
    """All pairs are built at once. Then each has the GPU to itself, and its two engines take turns."""
    start = time.monotonic()

    def report(text):
        print(f"{time.monotonic() - start:4.0f} s  {name} {precision} {batch}: {text}", file=sys.stderr, flush=True)

    with contextlib.ExitStack() as turn, contextlib.ExitStack() as held:
        sides = []
        try:
            library, device = Library(keeps_tf32=False), Device()
            for label in labels:
                plan = _build(folder / f"{name}.{label}.onnx", precision, batch)
                sides.append((held.enter_context(_loaded(plan, library, device)), []))
                report(f"{label} is loaded")
            close_workers()  # which only built
        except Exception as error:
            report(repr(error))
            raise
        finally:
            with contextlib.suppress(threading.BrokenBarrierError):
                ready.wait(max(start + PATIENCE - time.monotonic(), 0))
        turn.enter_context(gpu)  # until the engines are freed, which would disturb the next pair
        for number in range(ROUNDS):
            for run, times in sides[:: 1 if number % 2 else -1]:
                times += [run() for _ in range(RUNS + 1)][1:]  # the first one refills the caches
        medians = [statistics.median(times) for _, times in sides]
        report(", ".join(f"{label} {median:.3f} ms" for label, median in zip(labels, medians, strict=True)))
    return medians


def _build(hollow, precision, batch):
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model.onnx")
        image, item = _refill(hollow, model)
        if precision != "fp32":
            model = uffmig.convert(model, Path(scratch, f"{precision}.onnx"), precision=precision, all_layers=True).path
        return uffmig.build(model, Path(scratch, "model.engine"), shapes={image: [batch, *item]}).path.read_bytes()


@contextlib.contextmanager
def _loaded(plan, library, device):
    """Yield a function that runs the engine, and gives the milliseconds from the launch until the GPU is done."""

    def run():
        start = time.perf_counter()
        engine.launch()
        device.wait()
        return 1000 * (time.perf_counter() - start)

    with contextlib.closing(LoadedEngine(library, device, plan)) as engine:
        rng = np.random.default_rng(0)
        feed = {entry["name"]: rng.uniform(-1, 1, entry["shape"]) for entry in engine.description()["inputs"]}
        with engine.bound(feed):
            for _ in range(WARM_UP):
                run()
            yield run
