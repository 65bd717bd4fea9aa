"""The `fuse` pass."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ir.core.facts import Trait
from ir.core.kernel import TensorOp
from ir.core.module import ModuleOp
from ir.core.operation import Block, Op
from ir.core.sizing import recorded_dimensions
from ir.dialects import func, nn
from ir.rewrite.passes import Pass
from ir.target.gpu import gpu_of

if TYPE_CHECKING:
    from ir.kernels.fusion.generator import Generators


def generators_of(module: ModuleOp) -> Generators[Any]:
    # They are slow to import, and `pending` is asked of modules that need none.
    if gpu := gpu_of(module):
        from ir.kernels.gpu.catalogue import gpu_generators

        return gpu_generators(gpu, recorded_dimensions(module))
    from ir.kernels.cpu.catalogue import host_generators

    return host_generators(module)


def host_blocks(op: Op) -> Iterator[Block]:
    """The blocks in `op` that the host runs op by op, outermost first."""
    for region in op.regions:
        for block in region.blocks:
            yield block
            for nested in block:
                if nested.regions and not isinstance(nested, nn.Fused):
                    yield from host_blocks(nested)


@dataclass(frozen=True)
class Fuse(Pass):
    """Group the host's tensor ops into kernels, choose their layouts and schedules, and pack their weights."""

    name = "fuse"

    def run(self, module: ModuleOp) -> None:
        if self.pending(module) is None:
            return
        from ir.passes.fuse.outline import outline_groups
        from ir.passes.fuse.prepare import prepare
        from ir.passes.fuse.tables import share_tables

        generators = generators_of(module)
        for function in func.host_functions(module):
            for block in host_blocks(function):
                prepare(block, generators)
                outline_groups(block, generators)
                share_tables(block, generators)

    @classmethod
    def pending(cls, module: ModuleOp) -> str | None:
        for function in func.host_functions(module):
            for block in host_blocks(function):
                for op in block:
                    if isinstance(op, TensorOp) and Trait.CONSTANT not in op.traits:
                        return f"a '{op.name}' is in no kernel"
        return None
