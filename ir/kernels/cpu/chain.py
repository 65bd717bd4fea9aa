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
from dataclasses import dataclass, replace
from functools import partial

from ir.core.index import ZERO, Index
from ir.core.kernel import Lanes
from ir.core.operation import Op
from ir.core.sizes import Dimension, Size, maximum, minimum
from ir.core.types import F32, row_major_strides
from ir.dialects import nn
from ir.kernels.builder.arithmetic import register_type
from ir.kernels.builder.memory import Strided
from ir.kernels.contraction.direct import tile_for
from ir.kernels.contraction.epilogue import Epilogue, only_shrinks
from ir.kernels.contraction.geometry import Geometry, Pair, geometry_of
from ir.kernels.contraction.layer import Layer, can_pack, has_geometry
from ir.kernels.contraction.nest import Block, Panel, Panels, overlapping_start
from ir.kernels.contraction.product import Product, Windows
from ir.kernels.contraction.tile import Sink
from ir.kernels.cpu import costs
from ir.kernels.cpu.band import Band
from ir.kernels.cpu.generator import HostGenerator, is_single_precision
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.cpu.stripes import StripeRules, Stripes
from ir.kernels.cpu.windows import is_channelwise, is_exact_in_floats, pack_window_weights, slide, window_cycles
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.generator import Schedule
from ir.kernels.fusion.grouping import Group
from ir.support.rounding import balanced_piece, divide_up, round_up
from ir.target.host import Cpu

_REPACKING = 3
"""Cycles for each vector of a band that is narrowed to bytes, stored and widened again."""


@dataclass(frozen=True)
class ChainSchedule(Schedule):
    band: int
    """Rows of the window's result."""
    slice: int
    """Channels."""
    before: Pair | None = None
    after: Pair | None = None
    """The register tiles of the two convolutions."""
    keeps_rows: bool = False
    microkernels: tuple[str, str] = ("", "")
    """Of the two convolutions, where their weights chose them."""
    starts_from_bias: bool = True
    """Whether the window's sums do. Otherwise the bias is too large for floats, and is added to them as integers."""
    only_shrinks: bool = False


@dataclass(frozen=True)
class Links:
    before: Layer | None
    window: Geometry
    after: Layer | None

    @staticmethod
    def of(machine: Cpu, anchors: Sequence[Op], dimensions: Sequence[Dimension] | None = None) -> Links:
        """With `dimensions`, at typical sizes."""
        geometries = [geometry_of(op, may_flatten=False) for op in anchors]
        geometries = geometries if dimensions is None else [each.typical(dimensions) for each in geometries]
        middle = next(at for at, each in enumerate(geometries) if each.groups > 1 or isinstance(each.op, nn.Pool))
        before, after = (
            Layer.of(machine, side[0], plain=is_single_precision(side[0].op)) if side else None
            for side in (geometries[:middle], geometries[middle + 1 :])
        )
        return Links(before, geometries[middle], after)

    def fitted_to_weights(self) -> Links:
        before, after = (layer and layer.fitted_to_weights() for layer in (self.before, self.after))
        return Links(before, self.window, after)

    def with_microkernels(self, names: tuple[str, str]) -> Links:
        before = self.before and self.before.with_microkernel(names[0])
        return Links(before, self.window, self.after and self.after.with_microkernel(names[1]))

    @property
    def channels(self) -> int:
        return self.window.groups * self.window.columns


def _dense_conv(group: Group | None, window: Op) -> Geometry | None:
    """The group's anchor, if it is one, and of floats or of integers as the `window` is."""
    op = group.anchors[0] if group else None
    is_dense = isinstance(op, nn.Conv) and op.groups == 1 and has_geometry(op)
    is_dense = is_dense and op is not None and register_type(op.result.element) == register_type(window.result.element)
    return geometry if op and is_dense and can_pack(geometry := geometry_of(op)) else None


