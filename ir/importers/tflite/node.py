"""What the translation of one operator works with: its operands, its options and their quantisation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ir.core.builder import Builder
from ir.core.dtypes import from_dtype
from ir.core.kernel import Movement
from ir.core.operation import Value
from ir.core.sizes import Size, certainly
from ir.core.sizing import names_used_by
from ir.core.types import I32, I64
from ir.dialects import nn
from ir.dialects.nn.fixed_point import MAX_SHIFT, split_scale
from ir.dialects.nn.quantized import Requantize
from ir.importers.tflite.reader import Damaged, StoredOperator, StoredTensor
from ir.support.errors import UnsupportedError
from ir.support.lazy import Array
from ir.support.location import short_name

SHORT_LIST = 16
ACTIVATION_RANGES = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
}


class Quantization(NamedTuple):
    scale: float
    zero_point: int


def checked_scales(tensor: StoredTensor) -> Array:
    """One scale, or one for each channel. A channel whose weights are all zero may have a scale of zero."""
    if not tensor.scales.size:
        raise UnsupportedError(f"{tensor} holds integers that have no scale")
    if not (np.isfinite(tensor.scales) & (tensor.scales >= 0)).all():
        raise Damaged(f"{tensor} has a scale that is not a positive number")
    return tensor.scales


def quantization_of(tensor: StoredTensor) -> Quantization:
    if checked_scales(tensor).size > 1:
        raise UnsupportedError(f"{tensor} has a scale for each channel")
    zero_point = int(tensor.zero_points[0]) if tensor.zero_points.size else 0
    if not np.iinfo(tensor.dtype).min <= zero_point <= np.iinfo(tensor.dtype).max:
        raise Damaged(f"{tensor} has zero point {zero_point}, which does not fit {tensor.dtype}")
    return Quantization(float(tensor.scales[0]), zero_point)


def _known_sizes(value: Value) -> Array | None:
    """A constant, or a list that is pieced together from shapes with an open batch."""
    op = value.producer
    if isinstance(op, nn.Sizes):
        return np.array(op.values, object)
    if isinstance(op, nn.Cast) and isinstance(op.x.producer, nn.Sizes):
        return _known_sizes(op.x)
    if not isinstance(op, Movement | nn.Concat) or names_used_by(op):
        return value.constant
    operands = [known for known in map(_known_sizes, op.operands) if known is not None]
    return np.asarray(op.evaluate(*operands)) if len(operands) == len(op.operands) else None


class OperatorNode:
    """An operator while it is being translated."""

    def __init__(self, operator: StoredOperator, build: Builder, values: dict[StoredTensor, Value]) -> None:
        if len(operator.outputs) != 1:
            raise Damaged(f"it has {len(operator.outputs)} outputs instead of one")
        self.operator = operator
        self.build = build
        self.values = values
        self.output = operator.outputs[0]

    def option(self, field: str, default: Any = None) -> Any:
        found = self.operator.options.get(field, default)
        if found is None:
            raise Damaged(f"it lacks the option {field}")
        return found

    def has_input(self, position: int) -> bool:
        return position < len(self.operator.inputs) and self.operator.inputs[position] is not None

    def input(self, position: int) -> StoredTensor:
        tensor = self.operator.inputs[position] if self.has_input(position) else None
        if tensor is None:
            raise Damaged(f"it lacks input {position}")
        return tensor

    def value(self, position: int, permutation: Sequence[int] | None = None) -> Value:
        """An input, perhaps transposed."""
        tensor = self.input(position)
        value = self.values.get(tensor)
        if value is None and tensor.data is None:
            if tensor.is_variable:
                raise UnsupportedError(f"{tensor} is a variable")
            raise Damaged(f"it reads the {tensor.dtype} {tensor} before anything writes it")
        rank = len(value.shape if value else tensor.shape)
        if permutation is not None and rank != len(permutation):
            raise Damaged(f"{tensor} has rank {rank} instead of {len(permutation)}")
        if value is not None:
            return value if permutation is None else self.build(nn.Transpose, value, permutation=permutation)
        assert tensor.data is not None
        return nn.constant(self.build, tensor.data if permutation is None else tensor.data.transpose(permutation))

    def integers(self, position: int) -> list[int]:
        """An input that must be known at compile time, such as a shape."""
        tensor = self.input(position)
        data = _known_sizes(self.values[tensor]) if tensor in self.values else tensor.data
        if data is None:
            raise UnsupportedError(f"input '{short_name(tensor.name)}' is not a constant")
        if tensor.dtype.kind != "i" or data.size > SHORT_LIST:
            raise Damaged(f"input '{short_name(tensor.name)}' is not a short list of integers")
        return [number if isinstance(number, Size) else int(number) for number in data.flat]

    def folded(self, y: Value) -> Value:
        """`y` as a constant, if it is arithmetic on shapes: a later operator may need its numbers."""

        def known(value: Value) -> Array | None:
            op = value.producer
            if value.constant is not None or op is None or names_used_by(op) or op.location is not self.build.location:
                return value.constant
            operands = list(map(known, op.operands))
            return None if any(operand is None for operand in operands) else np.asarray(op.evaluate(*operands))

        is_shape = y.element in (I32, I64) and certainly(y.shaped.count <= SHORT_LIST)
        data = known(y) if is_shape and y.constant is None else None
        return y if data is None else nn.constant(self.build, data)

    def is_quantized(self, *positions: int) -> bool:
        """Whether the output and these inputs are all int8. Otherwise they are all float32."""
        names = [tensor.type_name.lower() for tensor in (*map(self.input, positions), self.output)]
        if set(names) not in ({"int8"}, {"float32"}):
            hint = ": quantise the activations too, or nothing" if names == ["float32", "int8", "float32"] else ""
            raise UnsupportedError(f"{' and '.join(names[:-1])} to {names[-1]}{hint}")
        return names[-1] == "int8"

    def keep_quantization(self, position: int) -> None:
        """For operators that take an input's integers as they are."""
        if self.output.dtype.kind in "iu" and self.output.scales.size and self.input(position).scales.size:
            given, wanted = quantization_of(self.input(position)), quantization_of(self.output)
            if given.zero_point != wanted.zero_point or not math.isclose(given.scale, wanted.scale, rel_tol=1e-5):
                raise UnsupportedError("the input and the output differ in scale or zero point")

    def activation_range(self, activation: str | None = None) -> tuple[float, float]:
        name = activation or self.option("FusedActivationFunction", "NONE")
        if name not in ACTIVATION_RANGES:
            raise UnsupportedError(f"fused activation {name}")
        return ACTIVATION_RANGES[name]

    def bounds(self, activation: str | None = None) -> tuple[int, int]:
        """The activation's range, in the output's integers."""
        (scale, zero_point), limits = quantization_of(self.output), np.iinfo(self.output.dtype)

        def quantized(bound: float) -> int:
            with np.errstate(over="ignore"):
                ratio = float(np.float32(bound) / np.float32(scale))
            return int(np.clip(np.trunc(ratio + math.copysign(0.5, ratio)) + zero_point, limits.min, limits.max))

        low, high = self.activation_range(activation)
        return quantized(low), quantized(high)

    def saturation(self, activation: str | None = None) -> dict[str, Any]:
        """The attributes of a `Saturating` op that gives the output."""
        (low, high), limits = self.bounds(activation), np.iinfo(self.output.dtype)
        return {
            "zero_point": quantization_of(self.output).zero_point,
            "low": low if low > limits.min else None,
            "high": high if high < limits.max else None,
        }

    def activate(self, x: Value, activation: str | None = None) -> Value:
        """Apply the fused activation to `x`, which has the output's type and scale."""
        low, high = self.activation_range(activation)
        if self.output.dtype == np.int8 and low > -math.inf:
            low, high = self.bounds(activation)
            return x if (low, high) == (-128, 127) else self.build(nn.Clamp, x, low=low, high=high)
        if high < math.inf:
            return self.build(nn.Clamp, x, low=low, high=high)
        return self.build(nn.Relu, x) if low == 0 else x

    def requantize(
        self, x: Value, scales: Array | float, input_zero_point: int = 0, activation: str | None = None
    ) -> Value:
        """The output, from integers that `scales` brings to the output's scale."""
        factors = np.array([split_scale(float(scale)) for scale in np.ravel(scales)], np.int64)
        multipliers, shifts = (column.reshape(np.shape(scales)) for column in factors.T)
        return self.rescale(x, multipliers, shifts, input_zero_point, activation)

    def rescale(
        self, x: Value, multipliers: Array, shifts: Array, input_zero_point: int = 0, activation: str | None = None
    ) -> Value:
        if shifts.max() > MAX_SHIFT:
            raise Damaged("its output's scale is absurdly small")
        factors = (nn.constant(self.build, part.astype(np.int32)) for part in (multipliers, shifts))
        return self.build(
            Requantize,
            x,
            *factors,
            to=from_dtype(self.output.dtype),
            rounding="double",
            input_zero_point=input_zero_point,
            **self.saturation(activation),
        )
