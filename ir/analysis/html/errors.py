"""What `--per-layer` found, as a chart of error against layer and as a table."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ir.analysis.html.markup import Markup, folded, table, tag
from ir.analysis.report_text import error_text
from ir.support.errors import counted
from ir.support.location import short_name

Layer = Mapping[str, Any]

_WIDTH, _HEIGHT = 1000, 300
_LEFT, _TOP, _RIGHT, _BOTTOM = 76, 14, 12, 40
_LEAST, _MOST = -10, 1
"""The powers of ten beyond which errors are drawn at the chart's edge."""
_LEGEND = {"own": "own error", "so-far": "error so far", "limit": "limit of the own error", "fault": "at fault"}


def errors_section(layers: Sequence[Layer]) -> Iterator[Markup]:
    fault = next((layer for layer in layers if layer["fault"]), None)
    if fault:
        yield tag("p", "The first node at fault is ", tag("b", short_name(fault["name"])), f", which {fault['fault']}.")
    else:
        yield tag("p", "Each layer is within its limit. Errors are shares of a result's largest value.")
    keys = (tag("span", text, class_=style) for style, text in _LEGEND.items())
    yield tag("figure", _chart(layers), tag("figcaption", *keys))
    rows = (
        (
            short_name(layer["name"]),
            layer["op"],
            layer.get("region", layer["backend"]),
            layer["dtype"],
            *(error_text(layer[key]) for key in ("own_error", "limit", "error_so_far")),
            tag("b", "at fault" * bool(layer["fault"]), class_="wrong"),
        )
        for layer in layers
    )
    headings = ("Node", "Ops", "Where", "Type", "Own error", "Limit", "So far", "")
    yield folded(counted(len(layers), "layer"), table(headings, rows, numeric=(4, 5, 6)), len(layers))


def _chart(layers: Sequence[Layer]) -> Markup:
    numbers = [layer[key] for layer in layers for key in ("own_error", "limit", "error_so_far") if layer[key]] or [1]
    high = min(max(math.floor(math.log10(max(numbers))) + 1, _LEAST + 1), _MOST)
    low = min(max(math.ceil(math.log10(min(numbers))) - 1, _LEAST), high - 1)
    step, floor = (_WIDTH - _LEFT - _RIGHT) / len(layers), _HEIGHT - _BOTTOM

    def y(error: float) -> float:
        power = min(max(math.log10(error), low), high) if error else low
        return round(floor - (power - low) / (high - low) * (floor - _TOP), 1)

    def x(position: float) -> float:
        return round(_LEFT + position * step, 2)

    parts = []
    for power in range(low, high + 1):
        parts.append(tag("line", x1=_LEFT, x2=x(len(layers)), y1=y(10**power), y2=y(10**power), class_="grid"))
        parts.append(tag("text", f"1e{power}", x=_LEFT - 8, y=y(10**power) + 4, text_anchor="end"))
    for at, layer in enumerate(layers):
        facts = f"own error {error_text(layer['own_error'])}, so far {error_text(layer['error_so_far'])}"
        top = min(y(layer["own_error"]), floor - (6 if layer["fault"] else 1))
        bar = tag("rect", x=x(at + 0.15), y=top, width=round(0.7 * step, 2), height=round(floor - top, 1))
        title = tag("title", f"{short_name(layer['name'])}\n{layer['op']}\n{facts}")
        parts.append(tag("g", title, bar, class_="own fault" if layer["fault"] else "own"))
    limits = "".join(f"M{x(at)} {y(layer['limit'])}H{x(at + 1)}" for at, layer in enumerate(layers) if layer["limit"])
    known = [(at, layer["error_so_far"]) for at, layer in enumerate(layers) if layer["error_so_far"] is not None]
    parts.append(tag("path", d=limits, class_="limit"))
    parts.append(tag("polyline", points=" ".join(f"{x(at + 0.5)},{y(error)}" for at, error in known), class_="so-far"))
    for at, anchor in ((0, "start"), (len(layers) - 1, "end")):
        edge = x(len(layers) if anchor == "end" else 0)
        parts.append(tag("text", short_name(layers[at]["name"])[-50:], x=edge, y=floor + 18, text_anchor=anchor))
    parts.append(tag("text", "layers, in order", x=x(len(layers) / 2), y=floor + 18, text_anchor="middle"))
    return tag("svg", *parts, viewBox=f"0 0 {_WIDTH} {_HEIGHT - 14}", role="img", aria_label="The error of each layer")