def _shared_rows(window: Geometry, band: int) -> int:
    """Rows of the window's input that neighbouring bands both need."""
    return maximum(0, minimum(window.in_size[0], window.span(0, band)) - band * window.strides[0])


def plan_chain(
    machine: Cpu, links: Links, threads: int, like: ChainSchedule | None = None
) -> tuple[float, ChainSchedule]:
    """The fastest schedule, and its cycles. `like` fixes the packing: the vectors of each convolution's panels."""
    vectors = [tile[1] if tile else 0 for tile in ((like.before, like.after) if like else (None, None))]
    cache, lanes, size = costs.private_cache(machine), machine.lanes(F32), F32.byte_size
    before, window, after = links.before, links.window, links.after
    is_integer = not is_single_precision(window.op)

    def estimate(band: int, keeps_rows: bool) -> tuple[float, ChainSchedule]:
        bands, rows = window.images * divide_up(window.height, band), min(window.in_size[0], window.span(0, band))
        shares_slices = after is None and not keeps_rows and bands % threads != 0
        cycles, row_bytes = band * window_cycles(machine, window) + 200, size * window.in_size[1] * links.channels
        if before:
            g = before.geometry
            tile = tile_for(before, (rows, window.in_size[1]), threads if shares_slices else 1, vectors=vectors[0])
            width = tile.vectors * before.microkernel.lanes
            schedule = ChainSchedule(band, width, (tile.rows, tile.vectors), keeps_rows=keeps_rows)
            cycles, resident = cycles + tile.cycles, size * g.span(0, rows) * g.in_size[1] * g.channels
            if is_integer and before.strides_in_place is None:
                # A patch holds the kept rows too, and a few channels are copied to it one by one.
                cycles += resident / size / (1 if g.channels < lanes else lanes)
            if keeps_rows:
                kept = _shared_rows(window, band) * row_bytes
                continuing = 1 - max(window.images, min(bands, 2 * threads - 1)) / bands
                cycles += 3 * kept / (lanes * size) - continuing * tile.cycles * _shared_rows(window, band) / rows
                resident += kept
        else:
            schedule = ChainSchedule(band, min(max(4 * lanes, window.channels), round_up(links.channels, lanes)))
            resident = rows * row_bytes
            cycles += resident / costs.L2_BANDWIDTH + is_integer * _REPACKING * resident / (lanes * size)
        resident += size * (rows * window.in_size[1] * schedule.slice + band * window.width * links.channels)
        if after:
            tile = tile_for(after, (band, window.width), staged=True, vectors=vectors[1])
            schedule, cycles = replace(schedule, after=(tile.rows, tile.vectors)), cycles + tile.cycles
            resident += size * band * window.width * after.geometry.columns
        weights = sum(x.stored.byte_size * x.geometry.depth * x.geometry.columns for x in (before, after) if x)
        if resident + weights > 0.7 * cache or bands <= threads:
            cycles = costs.overlapped(cycles, weights)
        cycles *= costs.crowding(machine, resident)
        tasks = bands * divide_up(links.channels, schedule.slice) if shares_slices else bands
        return cycles * bands * costs.imbalance(tasks, threads), schedule

    return costs.cheapest(
        estimate(band, keeps_rows)
        for band in costs.band_sizes(window.height)
        for keeps_rows in (False, True)[: 1 + bool(before and machine.l2_bytes and _shared_rows(window, band))]
    )


