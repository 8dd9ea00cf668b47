"""Ask the installed TensorRT about each model of a corpus. Only `--depth run` needs more than TensorRT.

    python asking.py CORPUS.zip VERDICTS.jsonl [--depth parse|validate|build|run] [--jobs N] [--seconds S]

Verdicts are appended, and known by the model's digest, so a second run asks only about what is new.
"""

import argparse
import functools
import hashlib
import importlib
import importlib.util
import json
import multiprocessing
import re
import time
import zipfile
from multiprocessing.connection import wait
from pathlib import Path

FREE_SIZE = 4
NEEDS_GPU = re.compile(b"Conv|NonMaxSuppression|_TRT")  # even to be parsed
PATIENCE = 90  # seconds for one model


def digest(content):
    return hashlib.sha256(content).hexdigest()[:16]


def read_corpus(path):
    with zipfile.ZipFile(path) as archive:
        return {name.removesuffix(".onnx"): archive.read(name) for name in archive.namelist()}


def read_verdicts(*paths):
    """For one model, the last counts."""
    lines = [line for path in map(Path, paths) if path.exists() for line in path.read_text().splitlines()]
    return {verdict["digest"]: verdict for verdict in map(json.loads, lines)}


@functools.cache
def start():
    trt = importlib.import_module("tensorrt" if importlib.util.find_spec("tensorrt") else "tensorrt_rtx")
    errors = []

    class Collector(trt.ILogger):
        def log(self, severity, text):
            if int(severity) <= int(trt.ILogger.ERROR) and "catchCudaError" not in text:
                errors.append(text)

    logger = Collector()
    if hasattr(trt, "init_libnvinfer_plugins"):
        trt.init_libnvinfer_plugins(logger, "")
    return trt, trt.Builder(logger), logger, errors


def ask(content, depth):
    trt, builder, logger, errors = start()
    errors.clear()
    has_flags = trt.__name__ == "tensorrt" and int(trt.__version__.split(".")[0]) < 11
    network = builder.create_network(int(has_flags))  # an explicit batch
    parser = trt.OnnxParser(network, logger)
    verdict = {"tensorrt": f"{trt.__name__} {trt.__version__}", "parses": parser.parse(content)}
    said = [parser.get_error(at).desc() for at in range(parser.num_errors)]
    if verdict["parses"]:
        outputs = map(network.get_output, range(network.num_outputs))
        verdict["outputs"] = [f"{tensor.dtype.name} {tensor.shape}" for tensor in outputs]
    if verdict["parses"] and depth != "parse":
        config = configure(trt, builder, network, has_flags)
        if depth == "validate":
            verdict["builds"] = builder.is_network_supported(network, config)
        else:
            plan = builder.build_serialized_network(network, config)
            verdict["builds"] = plan is not None
    if verdict.get("builds") and depth == "run":
        verdict["miscomputes"] = importlib.import_module("running").is_miscomputed(content, plan)
    telling = [text for text in errors if "While parsing" not in text and "node ---" not in text]
    return verdict | {"said": " | ".join(" ".join(text.split())[:400] for text in [*said[:2], *telling[:3]])}


def configure(trt, builder, network, has_flags):
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    inputs = [network.get_input(at) for at in range(network.num_inputs)]
    for tensor in inputs:
        sizes = [FREE_SIZE if size < 0 else size for size in tensor.shape]
        if tensor.is_shape_tensor:
            profile.set_shape_input(tensor.name, *[[1] * (sizes[0] if sizes else 1)] * 3)
        elif -1 in list(tensor.shape):
            profile.set_shape(tensor.name, sizes, sizes, sizes)
    if any(tensor.is_shape_tensor or -1 in list(tensor.shape) for tensor in inputs):
        config.add_optimization_profile(profile)
    layers = map(network.get_layer, range(network.num_layers))
    if has_flags and any(tensor.dtype == trt.float16 for tensor in inputs):
        config.set_flag(trt.BuilderFlag.FP16)
    if has_flags and any(layer.type.name in ("QUANTIZE", "DEQUANTIZE") for layer in layers):
        config.set_flag(trt.BuilderFlag.INT8)
    return config


def serve(pipe, corpus, depth):
    while True:
        name = pipe.recv()
        try:
            pipe.send(ask(corpus[name], depth))
        except Exception as error:  # the bindings raise several kinds
            pipe.send({"died": True, "said": repr(error)[:400]})


class Worker:
    """A process that TensorRT may abort."""

    def __init__(self, corpus, depth):
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(target=serve, args=(theirs, corpus, depth))
        self.process.start()
        theirs.close()

    def give(self, name):
        self.name, self.since = name, time.monotonic()
        self.pipe.send(name)

    def take(self):
        try:
            if self.pipe.poll():
                return self.pipe.recv()
        except (EOFError, OSError):
            pass
        self.stop()
        return {"died": True, "said": f"the process ended with status {self.process.exitcode}"}

    def stop(self):
        self.process.kill()
        self.process.join()


def ask_all(corpus, path, depth, jobs, seconds):
    deadline, known = time.monotonic() + seconds, read_verdicts(path)
    new = {name: content for name, content in corpus.items() if digest(content) not in known}
    # A process that was forked after TensorRT's start saves many seconds, but cannot reach the GPU.
    slow = {name: content for name, content in new.items() if depth != "parse" or NEEDS_GPU.search(content)}
    ask_workers(slow, path, depth, jobs, deadline)
    if quick := {name: content for name, content in new.items() if name not in slow}:
        start()
        ask_workers(quick, path, depth, jobs, deadline)


def ask_workers(corpus, path, depth, jobs, deadline):
    pending = list(reversed(corpus))
    busy, idle = [], []
    with Path(path).open("a") as verdicts:
        while (pending or busy) and time.monotonic() < deadline:
            while pending and len(busy) < jobs:
                busy.append(idle.pop() if idle else Worker(corpus, depth))
                busy[-1].give(pending.pop())
            ready = wait([worker.pipe for worker in busy], 0.5)
            for worker in [w for w in busy if w.pipe in ready or time.monotonic() - w.since > PATIENCE]:
                verdict = {"name": worker.name, "digest": digest(corpus[worker.name]), **worker.take()}
                print(json.dumps(verdict), file=verdicts, flush=True)
                busy.remove(worker)
                if worker.process.is_alive():
                    idle.append(worker)
    for worker in busy + idle:
        worker.stop()


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("corpus")
    options.add_argument("verdicts")
    options.add_argument("--depth", choices=("parse", "validate", "build", "run"), default="parse")
    options.add_argument("--jobs", type=int, default=1)
    options.add_argument("--seconds", type=float, default=float("inf"))
    given = options.parse_args()
    ask_all(read_corpus(given.corpus), given.verdicts, given.depth, given.jobs, given.seconds)
