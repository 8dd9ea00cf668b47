"""Every command of the guides runs as printed."""

import re
import shlex
import shutil

import pytest

from tests.support.samples import ROOT

GUIDES = sorted((ROOT / "docs/guides").glob("*.md"))


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guides_commands_run(page, cli, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    monkeypatch.chdir(tmp_path)
    script = "".join(re.findall(r"(?ms)^```sh\n(.*?)^```", page.read_text())).replace("\\\n", " ")
    lines = re.findall(r"(?m)^uffmig (.*?)(?:# exit status (\d))?$", script)
    assert lines
    for line, status in lines:
        outcome = cli(*shlex.split(line, comments=True))
        assert outcome.status == int(status or 0), (line, outcome.err)