class Chain(HostGenerator[ChainSchedule]):
    name = "chain"
    schedule = ChainSchedule
    takes_named_sizes = True
    anchors = (nn.Conv, nn.MaxPool, nn.AveragePool)

    def accepts(self, op: Op) -> bool:
        if not is_exact_in_floats(op):
            return is_channelwise(op, self.machine)
        return self.machine.has_fma and not geometry_of(op).typical(self.dimensions).scratch_budget(self.machine)

    def lane_axis(self, op: Op) -> int:
        return 1

    def takes_prologue(self, op: Op, operand: int) -> bool:
        return operand == 0 and is_single_precision(op)

    def takes_neighbours(
        self, anchor: Op, before: Group | None, after: Group | None, like: object
    ) -> tuple[bool, bool]:
        def cycles(takes: tuple[bool, bool]) -> float:
            linked, total = [anchor], 0.0
            for group, taken, between in ((before, takes[0], anchor.operands[0]), (after, takes[1], anchor.result)):
                if group and taken:
                    linked.insert(0 if group is before else 2, group.anchors[0])
                elif group:
                    size = self.typical(between.shaped.byte_size)
                    is_close = self.threads == 1 and size < costs.private_cache(self.machine) / 2
                    total += min(rival.cycles(group.anchors[0]) for rival in group.rivals)
                    total += size / (costs.L2_BANDWIDTH if is_close else costs.MEMORY_BANDWIDTH)
            links = Links.of(self.machine, linked, self.dimensions).fitted_to_weights()
            return total + plan_chain(self.machine, links, self.threads)[0]

        before = before if _dense_conv(before, anchor) else None
        after = after if (geometry := _dense_conv(after, anchor)) and geometry.flat else None
        choices = list(itertools.product({False, before is not None}, {False, after is not None}))
        return min([each for each in choices if each == like] or choices, key=cycles)

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> ChainSchedule:
        links = Links.of(self.machine, anchors, self.dimensions)
        links = links.with_microkernels(draft.like.microkernels) if draft.like else links.fitted_to_weights()
        _, schedule = plan_chain(self.machine, links, self.threads_for(draft.group), draft.like)
        starts_from_bias = pack_window_weights(self.machine, draft, links.window)
        for layer, tile in ((links.before, schedule.before), (links.after, schedule.after)):
            if layer and tile:
                layer.pack(draft, tile[1])
        first, last = (layer.asked_microkernel if layer else "" for layer in (links.before, links.after))
        shrinks = all(map(only_shrinks, anchors))
        return replace(schedule, microkernels=(first, last), starts_from_bias=starts_from_bias, only_shrinks=shrinks)

    def stripe_rules(self, anchors: Sequence[Op], schedule: ChainSchedule) -> StripeRules | None:
        return StripeRules() if Links.of(self.machine, anchors).window.height > 1 else None

    def for_stripes(self, anchors: Sequence[Op], schedule: ChainSchedule, stripes: Stripes) -> ChainSchedule:
        band = balanced_piece(stripes.rows, schedule.band)
        return replace(schedule, band=band, keeps_rows=schedule.keeps_rows and band < stripes.rows)

    def emit(self, k: HostKernel, anchors: Sequence[Op], schedule: ChainSchedule) -> None:
        _Emission(k, Links.of(k.machine, anchors).with_microkernels(schedule.microkernels), schedule).run()


