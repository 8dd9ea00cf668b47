"""Scripts that go on to build an engine."""

import json
import os
import shlex
import struct
import sys
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest

import uffmig
from tests.support.models import assert_same, noise, run_onnx
from uffmig import InputError, MissingComponentError
from uffmig.api.run import convert_to_uff, converter_for
from uffmig.compat.legacy.scripts import take_down
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.frontend.maps.nodes import create_node

KERNEL = noise(1, 1, 3, 2)
CACHE = b"TRT-7103-EntropyCalibration2\n" + b"".join(
    name + b": " + struct.pack(">f", 8 / 127).hex().encode() + b"\n" for name in (b"image", b"conv", b"relu", b"out")
)
START = """
import ctypes, os, sys
import pycuda.autoinit
import pycuda.driver as cuda
import tensorrt as trt
import uff

logger = trt.Logger(trt.Logger.WARNING)
builder, parser = trt.Builder(logger), trt.UffParser()
network, config = builder.create_network(), builder.create_builder_config()

def parse(sizes=(3, 4, 6), *order, model="image.uff"):
    assert parser.register_input("image", sizes, *order) and parser.register_output("MarkOutput_0")
    assert parser.parse(model, network)

class Calibrator(trt.IInt8EntropyCalibrator2):
    def __init__(self, cache):
        trt.IInt8EntropyCalibrator2.__init__(self)
        self.cache, self.memory = cache, cuda.mem_alloc(trt.volume((3, 4, 6)) * trt.float32.itemsize)
    def get_batch(self, names):
        raise AssertionError("nothing here can calibrate")
    def read_calibration_cache(self):
        return self.cache
"""
BUILD = "builder.build_cuda_engine(network)"


@pytest.fixture(autouse=True)
def image_model(model):
    """image.pb and image.uff: tanh of relu of a pointwise convolution."""
    window = {"strides": [1, 1, 1, 1], "padding": "VALID", "data_format": "NHWC"}
    nodes = [
        create_node("image", "Placeholder", dtype="float32", shape=[None, 4, 6, 3]),
        create_node("kernel", "Const", value=KERNEL),
        create_node("conv", "Conv2D", inputs=["image", "kernel"], T=np.float32, **window),
        create_node("relu", "Relu", inputs=["conv"], T=np.float32),
        create_node("out", "Tanh", inputs=["relu"], T=np.float32),
    ]
    Path("image.pb").write_bytes(pb.GraphDef(node=nodes).SerializeToString())
    convert_to_uff("image.pb", quiet=True)


def write(text):
    Path("build.py").write_text(START + dedent(text))
    return Path("build.py")


def asked(text):
    return take_down(write(text), [], converter_for(Path("build.py")))


def notes_of(report):
    return "\n".join(note.message for note in report.conversion.notes)


def assert_computes(path, *, planar, last=np.tanh):
    x = noise(2, 4, 6, 3)
    feed = {"image": np.ascontiguousarray(x.transpose(0, 3, 1, 2)) if planar else x}
    assert_same(run_onnx(path, feed), [last(np.maximum(x @ KERNEL[0, 0], 0))])


