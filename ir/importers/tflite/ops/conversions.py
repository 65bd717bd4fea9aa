"""Conversions between element types."""

from __future__ import annotations

from ir.dialects import nn
from ir.importers.tflite.node import QUANTIZED, REAL, Converters, Node
from ir.importers.tflite.quantization import dequantized, parameters_of
from ir.importers.vocabulary.tensor import Tensor
from ir.support.errors import UnsupportedError

converts = Converters()


@converts("QUANTIZE", types=(*REAL, "int32"))
def quantize(node: Node) -> Tensor:
    """To `int8`, `uint8`, `int16` or `int32`."""
    x = node.input()
    if node.output.type_name not in (*QUANTIZED, "int32"):
        raise UnsupportedError(f"{node.stored().type_name} to {node.output.type_name}")
    if x.is_float:
        return x.apply(nn.Quantize, *map(x.emit.constant, parameters_of(node.output)), rounding="half_away")
    given, result = node.quantization(), node.result()
    return result.requantize(x, given.scale / result.scale, given.zero_point)


@converts("DEQUANTIZE", types=("float16", *QUANTIZED, "int4"))
def dequantize(node: Node) -> Tensor:
    return dequantized(node.input(), node.stored())


@converts("CAST")
def cast(node: Node) -> Tensor:
    return node.input().cast(node.output.element)


@converts("DENSIFY")
def densify(node: Node) -> Tensor:
    """Sparse weights are made dense as they are read, for any operator."""
    return node.input()
