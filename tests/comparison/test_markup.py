"""The page shell keeps text as text."""

from uffmig.api.pages.markup import code, section, table, tag


def test_children_and_attributes_are_escaped_and_tags_are_not():
    assert (
        tag("p", "<b>", code("a&b"), None, title='"x\x1b')
        == '<p title="&quot;x\\x1b">&lt;b&gt;<code>a&amp;b</code></p>'
    )


def test_a_section_with_nothing_to_show_is_left_out():
    assert section("Notes", table(["name"], [])) is None
    assert "<td>0</td>" in section("Notes", table(["name"], [[0]]))
