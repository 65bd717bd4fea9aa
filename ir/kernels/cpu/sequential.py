"""The generator for any op that defines `generate`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ir.core.kernel import TensorOp
from ir.core.operation import Op
from ir.dialects import nn
from ir.kernels.builder.memory import Dense
from ir.kernels.cpu.generator import HostGenerator
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.fusion.generator import Schedule


class Sequential(HostGenerator[Schedule]):
    """Runs an op's own `generate` hook. Threads share it only if it calls `each_task`."""

    name = "sequential"
    anchors = (TensorOp,)
    takes_named_sizes = True
    takes_epilogue = False

    def accepts(self, op: Op) -> bool:
        return op.defines("generate")

    def lane_axis(self, op: Op) -> None:
        return None

    def takes_prologue(self, op: Op, operand: int) -> bool:
        return isinstance(op, nn.Update) and operand == 1

    def anchors_of(self, group: nn.Fused) -> list[Op]:
        return [op for op in group.body.block if isinstance(op, TensorOp) and op.defines("generate")]

    def emit(self, k: HostKernel, anchors: Sequence[Op], schedule: Schedule) -> None:
        (op,) = anchors
        assert isinstance(op, TensorOp)
        k.node, k.repeats_work = op.location, True
        results = [Dense(memory, result.shape) for memory, result in zip(k.outputs, op.results, strict=True)]
        readers = [partial(k.read, operand) for operand in op.operands]
        source = op.operands[0] if op.defines("generate_in_place") else None
        while source and source.has_one_use and isinstance(source.producer, nn.Reshape | nn.EnsureShape):
            source = source.producer.x
        if source and source in k.inputs and source.has_one_use:
            k.updated = source
            op.generate_in_place(k, readers, results)
        else:
            op.generate(k, readers, results)
