"""The models in samples/, and TensorFlow's recorded outputs for them."""

from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
CLASSIFIER = ROOT / "samples/classifier/model.uff"
SPLIT = ROOT / "samples/split/model.pb"
SPLIT_MAP = SPLIT.with_name("config.py")


def recording(model):
    with np.load(model.with_name("tensorflow.npz")) as stored:
        return {"image": stored["image"]}, [stored["output"]]
