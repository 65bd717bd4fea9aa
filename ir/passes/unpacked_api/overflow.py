"""Finds what the names must stay below, for no size that is made of them to overflow an index."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ir.core.operation import Op
from ir.core.sizes import Condition, Size, maximum, named
from ir.core.sizes.algebra import Operation
from ir.dialects import rt, size

Monomial = tuple[str, ...]
Magnitude = dict[Monomial, float]
"""A polynomial with positive coefficients that is at least a size's magnitude, wherever each name is at least 1."""


class Limit(NamedTuple):
    names: Monomial
    most: int
    """Of their product."""
    op: Op
    """The one that multiplies it by the most."""

    @property
    def slack(self) -> int:
        """Positive where the limit is kept. It is found by division, which cannot itself overflow."""
        left = self.most
        for name in self.names:
            left //= maximum(named(name), 1)
        return left


def sizes_computed_by(op: Op) -> list[int]:
    """Apart from the guesses, which may wrap."""
    match op:
        case size.Number():
            return [op.size]
        case size.Define():
            return [op.most]
        case size.Require() if isinstance(op.condition, Condition):
            return [op.condition.excess]
        case rt.View():
            return [op.byte_offset + op.view.shaped.byte_size, op.view.shaped.byte_size]
        case rt.Launch():
            return [op.tasks, *op.sizes]
    return []


def _magnitude(value: Size) -> Magnitude:
    """It also covers what is divided or compared on the way. Sums and products may wrap and still end right."""
    operands: Magnitude = {}

    def widen(magnitude: Magnitude, other: Magnitude) -> Magnitude:
        return magnitude | {key: max(scale, magnitude.get(key, 0)) for key, scale in other.items()}

    def operate(kind: Operation, a: Magnitude, b: Magnitude) -> Magnitude:
        if kind == "add":
            return a | {key: scale + a.get(key, 0) for key, scale in b.items()}
        if kind == "mul":
            total: Magnitude = {}
            for first, scale in a.items():
                total = operate("add", total, {tuple(sorted(first + key)): scale * by for key, by in b.items()})
            return total
        operands.update(widen(widen(operands, a), b))
        if kind == "min" and {()} in (a.keys(), b.keys()):
            return b if a.keys() == {()} else a  # The number only caps the other, and may be huge.
        if kind != "floordiv":
            return widen(a, b)
        divisor = b[()] if b.keys() == {()} else 1
        return operate("add", {key: scale / divisor for key, scale in a.items()}, {(): 1})

    return widen(value.fold(lambda number: {(): abs(number)}, lambda name: {(name,): 1}, operate), operands)


def limits_of(sizes: Iterable[tuple[int, Op]], highs: Mapping[str, int | None], largest: int) -> Iterator[Limit]:
    """For each size to stay within `largest`, apart from the limits that the names' `highs` already keep."""
    first_users: dict[Size, Op] = {}
    for value, op in sizes:
        if isinstance(value, Size):
            first_users.setdefault(value, op)
    limits: dict[Monomial, Limit] = {}
    for value, op in first_users.items():
        magnitude = _magnitude(value)
        for names, scale in ((names, scale) for names, scale in magnitude.items() if names):
            most = int(largest // (len(magnitude) + 1) // max(math.ceil(scale), 1))
            earlier = limits.setdefault(names, Limit(names, most, op))
            if most < earlier.most:
                limits[names] = Limit(names, most, op if op.location.names else earlier.op)
    for limit in limits.values():
        if (
            math.prod(largest if (high := highs.get(name)) is None else max(high, 1) for name in limit.names)
            > limit.most
        ):
            yield limit
