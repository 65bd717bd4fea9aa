"""Elementwise ops as PyTorch defines them, where the exporter's translation is wrong for some values or is missing.

The exporter reads a translation's signature, and takes a parameter without a type for a tensor.
"""
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls

import math
from typing import Any

import onnx_ir
from onnxscript import opset18 as op
from onnxscript.function_libs.torch_lib.ops import core


def number(value: float, like: Any) -> Any:
    return op.Constant(value=onnx_ir.tensor(value, dtype=like.dtype))


def _operands(a: Any, b: Any) -> Any:
    """Both as tensors, since either may be a Python number; then a 0 of their type, and whether that is an integer."""
    like = a if isinstance(a, onnx_ir.Value) else b
    a, b = (op.CastLike(each, like) if isinstance(each, onnx_ir.Value) else number(each, like) for each in (a, b))
    return a, b, number(0, like), like.dtype.is_integer()


def log1p(x):
    """`log(1 + x)` loses a small `x`. Kahan's quotient makes up for the rounding of the sum."""
    one = number(1, x)
    total = op.Add(x, one)
    logarithm, rounded = op.Log(total), op.Sub(total, one)
    corrected = op.Where(op.Equal(total, one), x, op.Mul(logarithm, op.Div(x, rounded)))
    return op.Where(op.Less(x, one), corrected, logarithm)


def expm1(x):
    """`exp(x) - 1` loses a small `x`."""
    one, half = number(1, x), op.Tanh(op.Mul(x, number(0.5, x)))
    return op.Where(op.Less(x, one), op.Div(op.Add(half, half), op.Sub(one, half)), op.Sub(op.Exp(x), one))


def sign(x):
    """That of NaN is 0."""
    return op.Where(op.Equal(x, x), op.Sign(x), number(0, x))


def signbit(x):
    """That of -0 is set."""
    zero = number(0, x)
    return op.Or(op.Less(x, zero), op.Less(op.Reciprocal(x), zero)) if x.dtype.is_floating_point() else op.Less(x, zero)


def atan2(y, x):
    """The exporter's is -pi all along the negative axis, and hides NaN."""
    rise, run = op.Abs(y), op.Abs(x)
    slope = op.Where(op.Equal(rise, run), op.Sign(rise), op.Div(rise, run))  # 0 / 0 and inf / inf have angles too.
    angle = op.Atan(slope)
    angle = op.Where(signbit(x), op.Sub(number(math.pi, x), angle), angle)
    return op.Where(signbit(y), op.Neg(angle), angle)


def _truncated_remainder(a: Any, b: Any, zero: Any) -> Any:
    """And where rounding the quotient down gives another."""
    rest = op.Mod(a, b, fmod=1)
    return rest, op.And(op.Not(op.Equal(rest, zero)), op.Xor(op.Less(rest, zero), op.Less(b, zero)))


def remainder(a, b):
    """The exporter's `a - b * floor(a / b)` is off by `b` where the quotient rounds to a whole number."""
    a, b, zero, is_integer = _operands(a, b)
    if is_integer:
        return op.Mod(a, b)
    rest, differs = _truncated_remainder(a, b, zero)
    return op.Where(differs, op.Add(rest, b), rest)


def floor_divide(a, b):
    """It agrees with `remainder`, so `1.0 // 0.1` is 9."""
    a, b, zero, is_integer = _operands(a, b)
    rest, differs = _truncated_remainder(a, b, zero)
    quotient, excess = op.Div(a, b), op.CastLike(differs, a)
    if is_integer:
        return op.Sub(quotient, excess)
    return op.Where(op.Equal(b, zero), quotient, op.Round(op.Sub(op.Div(op.Sub(a, rest), b), excess)))


def divide(a, b, rounding_mode: str | None = None):
    """The exporter divides integers in `f32`."""
    if rounding_mode == "floor":
        return floor_divide(a, b)
    a, b, _, is_integer = _operands(a, b)
    return core.aten_trunc(op.Div(a, b)) if rounding_mode == "trunc" and not is_integer else op.Div(a, b)


def _logarithm(base: int) -> Any:
    return lambda x: op.Div(op.Log(x), number(math.log(base), x))


def _rounding(of_floats: Any) -> Any:
    return lambda x: op.Identity(x) if x.dtype.is_integer() else of_floats(x)


def stable_sort(x, stable: bool = True, dim: int = -1, descending: bool = False):
    """ONNX's `TopK`, which the exporter sorts with, is stable."""
    return core.aten_sort(x, dim, descending)


TRANSLATIONS: dict[str, Any] = {
    "__lshift__.Tensor": core.aten_bitwise_left_shift,
    "__rshift__.Tensor": core.aten_bitwise_right_shift,
    "add.Tensor": core.aten_add,  # PyTorch's own copy of it takes no booleans.
    "atan2.default": atan2,
    "ceil.default": _rounding(op.Ceil),
    "div.Scalar_mode": divide,
    "div.Tensor_mode": divide,
    "expm1.default": expm1,
    "floor.default": _rounding(op.Floor),
    "floor_divide.default": floor_divide,
    "floor_divide.Scalar": floor_divide,
    "log10.default": _logarithm(10),
    "log1p.default": log1p,
    "log2.default": _logarithm(2),
    "remainder.Scalar": remainder,
    "remainder.Scalar_Tensor": remainder,
    "remainder.Tensor": remainder,
    "round.default": _rounding(op.Round),
    "sign.default": sign,
    "signbit.default": signbit,
    "sort.stable": stable_sort,
    "trunc.default": _rounding(core.aten_trunc),
}
"""By ATen's names."""
