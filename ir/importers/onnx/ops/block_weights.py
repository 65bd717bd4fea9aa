"""ONNX Runtime's operators on weights of a few bits, with a scale for each block. The weights become floats."""

from __future__ import annotations

import math

import numpy as np

from ir.core.types import BF16, F16
from ir.importers.onnx.node import Converters, Node
from ir.importers.onnx.ops.linear import half_precision_layer, matrix_product
from ir.importers.onnx.ops.optimized import plus_optional
from ir.importers.vocabulary.tensor import Tensor
from ir.support.errors import UnsupportedError
from ir.support.lazy import Array
from ir.support.rounding import divide_up

converts = Converters()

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


def _unpacked(packed: Array, bits: int) -> Array:
    """The numbers in each row of bytes, lowest bits first."""
    parts = [(packed >> shift) & ((1 << bits) - 1) for shift in range(0, 8, bits)]
    return np.stack(parts, -1).reshape(*packed.shape[:-1], -1)


@converts("com.microsoft.MatMulNBits", positive=["block_size", "K", "N"])
def block_quantized_matmul(node: Node) -> Tensor:
    node.ignore("accuracy_level")
    a, bits, block, depth, width = node.input(), _bits(node), *map(node.int, ("block_size", "K", "N"))
    if node.has_input(4) or node.flag("weight_prepacked"):
        raise UnsupportedError("reordered weights are not supported")
    blocks, zeros = divide_up(depth, block), np.asarray(1 << bits - 1)
    weights = _unpacked(node.static(1, "B").reshape(width, -1), bits).reshape(width, blocks, block).astype(np.float32)
    if node.has_input(3):
        zeros = node.static(3, "zero_points").reshape(width, -1)
        zeros = (_unpacked(zeros, bits)[:, :blocks] if zeros.dtype == np.uint8 else zeros).reshape(width, blocks, 1)
    weights -= zeros.astype(np.float32)
    weights *= node.static(2, "scales").reshape(width, blocks, 1).astype(np.float32)
    matrix = a.like(weights.reshape(width, -1)[:, :depth]).transpose(1, 0)
    if node.has_input(5) and a.element in (F16, BF16) and a.rank > 0 and a.count != 0:
        *leading, last = a.shape
        return half_precision_layer(a.reshape(math.prod(leading), last), matrix, node.input(5)).reshape(*leading, width)
    return plus_optional(node, matrix_product(a, matrix), 5)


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
    table, given = stored.static("'data'"), node.optional(3, widen=True)
    # Bytes hold several numbers along the last axis. The 4-bit types arrive widened, one to a byte.
    is_packed = table.dtype == np.uint8
    table = (_unpacked(table, bits) if is_packed else table).astype(np.float32)
    blocks = np.arange(table.shape[axis]) // block
    if given:
        zeros = given.static("'zero_points'")
        table -= (_unpacked(zeros, bits) if is_packed else zeros).take(blocks, axis)
    elif is_packed:
        table -= 1 << bits - 1
    table *= scales.static("'scales'").astype(np.float32).take(blocks, axis)
    return scales.like(table).take(node.input(1), node.int("gather_axis", 0))