@pytest.mark.parametrize(
    "text",
    [
        f"""
        builder.max_batch_size, builder.max_workspace_size = 4, 1 << 22
        builder.fp16_mode = builder.platform_has_fast_fp16
        parse(trt.Dims3(3, 4, 6), trt.tensorrt.UffInputOrder.NCHW)
        {BUILD}
        """,
        """
        builder.max_batch_size, config.max_workspace_size = 4, 1 << 22
        config.flags = 1 << int(trt.BuilderFlag.FP16)
        parse()
        builder.build_engine(network, config)
        """,
        """
        builder.max_batch_size = 4
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, 1 << 22)
        config.set_flag(trt.BuilderFlag.FP16), config.set_flag(trt.BuilderFlag.INT8)
        config.clear_flag(trt.BuilderFlag.INT8)
        parse()
        builder.build_serialized_network(network, config)
        """,
        f"""
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
        builder.max_workspace_size, builder.fp16_mode = 1 << 22, True
        parse((4, 3, 4, 6))
        {BUILD}
        """,
        f"""
        builder = trt.infer.create_infer_builder(trt.infer.ConsoleLogger(trt.infer.LogSeverity.ERROR))
        builder.set_max_batch_size(4), builder.set_max_workspace_size(1 << 22)
        builder.set_half2_mode(builder.platform_has_fast_fp16())
        parse(model=open("image.uff", "rb").read())
        {BUILD}
        """,
        """
        from tensorrt.legacy.parsers import uffparser
        parser = uffparser.create_uff_parser()
        parser.register_input("image", (3, 4, 6), 0), parser.register_output("MarkOutput_0")
        trt.utils.uff_file_to_trt_engine(logger, "image.uff", parser, 4, 1 << 22, datatype=trt.infer.DataType.HALF)
        """,
        """
        trt.lite.Engine(framework="uff", path="image.uff", input_nodes={"image": (3, 4, 6)}, max_batch_size=4,
                        output_nodes=["MarkOutput_0"], max_workspace_size=1 << 22, data_type=trt.infer.DataType.HALF)
        """,
    ],
    ids=["5", "7", "8", "explicit batch", "4", "4's utils", "4's lite"],
)
def test_each_api_asks_for_the_same(text):
    request = asked(text).request
    assert request.content == Path("image.uff").read_bytes()
    assert [(name, entry.sizes, entry.order.name) for name, entry in request.inputs.items()] == [
        ("image", (3, 4, 6), "NCHW")
    ]
    assert (request.outputs, request.max_batch, request.workspace) == (["MarkOutput_0"], 4, 1 << 22)
    assert (request.precision, request.ignored) == ("fp16", [])


def test_a_config_overrules_the_builder_and_the_rest_is_listed():
    request = asked("""
        builder.fp16_mode, config.DLA_core = True, 0
        config.set_flag(trt.BuilderFlag.STRICT_TYPES)
        parse()
        builder.build_engine(network, config)
    """).request
    assert (request.precision, request.ignored) == ("fp32", ["DLA_core", "STRICT_TYPES", "builder.fp16_mode"])


def test_the_command_migrates_with_the_scripts_settings(cli):
    write(f"""
        ctypes.CDLL("lib/libplugins.so")
        print("arguments", sys.argv[1:])
        builder.max_batch_size, builder.max_workspace_size = int(sys.argv[2]), 1 << 28
        parse()
        engine = {BUILD}
        open("after", "w").close()
    """)
    outcome = cli("run", "--json", "--migrate", "out", "build.py", "--max-batch", "3")
    report = uffmig.load_report("out/report.json")
    assert outcome.status == 0 and json.loads(outcome.out)["verdict"] == report.verdict
    assert "arguments ['--max-batch', '3']" in outcome.err
    assert_computes("out/image.onnx", planar=True)
    assert report.engine.max_batch == 3
    assert "--maxShapes=image:3x3x4x6" in report.commands[0] and "workspace:256" in report.commands[0]
    line = len(Path("build.py").read_text().splitlines()) - 1
    assert f"(build.py, line {line}). It got no engine" in notes_of(report) and not Path("after").exists()
    assert f"does not need {Path('lib/libplugins.so').absolute()}" in notes_of(report)


def test_interleaved_input_from_a_buffer_and_a_script_that_changes_folder():
    before = Path.cwd()
    script = write(f"""
        parser.register_input("image", (4, 6, 3), order=trt.UffInputOrder.NHWC), parser.register_output("relu")
        parser.parse_buffer(open("image.uff", "rb").read(), network)
        os.mkdir("elsewhere"), os.chdir("elsewhere"), os.environ.update(SET_BY_THE_SCRIPT="1")
        {BUILD}
    """)
    report = uffmig.migrate_script(script, "out", max_batch=2)
    assert Path.cwd() == before and "SET_BY_THE_SCRIPT" not in os.environ
    assert_computes("out/build.onnx", planar=False, last=lambda x: x)
    assert report.engine.max_batch == 2


