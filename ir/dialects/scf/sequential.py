"""The loops and the conditional that machine code is made from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core import codecs
from ir.core.builder import Builder
from ir.core.constraints import BOOL, Constraint
from ir.core.facts import Trait
from ir.core.fields import attribute, operand, operands, region, results
from ir.core.operation import Block, Executor, Op, Value
from ir.core.types import INDEX, Type
from ir.dialects.arith import known_integer
from ir.dialects.arith.base import as_value, integers, is_signless, same_type
from ir.dialects.scf.base import dialect, flows, inline, require_types, terminator_of, types_of
from ir.support.lazy import np

_COUNTER = Constraint("a signless integer or index", lambda type: type == INDEX or is_signless(type))


@dialect.op("yield", syntax="return", traits=[Trait.TERMINATOR])
class Yield(Op):
    """End a region, and hand values to the op around it."""

    values = operands()

    def verify(self) -> None:
        parent = self.parent_op
        if parent is None or not parent.name.startswith("scf."):
            raise self.error("expects an 'scf' op as its parent")


@dialect.op("condition", syntax="condition", traits=[Trait.TERMINATOR])
class Condition(Op):
    """Go on with an `scf.while` if `condition` holds. `values` go to its body, or become its results."""

    condition = operand(BOOL)
    values = operands()

    def verify(self) -> None:
        if not isinstance(self.parent_op, While):
            raise self.error("expects parent op 'scf.while'")


@dialect.op("for", syntax="for", traits=[Trait.RECURSIVE, Trait.REPEATS])
class For(Op):
    """Run `body` for each `step` from `lower_bound` to below `upper_bound`, carrying what it yields."""

    lower_bound = operand(_COUNTER)
    upper_bound = operand(_COUNTER)
    step = operand(_COUNTER)
    initial = operands()
    outputs = results()
    unsigned = attribute(codecs.FLAG, default=False, key="unsignedCmp")
    body = region()

    @property
    def block(self) -> Block:
        """Takes the counter, then the carried values."""
        return self.regions[0].blocks[0]

    def infer(self) -> list[Type]:
        same_type(self, *self.operands[:3])
        return types_of(self.operands[3:])

    def verify(self) -> None:
        require_types(self, "its body to take", self.block.arguments, self.operands[2:])
        yielded = terminator_of(self, "body", self.regions[0], Yield).operands
        require_types(self, "its body to yield", yielded, self.results)

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        counter, unsigned = self.operands[0].type, self.unsigned
        is_plain = counter == INDEX and not unsigned
        lower, upper, step = (bound if is_plain else int(integers(bound, unsigned)) for bound in operands[:3])
        if step <= 0 and lower < upper:
            raise self.error(f"needs a positive step, but got {step}")
        carried, body = operands[3:], self.regions[0]
        for iteration in range(lower, upper, step or 1):
            count = iteration if is_plain else as_value(np.uint64(iteration % 2**64), counter)
            carried = executor.run_region(body, (count, *carried))
        return carried

    def simplify(self, build: Builder) -> Sequence[Value] | None:
        lower, upper = map(known_integer, self.operands[:2])
        if lower is not None and upper is not None and 0 <= upper <= lower:
            return self.initial
        return None

    def aliases(self) -> list[tuple[Value, Value]]:
        sources = self.initial, self.block.terminator.operands
        return flows(self.block.arguments[1:], *sources) + flows(self.results, *sources)


@dialect.op("if", syntax="if", traits=[Trait.RECURSIVE])
class If(Op):
    """Run one of two regions. With no results, `else_region` may be empty."""

    condition = operand(BOOL)
    outputs = results()
    then_region = region()
    else_region = region(may_be_empty=True)

    def verify(self) -> None:
        if self.results and not self.else_region.blocks:
            raise self.error("must have an else block if defining values")
        for name, branch in zip(("then", "else"), self.regions, strict=True):
            if branch.blocks:
                require_types(self, f"its '{name}' region to take", branch.block.arguments, ())
                yielded = terminator_of(self, name, branch, Yield).operands
                require_types(self, f"its '{name}' region to yield", yielded, self.results)

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        taken = self.regions[0 if operands[0] else 1]
        return executor.run_region(taken, ()) if taken.blocks else ()

    def simplify(self, build: Builder) -> Sequence[Value] | None:
        known = known_integer(self.condition)
        if known is None:
            return None
        taken = self.regions[0 if known else 1]
        return inline(build, taken.block) if taken.blocks else ()

    def aliases(self) -> list[tuple[Value, Value]]:
        blocks = [block for branch in self.regions for block in branch.blocks]
        return flows(self.results, *(block.terminator.operands for block in blocks))


@dialect.op("while", syntax="while", traits=[Trait.RECURSIVE, Trait.REPEATS])
class While(Op):
    """Run `before`; while its `scf.condition` holds, run `after` and start again with what that yields."""

    initial = operands()
    outputs = results()
    before = region()
    after = region()

    def verify(self) -> None:
        forwarded = terminator_of(self, "before", self.before, Condition).operands[1:]
        yielded = terminator_of(self, "after", self.after, Yield).operands
        require_types(self, "its 'before' region to take", self.before.block.arguments, self.operands)
        require_types(self, "its condition to forward", forwarded, self.results)
        require_types(self, "its 'after' region to take", self.after.block.arguments, self.results)
        require_types(self, "its 'after' region to yield", yielded, self.operands)

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        while True:
            goes_on, *forwarded = executor.run_region(self.regions[0], operands)
            if not goes_on:
                return forwarded
            operands = executor.run_region(self.regions[1], forwarded)

    def aliases(self) -> list[tuple[Value, Value]]:
        before, after = self.before.block, self.after.block
        forwarded = before.terminator.operands[1:]
        return (
            flows(before.arguments, self.operands, after.terminator.operands)
            + flows(after.arguments, forwarded)
            + flows(self.results, forwarded)
        )
