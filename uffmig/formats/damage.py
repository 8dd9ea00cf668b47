"""What happened to a protobuf file that does not decode. Each answer completes the sentence "FILE ..."."""

from __future__ import annotations

import codecs
import re
from collections.abc import Collection

from uffmig.formats.wire import DELIMITED, fields

POWERSHELL_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # no binary model starts so
_IN_BINARY = "Copy it again in binary mode; in Git, mark it `binary` in .gitattributes."
_ENOUGH = 3  # occurrences, to rule out chance
_CRLF_EVERY = 200  # bytes: no model has the pair more often


def reencoding(content: bytes) -> str | None:
    """The marks that a tool leaves when it takes binary data for text."""
    if content.startswith(POWERSHELL_MARKS):
        return (
            "was rewritten as UTF-16 text, as PowerShell's `>` does, which cannot be undone. "
            "Download it again with `curl -o` or `-OutFile`."
        )
    if re.fullmatch(rb"(data:[\w/.+-]*;base64,)?[A-Za-z0-9+/]{60}[A-Za-z0-9+/=\r\n]*", content[:4096]):
        return "is base64 text. Decode it with `base64 -d`."
    if not content.isascii() and _is_utf8(content):
        if b"\xef\xbf\xbd" in content:
            return f"was saved as text: some of its bytes became UTF-8 replacement characters. {_IN_BINARY}"
        if content.count(b"\xc2") + content.count(b"\xc3") >= _ENOUGH:
            return f"was saved as text: its bytes were re-encoded as UTF-8. {_IN_BINARY}"
    if content.count(b"\r\n") == content.count(b"\n") >= _ENOUGH and re.search(rb"[\x00-\x08\x0e-\x1f]", content):
        return f"went through a text-mode transfer, which turned every LF byte into CRLF. {_IN_BINARY}"
    return None


def damage(content: bytes, what: str, numbers: Collection[int]) -> str:
    """`what` names the format, with its article, and `numbers` are its top-level fields."""
    found = reencoding(content)
    if found:
        return found
    # Dropped CRs leave no mark but their absence.
    lost_returns = ""
    if b"\r\n" not in content:
        lost_returns = " It holds no CRLF, so a text-mode transfer may have turned each to LF."
    declared = _declared_length(content, numbers)
    if declared:
        is_slight = declared - len(content) <= len(content) // _CRLF_EVERY
        advice = f"{lost_returns} {_IN_BINARY}" if is_slight and lost_returns else " Copy it again."
        return f"is {what} that was cut off: it declares at least {declared} bytes and has {len(content)}.{advice}"
    return f"is {what} that is damaged: its fields do not line up.{lost_returns} {_IN_BINARY}"


def _declared_length(content: bytes, numbers: Collection[int]) -> int | None:
    """Where the last field claims to end, if that is past the end and all that is there is in order."""
    top = list(fields(content))
    last = top[-1]
    if last.end <= len(content) or any(field.number not in numbers for field in top):
        return None
    if last.kind == DELIMITED and len(content) - last.start > 64:
        inner = fields(content, last.start, last.end)
        if not all(field.number and field.end <= last.end for field in inner):
            return None
    return last.end


def _is_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return True
