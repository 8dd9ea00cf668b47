"""Apply the rules to a file, and tell what became of each use and of the application as a whole."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from uffmig.compat.porting.builds import is_overruled
from uffmig.compat.porting.code import Code
from uffmig.compat.porting.facts import RTX_MODULE, Fact
from uffmig.compat.porting.helpers import MIGRATED, PARSE_MIGRATED, definitions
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
    sites = []
    for mention in file.application.mentions[file.source]:
        if mention.fact.removed <= file.version and not file.edits.discards(mention.code):
            with contextlib.suppress(UnaffectedError):
                sites.append(_ported(file, mention))
    uses = [_described(site) for site in sites]
    uses += [
        replace(_described(site), is_patched=False, replacement=f"{site.remark}.") for site in sites if site.remark
    ]
    _add_helpers(file, [site.code for site in sites if site.obstacle is None], module)
    return list(dict.fromkeys(uses))


def _ported(file: File, mention: Mention) -> Site:
    site = Site(file, mention.code, mention.fact)
    if mention.doubt or not mention.fact.rule:
        site.obstacle = mention.doubt
        return site
    if is_overruled(mention, file.application.mentions[file.source]):
        site.obstacle = "The build takes a config, so this had no effect. Remove it, unless you want it there"
        return site
    try:
        RULES[site.fact.rule](site)
    except NeedsPersonError as error:
        site.obstacle = str(error)
    return site


def _described(site: Site) -> Use:
    source, fact, obstacle = site.file.source, site.fact, site.obstacle
    if obstacle is not None:
        replacement = ". ".join(filter(None, (_advice(fact), source.readable(obstacle)))) + "."
    elif site.changed:
        replacement = " ".join(source.readable(site.file.edits.text(site.changed)).split())
    else:
        replacement = "(removed)"
    since = "" if fact is RTX_MODULE else f" (TensorRT {fact.removed[0]})"
    name_at = site.code.start
    if site.code.form == "member":  # whose object may start on an earlier line
        name_at = max(name_at, site.code.end - len(fact.name))
    return Use(
        file=source.path,
        line=source.text.count("\n", 0, name_at) + 1,
        api=_APIS.get(fact.name, fact.name),
        is_patched=obstacle is None,
        replacement=replacement,
        why=f"{fact.why}{since}.",
    )


def _advice(fact: Fact) -> str:
    key = fact.name if fact.rule == "run" else fact.rule
    if key in _ADVICE:
        return _ADVICE[key]
    filled = re.sub(r"\{(\w+)\}", lambda field: _FIELDS.get(field[1], "..."), fact.replacement)
    return filled.format(owner=fact.owner)


def _add_helpers(file: File, patched: list[Code], module: str) -> None:
    source = file.source
    text = definitions(file.helpers, source, file.module, "" if file.imported_as else module)
    if source.language == "cpp":
        makes_config = any(build.new_config for build in file.builds.values())
        if makes_config and "memory" not in source.words and "<memory>" not in text:
            text = f"#include <memory>\n{text}"
    elif not file.imported_as and file.names_module:
        text = f"import {module} as {file.module}\n{text}"
    if not text:
        return
    offset = _after_imports([code for code in patched if code.form != "import"])
    following = source.text[offset:]
    gap = following[: len(following) - len(following.lstrip())].count("\n")
    if offset == 0:
        text = text.lstrip()
    blank_lines = 2 if source.language == "python" else 1
    file.edits.insert(offset, text + "\n" * (blank_lines - gap))


def _after_imports(uses: list[Code]) -> int:
    """The start of a line of the outermost level, before every use. A branch of `#if` that holds all counts as that."""
    source = uses[0].source
    level = source.root
    while True:
        first = next(child for child in level.children if any(map(child.holds, uses)))
        is_guard = first.form == "branch" and first.text.startswith("#") and all(map(first.holds, uses))
        others = [child for child in first.children if child.text.startswith("#el")]
        if not is_guard or len({other.holds(use) for other in others for use in uses}) > 1:
            break
        level = first
    imports = [c for c in level.children if c.end <= first.start and "import" in (c.form, c.name) and c.form != "name"]
    if imports and source.line_end(imports[-1].end - 1) <= first.start:
        return source.line_end(imports[-1].end - 1)
    decorations = [inner.start for inner in first.descendants()]
    return source.line_start(min(decorations))


def notes_on(files: Sequence[File], is_rtx: bool) -> Iterator[str]:
    helpers = {name for file in files for name in file.helpers}
    users = [file for file in files if file.source in file.application.kinds.users]
    if helpers & PARSE_MIGRATED:
        yield f"In place of FOLDER/NAME.uff, the patched application reads FOLDER/{MIGRATED}/NAME.onnx."
    if any(file.mentions("deserialize") for file in users):
        yield "An engine loads only on the TensorRT that built it. Replace each one that the application saved."
    if helpers & {"_trt_item_shape", "itemShape"}:
        yield (
            "Shapes are patched to leave out the batch, as before. The old engine also padded some with ones: "
            "where the code reads single axes, check them against the bindings that `migrate` prints."
        )
    if any(file.source.language == "cpp" and file.version >= (10, 0) for file in users):
        library = "libtensorrt_onnxparser_rtx and libtensorrt_rtx" if is_rtx else "libnvonnxparser"
        yield f"Link {library}, not libnvparsers. Compile with -Wformat: macros may hide sizes that now have 64 bits."
    if is_rtx and users:
        yield "TensorRT-RTX has no stock plugins. For float32 accuracy, build and run with NVIDIA_TF32_OVERRIDE=0."
