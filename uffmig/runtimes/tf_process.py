"""Start tf_worker.py, and keep its noise from the user."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from uffmig.core.errors import MissingComponentError
from uffmig.core.processes import started
from uffmig.core.tensors import Array, Results
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.runtimes.base import RunError

INSTALL_TF = 'pip install ".[tf]" in the uffmig folder'


def is_installed(*modules: str) -> bool:
    return all(importlib.util.find_spec(module) is not None for module in modules)


@contextlib.contextmanager
def worked(
    job: Mapping[str, Any], graph: pb.GraphDef | None = None, feeds: Sequence[Array] = (), seconds: float | None = None
) -> Iterator[Path]:
    """Do a job, and yield the folder with its results. Raises RunError with TensorFlow's own words."""
    with tempfile.TemporaryDirectory(prefix="uffmig-") as scratch:
        folder = Path(scratch)
        np.savez(folder / "feeds.npz", *feeds)
        if graph is not None:
            (folder / "graph.pb").write_bytes(graph.SerializeToString())
        silence = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with started("uffmig.runtimes.tf_worker", (folder, dict(job)), env=_environment(graph), **silence) as worker:
            try:
                status = worker.wait(seconds)
            except subprocess.TimeoutExpired:
                raise RunError(f"it did not end within {seconds:.0f} seconds") from None
        if status:
            log = folder / "error.txt"
            cause = log.read_text(encoding="utf-8") if log.exists() else f"it exited with {status}"
            cause = " ".join(cause.split())[:400]
            if status == MissingComponentError.exit_status:
                raise MissingComponentError(f"TensorFlow is installed but does not load ({cause}): {INSTALL_TF}")
            raise RunError(cause)
        yield folder


def results_in(folder: Path, count: int) -> list[Results]:
    """`count` outputs to each run."""
    with np.load(folder / "results.npz") as stored:
        arrays = [stored[f"arr_{index}"] for index in range(len(stored.files))]
    return [arrays[start : start + count] for start in range(0, len(arrays), count)]


def _environment(graph: pb.GraphDef | None) -> dict[str, str]:
    """The CPU keeps TF32 out. oneDNN has the only NCHW kernels there, but its fusions break some graphs."""
    layouts = {node.attr["data_format"].s for node in (graph.node if graph else ()) if "data_format" in node.attr}
    needs_onednn = any(layout.startswith(b"NC") for layout in layouts)
    return os.environ | {"CUDA_VISIBLE_DEVICES": "-1", "TF_ENABLE_ONEDNN_OPTS": str(int(needs_onednn))}
