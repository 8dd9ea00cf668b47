"""Build a UFF file with the real parser, so that its engine takes the same bytes as the converted model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from uffmig.commands.loading import Model, load
from uffmig.commands.pipeline import Translation
from uffmig.commands.readings import translate_as_chosen
from uffmig.errors import InputError
from uffmig.frontend.old_parser.registration import registrations_of
from uffmig.graph import spec_of
from uffmig.options import ModelOptions, given_options
from uffmig.precision.caches import read_cache
from uffmig.progress import Progress
from uffmig.reading.formats import ModelFile
from uffmig.results import Binding, Engine, Finding
from uffmig.runtimes.trt.installs import TensorRT
from uffmig.runtimes.trt.onnx_building import require_buildable
from uffmig.runtimes.trt.uff_building import Application, build_from_uff

# These change what uffmig makes of a file. The real parser would ignore them.
_FOR_CONVERSION = {
    **{"source": "--source", "ports": "--port", "lowerings": "--lowerings", "keep_plugins": "--keep-plugins"},
    **{"plugin_options": "--plugin-option", "nms": "--nms"},
}


def why_converted(trt: TensorRT, options: ModelOptions) -> str | None:
    """Why a UFF file goes through ONNX, and not through the UFF parser."""
    if not trt.has_uff_parser:
        return f"{trt.label} has no UFF parser"
    flags = [flag for name, flag in _FOR_CONVERSION.items() if name in given_options(options)]
    return f"the UFF parser cannot apply {' or '.join(flags)}" if flags else None


def application_for(content: bytes, translation: Translation, outputs: Sequence[str], max_batch: int) -> Application:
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
        {name: (call.dims, call.order) for name, call in registrations_of(translation.bound).items()},
        outputs,
        max([max_batch, *fixed]),
        precision,
        read_cache(Path(cache)) if cache else {},
    )


@dataclass(frozen=True)
class UffAsGiven:
    """A user's UFF file. uffmig reads it only for its bindings, so it need not be one that converts."""

    content: bytes
    model: Model
    translation: Translation

    @classmethod
    def read(cls, file: ModelFile, options: ModelOptions, progress: Progress) -> UffAsGiven:
        content = file.content  # which loading spends
        model = load(file, options, progress)
        return cls(content, model, translate_as_chosen(model, progress))

    def build(self, trt: TensorRT, destination: Path, max_batch: int, progress: Progress) -> Engine:
        graph = self.translation.graph
        outputs = list(dict.fromkeys(port.node for port, _ in graph.outputs))
        application = application_for(self.content, self.translation, outputs, max_batch)
        progress(f"Building {graph.path.name} with the UFF parser of {trt.label}")
        engine = build_from_uff(trt, application, destination, graph.path)
        lost = tuple(name for name, node in graph.nodes.items() if spec_of(node).ports_lost)
        message = "The file lost its readers' ports, so the UFF parser gives them all output 0. `uffmig fix` mends it."
        return replace(engine, notes=(Finding(message=message, nodes=lost),)) if lost else engine

    def outputs_of(self, engine: Engine) -> tuple[Binding, ...]:
        """In the file's order, and as the graph types them where uffmig knows that."""
        built = {entry.name: entry for entry in engine.outputs}
        outputs = []
        for entry in self.translation.outputs():
            outputs.append(built.get(entry.name, entry) if entry.shape is None else entry)
            built.pop(entry.name, None)
        others = () if self.translation.options.get("outputs") else built.values()  # such as a private plugin's
        return (*outputs, *others)
