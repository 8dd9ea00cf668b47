"""Make inputs of the inner tensors that the user names, as feeding them does in TensorFlow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import InputError
from uffmig.core.tensors import Port
from uffmig.core.text import shell_word
from uffmig.core.walks import reach
from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.frontend.graph import Graph, Spec, attr, link, name_of, port_of, spec_of
from uffmig.frontend.maps.edges import port_among
from uffmig.frontend.surgery.cut_proposals import is_layer, reads_training_data

UNCUT = "/uncut"  # ends the name of a node whose first output became an input, which took that name
_RESULT_TYPES = ("component_types", "output_types", "dtypes", "Tout", "DstT", "out_type", "output_type")
_FIRST_INPUT_IS_NO_DATA = ("Concat", "Conv2DBackpropInput", "Fill", "OneHot", "Select", "SelectV2", "Split")
_GIVE_TRUTH = ("All", "Any", "Equal", "Greater", "GreaterEqual", "IsFinite", "IsNan", "Less", "LessEqual", "NotEqual")


def cut_at_inputs(graph: Graph, names: Sequence[str]) -> Graph:
    """Of a graph as it was read. Names that are no inner tensor are left to the step that binds inputs."""
    named = (_inner_tensor(graph, name) for name in names)
    ports = list(dict.fromkeys(filter(None, named))) or _defaults_that_hold_the_data(graph, names)
    if not ports:
        return graph
    renamed = {port.node: port.node + UNCUT for port in ports if not port.number}
    taken = graph.nodes.keys() & {*renamed.values(), *(port.tensor_name for port in ports if port.number)}
    if taken:
        raise InputError(f"{graph.path} already has a node {min(taken)}. Name the tensor after this one as the input.")

    def moved(port: Port) -> Port:
        if port in ports:
            return Port(port.tensor_name)
        return Port(renamed.get(port.node, port.node), port.number)

    specs = []
    for name, node in graph.nodes.items():
        spec = spec_of(node)
        specs += [_placeholder(graph.value(port)) for port in ports if port.node == name]
        specs.append(replace(spec, name=renamed.get(name, name), inputs=list(map(moved, spec.inputs))))
    cut = link(graph.path, graph.format, specs)
    cut.op_counts, cut.notes, cut.blockers = graph.op_counts, graph.notes, graph.blockers
    cut.outputs = [(port, cut.value(moved(port))) for port, _ in graph.outputs]
    return cut


def cut_inputs(graph: Graph) -> list[ir.Node]:
    return [node for node in graph.nodes.values() if spec_of(node).stands_for]


def note_defaults(graph: Graph) -> None:
    """The old application may have fed such a node, and would now be ignored."""
    for node in graph.live_nodes():
        if node.op_type == "PlaceholderWithDefault":
            shape = attr(node, "shape", None)
            sizes = "SIZES" if shape is None else "x".join(map(str, shape))
            flag = f"--shape {shell_word(name_of(node))}:{sizes}"
            graph.notes.append((name_of(node), f"This optional input keeps its default. To feed it, give {flag}."))


def _inner_tensor(graph: Graph, name: str) -> Port | None:
    port = port_among(name, graph.nodes)
    node = graph.nodes.get(port.node)
    if node is None or node.op_type == "Placeholder":
        return None
    if port.number >= len(node.outputs):
        last = len(node.outputs) - 1
        raise InputError(f"{graph.path}: the input {name} is past the last output of {port.node} in use, :{last}.")
    return port


def _defaults_that_hold_the_data(graph: Graph, names: Sequence[str]) -> list[Port]:
    """Where no plain placeholder takes more than a number, the first optional ones are the model's inputs.

    One with no shape, stated or given, is taken for a flag or a rate. One behind layers is no input.
    """
    given = {port_among(name, graph.nodes).node for name in names}
    optional = []
    for name, node in graph.nodes.items():
        if not node.op_type.startswith("Placeholder") or attr(node, "shape", None) == ():
            continue
        if node.op_type == "Placeholder" and (name in given or attr(node, "shape", None)):
            return []
        if node.op_type == "PlaceholderWithDefault" and node.inputs:
            default = attr(producer(inputs(node)[0]), "value", None)
            if not isinstance(default, np.ndarray) or default.size > 1:
                optional.append(node)
    if not optional:
        return []
    layers = filter(is_layer, reach(filter(reads_training_data, graph.nodes.values()), ir.Node.successors))
    later = reach([reader for node in (*optional, *layers) for reader in node.successors()], ir.Node.successors)
    return [Port(name_of(node)) for node in optional if node not in later]


def _placeholder(value: ir.Value) -> Spec:
    node, port = producer(value), port_of(value)
    shape = attr(node, "shape", None) if node.op_type == "PlaceholderWithDefault" else None
    spec = Spec(port.tensor_name, "Placeholder", attrs={"dtype": _type_of(value), "shape": shape}, stands_for=port)
    if spec.attrs["dtype"] is None:
        spec.refusal = "this tensor holds no numbers that TensorRT has. Name a later one as the input."
    return spec


def _type_of(value: ir.Value) -> np.dtype[Any] | None:
    """A GraphDef states types on the nodes around a tensor. A UFF file states none, and computes in float32."""
    node, number = producer(value), value.index() or 0
    attrs = spec_of(node).attrs
    stated = [attrs[name] for name in _RESULT_TYPES if name in attrs]
    if node.op_type in _GIVE_TRUTH or node.op_type.startswith("Logical"):
        stated.append(np.dtype(bool))
    for reader, index in value.uses():
        if index == 0 and reader.op_type not in _FIRST_INPUT_IS_NO_DATA:
            stated += [spec_of(reader).attrs[name] for name in ("SrcT", "T") if name in spec_of(reader).attrs]
        if index == 1 and "Tindices" in spec_of(reader).attrs:
            stated.append(spec_of(reader).attrs["Tindices"])
    if node.op_type == "TopKV2" and number:
        stated.append(attr(node, "index_type", np.dtype("int32")))
    stated += [attrs[name] for name in ("dtype", "T", "Tparams") if name in attrs]
    for entry in stated:
        dtype = entry[number] if isinstance(entry, list) and number < len(entry) else entry
        if dtype is None or isinstance(dtype, np.dtype):
            return dtype
    return np.dtype("float32")
