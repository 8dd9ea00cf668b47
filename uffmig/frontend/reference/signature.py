"""A SavedModel's signature, run by TensorFlow on the CPU from the files as they were saved."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from uffmig.core.tensors import Feed, Results
from uffmig.frontend.surgery.inputs import Input
from uffmig.runtimes.base import RunError
from uffmig.runtimes.refitted import in_groups
from uffmig.runtimes.tf_process import results_in, worked


class Signature:
    """Takes feeds that fit the new bindings. `written_batch` is the batch size, if the model has only one."""

    name = "TensorFlow"

    def __init__(
        self, folder: Path, signature: str, bound: Sequence[Input], outputs: Sequence[str], written_batch: int | None
    ) -> None:
        self._job = {"model": os.fspath(folder), "signature": signature, "inputs": [entry.name for entry in bound]}
        self._bound, self._outputs, self._written_batch = bound, outputs, written_batch

    def run(self, feeds: Sequence[Feed]) -> list[Results]:
        return in_groups(self._run, feeds, self._written_batch)

    def _run(self, feeds: Sequence[Feed]) -> list[Results]:
        job = {"task": "run_signature", **self._job, "outputs": self._outputs, "runs": len(feeds)}
        try:
            with worked(job, feeds=[e.for_graph(feed[e.name]) for feed in feeds for e in self._bound]) as done:
                return results_in(done, len(self._outputs))
        except RunError as error:
            raise RunError(f"TensorFlow could not run the SavedModel: {error}") from error
