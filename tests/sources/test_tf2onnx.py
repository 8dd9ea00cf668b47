"""The way through tf2onnx. Each conversion starts TensorFlow, so each test covers much."""

import importlib.util

import numpy as np
import onnxruntime
import pytest

import uffmig
from tests.support.frozen import conv, freeze, tf, weights
from tests.support.models import assert_same, noise, op_counts, run_onnx
from tests.support.samples import CLASSIFIER, SPLIT, SPLIT_MAP

pytest.importorskip("tf2onnx")


def recurrent(x):
    """Stacks a state over the 5 steps of x, as an RNN does. Only tf2onnx has Atan2."""
    steps = tf.transpose(x, [1, 0, 2])
    step = lambda state, row: tf.atan2(state @ weights(3, 3) + row, 1 + row * row)  # noqa: E731
    return tf.transpose(tf.scan(step, steps, tf.zeros_like(steps[0])), [1, 0, 2], name="states")


def statuses(report):
    return {check.name: check.status for check in report.checks}


def test_a_loop_is_migrated_with_our_bindings(tmp_path):
    def build(x, scale):
        left, right = tf.split(recurrent(x) * scale[:, None], [2, 3], 1, name="halves")
        return right, left

    frozen = freeze(tmp_path / "m.pb", build, x=(None, 5, 3), scale=(None, 3))
    report = uffmig.migrate(frozen.path, tmp_path / "out", outputs=frozen.outputs)
    conversion, feed = report.conversion, {"x": noise(4, 5, 3), "scale": noise(4, 3)}
    assert [(e.name, e.shape) for e in conversion.inputs] == [("x", ("batch", 5, 3)), ("scale", ("batch", 3))]
    assert [entry.name for entry in conversion.outputs] == ["halves_1", "halves"]
    assert "Converted by tf2onnx" in conversion.notes[0].message and "Atan2" in conversion.notes[0].message
    assert statuses(report)["ONNX Runtime matches TensorFlow"] == "passed"
    assert report.verdict != "failed"
    assert_same(run_onnx(conversion.path, feed), frozen.run(feed))


def test_the_map_the_old_binding_and_inference_mode_are_honoured(tmp_path):
    def build(x):
        with tf.name_scope("block"):
            y = conv(x, 4)
        y = tf.nn.relu6(y, name="clip")
        training = tf.placeholder(tf.bool, (), name="is_training")
        y = tf.cond(training, lambda: tf.nn.dropout(y, rate=0.5), lambda: y)
        doubled = tf.while_loop(lambda v: tf.reduce_sum(v) < 1e4, lambda v: 2 * v + 1, [y], return_same_structure=True)
        return tf.identity(tf.negative(doubled[0], name="unwanted"), name="y")

    frozen = freeze(tmp_path / "m.pb", build, x=(None, 6, 5, 3))
    (tmp_path / "config.py").write_text(
        "import graphsurgeon as gs\n"
        "def preprocess(graph):\n"
        "    graph.collapse_namespaces({'block': gs.create_plugin_node('block', op='Block_TRT')})\n"
        "    graph.collapse_namespaces({'clip': gs.create_node('clip', op='Clip_TRT', clipMin=0., clipMax=6.)})\n"
        "    graph.forward_inputs(graph.find_nodes_by_name('unwanted'))\n"
    )
    options = {"plugin_map": tmp_path / "config.py", "outputs": ["y"], "via": "tf2onnx", "uff_inputs": {"x": (3, 6, 5)}}
    conversion, x = uffmig.convert(frozen.path, tmp_path / "m.onnx", **options), noise(2, 6, 5, 3)
    assert [(entry.name, entry.shape) for entry in conversion.inputs] == [("x", ("batch", 3, 6, 5))]
    assert "If" not in op_counts(conversion.path)
    (expected,) = frozen.run({"x": x, "is_training": False})
    assert_same(run_onnx(conversion.path, {"x": x.transpose(0, 3, 1, 2)}), [-expected])


