"""The steps of building an engine that must change together: the parser, the config, the batch and the build."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from uffmig.compat.porting.code import Code
from uffmig.compat.porting.facts import FACTS
from uffmig.compat.porting.sites import File, NeedsPersonError
from uffmig.compat.porting.uses import Mention

_ON_CONFIG = ("workspace", "precision", "calibrator")
_BUILDS = {name for facts in FACTS.values() for name in facts if facts[name][0].rule in ("build", "profile")}


class Handle(NamedTuple):
    """How the code spells an object."""

    argument: str
    to: str  # with its dot or arrow


def _handle(name: str, is_pointer: bool) -> Handle:
    return Handle(f"*{name}", f"{name}->") if is_pointer else Handle(name, f"{name}.")


def build_around(file: File, code: Code) -> Build:
    return file.builds.setdefault(code.scope, Build(file, code.scope))


def is_unconditional(code: Code) -> bool:
    """Whether it runs whenever the function's engine is built. A branch around both is no condition."""
    for outer in code.ancestors():
        if outer.form == "function" or any(inner.name in _BUILDS for inner in outer.descendants()):
            break
        if outer.form == "branch":
            return False
    return True


def is_overruled(setting: Mention, mentions: list[Mention]) -> bool:
    """Given a config, TensorRT took only the batch from the builder."""
    if setting.fact.owner != "builder" or setting.fact.rule not in _ON_CONFIG:
        return False
    builds = [each.code for each in mentions if each.fact.name in _BUILDS and each.code.scope is setting.code.scope]
    configs = [build.whole.argument(1, "config") for build in builds]
    return bool(configs) and all(configs)


class Build:
    """What one function does towards an engine."""

    def __init__(self, file: File, scope: Code) -> None:
        self._file, self._scope = file, scope
        self._is_python = file.source.language == "python"
        self.new_config = ""  # the name of the config that the patch creates, once it does
        self._config_lives = range(0)

    def _mentions(self, *rules: str) -> list[Mention]:
        return [mention for mention in self._file.mentions(*rules) if mention.code.scope is self._scope]

    def _variable(self, kind: str, before: Code) -> Handle:
        """The one variable of this kind that has its value by then."""
        kinds, found = self._file.application.kinds, {}
        given = [(name, value) for name, value in self._file.source.definitions if value.form != "type"]
        for name, value in [*given, *((parameter, parameter) for parameter in self._scope.parts)]:
            if name.scope is self._scope and value.end <= before.start and kinds.of(name) == kind:
                found[name.text] = name
        if len(found) != 1:
            raise NeedsPersonError(f"It takes a {kind}, and this function has {'several' if found else 'none'} by then")
        text, variable = found.popitem()
        declared = [each for each in self._file.application.names.given(variable) if each.form == "type"]
        is_reference = any(
            not each.name and len(each.value) == 1 and each.value[0].startswith("I") for each in declared
        )
        return _handle(text, not (self._is_python or is_reference))

    def parser_arguments(self, creation: Code) -> str:
        """The ONNX parser takes its network and its logger when it is created."""
        network, builder = self._variable("network", creation), self._variable("builder", creation)
        logger = f"{builder.to}logger" if self._is_python else f"*{builder.to}getLogger()"
        return f"{network.argument}, {logger}"

    @cached_property
    def _call(self) -> Code:
        calls = [mention.code.call for mention in self._mentions("build", "profile") if not mention.doubt]
        if len(calls) != 1 or calls[0] is None:
            raise NeedsPersonError(f"This function builds {'several engines' if calls else 'no engine'}")
        return calls[0]

    def config(self, use: Code) -> Handle:
        """It is created if the build takes none."""
        if self._call.argument(1, "config"):
            return self._variable("config", use)
        if not self.new_config:
            self._create_config()
        return _handle(self.new_config, not self._is_python)

    def _create_config(self) -> None:
        settings = [mention.code for mention in self._mentions(*_ON_CONFIG) if mention.fact.owner == "builder"]
        uses = sorted([*settings, self._call], key=lambda code: code.start)
        block = next(code for code in uses[0].ancestors() if code.form == "block" and all(map(code.holds, uses)))
        first = next(statement for statement in block.children if statement.holds(uses[0]))
        if self._file.source.text[self._file.source.line_start(first.start) : first.start].strip():
            raise NeedsPersonError("It needs a config, and there is no line to create one on")
        self._require_no_jump_past(first)
        builder, name = self._variable("builder", first), self._file.fresh("config")
        line = f"{name} = {builder.to}create_builder_config()"
        if not self._is_python:
            line = f"std::unique_ptr<nvinfer1::IBuilderConfig> {name}{{{builder.to}createBuilderConfig()}};"
        self._file.edits.insert_line(first, line)
        self.new_config, self._config_lives = name, range(first.start + 1, block.end)

    def _require_no_jump_past(self, statement: Code) -> None:
        jumps = [code for code in self._scope.descendants() if code.form == "goto" and code.start < statement.start]
        if jumps or (statement.form == "branch" and statement.value == "case"):
            raise NeedsPersonError("It needs a new variable, and a goto or a case could jump past that")

    def require_own_config(self) -> None:
        """A profile that is added on each round of a loop would stand behind that of the first."""
        loop = next((code for code in self._call.ancestors() if code.form == "branch" and code.value == "loop"), None)
        given = self._call.argument(1, "config")
        origins = self._file.application.names.origins(given) if given else []
        starts = [origin.start for origin in origins if origin.scope is self._scope] or [self._config_lives.start]
        if loop and self._scope.holds(loop) and min(starts) < loop.start:
            raise NeedsPersonError("Each round of the loop needs a config of its own, with a profile for the batch")

    def release_config_before(self, statement: Code) -> None:
        """A builder must outlive its config."""
        if statement.start in self._config_lives and statement.parent and statement.parent.form == "block":
            self._file.edits.insert_line(statement, f"{self.new_config}.reset();")

    def max_batch(self) -> str:
        """The variable that takes the place of the builder's setting, or 1 if the file never sets it."""
        setters = [mention for mention in self._file.mentions("max_batch") if mention.code.set_to]
        if not setters:
            return "1"
        own = [mention for mention in setters if mention.code.scope is self._scope]
        if len(own) == 1 and not own[0].doubt:
            setter = own[0].code.whole
            block, is_plain = setter.statement.parent, setter.parent is setter.statement
            if is_plain and block and block.holds(self._call) and setter.start < self._call.start:
                self._require_no_jump_past(setter)
                return self._file.fresh("max_batch" if self._is_python else "maxBatchSize")
        raise NeedsPersonError("The largest batch is not set once, before the build and in the same function")
