"""What `ir-opt` can make beside the module's text. Only imported when one is asked for, as it loads LLVM."""

from __future__ import annotations

from collections.abc import Sequence

from ir.codegen.llvm.objects import assembly
from ir.codegen.llvm.translate import translate
from ir.core.module import ModuleOp
from ir.core.types import TensorType
from ir.dialects import cf
from ir.passes.lift_cf_to_scf import LiftCfToScf
from ir.rewrite import manager, staging
from ir.rewrite.pipeline import make_pass
from ir.target.host import host_of

_LAST_NEEDED = "unpacked-api"


def _is_plain_mlir(module: ModuleOp) -> bool:
    """Whether the module is all loops and buffers, which translate as they stand."""
    for op in module.walk():
        arguments = [value for region in op.regions for block in region.blocks for value in block.arguments]
        has_tensors = any(isinstance(value.type, TensorType) for value in (*op.results, *arguments))
        if has_tensors or (op.dialect and not op.dialect.upstream) or isinstance(op, cf.Assert):
            return False
    return True


def host_code(module: ModuleOp, as_assembly: bool, strict: bool, observers: Sequence[manager.Observer]) -> str:
    LiftCfToScf().run(module)
    if not staging.has_passed(module, _LAST_NEEDED) and not _is_plain_mlir(module):
        manager.run(module, [make_pass(_LAST_NEEDED)], strict=strict, observers=observers)
    machine = host_of(module).machine
    text = translate(module, machine).text
    return assembly(text, machine) if as_assembly else text