def test_tensorflow_judges_a_model_with_a_private_plugin_and_the_command_repeats_it(cli):
    pytest.importorskip("tensorflow")
    script = write(f"""
        import graphsurgeon as gs
        graph = gs.DynamicGraph("image.pb")
        graph.collapse_namespaces({{"out": gs.create_plugin_node("Squash", op="Squash_TRT", slope=1.0)}})
        uff.from_tensorflow(graph.as_graph_def(), ["Squash"], output_filename="tmp.uff")
        parse(model="tmp.uff")
        os.remove("tmp.uff")
        {BUILD}
    """)
    report = uffmig.migrate_script(script, "out")
    assert {check.name: check.status for check in report.checks}["ONNX Runtime matches TensorFlow"] == "passed"
    assert [entry.name for entry in report.conversion.outputs] == ["Squash"]
    assert_computes("out/image.onnx", planar=True)
    words = shlex.split(notes_of(report).partition("amount to: uffmig migrate ")[2].splitlines()[0])
    assert cli("convert", *words[: words.index("--max-batch")], "-o", "again.onnx").status == 0
    assert_computes("again.onnx", planar=True)


def test_int8_takes_the_calibrators_cache():
    script = write(f"builder.int8_mode, builder.int8_calibrator = True, Calibrator({CACHE})\nparse()\n{BUILD}")
    report = uffmig.migrate_script(script, "out")
    assert Path("out/from-script/image.cache").read_bytes() == CACHE
    assert b"QuantizeLinear" in Path("out/image.onnx").read_bytes() and "--int8" in report.commands[0]


def test_int8_without_a_cache_needs_a_decision(cli):
    write(f"builder.int8_mode, builder.int8_calibrator = True, Calibrator(None)\nparse()\n{BUILD}")
    refused = cli("run", "--migrate", "out", "build.py")
    assert refused.status == 2 and "--calibration CACHE" in refused.err and not Path("out").exists()
    assert cli("run", "--migrate", "out", "--precision", "fp32", "build.py").status == 0
    assert_computes("out/image.onnx", planar=True)


def test_inputs_of_different_orders_and_ranks():
    nodes = [create_node(name, "Placeholder", shape=[None, 4, 6, 3]) for name in "ab"]
    nodes += [create_node("c", "Placeholder", shape=[None, 1]), create_node("sum", "Sub", inputs=["a", "b"])]
    nodes.append(create_node("tanh", "Tanh", inputs=["c"]))
    Path("three.pb").write_bytes(pb.GraphDef(node=nodes).SerializeToString())
    script = write(f"""
        parser.register_input("a", (3, 4, 6)), parser.register_input("b", (4, 6, 3), trt.UffInputOrder.NHWC)
        parser.register_input("c", (1,), trt.UffInputOrder.NC)
        parser.register_output("tanh"), parser.register_output("sum")
        parser.parse_buffer(uff.from_tensorflow_frozen_model("three.pb", ["sum", "tanh"]), network)
        {BUILD}
    """)
    uffmig.migrate_script(script, "out")
    a, b, c = noise(2, 3, 4, 6), noise(2, 4, 6, 3), noise(2, 1)
    assert_same(run_onnx("out/three.onnx", {"a": a, "b": b, "c": c}), [np.tanh(c), a.transpose(0, 2, 3, 1) - b])


def test_a_script_that_only_converts_is_migrated_as_its_graph():
    report = uffmig.migrate_script(write('uff.from_tensorflow_frozen_model("image.pb", ["relu"])'), "out")
    assert "only converts" in notes_of(report)
    assert_computes("out/image.onnx", planar=False, last=lambda x: x)


@pytest.mark.parametrize("handler", ["except Exception: raise SystemExit(5)", "except: print(engine)"])
def test_no_engine_file_is_emptied_or_made(handler):
    Path("old.engine").write_bytes(b"in production")
    text = f"""
        import pathlib
        parse()
        try:
            with open("old.engine", "wb") as file, pathlib.Path("new.engine").open("wb"):
                file.write({BUILD}.serialize())
        {handler}
    """
    assert asked(text).request.built_at
    assert Path("old.engine").read_bytes() == b"in production" and not Path("new.engine").exists()


