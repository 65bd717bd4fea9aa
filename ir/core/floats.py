"""Floats as bit patterns, and their text, without NumPy."""

from __future__ import annotations

import math
import struct

from ir.core.types import FloatType

_STRUCT_CODES = {"f16": ("<e", "<H"), "f32": ("<f", "<I"), "f64": ("<d", "<Q")}


def float_to_bits(value: float, type: FloatType) -> int:
    """The nearest value of `type`, ties to even."""
    if type.name == "bf16":
        single = float_to_bits(value, FloatType("f32"))
        return single >> 16 | 0x40 if math.isnan(value) else (single + 0x7FFF + (single >> 16 & 1)) >> 16
    as_float, as_integer = _STRUCT_CODES[type.name]
    try:
        packed = struct.pack(as_float, value)
    except OverflowError:
        packed = struct.pack(as_float, math.copysign(math.inf, value))
    return int(struct.unpack(as_integer, packed)[0])


def bits_to_float(bits: int, type: FloatType) -> float:
    if type.name == "bf16":
        return bits_to_float(bits << 16, FloatType("f32"))
    as_float, as_integer = _STRUCT_CODES[type.name]
    return float(struct.unpack(as_float, struct.pack(as_integer, bits))[0])


def format_float(bits: int, type: FloatType) -> str:
    """A literal that reads back as the same bits."""
    value = bits_to_float(bits, type)
    if math.isfinite(value):
        for digits in (6, 8, 16):
            text = f"{value:.{digits}e}"
            if float_to_bits(float(text), type) == bits:
                return text
    return f"0x{bits:0{(type.width + 3) // 4}X}"
