"""Read an old trtexec line, as pasted from a shell script, a batch file or a log. It is never executed."""

from __future__ import annotations

import itertools
import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from uffmig.compat.deployment.build_command import LONGEST_ARGUMENT, Build
from uffmig.compat.deployment.legacy import Legacy
from uffmig.core.errors import InputError
from uffmig.core.files import path_from
from uffmig.core.options import ModelOptions

_SHAPES = ("--maxShapes", "--optShapes", "--shapes", "--minShapes")
# These are read. Any other flag passes through, as far as the target has it.
_SPENT = (
    *("--uff", "--uffInput", "--uffNHWC", "--output", "--maxBatch", "--batch"),
    *("--fp16", "--int8", "--best", "--calib", "--plugins", "--staticPlugins", "--saveEngine", "--engine", *_SHAPES),
)
_CONSTRAINTS = ("--precisionConstraints", "--layerPrecisions", "--layerOutputTypes")
_NO_MODEL = "The trtexec line has no --uff=FILE{}. For another kind of model, use `uffmig migrate`."

_LOG_HEADER = re.compile(r"(?m)^.*&&&& (?:RUNNING|PASSED|FAILED) [^#\n]*#")
_ROOT_PROMPT = re.compile(r"\A# (?=(?:.*\\[ \t]*\n)*.*\Z)")  # only before a command that stands alone
_COMMENT = re.compile(r"""(?im)(?P<quoted>\\.|'[^']*'|"[^"]*")|(?P<line>^[ \t]*(?:#|::|@?rem\b).*)|(?<!\S)#.*""")
_CONTINUATION = re.compile(r"[\\^`][ \t]*\n(?:;\n)*")
_LINE_END = re.compile(r"\n(?!-)")  # a line that starts with a flag has only lost its backslash
_PATH_SEPARATOR = re.compile(r"\\(?=[\w.\\-])")  # nobody escapes these, so it is Windows's
_OPERATOR = re.compile(r"[|&;<>()]+")


@dataclass(frozen=True)
class Trtexec:
    program: str
    flags: list[str]
    notes: list[str]

    def values(self, *names: str) -> list[str]:
        split = [flag.partition("=") for flag in self.flags]
        return [value for name in names for given, _, value in split if given == name]

    def _value(self, name: str) -> str | None:
        """trtexec refuses a repeated flag too."""
        values = list(dict.fromkeys(self.values(name)))
        if len(values) > 1:
            raise InputError(f"The trtexec line gives {name} as both {values[0]} and {values[1]}. Keep one.")
        return values[0] if values else None

    def _number(self, name: str) -> int | None:
        text = self._value(name)
        if text is not None and not re.fullmatch(r"\d{1,9}", text):
            raise InputError(f"The trtexec line has {name}={text}. Give it a whole number.")
        return int(text or 0) or None

    def legacy(self, model: Path | None) -> Legacy:
        """`model` stands in for the file that the line names."""
        named = self._value("--uff")
        if not named:
            raise InputError(_NO_MODEL.format(""))
        if model is None and not _path(named).exists():
            raise InputError(f"The trtexec line names {named}, which does not exist. Give its place with --model.")
        shaped = [int(size) for text in self.values(*_SHAPES) for size in re.findall(r":(\d{1,9})x", text)]
        cache = self._value("--calib")
        return Legacy(
            model=model or _path(named),
            is_uff=model is None,
            inputs=dict(map(_input, self.values("--uffInput"))),
            nhwc=bool(self.values("--uffNHWC")),
            outputs=[name.strip() for text in self.values("--output") for name in text.split(",") if name.strip()],
            max_batch=max(self._number("--maxBatch") or 1, self._number("--batch") or 1, *shaped),
            precision=self._precision(),
            calibration=_path(cache) if cache else None,
            notes=list(self.notes),
        )

    def _precision(self) -> str:
        if self.values("--int8", "--best"):
            return "int8"
        return "fp16" if self.values("--fp16") else "fp32"

    def successor(self, build: Build, options: ModelOptions) -> tuple[tuple[str, ...], list[str]]:
        """The same line for the converted model, and remarks on it."""
        replaced = _CONSTRAINTS if build.precision.fp32_layers else ()
        flags = [flag for flag in self.flags if flag.partition("=")[0] not in (*_SPENT, *replaced)]
        libraries, notes = self.values("--plugins", "--staticPlugins"), []
        if self.values("--fp16", "--best") and build.precision.has_int8 and not build.precision.has_fp16:
            notes.append("--fp16 is left out: beside --int8, it would narrow the layers that are kept in FP32.")
        for name in filter(self.values, replaced):
            notes.append(f"The old {name} is left out: the new model has other layers, and states their precision.")
        if libraries and not options.get("keep_plugins"):
            notes.append(f"The new model has no plugin nodes, so it does not need {', '.join(libraries)}.")
            libraries = []
        build = replace(
            build,
            program=self.program,
            flags=flags,
            plugin_libs=build.plugin_libs or list(map(Path, libraries)),
            engine=next(iter(self.values("--saveEngine", "--engine")), None),
        )
        if build.max_batch > 1:
            build = replace(build, run_batch=min(self._number("--batch") or 1, build.max_batch))
        return build.commands(), [*notes, *build.remarks()]


def parse_trtexec(line: str) -> Trtexec:
    if "\0" in line or len(line) > LONGEST_ARGUMENT:
        raise InputError("That is no trtexec line: it is binary, or far too long. Give the one command alone.")
    commands = _commands_in(line)
    calls = [_call(words) for words in commands if any(word.startswith("--uff") for word in words)]
    if len(set(calls)) > 1:
        raise InputError(f"The text has {len(calls)} trtexec commands for UFF models. Give the one in use alone.")
    if not calls:
        where = " outside its comments" if "--uff" in line else ""
        raise InputError(_NO_MODEL.format(where))
    program, *flags = calls[0]
    for before, word in zip(["trtexec", *flags], flags, strict=False):
        if not word.startswith("-"):
            raise InputError(f"The trtexec line has the loose word {word} after {before}. Write each as --flag=value.")
        if re.search(r"[$`]|%\w+%", word):
            raise InputError(f"The trtexec line is read and not run, so {word} is not expanded. Write its value out.")
    notes = []
    if sum(map(len, commands)) > len(calls[0]):
        notes.append("The new command is trtexec alone, without what stood before or after it.")
    return Trtexec(program, flags, notes)


def _commands_in(text: str) -> list[list[str]]:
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


def _call(words: list[str]) -> tuple[str, ...]:
    """The program and its flags, without a prompt, `sudo` or the like."""
    start = next(at for at, word in enumerate(words) if word.startswith("--uff"))
    named = [at for at, word in enumerate(words[:start]) if re.search(r"(^|[/\\])trtexec(\.exe)?$", word)]
    return tuple(words[named[-1] :]) if named else ("trtexec", *words)


def _path(text: str) -> Path:
    return path_from(text.replace("\\", "/"))


def _input(text: str) -> tuple[str, tuple[int, ...]]:
    found = re.fullmatch(r"'?(.+?)'?((?:,\d{1,9}){3})", ",".join(map(str.strip, text.split(","))))
    if not found:
        raise InputError(f"The trtexec line has --uffInput={text}. Write it as --uffInput=NAME,C,H,W.")
    return found[1], tuple(map(int, found[2].split(",")[1:]))
