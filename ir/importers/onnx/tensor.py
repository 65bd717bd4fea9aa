"""A NumPy-like way to write an ONNX op in terms of `nn` ops. Shape arithmetic is folded as it is written."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ir.core.builder import Builder
from ir.core.dtypes import to_dtype
from ir.core.operation import Block, Op, Value, is_constant
from ir.core.types import BF16, F16, F32, I64, FloatType, Type
from ir.dialects import nn
from ir.importers.onnx.dtypes import check_shape
from ir.support.errors import Error, UnsupportedError
from ir.support.lazy import Array

_FOLDED_ELEMENTS = 64
"""Results up to this size are folded at once. Larger ones wait for `canonicalize`, or for `Tensor.static`."""

_MOST_TABLE_ENTRIES = 1 << 26


class DependsOnInputs(UnsupportedError):
    """A value that must be known at compile time is computed from the block arguments `sources`."""

    def __init__(self, message: str, sources: Sequence[Value] = ()) -> None:
        super().__init__(message)
        self.sources = sources


def table_size(count: int) -> int:
    """`count`, if a table of so many entries, or so many steps, can be made at compile time."""
    if count > _MOST_TABLE_ENTRIES:
        raise UnsupportedError(f"a compile-time table of {count} entries is not supported")
    return count


def release_operands(block: Block) -> None:
    """Make a block that is thrown away let go of the values around it."""
    for op in block:
        for inner in op.walk():
            inner.set_operands(())


class TensorBuilder:
    """Makes `Tensor`s at the end of a block."""

    def __init__(self, block: Block) -> None:
        self.build = Builder(block)

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        """Build in `block` for a while. If that fails, it is thrown away."""
        outer, self.build.block = self.build.block, block
        try:
            yield
        except Error:
            release_operands(block)
            raise
        finally:
            self.build.block = outer

    def tensors(self, values: Iterable[Value]) -> list[Tensor]:
        return [Tensor(self, value) for value in values]

    def constant(self, value: Array | float | Sequence[float], element: Type | None = None) -> Tensor:
        array = np.asarray(value)
        return Tensor(self, nn.constant(self.build, array.astype(to_dtype(element)) if element else array))

    def full(self, shape: Sequence[int], value: Array | float, element: Type) -> Tensor:
        check_shape(shape, "its result")
        return self.constant(np.broadcast_to(np.asarray(value).astype(to_dtype(element)), shape))

    def iota(self, size: int, axis: int = 0, rank: int = 1, element: Type = I64) -> Tensor:
        """0, 1, 2... along `axis` of a tensor whose other axes have size 1."""
        shape = [size if each == axis else 1 for each in range(rank)]
        return self.constant(np.arange(table_size(size)).reshape(shape), element)

    def op(self, kind: type[Op], /, *operands: Tensor | Sequence[Tensor] | None, **attributes: Any) -> Tensor:
        values = [given.value if isinstance(given, Tensor) else values_of(given or ()) for given in operands]
        op = self.build.op(kind, *values, **attributes)
        result = op.result.shaped
        check_shape(result.shape, "its result")
        if result.count == 0:
            op.erase()
            return self.full(result.shape, 0, result.element)
        # A dequantised weight stays as it is, for a product that can use its integers.
        if result.count <= _FOLDED_ELEMENTS and kind is not nn.Dequantize and all(map(is_constant, op.operands)):
            try:
                folded = self.constant(op.evaluate(*(operand.constant for operand in op.operands)))
            except Error:
                # An index out of range, say, is an error only if this op runs.
                return Tensor(self, op.result)
            op.erase()
            return folded
        return Tensor(self, op.result)


def _binary(kind: type[Op], **attributes: Any) -> Callable[[Tensor, Operand], Tensor]:
    """The method of `Tensor` that applies the op `kind`."""
    return lambda x, other: x.apply(kind, other, **attributes)


class Tensor:
    """A value of the function being built. Python numbers and NumPy arrays mix in, taking its element type."""

    __slots__ = ("emit", "value")
    __array_ufunc__ = None

    def __init__(self, emit: TensorBuilder, value: Value) -> None:
        self.emit = emit
        self.value = value

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @property
    def rank(self) -> int:
        return len(self.value.shape)

    @property
    def count(self) -> int:
        return math.prod(self.value.shape)

    @property
    def element(self) -> Type:
        return self.value.element

    @property
    def is_float(self) -> bool:
        return isinstance(self.element, FloatType)

    def static(self, what: str = "a value") -> Array:
        """The elements, computed now. Raises `DependsOnInputs` where they are known only at run time."""
        arrays: dict[Value, Array] = {}
        pending, order, sources, seen = [(self.value, False)], [], [], set()
        while pending:
            value, is_ready = pending.pop()
            op = value.producer
            if is_ready and op:
                order.append(op)
            elif value not in seen:
                seen.add(value)
                if op is None or op.regions:
                    sources.append(value)
                else:
                    pending += [(value, True), *((operand, False) for operand in op.operands)]
        if sources:
            raise DependsOnInputs(f"{what} that is known only at run time is not supported", sources)
        for op in order:
            if op.operands:
                table_size(op.result.shaped.count)
            arrays[op.result] = np.asarray(op.evaluate(*(arrays[operand] for operand in op.operands)))
        return arrays[self.value]

    @property
    def known(self) -> Array | None:
        """The elements, if they depend on no input."""
        try:
            return self.static()
        except DependsOnInputs:
            return None

    def axis(self, axis: int, extra: int = 0) -> int:
        """An axis that may count from the end, of this tensor with `extra` more axes."""
        rank = self.rank + extra
        if not -rank <= axis < rank:
            raise Error(f"axis {axis} is out of range for rank {rank}")
        return axis % rank

    def like(self, other: Operand) -> Tensor:
        return other if isinstance(other, Tensor) else self.emit.constant(other, self.element)

    def apply(self, kind: type[Op], /, *others: Operand, **attributes: Any) -> Tensor:
        return self.emit.op(kind, self, *map(self.like, others), **attributes)

    __add__ = __radd__ = _binary(nn.Add)
    __sub__ = _binary(nn.Sub)
    __mul__ = __rmul__ = _binary(nn.Mul)
    __truediv__ = _binary(nn.Div)
    __matmul__ = _binary(nn.MatMul)
    __and__ = _binary(nn.And)
    __or__ = _binary(nn.Or)
    __lt__ = _binary(nn.Compare, predicate="lt")
    __le__ = _binary(nn.Compare, predicate="le")
    __gt__ = _binary(nn.Compare, predicate="gt")
    __ge__ = _binary(nn.Compare, predicate="ge")
    equals = _binary(nn.Compare, predicate="eq")
    differs = _binary(nn.Compare, predicate="ne")
    maximum = _binary(nn.Maximum)
    minimum = _binary(nn.Minimum)

    def __rsub__(self, other: Operand) -> Tensor:
        return self.like(other) - self

    def __rtruediv__(self, other: Operand) -> Tensor:
        return self.like(other) / self

    def __neg__(self) -> Tensor:
        return self.apply(nn.Neg)

    def __abs__(self) -> Tensor:
        return self.apply(nn.Abs)

    def __invert__(self) -> Tensor:
        return self.apply(nn.Xor, -1)

    def clip(self, low: Operand, high: Operand) -> Tensor:
        return self.maximum(low).minimum(high)

    def math(self, function: str) -> Tensor:
        return self.apply(nn.Math, function=function)

    def where(self, condition: Tensor, otherwise: Operand) -> Tensor:
        """This tensor where `condition` holds."""
        return self.emit.op(nn.Select, condition, self, self.like(otherwise))

    def cast(self, element: Type) -> Tensor:
        return self if element == self.element else self.apply(nn.Cast, to=element)

    def widened(self) -> Tensor:
        """Half-precision floats as `f32`, for a computation of several steps."""
        return self.cast(F32) if self.element in (F16, BF16) else self

    def reshape(self, *shape: int) -> Tensor:
        return self if shape == self.shape else self.apply(nn.Reshape, shape=shape)

    def flattened(self, first: int = 0, end: int | None = None) -> Tensor:
        """The axes from `first` up to `end` as one. By default, that is all of them."""
        end = self.rank if end is None else end
        return self.reshape(*self.shape[:first], math.prod(self.shape[first:end]), *self.shape[end:])

    def unsqueeze(self, axis: int) -> Tensor:
        axis = self.axis(axis, extra=1)
        return self.reshape(*self.shape[:axis], 1, *self.shape[axis:])

    def squeeze(self, *axes: int) -> Tensor:
        dropped = {self.axis(axis) for axis in axes}
        if any(self.shape[axis] != 1 for axis in dropped):
            raise Error(f"cannot remove axes {sorted(dropped)} of shape {list(self.shape)}")
        return self.reshape(*(size for axis, size in enumerate(self.shape) if axis not in dropped))

    def along(self, axis: int, rank: int) -> Tensor:
        """These elements laid along `axis`, to broadcast against a tensor of `rank`."""
        return self.reshape(self.count, *[1] * (rank - axis - 1))

    def transpose(self, *permutation: int) -> Tensor:
        is_identity = permutation == tuple(range(self.rank))
        return self if is_identity else self.apply(nn.Transpose, permutation=permutation)

    def move_axis(self, source: int, destination: int) -> Tensor:
        order = [axis for axis in range(self.rank) if axis != self.axis(source)]
        order.insert(self.axis(destination), self.axis(source))
        return self.transpose(*order)

    def broadcast(self, *shape: int) -> Tensor:
        return self if shape == self.shape else self.apply(nn.Broadcast, shape=shape)

    def slice(self, axis: int, start: int, size: int, step: int = 1) -> Tensor:
        axis = self.axis(axis)
        if (start, size, step) == (0, self.shape[axis], 1):
            return self
        starts, sizes, steps = [0] * self.rank, list(self.shape), [1] * self.rank
        starts[axis], sizes[axis], steps[axis] = start, size, step
        return self.apply(nn.Slice, starts=starts, sizes=sizes, steps=steps)

    def at(self, axis: int, index: int) -> Tensor:
        return self.slice(axis, index, 1).squeeze(axis)

    def flip(self, axis: int) -> Tensor:
        return self.slice(axis, self.shape[axis] - 1, self.shape[axis], -1) if self.shape[axis] > 1 else self

    def pad(self, low: Sequence[int], high: Sequence[int], value: float = 0) -> Tensor:
        """Pad the last axes. A negative amount crops."""
        low, high = ([0] * (self.rank - len(amounts)) + list(amounts) for amounts in (low, high))
        x = self
        if max(low + high, default=0) > 0:
            x = x.apply(nn.Pad, low=[max(n, 0) for n in low], high=[max(n, 0) for n in high], value=float(value))
        for axis, (before, after) in enumerate(zip(low, high, strict=True)):
            x = x.slice(axis, max(-before, 0), self.shape[axis] + before + after)
        return x

    def take(self, indices: Tensor | Array, axis: int = 0) -> Tensor:
        picks = indices if isinstance(indices, Tensor) else self.emit.constant(indices, I64)
        return self.emit.op(nn.Gather, self, picks, axis=self.axis(axis))

    def reduce(self, kind: str, axes: Iterable[int]) -> Tensor:
        """The axes stay, with size 1."""
        ordered = sorted({self.axis(axis) for axis in axes})
        return self.apply(nn.Reduce, kind=kind, axes=ordered) if ordered else self


Operand = Tensor | Array | float


def values_of(tensors: Sequence[Tensor]) -> list[Value]:
    return [tensor.value for tensor in tensors]


def types_of(tensors: Sequence[Tensor]) -> list[Type]:
    return [tensor.value.type for tensor in tensors]


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    axis = parts[0].axis(axis)
    filled = [part for part in parts if part.shape != (0,)] or parts[:1]
    return filled[0] if len(filled) == 1 else filled[0].emit.op(nn.Concat, filled, axis=axis)


def stack(parts: Sequence[Tensor], axis: int) -> Tensor:
    return concat([part.unsqueeze(axis) for part in parts], axis)
