"""A model's arithmetic on shapes, done on expressions of the named dimensions.

A small tensor's formulas are an array of objects. Each is a number, a `Size` for an integer or a boolean (0 or 1), a
`_Ratio` for a float, or None where only the run will tell.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from ir.core.dtypes import to_dtype
from ir.core.kernel import Elementwise, Movement
from ir.core.operation import Op
from ir.core.sizes import UNBOUNDED, Condition, Size, maximum, minimum, names_in
from ir.core.types import F32, F64, I1, I32, I64
from ir.dialects import nn
from ir.importers.vocabulary.checks import SizeChecker
from ir.support.lazy import Array

_EXACT_IN_FLOAT = 1 << 23
_LARGEST_COEFFICIENT = 1 << 40
_SHORT_MANTISSA = 1 << 10
_SIZES_TRIED = 1 << 16


@dataclass(frozen=True)
class _Ratio:
    """A float, as long as `needs` hold. The denominator is positive."""

    numerator: int
    denominator: int = 1
    needs: tuple[Condition | bool, ...] = ()
    is_rounded: bool = False
    """Whether the float is only near the ratio. Its floor is still the ratio's."""
    has_ceiling: bool = True
    """Whether its ceiling is too."""


def is_number(formula: object) -> bool:
    return isinstance(formula, int | float)


def formulas_of(op: Op, operands: Sequence[Array], checker: SizeChecker) -> Array | None:
    """The formulas of the op's result, from those of its operands."""
    if isinstance(op, Elementwise):
        apply = np.frompyfunc(functools.partial(_element, op, checker), len(operands), 1)
        return np.asarray(apply(*operands), object)
    if isinstance(op, Movement | nn.Concat):
        return np.asarray(op.evaluate(*operands), object)
    if isinstance(op, nn.Gather) or (isinstance(op, nn.Scatter) and op.kind == "replace"):
        x, indices, *updates = operands
        if all(map(is_number, indices.flat)):
            return np.asarray(op.evaluate(x, indices.astype(np.int64), *updates), object)
    if isinstance(op, nn.Reduce) and op.x.element in (I32, I64) and None not in operands[0].flat:
        combine = {"add": lambda *sizes: sum(sizes), "mul": lambda *sizes: math.prod(sizes), "min": minimum}
        rows = np.moveaxis(operands[0], op.axes, range(len(op.axes))).reshape(-1, op.y.shaped.count).T
        totals = [_fitted(op, checker, combine.get(op.kind, maximum)(*row)) for row in rows]
        return np.array(totals, object).reshape(op.y.shape)
    return None


def _element(op: Elementwise, checker: SizeChecker, *operands: Any) -> Any:
    if isinstance(op, nn.Select) and is_number(operands[0]):
        return operands[1 if operands[0] else 2]
    if None in operands:
        return None
    if all(map(is_number, operands)):
        pairs = zip(operands, op.operands, strict=True)
        return op.evaluate(*(np.asarray(number, to_dtype(value.element)) for number, value in pairs)).item()
    source, target = op.operands[-1].element, op.result.element
    if source in (F32, F64):
        return _on_floats(op, checker, operands)
    if target in (F32, F64):
        return _exact(operands[0], 1)
    return _fitted(op, checker, _on_integers(op, checker, *(n if isinstance(n, Size) else int(n) for n in operands)))


def _fitted(op: Op, checker: SizeChecker, size: int | None) -> int | None:
    """`size`, if the result's type holds it."""
    if size is None or op.result.element not in (I1, I32, I64):
        return None
    size = checker.facts.simplified(size)
    if not isinstance(size, Size):
        return size if abs(size) < 1 << (31 if op.result.element == I32 else 63) else None
    if max(map(abs, size.terms.values())) > _LARGEST_COEFFICIENT:
        return None
    if op.result.element == I32:
        for side in size, -size:
            checker.require(side < 1 << 31, "a size overflows an int32", assumed=True)
    return size


def _on_integers(op: Elementwise, checker: SizeChecker, a: int, b: int = 0, c: int = 0) -> int | None:
    match op:
        case nn.Add():
            return a + b
        case nn.Sub():
            return a - b
        case nn.Mul():
            return a * b
        case nn.Neg():
            return -a
        case nn.Abs():
            return maximum(a, -a)
        case nn.Relu():
            return maximum(a, 0)
        case nn.Div():
            return _truncated(checker, a, b)
        case nn.Rem():
            return a - _truncated(checker, a, b) * b if checker.decide(b * b >= 1, "a divisor") else 0
        case nn.Minimum():
            return minimum(*(each for each in (a, b) if isinstance(each, Size) or each < UNBOUNDED))
        case nn.Maximum():
            return maximum(*(each for each in (a, b) if isinstance(each, Size) or each > -UNBOUNDED))
        case nn.Select():
            return c + a * (b - c)
        case nn.Compare():
            return _compared(checker, op.predicate, a - b)
        case nn.Cast():
            return _compared(checker, "ne", a) if op.to == I1 else a
        case nn.And() | nn.Or() | nn.Xor() if op.result.element == I1:
            return minimum(a, b) if isinstance(op, nn.And) else maximum(a, b) - isinstance(op, nn.Xor) * minimum(a, b)
    return None


