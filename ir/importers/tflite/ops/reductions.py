"""Operators that combine, rank or accumulate the elements along some axes."""

from __future__ import annotations

import math

import numpy as np

from ir.core.types import I1, I32, UI8
from ir.dialects import nn
from ir.importers.tflite import fixed_point
from ir.importers.tflite.node import BOOL, BYTES, FLOAT, INTEGERS, NUMBERS, Converters, Node
from ir.importers.tflite.ops.arithmetic import summands
from ir.importers.vocabulary.positions import position_of
from ir.importers.vocabulary.tensor import Tensor
from ir.support.errors import UnsupportedError

converts = Converters()

_KINDS = {
    "MEAN": "mean", "SUM": "add", "REDUCE_PROD": "mul", "REDUCE_MAX": "max", "REDUCE_MIN": "min", "REDUCE_ANY": "max",
    "REDUCE_ALL": "min",
}  # fmt: skip
_LEAST_NORM = 1e-6


@converts("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", types=NUMBERS)
@converts("REDUCE_PROD", types=FLOAT + INTEGERS)
@converts("REDUCE_ANY", "REDUCE_ALL", types=BOOL)
def reduce(node: Node) -> Tensor:
    x, kind = node.input(), _KINDS[node.kind]
    axes = sorted({x.axis(axis) for axis in node.integers(1)}) if x.rank else []
    if node.is_quantized and kind in ("add", "mean"):
        y = _quantized_sum(node, x, axes, kind == "mean")
    elif kind == "mean" and not x.is_float:
        y = x.reduce("add", axes) / math.prod(x.shape[axis] for axis in axes)
    else:
        y = x.cast(UI8).reduce(kind, axes).cast(I1) if x.element == I1 else x.reduce(kind, axes)
    return y if node.option("KeepDims", False) else y.squeeze(*axes)


def _quantized_sum(node: Node, x: Tensor, axes: list[int], is_mean: bool) -> Tensor:
    given, result, count = node.quantization(), node.result(), math.prod(x.shape[axis] for axis in axes)
    # A zero point can double a term's magnitude.
    if not 0 < count <= 1 << 32 - given.element.width - bool(given.zero_point):
        raise UnsupportedError(f"a sum of {count} integers")
    multiplier, shift = fixed_point.split_scales(given.scale / result.scale)
    if is_mean:
        # The division by the count goes into the multiplier, which is first shifted left to keep its bits.
        extra = min(count.bit_length() - 1, 31 + int(shift))
        multiplier, shift = np.asarray((multiplier << extra) // count), np.asarray(shift - extra)
    return result.rescale(x.cast(I32).reduce("add", axes), multiplier, shift, given.zero_point * count)


@converts("ARG_MAX", "ARG_MIN", types=NUMBERS)
def arg_extreme(node: Node) -> Tensor:
    x = node.input()
    axis = x.axis(*node.integers(1, 1))
    return position_of(x, node.kind[4:].lower(), axis).squeeze(axis).cast(node.output.element)


@converts("CUMSUM", types=(*FLOAT, "int8", *INTEGERS))
def cumsum(node: Node) -> Tensor:
    """As in TFLite Micro, a sum of `int8` has the byte 0 for one more term."""
    x = node.input()
    axis, is_reversed = x.axis(*node.integers(1, 1)), node.option("Reverse", False)

    def running(terms: Tensor) -> Tensor:
        terms = terms.flip(axis) if is_reversed else terms
        if node.option("Exclusive", False):
            before = [int(each == axis) for each in range(x.rank)]
            terms = terms.pad(before, [-each for each in before])
        sums = terms.apply(nn.Cumulative, kind="add", axis=axis)
        return sums.flip(axis) if is_reversed else sums

    if not node.is_quantized:
        return running(x)
    terms, start, ratio = summands(node, x)
    return node.result().requantize(running(terms) + start, ratio)


@converts("L2_NORMALIZATION", types=FLOAT + BYTES)
def l2_normalization(node: Node) -> Tensor:
    x = node.centred() if node.is_quantized else node.input()
    squares = (x * x).reduce("add", [-1])
    if x.is_float:
        return x / squares.apply(nn.Sqrt).maximum(_LEAST_NORM)
    multiplier, shift = fixed_point.inverse_root(squares)
    element = node.result().element
    if element == UI8:
        return fixed_point.rescale(x << 7, multiplier, shift, to=element, zero_point=128)
    return fixed_point.rescale(x, multiplier, shift + 7, to=element)
