"""The files that `migrate` needs, for what a script held only in memory."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from uffmig.api.steps.loading import protect_inputs
from uffmig.compat.legacy.converter import Converted
from uffmig.core.errors import InputError
from uffmig.core.files import atomic
from uffmig.core.options import ModelOptions
from uffmig.frontend.maps.graphs import load_graphdef
from uffmig.frontend.maps.originals import Original, original_of

_MAP = '''"""A plugin map that stands for the edits which the script made to the graph."""

from pathlib import Path

import graphsurgeon as gs


def preprocess(dynamic_graph):
    return gs.StaticGraph(Path(__file__).with_suffix(".pb"))
'''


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
