"""A model of a core's registers, ports and caches, which tiles and blocks are chosen by. Times are in cycles."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import TypeVar

from ir.kernels.microkernels import Microkernel
from ir.support.rounding import divide_up, round_up
from ir.target.host import Cpu

T = TypeVar("T")

_LOAD_PORTS = 2
_ISSUE_WIDTH = 4
_STREAMING = 0.04
_LOADING = 0.2
_CROWDING = 0.4
_ROOMY = 0.45
_L1_WAYS = 8
_ADDRESS_REGISTERS = 8
"""General registers that a loop can spare for the addresses of rows."""

L2_BANDWIDTH = 24
"""Bytes a cycle."""
MEMORY_BANDWIDTH = 4.5
"""Bytes a cycle that one core can pull from beyond its own caches."""


def private_cache(machine: Cpu) -> int:
    """Bytes that a core can keep close. A microcontroller has no such cache, and little memory for scratch."""
    return machine.l2_bytes or 8192


@dataclass(frozen=True)
class RegisterTile:
    rows: int
    vectors: int
    cycles: float
    """For the whole product."""


def issue_cycles(microkernel: Microkernel, products: int, loads: float, others: int = 2) -> float:
    """One iteration of a loop of independent steps, loads from the first cache, and `others` instructions."""
    issuing = (products + loads + others) / _ISSUE_WIDTH
    return max(products * microkernel.cycles, loads / _LOAD_PORTS, issuing, microkernel.latency)


def _step_cycles(microkernel: Microkernel, rows: int, vectors: int, row_pitch: int | None) -> float:
    """One step of the sum, for one tile. `row_pitch` is in bytes, or None if each row has an address of its own."""
    products, loads = rows * vectors, rows + vectors
    if row_pitch is None:
        loads += max(0, rows - _ADDRESS_REGISTERS)
    # Traffic from L2 never hides completely behind arithmetic.
    streamed = (vectors * microkernel.lanes + rows) * microkernel.depth * microkernel.staged.byte_size / L2_BANDWIDTH
    cycles = max(issue_cycles(microkernel, products, loads), streamed) + _STREAMING * streamed + _LOADING * loads
    if row_pitch and (way := microkernel.cpu.l1_bytes // _L1_WAYS):
        sets_used = way // math.gcd(way, row_pitch)
        if rows > sets_used * (_L1_WAYS - 1):
            cycles *= 1.5
    return cycles


@lru_cache(maxsize=256)
def _step_costs(microkernel: Microkernel) -> Callable[[int, int, int | None], float]:
    return cache(partial(_step_cycles, microkernel))


@lru_cache(maxsize=4096)
def choose_tile(
    microkernel: Microkernel,
    rows: int,
    steps: int,
    row_pitch: int = 0,
    run: int = 0,
    panel_multiple: int = 1,
    vectors: int = 0,
) -> RegisterTile:
    """The fastest register tile for `rows` rows and the microkernel's columns, with `steps` steps in each sum.

    Rows lie `row_pitch` bytes apart, in runs of `run` if that isn't 0. Threads that share the panels want their
    number to be a multiple of `panel_multiple`. The tile is `vectors` wide, if that isn't 0.
    """
    all_vectors = divide_up(microkernel.columns, microkernel.lanes)
    step_cycles = _step_costs(microkernel)

    def cycles(tile_rows: int, tile_vectors: int) -> float:
        regular = run == 0 or run % tile_rows == 0 or tile_rows % run == 0
        total = 0.0
        for height, tiles in ((tile_rows, rows // tile_rows), (rows % tile_rows, 1)):
            for width, panels in ((tile_vectors, all_vectors // tile_vectors), (all_vectors % tile_vectors, 1)):
                if height and width:
                    step = step_cycles(height, width, row_pitch if regular else None)
                    total += tiles * panels * (steps * step + 1.5 * height * width + 20)
        panels = divide_up(all_vectors, tile_vectors)
        uneven = round_up(panels, panel_multiple) * tile_vectors / all_vectors
        # Each remainder is a further copy of the code, which takes time to compile.
        variants = (rows % tile_rows > 0) + (all_vectors % tile_vectors > 0)
        return total * (uneven if panel_multiple > 1 else 1) * (1 + 0.005 * variants)

    shapes = [shape for shape in microkernel.tiles(rows) if vectors in (0, shape[1])] or [(1, vectors)]
    return min((RegisterTile(*shape, cycles(*shape)) for shape in shapes), key=lambda tile: tile.cycles)


def band_sizes(height: int) -> list[int]:
    """Band heights worth trying: for each number of bands, the least that covers `height`."""
    divisors = {size for low in range(1, math.isqrt(height) + 1) if height % low == 0 for size in (low, height // low)}
    counts = {*range(1, min(height, 16) + 1), *(1 << shift for shift in range(height.bit_length()))}
    return sorted(divisors | {divide_up(height, count) for count in counts})


def imbalance(tasks: int, threads: int) -> float:
    """How much longer equal tasks take than they would if threads could share them perfectly."""
    return round_up(tasks, threads) / tasks


def overlap_penalty(has_residual: bool, total: int, size: int) -> float:
    """A factor on the cost of blocks that repeat pixels, and so keep the result from overwriting a residual."""
    return 1.15 if has_residual and total % size else 1


def shares_inner_loop(outer: int, threads: int) -> bool:
    """Whether an outer loop of that length is too short to share, so that threads must divide the inner one."""
    return outer % threads != 0 and outer < 16 * threads


def repeated_staging(outer: int, threads: int) -> float:
    """How often an outer iteration's input is staged on average, when each thread that takes part in it does so."""
    return 1 + (threads - math.gcd(outer, threads)) / outer


def overlapped(cycles: float, fetched_bytes: int) -> float:
    """The time of work during which weights are prefetched from memory."""
    fetching = fetched_bytes / MEMORY_BANDWIDTH
    return max(cycles, fetching) + 0.15 * min(cycles, fetching)


def crowding(machine: Cpu, resident_bytes: float) -> float:
    """How much slower a loop gets as the data that it keeps returning to outgrows the core's cache."""
    excess = max(0, resident_bytes / private_cache(machine) - _ROOMY)
    # Once most of it comes from the shared cache, more costs little but memory. A microcontroller has none to spare.
    return 1 + _CROWDING * (excess if machine.is_microcontroller else min(excess, _ROOMY) + 0.05 * excess)


def cheapest(choices: Iterable[tuple[float, T]]) -> tuple[float, T]:
    return min(choices, key=lambda choice: choice[0])
