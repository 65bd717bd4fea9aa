"""`--bench` and `--profile`."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ir.support.location import short_name
from ir.support.progress import doing, showing_progress

_WARM_UP_SECONDS, _SECONDS = 0.2, 1.0
_LEAST_RUNS, _MOST_RUNS = 5, 10_000
_NAME_COLUMNS = 60


def time_runs(run: Callable[[], object], runs: int | None) -> list[float]:
    """The seconds of each of `runs` runs, or by default of about a second's worth, after some to warm up."""
    times: list[float] = []
    with showing_progress():
        doing("timing")
        warm = time.perf_counter() + (_WARM_UP_SECONDS if runs is None else 0)
        run()
        while time.perf_counter() < warm:
            run()
        total = 0.0
        while len(times) < (runs or (_MOST_RUNS if total < _SECONDS else _LEAST_RUNS)):
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
            total += times[-1]
    return times


def _duration(seconds: float, like: float) -> str:
    """In the unit that suits `like`."""
    scale, unit = (1, "s") if like >= 1 else (1e3, "ms") if like >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.2f} {unit}"


def summary(times: Sequence[float]) -> str:
    least, low, median, high, most = (
        _duration(each, float(np.median(times))) for each in np.percentile(times, [0, 10, 50, 90, 100])
    )
    return f"median {median} over {len(times)} runs; spread: min {least}, p10 {low}, p90 {high}, max {most}"


def profile_table(rows: Sequence[dict[str, Any]]) -> str:
    """The slowest come first."""
    total = sum(row["seconds"] for row in rows)
    work = sum(row["work"] * row["calls"] for row in rows)
    width = min(max((len(row["kernel"]) for row in rows), default=0), _NAME_COLUMNS)
    lines = [f"{'time':>12} {'share':>6} {'GFLOP/s':>8}  {'kernel':<{width}}  node"]
    for row in sorted(rows, key=lambda row: -row["seconds"]):
        name = short_name(row["name"])
        name = name if len(name) <= _NAME_COLUMNS else "..." + name[3 - _NAME_COLUMNS :]
        speed = f"{row['gflops']:.1f}" if row["work"] else "-"
        calls = f" ({row['calls']} calls)" if row["calls"] > 1 else ""
        share = row["seconds"] / total if total else 0
        spent = _duration(row["seconds"], total / 10)
        lines.append(f"{spent:>12} {share:>6.1%} {speed:>8}  {row['kernel']:<{width}}  {name}{calls}")
    counted = sum(row["seconds"] for row in rows if row["work"])
    speed = f"{work / counted / 1e9:.1f}" if counted else "-"
    lines.append(f"{_duration(total, total / 10):>12} {'':>6} {speed:>8}  in all")
    return "\n".join(lines)
