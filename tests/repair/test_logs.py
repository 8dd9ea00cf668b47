import re

import pytest

import uffmig
from tests.repair.cases import DECLINED, MENDED, power
from tests.repair.models import write
from tests.support.samples import ROOT
from uffmig.transforms.repair import facts, logs

LOG = (ROOT / "samples/refused/trtexec.log").read_text()
TEXT_FORMAT = "[libprotobuf ERROR text_format.cc:298] Error parsing text-format onnx2trt_onnx.ModelProto: "


def explained(folder, text, model=None, encoding="utf-8"):
    (folder / "build.log").write_bytes(text.encode(encoding))
    return uffmig.check(model, log=folder / "build.log")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_log_names_its_release_and_with_the_model_the_node(encoding, tmp_path):
    coloured = LOG.replace("[E]", "\x1b[31m[E]\x1b[0m").replace("\n", "\r\n")
    found = explained(tmp_path, coloured, ROOT / "samples/refused/count_nonzero.onnx", encoding)
    (explanation,) = found.explanations
    assert found.target == "TensorRT 8.2"
    assert explanation.nodes == ("NotEqual",) and "Equal of BOOL and BOOL" in explanation.cause


def test_the_same_words_mean_an_integer_pow_on_8_6(tmp_path):
    log = LOG.replace("8.2.1", "8.6.1").replace('Equal -> "NotEqual:0"', 'Pow -> "y"')
    (explanation,) = explained(tmp_path, log, write(tmp_path, power("float", "int64 e = {2}"))).explanations
    assert explanation.nodes == ("y",) and "Pow of FLOAT and INT64" in explanation.cause


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TEXT_FORMAT + '1:9: Message type "onnx2trt_onnx.ModelProto" has no field named "version".', "git lfs pull"),
        (
            TEXT_FORMAT + "1:1: Invalid control characters encountered in text.\n"
            f'{TEXT_FORMAT}1:17: Message type "onnx2trt_onnx.ModelProto" has no field named "PaddlePaddle".',
            "`PaddlePaddle` is only the exporter's name",
        ),
        (TEXT_FORMAT + "1:1: Expected identifier, got: <", "web page"),
        ("Unsupported ONNX data type: UINT8 (2)", "refused before 8.5"),
        ("[E] [TRT] Network has dynamic or shape inputs, but no optimization profile has been defined.", "--max-batch"),
        (
            "[TensorRT] ERROR: UffParser: Validator error: up: Unsupported operation _ResizeBilinear",
            "no ResizeBilinear",
        ),
        ("[E] Unknown option: --uff=model.uff", "since 9.0"),
        ("[E] [TRT] Something new broke", "does not know"),
    ],
)
def test_an_error_is_explained_without_the_model(text, cause, tmp_path):
    (explanation,) = explained(tmp_path, text).explanations
    assert cause in explanation.cause


@pytest.mark.parametrize(
    "case",
    [MENDED["byte output"], MENDED["half pixel for nn"], MENDED["growing loop"], DECLINED["large k"]],
    ids=lambda case: case.rule,
)
def test_the_real_builders_errors_lead_to_their_rule(case, tmp_path):
    path = write(tmp_path, case.graph, case.opset)
    found = explained(tmp_path, uffmig.check(path, target="rtx").checks[0].detail, path)
    assert found.target == "TensorRT-RTX" and "In this model" in found.explanations[0].cause


def test_a_clean_log_and_an_empty_one(cli, tmp_path):
    (tmp_path / "clean.log").write_text("&&&& PASSED TensorRT.trtexec [TensorRT v100300]\n")
    outcome = cli("check", "--log", tmp_path / "clean.log")
    assert (outcome.status, outcome.out) == (0, "The log shows no error.\n")
    assert uffmig.check(log=tmp_path / "clean.log").target == "TensorRT 10.3"
    (tmp_path / "empty.log").touch()
    assert cli("check", "--log", tmp_path / "empty.log").status == cli("check").status == 2


@pytest.mark.parametrize("model", ["classifier/model.uff", "split/model.pb", "refused/count_nonzero.onnx"])
def test_a_model_is_no_clean_log(model):
    with pytest.raises(uffmig.InputError, match="name it without --log"):
        uffmig.check(log=ROOT / "samples" / model)


def test_symptoms_name_real_rules_and_the_manual_lists_every_rule():
    names = {fact.name for fact in vars(facts).values() if isinstance(fact, facts.Fact)}
    names |= {facts.COMPUTED_PARAMETER, "opset", "ir-version"}
    assert {rule for symptom in logs._SYMPTOMS for rule in symptom.rules} <= names
    assert names - {"old-opset"} <= set(re.findall(r"`([\w-]+)`", (ROOT / "docs/guides/rejected-onnx.md").read_text()))
