"""The files and the options of `migrate` that stand for what an old script asked of TensorRT."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from uffmig.api.steps.deployed_options import settled_options
from uffmig.api.steps.destinations import protect_inputs
from uffmig.compat.deployment.advice import advised, noted, without_advice
from uffmig.compat.deployment.build_command import build_of
from uffmig.compat.deployment.legacy import Legacy
from uffmig.compat.legacy.converter import Converted, Converter
from uffmig.compat.legacy.scripts import Outcome, take_down
from uffmig.compat.old_builder.request import Request
from uffmig.core.errors import InputError
from uffmig.core.files import AnyPath, atomic, read_model_bytes
from uffmig.core.options import ModelOptions
from uffmig.core.report import Report
from uffmig.core.tensors import Port
from uffmig.core.text import shell_line
from uffmig.frontend.maps.graphs import load_graphdef
from uffmig.frontend.maps.originals import Original, original_of, remembering
from uffmig.frontend.maps.trt_names import UffInputOrder

_MAP = '''"""A plugin map that stands for the edits which the script made to the graph."""

from pathlib import Path

import graphsurgeon as gs


def preprocess(dynamic_graph):
    return gs.StaticGraph(Path(__file__).with_suffix(".pb"))
'''
_NO_CACHE = (
    "The script asks for INT8, and no calibrator of it gave a cache. Calibrating would take the old TensorRT. "
    "Put the cache where the script reads it, or give --calibration CACHE or --precision fp16 before the script's name."
)


@dataclass
class ScriptFiles:
    folder: Path
    script: Path
    given: ModelOptions
    sources: Sequence[Path | None] = ()  # the first names the files

    def keep(self, content: bytes, ending: str) -> Path:
        stem = next(path.stem for path in (*self.sources, self.script) if path)
        path = self.folder / "from-script" / f"{stem}{ending}"
        protect_inputs(path, self.script, self.given, *self.sources)
        with atomic(path) as scratch:
            scratch.write_bytes(content)
        return path

    def keep_graph(self, conversion: Converted, originals: Sequence[Original]) -> tuple[Path, ModelOptions]:
        """The frozen graph, and a map if the script put plugins in. Then TensorFlow's own results are the reference."""
        edited = conversion.graph.SerializeToString(deterministic=True)
        original = original_of(conversion.graph, originals)
        if original is None:
            return self.keep(edited, ".pb"), ModelOptions()
        self.keep(edited, ".edited.pb")
        options = ModelOptions(plugin_map=self.keep(_MAP.encode(), ".edited.py"))
        with contextlib.suppress(InputError):
            if original.path and load_graphdef(original.path) == original.graph:
                return original.path, options
        return self.keep(original.graph.SerializeToString(deterministic=True), ".pb"), options


def migrate_line(
    model: Path, options: ModelOptions, folder: Path, max_batch: int, plugin_libs: Sequence[AnyPath]
) -> str:
    """With the options that a script can state."""
    words = ["uffmig", "migrate", os.fspath(model), "-o", os.fspath(folder)]
    plugin_map, cache = options.get("plugin_map"), options.get("calibration")
    if plugin_map:
        words += ["-p", os.fspath(plugin_map)]
    for name, sizes in (options.get("uff_inputs") or {}).items():
        words += ["--uff-input", ",".join(map(str, (name, *sizes)))]
    if options.get("uff_nhwc"):
        words.append("--uff-nhwc")
    for name, sizes in (options.get("shapes") or {}).items():
        words += ["--shape", f"{name}:{'x'.join(map(str, sizes))}"]
    for name in options.get("outputs", ()):
        words += ["-O", name]
    words += ["--max-batch", str(max_batch), "--precision", options.get("precision", "fp32")]
    if cache:
        words += ["--calibration", os.fspath(cache)]
    for library in plugin_libs:
        words += ["--plugin-lib", os.fspath(library)]
    return shell_line(words)


