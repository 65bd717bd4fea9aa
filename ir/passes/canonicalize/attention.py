"""Recognises attention: a product, then scales and masks in any order, a softmax, and another product."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ir.core.builder import Builder
from ir.core.kernel import Movement, broadcast_shapes
from ir.core.operation import Op, Value
from ir.core.sizes import names_in
from ir.dialects import nn
from ir.dialects.nn.attention import HIDING
from ir.passes.canonicalize.matching import (
    broadcast,
    filled,
    is_splat,
    rebuilt,
    reshaped,
    scalar,
    sole_producer,
    transposed,
)
from ir.rewrite.rules import Miss, Rewrite, rule

_MOST_STEPS = 10
_SCALES = 1e-12, 1e12
"""Factors merge into one scale within this range, far from where it would overflow or underflow."""


class _Scores(NamedTuple):
    product: nn.MatMul
    steps: list[tuple[Op, Value]]
    """What follows the product, each with the operand that the scores arrive by."""


@rule
def attention(op: nn.MatMul, build: Builder) -> Rewrite:
    softmax, guard = _softmax_behind(op.a)
    if softmax is None or softmax.axis != len(op.a.shape) - 1:
        return None
    if len(softmax.y.users) != 1 + (guard is not None and _tests_for_nan(guard)) or not op.a.has_one_use:
        return Miss("the attention weights have other users")
    scores = _scores_behind(softmax.x, _MOST_STEPS)
    if scores is None or scores.product.y.shape != op.a.shape or scores.product.zero_point or op.zero_point:
        return None
    if broadcast_shapes(op, [op.a.shape[:-2], op.b.shape[:-2]]) != op.a.shape[:-2]:
        return None
    steps = [step for step, _ in scores.steps]
    scale, softcap = math.prod(_factor(step) or 1 for step in steps), 0.0
    for number in (number for number, step in enumerate(steps) if isinstance(step, nn.Tanh)):
        if not all(_factor(step) or isinstance(step, nn.Reshape) for step in steps[:number]):
            return Miss("its scores are masked before they are capped")
        softcap = math.prod(_factor(step) or 1 for step in steps[number:])
    (query, query_scale), (keys, key_scale) = (_unscaled(build, each) for each in scores.product.operands)
    scale *= query_scale * key_scale
    if not all(_SCALES[0] < factor < _SCALES[1] for factor in (scale, softcap or 1)):
        return Miss("the product of its scales is out of range")
    last = len(keys.shape) - 1
    key = transposed(build, keys, [*range(last - 1), last, last - 1])
    query, key, value = (broadcast(build, each, (*op.a.shape[:-2], *each.shape[-2:])) for each in (query, key, op.b))
    # With a cache, another pass over the values would cost as much as half of the attention.
    has_cache = query.shape[-2] != key.shape[-2]
    drops_nan = guard is not None and _tests_for_nan(guard) and has_cache
    masks = _masks(build, scores.steps)
    mixed = build(nn.Attention, query, key, value, *masks, scale=scale, softcap=softcap, drops_nan=drops_nan)
    if guard is None or drops_nan:
        return mixed
    if has_cache and _tests_for_no_key(guard):
        return build(nn.Select, guard.condition, filled(build, mixed, 0, ()), mixed)
    is_zero_row = build(nn.Compare, mixed, mixed, predicate="ne") if _tests_for_nan(guard) else guard.condition
    return with_zero_rows(build, is_zero_row, mixed, value)


@rule
def grouped_heads(op: nn.Attention, build: Builder) -> Rewrite:
    key, value = _unrepeated(op.key), _unrepeated(op.value)
    if key is None or value is None or key.shape[-4] != value.shape[-4]:
        return None
    key, value = (reshaped(build, each, (*each.shape[:-3], *each.shape[-2:])) for each in (key, value))
    return rebuilt(build, op, op.query, key, value, op.masks)


def _unrepeated(heads: Value) -> Value | None:
    """The `[..., groups, 1, length, depth]` that gives `heads` if each group is repeated."""
    match heads.producer:
        case nn.Reshape(x=Value(producer=nn.Broadcast(x=x, shape=shape))) if len(shape) == len(heads.shape) + 1 >= 4:
            is_heads = shape[:-4] + shape[-2:] == heads.shape[:-3] + heads.shape[-2:] and not names_in(*shape[-4:-2])
            if is_heads and x.shape == (*shape[:-3], 1, *shape[-2:]) and 0 not in shape:
                return x
    return None


def _softmax_behind(weights: Value) -> tuple[nn.Softmax | None, nn.Select | None]:
    """The softmax that gives `weights`, and the choice that makes some of its rows zero on the way."""
    match weights.producer:
        case nn.Softmax() as softmax:
            return softmax, None
        case nn.Select(a=zero, b=Value(producer=nn.Softmax() as softmax)) as guard if scalar(zero) == 0:
            is_by_row = guard.condition.shape[-1:] in ((), (1,))
            if softmax.y.type == weights.type and (is_by_row or _tests_for_nan(guard)):
                return softmax, guard
    return None, None


def _tests_for_nan(guard: nn.Select) -> bool:
    test = sole_producer(guard.condition)
    return isinstance(test, nn.Compare) and test.predicate == "ne" and test.operands == (guard.b, guard.b)


def _tests_for_no_key(guard: nn.Select) -> bool:
    """As ONNX's `Attention` does: whether a row of the mask is all -inf."""
    match guard.condition.producer:
        case nn.Compare(predicate="eq", a=Value(producer=nn.Reduce(kind="max")), b=bound):
            return scalar(bound) == -math.inf
    return False


