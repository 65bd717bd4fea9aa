"""A depthwise convolution or a pool, alone or with the convolutions before and after it, a band at a time.

The convolution before it fills a band for one slice of the channels, and the pointwise one after it reads a band of
all of them. So the tensors in between, usually the largest of a network, never exist. The rows that neighbouring bands
share are kept from one to the next, where that is cheaper than computing them twice.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

from ir.core.index import ZERO, Index
from ir.core.kernel import Lanes
from ir.core.operation import Op
from ir.core.types import row_major_strides
from ir.dialects import nn
from ir.kernels.builder.memory import Strided
from ir.kernels.cpu import costs
from ir.kernels.cpu.band import Band, band_start, spread_pitch
from ir.kernels.cpu.gemm import Sink
from ir.kernels.cpu.generator import Choices, HostGenerator
from ir.kernels.cpu.geometry import Geometry, geometry_of
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.cpu.product import Product, Source, is_single_precision, pack_weights, tile_for
from ir.kernels.cpu.windows import is_channelwise, pack_window_weights, padding_of, slide, window_cycles
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.generator import Schedule
from ir.kernels.fusion.grouping import Group
from ir.support.rounding import divide_up, round_up
from ir.target.host import Cpu


@dataclass(frozen=True)
class Links:
    before: Geometry | None
    window: Geometry
    after: Geometry | None

    @staticmethod
    def of(anchors: Sequence[Op]) -> Links:
        geometries = [geometry_of(op, may_flatten=False) for op in anchors]
        middle = next(
            at for at, geometry in enumerate(geometries) if geometry.groups > 1 or isinstance(geometry.op, nn.Pool)
        )
        return Links(geometries[0] if middle else None, geometries[middle], next(iter(geometries[middle + 1 :]), None))

    @property
    def channels(self) -> int:
        return self.window.groups * self.window.columns


def _dense_conv(group: Group | None) -> Geometry | None:
    op = group.anchors[0] if group else None
    is_dense = isinstance(op, nn.Conv) and op.groups == 1 and len(op.window) <= 2 and op.weights.constant is not None
    return geometry_of(op) if op and is_dense and is_single_precision(op) else None


def _shared_rows(window: Geometry, band: int) -> int:
    """Rows of the window's input that neighbouring bands both need."""
    return max(0, min(window.in_size[0], window.span(0, band)) - band * window.strides[0])


def plan_chain(machine: Cpu, links: Links, threads: int) -> tuple[float, Schedule]:
    """The fastest schedule, and its cycles."""
    cache, lanes = costs.private_cache(machine), costs.lanes_of(machine)
    before, window, after = links.before, links.window, links.after

    def estimate(band: int, keeps_rows: bool) -> tuple[float, Schedule]:
        bands, rows = window.images * divide_up(window.height, band), min(window.in_size[0], window.span(0, band))
        shares_slices = after is None and not keeps_rows and bands % threads != 0
        schedule: Schedule = {"band": band}
        cycles, weights = band * window_cycles(machine, window) + 200, 0
        if before:
            tile = tile_for(machine, before, rows, threads if shares_slices else 1)
            schedule["before"], width = [tile.rows, tile.vectors], tile.vectors * lanes
            cycles, weights = cycles + tile.cycles, 4 * before.depth * before.columns
            resident = 4 * before.span(0, rows) * before.in_size[1] * before.channels
            if keeps_rows:
                schedule["keeps_rows"] = True
                kept = 4 * _shared_rows(window, band) * window.in_size[1] * links.channels
                continuing = 1 - max(window.images, min(bands, 2 * threads - 1)) / bands
                cycles += 3 * kept / machine.vector_bytes - continuing * tile.cycles * _shared_rows(window, band) / rows
                resident += kept
        else:
            schedule["slice"] = width = min(max(4 * lanes, window.channels), round_up(links.channels, lanes))
            resident = 4 * rows * window.in_size[1] * links.channels
            cycles += resident / costs.L2_BANDWIDTH
        resident += 4 * rows * window.in_size[1] * width + 4 * band * window.width * links.channels
        if after:
            tile = tile_for(machine, after, band, staged=True)
            schedule["after"] = [tile.rows, tile.vectors]
            cycles, weights = cycles + tile.cycles, weights + 4 * after.depth * after.columns
            resident += 4 * band * after.width * after.columns
        if resident + weights > 0.7 * cache or bands <= threads:
            cycles = costs.overlapped(cycles, weights)
        cycles *= costs.crowding(machine, resident)
        tasks = bands * divide_up(links.channels, width) if shares_slices else bands
        return cycles * bands * costs.imbalance(tasks, threads), schedule

    return costs.cheapest(
        estimate(band, keeps_rows)
        for band in costs.band_sizes(window.height)
        for keeps_rows in (False, True)[: 1 + bool(before and machine.l2_bytes and _shared_rows(window, band))]
    )


