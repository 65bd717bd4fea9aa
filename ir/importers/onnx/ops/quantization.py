"""Quantised models in operator form, with ONNX Runtime's own operators, and the Q and DQ of the other form."""

from __future__ import annotations

from collections.abc import Callable

from ir.core.sizes import Size
from ir.core.types import F32, UI8, Type
from ir.dialects import nn
from ir.importers.onnx.node import Converters, Node
from ir.importers.onnx.ops import windows
from ir.importers.onnx.ops.codes import integers_in_blocks
from ir.importers.onnx.ops.elementwise import activated
from ir.importers.onnx.ops.integer import integer_conv, integer_matmul, requantized
from ir.importers.onnx.ops.linear import matrix_product
from ir.importers.onnx.ops.optimized import plus_optional
from ir.importers.vocabulary.tensor import Tensor, concat
from ir.support.errors import UnsupportedError

converts = Converters()


def _spread(node: Node, x: Tensor, parameter: Tensor) -> Tensor:
    """A scale or a zero point for the whole tensor, for each place on an axis, or for each block, fitted to `x`."""
    axis, block = node.int("axis", 1), node.int("block_size", 0)
    if parameter.count == 1:
        return parameter.reshape()
    axis = x.axis(axis)
    if block:
        before, blocks, after = parameter.shape[:axis], parameter.shape[axis], parameter.shape[axis + 1 :]
        repeated = parameter.unsqueeze(axis + 1).broadcast(*before, blocks, block, *after)
        return repeated.reshape(*before, blocks * block, *after).slice(axis, 0, x.shape[axis]).broadcast(*x.shape)
    fault = f"it needs a scale and a zero point for each of {x.shape[axis]} places on axis {axis}"
    return parameter.ensure_shape([x.shape[axis]], fault, assumed=isinstance(parameter.count, Size)).along(axis, x.rank)


