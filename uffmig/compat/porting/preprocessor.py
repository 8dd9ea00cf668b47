"""C++ of the same length, which the grammar reads better: without extensions, and as one TensorRT compiles it."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator

import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

from uffmig.core.targets import Version

_LANGUAGE = Language(tree_sitter_cpp.language())
_QUALIFIERS = (b"__global__", b"__device__", b"__host__", b"__shared__", b"__constant__", b"__forceinline__")
_WORDS = ("identifier", "type_identifier", "field_identifier")
_MACROS = (b"NV_TENSORRT_MAJOR", b"NV_TENSORRT_MINOR")
_OPERATORS: dict[str, Callable[[int, int], int]] = {
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne},
    **{"+": operator.add, "*": operator.mul, "&&": lambda a, b: a and b, "||": lambda a, b: a or b},
}


def parse(content: bytes) -> Node:
    return Parser(_LANGUAGE).parse(content).root_node


def without_extensions(content: bytes) -> bytes:
    """A kernel's launch becomes a call."""
    for qualifier in _QUALIFIERS:
        content = content.replace(qualifier, b" " * len(qualifier))
    if b"NOEXCEPT" in content:
        content = _without_noexcept_macros(content)
    result, *rest = content.split(b"<<<")
    for piece in rest:
        if b">>>" in piece:
            result += b"(  " + piece.replace(b">>>", b"  )", 1)
        else:
            result += b"<<<" + piece
    return result


def _without_noexcept_macros(content: bytes) -> bytes:
    """By these, one source serves TensorRT 7 and 8."""
    blanked = bytearray(content)
    for before, token in itertools.pairwise(_tokens(parse(content))):
        if before.text in (b")", b"const") and token.type in _WORDS and (token.text or b"").endswith(b"NOEXCEPT"):
            blanked[token.start_byte : token.end_byte] = b" " * (token.end_byte - token.start_byte)
    return bytes(blanked)


def _tokens(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        pending += reversed(node.children)
        if not node.children and not node.is_missing:
            yield node


def for_version(content: bytes, version: Version | None) -> bytes:
    """Of each `#if` that the version settles, only the branch taken is left. Such tests often split a statement."""
    macros = dict(zip(_MACROS, version or (), strict=False))
    lines = content.split(b"\n")
    chains: list[dict[int, int | None]] = []  # of each open `#if`: the lines of its branches, and whether each is taken
    for number, line in enumerate(list(lines)):
        if not line.lstrip().startswith(b"#"):
            continue
        directive = line.lstrip()[1:].lstrip()
        if directive.startswith(b"if"):
            chains.append({number: _test(directive.removeprefix(b"if"), macros)})
        elif chains and directive.startswith(b"elif"):
            chains[-1][number] = _test(directive.removeprefix(b"elif"), macros)
        elif chains and directive.startswith(b"else"):
            chains[-1][number] = True
        elif chains and directive.startswith(b"endif"):
            for blank in _left_out(chains.pop(), number):
                lines[blank] = b" " * len(lines[blank])
    return b"\n".join(lines)


def _left_out(is_taken: dict[int, int | None], last: int) -> list[int]:
    lines = range(min(is_taken), last + 1)
    for first, end in itertools.pairwise([*is_taken, last]):
        if is_taken[first] is None:
            return []
        if is_taken[first]:
            return [number for number in lines if not first < number < end]
    return list(lines)


def _test(condition: bytes, macros: dict[bytes, int]) -> int | None:
    root = parse(b"#if" + condition + b"\n#endif\n")
    if root.has_error:
        return None
    return _number(root.children[0].child_by_field_name("condition"), macros)


def _number(node: Node | None, macros: dict[bytes, int]) -> int | None:
    if node is None or node.text is None:
        return None
    if node.type == "parenthesized_expression":
        return _number(node.named_children[0], macros)
    if node.type == "binary_expression":
        left, right = (_number(node.child_by_field_name(side), macros) for side in ("left", "right"))
        function = _OPERATORS.get(next(child.type for child in node.children if not child.is_named))
        if left is None or right is None or function is None:
            return None
        return function(left, right)
    return int(node.text) if node.text.isdigit() else macros.get(node.text)
