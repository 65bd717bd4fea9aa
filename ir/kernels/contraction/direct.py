"""The generator for matmul and for convolution as it is defined, and its choice of blocks and tiles."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ir.core import metadata
from ir.core.builder import Builder
from ir.core.module import enclosing_module
from ir.core.operation import Op, Value
from ir.core.sizes import possibly
from ir.core.types import I1, FloatType, IntegerType
from ir.dialects import mem, nn, scf
from ir.kernels.contraction.epilogue import only_shrinks
from ir.kernels.contraction.generator import Contraction
from ir.kernels.contraction.geometry import Geometry, Pair, geometry_of, planned_once
from ir.kernels.contraction.layer import Layer
from ir.kernels.contraction.nest import Blocks, block_in, contract, offer_input
from ir.kernels.contraction.patch import block_within
from ir.kernels.contraction.product import Product, is_read_in_place
from ir.kernels.contraction.tile import rectangle
from ir.kernels.cpu import costs
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.cpu.stripes import StripeRules, Stripes
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.generator import Schedule
from ir.support.rounding import divide_up

_TYPICAL_ROWS = 128
_SHORTEST_PART = 256
"""Steps in each part of a sum; with fewer, saving and restoring the sums would show."""
_MOST_PARTS = 64
"""Their subtotals are added to one running total."""


@dataclass(frozen=True)
class DirectSchedule(Schedule):
    block: Pair
    tile: Pair
    """Pixels and vectors."""
    is_packed: bool
    parts: int = 1
    is_frugal: bool = False
    """Whether blocks are cut to a scratch budget. Then none overlap, and tiles are rectangles."""
    only_shrinks: bool = False
    alternates: bool = False
    """Whether the group's last operand counts the steps of a loop, and odd steps take the panels backwards."""
    microkernel: str = ""
    """Its name, where the weights chose it."""


def tile_for(
    layer: Layer, block: Pair, panel_multiple: int = 1, staged: bool = False, vectors: int = 0
) -> costs.RegisterTile:
    """The register tile for one group's share of a block."""
    g, microkernel = layer.geometry, layer.microkernel
    strides = None if staged else layer.strides_in_place
    pitch = layer.pixel_pitch if strides is None else strides[-2 if isinstance(g.op, nn.MatMul) else -1]
    pitch *= microkernel.staged.byte_size * g.strides[g.width > 1]
    run = 0 if 1 in block or (g.window == g.strides == (1, 1) and not g.is_padded) else block[1]
    return costs.choose_tile(microkernel, block[0] * block[1], layer.steps, pitch, run, panel_multiple, vectors)


def _staged_bytes(layer: Layer) -> int:
    """For each pixel of the input."""
    return 0 if layer.strides_in_place else layer.pixel_pitch * layer.microkernel.staged.byte_size


