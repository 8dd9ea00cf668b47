"""The `migrate` command that an application's calls of the UFF parser and the builder imply."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from uffmig.compat.porting.builds import is_overruled, is_unconditional
from uffmig.compat.porting.code import Code, Source
from uffmig.compat.porting.constants import constant, loop_values
from uffmig.compat.porting.helpers import MIGRATED
from uffmig.compat.porting.results import Implied
from uffmig.compat.porting.uses import Application
from uffmig.core.text import shell_line

_SHORTCUTS = ("uff_file_to_trt_engine", "uff_to_trt_engine")  # of TensorRT 4: logger, model, parser, batch
_PARSING = ("parse", "parse_buffer", "parseBuffer", *_SHORTCUTS)
_PRECISIONS = {
    "--precision int8 --calibration CACHE": ("int8_mode", "setInt8Mode", "INT8", "kINT8"),
    "--precision fp16": ("fp16_mode", "setFp16Mode", "setHalf2Mode", "FP16", "kFP16"),
}


def implied_by(source: Source, application: Application, target: str | None) -> Iterator[Implied]:
    """One for each function that parses a model."""
    mentions = [each for each in application.mentions[source] if each.code.form != "macro"]
    parsing = [each.code for each in mentions if each.fact.owner == "uff" and each.fact.name in _PARSING]
    first_in_scope = {code.scope: code for code in reversed(parsing) if code.call}
    for scope, code in reversed(first_in_scope.items()):
        own = [each for each in mentions if len(first_in_scope) == 1 or each.code.scope is scope]
        command = _Command(application, [each.code for each in own if not is_overruled(each, own)])
        words = [*command.model(code), *command.inputs(), *command.outputs(), *command.batch(), *command.precision()]
        if target:
            words += ["--target", target]
        line = shell_line(["uffmig", "migrate", *words])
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
        said = "not stated"
        if code:
            said = f"`{' '.join(code.source.readable(code.text).split())}` at line {code.line}"
        self.unknown.append(f"{placeholder} is {said}")
        return placeholder

    def model(self, parsing: Code) -> list[str]:
        given = parsing.whole.argument(0, "file")
        if parsing.name in _SHORTCUTS:
            given = parsing.whole.argument(1, "uff_file") or parsing.whole.argument(1, "stream")
        if parsing.name not in ("parse", "uff_file_to_trt_engine"):  # it takes a buffer
            return [self._unknown(given, "MODEL.uff"), "-o", MIGRATED]
        path = self._known(given, str, "MODEL.uff")
        return [path, "-o", str(Path(path).parent / MIGRATED)]

    def inputs(self) -> Iterator[str]:
        orders = set()
        for call in self._calls("register_input", "registerInput"):
            name, shape = self._known(call.argument(0, "name"), str, "INPUT"), call.argument(1, "shape")
            layout = self._layout(call.argument(2, "order"))
            orders.add(layout)
            sizes = constant(shape, self._application.names)
            if not (isinstance(sizes, tuple) and len(sizes) == 3):
                sizes = [self._unknown(shape, "H,W,C" if layout == "NHWC" else "C,H,W")]
            yield from ("--uff-input", ",".join(map(str, (name, *sizes))))
        if "NHWC" in orders:
            yield "--uff-nhwc"
        if {"NHWC", "NCHW"} <= orders:
            self.unknown.append("The inputs differ in their order, and --uff-nhwc applies to all")

    def _layout(self, order: Code | None) -> str:
        if order is None:
            return "NCHW"
        stated = {origin.name.removeprefix("k") for origin in self._application.names.origins(order)} - {"", "*"}
        if stated in ({"NCHW"}, {"NHWC"}):
            return stated.pop()
        self.unknown.append(f"Add --uff-nhwc if `{order.text}` at line {order.line} is NHWC")
        return ""

    def outputs(self) -> Iterator[str]:
        for call in self._calls("register_output", "registerOutput"):
            given = call.argument(0, "name")
            names = loop_values(given, self._application.names) if given else ()
            for name in names or [self._known(given, str, "OUTPUT")]:
                yield from ("-O", str(name))

    def batch(self) -> list[str]:
        for code in self._codes:
            batch = None
            if code.name in ("max_batch_size", "setMaxBatchSize"):
                batch = code.set_to
            elif code.name in _SHORTCUTS:
                batch = code.whole.argument(3, "max_batch_size")
            if batch:
                return ["--max-batch", str(self._known(batch, int, "BATCH"))]
        return []

    def precision(self) -> list[str]:
        for call in self._calls(*_SHORTCUTS):
            kind = call.argument(5, "datatype")
            if kind:
                self.unknown.append(f"Add --precision unless `{kind.text}` at line {kind.line} is float32")
        for flags, names in _PRECISIONS.items():
            settings = [code for code in self._codes if code.name in names and (code.set_to or _is_flag(code))]
            for code in settings:
                is_on = self._is_on(code)
                if is_on and is_unconditional(code) and all(map(self._is_on, settings[settings.index(code) :])):
                    if "CACHE" in flags:
                        self.unknown.append("CACHE is the calibrator's cache file")
                    return flags.split()
                if is_on is not False:
                    self.unknown.append(f"Add {flags} if line {code.line} switches it on")
        return []

    def _is_on(self, code: Code) -> bool | None:
        """None if only the running program knows."""
        if _is_flag(code):
            call = code.enclosing("call")
            return True if call and call.parts[0].name in ("set_flag", "setFlag") else None
        value = constant(code.set_to, self._application.names)
        return None if value is None else bool(value)


def _is_flag(code: Code) -> bool:
    return code.name.removeprefix("k").isupper()