def _truncated(checker: SizeChecker, dividend: int, divisor: int) -> int:
    if not names_in(dividend) <= checker.dimensions.keys() and checker.facts.proves(divisor > 0):
        # Nothing is assumed of a size that depends on data.
        return checker.positive_part(dividend) // divisor - checker.positive_part(-dividend) // divisor
    first, second = _sign(checker, dividend), _sign(checker, divisor)
    return 0 if divisor == 0 else first * second * (first * dividend // (second * divisor))


def _sign(checker: SizeChecker, size: int) -> int:
    """Either will do for 0."""
    sign = -1 if checker.facts.proves(size <= 0) or checker.typical(size) < 0 else 1
    return sign if checker.decide(sign * size >= 0, "the sign in a division") else -sign


def _compared(checker: SizeChecker, predicate: str, difference: int) -> int:
    def is_not_negative(size: int) -> int:
        if checker.facts.proves(size >= 0) or checker.facts.proves(size < 0):
            return int(checker.facts.proves(size >= 0))
        return minimum(maximum(size + 1, 0), 1)

    at_least, at_most = is_not_negative(difference), is_not_negative(-difference)
    same = minimum(at_least, at_most)
    return {"ge": at_least, "le": at_most, "gt": 1 - at_most, "lt": 1 - at_least, "eq": same, "ne": 1 - same}[predicate]


def _exact(numerator: int, denominator: int, *sources: _Ratio, is_rounded: bool = False) -> _Ratio:
    needs = [need for source in sources for need in source.needs]
    limits = numerator <= _EXACT_IN_FLOAT, numerator >= -_EXACT_IN_FLOAT
    return _Ratio(numerator, denominator, (*needs, *limits), is_rounded)


def _on_floats(op: Elementwise, checker: SizeChecker, operands: Sequence[Any]) -> _Ratio | int | None:
    if isinstance(op, nn.Select) or not all(isinstance(x, _Ratio) or math.isfinite(x) for x in operands):
        return None
    a, b = (x if isinstance(x, _Ratio) else _Ratio(*x.as_integer_ratio()) for x in (operands[0], operands[-1]))
    match op:
        case nn.Math(function="floor"):
            return _Ratio(a.numerator // a.denominator, 1, a.needs)
        case nn.Math(function="ceil") if a.has_ceiling:
            return _Ratio((a.numerator + a.denominator - 1) // a.denominator, 1, a.needs)
        case nn.Cast() if op.to in (I32, I64):
            if not all(_is_typical(checker, need) for need in a.needs):
                return None
            for need in a.needs:
                checker.require(need, "a size is too large to be exact as a float", assumed=True)
            whole = a.numerator if a.denominator == 1 else _truncated(checker, a.numerator, a.denominator)
            return _fitted(op, checker, whole)
    return None if a.is_rounded or b.is_rounded else _on_exact_floats(op, a, b)


def _is_typical(checker: SizeChecker, need: Condition | bool) -> bool:
    return checker.typical(need.excess) >= 0 if isinstance(need, Condition) else need


def _on_exact_floats(op: Elementwise, a: _Ratio, b: _Ratio) -> _Ratio | None:
    """The denominators are powers of two, so a result is exact while its numerator is small."""
    common = max(a.denominator, b.denominator)
    left, right = (x.numerator * (common // x.denominator) for x in (a, b))
    match op:
        case nn.Cast() if op.to in (F32, F64):
            return a
        case nn.Neg():
            return _exact(-a.numerator, a.denominator, a)
        case nn.Add() | nn.Sub():
            return _exact(left + right if isinstance(op, nn.Add) else left - right, common, a, b)
        case nn.Minimum() | nn.Maximum():
            return _exact((minimum if isinstance(op, nn.Minimum) else maximum)(left, right), common, a, b)
        case nn.Mul():
            size, scale = (a, b) if isinstance(a.numerator, Size) else (b, a)
            if not isinstance(scale.numerator, Size) and scale.numerator.bit_count() == 1:
                return _Ratio(a.numerator * b.numerator, a.denominator * b.denominator, size.needs)
            if isinstance(scale.numerator, Size) or scale.denominator == 1 or abs(scale.numerator) < _SHORT_MANTISSA:
                return _exact(a.numerator * b.numerator, a.denominator * b.denominator, a, b)
            return _scaled(size, scale, op) if size.denominator == 1 else None
        case nn.Div() if isinstance(right, Size) or right > 0:
            is_exact = not isinstance(right, Size) and right.bit_count() == 1
            return _exact(left, right, a, b, _Ratio(0, needs=(right >= 1,)), is_rounded=not is_exact)
    return None


def _scaled(size: _Ratio, scale: _Ratio, op: Op) -> _Ratio | None:
    """A scale such as 1/3 is rounded, and so is the product. It counts as that fraction where trial shows no harm."""
    simple = Fraction(scale.numerator, scale.denominator).limit_denominator(_SHORT_MANTISSA)
    if not 0 < simple < _SHORT_MANTISSA:
        return None
    unit = min(size.numerator.content, _EXACT_IN_FLOAT) if isinstance(size.numerator, Size) else 1
    most = min(_SIZES_TRIED * unit, _EXACT_IN_FLOAT)
    sizes, dtype = np.arange(0, most + 1, unit), to_dtype(op.result.element)
    products = sizes.astype(dtype) * dtype.type(scale.numerator / scale.denominator)
    whole, rest = np.divmod(sizes * simple.numerator, simple.denominator)
    if (np.floor(products) != whole).any():
        return None
    needs = (*size.needs, size.numerator >= 0, size.numerator <= most)
    has_ceiling = np.array_equal(np.ceil(products), whole + (rest > 0))
    return _Ratio(size.numerator * simple.numerator, simple.denominator, needs, True, has_ceiling)
