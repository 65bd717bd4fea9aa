"""Ops that combine the elements along some axes."""

from __future__ import annotations

from ir.core.constraints import INTEGER
from ir.core.operation import Value
from ir.core.sizes import Size
from ir.core.types import I32, IntegerType
from ir.dialects import nn
from ir.exporters.onnx.graph import Converters, Graph, NoExport, Tensor
from ir.exporters.onnx.movement import on_axis, padded

converts = Converters()

_REDUCTIONS = {"add": "ReduceSum", "mul": "ReduceProd", "max": "ReduceMax", "min": "ReduceMin", "mean": "ReduceMean"}


def _widened(graph: Graph, x: Value) -> Tensor:
    """ONNX sums no integers narrower than 32 bits."""
    return graph.cast(x, I32) if isinstance(x.element, IntegerType) and x.element.width < 32 else graph.tensor(x)


@converts(nn.Reduce)
def _reduce(graph: Graph, op: nn.Reduce) -> Tensor:
    if not op.axes:
        return graph.tensor(op.x)
    if op.kind == "mul" and INTEGER.accepts(op.x.element):
        raise NoExport("a product of integers wraps, and ONNX's ReduceProd may saturate")
    return graph.cast(graph(_REDUCTIONS[op.kind], _widened(graph, op.x), graph.sizes(op.axes)), op.y.element)


@converts(nn.Softmax)
def _softmax(graph: Graph, op: nn.Softmax) -> Tensor:
    return graph("Softmax", op.x, axis=op.axis)


@converts(nn.LogSoftmax)
def _log_softmax(graph: Graph, op: nn.LogSoftmax) -> Tensor:
    return graph("LogSoftmax", op.x, axis=-1)


@converts(nn.LayerNorm)
def _layer_norm(graph: Graph, op: nn.LayerNorm) -> Tensor:
    return graph("LayerNormalization", *op.operands, axis=-1, epsilon=float(op.epsilon))


@converts(nn.Cumulative)
def _cumulative(graph: Graph, op: nn.Cumulative) -> Tensor:
    y, rank, length = _widened(graph, op.x), len(op.x.shape), op.x.shape[op.axis]
    if op.kind == "add":
        return graph.cast(graph("CumSum", y, graph.constant(op.axis, I32)), op.y.element)
    if isinstance(length, Size):
        raise NoExport("ONNX has no running product, and its steps cannot be written out for a named size")
    # Each step doubles the number of factors that every element has.
    for reach in (1 << step for step in range((length - 1).bit_length())):
        earlier = graph.slice(y, op.axis, 0, length - reach)
        y = graph("Mul", y, padded(graph, earlier, on_axis(rank, op.axis, reach), [0] * rank, 1))
    return graph.cast(y, op.y.element)
