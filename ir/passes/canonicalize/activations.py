"""Recognises layer norm, RMS norm, GELU and log-softmax in the ops that exporters spell them with."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

from ir.core.builder import Builder
from ir.core.operation import Value, is_constant
from ir.core.types import BF16, F16, F32, F64, Type
from ir.dialects import nn
from ir.passes.canonicalize.matching import (
    broadcast,
    filled,
    is_float,
    rebuilt,
    reshaped,
    scalar,
    sole_producer,
    varies_only_on,
)
from ir.rewrite.rules import Miss, Rewrite, rule

Polynomial = dict[tuple[int, ...], float]
"""The coefficient of each product of powers of some variables."""

_DEEPEST_SPELLING = 8
_TANH_FACTOR = math.sqrt(2 / math.pi)
_ROUNDING: dict[Type, float] = {BF16: 5e-3, F16: 1e-3, F32: 1e-6, F64: 1e-12}
"""How far off a constant may be, since exporters round them to the tensor's type."""


def _mean_of(value: Value) -> Value | None:
    """What `value` is the mean of, along the last axis."""
    match value.producer:
        case nn.Reduce(kind="mean", x=x, axes=axes) if axes == (len(x.shape) - 1,):
            return x
    return None


@rule
def rms_norm(op: nn.Div | nn.Mul, build: Builder) -> Rewrite:
    if isinstance(op, nn.Div):
        return _normalised(build, op.a, op.b)
    for x, factor in (op.operands, op.operands[::-1]):
        match factor.producer:
            case nn.Div(a=one, b=deviation) if scalar(one) == 1 and factor.shape == deviation.shape:
                return _normalised(build, x, deviation)
    return None


def _normalised(build: Builder, x: Value, deviation: Value) -> Rewrite:
    match deviation.producer:
        case nn.Sqrt(x=Value(producer=nn.Add(a=variance, b=offset))):
            squares, epsilon = _mean_of(variance), scalar(offset)
        case _:
            return None
    product = squares and squares.producer
    if not isinstance(product, nn.Mul) or product.operands != (x, x) or deviation.shape != variance.shape:
        return None
    if epsilon is None:
        return Miss("the epsilon is not one constant")
    return build(nn.RmsNorm, x, filled(build, x, 1, x.shape[-1:]), epsilon=epsilon)


@rule
def layer_norm(op: nn.RmsNorm, build: Builder) -> Rewrite:
    match op.x.producer:
        case nn.Sub(a=x, b=mean) if _mean_of(mean) is x:
            return build(nn.LayerNorm, x, op.scale, filled(build, x, 0, x.shape[-1:]), epsilon=op.epsilon)
    return None


@rule
def affine_into_norm(op: nn.Mul | nn.Add, build: Builder) -> Rewrite:
    slot = 1 if isinstance(op, nn.Mul) else 2
    for normalised, other in (op.operands, op.operands[::-1]):
        norm, shape = sole_producer(normalised), normalised.shape
        if not isinstance(norm, nn.LayerNorm | nn.RmsNorm) or slot >= len(norm.operands):
            continue
        # This step, and any after it, must do nothing yet.
        is_free = all(
            scalar(each) == idle for each, idle in zip(norm.operands[slot:], (1, 0)[slot - 1 :], strict=False)
        )
        if is_free and varies_only_on(other, shape, len(shape) - 1):
            row = broadcast(build, reshaped(build, other, [other.shaped.count]), shape[-1:])
            return rebuilt(build, norm, *norm.operands[:slot], row, *norm.operands[slot + 1 :])
    return None


@rule
def softmax_in_f32(op: nn.Cast, build: Builder) -> Rewrite:
    """That is how a softmax of half precision is computed anyway."""
    match sole_producer(op.x):
        case nn.Softmax(x=Value(producer=nn.Cast(x=x, to=wide))) as softmax if x.element == op.to:
            return rebuilt(build, softmax, x) if _holds(wide, x.element) else None
    return None


def _holds(element: Type, other: Type) -> bool:
    return element == other or (element == F32 and other in (F16, BF16))