def test_a_loop_over_the_batch_with_a_zero_state_builds(tmp_path):
    def build(x):
        zero = tf.fill(tf.concat([[5], [3]], 0), 0.0)
        return tf.scan(lambda state, item: tf.atan2(state + item, 1 + item * item), x, zero)

    frozen = freeze(tmp_path / "m.pb", build, x=(None, 5, 3))
    conversion, feed = uffmig.convert(frozen.path, tmp_path / "m.onnx"), {"x": noise(4, 5, 3)}
    assert_same(run_onnx(conversion.path, feed), frozen.run(feed))
    uffmig.build(conversion.path, tmp_path / "m.engine", max_batch=4)


def test_a_loop_that_tf2onnx_would_misread_is_refused(tmp_path):
    frozen = freeze(tmp_path / "m.pb", lambda x: tf.scan(tf.atan2, x, x[0], reverse=True), x=(5, 3))
    with pytest.raises(uffmig.InputError, match="tf2onnx ignores the index"):
        uffmig.convert(frozen.path, tmp_path / "m.onnx")


def test_a_form_beyond_the_table_and_an_output_of_unknown_rank(tmp_path):
    def build(x):
        axis = tf.argmax(x[0, 0], output_type=tf.int32)
        return tf.raw_ops.MatrixDiagPartV3(input=x, k=[-1, axis], padding_value=0.0), tf.nn.top_k(x, axis + 1)[0]

    frozen, feed = freeze(tmp_path / "m.pb", build, x=(2, 5, 3)), {"x": noise(2, 5, 3)}
    conversion = uffmig.convert(frozen.path, tmp_path / "m.onnx", outputs=frozen.outputs)
    assert "MatrixDiagPartV3, this form of TopKV2" in conversion.notes[0].message
    assert_same(onnxruntime.InferenceSession(conversion.path).run(None, feed), frozen.run(feed))


def test_tf2onnx_is_stopped_at_its_limit(monkeypatch, tmp_path):
    for name in ("TF2ONNX_SECONDS", "TF2ONNX_SECONDS_PER_NODE"):
        monkeypatch.setattr(f"uffmig.compat.fallback.conversion.{name}", 0)
    with pytest.raises(uffmig.InputError, match="did not end within"):
        uffmig.convert(freeze(tmp_path / "m.pb", recurrent, x=(None, 5, 3)).path, tmp_path / "m.onnx")


def test_what_neither_converts_is_refused_with_both_reasons(cli, tmp_path):
    frozen = freeze(tmp_path / "m.pb", lambda x: tf.lgamma(x, name="odd"), x=(None, 3))
    outcome = cli("convert", frozen.path, "-o", tmp_path / "m.onnx")
    assert outcome.status == 2
    assert "odd: the op Lgamma is not supported" in outcome.err
    assert "tf2onnx cannot convert it either: it has no ONNX form for Lgamma" in outcome.err
    assert "tensorflow" not in outcome.err  # its logs
    assert not (tmp_path / "m.onnx").exists()


@pytest.fixture
def without_tf2onnx(monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *rest: None if name == "tf2onnx" else find(name, *rest)
    )


@pytest.mark.usefixtures("without_tf2onnx")
@pytest.mark.parametrize("command", ["convert", "build", "migrate"])
def test_without_the_extra(command, cli, tmp_path):
    outcome = cli(command, freeze(tmp_path / "m.pb", recurrent, x=(None, 5, 3)).path, "-o", tmp_path / "out")
    assert outcome.status == 3
    assert 'pip install ".[tf]"' in outcome.err and "Atan2" in outcome.err
    assert not (tmp_path / "out").exists()


def test_a_tensorflow_that_does_not_load_hides_no_blocker(cli, tmp_path, monkeypatch):
    model = freeze(tmp_path / "m.pb", recurrent, x=(None, 5, 3)).path
    (tmp_path / "tensorflow.py").write_text("raise AttributeError('built for another NumPy')")
    monkeypatch.syspath_prepend(tmp_path)
    outcome = cli("convert", model, "-o", tmp_path / "m.onnx")
    assert outcome.status == 3 and "AttributeError" in outcome.err and "Atan2" in outcome.err


