import builtins
import sys
from pathlib import Path

import numpy as np
import pytest

import uffmig
from tests.legacy.files import run_uff, uff_nodes
from tests.support.models import assert_same, noise, run_onnx
from uffmig import InputError, MissingComponentError

SPLIT_SCRIPT = """
    import graphsurgeon as gs
    import pycuda.autoinit
    import tensorflow as tf
    import tensorrt as trt
    import uff

    class Calibrator(trt.IInt8EntropyCalibrator2):
        pass

    EXPLICIT = 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH)
    trt.init_libnvinfer_plugins(trt.Logger(trt.Logger.INFO), "")
    with tf.gfile.GFile("model.pb", "rb") as file:
        graphdef = tf.GraphDef()
        graphdef.ParseFromString(file.read())
    graph = gs.DynamicGraph(graphdef)
    graph.collapse_namespaces({"split": gs.create_plugin_node("Halves", op="Split_TRT", axis=1, num=2)})
    gs.extras.process_softmax(graph)
    content = uff.from_tensorflow(graph.as_graph_def(), ["out"], output_filename="model.uff")
    assert content == open("model.uff", "rb").read()
"""


def test_a_type_error_inside_the_conversion_is_ours(script, monkeypatch):
    monkeypatch.setattr("uffmig.formats.uff_editor.reach", lambda *arguments: len(None))
    with pytest.raises(uffmig.UffmigError, match="bug in uffmig") as refusal:
        script(SPLIT_SCRIPT)
    assert not isinstance(refusal.value, InputError)


def test_a_script_with_a_two_output_plugin(script):
    assert script(SPLIT_SCRIPT) == 0
    nodes = uff_nodes("model.uff")
    assert nodes["Halves"].operation == "_Split_TRT"
    assert len(set(nodes["out"].inputs)) == 2
    assert all(name in nodes for node in nodes.values() for name in node.inputs)


def test_the_written_file_computes_the_graph(script, model):
    script("import uff\nuff.from_tensorflow_frozen_model('model.pb', output_filename='model.uff')")
    x = noise(2, 3)
    assert_same(run_uff("model.uff", x=x), [np.subtract(*np.split(np.maximum(x, 0) @ model, 2, axis=1))])


def test_the_script_sees_what_python_would_show_it(script, capsys):
    Path("beside.py").write_text("import graphsurgeon\nWORD = 'found'")
    before = list(sys.argv), list(sys.path), sys.modules["__main__"]
    script("import sys, beside, __main__\nprint(__name__, sys.argv, sys.path[0], __main__.beside.WORD)", "-v", "2")
    assert capsys.readouterr().out == f"__main__ ['script.py', '-v', '2'] {Path.cwd().resolve()} found\n"
    assert (sys.argv, sys.path, sys.modules["__main__"]) == before
    assert not {"beside", "uff", "graphsurgeon"} & sys.modules.keys()


@pytest.mark.parametrize(("code", "status", "printed"), [("", 0, ""), ("7", 7, ""), ("'no model'", 1, "no model\n")])
def test_exit_status(script, capsys, code, status, printed):
    assert script(f"import sys\nsys.exit({code})") == status
    assert capsys.readouterr().err == printed


def test_an_error_shows_the_lines_of_the_script_and_its_neighbour(script):
    Path("beside.py").write_text("def fail():\n    return 1 / 0")
    with pytest.raises(InputError, match=r"script.py, line 2: beside.fail\(\)\n.*beside.py, line 2: .*\n  ZeroDiv"):
        script("import beside\nbeside.fail()")


def test_going_on_to_the_parser_names_the_next_command(script):
    with pytest.raises(MissingComponentError, match=r"trt.UffParser\(\)\n.*`uffmig migrate model.uff -o DIR`"):
        script(SPLIT_SCRIPT + "    trt.UffParser()")
    assert "out" in uff_nodes("model.uff")


def test_a_session_without_tensorflow(script):
    with pytest.raises(MissingComponentError, match=r"tensorflow.Session needs the real TensorFlow.*install .*\[tf\]"):
        script("import tensorflow as tf\ntf.Session()")


