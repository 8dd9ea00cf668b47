"""Write docs/supported.md from the tables of readers and handlers. A test fails when that page is out of date."""

from collections import defaultdict
from pathlib import Path

import uffmig.lowering.lower  # noqa: F401  (registers the handlers)
from uffmig.core.stock import NAMESAKES, STOCK_PLUGINS, UNSHIPPED
from uffmig.frontend.reading.uff_ops import TRANSLATORS
from uffmig.lowering.registry import HANDLERS

PAGE = Path(__file__).parents[1] / "docs/supported.md"
# Steps of uffmig's own, which no TensorFlow graph holds.
_INTERNAL = {"BiasAddRegions", "Flatten", "FlattenRegions", "KeptPlugin", "PadRegions", "PadSpace", "SsdPostprocessor"}
_PLUGIN_FAMILIES = {"ops": "Layers", "ssd": "[SSD](detectors.md)", "rcnn": "[R-CNN and YOLOv2](rcnn.md)"}


def _table(families: dict[str, list[str]], what: str) -> str:
    rows = [f"| {family} | {', '.join(sorted(names))} |" for family, names in sorted(families.items())]
    return "\n".join([f"| Family | {what} |", "| --- | --- |", *rows])


def page() -> str:
    ops: dict[str, list[str]] = defaultdict(list)
    plugins: dict[str, list[str]] = defaultdict(list)
    for name, handler in HANDLERS.items():
        package, module = handler.__module__.split(".")[-2:]
        if name in (*UNSHIPPED, *NAMESAKES):
            plugins["[From public projects](private-plugins.md#plugins-from-public-projects)"].append(name)
        elif name in STOCK_PLUGINS:
            plugins[_PLUGIN_FAMILIES[package]].append(name)
        elif name not in _INTERNAL:
            ops[module.capitalize()].append(name)
    return f"""# Supported ops and plugins

`python scripts/list_ops.py` writes this page. [Ops](ops.md) tells how they convert.

## UFF operations

{", ".join(sorted(TRANSLATORS))}.

A custom node such as `_AddV2` converts as the TensorFlow op that it is.

## TensorRT's plugins

{_table(plugins, "Plugins")}

For any other, see [private plugins](private-plugins.md).

## TensorFlow ops

{_table(ops, "Ops")}

[Loops, branches and function calls](ops.md#loops-and-branches) convert too.
A frozen graph with any other op goes through [tf2onnx](sources.md#tf2onnx).
"""


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
