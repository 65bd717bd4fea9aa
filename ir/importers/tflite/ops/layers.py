"""Convolutions, matrix products and pools."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ir.core.types import I8, I16, UI8
from ir.dialects import nn
from ir.importers.tflite.fixed_point import rounded_once, single, split_scales
from ir.importers.tflite.node import FLOAT, REAL, Converters, Node
from ir.importers.tflite.products import MATRIX, Product, Weights, float_sums, integer_sums, weights_of
from ir.importers.tflite.stored import Damaged
from ir.importers.vocabulary.tensor import Tensor
from ir.importers.vocabulary.windows import AxisWindow, geometry, same_padding, transposed_convolution
from ir.support.errors import UnsupportedError

converts = Converters()

CHANNELS_FIRST = (0, 3, 1, 2)
CHANNELS_LAST = (0, 2, 3, 1)
MAX_OVERHANG = 1024
"""How much wider than the input a side's padding may be."""


def _windows(node: Node, extents: Sequence[int], sizes: Sequence[int]) -> list[AxisWindow]:
    strides = node.option("StrideH"), node.option("StrideW")
    dilations = node.option("DilationHFactor", 1), node.option("DilationWFactor", 1)
    padding = node.option("Padding")
    if min(*strides, *dilations, *sizes) < 1 or padding not in ("SAME", "VALID"):
        raise Damaged(f"it has window {list(sizes)}, strides {list(strides)}, dilations {list(dilations)}, {padding}")
    windows = [AxisWindow(*axis, 0, 0) for axis in zip(sizes, strides, dilations, strict=True)]
    if padding == "SAME":
        windows = [same_padding(window, extent, True) for window, extent in zip(windows, extents, strict=True)]
    if any(window.before > extent + MAX_OVERHANG for window, extent in zip(windows, extents, strict=True)):
        raise Damaged(f"its window is absurdly large for an input of {list(extents)}")
    return windows


def _convolution(attributes: dict[str, Any]) -> Product:
    def multiply(x: Tensor, weights: Tensor, bias: Tensor | None, zero_point: int) -> Tensor:
        groups = x.shape[1] // weights.shape[1]
        return x.emit.op(nn.Conv, x, weights, bias, groups=groups, zero_point=zero_point, **attributes)

    return Product(multiply, 0, 2)


def _layer(
    node: Node,
    product: Product,
    x: Tensor,
    weights: Weights,
    bias: Tensor | None,
    is_asymmetric: bool,
    position: int = 0,
) -> Tensor:
    """The output, from `x`, which is the input at `position`. `is_asymmetric` is for dynamic-range weights."""
    if x.is_float:
        return node.activate(float_sums(product, x, weights, bias, is_asymmetric))
    given, result = node.quantization(position), node.result()
    sums = integer_sums(product, x, given.zero_point, weights.values, bias)
    scales = given.scale * weights.scales
    if x.element == UI8 and node.kind == "FULLY_CONNECTED":
        # Only LiteRT has this one, and rounds it once.
        multipliers, shifts = split_scales(scales / result.scale)
        return result.saturated(rounded_once(sums, multipliers, 31 - shifts))
    if not scales.ndim and x.element == UI8:
        scales = single(scales).astype(np.float64)
    return result.requantize(sums, product.per_channel(scales / result.scale))


def _kernel(node: Node, x: Tensor, order: Sequence[int] = CHANNELS_FIRST) -> Weights:
    weights = weights_of(node, 1, order, 0, x.is_float)
    if 0 in weights.values.shape:
        raise Damaged("it has no weights")
    return weights


@converts("CONV_2D", "DEPTHWISE_CONV_2D", types=REAL)
def conv(node: Node) -> Tensor:
    is_depthwise, x = node.kind == "DEPTHWISE_CONV_2D", node.transposed(0, CHANNELS_FIRST)
    if is_depthwise and node.stored(1).shape[:1] != (1,):
        raise Damaged(f"its weights have shape {list(node.stored(1).shape)}, which does not start with 1")
    weights = _kernel(node, x, (3, 0, 1, 2) if is_depthwise else CHANNELS_FIRST)
    if x.element in (I8, I16) and node.stored(1).zero_points.any():
        node.warn_of_difference("ignores the weights' zero point")
    product = _convolution(geometry(_windows(node, x.shape[2:], weights.values.shape[2:])))
    is_asymmetric = is_depthwise or x.shape[1] != weights.values.shape[1] or np.ptp(weights.scales) > 0
    return _layer(node, product, x, weights, node.optional(2), bool(is_asymmetric)).transpose(*CHANNELS_LAST)


