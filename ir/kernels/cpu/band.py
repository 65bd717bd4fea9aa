"""Bands: a few rows of a window op's input, with its padding around them, in scratch space.

Reading from a band needs no check for the image's edges, and whatever fills it never exists as a whole tensor.
"""

from __future__ import annotations

from functools import partial

from ir.core.index import ZERO, Index
from ir.core.types import F32
from ir.kernels.builder.memory import CACHE_LINE, Strided
from ir.kernels.cpu.geometry import Geometry
from ir.kernels.cpu.kernel import HostKernel
from ir.support.rounding import round_up


def spread_pitch(count: int, lanes: int) -> int:
    """A distance between rows of `count` floats that keeps them aligned, and in different sets of the cache."""
    if count < lanes:
        return count
    pitch = round_up(count, lanes)
    return pitch + CACHE_LINE // 4 if pitch % 256 == 0 else pitch


def band_start(k: HostKernel, band: Index, rows: int, total: int) -> Index:
    """The first of a band's `rows`. A last band that would overhang is moved up, and repeats some."""
    if total % rows:
        k.repeats_work = True
    return k.clamp(band * rows, 0, total - rows)


def overlap_penalty(geometry: Geometry, total: int, rows: int) -> float:
    """A factor on the cost of bands that repeat rows, and so keep the result from overwriting a residual."""
    return 1.15 if geometry.has_residual and total % rows else 1


class Band:
    """Holds what `output_rows` rows of the result need, for `channels` channels."""

    def __init__(
        self,
        k: HostKernel,
        geometry: Geometry,
        output_rows: int,
        channels: int,
        padding: float = 0,
        planar: bool = False,
    ) -> None:
        """Emits the code that writes the padding. `planar` keeps each channel's pixels together."""
        self.k = k
        self.geometry = geometry
        self.channels = channels
        self.planar = planar
        self.rows = min(geometry.in_size[0], geometry.span(0, output_rows))
        (top, left), width = geometry.pads, geometry.in_size[1]
        all_rows, all_columns = top + self.rows + geometry.overhang(0), left + width + geometry.overhang(1)
        pitch = 1 if planar else spread_pitch(channels, k.native_width())
        plane = all_rows * all_columns * pitch
        self._strides = (all_columns * pitch, pitch, plane if planar else 1)
        self._memory = k.scratch(plane * channels if planar else plane)
        first = top * self._strides[0] + left * pitch
        self.interior = Strided(self._memory, Index(first), self._strides)
        """By row of the band, column and channel."""
        if geometry.is_padded:
            with k.setting_up(), k.loop(channels if planar else 1) as channel:
                start = channel * plane
                self._pad(start, first, padding)
                with k.loop(self.rows - 1) as row:
                    gap = (all_columns - width) * pitch
                    self._pad(start + row * self._strides[0] + first + width * pitch, gap, padding)
                end = first + (self.rows - 1) * self._strides[0] + width * pitch
                self._pad(start + end, plane - end, padding)

    def _pad(self, start: Index, count: int, padding: float) -> None:
        def store(offset: Index, width: int) -> None:
            with self.k.lanes(width) as lane:
                self._memory.store(start + offset + lane, self.k.constant(padding, F32))

        self.k.in_pieces(count, self.k.native_width(), store)

    def first_row(self, output_row: Index) -> Index:
        """The row of the image that the band starts at, to serve the result from `output_row` on."""
        geometry = self.geometry
        return self.k.clamp(output_row * geometry.strides[0] - geometry.pads[0], 0, geometry.in_size[0] - self.rows)

    def windows(self, output_row: Index, first_row: Index) -> Strided:
        """The band by row, column and channel, counted from the corner of the first window of `output_row`."""
        offset = (output_row * self.geometry.strides[0] - first_row) * self._strides[0]
        return Strided(self._memory, offset, self._strides)

    def copy_in(self, image: Index, first_row: Index, first_channel: Index = ZERO, channels: int | None = None) -> None:
        """Fill the band from the op's input, computing whatever was fused before it."""
        k, geometry = self.k, self.geometry
        counts = (geometry.in_size[1], channels or self.channels)
        outer_count, inner_count = counts[::-1] if self.planar else counts

        def copy(row: Index, outer: Index, start: Index, width: int) -> None:
            with k.lanes(width) as lane:
                x, channel = (start + lane, outer) if self.planar else (outer, start + lane)
                position = geometry.input_position(image, first_row + row, x, first_channel + channel)
                self.interior.store((row, x, channel), k.read(geometry.op.operands[0], position))

        with k.loop(self.rows) as row, k.loop(outer_count) as outer:
            k.in_pieces(inner_count, k.native_width(), partial(copy, row, outer))
