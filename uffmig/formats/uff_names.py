"""The names that carry a multi-output node through a UFF file. Files written with them stay readable."""

from __future__ import annotations

INDEX_ATTR = "output_index"  # on a node that computes one of its op's outputs
PLANAR = "/planar"  # ends the name of a pool of one element, which only settles how an image lies
_RENAMED = "/ports"


def port_node(name: str, number: int) -> str:
    """The slice, or the copy of the plugin, that stands for one output."""
    return f"{name}/output_{number}"


def renamed(name: str) -> str:
    """For a node whose outputs `name_1`, `name_2` would take the names of other nodes."""
    return name + _RENAMED


def source_names(name: str, index: int | None) -> list[str]:
    """What a written node may be called in the graph that it came from."""
    if index is not None:
        return [name.removesuffix(port_node("", index))]
    return [name, name.removesuffix(_RENAMED)]
