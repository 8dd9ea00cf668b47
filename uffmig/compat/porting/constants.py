"""The value of an expression, where the sources alone settle it."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable
from typing import Any

from uffmig.compat.porting.code import Code
from uffmig.compat.porting.names import Names
from uffmig.compat.porting.sizes import DIMS

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(DIMS, lambda *sizes: sizes[0] if len(sizes) == 1 else sizes),
    **dict.fromkeys(("abspath", "realpath"), lambda same: same),
    "join": os.path.join,
    "dirname": os.path.dirname,
}
_METHODS: dict[str, Callable[..., Any]] = {
    "resolve": str,
    "absolute": str,
    "with_name": lambda path, name: os.path.join(os.path.dirname(path), name),  # noqa: PTH118, PTH120
}
_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": lambda left, right: operator.index(left) * operator.index(right),
    "/": os.path.join,
    "f": lambda *pieces: "".join(map(str, pieces)),
}
_LIST_EDITS = ("append", "extend", "insert", "pop", "remove")
_MOST_VALUES = 100


def constant(code: Code | None, names: Names) -> Any:
    """None if it is computed while the program runs, or if it may have several values."""
    return _constant(code, names, {}) if code else None


def loop_values(code: Code, names: Names) -> tuple[Any, ...]:
    """What a loop's variable takes in turn, if that is a list which nothing edits."""
    origins = [origin for origin in names.origins(code) if origin.form != "type"]
    if len(origins) != 1 or origins[0].form != "element":
        return ()
    items = origins[0].parts[0]
    edits = [each for each in items.source.codes if each.form == "member" and each.name in _LIST_EDITS]
    if any(edit.parts[0].text == items.text for edit in edits):
        return ()
    values = constant(items, names)
    return values if isinstance(values, tuple) else ()


def _constant(code: Code, names: Names, known: dict[Code, Any]) -> Any:
    values = set()
    for origin in names.origins(code):
        if origin.form == "type":
            continue
        if origin not in known and len(known) < _MOST_VALUES:
            known[origin] = None  # for a value that depends on itself
            known[origin] = _value(origin, names, known)
        values.add(known.get(origin))
    return values.pop() if len(values) == 1 else None


def _value(code: Code, names: Names, known: dict[Code, Any]) -> Any:
    def apply(function: Callable[..., Any], operands: list[Code]) -> Any:
        values = [_constant(operand, names, known) for operand in operands]
        try:
            return None if None in values else function(*values)
        except (TypeError, IndexError):
            return None

    match code.form:
        case "literal":
            return code.value
        case "name" if code.name == "__file__":
            return os.fspath(code.source.path)
        case "member" if code.name == "parent":
            return apply(os.path.dirname, code.parts)
        case "sequence":
            return apply(lambda *items: items, code.parts)
        case "index":
            return apply(_item, code.parts)
        case "operation" if code.name in _OPERATORS:
            return apply(_OPERATORS[code.name], code.parts)
        case "call" if not code.keywords:
            callee, *arguments = code.parts
            if callee.form == "member" and callee.name in _METHODS:
                return apply(_METHODS[callee.name], [*callee.parts, *arguments])
            if callee.name in _FUNCTIONS and (callee.name != "join" or callee.text.endswith("path.join")):
                return apply(_FUNCTIONS[callee.name], arguments)
    return None


def _item(items: Any, index: int) -> Any:
    return items[index] if isinstance(items, tuple) else None
