"""Launching kernels, and failing inside them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core.codecs import SYMBOL
from ir.core.constraints import BOOL
from ir.core.dtypes import to_dtype
from ir.core.facts import Machine
from ir.core.fields import attribute, operand
from ir.core.operation import Op
from ir.dialects.mem import Producer
from ir.dialects.rt.base import dialect
from ir.support.diagnostics import DiagnosticError
from ir.support.lazy import np


@dialect.op("launch")
class Launch(Producer):
    """Run the kernel `callee` on the host.

    The kernel takes each input and output as a flat memref of the same bytes, then its thread's scratch space as
    bytes, if it has any. With more than one task it also takes two indices, and does the tasks from the first up
    to the second. Tasks are independent, and any thread may run any range of them.
    """

    callee = attribute(SYMBOL)
    tasks = attribute(int, default=1)
    work = attribute(int, default=0)
    """Arithmetic operations, for profiles."""

    def scratch_bytes(self, threads: int) -> int:
        return self.scratch * min(threads, self.tasks)

    def execute(self, machine: Machine, operands: Sequence[Any]) -> Sequence[Any]:
        kernel = machine.symbol(self, self.callee)
        fresh = [np.empty(result.shape, to_dtype(result.element)) for result in self.results]
        buffers = [*operands, *fresh]
        if self.scratch and not self.outs:
            buffers.append(np.full(self.scratch, 0xFF, np.uint8))
        flat = [
            np.ascontiguousarray(buffer).reshape(-1).view(to_dtype(parameter.element))[: parameter.shape[0]]
            for buffer, parameter in zip(buffers, kernel.regions[0].block.arguments, strict=False)
        ]
        machine.call(kernel, [*flat, 0, self.tasks] if self.tasks > 1 else flat)
        return fresh


@dialect.op("check")
class Check(Op):
    """Unless `condition` holds, stop the run with `message`, naming this op's node."""

    condition = operand(BOOL)
    message = attribute(str)

    def evaluate(self, condition: bool) -> None:
        if not condition:
            raise DiagnosticError(self.message, self.location)
