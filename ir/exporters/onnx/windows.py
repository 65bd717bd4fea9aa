"""Products and pools. An integer product that is scaled straight afterwards is in `qdq`."""

from __future__ import annotations

from collections.abc import Sequence

from ir.core.kernel import identity_of
from ir.core.operation import Value
from ir.core.types import I32, FloatType
from ir.dialects import nn
from ir.exporters.onnx.graph import Converters, Graph, Tensor
from ir.exporters.onnx.movement import on_axis, padded

converts = Converters()


def are_bytes(op: nn.Conv | nn.MatMul) -> bool:
    return all(value.element.byte_size == 1 for value in op.operands[:2])


def convolution(graph: Graph, op: nn.Conv, kind: str, *operands: Tensor | Value) -> Tensor:
    element = I32 if kind == "ConvInteger" else None
    spacing = {"strides": op.strides, "dilations": op.dilations, "pads": op.pads}
    return graph.node(kind, operands, [element], {"group": op.groups, "kernel_shape": op.window, **spacing})[0]


@converts(nn.Conv)
def _conv(graph: Graph, op: nn.Conv) -> Tensor | Sequence[Tensor]:
    if isinstance(op.x.element, FloatType):
        return convolution(graph, op, "Conv", *op.operands)
    if not are_bytes(op):
        return graph.expanded(op)
    y = convolution(graph, op, "ConvInteger", op.x, op.weights, graph.constant(op.zero_point, op.x.element))
    return graph("Add", y, graph.reshape(op.bias, on_axis(len(op.y.shape), 1, op.y.shape[1], 1))) if op.bias else y


@converts(nn.MatMul)
def _matmul(graph: Graph, op: nn.MatMul) -> Tensor:
    if are_bytes(op):
        return graph("MatMulInteger", op.a, op.b, graph.constant(op.zero_point, op.a.element), element=I32)
    a, b = (graph.cast(x, op.y.element) for x in op.operands)
    return graph("MatMul", graph("Sub", a, op.zero_point) if op.zero_point else a, b)


def pool(graph: Graph, op: nn.Pool, kind: str, x: Tensor | Value, padding: float | None) -> Tensor:
    """`padding` is the value that it counts as, if there is one. Runtimes refuse pads as large as the window."""
    pads, rank = op.pads, len(op.window)
    if padding is not None and any(pad >= size for pad, size in zip(pads, op.window * 2, strict=True)):
        x, pads = padded(graph, x, [0, 0, *pads[:rank]], [0, 0, *pads[rank:]], padding), (0,) * 2 * rank
    counts = 1 if kind == "AveragePool" and padding is not None else None
    spacing = {"strides": op.strides, "dilations": op.dilations, "pads": pads}
    return graph.node(kind, [x], [None], {"kernel_shape": op.window, "count_include_pad": counts, **spacing})[0]


@converts(nn.MaxPool)
def _max_pool(graph: Graph, op: nn.MaxPool) -> Tensor:
    return pool(graph, op, "MaxPool", op.x, identity_of("max", op.x.element))


@converts(nn.AveragePool)
def _average_pool(graph: Graph, op: nn.AveragePool) -> Tensor:
    return pool(graph, op, "AveragePool", op.x, 0 if op.count_include_pad else None)
