"""Ops that TensorRT takes only for some ranks, or only over axes that are stated."""

from __future__ import annotations

from uffmig.transforms.repair import facts
from uffmig.transforms.repair.constants import sizes_of
from uffmig.transforms.repair.sites import NEEDS_SIZES, Fault, Site, is_integer, rule, swapping

_SQUEEZE_SIZES = "state its axes in the source model, or fix the sizes with --shape"
_ADDS_AN_AXIS = "adds an axis of size 1 around it"
_ALONG_AN_AXIS = ("Hardmax", "LogSoftmax", "Softmax")
_FEWEST_AXES = {
    "LpNormalization": 1,
    **dict.fromkeys(_ALONG_AN_AXIS, 2),
    **dict.fromkeys(("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool", "InstanceNormalization"), 3),
    "LRN": 4,
}


def _has_no_axes(site: Site) -> bool:
    return not site.attr("axes") and (site.optional(1) is None or sizes_of(site.input(1)) == [0])


@rule(None, *facts.REDUCTIONS)
def _reduction(site: Site) -> Fault | None:
    """A reduction over nothing is one over a new axis of size 1, which keeps what L1 or LogSum do to each element."""
    op, is_idle = site.node.op_type, _has_no_axes(site) and site.attr("noop_with_empty_axes")

    def over_a_new_axis() -> None:
        site.replace(site.along(op, site.along("Unsqueeze", site.input(0), [0]), [0], keepdims=0))

    if site.rank() == 0 and not is_idle:
        return Fault(facts.REDUCED_SCALAR, "reduces a vector of one element", over_a_new_axis)
    if is_idle:
        return Fault(facts.EMPTY_AXES, "reduces a new axis of size 1", over_a_new_axis)
    if site.optional(1) is not None and _has_no_axes(site):
        return Fault(facts.EMPTY_AXES, "leaves the empty list out", lambda: site.node.resize_inputs(1))
    return None


@rule(facts.FORM, *_FEWEST_AXES)
def _too_few_axes(site: Site) -> Fault | None:
    rank, least = site.rank(), _FEWEST_AXES[site.node.op_type]
    is_flattened = site.node.op_type.endswith("Softmax") and site.scene.opset < 13
    if rank is None or rank >= least or is_flattened:
        return None

    def mend() -> None:
        added = list(range(rank, least))
        attributes = {"axis": 0} if site.node.op_type in (*_ALONG_AN_AXIS, "LpNormalization") else {}
        result = site.again(site.along("Unsqueeze", site.input(0), added), *site.inputs[1:], **attributes)[0]
        site.replace(site.along("Squeeze", result, added))

    return Fault(facts.FORM, "adds axes of size 1 around it", mend, f"with {rank} axes")


@rule(facts.SCALAR_OPERAND, "Celu", "Mod", "PRelu")
def _scalar(site: Site) -> Fault | None:
    if not all(sizes_of(value) == [] and not is_integer(value) for value in site.inputs):
        return None
    return Fault(facts.SCALAR_OPERAND, _ADDS_AN_AXIS, lambda: _under_a_new_axis(site), "on scalars")


@rule(facts.LAST_OF_VECTOR, "ArgMax", "ArgMin")
def _last_of_vector(site: Site) -> Fault | None:
    if not site.attr("select_last_index") or site.rank() != 1:
        return None
    return Fault(facts.LAST_OF_VECTOR, _ADDS_AN_AXIS, lambda: _under_a_new_axis(site, axis=1))


def _under_a_new_axis(site: Site, **attributes: int) -> None:
    result = site.again(*(site.along("Unsqueeze", value, [0]) for value in site.inputs), **attributes)[0]
    site.replace(site.along("Squeeze", result, [0]))


