"""Reads a match as one oneDNN primitive with its post-ops, or says why it is none."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ir import api
from ir.api import nn

MAX_RANK = 12
MAX_SPATIAL_AXES = 3
_MAX_BYTES = 1 << 31
"""Many of oneDNN's kernels keep offsets in 32 bits."""
_LONGEST_SUM = 1 << 14
"""Some keep one running total, whose error grows with its length. Ordinary layers are shorter than this."""


class Activation(NamedTuple):
    name: str
    alpha: float = 0.0
    beta: float = 0.0


ACTIVATIONS: dict[type[api.Op], Callable[[Any], Activation]] = {
    nn.Relu: lambda _: Activation("RELU"),
    nn.Clamp: lambda op: Activation("CLIP", min(op.low, op.high), op.high),
    nn.Gelu: lambda op: Activation("GELU_TANH" if op.approximate else "GELU_ERF"),
    nn.Sigmoid: lambda _: Activation("LOGISTIC"),
    nn.Tanh: lambda _: Activation("TANH"),
}


class Window(NamedTuple):
    sizes: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    pads: Sequence[int]

    @property
    def gaps(self) -> list[int]:
        """oneDNN counts a dilation from 0."""
        return [each - 1 for each in self.dilations]


@dataclass(frozen=True)
class Primitive:
    """`result = activation(kind(source, weights) + bias + residual)`."""

    kind: str
    source: api.Value
    result: api.Value
    weights: api.Value | None = None
    bias: api.Value | None = None
    residual: api.Value | None = None
    window: Window | None = None
    groups: int = 1
    activation: Activation | None = None

    @property
    def chooses_layout(self) -> bool:
        """Otherwise its source and its result are row-major."""
        return self.kind != "MATMUL"

    @property
    def terms(self) -> int:
        """How many are added up for each element of the result."""
        if self.weights is not None:
            return self.source.shape[-1] if self.kind == "MATMUL" else math.prod(self.weights.shape[1:])
        return math.prod(self.window.sizes) if self.window and self.kind != "MAX_POOL" else 1

    @property
    def grouped_weights_shape(self) -> list[int]:
        """With as many axes as the result, after one for the groups if there are several."""
        assert self.weights is not None
        outputs, *rest = [1] * (len(self.result.shape) - len(self.weights.shape)) + list(self.weights.shape)
        return [self.groups, outputs // self.groups, *rest] if self.groups > 1 else [outputs, *rest]


def layer_of(match: api.Match) -> Primitive | api.Miss:
    for value in (*match.inputs, match.result):
        if value.element != api.types.F32:
            return api.Miss(f"it takes only f32, not {value.element}")
        if len(value.shape) > MAX_RANK or value.shaped.byte_size >= _MAX_BYTES:
            return api.Miss(f"{value.type} is over the limit of {MAX_RANK} axes or of 2 GiB")
    layer = _primitive(match.ops[0], match.result)
    if isinstance(layer, api.Miss):
        return layer
    if layer.terms > _LONGEST_SUM:
        return api.Miss(f"oneDNN would lose precision in a sum of more than {_LONGEST_SUM} terms")
    if match.result.shape != match.ops[0].result.shape:
        return api.Miss("a post-op cannot broadcast its result to a larger shape")
    if isinstance(match.root, nn.Mul):
        return replace(layer, activation=Activation("SWISH", 1.0))
    for before, op in itertools.pairwise(match.ops):
        if not isinstance(op, nn.Add):
            return replace(layer, activation=ACTIVATIONS[type(op)](op))
        layer = _with_addend(layer, op.b if op.a is before.result else op.a)
        if isinstance(layer, api.Miss):
            break
    return layer


def _primitive(op: api.Op, result: api.Value) -> Primitive | api.Miss:
    if isinstance(op, nn.Conv | nn.MatMul) and op.zero_point:
        return api.Miss("it takes no zero point")
    if isinstance(op, nn.MatMul):
        return Primitive("MATMUL", op.a, result, op.b)
    assert isinstance(op, nn.Windowed | nn.Reduce)
    spatial = op.x.shape[2:]
    rank = len(spatial)
    if isinstance(op, nn.Reduce) and (op.kind != "mean" or not rank or list(op.axes) != list(range(2, 2 + rank))):
        return api.Miss("the only reduction that it takes is the mean over all spatial axes")
    if rank > MAX_SPATIAL_AXES:
        return api.Miss(f"{rank} spatial axes are over the limit of {MAX_SPATIAL_AXES}")
    if isinstance(op, nn.Reduce):
        return Primitive("AVERAGE_POOL", op.x, result, window=Window(spatial, [1] * rank, [1] * rank, [0] * 2 * rank))
    if _has_empty_window(op):
        return api.Miss("a window lies wholly in the padding")
    window = Window(op.window, op.strides, op.dilations, op.pads)
    if isinstance(op, nn.Conv):
        return Primitive("CONVOLUTION", op.x, result, op.weights, op.bias, window=window, groups=op.groups)
    if isinstance(op, nn.AveragePool):
        return Primitive("PADDED_AVERAGE_POOL" if op.count_include_pad else "AVERAGE_POOL", op.x, result, window=window)
    return Primitive("MAX_POOL", op.x, result, window=window)


def _has_empty_window(op: nn.Windowed) -> bool:
    axes = zip(op.x.shape[2:], op.y.shape[2:], op.window, op.strides, op.dilations, op.pads, strict=False)
    return any(
        not any(0 <= at * stride + tap * dilation - pad < size for tap in range(window))
        for size, outputs, window, stride, dilation, pad in axes
        for at in range(outputs)
    )


def _with_addend(layer: Primitive, addend: api.Value) -> Primitive | api.Miss:
    shape = layer.result.shape
    axis = 1 - len(shape) if layer.chooses_layout else -1
    is_per_channel = len(addend.shape) >= -axis and math.prod(addend.shape) == addend.shape[axis] == shape[axis]
    is_one_number = addend.shaped.count == 1 and addend.constant is not None
    if (is_per_channel or is_one_number) and layer.bias is None:
        return replace(layer, bias=addend)
    if addend.shape == shape and layer.residual is None:
        return replace(layer, residual=addend)
    return api.Miss("it can add one bias for each channel, and one tensor of the result's shape")
