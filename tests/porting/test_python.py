import shlex
import shutil
import subprocess
import sys

import pytest

from tests.porting.harness import left, patched, port
from tests.support.samples import ROOT
from uffmig.compat.porting.facts import FACTS, GLOBAL

BUILD = """\
import os
import tensorrt as trt

class Data:
    SHAPE = (3, 24, 16)

def build(path, batch):
    with trt.Builder(trt.Logger()) as builder, builder.create_network() as network, trt.UffParser() as parser:
        builder.max_batch_size = batch
        config = builder.create_builder_config()
        config.max_workspace_size = 1 << 28
        parser.register_input("image", Data.SHAPE)
        parser.register_output("output")
        assert parser.parse(path, network)
        plan = builder.build_serialized_network(network, config)
        print(network.get_input(0).shape, config.num_optimization_profiles, plan.nbytes > 0)

build(os.path.join(os.path.dirname(__file__), "model.uff"), 2 * 4)
"""


def test_a_ported_build_runs_on_the_model_of_the_implied_command(tmp_path, cli):
    pytest.importorskip("tensorrt_rtx")
    shutil.copy(ROOT / "samples/classifier/model.uff", tmp_path)
    porting = port(tmp_path, {"build.py": BUILD}, "rtx")
    assert left(porting) == ["shape"]
    words = shlex.split(porting.commands[0].command)
    assert words[5:] == ["--uff-input", "image,3,24,16", "-O", "output", "--max-batch", "8", "--target", "rtx"]
    assert cli(*words[1:]).status == 0
    printed = subprocess.check_output([sys.executable, tmp_path / "build.py"], text=True)
    assert "(-1, 3, 24, 16) 1 True" in printed


def test_the_sample_needs_only_the_patch_and_only_once(tmp_path):
    old = (ROOT / "samples/ssd/old_detect.py").read_bytes()
    porting = port(tmp_path, {"detect.py": old}, "rtx")
    assert not left(porting)
    assert {"UffParser", "max_batch_size", "get_binding_index", "execute_async"} <= set(patched(porting))
    again = port(tmp_path, {}, "rtx")
    assert (again.uses, again.patch) == ((), None)


def test_tensorrt_rtx_lacks_what_the_facts_call_removed():
    trt = pytest.importorskip("tensorrt_rtx")
    owners = {
        **{GLOBAL: trt, "builder": trt.Builder, "config": trt.IBuilderConfig, "network": trt.INetworkDefinition},
        **{"engine": trt.ICudaEngine, "context": trt.IExecutionContext, "BuilderFlag": trt.BuilderFlag},
    }
    facts = [fact for facts in FACTS["python"].values() for fact in facts if fact.owner in owners]
    only_changed = {
        "__getitem__",
        "__version__",
        "active_optimization_profile",
        "add_input",
        "build_serialized_network",
    }
    assert {fact.name for fact in facts if hasattr(owners[fact.owner], fact.name)} == only_changed


OLD_SETTINGS = """\
import tensorrt as trt
builder = trt.Builder(logger)
network = builder.create_network()
parser = trt.UffParser()
parser.register_input("in", (4, 5, 3), trt.UffInputOrder.NHWC)
parser.parse("m.uff", network)
builder.fp16_mode = True
builder.max_workspace_size = size
engine = builder.build_cuda_engine(network)
"""


@pytest.mark.parametrize(
    ("target", "present", "absent"),
    [
        ("7.2", ["builder.fp16_mode", "build_cuda_engine"], ["config"]),
        ("8.2", ["UffParser", "config.max_workspace_size = size", "builder.build_engine(network, config)"], ["Onnx"]),
        ("8.6", ["UffParser", "config.set_memory_pool_limit(", "set_flag(trt.BuilderFlag.FP16)"], ["Onnx"]),
        ("jetpack-6.1", ["OnnxParser(network, builder.logger)", "set_flag(trt.BuilderFlag.FP16)"], ["Uff"]),
        (None, ["import tensorrt as trt", "config = builder.create_builder_config()"], ["FP16", "fp16"]),
        ("rtx", ["import tensorrt_rtx as trt"], ["FP16", "fp16"]),
    ],
)
def test_the_target_decides(tmp_path, target, present, absent):
    porting = port(tmp_path, {"a.py": OLD_SETTINGS}, target)
    text = (tmp_path / "a.py").read_text()
    assert not left(porting)
    assert all(part in text for part in present) and not any(part in text for part in absent)
    assert "m.uff -o migrated --uff-input in,4,5,3 --uff-nhwc --precision fp16" in porting.commands[0].command


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("utf-8", "latin-1").encode("latin-1"),
        lambda text: text.replace("    ", "\t").encode(),
        lambda text: text.rstrip().encode(),
    ],
)
def test_a_file_stays_as_it_was_saved(tmp_path, save):
    text = '# coding: utf-8\nimport tensorrt\n\ndef f(e):\n    return "é",  e.get_binding_index( "x" )  # à\n'
    results = []
    for name, content in (("plain", text.encode()), ("as saved", save(text))):
        (tmp_path / name).mkdir()
        port(tmp_path / name, {"my app.py": content})
        results.append((tmp_path / name / "my app.py").read_bytes())
    assert '"é",  _trt_tensor_index(e, "x")  # à' in results[0].decode()
    assert results[1] == save(results[0].decode())


