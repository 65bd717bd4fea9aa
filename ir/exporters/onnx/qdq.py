"""Integer ops as QDQ: a float op between `DequantizeLinear` and `QuantizeLinear`, which compilers fuse again.

Integer ops keep only ratios of scales, so a product's activations get the scale 1, and its weights the ratio. The
rounding is ONNX's, so a result may differ from the interpreter's by one.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from ir.core.dtypes import to_dtype
from ir.core.operation import Op, Value, is_constant
from ir.core.types import F32, F64, I32, UI8, Type
from ir.dialects import nn
from ir.dialects.nn.blocks import LEAST_SCALE
from ir.dialects.nn.quantized import Saturating, bounds_of
from ir.exporters.onnx.graph import Converters, Graph, NoExport, Tensor
from ir.exporters.onnx.movement import on_axis, padded
from ir.exporters.onnx.windows import are_bytes, convolution, pool
from ir.support.lazy import Array, np
from ir.support.rounding import divide_up

converts = Converters()

QUANTIZED = (nn.Quantize, nn.Dequantize, nn.Requantize, nn.QuantizedAdd, nn.QuantizedAveragePool, nn.QuantizedSoftmax)


def _linear(graph: Graph, kind: str, x: Tensor | Value, to: Type, scale: Array, zero: Array, axis: int = 0) -> Tensor:
    """`scale` and `zero` are numbers, or lists along `axis`."""
    scale, zero = (each.reshape(-1 if each.size > 1 else ()) for each in np.broadcast_arrays(scale, zero))
    return graph(kind, x, graph.constant(scale), graph.constant(zero), element=to, axis=axis if scale.ndim else None)


def _dequantized(graph: Graph, x: Tensor | Value, scale: Array | float = 1, zero: int = 0, axis: int = 0) -> Tensor:
    zero_point = np.asarray(zero, to_dtype(x.element))
    return _linear(graph, "DequantizeLinear", x, F32, np.asarray(scale, np.float32), zero_point, axis)


def _quantized(graph: Graph, x: Tensor, to: Type, scale: float = 1, zero: int = 0) -> Tensor:
    if to == I32:
        return _rounded(graph, graph("Div", x, scale), graph.constant(zero, I32))
    return _linear(graph, "QuantizeLinear", x, to, np.asarray(scale, np.float32), np.asarray(zero, to_dtype(to)))


def _rounded(graph: Graph, ratio: Tensor, zero_point: Tensor | Value) -> Tensor:
    """For what `QuantizeLinear` doesn't take."""
    to = zero_point.element
    exact = F64 if to == I32 else F32
    whole = graph("Add", graph.cast(graph("Round", ratio), exact), graph.cast(zero_point, exact))
    return graph.cast(graph("Clip", whole, *bounds_of(to)), to)


def _saturated(graph: Graph, op: Saturating, x: Tensor, scale: float = 1) -> Tensor:
    if op.bounds != bounds_of(op.y.element):
        x = graph("Clip", x, *((bound - op.zero_point) * scale for bound in op.bounds))
    return _quantized(graph, x, op.y.element, scale, op.zero_point)


def _varying_axes(shape: Sequence[int], rank: int) -> set[int]:
    return {axis for axis, size in enumerate(shape, rank - len(shape)) if size != 1}


@converts(nn.Quantize | nn.Dequantize)
def _convert(graph: Graph, op: nn.Quantize | nn.Dequantize) -> Tensor:
    scale, zero, rank = op.scale.constant, op.zero_point.constant, len(op.y.shape)
    axes = _varying_axes(op.scale.shape, rank) | _varying_axes(op.zero_point.shape, rank)
    if scale is not None and zero is not None and len(axes) < 2 and op.x.shape == op.y.shape:
        is_wide = op.zero_point.element == I32 and (isinstance(op, nn.Quantize) or zero.any())
        if not is_wide and op.scale.element != F64:
            return _linear(graph, f"{type(op).__name__}Linear", op.x, op.y.element, scale, zero, min(axes, default=0))
    if isinstance(op, nn.Quantize):
        return _rounded(graph, graph("Div", op.x, op.scale), op.zero_point)
    exact = F64 if op.y.element == F64 else F32
    centred = graph("Sub", graph.cast(op.x, I32), graph.cast(op.zero_point, I32))
    return graph.cast(graph("Mul", graph.cast(centred, exact), graph.cast(op.scale, exact)), op.y.element)


