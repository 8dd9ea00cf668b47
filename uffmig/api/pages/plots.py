"""Plots, as inline SVG that takes its colours from the page."""

from __future__ import annotations

import math
from collections.abc import Sequence

from uffmig.api.pages.markup import Html, tag
from uffmig.core.measurements import Latency, LayerError, Speed, Trace, Wiring

_WIDTH = 960
_FLOOR = 1e-8  # below float32's rounding: where exact agreement is drawn


def svg(width: float, height: float, description: str, *parts: object) -> Html:
    return tag("svg", *parts, viewBox=f"0 0 {width} {height}", role="img", aria_label=description)


def _line(x1: float, y1: float, x2: float, y2: float, style: str) -> Html:
    return tag("line", x1=x1, y1=y1, x2=x2, y2=y2, class_=style)


def _text(x: float, y: float, content: str, anchor: str = "start", style: str | None = None, room: int = 60) -> Html:
    """The end of a long name tells most. All of it shows on hovering."""
    shown = [content] if len(content) <= room else [f"…{content[1 - room :]}", tag("title", content)]
    return tag("text", *shown, x=x, y=y + 4, text_anchor=anchor, class_=style)


def error_plot(trace: Trace) -> Html:
    left, right, top, bottom = 52, _WIDTH - 14, 26, 176
    errors = [max(layer.error, _FLOOR) for layer in trace.layers if layer.error is not None]
    low = math.floor(math.log10(min([*errors, trace.tolerance / 10])))
    high = math.ceil(math.log10(max([*errors, trace.tolerance * 10])))

    def height(error: float | None) -> float:
        return (
            top if error is None else bottom - (bottom - top) * (math.log10(max(error, 10.0**low)) - low) / (high - low)
        )

    def place(layer: LayerError) -> tuple[float, float]:
        return left + (right - left) * (layer.position + 0.5) / trace.shared, height(layer.error)

    parts = []
    for power in range(high, low - 1, -math.ceil((high - low) / 5)):
        y = height(10.0**power)
        parts += [_line(left, y, right, y, "grid"), _text(left - 8, y, f"1e{power}", "end")]
    limit = height(trace.tolerance)
    parts += [_line(left, limit, right, limit, "limit"), _text(right, limit - 9, "tolerance", "end")]
    parts.append(
        tag("polyline", points=" ".join("{:.1f},{:.1f}".format(*place(each)) for each in trace.layers), class_="trace")
    )
    for layer in trace.layers:
        x, y = place(layer)
        size = "NaN or infinity" if layer.error is None else f"{layer.error:.1e}"
        tone = "good" if layer.error is not None and layer.error <= trace.tolerance else "bad"
        parts.append(
            tag("circle", tag("title", f"{layer.name} ({layer.op}): {size}"), cx=x, cy=y, r=3.5, class_=f"mark {tone}")
        )
    if trace.first:
        x, y = place(trace.first)
        anchor = "start" if x < _WIDTH / 4 else "end" if x > 3 * _WIDTH / 4 else "middle"
        parts += [tag("circle", cx=x, cy=y, r=8, class_="trace bad"), _line(x, 18, x, max(y - 8, 18), "trace bad")]
        parts.append(_text(x, 8, trace.first.name, anchor, "name bad"))
    caption = f"{len(trace.layers)} of the {trace.shared} shared tensors, in the order of computation"
    return svg(
        _WIDTH,
        bottom + 26,
        "Error by layer",
        *parts,
        _text((left + right) / 2, bottom + 16, caption, "middle", room=99),
    )


def latency_plot(speeds: Sequence[Speed]) -> Html:
    """A box for the middle half of the runs, and a line from the fastest to the 99th percentile."""
    rows: list[tuple[str, Latency]] = []
    for speed in speeds:
        rows += [
            (speed.label, speed.latency),
            *([(f"{speed.label}, CUDA graph", speed.cuda_graph)] if speed.cuda_graph else []),
        ]
    left, right, bottom = 290, _WIDTH - 30, 24 * len(rows) + 8
    slowest = max(max(latency.p99_ms for _, latency in rows), 1e-6)
    decade = 10 ** math.floor(math.log10(slowest / 5))
    step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor * 8 >= slowest)
    ticks = math.ceil(slowest / step)

    def across(milliseconds: float) -> float:
        return float(left + (right - left) * milliseconds / (ticks * step))

    parts = []
    for at in (step * tick for tick in range(ticks + 1)):
        parts += [
            _line(across(at), 4, across(at), bottom, "grid"),
            _text(across(at), bottom + 10, f"{at:g} ms", "middle"),
        ]
    for row, (label, latency) in enumerate(rows):
        y, start = 24 * row + 18, across(latency.p25_ms)
        parts += [
            _text(left - 12, y, label, "end", "name", room=39),
            _line(across(latency.least_ms), y, across(latency.p99_ms), y, "trace"),
            tag(
                "rect", x=start, y=y - 7, width=max(across(latency.p75_ms) - start, 3.0), height=14, rx=2, class_="mark"
            ),
            _line(across(latency.median_ms), y - 9, across(latency.median_ms), y + 9, "trace"),
        ]
    return svg(_WIDTH, bottom + 22, "Latency", *parts)


def wiring_plot(wiring: Wiring, is_after: bool) -> Html:
    """A reader that gets other outputs before than after is red before, and green after."""
    wires = wiring.wires[:12]
    read = [wire.after if is_after else wire.before for wire in wires]
    ports = sorted({*range(min(wiring.ports, 4)), *(port for wire in wires for port in wire.after)})[:12]
    height = 30 * max(len(ports), len(wires), 1) + 4

    def middle(at: int, count: int) -> float:
        return height * (at + 0.5) / count

    parts = [tag("rect", x=1, y=2, width=170, height=height - 4, rx=6, class_="node")]
    parts.append(_text(10, height / 2, wiring.node, style="name", room=18))
    for at, port in enumerate(ports):
        y = middle(at, len(ports))
        parts += [_text(163, y, f":{port}", "end"), tag("circle", cx=171, cy=y, r=3.5, class_="mark")]
    for at, (wire, sources) in enumerate(zip(wires, read, strict=True)):
        y, tone = middle(at, len(wires)), "" if wire.before == wire.after else "good" if is_after else "bad"
        for start in (middle(ports.index(port), len(ports)) for port in dict.fromkeys(sources) if port in ports):
            parts.append(
                tag("path", d=f"M175,{start:.1f} C215,{start:.1f} 210,{y:.1f} 250,{y:.1f}", class_=f"trace {tone}")
            )
        order = f" [{','.join(map(str, sources))}]" if 1 < len(sources) <= 4 else ""
        parts.append(tag("rect", x=250, y=y - 12, width=219, height=24, rx=6, class_=f"node {tone}"))
        parts.append(_text(258, y, wire.reader + order, style="name", room=29))
    return svg(470, height, f"The readers of {wiring.node}", *parts)