def test_graph_info_and_stray_keywords(script, capsys):
    script("""
        import uff
        content, inputs, outputs = uff.from_tensorflow_frozen_model("model.pb", return_graph_info=True, quiet=True)
        print(type(content).__name__, [(n.name, n.op) for n in inputs + outputs])
        uff.from_tensorflow_frozen_model("model.pb", "out", out_filename="model.uff")
    """)
    out, err = capsys.readouterr()
    assert out.startswith("bytes [('x', 'Placeholder'), ('out', 'Sub')]\n")
    assert err.startswith("note: from_tensorflow has no keyword out_filename")
    assert not Path("model.uff").exists()


@pytest.mark.parametrize("target", ["model.pb", "script.py"])
def test_an_input_is_never_overwritten(script, target):
    before = Path("model.pb").read_bytes()
    with pytest.raises(InputError, match="would overwrite"):
        script(SPLIT_SCRIPT.replace('"model.uff"', repr(target)))
    assert Path("model.pb").read_bytes() == before


def test_a_script_that_freezes_its_graph_gets_tensorflow(script):
    tf = pytest.importorskip("tensorflow")
    before = builtins.__import__, tf.executing_eagerly(), tf.compat.v1.control_flow_v2_enabled()
    text = """
        import numpy as np
        import tensorflow as tf
        import uff
        from tensorflow.python.framework import graph_util, importer

        FLOAT = tf.float32
        with tf.Graph().as_default(), tf.Session() as session:
            x = tf.placeholder(FLOAT, [None, 3], name="x")
            tf.nn.relu(tf.matmul(x, tf.Variable(np.eye(3)[::-1], dtype=tf.float32)), name="out")
            session.run(tf.global_variables_initializer())
            frozen = graph_util.convert_variables_to_constants(session, session.graph_def, ["out"])
        frozen.node.extend([tf.NodeDef(name="idle", op="NoOp")])
        with tf.Graph().as_default() as graph:
            importer.import_graph_def(tf.graph_util.remove_training_nodes(frozen), name="")
        uff.from_tensorflow(graph.as_graph_def(), ["out"], output_filename="frozen.uff")
        assert not tf.executing_eagerly()
    """
    assert script(text, tensorflow=True) == 0
    assert (builtins.__import__, tf.executing_eagerly(), tf.compat.v1.control_flow_v2_enabled()) == before
    x = noise(2, 3)
    assert_same(run_uff("frozen.uff", x=x), [np.maximum(x[:, ::-1], 0)])


def test_a_script_that_freezes_a_keras_model(script):
    pytest.importorskip("tensorflow")
    text = """
        import numpy as np
        import tensorflow as tf
        import uff
        from tensorflow.keras.layers import Dense
        from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

        model = tf.keras.Sequential([tf.keras.Input([3]), Dense(4, activation="tanh")])
        function = tf.function(lambda x: model(x)).get_concrete_function(tf.TensorSpec([None, 3], tf.float32))
        graphdef = convert_variables_to_constants_v2(function).graph.as_graph_def()
        uff.from_tensorflow(graphdef, ["Identity"], output_filename="keras.uff")
        np.save("expected.npy", model(np.load("x.npy")))
    """
    np.save("x.npy", noise(2, 3))
    script(text, tensorflow=True)
    assert_same(run_uff("keras.uff", x=noise(2, 3)), [np.load("expected.npy")])


@pytest.mark.parametrize(
    "node",
    [
        'gs.create_plugin_node(name="Input", op="Placeholder", shape=[1, 3])',
        'tf.NodeDef(name="Input", op="Placeholder", attr={"shape": graph.node_map["x"].attr["shape"]})',
    ],
)
def test_a_placeholder_without_a_type_is_float32(script, model, node):
    Path("config.py").write_text(
        "import graphsurgeon as gs, tensorflow as tf\n"
        f"def preprocess(graph):\n    graph.collapse_namespaces({{'x': {node}}})"
    )
    script("""
        import config, graphsurgeon, uff
        config.preprocess(graph := graphsurgeon.DynamicGraph("model.pb"))
        uff.from_tensorflow(graph.as_graph_def(), output_filename="model.uff")
    """)
    uffmig.convert("model.pb", "mapped.onnx", plugin_map="config.py")
    x = noise(1, 3)
    expected = [np.subtract(*np.split(np.maximum(x, 0) @ model, 2, axis=1))]
    assert_same(run_onnx("mapped.onnx", {"Input": x}), expected)
    assert_same(run_uff("model.uff", Input=x), expected)


