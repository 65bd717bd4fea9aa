"""Patches: the part of the input that a block of the result needs, padded and converted, in scratch space."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from ir.core.index import ZERO, Index, Variable, unflatten
from ir.core.kernel import Elementwise, Lanes
from ir.core.sizes import Size, certainly, maximum, names_in
from ir.core.types import BF16, F32, I1, I32, UI32, UI64, FloatType, IntegerType, Type
from ir.kernels.builder.memory import CACHE_LINE, Strided
from ir.kernels.contraction.geometry import Geometry, Pair
from ir.kernels.contraction.nest import Block
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.cpu.transposing import WIDE, Transposer, can_transpose
from ir.support.rounding import divide_up, round_up
from ir.target.host import Cpu

_UNROLL = 8
_CONFLICTING_PITCH = 1024
"""Rows that are a multiple of this many bytes apart fall in few sets of the cache."""


def spread_pitch(count: int, machine: Cpu, element: Type) -> int:
    """A distance between rows of `count` elements that keeps them aligned, and in different sets of the cache."""
    lanes = machine.lanes(element)
    if isinstance(count, Size) or count < lanes:
        return count
    pitch = round_up(count, lanes)
    return pitch + CACHE_LINE // element.byte_size if pitch * element.byte_size % _CONFLICTING_PITCH == 0 else pitch


def block_within(budget: int, geometry: Geometry, tile: Pair, pixel_bytes: int, least: int) -> Pair:
    """The block of whole tiles that stages least in `budget` bytes, with `least` blocks or more if possible."""
    sizes = geometry.out_size

    def choices(axis: int) -> set[int]:
        tiles = divide_up(sizes[axis], tile[axis])
        counts = {*range(1, min(tiles, 32) + 1), *(divide_up(tiles, size) for size in (1, 2, 3, 4, 8, 16, 32, 64, 256))}
        return {min(divide_up(tiles, count) * tile[axis], sizes[axis]) for count in counts}

    def cost(block: Pair) -> tuple[int, int, float]:
        pixels = geometry.staged(0, block[0]) * geometry.staged(1, block[1])
        count = divide_up(sizes[0], block[0]) * divide_up(sizes[1], block[1])
        # A block narrower than the image checks for edges, and each remainder is a further copy of the code.
        checks = 1.5 if geometry.is_padded and block[1] < sizes[1] else 1
        copies = math.prod(1.25 if size % part else 1 for size, part in zip(sizes, block, strict=True))
        return max(0, pixels * pixel_bytes - budget), max(0, least - count), count * (pixels * checks + 8) * copies

    return min(((rows, columns) for rows in sorted(choices(0)) for columns in sorted(choices(1))), key=cost)


def stored_input(k: HostKernel, geometry: Geometry) -> Strided | None:
    """The memory that the input's elements come from, ahead of any elementwise prologue."""
    x = geometry.x
    while isinstance(op := x.producer, Elementwise) and (whole := [y for y in op.operands if y.shape == x.shape]):
        x = whole[0]
    return k.strided(x)


def is_stored_by_plane(k: HostKernel, geometry: Geometry, channels: int) -> bool:
    """Whether the input's pixels are neighbours, and not its channels, so that it is best copied by transposing."""
    view, width = stored_input(k, geometry), geometry.in_size[1]
    if view is None or not can_transpose(k.machine) or min(k.typical(channels), k.typical(width)) < WIDE:
        return False
    column = Variable(0, width - 1)
    return view.address(geometry.input_position(ZERO, ZERO, Index.of(column), ZERO)).stride(column) == 1


