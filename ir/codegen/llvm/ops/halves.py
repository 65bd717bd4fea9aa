"""`f16` and `bf16`: they are held as 16-bit integers, and computed on as `f32`."""

from __future__ import annotations

from ir.codegen.llvm.emitter import Emitter, lanes_of, mangle, splat, vector_of
from ir.core.types import BF16, F16, Type, element_of


class _Words:
    """Instructions on a scalar or a vector of 32-bit words, whose operands may be Python ints."""

    def __init__(self, e: Emitter, lanes: int) -> None:
        self.e, self.lanes = e, lanes
        self.word, self.single, self.flag = (vector_of(lanes, element) for element in ("i32", "float", "i1"))

    def _operand(self, operand: str | int) -> str:
        return operand if isinstance(operand, str) else splat(self.lanes, "i32", operand)

    def __call__(self, instruction: str, lhs: str, rhs: str | int) -> str:
        return self.e.compute(f"{instruction} {self.word} {lhs}, {self._operand(rhs)}")

    def select(self, condition: str, if_true: str | int, if_false: str | int) -> str:
        choices = ", ".join(f"{self.word} {self._operand(choice)}" for choice in (if_true, if_false))
        return self.e.compute(f"select {self.flag} {condition}, {choices}")

    def to_float(self, bits: str) -> str:
        return self.e.compute(f"bitcast {self.word} {bits} to {self.single}")

    def to_bits(self, single: str) -> str:
        return self.e.compute(f"bitcast {self.single} {single} to {self.word}")

    def as_floats(self, instruction: str, bits: str, literal: str) -> str:
        constant = splat(self.lanes, "float", literal)
        return self.to_bits(self.e.compute(f"{instruction} {self.single} {self.to_float(bits)}, {constant}"))


def is_half(type: Type) -> bool:
    return element_of(type) in (F16, BF16)


def _in_hardware(e: Emitter, type: Type) -> bool:
    machine = e.module.machine
    return element_of(type) == F16 and (machine.has("f16c") if machine.is_x86 else machine.has_fma)


def widen(e: Emitter, operand: str, type: Type) -> str:
    """A half-width value as `f32`."""
    w = _Words(e, lanes_of(type))
    if _in_hardware(e, type):
        half = vector_of(w.lanes, "half")
        return e.compute(f"fpext {half} {e.compute(f'bitcast {e.type(type)} {operand} to {half}')} to {w.single}")
    bits = e.compute(f"zext {e.type(type)} {operand} to {w.word}")
    if element_of(type) == BF16:
        return w.to_float(w("shl", bits, 16))
    magnitude = w("shl", w("and", bits, 0x7FFF), 13)
    # Multiplying by 2^112 moves the exponent's bias, and normalises a subnormal.
    finite = w.as_floats("fmul", magnitude, "0x46F0000000000000")
    magnitude = w.select(w("icmp uge", magnitude, 0x7C00 << 13), w("or", magnitude, 0x7F800000), finite)
    return w.to_float(w("or", magnitude, w("shl", w("and", bits, 0x8000), 16)))


def narrow(e: Emitter, operand: str, type: Type) -> str:
    """The value of the half-width `type` nearest to an `f32`, ties to even."""
    w = _Words(e, lanes_of(type))
    if _in_hardware(e, type):
        half = vector_of(w.lanes, "half")
        return e.compute(f"bitcast {half} {e.compute(f'fptrunc {w.single} {operand} to {half}')} to {e.type(type)}")
    bits = w.to_bits(operand)
    magnitude = w("and", bits, 0x7FFFFFFF)

    def rounded(dropped: int) -> str:
        odd = w("and", w("lshr", magnitude, dropped), 1)
        return w("lshr", w("add", w("add", magnitude, odd), (1 << dropped - 1) - 1), dropped)

    if element_of(type) == BF16:
        short, nan = rounded(16), 0x7FC0
    else:
        # Adding 0.5 leaves a subnormal's rounded mantissa in the low bits.
        subnormal = w("sub", w.as_floats("fadd", magnitude, "0.5"), 0x3F000000)
        short = w.select(w("icmp ult", magnitude, 0x38800000), subnormal, w("sub", rounded(13), 112 << 10))
        short, nan = w.select(w("icmp uge", magnitude, 0x47800000), 0x7C00, short), 0x7E00
    short = w.select(w("icmp ugt", magnitude, 0x7F800000), nan, short)
    signed = w("or", short, w("and", w("lshr", bits, 16), 0x8000))
    return e.compute(f"trunc {w.word} {signed} to {e.type(type)}")


def round_to_odd(e: Emitter, operand: str, lanes: int) -> str:
    """An `f64` as an `f32` that a second rounding takes to where a single one would have."""
    w, double = _Words(e, lanes), vector_of(lanes, "double")
    single = e.compute(f"fptrunc {double} {operand} to {w.single}")
    back = e.compute(f"fpext {w.single} {single} to {double}")
    near, exact = (e.call(f"llvm.fabs.{mangle(double)}", double, (double, value)) for value in (back, operand))
    bits = w.to_bits(single)
    truncated = w.select(e.compute(f"fcmp ogt {double} {near}, {exact}"), w("sub", bits, 1), bits)
    return w.to_float(w.select(e.compute(f"fcmp one {double} {near}, {exact}"), w("or", truncated, 1), bits))