def test_old_names_in_passing(script, capsys):
    script("""
        import numpy as np, uff
        import tensorflow.contrib.slim as slim
        from tensorflow.contrib.slim.nets import vgg
        from tensorflow.examples.tutorials.mnist import input_data
        from tensorflow.tools.graph_transforms import TransformGraph
        meta = uff.model.uff_pb2.MetaGraph.FromString(uff.from_tensorflow_frozen_model("model.pb", quiet=True))
        print(np.int(len(xrange(2))), [node.id for node in meta.graphs[0].nodes if node.operation == "Input"])
    """)
    assert capsys.readouterr().out == "2 ['x']\n" and "int" not in vars(np)
    with pytest.raises(InputError, match=r"no tf.contrib, and the script calls tensorflow.contrib.slim.conv2d"):
        script("import tensorflow as tf\ntf.contrib.slim.conv2d()")


def test_a_script_that_freezes_a_checkpoint(script):
    tf = pytest.importorskip("tensorflow")
    text = """
        import numpy as np
        import tensorflow as tf
        import uff
        from tensorflow.python.tools import freeze_graph

        with tf.Graph().as_default(), tf.Session() as session:
            x = tf.placeholder(tf.float32, [None, 3], name="x")
            out = tf.matmul(x, tf.get_variable("weights", [x.shape[1].value, 2]), name="out")
            session.run(tf.global_variables_initializer())
            np.save("expected.npy", session.run(out, {x: np.load("x.npy")}))
            checkpoint = tf.train.Saver().save(session, "./checkpoint-1")
            tf.train.write_graph(session.graph, ".", "graph.pbtxt")
        with tf.Graph().as_default():
            freeze_graph.freeze_graph("graph.pbtxt", "", False, checkpoint, "out", "", "", "frozen.pb", False, "")
        uff.from_tensorflow_frozen_model("frozen.pb", output_filename="frozen.uff")
    """
    np.save("x.npy", noise(2, 3))
    script(text, tensorflow=True)
    assert tf.compat.v1.resource_variables_enabled() and type(tf.TensorShape([3])[0]) is int
    assert_same(run_uff("frozen.uff", x=noise(2, 3)), [np.load("expected.npy")])


def test_a_script_that_edits_the_graph_of_its_session(script):
    pytest.importorskip("tensorflow")
    text = """
        import numpy as np, tensorflow as tf, uff
        from tensorflow.core.framework import attr_value_pb2, node_def_pb2

        edited = tf.GraphDef()
        with tf.Graph().as_default(), tf.Session() as session:
            tf.multiply(tf.placeholder(tf.float32, [None, 3], name="x"), tf.constant(1.0, name="scale"), name="out")
            for node in session.graph_def.node:
                copy = node_def_pb2.NodeDef()
                copy.CopyFrom(node)
                if node.name == "scale":
                    copy.attr["value"].CopyFrom(attr_value_pb2.AttrValue(tensor=tf.make_tensor_proto(3.0)))
                edited.node.extend([copy])
        uff.from_tensorflow(tf.graph_util.extract_sub_graph(edited, ["out"]), output_filename="edited.uff")
    """
    script(text, tensorflow=True)
    assert_same(run_uff("edited.uff", x=noise(2, 3)), [3 * noise(2, 3)])


KERAS_SESSION = """
    import keras.backend as K
    import numpy as np
    import tensorflow as tf
    import uff
    from keras.layers.core import Dense, Dropout

    K.set_learning_phase(0)
    model = tf.keras.Sequential([Dense(4, activation="tanh", input_shape=[3], name="x"), Dropout(0.5)])
    np.save("expected.npy", model.predict(np.load("x.npy")))
    session, outputs = K.get_session(), [model.output.op.name]
    frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, outputs)
    uff.from_tensorflow(frozen, outputs, output_filename="keras.uff")
"""


