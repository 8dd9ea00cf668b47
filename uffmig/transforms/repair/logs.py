"""Explain the errors in a log of trtexec, DeepStream or any program that uses TensorRT."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from uffmig.core.diagnoses import Explanation
from uffmig.core.errors import InputError
from uffmig.core.files import read_bytes
from uffmig.core.limits import MAX_TEXT_BYTES
from uffmig.core.targets import RELEASES
from uffmig.core.text import decoded
from uffmig.transforms.repair.sweep import Sighting

_BINARY = re.compile(r"(?s).{0,100}[\x10\x12]")  # the tag of a protobuf message's second field
_LINE_WIDTH = 1000  # characters that are matched; a dumped node can be megabytes long
_MAX_UNKNOWN = 3
_NOT_BINARY = "This message is about a second try, as text. The real fault is that the file is no whole binary model"
_RUN_FIX = "`uffmig fix` rewrites it."


@dataclass(frozen=True)
class _Symptom:
    pattern: str
    cause: str
    rules: tuple[str, ...] = ()


# The first that matches a line explains it.
_SYMPTOMS = (
    _Symptom(
        r"parsing text-format.*no field named .version",
        f"{_NOT_BINARY}: it is a Git LFS pointer. Fetch the model with `git lfs pull`.",
    ),
    _Symptom(
        r"parsing text-format.*Expected identifier, got: [<{]",
        f"{_NOT_BINARY}: it is a web page or an error in JSON. Download the raw file.",
    ),
    _Symptom(
        r"parsing text-format.*no field named .(\w+)",
        f"{_NOT_BINARY}. `{{0}}` is only the exporter's name, from its first bytes. Most often the file is cut off or "
        "was copied as text; else it is past 2 GiB, or has fields newer than the parser. "
        "`uffmig check MODEL` tells which.",
        ("ir-version", "file-size"),
    ),
    _Symptom(
        r"parsing text-format|Failed to parse (?:the )?ONNX model from file|Failed to parse the ONNX model",
        f"{_NOT_BINARY}. `uffmig check MODEL` tells what it is.",
        ("ir-version", "file-size"),
    ),
    _Symptom(
        r"Elementwise layer does not support",
        "An element-wise op has an input type that this release lacks: BOOL in Equal (before 8.5), Greater, Less or "
        f"arithmetic; an integer in Pow (before 10.12); or a number in And or Or. {_RUN_FIX}",
        (
            "equal-on-bool",
            "order-on-bool",
            "arithmetic-on-bool",
            "logic-on-numbers",
            "pow-integer-base",
            "pow-integer-exponent",
        ),
    ),
    _Symptom(
        r"BOOL types for Where", f"Where chooses between BOOL values only from 8.5. {_RUN_FIX}", ("where-on-bool",)
    ),
    _Symptom(
        r"Unsupported ONNX data type: UINT8|legalUINT8|UINT8 types for intermediate|unsupported input type of UINT8",
        f"UINT8 is refused before 8.5, and since then may only be cast at an input or output. {_RUN_FIX}",
        ("uint8-binding", "uint8-inside"),
    ),
    _Symptom(
        r"Unsupported ONNX data type: (\w+)",
        "This release has no type {0}. `uffmig fix` changes it where the numbers allow.",
        ("unknown-type", "double"),
    ),
    _Symptom(
        r"outside the range of INT32 was clamped",
        "Only a warning, and harmless for a bound such as the end of a Slice. In arithmetic it gives wrong results.",
        ("int64-bound", "int64-value"),
    ),
    _Symptom(
        r"tf_half_pixel_for_nn",
        f"Resize takes tf_half_pixel_for_nn with one rounding only. {_RUN_FIX}",
        ("resize-mode",),
    ),
    _Symptom(
        r"Resize scales must be|scales\.is_weights",
        "Before 8.4 the scales of Resize must be stored. `uffmig fix` stores those that follow from fixed sizes.",
        ("computed-parameter",),
    ),
    _Symptom(
        r"must be an? initializer|required to be an initializer|\.is_weights\(\)",
        "A parameter is computed where this release needs it stored. `uffmig fix` stores those that never change.",
        ("computed-parameter", "if-computed"),
    ),
    _Symptom(
        r"nearest_mode|cubic interpolation|transformationMode|Antialiasing is not",
        "This release lacks that mode of Resize. `uffmig fix` rewrites it for fixed sizes.",
        ("resize-mode", "resize-mode-7", "resize-cubic"),
    ),
    _Symptom(
        r"shiftIsAllZeros|only supports symmetric quantization|input has type Int32 but must have type FP8",
        f"TensorRT quantizes only symmetrically, and dequantizes no INT32 bias. {_RUN_FIX}",
        ("quantized-form",),
    ),
    _Symptom(
        r"for the reverse pass of the \w+ do not match",
        f"The parser wants the same activations in both directions, and reads their parameters by position. {_RUN_FIX}",
        ("rnn-directions",),
    ),
    _Symptom(r"than 1 outputs for MaxPool", f"MaxPool gives no indices. {_RUN_FIX}", ("pool-form",)),
    _Symptom(
        r"Attribute reduction is not supported",
        "ScatterND cannot reduce. `uffmig fix` leaves out a reduction of none.",
        ("scatter-attribute", "unsupported-form"),
    ),
    _Symptom(r"K exceeds the maximum", "TopK takes a K of 3840 at most. Export with a smaller one.", ("topk-size",)),
    _Symptom(
        r"INT32 (?:input for the TopK|ArgMin/ArgMax)|importTopK.*kINT32",
        f"This release ranks floats only. {_RUN_FIX}",
        ("topk-on-integers", "argmax-on-integers"),
    ),
    _Symptom(
        r"IIfConditionalOutputLayer.*same shape",
        "The branches of an If give different shapes. `uffmig fix` keeps the one that runs, if sizes decide that.",
        ("if-shapes",),
    ),
    _Symptom(
        r"IRecurrenceLayer.*same (?:shape|dimensions)",
        "A Loop's state changes shape. `uffmig fix` unrolls a loop with a fixed number of trips.",
        ("loop-grows",),
    ),
    _Symptom(
        r"(?:No importer registered for op|could not find plugin):? (NonMaxSuppression)",
        "{0} has an importer from 8.0. `uffmig fix` writes it in standard ops, with a fixed shape.",
        ("nms-missing",),
    ),
    _Symptom(
        r"has no runners that implement it",
        "TensorRT-RTX has no kernel for this layer, as for NonMaxSuppression and RoiAlign.",
        ("nms-on-rtx", "missing-operator"),
    ),
    _Symptom(
        r"(?:could not|Cannot) find plugin:? (\w+)",
        "This release has neither an op nor a plugin named {0}. If it is a plugin, load its library.",
        ("missing-operator", "plugin", "plugin-on-rtx", "local-functions"),
    ),
    _Symptom(
        r"no optimization profile has been defined|missing dimensions in profile",
        "An input has a free size, and no range was given for it. `uffmig build --max-batch N` gives the batch "
        "the range 1 to N; trtexec takes --minShapes, --optShapes and --maxShapes.",
    ),
    _Symptom(
        r"Unsupported operation _(\w+)",
        "The UFF parser has no {0}, and found no plugin of that name. `uffmig migrate` converts the .uff file itself.",
    ),
    _Symptom(
        r"Unknown option: --uff|legacy caffe models|NvUffParser\.h|has no attribute 'UffParser'",
        "TensorRT has had no UFF parser since 9.0. `uffmig migrate` turns the .uff file into ONNX.",
    ),
    _Symptom(
        r"kernel weights has count \d+ but \d+ was expected",
        "The input was registered in another order than the graph reads it. `uffmig inspect --uff-input` checks it.",
    ),
    _Symptom(
        r"(?:Magic|Version) tag does not match|engine plan file is not compatible",
        "An engine runs only on the TensorRT that built it. Build it again there, from the model.",
    ),
)
_VERSION = re.compile(r"TensorRT [vV]ersion:? (\d{1,2})\.(\d{1,2})|TensorRT v(?:(\d)(\d)\d\d|(1\d)(\d\d)\d\d)\b")
_NODE = re.compile(r'While parsing node number \d+ \[(\w+)(?: -> "(.*?)")?\]')
_ERROR = re.compile(r"\[E\]|\bERROR\b|\bError Code \d|\[TRT\]\s+error|Assertion failed")
# These follow any failure, and add nothing to it.
_AFTERMATH = re.compile(
    r"--- (?:Begin|End) node|\[TRT\] (?:\S+ )?input: |"
    r"Failed to (?:parse|create)|(?i:\bpars\w+|creation|set up) .*failed|In function"
)


def read_log(path: Path) -> list[str]:
    """`-` is standard input. PowerShell redirects as UTF-16, and terminals add colours."""
    if path.is_file() and path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is too long for a log. Keep the part around the first error.")
    content = sys.stdin.buffer.read(MAX_TEXT_BYTES) if str(path) == "-" else read_bytes(path, MAX_TEXT_BYTES)
    text = decoded(content)
    if _BINARY.match(text):
        raise InputError(f"{path} is no text, so it is no log. If it is the model, name it without --log.")
    if not text.strip():
        raise InputError(f"The log {path} is empty. Save TensorRT's standard error too, as with `> trtexec.log 2>&1`.")
    return [re.sub(r"\x1b\[[\d;]*m", "", line[:_LINE_WIDTH]).strip() for line in text.splitlines()]


def version_in(lines: Sequence[str]) -> str | None:
    """The release that wrote the log, as `--target` takes it."""
    for line in lines:
        if re.search(r"TensorRT[-_ ]RTX", line):
            return "rtx"
        found = _VERSION.search(line)
        if found:
            major, minor = (int(part) for part in found.groups() if part)
            return f"{major}.{minor}" if (major, minor) in RELEASES else None
    return None


def explain(lines: Sequence[str], sightings: Sequence[Sighting]) -> tuple[Explanation, ...]:
    """Each cause once. `sightings` are the model's faults, if there is a model."""
    found: dict[str, Explanation] = {}
    unknown: list[Explanation] = []
    op = output = ""
    for number, line in enumerate(lines, 1):
        node = _NODE.search(line)
        if node:
            op, output = node[1], node[2] or ""
            continue
        known = _diagnosed(line, op, output, sightings)
        if known:
            cause, nodes = known
            found.setdefault(cause, Explanation(line=number, quote=line, cause=cause, nodes=nodes))
        elif _ERROR.search(line) and not _AFTERMATH.search(line):
            cause = "uffmig does not know this error."
            if not sightings:
                cause += " With the model, `check` may find its cause."
            unknown.append(Explanation(line=number, quote=line, cause=cause, nodes=(output,) if output else ()))
    # The parser complains several times of one file: the most telling complaint is enough.
    vague = next((cause for cause in found if cause.startswith(f"{_NOT_BINARY}. `uffmig")), None)
    if vague and sum(cause.startswith(_NOT_BINARY) for cause in found) > 1:
        del found[vague]
    return tuple(found.values()) or tuple(unknown[:_MAX_UNKNOWN])


def _diagnosed(line: str, op: str, output: str, sightings: Sequence[Sighting]) -> tuple[str, tuple[str, ...]] | None:
    """The cause and the nodes. `op` and `output` are those of the node that the log named last."""
    for symptom in _SYMPTOMS:
        match = re.search(symptom.pattern, line)
        if not match:
            continue
        suspects = [s for s in sightings if s.fault.fact.name in symptom.rules]
        named = [s for s in suspects if output in s.outputs] or suspects
        cause = symptom.cause.format(*match.groups())
        if named:
            types = f" of {' and '.join(named[0].input_types)}" if named[0].input_types else ""
            cause += f" In this model: {named[0].op or 'the file'}{types}, where {named[0].fault.fact.says}."
        elif op and symptom.rules:
            cause += f" The node is of type {op}."
        return cause, tuple(dict.fromkeys(filter(None, [s.node for s in named] or [output])))
    return None