def test_comments_survive_and_no_block_is_left_empty(tmp_path):
    source = """\
        import tensorrt as trt
        builder = trt.Builder(logger)
        network = builder.create_network()
        parser = trt.UffParser()
        parser.register_input(  # one
            "in",  # two
            (3, 4, 5),
        )  # three
        for name in names:
            parser.register_output(name)
            parser.register_output(name + "_1")  # four
        x = 1; parser.register_output("a"); y = 2
        parser.parse("m.uff",  # five
                     network)
        """
    port(tmp_path, {"a.py": source})
    text = (tmp_path / "a.py").read_text()
    compile(text, "a.py", "exec")
    assert "register" not in text and "x = 1; pass; y = 2" in text
    assert all(text.count(f"# {word}\n") == 1 for word in ("one", "two", "three", "four", "five"))


def test_other_libraries_names_are_left_alone(tmp_path):
    source = """\
        import tensorrt as trt
        class Wrapper:
            def get_binding_shape(self, index): ...
            def run(self, cursor, args, parser):
                "context.execute_async(1, bindings, stream)"
                cursor.execute("select 1")  # engine.num_bindings
                parser.parse(args.max_batch_size, args.fp16_mode)
                self.max_workspace_size = len(args) + args["x"]
                return self.get_binding_shape(0), Wrapper().get_binding_shape(1)
        """
    porting = port(tmp_path, {"a.py": source, "b.py": "session.execute_async(query)\ncontext.execute(query)\n"})
    assert (porting.uses, porting.patch) == ((), None)


def test_objects_are_followed_through_other_files(tmp_path):
    files = {
        "loading.py": "import tensorrt\ndef load(p):\n  return tensorrt.Runtime(log).deserialize_cuda_engine(p)\n",
        "running.py": "def run(c, buffers):\n  return c.execute(2, buffers), c.engine.binding_is_input(0)\n",
        "main.py": "import loading, running, tensorrt\nrunning.run(loading.load(p).create_execution_context(), b)\n",
    }
    assert patched(port(tmp_path, files, "rtx")).count("execute") == 1
    text = (tmp_path / "running.py").read_text()
    assert text.startswith("import tensorrt_rtx as trt\n") and "_trt_execute(c, 2, buffers)" in text
    assert "import loading, running, tensorrt_rtx as tensorrt\n" in (tmp_path / "main.py").read_text()


@pytest.mark.parametrize(
    ("calls", "new"),
    [
        (["execute"], "_trt_item_shape(engine.get_tensor_shape(name))"),
        (["execute_v2"], "engine.get_tensor_shape(name)"),
        (["execute", "execute_v2"], None),
    ],
)
def test_a_shape_keeps_its_meaning(tmp_path, calls, new):
    source = "for name in engine:\n    print(engine.get_binding_shape(name))\nengine.get_binding_name(0)\n"
    porting = port(tmp_path, {"a.py": source + "".join(f"context.{call}(bindings=b)\n" for call in calls)})
    use = porting.uses[0]
    assert (use.line, use.is_patched) == (2, bool(new))
    assert f"print({new or 'engine.get_binding_shape(name)'})" in (tmp_path / "a.py").read_text()


def test_what_needs_a_person_is_listed_and_left(tmp_path):
    source = """\
        import tensorrt as trt
        class Factory(trt.IPluginFactory): ...
        def build(args, ctx):
            parser = trt.UffParser()
            builder = trt.Builder(logger)
            network = builder.create_network()
            parser.register_input(args.input, args.shape)
            parser.parse(args.model, network)
            if args.half:
                builder.fp16_mode = True
            ctx.execute(1, buffers)
        """
    porting = port(tmp_path, {"a.py": source})
    assert left(porting) == ["IPluginFactory", "UffParser", "register_input", "parse", "fp16_mode", "execute"]
    assert porting.patch is None
    (implied,) = porting.commands
    assert implied.command == "uffmig migrate MODEL.uff -o migrated --uff-input INPUT,C,H,W"
    assert "C,H,W is `args.shape` at line 7" in implied.unknown and "fp16 if line 10" in implied.unknown[-1]


