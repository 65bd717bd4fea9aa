"""The `plan-memory` pass."""

from __future__ import annotations

from dataclasses import dataclass, field

from ir.analysis.aliases import Facts, graph_functions
from ir.analysis.checker import check_plan
from ir.analysis.plan import recorded_trade
from ir.analysis.pools import DoesNotFit, parse_pools
from ir.core.module import ModuleOp
from ir.core.sizing import recorded_dimensions
from ir.core.types import HOST
from ir.dialects import mem
from ir.passes.bufferize import Bufferize
from ir.passes.plan_memory.planner import Planner
from ir.passes.plan_memory.prepare import await_at_ends, inline_allocating_calls, is_plannable, plannable_buffers
from ir.passes.plan_memory.reorder import reorder
from ir.rewrite.passes import Pass
from ir.rewrite.staging import has_passed
from ir.support.errors import Error


@dataclass(frozen=True)
class PlanMemory(Pass):
    """Give each allocation of known size a pool and an offset, and prove that no two live buffers overlap."""

    name = "plan-memory"

    pools: tuple[str, ...] = field(default=(), metadata={"help": "NAME[@DEVICE]:BYTES, in order of preference"})
    effort: float = field(default=1.0, metadata={"help": "Scales the search's steps; 0 uses only quick heuristics"})
    reorder: bool = field(default=True, metadata={"help": "Reorder independent ops where that lowers the peak"})
    check: bool = field(default=True, metadata={"help": "Prove the plan with the independent checker"})
    poison: bool = field(default=False, metadata={"help": "Fill each buffer with 0xFF bytes as it dies"})

    def run(self, module: ModuleOp) -> None:
        specs = parse_pools(self.pools)
        if not 0 <= self.effort <= 1e6:
            raise Error(f"option 'effort' of pass '{self.name}' must be from 0 to 1000000, not {self.effort}")
        if not has_passed(module, Bufferize.name):
            # A program of memrefs has no tensors to convert, but its entry may still return its outputs.
            Bufferize().run(module)
        functions = inline_allocating_calls(module)
        facts, planner = Facts(), Planner(module, functions)
        for function in graph_functions(module):
            await_at_ends(function.block)
        for function in functions:
            buffers, aliases = plannable_buffers(function, facts)
            if buffers:
                if self.reorder:
                    reorder(function, aliases, buffers, planner.size_of)
                planner.add(function, buffers, aliases)
        try:
            planner.finish(specs, self.effort, self.poison)
        except DoesNotFit as error:
            if error.device == HOST and (trade := recorded_trade(module)) and trade["cascades"]:
                error.with_note(f"that is with layers run by rows, for about {trade['added_work']:.0%} more work")
            if error.device == HOST and recorded_dimensions(module):
                error.with_note("a layer with named sizes cannot run by rows, so fixed shapes may need less")
            raise
        if self.check:
            peaks = check_plan(module)
            for pool in module.block:
                if isinstance(pool, mem.Pool):
                    pool.lower_bound = peaks[pool.sym_name]

    @classmethod
    def pending(cls, module: ModuleOp) -> str | None:
        for function in graph_functions(module):
            if any(map(is_plannable, function.walk())):
                return f"@{function.sym_name} has allocations with no place"
        return None
