"""Tensors that are quantised in blocks along their last axis, each block with a scale of its own."""

from __future__ import annotations

from ir.core.constraints import FLOAT, exactly, one_of, tensor
from ir.core.fields import attribute, operand, optional_operand, result
from ir.core.index import Position
from ir.core.kernel import KernelBuilder, Lanes, Reader, TensorOp
from ir.core.operation import Op, Value
from ir.core.sizes import Size
from ir.core.types import BF16, F16, F32, I32, UI8, Type
from ir.dialects.nn.base import as_result, dialect
from ir.dialects.nn.movement import Transpose
from ir.support.lazy import Array, np
from ir.support.rounding import divide_up

_REAL = one_of(exactly(F32), exactly(F16), exactly(BF16))
LEAST_SCALE = 2.0**-126
"""The least normal `f32`. A subnormal scale is so coarse that a quotient might not fit a byte."""


def pack_codes(numbers: Array, bits: int) -> Array:
    """Each row of unsigned `numbers` as bytes, lowest bits first. Zeros fill up the last."""
    per_byte = 8 // bits
    packed = np.zeros((*numbers.shape[:-1], divide_up(numbers.shape[-1], per_byte)), np.uint8)
    for place in range(per_byte):
        part = numbers[..., place::per_byte].astype(np.uint8)
        packed[..., : part.shape[-1]] |= part << place * bits
    return packed


def unpack_codes(packed: Array, bits: int) -> Array:
    """The numbers in each row of bytes, lowest bits first."""
    parts = [(packed >> shift) & ((1 << bits) - 1) for shift in range(0, 8, bits)]
    return np.stack(parts, -1).reshape(*packed.shape[:-1], packed.shape[-1] * len(parts))


def in_blocks(x: Array, block: int) -> Array:
    """`x` with its last axis cut in two: blocks, and places in a block. Zeros fill up the last block."""
    missing = -x.shape[-1] % block
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, missing)]) if missing else x
    return padded.reshape(*x.shape[:-1], divide_up(x.shape[-1], block), block)


def _check_blocks(op: Op, block: int, size: int) -> None:
    if block < 1 or isinstance(size, Size) or size < 0:
        raise op.error(f"cannot cut an axis of size {size} into blocks of {block}")


@dialect.op("dequantize_blocks")
class DequantizeBlocks(TensorOp):
    """`(code - zero_point) * scale` along a last axis of `size`, in the scales' type.

    `codes` is `[..., blocks, bytes]`. The bytes of a block hold `block` unsigned numbers of `bits` bits, lowest bits
    first. `scales` and `zero_points` are `[..., blocks]`. Without zero points, each is `2 ** (bits - 1)`.

    Constant codes stay as they are where a matmul sums along their blocks, or a gather picks their rows.
    """

    codes = operand(tensor(exactly(UI8), min_rank=2))
    scales = operand(tensor(_REAL, min_rank=1))
    zero_points = optional_operand(tensor(one_of(exactly(UI8), FLOAT)))
    bits = attribute(int)
    block = attribute(int)
    size = attribute(int)
    y = result(tensor())

    @staticmethod
    def behind(weights: Value) -> DequantizeBlocks | None:
        """The op whose transpose is the matrix `weights`, so that a matmul sums along its blocks."""
        move = weights.producer
        source = move.x.producer if isinstance(move, Transpose) and move.permutation == (1, 0) else None
        return source if isinstance(source, DequantizeBlocks) else None

    @property
    def middle(self) -> int:
        """The zero point where there are none."""
        return 1 << self.bits - 1

    def infer(self) -> Type:
        if self.bits not in (2, 4, 8):
            raise self.error(f"expects codes of 2, 4 or 8 bits, not {self.bits}")
        _check_blocks(self, self.block, self.size)
        blocks = (*self.codes.shape[:-2], divide_up(self.size, self.block))
        wanted = ((*blocks, divide_up(self.block * self.bits, 8)), blocks, blocks)
        for name, value, shape in zip(("codes", "scales", "zero points"), self.operands, wanted, strict=False):
            if value.shape != shape:
                raise self.error(f"expects {name} of shape {list(shape)}, got {list(value.shape)}")
        return self.scales.shaped.with_shape((*blocks[:-1], self.size))

    def evaluate(self, codes: Array, scales: Array, zero_points: Array | None = None) -> Array:
        values = unpack_codes(codes, self.bits)[..., : self.block].astype(np.float32)
        values -= self.middle if zero_points is None else zero_points[..., None].astype(np.float32)
        values *= scales[..., None].astype(np.float32)
        return as_result(self, values.reshape(*scales.shape[:-1], scales.shape[-1] * self.block)[..., : self.size])

    def compute(
        self, k: KernelBuilder, at: Position, codes: Reader, scales: Reader, zero_points: Reader | None = None
    ) -> Lanes:
        number, within = divmod(at[-1], self.block)
        block, (byte, place) = (*at[:-1], number), divmod(within, 8 // self.bits)
        code = k.cast(codes((*block, byte)), I32) >> k.from_index(place * self.bits, I32) & (1 << self.bits) - 1
        centred = k.cast(code, F32) - (k.cast(zero_points(block), F32) if zero_points else self.middle)
        return k.cast(centred * k.cast(scales(block), F32), self.y.element)


@dialect.op("round_blocks")
class RoundBlocks(TensorOp):
    """Round to what signed bytes can hold, with a scale for each `block` elements of the last axis.

    The result is `round(x / scale) * scale`, computed in `f32` with halves to even. `scale` is the block's greatest
    magnitude over 127, and at least `2 ** -126`. A block that holds a NaN or an infinity becomes all NaN.

    It marks an input that a product with `nn.dequantize_blocks` may multiply as integers.
    """

    x = operand(tensor(_REAL, min_rank=1))
    block = attribute(int)
    y = result(tensor())

    def infer(self) -> Type:
        _check_blocks(self, self.block, self.x.shape[-1])
        return self.x.type

    def scales(self, x: Array) -> Array:
        """For each element."""
        greatest = abs(in_blocks(x.astype(np.float32), self.block)).max(-1)
        scales: Array = np.maximum(greatest / np.float32(127), np.float32(LEAST_SCALE))
        return scales.repeat(self.block, -1)[..., : x.shape[-1]]

    def evaluate(self, x: Array) -> Array:
        scales = self.scales(x)
        return as_result(self, np.rint(x.astype(np.float32) / scales) * scales)

    @staticmethod
    def scale_for(k: KernelBuilder, greatest: Lanes) -> Lanes:
        """Of a block whose greatest magnitude that is. NaN for an infinity."""
        return k.maximum(greatest / 127, LEAST_SCALE) + (greatest - greatest)

    def compute(self, k: KernelBuilder, at: Position, x: Reader) -> Lanes:
        def magnitude(within: Position) -> Lanes:
            place, zero = at[-1] // self.block * self.block + within[0], k.constant(0, F32)
            value = k.inside((place,), self.x.shape[-1:], lambda: k.cast(x((*at[:-1], place)), F32), zero)
            return k.function("abs", value)

        scale = self.scale_for(k, k.reduce("max", F32, [self.block], magnitude))
        return k.cast(k.function("round", k.cast(x(at), F32) / scale) * scale, self.y.element)
