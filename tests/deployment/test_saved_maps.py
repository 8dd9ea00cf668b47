"""TOML maps as people save them."""

import pytest

import uffmig
from tests.support.samples import SPLIT

MAP = '# Moitiés\nversion = 1\n[[plugin]]\nname = "Halves"\nop = "Split_TRT"\nreplaces = ["split"]\n'


def plugins(tmp_path, content):
    (tmp_path / "map.toml").write_bytes(content)
    return uffmig.inspect(SPLIT, plugin_map=tmp_path / "map.toml").plugins


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_an_encoding_changes_nothing(tmp_path, encoding):
    assert plugins(tmp_path, MAP.replace("\n", "\r\n").encode(encoding)) == ("Split_TRT",)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("op =", "op\N{NO-BREAK SPACE}=", "no-break spaces"),
        ("\n", "\r", "CR alone"),
        ("# Moitiés", "```toml", "``` lines"),
        ("= 1", '= "1"', "without quotes"),
        ("= 1", "= 1;", "line 2, column 12"),
    ],
)
def test_a_refusal_names_the_cause(tmp_path, old, new, cause):
    with pytest.raises(uffmig.InputError, match=cause):
        plugins(tmp_path, MAP.replace(old, new).encode())
