"""Build a UFF file with the real parser, and run that engine as the converted model is run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from uffmig.core.errors import InputError
from uffmig.core.findings import Finding
from uffmig.core.options import ModelOptions, flag_of, given_options
from uffmig.core.progress import Progress
from uffmig.core.results import Binding, Engine
from uffmig.formats.calibration_caches import read_cache
from uffmig.formats.model_files import ModelFile
from uffmig.frontend.graph import spec_of
from uffmig.frontend.old_parser.reading_notes import finding_of
from uffmig.frontend.old_parser.registration import Registration, registrations_of
from uffmig.lowering.readings import as_plain, translate_as_chosen
from uffmig.lowering.source_model import SourceModel, load
from uffmig.lowering.translation import Translation
from uffmig.runtimes.engine import OldEngine
from uffmig.runtimes.trt.installs import TensorRT, is_importable
from uffmig.runtimes.trt.onnx_engines import require_buildable
from uffmig.runtimes.trt.settings import Settings
from uffmig.runtimes.trt.uff_engines import Application, build_from_uff

# These change what uffmig makes of a file. The real parser would ignore them.
_FOR_CONVERSION = ("source", "ports", "lowerings", "keep_plugins", "plugin_options", "nms")
_LOST_PORTS = "The file lost its readers' ports, so the UFF parser gives them all output 0. `uffmig fix` mends it."
_PLANAR = "It is registered as planar, (C, H, W). If the application had another call, give that with --uff-input."


def why_converted(trt: TensorRT, options: ModelOptions) -> str | None:
    """Why a UFF file goes through ONNX, and not through the UFF parser."""
    if not trt.has_uff_parser:
        return f"{trt.label} has no UFF parser"
    flags = [flag_of(name) for name in _FOR_CONVERSION if name in given_options(options)]
    if options.get("reading") == "graph":
        flags.append("--reading graph")
    return f"the UFF parser cannot apply {' or '.join(flags)}" if flags else None


def uff_parser_in(settings: Settings) -> TensorRT | None:
    """Among the named TensorRTs, or else the importable one."""
    if not (settings.pythons or is_importable()):
        return None
    trt = settings.for_uff()
    return trt if trt.has_uff_parser else None


def application_for(
    content: bytes, translation: Translation, calls: Mapping[str, Registration], outputs: Sequence[str], max_batch: int
) -> Application:
    """`translation` is of the same model, and tells its inputs. `outputs` are the nodes to register."""
    inputs, source, options = translation.inputs(), translation.graph.path, translation.options
    if any(entry.shape is None for entry in inputs):
        translation.require_no_blockers()  # which names the flag
    require_buildable(source, inputs)
    precision, cache = options.get("precision", "fp32"), options.get("calibration")
    if bool(cache) != (precision == "int8"):
        raise InputError(f"To build {source} in INT8, give both --precision int8 and --calibration CACHE.")
    fixed = [entry.shape[0] for entry in inputs if entry.shape and isinstance(entry.shape[0], int)]
    return Application(
        content,
        {name: (call.dims, call.order) for name, call in calls.items()},
        outputs,
        max([max_batch, *fixed]),
        precision,
        read_cache(Path(cache)) if cache else {},
    )


@dataclass(frozen=True)
class UffAsGiven:
    """A user's UFF file. uffmig reads it only for its bindings, so it need not be one that converts."""

    content: bytes
    model: SourceModel
    translation: Translation

    @classmethod
    def read(cls, file: ModelFile, options: ModelOptions, progress: Progress) -> UffAsGiven:
        content = file.content  # which loading spends
        model = load(file, options, progress)
        return cls(content, model, translate_as_chosen(model, progress))

    @property
    def calls(self) -> Mapping[str, Registration]:
        """Those under which the readings were made. If the parser is expected to refuse the file, there are none."""
        return self.translation.old_calls or registrations_of(self.translation.bound)

    def build(self, trt: TensorRT, destination: Path, max_batch: int, progress: Progress) -> Engine:
        graph = self.translation.graph
        outputs = list(dict.fromkeys(port.node for port in self.translation.chosen_outputs))
        application = application_for(self.content, self.translation, self.calls, outputs, max_batch)
        progress(f"Building {graph.path.name} with the UFF parser of {trt.label}")
        engine = build_from_uff(trt, application, destination, graph.path)
        return replace(engine, notes=tuple(self._notes()))

    def _notes(self) -> Iterator[Finding]:
        readings, planar = self.translation.readings, tuple(self._turns())
        lost = tuple(name for name, node in self.translation.graph.nodes.items() if spec_of(node).ports_lost)
        if readings:
            yield finding_of(replace(readings, chosen="engine", why="the real parser built it"))
        if lost:
            yield Finding(message=_LOST_PORTS, nodes=lost)
        if planar:
            yield Finding(message=_PLANAR, nodes=planar)

    def in_fp32(self) -> UffAsGiven:
        return replace(self, translation=replace(self.translation, options=as_plain(self.model).options))

    def runtime(self, engine: Engine, outputs: Sequence[Binding], trt: TensorRT) -> OldEngine:
        """`outputs` start with the translation's. The parser may have given those other names."""
        old = self.translation.old_outputs
        names = {
            entry.name: old[port].name
            for entry, (port, _) in zip(self.translation.outputs(), self.translation.graph.outputs, strict=True)
            if port in old
        }
        renamed = [replace(entry, name=names.get(entry.name, entry.name)) for entry in outputs]
        return OldEngine(engine, renamed, trt, self._turns())

    def _turns(self) -> dict[str, tuple[int, ...]]:
        """The inputs that are registered as planar, where the converted model takes them as the graph does."""
        turned = {name for name, call in self.calls.items() if call.is_transposed}
        return {e.name: (0, 3, 1, 2) for e in self.translation.bound if e.name in turned and not e.permutation}

    def outputs_of(self, engine: Engine) -> tuple[Binding, ...]:
        """In the file's order, and as the graph types them where uffmig knows that."""
        built = {entry.name: entry for entry in engine.outputs}
        outputs = []
        for entry in self.translation.outputs():
            outputs.append(built.get(entry.name, entry) if entry.shape is None else entry)
            built.pop(entry.name, None)
        others = () if self.translation.options.get("outputs") else built.values()  # such as a private plugin's
        return (*outputs, *others)
