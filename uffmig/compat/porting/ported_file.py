"""Apply the rules to one file, and tell what became of each use."""

from __future__ import annotations

import string
from dataclasses import replace

from uffmig.compat.porting.code import Code
from uffmig.compat.porting.facts import RTX_MODULE, Fact
from uffmig.compat.porting.helpers import HELPERS, definitions
from uffmig.compat.porting.results import Use
from uffmig.compat.porting.rewrites import RULES
from uffmig.compat.porting.sites import File, NeedsPersonError, Site, UnaffectedError
from uffmig.compat.porting.uses import Mention

_APIS = {"__len__": "len(engine)", "__getitem__": "engine[name]"}
_FIELDS = {"self": "{owner}", "ref": "{owner}", "to": "{owner}->", "trt": "trt", "more": ", ...", "name": "name"}
# What stands behind a helper, for a use that the patch does not reach.
_ADVICE = {
    "batch": "The largest batch of the engine's optimization profile",
    "precision": "A BuilderFlag of the config, up to TensorRT 10",
    **dict.fromkeys(("execute", "execute_async"), "set_input_shape, then execute_v2 or execute_async_v3"),
    "enqueue": "setInputShape and setTensorAddress, then enqueueV3",
}


def port_file(file: File, module: str) -> list[Use]:
    """`module` is the name under which the target is imported."""
    outcomes: list[tuple[Site, str | None]] = []
    for mention in file.application.mentions[file.source]:
        if mention.fact.removed <= file.version:
            site = Site(file, mention.code, mention.fact)
            try:
                outcomes.append((site, _apply(site, mention)))
            except UnaffectedError:
                continue
    uses = [_described(site, obstacle) for site, obstacle in outcomes]
    uses += [replace(_described(site, ""), replacement=f"{site.remark}.") for site, _ in outcomes if site.remark]
    _add_helpers(file, [site.code for site, obstacle in outcomes if obstacle is None], module)
    return list(dict.fromkeys(uses))


def _apply(site: Site, mention: Mention) -> str | None:
    """None if it is patched, and else what stands in the way."""
    if site.file.edits.discards(site.code):
        raise UnaffectedError
    if mention.doubt or not site.fact.rule:
        return mention.doubt
    needs = set(site.file.helpers), site.file.lacks_module
    try:
        RULES[site.fact.rule](site)
    except NeedsPersonError as error:
        site.file.helpers, site.file.lacks_module = needs
        return str(error)
    return None


def _described(site: Site, obstacle: str | None) -> Use:
    source, fact = site.file.source, site.fact
    if obstacle is not None:
        replacement = ". ".join(filter(None, (_advice(fact), source.readable(obstacle)))) + "."
    elif site.changed:
        replacement = " ".join(source.readable(site.file.edits.text(site.changed)).split())
    else:
        replacement = "(removed)"
    since = "" if fact is RTX_MODULE else f" (TensorRT {fact.removed[0]})"
    name_at = max(site.code.start, site.code.end - len(fact.name)) if site.code.form == "member" else site.code.start
    return Use(
        file=source.path,
        line=source.text.count("\n", 0, name_at) + 1,
        api=_APIS.get(fact.name, fact.name),
        is_patched=obstacle is None,
        replacement=replacement,
        why=f"{fact.why}{since}.",
    )


def _advice(fact: Fact) -> str:
    if advice := _ADVICE.get(fact.rule) or _ADVICE.get(fact.name):
        return advice
    parts = string.Formatter().parse(fact.replacement)
    filled = "".join(text + (_FIELDS.get(name, "...") if name else "") for text, name, _, _ in parts)
    return filled.format(owner=fact.owner)


def _add_helpers(file: File, patched: list[Code], module: str) -> None:
    source = file.source
    is_python = source.language == "python"
    needs_module = is_python and any("{trt}" in HELPERS["python"][name] for name in file.helpers)
    trt = file.module() if needs_module or file.lacks_module else ""
    text = definitions(file.helpers, source, trt)
    if file.needs_unique_ptr and "memory" not in source.words and "<memory>" not in text:
        text = f"#include <memory>\n{text}"
    if file.lacks_module:
        text = f"import {module} as {trt}\n{text}"
    if not text:
        return
    offset = _after_imports([code for code in patched if code.form != "import"])
    following = source.text[offset:]
    gap = following[: len(following) - len(following.lstrip())].count("\n")
    text = text if offset else text.lstrip()
    file.edits.insert(offset, text + "\n" * max(0, 1 + is_python - gap))


def _after_imports(uses: list[Code]) -> int:
    """The start of a line of the outermost level, before every use. A header's guard counts as that level."""
    source = uses[0].source
    level = source.root
    while True:
        first = next(child for child in level.children if any(map(child.holds, uses)))
        is_guard = first.text.startswith("#ifndef") and all(map(first.holds, uses))
        if not is_guard:
            break
        level = first
    imports = [c for c in level.children if c.end <= first.start and "import" in (c.form, c.name) and c.form != "name"]
    if imports and source.line_end(imports[-1].end - 1) <= first.start:
        return source.line_end(imports[-1].end - 1)
    decorations = [inner.start for inner in first.descendants()]
    return source.line_start(min(decorations))
