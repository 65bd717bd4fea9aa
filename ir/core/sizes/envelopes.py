"""Bounds on sizes that can be compared coefficient by coefficient.

An envelope is the greatest of a few polynomials with rational coefficients, whose factors are never negative: names,
and the minima and quotients that no polynomial follows closely. `n // 2` lies between `n / 2 - 1 / 2` and `n / 2`.
Unlike the algebra's own proofs, `covers` is transitive, and holds when the same is added to both sides.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import lru_cache, reduce
from itertools import combinations

from ir.core.sizes.algebra import Monomial, Size, _Factor, maximum, names_in, total
from ir.core.sizes.reading import parse_size

Coefficient = int | Fraction
Polynomial = dict[tuple[str, ...], Coefficient]
"""By the texts of each term's factors."""
Weights = Callable[[int], int]
"""A positive number for each factor."""

_MOST_POLYNOMIALS = 64
_MOST_FRACTION_BITS = 16
_LARGE = 1024
_NEGLIGIBLE = 1 / 128


class Envelope:
    def __init__(self, polynomials: Iterable[Polynomial]) -> None:
        self.polynomials: list[Polynomial] = []
        for new in polynomials:
            if not any(_covers(old, new) for old in self.polynomials):
                self.polynomials = [*(old for old in self.polynomials if not _covers(new, old)), new]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Envelope) and self.covers(other) and other.covers(self)

    def __hash__(self) -> int:
        return hash(frozenset(term for each in self.polynomials for term in each.items() if term[1]))

    def __add__(self, other: Envelope) -> Envelope:
        return Envelope(_sum(a, b) for a in self.polynomials for b in other.polynomials)

    def __mul__(self, other: Envelope) -> Envelope:
        """Of two that have no negative coefficient."""
        return Envelope(_product(a, b) for a in self.polynomials for b in other.polynomials)

    def __or__(self, other: Envelope) -> Envelope:
        """The greater of the two."""
        return Envelope([*self.polynomials, *other.polynomials])

    def covers(self, other: Envelope) -> bool:
        """Whether it is at least `other`, for all values of the names."""
        return all(any(_covers(mine, theirs) for mine in self.polynomials) for theirs in other.polynomials)

    def at(self, weights: Weights) -> Coefficient:
        return max(_value(polynomial, weights) for polynomial in self.polynomials)

    def scaled(self, scale: Coefficient) -> Envelope:
        """By a positive number."""
        return self._mapped(lambda term, coefficient: coefficient * scale)

    def positive(self) -> Envelope:
        """With no negative coefficient, so that it is at least 0 too."""
        return self._mapped(lambda term, coefficient: max(coefficient, 0))

    def rounded(self) -> Envelope:
        """Up, to fractions of a few binary digits, so that sums keep a small denominator."""

        def round_up(term: tuple[str, ...], coefficient: Coefficient) -> Coefficient:
            if not term or coefficient.denominator == 1:
                return math.ceil(coefficient)
            step = Fraction(1, 1 << min(max(6 - math.floor(math.log2(coefficient)), 0), _MOST_FRACTION_BITS))
            return math.ceil(coefficient / step) * step

        return self._mapped(round_up)

    def merged(self) -> Envelope:
        """One polynomial that covers it."""
        return Envelope([reduce(_greater, self.polynomials)])

    def simplified(self, most: int, weights: Weights) -> Envelope:
        """Covers it with `most` polynomials, or fewer where that adds next to nothing at `weights`."""
        envelope = self
        while len(polynomials := envelope.polynomials) > 1:
            values = [_value(polynomial, weights) for polynomial in polynomials]
            waste, a, b = min(
                (_value(_greater(polynomials[a], polynomials[b]), weights) - max(values[a], values[b]), a, b)
                for a, b in combinations(range(len(polynomials)), 2)
            )
            if len(polynomials) <= most and waste > _NEGLIGIBLE * max(values):
                break
            envelope = Envelope([*polynomials, _greater(polynomials[a], polynomials[b])])
        return envelope

    def floor(self) -> int:
        """The size that is its whole part."""
        denominator = self._denominator()
        return self.scaled(denominator)._as_size() // denominator

    def ceiling(self, multiple: int = 1) -> int:
        """A size that is a multiple of `multiple`, and whose envelope from `below` covers this one."""
        units = self.scaled(Fraction(1, multiple))
        # The algebra may simplify a maximum or a quotient by a proof that `covers` cannot repeat.
        for candidate in (units, units.merged()):
            if all(scale.denominator == 1 for each in candidate.polynomials for term, scale in each.items() if term):
                size = candidate._whole()._as_size()
            else:
                denominator = candidate._denominator()
                size = (candidate.scaled(denominator)._as_size() + denominator - 1) // denominator
            if below(size * multiple).covers(self):
                return size * multiple
        return units.merged()._whole()._as_size() * multiple

    def _whole(self) -> Envelope:
        return self._mapped(lambda term, coefficient: math.ceil(coefficient))

    def _denominator(self) -> int:
        return math.lcm(*(scale.denominator for polynomial in self.polynomials for scale in polynomial.values()))

    def _mapped(self, change: Callable[[tuple[str, ...], Coefficient], Coefficient]) -> Envelope:
        changed = ({term: change(term, scale) for term, scale in each.items()} for each in self.polynomials)
        return Envelope({term: _plain(scale) for term, scale in each.items() if scale} for each in changed)

    def _as_size(self) -> int:
        """Of one with whole coefficients."""
        sizes = (
            total(int(scale) * math.prod(map(_factor, term)) for term, scale in polynomial.items())
            for polynomial in self.polynomials
        )
        return maximum(*sizes)


