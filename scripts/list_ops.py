"""Write the lists in docs/models.md from the tables of readers and handlers. A test fails when they are out of date."""

from collections import defaultdict
from pathlib import Path

import uffmig.lowering.lower  # noqa: F401  (registers the handlers)
from uffmig.core.stock import NAMESAKES, STOCK_PLUGINS, UNSHIPPED
from uffmig.frontend.reading.uff_ops import TRANSLATORS
from uffmig.lowering.registry import HANDLERS

PAGE = Path(__file__).parents[1] / "docs/models.md"
_START = "<!-- `python scripts/list_ops.py` writes these lists. -->"
_END = "<!-- end -->"
# Steps of uffmig's own, which no TensorFlow graph holds.
_INTERNAL = {"BiasAddRegions", "Flatten", "FlattenRegions", "KeptPlugin", "PadRegions", "PadSpace", "SsdPostprocessor"}
_PLUGIN_FAMILIES = {
    "ops": "Layers",
    "ssd": "[SSD](guides/detectors.md#ssd)",
    "rcnn": "[R-CNN and YOLOv2](guides/detectors.md#r-cnn-and-yolov2-plugins)",
}


def _table(families: dict[str, list[str]], what: str) -> str:
    rows = [f"| {family} | {', '.join(sorted(names))} |" for family, names in sorted(families.items())]
    return "\n".join([f"| Family | {what} |", "| --- | --- |", *rows])


def page() -> str:
    ops: dict[str, list[str]] = defaultdict(list)
    plugins: dict[str, list[str]] = defaultdict(list)
    for name, handler in HANDLERS.items():
        package, module = handler.__module__.split(".")[-2:]
        if name in (*UNSHIPPED, *NAMESAKES):
            plugins["[From public projects](guides/plugins.md#plugins-from-public-projects)"].append(name)
        elif name in STOCK_PLUGINS:
            plugins[_PLUGIN_FAMILIES[package]].append(name)
        elif name not in _INTERNAL:
            ops[module.capitalize()].append(name)
    tables = [
        f"UFF's operations: {', '.join(sorted(TRANSLATORS))}.",
        _table(plugins, "Plugins"),
        _table(ops, "TensorFlow's ops"),
    ]
    before, _, rest = PAGE.read_text(encoding="utf-8").partition(_START)
    return "\n\n".join([before + _START, *tables, rest[rest.index(_END) :]])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
