"""A small run of scripts/agreement, against the real TensorRT-RTX parser."""

import re
import subprocess
import sys

from tests.support.samples import ROOT


def test_the_rules_agree_with_the_parser_and_what_fix_writes_parses(tmp_path):
    def run(script, *arguments):
        command = [sys.executable, ROOT / "scripts" / script, *arguments]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    def counts(corpus):
        run("agreement/asking.py", corpus, "verdicts.jsonl")
        last = run("agreement", "compare", corpus, "verdicts.jsonl", "--target", "rtx").partition("all: ")[2]
        return {name: int(count) for name, count in re.findall(r"'([^']+)': (\d+)", last.splitlines()[0])}

    run("agreement", "make", "corpus.zip", "--count", "400")
    found = counts("corpus.zip")
    assert found["refused"] > 500 and found["agree"] >= 0.98 * found["models"], found
    run("agreement", "fix", "corpus.zip", "fixed.zip", "--target", "rtx")
    found = counts("fixed.zip")
    assert found["models"] > 100 and "refused" not in found, found
