"""A convolution as matrix products: its patches, one to a row, times its weights."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from ir.core.builder import Builder
from ir.core.codecs import INTS
from ir.core.constraints import tensor
from ir.core.fields import attribute, operand, result
from ir.core.index import Position
from ir.core.kernel import Movement
from ir.core.operation import Value
from ir.core.sizes import Condition, certainly
from ir.core.types import Type
from ir.dialects.nn.base import dialect
from ir.dialects.nn.movement import Pad, Reshape, Transpose
from ir.dialects.nn.products import MatMul
from ir.support.lazy import Array, np


@dialect.op("patches")
class Patches(Movement):
    """What each window holds of `x`, `[batch, axes..., channels]`, as `[batch, windows..., window..., channels]`.

    `window`, `strides` and `dilations` have a number for each of those axes. There is no padding.
    """

    x = operand(tensor(min_rank=3))
    window = attribute(INTS)
    strides = attribute(INTS)
    dilations = attribute(INTS)
    y = result(tensor())

    def infer(self) -> Type:
        batch, *sizes, channels = self.x.shape
        numbers = (self.window, self.strides, self.dilations)
        if any(len(each) != len(sizes) or min(each) < 1 for each in numbers):
            raise self.error(f"expects a positive window size, stride and dilation for each of {len(sizes)} axes")
        axes = zip(sizes, *numbers, strict=True)
        counts = [(size - (taps - 1) * apart - 1) // step + 1 for size, taps, step, apart in axes]
        if any(certainly(count < 1) for count in counts):
            raise self.error(f"has a window that is larger than its input {sizes}")
        return self.x.shaped.with_shape((batch, *counts, *self.window, channels))

    def requirements(self) -> Iterator[tuple[Condition | bool, str]]:
        return ((count >= 1, "the window is larger than its input") for count in self.y.shape[1 : 1 + len(self.window)])

    def evaluate(self, x: Array) -> Array:
        return np.asarray(x[self.source(np.indices(self.y.shape, sparse=True))])  # type: ignore[arg-type, index]

    def source(self, at: Position) -> Position:
        rank = len(self.window)
        axes = zip(at[1 : 1 + rank], at[1 + rank : -1], self.strides, self.dilations, strict=True)
        return (at[0], *(index * step + tap * apart for index, tap, step, apart in axes), at[-1])


def window_patches(
    build: Builder, x: Value, window: Sequence[int], pads: Sequence[int], padding: int, **spacing: Sequence[int]
) -> Value:
    """The patches of `x`, which has its channels first. `spacing` has the strides and the dilations."""
    rank = len(window)
    x = build(Transpose, x, permutation=[0, *range(2, 2 + rank), 1])
    if any(pads):
        x = build(Pad, x, low=[0, *pads[:rank], 0], high=[0, *pads[rank:], 0], value=padding)
    is_pointwise = {*window, *spacing["strides"]} == {1}
    return x if is_pointwise else build(Patches, x, window=window, **spacing)


def patch_products(build: Builder, patches: Value, weights: Value, pixels: int, groups: int, zero_point: int) -> Value:
    """A convolution's sums, `[pixels, outputs]`; or `[groups, pixels, outputs / groups]` if there are several."""
    outputs, depth, *window = weights.shape
    taps = math.prod(window)
    columns = build(Reshape, weights, shape=(groups, outputs // groups, depth, taps))
    columns = build(Transpose, columns, permutation=(0, 3, 2, 1))
    leading: tuple[int, ...] = ()
    if groups > 1:
        leading, patches = (groups,), build(Reshape, patches, shape=(pixels, taps, groups, depth))
        patches = build(Transpose, patches, permutation=(2, 0, 1, 3))
    rows = build(Reshape, patches, shape=(*leading, pixels, taps * depth))
    columns = build(Reshape, columns, shape=(*leading, taps * depth, outputs // groups))
    return build(MatMul, rows, columns, zero_point=zero_point)
