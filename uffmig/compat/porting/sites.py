"""One mention in one file, and the means to put something else in its place."""

from __future__ import annotations

import string
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from uffmig.compat.porting.code import Code, Source, Span
from uffmig.compat.porting.edits import Edits, Piece
from uffmig.compat.porting.facts import Fact
from uffmig.compat.porting.helpers import called_in
from uffmig.compat.porting.kinds import MODULES
from uffmig.compat.porting.uses import Application, Mention
from uffmig.core.targets import Version

if TYPE_CHECKING:
    from uffmig.compat.porting.builds import Build

_KEYWORDS = (("index", "name", "binding"), ("shape",))
_GIVES = {"get_binding_index": "index", "len": "index", "get_binding_name": "name"}


class NeedsPersonError(Exception):
    """The change is not mechanical. The message says why, or is empty if the fact's advice says it all."""


class UnaffectedError(Exception):
    """This use of the name still works."""


@dataclass
class File:
    """A source while it is ported."""

    source: Source
    application: Application
    version: Version
    helpers: set[str] = field(default_factory=set)
    builds: dict[Code, Build] = field(default_factory=dict)
    names_module: bool = False  # whether an edit does

    @cached_property
    def edits(self) -> Edits:
        return Edits(self.source)

    @cached_property
    def imported_as(self) -> str | None:
        return self._imports.get(self.source.root)

    @cached_property
    def _imports(self) -> dict[Code, str]:
        """The name for TensorRT's module in each scope that imports it."""
        imports = [(name, value) for name, value in self.source.definitions if value.form == "import"]
        return {name.scope: name.name for name, value in reversed(imports) if value.name in MODULES}

    def module_at(self, code: Code) -> str:
        """Where a function imports TensorRT, the rest of the file must go on working without it."""
        if code.scope in self._imports:
            return self._imports[code.scope]
        self.names_module = True
        return self.module

    @property
    def module(self) -> str:
        """The file's name for TensorRT's module, or the one that the patch gives it."""
        return self.imported_as or self.fresh("trt")

    def fresh(self, name: str) -> str:
        while name in self.source.words:
            name += "_"
        return name

    def mentions(self, *rules: str) -> list[Mention]:
        return [mention for mention in self.application.mentions[self.source] if mention.fact.rule in rules]


@dataclass
class Site:
    file: File
    code: Code
    fact: Fact
    changed: Span | None = None  # what the replacement stands for; None if it was removed
    remark: str = ""  # what is left to do after the patch
    obstacle: str | None = None  # None if it is patched

    @property
    def is_python(self) -> bool:
        return self.file.source.language == "python"

    @property
    def whole(self) -> Code:
        return self.code.whole

    @property
    def receiver(self) -> Code:
        return self.code.parts[0]

    @property
    def own_statement(self) -> Code:
        """The statement that consists of this alone."""
        if self.whole.parent is None or self.whole.parent.form != "statement":
            raise NeedsPersonError("Its result is used")
        return self.whole.parent

    def spelled(self, python: str, cpp: str) -> str:
        return python if self.is_python else cpp

    def put(self, template: str, code: Code | None = None, **fields: Code | str) -> None:
        """Replace the whole use, or `code`, by a filled template."""
        file, code = self.file, code or self.whole
        pieces = self.fill(template, **fields)
        file.edits.replace(code, *pieces)
        file.helpers |= called_in("".join(piece for piece in pieces if isinstance(piece, str)), file.source.language)
        self.changed = code.span

    def put_within(self, span: Span, text: str = "") -> None:
        self.file.edits.replace(self.code, text, span=span)
        self.changed = self.whole.span

    def drop_last_argument(self) -> None:
        self.put_within((self.whole.parts[-2].end, self.whole.end - 1))

    def remove(self) -> None:
        self.file.edits.remove(self.own_statement)

    def fill(self, template: str, **fields: Code | str) -> list[Piece]:
        """Besides `fields`, a template may hold these.

        {self}: the object. {to}: it, with its dot or arrow. {ref}: a C++ reference to it. {0}, {1}: an argument.
        {more}: all arguments as written, after a comma. {name}: the name of the binding that the first argument
        stands for. {trt}: the module.
        """
        pieces: list[Piece] = []
        for literal, name, _, _ in string.Formatter().parse(template):
            pieces.append(literal)
            if name in fields:
                given = fields[name]
                pieces.append(given if isinstance(given, str) else given.span)
            elif name:
                pieces += self._field(name)
        return pieces

    def _field(self, name: str) -> list[Piece]:
        match name:
            case "self":
                return [self.receiver.span]
            case "to":
                return [self.receiver.span, self.code.value]
            case "ref":
                return ["*" if self.code.value == "->" else "", self.receiver.span]
            case "trt":
                return [self.file.module_at(self.code)]
            case "more" if self.code.call:
                start, end = self.code.call.value
                return ["," if self.file.source.text[start] in "\r\n" else ", ", (start, end)]
            case "name":
                return self._tensor_name()
            case "0" | "1":
                return [self._argument(int(name)).span]
        raise NeedsPersonError("It is not used in the usual way")

    def _argument(self, position: int) -> Code:
        if self.code.form in ("call", "index"):
            return self.code.parts[1]
        return self.given(position, *_KEYWORDS[position])

    def given(self, position: int, *keywords: str) -> Code:
        """An argument of the call."""
        for keyword in keywords:
            found = self.code.call and self.code.call.argument(position, keyword)
            if found:
                return found
        raise NeedsPersonError("Its arguments are not written out")

    def ways_to_bind(self) -> set[str]:
        """What the first argument may be: `name`, `index` or `either`."""
        return set(map(self._way_to_bind, self.file.application.names.origins(self._argument(0))))

    def _tensor_name(self) -> list[Piece]:
        kinds = self.ways_to_bind()
        if self.is_python and kinds == {"name"}:
            return self.fill("{0}")
        if any(inner.form == "call" and len(inner.parts) > 1 for inner in self.receiver.descendants()):
            raise NeedsPersonError(f"`{self.receiver.text}` would be called twice")
        engine = self.spelled("{self}", "{to}")
        if self.fact.owner == "context":
            engine += self.spelled(".engine", "getEngine().")
        if not self.is_python:
            return self.fill(engine + "getIOTensorName({0})")
        if kinds == {"index"}:
            return self.fill(engine + ".get_tensor_name({0})")
        return self.fill(f"_trt_tensor_name({engine}, {{0}})")

    def _way_to_bind(self, origin: Code) -> str:
        """Python took a binding's name or its index."""
        if origin.form == "literal":
            return "name" if isinstance(origin.value, str) else "index"
        if origin.form == "element":
            items = origin.parts[0]
            if self.file.application.kinds.of(items) == "engine":
                return "name"
            if items.form == "call" and items.parts[0].name == "range":
                return "index"
        if origin.form == "call":
            return _GIVES.get(origin.parts[0].name, "either")
        return "either"
