"""A block times a panel, by the definition of a matmul or a convolution. The input is read in place or from a patch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ir.core.index import ZERO, Index, Position, broadcast_position, flatten, unflatten
from ir.core.kernel import Lanes
from ir.core.sizes import Size, certainly
from ir.dialects import nn
from ir.kernels.builder.memory import Memory, Strided
from ir.kernels.contraction.epilogue import Epilogue
from ir.kernels.contraction.excess import Excess
from ir.kernels.contraction.geometry import Geometry, Pair
from ir.kernels.contraction.layer import Layer, is_plain
from ir.kernels.contraction.nest import Block, Panel, Panels
from ir.kernels.contraction.patch import Patch
from ir.kernels.contraction.tile import Left, Part, Right, Sink, Step, TiledProduct
from ir.kernels.contraction.weights import column_order
from ir.kernels.cpu import costs
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.cpu.transposing import WIDE, Read, Transposer, can_transpose
from ir.support.rounding import divide_up

_STEPS_PER_DIVISION = 200
_LONG_LINE = 128
"""In a line of this many pixels, one partial tile costs little."""


@dataclass(frozen=True)
class Windows:
    """Where a product finds the input of a block."""

    memory: Memory
    corner: Callable[[Index, Index], Index]
    """The address of the window of the block's pixel at a row and a column."""
    strides: Sequence[int]
    """Between the input's rows, columns and channels."""


def is_read_in_place(layer: Layer, rows: int, tile_rows: int) -> bool:
    """Whether weights that are computed at run time are used too little to be worth packing, and need not be."""
    return not layer.geometry.has_weights_by_column and is_plain(layer.microkernel) and certainly(rows <= 2 * tile_rows)


def avoids_division(k: HostKernel, geometry: Geometry, block: Block, steps: int) -> bool:
    """Whether tiles should keep to lines of pixels, since finding a pixel's line takes a real division otherwise."""
    is_open = isinstance(block.size[1], Size) and block.size[0] != 1
    return is_open and (certainly(steps < _STEPS_PER_DIVISION) or k.typical(geometry.width) >= _LONG_LINE)


