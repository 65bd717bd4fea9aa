"""A size is a polynomial with whole coefficients. Its factors are names, floor divisions, minima and maxima.

Names are never negative. The form is canonical, so `==` compares forms: sizes that differ may still be equal in some
run. An expression without names is a plain `int`.
"""

from __future__ import annotations

import keyword
import math
import operator
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeVar

from ir.support.errors import UnsupportedError

T = TypeVar("T")
Operation = Literal["add", "mul", "floordiv", "min", "max"]

_PROOF_DEPTH = 6
_EXAMPLES = (0, 7, 1009, 4099)
_TEXT = operator.attrgetter("text")
_remembered = lru_cache(maxsize=1 << 15)
"""A network repeats a few sizes in every layer, and so repeats their arithmetic."""


class UnknownSize(UnsupportedError):
    """Something needs a number, or a yes or a no, where only the run will tell."""


class _Factor:
    """A name, or one of the operations that don't distribute over sums."""

    __slots__ = ("high", "kind", "low", "name", "names", "operands", "text")

    def __init__(self, kind: Operation | None, operands: tuple[int, ...] = (), name: str = "") -> None:
        self.kind, self.operands, self.name = kind, operands, name
        self.names: frozenset[str] = names_in(*operands) if kind else frozenset({name})
        self.low: float = 0
        self.high: float = math.inf
        if kind is None:
            self.text = name if name.isidentifier() and name.isascii() and not keyword.iskeyword(name) else f"'{name}'"
            return
        lows, highs = zip(*map(_interval, operands), strict=True)
        if kind != "floordiv":
            self.text = f"{kind}({', '.join(map(str, operands))})"
            self.low, self.high = map(min if kind == "min" else max, (lows, highs))
            return
        self.text = " // ".join(str(each) if _is_simple(each) else f"({each})" for each in operands)
        divisor = operands[1]
        if isinstance(divisor, Size):
            self.low, self.high = min(0, lows[0]), max(0, highs[0])
        else:
            self.low, self.high = (end if math.isinf(end) else end // divisor for end in (lows[0], highs[0]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Factor) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)


Monomial = tuple[_Factor, ...]
Terms = Mapping[Monomial, int]

# A size stands wherever a dimension does, so to the type checker it is an `int`. It is none when the program runs.
if TYPE_CHECKING:
    _Integer = int
else:
    _Integer = object


class Size(_Integer):
    """Supports `+`, `-`, `*`, `//` and `%`. A comparison gives a `bool` if it can be proved, and else a `Condition`."""

    __array_priority__ = 1

    terms: Terms
    names: frozenset[str]
    _text: str

    def fold(self, number: Callable[[int], T], name: Callable[[str], T], operate: Callable[[Operation, T, T], T]) -> T:
        """Compute it in some other arithmetic. There too, a floor division by zero must give zero."""

        def combine(kind: Operation, values: Iterable[T]) -> T:
            return reduce(lambda a, b: operate(kind, a, b), values)

        def of_factor(factor: _Factor) -> T:
            if factor.kind is None:
                return name(factor.name)
            operands = (x.fold(number, name, operate) if isinstance(x, Size) else number(x) for x in factor.operands)
            return combine(factor.kind, operands)

        def of_term(monomial: Monomial, scale: int) -> T:
            return combine("mul", [*map(of_factor, monomial), *([number(scale)] if scale != 1 or not monomial else [])])

        return combine("add", (of_term(*term) for term in self.terms.items()))

    @property
    def name(self) -> str | None:
        """If it is nothing but one name."""
        return next((name for name in self.names if self == named(name)), None)

    @property
    def operation(self) -> tuple[Operation, tuple[int, ...]] | None:
        """If it is nothing but one minimum, maximum or floor division: that, with its operands."""
        factor = _as_factor(self)
        return (factor.kind, factor.operands) if factor and factor.kind else None

    @property
    def content(self) -> int:
        """The greatest number that divides every coefficient."""
        return math.gcd(*self.terms.values())

    @property
    def digest(self) -> int:
        """A hash that is the same in every process."""
        return zlib.crc32(self._text.encode())

    def __add__(self, other: int) -> int:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        return self if other == 0 else _sum(self, other)

    def __mul__(self, other: int) -> int:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        return self if other == 1 else _product(self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> int:
        return self * -1

    def __sub__(self, other: int) -> int:
        return self + -other

    def __rsub__(self, other: int) -> int:
        return -self + other

    def __floordiv__(self, other: int) -> int:
        return _floor_divide(self, other if isinstance(other, Size) else int(other))

    def __rfloordiv__(self, other: int) -> int:
        return _floor_divide(int(other), self)

    def __mod__(self, other: int) -> int:
        return self - self // other * other

    def __rmod__(self, other: int) -> int:
        return other - other // self * self

    def __divmod__(self, other: int) -> tuple[int, int]:
        return self // other, self % other

    def __ge__(self, other: int) -> Any:
        return _at_least_zero(self - other) if isinstance(other, _OPERANDS) else NotImplemented

    def __le__(self, other: int) -> Any:
        return _at_least_zero(other - self) if isinstance(other, _OPERANDS) else NotImplemented

    def __gt__(self, other: int) -> Any:
        return self - 1 >= other

    def __lt__(self, other: int) -> Any:
        return self + 1 <= other

    def __bool__(self) -> bool:
        return bool(self > 0)

    def __index__(self) -> NoReturn:
        raise UnknownSize(f"needs a number, but the size {self} is known only at run time")

    __int__ = __float__ = __index__

    def __truediv__(self, other: object) -> NoReturn:
        self.__index__()

    __rtruediv__ = __truediv__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __repr__(self) -> str:
        return self._text


_OPERANDS = (int, Size, Integral)


@dataclass(frozen=True)
class Condition:
    """That `excess` is zero, or that it is not negative. Only a run can tell."""

    excess: Size
    is_equality: bool = False

    def substitute(self, values: Mapping[str, int]) -> Condition | bool:
        excess = substitute(self.excess, values)
        return equal(excess, 0) if self.is_equality else excess >= 0

    def __bool__(self) -> NoReturn:
        raise UnknownSize(f"needs to know whether {self}, which is known only at run time")

    def __str__(self) -> str:
        left = _from_terms({monomial: scale for monomial, scale in self.excess.terms.items() if scale > 0})
        return f"{left} {'==' if self.is_equality else '>='} {left - self.excess}"


def certainly(condition: Condition | bool) -> bool:
    return not isinstance(condition, Condition) and bool(condition)


def possibly(condition: Condition | bool) -> bool:
    return isinstance(condition, Condition) or bool(condition)


def equal(a: int, b: int) -> Condition | bool:
    excess = a - b
    if not isinstance(excess, Size):
        return excess == 0
    if not (possibly(excess >= 0) and possibly(excess <= 0)):
        return False
    excess //= excess.content if next(iter(excess.terms.values())) > 0 else -excess.content
    assert isinstance(excess, Size)
    return Condition(excess, is_equality=True)


@_remembered
def named(name: str) -> int:
    """Quotes and backslashes can't be part of a name."""
    return _from_terms({(_Factor(None, name=name),): 1})


def names_in(*sizes: object) -> frozenset[str]:
    return frozenset().union(*(size.names for size in sizes if isinstance(size, Size)))


def total(sizes: Iterable[int]) -> int:
    """Like `sum`, but in linear time."""
    terms: dict[Monomial, int] = {}
    for size in sizes:
        for monomial, scale in _terms(size).items():
            terms[monomial] = terms.get(monomial, 0) + scale
    return _from_terms(terms)


def minimum(*sizes: int) -> int:
    return _extreme("min", sizes) if Size in map(type, sizes) else min(sizes)


def maximum(*sizes: int) -> int:
    return _extreme("max", sizes) if Size in map(type, sizes) else max(sizes)


_OPERATIONS: dict[Operation, Callable[[int, int], int]] = {
    "add": operator.add,
    "mul": operator.mul,
    "floordiv": lambda a, b: 0 if b == 0 else a // b,
    "min": minimum,
    "max": maximum,
}


def substitute(size: int, values: Mapping[str, int]) -> int:
    """With numbers or other sizes for some of the names."""
    if not isinstance(size, Size) or size.names.isdisjoint(values):
        return size
    return size.fold(int, lambda name: values[name] if name in values else named(name), operate)


def operate(kind: Operation, a: int, b: int) -> int:
    return _OPERATIONS[kind](a, b)


def value_range(size: int, ranges: Mapping[str, tuple[int, int]]) -> tuple[int, int]:
    """Bounds on a size, given the least and the greatest of some of its names. The other names stay."""
    if not isinstance(size, Size) or size.names.isdisjoint(ranges):
        return size, size

    def on_ranges(kind: Operation, a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int]:
        if kind == "floordiv" and b[0] != b[1]:
            return minimum(a[0], 0), maximum(a[1] // maximum(b[0], 1), 0)
        if kind == "mul" and not (certainly(a[0] >= 0) and certainly(b[0] >= 0)):
            if b[0] == b[1] and certainly(b[0] <= 0):
                return a[1] * b[0], a[0] * b[0]
            if b[0] != b[1] or not certainly(b[0] >= 0):
                corners = [x * y for x in a for y in b]
                return minimum(*corners), maximum(*corners)
        return operate(kind, a[0], b[0]), operate(kind, a[1], b[1])

    return size.fold(lambda number: (number, number), lambda name: ranges.get(name, (named(name),) * 2), on_ranges)


@_remembered
def exact_quotient(dividend: int, divisor: int) -> int | None:
    """If the one is the other times a polynomial."""
    if not isinstance(divisor, Size):
        if not isinstance(dividend, Size):
            return None if dividend % divisor else dividend // divisor
        return None if dividend.content % divisor else _from_terms({m: n // divisor for m, n in dividend.terms.items()})
    quotient, (lead, scale) = 0, next(iter(divisor.terms.items()))
    while dividend != 0:
        monomial, coefficient = next(iter(_terms(dividend).items()))
        rest = Counter(monomial) - Counter(lead)
        if coefficient % scale or rest.total() != len(monomial) - len(lead):
            return None
        term = _from_terms({tuple(rest.elements()): coefficient // scale})
        quotient, dividend = quotient + term, dividend - term * divisor
    return quotient


# The canonical form.


def _terms(size: int) -> Terms:
    return size.terms if isinstance(size, Size) else {(): int(size)}


def _is_simple(size: int) -> bool:
    return not isinstance(size, Size) or " " not in str(size)


def _from_terms(terms: Terms) -> int:
    # By degree and then alphabetically, which is an order that long division can rely on.
    kept = sorted((term for term in terms.items() if term[1]), key=lambda t: (-len(t[0]), [f.text for f in t[0]]))
    if not kept or not kept[0][0]:
        return kept[0][1] if kept else 0
    text = ""
    for monomial, scale in kept:
        is_alone = len(monomial) == 1 and (scale == 1 or (scale == -1 and text))
        parts = [f"({f.text})" if f.kind == "floordiv" and not is_alone else f.text for f in monomial]
        sign = (" - " if scale < 0 else " + ") if text else "-" * (scale < 0)
        text += sign + " * ".join(parts if abs(scale) == 1 and parts else [str(abs(scale)), *parts])
    size = Size()
    size.terms, size._text = dict(kept), text
    size.names = frozenset().union(*(factor.names for monomial, _ in kept for factor in monomial))
    return size


@_remembered
def _sum(a: Size, b: int) -> int:
    return total([a, b])


@_remembered
def _product(a: Size, b: int) -> int:
    terms: dict[Monomial, int] = {}
    for first, scale in a.terms.items():
        for second, other in _terms(b).items():
            monomial = tuple(sorted(first + second, key=_TEXT)) if second else first
            terms[monomial] = terms.get(monomial, 0) + scale * other
    return _from_terms(terms)


def _as_factor(size: int) -> _Factor | None:
    (monomial, scale), *others = _terms(size).items()
    return monomial[0] if len(monomial) == scale == 1 and not others else None


@_remembered
def _floor_divide(dividend: int, divisor: int) -> int:
    if (quotient := exact_quotient(dividend, divisor)) is not None:
        return quotient
    if isinstance(divisor, Size):
        if (quotient := exact_quotient(dividend + 1, divisor)) is not None:
            return quotient - 1
        common = math.gcd(divisor.content, *_terms(dividend).values())
        return _from_terms({(_Factor("floordiv", (dividend // common, divisor // common)),): 1})
    if divisor < 0:
        return -dividend // -divisor
    whole = _from_terms({m: n // divisor for m, n in _terms(dividend).items() if n % divisor == 0 or not m})
    rest = dividend - whole * divisor
    if not isinstance(rest, Size):
        return whole
    if (common := math.gcd(divisor, *(scale for monomial, scale in rest.terms.items() if monomial))) > 1:
        return whole + _from_terms({m: n // common for m, n in rest.terms.items()}) // (divisor // common)
    for monomial, scale in rest.terms.items():
        inner = _as_factor(term := _from_terms({monomial: scale}))
        if inner and inner.kind == "floordiv" and not isinstance(inner.operands[1], Size):
            return whole + (inner.operands[0] + (rest - term) * inner.operands[1]) // (inner.operands[1] * divisor)
    factor = _Factor("floordiv", (rest, divisor))
    return whole + (int(factor.low) if factor.low == factor.high else _from_terms({(factor,): 1}))


@_remembered
def _extreme(kind: Operation, sizes: tuple[int, ...]) -> int:
    kept: list[int] = []

    def hides(a: int, b: int) -> bool:
        return certainly(a <= b if kind == "min" else a >= b)

    for size in sizes:
        factor = _as_factor(size)
        for operand in factor.operands if factor and factor.kind == kind else [size]:
            if not any(hides(other, operand) for other in kept):
                kept = [other for other in kept if not hides(operand, other)] + [operand]
    return kept[0] if len(kept) == 1 else _from_terms({(_Factor(kind, tuple(sorted(kept, key=str))),): 1})


# Proofs.


@_remembered
def _interval(size: int) -> tuple[float, float]:
    low: float = 0
    high: float = 0
    for monomial, scale in _terms(size).items():
        ends: list[float] = [scale]
        for factor in monomial:
            ends = [a * b if a and b else 0 for a in (min(ends), max(ends)) for b in (factor.low, factor.high)]
        low, high = low + min(ends), high + max(ends)
    return low, high


@_remembered
def _at_least_zero(size: int) -> Condition | bool:
    if not isinstance(size, Size):
        return size >= 0
    # Each example rules out one of the two proofs, and failing at a proof is what takes time.
    signs = {_example(size, value) >= 0 for value in _EXAMPLES}
    if signs == {True} and _is_never_negative(size, _PROOF_DEPTH):
        return True
    return False if signs == {False} and _is_never_negative(-size - 1, _PROOF_DEPTH) else Condition(size)


def _example(size: int, seed: int) -> int:
    """Its value at some point: all zeros for the seed 0."""
    return sum(scale * math.prod([_factor_example(each, seed) for each in m]) for m, scale in _terms(size).items())


@_remembered
def _factor_example(factor: _Factor, seed: int) -> int:
    if factor.kind is None:
        return seed and zlib.crc32(factor.text.encode(), seed) % seed
    return reduce(_OPERATIONS[factor.kind], (_example(operand, seed) for operand in factor.operands))


@_remembered
def _is_never_negative(size: int, depth: int) -> bool:
    """By its range, or else with its most complex factor replaced by what bounds that."""
    if _interval(size)[0] >= 0:
        return True
    factors = [factor for monomial in _terms(size) for factor in monomial if factor.kind]
    if not factors or not depth:
        return False
    factor = max(factors, key=lambda each: (len(each.text), each.text))
    itself = _from_terms({(factor,): 1})
    holding = _from_terms({monomial: scale for monomial, scale in _terms(size).items() if factor in monomial})
    scale, rest = exact_quotient(holding, itself), size - holding
    assert scale is not None
    rises = _interval(scale)[0] >= 0
    if not rises and _interval(scale)[1] > 0:
        return False
    if factor.kind != "floordiv":
        enough = any if (factor.kind == "max") == rises else all
        return enough(_is_never_negative(scale * operand + rest, depth - 1) for operand in factor.operands)
    dividend, divisor = factor.operands
    if isinstance(divisor, Size):
        return factor.low >= 0 and _is_never_negative(rest if rises else scale * dividend + rest, depth - 1)
    # A whole number is not negative if some multiple of it is above minus that multiple.
    bound = dividend - divisor + 1 if rises else dividend
    return _is_never_negative(scale * bound + divisor * rest + divisor - 1, depth - 1)
