"""The C++ that took the sizes in a `Dims` for ints. From TensorRT 10 on they have 64 bits."""

from __future__ import annotations

import re

from uffmig.compat.porting.code import Code
from uffmig.compat.porting.names import Names

_ARITHMETIC = ("+", "-", "*", "/", "%", "()")
_TAKE_ONE_TYPE = ("min", "max", "clamp")
_TAKE_ANY_ARRAY = ("accumulate", "all_of", "any_of", "begin", "copy", "copy_n", "end", "equal", "fill", "fill_n")
_MAKERS = ("getDimensions", "getBindingDimensions", "getProfileDimensions", "getTensorShape", "itemShape")
DIMS = ("Dims", "Dims2", "Dims3", "Dims4", "DimsHW", "DimsCHW", "DimsNCHW")
_CONVERSION = re.compile(r"%[-+ #\d.]*(\w)")  # of printf, whose `%ld` is wide enough


def is_dims(code: Code, names: Names) -> bool:
    while code.form == "index":  # as in a plugin's `inputs[0]`
        code = code.parts[0]
    for step, _ in names.trail(code):
        if step.form == "type" and any(name in DIMS for name in step.value):
            return True
        if step.form == "call" and step.parts[0].name in (*_MAKERS, *DIMS):
            return True
    return False


def size_read_by(member: Code) -> Code | None:
    """The whole of `dims.d[0]` or `dims.h()`. None for the array itself."""
    parent = member.parent
    if parent and parent.form in ("index", "call") and parent.parts[0] is member:
        return parent
    return None


def is_broken(member: Code, names: Names) -> bool:
    size = size_read_by(member)
    if member.name == "type":
        return size is not None and size.form == "index" and is_dims(member.parts[0], names)
    if size is None:
        return member.name == "d" and _is_passed_as_ints(member)
    if is_pointed_to(size):
        return _is_passed_as_ints(size.parent or size)
    return needs_int(size, names)


def is_pointed_to(size: Code) -> bool:
    return size.parent is not None and size.parent.name == "&" and len(size.parent.parts) == 1


def needs_int(size: Code, names: Names) -> bool:
    """Where a wider type does not compile, or is misread."""
    while size.parent and size.parent.form == "operation" and size.parent.name in _ARITHMETIC:
        size = size.parent
    items = size.parent
    if items is None or items.form != "sequence" or items.parent is None:
        return False
    if items.text.startswith("{"):
        return _narrows(items)
    if items.parent.form != "call":
        return False
    callee = items.parent.parts[0]
    if callee.name in _TAKE_ONE_TYPE:
        return not callee.text.endswith(">") and not _mentions_wide_type(items, names)
    return _is_printed_as_int(items.parts, size)


def _narrows(braces: Code) -> bool:
    """A Dims takes wide sizes itself."""
    holder = next(code for code in braces.ancestors() if code.form != "sequence")
    around = list(holder.children)
    if holder.parent and holder.parent.form != "block":  # a declaration's type stands before its declarator
        around += holder.parent.children
    return not any(code.name in DIMS or "int64_t" in code.text for code in around if code.end <= braces.start)


def _mentions_wide_type(arguments: Code, names: Names) -> bool:
    """Then the call was written for the new sizes."""
    types = [given for code in arguments.descendants() for given in names.given(code) if given.form == "type"]
    return any("int64_t" in code.text or "long" in code.text.split() for code in (arguments, *types))


def _is_printed_as_int(arguments: list[Code], size: Code) -> bool:
    for position, argument in enumerate(arguments[: arguments.index(size)]):
        if '"' in argument.text and "%" in argument.text and "PRI" not in argument.text:
            conversions = _CONVERSION.findall(argument.text.replace("%%", ""))
            letters = dict(zip(arguments[position + 1 :], conversions, strict=False))
            return letters.get(size) in ("d", "i", "u", "x")
    return False


def _is_passed_as_ints(pointer: Code) -> bool:
    parent = pointer.parent
    if parent is None or parent.parent is None:
        return False
    if parent.form == "sequence" and parent.parent.form == "call":
        return parent.parent.parts[0].name not in _TAKE_ANY_ARRAY
    is_declared_int = any(code.text in ("int", "int32_t") for code in parent.parent.children)
    return is_declared_int and parent.text.startswith("*")
