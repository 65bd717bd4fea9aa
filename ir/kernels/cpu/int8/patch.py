"""Patches: the part of the input that a block of the result needs, padded and converted, in scratch space."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from ir.core.index import ZERO, Index, Variable
from ir.core.kernel import Lanes
from ir.core.types import I32, UI32, FloatType, Type
from ir.dialects import nn
from ir.kernels.cpu.geometry import Geometry, Pair
from ir.kernels.cpu.int8.layer import Layer
from ir.kernels.cpu.kernel import HostKernel
from ir.support.rounding import divide_up
from ir.target.host import Cpu

_SCARCE_BYTES = (512, 2048)
"""The scratch space that a microcontroller spares: for a pointwise layer, and for one whose windows overlap."""
_UNROLL = 8


def extent(geometry: Geometry, axis: int, outputs: int) -> int:
    """The rows or columns that a patch holds. A window of one leaves out what its stride skips."""
    return outputs if geometry.window[axis] == 1 else geometry.span(axis, outputs)


def choose_block(machine: Cpu, geometry: Geometry, tile: Pair, pixel_bytes: int, budget: int, parts: int) -> Pair:
    """The rows and columns of the result that one patch serves: whole tiles, in `parts` blocks or more if possible."""
    sizes = (geometry.height, geometry.width)
    if machine.is_microcontroller:
        budget = _SCARCE_BYTES[geometry.window != (1, 1)]

    def choices(axis: int) -> set[int]:
        tiles = divide_up(sizes[axis], tile[axis])
        counts = {*range(1, min(tiles, 32) + 1), *(divide_up(tiles, size) for size in (1, 2, 3, 4, 8, 16, 32, 64, 256))}
        return {min(divide_up(tiles, count) * tile[axis], sizes[axis]) for count in counts}

    def cost(block: Pair) -> tuple[int, int, float]:
        pixels = extent(geometry, 0, block[0]) * extent(geometry, 1, block[1])
        count = divide_up(sizes[0], block[0]) * divide_up(sizes[1], block[1])
        # A block narrower than the image checks for edges, and each remainder is a further copy of the code.
        checks = 1.5 if geometry.is_padded and block[1] < sizes[1] else 1
        copies = math.prod(1.25 if size % part else 1 for size, part in zip(sizes, block, strict=True))
        return max(0, pixels * pixel_bytes - budget), max(0, parts - count), count * (pixels * checks + 8) * copies

    return min(((rows, columns) for rows in sorted(choices(0)) for columns in sorted(choices(1))), key=cost)


def for_block(
    k: HostKernel, geometry: Geometry, block: Pair, number: Index, body: Callable[[Index, Index, Pair], None]
) -> None:
    """Call `body` with the first row and column of a block, and its size."""

    def along(total: int, size: int, position: Index, then: Callable[[Index, int], None]) -> None:
        whole, rest = divmod(total, size)
        last = partial(then, Index(whole * size), rest) if rest else None
        k.if_below(position, whole, lambda: then(k.clamp(position, 0, whole - 1) * size, size), last)

    row, column = divmod(number, divide_up(geometry.width, block[1]))
    along(
        geometry.height,
        block[0],
        row,
        lambda y, rows: along(geometry.width, block[1], column, lambda x, columns: body(y, x, (rows, columns))),
    )


def count_blocks(geometry: Geometry, block: Pair) -> int:
    return divide_up(geometry.height, block[0]) * divide_up(geometry.width, block[1])


def for_tiles(k: HostKernel, size: Pair, tile: Pair, body: Callable[[list[tuple[Index, Index]]], None]) -> None:
    """Call `body` with the rows and columns, within a block, of each tile's pixels."""

    def one(y: Index, rows: int, x: Index, columns: int) -> None:
        body([(y + down, x + right) for down in range(rows) for right in range(columns)])

    k.in_pieces(size[0], tile[0], lambda y, rows: k.in_pieces(size[1], tile[1], partial(one, y, rows)))