class Product:
    def __init__(
        self,
        k: HostKernel,
        layer: Layer,
        block: Pair,
        tile: Pair,
        parts: int = 1,
        in_rectangles: bool = False,
        only_shrinks: bool = False,
        given: Windows | None = None,
    ) -> None:
        """Make it outside all loops. `tile` has rows and vectors. An input that is `given` needs no staging."""
        g, microkernel = layer.geometry, layer.microkernel
        self.k, self.layer, self._given = k, layer, given
        self._tile_rows, self._in_rectangles, self._most_pixels = tile[0], in_rectangles, block[0] * block[1]
        self.panels = Panels(g.groups, g.columns, tile[1] * microkernel.lanes, parts)
        self.epilogue = Epilogue(k, g, only_shrinks)
        self._panel_size = layer.steps // parts * microkernel.depth * self.panels.width
        waiting = self.panels.count * self._most_pixels * self.panels.width
        self._sums = k.scratch(waiting, microkernel.accumulator) if parts > 1 else None
        self.patch = None if given else self._new_patch(block)

    def _new_patch(self, block: Pair) -> Patch | None:
        layer, g, microkernel = self.layer, self.layer.geometry, self.layer.microkernel
        if layer.strides_in_place is not None:
            return None
        channels = g.channels * g.groups
        is_across = isinstance(g.op, nn.Conv) and g.input_strides and g.input_strides[-1] == 1 and g.width != 1
        planar = is_across and microkernel.depth == 1 and certainly(channels // g.plane_taps < microkernel.lanes)
        # A run's last step may read on into whatever follows, which meets weights of zero.
        slack = -layer.runs[1] % microkernel.depth
        pitch = None if planar else layer.pixel_pitch
        return Patch(self.k, g, block, channels, microkernel.staged, pitch, layer.offset, slack)

    def _windows(self, block: Block) -> Windows:
        if self._given:
            return self._given
        if self.patch:
            return Windows(self.patch.memory, self.patch.address, self.patch.strides)
        g, view = self.layer.geometry, self.k.strided(self.layer.geometry.x)
        assert view is not None

        def corner(y: Index, x: Index) -> Index:
            row, column = (block.top + y) * g.strides[0], (block.left + x) * g.strides[1]
            return view.address(g.input_position(block.image, row, column, ZERO))

        spatial = (*view.strides[2:], 0)[:2] if isinstance(g.op, nn.Conv) else (0, 0)
        return Windows(
            view.memory, corner, (*(spatial[::-1] if g.is_turned else spatial), view.strides[g.channel_axis])
        )

    def multiply(self, block: Block, panel: Panel, sink: Sink | None = None, first_pixel: Index = ZERO) -> None:
        """Give `sink`, or else the epilogue, the panel's sums for the block's pixels from about `first_pixel` on."""
        k, g, microkernel, panels = self.k, self.layer.geometry, self.layer.microkernel, self.panels
        windows, pixels = self._windows(block), block.size[0] * block.size[1]
        right, pitch = self._packed(block, panel) if self.layer.is_packed else self._computed(block, panel)
        (down, across), length = self.layer.runs
        run, (row_stride, column_stride, channel_stride) = (
            divide_up(length // panels.parts, microkernel.depth),
            windows.strides,
        )
        steps = [
            Step(down, g.dilations[0] * row_stride, across * run * pitch),
            Step(across, g.dilations[1] * column_stride, run * pitch),
            Step(run, microkernel.depth * channel_stride, pitch),
        ]
        offset = (panel.number // panels.in_group * g.channels + panel.part * (length // panels.parts)) * channel_stride
        line = block.size[1] if self._in_rectangles or avoids_division(k, g, block, self.layer.steps) else 0
        left = Left(windows.memory, lambda at: windows.corner(*block.place(at)) + offset, pixels, line, first_pixel)
        if self.layer.is_packed and g.flat and (not isinstance(g.op, nn.Conv) or len(g.op.window) == 1):
            left = replace(left, single_rows=1)  # A dense layer has one row in each step of a decoder.
        part = None
        if self._sums:
            sums = Strided(self._sums, panel.number * self._most_pixels * panels.width, (panels.width, 1))
            part = Part(panel.part, panels.parts, sums)
        if microkernel.lanes < microkernel.result_lanes == panel.columns:
            # The sums leave the vector registers free.
            with k.lanes(panel.columns) as lane:
                self.epilogue.prepare(panel.first + lane)
        sink = sink or self.epilogue.sink(block, panel.first)
        self._emit(block, TiledProduct(k, microkernel, left, right, steps, self._tile_rows, sink, part))

    def _emit(self, block: Block, product: TiledProduct) -> None:
        product.emit()

    def _packed(self, block: Block, panel: Panel) -> tuple[Right, int]:
        """The panel, and the distance between its steps."""
        k, g, panels, size = self.k, self.layer.geometry, self.panels, self._panel_size
        excess = Excess.behind(k, g.op.operands[1]) if self.layer.microkernel.saturates else None
        memory = excess.safe if excess else k.memory_of(g.op.operands[1])
        is_small = 2 * memory.element.byte_size * size * panels.count * panels.parts < costs.private_cache(k.machine)
        # Small weights stay in the cache from block to block. For one row, the CPU's own prefetch keeps up.
        pixels = g.height * g.width
        stays_close = is_small and (pixels == 1 or k.typical(pixels) > 4 * k.typical(self._most_pixels))
        number, ahead = panel.part * panels.count + panel.number, 0 if stays_close or self._in_rectangles else size
        right = Right(memory, number * size, panel.columns, ahead=ahead, excess=excess, number=number)
        return right, panels.width * self.layer.microkernel.depth

    def _computed(self, block: Block, panel: Panel) -> tuple[Right, int]:
        k, g, microkernel = self.k, self.layer.geometry, self.layer.microkernel
        weights, lanes, depth = g.op.operands[1], microkernel.lanes, microkernel.depth

        def position(row: Index, column: Index) -> Position:
            if isinstance(g.op, nn.Conv):
                return (panel.first + column, *unflatten(row, weights.shape[1:]))
            batch = g.result_position(block.image, ZERO, ZERO, ZERO)[:-2]
            return broadcast_position((*batch, row, panel.first + column), weights.shape)

        view = k.strided(weights)
        if view and view.strides[-1] == 1 and is_read_in_place(self.layer, self._most_pixels, self._tile_rows):
            address = view.address(position(ZERO, ZERO))
            return Right(view.memory, address, panel.columns, padded=False), view.strides[-2]
        copy, zero = k.scratch(self._panel_size, self.layer.stored), k.constant(0, self.layer.stored)
        suits_transposing = depth == 1 and k.typical(g.depth) >= WIDE and can_transpose(k.machine)
        if isinstance(g.op, nn.Conv) or (g.has_weights_by_column and suits_transposing):
            self._pack_transposed(copy, panel.columns, lambda *at: k.cast(k.read(weights, position(*at)), zero.type))
            return Right(copy, ZERO, panel.columns, padded=False), self.panels.width

        def pack(first_row: Index, rows: int, start: Index, width: int) -> None:
            with k.lanes(width) as lane:
                given = [k.read(weights, position(first_row + row, start + lane)) for row in range(rows)]
            vectors = [k.widened(k.cast(x, zero.type), lanes) for x in given + [zero] * (depth - rows)]
            with k.lanes(lanes * depth) as lane:
                copy.store(first_row * self.panels.width + start * depth + lane, _interleaved(k, vectors, lanes))

        k.in_pieces(g.depth, depth, lambda row, rows: k.in_pieces(panel.columns, lanes, partial(pack, row, rows)))
        return Right(copy, ZERO, panel.columns), self.panels.width * depth

    def _pack_transposed(self, copy: Memory, columns: int, read: Read) -> None:
        """Where each column's weights lie together, as a convolution's do."""
        k, op = self.k, self.layer.geometry.op

        def write(row: Index, column: Index, values: Lanes) -> None:
            if isinstance(op, nn.Conv):
                shape, order = op.weights.shape, column_order(op)[1:]
                place = (ZERO, *unflatten(row, shape[1:]))
                row = flatten(tuple(place[axis] for axis in order), [shape[axis] for axis in order])
            copy.store(row * self.panels.width + column, values)

        Transposer(k, copy.element, columns).copy(self.layer.geometry.depth, columns, read, write)


def _interleaved(k: HostKernel, vectors: Sequence[Lanes], lanes: int) -> Lanes:
    """The first lane of each, then the second of each, and so on. Their number is a power of two."""
    if len(vectors) == 1:
        return vectors[0]
    even, odd, width = (
        _interleaved(k, vectors[::2], lanes),
        _interleaved(k, vectors[1::2], lanes),
        lanes * len(vectors) // 2,
    )
    return k.shuffle(even, odd, [pick for lane in range(width) for pick in (lane, width + lane)])
