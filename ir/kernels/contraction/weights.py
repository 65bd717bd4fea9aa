"""A contraction's constants: packing its weights, and moving an integer input's zero point into the bias."""

from __future__ import annotations

from collections.abc import Sequence

from ir.core.builder import Builder
from ir.core.dtypes import to_dtype
from ir.core.operation import Op, Value
from ir.core.types import BF16, IntegerType, Type
from ir.dialects import nn
from ir.dialects.nn.quantized import bounds_of
from ir.kernels.contraction.epilogue import bias_holder
from ir.kernels.fusion.body import constant_of
from ir.kernels.fusion.draft import Draft
from ir.support.lazy import Array, np
from ir.target.host import Cpu

_BEYOND_F16, _BEYOND_BF16 = (1 << 13) - 1, (1 << 16) - 1
"""The bits of an `f32` that each half-precision type lacks."""
_EXACT_IN_F32 = 1 << 24


def by_column(op: Op) -> Array:
    """The weights by output channel, row and column of the window, plane of the window, and input channel."""
    given = constant_of(op.operands[1])
    assert given is not None
    return given.transpose(column_order(op)) if isinstance(op, nn.Conv) else given.reshape(given.shape[-2:]).T


def are_finite(op: Op) -> bool:
    """Whether they give 0 for 0, so that such products may be skipped."""
    return bool(np.isfinite(by_column(op)).all())


def column_order(op: nn.Conv) -> list[int]:
    """The axes of the weights in the order of `by_column`."""
    window = range(2, len(op.weights.shape))
    return [0, *window[-2:], *window[:-2], 1]


def from_columns(build: Builder, op: Op, value: Value) -> Value:
    """The inverse of `by_column`, as ops, from any element type that holds the weights."""
    original, order = op.operands[1].shaped, column_order(op) if isinstance(op, nn.Conv) else [1, 0]
    value = build(nn.Transpose, value, permutation=[order.index(axis) for axis in range(len(order))])
    if value.shape != original.shape:
        value = build(nn.Reshape, value, shape=original.shape)
    return value if value.element == original.element else build(nn.Cast, value, to=original.element)


def pack(draft: Draft, op: Op, weights: Array, view: Sequence[int], tiles: Sequence[int], order: Sequence[int]) -> None:
    """Store `weights`, which are ordered `by_column`; see `nn.unpack` for the layout."""
    draft.pack(op, 1, weights, view, tiles, order, lambda build, value: from_columns(build, op, value))


def pack_operand(
    draft: Draft, op: Op, operand: int, tiles: Sequence[int], order: Sequence[int], cpu: Cpu | None = None
) -> None:
    """Pack a constant along its own axes. With `cpu`, floats are `narrowed` for it."""
    given, element = constant_of(op.operands[operand]), op.operands[operand].element
    assert given is not None
    array = narrowed(given, cpu) if cpu else given
    widen = None if array is given else lambda build, value: build(nn.Cast, value, to=element)
    draft.pack(op, operand, array, array.shape, tiles, order, widen)


def narrowed(array: Array, cpu: Cpu) -> Array:
    """`f32` numbers in half the bytes, if that loses no bit of any, and the CPU can widen them as it loads them."""
    if array.dtype != np.float32 or not cpu.vector_bytes:
        return array
    # A repeated number is read once: a splat may stand for more than memory holds.
    bits = array[*(slice(None if stride else 1) for stride in array.strides), ...].view(np.uint32)
    # Most arrays are ruled out by their first numbers.
    if (bits[..., :1] & _BEYOND_F16).any():
        return array
    if not np.bitwise_or.reduce(bits, axis=None) & _BEYOND_BF16:
        return array.astype(to_dtype(BF16))
    if cpu.is_x86 and not cpu.has("f16c"):
        return array
    with np.errstate(all="ignore"):
        halves = array.astype(np.float16)
    return halves if np.array_equal(halves, array) else array


def zero_point_of(op: Op) -> int:
    return op.zero_point if isinstance(op, nn.Conv | nn.MatMul) else 0


def sign_flip(x: Type, staged: Type) -> int:
    """What turns bytes into those of the other signedness, where an instruction wants that."""
    return bounds_of(staged)[0] - bounds_of(x)[0] if isinstance(x, IntegerType) and staged.byte_size == 1 else 0


def holds_differences(op: Op, staged: Type) -> bool:
    """Whether `staged` holds any integer of the input less the zero point, and any weight."""
    (low, high), zero_point = bounds_of(staged), zero_point_of(op)
    ends = (*(end - zero_point for end in bounds_of(op.operands[0].element)), *bounds_of(op.operands[1].element))
    return low <= min(ends) and max(ends) <= high


def sums_are_exact_in_floats(op: Op, plain: Array, bias: Array | int = 0) -> bool:
    """Whether `f32` holds every sum of an integer layer with the weights `plain`, which are ordered `by_column`."""
    sizes = abs(plain.astype(np.int64)).reshape(len(plain), -1).sum(1)
    greatest = ((1 << 8 * op.operands[0].element.byte_size) - 1) * sizes + abs(np.asarray(bias, np.int64))
    return bool(greatest.max() < _EXACT_IN_F32)


def fold_zero_point(draft: Draft, op: Op, weights: Array, offset: int = 0) -> Array | None:
    """Kernels multiply an integer input plus `offset`, with its zero point for padding, and the bias makes up for that.

    The body is rewritten to say so, and keeps its meaning. Gives the new bias; None for floats, which need none of it.
    """
    if not isinstance(op.result.element, IntegerType):
        return None
    assert isinstance(op, nn.Conv | nn.MatMul)
    totals = weights.reshape(len(weights), -1).sum(1, dtype=np.int64)
    start: Array = (totals * -(op.zero_point + offset)).astype(np.int32)
    if isinstance(op, nn.Conv) and any(op.pads):
        rank = len(op.window)
        low, high = (0, 0, *op.pads[:rank]), (0, 0, *op.pads[rank:])
        op.replace_operand(op.x, Builder.before(op)(nn.Pad, op.x, low=low, high=high, value=op.zero_point))
        op.pads = (0,) * (2 * rank)
    op.zero_point = -offset
    holder = bias_holder(op)
    bias = constant_of(holder.operands[-1]) if holder else None
    if holder is None or bias is None:
        _add_bias(op, draft.add_constant(start))
        return start
    start += bias
    draft.replace_operand(holder, len(holder.operands) - 1, start, lambda build, value: value)
    return start


def _add_bias(op: Op, bias: Value) -> None:
    if isinstance(op, nn.Conv):
        op.set_operands((*op.operands, bias))
        return
    users = list(op.result.users)
    biased = Builder.after(op)(nn.Add, op.result, bias)
    for user in users:
        user.replace_operand(op.result, biased)