def _real_scale(op: nn.Requantize | nn.Dequantize) -> Array | None:
    if not all(map(is_constant, op.operands[1:])):
        return None
    scale = np.asarray(op.scale.constant, np.float64)
    shift = op.shift if isinstance(op, nn.Requantize) else None
    return scale if shift is None else np.ldexp(scale, np.asarray(shift.constant) - 31)


@converts(nn.Requantize)
def _requantize(graph: Graph, op: nn.Requantize) -> Tensor:
    scale = _real_scale(op)
    if op.shift and (scale is None or op.to == I32):
        raise NoExport("floats cannot follow this fixed-point scaling to within one step")
    if scale is not None and scale.size == 1 and op.x.element != I32 and op.x.shape == op.y.shape:
        return _saturated(graph, op, _dequantized(graph, op.x, scale, op.input_zero_point))
    centred = graph.cast(graph("Sub", graph.cast(op.x, I32), op.input_zero_point), F32)
    return _saturated(graph, op, graph("Mul", centred, op.scale if scale is None else graph.constant(scale, F32)))


@converts(nn.QuantizedAdd, reads=["half_even"])
def _add(graph: Graph, op: nn.QuantizedAdd) -> Tensor:
    a, b = (
        _dequantized(graph, op.a, op.a_scale, op.a_zero_point),
        _dequantized(graph, op.b, op.b_scale, op.b_zero_point),
    )
    return _saturated(graph, op, graph("Sub" if op.subtract else "Add", a, b), op.scale)


@converts(nn.QuantizedAveragePool)
def _average_pool(graph: Graph, op: nn.QuantizedAveragePool) -> Tensor:
    return _quantized(graph, pool(graph, op, "AveragePool", _dequantized(graph, op.x), None), op.y.element)


@converts(nn.QuantizedSoftmax)
def _softmax(graph: Graph, op: nn.QuantizedSoftmax) -> Tensor:
    if op.scale is None:
        raise NoExport("it does not say which scale its powers stand for")
    shares = graph("Softmax", _dequantized(graph, op.x, op.scale), axis=-1)
    return _quantized(graph, shares, op.y.element, 1 / 256, bounds_of(op.y.element)[0])


