"""Floats as bit patterns, and their text, without NumPy."""

from __future__ import annotations

import math
import struct
from typing import Literal, NamedTuple

from ir.core.types import FloatType

_STRUCT_CODES = {"f16": ("<e", "<H"), "f32": ("<f", "<I"), "f64": ("<d", "<Q")}


class _Format(NamedTuple):
    exponent_bits: int
    fraction_bits: int
    bias: int
    specials: Literal["ieee", "nan is all ones", "nan is minus zero", "none"] = "ieee"

    @property
    def sign(self) -> int:
        return 1 << self.exponent_bits + self.fraction_bits

    @property
    def largest(self) -> int:
        """The bits of the largest finite value."""
        reserved = {"ieee": 1 << self.fraction_bits, "nan is all ones": 1}.get(self.specials, 0)
        return self.sign - 1 - reserved


_FORMATS = {
    "f4E2M1FN": _Format(2, 1, 1, "none"),
    "f6E2M3FN": _Format(2, 3, 1, "none"),
    "f6E3M2FN": _Format(3, 2, 3, "none"),
    "f8E5M2": _Format(5, 2, 15),
    "f8E4M3": _Format(4, 3, 7),
    "f8E3M4": _Format(3, 4, 3),
    "f8E4M3FN": _Format(4, 3, 7, "nan is all ones"),
    "f8E5M2FNUZ": _Format(5, 2, 16, "nan is minus zero"),
    "f8E4M3FNUZ": _Format(4, 3, 8, "nan is minus zero"),
    "f8E4M3B11FNUZ": _Format(4, 3, 11, "nan is minus zero"),
    "bf16": _Format(8, 7, 127),
    "tf32": _Format(8, 10, 127),
    "f80": _Format(15, 63, 16383),  # And a bit for the leading one, which the others leave implicit.
    "f128": _Format(15, 112, 16383),
}
_SCALE, _SCALE_BIAS, _SCALE_NAN = "f8E8M0FNU", 127, 0xFF
"""A bare exponent: no sign, no fraction and no zero."""


def _encode(value: float, format: _Format) -> int:
    sign = format.sign if math.copysign(1, value) < 0 else 0
    if math.isnan(value) and format.specials == "ieee":
        return sign | format.largest + 1 | 1 << format.fraction_bits - 1
    magnitude = format.largest + 1
    if value == 0:
        magnitude = 0
    elif math.isfinite(value):
        exponent = max(math.frexp(value)[1] - 1, 1 - format.bias)
        significand = round(math.ldexp(abs(value), format.fraction_bits - exponent))
        magnitude = min(magnitude, (exponent + format.bias - 1 << format.fraction_bits) + significand)
    if format.specials == "none":
        return sign | min(magnitude, format.largest)
    # One past the largest value is infinity or NaN, whichever the format has.
    return magnitude if format.specials == "nan is minus zero" and magnitude == 0 else sign | magnitude


def _decode(bits: int, format: _Format) -> float:
    sign, magnitude = -1.0 if bits & format.sign else 1.0, bits & format.sign - 1
    if format.specials == "nan is minus zero" and bits == format.sign:
        return math.nan
    if magnitude > format.largest:
        return sign * math.inf if format.specials == "ieee" and magnitude == format.largest + 1 else math.nan
    exponent, fraction = divmod(magnitude, 1 << format.fraction_bits)
    significand = fraction + (1 << format.fraction_bits if exponent else 0)
    try:
        return sign * math.ldexp(significand, max(exponent, 1) - format.bias - format.fraction_bits)
    except OverflowError:
        return sign * math.inf


def float_to_bits(value: float, type: FloatType) -> int:
    """The nearest value of `type`, ties to even."""
    if type.name in _STRUCT_CODES:
        as_float, as_integer = _STRUCT_CODES[type.name]
        try:
            packed = struct.pack(as_float, value)
        except OverflowError:
            packed = struct.pack(as_float, math.copysign(math.inf, value))
        return int(struct.unpack(as_integer, packed)[0])
    if type.name == _SCALE:
        if not 0 <= value < math.inf:
            return _SCALE_NAN
        fraction, exponent = math.frexp(value)
        return min(max(exponent - (fraction < 0.75) + _SCALE_BIAS, 0), _SCALE_NAN) if value else 0
    bits = _encode(value, _FORMATS[type.name])
    if type.name == "f80":
        head, fraction_bits = divmod(bits, 1 << 63)
        return head << 64 | bool(head & 0x7FFF) << 63 | fraction_bits
    return bits


def bits_to_float(bits: int, type: FloatType) -> float:
    if type.name in _STRUCT_CODES:
        as_float, as_integer = _STRUCT_CODES[type.name]
        return float(struct.unpack(as_float, struct.pack(as_integer, bits))[0])
    if type.name == _SCALE:
        return math.nan if bits == _SCALE_NAN else math.ldexp(1, bits - _SCALE_BIAS)
    if type.name == "f80":
        bits = bits >> 64 << 63 | bits & (1 << 63) - 1
    return _decode(bits, _FORMATS[type.name])


def format_float(bits: int, type: FloatType) -> str:
    """A literal that reads back as the same bits."""
    value = bits_to_float(bits, type)
    if math.isfinite(value):
        for digits in (6, 8, 16):
            text = f"{value:.{digits}e}"
            if float_to_bits(float(text), type) == bits:
                return text
    return f"0x{bits:0{(type.width + 3) // 4}X}"
