"""The order of the edits."""

from __future__ import annotations

from dataclasses import dataclass

from uffmig.core.tensors import Port
from uffmig.frontend.graph import Graph
from uffmig.frontend.surgery.branches import resolve_branches
from uffmig.frontend.surgery.cuts import note_defaults
from uffmig.frontend.surgery.dropout import remove_dropout
from uffmig.frontend.surgery.idioms import fuse_dilations, unwrap_softmaxes


@dataclass(frozen=True)
class InferenceMode:
    """The edits that change what a graph computes. TensorFlow needs the same ones to serve as the reference."""

    flags: dict[str, bool]
    dropouts: dict[str, Port]


def prepare_for_inference(graph: Graph) -> InferenceMode:
    """Asserts need no step: only control edges lead to them, and those are not followed after the branches."""
    flags = resolve_branches(graph)
    dropouts = remove_dropout(graph)
    note_defaults(graph)
    fuse_dilations(graph)
    unwrap_softmaxes(graph)
    return InferenceMode(flags, dropouts)
