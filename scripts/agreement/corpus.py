"""The models that TensorRT is asked about, as one archive."""

import random
import warnings
import zipfile

from families import FAMILIES
from onnx.backend.test.case.node import collect_testcases
from variants import drafts_by_op, variant

FAMILY_SHARE = 0.2
ATTEMPTS = 20  # for one op


def make_corpus(seed, count):
    """ONNX's node tests, then `count` different variants."""
    warnings.simplefilter("ignore")  # the tests overflow on purpose
    tests, rng = collect_testcases(None), random.Random(seed)
    corpus = {f"node/{test.name}": test.model.SerializeToString() for test in tests}
    drafts, seen = drafts_by_op(tests), set(corpus.values())
    while len(corpus) < len(tests) + count:
        if rng.random() < FAMILY_SHARE:
            make = rng.choice(FAMILIES)
            kind, attempts = make.__name__, (make(rng) for _ in range(ATTEMPTS))
        else:
            kind = rng.choice(sorted(drafts))
            attempts = (variant(rng.choice(drafts[kind]), rng) for _ in range(ATTEMPTS))
        model = next(filter(None, attempts), None)
        if model and (content := model.SerializeToString()) not in seen:
            seen.add(content)
            corpus[f"variant/{kind}-{seed}-{len(corpus) - len(tests)}"] = content
    return corpus


def write_corpus(corpus, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in corpus.items():
            archive.writestr(f"{name}.onnx", content)
