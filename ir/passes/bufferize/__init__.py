"""The `bufferize` pass."""

from __future__ import annotations

from dataclasses import dataclass

from ir.analysis.aliases import graph_functions
from ir.core.module import ModuleOp
from ir.core.types import TensorType
from ir.dialects import func, mem
from ir.passes.bufferize.functions import bufferize, settle_entry
from ir.rewrite.passes import Pass

__all__ = ["Bufferize", "settle_entry"]


@dataclass(frozen=True)
class Bufferize(Pass):
    """Turn tensors into memrefs. Allocations become explicit, and ops write straight into their destinations."""

    name = "bufferize"

    def run(self, module: ModuleOp) -> None:
        bufferize(module)

    @classmethod
    def pending(cls, module: ModuleOp) -> str | None:
        for function in graph_functions(module):
            for op in function.walk():
                values = op.block.arguments if isinstance(op, func.Func) else op.results
                if any(isinstance(value.type, TensorType) for value in values):
                    return f"@{function.sym_name} still has tensors"
                if isinstance(op, mem.EnsureZeroOffset) and op.spare is None and op.outcome() != "alias":
                    return f"a '{op.name}' has no buffer to copy into"
        return None
