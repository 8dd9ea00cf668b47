"""Seeded random graphs of multi-output nodes, with random maps, agree with TensorFlow on every route."""

import numpy as np
import pytest

import uffmig
from tests.support.frozen import conv, freeze, tf
from tests.support.models import assert_same, noise, run_onnx
from tests.support.parser_rules import assert_parser_safe


class RandomModel:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.plugins, self.port_counts = [], {}

    def pick(self, items):
        return items[self.rng.integers(len(items))]

    def fork(self, x):
        """Three tensors of 6x4 pixels from one node or namespace. TensorFlow names them split, split_1, ..."""
        kind = self.pick(["split", "splitv", "unpack", "namespace", "topk"])
        x = conv(x, 6, seed=int(self.rng.integers(99)))
        if kind == "namespace":
            with tf.name_scope("gate") as scope:
                first, second = tf.split(tf.nn.relu(x), 2, 3)
                parts = [tf.tanh(second), first, tf.sigmoid(first - second)]
            key, count = scope[:-1], None
        else:
            parts = {
                "split": lambda: tf.split(x, 3, 3),
                "splitv": lambda: tf.split(x, [1, -1, 2], 3),
                "unpack": lambda: tf.unstack(tf.reshape(x, [-1, 3, 6, 4, 2]), axis=1),
                "topk": lambda: list(tf.nn.top_k(x, 2)),
            }[kind]()
            key, count = parts[0].op.name, len(parts)
            self.port_counts[f"_{parts[0].op.type}"] = count
        if kind == "topk":
            parts[1] = tf.cast(parts[1], tf.float32)
        if kind == "namespace" or self.rng.random() < 0.6:
            op = f"Fork{len(self.plugins)}_TRT"
            self.plugins.append((key, self.pick([key, f"Plugin{len(self.plugins)}"]), op))
            self.port_counts[f"_{op}"] = count or 1
        return [tf.identity(part) if self.rng.random() < 0.3 else part for part in parts]

    def build(self, x):
        for _ in range(self.rng.integers(1, 4)):
            parts = self.fork(x)
            chosen = [self.pick(parts) for _ in range(self.rng.integers(2, 5))]
            x = tf.concat(parts if self.rng.random() < 0.2 else chosen, 3)
        return [tf.tanh(x, name="y"), self.pick(parts)]

    def write_map(self, path):
        entries = "".join(f"{k!r}: gs.create_plugin_node({name!r}, op={op!r}, n=1), " for k, name, op in self.plugins)
        path.write_text(
            f"import graphsurgeon as gs\ndef preprocess(graph):\n    graph.collapse_namespaces({{{entries}}})"
        )
        return path


@pytest.mark.parametrize("seed", range(60))
def test_every_route_agrees_with_tensorflow(seed, tmp_path):
    model = RandomModel(seed)
    frozen = freeze(tmp_path / "m.pb", model.build, x=[None, 6, 4, 3])
    plugin_map, feed = model.write_map(tmp_path / "config.py"), {"x": noise(2, 6, 4, 3, seed=seed)}
    # The second output is a port, where the map leaves its name alone.
    node = frozen.outputs[1].split(":")[0]
    if any(node.startswith(f"{key}/") or node == key != name for key, name, _ in model.plugins):
        frozen.outputs.pop()
    expected, options = frozen.run(feed), {"plugin_map": plugin_map, "outputs": frozen.outputs}

    assert_same(run_onnx(uffmig.convert(frozen.path, tmp_path / "pb.onnx", **options).path, feed), expected)
    bind = model.pick([None, None, "index"])
    written = uffmig.convert(frozen.path, tmp_path / "m.uff", bind=bind, keep_plugins=True, **options)
    mended = uffmig.fix(written.path, tmp_path / "again.uff", source=frozen.path, plugin_map=plugin_map)
    for uff in (written, mended):
        assert_parser_safe(uff.path, model.port_counts)
        back = uffmig.convert(uff.path, tmp_path / "uff.onnx", source=frozen.path, plugin_map=plugin_map)
        assert not [note for note in back.notes if "ports that this node reads" in note.message]
        assert [output.name for output in back.outputs] == [output.name for output in uff.outputs]
        assert_same(run_onnx(back.path, feed), expected)