def test_a_value_that_feeds_itself_is_unknown(tmp_path):
    steps = "".join(f"n = n * n + {step}\n" for step in range(40))
    source = OLD_SETTINGS.replace("builder.fp16_mode = True", f"n = 1\n{steps}builder.max_batch_size = n")
    assert port(tmp_path, {"a.py": source}).commands[0].command.endswith("--max-batch BATCH")


def test_ported_layers_build(tmp_path):
    pytest.importorskip("tensorrt_rtx")
    source = """\
        import numpy as np, tensorrt as trt
        builder = trt.Builder(trt.Logger())
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
        kernel = np.ones((2, 3, 3, 3), np.float32)
        layer = network.add_convolution(network.add_input("x", trt.float32, (1, 3, 20, 12)), 2, (3, 3), kernel)
        layer.stride, layer.name = (2, 1), "first"
        layer = network.add_pooling(layer.get_output(0), trt.PoolingType.MAX, window_size=(3, 2))
        layer.stride = (3, 2)
        part = network.add_slice(layer.get_output(0), (0, 0, 0, 0), (1, 2, 3, 2), (1, 1, 1, 1))
        part.stride = (1, 1, 1, 2)
        print(layer.get_output(0).shape)
        """
    assert not left(port(tmp_path, {"a.py": source}, "rtx"))
    assert "(1, 2, 3, 5)" in subprocess.check_output([sys.executable, tmp_path / "a.py"], text=True)


@pytest.mark.parametrize(("edit", "outputs"), [("", "-O a -O b"), ("NAMES.append(more)", "-O OUTPUT")])
def test_settings_in_loops_and_formatted_strings(tmp_path, edit, outputs):
    source = f"""\
        from tensorrt.parsers import uffparser
        ROOT, NAMES = "models", ["a", "b"]
        {edit}
        parser.register_input("in", (1, 8, 6), 0)
        for name in NAMES:
            parser.register_output(name)
        trt.utils.uff_file_to_trt_engine(logger, f"{{ROOT}}/v{{2}}.uff", parser, 8, 1 << 20)
        """
    (implied,) = port(tmp_path, {"a.py": source}).commands
    assert implied.command.endswith(f"models/v2.uff -o models/migrated --uff-input in,1,8,6 {outputs} --max-batch 8")


def test_a_second_run_does_not_build_without_the_batch(tmp_path):
    source = OLD_SETTINGS.replace("builder.fp16_mode = True", "if many:\n    builder.max_batch_size = 4")
    for files in ({"a.py": source}, {}):
        assert left(port(tmp_path, files)) == ["max_batch_size", "build_cuda_engine"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("return(engine.num_bindings)", "return(engine.num_io_tensors)"),
        ("assert(engine.binding_is_input('x'))", "assert(engine.get_tensor_mode('x') == trt.TensorIOMode.INPUT)"),
        ("return (engine\n  .get_binding_name(0)), (1, 2)", "return (engine.get_tensor_name(0)), (1, 2)"),
        ("return (runtime.deserialize_cuda_engine(b, None))", "return (runtime.deserialize_cuda_engine(b))"),
        ("return len(list(engine)), len(engine)", "return len(list(engine)), engine.num_io_tensors"),
        ("return [engine[name] for name in engine]", "return [_trt_tensor_index(engine, name) for name in engine]"),
        ("return [engine[i] for i in range(2)]", "return [engine[i] for i in range(2)]"),
    ],
)
def test_the_code_around_a_use_keeps_its_meaning(tmp_path, old, new):
    head = "import tensorrt as trt\ndef f(engine: trt.ICudaEngine, runtime: trt.Runtime):\n    "
    assert not left(port(tmp_path, {"a.py": f"{head}{old}\n"}))
    assert (tmp_path / "a.py").read_text().endswith(f":\n    {new}\n")


def test_a_key_that_may_be_a_name_is_listed(tmp_path):
    source = "import tensorrt as trt\ndef f(engine: trt.ICudaEngine, key):\n    return engine[key]\n"
    assert left(port(tmp_path, {"a.py": source})) == ["engine[name]"]


