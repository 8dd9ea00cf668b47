"""What saved_model.pb says of itself, read without TensorFlow."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from google.protobuf.message import DecodeError

from uffmig.core.errors import InputError
from uffmig.core.results import Binding
from uffmig.formats.model_files import ModelFile
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.formats.wire import VARINT, fields, payloads, varint
from uffmig.frontend.reading.graphdef import describe

_DEFAULT = "serving_default"
# Field numbers, of SavedModel, MetaGraphDef, MetaInfoDef, SignatureDef, TensorInfo and a function library.
_META_GRAPHS, _INFO, _GRAPH, _SIGNATURES, _TAGS = 2, 1, 2, 5, 4
_INPUTS, _OUTPUTS, _DTYPE, _SHAPE = 1, 2, 2, 3
_NODES, _LIBRARY, _FUNCTIONS, _FUNCTION_NODES = 1, 2, 1, 3


@dataclass(frozen=True)
class SavedModel:
    """The signature that serves, with its bindings sorted by name. `ops` counts saving and restoring too."""

    signature: str
    inputs: tuple[Binding, ...]
    outputs: tuple[Binding, ...]
    ops: dict[str, int]


def read_saved_model(file: ModelFile) -> SavedModel:
    try:
        return _read(file)
    except (DecodeError, UnicodeDecodeError, ValueError) as error:
        raise InputError(f"{file.path} is a damaged SavedModel ({error}). Copy it again.") from error


def _read(file: ModelFile) -> SavedModel:
    metas = payloads(file.content, _META_GRAPHS)
    if not (served := [meta for meta in metas if payloads(_only(meta, _INFO), _TAGS) == [b"serve"]]):
        raise InputError(f"The SavedModel {file.path} has no graph with the tag `serve` alone. Export it for serving.")
    signatures = {name: body for name, body in _entries(served[0], _SIGNATURES).items() if not name.startswith("__")}
    if _DEFAULT not in signatures and len(signatures) != 1:
        raise InputError(
            f"The SavedModel {file.path} has the signatures {list(signatures)}, and uffmig needs one, or one named "
            f"{_DEFAULT}. Save it again with `signatures=`."
        )
    name = _DEFAULT if _DEFAULT in signatures else next(iter(signatures))
    inputs, outputs = (
        tuple(_binding(*entry) for entry in _entries(signatures[name], side).items()) for side in (_INPUTS, _OUTPUTS)
    )
    graph = _only(served[0], _GRAPH)
    functions = payloads(_only(graph, _LIBRARY), _FUNCTIONS)
    nodes = [*payloads(graph, _NODES), *(node for body in functions for node in payloads(body, _FUNCTION_NODES))]
    return SavedModel(name, inputs, outputs, Counter(pb.NodeDef.FromString(node).op for node in nodes))


def _only(message: bytes, number: int) -> bytes:
    return b"".join(payloads(message, number))


def _entries(message: bytes, number: int) -> dict[str, bytes]:
    """A map from strings to messages, sorted."""
    return dict(sorted((_only(entry, 1).decode(), _only(entry, 2)) for entry in payloads(message, number)))


def _binding(name: str, info: bytes) -> Binding:
    node = pb.NodeDef(op="Placeholder")
    node.attr["shape"].shape.ParseFromString(_only(info, _SHAPE))
    for field in fields(info):
        if (field.number, field.kind) == (_DTYPE, VARINT):
            node.attr["dtype"].type = varint(info, field.start)[0]  # type: ignore[assignment]
    attrs = describe(node).attrs
    dtype, shape = attrs.get("dtype"), attrs["shape"]
    return Binding(
        name=name,
        dtype=None if dtype is None else dtype.name,
        shape=None if shape is None else tuple(size if size >= 0 else "?" for size in shape),
    )
