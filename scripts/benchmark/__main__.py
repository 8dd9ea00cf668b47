"""Measure uffmig against tf2onnx, and print the tables of docs/benchmarks.md.

    python scripts/benchmark FOLDER [PART ...]

FOLDER keeps the models between runs. The parts:

    start     uffmig --help, and the imports that no conversion can do without
    convert   four networks, against tf2onnx (needs the extra `tf`)
    scaling   ten times the nodes, and ten times the weights
    nodes     only the conversion of 50,000 nodes
    pack      write FOLDER/gpu: both tools' ONNX files, without their weights
    gpu       engine latency, from FOLDER/gpu (needs a GPU, and no TensorFlow)
    nms       each form of suppression, and on TensorRT 8 the old plugin (needs a GPU)
    pack-old  write MobileNetV2 and the SSD as UFF files in FOLDER/gpu
    old       for each UFF file in FOLDER/gpu, its old engine against the new ones, in FP16 (needs a GPU and TensorRT 8)

The first three run by default.
"""

import argparse
from pathlib import Path

import converting
import latency
import old_engines
import scaling
import suppression

import uffmig

PARTS = {
    "start": converting.start,
    "convert": converting.compare,
    "scaling": scaling.measure,
    "nodes": scaling.many_nodes,
    "pack": latency.pack,
    "gpu": latency.measure,
    "nms": suppression.measure,
    "pack-old": old_engines.pack,
    "old": old_engines.measure,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS)[:3])
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    try:
        for part in arguments.parts:
            PARTS[part](arguments.folder)
    except uffmig.UffmigError as error:
        raise SystemExit(str(error)) from error
