"""ONNX Runtime's operators on weights of a few bits, with a scale for each block."""

from __future__ import annotations

import math

import numpy as np

from ir.core.dtypes import to_dtype
from ir.core.types import UI8
from ir.dialects import nn
from ir.dialects.nn.blocks import in_blocks, unpack_codes
from ir.importers.onnx.node import Converters, Node
from ir.importers.onnx.ops.codes import from_codes, integers_in_blocks
from ir.importers.onnx.ops.linear import matrix_product
from ir.importers.onnx.ops.optimized import plus_optional
from ir.importers.vocabulary.tensor import Tensor
from ir.support.errors import Error, UnsupportedError
from ir.support.lazy import Array
from ir.support.rounding import divide_up

converts = Converters()

_BYTE_ACCURACY = 4
"""The `accuracy_level` that lets a product round its input to bytes."""

# What each of the 16 codes stands for in the two formats of bitsandbytes.
_FP4 = [sign * size / 12 for sign in (1, -1) for size in (0, 1 / 16, 8, 12, 4, 6, 2, 3)]
_NF4 = [
    -1.0, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0.0,
    0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0,
]  # fmt: skip


def _bits(node: Node) -> int:
    if (bits := node.int("bits", 4)) not in (2, 4, 8):
        raise UnsupportedError(f"weights of {bits} bits are not supported")
    return bits


def _shaped(node: Node, position: int, name: str, *shape: int) -> Array:
    array = node.input(position, widen=True).static(f"'{name}'")
    if array.size != math.prod(shape):
        raise Error(f"'{name}' must have {math.prod(shape)} elements, as {list(shape)}, not shape {list(array.shape)}")
    return array.reshape(shape)


@converts("com.microsoft.MatMulNBits", positive=["block_size", "K", "N"])
def block_quantized_matmul(node: Node) -> Tensor:
    if node.has_input(4) or node.flag("weight_prepacked"):
        raise UnsupportedError("reordered weights are not supported")
    if node.has_input(5):
        node.compute_in_f32()  # The bias is added before the sum is rounded.
    a, bits, block, depth, width = node.input(), _bits(node), *map(node.int, ("block_size", "K", "N"))
    blocks, zero_points = divide_up(depth, block), None
    codes = _shaped(node, 1, "B", width, blocks, divide_up(block * bits, 8))
    if node.has_input(3) and node.input(3).element == UI8:
        packed = _shaped(node, 3, "zero_points", width, divide_up(blocks * bits, 8))
        zero_points = unpack_codes(packed, bits)[:, :blocks]
    elif node.has_input(3):
        zero_points = _shaped(node, 3, "zero_points", width, blocks)
    scales = _shaped(node, 2, "scales", width, blocks).astype(to_dtype(a.element), copy=False)
    weights = from_codes(a, codes, scales, zero_points, bits=bits, block=block, size=depth)
    if node.int("accuracy_level", 0) == _BYTE_ACCURACY and a.shape[-1:] == (depth,):
        a = a.apply(nn.RoundBlocks, block=block)
    return plus_optional(node, matrix_product(a, weights.transpose(1, 0)), 5)


@converts("com.microsoft.MatMulBnb4", positive=["block_size", "K", "N"])
def coded_matmul(node: Node) -> Tensor:
    node.ignore("training_mode")
    a, block, depth, width = node.input(), *map(node.int, ("block_size", "K", "N"))
    packed, values = node.static(1, "B"), np.array(_NF4 if node.flag("quant_type") else _FP4, np.float32)
    weights = values[np.stack([packed >> 4, packed & 15], -1).reshape(-1)[: width * depth]]
    weights *= node.static(2, "absmax").astype(np.float32).repeat(block)[: weights.size]
    matrix = a.like(weights.reshape(width, depth))
    return matrix_product(a, matrix.transpose(1, 0) if node.flag("transB", True) else matrix)


@converts("com.microsoft.GatherBlockQuantized", positive=["block_size"])
def block_quantized_gather(node: Node) -> Tensor:
    stored, scales, bits = node.input(0, widen=True), node.input(2), _bits(node)
    axis, block = stored.axis(node.int("quantize_axis", 1)), node.int("block_size", 128)
    # Bytes hold several numbers along the last axis. The 4-bit types arrive widened, one to a byte.
    if stored.element == UI8:
        table = _packed_table(node, stored, axis, bits, block)
    else:
        stored.static("'data'")
        table = integers_in_blocks(stored, scales, node.optional(3, widen=True), axis, block)
    if table is None:
        raise Error(f"it needs a constant scale and zero point for each block of {block} on axis {axis} of its data")
    return table.take(node.input(1), node.int("gather_axis", 0))


def _packed_table(node: Node, stored: Tensor, axis: int, bits: int, block: int) -> Tensor | None:
    table, scales, zero_points = stored.static("'data'"), node.input(2), None
    *rows, size = (*stored.shape[:-1], stored.shape[-1] * 8 // bits)
    if node.has_input(3):
        zero_points = unpack_codes(node.static(3, "zero_points"), bits)[..., : scales.shape[-1]]
    if axis < len(rows) or block * bits % 8:
        zeros = stored.like(1 << bits - 1 if zero_points is None else zero_points)
        return integers_in_blocks(stored.like(unpack_codes(table, bits)), scales, zeros, axis, block)
    factors = _shaped(node, 2, "scales", *rows, divide_up(size, block))
    codes = in_blocks(table, block * bits // 8)
    return from_codes(stored, codes, factors, zero_points, bits=bits, block=block, size=size)
