"""The manual describes the product as it is."""

import re
import shlex
import shutil

import pytest

import uffmig
from scripts import list_ops
from tests.support.models import assert_same, run_onnx
from tests.support.samples import ROOT, SPLIT, recording
from uffmig.frontend.user_plugins import USER_LOWERINGS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def test_the_readmes_commands_run(cli, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    monkeypatch.chdir(tmp_path)
    commands = re.findall(r"(?m)(?:^|\.venv/bin/)uffmig ([a-z]+ (?:samples|out)/.*)$", PAGES[0].read_text())
    assert len(commands) >= 7
    for command in commands:
        outcome = cli(*shlex.split(command))
        assert outcome.status == 0, (command, outcome.err)
    USER_LOWERINGS.clear()
    feed, expected = recording(SPLIT)
    assert_same(run_onnx(tmp_path / "out/split.onnx", feed), expected)


def test_the_list_of_ops_is_up_to_date():
    assert list_ops.PAGE.read_text() == list_ops.page()


def test_every_public_name_is_documented():
    words = set(re.findall(r"\w+", (ROOT / "docs/commands.md").read_text()))
    assert set(uffmig.__all__) | uffmig.ModelOptions.__annotations__.keys() <= words


@pytest.mark.parametrize(
    "command", ["migrate", "convert", "inspect", "check", "fix", "build", "compare", "record", "deploy", "port"]
)
def test_every_flag_is_documented(command, cli):
    flags = set(re.findall(r"(?m)^  (--?[\w-]+)", cli(command, "--help").out)) - {"--help"}
    assert "--json" in flags
    assert not {flag for flag in flags if flag not in MANUAL}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
