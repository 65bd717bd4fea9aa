"""Depthwise convolution in two dimensions, where a matrix product would have one row.

A work-group copies the padded patch under its tile of a few planes into shared memory. Each thread then makes a short
column of results, holding the filter, and the inputs that its results share, in registers.
"""

from __future__ import annotations

import math
from functools import cache, partial
from typing import NamedTuple

from ir.core.index import Index, Position, flatten, unflatten
from ir.core.kernel import Lanes
from ir.dialects import nn
from ir.kernels.gpu.access import Access
from ir.kernels.gpu.arithmetic import register_type
from ir.kernels.gpu.builder import GpuBuilder
from ir.kernels.gpu.tiling import SHARED_BYTES
from ir.support.rounding import divide_up

THREADS = 256
COLUMN = 4
"""Results that a thread makes."""

LARGEST_WINDOW = 49


class Patch(NamedTuple):
    threads: tuple[int, int, int]
    """Over planes, columns of results in a plane's height, and its width."""
    shape: tuple[int, int, int]


def patch_of(op: nn.Conv) -> Patch | None:
    """None where this schedule doesn't suit `op`."""
    if op.weights.shape[1] != 1 or op.groups == 1 or len(op.window) != 2 or math.prod(op.window) > LARGEST_WINDOW:
        return None
    images, channels, height, width = op.y.shape
    across = _even_share(width, 32)
    down = _even_share(divide_up(height, COLUMN), THREADS // across)
    spans = zip((down * COLUMN, across), op.strides, op.window, op.dilations, strict=True)
    rows, columns = ((size - 1) * stride + (taps - 1) * dilation + 1 for size, stride, taps, dilation in spans)
    room = SHARED_BYTES // (rows * columns * register_type(op.y.element).byte_size)
    planes = min(THREADS // (across * down), images * channels, room)
    return Patch((planes, down, across), (planes, rows, columns)) if planes else None


def _even_share(count: int, most: int) -> int:
    return divide_up(count, divide_up(count, most))


def depthwise(op: nn.Conv, patch: Patch, access: Access) -> GpuBuilder:
    (images, channels, height, width), element = op.y.shape, op.y.element
    planes, down, across = patch.threads
    grid = (divide_up(images * channels, planes), divide_up(height, down * COLUMN), divide_up(width, across))
    k = GpuBuilder("depthwise", math.prod(grid), math.prod(patch.threads))
    block, tile_row, tile_column = k.split(k.group, grid)
    top, left = tile_row * (down * COLUMN), tile_column * across
    size, zero = math.prod(patch.shape), k.constant(0, element)
    shared = k.shared(element, size)

    def image_and_channel(plane: Index) -> Position:
        return unflatten(k.clamped(block * planes + plane, images * channels), (images, channels))

    def copy(number: Index) -> None:
        plane, row, column = unflatten(k.named(number, size), patch.shape)
        image, channel = image_and_channel(plane)
        place = (top * op.strides[0] + row - op.pads[0], left * op.strides[1] + column - op.pads[1])

        def read() -> Lanes:
            value = k.cast(access.reader(k, op.x)((image, channel // (channels // op.groups), *place)), element)
            return value - op.zero_point if op.zero_point else value

        k.store(shared, number, k.inside(place, op.x.shape[2:], read, zero))

    def copy_own(step: Position) -> None:
        number = step[0] * k.threads + k.thread
        k.when_inside((number,), (size,), partial(copy, number))

    k.each([divide_up(size, k.threads)], copy_own)
    k.barrier()

    plane, own_row, own_column = k.split(k.thread, patch.threads)
    image, channel = image_and_channel(plane)
    corner = flatten((plane, own_row * (COLUMN * op.strides[0]), own_column * op.strides[1]), patch.shape)
    held = cache(lambda row, column: k.load(shared, corner + (row * patch.shape[2] + column), element))
    for number in range(min(COLUMN, height)):
        total = access.reader(k, op.bias)((channel,)) if op.bias else zero
        for row in range(op.window[0]):
            for column in range(op.window[1]):
                weight = access.reader(k, op.weights)((channel, Index(0), Index(row), Index(column)))
                value = held(number * op.strides[0] + row * op.dilations[0], column * op.dilations[1])
                total = k.multiply_add(value, k.cast(weight, element), total)
        pixel = (top + own_row * COLUMN + number, left + own_column)
        store = partial(access.store, k, (image, channel, *pixel), total)
        k.when_inside((block * planes + plane, *pixel), (images * channels, height, width), store)
    return k
