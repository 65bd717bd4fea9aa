"""Small questions about values, and small builders, that the rules share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core.builder import Builder
from ir.core.dtypes import to_dtype
from ir.core.operation import Op, Value, is_constant
from ir.core.sizes import Size, names_in
from ir.core.types import FloatType, TensorType
from ir.dialects import nn
from ir.support.lazy import Array, np


def is_float(value: Value) -> bool:
    return isinstance(value.element, FloatType)


def is_empty(value: Value) -> bool:
    """In every run."""
    return isinstance(value.type, TensorType) and 0 in value.type.shape


def is_splat(array: Array) -> bool:
    return array.size == 1 or (array.size > 1 and not any(array.strides))


def scalar(value: Value) -> float | None:
    """The number that fills `value`, if it is a constant that holds only one."""
    if isinstance(value.producer, nn.Broadcast) and not value.shaped.is_static:
        value = value.producer.x
    array = value.constant
    return array.flat[0].item() if array is not None and is_splat(array) else None


def per_axis(value: Value, shape: Sequence[int], axis: int) -> Array | None:
    """A constant that broadcasts to `shape` and varies on `axis` alone, as a number for each place on that axis."""
    if not is_constant(value) or isinstance(shape[axis], Size) or not varies_only_on(value, shape, axis):
        return None
    return np.broadcast_to(np.reshape(value.constant, -1), (shape[axis],))  # type: ignore[arg-type]


def varies_only_on(value: Value, shape: Sequence[int], axis: int) -> bool:
    first = len(shape) - len(value.shape)
    sizes = enumerate(value.shape, start=first)
    return first >= 0 and all(size == 1 or (at == axis and size == shape[axis]) for at, size in sizes)


def sole_producer(value: Value) -> Op | None:
    """The op that makes `value`, if it can be absorbed: there is only one use, and it isn't in an inner loop."""
    op = value.producer
    return op if op and value.has_one_use and next(iter(value.users)).parent is op.parent else None


def rebuilt(build: Builder, op: Op, *operands: Value | Sequence[Value] | None, **changes: Any) -> Value:
    """An op like `op`, on other operands."""
    return build(type(op), *operands, **{name: getattr(op, name) for name in op.attribute_fields} | changes)


def reshaped(build: Builder, value: Value, shape: Sequence[int]) -> Value:
    return value if value.shape == tuple(shape) else build(nn.Reshape, value, shape=shape)


def broadcast(build: Builder, value: Value, shape: Sequence[int]) -> Value:
    return value if value.shape == tuple(shape) else build(nn.Broadcast, value, shape=shape)


def transposed(build: Builder, value: Value, permutation: Sequence[int]) -> Value:
    is_identity = list(permutation) == sorted(permutation)
    return value if is_identity else build(nn.Transpose, value, permutation=permutation)


def filled(build: Builder, like: Value, number: float, shape: Sequence[int]) -> Value:
    """A constant of `shape`, with the element type of `like`. For named sizes, it is a broadcast."""
    if names_in(*shape):
        return build(nn.Broadcast, filled(build, like, number, ()), shape=shape)
    return nn.constant(build, np.broadcast_to(np.asarray(number, to_dtype(like.element)), shape))
