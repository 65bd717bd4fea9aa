"""Estimates of work, in instructions. The numbers are those of int8 kernels on a Cortex-M4."""

from __future__ import annotations

from ir.core.kernel import Movement, TensorOp
from ir.core.sizes import Size
from ir.dialects import nn
from ir.kernels.fusion.body import computing_ops, constant_of, is_cheap
from ir.passes.cascades.stages import Stage
from ir.target.host import Cpu

_PRODUCT, _TAP, _ELEMENT = 1.1, 2.0, 2.0
"""For a multiply-add in a matrix product, for one in a window of one channel, and for any other op's element."""
_STORE = 7.0
"""To finish one of a layer's sums."""
_COPY = 0.7
"""For each byte."""
_CALL, _CHANNEL = 90, 8.0
"""For each stripe, and for each channel of each stripe."""
_PARTIAL_TILE = 0.4
"""In pixels."""


def _speed(machine: Cpu) -> float:
    """How many times fewer instructions a loop takes than in scalars."""
    return max(1, machine.vector_bytes / 3)


def _op_work(op: TensorOp, machine: Cpu) -> float:
    work, count = op.work(), op.results[0].shaped.count
    if isinstance(op, Movement | nn.Pad) or isinstance(work, Size) or isinstance(count, Size):
        return 0
    if isinstance(op, nn.MatMul | nn.Conv):
        is_depthwise = isinstance(op, nn.Conv) and op.groups > 1 == op.weights.shape[1]
        return (work / 2 * (_TAP if is_depthwise else _PRODUCT) + count * _STORE) / _speed(machine)
    return (count if is_cheap(op) else work) * _ELEMENT / _speed(machine)


def whole_work(group: nn.Fused, machine: Cpu) -> float:
    return sum(_op_work(op, machine) for op in computing_ops(group))


def stripe_overhead(stage: Stage) -> float:
    """What running by stripes adds: calls, partial tiles, and rows that are staged or computed more than once."""
    machine, stripes, calls = stage.generator.machine, stage.stripes, len(stage.written)
    total = calls * (_CALL + _CHANNEL * stage.result.shape[-1] / _speed(machine))
    for op in computing_ops(stage.group):
        if need := stage.needs.get(op.results[0]):
            repeats = (need.end - need.first).sum() / op.results[0].shape[need.axis]
            total += max(0, repeats - 1) * _op_work(op, machine)
        if isinstance(op, nn.Windowed) and (need := stage.needs.get(op.x)):
            repeats = (need.end - need.first).sum() / op.x.shape[need.axis]
            total += copy_work(max(0, repeats - 1) * op.x.shaped.byte_size, machine)
    pixels = stage.result.shaped.count // stage.result.shape[-1] // stage.all_rows * stripes.rows
    if pixels % stage.rules.tile_pixels:
        total += whole_work(stage.group, machine) * _PARTIAL_TILE / pixels
    if machine.l1_bytes:
        # Each stripe brings the weights into the cache again.
        weights = (value for value in stage.group.operands if constant_of(value) is not None)
        total += (calls - 1) * copy_work(sum(value.shaped.byte_size for value in weights), machine)
    return float(total)


def copy_work(size: float, machine: Cpu) -> float:
    return size * _COPY / _speed(machine)
