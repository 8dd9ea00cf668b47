"""Loops, branches and lists, as TensorFlow 1 and TensorFlow 2 write them."""

import numpy as np
import onnx
import pytest

import uffmig
from tests.lowering.harness import case, check, convert, each
from tests.support.frozen import conv, freeze, tf, weights
from tests.support.models import assert_same, noise, op_counts, run_onnx

raw = tf.raw_ops
SEQUENCE = (None, 5, 4)


def step(state, row):
    return tf.tanh(state @ weights(4, 4) + row)


def by_time(x):
    return tf.transpose(x, [1, 0, 2])


def recurrent(x):
    """As dynamic_rnn writes it, with a zero state and two counters."""
    zero = tf.fill(tf.concat([tf.shape(x)[:1], [4]], 0), 0.0)
    return [by_time(tf.scan(step, by_time(x), zero, reverse=reverse)) for reverse in (False, True)]


def folds(x):
    return tf.foldl(step, by_time(x)), tf.foldr(step, by_time(x)), tf.scan(step, by_time(x))


def over_the_batch(x):
    return tf.map_fn(lambda image: conv(image[None, :, :, ::-1], 3)[0], x)


def nested(x):
    def row(values):
        return tf.cond(values[0] > 0, lambda: values - tf.reduce_max(values), lambda: values * values)

    return tf.map_fn(lambda item: tf.map_fn(row, item), x)


def until(x):
    """The data says how many items get written."""

    def body(at, state, rows):
        return at + 1, abs(state) * 2 + 1, rows.write(at, state)

    rows = tf.TensorArray(tf.float32, 8, element_shape=[5, 4])
    count, state, rows = tf.while_loop(lambda at, state, _: tf.reduce_sum(state) < 200, body, (0, x[0], rows))
    return count, state, rows.gather([1, 0]), rows.size()


def branches(x):
    is_high = tf.reduce_sum(x) > 0
    first, constant = tf.cond(is_high, lambda: (x @ weights(4, 4), 1.0), lambda: (-x, 2.0))
    second = tf.cond(is_high, lambda: tf.foldl(step, by_time(first)), lambda: first[:, 0])
    chosen = tf.case([(is_high, lambda: x + 1), (~is_high, lambda: x * 2)], exclusive=True)
    return second * constant, chosen, tf.cond(~is_high, lambda: x, lambda: tf.exp(x))


def lists(x):
    kinds = {"element_dtype": tf.float32, "element_shape": -1}
    given = raw.TensorListFromTensor(tensor=by_time(x), element_shape=-1)
    items = raw.TensorListReserve(num_elements=2, **kinds)
    for at, index in enumerate((3, 1)):
        item = raw.TensorListGetItem(input_handle=given, index=index, **kinds)
        items = raw.TensorListSetItem(input_handle=items, index=at, item=item)
    array = tf.TensorArray(tf.float32, 5).unstack(by_time(x))
    return (
        raw.TensorListStack(input_handle=items, **kinds),
        raw.TensorListGather(input_handle=given, indices=[4, 0], **kinds),
        raw.TensorListLength(input_handle=given),
        raw.TensorArraySizeV3(handle=array.handle, flow_in=array.flow),
        tf.TensorArray(tf.bool, 2).write(1, x > 0).write(0, x < 1).stack(),
    )


def reversed_sequences(x):
    lengths = tf.argmax(x[:, :, 0], 1) + 1
    x = tf.Print(tf.guarantee_const(x), [lengths], first_n=0)
    return tf.reverse_sequence(x, lengths, 1, 0), tf.reverse_sequence(tf.transpose(x), lengths, 1, 2)


FREE_TIME = {"x": (None, None, 4), "fed": {"x": (3, 6, 4)}}
LOOPS = {
    **{build.__name__: case(build, x=SEQUENCE) for build in (recurrent, folds, nested, until, branches)},
    "fixed_batch": case(recurrent, x=(1, 5, 4)),
    "free_time": case(recurrent, **FREE_TIME),
    "over_the_batch": case(over_the_batch),
    "bytes": case(lambda x: tf.cast(tf.map_fn(lambda image: image[::-1], x), tf.float32), dtype=np.uint8),
}
CASES = LOOPS | {
    "lists": case(lists, x=SEQUENCE),
    "reversed_sequences": case(reversed_sequences, **FREE_TIME),
}


@each(CASES)
def test_matches_tensorflow(case, tmp_path):
    check(case, tmp_path)


@pytest.fixture
def tensorflow_2():
    tf.enable_control_flow_v2()
    yield
    tf.disable_control_flow_v2()


@each({name: LOOPS[name] for name in ("recurrent", "folds", "nested", "until", "branches")})
@pytest.mark.usefixtures("tensorflow_2")
def test_while_and_if(case, tmp_path):
    frozen, conversion = convert(case, tmp_path)
    assert {"While", "StatelessWhile", "StatelessIf"} & {node.op for node in frozen.graph.as_graph_def().node}
    for sign in (1, -1):
        feed = {"x": sign * case.feed()["x"]}
        assert_same(run_onnx(conversion.path, feed), frozen.run(feed))


def test_either_branch_and_a_state_that_grows(tmp_path):
    def build(x):
        free = [tf.TensorShape([None, 5, 4])]
        grown = tf.while_loop(lambda v: tf.size(v) < 99, lambda v: [tf.concat([v, v * 2], 0)], [x], free)
        return *branches(x), tf.reshape(grown, [-1])

    frozen, conversion = convert(case(build, x=(2, 5, 4)), tmp_path)
    for sign in (1, -1):
        feed = {"x": sign * noise(2, 5, 4)}
        assert_same(run_onnx(conversion.path, feed), frozen.run(feed))


def test_a_counted_loop_has_its_trips_and_no_scatter(tmp_path):
    frozen = freeze(tmp_path / "m.pb", over_the_batch, x=(None, 7, 10, 4))
    report = uffmig.migrate(frozen.path, tmp_path / "out", max_batch=4)
    assert [(entry.shape) for entry in report.conversion.outputs] == [("batch", 7, 10, 3)]
    assert {check.name: check.status for check in report.checks}["ONNX Runtime matches TensorFlow"] == "passed"
    (loop,) = (node for node in onnx.load(report.conversion.path).graph.node if node.op_type == "Loop")
    assert loop.input[0] and not loop.input[1]
    assert "ScatterND" not in op_counts(report.conversion.path)


def test_a_blocker_inside_a_loop_is_named(tmp_path):
    with pytest.raises(uffmig.InputError) as refusal:
        convert(case(lambda x: tf.map_fn(lambda item: tf.lgamma(item, name="odd"), conv(x, 2, name="conv"))), tmp_path)
    assert [blocker.nodes for blocker in refusal.value.blockers] == [("map/while/odd",)]
    assert str(refusal.value).endswith("give -O conv")
