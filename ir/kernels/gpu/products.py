"""Matmul and convolution as matrix products. A convolution's matrix of patches is never stored."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

from ir.core.index import ZERO, Index, Position, broadcast_position, flatten, unflatten
from ir.core.kernel import Lanes, Movement
from ir.core.operation import Op, Value
from ir.dialects import nn
from ir.kernels.gpu.kernel import GpuKernel, unrounded
from ir.kernels.gpu.tiling import Sizes


class Product(ABC):
    """An op seen as `result[batch, row, column] = sum(left[batch, row, :] * right[batch, :, column])`."""

    def __init__(self, op: Op, sizes: Sizes, left: Value, right: Value) -> None:
        self.sizes = sizes
        self.element = unrounded(op.result.element)
        """Of the sums."""
        self._left, self._right = left, right

    @abstractmethod
    def left_position(self, batch: Index, row: Index, inner: Index) -> Position: ...

    @abstractmethod
    def right_position(self, batch: Index, column: Index, inner: Index) -> Position: ...

    @abstractmethod
    def left(self, k: GpuKernel, at: Position) -> Lanes: ...

    @abstractmethod
    def right(self, k: GpuKernel, at: Position) -> Lanes: ...

    @abstractmethod
    def store(self, k: GpuKernel, batch: Index, row: Index, column: Index, total: Lanes) -> None: ...

    def runs_along_depth(self) -> tuple[bool, bool]:
        """For each matrix, whether neighbours in memory follow the inner axis. Neighbouring threads then do too."""

        def does(value: Value, position: Callable[[Index, Index, Index], Position], width: int) -> bool:
            inward = _distance(value, lambda step: position(ZERO, ZERO, step))
            return width == 1 or inward < _distance(value, lambda step: position(ZERO, step, ZERO))

        left = does(self._left, self.left_position, self.sizes.rows)
        return left, does(self._right, self.right_position, self.sizes.columns)

    def read(self, k: GpuKernel, value: Value, at: Position, zero_point: int = 0) -> Lanes:
        element = k.cast(k.read(value, at), self.element)
        return element - zero_point if zero_point else element


def _distance(value: Value, position: Callable[[Index], Position]) -> int:
    """How many elements apart `position(0)` and `position(1)` of `value` lie in memory."""
    first, second = position(Index(0)), position(Index(1))
    while isinstance(op := value.producer, Movement):
        value, first, second = op.operands[0], op.source(first), op.source(second)
    return abs((flatten(second, value.shape) - flatten(first, value.shape)).constant)


class MatMulProduct(Product):
    def __init__(self, op: nn.MatMul) -> None:
        self.op = op
        # Where every batch has the same right matrix, the batches are just more rows.
        self._batch_axes = 0 if math.prod(op.b.shape[:-2]) == 1 else len(op.y.shape) - 2
        batch, rows = op.y.shape[: self._batch_axes], op.y.shape[self._batch_axes : -1]
        super().__init__(op, Sizes(math.prod(batch), math.prod(rows), op.y.shape[-1], op.a.shape[-1]), op.a, op.b)

    def _leading(self, batch: Index, row: Index) -> Position:
        shape, axes = self.op.y.shape, self._batch_axes
        return (*unflatten(batch, shape[:axes]), *unflatten(row, shape[axes:-1]))

    def left_position(self, batch: Index, row: Index, inner: Index) -> Position:
        return broadcast_position((*self._leading(batch, row), inner), self.op.a.shape)

    def right_position(self, batch: Index, column: Index, inner: Index) -> Position:
        return broadcast_position((*self._leading(batch, ZERO)[:-1], inner, column), self.op.b.shape)

    def left(self, k: GpuKernel, at: Position) -> Lanes:
        return self.read(k, self.op.a, at, self.op.zero_point)

    def right(self, k: GpuKernel, at: Position) -> Lanes:
        return self.read(k, self.op.b, at)

    def store(self, k: GpuKernel, batch: Index, row: Index, column: Index, total: Lanes) -> None:
        k.finish(self.op.y, (*self._leading(batch, row), column), total)


class ConvProduct(Product):
    """Each group is a batch, filters are rows, and the pixels of all images are columns.

    The inner axis runs over the window and then the channels. So one step of a tile usually stays on one tap, and a
    thread tests for padding once a step.
    """

    def __init__(self, op: nn.Conv) -> None:
        self.op = op
        (images, filters, *spatial), channels = op.y.shape, op.weights.shape[1]
        self._pixels, self._terms = (images, *spatial), (*op.window, channels)
        sizes = Sizes(op.groups, filters // op.groups, math.prod(self._pixels), math.prod(self._terms))
        super().__init__(op, sizes, op.weights, op.x)

    def _result_position(self, batch: Index, row: Index, column: Index) -> Position:
        image, *pixel = unflatten(column, self._pixels)
        return (image, batch * self.sizes.rows + row, *pixel)

    def left_position(self, batch: Index, row: Index, inner: Index) -> Position:
        *tap, channel = unflatten(inner, self._terms)
        return (batch * self.sizes.rows + row, channel, *tap)

    def right_position(self, batch: Index, column: Index, inner: Index) -> Position:
        *tap, channel = unflatten(inner, self._terms)
        at = self._result_position(batch, ZERO, column)
        return (at[0], batch * self._terms[-1] + channel, *self.op.tap_position(at, tuple(tap)))

    def left(self, k: GpuKernel, at: Position) -> Lanes:
        return self.read(k, self.op.weights, at)

    def right(self, k: GpuKernel, at: Position) -> Lanes:
        x, zero = self.op.x, k.constant(0, self.element)
        return k.inside(at[2:], x.shape[2:], lambda: self.read(k, x, at, self.op.zero_point), zero)

    def store(self, k: GpuKernel, batch: Index, row: Index, column: Index, total: Lanes) -> None:
        at = self._result_position(batch, row, column)
        k.finish(self.op.y, at, total + self.read(k, self.op.bias, at[1:2]) if self.op.bias else total)


def product_of(op: Op) -> Product:
    assert isinstance(op, nn.MatMul | nn.Conv)
    return MatMulProduct(op) if isinstance(op, nn.MatMul) else ConvProduct(op)
