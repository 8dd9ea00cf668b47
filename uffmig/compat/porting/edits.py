"""Changes to a source's text, and the patch that makes them. All that no edit covers stays byte for byte."""

from __future__ import annotations

import difflib
import io
import os
from dataclasses import dataclass
from pathlib import Path

from uffmig.compat.porting.code import Code, Source, Span

Piece = str | Span  # new text, or some of the old with the edits inside it
_NO_NEWLINE = b"\n\\ No newline at end of file\n"


@dataclass(frozen=True)
class Edit:
    span: Span
    pieces: tuple[Piece, ...] = ()

    def discards(self, span: Span) -> bool:
        kept = (piece for piece in self.pieces if not isinstance(piece, str))
        return _is_inside(span, self.span) and not any(_is_inside(span, piece) for piece in kept)


class Edits:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._edits: list[Edit] = []
        self._removed: set[Code] = set()

    def __bool__(self) -> bool:
        return bool(self._edits)

    def discards(self, code: Code) -> bool:
        return any(edit.discards(code.span) for edit in self._edits)

    def insert(self, offset: int, text: str) -> None:
        self._edits.append(Edit((offset, offset), (text.replace("\n", self._source.newline),)))

    def insert_line(self, before: Code, line: str) -> None:
        start = self._source.line_start(before.start)
        head = self._source.text[start : before.start]
        self.insert(start, f"{head.removesuffix(head.lstrip())}{line}\n")

    def replace(self, code: Code, *pieces: Piece, span: Span | None = None) -> None:
        """A comment that would go with the old text moves above the statement."""
        edit = Edit(span or code.span, pieces)
        for start, end in filter(edit.discards, self._source.comments):
            self.insert_line(code.statement, self._source.text[start:end].replace("\r\n", "\n"))
        self._edits.append(edit)

    def remove(self, statement: Code) -> None:
        """With its lines, if it has them to itself and its block can do without it."""
        source, block = self._source, statement.parent
        self._removed.add(statement)
        start, end = source.line_start(statement.start), source.line_end(statement.end)
        before, after = source.text[start : statement.start], source.text[statement.end : end]
        rest = (end - len(after.lstrip()), end - len(after) + len(after.rstrip()))
        is_python = source.language == "python"
        if block is None or (block.form != "block" and not source.text.startswith("#", block.start)):
            self.replace(statement, "{}")
        elif is_python and (before.strip() or self._removed.issuperset(block.children)):
            self.replace(statement, "pass")
        elif not (before + after).strip():
            self.replace(statement, span=(start, end))
        elif rest in source.comments or not is_python:
            self.replace(statement, span=(statement.start, rest[0] if after.strip() else statement.end))
        else:
            self.replace(statement, "pass")

    def text(self, span: Span) -> str:
        """The text of a span, with every edit inside it."""
        return self._applied(span, sorted(self._edits, key=lambda e: (e.span[0], e.span[0] < e.span[1], -e.span[1])))

    def _applied(self, span: Span, edits: list[Edit]) -> str:
        parts, position = [], span[0]
        for index, edit in enumerate(edits):
            if _is_inside(edit.span, (position, span[1])):
                parts.append(self._source.text[position : edit.span[0]])
                for piece in edit.pieces:
                    parts.append(piece if isinstance(piece, str) else self._applied(piece, edits[index + 1 :]))
                position = edit.span[1]
        return "".join([*parts, self._source.text[position : span[1]]])

    def diff(self, name: Path) -> bytes:
        """In the file's own encoding and line endings, as `git apply` and `patch --binary` take it."""
        source = self._source
        texts = (source.text, self.text(source.root.span))
        old, new = (io.BytesIO(text.encode(source.encoding)).readlines() for text in texts)
        label = os.fsencode(name.as_posix())
        if b" " in label:
            label += b"\t"  # or `patch` ends the name at the space
        lines = difflib.diff_bytes(difflib.unified_diff, old, new, b"a/" + label, b"b/" + label)
        return b"".join(line if line.endswith(b"\n") else line + _NO_NEWLINE for line in lines)


def _is_inside(inner: Span, outer: Span) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]
