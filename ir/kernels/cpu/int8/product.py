"""Integer convolutions and matrix products: tiles of a patch's pixels, times panels of packed weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from ir.core.dtypes import to_dtype
from ir.core.index import Index
from ir.core.kernel import Lanes
from ir.core.operation import Op, Value
from ir.core.types import I32
from ir.dialects import nn
from ir.kernels.builder.arithmetic import width_of
from ir.kernels.cpu.generator import Choices, HostGenerator
from ir.kernels.cpu.geometry import Geometry, Pair
from ir.kernels.cpu.int8.layer import Finish, Layer, is_integer_layer
from ir.kernels.cpu.int8.multipliers import MULTIPLIERS, Sums, choose_multiplier
from ir.kernels.cpu.int8.patch import Patch, choose_block, count_blocks, for_block, for_tiles
from ir.kernels.cpu.int8.tile import Tile
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.generator import Schedule
from ir.support.rounding import divide_up


def _runs(geometry: Geometry) -> tuple[Pair, int]:
    """A window as rows and columns of runs that are contiguous in a patch, and the length of each."""
    rows, columns = geometry.window
    if geometry.dilations[1] == 1:
        return (rows, 1), columns * geometry.channels
    return (rows, columns), geometry.channels


def _tile_shape(geometry: Geometry, pixels: int) -> Pair:
    """At most `pixels`, and balanced so that no remainder is tiny."""

    def balanced(size: int, most: int) -> int:
        return divide_up(size, divide_up(size, most))

    columns = balanced(geometry.width, pixels)
    return balanced(geometry.height, pixels // columns), columns


class IntegerProduct(HostGenerator[Schedule]):
    name = "integer_product"
    schedule = Choices
    anchors = (nn.MatMul, nn.Conv)

    def accepts(self, op: Op) -> bool:
        return is_integer_layer(op)

    def lane_axis(self, op: Op) -> int:
        return 1 if isinstance(op, nn.Conv) else super().lane_axis(op)

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> Schedule:
        layer, machine = Layer(anchors[0]), self.machine
        g, weights, element = layer.geometry, layer.weights(draft), anchors[0].operands[1].element
        multiplier, pixels = choose_multiplier(machine, element, g.columns), g.images * g.height * g.width
        most, vectors = multiplier.tile(machine, pixels, g.columns)
        tile, panel = _tile_shape(g, most), vectors * multiplier.lanes
        stored = multiplier.stored(element, pixels, fits_cache=4 * weights.size <= machine.l2_bytes)
        # Every block reads all the weights, so large weights want large blocks.
        budget = max(layer.patch_budget(machine), min(machine.l2_bytes // 4, weights.size))
        parts = (
            1
            if weights.size > pixels * g.channels and g.columns >= self.threads_for(draft.group) * panel
            else self.threads_for(draft.group)
        )
        block = choose_block(machine, g, tile, g.channels * multiplier.staged.byte_size, budget, parts)
        runs, length = _runs(g)
        order = (0, 1, 2, 4, 5, 6, *((7, 3) if multiplier.interleaves_channels else (3, 7)))
        view, tiles = (g.groups, g.columns, math.prod(runs), length), (1, panel, 1, multiplier.depth)
        layer.pack_weights(draft, weights.astype(to_dtype(stored)), view, tiles, order)
        layer.fold_zero_point(draft, weights, multiplier.staged)
        return Choices(
            {
                "multiplier": multiplier.name,
                "lanes": multiplier.lanes,
                "vectors": vectors,
                "tile": list(tile),
                "block": list(block),
                "only_shrinks": layer.only_shrinks(draft),
            }
        )

    def emit(self, k: HostKernel, anchors: Sequence[Op], schedule: Schedule) -> None:
        _Product(k, Layer(anchors[0]), schedule).emit()


class _Product:
    def __init__(self, k: HostKernel, layer: Layer, schedule: Schedule) -> None:
        self.k = k
        self.layer = layer
        self.multiplier = multiplier = MULTIPLIERS[schedule["multiplier"]](schedule["lanes"])
        self.panel: int = schedule["vectors"] * multiplier.lanes
        self.tile: Pair = tuple(schedule["tile"])
        self.block: Pair = tuple(schedule["block"])
        self.runs, length = _runs(layer.geometry)
        self.steps = divide_up(length, multiplier.depth)
        # A run's last step may read on into whatever follows, which meets weights of zero.
        self.patch = Patch(k, layer, self.block, layer.geometry.channels, multiplier.staged, -length % multiplier.depth)
        self.weights = k.memory_of(layer.op.operands[1])
        self.finish = Finish(k, layer, schedule["only_shrinks"])

    def emit(self) -> None:
        k, g = self.k, self.layer.geometry
        blocks, panels = count_blocks(g, self.block), divide_up(g.columns, self.panel)
        whole, rest = divmod(g.columns, self.panel)
        with k.tasks(g.images * g.groups * blocks, panels) as (task, each_panel):
            outer, number = divmod(task, blocks)
            image, group = divmod(outer, g.groups)

            def block(y: Index, x: Index, size: Pair) -> None:
                with k.staging():
                    self.patch.fill(image, y, x, size, group * g.channels, g.channels)
                with each_panel() as panel:
                    run = partial(self.multiply_panel, (image, y, x), size, group * panels + panel)
                    first = group * g.columns + panel * self.panel
                    k.if_below(panel, whole, partial(run, first, self.panel), partial(run, first, rest))

            for_block(k, g, self.block, number, block)

    def multiply_panel(self, corner: Sequence[Index], size: Pair, panel: Index, first: Index, columns: int) -> None:
        """`columns` channels from `first`, for each pixel of the block at `corner`."""
        k, lanes, (image, top, left) = self.k, self.multiplier.lanes, corner
        vectors = divide_up(columns, lanes)
        weights = panel * (math.prod(self.runs) * self.steps * self.multiplier.depth * self.panel)
        starts_in_place = (lanes > 1 and columns % lanes == 0) or not k.machine.vector_bytes

        def starts() -> list[Lanes]:
            with k.lanes(lanes) as lane:
                if starts_in_place:
                    return [self.finish.starts.load(first + number * lanes + lane) for number in range(vectors)]
                return [k.constant(0, I32)] * vectors

        def tile(pixels: list[tuple[Index, Index]]) -> None:
            for (y, x), sums in zip(pixels, self.accumulate(pixels, weights, starts()), strict=True):
                done = 0
                for total in self.multiplier.results(k, sums):
                    count = min(width_of(total.value), columns - done)
                    with k.lanes(count) as lane:
                        channel, total = first + done + lane, k.first_lanes(total, count)
                        position = self.layer.result_position(image, top + y, left + x, channel)
                        self.finish.store(
                            position, total if starts_in_place else total + self.finish.starts.load(channel)
                        )
                    done += count

        if k.machine.has("mve") and columns == self.panel:
            with k.lanes(columns) as lane:
                self.finish.prepare(first + lane)
        for_tiles(k, size, self.tile, tile)

    def accumulate(self, pixels: Sequence[tuple[Index, Index]], weights: Index, starts: Sequence[Lanes]) -> Sums:
        k, size = self.k, self.steps * self.multiplier.depth * self.panel
        tile = Tile(k, self.multiplier, self.patch.memory, self.weights, self.panel, len(pixels), len(starts))

        def run(row: Index, column: Index, values: Sequence[Value]) -> Sequence[Value]:
            addresses = [self.patch.address(y, x, (row, column)) for y, x in pixels]
            return tile.add_run(values, addresses, weights + (row * self.runs[1] + column) * size, self.steps)

        def run_row(row: Index, values: Sequence[Value]) -> Sequence[Value]:
            return k.carry(self.runs[1], values, partial(run, row))

        return tile.arranged(k.carry(self.runs[0], tile.start(starts), run_row))
