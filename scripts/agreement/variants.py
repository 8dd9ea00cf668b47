"""Valid models near ONNX's node tests: other opsets, types, ranks and attributes, and stored inputs."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from uffmig.transforms.repair.facts import OPERATORS

OPSETS = (9, 11, 11, 12, 13, 13, 13, 16, 17, 17, 18, 19, 21)  # as exporters write them
TYPES = (
    "float32",
    "float16",
    "float16",
    "float64",
    "int32",
    "int32",
    "int64",
    "int64",
    "bool",
    "bool",
    "int8",
    "uint8",
)
MOST_ELEMENTS = 4000
CHOICES = {
    **dict.fromkeys(("ceil_mode", "count_include_pad", "keepdims", "largest", "sorted", "select_last_index"), (0, 1)),
    **dict.fromkeys(("exclusive", "reverse", "fmod", "transA", "transB", "upper", "allowzero"), (0, 1)),
    **dict.fromkeys(("align_corners", "exclude_outside", "noop_with_empty_axes", "center_point_box"), (0, 1)),
    **dict.fromkeys(("detect_negative", "storage_order", "input_forget", "linear_before_reset"), (0, 1)),
    **dict.fromkeys(("alpha", "beta", "gamma", "clip"), (0.5, 2.0)),
    "axis": (0, 1, -1, -2),
    "p": (1, 2, 3),
    "k": (-1, 1),
    "to": (1, 2, 3, 6, 7, 9, 10, 11),
    "dtype": (1, 6, 7, 9, 10, 11),
    "auto_pad": ("SAME_UPPER", "SAME_LOWER", "VALID"),
    "reduction": ("none", "none", "add", "mul"),
    "mode": ("constant", "reflect", "edge", "nearest", "linear", "cubic", "DCR", "CRD", "avg", "max"),
    "nearest_mode": ("floor", "ceil", "round_prefer_ceil"),
    "coordinate_transformation_mode": ("asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel"),
}


@dataclass
class Draft:
    """One node, and a value for each of its inputs."""

    node: onnx.NodeProto
    arrays: dict
    opset: int


def drafts_by_op(tests):
    """Ops that no TensorRT has are left out: they are too easy to get right."""
    found = defaultdict(list)
    for test in tests:
        graph, given = test.model.graph, test.data_sets[0][0]
        node = graph.node[0]
        is_absent = node.op_type in OPERATORS and OPERATORS[node.op_type].since is None
        if len(graph.node) > 1 or node.domain or is_absent:
            continue
        arrays = [numpy_helper.to_array(each) if isinstance(each, onnx.TensorProto) else each for each in given]
        if all(
            isinstance(a, np.ndarray | np.generic) and a.size <= MOST_ELEMENTS and a.dtype.name in TYPES for a in arrays
        ):
            named = {value.name: np.asarray(array) for value, array in zip(graph.input, arrays, strict=True)}
            found[node.op_type].append(Draft(node, named, test.model.opset_import[0].version))
    return found


def variant(draft, rng):
    """None if the changes make no valid model."""
    node, arrays = onnx.NodeProto(), dict(draft.arrays)
    node.CopyFrom(draft.node)
    opset = rng.choice(OPSETS) if onnx.defs.has(node.op_type, max(OPSETS)) else draft.opset
    if not onnx.defs.has(node.op_type, opset):
        return None
    schema = onnx.defs.get_schema(node.op_type, opset)
    for name in ("axes", "split"):  # these were attributes once
        if name in schema.attributes and len(node.input) == 2:
            listed = arrays.pop(node.input.pop())
            if listed.size:
                node.attribute.append(helper.make_attribute(name, listed.tolist()))
    if arrays and rng.random() < 0.5:
        _retype(node, schema, arrays, rng)
    if arrays and rng.random() < 0.25:
        _reshape(arrays, rng)
    for name in sorted(schema.attributes.keys() & CHOICES.keys()):
        if rng.random() < 0.2:
            _set(node, schema.attributes[name], rng.choice(CHOICES[name]))
    chance = rng.choice((0, 0.5, 1, 1, 1))
    stored = {name for at, name in enumerate(arrays) if rng.random() < (chance if at else 0.08)}
    return finished([node], arrays, stored, opset, free=rng.choice((0, 0, 0, 0, 1, 8)))


def _retype(node, schema, arrays, rng):
    kinds = {name: schema.inputs[min(at, len(schema.inputs) - 1)].type_str for at, name in enumerate(node.input)}
    kind, dtype = kinds[rng.choice([node.input[0], rng.choice(node.input)])], rng.choice(TYPES)
    arrays.update({name: array.astype(dtype) for name, array in arrays.items() if kinds.get(name) == kind})


def _reshape(arrays, rng):
    """Inputs of the first one's shape lose axes, or gain some."""
    shape = next(iter(arrays.values())).shape
    new = rng.choice([(), (), shape[-1:], shape[1:], (2, *shape), (1, 1, *shape)])
    arrays.update({name: np.resize(array, new) for name, array in arrays.items() if array.shape == shape})


def _set(node, formal, value):
    if isinstance(value, str) and value not in formal.description:
        return
    dropped = (formal.name, "pads") if formal.name == "auto_pad" else (formal.name,)
    kept = [attribute for attribute in node.attribute if attribute.name not in dropped]
    del node.attribute[:]
    node.attribute.extend([*kept, helper.make_attribute(formal.name, value)])


def finished(nodes, arrays, stored, opset, free=0, run=True):
    """The model, if ONNX's checker takes it and, with `run`, its evaluator. `free` axes of one input are free."""
    inputs = []
    for name, array in arrays.items():
        if name not in stored:
            shape = [f"size{axis}" if axis < free and not inputs else size for axis, size in enumerate(array.shape)]
            inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape))
    outputs = [onnx.ValueInfoProto(name=name) for name in nodes[-1].output if name]
    constants = [numpy_helper.from_array(array, name) for name, array in arrays.items() if name in stored]
    opsets = [helper.make_opsetid("", opset)]
    version = max(helper.find_min_ir_version_for(opsets), 4)
    model = helper.make_model(
        helper.make_graph(nodes, "g", inputs, outputs, constants), opset_imports=opsets, ir_version=version
    )
    try:
        model = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
        del model.graph.value_info[:]
        if run:
            _hold_to_results(model, {value.name: arrays[value.name] for value in inputs})
        onnx.checker.check_model(model, full_check=True)
    except Exception:  # the evaluator raises whatever NumPy does
        return None
    return model


def _hold_to_results(model, feed):
    """Give each output its rank, and raise if its stated shape is not the true one."""
    for value, result in zip(model.graph.output, ReferenceEvaluator(model).run(None, feed), strict=True):
        sizes = value.type.tensor_type.shape
        sizes.SetInParent()
        if not sizes.dim:
            sizes.dim.extend(onnx.TensorShapeProto.Dimension() for _ in result.shape)
        if any(dim.dim_value not in (0, size) for dim, size in zip(sizes.dim, result.shape, strict=True)):
            raise ValueError(value.name)
