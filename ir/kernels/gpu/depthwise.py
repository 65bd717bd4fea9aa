"""Depthwise convolution in two dimensions, where a matrix product would have one row.

A work-group copies the padded patch under its tile of a few planes into shared memory. Each thread then makes a short
column of results, holding the filter, and the inputs that its results share, in registers.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

from ir.core.index import Index, Position, flatten, unflatten
from ir.core.kernel import Lanes
from ir.core.operation import Op
from ir.core.sizes import certainly
from ir.dialects import nn
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.generator import Schedule
from ir.kernels.gpu.generator import WARP, GpuGenerator
from ir.kernels.gpu.kernel import GpuKernel, unrounded
from ir.support.rounding import divide_up

COLUMN = 4
"""Results that a thread makes."""

LARGEST_WINDOW = 49
_LEAST_OPEN_SIDE = 8


@dataclass(frozen=True)
class PatchSchedule(Schedule):
    threads: tuple[int, int, int]
    """Over planes, columns of results in a plane's height, and its width."""
    shape: tuple[int, int, int]


class Depthwise(GpuGenerator[PatchSchedule]):
    name = "depthwise"
    anchors = (nn.Conv,)
    schedule = PatchSchedule

    def accepts(self, op: Op) -> bool:
        assert isinstance(op, nn.Conv)
        is_depthwise = op.weights.shape[1] == 1 < op.groups and len(op.window) == 2 and op.weights.shaped.is_static
        return is_depthwise and math.prod(op.window) <= LARGEST_WINDOW and self._patch(op).threads[0] > 0

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> PatchSchedule:
        assert isinstance(anchors[0], nn.Conv)
        return self._patch(anchors[0])

    def _patch(self, op: nn.Conv) -> PatchSchedule:
        images, channels, threads = *map(self.typical, op.y.shape[:2]), self.gpu.work_group_size
        height, width = (self.typical(size, _LEAST_OPEN_SIDE) for size in op.y.shape[2:])
        across = _even_share(width, min(WARP, threads))
        down = _even_share(divide_up(height, COLUMN), threads // across)
        spans = zip((down * COLUMN, across), op.strides, op.window, op.dilations, strict=True)
        rows, columns = ((size - 1) * stride + (taps - 1) * dilation + 1 for size, stride, taps, dilation in spans)
        room = self.gpu.local_memory // (rows * columns * unrounded(op.y.element).byte_size)
        planes = min(threads // (across * down), images * channels, room)
        return PatchSchedule((planes, down, across), (planes, rows, columns))

    def emit(self, group: nn.Fused, anchor: Op, schedule: PatchSchedule) -> list[GpuKernel]:
        assert isinstance(anchor, nn.Conv)
        return [_convolve(group, anchor, schedule)]


def _even_share(count: int, most: int) -> int:
    return divide_up(count, divide_up(count, most))


def _convolve(group: nn.Fused, op: nn.Conv, patch: PatchSchedule) -> GpuKernel:
    (images, channels, height, width), element = op.y.shape, unrounded(op.y.element)
    planes, down, across = patch.threads
    grid = (divide_up(images * channels, planes), divide_up(height, down * COLUMN), divide_up(width, across))
    k = GpuKernel(group, Depthwise.name, math.prod(grid), math.prod(patch.threads))
    block, tile_row, tile_column = k.split(k.work_group, grid)
    top, left = tile_row * (down * COLUMN), tile_column * across
    size, zero = math.prod(patch.shape), k.constant(0, element)
    shared = k.shared(size, element)

    def image_and_channel(plane: Index) -> Position:
        return unflatten(k.clamped(block * planes + plane, images * channels), (images, channels))

    def copy(number: Index) -> None:
        plane, row, column = unflatten(k.named(number, size), patch.shape)
        image, channel = image_and_channel(plane)
        place = (top * op.strides[0] + row - op.pads[0], left * op.strides[1] + column - op.pads[1])

        def read() -> Lanes:
            value = k.cast(k.read(op.x, (image, channel // (channels // op.groups), *place)), element)
            return value - op.zero_point if op.zero_point else value

        shared.store(number, k.inside(place, op.x.shape[2:], read, zero))

    def copy_own(step: Position) -> None:
        number = step[0] * k.threads + k.thread
        k.when_inside((number,), (size,), partial(copy, number))

    k.each([divide_up(size, k.threads)], copy_own)
    k.barrier()

    plane, own_row, own_column = k.split(k.thread, patch.threads)
    image, channel = image_and_channel(plane)
    corner = flatten((plane, own_row * (COLUMN * op.strides[0]), own_column * op.strides[1]), patch.shape)
    held = cache(lambda row, column: shared.load(corner + (row * patch.shape[2] + column)))
    for number in range(height if certainly(height < COLUMN) else COLUMN):
        total = k.cast(k.read(op.bias, (channel,)), element) if op.bias else zero
        for row in range(op.window[0]):
            for column in range(op.window[1]):
                weight = k.read(op.weights, (channel, Index(0), Index(row), Index(column)))
                value = held(number * op.strides[0] + row * op.dilations[0], column * op.dilations[1])
                total = k.multiply_add(value, k.cast(weight, element), total)
        pixel = (top + own_row * COLUMN + number, left + own_column)
        store = partial(k.finish, op.y, (image, channel, *pixel), total)
        k.when_inside((block * planes + plane, *pixel), (images * channels, height, width), store)
    return k