def _polynomial(value: Value, variables: Sequence[Value], depth: int = _DEEPEST_SPELLING) -> Polynomial | None:
    """`value` in terms of `variables`, if it is made of only them, numbers, sums and products."""
    if value in variables:
        return {tuple(int(value is variable) for variable in variables): 1.0}
    if (number := scalar(value)) is not None:
        return {(0,) * len(variables): number}
    op = value.producer
    if isinstance(op, nn.Cast) and is_float(op.x) and depth and _holds(op.to, variables[0].element):
        return _polynomial(op.x, variables, depth - 1)
    if not depth or not isinstance(op, nn.Add | nn.Mul | nn.Div):
        return None
    left = _polynomial(op.a, variables, depth - 1)
    right = left and _polynomial(op.b, variables, depth - 1)
    if not left or not right:
        return None
    if isinstance(op, nn.Div):
        divisor = scalar(op.b)
        return {powers: factor / divisor for powers, factor in left.items()} if divisor else None
    total: Polynomial = defaultdict(float)
    if isinstance(op, nn.Add):
        for powers, factor in (*left.items(), *right.items()):
            total[powers] += factor
    else:
        for (mine, a), (theirs, b) in itertools.product(left.items(), right.items()):
            total[tuple(map(sum, zip(mine, theirs, strict=True)))] += a * b
    return total


def _is_close(found: Polynomial | None, wanted: Polynomial, tolerance: float) -> bool:
    if found is None or found.keys() != wanted.keys():
        return False
    return all(math.isclose(found[powers], factor, rel_tol=tolerance) for powers, factor in wanted.items())


@rule
def gelu(op: nn.Mul | nn.Div, build: Builder) -> Rewrite:
    """`x / 2 * (1 + curve(x))`, however the sums and products are grouped."""
    if not is_float(op.y):
        return None
    terms = level = [op.y]
    for _ in range(3):
        makers = (value.producer for value in level)
        level = [each for op in makers if isinstance(op, nn.Add | nn.Mul | nn.Div) for each in op.operands]
        terms = terms + level
    curve = next((value.producer for value in terms if isinstance(value.producer, nn.Erf | nn.Tanh)), None)
    if not isinstance(curve, nn.Erf | nn.Tanh):
        return None
    is_tanh = isinstance(curve, nn.Tanh)
    argument: Polynomial = {(1,): _TANH_FACTOR, (3,): _TANH_FACTOR * 0.044715} if is_tanh else {(1,): math.sqrt(0.5)}
    tolerance = _ROUNDING.get(op.y.element, 0)
    for x in terms[1:]:
        if (
            x.type == op.y.type
            and not is_constant(x)
            and _is_close(_polynomial(curve.x, [x]), argument, tolerance)
            and _is_close(_polynomial(op.y, [x, curve.y]), {(1, 0): 0.5, (1, 1): 0.5}, 0)
        ):
            return build(nn.Gelu, x, approximate=is_tanh)
    return None


@rule
def log_of_softmax_sum(op: nn.Log, build: Builder) -> Rewrite:
    """The sum is 1 plus what may be very little, so take the 1 out before it rounds the rest away."""
    summed = op.x.producer.x if isinstance(op.x.producer, nn.Reshape) else op.x
    match summed.producer:
        case nn.Reduce(kind="add", x=Value(producer=nn.Exp(x=Value(producer=nn.Sub() as shift)) as powers)) as total:
            peak = shift.b.producer
        case _:
            return None
    if not isinstance(peak, nn.Reduce) or (peak.kind, peak.axes, peak.x) != ("max", total.axes, shift.a):
        return None
    zero, minus_one = (filled(build, op.x, number, ()) for number in (0, -1))
    is_peak = build(nn.Compare, shift.y, zero, predicate="eq")
    peaks = rebuilt(build, total, build(nn.Cast, is_peak, to=op.x.element))
    rest = rebuilt(build, total, build(nn.Select, is_peak, zero, powers.y))
    excess = build(nn.Add, build(nn.Add, peaks, minus_one), rest)
    return reshaped(build, build(nn.Math, excess, function="log1p"), op.y.shape)