def test_a_plain_run_keeps_the_engine_too_and_names_the_option(script):
    Path("old.engine").write_bytes(b"in production")
    with pytest.raises(MissingComponentError, match=r"`uffmig run --migrate DIR script.py -x`"):
        script("import tensorrt\nwith open('old.engine', 'wb'):\n    tensorrt.Builder(None)", "-x")
    assert Path("old.engine").read_bytes() == b"in production"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trt.Runtime(logger).deserialize_cuda_engine(b'')", r"line \d+: .*\n.*runs no inference"),
        ("parse()\ncuda.memcpy_dtoh(None, None)", "needs pycuda.driver.memcpy_dtoh"),
        ("trt.OnnxParser(network, logger)", "builds from ONNX"),
        (BUILD, "No UFF model was parsed"),
        ("parse()\nnetwork.add_softmax(network.get_output(0))", "network.add_softmax"),
        (f"parse()\ntry: network.get_input(0).dtype = trt.float16\nexcept Exception: pass\n{BUILD}", "tensor's dtype"),
        ("parse(model='absent.uff')", "Cannot read absent.uff"),
        ("parse()\nsys.exit(4)", "status 4"),
        ("", "neither converted nor parsed"),
        (f"parse((4, 6, 3))\n{BUILD}", r"(?s)gives 4 channels.*amount to: .*--uff-input image,4,6,3"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        uffmig.migrate_script(write(text), "out")
    assert not Path("out").exists() and "pycuda" not in sys.modules


def test_an_option_corrects_the_script():
    uffmig.migrate_script(write(f"parse((4, 6, 3))\n{BUILD}"), "out", uff_inputs={"image": (3, 4, 6)})
    assert_computes("out/image.onnx", planar=True)


def test_options_need_migrate(cli):
    outcome = cli("run", "--precision", "fp16", write(""))
    assert outcome.status == 2 and "--precision needs --migrate" in outcome.err


@pytest.mark.skipif(sys.platform != "linux", reason="it names glibc")
def test_a_library_whose_functions_are_called_is_loaded():
    outcome = asked(f"""
        from ctypes import cdll, c_int
        import ctypes.util
        cdll.LoadLibrary("./libplugins.so")
        builder.max_batch_size = ctypes.CDLL("libc.so.6", mode=ctypes.RTLD_GLOBAL).abs(c_int(-7))
        parse()
        {BUILD}
    """)
    assert (outcome.request.max_batch, outcome.plugin_libs) == (7, [Path("libplugins.so").absolute()])


def test_a_graph_that_uff_cannot_hold_is_kept_with_the_way_on():
    pytest.importorskip("tensorflow")
    from tests.rcnn.test_frozen_graph import MAP, detector, freeze

    frozen = freeze(Path("heads.pb"), detector, image=(2, 7, 10, 3), boxes=(2, 5, 4))
    Path("config.py").write_text(MAP)
    with pytest.raises(InputError, match="did not reach its build") as refusal:
        uffmig.migrate_script(write('uff.from_tensorflow_frozen_model("heads.pb", ["classes"], "config.py")'), "out")
    assert "heads.pb -o out -p out/from-script/heads.edited.py -O classes" in str(refusal.value)
    uffmig.convert("heads.pb", "heads.onnx", plugin_map="out/from-script/heads.edited.py", outputs=["classes"])
    feed = {"image": noise(2, 7, 10, 3), "boxes": np.abs(noise(2, 5, 4)) % 1}
    assert_same(run_onnx("heads.onnx", feed), frozen.run(feed))


def test_a_free_batch_is_that_of_the_profile():
    request = asked("""
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
        parse((-1, 3, 4, 6))
        profile = builder.create_optimization_profile()
        profile.set_shape("image", min=(1, 3, 4, 6), opt=(2, 3, 4, 6), max=(5, 3, 4, 6))
        config.add_optimization_profile(profile)
        assert not builder.strict_type_constraints and not builder.num_DLA_cores
        builder.build_engine(network, config)
    """).request
    assert (request.max_batch, request.inputs["image"].sizes, request.ignored) == (5, (3, 4, 6), [])


def test_a_batch_axis_wins_over_the_builders_setting():
    request = asked(f"""
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
        builder.max_batch_size = 32
        parse((2, 3, 4, 6))
        {BUILD}
    """).request
    assert request.max_batch == 2


def test_a_setter_takes_its_value_by_keyword():
    request = asked(f"""
        builder.set_max_batch_size(batch_size=5), builder.set_fp16_mode(mode=False)
        parse()
        {BUILD}
    """).request
    assert (request.max_batch, request.precision) == (5, "fp32")
