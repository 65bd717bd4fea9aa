"""Ops on quantised tensors, where the integer `q` stands for `(q - zero_point) * scale`."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ir.core.codecs import TYPE, choice
from ir.core.constraints import FLOAT, Constraint, exactly, one_of, tensor
from ir.core.fields import attribute, operand, optional_attribute, optional_operand, result
from ir.core.index import Position
from ir.core.kernel import Elementwise, KernelBuilder, Lanes, Reader, TensorOp, Writer
from ir.core.types import F32, F64, I8, I32, I64, UI8, IntegerType, Type
from ir.dialects.nn import fixed_point
from ir.dialects.nn.base import as_result, dialect, widened
from ir.dialects.nn.scaled_sum import ScaledSum
from ir.dialects.nn.windows import Pool
from ir.support.lazy import Array, np

BYTE = one_of(exactly(I8), exactly(UI8))
NARROW = Constraint(
    "i8, ui8, i16, ui16 or i32", lambda type: type == I32 or (isinstance(type, IntegerType) and type.width in (8, 16))
)


def bounds_of(element: Type) -> tuple[int, int]:
    assert isinstance(element, IntegerType)
    return element.bounds


def _saturate(x: Array, low: int, high: int) -> Array:
    """Floats that are whole numbers, brought into a range. NaN becomes `low`."""
    return np.asarray(np.fmin(np.fmax(x.astype(np.float64), low), high))


def _saturate_lanes(k: KernelBuilder, x: Lanes, zero_point: Lanes | int, to: Type, low: int, high: int) -> Lanes:
    """The whole number nearest to `x`, plus `zero_point`, brought into a range. NaN becomes `low`."""

    def zero_point_as(type: Type) -> Lanes | int:
        return k.cast(k.cast(zero_point, I32), type) if isinstance(zero_point, Lanes) else zero_point

    if to == I32 or x.type == F64:
        x = k.cast(k.function("round", x), F64) + zero_point_as(F64)
        return k.cast(k.cast(k.minimum(k.select(x > low, x, low), high), I32), to)
    x, floor, (least, greatest) = k.cast(x, F32), low - zero_point_as(F32), bounds_of(to)
    x = k.select(x > floor, x, floor)

    def capped() -> Lanes:
        return k.minimum(x, high - zero_point_as(F32))

    # Clamping to the type's own bounds is free where the narrowing instruction saturates.
    whole = k.nearest_integer(capped() if high < greatest else x) + zero_point_as(I32)
    narrow = k.cast(k.minimum(k.maximum(whole, least), greatest), to)
    return k.with_floats(narrow, lambda: k.function("round", capped()) + zero_point_as(F32))


@dialect.op("quantize")
class Quantize(Elementwise):
    """`round(x / scale) + zero_point`, saturated to the zero point's type. NaN gives the least value.

    Halves round to even in ONNX, and away from zero in TFLite.
    """

    x = operand(tensor(FLOAT))
    scale = operand(tensor(FLOAT))
    zero_point = operand(tensor(NARROW))
    rounding = attribute(choice("half_even", "half_away"), default="half_even")
    y = result(tensor())

    def result_element(self) -> Type:
        if self.x.element != self.scale.element:
            raise self.error(f"expects a scale of {self.x.element} values, got {self.scale.element}")
        return self.zero_point.element

    def evaluate(self, x: Array, scale: Array, zero_point: Array) -> Array:
        ratio = np.asarray(widened(x) / widened(scale)).astype(x.dtype).astype(np.float64)
        whole = np.rint(ratio) if self.rounding == "half_even" else np.trunc(ratio + np.copysign(0.5, ratio))
        return as_result(self, _saturate(whole + zero_point, *bounds_of(self.y.element)))

    def element(self, k: KernelBuilder, x: Lanes, scale: Lanes, zero_point: Lanes) -> Lanes:
        # A half-width quotient is held as `f32`, and only a cast from that type rounds it.
        ratio = k.cast(k.cast(x, F32) / k.cast(scale, F32), x.type) if x.type.byte_size == 2 else x / scale
        if self.rounding == "half_away":
            whole = k.function("trunc", ratio)
            ratio = k.select(k.function("abs", ratio - whole) >= 0.5, k.select(ratio < 0, whole - 1, whole + 1), whole)
        return _saturate_lanes(k, ratio, zero_point, self.y.element, *bounds_of(self.y.element))


@dialect.op("dequantize")
class Dequantize(Elementwise):
    """`(x - zero_point) * scale`, in the scale's type."""

    x = operand(tensor(NARROW))
    scale = operand(tensor(FLOAT))
    zero_point = operand(tensor(NARROW))
    y = result(tensor())

    def result_element(self) -> Type:
        if self.x.element != self.zero_point.element:
            raise self.error(f"expects a zero point of {self.x.element} values, got {self.zero_point.element}")
        return self.scale.element

    def evaluate(self, x: Array, scale: Array, zero_point: Array) -> Array:
        scale = widened(scale)
        return as_result(self, np.asarray(x.astype(np.int32) - zero_point).astype(scale.dtype) * scale)

    def element(self, k: KernelBuilder, x: Lanes, scale: Lanes, zero_point: Lanes) -> Lanes:
        exact = F64 if scale.type == F64 else F32
        return k.cast(k.cast(k.cast(x, I32) - k.cast(zero_point, I32), exact) * k.cast(scale, exact), scale.type)