def test_keras_session_names_the_package_that_has_it(script, monkeypatch):
    pytest.importorskip("tensorflow")
    monkeypatch.setitem(sys.modules, "tf_keras", None)
    with pytest.raises(MissingComponentError, match="pip install tf-keras"):
        script(KERAS_SESSION, tensorflow=True)
    with pytest.raises(MissingComponentError, match=r"uses tf.layers.* pip install tf-keras"):
        script("import tensorflow as tf\ntf.layers.dense", tensorflow=True)


def test_a_script_that_freezes_through_keras_session(script):
    pytest.importorskip("tf_keras")
    np.save("x.npy", noise(2, 3))
    script(KERAS_SESSION, tensorflow=True)
    assert_same(run_uff("keras.uff", x_input=noise(2, 3)), [np.load("expected.npy")])


def test_a_script_of_python_2_is_named_as_one(script):
    with pytest.raises(InputError, match=r"(?s)line 1: print 'done'.* If the file is Python 2"):
        script("print 'done'")


def test_what_a_script_prints_before_its_build(script, capsys):
    script("""
        import pycuda.driver as cuda, tensorrt as trt
        cuda.Device(0).name(), cuda.Event()
        print(trt.float16, f"{trt.DataType.INT8}.engine")
    """)
    assert capsys.readouterr().out == "DataType.HALF DataType.INT8.engine\n"


@pytest.mark.parametrize("given", ["graphdef", "gs.DynamicGraph(graphdef)"])
def test_graphsurgeon_edits_the_graphdef_that_it_is_given(script, model, given):
    script(f"""
        import graphsurgeon as gs, tensorflow as tf, uff
        graphdef = tf.GraphDef.FromString(open("model.pb", "rb").read())
        gs.DynamicGraph({given}).forward_inputs("relu")
        uff.from_tensorflow(graphdef, ["dense"], output_filename="model.uff")
    """)
    x = noise(2, 3)
    assert_same(run_uff("model.uff", x=x), [x @ model])


def test_edits_to_the_graphdef_of_a_session_reach_the_converter(script):
    pytest.importorskip("tensorflow")
    text = """
        import graphsurgeon as gs, tensorflow as tf, uff
        with tf.Graph().as_default(), tf.Session() as session:
            tf.exp(tf.nn.relu(tf.placeholder(tf.float32, [None, 3], name="x"), name="relu"), name="out")
            graphdef = session.graph_def
        gs.DynamicGraph(graphdef).forward_inputs("relu")
        uff.from_tensorflow(graphdef, ["out"], output_filename="edited.uff")
    """
    script(text, tensorflow=True)
    x = -abs(noise(2, 3))
    assert_same(run_uff("edited.uff", x=x), [np.exp(x)])
    with pytest.raises(uffmig.UffmigError, match="edited in two ways"):
        script(text.replace("uff.from_", 'graphdef.node[-1].op = "Abs"; uff.from_'), tensorflow=True)


@pytest.mark.parametrize("mode", ["w", "wb"])
def test_tensorflows_files_take_text_and_bytes(script, mode):
    script(f"""
        import tensorflow as tf
        tf.gfile.GFile("both", "{mode}").write(b"\\xff")
        with tf.gfile.GFile("both", "a") as file:
            file.write("text")
    """)
    assert Path("both").read_bytes() == b"\xfftext"


def test_nodes_of_a_graph_without_a_session_fit_a_new_graphdef(script):
    pytest.importorskip("tensorflow")
    text = """
        import tensorflow as tf, uff
        with tf.Graph().as_default() as graph:
            tf.nn.relu(tf.placeholder(tf.float32, [None, 3], name="x"), name="out")
        graphdef = tf.GraphDef()
        graphdef.node.extend(graph.as_graph_def().node)
        uff.from_tensorflow(graphdef, ["out"], output_filename="model.uff")
    """
    script(text, tensorflow=True)
    x = noise(2, 3)
    assert_same(run_uff("model.uff", x=x), [np.maximum(x, 0)])
