"""Launching a GPU kernel on tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core.fields import attribute
from ir.core.operation import Executor
from ir.core.types import join_types
from ir.dialects import gpu, memref
from ir.dialects.dev.devices import dialect
from ir.dialects.gpu.launch import KERNEL_NAME, kernel_named
from ir.dialects.gpu.lockstep import run_kernel
from ir.dialects.producer import Producer
from ir.dialects.rt.base import STATIC
from ir.dialects.rt.simulator import kernel_arguments


@dialect.op("launch")
class Launch(Producer):
    """Run `groups` work-groups of a `gpu.func`, which takes each input and output as a flat memref of the same bytes.

    Unlike the `gpu.launch_func` that it becomes once memory is planned, it says which buffers it reads and writes.
    """

    kernel = attribute(KERNEL_NAME)
    groups = attribute(int)

    @property
    def function(self) -> gpu.Func:
        return kernel_named(self, self.kernel)

    @property
    def sizes(self) -> tuple[int, ...]:
        """Of the grid, and of a work-group."""
        return (self.groups, 1, 1, *(self.function.known_block_size or ()))

    def verify(self) -> None:
        super().verify()
        if len(self.sizes) != 6 or min(self.sizes) < 1:
            raise self.error("needs at least one work-group, and a kernel with a `known_block_size`")
        types, sizes = self.function.function_type.inputs, [v.shaped.byte_size for v in (*self.inputs, *self.outputs)]
        if [type.byte_size if STATIC.accepts(type) else None for type in types] != sizes:
            raise self.error(f"passes buffers of {sizes} bytes, but {self.kernel} takes ({join_types(types)})")

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        kernel, fresh = self.function, [memref.poisoned(result.shape, result.element) for result in self.results]
        flat = kernel_arguments(self, [*operands, *fresh], kernel.parameters)
        run_kernel(executor, kernel, self.sizes[:3], self.sizes[3:], flat)
        return fresh
