"""A pool as a chart of time against offset."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

from ir.analysis.html.markup import Markup, size_text, tag, tail
from ir.target.scratch import SCRATCH

ReportedBuffer = Mapping[str, Any]

_WIDTH, _HEIGHT = 1000, 380
_LEFT, _TOP, _RIGHT, _BOTTOM = 76, 26, 12, 40
_CHARACTER_WIDTH, _LINE_HEIGHT = 6.2, 14


def live_bytes(buffers: Sequence[ReportedBuffer]) -> list[int]:
    """At each step. A buffer that is written over another shares a step and its bytes with it."""
    changes = [0] * (max(buffer["last"] for buffer in buffers) + 2)
    reached: dict[int, int] = {}
    for buffer in sorted(buffers, key=lambda buffer: (buffer["first"], buffer["last"])):
        if buffer["bytes"]:
            changes[max(buffer["first"], reached.get(buffer["offset"], 0))] += buffer["bytes"]
            changes[buffer["last"] + 1] -= buffer["bytes"]
            reached[buffer["offset"]] = buffer["last"] + 1
    return list(accumulate(changes))[:-1]


def peak_step(buffers: Sequence[ReportedBuffer]) -> int:
    live = live_bytes(buffers)
    return live.index(max(live))


class _Scale:
    def __init__(self, steps: int, size: int) -> None:
        self.step = (_WIDTH - _LEFT - _RIGHT) / steps
        self.byte = (_HEIGHT - _TOP - _BOTTOM) / size

    def x(self, step: float) -> float:
        return round(_LEFT + step * self.step, 2)

    def y(self, offset: float) -> float:
        return round(_HEIGHT - _BOTTOM - offset * self.byte, 2)


def chart(pool: Mapping[str, Any]) -> Markup:
    live, peak = live_bytes(pool["buffers"]), peak_step(pool["buffers"])
    scale = _Scale(len(live), pool["bytes"])
    outline = " ".join(f"{scale.x(step + side)},{scale.y(size)}" for step, size in enumerate(live) for side in (0, 1))
    middle = scale.x(peak + 0.5)
    anchor = "start" if middle < 200 else "end" if middle > _WIDTH - 120 else "middle"
    outlined_last = sorted(pool["buffers"], key=lambda buffer: buffer["first"] <= peak <= buffer["last"])
    return tag(
        "svg",
        *_axes(scale, len(live), pool["bytes"]),
        *(_box(scale, buffer, peak) for buffer in outlined_last if buffer["bytes"]),
        tag("polyline", points=outline, class_="live"),
        tag("line", x1=middle, x2=middle, y1=_TOP - 6, y2=scale.y(0), class_="peak"),
        tag("text", f"peak: {size_text(live[peak])} at step {peak}", x=middle, y=14, text_anchor=anchor, class_="peak"),
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        role="img",
        aria_label=f"The buffers of the pool {pool['name']}, by step and offset",
    )


def _axes(scale: _Scale, steps: int, size: int) -> Iterator[Markup]:
    for offset in range(0, size + 1, 1 << max(size.bit_length() - 3, 0)):
        y = scale.y(offset)
        yield tag("line", x1=_LEFT, x2=_WIDTH - _RIGHT, y1=y, y2=y, class_="grid")
        yield tag("text", size_text(offset) if offset else "0", x=_LEFT - 8, y=y + 4, text_anchor="end")
    stride = next(s for power in range(12) for unit in (1, 2, 5) if steps <= 14 * (s := unit * 10**power))
    for step in range(0, steps, stride):
        yield tag("text", str(step), x=scale.x(step + 0.5), y=scale.y(0) + 16, text_anchor="middle")
    yield tag("text", "step", x=scale.x(steps / 2), y=_HEIGHT - 4, text_anchor="middle")


def _box(scale: _Scale, buffer: ReportedBuffer, peak: int) -> Markup:
    name, first, last = buffer["name"], buffer["first"], buffer["last"]
    x, y = scale.x(first), scale.y(buffer["offset"] + buffer["bytes"])
    width, height = round((last - first + 1) * scale.step, 2), max(round(buffer["bytes"] * scale.byte, 2), 0.5)
    facts = f"{buffer['bytes']:,} bytes at offset {buffer['offset']:,}, steps {first} to {last}"
    parts = [
        tag("title", f"{name}\n{facts}\n{buffer['reason']}".strip()),
        tag("rect", x=x, y=y, width=width, height=height),
    ]
    room = int((width - 6) / _CHARACTER_WIDTH)
    if room >= min(len(name), 12) and height >= _LINE_HEIGHT:
        parts.append(tag("text", tail(name, room), x=x + 3, y=y + 11))
    kind = "scratch" if name.endswith(SCRATCH) else "tensor"
    return tag("g", *parts, class_=f"buffer {kind}{' at-peak' * (first <= peak <= last)}")
