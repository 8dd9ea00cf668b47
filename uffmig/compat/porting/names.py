"""Where a value may come from, followed through variables, members, imports and calls, in no order of execution."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from uffmig.compat.porting.code import Code, Source
from uffmig.core.walks import reach

Variable = tuple[Code, str]  # its function, block or file, and its name

SELVES = ("self", "cls", "this")
_SAME_VALUE = ("get", "c_str", "data", "release")
_CONVERSIONS = ("str", "int", "list", "tuple", "string", "move", "static_cast", "Path", "fspath", "infer_object")
_HOLDERS = ("unique_ptr", "shared_ptr")
_MOST_STEPS = 500


class Names:
    def __init__(self, sources: Sequence[Source]) -> None:
        self._given: dict[Variable, list[Code]] = defaultdict(list)
        self._cpp_members: dict[str, list[Variable]] = defaultdict(list)
        self._modules: dict[str, list[Source]] = defaultdict(list)
        self._functions: dict[tuple[str, str], list[Code]] = defaultdict(list)
        self._returned: dict[Code, list[Code]] = defaultdict(list)
        self.classes: dict[tuple[str, str], set[str]] = {}  # with their direct bases
        for source in sources:
            self._index(source)
        for variable in self._given:
            if variable[0].source.language == "cpp" and variable[0].parent is None:
                self._cpp_members[variable[1]].append(variable)
        self._pass_arguments([code for source in sources for code in source.codes if code.form == "call"])

    def _index(self, source: Source) -> None:
        if source.language == "python":
            self._modules[source.path.stem].append(source)
        for code in source.codes:
            if code.form == "function":
                self._functions[source.language, _called_as(code)].append(code)
                for parameter in code.parts:
                    self._given[code, parameter.name] = []
            elif code.form == "return":
                self._returned[code.scope] += code.parts
            elif code.form == "class":
                self.classes.setdefault((source.language, code.name), set()).update(base.name for base in code.parts)
        for target, value in sorted(source.definitions, key=lambda pair: pair[1].form != "type"):
            if target.form in ("name", "member"):
                self._given[self._defined(target, value)].append(value)

    def _defined(self, target: Code, value: Code) -> Variable:
        root, scope = target.source.root, target.scope
        if target.source.language == "cpp":
            if value.form == "type":
                return target.enclosing("block", "function") or root, target.name
            return self._nearest(target), target.name
        owner = target.enclosing("class", "function") or root
        if target.form == "member" or owner.form == "class":
            return root, f".{target.name}"
        if target.name in (scope.value or ()):  # declared global
            return root, target.name
        return scope, target.name

    def _nearest(self, code: Code) -> Code:
        """The function, the block or the file in which a name is defined."""
        scopes = code.ancestors() if code.form == "name" else ()
        return next((scope for scope in scopes if (scope, code.name) in self._given), code.source.root)

    def _pass_arguments(self, calls: list[Code]) -> None:
        calls_of: dict[Code, list[Code]] = defaultdict(list)
        for call in calls:
            for function in self._called(call):
                calls_of[function].append(call)
        for function in (function for functions in self._functions.values() for function in functions):
            for position, parameter in enumerate(p for p in function.parts if p.name not in SELVES):
                default = function.keywords.get(parameter.name, function)
                passed = [call.argument(position, parameter.name) or default for call in calls_of[function]]
                self._given[function, parameter.name] += passed or [default]

    def _called(self, call: Code) -> list[Code]:
        callee = call.parts[0]
        functions = self._functions.get((call.source.language, callee.name), [])
        if functions and call.source.language == "python":
            is_method = callee.form == "member" and not self._imported(callee.parts[0])
            functions = [function for function in functions if _is_method(function) == is_method]
        return [function for function in functions if function.source is call.source] or functions

    def given(self, code: Code) -> list[Code]:
        """The values that a variable is given, and the types that it is declared with."""
        return [value for variable in self.variables(code) for value in self._given.get(variable, ())]

    def defines(self, code: Code) -> bool:
        """Whether the application has a function or a class of this name."""
        key = (code.source.language, code.name)
        return key in self._functions or key in self.classes

    def bases(self, language: str, name: str) -> set[str]:
        """Of a class, and of those bases in turn."""

        def direct(each: str) -> set[str]:
            return self.classes.get((language, each), set())

        return reach(direct(name), direct)

    def variables(self, code: Code) -> list[Variable]:
        """What a name or a member refers to. Several, if it is defined in other files."""
        root = code.source.root
        if code.form == "name":
            scope = self._nearest(code)
            if scope is not root or code.source.language == "python":
                return [(scope, code.name)]
        elif code.form != "member":
            return []
        if code.source.language == "cpp":
            everywhere = self._cpp_members.get(code.name, [])
            own = [each for each in everywhere if each[0].source.path.stem == code.source.path.stem]
            return own or everywhere or [(root, code.name)]
        owner = code.parts[0]
        if owner.name in SELVES or ("python", owner.name) in self.classes:
            homes = [source for origin in self._imported(owner) for source in self._sources_of(origin.parts[0])]
            return [(source.root, f".{code.name}") for source in homes or [code.source]]
        modules = [owner] if owner.form == "import" else self._imported(owner)
        return [(source.root, code.name) for module in modules for source in self._sources_of(module)]

    def _imported(self, code: Code) -> list[Code]:
        if code.form != "name":
            return []
        given = self._given.get((code.source.root, code.name), [])
        is_class = ("python", code.name) in self.classes
        return [each for each in given if each.value == "import" or (each.form == "import" and not is_class)]

    def _sources_of(self, module: Code) -> list[Source]:
        sources = self._modules.get(module.name.rpartition(".")[2], [])
        return [source for source in sources if source.path.parent == module.source.path.parent] or sources

    def trail(self, code: Code) -> Iterator[tuple[Code, bool]]:
        """Each expression that its value may pass through, and whether the value starts there."""
        seen, waiting = {code}, [code]
        while waiting:
            current = waiting.pop()
            earlier = self._earlier(current) if len(seen) < _MOST_STEPS else []
            yield current, not earlier
            waiting += [each for each in earlier if each not in seen]
            seen.update(earlier)

    def origins(self, code: Code) -> list[Code]:
        return [step for step, is_origin in self.trail(code) if is_origin]

    def _earlier(self, code: Code) -> list[Code]:
        if code.form == "operation" and len(code.parts) == 1:
            return code.parts
        if code.form != "call":
            return self.given(code)
        callee, *arguments = code.parts
        if callee.form == "member" and callee.name in _SAME_VALUE and not arguments:
            return callee.parts
        if arguments and (is_holder(callee.name) or (callee.name in _CONVERSIONS and len(arguments) == 1)):
            return arguments[:1]
        if callee.form == "member" and callee.parts[0].name not in SELVES and not self._imported(callee.parts[0]):
            return []  # a method of some object, which may only share its name with a function here
        return [value for function in self._called(code) for value in self._returned.get(function, ())]


def is_holder(name: str) -> bool:
    """Whether it names a smart pointer, as `SampleUniquePtr` does."""
    return name in _HOLDERS or name.endswith("Ptr")


def _is_method(function: Code) -> bool:
    owner = function.parent.parent if function.parent else None
    return owner is not None and owner.form == "class" and function.name != "__init__"


def _called_as(function: Code) -> str:
    if function.name != "__init__":
        return function.name
    return (function.enclosing("class") or function).name
