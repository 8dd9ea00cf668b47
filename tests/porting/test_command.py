import json
import sys

import pytest

GOOD = "import tensorrt\nprint(engine.get_binding_name(0))\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "good.py").write_text(GOOD)


def test_the_listing_has_place_replacement_and_reason(cli, tmp_path):
    outcome = cli("port", "good.py")
    assert outcome.status == 0
    for part in ("good.py:2  get_binding_name  engine.get_tensor_name(0)", "go by name", "--binary < port.patch"):
        assert part in outcome.out
    assert (tmp_path / "port.patch").read_text().startswith("--- a/good.py\n+++ b/good.py\n")


def test_files_that_do_not_parse_are_named_and_the_rest_go_on(cli, tmp_path):
    broken = {
        "two.py": b"x = 1\nprint 'a'\n",
        "bytes.py": b"\xff\xfe\x00a",
        "deep.py": b"x = " + b"1 + " * 2000 + b"1\n",
        "cut.cpp": b"int main( {{{ engine->getNbBindings(",
        "mac.h": b"// one\rint x;\r",
        "wide.h": "int x;".encode("utf-16"),
    }
    for name, content in {**broken, "empty.py": b"", "empty.h": b""}.items():
        (tmp_path / name).write_bytes(content)
    outcome = cli("port", ".", "--json")
    result = json.loads(outcome.out)
    assert (outcome.status, result["format"], result["patch"]) == (1, "uffmig.porting", "port.patch")
    assert {each["file"] for each in result["unparsed"]} == set(broken)
    assert [use["file"] for use in result["uses"] if use["is_patched"]] == ["good.py"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gone.py"], "gone.py does not exist"),
        (["good.py", "-o", "good.py"], "would overwrite the input"),
        (["good.py", "-o", "other.cpp"], "named like a source"),
        (["good.py", "--target", "9"], "--target takes"),
    ],
)
def test_refusals(cli, tmp_path, arguments, message):
    outcome = cli("port", *arguments)
    assert outcome.status == 2 and message in outcome.err
    assert [path.read_text() for path in tmp_path.iterdir()] == [GOOD]


def test_without_the_extra_it_says_what_to_install(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "libcst", None)
    outcome = cli("port", "good.py")
    assert outcome.status == 3 and ".[port]" in outcome.err
