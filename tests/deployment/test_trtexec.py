import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import uffmig
from tests.precision.harness import measured_ranges, needing_fp32, write_cache
from tests.support.samples import CLASSIFIER, recording
from uffmig.api.deploy import deploy
from uffmig.compat.deployment.build_command import Build, StatedPrecision, stated_precision
from uffmig.compat.deployment.flags import flags_for, remarks_on
from uffmig.compat.deployment.trtexec import parse_trtexec
from uffmig.core.targets import parse_target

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
    said = " ".join(note.message for note in deployment.notes)
    assert all(words in said for words in ("libold.so", "--explicitBatch is left out", "becomes --skipInference"))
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
        (f"{OLD} --saveEngine=%OUT%.trt", "is not expanded"),
        (f"{OLD}\n{OLD} --fp16", "2 trtexec commands"),
        (f"# {OLD}\nmake", "outside its comments"),
        (OLD.replace("model.uff", r"C:\nets\a.uff"), r"C:\nets\a.uff"),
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
    half = StatedPrecision(has_fp16=True)
    return Build(conversion, parse_target(target), 2, half, [Path("p.so")], False, flags=["--workspace=9"])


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


@pytest.mark.parametrize("target", ["8.2", "8.4", "10.3", "11"])
def test_the_line_holds_the_layers_that_are_kept_in_fp32(target):
    path = uffmig.convert(needing_fp32(Path("source.onnx")), "m.onnx", precision="fp16", target=target).path
    planned = replace(build(target), precision=stated_precision(path))
    held = ["--precisionConstraints=obey", "--layerPrecisions=node_of_b:fp32,node_of_c:fp32,node_of_y:fp32"]
    expected = {"8.2": ["--fp16", held[0]], "8.4": ["--fp16", *held], "10.3": ["--fp16", *held], "11": []}
    assert shlex.split(planned.commands()[0])[6:-2] == expected[target]
    assert any("`uffmig build m.onnx" in warning for warning in planned.warnings()) == (target == "8.2")


def test_layers_that_trtexec_cannot_name_are_built_by_uffmig():
    for names in (("a,b",), tuple(f"layer{at}" for at in range(20000))):
        precision = StatedPrecision(has_fp16=True, fp32_layers=names)
        assert replace(build("8.5"), precision=precision).commands()[0].startswith("uffmig build ")
        assert replace(build("11"), precision=precision).commands()[0].startswith("trtexec ")


def test_the_old_lines_precision_flags_give_way_to_the_models():
    deployment = deploy(None, "half", trtexec=f"{OLD} --fp16 --layerPrecisions=old:fp16", target="8.5")
    (listed,) = [word for word in shlex.split(deployment.report.commands[0]) if word.startswith("--layerPrecisions")]
    assert "old" not in listed and any("--layerPrecisions is left out" in note.message for note in deployment.notes)

    write_cache(Path("cache"), measured_ranges(uffmig.convert(CLASSIFIER, "m.onnx").path, recording(CLASSIFIER)[0]))
    deployment = deploy(None, "int8", trtexec=f"{OLD} --best --calib=cache", target="8.5")
    assert {"--int8", "--fp16"} & set(shlex.split(deployment.report.commands[0])) == {"--int8"}
    assert any("--fp16 is left out" in note.message for note in deployment.notes)
    assert "--int8" in uffmig.migrate("int8/model.onnx", "again", target="8.5").commands[0]


def test_odd_names_stay_one_word():
    assert "--minShapes='a:0; $(b)':1x5" in shlex.split(build("11", "a:0; $(b)").commands()[0])
    assert build("11", "a,b").commands()[0].startswith("uffmig build m.onnx -o m.engine --max-batch=2")
    assert replace(build("11"), precise=True).commands()[0].endswith(" --precise")


@pytest.mark.parametrize(
    "text",
    [
        "#!/bin/sh\n# trtexec --uff=old.uff --fp16\n# don't use that\ntrtexec --uff=m.uff --batch=4\necho done\n",
        "trtexec --uff=m.uff --batch=4 # --fp16\n#trtexec --uff=m.uff \\\n  --int8",
        "trtexec --uff=m.uff \\\n  # --fp16 \\\n  --batch=4 2>log",
        "trtexec --uff=m.uff  # the model\n\n  --batch=4",
        "# trtexec --uff=m.uff \\\n  --batch=4\n",
        "root@nano:~# trtexec --uff=m.uff --batch=4",
        "&&&& RUNNING TensorRT.trtexec [TensorRT v8201] # trtexec --uff=m.uff --batch=4",
        "@echo off\r\nREM trtexec --uff=a.uff\r\n:: trtexec --uff=b.uff\r\ntrtexec.exe --uff=m.uff ^\r\n --batch=4\r\n",
        "& .\\trtexec.exe --uff=m.uff `\n --batch=4",
    ],
)
def test_only_the_live_command_counts(text):
    assert parse_trtexec(text).flags == ["--uff=m.uff", "--batch=4"]


def test_a_windows_line_is_read_and_answered_in_kind():
    Path("nets").mkdir()
    Path("model.uff").rename("nets/model.uff")
    line = OLD.replace("trtexec --uff=model", r'"C:\Tensor RT\trtexec.exe" --saveEngine=new\a.trt --uff=.\nets\model')
    (command,) = deploy(None, "out", trtexec=line).report.commands
    assert command.startswith(r'"C:\Tensor RT\trtexec.exe" --onnx=out/model.onnx --saveEngine=new\a.trt ')
    assert parse_trtexec(r"trtexec --uff=my\ net\#1.uff").flags == ["--uff=my net#1.uff"]


@pytest.mark.parametrize(
    ("old", "target", "new"),
    [
        ("--nvtxMode=verbose", "8.0", "--nvtxMode=verbose"),
        ("--nvtxMode=verbose", "10.3", "--profilingVerbosity=detailed"),
        ("--heuristic", "10.3", "--builderOptimizationLevel=2"),
        ("--heuristic", "8.4", None),
        ("--explicitPrecision", "10.0", None),
        ("--precisionConstraints=obey", "10.16", "--precisionConstraints=obey"),
        ("--precisionConstraints=obey", "11", None),
        ("--preview=+fasterDynamicShapes0805,+profileSharing0806", "10.3", "--preview=+profileSharing0806"),
        ("--tacticSources=-CUDNN,+cublas", "10.3", "--tacticSources=-CUDNN,+cublas"),
        ("--tacticSources=-CUDNN,+cublas", "11", None),
        ("--inputIOFormats=fp16:chw,fp32:hwc", "11", "--inputIOFormats=chw,hwc"),
        ("--memPoolSize=workspace:64", "8.2", "--workspace=64"),
        ("--memPoolSize=workspace:64,dlaSRAM:1", "8.2", None),
        ("--timingCacheFile=t", "7.1", None),
        ("--useDLACore=0", "rtx", None),
    ],
)
def test_a_flag_is_translated_or_dropped_with_a_remark(old, target, new):
    assert flags_for([old], parse_target(target)) == ([new] if new else [])
    assert [remark.split()[0] for remark in remarks_on([old], parse_target(target))] == ([] if new == old else [old])
