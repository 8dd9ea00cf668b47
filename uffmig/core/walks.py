"""Walks over any graph. None recurses, since a model can be deeper than Python's stack."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def reach(starts: Iterable[Item], neighbours: Callable[[Item], Iterable[Item]]) -> set[Item]:
    """The starts, and all that steps to neighbours lead to."""
    pending = list(starts)
    found = set(pending)
    while pending:
        fresh = set(neighbours(pending.pop())) - found
        found |= fresh
        pending += fresh
    return found


def inputs_first(ends: Sequence[Item], inputs: Callable[[Item], Sequence[Item]]) -> list[Item]:
    """Depth first, each after its inputs. Unlike graphlib, this keeps the order given, and cuts a loop open."""
    done: dict[Item, None] = {}
    entered = set()
    stack = list(reversed(ends))
    while stack:
        item = stack.pop()
        if item in entered:
            done[item] = None
        else:
            entered.add(item)
            stack.append(item)
            stack += [each for each in reversed(inputs(item)) if each not in entered]
    return list(done)
