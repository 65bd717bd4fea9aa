"""Bands: a few rows of a window op's input, with its padding around them, in scratch space.

Unlike a patch, a band holds only rows of the image, between padding that is written once. So a convolution can write
its result straight into one, and that tensor never exists as a whole.
"""

from __future__ import annotations

from functools import partial

from ir.core.index import ZERO, Index
from ir.core.kernel import Lanes
from ir.core.sizes import minimum
from ir.core.types import F32
from ir.kernels.builder.memory import Strided
from ir.kernels.contraction.geometry import Geometry
from ir.kernels.contraction.patch import is_stored_by_plane, spread_pitch, stored_input
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.cpu.transposing import Transposer

_AHEAD = 4
"""In cache lines."""


class Band:
    """Holds what `output_rows` rows of the result need, for `channels` channels."""

    def __init__(self, k: HostKernel, geometry: Geometry, output_rows: int, channels: int) -> None:
        """Emits the code that writes the padding."""
        self.k = k
        self.geometry = geometry
        self.channels = channels
        self.rows = minimum(geometry.in_size[0], geometry.span(0, output_rows))
        (top, left), width = geometry.pads, geometry.in_size[1]
        all_rows, all_columns = top + self.rows + geometry.overhang(0), left + width + geometry.overhang(1)
        pitch = spread_pitch(channels, k.machine, F32)
        self._strides = (all_columns * pitch, pitch, 1)
        self._memory = k.scratch(all_rows * self._strides[0])
        first = top * self._strides[0] + left * pitch
        self.interior = Strided(self._memory, Index(first), self._strides)
        """By row of the band, column and channel."""
        if geometry.is_padded:
            with k.setting_up():
                self._pad(ZERO, first)
                with k.loop(self.rows - 1) as row:
                    self._pad(row * self._strides[0] + first + width * pitch, (all_columns - width) * pitch)
                end = first + (self.rows - 1) * self._strides[0] + width * pitch
                self._pad(Index(end), all_rows * self._strides[0] - end)

    def _pad(self, start: Index, count: int) -> None:
        def store(offset: Index, width: int) -> None:
            with self.k.lanes(width) as lane:
                self._memory.store(start + offset + lane, self.k.constant(self.geometry.padding, F32))

        self.k.in_pieces(count, self.k.native_width(), store)

    def first_row(self, output_row: Index) -> Index:
        """The row of the image that the band starts at, to serve the result from `output_row` on."""
        geometry = self.geometry
        return self.k.clamp(output_row * geometry.strides[0] - geometry.pads[0], 0, geometry.in_size[0] - self.rows)

    def windows(self, output_row: Index, first_row: Index) -> Strided:
        """The band by row, column and channel, counted from the corner of the first window of `output_row`."""
        offset = (output_row * self.geometry.strides[0] - first_row) * self._strides[0]
        return Strided(self._memory, offset, self._strides)

    def copy_in(self, image: Index, first_row: Index, first_channel: Index, channels: int) -> None:
        """Fill the band from the op's input, computing whatever was fused before it."""
        k, geometry = self.k, self.geometry

        def read(row: Index, x: Index, channel: Index) -> Lanes:
            position = geometry.input_position(image, first_row + row, x, first_channel + channel)
            return k.cast(k.read(geometry.x, position), F32)

        def copy(row: Index, x: Index, start: Index, width: int) -> None:
            with k.lanes(width) as lane:
                self.interior.store((row, x, start + lane), read(row, x, start + lane))

        def read_ahead(row: Index, x: Index, channel: Index) -> Lanes:
            """The planes are too many streams for the CPU to follow."""
            view = stored_input(k, geometry)
            assert view is not None
            address = view.address(geometry.input_position(image, first_row + row, x, first_channel + channel))
            view.memory.prefetch((address.substitute(k.lane, 0) if k.lane else address) + _AHEAD * view.memory.line)
            return read(row, x, channel)

        width = geometry.in_size[1]
        with k.loop(self.rows) as row:
            if is_stored_by_plane(k, geometry, channels):
                Transposer(k, F32, channels).copy(
                    width,
                    channels,
                    partial(read_ahead, row),
                    lambda x, at, lanes: self.interior.store((row, x, at), lanes),
                )
            else:
                with k.loop(width) as x:
                    k.in_pieces(channels, k.native_width(), partial(copy, row, x))
