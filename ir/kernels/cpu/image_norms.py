"""Instance and group norms of an image whose channels lie innermost, as they do after a convolution.

They arrive as a layer norm, whose rows are scattered over the image. Reductions read it as it lies.
"""

from __future__ import annotations

from ir.core.builder import Builder
from ir.core.kernel import Elementwise
from ir.core.operation import Value
from ir.core.sizes import names_in
from ir.core.types import F32
from ir.dialects import nn
from ir.kernels.cpu.transposing import WIDE
from ir.rewrite.rules import Rewrite, rule

_FURTHEST_CONVOLUTION = 8


def _has_channels_last(x: Value, depth: int = _FURTHEST_CONVOLUTION) -> bool:
    op, rank = x.producer, len(x.shape)
    if isinstance(op, nn.Transpose):
        return op.permutation[1] == rank - 1
    if not depth or not isinstance(op, Elementwise | nn.Slice | nn.Pad | nn.Concat | nn.Gather):
        return isinstance(op, nn.Windowed)
    return any(_has_channels_last(each, depth - 1) for each in op.operands if len(each.shape) == rank)


def _is_all(row: Value, number: float) -> bool:
    known = (row.producer.x if isinstance(row.producer, nn.Broadcast) else row).constant
    return known is not None and bool((known == number).all())


@rule
def reduce_over_pixels(op: nn.Reshape | nn.LayerNorm, build: Builder) -> Rewrite:
    norm = op.x.producer if isinstance(op, nn.Reshape) and op.x.has_one_use else op
    if not isinstance(norm, nn.LayerNorm) or len(norm.x.shape) != 3 or norm.x.element != F32:
        return None
    x = norm.x.producer.x if op is not norm and isinstance(norm.x.producer, nn.Reshape) else norm.x
    if x.shape != op.y.shape or len(x.shape) < 3 or not (_is_all(norm.scale, 1) and _is_all(norm.bias, 0)):
        return None
    (batch, channels, *spatial), groups = x.shape, norm.x.shape[1]
    if names_in(channels, groups) or channels < WIDE or channels % groups or norm.x.shape[0] != batch:
        return None
    if not _has_channels_last(x):
        return None

    def mean(values: Value) -> Value:
        means = build(nn.Reduce, values, kind="mean", axes=range(2, 2 + len(spatial)))
        if groups == channels:
            return means
        grouped = build(nn.Reshape, means, shape=(batch, groups, channels // groups))
        shared = build(nn.Broadcast, build(nn.Reduce, grouped, kind="mean", axes=[2]), shape=grouped.shape)
        return build(nn.Reshape, shared, shape=means.shape)

    # Each difference has one reader, whose kernel computes it.
    centre = mean(x)
    centred = build(nn.Sub, x, centre)
    variance = build(nn.Add, mean(build(nn.Mul, centred, centred)), nn.constant(build, norm.epsilon, F32))
    inverse = build(nn.Div, nn.constant(build, 1, F32), build(nn.Sqrt, variance))
    return build(nn.Mul, build(nn.Sub, x, centre), inverse)