class Saturating(Elementwise):
    """An op that ends by adding `zero_point` and clamping to `low` and `high`: by default, its type's bounds."""

    zero_point = attribute(int, default=0)
    low = optional_attribute(int)
    high = optional_attribute(int)

    @property
    def bounds(self) -> tuple[int, int]:
        least, greatest = bounds_of(self.y.element)
        return least if self.low is None else self.low, greatest if self.high is None else self.high

    y = result(tensor())

    def verify(self) -> None:
        (least, greatest), (low, high) = bounds_of(self.y.element), self.bounds
        if not (least <= low <= high <= greatest and least <= self.zero_point <= greatest):
            raise self.error(f"expects a zero point and ordered bounds that fit {self.y.element}")

    def finish(self, x: Array) -> Array:
        return as_result(self, np.clip(x + self.zero_point, *self.bounds))

    def finish_lanes(self, k: KernelBuilder, x: Lanes) -> Lanes:
        low, high = (min(max(bound - self.zero_point, -(1 << 31)), (1 << 31) - 1) for bound in self.bounds)
        return k.cast(k.minimum(k.maximum(x, low), high) + self.zero_point, self.y.element)


@dialect.op("requantize")
class Requantize(Saturating):
    """`round((x - input_zero_point) * scale) + zero_point`, clamped to `low` and `high`, as the type `to`.

    `scale` broadcasts, so it may be one number or one for each place along an axis. With `rounding = "half_even"`
    (ONNX) it is `f32`, as is the product. With `"double"` (TFLite) it is an `i32` with 31 fraction bits that is not
    negative, times two to the power `shift` (-31 to 30): the product rounds halves up, and then a shift to the right
    rounds halves away from zero.
    """

    x = operand(tensor(NARROW))
    scale = operand(tensor(one_of(exactly(F32), exactly(I32))))
    shift = optional_operand(tensor(exactly(I32)))
    to = attribute(TYPE)
    rounding = attribute(choice("half_even", "double"), default="half_even")
    input_zero_point = attribute(int, default=0)

    def result_element(self) -> Type:
        if not NARROW.accepts(self.to):
            raise self.error(f"expects 'to' to be {NARROW.description}, got {self.to}")
        is_fixed_point = self.rounding == "double"
        if (self.scale.element == I32) != is_fixed_point or (self.shift is not None) != is_fixed_point:
            raise self.error('expects an i32 scale and a shift with rounding "double", and else only an f32 scale')
        return self.to

    def verify(self) -> None:
        super().verify()
        least, greatest = bounds_of(self.x.element)
        if not least <= self.input_zero_point <= greatest:
            raise self.error(f"expects an input zero point that fits {self.x.element}")
        if self.shift is None:
            return
        scale, shift = self.scale.constant, self.shift.constant
        if scale is not None and (scale < 0).any():
            raise self.error("expects a scale that is not negative")
        if shift is not None and ((shift < fixed_point.MIN_SHIFT) | (shift > fixed_point.MAX_SHIFT)).any():
            raise self.error(f"expects shifts from {fixed_point.MIN_SHIFT} to {fixed_point.MAX_SHIFT}")

    def evaluate(self, x: Array, scale: Array, shift: Array | None = None) -> Array:
        centred = np.asarray(x.astype(np.int32) - np.int32(self.input_zero_point))
        if shift is None:
            whole = np.rint(centred.astype(np.float32) * scale).astype(np.float64)
            return as_result(self, _saturate(whole + self.zero_point, *self.bounds))
        return self.finish(fixed_point.rescale(*(given.astype(np.int64) for given in (centred, scale, shift))))

    def element(self, k: KernelBuilder, x: Lanes, scale: Lanes, shift: Lanes | None = None) -> Lanes:
        centred = k.cast(x, I32) - self.input_zero_point if self.input_zero_point else k.cast(x, I32)
        if shift is None:
            return _saturate_lanes(k, k.cast(centred, F32) * scale, self.zero_point, self.to, *self.bounds)
        product = k.multiply_high(centred << k.maximum(shift, 0), scale)
        return self.finish_lanes(k, fixed_point.shift_right_lanes(k, product, k.maximum(-shift, 0)))


