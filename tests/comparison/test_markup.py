"""A page keeps text as text."""

from pathlib import Path

from uffmig.api.folders.summary import Outcome, Summary
from uffmig.api.pages.reports import summary_page


def test_text_and_links_are_escaped_and_unprintable_characters_shown():
    outcome = Outcome(
        model=Path("in/<b>\udce9.uff"),
        source=None,
        plugin_map=None,
        folder=Path('out/a" b'),
        verdict="crashed",
        detail="a&b\x1b\u202e",
        exit_status=1,
    )
    page = summary_page(Summary(source=Path("in"), folder=Path("out"), models=(outcome,)))
    assert '<a href="a%22%20b/report.json"><code>&lt;b&gt;\\udce9.uff</code></a>' in page
    assert ">a&amp;b\\x1b\\u202e<" in page and "<h2>Failed</h2>" in page and "None" not in page