@converts("TRANSPOSE_CONV", types=REAL, position=2)
def transpose_conv(node: Node) -> Tensor:
    """Where only the run knows the first input, the output has its declared shape."""
    x = node.transposed(2, CHANNELS_FIRST)
    _, *wanted, _ = node.output.shape if node.input(0).sizes is None else node.integers(0, 4)
    kernel, scales = _kernel(node, x)
    windows = _windows(node, wanted, kernel.shape[2:])
    # With a tap for each phase of the strides, outputs that no input reaches get their bias like any other.
    kernel = kernel.pad([0, 0], [max(window.stride - window.size, 0) for window in windows]).settled()
    whole = [
        AxisWindow(size, window.stride, 1, window.before, 0)
        for size, window in zip(kernel.shape[2:], windows, strict=True)
    ]
    ends = [window.before + size for window, size in zip(windows, wanted, strict=True)]
    reached = [(extent - 1) * window.stride + window.size for extent, window in zip(x.shape[2:], whole, strict=True)]
    extra = [max(-((last - end) // window.stride), 0) for end, last, window in zip(ends, reached, whole, strict=True)]
    x = x.pad([0, 0], extra, 0 if x.is_float else node.quantization(2).zero_point)

    def convolve(taps: Tensor, attributes: dict[str, Any]) -> Tensor:
        channels, bias = np.arange(taps.shape[0]) % kernel.shape[0], node.optional(3)
        weights = Weights(taps.settled(), scales[channels] if scales.size > 1 else scales)
        bias = bias and bias.ensure_shape(kernel.shape[:1]).take(channels).settled()
        return _layer(node, _convolution(attributes), x, weights, bias, True, 2)

    return transposed_convolution(x, kernel, whole, wanted, convolve).transpose(*CHANNELS_LAST)


@converts("FULLY_CONNECTED", types=REAL)
def fully_connected(node: Node) -> Tensor:
    """Not with shuffled weights."""
    if node.option("WeightsFormat", "DEFAULT") != "DEFAULT":
        raise UnsupportedError("shuffled weights")
    x, keeps_axes = node.input(), node.option("KeepNumDims", False)
    weights = weights_of(node, 1, (1, 0), -1, x.is_float)
    depth, outputs = weights.values.shape
    if not depth or x.count % depth != 0 or (keeps_axes and x.shape[-1:] != (depth,)):
        raise Damaged(f"it cannot apply weights [{outputs}, {depth}] to shape {list(x.shape)}")
    rows = x.reshape(x.count // depth, depth)
    y = _layer(node, MATRIX, rows, weights, node.optional(2), node.option("AsymmetricQuantizeInputs", False))
    return y.reshape(*x.shape[:-1], outputs) if keeps_axes else y


@converts("BATCH_MATMUL", types=REAL)
def batch_matmul(node: Node) -> Tensor:
    def order(position: int, option: str) -> list[int]:
        *batch, rows, columns = range(node.input(position).rank)
        return [*batch, columns, rows] if node.option(option, False) else [*batch, rows, columns]

    x = node.transposed(0, order(0, "AdjX"))
    weights = weights_of(node, 1, order(1, "AdjY"), -1, x.is_float)
    return _layer(node, MATRIX, x, weights, None, node.option("AsymmetricQuantizeInputs", False))


@converts("MAX_POOL_2D", "AVERAGE_POOL_2D", types=REAL)
@converts("L2_POOL_2D", types=FLOAT)
def pool(node: Node) -> Tensor:
    x, sizes = node.transposed(0, CHANNELS_FIRST), (node.option("FilterHeight"), node.option("FilterWidth"))
    windows = _windows(node, x.shape[2:], sizes)
    attributes = {"kernel_shape": sizes, **geometry(windows)}
    if node.kind == "MAX_POOL_2D":
        y = x.apply(nn.MaxPool, **attributes)
    elif node.kind == "L2_POOL_2D":
        y = (x * x).apply(nn.AveragePool, **attributes).apply(nn.Sqrt)
    elif x.element == I16:
        y = _mean_of_words(x, windows)
    else:
        y = x.apply(nn.AveragePool if x.is_float else nn.QuantizedAveragePool, **attributes)
    return node.activate(y).transpose(*CHANNELS_LAST)


def _mean_of_words(x: Tensor, windows: Sequence[AxisWindow]) -> Tensor:
    """Halves round away from zero, and padding takes no part."""

    def sums(images: Tensor) -> Tensor:
        ones = x.emit.full([images.shape[1], 1, *(window.size for window in windows)], 1, I8)
        return _convolution(geometry(windows)).multiply(images, ones, None, 0)

    total, counts = sums(x), sums(x.emit.full([1, 1, *x.shape[2:]], 1, I8)).settled()
    return ((total + (counts >> 1)).where(total > 0, total - (counts >> 1)) / counts).cast(I16)
