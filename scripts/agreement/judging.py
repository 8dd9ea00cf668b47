"""Hold the rules of `check`, with no help from TensorRT, against stored verdicts."""

import re
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import onnx
import onnx_ir as ir
from asking import digest

from uffmig.commands.mending import open_and_repair
from uffmig.errors import InputError
from uffmig.progress import quiet
from uffmig.reading.formats import open_model
from uffmig.repair.telling import left_blockers, refusals

AGREE, FALSE_ALL_CLEAR, FALSE_ALARM = "agree", "false all-clear", "false alarm"
BUILDER, MISREAD = "parsed, but not built", "parsed, to the wrong shape"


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


def outcome_of(rules, verdict, content):
    if not verdict.get("parses"):
        return AGREE if rules else FALSE_ALL_CLEAR
    if not rules:
        return AGREE
    if verdict.get("builds") is False:
        return BUILDER
    return MISREAD if _has_wrong_shape(verdict, content) else FALSE_ALARM


def _has_wrong_shape(verdict, content):
    for value, found in zip(onnx.load_from_string(content).graph.output, verdict["outputs"], strict=False):
        sizes = [int(size) for size in re.findall(r"-?\d+", found.partition(" ")[2])]
        stated = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        if len(sizes) != len(stated) or any(0 < one != other > 0 for one, other in zip(sizes, stated, strict=True)):
            return True
    return False


def report(corpus, verdicts, target):
    """List and count the disagreements with the parser. Returns the models that only `check` refuses."""
    counts, disputed = defaultdict(Counter), {}
    for name, content in corpus.items():
        if (verdict := verdicts.get(digest(content))) is None:
            continue
        rules = checked(content, target)[0]
        outcome = outcome_of(rules, verdict, content)
        for part in (name.partition("/")[0], "all"):
            counts[part].update([outcome, "models", *["refused"] * (not verdict.get("parses"))])
        if outcome != AGREE:
            print(f"{outcome}: {name}: {', '.join(rules) or verdict['said'][:300]}")
        if outcome == FALSE_ALARM:
            disputed[name] = content
    for name, part in counts.items():
        print(f"{name}: {part[AGREE] / part['models']:.2%} agree with the parser; {dict(part)}")
    return disputed
