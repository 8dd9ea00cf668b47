"""Run a GraphDef in TensorFlow: `python tf_worker.py FOLDER`.

A process of its own keeps TensorFlow's logs, memory and libraries away from TensorRT's.
The folder holds graph.pb, job.json and feeds.npz; this adds results.npz, or error.txt.
"""

import json
import sys
from pathlib import Path

import numpy as np


def main(folder: Path) -> None:
    import tensorflow as tf

    job = json.loads((folder / "job.json").read_text())
    feeds = np.load(folder / "feeds.npz")
    results = []
    # Each op runs as written: some of the optimizer's fusions fail on valid graphs.
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default():
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString((folder / "graph.pb").read_bytes()), name="")
        with tf.compat.v1.Session(config=config) as session:
            for run in range(job["runs"]):
                feed = {name: feeds[f"arr_{run * len(job['inputs']) + at}"] for at, name in enumerate(job["inputs"])}
                results += session.run(job["outputs"], feed)
    np.savez(folder / "results.npz", *results)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except Exception as error:
        (Path(sys.argv[1]) / "error.txt").write_text(getattr(error, "message", None) or repr(error), encoding="utf-8")
        sys.exit(1)
