"""The outcome of a migration, and how report.json is opened."""

from __future__ import annotations

import dataclasses
import functools
import json
from dataclasses import dataclass
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from uffmig.core.errors import InputError
from uffmig.core.files import AnyPath, read_text_bytes
from uffmig.core.measurements import Drawing, Speed, Trace, Wiring
from uffmig.core.results import FORMAT_VERSION, Check, Conversion, Engine, Result, Verdict


@dataclass(frozen=True, kw_only=True)
class Report(Result):
    """The outcome of a migration, as stored in report.json."""

    verdict: Verdict
    summary: str
    checks: tuple[Check, ...]
    conversion: Conversion
    engine: Engine | None
    uff: Conversion | None = None
    uff_engine: Engine | None = None
    missing: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    traces: tuple[Trace, ...] = ()
    speeds: tuple[Speed, ...] = ()
    drawings: tuple[Drawing, ...] = ()
    wirings: tuple[Wiring, ...] = ()


def load_report(path: AnyPath) -> Report:
    """Open a report.json that this or an earlier release wrote."""
    try:
        stored = json.loads(read_text_bytes(Path(path)))
        if stored.pop("format") != "uffmig.report":
            raise ValueError("it holds another kind of result")
        version = stored.pop("format_version")
        if version > FORMAT_VERSION:
            raise InputError(f"{path} has format version {version}, from a newer uffmig. Upgrade uffmig to open it.")
        report: Report = _restore(Report, stored)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not a report that `uffmig migrate` wrote ({error!r:.200}).") from error
    return report


def _restore(kind: Any, stored: Any) -> Any:
    """The value of the annotated type `kind`, from its JSON form."""
    origin, members = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        if type(stored) in members:
            return stored
        return _restore(members[0], stored)
    if origin is tuple and isinstance(stored, list):
        return tuple(_restore(members[0], item) for item in stored)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields = _field_types(kind)
        return kind(**{key: _restore(fields[key], value) for key, value in stored.items()})
    if kind is Path:
        return Path(stored)
    if type(stored) is kind or (kind, type(stored)) == (float, int) or (origin is Literal and stored in members):
        return stored
    raise TypeError(f"it has {stored!r:.40} in place of {kind}")


_field_types = functools.cache(get_type_hints)
