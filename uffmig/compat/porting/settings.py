"""The `migrate` command that an application's calls of the UFF parser and the builder imply."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from uffmig.compat.porting.code import Code, Source
from uffmig.compat.porting.constants import constant
from uffmig.compat.porting.helpers import MIGRATED
from uffmig.compat.porting.results import Implied
from uffmig.compat.porting.rewrites import is_unconditional
from uffmig.compat.porting.uses import Application
from uffmig.core.text import shell_line

_PARSING = ("parse", "parse_buffer", "parseBuffer")
_PRECISIONS = {
    "int8": ("int8_mode", "setInt8Mode", "INT8", "kINT8"),
    "fp16": ("fp16_mode", "setFp16Mode", "setHalf2Mode", "FP16", "kFP16"),
}


def implied_by(source: Source, application: Application, target: str | None) -> Iterator[Implied]:
    """One for each function that parses a model."""
    mentions = [each for each in application.mentions[source] if each.code.form != "macro"]
    parsing = [each.code for each in mentions if each.fact.owner == "uff" and each.fact.name in _PARSING]
    first_in_scope = {code.scope: code for code in reversed(parsing) if code.call}
    for scope, code in reversed(first_in_scope.items()):
        own = [each.code for each in mentions if len(first_in_scope) == 1 or each.code.scope is scope]
        command = _Command(application, own)
        words = [*command.model(code), *command.inputs(), *command.outputs(), *command.batch(), *command.precision()]
        line = shell_line(["uffmig", "migrate", *words, *(["--target", target] if target else [])])
        yield Implied(file=source.path, line=code.line, command=line, unknown=tuple(command.unknown))


class _Command:
    def __init__(self, application: Application, codes: list[Code]) -> None:
        self._application, self._codes = application, codes
        self.unknown: list[str] = []

    def _calls(self, *names: str) -> list[Code]:
        return [code.call for code in self._codes if code.name in names and code.call]

    def _known(self, code: Code | None, kind: type, placeholder: str) -> Any:
        value = constant(code, self._application.names)
        if isinstance(value, kind):
            return value
        return self._unknown(code, placeholder)

    def _unknown(self, code: Code | None, placeholder: str) -> str:
        said = f"`{' '.join(code.source.readable(code.text).split())}` at line {code.line}" if code else "not stated"
        self.unknown.append(f"{placeholder} is {said}")
        return placeholder

    def model(self, parsing: Code) -> list[str]:
        given = parsing.call.argument(0, "file") if parsing.call else None
        path = self._known(given, str, "MODEL.uff") if parsing.name == "parse" else self._unknown(given, "MODEL.uff")
        return [path, "-o", str(Path(path).parent / MIGRATED)]

    def inputs(self) -> Iterator[str]:
        orders = set()
        for call in self._calls("register_input", "registerInput"):
            name, shape = self._known(call.argument(0, "name"), str, "INPUT"), call.argument(1, "shape")
            order = call.argument(2, "order")
            stated = (
                {origin.name for origin in self._application.names.origins(order)} - {"", "*"} if order else {"NCHW"}
            )
            layout = stated.pop().removeprefix("k") if len(stated) == 1 else ""
            if layout not in ("NCHW", "NHWC") and order:
                self.unknown.append(f"Add --uff-nhwc if `{order.text}` at line {order.line} is NHWC")
            orders.add(layout)
            sizes = constant(shape, self._application.names)
            if not (isinstance(sizes, tuple) and len(sizes) == 3):
                sizes = [self._unknown(shape, "H,W,C" if layout == "NHWC" else "C,H,W")]
            yield from ("--uff-input", ",".join(map(str, (name, *sizes))))
        if "NHWC" in orders:
            yield "--uff-nhwc"
        if {"NHWC", "NCHW"} <= orders:
            self.unknown.append("The inputs differ in their order, and --uff-nhwc applies to all")

    def outputs(self) -> Iterator[str]:
        for call in self._calls("register_output", "registerOutput"):
            yield from ("-O", self._known(call.argument(0, "name"), str, "OUTPUT"))

    def batch(self) -> list[str]:
        for code in self._codes:
            if code.name in ("max_batch_size", "setMaxBatchSize") and _set_to(code):
                return ["--max-batch", str(self._known(_set_to(code), int, "BATCH"))]
        return []

    def precision(self) -> list[str]:
        for precision, names in _PRECISIONS.items():
            words = ["--precision", precision, *["--calibration", "CACHE"] * (precision == "int8")]
            for code in self._codes:
                is_on = self._is_on(code) if code.name in names else False
                if is_on and is_unconditional(code):
                    self.unknown += ["CACHE is the calibrator's cache file"] * (precision == "int8")
                    return words
                if is_on is not False:
                    self.unknown.append(f"Add {' '.join(words)} if line {code.line} switches it on")
        return []

    def _is_on(self, code: Code) -> bool | None:
        """None if only the running program knows."""
        if code.name.removeprefix("k").isupper():
            call = next((outer for outer in code.ancestors() if outer.form == "call"), None)
            return True if call and call.parts[0].name in ("set_flag", "setFlag") else None
        if _set_to(code) is None:
            return False
        value = constant(_set_to(code), self._application.names)
        return None if value is None else bool(value)


def _set_to(code: Code) -> Code | None:
    if code.call:
        return code.call.argument(0)
    return code.assignment.parts[1] if code.assignment else None
