"""Ops that pick or write positions by the data."""

from __future__ import annotations

from ir.core.types import I64
from ir.dialects import nn
from ir.exporters.onnx.graph import Converters, Graph, Tensor

converts = Converters()


@converts(nn.Scatter)
def _scatter(graph: Graph, op: nn.Scatter) -> Tensor:
    indices, updates, (count,) = graph.cast(op.indices, I64), graph.tensor(op.updates), op.indices.shape
    if op.kind == "replace":
        # ONNX writes in any order, so every update of a row is made the last one.
        rows = graph("Expand", graph.constant(0, I64), graph.sizes(op.x.shape[:1]))
        latest = graph("ScatterElements", rows, indices, graph.iota(count), reduction="max")
        updates = graph("Gather", updates, graph("Gather", latest, indices))
    reduction = None if op.kind == "replace" else op.kind
    return graph("ScatterND", op.x, graph.reshape(indices, (count, 1)), updates, reduction=reduction)


@converts(nn.TopK)
def _top_k(graph: Graph, op: nn.TopK) -> Tensor:
    return graph.node("TopK", [op.x, graph.sizes([op.count])], [None, I64], {"largest": int(not op.smallest)})[1]


def _listed(graph: Graph, found: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """A list followed by zeros, and its own length."""
    zeros = graph("Expand", graph.constant(0, I64), graph.sizes([length]))
    return graph.slice(graph("Concat", found, zeros, axis=0), 0, 0, length), graph("Size", found)


@converts(nn.NonZero)
def _non_zero(graph: Graph, op: nn.NonZero) -> tuple[Tensor, Tensor]:
    return _listed(graph, graph("Squeeze", graph("NonZero", op.x, element=I64), graph.sizes([0])), op.x.shape[0])


@converts(nn.NonMaxSuppression)
def _suppress(graph: Graph, op: nn.NonMaxSuppression) -> tuple[Tensor, Tensor]:
    limit = graph("Min", op.limit, graph.sizes([op.most]))
    taken = graph("NonMaxSuppression", op.boxes, op.scores, limit, *op.operands[3:], element=I64)
    _, classes, boxes = op.scores.shape
    offsets = graph("Mul", taken, graph.sizes([classes * boxes, boxes, 1]))
    return _listed(graph, graph("ReduceSum", offsets, graph.sizes([1]), keepdims=0), op.positions.shape[0])
