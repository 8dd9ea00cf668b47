"""Everything that needs TensorFlow.

A process of its own keeps TensorFlow's logs, memory and libraries away from TensorRT's. Its order is a
folder with a task's files, and a job, which names that task and its arguments. A failure leaves error.txt.
"""

import importlib
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from uffmig.core.errors import MissingComponentError
from uffmig.core.limits import MAX_LOOP_SECONDS
from uffmig.core.processes import take_order


def run_graph(folder: Path, inputs: list[str], outputs: list[str], runs: int) -> None:
    """graph.pb and feeds.npz to results.npz."""
    import tensorflow as tf

    # Each op runs as written: some of the optimizer's fusions fail on valid graphs.
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString((folder / "graph.pb").read_bytes()), name="")
        if any(op.type in ("LoopCond", "While", "StatelessWhile") for op in graph.get_operations()):
            config.operation_timeout_in_ms = 1000 * MAX_LOOP_SECONDS
        with tf.compat.v1.Session(config=config) as session:
            _run_feeds(folder, inputs, runs, lambda feed: session.run(outputs, feed))


def run_signature(folder: Path, model: str, signature: str, inputs: list[str], outputs: list[str], runs: int) -> None:
    """A SavedModel as it was saved, and feeds.npz, to results.npz."""
    import tensorflow as tf

    loaded = tf.saved_model.load(model, tags=["serve"])
    function = loaded.signatures[signature]

    def run(feed: dict[str, Any]) -> list[Any]:
        specs = function.structured_input_signature[1]
        results = function(**{name: tf.cast(array, specs[name].dtype) for name, array in feed.items()})
        return [results[name].numpy() for name in outputs]

    _run_feeds(folder, inputs, runs, run)


def _run_feeds(folder: Path, inputs: list[str], runs: int, run: Callable[[dict[str, Any]], list[Any]]) -> None:
    feeds, results = np.load(folder / "feeds.npz"), []
    for index in range(runs):
        results += run({name: feeds[f"arr_{index * len(inputs) + at}"] for at, name in enumerate(inputs)})
    np.savez(folder / "results.npz", *results)


def freeze(folder: Path, model: str, signature: str) -> None:
    """A SavedModel to graph.pb, and to tensors.json, which tells the tensor behind each name of the signature."""
    import tensorflow as tf
    from tf2onnx import tf_loader

    loaded = tf.saved_model.load(model, tags=["serve"])
    function = loaded.signatures[signature]
    inputs, outputs = function.structured_input_signature[1], function.structured_outputs
    # A function's tensors come in the order of the sorted keys, and its captures come last.
    fed = {key: tensor.name for key, tensor in zip(sorted(inputs), function.inputs, strict=False)}
    fetched = {key: tensor.name for key, tensor in zip(sorted(outputs), function.outputs, strict=True)}
    graph, _ = tf_loader.from_trackable(loaded, function, list(fed.values()), list(fetched.values()), False)
    (folder / "graph.pb").write_bytes(graph.SerializeToString())
    (folder / "tensors.json").write_text(json.dumps([fed, fetched]))


def convert(folder: Path, inputs: list[str], outputs: list[str], opset: int) -> None:
    """graph.pb to model.onnx. tf2onnx's own entry points go on past errors, so these are its steps."""
    import tensorflow as tf
    from tf2onnx import optimizer, tf_loader, tfonnx

    with tf.Graph().as_default():
        proto = tf.compat.v1.GraphDef.FromString((folder / "graph.pb").read_bytes())
        tf.import_graph_def(proto, name="")  # names a fault more clearly than the optimizer does
        _refuse_unknown_attributes(proto)
        proto = tf_loader.tf_optimize(inputs, outputs, proto)
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(proto, name="")
        converted = tfonnx.process_tf_graph(graph, opset=opset, input_names=inputs, output_names=outputs)
        model = optimizer.optimize_graph(converted).make_model("")
    (folder / "model.onnx").write_bytes(model.SerializeToString())


def _refuse_unknown_attributes(proto: Any) -> None:
    """TensorFlow and tf2onnx both pass over an attribute that the op does not have."""
    from tensorflow.python.framework import op_def_registry

    for node in (*proto.node, *(node for function in proto.library.function for node in function.node_def)):
        definition = op_def_registry.get(node.op)
        if definition is None:
            continue
        for name in sorted(set(node.attr) - {attribute.name for attribute in definition.attr}):
            if not name.startswith("_"):
                raise ValueError(f"{node.name} has the attribute {name}, which {node.op} does not know")


TASKS: dict[str, Callable[..., None]] = {task.__name__: task for task in (run_graph, run_signature, freeze, convert)}


def work() -> None:
    scratch, job = take_order()
    status = MissingComponentError.exit_status
    try:
        importlib.import_module("tensorflow")
        status = 1
        TASKS[job.pop("task")](scratch, **job)
    except Exception as error:
        cause = getattr(error, "message", None) or f"{type(error).__name__}: {error}"
        (scratch / "error.txt").write_text(cause, encoding="utf-8")
        sys.exit(status)
    os._exit(0)  # TensorFlow takes a second to shut down