@dialect.op("quantized_add")
class QuantizedAdd(Saturating):
    """`a + b`, or `a - b` with `subtract`, on tensors that have scales of their own, rounded as TFLite does.

    With `half_even` it is rounded as in ONNX: the result is that of `dequantize`, a sum of `f32`s, and `quantize`.
    """

    a = operand(tensor(BYTE))
    b = operand(tensor(BYTE))
    a_scale = attribute(float)
    a_zero_point = attribute(int, default=0)
    b_scale = attribute(float)
    b_zero_point = attribute(int, default=0)
    scale = attribute(float)
    subtract = attribute(bool, default=False)
    half_even = attribute(bool, default=False)
    opt_in_fields = ("half_even",)

    @property
    def arithmetic(self) -> ScaledSum:
        scales, zero_points = (self.a_scale, self.b_scale, self.scale), (self.a_zero_point, self.b_zero_point)
        limits = bounds_of(self.y.element), self.bounds
        return ScaledSum(scales, (*zero_points, self.zero_point), self.subtract, *limits, self.half_even)

    @property
    def factors(self) -> list[tuple[int, int]]:
        """A multiplier and a shift to the right for `a`, for `b` and for their sum."""
        return self.arithmetic.factors

    def verify(self) -> None:
        super().verify()
        if not all(1e-45 < scale < 1e39 for scale in (self.a_scale, self.b_scale, self.scale)):
            raise self.error("expects positive scales in the range of f32")
        if self.factors[2][1] < 0:
            raise self.error("has a result scale that is too small beside those of its operands")
        least, greatest = bounds_of(self.y.element)
        if not all(least <= zero_point <= greatest for zero_point in (self.a_zero_point, self.b_zero_point)):
            raise self.error(f"expects zero points that fit {self.y.element}")

    def evaluate(self, a: Array, b: Array) -> Array:
        return as_result(self, self.arithmetic.evaluate(a, b))

    def element(self, k: KernelBuilder, a: Lanes, b: Lanes) -> Lanes:
        unclamped = self.arithmetic.lanes(k, k.cast(a, I32), k.cast(b, I32))
        return k.cast(k.minimum(k.maximum(unclamped, self.bounds[0]), self.bounds[1]), self.y.element)


