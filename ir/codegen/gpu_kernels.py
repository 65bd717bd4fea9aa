"""What every translation of a GPU kernel assumes, and what it can find out about the kernel's buffers."""

from __future__ import annotations

from ir.core.operation import Value
from ir.core.sizes import certainly
from ir.core.types import BF16, F16, F32, I8, I16, I32, I64, INDEX, MemRefType
from ir.dialects import gpu, memref

INDEX_BITS = 32
"""A GPU's registers have no more, so a wider index would double the work of every address."""

SHARED_ALIGNMENT = 16
"""Of each array that a work-group shares, in bytes: enough to read four floats at once."""

_ELEMENTS = (I8, I16, I32, I64, F16, BF16, F32)


def kernels_of(module: gpu.Module) -> list[gpu.Func]:
    """The module's kernels, checked. Distinct parameters of one must not overlap, unless both are only read."""
    for kernel in module.kernels:
        if not (kernel.sym_name.isidentifier() and kernel.sym_name.isascii()):
            raise kernel.error(f"cannot be compiled under the name '{kernel.sym_name}'")
        if len(kernel.body.blocks) > 1 or len(kernel.block.arguments) > len(kernel.parameters) + len(kernel.shared):
            raise kernel.error("cannot be compiled with private memory or with several blocks")
        for type in (value.type for value in kernel.block.arguments if not is_size(value)):
            if not isinstance(type, MemRefType) or not _is_flat(type) or type.element not in _ELEMENTS:
                raise kernel.error(f"cannot be compiled: '{type}' is not a flat buffer of a type that GPUs have")
            if certainly(type.count >= 1 << INDEX_BITS - 1):
                raise kernel.error(f"cannot be compiled: '{type}' is too long for an index of {INDEX_BITS} bits")
        if not all(array.shaped.is_static for array in kernel.shared):
            raise kernel.error("cannot be compiled: the arrays that a work-group shares need fixed sizes")
    return module.kernels


def is_size(parameter: Value) -> bool:
    """Whether it is a number, and no buffer."""
    return parameter.type == INDEX


def _is_flat(type: MemRefType) -> bool:
    return type.rank == 1 and type.is_sized and type.layout is None


def is_read_only(buffer: Value) -> bool:
    return all(isinstance(user, memref.Load) for user in buffer.users)
