"""Chooses among the search's answers, by planning the memory of a copy of the module with each."""

from __future__ import annotations

import contextvars
import itertools
from functools import cache
from typing import Any

from ir.analysis.plan import TRADE
from ir.analysis.pools import DoesNotFit
from ir.analysis.report import step_name
from ir.analysis.rooms import Rooms
from ir.core import metadata
from ir.core.facts import Trait
from ir.core.module import ModuleOp
from ir.core.operation import Block, Op, Value
from ir.core.types import HOST
from ir.dialects import func, mem, nn
from ir.passes.cascades.kernel import timetable_of
from ir.passes.cascades.stages import Stage
from ir.passes.fit_memory import costs
from ir.passes.fit_memory.footprint import Demand, Footprint
from ir.passes.fit_memory.search import Choice, Cut, Search
from ir.passes.fuse import generators_of
from ir.passes.legalize import Made, launch_kernels, trial_kernels
from ir.passes.plan_memory import PlanMemory
from ir.rewrite.passes import count
from ir.support.diagnostics import handling
from ir.target.host import host_of

_THRIFTY_WORK = 0.04
"""The share of work that a microcontroller adds with no budget. Estimates have been up to a fifth too low."""


class Fitter:
    """For the ops at the top of one function."""

    def __init__(self, module: ModuleOp, function: func.Func) -> None:
        self._module, self._function = module, function
        self._generators, self._rooms, self._made = generators_of(module), Rooms(module), Made()
        self._groups = [op for op in function.block if isinstance(op, nn.Fused)]
        self._cut = cache(self._cut_anew)
        machine = host_of(module).machine
        self._work = max(1, sum(costs.whole_work(group, machine) for group in self._groups))

    def _cut_anew(self, op: Op, rows: int) -> Cut | None:
        stage = Stage.of(op, self._generators, rows) if isinstance(op, nn.Fused) else None
        if stage is None:
            return None
        return Cut(stage, stage.generator.stripe_scratch(stage.group, stage.stripes), costs.stripe_overhead(stage))

    @property
    def has_choices(self) -> bool:
        return any(self._cut(group, 1) for group in self._groups)

    def be_thrifty(self) -> None:
        """Take the least memory that costs little."""
        search = self._search()
        rungs = search.ladder(search.whole_peak)
        *_, choice = itertools.takewhile(lambda choice: choice.added_work <= _THRIFTY_WORK * self._work, rungs)
        if choice.cascades:
            self._adopt(choice, search)

    def fit(self, pools: tuple[str, ...], capacity: int) -> None:
        """Add the least work that fits `pools`, of which the host's have that `capacity`; or else the least memory."""
        if (whole := self._bytes_needed(None, pools)) is None:
            return
        search, misses = self._search(), list[tuple[int, Choice]]()
        for choice in search.ladder(capacity):
            if (needed := self._bytes_needed(choice, pools)) is None:
                return self._adopt(choice, search)
            misses.append((needed, choice))
        # Packing may favour a choice with a higher peak. Pools of the size that it needs must lead to it, as above.
        least, best = misses[-1]
        for choice in search.ladder(least - 1):
            needed = self._bytes_needed(choice, pools) if capacity < choice.peak < least else None
            misses += [(needed, choice)] if needed else []
        least, best = min([(least, best), *(miss for miss in misses if miss[1].peak <= miss[0])], key=lambda m: m[0])
        if least < whole:
            self._adopt(best, search)
        return None

    def _search(self) -> Search:
        return Search(Footprint(self._function.block, self._size_of, self._demands()), self._cut)

    def _size_of(self, value: Value) -> int:
        return self._rooms.largest(value.shaped) or self._rooms.typical(value.shaped)

    def _demands(self) -> dict[Op, Demand]:
        """Only a group's kernels know its scratch space, and whether it can work in place."""
        threads, demands = metadata.thread_count(self._module), dict[Op, Demand]()
        for op in self._function.block:
            if isinstance(op, nn.Fused):
                last = trial_kernels(op, self._generators, self._made)[-1]
                tasks, size = (self._rooms.at_typical(last.attributes.get(key, 0)) for key in ("tasks", "scratch"))
                taken = [op.operands[at] for at in last.attributes.get("overwrites", ()) if 0 <= at < len(op.operands)]
                demands[op] = Demand(size * min(threads, max(1, tasks)), *taken[:1])
            elif isinstance(op, mem.Producer) and op.results and op.results[0].device == HOST:
                demands[op] = Demand(self._rooms.at_typical(op.scratch_bytes(threads) + _temporary_bytes(op)))
        return demands

    def _bytes_needed(self, choice: Choice | None, pools: tuple[str, ...]) -> int | None:
        """None if the host's pools will do."""
        module = self._module.clone()
        if choice:
            function = next(op for op in func.host_functions(module) if op.sym_name == self._function.sym_name)
            _rearrange(function.block, choice, dict(zip(self._function.block, function.block, strict=True)))
        _quietly(launch_kernels, module, self._made)
        try:
            _quietly(PlanMemory(pools, check=False).run, module)
        except DoesNotFit as error:
            return error.needed if error.device == HOST else None
        return None

    def _adopt(self, choice: Choice, search: Search) -> None:
        block = self._function.block
        is_reordered = choice.order is not search.own_order
        cascades = _rearrange(block, choice, {op: op for op in block})
        count("cascades", len(cascades))
        trade = {
            "bytes_before": search.whole_peak,
            "bytes_after": choice.peak,
            "added_work": self._share(choice.added_work),
            "reordered": is_reordered,
            "cascades": [
                self._record(cascade) | {"added_work": self._share(span.added_work)}
                for cascade, span in zip(cascades, choice.cascades, strict=True)
            ],
        }
        if cascades or is_reordered:
            metadata.write(self._module, TRADE, trade)

    def _share(self, work: float) -> float:
        return round(float(work) / self._work, 4)

    def _record(self, cascade: nn.Cascade) -> dict[str, Any]:
        timetable = timetable_of(cascade, self._generators)
        rolled = [(timetable.stages[number], buffer) for number, buffer in timetable.buffers.items()]
        return {
            "layers": [step_name([group]) for group in cascade.groups],
            "rows": list(cascade.rows),
            "whole_bytes": sum(stage.result.shaped.byte_size for stage, _ in rolled),
            "rolling_bytes": sum(buffer.rows * stage.row_bytes for stage, buffer in rolled),
        }


def _quietly(step: Any, *arguments: Any) -> None:
    """A trial has nothing to say, and counts nothing."""

    def run() -> None:
        with handling(lambda diagnostic: None):
            step(*arguments)

    contextvars.Context().run(run)


def _temporary_bytes(op: mem.Producer) -> int:
    """The most that are live at once."""
    sizes = [size for _, size in op.temporary_buffers()]
    spans = op.operand_lifetimes()[len(op.inputs) + len(op.outputs) :] or [(0, 0)] * len(sizes)
    pairs = list(zip(sizes, spans, strict=False))
    return max((sum(size for size, (first, last) in pairs if first <= now <= last) for now, _ in spans), default=0)


def _rearrange(block: Block, choice: Choice, own: dict[Op, Op]) -> list[nn.Cascade]:
    """Carry out `choice` in `block`, which has its `own` op for each."""
    end = block.terminator
    for op in (*(op for op in block if Trait.CONSTANT in op.traits), *map(own.__getitem__, choice.order)):
        block.insert(op.detach(), end)
    return [
        nn.Cascade.around([own[cut.stage.group] for cut in span.cuts], [cut.stage.stripes.rows for cut in span.cuts])
        for span in choice.cascades
    ]
