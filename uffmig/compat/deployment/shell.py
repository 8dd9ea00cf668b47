"""Split what a user pastes, from a shell script, a batch file or a log, into commands. Nothing is executed."""

from __future__ import annotations

import itertools
import re
import shlex

from uffmig.core.errors import InputError

_LOG_HEADER = re.compile(r"(?m)^.*&&&& (?:RUNNING|PASSED|FAILED) [^#\n]*#")
_ROOT_PROMPT = re.compile(r"\A# (?=(?:.*\\[ \t]*\n)*.*\Z)")  # only before a command that stands alone
_COMMENT = re.compile(r"""(?im)(?P<quoted>\\.|'[^']*'|"[^"]*")|(?P<line>^[ \t]*(?:#|::|@?rem\b).*)|(?<!\S)#.*""")
_CONTINUATION = re.compile(r"[\\^`][ \t]*\n(?:;\n)*")
_LINE_END = re.compile(r"\n(?!-)")  # a line that starts with a flag has only lost its backslash
_PATH_SEPARATOR = re.compile(r"\\(?=[\w.\\-])")  # nobody escapes these, so it is Windows's
_OPERATOR = re.compile(r"[|&;<>()]+")


def commands_in(text: str) -> list[list[str]]:
    """The words of each command that is not commented out."""
    text = _LOG_HEADER.sub("", _ROOT_PROMPT.sub("", text.strip().replace("\r\n", "\n")))
    text = _COMMENT.sub(lambda found: ";" if found["line"] else found["quoted"] or "", text)
    text = _LINE_END.sub(" ; ", re.sub(r"\n\s+", "\n", _CONTINUATION.sub(" ", text)))
    text = re.sub(r"(?<=\s)\d(?=>)", "", text)  # the stream of a redirection
    lexer = shlex.shlex(_PATH_SEPARATOR.sub("\0", text), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = [word.replace("\0", "\\") for word in lexer]
    except ValueError as error:
        raise InputError(f"Cannot read the trtexec line: {str(error).lower()}.") from error
    runs = itertools.groupby(words, lambda word: bool(_OPERATOR.fullmatch(word)))
    return [list(run) for is_operator, run in runs if not is_operator]