class Chain(HostGenerator[Schedule]):
    name = "chain"
    schedule = Choices
    anchors = (nn.Conv, nn.MaxPool, nn.AveragePool)

    def accepts(self, op: Op) -> bool:
        return is_channelwise(op, self.machine)

    def lane_axis(self, op: Op) -> int:
        return 1

    def takes_prologue(self, op: Op, operand: int) -> bool:
        return operand == 0

    def takes_neighbours(self, anchor: Op, before: Group | None, after: Group | None) -> tuple[bool, bool]:
        def cycles(takes: tuple[bool, bool]) -> float:
            linked, total = [anchor], 0.0
            for group, taken, between in ((before, takes[0], anchor.operands[0]), (after, takes[1], anchor.result)):
                if group and taken:
                    linked.insert(0 if group is before else 2, group.anchors[0])
                elif group:
                    size = between.shaped.byte_size
                    is_close = self.threads == 1 and size < costs.private_cache(self.machine) / 2
                    total += min(rival.cycles(group.anchors[0]) for rival in group.rivals)
                    total += size / (costs.L2_BANDWIDTH if is_close else costs.MEMORY_BANDWIDTH)
            return total + plan_chain(self.machine, Links.of(linked), self.threads)[0]

        before = before if _dense_conv(before) else None
        after = after if (geometry := _dense_conv(after)) and geometry.flat else None
        return min(itertools.product({False, before is not None}, {False, after is not None}), key=cycles)

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> Schedule:
        links = Links.of(anchors)
        _, schedule = plan_chain(self.machine, links, self.threads_for(draft.group))
        pack_window_weights(self.machine, draft, links.window)
        for key, geometry in (("before", links.before), ("after", links.after)):
            if geometry:
                pack_weights(self.machine, draft, geometry, schedule[key][1])
        return Choices(schedule)

    def emit(self, k: HostKernel, anchors: Sequence[Op], schedule: Schedule) -> None:
        _Emission(k, Links.of(anchors), schedule).run()


class _Emission:
    def __init__(self, k: HostKernel, links: Links, schedule: Schedule) -> None:
        self.k, self.links, self.band = k, links, schedule["band"]
        window = links.window
        self.slice_width = schedule["before"][1] * k.native_width() if links.before else schedule["slice"]
        self.input = Band(k, window, self.band, min(self.slice_width, links.channels), padding_of(window.op))
        self.before = links.before and Product(k, links.before, self.input.rows, schedule["before"])
        self.after = links.after and Product(k, links.after, self.band, schedule["after"])
        if self.before:
            self.before.reserve_input()
        self.shared_rows = _shared_rows(window, self.band) if schedule.get("keeps_rows") else 0
        self.kept: Strided | None = None
        if self.shared_rows:
            shape = (divide_up(links.channels, self.slice_width), self.shared_rows, window.in_size[1], self.slice_width)
            self.kept = Strided(k.scratch(math.prod(shape)), ZERO, row_major_strides(shape))
        if self.after:
            pitch = spread_pitch(links.channels, k.native_width())
            self.output = Strided(k.scratch(self.band * window.width * pitch), ZERO, (window.width * pitch, pitch, 1))

    def run(self) -> None:
        k, window = self.k, self.links.window
        bands, slices = divide_up(window.height, self.band), divide_up(self.links.channels, self.slice_width)
        shares_slices = not (self.after or self.kept)
        with k.tasks(window.images * bands, slices if shares_slices else 1) as (task, shared):
            image, number = divmod(task, bands)
            continues = k.clamp(k.follows(task) + k.clamp(number, 0, 1) - 1, 0, 1) if self.kept else ZERO
            self._band(image, number, continues, shared() if shares_slices else k.loop(slices))

    def _band(self, image: Index, number: Index, continues: Index, slices: AbstractContextManager[Index]) -> None:
        """`continues` is 1 where this thread has just done the band above, and otherwise 0."""
        k, window = self.k, self.links.window
        first_row = band_start(k, number, self.band, window.height)
        first_input_row = self.input.first_row(first_row)
        source = self.before.load(image, first_input_row) if self.before else None
        if source:
            source = source.starting_at(continues * (self.shared_rows * window.in_size[1]))
        with slices as part:
            if self.kept:
                k.if_below(continues, 1, lambda: None, partial(self._move_shared_rows, part, ZERO, restores=True))
            run = partial(self._slice, source, image, first_row, first_input_row, part)
            k.piece(part, self.links.channels, self.slice_width, run)
            if self.kept:
                following = self.input.first_row(band_start(k, number + 1, self.band, window.height))
                self._move_shared_rows(part, k.clamp(following - first_input_row, 0, self.input.rows), restores=False)
        if self.after:
            with k.loop(self.after.panels) as panel:
                self.after.finish_panel(Source.of(self.output, self.after.geometry, self.band), image, first_row, panel)

    def _move_shared_rows(self, part: Index, first_row: Index, restores: bool) -> None:
        """Put aside the rows of a slice that the next band begins with, or bring them back."""
        k, kept, band = self.k, self.kept, self.input.interior
        assert kept

        width = self.links.window.in_size[1]
        with k.loop(self.shared_rows) as y, k.loop(width) as x, k.lanes(self.input.channels) as channel:
            if restores:
                band.store((first_row + y, x, channel), kept.load((part, y, x, channel)))
            else:
                kept.store((part, y, x, channel), band.load((first_row + y, x, channel)))

    def _slice(
        self,
        source: Source | None,
        image: Index,
        first_row: Index,
        first_input_row: Index,
        part: Index,
        first: Index,
        channels: int,
    ) -> None:
        k, window = self.k, self.links.window

        def keep_input(pixel: Index, channel: Index, sums: Lanes) -> None:
            assert self.before
            y, x = divmod(pixel, window.in_size[1])
            position = self.before.geometry.result_position(image, first_input_row + y, x, first + channel)
            values = k.follow(self.before.geometry.op.result, sums, window.op.operands[0], position)
            self.input.interior.store((y, x, channel), values)

        def keep_output(y: Index, x: Index, channel: Index, values: Lanes) -> None:
            position = window.result_position(image, first_row + y, x, first + channel)
            if self.after:
                values = k.follow(window.op.result, values, self.after.geometry.op.operands[0], position)
                self.output.store((y, x, first + channel), values)
            else:
                k.finish(window.op.result, position, values)

        if self.before and source:
            self.before.multiply(source, image, part, first, channels, Sink(keep_input))
        else:
            self.input.copy_in(image, first_input_row, first, channels)
        view = self.input.windows(first_row, first_input_row)
        slide(k, window, view, first_row, self.band, first, channels, keep_output)
