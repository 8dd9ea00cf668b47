"""Restate a model in the opset that the target documents. ONNX's own converter lacks most steps down."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator

import onnx_ir as ir
from onnx import defs

from uffmig.transforms.later_opsets import restate
from uffmig.transforms.repair import facts
from uffmig.transforms.repair.rules.forms import slice_shape
from uffmig.transforms.repair.rules.operators import expansion_of
from uffmig.transforms.repair.shapes import infer_shapes
from uffmig.transforms.repair.sites import FLOAT, QDQ, Fault, Scene, Site, UnsoundModelError, swapping

OLDEST_WRITTEN = 11  # the rules write their nodes as this opset and later ones have them
# Attributes that say nothing about the types and values that an older opset can hold.
_IDLE = ("saturate", "round_mode")
_NEWER_VALUES = {"mode": {"wrap": 19}, "reduction": {"max": 18, "min": 18, "mean": 29}}
_REVIEWED = 22  # the tables here cover the changes up to this opset. After it, any change of an op's text counts
# Ops whose later texts, up to this opset, only clarify, or add types and attributes.
_SAME_MEANING = {
    **dict.fromkeys(("Cast", "Constant", "DequantizeLinear", "QuantizeLinear"), sys.maxsize),
    **dict.fromkeys(("GatherND", "MeanVarianceNormalization", "Mod", "Range", "ScatterElements", "ScatterND"), 29),
    **dict.fromkeys(("SpaceToDepth", "Transpose"), 29),
}
_OLDER_SAMPLING = {"linear": "bilinear", "cubic": "bicubic", "nearest": "nearest"}
_NEW_MEANING = {"GroupNormalization": 21, "RoiAlign": 16, "Dropout": 12}

Step = Callable[[], None]


class _NoOlderFormError(Exception):
    pass


def newer_opset(scene: Scene) -> Iterator[Fault]:
    """The parser checks no opset. It fails, or misreads in silence, where a node's form has changed."""
    known = facts.newest_schema(scene.target)
    if known is None or scene.opset <= known[0]:
        return
    opset = known[0]
    changed, stuck = [], []
    for site in _sites(scene):
        try:
            if _step(site, opset) and not _parser_keeps_up(site):
                changed.append(site.origin)
        except _NoOlderFormError:
            stuck.append(site)
    for site in stuck:
        old = _schema(site.node.op_type, opset)
        if old and _types_fit(site, old):
            changed.append(site.origin)
    fact = facts.opset_fact(scene.opset, blocks=bool(changed))
    detail = f"it may misread {', '.join(changed[:3])}" if changed else ""
    if len(changed) > 3:
        detail += " and more"
    if stuck:
        remedy = f"opset {opset} has no form of {stuck[0].origin} ({stuck[0].node.op_type}); export with that opset"
        yield Fault(fact, remedy, detail=detail)
    else:
        yield Fault(fact, f"restates the model in opset {opset}", lambda: _lower(scene, opset), detail)


def _sites(scene: Scene) -> list[Site]:
    return [Site(scene, node) for node in scene.graph.all_nodes() if not node.domain]


def _parser_keeps_up(site: Site) -> bool:
    """It splits evenly, and from 8.0 takes a sum's axes as an input. Whether it has an op is another rule's."""
    op = site.node.op_type
    if op == "Split" and site.attr("num_outputs") and site.rank() is not None:
        size = _split_size(site)
        return size is not None and size % site.attr("num_outputs") == 0
    is_reduction = op in ("ReduceSum", "ReduceLogSum") and site.optional(1) is not None
    return (is_reduction and not site.scene.target.is_before((8, 0))) or expansion_of(site) is not None


def _split_size(site: Site) -> int | None:
    """Of the axis that a Split cuts, if it is fixed."""
    shape = site.input(0).shape
    if shape is None:
        return None
    size = shape[site.attr("axis", 0)]
    return size if isinstance(size, int) else None


