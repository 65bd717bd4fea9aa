"""Solves the equations that a graph sets on its inputs' dimensions, so that equal sizes are written alike."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from ir.core.sizes import Condition, Size, SizeFacts, certainly, named, names_in, substitute
from ir.core.sizes.algebra import Operation

_LONGEST_PERIOD = 1024


def solve(conditions: Iterable[Condition | bool], names: Sequence[str], facts: SizeFacts) -> dict[str, int]:
    """Sizes that some of `names` are equal to wherever `conditions` hold. Later names are given up first."""
    solved = {name: low for name in names for low, high in [facts.range_of(name)] if low == high}
    pending = [each.excess for each in conditions if isinstance(each, Condition) and each.is_equality]

    def put(name: str, size: int) -> None:
        solved.update({other: substitute(known, {name: size}) for other, known in solved.items()} | {name: size})

    def left() -> list[Size]:
        excesses = (facts.simplified(substitute(excess, solved)) for excess in pending)
        return [excess for excess in excesses if isinstance(excess, Size)]

    while found := next(filter(None, (_isolated(excess, names) for excess in left())), None):
        put(*found)
    periodic = left()
    for name in names:
        if (size := _progression(name, [excess for excess in periodic if excess.names == {name}])) is not None:
            put(name, size)
    return solved


def _isolated(excess: Size, names: Sequence[str]) -> tuple[str, int] | None:
    """A name, and what it is if `excess` is zero: `total = past + new`, but not `past = total - new`."""
    for name in filter(excess.names.__contains__, reversed(names)):
        for size in named(name) - excess, named(name) + excess:
            if name not in names_in(size) and certainly(size >= 0):
                return name, size
    return None


def _progression(name: str, excesses: Sequence[Size]) -> int | None:
    """Such as `16 * (height // 16)`, if the halvings and doublings of a U-Net meet for just those heights."""
    periods = [excess.fold(lambda number: (1, number), lambda _: (1, None), _period)[0] for excess in excesses]
    period = math.lcm(*periods)
    if not 1 < period <= _LONGEST_PERIOD:
        return None
    if any(substitute(excess, {name: 0}) != substitute(excess, {name: period}) for excess in excesses):
        return None
    roots = [at for at in range(period) if all(substitute(excess, {name: at}) == 0 for excess in excesses)]
    step = period // max(len(roots), 1)
    if not roots or step == 1 or roots != list(range(roots[0] % step, period, step)):
        return None
    return named(name) // step * step + roots[0]


def _period(kind: Operation, a: tuple[int, int | None], b: tuple[int, int | None]) -> tuple[int, int | None]:
    """An operand has a step of the name that always changes it by as much, or 0 for none; and its value, if fixed."""
    if kind == "add" or (kind == "mul" and (a[1], b[1]) != (None, None)):
        return math.lcm(a[0], b[0]), None
    return (a[0] * b[1] if kind == "floordiv" and b[1] else 0), None
