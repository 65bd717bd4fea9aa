"""`f16` and `bf16` from and to `f32`, by their bits. Vulkan's own conversions may round either way, or flush."""

from __future__ import annotations

from ir.codegen.spirv.words import Code, Glsl
from ir.codegen.spirv.writer import SpirvWriter
from ir.core.floats import float_to_bits
from ir.core.types import BF16, F32, I1, I32, Type

_INFINITY = 0x7F800000
_REBIAS = 127 - 15
_SUBNORMAL_UNIT = 2.0**-24


def _with(w: SpirvWriter, code: Code, word: int, number: int) -> int:
    return w.compute(code, I32, word, w.constant(number))


def _below(w: SpirvWriter, word: int, bound: int, if_so: int, otherwise: int) -> int:
    return w.compute(Code.Select, I32, w.compute(Code.ULessThan, I1, word, w.constant(bound)), if_so, otherwise)


def _times(w: SpirvWriter, x: int, factor: float) -> int:
    return w.exactly(w.compute(Code.FMul, F32, x, w.constant(float_to_bits(factor, F32), F32)))


def widen(w: SpirvWriter, half: int, type: Type) -> int:
    bits = w.compute(Code.UConvert, I32, half)
    if type == BF16:
        return w.compute(Code.Bitcast, F32, _with(w, Code.ShiftLeftLogical, bits, 16))
    magnitude = _with(w, Code.BitwiseAnd, bits, 0x7FFF)
    shifted = _with(w, Code.ShiftLeftLogical, magnitude, 13)
    subnormal = w.compute(Code.Bitcast, I32, _times(w, w.compute(Code.ConvertUToF, F32, magnitude), _SUBNORMAL_UNIT))
    finite = _below(w, magnitude, 0x400, subnormal, _with(w, Code.IAdd, shifted, _REBIAS << 23))
    unsigned = _below(w, magnitude, 0x7C00, finite, _with(w, Code.BitwiseOr, shifted, _INFINITY))
    sign = _with(w, Code.ShiftLeftLogical, _with(w, Code.BitwiseAnd, bits, 0x8000), 16)
    return w.compute(Code.Bitcast, F32, w.compute(Code.BitwiseOr, I32, unsigned, sign))


def narrow(w: SpirvWriter, single: int, type: Type) -> int:
    """To the nearest, and ties to even."""
    bits = w.compute(Code.Bitcast, I32, single)
    magnitude, dropped = _with(w, Code.BitwiseAnd, bits, 0x7FFFFFFF), 16 if type == BF16 else 13
    odd = _with(w, Code.BitwiseAnd, _with(w, Code.ShiftRightLogical, magnitude, dropped), 1)
    raised = _with(w, Code.IAdd, w.compute(Code.IAdd, I32, magnitude, odd), (1 << dropped - 1) - 1)
    short = _with(w, Code.ShiftRightLogical, raised, dropped)
    if type != BF16:
        units = w.call(Glsl.RoundEven, F32, _times(w, w.compute(Code.Bitcast, F32, magnitude), 1 / _SUBNORMAL_UNIT))
        subnormal, normal = w.compute(Code.ConvertFToU, I32, units), _with(w, Code.ISub, short, _REBIAS << 10)
        finite = _below(w, magnitude, float_to_bits(2.0**-14, F32), subnormal, normal)
        short = _below(w, magnitude, float_to_bits(2.0**16, F32), finite, w.constant(0x7C00))
    short = _below(w, magnitude, _INFINITY + 1, short, w.constant(0x7FC0 if type == BF16 else 0x7E00))
    sign = _with(w, Code.BitwiseAnd, _with(w, Code.ShiftRightLogical, bits, 16), 0x8000)
    return w.compute(Code.UConvert, type, w.compute(Code.BitwiseOr, I32, short, sign))