class Patch:
    """Holds `channels` channels of each pixel as `element`s. `slack` more may be read after the last."""

    def __init__(self, k: HostKernel, layer: Layer, block: Pair, channels: int, element: Type, slack: int = 0) -> None:
        self.k = k
        self.layer = layer
        self.channels = channels
        self.element = element
        g = layer.geometry
        self._pitch = extent(g, 1, block[1]) * channels
        self._steps = [stride if taps == 1 else 1 for stride, taps in zip(g.strides, g.window, strict=True)]
        self._flip = layer.flip(element)
        self._width = k.native_width(element)
        self.memory = k.scratch(extent(g, 0, block[0]) * self._pitch + slack, element)

    def address(self, y: Index, x: Index, tap: tuple[Index | int, Index | int] = (0, 0)) -> Index:
        """Of a place in the window of the block's pixel at `y` and `x`."""
        g = self.layer.geometry
        row = y * (g.strides[0] // self._steps[0]) + tap[0] * g.dilations[0]
        column = x * (g.strides[1] // self._steps[1]) + tap[1] * g.dilations[1]
        return row * self._pitch + column * self.channels

    def fill(
        self,
        image: Index,
        y: Index,
        x: Index,
        size: Pair,
        channel: Index,
        count: int,
        repeat: int = 1,
        *,
        pads: bool = True,
        copies: bool = True,
    ) -> None:
        """For the block of `size` at `y` and `x`: `count` channels from `channel`, where each counts `repeat` times.

        The padding and the copies of the input can be written apart.
        """
        k, g = self.k, self.layer.geometry
        columns, step = extent(g, 1, size[1]), self._steps[1]
        first = x * g.strides[1] - g.pads[1]
        is_flat = count == self.channels and repeat == 1 and self._is_contiguous()

        def pad(start: Index, count: int) -> None:
            if pads:
                self._write(start, count, lambda _: k.constant(self.layer.padding + self._flip, self.element))

        def copy_pixels(row: Index, start: Index, source: Index, pixels: int) -> None:
            if not copies:
                return None
            if is_flat:
                view = k.strided(self.layer.x)
                assert view is not None
                address = view.address(self.layer.input_position(image, row, source, channel))
                return self._copy(start, pixels * count, lambda at: view.memory.load(address + at))

            def read(pixel: Index, at: Index) -> Lanes:
                position = self.layer.input_position(image, row, source + pixel * step, (channel + at) // repeat)
                return k.read(self.layer.x, position)

            def copy_some(first: Index, number: int) -> None:
                for pixel in (first + offset for offset in range(number)):
                    self._copy(start + pixel * self.channels, count, partial(read, pixel))

            is_one_load = count == self._width and repeat == 1 and self._step_of_channels() == 1
            return k.in_pieces(pixels, _UNROLL if is_one_load and not k.machine.is_microcontroller else 1, copy_some)

        def copy_edge(row: Index, start: Index) -> None:
            with k.loop(columns) as column:
                source, to = first + column * step, start + column * self.channels
                self._if_inside(source, g.in_size[1], partial(copy_pixels, row, to, source, 1), partial(pad, to, count))

        def copy_row(row: Index, start: Index) -> None:
            if not first.terms:
                before = min(columns, max(0, divide_up(-first.constant, step)))
                end = max(before, min(columns, divide_up(g.in_size[1] - first.constant, step)))
                pad(start, before * self.channels)
                if end > before:
                    copy_pixels(row, start + before * self.channels, first + before * step, end - before)
                pad(start + end * self.channels, (columns - end) * self.channels)
            else:
                whole, partly = partial(copy_pixels, row, start, first, columns), partial(copy_edge, row, start)
                self._if_inside(first, g.in_size[1] - (columns - 1) * step, whole, partly)

        with k.loop(extent(g, 0, size[0])) as number:
            row, start = y * g.strides[0] + number * self._steps[0] - g.pads[0], number * self._pitch
            copy, blank = partial(copy_row, row, start), partial(pad, start, columns * self.channels)
            self._if_inside(row, g.in_size[0], copy, blank)

    def _step_of_channels(self) -> int | None:
        """How far apart a pixel's channels lie in the input, if that is a plain view."""
        view = self.k.strided(self.layer.x)
        return view.strides[1 if isinstance(self.layer.op, nn.Conv) else -1] if view else None

    def _is_contiguous(self) -> bool:
        """Whether neighbouring pixels of the patch are neighbours in the input too."""
        g, view = self.layer.geometry, self.k.strided(self.layer.x)
        if view is None:
            return False
        column, channel = Variable(0, g.in_size[1] - 1), Variable(0, self.channels - 1)
        address = view.address(self.layer.input_position(ZERO, ZERO, Index.of(column), Index.of(channel)))
        wanted = Index.of(column) * self.channels + Index.of(channel)
        return self._steps[1] == 1 and address - view.offset == wanted

    def _if_inside(self, index: Index, size: int, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
        if index.low >= 0 and index.high < size:
            then()
        elif index.high < 0 or max(index.low, 0) >= size:
            otherwise()
        else:
            self.k.choose((self.k.from_index(index, UI32) < size).value, then, otherwise)

    def _copy(self, start: Index, count: int, read: Callable[[Index], Lanes]) -> None:
        k = self.k

        def converted(at: Index) -> Lanes:
            x = read(at) ^ 128 if self._flip else read(at)
            return k.cast(k.cast(x, I32) if isinstance(self.element, FloatType) else x, self.element)

        self._write(start, count, converted)

    def _write(self, start: Index, count: int, value_at: Callable[[Index], Lanes]) -> None:
        k = self.k

        def piece(offset: Index, length: int) -> None:
            done = 0
            while done < length:
                width = min(self._width, 1 << (length - done).bit_length() - 1)
                with k.lanes(width) as lane:
                    self.memory.store(start + offset + done + lane, value_at(offset + done + lane))
                done += width

        k.in_pieces(count, self._width * (_UNROLL if self._width == 1 else 2), piece)
