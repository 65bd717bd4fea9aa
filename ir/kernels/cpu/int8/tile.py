"""A register tile's innermost loop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ir.core.index import Index
from ir.core.kernel import Lanes
from ir.core.operation import Value
from ir.core.types import I32
from ir.kernels.builder.memory import CACHE_LINE, Memory
from ir.kernels.cpu.int8.multipliers import Multiplier, Sums
from ir.kernels.cpu.kernel import HostKernel
from ir.support.rounding import divide_up


@dataclass(frozen=True)
class Tile:
    """`vectors` accumulators for each of `pixels` pixels. Loops carry them as one flat list."""

    k: HostKernel
    multiplier: Multiplier
    inputs: Memory
    weights: Memory
    panel: int
    """The channels that `weights` holds side by side."""
    pixels: int
    vectors: int

    def start(self, starts: Sequence[Lanes] = ()) -> list[Value]:
        """From a value for each vector, or else from zero."""
        starts = starts or [self.k.constant(0, I32)] * self.vectors
        return [self.k.spread(start.value, self.multiplier.lanes) for start in starts] * self.pixels

    def arranged(self, values: Sequence[Value]) -> Sums:
        rows = (values[at : at + self.vectors] for at in range(0, len(values), self.vectors))
        return [[Lanes(self.k, value, I32) for value in row] for row in rows]

    def add_run(
        self,
        values: Sequence[Value],
        pixels: Sequence[Index],
        at: Index,
        steps: int,
        ahead: tuple[Index, int] | None = None,
    ) -> Sequence[Value]:
        """Multiply the inputs that follow each address in `pixels` by the weights from `at`.

        `ahead` gives weights to prefetch meanwhile: where they start, and how many times more slowly to advance.
        """
        multiplier, stride = self.multiplier, self.multiplier.depth * self.panel
        line = CACHE_LINE // self.weights.element.byte_size
        most = max(multiplier.unroll(len(values)), min(4, ahead[1]) if ahead else 1)
        unroll = next((count for count in range(most, most // 2, -1) if steps % count == 0), most)

        def advance(first: Index, count: int, values: Sequence[Value]) -> list[Value]:
            sums = self.arranged(values)
            for step in range(count):
                addresses = [pixel + (first + step) * multiplier.depth for pixel in pixels]
                weights = at + (first + step) * stride
                sums = multiplier.step(self.k, sums, self.inputs, addresses, self.weights, weights)
            return [total.value for row in sums for total in row]

        def turn(number: Index, values: Sequence[Value]) -> list[Value]:
            if ahead:
                distance = divide_up(unroll * stride, ahead[1])
                for offset in range(0, distance, line):
                    self.weights.prefetch(ahead[0] + number * distance + offset)
            return advance(number * unroll, unroll, values)

        turns, rest = divmod(steps, unroll)
        return advance(Index(turns * unroll), rest, self.k.carry(turns, values, turn))
