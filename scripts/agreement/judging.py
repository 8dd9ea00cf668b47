"""Hold the rules of `check`, with no help from TensorRT, against stored verdicts."""

import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import onnx_ir as ir
from asking import digest

from uffmig.commands.mending import open_and_repair
from uffmig.errors import InputError
from uffmig.progress import quiet
from uffmig.reading.formats import open_model
from uffmig.repair.telling import left_blockers, refusals

AGREE, FALSE_ALL_CLEAR, FALSE_ALARM, BUILDER = "agree", "false all-clear", "false alarm", "only the builder refuses"


def checked(content, target):
    """The rules that block the model, and what `fix` writes if it changes the model and leaves no blocker."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.onnx").write_bytes(content)
        try:
            model, _, outcome = open_and_repair(open_model(Path(folder, "model.onnx")), {"target": target}, (), quiet)
        except InputError:
            return ["unreadable"], None
    rules = sorted({refusal.rule for refusal in refusals(outcome, blocking=True)})
    is_mended = outcome.mended and not left_blockers(outcome)
    return rules, ir.to_proto(model).SerializeToString() if is_mended else None


def mended(corpus, target):
    written = {f"fixed/{name}": checked(content, target)[1] for name, content in corpus.items()}
    return {name: content for name, content in written.items() if content}


def outcome_of(rules, verdict):
    if not verdict.get("parses"):
        return AGREE if rules else FALSE_ALL_CLEAR
    if not rules:
        return AGREE
    return BUILDER if verdict.get("builds") is False else FALSE_ALARM


def report(corpus, verdicts, target):
    """List each disagreement with the parser, and count them for each part of the corpus."""
    counts = defaultdict(Counter)
    for name, content in corpus.items():
        part = counts[name.partition("/")[0]]
        if (verdict := verdicts.get(digest(content))) is None:
            part["not asked"] += 1
            continue
        rules = checked(content, target)[0]
        outcome = outcome_of(rules, verdict)
        part.update([outcome, "models", *["refused"] * (not verdict.get("parses"))])
        if outcome != AGREE:
            print(f"{outcome}: {name}: {', '.join(rules) or verdict['said'][:300]}")
    for name, part in counts.items():
        print(f"{name}: {part[AGREE] / max(part['models'], 1):.2%} agree; {dict(part)}")
