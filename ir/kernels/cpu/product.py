"""One matmul or convolution inside a kernel: bands of rows, times panels of packed weights."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ir.core.index import ZERO, Index, Position, broadcast_position
from ir.core.kernel import Lanes
from ir.core.operation import Op
from ir.core.types import F32, FloatType
from ir.dialects import nn
from ir.kernels.builder.arithmetic import register_type
from ir.kernels.builder.memory import Strided
from ir.kernels.cpu import costs
from ir.kernels.cpu.band import Band, spread_pitch
from ir.kernels.cpu.gemm import Left, Part, Right, Sink, Step, multiply
from ir.kernels.cpu.geometry import Geometry
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.fusion.draft import Draft
from ir.support.rounding import divide_up
from ir.target.host import Cpu


def is_single_precision(op: Op) -> bool:
    """Whether the op computes in `f32`, on tensors that aren't empty."""
    return all(
        isinstance(value.element, FloatType) and register_type(value.element) == F32 and value.shaped.count
        for value in (*op.operands, op.result)
    )


def channel_axis(op: Op) -> int:
    return len(op.operands[0].shape) - 1 if isinstance(op, nn.MatMul) else 1


def bias_reader(k: HostKernel, op: Op, first: Index) -> Callable[[Index], Lanes] | None:
    """The bias of a column, counting from the channel `first`."""
    bias = op.bias if isinstance(op, nn.Conv) else None
    return (lambda column: k.read(bias, (first + column,))) if bias else None


def result_sink(k: HostKernel, geometry: Geometry, image: Index, first_row: Index, first: Index) -> Sink:
    """Applies the rest of the group and stores the result, for a band from `first_row` and channels from `first`."""

    def position(pixel: Index, channel: Index) -> Position:
        y, x = divmod(pixel, geometry.width)
        return geometry.result_position(image, first_row + y, x, first + channel)

    value = geometry.op.result
    is_far = k.threads > 1  # Another core may hold those lines.
    return Sink(
        lambda pixel, channel, sums: k.finish(value, position(pixel, channel), sums),
        (lambda pixel, channel: k.prefetch_result(value, position(pixel, channel))) if is_far else None,
    )


def direct_strides(geometry: Geometry, lanes: int) -> tuple[int, ...] | None:
    """The input's strides, if the product can read it where it lies instead of from a band."""
    strides = geometry.input_strides
    if strides is None or geometry.is_padded or geometry.op.operands[0].element != F32:
        return None
    return None if isinstance(geometry.op, nn.Conv) and strides[1] != 1 and geometry.channels >= lanes else strides


def tile_for(
    machine: Cpu, geometry: Geometry, band: int, panel_multiple: int = 1, staged: bool = False, vectors: int = 0
) -> costs.Tile:
    """The register tile for one group's share of a band."""
    lanes = costs.lanes_of(machine)
    strides = None if staged else direct_strides(geometry, lanes)
    if strides is None:
        pitch = spread_pitch(geometry.channels * geometry.groups, lanes)
    else:
        pitch = strides[-2 if isinstance(geometry.op, nn.MatMul) else -1]
    pitch *= 4 * geometry.strides[geometry.width > 1]
    contiguous = geometry.width == 1 or (geometry.window == geometry.strides == (1, 1) and not geometry.is_padded)
    run = 0 if contiguous else geometry.width
    rows = band * geometry.width
    return costs.choose_tile(machine, rows, geometry.columns, geometry.depth, pitch, run, panel_multiple, vectors)