@rule(facts.EARLY_AXIS, "ArgMax", "ArgMin", "TopK")
def _early_axis(site: Site) -> Fault | None:
    rank, is_top_k = site.rank() or 1, site.node.op_type == "TopK"
    axis = site.attr("axis", -1 if is_top_k else 0) % rank
    if axis >= rank - 4:
        return None

    def mend() -> None:
        swap = swapping(rank, axis, -1)
        attributes = {} if is_top_k else {"keepdims": 1}
        moved = site.op("Transpose", site.input(0), perm=swap)
        ranked = site.again(moved, *site.inputs[1:], axis=rank - 1, **attributes)
        results = [site.op("Transpose", value, perm=swap) for value in ranked]
        if not site.attr("keepdims", 1):
            results = [site.along("Squeeze", results[0], [axis])]
        site.replace(*results)

    return Fault(facts.EARLY_AXIS, "moves the axis to the end", mend)


@rule(facts.FORM, "MatMul")
def _vector_by_batch(site: Site) -> Fault | None:
    rank = site.rank(1) or 0
    if site.rank() != 1 or rank <= 2:
        return None

    def mend() -> None:
        result = site.again(site.along("Unsqueeze", site.input(0), [0]), site.input(1))[0]
        site.replace(site.along("Squeeze", result, [rank - 2]))

    return Fault(facts.FORM, "makes the vector a row", mend, "a vector times a batch")


@rule(facts.FORM, "Gemm")
def _gemm(site: Site) -> Fault | None:
    if site.rank() in (2, None):
        return None
    if site.attr("transA"):
        return Fault(facts.FORM, "use MatMul in the source model", detail=f"with {site.rank()} axes")

    def mend() -> None:
        a, b, *bias = site.inputs
        if site.attr("transB"):
            b = site.op("Transpose", b, perm=[1, 0])
        result = site.op("Mul", site.op("MatMul", a, b), site.const(site.attr("alpha", 1), a.dtype))
        for value in bias:
            result = site.op("Add", result, site.op("Mul", value, site.const(site.attr("beta", 1), a.dtype)))
        site.replace(result)

    return Fault(facts.FORM, "uses MatMul", mend, f"with {site.rank()} axes")


@rule(facts.TRILU_RANK, "Trilu")
def _trilu(site: Site) -> Fault | None:
    rank = site.rank() or 0
    if rank <= 3:
        return None

    def mend() -> None:
        shape = site.op("Shape", site.input(0))
        last = site.op("Gather", shape, site.const([rank - 2, rank - 1]))
        stack = site.op("Reshape", site.input(0), site.op("Concat", site.const([-1]), last, axis=0))
        site.replace(site.op("Reshape", site.again(stack, *site.inputs[1:])[0], shape))

    return Fault(facts.TRILU_RANK, "merges the leading axes around it", mend)


@rule(facts.FREE_SIZE, "Squeeze", "EyeLike", "Conv", "ConvTranspose")
def _free_size(site: Site) -> Fault | None:
    """Only where an input of the model leaves it free: TensorRT follows sizes further than ONNX's inference."""
    op, x = site.node.op_type, site.input(0)
    if x.shape is None or not site.scene.has_free_sizes:
        return None
    free = [axis for axis, size in enumerate(x.shape) if not isinstance(size, int)]
    if op == "Squeeze" and free and _has_no_axes(site):
        return Fault(facts.FREE_SIZE, _SQUEEZE_SIZES, detail="Squeeze without axes")
    if op == "EyeLike" and free:
        return Fault(facts.FREE_SIZE, NEEDS_SIZES, detail="EyeLike")
    if op.startswith("Conv") and 1 in free and x.is_graph_input():
        fact = facts.FREE_CHANNELS if op == "Conv" else facts.FREE_SIZE
        return Fault(fact, "give it with --shape", detail="the channels of a convolution")
    return None


@rule(facts.FREE_LENGTHS, "ReverseSequence")
def _free_lengths(site: Site) -> Fault | None:
    shape = site.input(0).shape
    if shape is None or not site.scene.has_free_sizes or sizes_of(site.input(1)) is not None:
        return None
    if isinstance(shape[site.attr("batch_axis", 1)], int):
        return None
    return Fault(facts.FREE_LENGTHS, "give it with --shape", detail="ReverseSequence's batch")
