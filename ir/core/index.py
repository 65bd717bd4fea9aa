"""Symbolic element positions: sums of bounded variables, their quotients and their remainders.

Knowing each variable's range lets reshapes and transposes cancel, so that a kernel can see when
neighbouring lanes read neighbouring elements. A bound, a constant, a scale or a divisor may be a named size.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from ir.core.sizes import Size, certainly, exact_quotient
from ir.core.types import row_major_strides

__all__ = [
    "ZERO", "Atom", "Division", "Index", "Position", "Scaled", "Variable", "broadcast_position", "flatten",
    "reshaped", "symbolic_position", "unflatten", "with_axis",
]  # fmt: skip

_serials = itertools.count()


class Atom:
    """A term of an `Index` that takes values from `low` to `high`, both included."""

    __slots__ = ("high", "low", "order")

    low: int
    high: int
    order: tuple[int, ...]
    """Sorts older variables first, so that sums over outer loops can be shared."""

    def mentions(self, variable: Variable) -> bool:
        return self is variable

    def substitute(self, variable: Variable, value: Index | int) -> Index:
        """For an atom that mentions `variable`."""
        return Index.of(value)

    def divisions(self) -> int:
        return 0


class Variable(Atom):
    __slots__ = ("value",)

    def __init__(self, low: int, high: int, value: Any = None) -> None:
        """`value` is the kernel builder's own handle for it."""
        self.low, self.high, self.value = low, high, value
        self.order = (next(_serials),)

    def __repr__(self) -> str:
        return f"v{self.order[0]}"


class Division(Atom):
    """The quotient or the remainder of an index that is never negative."""

    __slots__ = ("_hash", "dividend", "divisor", "is_remainder")

    def __init__(self, dividend: Index, divisor: int, is_remainder: bool) -> None:
        self.dividend, self.divisor, self.is_remainder = dividend, divisor, is_remainder
        self.low = 0 if is_remainder or isinstance(divisor, Size) else dividend.low // divisor
        self.high = divisor - 1 if is_remainder else dividend.high // divisor
        parts = (number for atom, factor in reversed(dividend.terms) for number in (*atom.order, factor))
        self.order = (*parts, _rank(dividend.constant), _rank(divisor), is_remainder)
        self._hash = hash(self.order)

    def mentions(self, variable: Variable) -> bool:
        return self.dividend.mentions(variable)

    def substitute(self, variable: Variable, value: Index | int) -> Index:
        return divmod(self.dividend.substitute(variable, value), self.divisor)[self.is_remainder]

    def divisions(self) -> int:
        return 1 + self.dividend.divisions()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Division) or self.order != other.order:
            return False
        return self.dividend == other.dividend and self.divisor == other.divisor

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return f"({self.dividend} {'%' if self.is_remainder else '//'} {self.divisor})"


class Scaled(Atom):
    """A variable or a division, times a named size. That is an extent, so it is never negative."""

    __slots__ = ("atom", "extent")

    def __init__(self, atom: Atom, extent: int) -> None:
        self.atom, self.extent = atom, extent
        self.low, self.high = atom.low * extent, atom.high * extent
        self.order = (*atom.order, _rank(extent))

    def mentions(self, variable: Variable) -> bool:
        return self.atom.mentions(variable)

    def substitute(self, variable: Variable, value: Index | int) -> Index:
        return self.atom.substitute(variable, value) * self.extent

    def divisions(self) -> int:
        return self.atom.divisions()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scaled) and self.atom == other.atom and self.extent == other.extent

    def __hash__(self) -> int:
        return hash(self.order)

    def __repr__(self) -> str:
        return f"{self.atom}*({self.extent})"


def _rank(size: int) -> int:
    return size.digest if isinstance(size, Size) else size


def _unscaled(atom: Atom) -> tuple[Atom, int]:
    return (atom.atom, atom.extent) if isinstance(atom, Scaled) else (atom, 1)