@pytest.mark.parametrize("names", ["*", "Builder, DimsCHW, Logger, UffParser"])
def test_names_imported_one_by_one_or_all_at_once(tmp_path, names):
    pytest.importorskip("tensorrt_rtx")
    text = f"""
        from tensorrt import {names}
        builder = Builder(Logger())
        network = builder.create_network()
        parser = UffParser()
        print(type(parser).__name__, DimsCHW(3, 4, 5))
    """
    assert not left(port(tmp_path, {"a.py": text}, "rtx"))
    assert "OnnxParser (3, 4, 5)" in subprocess.check_output([sys.executable, tmp_path / "a.py"], text=True)


def test_an_optional_tensorrt_stays_optional(tmp_path):
    text = """
        def inputs(plan):
            import tensorrt as nv
            engine = nv.Runtime(nv.Logger()).deserialize_cuda_engine(plan)
            return [name for name in engine if engine.binding_is_input(name)], engine.max_batch_size, nv.UffParser
        def run(context):
            context.execute(1, bindings=[])
    """
    assert {"binding_is_input", "execute"} <= set(patched(port(tmp_path, {"a.py": text}, "10.3")))
    assert "nv.TensorIOMode" in (tmp_path / "a.py").read_text()
    subprocess.run([sys.executable, "-S", tmp_path / "a.py"], check=True)


def test_a_parser_for_either_format(tmp_path):
    text = """
        import tensorrt as trt
        builder = trt.Builder(logger)
        network = builder.create_network()
        if is_uff:
            parser = trt.UffParser()
            parser.register_output("out")
            parser.parse("m.uff", network)
        else:
            parser = trt.OnnxParser(network, logger)
            parser.parse(content, "m.onnx")
    """
    assert patched(port(tmp_path, {"a.py": text}, "10.3")) == ["UffParser", "register_output", "parse"]
    assert 'parser.parse(content, "m.onnx")' in (tmp_path / "a.py").read_text()


def test_a_precision_that_is_switched_off_again(tmp_path):
    text = OLD_SETTINGS.replace("True\n", "True\nif is_exact:\n    builder.fp16_mode = False\n")
    porting = port(tmp_path, {"a.py": text}, "10.3")
    assert "if is_exact:\n    config.clear_flag(trt.BuilderFlag.FP16)" in (tmp_path / "a.py").read_text()
    assert "--precision" not in porting.commands[0].command


def test_settings_that_a_config_overruled_do_not_come_to_life(tmp_path):
    text = OLD_SETTINGS.replace("network =", "config = builder.create_builder_config()\nnetwork =")
    text = text.replace("build_cuda_engine(network)", "build_engine(network, config)")
    porting = port(tmp_path, {"a.py": text}, "10.3")
    assert left(porting) == ["fp16_mode", "max_workspace_size"]
    assert "--precision" not in porting.commands[0].command


@pytest.mark.parametrize(
    ("old", "new", "listed"),
    [
        ("engine =", "for _ in range(2):\n    engine =", "build_cuda_engine"),
        ("engine =", "network.add_topk(scores, trt.TopKOperation.MAX, 1, 1)\nengine =", "parse"),
        ("cuda_engine(network)", "cuda_engine(network)\nprint(engine.max_workspace_size)", "max_workspace_size"),
    ],
    ids=["one config for several builds", "layers behind the parsed ones", "the engine's workspace"],
)
def test_what_is_left_to_a_person(tmp_path, old, new, listed):
    assert left(port(tmp_path, {"a.py": OLD_SETTINGS.replace(old, new)}, "10.3")) == [listed]


def test_a_method_with_the_name_of_a_helper_is_none(tmp_path):
    text = """
        import tensorrt
        class Model:
            def _trt_input_names(self):
                self.context.execute(1, bindings=[])
    """
    assert patched(port(tmp_path, {"a.py": text})) == ["execute"]
    assert "\ndef _trt_input_names(engine):" in (tmp_path / "a.py").read_text()


def test_the_extension_within_the_package(tmp_path):
    text = OLD_SETTINGS.replace("trt.", "trt.tensorrt.")
    assert {"UffParser", "parse", "fp16_mode"} <= set(patched(port(tmp_path, {"a.py": text}, "10.3")))


def test_a_batch_that_the_application_sets_is_not_overwritten(tmp_path):
    text = """
        import tensorrt
        context.set_binding_shape(0, (8, 3, 4, 5))
        context.execute_async(bindings=buffers, stream_handle=stream)
    """
    porting = port(tmp_path, {"a.py": text})
    assert (patched(porting), left(porting)) == (["set_binding_shape"], ["execute_async"])
