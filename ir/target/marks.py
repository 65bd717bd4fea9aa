"""Marks in a region's code, by which a profile tells its steps apart. Other builds have none."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from ir.core.operation import Op
from ir.support.errors import Error


class Mark(str):
    """A C statement that calls the `int32_t (int64_t)` function at the address `clock` with `number`; or empty."""

    clock = 0
    number = 0


class MarkedOps(NamedTuple):
    symbol: str
    """Of the region's function."""
    ops: Sequence[Op]


_marking: ContextVar[tuple[int, list[MarkedOps]] | None] = ContextVar("marking", default=None)


@contextmanager
def marking(clock: int) -> Iterator[list[MarkedOps]]:
    """Regions that are compiled inside the block get marks. The list has what each stands for, by its number."""
    token = _marking.set((clock, marked := list[MarkedOps]()))
    try:
        yield marked
    finally:
        _marking.reset(token)


def new_mark(symbol: str, ops: Sequence[Op]) -> Mark:
    if not ops or not all(isinstance(op, Op) for op in ops):
        raise Error("a mark takes one op or more, as in region.mark(*step.ops)")
    if (active := _marking.get()) is None:
        return Mark()
    clock, marked = active
    mark = Mark(f"((int32_t (*)(int64_t)){clock:#x})({len(marked)});")
    mark.clock, mark.number = clock, len(marked)
    marked.append(MarkedOps(symbol, ops))
    return mark
