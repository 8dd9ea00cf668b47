"""One tree for Python and C++, with only the distinctions that porting needs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

Language = Literal["python", "cpp"]
Span = tuple[int, int]
Form = Literal[
    "name",  # in C++, `value` is what qualifies it
    "qualifier",  # the C++ class or enumeration `name`, before `::`
    "member",  # `name` of parts[0]; `value` is the dot or the arrow
    "call",  # of parts[0], with the other parts and `keywords`; `value` is the span between the parentheses
    "literal",  # `value`
    "sequence",  # of the parts
    "index",  # parts[0][parts[1]]
    "element",  # what a loop takes from parts[0]
    "operation",  # the operator `name` on one part or two
    "assignment",  # of parts[1] to parts[0]
    "type",  # `value` lists the names in it; `name` is "*" for a raw pointer
    "import",  # of the module or header `name`; `value` is the span of that name
    "function",  # `name`, with its parameters as parts; `value` has the names that it declares global
    "signature",  # of a C++ function that may throw; `name`, and `value` is where `noexcept` would go
    "return",  # of parts[0]
    "class",  # `name`, with its bases as parts
    "statement",
    "block",
    "branch",  # what is inside may not run; `value` is "loop" or "case" for those
    "goto",
    "macro",  # a body that is no code until it is expanded; `value` lists the nodes that it would give
    "broken",  # the parser could make nothing of it
    "other",
]


class ParseError(Exception):
    def __init__(self, line: int, reason: str) -> None:
        super().__init__(reason)
        self.line = line


@dataclass(eq=False, repr=False)
class Source:
    """`text` encodes to the file's own bytes. `codes` has every node, outer ones first."""

    path: Path
    language: Language
    text: str
    encoding: str
    indent: str = "    "
    codes: list[Code] = field(default_factory=list)
    comments: list[Span] = field(default_factory=list)
    definitions: list[tuple[Code, Code]] = field(default_factory=list)  # a name or a member, and what it is given

    @property
    def root(self) -> Code:
        return self.codes[0]

    @property
    def newline(self) -> str:
        return "\r\n" if self.text.partition("\n")[0].endswith("\r") else "\n"

    @cached_property
    def words(self) -> set[str]:
        return {code.name for code in self.codes}

    def add(self, span: Span, parent: Code | None, form: Form = "other") -> Code:
        code = Code(self, *span, parent, form)
        self.codes.append(code)
        if parent:
            parent.children.append(code)
        return code

    def line_start(self, offset: int) -> int:
        return self.text.rfind("\n", 0, offset) + 1

    def line_end(self, offset: int) -> int:
        """Just past the line's ending."""
        return self.text.find("\n", offset) + 1 or len(self.text)

    def readable(self, text: str) -> str:
        """C++ is held byte by byte, whatever its encoding."""
        if self.language == "cpp":
            return text.encode(self.encoding).decode("utf-8", "replace")
        return text


@dataclass(eq=False, repr=False)
class Code:
    source: Source
    start: int
    end: int
    parent: Code | None
    form: Form = "other"
    name: str = ""
    value: Any = None
    parts: list[Code] = field(default_factory=list)
    keywords: dict[str, Code] = field(default_factory=dict)
    children: list[Code] = field(default_factory=list)

    def become(self, form: Form, name: str = "", value: Any = None, *parts: Code) -> None:
        self.form, self.name, self.value, self.parts = form, name, value, list(parts)

    @property
    def span(self) -> Span:
        return self.start, self.end

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    def ancestors(self) -> Iterator[Code]:
        code = self.parent
        while code:
            yield code
            code = code.parent

    def descendants(self) -> Iterator[Code]:
        waiting = [self]
        while waiting:
            code = waiting.pop()
            yield code
            waiting += code.children

    def enclosing(self, *forms: Form) -> Code | None:
        return next((code for code in self.ancestors() if code.form in forms), None)

    def holds(self, other: Code) -> bool:
        return self.source is other.source and self.start <= other.start and other.end <= self.end

    @property
    def scope(self) -> Code:
        """The function around it, or the whole file."""
        return self.enclosing("function") or self.source.root

    @property
    def statement(self) -> Code:
        """What holds it and stands directly in a block."""
        return next((code for code in (self, *self.ancestors()) if code.parent and code.parent.form == "block"), self)

    @property
    def call(self) -> Code | None:
        """The call of this very name."""
        if self.parent and self.parent.form == "call" and self.parent.parts[0] is self:
            return self.parent
        return None

    @property
    def assignment(self) -> Code | None:
        """The assignment to this very name."""
        if self.parent and self.parent.form == "assignment" and self.parent.parts[0] is self:
            return self.parent
        return None

    @property
    def whole(self) -> Code:
        """The call or the assignment, or else the name alone."""
        return self.call or self.assignment or self

    @property
    def set_to(self) -> Code | None:
        """What this setter is called with, or this name is assigned."""
        if self.call:
            return self.call.argument(0)
        return self.assignment.parts[1] if self.assignment else None

    def argument(self, position: int, keyword: str = "") -> Code | None:
        if position + 1 < len(self.parts):
            return self.parts[position + 1]
        return self.keywords.get(keyword)
