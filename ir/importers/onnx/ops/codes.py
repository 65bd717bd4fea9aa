"""Quantised weights of a float product, as the codes of `nn.dequantize_blocks`."""

from __future__ import annotations

import numpy as np

from ir.core.types import BF16, F16, F32, I8, UI8
from ir.dialects import nn
from ir.dialects.nn.blocks import in_blocks, pack_codes
from ir.importers.onnx.ops.integer import Dequantized
from ir.importers.vocabulary.tensor import Tensor
from ir.support.lazy import Array
from ir.support.rounding import divide_up, even_piece

_CODINGS = [(bits, offset) for bits in (2, 4, 8) for offset in (1 << bits - 1, 0)]
"""The bits of a code, and what is added to a signed or an unsigned number to give it."""
_LEAST_WEIGHTS = 1 << 16
"""Fewer take little room as floats."""
_LONGEST_BLOCK = 256


def from_codes(like: Tensor, codes: Array, scales: Array, zero_points: Array | None, **sizes: int) -> Tensor:
    if zero_points is not None and (zero_points == 1 << sizes["bits"] - 1).all():
        zero_points = None
    given = (None if array is None else like.emit.constant(array) for array in (codes, scales, zero_points))
    return like.emit.op(nn.DequantizeBlocks, *given, **sizes)


def integers_in_blocks(x: Tensor, scales: Tensor, zero_points: Tensor | None, axis: int, block: int) -> Tensor | None:
    """`(x - zero_points) * scales`, as codes of as few bits as hold them. None unless all are suitable constants."""
    if x.element not in (I8, UI8) or scales.element not in (F32, F16, BF16) or x.count == 0:
        return None
    numbers, factors = x.known, scales.known
    zeros = zero_points.known if zero_points else np.zeros((), np.int8)
    blocks = (*x.shape[:axis], divide_up(x.shape[axis], block), *x.shape[axis + 1 :])
    if numbers is None or factors is None or zeros is None:
        return None
    low, high = min(int(numbers.min()), int(zeros.min())), max(int(numbers.max()), int(zeros.max()))
    codings = [(bits, offset) for bits, offset in _CODINGS if low + offset >= 0 and high + offset < 1 << bits]
    if not codings or factors.shape != blocks or zeros.shape not in ((), blocks):
        return None
    bits, offset = codings[0]

    def coded(array: Array) -> Array:
        return np.moveaxis(array.astype(np.uint8) + np.uint8(offset), axis, -1)

    sizes = {"bits": bits, "block": (block := min(block, x.shape[axis])), "size": x.shape[axis]}
    codes = pack_codes(in_blocks(coded(numbers), block), bits)
    y = from_codes(x, codes, np.moveaxis(factors, axis, -1), coded(np.broadcast_to(zeros, blocks)), **sizes)
    return y.move_axis(-1, axis)


def kept_small(matrix: Tensor) -> Tensor:
    """A large matrix that is dequantised by column, with each scale repeated for blocks of it. Any other as it is."""
    given = Dequantized.behind(matrix) if matrix.rank == 2 and matrix.value.shaped.is_static else None
    if given is None or matrix.count < _LEAST_WEIGHTS or not given.varies_only_on(1):
        return matrix
    depth, width = matrix.shape
    block = even_piece(depth, _LONGEST_BLOCK)
    scales, zero_points = (each.broadcast(divide_up(depth, block), width) for each in given[1:])
    return integers_in_blocks(given.x, scales, zero_points, 0, block) or matrix
