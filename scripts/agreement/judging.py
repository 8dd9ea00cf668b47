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

AGREE, FALSE_ALL_CLEAR, FALSE_ALARM = "agree", "false all-clear", "false alarm"
ON_PURPOSE = "parsed, and blocked on purpose"
# Rules for what the parser lets through, while the builder fails or the engine computes something else.
BEYOND_THE_PARSER = {
    *("int8-convolution", "int8-inside", "nms-on-rtx", "topk-size"),
    *("int64-value", "loop-grows", "loop-length", "opset", "quantized-form", "reduce-no-axes", "rnn-layout"),
    *("rnn-parameters", "scatter-reduction", "shape-range"),
}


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
    return FALSE_ALARM if BEYOND_THE_PARSER.isdisjoint(rules) else ON_PURPOSE


def report(corpus, verdicts, target):
    """List and count the disagreements with the parser."""
    counts = defaultdict(Counter)
    for name, content in corpus.items():
        if (verdict := verdicts.get(digest(content))) is None:
            continue
        rules = checked(content, target)[0]
        outcome = outcome_of(rules, verdict)
        for part in (name.partition("/")[0], "all"):
            counts[part].update([outcome, "models", *["refused"] * (not verdict.get("parses"))])
        if outcome != AGREE:
            print(f"{outcome}: {name}: {', '.join(rules) or verdict['said'][:300]}")
    for name, part in counts.items():
        same, others = part[AGREE] / part["models"], part[AGREE] / (part["models"] - part[ON_PURPOSE])
        print(f"{name}: {same:.2%} agree, or {others:.2%} of those not blocked on purpose; {dict(part)}")
