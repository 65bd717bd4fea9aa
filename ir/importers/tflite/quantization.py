"""A tensor's scale and zero point, and the ways into and out of its integers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ir.core.dtypes import to_dtype
from ir.core.metadata import Port
from ir.core.operation import Block
from ir.core.types import F32, I32, I64, IntegerType, TensorType
from ir.dialects import nn
from ir.importers.tflite import fixed_point
from ir.importers.tflite.stored import Damaged, StoredTensor
from ir.importers.vocabulary.tensor import Tensor
from ir.support.errors import UnsupportedError
from ir.support.lazy import Array


class Quantization(NamedTuple):
    scale: float
    zero_point: int
    element: IntegerType
    limits: tuple[float, float] = (-math.inf, math.inf)
    """The real numbers to which a fused activation clamps."""

    def integer(self, real: Array | float) -> Array:
        """The integers nearest to real numbers, as TFLite finds them in single precision."""
        return self.nearest(np.float32(real) / np.float32(self.scale))

    def nearest(self, steps: Any) -> Array:
        """The integers for real numbers that have been divided by the scale. NaN gives the least."""
        least, greatest = self.element.bounds
        whole = fixed_point.rounded(steps) + self.zero_point
        return np.asarray(np.fmin(np.fmax(whole, least), greatest)).astype(to_dtype(self.element))

    @property
    def bounds(self) -> tuple[int, int]:
        low, high = (int(self.integer(limit)) for limit in self.limits)
        return low, high

    @property
    def saturation(self) -> dict[str, Any]:
        """The attributes of a `Saturating` op that gives these integers."""
        pairs = zip(self.bounds, self.element.bounds, strict=True)
        low, high = (None if bound == extreme else bound for bound, extreme in pairs)
        return {"zero_point": self.zero_point, "low": low, "high": high}

    def centred(self, x: Tensor) -> Tensor:
        """Less the zero point, as `i32`."""
        return x.cast(I32) - self.zero_point if self.zero_point else x.cast(I32)

    def saturated(self, centred: Tensor) -> Tensor:
        """The inverse of `centred`."""
        low, high = (bound - self.zero_point for bound in self.bounds)
        inside = centred.clip(low, high)
        return (inside + self.zero_point if self.zero_point else inside).cast(self.element)

    def requantize(self, x: Tensor, ratios: Array | float, input_zero_point: int = 0) -> Tensor:
        """From integers that `ratios` brings to this scale."""
        return self.rescale(x, *fixed_point.split_scales(ratios), input_zero_point)

    def rescale(self, x: Tensor, multipliers: Array, shifts: Array, input_zero_point: int = 0) -> Tensor:
        if x.element == I64:
            return self.saturated(fixed_point.rescale_wide(x, multipliers, shifts))
        attributes = {"to": self.element, "input_zero_point": input_zero_point, **self.saturation}
        return fixed_point.rescale(x, multipliers, shifts, **attributes)


def checked_scales(tensor: StoredTensor) -> Array:
    """One scale, or one for each channel. A channel whose weights are all zero may have a scale of zero."""
    if not isinstance(tensor.element, IntegerType) or tensor.type_name == "bool":
        raise UnsupportedError(f"{tensor} holds {tensor.type_name} values beside quantised ones")
    if not tensor.scales.size:
        raise UnsupportedError(f"{tensor} holds integers that have no scale")
    if not (np.isfinite(tensor.scales) & (tensor.scales >= 0)).all():
        raise Damaged(f"{tensor} has a scale that is not a positive number")
    return tensor.scales


def quantization_of(tensor: StoredTensor) -> Quantization:
    if checked_scales(tensor).size > 1:
        raise UnsupportedError(f"{tensor} has a scale for each channel")
    zero_point, element = int(tensor.zero_points[0]) if tensor.zero_points.size else 0, tensor.element
    assert isinstance(element, IntegerType)
    if not element.bounds[0] <= zero_point <= element.bounds[1]:
        raise Damaged(f"{tensor} has zero point {zero_point}, which does not fit {tensor.dtype}")
    return Quantization(float(tensor.scales[0]), zero_point, element)


def parameters_of(tensor: StoredTensor) -> tuple[Array, Array]:
    """The scales and the zero points, in a shape that broadcasts against the tensor."""
    if checked_scales(tensor).size == 1:
        return tensor.scales.reshape(()), np.asarray(quantization_of(tensor).zero_point, tensor.dtype)
    axis, count = tensor.quantized_axis, tensor.scales.size
    # Converters store one zero point where all are equal.
    if axis < 0 or tensor.shape[axis : axis + 1] != (count,) or tensor.zero_points.size not in (0, 1, count):
        raise Damaged(f"{tensor} lacks a scale and a zero point for each place on axis {axis}")
    shape = (-1,) + (1,) * (len(tensor.shape) - 1 - axis)
    return tensor.scales.reshape(shape), np.resize(tensor.zero_points, count).astype(tensor.dtype).reshape(shape)


def dequantized(x: Tensor, stored: StoredTensor) -> Tensor:
    if x.is_float:
        return x.cast(F32)
    return x.apply(nn.Dequantize, *map(x.emit.constant, parameters_of(stored)))


def tabulated(x: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """`function` of each element. For bytes, it is worked out now for all 256, and the run looks them up."""
    if x.element.byte_size > 1:
        return function(x)
    with x.emit.inside(Block()):
        table = function(x.emit.constant(every_byte(x))).static()
    return x.emit.constant(table).take(x)


def every_byte(like: Tensor) -> Array:
    """In the order in which `nn.gather` finds them: negative indices count from the end."""
    return np.arange(256).astype(to_dtype(like.element))


def port_of(name: str, tensor: StoredTensor, like: Tensor | StoredTensor) -> Port:
    """`tensor` as others see it, with the shape that it has in `like`."""
    type = TensorType(like.shape, like.element)
    is_quantized = tensor.dtype.kind in "iu" and tensor.scales.size == 1
    return Port(name, type, *quantization_of(tensor)[:2]) if is_quantized else Port(name, type)