@converts(nn.DequantizeBlocks)
def _dequantize_blocks(graph: Graph, op: nn.DequantizeBlocks) -> Tensor:
    *outer, blocks, length = op.codes.shape
    shifts = graph.constant(range(0, 8, op.bits), UI8)
    codes = graph("BitShift", graph.reshape(op.codes, (*op.codes.shape, 1)), shifts, direction="RIGHT")
    codes = graph.reshape(graph("BitwiseAnd", codes, (1 << op.bits) - 1), (*outer, blocks, length * 8 // op.bits))

    def by_block(x: Value) -> Tensor:
        return graph.reshape(graph.cast(x, F32), (*outer, blocks, 1))

    codes = graph.cast(graph.slice(codes, -1, 0, op.block), F32)
    y = graph(
        "Mul", graph("Sub", codes, by_block(op.zero_points) if op.zero_points else op.middle), by_block(op.scales)
    )
    return graph.cast(graph.slice(graph.reshape(y, (*outer, blocks * op.block)), -1, 0, op.size), op.y.element)


@converts(nn.RoundBlocks)
def _round_blocks(graph: Graph, op: nn.RoundBlocks) -> Tensor:
    (*outer, size), rank = op.x.shape, len(op.x.shape)
    blocks = divide_up(size, op.block)
    x = padded(graph, graph.cast(op.x, F32), [0] * rank, on_axis(rank, rank - 1, blocks * op.block - size))
    x = graph.reshape(x, (*outer, blocks, op.block))
    scales = graph("Max", graph("Div", graph("ReduceMax", graph("Abs", x), graph.sizes([rank])), 127), LEAST_SCALE)
    y = graph("Mul", graph("Round", graph("Div", x, scales)), scales)
    return graph.cast(graph.slice(graph.reshape(y, (*outer, blocks * op.block)), -1, 0, size), op.y.element)


class ScaledProduct(NamedTuple):
    """A product of bytes, perhaps a bias and a ReLU, and the op that scales the sums."""

    ops: tuple[Op, ...]
    product: nn.Conv | nn.MatMul
    scale: Array
    """One, or one for each output channel."""
    bias: Array | None

    def convert(self, graph: Graph, last: nn.Requantize | nn.Dequantize) -> Tensor:
        product, scale = self.product, self.scale
        x, weights = product.operands[:2]
        axis = 0 if isinstance(product, nn.Conv) else len(weights.shape) - 1
        factors = _dequantized(graph, x, 1, product.zero_point), _dequantized(graph, weights, scale, axis=axis)
        # TensorRT dequantises no `i32`, so the bias is a float.
        bias = [] if self.bias is None else [graph.constant(self.bias * scale, F32)]
        if isinstance(product, nn.Conv):
            y = convolution(graph, product, "Conv", *factors, *bias)
        else:
            y = graph("Add", graph("MatMul", *factors), *bias) if bias else graph("MatMul", *factors)
        if isinstance(self.ops[-2], nn.Relu):
            y = graph("Relu", y)
        return _saturated(graph, last, y) if isinstance(last, nn.Requantize) else graph.cast(y, last.y.element)


def scaled_products(ops: Iterable[Op], outputs: Collection[Value]) -> dict[Op, ScaledProduct]:
    """Those among `ops` whose inner results nothing else reads, by their last op."""
    inside = dict.fromkeys(ops)
    found = (_scaled_product(op) for op in inside if isinstance(op, nn.Requantize | nn.Dequantize))
    return {
        each.ops[-1]: each
        for each in found
        if each and all(op in inside and len(op.result.users) == 1 and op.result not in outputs for op in each.ops[:-1])
    }


def _scaled_product(last: nn.Requantize | nn.Dequantize) -> ScaledProduct | None:
    ops: list[Op] = [last]
    source, biases = last.x.producer, []
    if isinstance(source, nn.Relu):
        ops, source = [source, *ops], source.x.producer
    if isinstance(source, nn.Add):
        sums, addend = source.operands[:: -1 if is_constant(source.a) else 1]
        ops, source, biases = [source, *ops], sums.producer, [addend]
    if not isinstance(source, nn.Conv | nn.MatMul) or not are_bytes(source) or source.y.shape != last.y.shape:
        return None
    scale = _real_scale(last)
    if scale is None or not all(map(is_constant, (*source.operands[1:], *biases))) or not (scale > 0).all():
        return None
    is_centred = not np.any(last.input_zero_point if isinstance(last, nn.Requantize) else last.zero_point.constant)
    rank = len(last.y.shape)
    channel = 1 if isinstance(source, nn.Conv) else rank - 1
    shapes = (scale.shape, *(each.shape for each in biases))
    is_by_channel = all(_varying_axes(shape, rank) <= {channel} for shape in shapes)
    if not is_centred or not is_by_channel or last.y.element in (I32, F64):
        return None
    terms = [np.asarray(each.constant).reshape(-1) for each in (*biases, *source.operands[2:])]
    bias = sum(terms, np.zeros(last.y.shape[channel], np.int32)) if terms else None
    return ScaledProduct((source, *ops), source, scale.reshape(-1), bias)
