"""The part that a float op would play in an integer network, if it has one."""

from __future__ import annotations

import math
from collections.abc import Iterable
from enum import Enum, auto

from ir.core.kernel import Elementwise
from ir.core.operation import Op, Value, is_constant
from ir.core.sizes import names_in, possibly
from ir.core.types import F32, I1, TensorType
from ir.dialects import nn
from ir.passes.canonicalize.matching import scalar, sole_producer
from ir.passes.canonicalize.quantized import Picking, picked_from
from ir.support.lazy import np

LONGEST_SUM = 2**30 // (255 * 128)
"""Up to this many terms, a sum of products of bytes leaves half of an `i32` for its bias."""


class Role(Enum):
    PRODUCT = auto()
    BIAS = auto()
    """Adds a constant to each channel of a matmul."""
    LIMIT = auto()
    """A ReLU or a clamp, which becomes the bounds of the op before it."""
    ARITHMETIC = auto()
    """On two tensors."""
    AVERAGE = auto()
    PICKING = auto()
    ACTIVATION = auto()
    """A step of an elementwise function of one tensor. All its steps become one table."""


def is_finite(value: Value) -> bool:
    """As far as can be told at compile time."""
    return value.constant is None or bool(np.isfinite(value.constant).all())


def is_float_product(op: Op) -> bool:
    """Whether `op` is an `f32` convolution or matmul that bytes can do without overflow."""
    if not isinstance(op, nn.Conv | nn.MatMul) or op.y.element != F32 or not all(map(is_finite, op.operands)):
        return False
    terms = math.prod(op.weights.shape[1:]) if isinstance(op, nn.Conv) else op.a.shape[-1]
    return op.y.shaped.count != 0 and terms != 0 and not possibly(terms > LONGEST_SUM)


def channel_shape(product: Op) -> tuple[int, ...]:
    """Of a number for each output channel, such that it broadcasts to the product's result."""
    weights = product.operands[1].shape
    if isinstance(product, nn.Conv):
        return (weights[0], *[1] * len(product.window))
    return (*weights[:-2], 1, weights[-1]) if len(weights) > 2 else weights[-1:]


def data_of(op: Op) -> list[Value]:
    """The operands that an integer `op` takes as bytes, without its constants."""
    operands = (
        picked_from(op) if isinstance(op, Picking) else op.operands[:2] if isinstance(op, nn.Conv) else op.operands
    )
    return [value for value in operands if not is_constant(value)]


def _is_bias(op: Op) -> bool:
    if not isinstance(op, nn.Add) or not is_constant(op.b) or not is_finite(op.b) or op.y.shape != op.a.shape:
        return False
    product = sole_producer(op.a)
    if not isinstance(product, nn.MatMul) or not is_constant(product.b):
        return False
    channels = (1,) * len(op.b.shape) + channel_shape(product)
    return all(size in (1, whole) for size, whole in zip(reversed(op.b.shape), reversed(channels), strict=False))


def _is_average(op: Op) -> bool:
    if isinstance(op, nn.AveragePool):
        is_ragged = any(op.pads) and not op.count_include_pad
        return not names_in(*(op.x.shape[1:] if is_ragged else op.x.shape[1:2]))
    return isinstance(op, nn.Reduce) and op.kind in ("add", "mean") and not names_in(*op.extents)


class Roles(dict[Op, Role]):
    """For those of some ops, given in order, that have one. A role that leans on another op needs it among them."""

    def __init__(self, ops: Iterable[Op]) -> None:
        self.arguments: dict[Value, Value] = {}
        """For the result of each step of an activation, the tensor that it is a function of."""
        for op in ops:
            if role := self._role(op):
                self[op] = role

    def of(self, op: Op | None) -> Role | None:
        return self.get(op) if op else None

    def _role(self, op: Op) -> Role | None:
        if len(op.results) != 1 or not isinstance(op.result.type, TensorType) or op.dialect is not nn.dialect:
            return None
        if op.result.shaped.count == 0 or not op.operands or not data_of(op):
            return None
        if op.result.element == F32 and (role := self._main_role(op)):
            return role
        if not isinstance(op, Elementwise) or op.result.element not in (F32, I1):
            return None
        tensors = [value for value in op.operands if not is_constant(value) or scalar(value) is None]
        first, *others = {self.arguments.get(value, value) for value in tensors}
        if not others and first.element == F32 and first.shape == op.result.shape:
            self.arguments[op.result] = first
            return Role.ACTIVATION
        is_binary = isinstance(op, nn.Add | nn.Sub | nn.Mul) and len(data_of(op)) == 2
        # Beside a mask's great numbers, all scores would round to one byte.
        may_mask = isinstance(op, nn.Add) and any(isinstance(user, nn.Softmax) for user in op.y.users)
        return Role.ARITHMETIC if is_binary and not may_mask else None

    def _main_role(self, op: Op) -> Role | None:
        before = self.of(sole_producer(op.operands[0]))
        if is_float_product(op):
            return Role.PRODUCT
        if before is Role.PRODUCT and _is_bias(op):
            return Role.BIAS
        if isinstance(op, nn.Relu | nn.Clamp) and before in (Role.PRODUCT, Role.BIAS, Role.ARITHMETIC, Role.AVERAGE):
            return Role.LIMIT if isinstance(op, nn.Relu) or op.low <= op.high else None
        if isinstance(op, Picking):
            return Role.PICKING if not isinstance(op, nn.Pad) or op.value == 0 else None
        return Role.AVERAGE if _is_average(op) else None

    def is_inner(self, value: Value) -> bool:
        """Whether `value` lies within one integer op, and so is never rounded to bytes."""
        users = {self.get(user) for user in value.users}
        if value in self.arguments:
            return users == {Role.ACTIVATION}
        return users in ({Role.BIAS}, {Role.LIMIT})


def worth_quantizing(ops: Iterable[Op]) -> list[Op]:
    """The products with constant weights, and whatever lies on a way from one to another that could be all integers.

    Anywhere else, rounding would cost accuracy and save nothing.
    """
    roles = Roles(op for op in ops if not isinstance(op, nn.Conv | nn.MatMul) or is_constant(op.operands[1]))
    reached: dict[Op, None] = {}

    def has_bytes(value: Value) -> bool:
        return value.producer in reached or any(roles.get(user) is Role.PRODUCT for user in value.users)

    for op, role in roles.items():
        if role is Role.PRODUCT or any(map(has_bytes, data_of(op))):
            reached[op] = None
    kept: set[Op] = set()
    for op in reversed(reached):
        if roles[op] in (Role.PRODUCT, Role.BIAS) or any(user in kept for user in op.result.users):
            kept.add(op)
    return [op for op in reached if op in kept]
