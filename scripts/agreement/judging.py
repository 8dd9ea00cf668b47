"""Hold the rules of `check`, with no help from TensorRT, against stored verdicts."""

import re
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import onnx
import onnx_ir as ir
from asking import digest

from uffmig.api.steps.repair import open_and_repair
from uffmig.core.errors import InputError
from uffmig.core.progress import quiet
from uffmig.formats.model_files import open_model
from uffmig.transforms.repair.findings import left_blockers, refusals

AGREE, FALSE_ALL_CLEAR, FALSE_ALARM = "agree", "false all-clear", "false alarm"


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


def has_other_shapes(content, verdict):
    for value, found in zip(onnx.load_from_string(content).graph.output, verdict["outputs"], strict=True):
        if not value.type.tensor_type.HasField("shape"):
            continue
        stated = [size.dim_value if size.HasField("dim_value") else -1 for size in value.type.tensor_type.shape.dim]
        sizes = [int(size) for size in re.findall(r"-?\d+", found.partition(" ")[2])]
        if len(stated) != len(sizes) or any(a != b and min(a, b) >= 0 for a, b in zip(stated, sizes, strict=True)):
            return True
    return False


def fault_of(content, verdict):
    """How TensorRT was seen to fail, or None."""
    if not verdict.get("parses"):
        return "refused"
    if verdict.get("builds") is False:
        return "not built"
    if has_other_shapes(content, verdict):
        return "another shape"
    return "other numbers" if verdict.get("miscomputes") else None


def doubted(corpus, verdicts, target):
    """The models that `check` blocks, and that TensorRT was not seen to fail."""
    sound = {name: content for name, content in corpus.items() if not fault_of(content, verdicts[digest(content)])}
    return {name: content for name, content in sound.items() if checked(content, target)[0]}


def report(corpus, verdicts, target):
    """List and count the disagreements."""
    counts = defaultdict(Counter)
    for name, content in corpus.items():
        if (verdict := verdicts.get(digest(content))) is None:
            continue
        rules, fault = checked(content, target)[0], fault_of(content, verdict)
        outcome = AGREE
        if bool(rules) != bool(fault):
            outcome = FALSE_ALARM if rules else FALSE_ALL_CLEAR
            print(f"{outcome}: {name}: {', '.join(rules) or fault}: {verdict['said'][:300]}")
        for part in (name.partition("/")[0], "all"):
            counts[part].update([outcome, "models", fault or "taken"])
    for name, part in counts.items():
        print(f"{name}: {part[AGREE] / part['models']:.2%} agree; {dict(part)}")
