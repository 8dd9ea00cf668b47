"""Text files that people edit, and text that is shown to them."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from uffmig.core.errors import InputError
from uffmig.core.files import atomic, read_text_bytes
from uffmig.core.findings import visible

_ODDITIES = {
    "\N{NO-BREAK SPACE}": "It holds no-break spaces, as text from a web page does. Replace them with plain ones.",
    r"(?m)^```": "Remove the ``` lines around it.",
    r"\r(?!\n)": "Its lines end in CR alone. Save it with LF or CRLF.",
}


def decoded(content: bytes, errors: str = "replace") -> str:
    """UTF-8, 16 or 32, with or without a BOM."""
    return content.decode(json.detect_encoding(content), errors)


def read_text(path: Path) -> str:
    """Bytes that are no UTF-8, as in a Latin-1 comment, survive `write_text`."""
    try:
        return decoded(read_text_bytes(path), "surrogateescape")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not a text file. Save it as UTF-8.") from error


def oddity(text: str) -> str:
    """A sentence on what a parser's own message would not make plain, or nothing."""
    return next((f" {advice}" for pattern, advice in _ODDITIES.items() if re.search(pattern, text)), "")


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(text.encode("utf-8", "surrogateescape"))


def printable(text: str) -> str:
    """With a mark for each byte that was no UTF-8."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "replace")


def shell_word(text: str) -> str:
    """Quoted so that a shell takes it as one word, on one line."""
    if visible(text) == text:
        return shlex.quote(text)
    content = text.encode("utf-8", "surrogateescape")
    return "$'" + "".join(chr(byte) if bytes([byte]).isalnum() else f"\\x{byte:02x}" for byte in content) + "'"


def shell_line(words: Iterable[str]) -> str:
    return " ".join(map(shell_word, words))
