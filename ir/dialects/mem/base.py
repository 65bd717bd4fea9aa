"""The `mem` dialect object, and what its ops need to know about memory."""

from __future__ import annotations

from typing import NamedTuple

from ir.core import metadata
from ir.core.attributes import SymbolRefAttr
from ir.core.builder import Builder
from ir.core.dialect import Dialect
from ir.core.facts import Trait
from ir.core.module import ModuleOp, enclosing_module
from ir.core.operation import Value
from ir.core.sizes import Size
from ir.core.types import HOST, ShapedType
from ir.dialects import dev, func, memref, rt
from ir.dialects.size import Number
from ir.target.host import host_of

ARGUMENT_ALIGNMENT = "mem.alignment"
"""On an argument of the entry that must be aligned to more than its element."""

dialect = Dialect("mem", "Views, pools and planned allocations.")


class MemoryRules(NamedTuple):
    alignment: int
    pointer_arithmetic: bool
    """Whether the host may add an offset to one of its pointers."""
    is_host: bool = False

    def buffer_alignment(self, size: int | None) -> int:
        """On the host alignment is only for speed, so a small buffer just keeps within one cache line."""
        if size is None or not self.is_host:
            return self.alignment
        return min(self.alignment, 1 << max(size - 1, 0).bit_length())


def memory_of(module: ModuleOp, device: str) -> MemoryRules:
    """The rules of a device's memory. One that the module does not declare is opaque."""
    if device == HOST:
        return MemoryRules(host_of(module).machine.alignment, True, is_host=True)
    if declaration := dev.declared_devices(module).get(device):
        return MemoryRules(declaration.alignment, declaration.pointer_arithmetic)
    return MemoryRules(1, False)


def allocate(build: Builder, type: ShapedType, alignment: int | None = None) -> Value:
    """A `memref.alloc`. MLIR needs an operand for each `?`, though it has a name."""
    sizes = [build(Number, size=size) for size in type.shape if isinstance(size, Size)]
    return build(memref.Alloc, sizes, [], alignment=alignment, result_types=[type])


def starts_buffer(value: Value) -> bool:
    """Whether a memref is certainly at offset 0. One that a caller, a loop or a branch hands in may not be."""
    op = value.producer
    if op is None:
        function = value.block.parent_op if value.block else None
        if not isinstance(function, func.Func):
            return False
        entry = metadata.read(enclosing_module(function), metadata.ENTRY, SymbolRefAttr)
        return function.sym_name == entry.name if entry else function.is_public
    if isinstance(op, memref.Cast):
        return starts_buffer(op.source)
    if isinstance(op, rt.View):
        return isinstance(op.source.producer, rt.PoolBytes)
    return Trait.ALLOCATES in op.traits or not (op.operands or op.regions)
