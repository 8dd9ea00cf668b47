"""Fill the templates. Every value is text, and is escaped on its way in."""

from __future__ import annotations

import functools
import itertools
import re
from pathlib import Path

import jinja2

from uffmig.api.pages import plots
from uffmig.comparison import tables
from uffmig.comparison.verification.images import DRAWN_FROM
from uffmig.core.text import write_text

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_TONES = {"passed": "good", "verified": "good", "agree": "good", "failed": "bad", "differ": "bad", "refused": "bad"}


def render(template: str, **values: object) -> str:
    page = _environment().get_template(template).render(values)
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], page)


def save_page(content: str, path: Path) -> None:
    write_text(path, content)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("uffmig.api.pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(
        TONES=_TONES,
        DRAWN_FROM=DRAWN_FROM,
        MOST_WIRINGS=plots.MOST_WIRINGS,
        OUTPUT_COLUMNS=tables.OUTPUT_COLUMNS,
        SPEED_COLUMNS=tables.SPEED_COLUMNS,
        output_figures=tables.output_figures,
        speed_figures=tables.speed_figures,
        timed_runs=plots.timed_runs,
        miswired_first=plots.miswired_first,
        zip_longest=itertools.zip_longest,
        ErrorScale=plots.ErrorScale,
        LatencyScale=plots.LatencyScale,
        WiringRows=plots.WiringRows,
        Picture=plots.Picture,
    )
    return environment


def _shown(value: object) -> object:
    """A bare float is a coordinate. A template formats any other itself."""
    if value is None:
        return ""
    return round(value, 1) if isinstance(value, float) else value
