import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import uffmig
from tests.support.samples import CLASSIFIER
from uffmig.commands.deploy import deploy
from uffmig.deployment.building import Build
from uffmig.targets import parse_target

OLD = "trtexec --uff=model.uff --uffInput=image,3,24,16 --output=output"


@pytest.fixture(autouse=True)
def _beside_the_model(tmp_path, monkeypatch):
    shutil.copy(CLASSIFIER, tmp_path)
    monkeypatch.chdir(tmp_path)


def test_a_pasted_line_gives_an_engine_and_its_successor():
    line = """$ sudo /usr/src/tensorrt/bin/trtexec --uff="model.uff" \\\r
        --uffInput=image:0,24,16,3 --uffNHWC --output=output --maxBatch=8 --batch=2 --explicitBatch \\
        --workspace=512 --buildOnly --plugins=libold.so '--saveEngine=a b;c.trt' --novel=1 2>&1 | touch ran"""
    deployment = deploy(None, "out", trtexec=line)
    engine, (command,) = deployment.report.engine, deployment.report.commands
    assert (engine.inputs[0].shape, engine.max_batch) == (("batch", 24, 16, 3), 8)
    assert shlex.split(command) == [
        *("/usr/src/tensorrt/bin/trtexec", "--onnx=out/model.onnx", "--saveEngine=a b;c.trt"),
        *("--minShapes=image:1x24x16x3", "--optShapes=image:8x24x16x3", "--maxShapes=image:8x24x16x3"),
        *("--shapes=image:2x24x16x3", "--memPoolSize=workspace:512", "--skipInference", "--novel=1"),
    ]
    assert "libold.so" in deployment.notes[-1].message
    assert uffmig.load_report("out/report.json").commands == (command,)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trtexec --onnx=model.onnx", "has no --uff=FILE"),
        ("trtexec --uff model.uff", "loose word model.uff after --uff"),
        (f"{OLD} --saveEngine=$(touch ran)", "is not expanded"),
        (f"{OLD} --saveEngine='a", "no closing quotation"),
        (f"{OLD} --maxBatch=2 --maxBatch=4", "both 2 and 4"),
        (f"{OLD} --batch=many", "whole number"),
        (OLD.replace("3,24,16", "3x24x16"), "NAME,C,H,W"),
        (OLD.replace("model.uff", "gone.uff"), "--model"),
    ],
)
def test_bad_lines_are_refused(cli, line, message):
    outcome = cli("deploy", "--trtexec", line, "-o", "out")
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err
    assert [path.name for path in Path().iterdir()] == ["model.uff"]


def test_migrate_prints_the_command_and_the_changed_calls(cli):
    outcome = cli("migrate", "model.uff", "--max-batch", "3", "-o", "my out")
    assert "  trtexec '--onnx=my out/model.onnx' '--saveEngine=my out/model.engine' --minShapes=" in outcome.out
    assert "--maxShapes=image:3x24x16x3 --noTF32\n" in outcome.out
    assert "setInputShape" in outcome.out
    assert "detectNet" not in outcome.out


def build(target, name="x"):
    inputs = (uffmig.Binding(name=name, dtype="float32", shape=("batch", 5)),)
    sides = dict.fromkeys(("inputs_before", "outputs_before", "outputs", "notes"), ())
    conversion = uffmig.Conversion(model=Path("m.uff"), model_format="uff", path=Path("m.onnx"), inputs=inputs, **sides)
    return Build(conversion, parse_target(target), 2, "fp16", [Path("p.so")], False, flags=["--workspace=9"])


@pytest.mark.parametrize(
    ("target", "program", "endings"),
    [
        ("8.2", "trtexec", ["--fp16 --plugins=p.so --workspace=9"]),
        ("8.5", "trtexec", ["--fp16 --plugins=p.so --memPoolSize=workspace:9"]),
        ("10.3", "trtexec", ["--fp16 --staticPlugins=p.so --memPoolSize=workspace:9"]),
        ("11", "trtexec", ["--staticPlugins=p.so --memPoolSize=workspace:9"]),
        ("rtx", "tensorrt_rtx", ["--staticPlugins=p.so --memPoolSize=workspace:9"]),
        (
            None,
            "trtexec",
            [
                "--fp16 --staticPlugins=p.so --memPoolSize=workspace:9  # TensorRT 8.6 to 10",
                "--staticPlugins=p.so --memPoolSize=workspace:9  # TensorRT 11",
            ],
        ),
    ],
)
def test_the_flags_fit_the_target(target, program, endings):
    start = f"{program} --onnx=m.onnx --saveEngine=m.engine --minShapes=x:1x5 --optShapes=x:2x5 --maxShapes=x:2x5"
    assert build(target).commands() == tuple(f"{start} {ending}" for ending in endings)


def test_odd_names_stay_one_word():
    assert "--minShapes='a:0; $(b)':1x5" in shlex.split(build("11", "a:0; $(b)").commands()[0])
    assert build("11", "a,b").commands()[0].startswith("uffmig build m.onnx -o m.engine --max-batch=2")
    assert replace(build("11"), precise=True).commands()[0].endswith(" --precise")
