"""Weights in blocks, each with a scale of its own."""

from __future__ import annotations

from ir.core.builder import Builder
from ir.core.operation import Value, is_constant
from ir.core.types import BF16, F16, F32
from ir.dialects import nn
from ir.dialects.nn.blocks import in_blocks, pack_codes
from ir.passes.quantize.roles import is_finite
from ir.rewrite.rules import Rewrite, rule
from ir.support.lazy import Array, np

_BLOCK = 32
_STRETCHES = (0, -1, -0.5, 0.5)
"""How many steps beyond the last code a block's extreme weight may be put. Each is tried."""
_SMALL_TABLE = 1 << 16
"""Elements. A table of no more is left as it is."""


def _fit(blocks: Array, bits: int) -> tuple[Array, Array]:
    """The signed codes and the scale that leave each block the least squared error, of those that are tried."""
    half = 1 << bits - 1
    # There is one more negative code than positive ones, so the scale's sign gives it to the extreme weight.
    extreme = np.take_along_axis(blocks, abs(blocks).argmax(-1, keepdims=True), -1)
    shares = blocks / np.where(extreme == 0, 1, -extreme)
    best, factors, gains = np.zeros_like(shares), np.zeros_like(extreme), np.zeros_like(extreme)
    for stretch in _STRETCHES:
        codes = np.rint(shares * (half + stretch)).clip(-half, half - 1)
        overlap, length = (np.einsum("...i,...i", codes, other)[..., None] for other in (shares, codes))
        factor = overlap / np.maximum(length, 1)
        is_better = factor * overlap > gains
        best, factors = np.where(is_better, codes, best), np.where(is_better, factor, factors)
        gains = np.maximum(gains, factor * overlap)
    return best + half, (factors * -extreme)[..., 0]


def _in_blocks(build: Builder, like: Value, rows: Array, bits: int) -> Value:
    codes, scales = _fit(in_blocks(rows.astype(np.float32), _BLOCK), bits)
    parts = nn.constant(build, pack_codes(codes, bits)), nn.constant(build, scales, like.element)
    return build(nn.DequantizeBlocks, *parts, bits=bits, block=_BLOCK, size=rows.shape[-1])


def _is_float_matrix(value: Value) -> bool:
    is_matrix = is_constant(value) and len(value.shape) == 2 and value.shaped.count != 0
    return is_matrix and value.element in (F32, F16, BF16) and is_finite(value)


@rule
def int4_matmul(op: nn.MatMul, build: Builder) -> Rewrite:
    if not _is_float_matrix(op.b):
        return None
    weights = build(nn.Transpose, _in_blocks(build, op.b, np.asarray(op.b.constant).T, 4), permutation=(1, 0))
    return build(nn.MatMul, build(nn.RoundBlocks, op.a, block=_BLOCK), weights)


@rule
def int8_embedding(op: nn.Gather, build: Builder) -> Rewrite:
    """A row is used as it is, with no sum to average its errors, so it keeps eight bits in every scheme."""
    if op.axis != 0 or not _is_float_matrix(op.x) or op.x.shaped.count <= _SMALL_TABLE or op.x.shape[1] < _BLOCK:
        return None
    return build(nn.Gather, _in_blocks(build, op.x, np.asarray(op.x.constant), 8), op.indices, clamps=op.clamps)
