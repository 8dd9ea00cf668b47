"""Remarks on a map. They are collected while a map is applied, and printed when a script runs."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from contextvars import ContextVar

from uffmig.core.findings import Finding

_collected: ContextVar[list[Finding] | None] = ContextVar("findings", default=None)


def note(message: str) -> None:
    findings = _collected.get()
    if findings is None:
        print(f"note: {message}", file=sys.stderr)
    else:
        findings.append(Finding(message=message))


@contextlib.contextmanager
def collecting() -> Iterator[list[Finding]]:
    findings: list[Finding] = []
    token = _collected.set(findings)
    try:
        yield findings
    finally:
        _collected.reset(token)
