"""What one command has read and registered. It ends with the command, so nothing reaches the next one."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar, cast

_Made = TypeVar("_Made")
_current: ContextVar[dict[Hashable, Any] | None] = ContextVar("workspace", default=None)


@contextlib.contextmanager
def workspace() -> Iterator[None]:
    """Around each public function. One that another calls shares the caller's."""
    if in_workspace():
        yield
        return
    token = _current.set({})
    try:
        yield
    finally:
        _current.reset(token)


def in_workspace() -> bool:
    return _current.get() is not None


def once(key: Hashable, make: Callable[[], _Made]) -> _Made:
    """What `make` gave the first time that this command asked for `key`. Outside a command, nothing is kept."""
    kept = _current.get()
    if kept is None:
        return make()
    if key not in kept:
        kept[key] = make()
    return cast(_Made, kept[key])
