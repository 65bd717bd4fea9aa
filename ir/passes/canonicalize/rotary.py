"""Recognises a rotary embedding: `x * cos + turned * sin`, however `turned` is cut from `x` and joined again."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from ir.core.builder import Builder
from ir.core.index import Index, Position, Variable, symbolic_position, with_axis
from ir.core.kernel import Movement
from ir.core.operation import Value
from ir.core.sizes import Size
from ir.dialects import nn
from ir.passes.canonicalize.matching import is_float, reshaped, transposed
from ir.rewrite.rules import Rewrite, rule

_MOST_STEPS = 12


@rule
def rotary(op: nn.Add, build: Builder) -> Rewrite:
    shape = op.y.shape
    if not is_float(op.y) or not shape or isinstance(shape[-1], Size) or shape[-1] % 2 or 0 in shape:
        return None
    if op.a.shape != op.b.shape:
        return None
    for straight, across in (op.operands, op.operands[::-1]):
        for (x, cos, order), (turned, sin, other_order) in itertools.product(_factors(straight), _factors(across)):
            for interleaved in (False, True):
                if _is_turned(shape, (x, order), (turned, other_order), interleaved):
                    operands = (x, order), (cos, order), (sin, other_order)
                    return build(nn.Rotary, *(_ordered(build, *each) for each in operands), interleaved=interleaved)
    return None


_Order = tuple[int, ...]
"""The permutation of a transpose that has been sunk past a product."""


def _factors(term: Value) -> Iterator[tuple[Value, Value, _Order]]:
    order = tuple(range(len(term.shape)))
    if isinstance(sunk := term.producer, nn.Transpose):
        term, order = sunk.x, sunk.permutation
    if isinstance(term.producer, nn.Mul):
        pairs = term.producer.operands, term.producer.operands[::-1]
        yield from ((whole, other, order) for whole, other in pairs if whole.shape == term.shape)


def _ordered(build: Builder, value: Value, order: _Order) -> Value:
    return transposed(build, reshaped(build, value, (1,) * (len(order) - len(value.shape)) + value.shape), order)


def _is_turned(
    shape: tuple[int, ...], x: tuple[Value, _Order], turned: tuple[Value, _Order], interleaved: bool
) -> bool:
    outer, half = symbolic_position(shape[:-1])[1], shape[-1] // 2
    pair = Index.of(Variable(0, half - 1))
    first, second = (pair * 2, pair * 2 + 1) if interleaved else (pair, pair + half)

    def origin(value: Value, order: _Order, index: Index, sign: int = 1) -> tuple[Value, Position, int]:
        at = (*outer, index)
        return _origin(value, tuple(at[order.index(axis)] for axis in range(len(at))), sign)

    return origin(*turned, first) == origin(*x, second, -1) and origin(*turned, second) == origin(*x, first)


def _origin(value: Value, at: Position, sign: int) -> tuple[Value, Position, int]:
    """The element that the one `at` a position is a copy of, and its sign."""
    for _ in range(_MOST_STEPS):
        match op := value.producer:
            case Movement():
                value, at = op.operands[0], op.source(at)
            case nn.Neg():
                value, sign = op.x, -sign
            case nn.Concat(axis=axis, parts=parts):
                starts = itertools.accumulate((part.shape[axis] for part in parts), initial=0)
                places = ((part, at[axis] - start) for part, start in zip(parts, starts, strict=False))
                inside = next(((part, index) for part, index in places if index.lies_in(part.shape[axis])), None)
                if inside is None:
                    break
                value, at = inside[0], with_axis(at, axis, inside[1])
            case _:
                break
    return value, at, sign
