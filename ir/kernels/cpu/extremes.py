"""The range that dynamic quantisation needs, in one pass over the tensor."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from ir.core.builder import Builder
from ir.core.index import Index, Position, unflatten
from ir.core.kernel import Lanes
from ir.core.operation import Op, Value
from ir.core.sizes import possibly
from ir.core.types import F32, I32, UI32
from ir.dialects import nn
from ir.kernels.cpu.generator import HostGenerator
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.fusion.body import linear_layout
from ir.kernels.fusion.generator import Schedule
from ir.rewrite.rules import Rewrite, rule

_OPPOSITE = {"min": "max", "max": "min"}
_SHORTEST = 32
"""For fewer elements, loops do better with a range in each lane."""


def _is_quantized(x: Value) -> bool:
    moved = (user.result for user in x.users if isinstance(user, nn.Reshape | nn.Transpose | nn.Pad))
    return any(isinstance(user, nn.Quantize) for user in x.users) or any(map(_is_quantized, moved))


def _comes_before(op: Op | None, other: Op) -> bool:
    while op is not None and op is not other:
        op = op.next
    return op is other


@rule
def join_extremes(op: nn.Reduce, build: Builder) -> Rewrite:
    """The earlier of a minimum and a maximum stands for both."""
    x, axes = op.x, op.axes
    if op.kind not in _OPPOSITE or x.element != F32 or not possibly(math.prod(op.extents) >= _SHORTEST):
        return None
    twins = (each for each in x.users if isinstance(each, nn.Reduce) and each.kind == _OPPOSITE[op.kind])
    twin = next((each for each in twins if each.axes == axes and _comes_before(op, each)), None)
    if twin is None or axes != tuple(range(axes[0], len(x.shape))):
        return None
    while axes[0] == 0 and isinstance(x.producer, nn.Reshape | nn.Transpose):
        x = x.producer.x
    if not _is_quantized(x):
        return None
    both = build(nn.Extremes, x, axis=axes[0])
    others = both.shape[1:]

    def end(of: nn.Reduce) -> Value:
        starts = [int(of.kind == "max"), *[0] * len(others)]
        half = build(nn.Slice, both, starts=starts, sizes=[1, *others], steps=[1] * len(starts))
        return build(nn.Reshape, half, shape=of.y.shape)

    twin.replace_with([end(twin)])
    return end(op)


class Extremes(HostGenerator[Schedule]):
    name = "extremes"
    anchors = (nn.Extremes,)
    takes_named_sizes = True
    takes_epilogue = False

    def accepts(self, op: Op) -> bool:
        return op.operands[0].element == F32

    def emit(self, k: HostKernel, anchors: Sequence[Op], schedule: Schedule) -> None:
        (op,) = anchors
        assert isinstance(op, nn.Extremes)
        shape, axes = op.x.shape, list(range(op.axis, len(op.x.shape)))
        if layout := linear_layout(op.x):
            # Any order gives the same, so take that of memory.
            axes.sort(key=lambda axis: -abs(k.typical(layout[2][axis])))
        extents, count = [shape[axis] for axis in axes], math.prod(shape[: op.axis])
        with k.tasks(count) as (number, _):

            def element(at: Index) -> Lanes:
                inner = dict(zip(axes, unflatten(at, extents), strict=True))
                position: Position = (*unflatten(number, shape[: op.axis]), *(inner[axis] for axis in sorted(axes)))
                return k.read(op.x, position)

            # As integers, the bits need no test for NaN. These three hold both ends, and a NaN if there is one.
            found = k.reduce_together((("min", I32), ("max", I32), ("max", UI32)), math.prod(extents), element)
            candidates, is_empty = [k.bitcast(bits, F32) for bits in found], found[0] > found[1]
            k.outputs[0].store(number, k.select(is_empty, math.inf, reduce(k.minimum, candidates)))
            k.outputs[0].store(number + count, k.select(is_empty, -math.inf, reduce(k.maximum, candidates)))