def _lower(scene: Scene, opset: int) -> None:
    for site in _sites(scene):
        expand = _needs_expansion(site, opset) and expansion_of(site)
        if expand:
            expand()
    infer_shapes(scene.model)
    try:
        steps = [(site, _step(site, opset)) for site in _sites(scene)]
    except _NoOlderFormError:  # the survey found none such, so an ill-typed node was rewritten
        raise UnsoundModelError(f"a node has types that opset {opset} does not allow together") from None
    scene.model.opset_imports[""] = opset
    for site, step in steps:
        if step:
            step()
        old = _schema(site.node.op_type, opset)
        if old:
            site.forget(*site.node.attributes.keys() - old.attributes.keys())
            site.node.resize_inputs(min(len(site.node.inputs), old.max_input))
    for node in scene.graph.all_nodes():
        node.version = None


@functools.cache
def _schema(op: str, opset: int) -> defs.OpSchema | None:
    return defs.get_schema(op, opset) if defs.has(op, opset, "") else None


def _needs_expansion(site: Site, opset: int) -> bool:
    new, old = _schema(site.node.op_type, site.scene.opset), _schema(site.node.op_type, opset)
    return new is not None and new.since_version > opset and (old is None or not _types_fit(site, old))


def _types_fit(site: Site, old: defs.OpSchema) -> bool:
    for formals, values in ((old.inputs, site.node.inputs), (old.outputs, site.node.outputs)):
        for formal, value in zip(formals, values, strict=False):
            if value is not None and value.dtype and f"tensor({value.dtype.name.lower()})" not in formal.types:
                return False
    return True


def _step(site: Site, opset: int) -> Step | None:
    """What restates the node. None if it only sheds attributes that are at their defaults."""
    op = site.node.op_type
    new, old = _schema(op, site.scene.opset), _schema(op, opset)
    if new is None or new.since_version <= opset:
        return None
    if old is None or not _types_fit(site, old) or len(site.node.inputs) < old.min_input:
        expand = expansion_of(site)
        if expand and (op != "CastLike" or _types_fit(site, defs.get_schema("Cast", opset))):  # which it becomes
            return expand
        raise _NoOlderFormError
    reviewed = _schema(op, min(site.scene.opset, _REVIEWED)) or old
    if new.since_version > _SAME_MEANING.get(op, 0) and _text(new) != _text(reviewed) and not _is_plain_gemm(site):
        raise _NoOlderFormError
    # Since then, a pool drops a window that starts in the padding.
    if site.attr("ceil_mode") and opset < _REVIEWED <= new.since_version:
        raise _NoOlderFormError
    step, handled = _special_step(site, old, opset)
    for name, attr in site.node.attributes.items():
        has_new_value = isinstance(attr.value, str) and _NEWER_VALUES.get(name, {}).get(attr.value, 0) > opset
        is_new = name not in old.attributes and name not in (*handled, *_IDLE)
        if has_new_value or (is_new and not _is_default(attr, new)):
            raise _NoOlderFormError
    has_new_input = any(site.node.inputs[2 if _list_attribute(old) else old.max_input :])
    if has_new_input or opset < _NEW_MEANING.get(op, 0) <= site.scene.opset:
        raise _NoOlderFormError
    return step


def _text(schema: defs.OpSchema) -> list[str]:
    shared = {name: entry for name, entry in schema.attributes.items() if name not in _IDLE}
    return [schema.doc or "", *(entry.description for _, entry in sorted(shared.items()))]


def _is_plain_gemm(site: Site) -> bool:
    return site.node.op_type == "Gemm" and site.rank() == 2


def _is_default(attr: ir.Attr, schema: defs.OpSchema) -> bool:
    if attr.name not in schema.attributes:
        return False
    default = schema.attributes[attr.name].default_value
    return bool(default.type) and ir.serde.deserialize_attribute(default).value == attr.value


