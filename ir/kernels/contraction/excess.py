"""How a kernel finds the further steps that `saturation.py` has packed."""

from __future__ import annotations

from dataclasses import dataclass

from ir.core.index import Index
from ir.core.operation import Value
from ir.dialects import nn
from ir.kernels.builder.memory import Memory
from ir.kernels.cpu.kernel import HostKernel


@dataclass(frozen=True)
class Excess:
    k: HostKernel
    safe: Memory
    """The ordinary steps."""
    steps: Memory
    table: Memory
    count: int
    first_place: int
    """In the table."""

    @staticmethod
    def behind(k: HostKernel, value: Value) -> Excess | None:
        """Of the weights `value`, if they have any."""
        while (op := value.producer) and not isinstance(op, nn.Scatter):
            value = op.operands[0]
        if not isinstance(op, nn.Scatter):
            return None
        places = op.indices.producer
        assert isinstance(places, nn.Slice)
        safe, steps, table = map(k.memory_of, (op.x, op.updates, op.indices))
        return Excess(k, safe, steps, table, op.indices.shape[0], places.starts[0])

    def of_vector(self, vector: Index) -> tuple[Index, Index]:
        """The number of its first further step, and how many it has. Vectors are counted through all the panels."""
        first, end = self.table.load(vector), self.table.load(vector + 1)
        return self.k.to_index(first, self.count + 1), self.k.to_index(end - first, self.count + 1)

    def place(self, number: Index, panel: Index, steps: int, vectors: int) -> Index:
        """Which of the `steps` of its panel a further one belongs to."""
        k, place = self.k, self.table.load(number + self.first_place)
        return k.to_index(place - k.from_index(panel * (steps * vectors), place.type), steps * vectors) // vectors
