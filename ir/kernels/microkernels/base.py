"""What a microkernel is. Blocking, threads, patches, prefetch and the epilogue belong to the contraction."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from ir.core.index import Index
from ir.core.kernel import Lanes
from ir.core.types import Type
from ir.kernels.builder.arithmetic import Arithmetic
from ir.kernels.builder.memory import Memory
from ir.support.rounding import divide_up
from ir.target.host import Cpu


@dataclass(frozen=True)
class Microkernel(ABC):
    """One step of a sum: it adds `depth` products to each of the `lanes` columns of an accumulator."""

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it when the packing of the weights changes."""
    inputs: ClassVar[tuple[Type, ...]]
    weights: ClassVar[tuple[Type, ...]]
    """The elements that the layer's two operands may have."""
    staged: ClassVar[Type]
    """What the input is converted to, if it is anything else."""
    accumulator: ClassVar[Type]
    depth: ClassVar[int] = 1
    interleaves_columns: ClassVar[bool] = False
    """Whether a step's weights are ordered by depth first, instead of by column."""
    latency: ClassVar[float] = 1
    """Cycles until an accumulator can take another step."""
    most_rows: ClassVar[int] = 16
    is_for_one_row: ClassVar[bool] = False
    """Whether it suits only a layer with a single pixel."""
    saturates: ClassVar[bool] = False
    """Whether some weights make it inexact. Then a layer has it only by asking for it."""

    cpu: Cpu
    columns: int
    """Of the layer, in each group."""

    @abstractmethod
    def fits(self) -> bool:
        """Whether the CPU has the instructions."""

    @abstractmethod
    def step(self, k: Arithmetic, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        """`total` plus the products of `a`, from `load_input`, and `b`, from `load_weights`."""

    @property
    def lanes(self) -> int:
        return self.cpu.lanes(self.accumulator)

    @property
    def cycles(self) -> float:
        """For each of many independent steps."""
        return 0.5

    def sum_cycles(self, steps: int) -> float:
        """For one accumulator's whole sum."""
        return steps * self.cycles

    @property
    def temporaries(self) -> int:
        """The registers that a step needs beside the accumulators and a row of weights."""
        return 1

    def stored(self, weights: Type, is_reused: bool) -> Type:
        """The elements of packed weights. `is_reused` says that they stay in the cache for several rows."""
        return weights

    def load_input(self, k: Arithmetic, memory: Memory, address: Index) -> Lanes:
        return memory.load_run(address, self.depth)

    def load_weights(self, k: Arithmetic, memory: Memory, address: Index, vector: int, lanes: int) -> Lanes:
        """The first `lanes` columns for the accumulator `vector`, of the step whose weights start at `address`."""
        return memory.load_run(address + vector * self.lanes * self.depth, lanes * self.depth)

    def tiles(self, rows: int) -> Iterator[tuple[int, int]]:
        """The rows and vectors of the register tiles that are worth trying for a product of `rows` rows."""
        for vectors in range(1, min(divide_up(self.columns, self.lanes), 8 if rows < 4 else 6) + 1):
            spare = self.cpu.registers - (vectors if rows > 1 else 1) - self.temporaries
            tallest = min(self.most_rows, rows, spare // vectors)
            yield from ((height, vectors) for height in range(tallest // 2 + 1, tallest + 1))

    def unroll(self, accumulators: int) -> int:
        """Steps in each iteration of the innermost loop: enough to hide the loop's own instructions."""
        return min(8, divide_up(48, accumulators * self.temporaries))

    @property
    def result_lanes(self) -> int:
        return self.lanes

    def results(self, k: Arithmetic, sums: Sequence[Lanes]) -> Sequence[Lanes]:
        """One row's accumulators, as vectors of up to `result_lanes` columns for the epilogue."""
        return sums
