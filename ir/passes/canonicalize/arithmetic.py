"""Identities of elementwise ops and reductions."""

from __future__ import annotations

import math

from ir.core.builder import Builder
from ir.core.facts import Trait
from ir.core.kernel import Elementwise
from ir.core.operation import is_constant
from ir.core.types import IntegerType
from ir.dialects import nn
from ir.dialects.nn.elementwise import rounded_once
from ir.passes.canonicalize.matching import broadcast, is_float, is_splat, rebuilt, scalar, sole_producer
from ir.rewrite.rules import Rewrite, rule


@rule
def constant_to_the_right(op: Elementwise, build: Builder) -> Rewrite:
    if Trait.COMMUTATIVE in op.traits and is_constant(op.operands[0]) and not is_constant(op.operands[1]):
        return rebuilt(build, op, *reversed(op.operands))
    return None


@rule
def broadcast_last(op: Elementwise, build: Builder) -> Rewrite:
    """Compute on the operands as they are stored, and repeat the result."""
    if not op.name.startswith("nn."):
        return None
    operands = []
    for operand in op.operands:
        if isinstance(operand.producer, nn.Broadcast):
            operand = operand.producer.x
        elif (array := operand.constant) is not None and array.size > 1 and is_splat(array):
            operand = nn.constant(build, array.flat[0])
        operands.append(operand)
    if tuple(operands) == op.operands:
        return None
    return broadcast(build, rebuilt(build, op, *operands), op.result.shape)


@rule
def neutral_operand(op: nn.Add | nn.Sub | nn.Mul | nn.Div | nn.Pow, build: Builder) -> Rewrite:
    number = scalar(op.b)
    if number != (0 if isinstance(op, nn.Add | nn.Sub) else 1):
        return None
    # -0.0 + 0.0 is 0.0, so the neutral addend of floats is -0.0.
    if number == 0 and is_float(op.a) and (math.copysign(1, number) < 0) != isinstance(op, nn.Add):
        return None
    return broadcast(build, op.a, op.y.shape)


@rule
def constant_logic(op: nn.And | nn.Or, build: Builder) -> Rewrite:
    number = scalar(op.b)
    if not isinstance(number, bool):
        return None
    return broadcast(build, op.a if number == isinstance(op, nn.And) else op.b, op.y.shape)


@rule
def subtract_constant(op: nn.Sub, build: Builder) -> Rewrite:
    return build(nn.Add, op.a, build(nn.Neg, op.b)) if is_constant(op.b) and not is_constant(op.a) else None


@rule
def small_power(op: nn.Pow, build: Builder) -> Rewrite:
    exponent = scalar(op.b)
    if exponent not in (2, 3):
        return None
    if exponent == 2:
        return broadcast(build, build(nn.Mul, op.a, op.a), op.y.shape)
    return broadcast(build, rounded_once(build, lambda x: build(nn.Mul, build(nn.Mul, x, x), x), op.a), op.y.shape)


@rule
def bounds_into_clamp(op: nn.Maximum | nn.Minimum, build: Builder) -> Rewrite:
    bound = scalar(op.b)
    if bound is None or math.isnan(bound) or op.a.shape != op.y.shape:
        return None
    if isinstance(op, nn.Maximum):
        if bound == 0:
            return build(nn.Relu, op.a)
        inner = sole_producer(op.a)
        if not isinstance(inner, nn.Minimum) or (high := scalar(inner.b)) is None or not bound <= high:
            return None
        x, low = inner.a, bound
    else:
        match sole_producer(op.a):
            case nn.Relu(x=x):
                low, high = 0, bound
            case nn.Maximum(a=x, b=floor) if (least := scalar(floor)) is not None and not math.isnan(least):
                low, high = least, bound
            case _:
                return None
    if isinstance(x.element, IntegerType) and max(abs(low), abs(high)) > 2**53:
        return None
    return broadcast(build, build(nn.Clamp, x, low=low, high=high), op.y.shape)


@rule
def clamp_into_relu(op: nn.Clamp, build: Builder) -> Rewrite:
    return build(nn.Relu, op.x) if (op.low, op.high) == (0, math.inf) else None


@rule
def repeated_relu(op: nn.Relu, build: Builder) -> Rewrite:
    return op.x if isinstance(op.x.producer, nn.Relu) else None


@rule
def needless_cast(op: nn.Cast, build: Builder) -> Rewrite:
    if op.x.element == op.to:
        return op.x
    match op.x.producer:
        case nn.Cast(x=x) if x.element == op.to and is_float(x) == is_float(op.x):
            return x if x.element.byte_size < op.x.element.byte_size else None
    return None


@rule
def known_choice(op: nn.Select, build: Builder) -> Rewrite:
    condition = scalar(op.condition)
    if condition is None and op.a is not op.b:
        return None
    return broadcast(build, op.a if condition else op.b, op.y.shape)


@rule
def reduce_over_nothing(op: nn.Reduce, build: Builder) -> Rewrite:
    return op.x if op.x.shape == op.y.shape else None


@rule
def global_pool(op: nn.AveragePool | nn.MaxPool, build: Builder) -> Rewrite:
    if op.window != op.x.shape[2:] or any(op.pads):
        return None
    kind = "mean" if isinstance(op, nn.AveragePool) else "max"
    return build(nn.Reduce, op.x, kind=kind, axes=range(2, len(op.x.shape)))
