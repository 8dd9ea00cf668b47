"""The steps of `migrate` for the fixed UFF file: write it, read it back, and give it to the real parser."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from uffmig.api.steps.evidence import Evidence
from uffmig.api.steps.old_engine import application_for, uff_parser_in
from uffmig.api.steps.subjects import HAS_PLUGINS, Subject
from uffmig.comparison.checks import FIXED_UFF, FIXED_UFF_ENGINE, failed, not_run, passed
from uffmig.comparison.verifier import Verifier
from uffmig.core.errors import InputError, MissingComponentError, WriteError
from uffmig.core.options import ModelOptions
from uffmig.core.progress import Progress
from uffmig.core.results import Check, Conversion, Engine, Reading
from uffmig.core.tensors import Feed
from uffmig.formats.model_files import open_shared
from uffmig.formats.schema import uff_pb2
from uffmig.formats.uff_fields import MARKER, main_graph
from uffmig.frontend.old_parser.registration import registrations_of
from uffmig.lowering.readings import translate_as_chosen
from uffmig.lowering.source_model import SourceModel, load
from uffmig.lowering.translation import Translation
from uffmig.lowering.uff.conversion import Bind, write_uff
from uffmig.runtimes.engine import OldEngine
from uffmig.runtimes.onnx_runtime import OnnxRuntime
from uffmig.runtimes.trt.installs import TensorRT
from uffmig.runtimes.trt.settings import Settings
from uffmig.runtimes.trt.uff_engines import PluginMissingError, build_from_uff

_WRITTEN, _BUILDS = f"{FIXED_UFF} is written", f"{FIXED_UFF_ENGINE} builds"
_NO_PARSER = "No real UFF parser ran. Name a Python that has TensorRT 8.0 to 8.6 with --tensorrt."


def staleness(path: Path) -> str:
    """For a check whose engine was not built."""
    return f" {path.name} is left from an earlier run." if path.exists() else ""


@dataclass
class FixedUff:
    options: ModelOptions
    settings: Settings
    verifier: Verifier
    evidence: Evidence
    real_feeds: Sequence[Feed]
    progress: Progress
    checks: list[Check]  # of the whole migration, which these steps add to

    def run(
        self, subject: Subject, bind: Bind, uff_path: Path, engine_path: Path
    ) -> tuple[Conversion | None, Engine | None]:
        if subject.model is None or not isinstance(subject.draft, Translation):
            why = "a UFF file could not be checked, since tf2onnx converted this model; `uffmig convert` writes one"
            self.checks.append(not_run(_WRITTEN, why))
            return None, None
        try:
            uff = write_uff(subject.model, bind, self.progress).save(uff_path)
        except WriteError:
            raise
        except InputError as error:
            self.checks.append(not_run(_WRITTEN, str(error)))
            return None, None
        self.checks.append(passed(_WRITTEN, "checked against uffmig's model of TensorRT 8.5's UFF parser"))
        self.checks.append(self._read_back(subject.model, uff.path, uff.readings.chosen if uff.readings else "graph"))
        return uff, self._old_engine(subject.draft, uff, engine_path)

    def _read_back(self, model: SourceModel, path: Path, reading: Reading) -> Check:
        """The written file is read by the parser's rules alone: the frozen graph only explains its plugins."""
        options = self.options | {"outputs": (), "ports": None, "via": "auto", "reading": reading}
        options |= {"source": None, "plugin_map": None, "lowerings": None}
        written = load(open_shared(path), options, self.progress)
        written.source, written.original, written.trusts_source_ports = model.frozen, model.original, False
        with tempfile.TemporaryDirectory(prefix="uffmig-") as scratch:
            try:
                translation = translate_as_chosen(written, self.progress)
                onnx_path = translation.write_onnx(Path(scratch, "fixed.onnx"), self.real_feeds).path
            except WriteError:
                raise
            except InputError as error:
                return failed(f"{FIXED_UFF} reads back", str(error))
            if translation.lowering.keeps_plugins():
                return self.verifier.skip(FIXED_UFF, HAS_PLUGINS)
            where = ", as uffmig reads it back, in ONNX Runtime"
            check = self.verifier.check(FIXED_UFF, OnnxRuntime(onnx_path), where=where)
            return self.evidence.explained(check, path.name, onnx_path)

    def _old_engine(self, source: Translation, uff: Conversion, path: Path) -> Engine | None:
        """`source` is what the ONNX model was made from, so that both engines take the same bytes."""
        try:
            trt = uff_parser_in(self.settings)
            if trt is None:
                raise MissingComponentError(_NO_PARSER)
            content = open_shared(uff.path).content
            nodes = main_graph(uff_pb2.MetaGraph.FromString(content)).nodes
            marked = [node.inputs[0] for node in nodes if node.operation == MARKER]
            self.progress(f"Building {path.name} with the UFF parser of {trt.label}")
            calls = registrations_of(source.bound)
            application = application_for(content, source, calls, marked, self.settings.max_batch)
            engine = build_from_uff(trt, application, path, uff.path)
        except WriteError:
            raise
        except (MissingComponentError, InputError) as error:
            check = not_run if isinstance(error, MissingComponentError | PluginMissingError) else failed
            self.checks.append(check(_BUILDS, f"{error}{staleness(path)}"))
            self.checks.append(self.verifier.skip(FIXED_UFF_ENGINE, "there is no engine"))
            return None
        self.checks.append(passed(_BUILDS, f"the UFF parser of {trt.label}, for batches up to {engine.max_batch}"))
        self.checks.append(self._compared(trt, engine, uff))
        return engine

    def _compared(self, trt: TensorRT, engine: Engine, uff: Conversion) -> Check:
        if self.options.get("nms") == "none" or len(uff.outputs) != len(self.verifier.judge.names):
            return self.verifier.skip(FIXED_UFF_ENGINE, "the UFF file has other outputs than the ONNX model")
        try:
            runtime = OldEngine(engine, uff.outputs, trt, {})
        except MissingComponentError as error:
            return self.verifier.skip(FIXED_UFF_ENGINE, str(error))
        return self.verifier.check(FIXED_UFF_ENGINE, runtime, engine.max_batch, f", {runtime.name}, TF32 off")
