"""What saved_model.pb says of itself, read without TensorFlow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from google.protobuf.message import DecodeError

from uffmig.core.errors import InputError
from uffmig.core.results import Binding
from uffmig.formats.model_files import ModelFile
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.formats.schema import saved_model_pb2
from uffmig.frontend.reading.graphdef import describe

_DEFAULT = "serving_default"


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
    except (DecodeError, ValueError) as error:
        raise InputError(f"{file.path} is a damaged SavedModel ({error}). Copy it again.") from error


def _read(file: ModelFile) -> SavedModel:
    stored = saved_model_pb2.SavedModel.FromString(file.content)
    served = [meta for meta in stored.meta_graphs if meta.meta_info_def.tags == ["serve"]]
    if not served:
        raise InputError(f"The SavedModel {file.path} has no graph with the tag `serve` alone. Export it for serving.")
    signatures = sorted(name for name in served[0].signature_def if not name.startswith("__"))
    if _DEFAULT not in signatures and len(signatures) != 1:
        raise InputError(
            f"The SavedModel {file.path} has the signatures {signatures}, and uffmig needs one, or one named "
            f"{_DEFAULT}. Save it again with `signatures=`."
        )
    name = _DEFAULT if _DEFAULT in signatures else signatures[0]
    signature, graph = served[0].signature_def[name], served[0].graph_def
    ops = Counter(node.op for node in graph.node)
    ops.update(node.op for function in graph.library.function for node in function.node_def)
    return SavedModel(name, _bindings(signature.inputs), _bindings(signature.outputs), ops)


def _bindings(tensors: Mapping[str, saved_model_pb2.TensorInfo]) -> tuple[Binding, ...]:
    return tuple(_binding(name, tensors[name]) for name in sorted(tensors))


def _binding(name: str, info: saved_model_pb2.TensorInfo) -> Binding:
    node = pb.NodeDef(op="Placeholder", attr={"shape": pb.AttrValue(shape=info.tensor_shape)})
    if info.dtype:
        node.attr["dtype"].type = info.dtype
    attrs = describe(node).attrs
    dtype, shape = attrs.get("dtype"), attrs["shape"]
    return Binding(
        name=name,
        dtype=None if dtype is None else dtype.name,
        shape=None if shape is None else tuple(size if size >= 0 else "?" for size in shape),
    )
