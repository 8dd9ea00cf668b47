import os
import sys
from dataclasses import dataclass

import pytest

from uffmig.cli.app import main

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run a command line in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["uffmig", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run
