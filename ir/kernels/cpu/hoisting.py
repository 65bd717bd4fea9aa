"""A kernel that computes what all the steps of a loop share just once, ahead of it. LLVM's optimiser doesn't run."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ir.core.attributes import Attribute
from ir.core.facts import Trait
from ir.core.index import Index, Variable
from ir.core.operation import Op, Value
from ir.core.types import Type
from ir.dialects import memref, rt
from ir.kernels.cpu.kernel import HostKernel

_UNROLLED = 3


class HoistingKernel(HostKernel):
    _loop_depth: int | None = None

    def hoisting(self, body: Callable[[Index, int], None]) -> Callable[[Index, int], None]:
        """`body`, for the pieces of a row that isn't empty. It may read an input and fail a check, but no scratch."""
        depth = self.depth + 1

        def hoisted(start: Index, count: int) -> None:
            self._loop_depth = depth if start.terms else None
            body(start, count)
            self._loop_depth = None

        return hoisted

    def _is_invariant(self, operands: Sequence[Value]) -> bool:
        return self.depth == self._loop_depth and all(operand.block is not self._blocks[-1] for operand in operands)

    def emit(
        self,
        kind: type[Op],
        operands: Sequence[Value],
        type: Type,
        attributes: dict[str, Attribute] | None = None,
        depth: int = -1,
    ) -> Value:
        may_move = depth == -1 and (kind is memref.Load or Trait.PURE in kind.traits)
        return super().emit(
            kind, operands, type, attributes, -2 if may_move and self._is_invariant(operands) else depth
        )

    def append(self, op: Op) -> None:
        self._blocks[-2 if isinstance(op, rt.Check) and self._is_invariant(op.operands) else -1].insert(op, None)

    def variable(self, value: Value, low: int, high: int) -> Index:
        return Index.of(Variable(low, high, (value, self.depth - self._is_invariant([value]))))

    def carry(
        self, count: Index | int, initial: Sequence[Value], step: Callable[[Index, Sequence[Value]], Sequence[Value]]
    ) -> Sequence[Value]:
        """A short loop over taps that are shuffled is written out, so that their tests and masks can be hoisted."""
        steps = Index.of(count).number
        if steps is None or steps > _UNROLLED or not self.may_shuffle or self.may_scatter or self.speculates:
            return super().carry(count, initial, step)
        for number in range(steps):
            initial = step(Index(number), initial)
        return initial
