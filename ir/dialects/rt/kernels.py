"""Launching kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core.codecs import SIZE, SIZES, SYMBOL
from ir.core.fields import attribute
from ir.core.operation import Executor
from ir.core.sizes import Size, certainly, names_in, possibly
from ir.core.types import DYNAMIC, I8, INDEX, MemRefType, Type
from ir.dialects import func, memref
from ir.dialects.producer import Producer
from ir.dialects.rt.base import DENSE_ON_HOST, STATIC, dialect
from ir.dialects.rt.simulator import bytes_of, kernel_arguments

KERNEL = "rt.kernel"
"""Marks a function that only kernels call. Like them, it sees no memory but what it is given."""


def _suits(parameter: Type, size: int) -> bool:
    """Only a buffer whose size has names may be passed as a memref of unknown length."""
    is_open = isinstance(size, Size) and isinstance(parameter, MemRefType) and parameter.shape == (DYNAMIC,)
    return DENSE_ON_HOST.accepts(parameter) and (is_open or STATIC.accepts(parameter))


@dialect.op("launch")
class Launch(Producer):
    """Run the kernel `callee` on the host.

    The kernel takes each input and output as a flat memref of the same bytes, then its thread's scratch space as
    bytes, if it has any, and then an index for each of `sizes`. Unless `tasks` is the number 1, it also takes two
    indices, and does the tasks from the first up to the second. Tasks are independent, and any thread may run any
    range of them. If named sizes make every output empty, the kernel is not run.
    """

    callee = attribute(SYMBOL)
    sizes = attribute(SIZES, default=())
    tasks = attribute(SIZE, default=1)
    resumes = attribute(bool, default=False)
    """The first 8 bytes of each thread's scratch space start as zeros, so that the kernel can tell its first range."""
    useful_threads = attribute(SIZE, default=0)
    """Where the work depends on named sizes: the most threads that it is worth sharing among. 0 for no limit."""
    work = attribute(SIZE, default=0)
    """Arithmetic operations, for profiles."""

    @property
    def kernel(self) -> func.Func:
        return func.callee_of(self, self.callee)

    def scratch_bytes(self, threads: int) -> int:
        return self.scratch * (threads if isinstance(self.tasks, Size) else min(threads, self.tasks))

    def verify(self) -> None:
        super().verify()
        if certainly(self.tasks < 1):
            raise self.error(f"needs at least one task, but got {self.tasks}")
        if self.resumes and certainly(self.scratch < 8):
            raise self.error("needs at least 8 bytes of scratch space to resume")
        sizes = [value.shaped.byte_size for value in (*self.inputs, *self.outputs)]
        sizes += [self.scratch] if self.scratch != 0 else []
        type, bounds = self.kernel.function_type, (INDEX,) * (len(self.sizes) + 2 * (self.tasks != 1))
        parameters = type.inputs[: len(sizes)]
        if (
            type.results
            or len(parameters) != len(sizes)
            or type.inputs[len(sizes) :] != bounds
            or not all(map(_suits, parameters, sizes))
        ):
            wanted = f"{len(sizes)} memrefs of known shape" + (
                f" and {'two' if len(bounds) == 2 else len(bounds)} indices" if bounds else ""
            )
            raise self.error(f"needs a kernel that takes {wanted} and returns nothing, but got {type}")
        for position, (parameter, size) in enumerate(zip(parameters, sizes, strict=True)):
            if STATIC.accepts(parameter) and possibly(parameter.byte_size > size):
                raise self.error(f"gives {size} bytes to the kernel's argument #{position}, of type '{parameter}'")

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        kernel = executor.symbol(self, self.callee)
        fresh = self.fresh_results(executor, operands)
        buffers = [*operands, *fresh]
        counts = [output.shaped.count for output in self.outputs]
        if names_in(*counts) and not any(map(executor.size, counts)):
            return fresh
        if self.scratch != 0 and not self.outs:
            buffers.append(memref.poisoned((executor.size(self.scratch),), I8))
        flat = kernel_arguments(self, buffers, kernel.regions[0].block.arguments)
        if self.resumes:
            bytes_of(buffers[-1])[:8] = 0
        indices = [*self.sizes, *((0, self.tasks) if self.tasks != 1 else ())]
        executor.call(kernel, [*flat, *map(executor.size, indices)])
        return fresh
