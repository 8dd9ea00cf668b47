"""Measure how often `check` agrees with a real ONNX parser. docs/guides/rejected-onnx.md has the figures.

python scripts/agreement make CORPUS.zip [--seed N] [--count N]
python scripts/agreement/asking.py CORPUS.zip VERDICTS.jsonl       where that TensorRT is
python scripts/agreement doubted CORPUS.zip VERDICTS.jsonl DOUBTED.zip --target V     then ask with --depth run
python scripts/agreement compare CORPUS.zip VERDICTS.jsonl --target V
python scripts/agreement fix CORPUS.zip FIXED.zip --target V       then ask about FIXED.zip, and compare it
"""

import argparse

from asking import read_corpus, read_verdicts
from corpus import make_corpus, write_corpus
from judging import doubted, mended, report

options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
steps = options.add_subparsers(dest="step", required=True)
make, doubt, compare, fix = map(steps.add_parser, ("make", "doubted", "compare", "fix"))
for step in (make, doubt, compare, fix):
    step.add_argument("corpus")
make.add_argument("--seed", type=int, default=1)
make.add_argument("--count", type=int, default=8000)
compare.add_argument("verdicts", nargs="+")
doubt.add_argument("verdicts", nargs="+")
doubt.add_argument("doubted")
fix.add_argument("fixed")
for step in (doubt, compare, fix):
    step.add_argument("--target", required=True)
given = options.parse_args()

if given.step == "make":
    write_corpus(make_corpus(given.seed, given.count), given.corpus)
elif given.step == "doubted":
    write_corpus(doubted(read_corpus(given.corpus), read_verdicts(*given.verdicts), given.target), given.doubted)
elif given.step == "compare":
    report(read_corpus(given.corpus), read_verdicts(*given.verdicts), given.target)
else:
    write_corpus(mended(read_corpus(given.corpus), given.target), given.fixed)
