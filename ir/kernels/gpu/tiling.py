"""Chooses the tile of a matrix product, and how many work-groups share its inner sum."""

from __future__ import annotations

import math
from typing import NamedTuple

from ir.support.rounding import divide_up
from ir.target.gpu import Gpu

PADDING = 4
"""Elements after each line of a shared tile, which spread a column over the banks and keep the lines aligned."""

_LEAST_DEPTH = 4


class Sizes(NamedTuple):
    """`batch` products of a `rows` x `depth` matrix and a `depth` x `columns` one."""

    batch: int
    rows: int
    columns: int
    depth: int


class Tile(NamedTuple):
    """A work-group makes `rows` x `columns` results, `depth` terms a step; a thread keeps its share in registers."""

    rows: int
    columns: int
    depth: int
    thread_rows: int
    thread_columns: int

    @property
    def threads(self) -> int:
        return self.rows // self.thread_rows * (self.columns // self.thread_columns)

    @property
    def shared_elements(self) -> int:
        return 2 * self.depth * (self.rows + self.columns + 2 * PADDING)

    def grid(self, sizes: Sizes) -> tuple[int, int, int]:
        """How many of these cover the results."""
        return sizes.batch, divide_up(sizes.rows, self.rows), divide_up(sizes.columns, self.columns)

    def within(self, threads: int, shared_elements: int) -> Tile | None:
        """This tile, or the largest part of it that keeps to a device's limits."""
        if self.threads <= threads and self.shared_elements <= shared_elements:
            return self
        if self.threads <= threads and self.depth > _LEAST_DEPTH:
            smaller = self._replace(depth=self.depth // 2)
        elif self.rows // self.thread_rows > self.columns // self.thread_columns:
            smaller = self._replace(rows=self.rows // 2)
        else:
            smaller = self._replace(columns=self.columns // 2)
        return smaller.within(threads, shared_elements) if smaller.threads else None


TILES = (
    Tile(128, 128, 8, 8, 8),
    Tile(128, 64, 16, 8, 4),
    Tile(64, 64, 16, 4, 4),
    Tile(64, 32, 16, 4, 4),
    Tile(32, 64, 16, 4, 4),
    Tile(32, 32, 16, 4, 2),
    Tile(16, 64, 16, 4, 2),
    Tile(16, 16, 16, 2, 1),
    Tile(4, 64, 16, 2, 1),
    Tile(64, 4, 16, 2, 1),
)

# A rough model of a multiprocessor, in cycles. It has to rank the choices, not to predict a time.
_LANES = 128
_RESIDENT_REGISTERS = 65536
_LOAD_LATENCY = 600
_INSTRUCTIONS_PER_LOAD = 8
_BYTES_PER_CYCLE = 16
_LAUNCH = 5000


def choose(sizes: Sizes, element_bytes: int, gpu: Gpu) -> tuple[Tile, int]:
    """The tile and the number of splits of the depth that keep the multiprocessors busiest."""
    choices: list[tuple[Tile, int]] = []
    for whole in TILES:
        if tile := whole.within(gpu.work_group_size, gpu.local_memory // element_bytes):
            steps = divide_up(sizes.depth, tile.depth)
            splits = {divide_up(steps, divide_up(steps, wanted)) for wanted in range(1, 33)}
            choices += [(tile, count) for count in sorted(splits)]
    return min(choices, key=lambda choice: _cycles(sizes, choice[0], choice[1], element_bytes, gpu.multiprocessors))


def _cycles(sizes: Sizes, tile: Tile, splits: int, element_bytes: int, processors: int) -> float:
    groups = splits * math.prod(tile.grid(sizes))
    each = divide_up(groups, processors)
    shared_reads = tile.threads * (tile.thread_rows + tile.thread_columns)
    instructions = tile.rows * tile.columns + shared_reads + (tile.rows + tile.columns) * _INSTRUCTIONS_PER_LOAD
    registers = 48 + 2 * tile.thread_rows * tile.thread_columns
    resident = min(8, _RESIDENT_REGISTERS // (registers * tile.threads))
    stalls = 1 + _LANES / 2 / (min(each, resident) * tile.threads)  # With few threads, nothing fills their waits.
    step = max(each * tile.depth * instructions * stalls / _LANES, divide_up(each, resident) * _LOAD_LATENCY)
    cycles = step * divide_up(sizes.depth, tile.depth * splits)
    if splits > 1:
        traffic = 2 * splits * sizes.batch * sizes.rows * sizes.columns * element_bytes
        cycles += _LAUNCH + traffic / (processors * _BYTES_PER_CYCLE)
    return cycles