def _plan_frugal(layer: Layer, threads: int, budget: int, vectors: int) -> tuple[float, DirectSchedule]:
    g, microkernel = layer.geometry, layer.microkernel
    pixels, weights = g.images * g.height * g.width, g.depth * g.columns * g.groups
    tile = costs.choose_tile(microkernel, g.height * g.width, layer.steps, vectors=vectors)
    # Every block reads all the weights, so large weights want large blocks.
    budget = max(budget, min(microkernel.cpu.l2_bytes // 4, weights))
    shares_panels = weights > pixels * g.channels and g.columns >= threads * tile.vectors * microkernel.lanes
    least = 1 if shares_panels else threads
    block = block_within(budget, g, rectangle(g.out_size, tile.rows), _staged_bytes(layer), least)
    schedule = DirectSchedule(block, (tile.rows, tile.vectors), layer.is_packed, is_frugal=True)
    return tile.cycles * g.images * g.groups, schedule


@planned_once
def plan_direct(layer: Layer, threads: int, like: DirectSchedule | None) -> tuple[float, DirectSchedule]:
    """The fastest schedule, and its cycles. `like` fixes the packing: a panel's vectors, and the parts."""
    g, microkernel, machine = layer.geometry, layer.microkernel, layer.microkernel.cpu
    vectors = like.tile[1] if like else 0
    if (budget := g.scratch_budget(machine)) and layer.is_packed and not (like and like.parts > 1):
        return _plan_frugal(layer, threads, budget, vectors)
    cache = costs.private_cache(machine)
    column_bytes = layer.stored.byte_size * g.depth
    weight_bytes = column_bytes * g.columns * g.groups
    most_parts = min(_MOST_PARTS, layer.steps // _SHORTEST_PART) if layer.is_packed and g.groups == 1 else 1
    splits = [n for n in range(2, most_parts + 1) if g.channels % (n * microkernel.depth) == 0]
    length = g.width if g.height == 1 else g.height

    def estimates(band: int) -> Iterator[tuple[float, DirectSchedule]]:
        block = (1, band) if g.height == 1 else (band, g.width)
        blocks, pixels = g.images * divide_up(length, band), block[0] * block[1]
        shares_panels = costs.shares_inner_loop(blocks, threads)
        tile = tile_for(layer, block, threads if shares_panels and g.groups == 1 else 1, vectors=vectors)
        waste = costs.overlap_penalty(g.has_residual, length, band)
        waste *= 1 if shares_panels else costs.imbalance(blocks, threads)
        input_pixels = g.span(0, block[0]) * min(g.span(1, block[1]), g.in_size[1])
        input_bytes = microkernel.staged.byte_size * input_pixels * g.channels * g.groups
        output_bytes = microkernel.accumulator.byte_size * pixels * g.columns * g.groups
        panel_bytes = column_bytes * tile.vectors * microkernel.lanes
        for parts in (like.parts,) if like else (1, *splits):
            cycles = tile.cycles * g.groups + (parts - 1) * output_bytes / costs.L2_BANDWIDTH / 2
            if weight_bytes + input_bytes + output_bytes > 0.75 * cache:
                cycles = costs.overlapped(cycles, weight_bytes)
            else:
                cycles += costs.overlapped(cycles, weight_bytes) / blocks - cycles / blocks
            cycles *= costs.crowding(machine, (input_bytes + 2 * panel_bytes) / parts + output_bytes * (parts > 1))
            if layer.strides_in_place is None:
                cycles += input_bytes / costs.L2_BANDWIDTH * costs.repeated_staging(blocks, threads)
            if not layer.is_packed and not is_read_in_place(layer, pixels, tile.rows):
                cycles += 2 * weight_bytes / costs.L2_BANDWIDTH
            # Each panel writes a strip of every row, which is cheap only while the block's rows stay in the cache.
            cycles += 0.1 * output_bytes / costs.MEMORY_BANDWIDTH * min(1, 4 * output_bytes / cache) + 50
            yield cycles * blocks * waste, DirectSchedule(block, (tile.rows, tile.vectors), layer.is_packed, parts)

    return costs.cheapest(choice for band in costs.band_sizes(length) for choice in estimates(band))


def _typical(g: Geometry, batch: int) -> Geometry:
    """The same for every batch size and sequence length: one image, or a matrix of middling height."""
    if not g.flat:
        return replace(g, images=1)
    if isinstance(g.op, nn.MatMul):
        return replace(g, width=_TYPICAL_ROWS, in_size=(1, _TYPICAL_ROWS), input_strides=(g.channels, 1))
    pixels = max(1, g.width // max(1, batch))
    return replace(g, width=pixels, in_size=(1, pixels))


def _step_worth_alternating(layer: Layer, draft: Draft) -> Value | None:
    """The counter of a loop, such as a recurrent layer's, whose steps each read more weights than stay in the cache.

    Read in one order, each is evicted just before it is needed. A step that begins where the last ended finds many.
    """
    g, loop, cache = layer.geometry, draft.group.parent_op, layer.microkernel.cpu.l2_bytes
    if not isinstance(loop, scf.For) or not isinstance(loop.step.type, IntegerType) or not g.flat:
        return None
    is_near_cache = cache / 2 < layer.stored.byte_size * g.depth * g.columns * g.groups <= 8 * cache
    return loop.block.arguments[0] if is_near_cache and possibly(geometry_of(g.op).height <= 1) else None


class Direct(Contraction[DirectSchedule]):
    name = "product"
    schedule = DirectSchedule

    def layer_of(self, op: Op) -> Layer | None:
        layer = super().layer_of(op)
        return layer and layer.fitted_to_weights()

    def fastest(self, layer: Layer, threads: int) -> tuple[float, DirectSchedule]:
        return plan_direct(replace(layer, geometry=layer.geometry.turned()), threads, None)

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> DirectSchedule:
        (op,) = anchors
        layer, schedule = self.choose(op, draft.group)
        layer, module = replace(layer, geometry=layer.geometry.turned()), enclosing_module(draft.group)
        if layer.is_packed and draft.like:
            layer = layer.with_microkernel(draft.like.microkernel)
            _, schedule = plan_direct(layer, self.threads_for(draft.group), draft.like)
        elif layer.is_packed and metadata.read(module, metadata.SHARES_WEIGHTS, bool):
            geometry = _typical(layer.geometry, self.typical(op.result.shape[0]))
            _, typical = plan_direct(replace(layer, geometry=geometry), self.threads, None)
            _, schedule = plan_direct(layer, self.threads_for(draft.group), typical)
        if layer.is_packed:
            layer.pack(draft, schedule.tile[1], schedule.parts)
        if layer.is_packed and self.threads_for(draft.group) == 1 and (step := _step_worth_alternating(layer, draft)):
            draft.add_operand(Builder.before(draft.group)(mem.FromScalar, step))
            schedule = replace(schedule, alternates=True)
        return replace(schedule, only_shrinks=only_shrinks(op), microkernel=layer.asked_microkernel)

    def stripe_rules(self, anchors: Sequence[Op], schedule: DirectSchedule) -> StripeRules | None:
        g = geometry_of(anchors[0]).turned()
        # In a narrower block a window's rows could join into one run, whose subtotals are others.
        may_differ = isinstance(g.x.element, FloatType) and g.height == 1 and g.window[0] > 1
        return StripeRules(tile_pixels=schedule.tile[0]) if schedule.is_packed and not may_differ else None

    def for_stripes(self, anchors: Sequence[Op], schedule: DirectSchedule, stripes: Stripes) -> DirectSchedule:
        layer = Layer.of(self.machine, geometry_of(anchors[0]).turned())
        g, budget = layer.geometry.cut(stripes), layer.geometry.scratch_budget(self.machine)
        if schedule.is_frugal and budget and (g.flat or not isinstance(g.x.element, FloatType)):
            tile = rectangle(g.out_size, schedule.tile[0])
            return replace(schedule, block=block_within(budget, g, tile, _staged_bytes(layer), 1))
        rows, columns = block_in(g.out_size, schedule.block)
        return replace(schedule, block=(rows, columns if layer.geometry.height == 1 else schedule.block[1]))

    def emit(self, k: HostKernel, anchors: Sequence[Op], schedule: DirectSchedule) -> None:
        layer = Layer.of(k.machine, geometry_of(anchors[0]).turned(), schedule.is_packed)
        layer = layer.with_microkernel(schedule.microkernel)
        product = Product(
            k, layer, schedule.block, schedule.tile, schedule.parts, schedule.is_frugal, schedule.only_shrinks
        )
        blocks = Blocks(layer.geometry, schedule.block, not schedule.is_frugal, (1, schedule.tile[0]))
        panels = product.panels
        if schedule.alternates:
            panels = replace(panels, backwards=k.cast(k.read(k.body.arguments[-1], ()) & 1, I1))
        contract(k, blocks, panels, product.patch.fill if product.patch else None, product.multiply)
        if product.patch and layer.geometry.flat:
            offer_input(k, layer.geometry)
