"""The generator for matmul and for convolution as it is defined."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ir.core import metadata
from ir.core.module import enclosing_module
from ir.core.operation import Op
from ir.dialects import nn
from ir.kernels.cpu import costs
from ir.kernels.cpu.band import band_start, overlap_penalty
from ir.kernels.cpu.generator import Choices, HostGenerator
from ir.kernels.cpu.geometry import Geometry, geometry_of, planned_once
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.cpu.product import Product, direct_strides, is_single_precision, pack_weights, tile_for
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.generator import Schedule
from ir.support.rounding import divide_up
from ir.target.host import Cpu

_TYPICAL_ROWS = 128
_SHORTEST_PART = 256
"""Products in each part of a sum; with fewer, saving and restoring the sums would show."""


@planned_once
def plan_direct(
    machine: Cpu, geometry: Geometry, threads: int, packed: bool, like: tuple[int, int] | None
) -> tuple[float, Schedule]:
    """The fastest schedule, and its cycles. `like` fixes the packing: a panel's vectors, and the parts."""
    cache, lanes = costs.private_cache(machine), costs.lanes_of(machine)
    weight_bytes = 4 * geometry.depth * geometry.columns * geometry.groups
    is_staged = direct_strides(geometry, lanes) is None
    may_split = packed and geometry.groups == 1 and not machine.is_microcontroller
    splits = [n for n in range(2, geometry.depth // _SHORTEST_PART + 1) if may_split and geometry.channels % n == 0]

    def estimates(band: int) -> Iterator[tuple[float, Schedule]]:
        bands = geometry.images * divide_up(geometry.height, band)
        shares_panels = costs.shares_inner_loop(bands, threads)
        sharers = threads if shares_panels and geometry.groups == 1 else 1
        tile = tile_for(machine, geometry, band, sharers, vectors=like[0] if like else 0)
        waste = overlap_penalty(geometry, geometry.height, band) * (
            1 if shares_panels else costs.imbalance(bands, threads)
        )
        input_bytes = 4 * geometry.span(0, band) * geometry.in_size[1] * geometry.channels * geometry.groups
        output_bytes = 4 * band * geometry.width * geometry.columns * geometry.groups
        panel_bytes = 4 * geometry.depth * tile.vectors * lanes
        for parts in like[1:] if like else (1, *splits):
            cycles = tile.cycles * geometry.groups + (parts - 1) * output_bytes / costs.L2_BANDWIDTH / 2
            if weight_bytes + input_bytes + output_bytes > 0.75 * cache:
                cycles = costs.overlapped(cycles, weight_bytes)
            else:
                cycles += costs.overlapped(cycles, weight_bytes) / bands - cycles / bands
            resident = (input_bytes + 2 * panel_bytes) / parts + output_bytes * (parts > 1)
            cycles *= costs.crowding(machine, resident)
            if is_staged:
                cycles += input_bytes / costs.L2_BANDWIDTH * costs.repeated_staging(bands, threads)
            # Each panel writes a strip of every row, which is cheap only while the band's rows stay in the cache.
            cycles += 0.1 * output_bytes / costs.MEMORY_BANDWIDTH * min(1, 4 * output_bytes / cache) + 50
            yield cycles * bands * waste, {"band": band, "parts": parts, "tile": [tile.rows, tile.vectors]}

    return costs.cheapest(choice for band in costs.band_sizes(geometry.height) for choice in estimates(band))


def _typical(geometry: Geometry) -> Geometry:
    """The same for every batch size and sequence length: one image, or a matrix of middling height."""
    if not geometry.flat:
        return replace(geometry, images=1)
    if isinstance(geometry.op, nn.MatMul):
        return replace(geometry, height=_TYPICAL_ROWS, in_size=(_TYPICAL_ROWS, 1), input_strides=(geometry.channels, 1))
    pixels = geometry.height // geometry.op.result.shape[0]
    return replace(geometry, height=pixels, in_size=(pixels, 1))


class Direct(HostGenerator[Schedule]):
    name = "product"
    schedule = Choices
    anchors = (nn.MatMul, nn.Conv)

    def accepts(self, op: Op) -> bool:
        if isinstance(op, nn.Conv) and (len(op.window) > 2 or op.weights.constant is None):
            return False
        return is_single_precision(op) and not op.attributes.get("zero_point")

    def lane_axis(self, op: Op) -> int:
        return 1 if isinstance(op, nn.Conv) else super().lane_axis(op)

    def takes_prologue(self, op: Op, operand: int) -> bool:
        return operand == 0 and (isinstance(op, nn.Conv) or op.operands[0].shape[:-2] == op.result.shape[:-2])

    def cycles(self, op: Op, group: nn.Fused | None = None) -> float:
        return plan_direct(self.machine, geometry_of(op), self.threads_for(group), True, None)[0]

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> Schedule:
        (op,) = anchors
        geometry = geometry_of(op)
        packed = (geometry.flat or isinstance(op, nn.Conv)) and draft.constant(op.operands[1]) is not None
        module, like = enclosing_module(draft.group), None
        if packed and metadata.read(module, metadata.SHARES_WEIGHTS, bool):
            _, typical = plan_direct(self.machine, _typical(geometry), metadata.thread_count(module), True, None)
            like = (typical["tile"][1], typical["parts"])
        _, schedule = plan_direct(self.machine, geometry, self.threads_for(draft.group), packed, like)
        if packed:
            pack_weights(self.machine, draft, geometry, schedule["tile"][1], schedule["parts"])
        return Choices(schedule)

    def emit(self, k: HostKernel, anchors: Sequence[Op], schedule: Schedule) -> None:
        geometry, band, parts = geometry_of(anchors[0]), schedule["band"], schedule["parts"]
        product = Product(k, geometry, band, schedule["tile"], parts)
        product.reserve_input()
        bands = divide_up(geometry.height, band)
        with k.tasks(geometry.images * bands, product.panels) as (task, panels):
            image, number = divmod(task, bands)
            first_row = band_start(k, number, band, geometry.height)
            source = product.load(image, first_row)
            with k.loop(parts) as part, panels() as panel:
                product.finish_panel(source, image, first_row, panel, part)
