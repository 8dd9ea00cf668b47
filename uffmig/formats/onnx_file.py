"""Write an ONNX model, whole or not at all. Its weights go straight from where they lie to the file."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

import onnx
import onnx_ir as ir

from uffmig.core.errors import InputError
from uffmig.core.files import atomic, check_destination
from uffmig.core.limits import MAX_EXPANSION_BYTES, MAX_FILE_BYTES
from uffmig.core.tensors import is_broadcast
from uffmig.formats.onnx_native import invalidity
from uffmig.formats.onnx_outline import Outline
from uffmig.formats.wire import chunks, field_header

_ALIGNMENT = 64  # bytes: runtimes compute on mapped weights in place
_FRAMING = 32  # bytes: more than the headers around one tensor's data take
_STRETCH = 2**22  # bytes that a thread writes at a time
_THREADS = 3

_Streamed = tuple[str, bytes, ir.TensorProtocol]  # a name, what precedes the data, and the data


def save_onnx(model: ir.Model, path: Path, source: Path, *, validate: bool = True) -> None:
    """`source` is the file that the user named. `validate` False skips onnx's full check.

    The weights go into `<path>.data` if the model has external data, or if one file cannot hold them.
    """
    try:
        outline = Outline(model)
        _check_sizes(outline, source)
    except (OSError, ValueError) as error:
        raise _unreadable(source, error) from error
    check_destination(path, *outline.data_files)
    size = len(outline.encoded)
    if size > MAX_FILE_BYTES:
        raise InputError(f"{source} gives a graph of {size} bytes without its weights, more than ONNX can hold.")
    # Lowering has put each of its nodes through the same native code already, and a fork takes 30 ms.
    fault = validate and invalidity(outline.encoded, may_crash=model.producer_name != "uffmig")
    if fault:
        raise InputError(f"{source} gives an invalid ONNX model, so none was written: {fault}")

    size += sum(tensor.nbytes + _FRAMING for _, tensor in outline.weights)
    if not (outline.weights and (outline.data_files or size > MAX_FILE_BYTES)):
        with atomic(path) as scratch:
            _write_whole(outline, scratch, source)
        return
    data_path = path.with_name(f"{path.name}.data")
    check_destination(data_path, source, *outline.data_files)
    with atomic(path) as scratch, atomic(data_path) as data_scratch, data_scratch.open("wb") as file:
        for stub, tensor in outline.weights:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            stub.external_data[0].value = data_path.name
            stub.external_data.add(key="offset", value=str(file.tell()))
            stub.external_data.add(key="length", value=str(tensor.nbytes))
            _write_weight(stub.name, tensor, file, source)
        scratch.write_bytes(outline.proto.SerializeToString())


def _unreadable(source: Path, cause: object) -> InputError:
    return InputError(f"Cannot read the weights of {source} ({cause}). Copy it again, with its data.")


def _check_sizes(outline: Outline, source: Path) -> None:
    """A broadcast array, or many views of one data file, take no memory but would fill the disk."""
    sizes = {file: file.stat().st_size for file in outline.data_files}
    growth = -sum(sizes.values())
    for tensor in outline.tensors.values():
        if isinstance(tensor, ir.ExternalTensor):
            if (tensor.offset or 0) + tensor.nbytes > sizes[Path(tensor.path)]:
                raise _unreadable(source, f"{tensor.location} ends before {tensor.name} does")
            growth += tensor.nbytes
        elif isinstance(tensor, ir.Tensor) and is_broadcast(tensor.numpy()):
            growth += tensor.nbytes
    if growth > MAX_EXPANSION_BYTES:
        raise InputError(
            f"The constants of {source} expand to {growth} bytes more than it stores, and the limit is 2 GiB. "
            "The file is likely damaged; copy it again."
        )


def _write_whole(outline: Outline, path: Path, source: Path) -> None:
    """The graph comes last, and its initializers last in it, each ending with its data."""
    graph, streamed = outline.proto.graph, []
    count = sum(stub.data_location == onnx.TensorProto.EXTERNAL for stub in graph.initializer)
    for index, (stub, tensor) in enumerate(outline.weights):
        stub.ClearField("external_data")
        stub.ClearField("data_location")
        if index >= count:  # inside a node, where lengths nest too deeply to stream
            stub.raw_data = tensor.tobytes()
            continue
        head = stub.SerializeToString() + field_header(stub.RAW_DATA_FIELD_NUMBER, tensor.nbytes)
        head = field_header(graph.INITIALIZER_FIELD_NUMBER, len(head) + tensor.nbytes) + head
        streamed.append((stub.name, head, tensor))
    names = {name for name, _, _ in streamed}
    small = onnx.GraphProto(initializer=[tensor for tensor in graph.initializer if tensor.name not in names])
    graph.ClearField("initializer")
    body = graph.SerializeToString() + small.SerializeToString()
    outline.proto.ClearField("graph")
    length = len(body) + sum(len(head) + tensor.nbytes for _, head, tensor in streamed)
    with path.open("wb") as file:
        file.write(outline.proto.SerializeToString())
        file.writelines([field_header(onnx.ModelProto.GRAPH_FIELD_NUMBER, length), body])
        place = file.tell()
    _write_side_by_side(streamed, path, place, source)


def _write_side_by_side(weights: list[_Streamed], path: Path, place: int, source: Path) -> None:
    """Folding, transposing and the disk all let go of the GIL, so threads take a stretch of the file each."""
    stretches: dict[int, list[_Streamed]] = {}
    start = place
    for name, head, tensor in weights:
        if place - start >= _STRETCH:
            start = place
        stretches.setdefault(start, []).append((name, head, tensor))
        place += len(head) + tensor.nbytes

    def write(start: int) -> None:
        with path.open("rb+") as file:
            file.seek(start)
            for name, head, tensor in stretches[start]:
                file.write(head)
                _write_weight(name, tensor, file, source)
            file.flush()
            os.fsync(file.fileno())  # while the others compute

    with ThreadPoolExecutor(_THREADS) as threads:
        list(threads.map(write, stretches))


def _write_weight(name: str, tensor: ir.TensorProtocol, file: BinaryIO, source: Path) -> None:
    start = file.tell()
    if isinstance(tensor, ir.Tensor | ir.LazyTensor) and tensor.dtype.bitwidth >= 8:
        file.writelines(chunks(tensor.numpy()))
    elif isinstance(tensor, ir.ExternalTensor):
        try:
            tensor.tofile(file)
        except ValueError as error:  # its location lies outside the model's folder
            raise _unreadable(source, error) from error
    else:
        file.write(tensor.tobytes())
    written = file.tell() - start
    if written != tensor.nbytes:
        raise InputError(f"{source} is damaged: {name} needs {tensor.nbytes} bytes and has {written}. Copy it again.")