@dialect.op("quantized_average_pool")
class QuantizedAveragePool(Pool):
    """The mean of each window, with halves rounded away from zero. Padding takes no part."""

    x = operand(tensor(BYTE, min_rank=3))

    def evaluate(self, x: Array) -> Array:
        total = sum(values for _, values in self.taps(x.astype(np.int64), 0))
        count = np.maximum(sum(values for _, values in self.taps(np.ones(x[:1, :1].shape, np.int64), 0)), 1)
        return as_result(self, np.sign(total) * ((abs(total) + count // 2) // count))

    def compute(self, k: KernelBuilder, at: Position, x: Reader) -> Lanes:
        def over_window(read: Reader) -> Lanes:
            return k.reduce("add", I32, self.window, lambda tap: k.cast(self.read_tap(k, at, tap, read, 0), I32))

        total, one = over_window(x), k.constant(1, self.x.element)
        if any(self.pads):
            count = over_window(lambda _: one)
            return k.cast(k.select(total > 0, total + (count >> 1), total - (count >> 1)) / count, self.y.element)
        size = math.prod(self.window)
        return k.cast(k.select(total > 0, total + size // 2, total - size // 2) / size, self.y.element)


@dialect.op("quantized_softmax")
class QuantizedSoftmax(TensorOp):
    """TFLite's softmax along the last axis. The result has scale 1/256, and its least value for a zero point.

    `powers[d]` is the exponential of an element that lies `d` below its row's greatest, with 31 fraction bits.
    `scale` is what they were made from, the scale of `x` times beta, for back ends that work them out themselves.
    """

    SUM_BITS = 12
    """The integer bits of a row's sum."""

    x = operand(tensor(BYTE, min_rank=1))
    powers = operand(tensor(exactly(I32)))
    scale = optional_attribute(float)
    y = result(tensor())

    def infer(self) -> Type:
        if self.powers.shape != (256,):
            raise self.error(f"expects 256 powers, got {self.powers.type}")
        return self.x.type

    def evaluate(self, x: Array, powers: Array) -> Array:
        least = bounds_of(self.y.element)[0]
        terms = powers.astype(np.int64)[x.max(-1, keepdims=True, initial=least).astype(np.int64) - x]
        total = np.maximum(fixed_point.shift_right(terms, self.SUM_BITS).sum(-1, keepdims=True), 1)
        length = np.frexp(total)[1].astype(np.int64)
        fraction = ((total << 32) >> length) - (1 << 31)
        reciprocal = np.minimum(fixed_point.reciprocal(fraction) << 1, (1 << 31) - 1)
        shares = fixed_point.shift_right(fixed_point.multiply(reciprocal, terms), length + self.SUM_BITS - 9)
        return as_result(self, np.clip(shares, 0, 255) + least)

    def generate(self, k: KernelBuilder, operands: Sequence[Reader], results: Sequence[Writer]) -> None:
        (x, powers), (y,), row = operands, results, self.x.shape[-1:]

        def one_row(outer: Position) -> None:
            greatest = k.cast(k.reduce("max", self.x.element, row, lambda at: x((*outer, *at))), I32)

            def term(at: Position) -> Lanes:
                return powers((k.to_index(greatest - k.cast(x((*outer, *at)), I32), 256),))

            def summand(at: Position) -> Lanes:
                return k.cast(((term(at) >> self.SUM_BITS - 1) + 1) >> 1, I64)

            reciprocal, length = self._reciprocal(k, k.maximum(k.reduce("add", I64, row, summand), 1))
            # A product has 31 bits, so any longer shift gives zero too.
            places = k.minimum(length + (self.SUM_BITS - 10), 31)

            def store(at: Position) -> None:
                share = ((k.multiply_high(term(at), reciprocal) >> places) + 1) >> 1
                share = k.minimum(k.maximum(share, 0), 255) + bounds_of(self.y.element)[0]
                y[(*outer, *at)] = k.cast(share, self.y.element)

            k.each(row, store)

        k.each(self.x.shape[:-1], one_row)

    def _reciprocal(self, k: KernelBuilder, total: Lanes) -> tuple[Lanes, Lanes]:
        """One over `total` scaled into [1, 2), with 31 fraction bits; and the number of bits in `total`."""
        length = k.constant(1, I64)
        for step in (32, 16, 8, 4, 2, 1):
            length = k.select(total >> (length + (step - 1)) > 0, length + step, length)
        estimate = fixed_point.reciprocal_lanes(k, k.cast((total << (63 - length)) >> 31, I32) & (1 << 31) - 1)
        return k.select(estimate >= 1 << 30, (1 << 31) - 1, estimate << 1), k.cast(length, I32)

    def work(self) -> int:
        return 8 * self.x.shaped.count
