"""What the file as a whole holds that the parser stumbles over: fields newer than its schema, and blank names."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

from uffmig.formats.onnx_editor import label_of
from uffmig.transforms.repair import facts
from uffmig.transforms.repair.sites import Fault, Scene, model_rule

_METADATA_SINCE = 10  # the IR version that gave nodes, graphs and tensors metadata


@model_rule
def _ir_version(scene: Scene) -> Iterator[Fault]:
    known, model = facts.newest_schema(scene.target), scene.model
    if known is None or model.ir_version <= known[1]:
        return
    version = known[1]
    annotated = [item for item in _parts(scene) if version < _METADATA_SINCE and item.metadata_props]

    def mend() -> None:
        model.ir_version = version
        for item in annotated:
            item.metadata_props.clear()

    detail = f"{len(annotated)} of the model's parts have a field that it lacks, metadata_props" if annotated else ""
    # Protobuf should skip such fields, but one user traced a failed parse to such a mismatch.
    blocks = bool(annotated) and scene.target.is_before((8, 6))
    yield Fault(facts.ir_fact(model.ir_version, blocks=blocks), f"encodes it as IR version {version}", mend, detail)


@model_rule
def _blank_outputs(scene: Scene) -> Iterator[Fault]:
    """The parser takes the empty name for one tensor, which two nodes then write, or a node needs before it is made."""
    for graph in scene.model.graphs():
        is_taken = False
        for node in graph:
            is_taken |= None in node.inputs
            for value in (value for value in node.outputs if value.name == ""):
                if is_taken:
                    mend = functools.partial(setattr, value, "name", scene.fresh(f"{label_of(node)}/unused"))
                    yield Fault(facts.BLANK_OUTPUT, "names it", mend, subject=label_of(node))
                is_taken = True


def _parts(scene: Scene) -> Iterator[Any]:
    yield from scene.model.graphs()
    yield from scene.graph.all_nodes()
    for value in scene.values():
        yield value
        if value.const_value is not None:
            yield value.const_value