class _Emission:
    def __init__(self, k: HostKernel, links: Links, schedule: ChainSchedule) -> None:
        self.k, self.links, self.slice_width, window = k, links, schedule.slice, links.window
        self.band, self.starts_from_bias, shrinks = schedule.band, schedule.starts_from_bias, schedule.only_shrinks
        self.epilogue = Epilogue(k, window, shrinks)
        self.part = window.cut(k.stripe.of) if k.stripe else window
        self.first_image, self.first_row, _ = window.corner_of(k.stripe) if k.stripe else (ZERO,) * 3
        if isinstance(window.height, Size):
            self.band = minimum(balanced_piece(window.height, schedule.band), schedule.band)
        self.input = Band(k, window, self.band, min(self.slice_width, links.channels))
        self.before: Product | None = None
        if links.before and schedule.before:
            self.before = Product(
                k, links.before, (self.input.rows, window.in_size[1]), schedule.before, only_shrinks=shrinks
            )
        self.shared_rows = _shared_rows(window, self.band) if schedule.keeps_rows else 0
        self.kept: Strided | None = None
        if self.shared_rows != 0:
            shape = (divide_up(links.channels, self.slice_width), self.shared_rows, window.in_size[1], self.slice_width)
            self.kept = Strided(k.scratch(math.prod(shape)), ZERO, row_major_strides(shape))
        self.after: Product | None = None
        if links.after and schedule.after:
            pitch, microkernel = links.after.pixel_pitch, links.after.microkernel
            # The last step of a sum may read on, as it may from a patch.
            count = self.band * window.width * pitch + -links.channels % microkernel.depth
            self.output = Strided(k.scratch(count, microkernel.staged), ZERO, (window.width * pitch, pitch, 1))
            given = Windows(self.output.memory, lambda y, x: self.output.address((y, x, ZERO)), self.output.strides)
            self.after = Product(
                k, links.after, (self.band, window.width), schedule.after, only_shrinks=shrinks, given=given
            )

    def run(self) -> None:
        k = self.k
        bands, slices = divide_up(self.part.height, self.band), divide_up(self.links.channels, self.slice_width)
        shares_slices = not (self.after or self.kept)
        with k.tasks(self.part.images * bands, slices if shares_slices else 1) as (task, shared):
            image, number = divmod(task, bands)
            continues = k.clamp(k.follows(task) + k.clamp(number, 0, 1) - 1, 0, 1) if self.kept else ZERO
            self._band(self.first_image + image, number, continues, shared() if shares_slices else k.loop(slices))

    def _top(self, number: Index) -> Index:
        return self.first_row + overlapping_start(self.k, number, self.band, self.part.height)

    def _band(self, image: Index, number: Index, continues: Index, slices: AbstractContextManager[Index]) -> None:
        """`continues` is 1 where this thread has just done the band above, and otherwise 0."""
        k, window = self.k, self.links.window
        result = Block(image, self._top(number), ZERO, (self.band, window.width))
        source = Block(image, self.input.first_row(result.top), ZERO, (self.input.rows, window.in_size[1]))
        if self.before and self.before.patch:
            with k.staging():
                self.before.patch.fill(source)
        with slices as part:
            if self.kept:
                k.if_below(continues, 1, lambda: None, partial(self._move_shared_rows, part, ZERO, restores=True))
            run = partial(self._slice, source, result, continues * (self.shared_rows * window.in_size[1]))
            Panels(1, self.links.channels, self.slice_width).visit(k, part, run)
            if self.kept:
                following = self.input.first_row(self._top(number + 1))
                self._move_shared_rows(part, k.clamp(following - source.top, 0, self.input.rows), restores=False)
        if self.after:
            with k.loop(self.after.panels.count) as panel:
                self.after.panels.visit(k, panel, partial(self.after.multiply, result))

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

    def _slice(self, source: Block, result: Block, first_pixel: Index, channels: Panel) -> None:
        """The convolution before fills the band from `first_pixel` on."""
        k, window, before, first = self.k, self.links.window, self.before, channels.first

        def keep_input(epilogue: Epilogue, pixel: Index, channel: Index, sums: Lanes) -> None:
            y, x = divmod(pixel, window.in_size[1])
            position = epilogue.geometry.result_position(source.image, source.top + y, x, first + channel)
            self.input.interior.store((y, x, channel), k.cast(epilogue.follow(position, sums, window.x), F32))

        def keep_output(y: Index, x: Index, channel: Index, values: Lanes) -> None:
            position = window.result_position(result.image, result.top + y, x, first + channel)
            if self.after is None:
                return self.epilogue.store(position, values)
            layer = self.after.layer
            values = k.cast(self.epilogue.follow(position, values, layer.geometry.x), layer.microkernel.staged)
            return self.output.store((y, x, first + channel), values + layer.offset if layer.offset else values)

        if before:
            sink = Sink(partial(keep_input, before.epilogue), lambda column: before.epilogue.bias(first + column))
            before.multiply(source, channels, sink, first_pixel)
        else:
            self.input.copy_in(source.image, source.top, first, channels.columns)
        view = self.input.windows(result.top, source.top)
        slide(k, window, view, result.top, self.band, first, channels.columns, keep_output, self.starts_from_bias)