@dataclass(frozen=True)
class Script:
    """An old script that has run up to its build, and what it did on the way."""

    outcome: Outcome
    converter: Converter
    originals: Sequence[Original]
    files: ScriptFiles

    @classmethod
    def run(
        cls, path: Path, arguments: Sequence[str], converter: Converter, folder: Path, options: ModelOptions
    ) -> Script:
        files = ScriptFiles(folder, path, options)
        with remembering() as originals:
            try:
                outcome = take_down(path, [os.fspath(argument) for argument in arguments], converter)
            except InputError as error:
                if error.blockers and converter.conversions and converter.conversions[-1].content is None:
                    error.args = (f"{error}\n{_way_around_uff(converter.conversions[-1], originals, files)}",)
                raise
        return cls(outcome, converter, originals, files)

    def settings(self) -> tuple[Path, ModelOptions]:
        """A model that the script converted itself is taken from its graph, so that TensorFlow can judge it."""
        request = self.outcome.request
        given, outputs = self.files.given, request.outputs
        needs_cache = (given.get("precision") or request.precision) == "int8" and not given.get("calibration")
        if needs_cache and not request.cache:
            raise InputError(_NO_CACHE)
        conversion = next((each for each in self.converter.conversions if each.content == request.content), None)
        if conversion:
            files = replace(self.files, sources=[request.path, conversion.written, conversion.source])
            model, mapped = files.keep_graph(conversion, self.originals)
            if given.get("plugin_map") or given.get("source"):
                raise InputError("The script converts its own graph, so -p and --source have no use. Leave them out.")
            given = given | mapped
            outputs = [conversion.markers.get(name, name) for name in outputs] or conversion.outputs
        else:
            files = replace(self.files, sources=[request.path])
            model = _uff_file(request, files)
        images, nhwc, shapes = _inputs(request, given)
        cache = files.keep(request.cache or b"", ".cache") if needs_cache else None
        legacy = Legacy(model, True, images, nhwc, outputs, request.max_batch, request.precision, cache)
        return model, settled_options(legacy, given | {"shapes": shapes | dict(given.get("shapes") or {})})

    def told_in(self, report: Report, options: ModelOptions, batch: int, plugin_libs: Sequence[AnyPath]) -> Report:
        """The report with the script's workspace in its commands, and notes on what was not carried over."""
        request, build = self.outcome.request, build_of(report, batch, plugin_libs, options)
        if request.workspace:
            build = replace(build, flags=[*build.flags, f"--workspace={math.ceil(request.workspace / 2**20)}"])
        unused = [path for path in self.outcome.plugin_libs if path not in plugin_libs]
        # The application used the old calls whatever is migrated, as it did with any plugin map.
        report = advised(without_advice(report), {"plugin_map": self.files.script})
        report = noted(report, *_remarks_on(request, unused, bool(self.files.given.get("keep_plugins"))))
        return replace(report, commands=build.commands())


def _uff_file(request: Request, files: ScriptFiles) -> Path:
    """The script may have deleted the one that it parsed."""
    if request.path and request.path.is_file() and read_model_bytes(request.path) == request.content:
        return request.path
    return files.keep(request.content, ".uff")


def _inputs(request: Request, given: ModelOptions) -> tuple[dict[str, tuple[int, ...]], bool, dict[str, Sequence[int]]]:
    """Those for --uff-input, their order, and those for --shape.

    --uff-input takes three sizes, and one order for all. The parser read every other input in the graph's own layout.
    """
    overridden = {Port.parse(name).node for name in (*(given.get("uff_inputs") or ()), *(given.get("shapes") or ()))}
    inputs = {name: entry for name, entry in request.inputs.items() if Port.parse(name).node not in overridden}
    orders = {entry.order for entry in inputs.values() if len(entry.sizes) == 3}
    nhwc = orders == {UffInputOrder.NHWC}
    images: dict[str, tuple[int, ...]] = {}
    shapes: dict[str, Sequence[int]] = {}
    for name, entry in inputs.items():
        if len(entry.sizes) == 3 and nhwc == (entry.order == UffInputOrder.NHWC):
            images[name] = entry.sizes
        else:
            shapes[name] = (-1, *entry.sizes)
    return images, nhwc, shapes


def _way_around_uff(conversion: Converted, originals: Sequence[Original], files: ScriptFiles) -> str:
    """A graph that UFF cannot hold may still convert to ONNX. But the script has not yet told its settings."""
    model, options = replace(files, sources=[conversion.source]).keep_graph(conversion, originals)
    line = migrate_line(model, options | {"outputs": conversion.outputs}, files.folder, 1, ())
    return f"The script did not reach its build. To go on without UFF, add its settings to: {line}"


def _remarks_on(request: Request, unused_libraries: Sequence[Path], keeps_plugins: bool) -> list[str]:
    if request.built_at:
        remarks = [
            f"The script was stopped where it builds its engine ({request.built_at}). It got no engine, wrote none "
            "and ran no inference; what follows that line was not run."
        ]
    elif request.inputs:
        remarks = ["The script parsed its model and built no engine, so the batch and the precision are the defaults."]
    else:
        remarks = [
            "The script only converts, and does not tell how the application registered the inputs. If that was "
            "as C,H,W, give --uff-input NAME,C,H,W before the script's name."
        ]
    if request.workspace:
        remarks.append(
            f"The script's workspace of {request.workspace} bytes is in the trtexec line for the target. "
            "The engine here is built with the default one."
        )
    if request.ignored:
        remarks.append(f"These settings of the script are not carried over: {', '.join(request.ignored)}.")
    names = ", ".join(map(str, unused_libraries))
    if names and keeps_plugins:
        remarks.append(
            f"The script opens {names}, which the build here did not load. Name libraries with --plugin-lib."
        )
    elif names:
        remarks.append(f"The new model has no plugin nodes, so it does not need {names}.")
    return remarks
