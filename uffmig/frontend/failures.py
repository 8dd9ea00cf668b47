"""Whose fault it is when the code for one node raises: the file's, or uffmig's own."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from uffmig.core.errors import describe_slip, is_type_slip, own_fault

# What TensorFlow's attributes and UFF's fields hold.
_INTEGERS = """
    axis batch_dim batch_dims begin_mask block_size depth_radius ellipsis_mask end_mask groups new_axis_mask num
    num_bits num_split number_groups seq_dim shrink_axis_mask window_size
"""
_NUMBERS = "alpha beta bias epsilon k variance_epsilon"
_TEXTS = "data_format equation func implicit_padding mode"
_TYPES = "dtype DstT SrcT Tindices Tout Tparams index_type indices_dtype out_idx out_type output_type params_dtype"
_LISTS = """
    axes dilation_rate dilations explicit_paddings inputs_orders kernel ksize ksizes permutation rates shape
    squeeze_dims strides
"""
_KINDS: dict[str, Any] = {
    **dict.fromkeys(_INTEGERS.split(), int),
    **dict.fromkeys(_NUMBERS.split(), int | float),
    **dict.fromkeys(_TEXTS.split(), str),
    **dict.fromkeys(_TYPES.split(), np.dtype),
    **dict.fromkeys(_LISTS.split(), list | tuple),
    "padding": str | list,
}


def explain_failure(error: Exception, attributes: Mapping[str, Any], *, is_plugin: bool) -> str:
    """The text of the node's blocker. A plugin's attributes are the user's own, and no table tells their kinds."""
    if is_plugin:
        return f"uffmig cannot use its attributes or inputs ({describe_slip(error)}). Check the map's values for it."
    for name, value in attributes.items():
        if value is not None and not _is_of_its_kind(name, value):
            return f"its attribute `{name}` is of the wrong kind. The file is damaged; copy it again."
    if is_type_slip(error):
        return own_fault(error)
    return (
        f"uffmig cannot use its attributes or inputs ({describe_slip(error)}). Check --shape. "
        "If the model is sound, this is a bug in uffmig."
    )


def _is_of_its_kind(name: str, value: Any) -> bool:
    if name not in _KINDS:
        return True
    if isinstance(value, list | tuple) and not all(isinstance(item, int | list) for item in value):
        return False
    return isinstance(value, _KINDS[name])