class Patch:
    """Holds `channels` channels of each pixel as `element`s, each with `offset` added."""

    def __init__(
        self,
        k: HostKernel,
        geometry: Geometry,
        block: Pair,
        channels: int,
        element: Type,
        pitch: int | None,
        offset: int = 0,
        slack: int = 0,
    ) -> None:
        """Pixels are `pitch` apart; with None, each channel has a plane. `slack` more may be read after the last."""
        self.k, self.geometry, self.element = k, geometry, element
        self._channels, self._offset, self._is_planar = channels, offset, pitch is None
        self._pitch = 1 if pitch is None else pitch
        row = geometry.staged(1, block[1]) * self._pitch
        plane = geometry.staged(0, block[0]) * row
        self.strides = (row, self._pitch, plane if self._is_planar else 1)
        """Between rows, columns and channels."""
        self._steps = [
            stride if taps == 1 else 1 for stride, taps in zip(geometry.strides, geometry.window, strict=True)
        ]
        self._width = k.native_width(element)
        self.memory = k.scratch(plane * (channels if self._is_planar else 1) + slack, element)

    def address(self, y: Index, x: Index, tap: tuple[Index | int, Index | int] = (0, 0)) -> Index:
        """Of a place in the window of the block's pixel at `y` and `x`."""
        g = self.geometry
        row = y * (g.strides[0] // self._steps[0]) + tap[0] * g.dilations[0]
        column = x * (g.strides[1] // self._steps[1]) + tap[1] * g.dilations[1]
        return (row * self.strides[0] + column * self._pitch).recombined()

    def fill(self, block: Block) -> None:
        """Copy in the block's input, computing whatever was fused before it."""
        if self.geometry.planes:
            return self._fill_planes(block)
        if not self._is_planar:
            return self.fill_channels(block, ZERO, self._channels)
        with self.k.loop(self._channels) as channel:
            self.fill_channels(block, channel, 1, base=channel * self.strides[2])

    def _fill_planes(self, block: Block) -> None:
        """A group's channels are those of its first plane, then those of the next."""
        k, g = self.k, self.geometry
        depth = g.channels // g.plane_taps
        count = 1 if self._is_planar else depth
        if not self._is_planar:
            self.fill_channels(block, ZERO, self._channels, copies=False)
        with k.loop(self._channels // count) as number:
            group, tap, within = unflatten(number * count, (g.groups, g.plane_taps, depth))
            base, channel = number * count * self.strides[2], group * depth + within

            def blank() -> None:
                with k.loop(g.staged(0, block.size[0])) as y, k.loop(g.staged(1, block.size[1])) as x:
                    self._pad(base + y * self.strides[0] + x * self._pitch, count)

            plane = g.input_position(block.image, ZERO, ZERO, ZERO, tap)[2:-2]
            exists = k.inside(plane, g.x.shape[2:-2], lambda: k.constant(1, I1), k.constant(0, I1))
            copy = partial(self.fill_channels, block, channel, count, base=base, tap=tap, pads=self._is_planar)
            k.choose(exists.value, copy, blank)

    def fill_channels(
        self,
        block: Block,
        channel: Index,
        count: int,
        *,
        base: Index = ZERO,
        tap: Index = ZERO,
        repeat: int = 1,
        pads: bool = True,
        copies: bool = True,
    ) -> None:
        """`count` channels from `channel`, where each counts `repeat` times. Pads and copies can be written apart."""
        k, g, pitch = self.k, self.geometry, self._pitch
        columns, step = g.staged(1, block.size[1]), self._steps[1]
        first = block.left * g.strides[1] - g.pads[1]
        is_flat = count == pitch and repeat == 1 and self._is_contiguous()
        is_one_load = count == self._width and repeat == 1 and (g.input_strides or (0, 0))[g.channel_axis] == 1

        def pad(start: Index, count: int) -> None:
            if pads:
                self._pad(start, count)

        def copy_pixels(row: Index, start: Index, source: Index, pixels: int) -> None:
            if not copies:
                return None
            if is_flat:
                view = k.strided(g.x)
                assert view is not None
                address = view.address(g.input_position(block.image, row, source, channel, tap))
                return self._copy(start, pixels * count, lambda at: view.memory.load(address + at))

            def read(pixel: Index, at: Index) -> Lanes:
                column = source + pixel * step
                return k.read(g.x, g.input_position(block.image, row, column, (channel + at) // repeat, tap))

            def write(pixel: Index, at: Index, lanes: Lanes) -> None:
                self.memory.store(start + pixel * pitch + at, self._converted(lanes))

            if repeat == 1 and step <= 2 and pixels != 1 and is_stored_by_plane(k, g, count):
                return Transposer(k, g.x.element, count).copy(pixels, count, read, write)

            def copy_some(first: Index, number: int) -> None:
                for pixel in (first + offset for offset in range(number)):
                    self._copy(start + pixel * pitch, count, partial(read, pixel))

            return k.in_pieces(pixels, _UNROLL if is_one_load and not k.machine.is_microcontroller else 1, copy_some)

        def copy_edge(row: Index, start: Index) -> None:
            with k.loop(columns) as column:
                source, to = first + column * step, start + column * pitch
                self._if_inside(source, g.in_size[1], partial(copy_pixels, row, to, source, 1), partial(pad, to, count))

        def copy_row(row: Index, start: Index) -> None:
            if isinstance(columns, Size):
                before, end = open_edges
                pad(start, before * pitch)
                copy_pixels(row, start + before * pitch, first + before * step, end - before)
                pad(start + end * pitch, (columns - end) * pitch)
            elif first.number is not None and not isinstance(g.in_size[1], Size):
                before = min(columns, max(0, divide_up(-first.constant, step)))
                end = max(before, min(columns, divide_up(g.in_size[1] - first.constant, step)))
                pad(start, before * pitch)
                if end > before:
                    copy_pixels(row, start + before * pitch, first + before * step, end - before)
                pad(start + end * pitch, (columns - end) * pitch)
            else:
                whole, partly = partial(copy_pixels, row, start, first, columns), partial(copy_edge, row, start)
                self._if_inside(first, g.in_size[1] - (columns - 1) * step, whole, partly)

        open_edges = self._edges(first, columns) if isinstance(columns, Size) else (0, 0)
        with k.loop(g.staged(0, block.size[0])) as number:
            row, start = block.top * g.strides[0] + number * self._steps[0] - g.pads[0], base + number * self.strides[0]
            copy, blank = partial(copy_row, row, start), partial(pad, start, columns * pitch)
            self._if_inside(row, g.in_size[0], copy, blank)

    def _edges(self, first: Index, columns: int) -> Pair:
        """Where the input starts and ends among `columns` staged ones from its column `first`, at run time."""
        k, g, step = self.k, self.geometry, self._steps[1]
        if not g.is_padded:
            return 0, columns
        before = k.size_of(k.clamp((step - 1 - first) // step, 0, columns))
        inside = k.clamp((g.in_size[1] + step - 1 - first) // step - before, 0, columns - before)
        return before, before + k.size_of(inside)

    def _is_contiguous(self) -> bool:
        """Whether neighbouring pixels of the patch are neighbours in the input too."""
        g, view = self.geometry, self.k.strided(self.geometry.x)
        if view is None:
            return False
        column, channel = Index.of(Variable(0, g.in_size[1] - 1)), Index.of(Variable(0, self._pitch - 1))
        first, address = (view.address(g.input_position(ZERO, ZERO, *at)) for at in ((ZERO, ZERO), (column, channel)))
        return self._steps[1] == 1 and address - first == column * self._pitch + channel

    def _if_inside(self, index: Index, size: int, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
        if index.lies_in(size) or (names_in(size, index.high) and not self.geometry.is_padded):
            then()
        elif certainly(index.high < 0) or certainly(maximum(index.low, 0) >= size):
            otherwise()
        elif isinstance(size, Size):
            self.k.choose((self.k.from_index(index, UI64) < maximum(size, 0)).value, then, otherwise)
        else:
            self.k.choose((self.k.from_index(index, UI32) < size).value, then, otherwise)

    def _converted(self, x: Lanes) -> Lanes:
        k = self.k
        if x.type == F32 and self.element == BF16:
            return x  # The store rounds it.
        if isinstance(x.type, IntegerType) and isinstance(self.element, FloatType):
            x = k.cast(x, I32)
        return k.cast(x, self.element) + self._offset if self._offset != 0 else k.cast(x, self.element)

    def _pad(self, start: Index, count: int) -> None:
        self._write(start, count, lambda _: self.k.constant(self.geometry.padding + self._offset, self.element))

    def _copy(self, start: Index, count: int, read: Callable[[Index], Lanes]) -> None:
        self._write(start, count, lambda at: self._converted(read(at)))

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
