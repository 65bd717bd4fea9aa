"""Runs a case in both run times: are the results the same, and how long does each take?"""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

import ir
from benchmarks.peers import SETTLE_SECONDS, Runner, onnx_runtime_session
from benchmarks.sweep.case import Case

LIMIT = 1.5
"""A case loses if it takes more than this many times as long as in ONNX Runtime."""
CALL_SECONDS = 10e-6
"""A case that takes less measures the call, and not the kernel."""

_RANDOM_OPS = ("Random", "Bernoulli", "Multinomial")


class Outcome(NamedTuple):
    ours: float = math.nan
    theirs: float = math.nan
    """In seconds. NaN where ONNX Runtime has no kernel for the case."""
    fault: str = ""

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    @property
    def loses(self) -> bool:
        return self.ratio > LIMIT and self.ours > CALL_SECONDS


def difference(ours: np.ndarray, theirs: np.ndarray, tolerance: float) -> str:
    """What is wrong, if anything. Integers may be off by one, in a few places, since rounding can go either way."""
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return f"gives {ours.dtype}{list(ours.shape)} for {theirs.dtype}{list(theirs.shape)}"
    if np.array_equal(ours, theirs, equal_nan=True):
        return ""
    errors = np.abs(ours.astype(np.float64) - theirs)
    if ours.dtype.kind != "f":
        is_close = ours.itemsize == 1 and errors.max() <= 1 and errors.mean() < 0.01
        return "" if is_close else f"{np.count_nonzero(errors)} elements differ"
    error = errors.max() / np.abs(theirs).max()
    return "" if error <= (1e-2 if ours.itemsize == 2 else tolerance) else f"is off by {error:.0e} of the largest value"


def best_times(runners: Sequence[Runner], seconds: float, threads: int) -> list[float]:
    """The runners take two turns each. Other tenants only ever add time, so the best run counts."""
    best = [math.inf] * len(runners)
    for number, run in 2 * list(enumerate(runners)):
        if threads > 1:
            time.sleep(SETTLE_SECONDS)
        deadline = (now := time.perf_counter()) + seconds / 2
        while now < deadline:
            start, _, now = time.perf_counter(), run(), time.perf_counter()
            best[number] = min(best[number], now - start)
    return best


def measure(case: Case, folder: Path, threads: int, seconds: float, target: str | None = None) -> Outcome:
    """With no `seconds`, it only compiles the case and checks its results."""
    model, feeds = case.build()
    path = folder / "case.onnx"
    onnx.save(model, path)
    try:
        compiled = ir.compile(path, target, threads)
        results = list(compiled.run(feeds).values())
    except ir.Error as error:
        return Outcome(fault=str(error).splitlines()[0])
    runners = [lambda: compiled.run(feeds)]
    try:
        session = onnx_runtime_session(path, threads)
    except Exception as error:  # Its errors have no base class of their own.
        if "NOT_IMPLEMENTED" not in str(error) and "under development" not in str(error):
            raise
        expected = list(ir.interpret(ir.load(path), feeds).values())
    else:
        expected = session.run(None, feeds)
        runners.append(lambda: session.run(None, feeds))
    faults = (
        [] if case.op.startswith(_RANDOM_OPS) else map(partial(difference, tolerance=case.tolerance), results, expected)
    )
    fault = next(filter(None, faults), "")
    return Outcome(*(best_times(runners, seconds, threads) if seconds else ()), fault=fault)
