"""The arithmetic of `KernelBuilder`, in terms of the primitives that both renderers have."""

from __future__ import annotations

from abc import abstractmethod

from ir.core.kernel import Function, KernelBuilder, Lanes, Number, Operator, Predicate
from ir.core.types import BF16, F16, F32, I1, I32, UI8, UI16, UI32, FloatType, IntegerType, Type
from ir.kernels.gpu import functions
from ir.kernels.gpu.kernel import Immediate, Primitive, Register, Scalar
from ir.support.errors import UnsupportedError
from ir.support.lazy import np


def register_type(element: Type) -> Type:
    """What holds an element while a kernel works on it."""
    if element in (F16, BF16, F32):
        return F32
    if isinstance(element, IntegerType) and element.width in (1, 8, 16, 32, 64):
        return element
    raise UnsupportedError(f"the GPU kernels have no {element} arithmetic")


def storage_type(element: Type) -> Type:
    """What holds an element in a buffer."""
    return UI8 if element == I1 else UI16 if element in (F16, BF16) else register_type(element)


def immediate(value: float, type: Type) -> Immediate:
    if isinstance(type, IntegerType):
        bits = int(bool(value)) if type == I1 else int(value) % (1 << type.width)
    else:
        with np.errstate(over="ignore"):
            bits = int(np.float32(value).view(np.uint32))
    return Immediate(f"{bits:x}", type)


class Arithmetic(KernelBuilder):
    @abstractmethod
    def assign(self, primitive: Primitive, type: Type, *operands: Scalar) -> Register: ...

    def _apply(self, primitive: Primitive, type: Type, *operands: Lanes) -> Lanes:
        return Lanes(self, self.assign(primitive, register_type(type), *(x.value for x in operands)), type)

    def _alike(self, *numbers: Number) -> list[Lanes]:
        type = next(number.type for number in numbers if isinstance(number, Lanes))
        return [number if isinstance(number, Lanes) else self.constant(number, type) for number in numbers]

    def constant(self, value: float, type: Type) -> Lanes:
        return Lanes(self, immediate(value, register_type(type)), type)

    def bitcast(self, x: Lanes, type: Type) -> Lanes:
        return self._apply("bitcast", type, x)

    def function(self, name: Function, x: Lanes) -> Lanes:
        if isinstance(x.type, IntegerType):
            return x if x.type.is_unsigned else self.select(x < 0, -x, x)
        if name in ("abs", "ceil", "floor", "round", "trunc", "sqrt"):
            return self._apply(name, x.type, x)
        if name not in functions.FUNCTIONS:
            raise UnsupportedError(f"the GPU kernels have no '{name}' function")
        return Lanes(self, functions.FUNCTIONS[name](self, self.cast(x, F32)).value, x.type)

    def binary(self, operator: Operator, a: Number, b: Number) -> Lanes:
        a, b = self._alike(a, b)
        if operator == "max" or operator == "min":
            beaten = a < b if operator == "max" else a > b
            if isinstance(a.type, FloatType) and not _is_number(b):
                beaten = beaten | self.compare("ne", b, b)
            return self.select(beaten, b, a)
        if operator == "pow":
            if b.value == immediate(2, F32):
                return a * a
            return Lanes(self, functions.power(self, self.cast(a, F32), self.cast(b, F32)).value, a.type)
        if isinstance(a.type, IntegerType):
            if operator == "div" or operator == "rem":
                return self._divide(operator, a, b, a.type)
            if operator == "shl" or operator == "shr":
                return self._apply(operator, a.type, a, b & (a.type.width - 1))
            if a.type == I1 and operator in ("add", "mul"):
                return a | b if operator == "add" else a & b
        elif operator == "rem":
            raise UnsupportedError("the GPU kernels have no remainder of floats")
        return self._apply(operator, a.type, a, b)

    def _divide(self, primitive: Primitive, a: Lanes, b: Lanes, type: IntegerType) -> Lanes:
        if isinstance(b.value, Immediate) and 0 < int(b.value.bits, 16) <= type.bounds[1]:
            return self._apply(primitive, type, a, b)
        traps = self.compare("eq", b, 0)
        if not type.is_unsigned:
            traps = traps | self.compare("eq", b, -1)
        # Dividing by 0 or -1 gives what multiplying by it does.
        special = a * b if primitive == "div" else 0
        return self.select(
            traps, special, self._apply(primitive, type, a, self.select(traps, self.constant(1, type), b))
        )

    def multiply_add(self, a: Lanes, b: Number, addend: Number) -> Lanes:
        if isinstance(a.type, FloatType):
            return self._apply("fma", a.type, *self._alike(a, b, addend))
        return a * b + addend

    def compare(self, predicate: Predicate, a: Number, b: Number) -> Lanes:
        return self._apply(predicate, I1, *self._alike(a, b))

    def select(self, condition: Lanes, a: Number, b: Number) -> Lanes:
        a, b = self._alike(a, b)
        return self._apply("select", a.type, condition, a, b)

    def cast(self, x: Lanes, type: Type) -> Lanes:
        if type == I1:
            return x if x.type == I1 else self.compare("ne", x, 0)
        if type in (F16, BF16):
            return self.from_storage(self.to_storage(Lanes(self, self.cast(x, F32).value, type)), type)
        if x.value.type == register_type(type):
            return Lanes(self, x.value, type)
        if isinstance(x.type, FloatType) and type.byte_size < 4:
            x = self._apply("convert", I32, x)
        return self._apply("convert", type, x)

    def to_storage(self, x: Lanes) -> Lanes:
        if x.type == F16:
            return self._apply("to_half", UI16, x)
        if x.type == BF16:
            bits = self.bitcast(self.cast(x, F32), UI32)
            rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
            return self.cast(self.select(self.compare("ne", x, x), 0x7FC0, rounded), UI16)
        return self.cast(x, storage_type(x.type))

    def from_storage(self, stored: Lanes, type: Type) -> Lanes:
        if type == F16:
            return self._apply("from_half", F16, stored)
        if type == BF16:
            return self._apply("bitcast", BF16, self.cast(stored, UI32) << 16)
        return self.cast(stored, type)


def _is_number(x: Lanes) -> bool:
    """Whether a float is a constant other than NaN."""
    return isinstance(x.value, Immediate) and int(x.value.bits, 16) & 0x7FFFFFFF <= 0x7F800000
