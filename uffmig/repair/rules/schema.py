"""Fields of the file that are newer than the schema which the target's parser was built with."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from uffmig.repair import facts
from uffmig.repair.editing import Fault, Scene, model_rule

_METADATA_SINCE = 10  # the IR version that gave nodes, graphs and tensors metadata


@model_rule
def _ir_version(scene: Scene) -> Iterator[Fault]:
    known, model = facts.newest_schema(scene.target), scene.model
    if known is None or model.ir_version <= (version := known[1]):
        return
    annotated = [item for item in _parts(scene) if item.metadata_props] if version < _METADATA_SINCE else []

    def mend() -> None:
        model.ir_version = version
        for item in annotated:
            item.metadata_props.clear()

    detail = f"{len(annotated)} of the model's parts have a field that it lacks, metadata_props" if annotated else ""
    # Protobuf should skip such fields, but one user traced a failed parse to such a mismatch.
    blocks = bool(annotated) and scene.target.is_before((8, 6))
    yield Fault(facts.ir_fact(model.ir_version, blocks=blocks), f"encodes it as IR version {version}", mend, detail)


def _parts(scene: Scene) -> Iterator[Any]:
    yield from scene.model.graphs()
    yield from scene.model.graph.all_nodes()
    for value in scene.values():
        yield from (value,) if value.const_value is None else (value, value.const_value)
