"""The steps of building an engine that must change together: the parser, the config, the batch and the build."""

from __future__ import annotations

from functools import cached_property

from uffmig.compat.porting.code import Code
from uffmig.compat.porting.sites import File, NeedsPersonError, Site
from uffmig.compat.porting.uses import Mention

_ON_CONFIG = ("workspace", "precision", "calibrator")


def build_around(site: Site) -> Build:
    scope = site.code.scope
    return site.file.builds.setdefault(scope, Build(site.file, scope))


class Build:
    """What one function does towards an engine."""

    def __init__(self, file: File, scope: Code) -> None:
        self._file, self._scope = file, scope
        self._is_python = file.source.language == "python"
        self.new_config = ""  # the name of the config that the patch creates, once it does
        self._config_lives = (0, 0)

    def _mentions(self, *rules: str) -> list[Mention]:
        return [mention for mention in self._file.mentions(*rules) if mention.code.scope is self._scope]

    def _variable(self, kind: str, before: Code) -> Code:
        """The one variable of this kind that has its value by then."""
        kinds, found = self._file.application.kinds, {}
        given = [(name, value) for name, value in self._file.source.definitions if value.form != "type"]
        for name, value in [*given, *((parameter, parameter) for parameter in self._scope.parts)]:
            if name.scope is self._scope and value.end <= before.start and kinds.of(name) == kind:
                found[name.text] = name
        if len(found) != 1:
            raise NeedsPersonError(f"It takes a {kind}, and this function has {'several' if found else 'none'} by then")
        return found.popitem()[1]

    def parser_arguments(self, creation: Code) -> str:
        """The ONNX parser takes its network and its logger when it is created."""
        network, builder = self._variable("network", creation), self._variable("builder", creation)
        if self._is_python:
            return f"{network.text}, {builder.text}.logger"
        return f"{self._dereferenced(network)}, *{builder.text}{self._arrow(builder)}getLogger()"

    def _is_reference(self, variable: Code) -> bool:
        declared = [each for each in self._file.application.names.given(variable) if each.form == "type"]
        is_plain = (not each.name and len(each.value) == 1 and each.value[0].startswith("I") for each in declared)
        return self._is_python or any(is_plain)

    def _dereferenced(self, variable: Code) -> str:
        if self._is_reference(variable):
            return variable.text
        return f"*{variable.text}"

    def _arrow(self, variable: Code) -> str:
        return "." if self._is_reference(variable) else "->"

    @cached_property
    def _call(self) -> Code:
        calls = [mention.code.call for mention in self._mentions("build", "profile") if not mention.doubt]
        if len(calls) != 1 or calls[0] is None:
            raise NeedsPersonError(f"This function builds {'several engines' if calls else 'no engine'}")
        return calls[0]

    def config(self, use: Code) -> tuple[str, str]:
        """The config as an argument, and followed by its dot or arrow. It is created if the build takes none."""
        if self._call.argument(1, "config"):
            config = self._variable("config", use)
            return self._dereferenced(config), config.text + self._arrow(config)
        if not self.new_config:
            self._create_config()
        if self._is_python:
            return self.new_config, f"{self.new_config}."
        return f"*{self.new_config}", f"{self.new_config}->"

    def _create_config(self) -> None:
        settings = [mention.code for mention in self._mentions(*_ON_CONFIG) if mention.fact.owner == "builder"]
        uses = sorted([*settings, self._call], key=lambda code: code.start)
        blocks = (code for code in uses[0].ancestors() if code.form == "block" and all(map(code.holds, uses)))
        first = next(statement for statement in next(blocks).children if statement.holds(uses[0]))
        if self._file.source.text[self._file.source.line_start(first.start) : first.start].strip():
            raise NeedsPersonError("It needs a config, and there is no line to create one on")
        builder = self._variable("builder", first)
        maker = builder.text + self._arrow(builder)
        name = self.new_config = self._file.fresh("config")
        if self._is_python:
            self._file.edits.insert_line(first, f"{name} = {maker}create_builder_config()")
            return
        self._config_lives = (first.start, first.parent.end if first.parent else first.end)
        line = f"std::unique_ptr<nvinfer1::IBuilderConfig> {name}{{{maker}createBuilderConfig()}};"
        self._file.edits.insert_line(first, line)
        self._file.needs_unique_ptr = True

    def release_config_before(self, statement: Code) -> None:
        """A builder must outlive its config."""
        is_in_block = statement.parent and statement.parent.form == "block"
        if self.new_config and is_in_block and self._config_lives[0] < statement.start < self._config_lives[1]:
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
                return self._file.fresh("max_batch" if self._is_python else "maxBatchSize")
        raise NeedsPersonError("The largest batch is not set once, before the build and in the same function")
