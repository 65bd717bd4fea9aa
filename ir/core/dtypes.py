"""The correspondence between element types and NumPy dtypes."""

from __future__ import annotations

from functools import cache
from typing import Any

from ir.core.types import BF16, I1, FloatType, IndexType, IntegerType, Type
from ir.support.errors import UnsupportedError
from ir.support.lazy import np


@cache
def to_dtype(element: Type) -> np.dtype[Any]:
    match element:
        case IntegerType(width=1):
            return np.dtype(np.bool_)
        case IntegerType(width=8 | 16 | 32 | 64):
            return np.dtype(f"{'u' if element.is_unsigned else 'i'}{element.byte_size}")
        case IndexType():
            return np.dtype(np.int64)
        case FloatType(name="f16" | "f32" | "f64"):
            return np.dtype(f"f{element.byte_size}")
        case FloatType(name="bf16"):
            import ml_dtypes

            bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
            return bfloat16
    raise UnsupportedError(f"element type {element} is not supported")


@cache
def from_dtype(dtype: np.dtype[Any]) -> Type:
    if dtype.name == "bfloat16":
        return BF16
    if dtype.kind == "b":
        return I1
    if dtype.kind in "iu":
        return IntegerType(dtype.itemsize * 8, "u" if dtype.kind == "u" else "")
    if dtype.name in ("float16", "float32", "float64"):
        return FloatType(f"f{dtype.itemsize * 8}")
    raise UnsupportedError(f"dtype {dtype} is not supported")
