"""Commands that can be pasted, made from the one that the user typed."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from uffmig.core.text import shell_line

if TYPE_CHECKING:
    from uffmig.core.diagnoses import Diagnosis

_TAKE_MORE_FLAGS = ("migrate", "deploy", "convert", "build", "inspect", "check", "record")
_SPELLINGS = {"--output-node": "-O"}


def rerun(flags: Iterable[str]) -> list[str]:
    """This command with further flags, which replace those that they contradict."""
    quoted = " ".join(filter(None, flags))
    added = shlex.split(quoted)
    if not added or _command() not in _TAKE_MORE_FLAGS:
        return []
    settings = {_setting(flag, value) for flag, value in zip(added[::2], added[1::2], strict=True)}
    return [f"{shell_line(['uffmig', _command(), *_typed(without=settings)])} {quoted}"]


def fix_command(diagnosis: Diagnosis) -> list[str]:
    """The `fix` that goes with this `check`."""
    if diagnosis.model is None or diagnosis.model_format not in ("onnx", "uff"):
        return []
    words = _typed(without={"--log"})
    release = diagnosis.target.removeprefix("TensorRT ")
    if diagnosis.model_format == "uff":  # which is mended for every parser alike
        words = _typed(without={"--log", "--target"})
    elif "--target" not in words and release.replace(".", "").isdigit():  # the log named it
        words += ["--target", release]
    fixed = diagnosis.model.with_suffix(f".fixed.{diagnosis.model_format}")
    return [shell_line(["uffmig", "fix", *words, "-o", os.fspath(fixed)])]


def migrate_command() -> list[str]:
    """The `migrate` that goes with this `inspect`."""
    return [shell_line(["uffmig", "migrate", *_typed(), "-o", "out"])]


def _command() -> str:
    return "".join(sys.argv[1:2])


def _typed(without: Collection[str] = ()) -> list[str]:
    """This command's arguments. The key of an .etlt file is never printed."""
    words, kept = sys.argv[2:], []
    while words:
        word = words.pop(0)
        if word.startswith("--") and "=" in word:
            word, value = word.split("=", 1)
            words.insert(0, value)
        elif word.startswith("-O") and word != "-O":
            words.insert(0, word[2:])
            word = "-O"
        if words and _setting(word, words[0]) in without:
            words.pop(0)
        elif word == "--key":
            words.pop(0)
            kept += [word, "KEY"]
        elif word == "--trtexec":  # whose value may look like a flag
            kept += [word, words.pop(0)]
        else:
            kept.append(word)
    return kept


def _setting(flag: str, value: str) -> str:
    """What a flag decides. Some are given once for each node."""
    if flag == "--shape":
        return f"{flag} {value.rpartition(':')[0]}"
    if flag == "--plugin-option":
        return f"{flag} {value.rpartition('=')[0]}"
    return _SPELLINGS.get(flag, flag)
