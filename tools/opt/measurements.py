"""`--mlir-timing` and `--mlir-pass-statistics`."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from ir.core.operation import Op
from ir.rewrite.manager import Observer
from ir.rewrite.passes import STATISTICS, Pass

_RULE = f"==={'-' * 73}==="


def _report(title: str, lines: list[str]) -> str:
    return "\n".join([_RULE, f"... {title} ...".center(len(_RULE)).rstrip(), _RULE, *lines, ""])


class Timing(Observer):
    """A pass that runs several times has one row."""

    def __init__(self) -> None:
        self._began = self._pass_began = perf_counter()
        self._seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        began = perf_counter()
        try:
            yield
        finally:
            self._seconds[name] += perf_counter() - began

    def before(self, step: Pass, op: Op) -> None:
        self._pass_began = perf_counter()

    def after(self, step: Pass, op: Op) -> None:
        self._seconds[f"{type(step).__name__} ({step.name})"] += perf_counter() - self._pass_began

    failed = after

    def report(self) -> str:
        total = perf_counter() - self._began
        rows = {**self._seconds, "Rest": total - sum(self._seconds.values()), "Total": total}
        lines = [f"  Total Execution Time: {total:.4f} seconds", "", "  ----Wall Time----  ----Name----"]
        lines += [f"  {seconds:8.4f} ({100 * seconds / total:5.1f}%)  {name}" for name, seconds in rows.items()]
        return _report("Execution time report", lines)


class Statistics(Observer):
    """The ops before and after each pass, and whatever the pass counts itself."""

    def __init__(self) -> None:
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)

    def _of(self, step: Pass) -> Counter[str]:
        return self._counts[f"{type(step).__name__} ({step.name})"]

    def before(self, step: Pass, op: Op) -> None:
        self._of(step).update({"ops-before": sum(1 for _ in op.walk()), "ops-after": 0})
        STATISTICS.set(self._of(step))

    def after(self, step: Pass, op: Op) -> None:
        STATISTICS.set(None)
        self._of(step)["ops-after"] += sum(1 for _ in op.walk())

    failed = after

    def report(self) -> str:
        lines = []
        for name, counts in self._counts.items():
            lines += [name, *(f"  (S) {amount} {what}" for what, amount in counts.items())]
        return _report("Pass statistics report", lines)