def _fitted(node: Node, x: Tensor, *parameters: Tensor) -> list[Tensor]:
    """`x` and its parameters, so that they broadcast. Whole blocks get an axis, which lets constant weights fold."""
    block = node.int("block_size", 0)
    if block < 1 or x.shape[axis := x.axis(node.int("axis", 1))] % block != 0:
        return [x, *(_spread(node, x, parameter) for parameter in parameters)]
    blocks = x.reshape(*x.shape[:axis], x.shape[axis] // block, block, *x.shape[axis + 1 :])
    return [blocks, *(each.reshape() if each.count == 1 else each.unsqueeze(axis + 1) for each in parameters)]


@converts("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize_linear(node: Node) -> Tensor:
    node.ignore("saturate")
    x, scale = node.input(0), node.input(1)
    precision = node.element("precision", scale.element if scale.is_float else F32)
    to = node.element("output_dtype", UI8)
    zero_point = node.optional(2) or node.emit.constant(0, to)
    fitted = _fitted(node, x.cast(precision), scale.cast(precision), zero_point)
    return node.emit.op(nn.Quantize, *fitted).reshape(*x.shape)


@converts("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize_linear(node: Node) -> Tensor:
    x, given = node.input(0, widen=True), node.input(1, widen=True)
    to = node.element("output_dtype", given.element)
    if (block := node.int("block_size", 0)) > 0:
        zero_points = node.optional(2, widen=True)
        if weights := integers_in_blocks(x, given.cast(to), zero_points, x.axis(node.int("axis", 1)), block):
            return weights
    shape, (x, scale, zero_point) = x.shape, _fitted(node, x, given.cast(to), node.optional(2, widen=True) or x.like(0))
    y = (x - zero_point).cast(to) * scale if x.is_float else x.apply(nn.Dequantize, scale, zero_point)
    return y.reshape(*shape)


@converts("DynamicQuantizeLinear")
def dynamic_quantize_linear(node: Node) -> list[Tensor]:
    return quantized_by_range(node.input())


def quantized_by_range(x: Tensor) -> list[Tensor]:
    """The bytes, their scale and their zero point."""
    low, high = x.flattened().reduce("min", [0]).minimum(0), x.flattened().reduce("max", [0]).maximum(0)
    scale = ((high - low) / 255).where(high.differs(low), 1).reshape()
    zero_point = (0 - low.reshape()).apply(nn.Quantize, scale, x.emit.constant(0, UI8))
    return [x.apply(nn.Quantize, scale, zero_point), scale, zero_point]


def _per_row(parameter: Tensor) -> Tensor:
    return parameter.along(0, 2) if parameter.rank == 1 and parameter.count != 1 else parameter


def _matmul(a: Tensor, a_zero: Tensor | None, b: Tensor, b_zero: Tensor | None) -> Tensor:
    zeros = _per_row(a_zero or a.like(0)), b_zero or b.like(0)
    return matrix_product(a, b, lambda left, right: integer_matmul(left, zeros[0], right, zeros[1]))


def _conv(node: Node, weights: Tensor, weights_zero: Tensor | None, bias: Tensor | None) -> Tensor:
    x, zero = node.input(0), (weights_zero or weights.like(0)).along(0, weights.rank)
    x_zero = node.optional(2) or x.like(0)
    x, attributes = windows.conv_geometry(node, x, weights, x_zero.reshape())
    return integer_conv(x, x_zero, weights, zero, bias, attributes)


@converts("MatMulInteger")
def matmul_integer(node: Node) -> Tensor:
    return _matmul(node.input(0), node.optional(2), node.input(1), node.optional(3))


def scaled_matmul(
    a: Tensor, a_scale: Tensor, a_zero: Tensor | None, b: Tensor, b_scale: Tensor, b_zero: Tensor | None
) -> Tensor:
    """The product of two quantised tensors, as `f32`."""
    if a_scale.count != 1 or (a_zero and a_zero.count != 1):
        raise UnsupportedError("a scale or a zero point for each row is not supported")
    total = _matmul(a, a_zero and a_zero.reshape(), b, b_zero)
    return total.cast(F32) * (a_scale.reshape().widened() * b_scale.widened())


def dynamic_matmul(a: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor | None) -> Tensor:
    """The product of floats, which are quantised first, with a quantised tensor."""
    a, scale, zero_point = quantized_by_range(a)
    return scaled_matmul(a, scale, zero_point, b, b_scale, b_zero).cast(b_scale.element)


@converts("com.microsoft.MatMulIntegerToFloat")
def matmul_integer_to_float(node: Node) -> Tensor:
    y = scaled_matmul(node.input(0), node.input(2), node.optional(4), node.input(1), node.input(3), node.optional(5))
    return (y + node.input(6).widened() if node.has_input(6) else y).cast(node.input(3).element)


@converts("com.microsoft.DynamicQuantizeMatMul")
def dynamic_quantize_matmul(node: Node) -> Tensor:
    return plus_optional(node, dynamic_matmul(node.input(0), node.input(1), node.input(2), node.optional(3)), 4)


@converts("ConvInteger")
def conv_integer(node: Node) -> Tensor:
    return _conv(node, node.input(1), node.optional(3), None)


@converts("QLinearMatMul")
def qlinear_matmul(node: Node) -> Tensor:
    a_scale, b_scale, y_scale = (node.input(position).cast(F32) for position in (1, 4, 6))
    total = _matmul(node.input(0), node.optional(2), node.input(3), node.optional(5))
    return requantized(total, _per_row(a_scale) * b_scale / y_scale, node.input(7)).reshape(*total.shape)


@converts("QLinearConv")
def qlinear_conv(node: Node) -> Tensor:
    total = _conv(node, node.input(3), node.optional(5), node.optional(8))
    return requantized(total, (node.input(1) * node.input(4) / node.input(6)).along(1, total.rank), node.input(7))


@converts("com.microsoft.QGemm")
def quantized_gemm(node: Node) -> Tensor:
    a, b = (node.input(at).move_axis(0, int(node.flag(flag))) for at, flag in ((0, "transA"), (3, "transB")))
    total = plus_optional(node, _matmul(a, node.optional(2), b, node.optional(5)), 6)
    scale = node.input(1) * node.input(4) * node.float("alpha", 1.0)
    if not node.has_input(7):
        return total.apply(nn.Dequantize, scale, 0)
    return requantized(total, scale / node.input(7), node.optional(8) or a.like(0))


def _dequantized(node: Node, first: int) -> Tensor:
    """The tensor at `first`, whose scale and zero point follow it."""
    x = node.input(first)
    return x.apply(nn.Dequantize, node.input(first + 1).reshape(), (node.optional(first + 2) or x.like(0)).reshape())


def _quantized(node: Node, y: Tensor, first: int, element: Type) -> Tensor:
    zero_point = node.optional(first + 1) or node.emit.constant(0, element)
    return y.apply(nn.Quantize, node.input(first).reshape(), zero_point.reshape())


@converts("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul")
def qlinear_binary(node: Node) -> Tensor:
    y = _dequantized(node, 0).apply(nn.Add if node.proto.op_type == "QLinearAdd" else nn.Mul, _dequantized(node, 3))
    return _quantized(node, y, 6, node.input(0).element)


@converts("com.microsoft.QLinearWhere")
def qlinear_where(node: Node) -> Tensor:
    y = _dequantized(node, 1).where(node.input(0), _dequantized(node, 4))
    return _quantized(node, y, 7, node.input(1).element)


@converts("com.microsoft.QLinearConcat")
def qlinear_concat(node: Node) -> Tensor:
    parts = [_dequantized(node, first) for first in range(2, len(node.proto.input), 3)]
    return concat([_quantized(node, part, 0, node.input(2).element) for part in parts], node.int("axis"))


def _softmax(node: Node, x: Tensor) -> Tensor:
    axis = x.axis(node.int("axis", -1))
    rows = x if node.int("opset") >= 13 else x.flattened(axis)
    return rows.apply(nn.Softmax, axis=axis).reshape(*x.shape)


_ON_FLOATS: dict[str, Callable[[Node, Tensor], Tensor]] = {
    "QLinearSigmoid": lambda node, x: x.apply(nn.Sigmoid),
    "QLinearLeakyRelu": lambda node, x: activated(node, x, "LeakyRelu"),
    "QLinearSoftmax": _softmax,
    "QLinearAveragePool": windows.averaged,
    "QLinearGlobalAveragePool": lambda node, x: x.reduce("mean", range(2, x.rank)),
}


@converts(*(f"com.microsoft.{name}" for name in _ON_FLOATS))
def qlinear_unary(node: Node) -> Tensor:
    if node.flag("channels_last"):
        raise UnsupportedError("channels_last is not supported")
    return _quantized(node, _ON_FLOATS[node.proto.op_type](node, _dequantized(node, 0)), 3, node.input(0).element)
