"""Turn a model into an `Inspection`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

import onnx

from uffmig.commands.loading import Model
from uffmig.commands.pipeline import translate
from uffmig.graph import Graph, name_of, readers, spec_of
from uffmig.progress import Progress
from uffmig.reading.formats import ModelFile
from uffmig.results import Binding, Inspection, PortUse


def describe_source(model: Model, progress: Progress) -> Inspection:
    translation = translate(model, progress)
    graph = translation.graph
    resolved = zip(translation.inputs(), translation.declared_inputs(), strict=True)
    return Inspection(
        model=graph.path,
        model_format=graph.format,
        inputs=tuple(declared if bound.shape is None else bound for bound, declared in resolved),
        outputs=translation.outputs(),
        ops=_commonest_first(graph.op_counts),
        plugins=graph.plugins,
        ports=tuple(_port_uses(graph)),
        blockers=translation.blockers,
        notes=translation.notes,
    )


def _port_uses(graph: Graph) -> Iterator[PortUse]:
    nodes = graph.live_nodes()
    users, outputs = readers(nodes), {value for _, value in graph.outputs}
    for node in nodes:
        is_in_the_file = graph.nodes.get(name_of(node)) is node  # and not inside a plugin's subgraph
        lost = spec_of(node).ports_lost
        if (len(node.outputs) == 1 and not lost) or node.op_type in ("Switch", "Merge") or not is_in_the_file:
            continue
        for number, value in enumerate(node.outputs[:1] if lost else node.outputs):
            names = [*dict.fromkeys(map(name_of, users.get(value, []))), *(["(output)"] if value in outputs else [])]
            yield PortUse(node=name_of(node), port=None if lost else number, readers=tuple(names))


def describe_onnx(file: ModelFile) -> Inspection:
    graph = file.parse(onnx.ModelProto).graph
    constants = {tensor.name for tensor in graph.initializer}
    return Inspection(
        model=file.path,
        model_format=file.format,
        inputs=tuple(_binding(value) for value in graph.input if value.name not in constants),
        outputs=tuple(map(_binding, graph.output)),
        ops=_commonest_first(Counter(node.op_type for node in graph.node)),
        plugins=tuple(sorted({node.op_type for node in graph.node if not onnx.defs.has(node.op_type, node.domain)})),
    )


def _binding(value: onnx.ValueInfoProto) -> Binding:
    tensor = value.type.tensor_type
    is_known = tensor.elem_type in onnx.helper.get_all_tensor_dtypes()
    shape = tuple(dim.dim_value if dim.HasField("dim_value") else dim.dim_param or "?" for dim in tensor.shape.dim)
    return Binding(
        name=value.name,
        dtype=onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name if is_known else None,
        shape=shape if tensor.HasField("shape") else None,
    )


def _commonest_first(counts: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