def _list_attribute(old: defs.OpSchema) -> str | None:
    """The attribute that later became the second input."""
    name = "split" if old.name == "Split" else "axes"
    return name if name in old.attributes and old.max_input == 1 else None


def _special_step(site: Site, old: defs.OpSchema, opset: int) -> tuple[Step | None, tuple[str, ...]]:
    """The step, and the attributes that it takes care of."""
    node, op, name = site.node, site.node.op_type, _list_attribute(old)
    if op == "Constant" and not node.attributes.keys() <= old.attributes.keys():
        tensor = ir.convenience.get_const_tensor(node.outputs[0])
        return lambda: site.replace(site.op("Constant", value=tensor)), tuple(node.attributes)
    if name and site.optional(1) is not None:
        values = site.known(1)
        if values is None or (not values.size and site.attr("noop_with_empty_axes")):
            raise _NoOlderFormError
        listed = {name: ir.AttrInt64s(name, values.ravel().tolist())} if values.size else {}
        return lambda: node.attributes.update(listed), ("noop_with_empty_axes",)
    if op == "Split" and site.attr("num_outputs"):
        return _uneven_split(site, old), ("num_outputs",)
    if op in ("Softmax", "LogSoftmax", "Hardmax") and opset < 13:
        return _last_axis(site), ()
    if op == "Resize" and opset < 13 and None in (site.optional(1), site.optional(2)):
        return lambda: _fill_resize(site), ()
    if op == "Shape" and opset < 15 and (site.attr("start") or site.attr("end") is not None):
        return lambda: slice_shape(site), ("start", "end")
    if op == "GridSample" and opset < 20 <= site.scene.opset:  # the parser takes the new name "linear" as nearest
        if site.rank() != 4:
            raise _NoOlderFormError
        mode = _OLDER_SAMPLING[site.attr("mode", "linear")]
        if site.attr("mode", mode) != mode:
            return lambda: site.set_attr("mode", mode), ()
    if op.endswith("Pool") and set(site.attr("dilations", ())) == {1}:
        return None, ("dilations",)
    if op == "Reshape":  # a computed size of 0 would mean an empty tensor
        shape = site.known(1)
        if shape is None or shape.all():
            return None, ("allowzero",)
    scale = site.known(1) if op in QDQ else None
    if scale is not None and scale.size == 1:
        return None, ("axis",)
    return None, ()


def _uneven_split(site: Site, old: defs.OpSchema) -> Step:
    size, count = _split_size(site), site.attr("num_outputs")
    if size is None:
        raise _NoOlderFormError
    part = -(-size // count)
    sizes = [part] * (count - 1) + [size - part * (count - 1)]

    def step() -> None:
        if "split" in old.attributes:
            site.set_attr("split", sizes)
        else:
            site.set_input(1, site.const(sizes))

    return step


def _last_axis(site: Site) -> Step:
    """Before opset 13 these ops took all axes from `axis` on as one."""
    rank = site.rank()
    if rank is None:
        raise _NoOlderFormError
    last, axis = rank - 1, site.attr("axis", -1) % max(rank, 1)

    def step() -> None:
        if axis == last:
            site.set_attr("axis", last)
        else:
            swap = swapping(rank, axis, last) if rank else []
            moved = site.again(site.op("Transpose", site.input(0), perm=swap), axis=last)[0]
            site.replace(site.op("Transpose", moved, perm=swap))

    return step


def _fill_resize(site: Site) -> None:
    for at in (1, 2):
        if site.optional(at) is None:
            site.set_input(at, site.const([], FLOAT))


def raise_opset(scene: Scene) -> Fault | None:
    """Bring an older model to the opset that the rules write. None if ONNX's converter cannot."""
    before = scene.opset
    try:
        restate(scene.model, OLDEST_WRITTEN)
    except (ValueError, ir.serde.SerdeError):
        return None
    return Fault(facts.OLD_OPSET, f"restates the model in opset {OLDEST_WRITTEN}", detail=f"it has {before}")
