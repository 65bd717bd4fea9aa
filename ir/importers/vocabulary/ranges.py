"""What the ops that compute an integer tell of it: where it was first made, and between which bounds it lies."""

from __future__ import annotations

import math
from collections.abc import Iterable

from ir.core.operation import Value
from ir.core.sizes import Size, certainly, maximum, minimum
from ir.core.types import I1, I32, I64, IntegerType
from ir.dialects import nn

Range = tuple[int | None, int | None]
"""None where there is no bound."""

_DEEPEST = 12
_MOST_CONSTANTS = 1 << 16
_LOOSEST = 1 << 16
"""A greater number says only that there is no real limit, and memory is better not planned for it."""


def origin(value: Value, position: int) -> tuple[Value, int]:
    """The tensor and the flat position that an element of a list was copied from."""
    op = value.producer
    if isinstance(op, nn.Reshape) or (isinstance(op, nn.Cast) and (op.x.element, op.to) == (I32, I64)):
        return origin(op.operands[0], position)
    if isinstance(op, nn.Concat) and len(value.shape) == 1:
        for part in op.parts:
            if position < part.shape[0]:
                return origin(part, position)
            position -= part.shape[0]
    return value, position


def greatest(value: Value) -> int | None:
    """A bound on the elements of `value` that is worth planning memory for."""
    high = _range_of(value, _DEEPEST)[1]
    return None if high is None or certainly(high > _LOOSEST) else maximum(high, 0)


def lies_within(value: Value, size: int) -> bool:
    """Whether every element is sure to be a position on an axis of `size`."""
    low, high = _range_of(value, _DEEPEST)
    return low is not None and high is not None and certainly(low >= 0) and certainly(high < size)


def _range_of(value: Value, depth: int) -> Range:
    op, known = value.producer, value.constant
    if not isinstance(value.element, IntegerType) or op is None or not depth:
        return (0, 1) if value.element == I1 else (None, None)
    if known is not None and 0 < known.size <= _MOST_CONSTANTS:
        return int(known.min()), int(known.max())
    if value.element == I1:
        return 0, 1
    if isinstance(op, nn.Iota):
        return 0, op.count - 1
    if isinstance(op, nn.Sizes):
        return minimum(*op.values), maximum(*op.values)
    if isinstance(op, nn.TopK):
        return 0, op.x.shape[-1] - 1
    if isinstance(op, nn.Slice) and isinstance(source := op.x.producer, nn.NonZero) and op.x is source.positions:
        return 0, source.x.shape[0] - 1
    if value.element not in (I32, I64):
        return None, None
    if isinstance(op, nn.Select) and (choice := op.operands[0].constant) is not None and choice.size == 1:
        return _range_of(op.operands[1 if choice.item() else 2], depth)
    if op.defines("source") or isinstance(op, nn.Gather | nn.Cast):
        return _range_of(op.operands[0], depth - 1)
    if isinstance(op, nn.Reduce) and op.kind in ("add", "max", "min"):
        scale = math.prod(op.x.shape[axis] for axis in op.axes) if op.kind == "add" else 1
        low, high = (None if end is None else end * scale for end in _range_of(op.x, depth - 1))
        return low, high
    if isinstance(op, nn.Concat | nn.Select):
        parts = op.parts if isinstance(op, nn.Concat) else op.operands[1:]
        lows, highs = zip(*(_range_of(part, depth - 1) for part in parts), strict=True)
        return None if None in lows else minimum(*lows), None if None in highs else maximum(*highs)
    if isinstance(op, nn.Add | nn.Sub | nn.Mul | nn.Div | nn.Minimum | nn.Maximum):
        return _combined(type(op), _range_of(op.a, depth - 1), _range_of(op.b, depth - 1))
    return None, None


def _combined(kind: type, a: Range, b: Range) -> Range:
    if kind is nn.Sub:
        kind, b = nn.Add, (None if b[1] is None else -b[1], None if b[0] is None else -b[0])
    lows, highs = _given([a[0], b[0]]), _given([a[1], b[1]])
    if kind is nn.Minimum:
        return minimum(*lows) if len(lows) == 2 else None, minimum(*highs) if highs else None
    if kind is nn.Maximum:
        return maximum(*lows) if lows else None, maximum(*highs) if len(highs) == 2 else None
    if kind is nn.Add:
        return sum(lows) if len(lows) == 2 else None, sum(highs) if len(highs) == 2 else None
    if len(lows) < 2 or not all(certainly(low >= 0) for low in lows):
        return None, None
    if kind is nn.Mul:
        return math.prod(lows), math.prod(highs) if len(highs) == 2 else None
    return 0, a[1] if a[1] is None or isinstance(lows[1], Size) else a[1] // max(lows[1], 1)


def _given(ends: Iterable[int | None]) -> list[int]:
    return [end for end in ends if end is not None]
