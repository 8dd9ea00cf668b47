"""The rule for every op: an attribute that its handler did not read is refused, unless it changes no result."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from typing import Any

import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.core.stock import STOCK_PLUGINS
from uffmig.formats.uff_names import INDEX_ATTR
from uffmig.frontend.graph import spec_of

# The inputs themselves tell these.
_OF_THE_INPUTS = """
    dtype element_dtype element_shape Index index_type N num_elements num_split shape shape_type SrcT T Ta Taxis Tb
    Tblock_shape Tcrops Tdim TI Tidx Tindex Tindices Tk Tlen Tmultiples Tpaddings Tparams Tperm Tshape Tshift U
    T_threshold
"""
# These choose a kernel, serve training or logging, or say what to do about inputs that are wrong.
_OF_NO_EFFECT = """
    bad_indices_policy clear_after_read exponential_avg_factor first_n grad_a grad_b grad_x grad_y
    identical_element_shapes incompatible_shape_error message sorted summarize tensor_array_name use_cudnn_on_gpu
    use_locking validate_indices validate_shape
"""
_HARMLESS = frozenset([*_OF_THE_INPUTS.split(), *_OF_NO_EFFECT.split(), INDEX_ATTR])
# With these values an op computes what it did before it had the attribute.
_NEUTRAL: dict[str, Any] = {"explicit_paddings": [], "half_pixel_centers": False, "Truncate": False}
_CHOICES = {"padding": ("SAME", "VALID", "EXPLICIT"), "mode": ("REFLECT", "SYMMETRIC")}


@contextlib.contextmanager
def every_attribute_read(node: ir.Node, unneeded: Collection[str] = ()) -> Iterator[None]:
    """Around a handler. A plugin's fields are exempt, since plugins passed over those that they did not know."""
    spec = spec_of(node)
    spec.read_attrs = ()
    yield
    if spec.plugin or spec.op in STOCK_PLUGINS:
        return
    for name in sorted((spec.attrs.keys() & spec.stored_attrs.keys()) - _HARMLESS):
        value = spec.attrs[name]
        if name in spec.read_attrs:
            is_understood = name not in _CHOICES or value in _CHOICES[name]
        else:
            is_understood = name in unneeded or (name in _NEUTRAL and repr(value) == repr(_NEUTRAL[name]))
        if not is_understood:
            raise NodeError(
                f"uffmig does not understand {spec.op} with the attribute {name} = {value!s:.60}, which may change "
                "its result. Export the graph without it, or end the graph before this node with -O."
            )
