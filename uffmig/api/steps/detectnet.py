"""The variant of an SSD that jetson-inference's detectNet can load as ONNX.

For a UFF file, detectNet fed BGR planes in [-1, 1] and read finished detections. For an ONNX file it feeds
RGB in the same range, and reads every prior's scores and corners. It ignores class 0, and sets no input shape.
"""

from __future__ import annotations

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper, numpy_helper

from uffmig.api.steps.destinations import protect_inputs
from uffmig.api.steps.routes import to_onnx
from uffmig.comparison.checks import failed, not_run, passed, verdict_of
from uffmig.comparison.differences import TOLERANCE
from uffmig.comparison.images import CENTRED, Pictures
from uffmig.comparison.inputs import InputChoice
from uffmig.compat.deployment.advice import noted
from uffmig.core.errors import InputError
from uffmig.core.options import ModelOptions
from uffmig.core.progress import Progress, quiet
from uffmig.core.report import Report
from uffmig.core.results import Check
from uffmig.core.stock import NMS
from uffmig.core.tensors import Array
from uffmig.core.text import shell_line
from uffmig.formats.etlt import scratch_in_memory
from uffmig.formats.model_files import ModelFile, open_shared
from uffmig.formats.onnx_file import save_onnx
from uffmig.formats.onnx_graphs import producer
from uffmig.frontend.graph import attr
from uffmig.frontend.surgery.ssd_export import find_ssd
from uffmig.lowering.readings import translate_as_chosen
from uffmig.lowering.source_model import load
from uffmig.lowering.translation import Translation
from uffmig.runtimes.base import RunError
from uffmig.runtimes.onnx_runtime import OnnxRuntime
from uffmig.runtimes.trt.onnx_engines import require_buildable

_INPUT, _SCORES, _BOXES = "input_0", "scores", "boxes"
_USUAL_CONFIDENCE = 0.5
_CHECK = "detectNet's variant holds the detections"


@dataclass(frozen=True)
class Feeding:
    """From detectNet's RGB planes to the model's input."""

    channels: tuple[int, ...]
    scale: Array
    offset: Array

    def __call__(self, planes: Array) -> Array:
        return np.asarray(planes[:, self.channels] * self.scale + self.offset, np.float32)


_AS_FOR_UFF = Feeding((2, 1, 0), np.ones(1, np.float32), np.zeros(1, np.float32))


