"""The `lift-cf-to-scf` pass."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ir.core.branches import Branch, Edge, erase_unreachable_blocks
from ir.core.builder import Builder
from ir.core.module import ModuleOp
from ir.core.operation import Block, Op, Region, UnregisteredOp
from ir.core.types import Type
from ir.dialects import cf, func, gpu, rt, scf
from ir.passes.lift_cf_to_scf.stack import extend_stack_buffers
from ir.passes.lift_cf_to_scf.structuring import structure
from ir.rewrite.passes import Pass, count


@dataclass(frozen=True)
class LiftCfToScf(Pass):
    """Replace the branches between blocks by `scf.if`, `scf.for` and `scf.while`, without copying any op.

    It takes any graph of blocks, with irreducible loops and several returns too. Whatever compiles a module runs it
    first, at any stage: the default pipeline's other passes, but for `canonicalize`, take one block in each region.
    """

    name = "lift-cf-to-scf"

    def run(self, module: ModuleOp) -> None:
        self.run_nested(module)

    def run_nested(self, op: Op) -> None:
        functions: dict[Op, None] = {}
        for region in reversed(list(_with_branches(op))):
            assert region.parent is not None
            functions |= dict.fromkeys((region.parent, *region.parent.ancestors()))
            _lift(region.parent, region)
            count("regions lifted")
        for function in functions:
            if isinstance(function, func.Func):
                extend_stack_buffers(function)

    @classmethod
    def pending(cls, module: ModuleOp) -> str | None:
        return "it has branches between blocks" if any(_with_branches(module)) else None


def _ending(op: Op) -> tuple[type[Op] | None, Sequence[Type]] | None:
    """The terminator that leaves a region of `op`, and what it takes."""
    match op:
        case func.Func():
            return func.Return, op.function_type.results
        case gpu.Func():
            return gpu.Return, op.function_type.results
        case scf.ExecuteRegion():
            return scf.Yield, [result.type for result in op.results]
        case rt.Protect():
            return None, ()
    return None


def _with_branches(root: Op) -> Iterator[Region]:
    """Outermost first. A region with another dialect's terminators stays, for a pass that knows them."""
    for op in root.walk():
        for region in op.regions:
            ending = _ending(op) if len(region.blocks) > 1 else None
            if ending and all(_is_known(block.last, ending[0]) for block in region.blocks):
                yield region


def _is_known(last: Op | None, terminator: type[Op] | None) -> bool:
    if terminator is None:
        return not (isinstance(last, UnregisteredOp) and last.successors)
    return isinstance(last, cf.Br | cf.CondBr | cf.Switch | terminator)


def _lift(op: Op, region: Region) -> None:
    erase_unreachable_blocks(region)
    if len(region.blocks) == 1:
        return
    terminator, types = _ending(op) or (None, ())
    end, location = Block(types), op.location
    for block in region.blocks:
        if not isinstance(last := block.last, Branch):
            values = last.operands if last and terminator else ()
            if last and terminator:
                location = last.location
                last.erase()
            cf.jump(Builder(block, None, location), Edge(end, values))
    if terminator:
        end.append(terminator(end.arguments, location=location))
    region.append(end)
    structure(region)