@pytest.mark.usefixtures("without_tf2onnx")  # a fallback would then exit with 3
@pytest.mark.parametrize(
    ("build", "shape", "options"),
    [
        (recurrent, (None, 5, 3), {"via": "uffmig"}),
        (lambda x: tf.lgamma(x), None, {}),
        (lambda x: tf.lgamma(x) * tf.Variable(1.0), (None, 3), {}),
    ],
    ids=["forbidden", "no shape", "not frozen"],
)
def test_other_faults_do_not_fall_back(build, shape, options, tmp_path):
    frozen = freeze(tmp_path / "m.pb", build, x=shape)
    with pytest.raises(uffmig.InputError, match="Cannot convert"):
        uffmig.convert(frozen.path, tmp_path / "m.onnx", outputs=frozen.outputs, **options)


def test_inspect_says_when_tf2onnx_would_be_used(tmp_path):
    path = freeze(tmp_path / "m.pb", recurrent, x=(None, 5, 3)).path
    found = [uffmig.inspect(path), uffmig.inspect(path, via="uffmig"), uffmig.inspect(SPLIT)]
    assert ["hand this model to tf2onnx" in str(each.notes) for each in found] == [True, False, False]


def test_uff_is_refused_on_either_side(tmp_path):
    for model, out in ((CLASSIFIER, "m.onnx"), (SPLIT, "m.uff")):
        with pytest.raises(uffmig.InputError, match="--via"):
            uffmig.convert(model, tmp_path / out, via="tf2onnx")


def test_migrate_compares_a_second_model(tmp_path):
    report = uffmig.migrate(SPLIT, tmp_path, plugin_map=SPLIT_MAP, via="tf2onnx")
    assert statuses(report)["tf2onnx's ONNX matches TensorFlow"] == "passed"
    assert b"tf2onnx" in (tmp_path / "model.tf2onnx.onnx").read_bytes()[:20]
    assert b"uffmig" in report.conversion.path.read_bytes()[:20]


@pytest.fixture
def saved(tmp_path):
    """A TensorFlow 2 SavedModel with a variable."""
    tf2 = pytest.importorskip("tensorflow")
    module = tf2.Module()
    module.w = tf2.Variable(weights(4, 3))
    spec = [tf2.TensorSpec((None, 4), name="x"), tf2.TensorSpec((None, 3), name="bias")]
    serve = tf2.function(lambda x, bias: {"scores": x @ module.w + bias, "mean": tf2.reduce_mean(x, 1)}, spec)
    tf2.saved_model.save(module, str(tmp_path / "model.v2"), signatures=serve)
    return tmp_path / "model.v2"


def test_a_saved_model_is_migrated(saved, tmp_path):
    report = uffmig.migrate(saved / "saved_model.pb", tmp_path / "out")
    assert statuses(report)["ONNX Runtime matches TensorFlow"] == "passed"
    assert report.conversion.path.name == "model.v2.onnx"
    assert [(e.name, e.shape) for e in report.conversion.outputs] == [("mean", ("batch",)), ("scores", ("batch", 3))]
    x, bias = noise(2, 4), noise(2, 3)
    assert_same(run_onnx(report.conversion.path, {"x": x, "bias": bias}), [x.mean(1), x @ weights(4, 3) + bias])


@pytest.mark.usefixtures("without_tf2onnx")
def test_a_saved_model_without_the_extra(saved, tmp_path):
    found = uffmig.inspect(saved)
    assert [(e.name, e.shape) for e in found.inputs] == [("bias", ("?", 3)), ("x", ("?", 4))]
    assert {entry.dtype for entry in found.outputs} == {"float32"}
    assert found.ops["MatMul"] and "tf2onnx" in found.notes[-1].message
    with pytest.raises(uffmig.MissingComponentError):
        uffmig.convert(saved, tmp_path / "m.onnx")
    with pytest.raises(uffmig.InputError, match="would overwrite"):
        uffmig.build(saved, saved / "variables/variables.index")