@dataclass(frozen=True)
class Variant:
    source: Path
    file: ModelFile
    path: Path
    options: ModelOptions
    translation: Translation  # up to the boxes and scores
    feeding: Feeding
    background: int  # its column of the scores, or -1
    first_class: int  # the number that the faithful model gives to column 0
    threshold: float
    progress: Progress

    @classmethod
    def prepare(cls, source: Path, folder: Path, options: ModelOptions, progress: Progress) -> Variant:
        """Refuse a model that has no such variant, before anything is written."""
        path = folder / f"{source.stem}.detectnet.onnx"
        protect_inputs(path, source, options)
        options = options | {"precision": "fp32", "calibration": None}  # detectNet chooses its own
        file = open_shared(source, options.get("key"))
        model = load(file, options | {"nms": "none"}, progress)
        translation = translate_as_chosen(model, progress)
        translation.require_no_blockers()
        require_buildable(source, translation.inputs())
        nms = producer(translation.graph.outputs[0][1])
        if nms.op_type not in (*NMS, "SsdPostprocessor") or len(translation.outputs()) != 2:
            raise InputError(f"--for jetson-inference takes an SSD that ends in NMS_TRT, and {source} is none.")
        image, boxes = translation.inputs()[0].shape or (), translation.outputs()[0].shape or ()
        if len(translation.inputs()) != 1 or image[:2] not in (("batch", 3), (1, 3)) or boxes[2] != 1:
            raise InputError(f"detectNet feeds one image as 3,H,W and reads one box for all classes; {source} differs.")
        if nms.op_type in NMS:
            rules = attr(nms, "backgroundLabelId"), 0, attr(nms, "confidenceThreshold")
            return cls(source, file, path, options, translation, _AS_FOR_UFF, *rules, progress)
        # An export without a map was never a UFF file: it gets RGB, scaled as its own graph did.
        export = find_ssd(model.read())
        assert export is not None
        scale, offset = (np.reshape(x, (-1, 1, 1)) for x in (export.preprocessing.scale, export.preprocessing.offset))
        feeding = Feeding((0, 1, 2), 127.5 * scale, 127.5 * scale + offset)
        has_background = int((translation.outputs()[1].shape or ())[2]) - attr(nms, "classes")
        rules = has_background - 1, attr(nms, "first_class") - has_background, attr(nms, "score_threshold")
        return cls(source, file, path, options, translation, feeding, *rules, progress)

    @property
    def _shift(self) -> int:
        """1 if the model has a real class 0."""
        return int(self.first_class + (self.background == 0) == 0)

    def write(self) -> None:
        self.progress(f"Writing {self.path.name}")
        with tempfile.TemporaryDirectory(prefix="uffmig-") as scratch:
            raw = self.translation.write_onnx(Path(scratch, "raw.onnx")).path
            save_onnx(ir.from_proto(self._wrapped(onnx.load(raw))), self.path, self.source)

    def add_to(self, report: Report, pictures: Pictures | None) -> Report:
        with scratch_in_memory(self.file.encrypted), tempfile.TemporaryDirectory(prefix="uffmig-") as scratch:
            self.write()
            draft = to_onnx(self.file, self.options | {"nms": "exact"}, quiet)
            faithful = draft.write_onnx(Path(scratch, "faithful.onnx")).path
            check = self._check(faithful, pictures)
        report = replace(report, checks=(*report.checks, check), commands=(*report.commands, self._command()))
        if check.status != "passed" and report.verdict != "failed":
            verdict, summary = verdict_of(report.checks)
            report = replace(report, verdict=verdict, summary=summary)
        order = "swaps its RGB input to the BGR that a .uff got, and " if self.feeding is _AS_FOR_UFF else ""
        labels = ""
        if self._shift:
            labels = " It ignores class 0, so each class is one higher: begin the labels with BACKGROUND."
        return noted(
            report,
            f"{self.path} is for jetson-inference. It {order}ends before suppression. detectNet merges overlapping "
            f"boxes by its own rule; lower --clustering if objects show twice.{labels}",
        )

    def _wrapped(self, model: onnx.ModelProto) -> onnx.ModelProto:
        graph = onnx.compose.add_prefix(model, "ssd/", inplace=True).graph
        _, _, height, width = self.translation.inputs()[0].shape or ()
        priors, classes = map(int, (self.translation.outputs()[1].shape or ())[1:])
        added = self.first_class + self._shift
        constants: dict[str, Array] = {
            "channels": np.array(self.feeding.channels, np.int32),
            "scale": self.feeding.scale.astype(np.float32),
            "offset": self.feeding.offset.astype(np.float32),
            "columns": np.array([0] * added + [*range(classes)], np.int32),
            "is_class": np.array([0] * added + [column != self.background for column in range(classes)], np.float32),
            "box_shape": np.array([1, priors, 4], np.int64),
            "zero": np.array(0, np.float32),
            "one": np.array(1, np.float32),
        }
        before = [
            helper.make_node("Gather", [_INPUT, "channels"], ["ordered"], axis=1),
            helper.make_node("Mul", ["ordered", "scale"], ["scaled"]),
            helper.make_node("Add", ["scaled", "offset"], [graph.input[0].name]),
        ]
        after = [
            helper.make_node("Gather", [graph.output[1].name, "columns"], ["numbered"], axis=2),
            helper.make_node("Mul", ["numbered", "is_class"], [_SCORES]),
            helper.make_node("Reshape", [graph.output[0].name, "box_shape"], ["corners"]),
            helper.make_node("Clip", ["corners", "zero", "one"], [_BOXES]),
        ]
        shapes = {
            _INPUT: [1, 3, int(height), int(width)],
            _SCORES: [1, priors, added + classes],
            _BOXES: [1, priors, 4],
        }
        image, *outputs = (helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, s) for n, s in shapes.items())
        weights = [*graph.initializer, *(numpy_helper.from_array(array, name) for name, array in constants.items())]
        wrapped = helper.make_graph([*before, *graph.node, *after], graph.name, [image], outputs, weights)
        return helper.make_model(wrapped, opset_imports=model.opset_import, ir_version=model.ir_version)

    def _check(self, faithful: Path, pictures: Pictures | None) -> Check:
        """Each detection of the faithful model must be some prior's box, with that score in that class."""
        (entry,) = inputs = self.translation.inputs()
        (centred,) = InputChoice(pictures=pictures, span=(-1, 1)).for_bindings(inputs, {}, [CENTRED])
        images = [item[None] for feed in centred.feeds for item in feed[entry.name]]
        try:
            expected = OnnxRuntime(faithful).run([{entry.name: self.feeding(image)} for image in images])
            got = OnnxRuntime(self.path).run([{_INPUT: image} for image in images])
        except RunError as error:
            return failed(_CHECK, str(error))
        errors = [
            np.maximum(abs(scores[0, :, int(row[1]) + self._shift] - row[2]), abs(boxes[0] - row[3:]).max(1)).min()
            for (rows, count), (scores, boxes) in zip(expected, got, strict=True)
            for row in rows[0, 0, : count.item()]
        ]
        if not errors:
            return not_run(_CHECK, f"nothing is detected in {centred.description}; give --images")
        worst = float(np.max(errors))
        detail = f"{len(errors)} detections, largest error {worst:.1e} (allowed {TOLERANCE:.0e})"
        return passed(_CHECK, detail, worst) if worst <= TOLERANCE else failed(_CHECK, detail, worst)

    def _command(self) -> str:
        labels = min(self.source.parent.glob("*labels*.txt"), default="labels.txt")
        words = ["detectnet", f"--model={self.path}", f"--labels={labels}", f"--input-blob={_INPUT}"]
        words += [f"--output-cvg={_SCORES}", f"--output-bbox={_BOXES}"]
        if self.threshold > _USUAL_CONFIDENCE:
            words.append(f"--confidence={self.threshold:.6g}")
        return shell_line([*words, "csi://0"])
