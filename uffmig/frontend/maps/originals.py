"""The graphs that a script opens, as they were before it put plugins in. Only those can TensorFlow run."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from uffmig.formats.replaced import Replaced
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.frontend.maps.nodes import copy_as, is_plugin
from uffmig.frontend.maps.records import has_record


@dataclass
class Original:
    graph: pb.GraphDef
    path: Path | None


_opened: ContextVar[list[Original] | None] = ContextVar("originals", default=None)


@contextlib.contextmanager
def remembering() -> Iterator[list[Original]]:
    originals: list[Original] = []
    token = _opened.set(originals)
    try:
        yield originals
    finally:
        _opened.reset(token)


def remember(graph: pb.GraphDef, path: Path | None) -> None:
    originals = _opened.get()
    if originals is not None and not _has_plugins(graph):
        originals.append(Original(copy_as(pb.GraphDef, graph), path.absolute() if path else None))


def original_of(edited: pb.GraphDef, originals: Sequence[Original]) -> Original | None:
    """The last of those that share most nodes with it. None if TensorFlow can run the edited graph itself."""
    if not _has_plugins(edited):
        return None
    names = {node.name for node in edited.node}
    names.update(node.name for record in map(Replaced.load, edited.node) if record for node in record.nodes)

    def shared(original: Original) -> int:
        return sum(node.name in names for node in original.graph.node)

    return max(filter(shared, reversed(originals)), key=shared, default=None)


def _has_plugins(graph: pb.GraphDef) -> bool:
    return any(has_record(node) or is_plugin(node) for node in graph.node)
