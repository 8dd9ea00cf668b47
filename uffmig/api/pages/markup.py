"""The shell of every page. Whatever is not `Html` is text, and is escaped on its way in."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from uffmig.core.files import atomic

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_VOID = ("img", "meta")
_TONES = {
    **dict.fromkeys(("passed", "verified", "agree"), "good"),
    **dict.fromkeys(("failed", "differ", "refused"), "bad"),
}


class Html(str):
    """Markup that is safe to write as it is."""


def join(*parts: object) -> Html:
    """None is left out."""
    return Html("".join(part if isinstance(part, Html) else _escaped(part) for part in parts if part is not None))


def _escaped(content: object) -> str:
    return html.escape(_UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(content)))


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """`class_` stands for class, and `text_anchor` for text-anchor. None leaves an attribute out."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_escaped(round(value, 1) if isinstance(value, float) else value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Html(f"<{name}{written}>" if name in _VOID else f"<{name}{written}>{join(*children)}</{name}>")


def code(text: object) -> Html:
    return tag("code", text)


def aside(*parts: object) -> Html:
    return tag("p", *parts, class_="aside")


def badge(status: str) -> Html:
    return tag("span", status, class_=f"badge {_TONES.get(status, 'unsure')}")


def banner(verdict: str, *summary: object) -> Html:
    return tag(
        "div", tag("h2", verdict.capitalize()), tag("p", *summary), class_=f"verdict {_TONES.get(verdict, 'unsure')}"
    )


def bullets(items: Iterable[object]) -> Html | None:
    entries = [tag("li", item) for item in items]
    return tag("ul", *entries) if entries else None


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Html | None:
    if not (body := [tag("tr", *(tag("td", cell) for cell in row)) for row in rows]):
        return None
    head = tag("thead", tag("tr", *(tag("th", title) for title in header)))
    return tag("div", tag("table", head, tag("tbody", *body)), class_="scroll")


def section(title: object, *content: Html | None) -> Html | None:
    """Nothing, if there is no content."""
    return tag("section", tag("h2", title), *content) if any(content) else None


def page(title: str, *body: Html | None) -> Html:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", Html(Path(__file__).with_name("style.css").read_text(encoding="utf-8"))),
    )
    return Html(f"<!doctype html>\n{tag('html', head, tag('body', tag('main', tag('h1', title), *body)), lang='en')}\n")


def save_page(content: Html, path: Path) -> None:
    with atomic(path) as scratch:
        scratch.write_text(content, encoding="utf-8")
