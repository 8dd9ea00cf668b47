"""A model whose NonMaxSuppression got a fixed shape, read as the original is: its true rows, and no counts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from uffmig.core.tensors import Feed, Results
from uffmig.runtimes.base import Runtime

Padded = Mapping[str, tuple[int, str]]  # for an output: its padded axis, and the name of the output that counts


@dataclass
class Unpadded:
    runtime: Runtime
    output_names: Sequence[str]
    padded: Padded

    @property
    def name(self) -> str:
        return self.runtime.name

    def run(self, feeds: Sequence[Feed]) -> list[Results]:
        runs = [dict(zip(self.output_names, results, strict=True)) for results in self.runtime.run(feeds)]
        for run in runs:
            for name, (axis, count) in self.padded.items():
                run[name] = run[name].take(np.arange(run[count].item()), axis)
        return [[run[name] for name in without_counts(self.output_names, self.padded)] for run in runs]


def without_counts(output_names: Sequence[str], padded: Padded) -> list[str]:
    counts = {count for _, count in padded.values()}
    return [name for name in output_names if name not in counts]
