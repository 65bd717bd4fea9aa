"""Removes the channels that a quantised layer multiplies only by zero.

Weight decay and pruning leave many of them once the weights are rounded. Float layers keep theirs, since zero times an
infinity is not zero.
"""

from __future__ import annotations

from copy import copy

from ir.core.builder import Builder
from ir.core.kernel import Elementwise
from ir.core.operation import Op, Value, is_constant
from ir.dialects import nn
from ir.passes.canonicalize.matching import is_float, rebuilt, sole_producer
from ir.rewrite.rules import Rewrite, rule
from ir.support.lazy import Array, np
from ir.support.rounding import round_up

_GRANULE = 8
"""The channels that stay are a multiple of this, to fill vectors."""


def _mixes_channels(op: Op) -> bool:
    """Whether `op` is a dense layer with constant weights, whose input and result have their channels on axis 1."""
    is_dense = op.groups == 1 if isinstance(op, nn.Conv) else isinstance(op, nn.MatMul) and len(op.y.shape) == 2
    return is_dense and all(map(is_constant, op.operands[1:]))


def _keeps_channels(op: Op) -> bool:
    """Whether each channel of the result comes from the same channel of the first operand, and from constants."""
    if not isinstance(op, nn.Conv | nn.Pool | nn.Reshape | Elementwise) or not all(map(is_constant, op.operands[1:])):
        return False
    x, y = op.operands[0], op.result
    if isinstance(op, nn.Conv):
        return op.groups == x.shape[1] == y.shape[1]
    return x.shape == y.shape if isinstance(op, Elementwise) else x.shape[:2] == y.shape[:2]


def _picked(build: Builder, constant: Value, kept: Array, axis: int) -> Value:
    """Unchanged where it is the same for every channel."""
    if axis < 0 or constant.shape[axis] == 1:
        return constant
    return nn.constant(build, np.take(np.asarray(constant.constant), kept, axis))


def _narrowed(build: Builder, op: Op, x: Value, kept: Array) -> Value:
    """`op` on `x`, with only the `kept` channels in its result."""
    build = Builder(build.block, build.anchor, op.location)
    if isinstance(op, nn.Reshape):
        return rebuilt(build, op, x, shape=(op.shape[0], len(kept), *op.shape[2:]))
    if isinstance(op, nn.Conv):
        constants = [_picked(build, each, kept, 0) for each in op.operands[1:]]
        return rebuilt(build, op, x, *constants, groups=1 if op.groups == 1 else len(kept))
    rank = len(op.result.shape)
    return rebuilt(build, op, x, *(_picked(build, each, kept, len(each.shape) - rank + 1) for each in op.operands[1:]))


@rule
def unused_channels(op: nn.Conv | nn.MatMul, build: Builder) -> Rewrite:
    x, weights, *bias = op.operands
    if is_float(weights) or not _mixes_channels(op) or x.shape[1] <= _GRANULE:
        return None
    chain = [sole_producer(x)]
    while (last := chain[-1]) and _keeps_channels(last):
        chain.append(sole_producer(last.operands[0]))
    if last is None or not _mixes_channels(last):
        return None
    axis = 1 if isinstance(op, nn.Conv) else 0
    is_used = np.any(np.asarray(weights.constant), tuple(at for at in range(len(weights.shape)) if at != axis))
    count = round_up(max(1, int(is_used.sum())), _GRANULE)
    if count >= x.shape[1]:
        return None
    kept, x = np.sort(np.argsort(~is_used, kind="stable")[:count]), last.operands[0]
    for link in filter(None, reversed(chain)):
        x = _narrowed(build, link, x, kept)
    # Built at a location of its own, so that it doesn't take on the names of the ops that it leaves dead.
    own = Builder(build.block, build.anchor, copy(op.location))
    return rebuilt(own, op, x, _picked(build, weights, kept, axis), *bias)
