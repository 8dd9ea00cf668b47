"""The places where an application's sources name something that a fact is about."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from uffmig.compat.porting.code import Code, Source
from uffmig.compat.porting.facts import BASE, FACTS, GLOBAL, IMPORTED, LOADER, RTX_MODULE, SIGNATURE, SIZES, Fact
from uffmig.compat.porting.helpers import FOR_IMPLICIT_BATCH, defines_helper, is_helper
from uffmig.compat.porting.kinds import ANY_PARSER, MODULE, OWN, Kinds
from uffmig.compat.porting.names import Names
from uffmig.compat.porting.sizes import is_broken

Batch = Literal["implicit", "explicit", "unknown"]

_SIGNS: dict[Batch, set[str]] = {
    "implicit": {
        *("UffParser", "createUffParser", "CaffeParser", "createCaffeParser", "createNetwork"),
        *("execute", "execute_async", "enqueue"),
    },
    "explicit": {
        *("EXPLICIT_BATCH", "kEXPLICIT_BATCH", "set_binding_shape", "setBindingDimensions"),
        *("execute_v2", "executeV2", "execute_async_v2", "enqueueV2", "execute_async_v3", "enqueueV3"),
        *("set_input_shape", "setInputShape", "_trt_execute_async_v2", "enqueueBindings"),  # from an earlier patch
    },
}
# Words in an object's name that suggest its kind, where that is not the kind's own name.
_HINTS = {"context": ("context", "ctx"), "memory": (), "tensor": (), "window": ("layer",), "border": ()}
_FIRST_PARAMETERS = {"log": "Severity", "reportLayerTime": "char"}
# Other libraries have these names too. In C++, a call with so many arguments is worth a look whatever its object.
_ARGUMENT_COUNTS = {"destroy": 0, "execute": 2, "enqueue": 4}
_INTERFACES = ("IInt8", "IPluginV2", "IPluginCreator", "IGpuAllocator")


@dataclass(frozen=True)
class Mention:
    """`doubt` says why it may be another library's name, or cannot be changed safely."""

    code: Code
    fact: Fact
    doubt: str = ""


