"""Switches and plain regions. `legalize` turns them into conditionals and straight code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core import codecs
from ir.core.builder import Builder
from ir.core.constraints import INDEX_TYPE
from ir.core.facts import Trait
from ir.core.fields import attribute, more_regions, operand, region, results
from ir.core.operation import Block, Executor, Op, Region, Value
from ir.dialects import arith
from ir.dialects.scf.base import dialect, flows, inline, require_types, terminator_of, types_of
from ir.dialects.scf.sequential import If, Yield


@dialect.op("execute_region", syntax="execute_region", traits=[Trait.RECURSIVE])
class ExecuteRegion(Op):
    """Run `body` once."""

    outputs = results()
    no_inline = attribute(codecs.FLAG, default=False)
    body = region(single_block=False)

    def _yields(self) -> list[Op]:
        return [block.terminator for block in self.body.blocks if isinstance(block.terminator, Yield)]

    def verify(self) -> None:
        require_types(self, "its body to take", self.body.block.arguments, ())
        for last in self._yields():
            require_types(self, "its body to yield", last.operands, self.results)

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        return executor.run_region(self.body, ())

    def legalize(self, build: Builder) -> Sequence[Value]:
        if not isinstance(self.body.block.terminator, Yield):
            raise self.error(f"cannot run: its first block ends with '{self.body.block.terminator.name}'")
        return inline(build, self.body.block)

    def aliases(self) -> list[tuple[Value, Value]]:
        return flows(self.results, *(last.operands for last in self._yields()))


@dialect.op("index_switch", syntax="index_switch", traits=[Trait.RECURSIVE])
class IndexSwitch(Op):
    """Run the region of the entry of `cases` that equals `selector`, or else `default`."""

    selector = operand(INDEX_TYPE)
    outputs = results()
    cases = attribute(codecs.dense_array())
    default = region()
    case = more_regions()

    def verify(self) -> None:
        if len(self.cases) != len(self.regions) - 1:
            raise self.error(f"has {len(self.regions) - 1} case regions but {len(self.cases)} case values")
        if len(set(self.cases)) != len(self.cases):
            raise self.error(f"has a duplicate case value among {list(self.cases)}")
        for name, branch in zip(("default", *(f"case {case}" for case in self.cases)), self.regions, strict=True):
            require_types(self, f"its '{name}' region to take", branch.block.arguments, ())
            yielded = terminator_of(self, name, branch, Yield).operands
            require_types(self, f"its '{name}' region to yield", yielded, self.results)

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        cases = self.cases
        return executor.run_region(self.regions[cases.index(operands[0]) + 1 if operands[0] in cases else 0], ())

    def legalize(self, build: Builder) -> Sequence[Value]:
        return self._search(build, sorted(zip(self.cases, self.regions[1:], strict=True), key=lambda case: case[0]))

    def _search(self, build: Builder, cases: list[tuple[int, Region]]) -> Sequence[Value]:
        """A binary search, so that the nesting stays shallow however many cases there are."""
        if not cases:
            return inline(build, self.default.block)
        middle = len(cases) // 2
        value, branch = cases[middle]
        predicate = "slt" if middle else "eq"
        test = build(arith.CmpI, self.selector, arith.index(build, value), predicate=predicate)
        yes, no = (Builder(Block(), None, build.location) for _ in range(2))
        yes.op(Yield, self._search(yes, cases[:middle]) if middle else inline(yes, branch.block))
        no.op(Yield, self._search(no, cases[middle:] if middle else []))
        regions = [Region([yes.block]), Region([no.block])]
        return build.op(If, test, result_types=types_of(self.results), regions=regions).results

    def aliases(self) -> list[tuple[Value, Value]]:
        return flows(self.results, *(branch.block.terminator.operands for branch in self.regions))
