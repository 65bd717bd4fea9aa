"""Finds the causal band, and any window, that an attention's mask leaves, however the mask was made.

The mask is evaluated on intervals, once for each hypothesis about how far a key lies behind its query.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable

from ir.core.builder import Builder
from ir.core.dtypes import to_dtype
from ir.core.index import Index, Position, Variable, broadcast_position, symbolic_position
from ir.core.kernel import Elementwise, Movement
from ir.core.operation import Value
from ir.core.sizes import UNBOUNDED, Size, certainly, names_in, possibly
from ir.core.types import I1, I32, I64
from ir.dialects import nn
from ir.dialects.nn.attention import HIDING
from ir.passes.canonicalize.matching import rebuilt, scalar
from ir.rewrite.rules import Rewrite, rule
from ir.support.lazy import Array, np

Interval = tuple[float, float]
"""The least and the greatest that a number may be. A boolean is 0 or 1."""

_ANYTHING, _FALSE, _TRUE, _EITHER = (-math.inf, math.inf), (0, 0), (1, 1), (0, 1)
_DEEPEST = 16
_WIDEST_WINDOW = 1 << 20


@rule
def mask_into_band(op: nn.Attention, build: Builder) -> Rewrite:
    queries, keys = op.query.shape[-2], op.key.shape[-2]
    if op.mask is None or op.causal or op.lengths or op.sinks:
        return None
    *outer, _ = symbolic_position(op.y.shape)[1]

    def behind(mask: Value, least: int, most: int) -> Interval:
        key = outer[-1] + keys - queries - Index.of(Variable(least, most))
        return _interval(mask, broadcast_position((*outer, key), mask.shape), _DEEPEST)

    def hides(least: int, most: int) -> bool:
        return behind(op.masks[0], least, most)[1] <= HIDING

    def changes_nothing(least: int, most: int) -> bool:
        return all(behind(mask, least, most) == same for mask, same in zip(op.masks, (_FALSE, _TRUE), strict=False))

    if changes_nothing(-UNBOUNDED, UNBOUNDED):
        return rebuilt(build, op, *op.operands[:3])
    if not certainly(keys >= queries) or (possibly(queries > 1) and not hides(-UNBOUNDED, -1)):
        return None
    window = _least(lambda distance: hides(distance, UNBOUNDED), keys)
    if not window and not possibly(queries > 1):
        return None
    is_all = changes_nothing(0, window - 1 if window else UNBOUNDED)
    masks = () if is_all else op.masks
    return rebuilt(build, op, *op.operands[:3], masks, causal=True, window=window, masked_band=not is_all)


def _least(holds: Callable[[int], bool], keys: int) -> int:
    """The least positive distance among `keys` from which on `holds`, or 0."""
    most = _WIDEST_WINDOW if isinstance(keys, Size) else keys - 1
    # Far out, a table of fixed size says nothing, so the search starts near.
    tries = (min(1 << shift, most) for shift in range(most.bit_length() + 1))
    found = next(filter(holds, tries), 0)
    return found and 1 + bisect.bisect(range(1, found), False, key=holds)


def _interval(value: Value, at: Position, depth: int) -> Interval:
    op, unknown = value.producer, _EITHER if value.element == I1 else _ANYTHING
    if (number := scalar(value)) is not None:
        return unknown if math.isnan(number) else (number, number)
    if value.constant is not None:
        return _of_table(value.constant, at) or unknown
    if depth and isinstance(op, Movement):
        return _interval(op.operands[0], op.source(at), depth - 1)
    if not depth or not isinstance(op, Elementwise) or len(op.results) > 1:
        return unknown
    if isinstance(op, nn.Compare) and (truth := _of_comparison(op, at, depth)):
        return truth
    given = (_interval(each, broadcast_position(at, each.shape), depth - 1) for each in op.operands)
    match op:
        case nn.Select():
            condition, *sides = given
            lows, highs = zip(*(sides if condition == _EITHER else [sides[condition == _FALSE]]), strict=True)
            return min(lows), max(highs)
        case nn.And() | nn.Or() if value.element == I1:
            (low, high), (other_low, other_high), pick = *given, min if isinstance(op, nn.And) else max
            return pick(low, other_low), pick(high, other_high)
    operands = list(given)
    if all(low == high for low, high in operands):
        arrays = (to_dtype(x.element).type(low) for x, (low, _) in zip(op.operands, operands, strict=True))
        with np.errstate(all="ignore"):
            number = np.asarray(op.evaluate(*map(np.asarray, arrays))).item()
        return unknown if math.isnan(number) else (number, number)
    if isinstance(op, nn.Add) and (least := min(high for _, high in operands)) <= HIDING:
        # It swamps any ordinary bias too.
        other = max(high for _, high in operands)
        return -math.inf, least + (other if other < math.inf else 0)
    return unknown


def _of_table(table: Array, at: Position) -> Interval | None:
    """The extremes on the diagonals that `at` may lie on."""
    if table.ndim >= 2 and not names_in((offset := at[-1] - at[-2]).low, offset.high):
        rows, columns = table.shape[-2:]
        low, high = max(offset.low, 1 - rows), min(offset.high, columns - 1)
        if low > high:
            return None
        table = table[..., np.tri(rows, columns, high, bool) & ~np.tri(rows, columns, low - 1, bool)]
    if not table.size:
        return None
    extremes = table.min().item(), table.max().item()
    return None if math.isnan(extremes[0]) else extremes


def _of_comparison(op: nn.Compare, at: Position, depth: int) -> Interval | None:
    a, b = (_as_index(each, broadcast_position(at, each.shape), depth) for each in op.operands)
    if a is None or b is None:
        return None
    if op.predicate in ("eq", "ne"):
        differ = certainly((a - b).low > 0) or certainly((a - b).high < 0)
        return _EITHER if not differ else _TRUE if op.predicate == "ne" else _FALSE
    margin = {"lt": b - a - 1, "le": b - a, "gt": a - b - 1, "ge": a - b}[op.predicate]
    return _TRUE if certainly(margin.low >= 0) else _FALSE if certainly(margin.high < 0) else _EITHER


def _as_index(value: Value, at: Position, depth: int) -> Index | None:
    """An integer that is a sum of positions and sizes. Those are too small to wrap."""
    if value.element not in (I32, I64) or not depth:
        return None
    if (number := scalar(value)) is not None:
        return Index(int(number)) if abs(number) < 1 << 30 else None
    match op := value.producer:
        case nn.Constant():
            steps, first = value.constant, int(op.value.array.flat[0]) if value.shaped.count else 0
            is_run = max(value.shape) == value.shaped.count and abs(first) < 1 << 30
            if is_run and np.array_equal(np.ravel(steps), first + np.arange(value.shaped.count)):  # type: ignore[arg-type]
                return sum(at, Index(first))
        case nn.Iota():
            return at[0]
        case nn.Sizes() if at[0].number is not None:
            return Index(op.values[at[0].number])
        case Movement():
            return _as_index(op.operands[0], op.source(at), depth - 1)
        case nn.Cast():
            return _as_index(op.x, at, depth - 1)
        case nn.Add() | nn.Sub():
            a, b = (_as_index(each, broadcast_position(at, each.shape), depth - 1) for each in op.operands)
            return None if a is None or b is None else a + b if isinstance(op, nn.Add) else a - b
    return None
