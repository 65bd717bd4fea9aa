"""Matmul and convolution as matrix products. A convolution's matrix of patches is never stored."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from ir.core.index import ZERO, Index, Position, broadcast_position, flatten, unflatten
from ir.core.kernel import Lanes, Movement
from ir.core.operation import Op, Value
from ir.core.sizes import maximum, typical_value
from ir.core.types import Type
from ir.dialects import nn
from ir.kernels.gpu.kernel import GpuKernel
from ir.kernels.gpu.tiling import Sizes


class Matrix(NamedTuple):
    """An operand. Its `width` counts the product's rows, or its columns."""

    value: Value
    width: int
    position: Callable[[Index, Index, Index], Position]
    """In `value`, of a batch, an index below `width` and an inner one."""
    zero_point: int = 0
    is_padded: bool = False
    """Whether a position may lie outside the image."""

    def read(self, k: GpuKernel, at: Position, element: Type) -> Lanes:
        def centred() -> Lanes:
            x = k.cast(k.read(self.value, at), element)
            return x - self.zero_point if self.zero_point else x

        return k.inside(at[2:], self.value.shape[2:], centred, k.constant(0, element)) if self.is_padded else centred()

    def runs_along_depth(self) -> bool:
        """Whether neighbours in memory follow the inner axis. Neighbouring threads then do too."""
        return self.width == 1 or self._distance(ZERO, Index(1)) < self._distance(Index(1), ZERO)

    def _distance(self, across: Index, inner: Index) -> int:
        """In memory, from the first element."""
        value, first, other = self.value, self.position(ZERO, ZERO, ZERO), self.position(ZERO, across, inner)
        while isinstance(op := value.producer, Movement):
            value, first, other = op.operands[0], op.source(first), op.source(other)
        distance = (flatten(other, value.shape) - flatten(first, value.shape)).constant
        return typical_value(maximum(distance, -distance), ())


class MatrixProduct(NamedTuple):
    """An op seen as `result[batch, row, column] = sum(left[batch, row, :] * right[batch, :, column])`."""

    sizes: Sizes
    left: Matrix
    right: Matrix
    finish: Callable[[GpuKernel, Index, Index, Index, Lanes], None]
    """Takes a batch, a row, a column and their sum."""


def product_of(op: Op) -> MatrixProduct:
    assert isinstance(op, nn.MatMul | nn.Conv)
    return _matmul(op) if isinstance(op, nn.MatMul) else _convolution(op)


def _matmul(op: nn.MatMul) -> MatrixProduct:
    # Where every batch has the same right matrix, the batches are just more rows.
    batch_axes = 0 if math.prod(op.b.shape[:-2]) == 1 else len(op.y.shape) - 2
    batches, rows = op.y.shape[:batch_axes], op.y.shape[batch_axes:-1]
    sizes = Sizes(math.prod(batches), math.prod(rows), op.y.shape[-1], op.a.shape[-1])

    def leading(batch: Index, row: Index) -> Position:
        return (*unflatten(batch, batches), *unflatten(row, rows))

    def left(batch: Index, row: Index, inner: Index) -> Position:
        return broadcast_position((*leading(batch, row), inner), op.a.shape)

    def right(batch: Index, column: Index, inner: Index) -> Position:
        return broadcast_position((*leading(batch, ZERO)[:-1], inner, column), op.b.shape)

    def finish(k: GpuKernel, batch: Index, row: Index, column: Index, total: Lanes) -> None:
        k.finish(op.y, (*leading(batch, row), column), total)

    return MatrixProduct(
        sizes, Matrix(op.a, sizes.rows, left, op.zero_point), Matrix(op.b, sizes.columns, right), finish
    )


def _convolution(op: nn.Conv) -> MatrixProduct:
    """Each group is a batch, filters are rows, and the pixels of all images are columns.

    The inner axis runs over the window and then the channels. So one step of a tile usually stays on one tap, and a
    thread tests for padding once a step.
    """
    (images, filters, *spatial), channels = op.y.shape, op.weights.shape[1]
    pixels, terms = (images, *spatial), (*op.window, channels)
    sizes = Sizes(op.groups, filters // op.groups, math.prod(pixels), math.prod(terms))

    def result(batch: Index, row: Index, column: Index) -> Position:
        image, *pixel = unflatten(column, pixels)
        return (image, batch * sizes.rows + row, *pixel)

    def left(batch: Index, row: Index, inner: Index) -> Position:
        *tap, channel = unflatten(inner, terms)
        return (batch * sizes.rows + row, channel, *tap)

    def right(batch: Index, column: Index, inner: Index) -> Position:
        (*tap, channel), at = unflatten(inner, terms), result(batch, ZERO, column)
        return (at[0], batch * channels + channel, *op.tap_position(at, tuple(tap)))

    def finish(k: GpuKernel, batch: Index, row: Index, column: Index, total: Lanes) -> None:
        at = result(batch, row, column)
        k.finish(op.y, at, total + k.cast(k.read(op.bias, at[1:2]), total.type) if op.bias else total)

    patches = Matrix(op.x, sizes.columns, right, op.zero_point, is_padded=True)
    return MatrixProduct(sizes, Matrix(op.weights, sizes.rows, left), patches, finish)