def pack_weights(machine: Cpu, draft: Draft, geometry: Geometry, vectors: int, parts: int = 1) -> None:
    """Store constant weights in the order in which the product reads them: by part, panel, tap and channel."""
    op, panel, channels = geometry.op, vectors * costs.lanes_of(machine), geometry.channels // parts
    weights = draft.constant(op.operands[1])
    assert weights is not None
    if isinstance(op, nn.MatMul):
        draft.pack(op, 1, weights, (geometry.depth, geometry.columns), (channels, panel), (0, 2, 1, 3))
    else:
        view = (geometry.groups, geometry.columns, geometry.channels, geometry.depth // geometry.channels)
        draft.pack(op, 1, weights, view, (1, panel, channels, 1), (4, 0, 1, 2, 6, 7, 5, 3))


@dataclass(frozen=True)
class Source:
    """Where a product finds a band of its input."""

    left: Left
    strides: tuple[int, ...]
    """Between rows, columns and channels."""

    @staticmethod
    def of(view: Strided, geometry: Geometry, band: int) -> Source:
        """From a view by row, column and channel that starts at the band's first window."""

        def row_address(row: Index) -> Index:
            y, x = divmod(row, geometry.width)
            return view.address((y * geometry.strides[0], x * geometry.strides[1], ZERO))

        return Source(Left(view.memory, row_address, band * geometry.width), view.strides)

    def starting_at(self, pixel: Index) -> Source:
        return replace(self, left=replace(self.left, first_row=pixel))


class Product:
    """Emits one matmul or convolution, for a band of `band` rows and a panel of columns at a time."""

    def __init__(self, k: HostKernel, geometry: Geometry, band: int, tile: Sequence[int], parts: int = 1) -> None:
        """With packed weights, the channels may be summed in several `parts`, so that each stays in the cache."""
        self.k = k
        self.parts = parts
        self.geometry = geometry
        self.band = band
        self.tile_rows, vectors = tile
        self.panel_width = vectors * k.native_width()
        self._panels_in_group = divide_up(geometry.columns, self.panel_width)
        self.panels = geometry.groups * self._panels_in_group
        self._is_packed = isinstance(geometry.op.operands[1].producer, nn.Unpack)
        self._staged: Band | None = None
        self._sums = k.scratch(self.panels * band * geometry.width * self.panel_width) if parts > 1 else None

    def reserve_input(self) -> None:
        """Call this outside all loops, before `load`."""
        geometry = self.geometry
        if direct_strides(geometry, self.k.native_width()) is None:
            strides, channels = geometry.input_strides, geometry.channels * geometry.groups
            planar = (
                strides is not None and strides[-1] == 1 and channels < self.k.native_width() and geometry.width > 1
            )
            self._staged = Band(self.k, geometry, self.band, channels, planar=planar)

    def load(self, image: Index, first_row: Index) -> Source:
        """The input of the band of the result that starts at `first_row`."""
        geometry, op = self.geometry, self.geometry.op
        if self._staged is not None:
            first_input_row = self._staged.first_row(first_row)
            with self.k.staging():
                self._staged.copy_in(image, first_input_row)
            return Source.of(self._staged.windows(first_row, first_input_row), geometry, self.band)
        view = self.k.strided(op.operands[0])
        assert view is not None

        def row_address(row: Index) -> Index:
            y, x = divmod(row, geometry.width)
            y, x = (first_row + y) * geometry.strides[0], x * geometry.strides[1]
            return view.address(geometry.input_position(image, y, x, ZERO))

        spatial = (*view.strides[2:], 0)[:2] if isinstance(op, nn.Conv) else (0, 0)
        left = Left(view.memory, row_address, self.band * geometry.width)
        return Source(left, (*spatial, view.strides[channel_axis(op)]))

    def for_panel(self, panel: Index, body: Callable[[Index, int], None]) -> None:
        """Call `body(first channel, channels)` in the branch for a whole panel, and in that for a group's last."""
        group, within = divmod(panel, self._panels_in_group)
        columns = self.geometry.columns
        self.k.piece(within, columns, self.panel_width, lambda start, count: body(group * columns + start, count))

    def multiply(
        self,
        source: Source,
        image: Index,
        panel: Index,
        first: Index,
        columns: int,
        sink: Sink,
        part: Index = ZERO,
    ) -> None:
        """Give `sink` the band's values for the `columns` channels from `first`, counting them from 0."""
        k, geometry, op = self.k, self.geometry, self.geometry.op
        right, pitch = self._right(image, part * self.panels + panel, first, columns)
        (taps_down, taps_across), (row_stride, column_stride, channel_stride) = geometry.window, source.strides
        channels = geometry.channels // self.parts
        steps = [
            Step(taps_down, geometry.dilations[0] * row_stride, taps_across * channels * pitch),
            Step(taps_across, geometry.dilations[1] * column_stride, channels * pitch),
            Step(channels, channel_stride, pitch),
        ]
        offset = (panel // self._panels_in_group * geometry.channels + part * channels) * channel_stride
        left = replace(source.left, row_address=lambda row: source.left.row_address(row) + offset)
        waiting = None
        if self._sums:
            sums = Strided(self._sums, panel * left.rows * self.panel_width, (self.panel_width, 1))
            waiting = Part(part, self.parts, sums)
        multiply(
            k,
            left,
            right,
            steps,
            self.tile_rows,
            sink,
            bias_reader(k, op, first),
            waiting,
        )

    def _right(self, image: Index, panel: Index, first: Index, columns: int) -> tuple[Right, int]:
        """The panel, and the distance between its rows."""
        k, geometry, weights = self.k, self.geometry, self.geometry.op.operands[1]
        size = geometry.depth // self.parts * self.panel_width
        if self._is_packed:
            is_small = 8 * size * self.panels * self.parts < costs.private_cache(k.machine)
            ahead = 0 if (is_small and geometry.height > 4 * self.band) or k.machine.is_microcontroller else size
            return Right(k.memory_of(weights), panel * size, columns, ahead=ahead), self.panel_width

        def position(row: Index, column: Index) -> Position:
            batch = geometry.result_position(image, ZERO, ZERO, ZERO)[:-2]
            return broadcast_position((*batch, row, first + column), weights.shape)

        view = k.strided(weights)
        if view is not None and view.strides[-1] == 1 and self.band <= 2 * self.tile_rows:
            return Right(view.memory, view.address(position(ZERO, ZERO)), columns, padded=False), view.strides[-2]
        copy = k.scratch(size)
        with k.loop(geometry.depth) as row:

            def store(start: Index, width: int) -> None:
                with k.lanes(width) as lane:
                    values = k.read(weights, position(row, start + lane))
                with k.lanes(k.native_width()) as lane:
                    copy.store(row * self.panel_width + start + lane, k.widened(values, k.width))

            k.in_pieces(columns, k.native_width(), store)
        return Right(copy, ZERO, columns), self.panel_width

    def finish_panel(self, source: Source, image: Index, first_row: Index, panel: Index, part: Index = ZERO) -> None:
        """Compute one panel of a band, apply the rest of the group, and store the result."""

        def run(first: Index, columns: int) -> None:
            self.multiply(
                source, image, panel, first, columns, result_sink(self.k, self.geometry, image, first_row, first), part
            )

        self.for_panel(panel, run)
