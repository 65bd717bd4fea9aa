"""Launching kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core.codecs import SYMBOL
from ir.core.fields import attribute
from ir.core.operation import Executor
from ir.core.types import I8, INDEX
from ir.dialects import func, memref
from ir.dialects.producer import Producer
from ir.dialects.rt.base import DENSE_ON_HOST, STATIC, dialect
from ir.dialects.rt.simulator import bytes_of, kernel_arguments


@dialect.op("launch")
class Launch(Producer):
    """Run the kernel `callee` on the host.

    The kernel takes each input and output as a flat memref of the same bytes, then its thread's scratch space as
    bytes, if it has any. With more than one task it also takes two indices, and does the tasks from the first up
    to the second. Tasks are independent, and any thread may run any range of them.
    """

    callee = attribute(SYMBOL)
    tasks = attribute(int, default=1)
    resumes = attribute(bool, default=False)
    """The first 8 bytes of each thread's scratch space start as zeros, so that the kernel can tell its first range."""
    work = attribute(int, default=0)
    """Arithmetic operations, for profiles."""

    @property
    def kernel(self) -> func.Func:
        return func.callee_of(self, self.callee)

    def scratch_bytes(self, threads: int) -> int:
        return self.scratch * min(threads, self.tasks)

    def verify(self) -> None:
        super().verify()
        if self.tasks < 1:
            raise self.error(f"needs at least one task, but got {self.tasks}")
        if self.resumes and self.scratch < 8:
            raise self.error("needs at least 8 bytes of scratch space to resume")
        sizes = [value.shaped.byte_size for value in (*self.inputs, *self.outputs)]
        sizes += [self.scratch] if self.scratch else []
        type, bounds = self.kernel.function_type, (INDEX, INDEX) if self.tasks > 1 else ()
        parameters = type.inputs[: len(sizes)]
        if (
            type.results
            or len(parameters) != len(sizes)
            or type.inputs[len(sizes) :] != bounds
            or not all(STATIC.accepts(parameter) and DENSE_ON_HOST.accepts(parameter) for parameter in parameters)
        ):
            wanted = f"{len(sizes)} memrefs of known shape" + (" and two indices" if bounds else "")
            raise self.error(f"needs a kernel that takes {wanted} and returns nothing, but got {type}")
        for position, (parameter, size) in enumerate(zip(parameters, sizes, strict=True)):
            if parameter.byte_size > size:
                raise self.error(f"gives {size} bytes to the kernel's argument #{position}, of type '{parameter}'")

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        kernel = executor.symbol(self, self.callee)
        fresh = [memref.poisoned(result.shape, result.element) for result in self.results]
        buffers = [*operands, *fresh]
        if self.scratch and not self.outs:
            buffers.append(memref.poisoned((self.scratch,), I8))
        flat = kernel_arguments(self, buffers, kernel.regions[0].block.arguments)
        if self.resumes:
            bytes_of(buffers[-1])[:8] = 0
        executor.call(kernel, [*flat, 0, self.tasks] if self.tasks > 1 else flat)
        return fresh