@lru_cache(maxsize=4096)
def above(size: int) -> Envelope:
    """It is never less than `size`."""
    return _bound(size, is_upper=True)


@lru_cache(maxsize=4096)
def below(size: int) -> Envelope:
    """It is never more than `size`."""
    return _bound(size, is_upper=False)


def bound_on(sizes: Iterable[int]) -> int:
    """One polynomial that is never less than any of them."""
    polynomials = (polynomial for size in dict.fromkeys(sizes) for polynomial in above(size).polynomials)
    return Envelope([reduce(_greater, polynomials, {})])._whole()._as_size()


def _bound(size: int, is_upper: bool) -> Envelope:
    if not isinstance(size, Size):
        return _constant(size)
    bound = _constant(0)
    for monomial, scale in size.terms.items():
        part = _bound_monomial(monomial, is_upper == (scale > 0))
        bound += part.scaled(scale) if scale > 0 else _negated(part, is_upper).scaled(-scale)
        if len(bound.polynomials) > _MOST_POLYNOMIALS:
            bound = bound.merged() if is_upper else Envelope(bound.polynomials[:1])
    return bound


def _negated(envelope: Envelope, is_upper: bool) -> Envelope:
    """Minus a maximum is at most minus any of its operands, and at least minus what covers them all."""
    polynomial = (envelope if is_upper else envelope.merged()).polynomials[0]
    return Envelope([{term: -scale for term, scale in polynomial.items()}])


def _bound_monomial(monomial: Monomial, is_upper: bool) -> Envelope:
    if len(monomial) == 1:
        return _bound_factor(monomial[0], is_upper)
    if any(factor.low < 0 for factor in monomial):
        return _within(_product_of(map(_magnitude, monomial)), is_upper)
    bounds = [_bound_factor(factor, is_upper) for factor in monomial]
    if is_upper or all(bound.covers(bound.positive()) for bound in bounds):
        return _product_of(bound.positive() for bound in bounds)
    return _constant(0)


def _bound_factor(factor: _Factor, is_upper: bool) -> Envelope:
    bound = above if is_upper else below
    if factor.kind == "max":
        return reduce(Envelope.__or__, map(bound, factor.operands))
    if factor.kind == "floordiv" and not isinstance(divisor := factor.operands[1], Size):
        return (bound(factor.operands[0]) + _constant(0 if is_upper else 1 - divisor)).scaled(Fraction(1, divisor))
    if factor.kind == "min" and is_upper and (factor.low < 0 or len(set(map(names_in, factor.operands))) == 1):
        # Operands with the same names grow alike, as where a U-Net crops. Any one is a bound.
        return min(map(above, factor.operands), key=lambda operand: operand.at(lambda _: _LARGE))
    if factor.low >= 0:
        return Envelope([{(factor.text,): 1}])
    return _within(_magnitude(factor), is_upper)


def _magnitude(factor: _Factor) -> Envelope:
    """A bound on its absolute value. That of a floor quotient is at most its dividend's."""
    if factor.low >= 0:
        return _bound_factor(factor, is_upper=True).positive()
    operands = factor.operands[:1] if factor.kind == "floordiv" else factor.operands
    return reduce(Envelope.__or__, (above(sign * operand) for operand in operands for sign in (1, -1))).positive()


def _within(magnitude: Envelope, is_upper: bool) -> Envelope:
    return magnitude if is_upper else _negated(magnitude, is_upper)


def _product_of(factors: Iterable[Envelope]) -> Envelope:
    return reduce(Envelope.__mul__, factors, _constant(1))


def _constant(number: int) -> Envelope:
    return Envelope([{(): number} if number else {}])


def _plain(number: Coefficient) -> Coefficient:
    """Arithmetic on an `int` is much faster."""
    return number.numerator if number.denominator == 1 else number


def _factor(text: str) -> int:
    factor = parse_size(text)
    assert factor is not None
    return factor


def _covers(a: Polynomial, b: Polynomial) -> bool:
    return all(a.get(term, 0) >= b.get(term, 0) for term in b) and all(a[term] >= 0 for term in a.keys() - b.keys())


def _sum(a: Polynomial, b: Polynomial) -> Polynomial:
    return {term: a.get(term, 0) + b.get(term, 0) for term in a | b}


def _greater(a: Polynomial, b: Polynomial) -> Polynomial:
    return {term: max(a.get(term, 0), b.get(term, 0)) for term in a | b}


def _product(a: Polynomial, b: Polynomial) -> Polynomial:
    product: defaultdict[tuple[str, ...], Coefficient] = defaultdict(int)
    for first, x in a.items():
        for second, y in b.items():
            product[tuple(sorted(first + second))] += x * y
    return dict(product)


def _value(polynomial: Polynomial, weights: Weights) -> Coefficient:
    return sum(scale * math.prod(weights(_factor(text)) for text in term) for term, scale in polynomial.items())
