"""The `fit-memory` pass."""

from __future__ import annotations

from dataclasses import dataclass, field

from ir.analysis.plan import TRADE
from ir.analysis.pools import parse_pools
from ir.core.metadata import signature_of
from ir.core.module import ModuleOp
from ir.core.types import HOST
from ir.dialects import func, nn
from ir.passes.legalize import settle_groups
from ir.rewrite.passes import Pass
from ir.target.host import host_of


@dataclass(frozen=True)
class FitMemory(Pass):
    """Trade work for memory: have layers run by rows, in `nn.cascade` ops, and reorder branches.

    It adds the least work that makes the plan fit the host's `pools`, which `plan-memory` must be given too. With
    none, it acts only for a microcontroller, and takes the least memory that costs under 5% more instructions.
    """

    name = "fit-memory"

    pools: tuple[str, ...] = field(default=(), metadata={"help": "NAME[@DEVICE]:BYTES, as for `plan-memory`"})

    def run(self, module: ModuleOp) -> None:
        limits = [spec.capacity or 0 for spec in parse_pools(self.pools) if spec.device == HOST]
        if not limits and (not host_of(module).machine.is_microcontroller or TRADE in module.attributes):
            return
        from ir.passes.fit_memory.fitter import Fitter

        for cascade in module.find_all(nn.Cascade):
            cascade.open()
        module.attributes.pop(TRADE, None)
        settle_groups(module)
        holders = [each for each in func.host_functions(module) if any(isinstance(op, nn.Fused) for op in each.block)]
        entry = next((each for each in holders if each.sym_name == signature_of(module).function), None)
        if entry is None or not (fitter := Fitter(module, entry)).has_choices:
            return
        if limits:
            fitter.fit(self.pools, sum(limits))
        else:
            fitter.be_thrifty()
