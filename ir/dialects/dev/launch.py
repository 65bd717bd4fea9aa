"""Launching a GPU kernel on tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core.codecs import SIZE, SIZES
from ir.core.fields import attribute
from ir.core.operation import Executor
from ir.core.sizes import certainly
from ir.core.types import INDEX, join_types
from ir.dialects import gpu
from ir.dialects.dev.devices import dialect
from ir.dialects.gpu.launch import KERNEL_NAME, kernel_named
from ir.dialects.gpu.lockstep import run_kernel
from ir.dialects.producer import Producer
from ir.dialects.rt.base import SIZED
from ir.dialects.rt.simulator import kernel_arguments
from ir.support.errors import counted


@dialect.op("launch")
class Launch(Producer):
    """Run `groups` work-groups of a `gpu.func`, which takes each input and output as a flat memref of the same bytes.

    Unlike the `gpu.launch_func` that it becomes once memory is planned, it says which buffers it reads and writes.
    """

    kernel = attribute(KERNEL_NAME)
    groups = attribute(SIZE)
    """If it is a named size that comes to 0, nothing runs."""
    sizes = attribute(SIZES, default=())
    """What the kernel takes after the buffers, as indices."""
    reach = attribute(SIZE, default=0)
    """With named sizes: a bound on every index that the kernel computes."""

    @property
    def function(self) -> gpu.Func:
        return kernel_named(self, self.kernel)

    @property
    def extents(self) -> tuple[int, ...]:
        """Of the grid, and of a work-group."""
        return (self.groups, 1, 1, *(self.function.known_block_size or ()))

    def verify(self) -> None:
        super().verify()
        if len(self.extents) != 6 or any(certainly(extent < 1) for extent in self.extents):
            raise self.error("needs at least one work-group, and a kernel with a `known_block_size`")
        types, sizes = self.function.function_type.inputs, [v.shaped.byte_size for v in (*self.inputs, *self.outputs)]
        if [type.byte_size if SIZED.accepts(type) else type for type in types] != sizes + [INDEX] * len(self.sizes):
            more = f" and {counted(len(self.sizes), 'size')}" if self.sizes else ""
            raise self.error(f"passes buffers of {sizes} bytes{more}, but {self.kernel} takes ({join_types(types)})")

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        kernel, extents = self.function, list(map(executor.size, self.extents))
        fresh = self.fresh_results(executor, operands)
        flat = kernel_arguments(self, [*operands, *fresh], kernel.parameters)
        run_kernel(executor, kernel, extents[:3], extents[3:], [*flat, *map(executor.size, self.sizes)])
        return fresh