def test_a_tensorflow_1_saved_model_takes_its_signatures_names(tmp_path):
    with tf.Graph().as_default(), tf.Session() as session:
        first, second = (tf.placeholder(tf.float32, (None, 4), name) for name in ("a", "b"))
        result = tf.nn.relu(tf.matmul(first - 2 * second, tf.Variable(weights(4, 3)), name="y"))
        session.run(tf.global_variables_initializer())
        tf.saved_model.simple_save(session, str(tmp_path / "saved"), {"b": first, "a": second}, {"y": result})
    a, b = noise(2, 4), noise(2, 4, seed=1)
    conversion = uffmig.convert(tmp_path / "saved", tmp_path / "m.onnx", via="uffmig")
    assert_same(run_onnx(conversion.path, {"a": a, "b": b}), [np.maximum((b - 2 * a) @ weights(4, 3), 0)])


def test_a_signature_may_have_the_names_of_tensors_as_keys(tmp_path):
    with tf.Graph().as_default(), tf.Session() as session:
        given = [tf.placeholder(tf.float32, (None, 4), name) for name in ("x", "x_1")]
        result = tf.matmul(given[0] - 2 * given[1], tf.Variable(weights(4, 3)), name="dense/y")
        session.run(tf.global_variables_initializer())
        tf.saved_model.simple_save(session, str(tmp_path / "saved"), {x.name: x for x in given}, {result.name: result})
    a, b = noise(2, 4), noise(2, 4, seed=1)
    conversion = uffmig.convert(tmp_path / "saved", tmp_path / "m.onnx", via="uffmig")
    assert [entry.name for entry in conversion.outputs] == ["dense/y"]
    assert_same(run_onnx(conversion.path, {"x": a, "x_1": b}), [(a - 2 * b) @ weights(4, 3)])


def test_a_loop_that_repeats_an_outer_name_converts_and_its_noise_is_told_of(tmp_path, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("tensorflow.python.ops.control_flow_util"), "ENABLE_CONTROL_FLOW_V2", True)

    def build(x):
        _, total = tf.while_loop(lambda i, _: i < 7, lambda i, total: (i + 2, total + x[:, i]), [1, x[:, 0]])
        return total + tf.random_normal(tf.shape(total), stddev=1e-9)

    frozen, feed = freeze(tmp_path / "m.pb", build, x=(None, 7, 5)), {"x": noise(3, 7, 5)}
    conversion = uffmig.convert(frozen.path, tmp_path / "m.onnx", outputs=frozen.outputs)
    assert "keeps these random numbers" in str(conversion.notes)
    assert_same(run_onnx(conversion.path, feed), frozen.run(feed))


def test_a_model_that_takes_strings_is_written_and_its_cut_is_named(tmp_path):
    def build():
        numbers = tf.strings.to_number(tf.placeholder(tf.string, (None, 3), name="text"), name="numbers")
        return tf.tanh(numbers @ weights(3, 2), name="out")

    frozen, text = freeze(tmp_path / "m.pb", build), np.array([["1.5", "-2", "0.25"]], object)
    conversion = uffmig.convert(frozen.path, tmp_path / "m.onnx")
    assert_same(onnxruntime.InferenceSession(conversion.path).run(None, {"text": text}), frozen.run({"text": text}))
    notes = "\n".join(map(str, conversion.notes))
    assert "text: TensorRT cannot build this model" in notes and "give --shape numbers:" in notes
    with pytest.raises(uffmig.InputError, match=r"(?s)takes or gives strings.* give --shape numbers:"):
        uffmig.migrate(frozen.path, tmp_path / "out")


def test_the_range_that_tf2onnx_takes_from_onnx_runtime_becomes_standard(tmp_path):
    def build(x, diagonal):
        return tf.linalg.set_diag(tf.cast(x, tf.int64), tf.cast(diagonal, tf.int64), name="out")

    frozen = freeze(tmp_path / "m.pb", build, x=(2, 3, 4), diagonal=(2, 3))
    conversion = uffmig.convert(frozen.path, tmp_path / "m.onnx")
    feed = {"x": 9 * noise(2, 3, 4), "diagonal": 9 * noise(2, 3)}
    assert_same(run_onnx(conversion.path, feed), frozen.run(feed))
    assert b"com.microsoft" not in conversion.path.read_bytes()
