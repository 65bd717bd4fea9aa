"""Loops whose iterations may run in any order. `legalize` turns them into nests of `scf.for`, on one thread."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ir.core import codecs
from ir.core.builder import Builder
from ir.core.constraints import INDEX_TYPE
from ir.core.facts import Access, Trait
from ir.core.fields import attribute, more_regions, operand, operands, optional_attribute, region, results
from ir.core.operation import Block, Executor, Op, Region, Value
from ir.core.types import INDEX, Type, join_types
from ir.dialects import arith
from ir.dialects.memref.base import DYNAMIC_INDEX, mixed
from ir.dialects.scf.base import dialect, flows, inline, require_types, terminator_of, types_of
from ir.dialects.scf.sequential import For, Yield

_Body = Callable[[Builder, Sequence[Value], Sequence[Value]], Sequence[Value]]
"""Builds a loop's body from its counters and the values that it carries, and gives the next such values."""


def _points(op: Op, bounds: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """`bounds` has every lower bound, then every upper bound, then every step."""
    rank = len(bounds) // 3
    _require_positive(op, bounds[2 * rank :])
    return itertools.product(*(range(*bounds[axis::rank]) for axis in range(rank)))


def _require_positive(op: Op, steps: Sequence[int | None]) -> None:
    for step in steps:
        if step is not None and step <= 0:
            raise op.error(f"needs a positive step, but got {step}")


def _nest(
    build: Builder, bounds: Sequence[Value], carried: Sequence[Value], iterate: _Body, counters: tuple[Value, ...] = ()
) -> Sequence[Value]:
    rank = len(bounds) // 3
    if len(counters) == rank:
        return iterate(build, counters, carried)
    body = Builder(Block([INDEX, *types_of(carried)]), None, build.location)
    counter, *passed = body.block.arguments
    body.op(Yield, _nest(body, bounds, passed, iterate, (*counters, counter)))
    return build.op(For, *bounds[len(counters) :: rank], carried, regions=[Region([body.block])]).results


def _require_arguments(op: Op, wanted: list[Type]) -> None:
    if (found := types_of(op.regions[0].block.arguments)) != wanted:
        raise op.error(f"expects its body to take ({join_types(wanted)}), but got ({join_types(found)})")


@dialect.op("parallel", syntax="parallel", traits=[Trait.RECURSIVE, Trait.REPEATS])
class Parallel(Op):
    """Run `body` at each point of a grid. Its `scf.reduce` folds a value from each iteration into each of `initial`."""

    lower_bounds = operands(INDEX_TYPE)
    upper_bounds = operands(INDEX_TYPE)
    steps = operands(INDEX_TYPE)
    initial = operands()
    outputs = results()
    body = region()

    def infer(self) -> list[Type]:
        return types_of(self.initial)

    def verify(self) -> None:
        if not len(self.lower_bounds) == len(self.upper_bounds) == len(self.steps) > 0:
            raise self.error("needs the same number of lower bounds, upper bounds and steps, and at least one")
        _require_positive(self, [arith.known_integer(step) for step in self.steps])
        _require_arguments(self, types_of(self.steps))
        require_types(self, "its body to reduce", terminator_of(self, "body", self.body, Reduce).operands, self.results)

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        count, reductions = 3 * len(self.steps), self.body.block.terminator.regions
        totals = operands[count:]
        for point in _points(self, operands[:count]):
            pairs = zip(totals, executor.run_region(self.body, point), strict=True)
            totals = [
                executor.run_region(reduction, pair)[0] for reduction, pair in zip(reductions, pairs, strict=True)
            ]
        return totals

    def legalize(self, build: Builder) -> Sequence[Value]:
        def iterate(build: Builder, counters: Sequence[Value], totals: Sequence[Value]) -> list[Value]:
            copies: dict[Value, Value] = {}
            terms = inline(build, self.body.block, counters, copies)
            reductions = zip(self.body.block.terminator.regions, totals, terms, strict=True)
            return [inline(build, reduction.block, pair, copies)[0] for reduction, *pair in reductions]

        return _nest(build, self.operands[: 3 * len(self.steps)], self.initial, iterate)

    def aliases(self) -> list[tuple[Value, Value]]:
        return flows(self.results, self.initial, self.body.block.terminator.operands)


@dialect.op("reduce", syntax="reduce", traits=[Trait.TERMINATOR, Trait.RECURSIVE])
class Reduce(Op):
    """End an iteration of `scf.parallel`. Each of `values` has a region that combines two such values."""

    values = operands()
    reduction = more_regions()

    def verify(self) -> None:
        if not isinstance(self.parent_op, Parallel):
            raise self.error("expects parent op 'scf.parallel'")
        if len(self.regions) != len(self.operands):
            raise self.error(f"has {len(self.operands)} operands, but {len(self.regions)} regions to reduce them")
        for value, reduction in zip(self.operands, self.regions, strict=True):
            require_types(self, "its region to take", reduction.block.arguments, (value, value))
            returned = terminator_of(self, "reduction", reduction, ReduceReturn).operands
            require_types(self, "its region to return", returned, (value,))


@dialect.op("reduce.return", syntax="operands", traits=[Trait.TERMINATOR])
class ReduceReturn(Op):
    """End a region of `scf.reduce`, and give the combined value."""

    value = operand()

    def verify(self) -> None:
        if not isinstance(self.parent_op, Reduce):
            raise self.error("expects parent op 'scf.reduce'")


@dialect.op("forall", syntax="forall", traits=[Trait.RECURSIVE, Trait.REPEATS])
class Forall(Op):
    """Run `body` at each point of a grid whose bounds may be written in place. One with `shared` tensors can't run."""

    lower_bounds = operands(INDEX_TYPE, Access.NONE)
    upper_bounds = operands(INDEX_TYPE, Access.NONE)
    steps = operands(INDEX_TYPE, Access.NONE)
    shared = operands()
    outputs = results()
    static_lower_bounds = attribute(codecs.dense_array(), key="staticLowerBound")
    static_upper_bounds = attribute(codecs.dense_array(), key="staticUpperBound")
    static_steps = attribute(codecs.dense_array(), key="staticStep")
    mapping = optional_attribute(codecs.ANY_ATTRIBUTE)
    body = region()

    def infer(self) -> list[Type]:
        return types_of(self.shared)

    def verify(self) -> None:
        rank = len(self.static_steps)
        for static, dynamic in (
            (self.static_lower_bounds, self.lower_bounds),
            (self.static_upper_bounds, self.upper_bounds),
            (self.static_steps, self.steps),
        ):
            if len(static) != rank or static.count(DYNAMIC_INDEX) != len(dynamic):
                raise self.error(f"expected {rank} of each bound and step, with an operand for each dynamic one")
        _require_arguments(self, [*[INDEX] * rank, *types_of(self.shared)])
        terminator_of(self, "body", self.body, InParallel)

    def _bounds(self, dynamic: Sequence[Any]) -> list[Any]:
        if self.shared or self.body.block.terminator.regions[0].block.first:
            raise self.error("cannot run with shared outputs; write to a memref instead")
        return mixed(self.static_lower_bounds + self.static_upper_bounds + self.static_steps, dynamic)

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        for point in _points(self, self._bounds(operands)):
            executor.run_region(self.body, point)
        return ()

    def legalize(self, build: Builder) -> Sequence[Value]:
        entries = self._bounds(self.operands)
        bounds = [entry if isinstance(entry, Value) else arith.index(build, entry) for entry in entries]
        return _nest(build, bounds, (), lambda build, counters, _: inline(build, self.body.block, counters))


@dialect.op("forall.in_parallel", syntax=None, traits=[Trait.TERMINATOR, Trait.NO_TERMINATOR, Trait.RECURSIVE])
class InParallel(Op):
    """End an iteration of `scf.forall`, whose custom form implies it."""

    body = region()

    def verify(self) -> None:
        if not isinstance(self.parent_op, Forall):
            raise self.error("expects parent op 'scf.forall'")