def with_zero_rows(build: Builder, is_zero_row: Value, mixed: Value, value: Value) -> Value:
    """A row of zeros gives `0 @ value`: NaN where `value` is not finite, else 0. A softmax row is NaN as a whole."""
    nothing = build(nn.Mul, value, filled(build, value, 0, ()))
    of_zero_row = build(nn.Reduce, nothing, kind="add", axes=[len(value.shape) - 2])
    return build(nn.Select, is_zero_row, of_zero_row, mixed)


def _factor(op: Op | None) -> float | None:
    """What `op` multiplies its first operand by, if it is one positive number."""
    if not isinstance(op, nn.Mul | nn.Div) or op.a.shape != op.y.shape:
        return None
    number = scalar(op.b)
    if number is None or not _SCALES[0] < number < _SCALES[1]:
        return None
    return number if isinstance(op, nn.Mul) else 1 / number


def _scores_behind(value: Value, steps_left: int) -> _Scores | None:
    op = sole_producer(value)
    if isinstance(op, nn.MatMul):
        return _Scores(op, [])
    candidates: Sequence[Value] = ()
    match op:
        case nn.Add() | nn.Tanh():
            candidates = op.operands
        case nn.Mul() | nn.Div() if _factor(op):
            candidates = [op.a]
        case nn.Select(a=a, b=b):
            candidates = [kept for kept, fill in ((a, b), (b, a)) if (scalar(fill) or 0) <= HIDING]
        case nn.Reshape(x=x) if x.shape[-2:] == value.shape[-2:]:
            candidates = [x]
    for inner in candidates if op and steps_left else ():
        if inner.shaped.count == value.shaped.count and (scores := _scores_behind(inner, steps_left - 1)):
            assert op is not None
            return _Scores(scores.product, [*scores.steps, (op, inner)])
    return None


def _is_zero(mask: Value) -> bool:
    """Exporters store a mask that hides nothing in full."""
    array = mask.constant
    return scalar(mask) == 0 or (array is not None and not is_splat(array) and not array.any())


def _masks(build: Builder, steps: Sequence[tuple[Op, Value]]) -> tuple[Value | None, Value | None]:
    """What `steps` make of scores of zero, and where the scores themselves come through."""
    mask = visible = None
    for op, scores in steps:
        match op:
            case nn.Add(a=a, b=b) if not _is_zero(addend := b if a is scores else a):
                mask = build(nn.Add, mask, addend) if mask else addend
            case nn.Select(condition=condition, a=a, b=b):
                kept = mask or filled(build, scores, 0, ())
                mask = build(nn.Select, condition, *(kept if each is scores else each for each in (a, b)))
                shown = condition if a is scores else build(nn.Xor, condition, filled(build, condition, True, ()))
                visible = build(nn.And, visible, shown) if visible else shown
            case nn.Mul() | nn.Div():
                mask = mask and rebuilt(build, op, mask, op.b)
            case nn.Reshape():
                mask, visible = (each and _regrouped(build, each, op) for each in (mask, visible))
    return mask, visible


def _regrouped(build: Builder, mask: Value, heads: nn.Reshape) -> Value:
    """`mask`, for scores whose leading axes have been reshaped."""
    if math.prod(mask.shape[:-2]) == 1:
        return reshaped(build, mask, mask.shape[-2:])
    rows = mask.shape[-2:]
    return reshaped(build, broadcast(build, mask, (*heads.x.shape[:-2], *rows)), (*heads.shape[:-2], *rows))


def _unscaled(build: Builder, value: Value) -> tuple[Value, float]:
    """`value` without a scale that was applied to it, perhaps before it was moved about; and that scale."""
    moves: list[Op] = []
    op = sole_producer(value)
    while isinstance(op, Movement) and len(moves) < _MOST_STEPS:
        moves.append(op)
        op = sole_producer(op.operands[0])
    factor = _factor(op)
    if op is None or factor is None:
        return value, 1.0
    plain = op.operands[0]
    for move in reversed(moves):
        plain = rebuilt(build, move, plain)
    return plain, factor
