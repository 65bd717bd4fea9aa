"""Has a half-precision graph compute in `f32`, which is what the quantiser starts from."""

from __future__ import annotations

from ir.core.builder import Builder
from ir.core.kernel import Elementwise
from ir.core.operation import Op, Value, is_constant
from ir.core.types import BF16, F16, F32
from ir.dialects import nn
from ir.passes.canonicalize.matching import rebuilt
from ir.passes.canonicalize.quantized import Picking


def _can_widen(op: Op) -> bool:
    if not isinstance(op, nn.Conv | nn.MatMul | nn.AveragePool | nn.Reduce | Picking | Elementwise):
        return False
    is_table = isinstance(op, Picking) and is_constant(op.operands[0])
    is_weights = isinstance(op.operands[0].producer, nn.DequantizeBlocks) if op.operands else True
    if is_table or is_weights or isinstance(op, nn.Cast | nn.Dequantize) or op.dialect is not nn.dialect:
        return False
    return op.result.element in (F16, BF16) and not (isinstance(op, nn.MatMul) and not is_constant(op.b))


def widen_halves(root: Op) -> bool:
    """Whether there was anything to widen."""
    wide: dict[Value, Value] = {}
    for op in list(filter(_can_widen, root.walk())):
        build = Builder.before(op)
        operands = [
            wide.get(value) or (build(nn.Cast, value, to=F32) if value.element in (F16, BF16) else value)
            for value in op.operands
        ]
        y = rebuilt(build, op, operands) if isinstance(op, nn.Concat) else rebuilt(build, op, *operands)
        narrow = build(nn.Cast, y, to=op.result.element)
        wide[narrow] = y
        op.replace_with(narrow)
    return bool(wide)
