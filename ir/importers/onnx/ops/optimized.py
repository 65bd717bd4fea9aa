"""The fused operators that ONNX Runtime's optimisers write into a saved model."""

from __future__ import annotations

import math

from ir.core.types import I32
from ir.dialects import nn
from ir.importers.onnx.node import Converters, Node
from ir.importers.onnx.ops import linear, windows
from ir.importers.onnx.ops.elementwise import ACTIVATIONS
from ir.importers.onnx.ops.normalization import over_root_mean_square
from ir.importers.vocabulary.tensor import Tensor
from ir.support.errors import Error

converts = Converters()

_ACTIVATIONS = ACTIVATIONS | {"Clip": (Tensor.clip, {"min": -math.inf, "max": math.inf})}


def plus_optional(node: Node, x: Tensor, position: int) -> Tensor:
    return x + node.input(position) if node.has_input(position) else x


def _activated(node: Node, x: Tensor, parameters: list[float]) -> Tensor:
    name = node.choice("activation", "Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "Clip")
    function, wanted = _ACTIVATIONS[name]
    if len(parameters) < (count := len(wanted)):
        raise Error(f"its activation needs {count} parameters")
    return function(x, *parameters[:count]) if "activation" in node.attributes else x


@converts("com.microsoft.FusedConv", rounds_once=True)
def fused_conv(node: Node) -> Tensor:
    return _activated(node, plus_optional(node, windows.conv(node), 3), node.floats("activation_params", []))


@converts("com.microsoft.FusedGemm", rounds_once=True)
def fused_gemm(node: Node) -> Tensor:
    given = (node.float(f"activation_{name}", None) for name in ("alpha", "beta"))
    return _activated(node, linear.gemm(node), [each for each in given if each is not None])


@converts("com.microsoft.FusedMatMul", rounds_once=True)
def fused_matmul(node: Node) -> Tensor:
    def side(position: int, name: str) -> Tensor:
        x = node.input(position)
        x = x.move_axis(0, -2) if node.flag(f"transBatch{name}") else x
        return x.move_axis(-2, -1) if node.flag(f"trans{name}") and x.rank > 1 else x

    return linear.matrix_product(side(0, "A"), side(1, "B")) * node.float("alpha", 1.0)


@converts("com.microsoft.Gelu", "com.microsoft.BiasGelu", "com.microsoft.FastGelu", rounds_once=True)
def gelu(node: Node) -> Tensor:
    return plus_optional(node, node.input(), 1).apply(nn.Gelu, approximate=node.proto.op_type == "FastGelu")


@converts("com.microsoft.QuickGelu", rounds_once=True)
def quick_gelu(node: Node) -> Tensor:
    return node.input() * (node.input() * node.float("alpha", 1.702)).apply(nn.Sigmoid)


@converts("com.microsoft.SkipSimplifiedLayerNormalization", rounds_once=True)
def skip_simplified_layer_norm(node: Node) -> list[Tensor | None]:
    total = plus_optional(node, node.input(0), 3) + node.input(1)
    return [over_root_mean_square(total, node.input(2), -1, node.float("epsilon", 1e-12)), None, None, total]


def _normalised(node: Node, x: Tensor, scale: Tensor, bias: Tensor | None) -> Tensor:
    bias = bias or node.emit.full(x.shape[-1:], 0, x.element)
    return x.apply(nn.LayerNorm, scale, bias, epsilon=node.float("epsilon", 1e-12))


@converts("com.microsoft.SkipLayerNormalization", rounds_once=True)
def skip_layer_norm(node: Node) -> list[Tensor | None]:
    total = plus_optional(node, node.input(0), 4) + node.input(1)
    return [_normalised(node, total, node.input(2), node.optional(3)), None, None, total]


@converts("com.microsoft.EmbedLayerNormalization", "com.microsoft.QEmbedLayerNormalization", ranks=[2])
def embed_layer_norm(node: Node) -> list[Tensor]:
    node.ignore("mask_index_type")
    ids, mask, is_quantized = node.input(0), node.optional(7), node.proto.op_type.startswith("Q")

    def weights(position: int, rows: Tensor | None = None) -> Tensor:
        """The quantised form has the five scales, and then the five zero points, after the mask."""
        x = node.input(position).take(rows) if rows else node.input(position)
        if is_quantized:
            x = x.apply(nn.Dequantize, node.input(position + 6).reshape(), node.input(position + 11).reshape())
        return x.widened()

    places = None if is_quantized else node.optional(8)
    total = weights(2, ids) + weights(3, places or node.emit.iota(ids.shape[1]))
    total = total + weights(4, node.input(1)) if node.has_input(1) else total
    lengths = mask.equals(1).cast(I32).reduce("add", [1]).squeeze(1) if mask else node.emit.full(ids.shape[:1], 0, I32)
    y = _normalised(node, total, weights(5), weights(6) if node.has_input(6) else None)
    element = node.input(8 if is_quantized else 2).element
    return [y.cast(element), lengths, total.cast(element)]