class Application:
    def __init__(self, sources: Sequence[Source], is_for_rtx: bool) -> None:
        self.names = Names(sources)
        self.kinds = Kinds(sources, self.names)
        self._is_for_rtx = is_for_rtx
        self.mentions = {source: list(self._mentions_in(source)) for source in sources}
        self._signs = {source: self._signs_in(source) for source in sources}

    def batch(self, owner: Code) -> Batch:
        """How an object takes its batch: as its file shows, else the files it came through, else all of them."""
        passed = {step.source for step, _ in self.names.trail(owner)}
        everywhere = [source for source in self._signs if source.language == owner.source.language]
        for circle in ([owner.source], passed, everywhere):
            signs = {sign for source in circle for sign in self._signs[source]}
            if signs:
                return signs.pop() if len(signs) == 1 else "unknown"
        return "unknown"

    def _signs_in(self, source: Source) -> set[Batch]:
        certain = {mention.fact.name for mention in self.mentions[source] if not mention.doubt}
        codes = (code for code in source.codes if code.form in ("name", "member"))
        named = {code.name for code in codes if code.name in _SIGNS["explicit"] and not defines_helper(code.scope)}
        signs = {batch for batch, names in _SIGNS.items() if names & (certain | named)}
        if any(is_helper(name, source) for name in FOR_IMPLICIT_BATCH & source.words):
            signs.add("implicit")
        return signs

    def _mentions_in(self, source: Source) -> Iterator[Mention]:
        facts = FACTS[source.language]
        for code in source.codes:
            if code.form == "macro":
                if source in self.kinds.users:
                    yield from _mentions_in_macro(code)
            elif self._is_for_rtx and code.form == "import" and code.name == RTX_MODULE.name:
                yield Mention(code, RTX_MODULE)
            elif _name_of(code) in facts and not defines_helper(code.scope):
                yield from self._mention(code, facts[_name_of(code)])

    def _mention(self, code: Code, facts: list[Fact]) -> Iterator[Mention]:
        for fact in facts:
            if self._is_owned(code, fact):
                yield Mention(code, fact, _doubt_about(code))
                return
        if code.form == "member" and code.source in self.kinds.users and not self.kinds.of(code.parts[0]):
            yield from self._on_unknown_object(code, [fact for fact in facts if fact.is_method])

    def _on_unknown_object(self, code: Code, facts: list[Fact]) -> Iterator[Mention]:
        """The object's name may choose between two of TensorRT's classes, but cannot show that it is TensorRT's."""
        receiver = code.parts[0].text
        last = code.parts[0].name or receiver
        hinted = [fact for fact in facts if any(hint in last.lower() for hint in _HINTS.get(fact.owner, (fact.owner,)))]
        for fact in hinted or facts:
            is_telling = fact.is_telling and (bool(code.call) or fact.owner == "registry")
            if is_telling and len(hinted or facts) == 1 and not self.names.defines(code):
                yield Mention(code, fact, _doubt_about(code))
            elif hinted or is_telling or _has_telling_arguments(code) or fact.rule == "register":
                yield Mention(code, fact, f"Nothing shows what `{receiver}` is")
            return

    def _is_owned(self, code: Code, fact: Fact) -> bool:
        is_python = code.source.language == "python"
        if fact.owner == IMPORTED or code.form == "import":
            return fact.owner == IMPORTED and code.form == "import"
        if fact.owner == SIGNATURE or code.form == "signature":
            return code.form == fact.owner and self._is_override(code)
        if fact.owner == SIZES:
            is_member = code.form == "member" and code.source in self.kinds.users
            return is_member and is_broken(code, self.names) and self.kinds.of(code.parts[0]) != OWN
        if fact.rule == "untyped":
            return code.call is not None and code.call.text.endswith("}") and len(code.call.parts) == 4
        if fact.owner == LOADER:
            return bool(code.call) and MODULE in code.source.words
        if fact.owner == BASE:
            return bool(code.parent and code.parent.parent and code in code.parent.parent.parts)
        if fact.owner == GLOBAL:
            is_named = code.form in ("name", "qualifier") or (is_python and self.kinds.of(code.parts[0]) == MODULE)
            return is_named and self.kinds.is_tensorrts(code)
        if not fact.is_method:  # an enumeration
            if is_python:
                return code.form == "member" and code.parts[0].name == fact.owner
            return code.form == "name" and code.value.endswith(fact.owner)
        if code.form == "name" or not (is_python or code.call):
            return False
        kind = self.kinds.of(code.parts[1] if code.form == "call" else code.parts[0])
        if kind != ANY_PARSER:
            return kind == fact.owner
        if fact.rule == "parse":  # only UFF's takes the network second
            network = code.whole.argument(1)
            return network is not None and self.kinds.of(network) == "network"
        return fact.owner in ("uff", "parser")

    def _is_override(self, signature: Code) -> bool:
        line = signature.source.text[signature.start : signature.source.line_end(signature.end)]
        if "NOEXCEPT" in line.replace("TRTNOEXCEPT", ""):  # the application's own macro. TensorRT's is empty
            return False
        holder = signature.enclosing("class", "block")
        if holder and holder.form == "class":
            owner = holder.name
        else:
            owner = (signature.children[0].value or "").partition("<")[0].rpartition("::")[2]
        if signature.name in _FIRST_PARAMETERS:
            fits = len(signature.parts) == 2 and _FIRST_PARAMETERS[signature.name] in signature.parts[0].text
            has_no_base = self.names.classes.get(("cpp", owner)) == set()
            return fits and signature.source in self.kinds.users and not has_no_base
        return any(base.startswith(_INTERFACES) for base in self.names.bases("cpp", owner))


def _name_of(code: Code) -> str:
    if code.form == "call" and code.parts[0].text == "len" and len(code.parts) == 2:
        return "__len__"
    if code.form == "index":
        return "__getitem__"
    return code.name if code.form in ("name", "qualifier", "member", "import", "signature") else ""


def _mentions_in_macro(macro: Code) -> Iterator[Mention]:
    for inner in macro.value:
        facts = [fact for fact in FACTS["cpp"].get(inner.name, ()) if fact.owner != SIGNATURE]
        known = [fact for fact in facts if fact.is_telling or _has_telling_arguments(inner)]
        if known:
            yield Mention(macro, known[0], "It is in a macro")


def _has_telling_arguments(code: Code) -> bool:
    if code.source.language != "cpp" or code.form != "member" or code.call is None:
        return False
    return len(code.call.parts) - 1 == _ARGUMENT_COUNTS.get(code.name)


def _doubt_about(code: Code) -> str:
    if any(inner.form == "broken" for inner in _surroundings(code)):
        return "The code around it did not parse"
    if code.call and code.source.language == "cpp" and _has_directive(code.call):
        return "A directive of the preprocessor cuts through it"
    return ""


def _surroundings(code: Code) -> Iterator[Code]:
    """Its statement, without any block inside that, and all that encloses it."""
    yield from code.ancestors()
    waiting = [code.statement]
    while waiting:
        inner = waiting.pop()
        yield inner
        waiting += [child for child in inner.children if child.form not in ("block", "function", "class")]


def _has_directive(code: Code) -> bool:
    return any(line.lstrip().startswith("#") for line in code.text.splitlines())
