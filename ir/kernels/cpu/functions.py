"""Vector code for what the C library and the integer divider would do a lane at a time."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from ir.core.kernel import Function, KernelBuilder, Lanes, Number, Operator
from ir.core.types import F32, F64, I1, IntegerType
from ir.dialects import nn
from ir.kernels import approximations, series
from ir.kernels.builder.arithmetic import InstructionSet, register_type, width_of
from ir.kernels.fusion.kernel import GroupKernel
from ir.target.host import Cpu

_Table = dict[str, Callable[[KernelBuilder, Lanes], Lanes]]
_PERIODIC: _Table = {"sin": series.sin, "cos": series.cos, "tan": series.tan}
_SHARED: _Table = _PERIODIC | {
    "asin": series.asin, "acos": series.acos, "atan": series.atan, "sinh": series.sinh, "cosh": series.cosh,
    "expm1": series.expm1,
}  # fmt: skip
_DOUBLE: _Table = _SHARED | {"exp": series.exp, "tanh": series.tanh}
_SINGLE: _Table = _SHARED | {
    "log": approximations.log, "log1p": approximations.log1p, "asinh": series.asinh, "acosh": series.acosh,
    "atanh": series.atanh,
}  # fmt: skip

_EXACT_QUOTIENT = 2.0**28
"""Up to this, an `f64` holds the product of a quotient and an `f32` divisor exactly."""


class VectorFunctions(GroupKernel):
    def __init__(self, group: nn.Fused, machine: Cpu) -> None:
        has_extremes = machine.has_fma and not machine.is_x86
        instructions = InstructionSet(machine.vector_bytes, machine.has_fma, has_extremes, machine.table_bytes)
        super().__init__(group, instructions)
        self._has_own_functions = machine.has_fma and not machine.is_microcontroller
        self._is_c_source = machine.is_c99

    def function(self, name: Function, x: Lanes) -> Lanes:
        if self._is_c_source:
            return self.library_function(name, x)
        element, library = register_type(x.type), partial(super().function, name, x)
        own = (_DOUBLE if element == F64 else _SINGLE).get(name)
        if own is None or not self._has_own_functions:
            return library()
        y = Lanes(self, own(self, Lanes(self, x.value, element)).value, x.type)
        return self._unless(self.function("abs", x) > series.LARGEST_ANGLE, y, library) if name in _PERIODIC else y

    def binary(self, operator: Operator, a: Number, b: Number) -> Lanes:
        a, b = self._pair(a, b)
        plain = partial(super().binary, operator, a, b)
        if operator not in ("div", "rem") or not self._has_own_functions or a.type.byte_size > 4:
            return plain()
        if not isinstance(a.type, IntegerType):
            return self._remainder(a, b, plain) if operator == "rem" else plain()
        # LLVM multiplies by the inverse of a constant.
        if b.value in self._known or width_of(a.value) == width_of(b.value) == 1:
            return plain()
        quotient = self._quotient(a, b)
        return quotient if operator == "div" else self.select(self.compare("eq", b, 0), 0, a - quotient * b)

    def _quotient(self, a: Lanes, b: Lanes) -> Lanes:
        """Of integers, by way of floats with bits enough that no quotient is rounded up to a whole one."""
        assert isinstance(a.type, IntegerType)
        wide, is_zero = F64 if a.type.width > 16 else F32, self.compare("eq", b, 0)
        ratio = self.select(is_zero, 0, self.cast(a, wide) / self.cast(b, wide))
        least, greatest = a.type.bounds
        return self.cast(self.select(ratio > greatest, least, ratio), a.type)

    def _remainder(self, a: Lanes, b: Lanes, library: Callable[[], Lanes]) -> Lanes:
        dividend, divisor = (self.cast(self.function("abs", x), F64) for x in (a, b))
        quotient = self.function("trunc", dividend / divisor)
        size = self.cast(self.multiply_add(quotient, -divisor, dividend), F32)
        y = Lanes(self, series.with_sign_of(self, size, Lanes(self, a.value, F32)).value, a.type)
        return self._unless((quotient > _EXACT_QUOTIENT) | self.compare("eq", divisor, math.inf), y, library)

    def _unless(self, is_rare: Lanes, usual: Lanes, rare: Callable[[], Lanes]) -> Lanes:
        """Computes `rare` only if a lane needs it."""
        has_rare = self.cast(self.lane_bits(is_rare), I1)
        (value,) = self.choose(
            has_rare.value, lambda: [self.select(is_rare, rare(), usual).value], lambda: [usual.value]
        )
        return Lanes(self, value, usual.type)
