"""Names from a model never become paths, shell words or markup, and no output replaces an input."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx.helper import make_node

from tests.robustness.commands import COMMANDS, contents, write_inputs
from tests.sources.files import model_of, save, tensor
from tests.support.samples import SPLIT, SPLIT_MAP
from uffmig.core.text import shell_line
from uffmig.formats.config_file import read_config

NAME = '../../x $(touch ran) `touch ran` "; [bold]z[/red] <script> \x1b[2J\x9b\u202e\u2066\nspoof=1'
STEERING = re.compile("[\x1b\x9b\u202e\u2066]")


def as_bash_reads(words):
    said = subprocess.run(["bash", "-c", f"printf '%s\\0' {words}"], capture_output=True, check=True).stdout
    assert not Path("ran").exists()
    return said.decode().split("\0")[:-1]


@pytest.mark.parametrize("line", COMMANDS.values(), ids=COMMANDS)
def test_names_stay_names(line, cli, here):
    write_inputs(f"{NAME}a", f"{NAME}b")
    before = contents(here)
    done = cli(*line.split())
    assert done.status == 0, done
    assert not STEERING.search(done.out + done.err)
    assert not re.search(r"(?m)^ {0,2}spoof", done.out + done.err)
    assert "[bold]z[/red]" in done.out or "folder" in line or "../" not in done.out
    written = contents(here / "a/b/work/out")
    assert contents(here) == before | written
    assert not any("ran" in str(path.relative_to(here)) for path in written)
    assert not any(b"<script>" in content for path, content in written.items() if path.suffix == ".html")
    for command in re.findall(r"(?m)^  ((?:trtexec|uffmig) .*)", done.out):
        assert (
            any(word.startswith(f"--minShapes={NAME}a:") for word in as_bash_reads(command)) or "Shapes" not in command
        )


@pytest.mark.parametrize("word", [NAME, "it's $HOME", "", "a\\b\té", "plain"])
def test_a_shell_reads_back_what_was_quoted(word, here):
    assert as_bash_reads(line := shell_line([word, word])) == [word, word]
    assert line.isprintable()


@pytest.mark.parametrize("line", ["build m.onnx -o e", "migrate m.onnx -o out", "record m.onnx --script out"])
def test_a_suggested_option_is_safe_to_paste(line, cli, here):
    save(model_of([make_node("Relu", [NAME], ["y"])], [tensor(NAME, 1, "w")], [tensor("y", 1, "w")]), "m.onnx")
    (word,) = re.findall(r"--shape (\S+)\.$", cli(*line.split()).err)
    assert re.fullmatch(rf"{re.escape(NAME)}:-?1xSIZE", *as_bash_reads(word))


def test_a_name_adds_no_setting_to_a_config(here):
    Path("c.txt").write_text("[property]\noutput-blob-names=y\n")
    Path("c.txt").write_text(read_config(Path("c.txt")).edited({"output-blob-names": {"output-blob-names": NAME}}))
    assert [entry.key for entry in read_config(Path("c.txt")).entries] == ["output-blob-names"]


@pytest.mark.parametrize(
    "line",
    [
        *(
            f"{command} in/{name}"
            for command in ("convert in/m.onnx -o", "fix in/m.onnx -o", "build in/m.onnx -o", "record in/m.onnx -o")
            for name in ("m.onnx", "weights", "link")
        ),
        *(f"compare in/m.uff in/m.onnx --html in/{name}" for name in ("m.uff", "m.onnx", "weights")),
        "fix in/m.onnx -O zero -o in/weights",
        "fix in/m.onnx --inputs in/x.onnx.data -o in/x.onnx",
        "migrate in/m.onnx -o in",
        "migrate in/m.uff --inputs in/summary.json -o in --calibration in/m.onnx",
        "migrate in/folder --inputs in/summary.json -o in",
        "record in/m.onnx --inputs in/summary.json -o in/summary.json",
        *(f"{command} in/model.pb -p in/config.py -o in/config.py" for command in ("convert", "build", "record")),
        "record in/model.pb -p in/uffmig_record.py --script in",
        "deploy in/infer.txt -o in",
        "deploy in/folder/weights -o in",
        "deploy in/folder/config.py -p in/config.py -o in",
    ],
)
def test_no_output_replaces_an_input(line, cli, here):
    write_inputs(save_as_external_data=True, location="weights")
    Path("in/link").symlink_to("m.onnx")
    for source, name in ((SPLIT, "model.pb"), (SPLIT_MAP, "config.py"), (SPLIT_MAP, "uffmig_record.py")):
        shutil.copyfile(source, f"in/{name}")
    for name in ("summary.json", "x.onnx.data"):
        with Path("in", name).open("wb") as file:
            np.save(file, np.ones((2, 50), "f"))
    Path("in/folder/weights").write_text("[property]\nuff-file=m.uff\nlabelfile-path=../weights\n")
    Path("in/folder/config.py").write_text("[property]\nuff-file=m.uff\n")
    before = contents(here)
    refused = cli(*line.split())
    assert (refused.status, contents(here)) == (2, before)
    assert "would overwrite the input" in refused.err
