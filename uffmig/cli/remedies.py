"""What the user has to do next, with commands that can be pasted."""

import os
import shlex
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from uffmig.core.diagnoses import Diagnosis
from uffmig.core.findings import Finding
from uffmig.core.results import Report
from uffmig.core.text import shell_line

_TAKE_MORE_FLAGS = ("migrate", "deploy", "convert", "build", "inspect", "check", "record")
_REMEDIES = ("pip install", "--tensorrt", "--inputs", "--images")  # that a check names if it did not run
_SPELLINGS = {"--output-node": "-O"}


@dataclass(frozen=True)
class Step:
    text: str
    commands: Sequence[str] = ()


def steps_after(report: Report, notes: Sequence[Finding], *, builds_itself: bool = False) -> Iterator[Step]:
    """The most urgent first. DeepStream `builds_itself` its engine."""
    failed = [check for check in report.checks if check.status == "failed"]
    if failed:
        yield Step(f'Find the cause. "{failed[0].name}" failed: {failed[0].detail}')
    tasks = [note for note in notes if note.is_task]
    yield from _choices(tasks)
    if not failed:
        yield from _missing_evidence(report)
    if not failed and not builds_itself:
        yield Step("On the target device, build the engine. One from another machine will not load.", report.commands)
    for note in tasks:
        if not note.flags:
            yield Step(str(note))


def _choices(tasks: Sequence[Finding]) -> Iterator[Step]:
    """Tasks that the same flag settles share a command."""
    by_flag: dict[str, list[Finding]] = {}
    for note in tasks:
        if note.flags:
            by_flag.setdefault(note.flags.split()[0], []).append(note)
    for notes in by_flag.values():
        lines = list(map(str, notes))
        commands = rerun(note.flags for note in notes)
        if commands:
            lines.append("Unless the model is as you want it, run:")
        yield Step("\n".join(lines), commands)


def _missing_evidence(report: Report) -> Iterator[Step]:
    reasons: dict[str, str] = {}  # and the first check that each stopped
    for check in report.checks:
        if check.status == "not run":
            reasons.setdefault(check.detail, check.name)
    model = report.conversion.path
    if any("pass --source" in reason for reason in reasons):
        yield Step(
            "Confirm the numbers. If you have the frozen graph, add --source MODEL.pb. If not, record the old engine: "
            "the first command writes a recorder for its host, and the second takes what you bring back.",
            [
                shell_line(["uffmig", "record", os.fspath(model), "--script", os.fspath(model.with_name("kit"))]),
                shell_line(["uffmig", "compare", "recording.npz", os.fspath(model)]),
            ],
        )
    for reason, name in reasons.items():
        if any(remedy in reason for remedy in _REMEDIES):
            yield Step(f'"{name}" was not checked: {reason}')
        elif "no GPU" in reason:
            yield Step("Run this command again on a machine with a GPU: no engine was run here.")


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
    if "--target" not in words and release.replace(".", "").isdigit():  # the log named it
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
