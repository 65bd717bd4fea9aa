"""The chart of docs/performance.md."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

_SERIES = (("1 thread", "#1f5fa8"), ("2 threads", "#8db8e2"))


def draw(ratios: Mapping[str, Sequence[float]], path: Path) -> None:
    """A bar for each model's time over its faster peer's, at each number of threads."""
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.2 + 0.36 * len(ratios)), layout="constrained")
    axes = figure.add_subplot()
    for series, (label, colour) in enumerate(_SERIES):
        bars = {row - 0.2 + 0.4 * series: found[series] for row, found in enumerate(ratios.values()) if found[series:]}
        drawn = axes.barh(list(bars), list(bars.values()), 0.38, color=colour, label=label)
        axes.bar_label(drawn, fmt="%.2f", padding=2, fontsize=7)
    axes.axvline(1, color="black", linewidth=1, zorder=0)
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.set(xlabel="Graft's time over the faster peer's (shorter is better)", ylim=(len(ratios) - 0.5, -0.5))
    axes.margins(x=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "graft"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
