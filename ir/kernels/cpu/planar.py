"""Convolutions at the edges of a function, whose arguments and results are stored by plane.

The contraction keeps channels innermost. Where a layer has little arithmetic, the transposes would take longer than it.
"""

from __future__ import annotations

import itertools
import math
from functools import partial

from ir.core.builder import Builder
from ir.core.kernel import Elementwise
from ir.core.operation import Value
from ir.core.sizes import certainly
from ir.core.types import F32
from ir.dialects import func, nn
from ir.rewrite.rules import Rewrite, rule
from ir.support.lazy import np

_LEAST_PIXELS, _LEAST_OUTPUTS = 128, 8
_MOST_WEIGHTS = 1 << 14
"""With more, the arithmetic hides the transposes, and packed weights pay."""
_MOST_TAPS = 32
_FURTHEST_RETURN = 4


def _is_only_returned(value: Value, depth: int = _FURTHEST_RETURN) -> bool:
    return all(
        isinstance(user, func.Return)
        or (depth > 0 and isinstance(user, Elementwise) and _is_only_returned(user.result, depth - 1))
        for user in value.users
    )


def _is_pointwise(op: nn.Conv) -> bool:
    return {*op.window, *op.strides} == {1}


def _spares_transposes(op: nn.Conv) -> bool:
    channels, outputs = op.x.shape[1], op.y.shape[1]
    if not _is_pointwise(op):
        taps = math.prod(op.window)
        return op.groups == 1 and taps <= _MOST_TAPS and 2 * channels * taps <= outputs and _is_only_returned(op.y)
    return 8 * outputs <= channels or _is_only_returned(op.y)


def _shifted_planes(build: Builder, op: nn.Conv) -> Value:
    """For each tap and channel, what it reads at every pixel."""
    x, rank = op.x, len(op.window)
    if any(op.pads):
        x = build(nn.Pad, x, low=[0, 0, *op.pads[:rank]], high=[0, 0, *op.pads[rank:]], value=0)
    if _is_pointwise(op):
        return x
    plane = partial(build, nn.Slice, x, sizes=(*x.shape[:2], *op.y.shape[2:]), steps=(1, 1, *op.strides))
    offsets = (range(0, size * apart, apart) for size, apart in zip(op.window, op.dilations, strict=True))
    return build(nn.Concat, [plane(starts=(0, 0, *tap)) for tap in itertools.product(*offsets)], axis=1)


@rule
def multiply_planes(op: nn.Conv, build: Builder) -> Rewrite:
    """The weights times the input, which puts the pixels in the lanes."""
    (batch, outputs, *spatial), groups, weights = op.y.shape, op.groups, op.weights.constant
    if op.x.producer is not None or op.y.element != F32 or weights is None or not 0 < weights.size <= _MOST_WEIGHTS:
        return None
    pixels, depth = math.prod(spatial), weights[0].size
    if not certainly(pixels >= _LEAST_PIXELS) or outputs < _LEAST_OUTPUTS * groups or not _spares_transposes(op):
        return None
    planes = build(nn.Reshape, _shifted_planes(build, op), shape=(batch, groups, depth, pixels))
    y = build(nn.MatMul, nn.constant(build, np.moveaxis(weights, 1, -1).reshape(groups, -1, depth)), planes)
    if op.bias:
        y = build(nn.Add, y, build(nn.Reshape, op.bias, shape=(groups, outputs // groups, 1)))
    return build(nn.Reshape, y, shape=op.y.shape)