def _times_extent(atom: Atom, extent: int) -> Index:
    if not isinstance(extent, Size):
        return Index(0, ((atom, 1),)) * extent
    return Index(0, ((Scaled(atom, extent // extent.content), extent.content),))


class Index:
    """`constant` plus the sum of `terms`. Supports `+`, `-`, and `*`, `//` and `%` by an integer or an extent."""

    __slots__ = ("constant", "terms")

    def __init__(self, constant: int = 0, terms: tuple[tuple[Atom, int], ...] = ()) -> None:
        self.constant = constant
        self.terms = terms

    @staticmethod
    def of(value: Index | Atom | int) -> Index:
        if isinstance(value, Index):
            return value
        if isinstance(value, Atom):
            return Index(value.low) if value.low == value.high else Index(0, ((value, 1),))
        return Index(value)

    @property
    def low(self) -> int:
        return self.constant + sum(factor * (atom.low if factor > 0 else atom.high) for atom, factor in self.terms)

    @property
    def high(self) -> int:
        return self.constant + sum(factor * (atom.high if factor > 0 else atom.low) for atom, factor in self.terms)

    def mentions(self, variable: Variable) -> bool:
        return any(atom.mentions(variable) for atom, _ in self.terms)

    def stride(self, variable: Variable) -> int | None:
        """How far the index moves for each step of `variable`, or None where that varies."""
        stride = 0
        for atom, factor in self.terms:
            if atom is variable:
                stride += factor
            elif isinstance(atom, Scaled) and atom.atom is variable:
                stride += factor * atom.extent
            elif atom.mentions(variable):
                return None
        return stride

    def period(self, variable: Variable) -> int:
        """After this many steps of `variable`, its quotients and remainders by numbers move as they did at first."""
        divisions = [atom for atom, _ in self.terms if isinstance(atom, Division) and atom.mentions(variable)]
        return math.lcm(
            *(each.divisor * each.dividend.period(variable) for each in divisions if not isinstance(each.divisor, Size))
        )

    def substitute(self, variable: Variable, value: Index | int) -> Index:
        total = Index(self.constant)
        for atom, factor in self.terms:
            total += (atom.substitute(variable, value) if atom.mentions(variable) else Index(0, ((atom, 1),))) * factor
        return total

    def __add__(self, other: Index | int) -> Index:
        if not isinstance(other, Index):
            return Index(self.constant + other, self.terms)
        if not (self.terms and other.terms):
            return Index(self.constant + other.constant, self.terms or other.terms)
        # Most sums only join the terms of outer loops to those of inner ones.
        if self.terms[-1][0].order < other.terms[0][0].order:
            return Index(self.constant + other.constant, self.terms + other.terms)
        if other.terms[-1][0].order < self.terms[0][0].order:
            return Index(self.constant + other.constant, other.terms + self.terms)
        factors = dict(self.terms)
        for atom, factor in other.terms:
            factors[atom] = factors.get(atom, 0) + factor
        terms = sorted((term for term in factors.items() if term[1]), key=lambda term: term[0].order)
        return Index(self.constant + other.constant, tuple(terms))

    __radd__ = __add__

    def __mul__(self, scale: int) -> Index:
        if scale == 1:
            return self
        if isinstance(scale, Size):
            parts = ((*_unscaled(atom), factor) for atom, factor in self.terms)
            scaled = (_times_extent(atom, extent * scale) * factor for atom, extent, factor in parts)
            return sum(scaled, Index(self.constant * scale))
        terms = tuple([(atom, factor * scale) for atom, factor in self.terms]) if scale else ()
        return Index(self.constant * scale, terms)

    __rmul__ = __mul__

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: Index | int) -> Index:
        return self + -other

    def __rsub__(self, other: int) -> Index:
        return -self + other

    def __floordiv__(self, divisor: int) -> Index:
        return divmod(self, divisor)[0]

    def __mod__(self, divisor: int) -> Index:
        return divmod(self, divisor)[1]

    def __divmod__(self, divisor: int) -> tuple[Index, Index]:
        if not self.terms:
            return Index(self.constant // divisor), Index(self.constant % divisor)
        if isinstance(divisor, Size):
            return self._divide_by_extent(divisor)
        whole = Index(0, tuple((atom, factor // divisor) for atom, factor in self.terms if factor % divisor == 0))
        rest = Index(self.constant, tuple(term for term in self.terms if term[1] % divisor))
        shift = rest.low // divisor
        whole, rest = whole + shift, rest - shift * divisor
        if not rest.terms or certainly(rest.high < divisor):
            return whole, rest
        # Terms too small to carry into a common factor of the others take no part in the division.
        by_size = sorted(rest.terms, key=lambda term: abs(term[1]))
        for count in reversed(range(len(by_size))):
            common = math.gcd(divisor, *(factor for _, factor in by_size[count:]))
            small = Index(rest.constant % common, tuple(term for term in rest.terms if term in by_size[:count]))
            if common > 1 and small.lies_in(common):
                quotient, remainder = divmod((rest - small) // common, divisor // common)
                return whole + quotient, remainder * common + small
        quotient = Index.of(Division(rest, divisor, is_remainder=False))
        remainder = Index.of(Division(rest, divisor, is_remainder=True))
        if rest.constant == 0 and len(rest.terms) == 1:
            match rest.terms[0]:
                case Division(is_remainder=False) as inner, 1:
                    quotient = inner.dividend // (inner.divisor * divisor)
        return whole + quotient, remainder

    def _multiples_of(self, divisor: int) -> Index:
        """The terms that are multiples of an extent, divided by it."""
        quotient = Index(0 if (exact := exact_quotient(self.constant, divisor)) is None else exact)
        for scaled, factor in self.terms:
            atom, extent = _unscaled(scaled)
            if (exact := exact_quotient(extent * abs(factor), divisor)) is not None:
                quotient += _times_extent(atom, exact) * (1 if factor > 0 else -1)
        return quotient

    def _divide_by_extent(self, divisor: int) -> tuple[Index, Index]:
        whole = self._multiples_of(divisor)
        rest = self - whole * divisor
        if rest.lies_in(divisor):
            return whole, rest
        if not rest.terms:
            return whole + rest // divisor, rest % divisor
        if not certainly(rest.low >= 0):
            whole, rest = ZERO, self
        for atom, factor in rest.terms:
            common = _unscaled(atom)[1] * abs(factor)
            if common != 1 and common != divisor and (others := exact_quotient(divisor, common)) is not None:
                large = rest._multiples_of(common)
                if (small := rest - large * common).lies_in(common):
                    quotient, remainder = divmod(large, others)
                    return whole + quotient, remainder * common + small
        return whole + Index.of(Division(rest, divisor, False)), Index.of(Division(rest, divisor, True))

    def lies_in(self, extent: int) -> bool:
        return certainly(self.low >= 0) and certainly(self.high < extent)

    @property
    def number(self) -> int | None:
        """Its value, if that is known at compile time."""
        return None if self.terms or isinstance(self.constant, Size) else self.constant

    def recombined(self) -> Index:
        """The same value, with `d * (x // d) + x % d` written as `x` wherever that is simpler."""
        for scaled, factor in self.terms:
            atom, extent = _unscaled(scaled)
            if isinstance(atom, Division) and atom.is_remainder:
                spelled_out = atom.dividend - atom.dividend // atom.divisor * atom.divisor
                candidate = self + (spelled_out - Index.of(atom)) * extent * factor
                if candidate.divisions() < self.divisions():
                    return candidate.recombined()
        return self

    def divisions(self) -> int:
        return sum(atom.divisions() for atom, _ in self.terms)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Index) and self.constant == other.constant and self.terms == other.terms

    def __hash__(self) -> int:
        return hash((self.constant, self.terms))

    def __repr__(self) -> str:
        return " + ".join([*(f"{factor}*{atom}" for atom, factor in self.terms), str(self.constant)])


Position = tuple[Index, ...]
"""An index for each axis of a tensor."""

ZERO = Index()


def symbolic_position(shape: Sequence[int]) -> tuple[list[Variable], Position]:
    variables = [Variable(0, size - 1 if size != 0 else 0) for size in shape]
    return variables, tuple(map(Index.of, variables))


def flatten(position: Iterable[Index | int], shape: Sequence[int]) -> Index:
    """The row-major offset of `position`."""
    offset = ZERO
    for index, stride in zip(position, row_major_strides(shape), strict=True):
        offset += index * stride
    return offset.recombined() if len(offset.terms) > 1 else offset


def unflatten(offset: Index, shape: Sequence[int]) -> Position:
    """The position at a row-major offset, which must lie inside `shape`."""
    position: list[Index] = []
    for axis in reversed(range(len(shape))):
        if shape[axis] in (0, 1):
            position.append(ZERO)
        elif math.prod(shape[:axis]) == 1:
            position.append(offset)
        else:
            offset, index = divmod(offset, shape[axis])
            position.append(index)
    return tuple(reversed(position))


def reshaped(position: Position, shape: Sequence[int], other: Sequence[int]) -> Position:
    """The same element's position in `other`. Runs of axes that hold the same elements in both are taken apart."""
    ends = {count: axis + 1 for axis, count in enumerate(itertools.accumulate(other[:-1], operator.mul))}
    for axis, count in enumerate(itertools.accumulate(shape[:-1], operator.mul), 1):
        if count in ends:
            outer = unflatten(flatten(position[:axis], shape[:axis]), other[: ends[count]])
            return outer + reshaped(position[axis:], shape[axis:], other[ends[count] :])
    return unflatten(flatten(position, shape), other)


def broadcast_position(position: Position, shape: Sequence[int]) -> Position:
    """Where an operand of `shape` is read for the result's `position`, by NumPy's rules."""
    trailing = position[len(position) - len(shape) :]
    return tuple(ZERO if size == 1 else index for index, size in zip(trailing, shape, strict=True))


def with_axis(position: Position, axis: int, index: Index) -> Position:
    return (*position[:axis], index, *position[axis + 1 :])
