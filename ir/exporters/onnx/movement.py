"""Ops that move elements, and those that make tensors of sizes."""

from __future__ import annotations

from collections.abc import Sequence

from ir.core.operation import Op, Value
from ir.core.types import I32, I64
from ir.dialects import mem, nn
from ir.exporters.onnx.graph import Converters, Graph, NoExport, Tensor

converts = Converters()


def padded(graph: Graph, x: Tensor | Value, low: Sequence[int], high: Sequence[int], value: float = 0) -> Tensor:
    if all(amount == 0 for amount in (*low, *high)):
        return graph.tensor(x)
    return graph("Pad", x, graph.sizes([*low, *high]), graph.constant(value, x.element))


def on_axis(rank: int, axis: int, size: int, others: int = 0) -> list[int]:
    return [size if each == axis else others for each in range(rank)]


@converts(nn.Reshape | nn.EnsureShape | mem.View)
def _reshape(graph: Graph, op: Op) -> Tensor:
    if isinstance(op, mem.View) and not (op.whole and op.view.element == op.source.element):
        raise NoExport("only a view that reshapes has a form in ONNX")
    return graph.reshape(op.operands[0], op.result.shape)


@converts(nn.Transpose)
def _transpose(graph: Graph, op: nn.Transpose) -> Tensor:
    return graph("Transpose", op.x, perm=op.permutation) if op.permutation else graph.tensor(op.x)


@converts(nn.Broadcast)
def _broadcast(graph: Graph, op: nn.Broadcast) -> Tensor:
    return graph("Expand", op.x, graph.sizes(op.shape)) if op.shape else graph.tensor(op.x)


@converts(nn.Slice)
def _slice(graph: Graph, op: nn.Slice) -> Tensor:
    """Backward steps are taken forward and then reversed, since ONNX would count an end of -1 from the far side."""
    if not op.steps:
        return graph.tensor(op.x)
    steps = [abs(step) for step in op.steps]
    starts = [at + (size - 1) * min(step, 0) for at, size, step in zip(op.starts, op.sizes, op.steps, strict=True)]
    ends = [start + size * step for start, size, step in zip(starts, op.sizes, steps, strict=True)]
    y = graph("Slice", op.x, *map(graph.sizes, (starts, ends, range(len(steps)), steps)))
    if axes := [axis for axis, step in enumerate(op.steps) if step < 0]:
        last, before_first = [-1] * len(axes), [I64.bounds[0]] * len(axes)
        y = graph("Slice", y, *map(graph.sizes, (last, before_first, axes, last)))
    return y


@converts(nn.Concat)
def _concat(graph: Graph, op: nn.Concat) -> Tensor:
    return graph("Concat", *op.parts, axis=op.axis)


@converts(nn.Pad)
def _pad(graph: Graph, op: nn.Pad) -> Tensor:
    return padded(graph, op.x, op.low, op.high, op.value)


def _clamped(graph: Graph, x: Tensor | Value, most: int) -> Tensor:
    return graph("Min", graph("Max", graph.cast(x, I64), 0), graph.reshape(graph.sizes([most]), ()))


@converts(nn.Gather, reads=["clamps"])
def _gather(graph: Graph, op: nn.Gather) -> Tensor:
    if op.clamps:
        return graph("Gather", op.x, _clamped(graph, op.indices, op.x.shape[op.axis] - 1), axis=op.axis)
    return graph("Gather", op.x, graph.cast(op.indices, I32 if op.indices.element == I32 else I64), axis=op.axis)


@converts(nn.Patches)
def _patches(graph: Graph, op: nn.Patches) -> Tensor:
    y, rank = graph.tensor(op.x), len(op.window)
    for axis in reversed(range(rank)):
        count = op.y.shape[1 + axis]
        starts = graph.reshape(graph("Mul", graph.iota(count), op.strides[axis]), (count, 1))
        taps = graph.sizes([tap * op.dilations[axis] for tap in range(op.window[axis])])
        y = graph("Gather", y, graph("Add", starts, taps), axis=1 + axis)
    last = 2 * rank + 1
    return graph("Transpose", y, perm=[0, *range(1, last, 2), *range(2, last, 2), last])


@converts(nn.Sizes)
def _sizes(graph: Graph, op: nn.Sizes) -> Tensor:
    return graph.sizes(op.values)


@converts(nn.Iota)
def _iota(graph: Graph, op: nn.Iota) -> Tensor:
    return graph.iota(op.count)


def _put_by_row(graph: Graph, window: Tensor, shape: Sequence[int], op: nn.Append | nn.Update) -> Tensor:
    """In each row of `window`, the op's part after that row's length, and then zeros."""
    rank, axis, count = len(shape), op.axis, op.part.shape[op.axis]
    assert op.lengths is not None
    lengths = graph.reshape(_clamped(graph, op.lengths, shape[axis] - count), on_axis(rank, 0, shape[0], 1))
    offsets = graph("Sub", graph.reshape(graph.iota(shape[axis]), on_axis(rank, axis, shape[axis], 1)), lengths)
    places = graph("Expand", _clamped(graph, offsets, count), graph.sizes(shape))
    added = graph("GatherElements", padded(graph, op.part, [0] * rank, on_axis(rank, axis, 1)), places, axis=axis)
    return graph("Where", graph("Less", offsets, 0), window, added)


@converts(nn.Append)
def _append(graph: Graph, op: nn.Append) -> Tensor:
    return _put_by_row(graph, graph("Concat", op.x, op.part, axis=op.axis), op.y.shape, op)


@converts(nn.Update)
def _update(graph: Graph, op: nn.Update) -> Tensor:
    part, starts = graph.tensor(op.part), list(op.starts)
    ends = [start + count for start, count in zip(starts, op.part.shape, strict=True)]
    if op.lengths:
        starts[op.axis] = 0
    shape = [end - start for start, end in zip(starts, ends, strict=True)]
    if op.lengths:
        part = _put_by_row(graph, graph("Slice", op.x, graph.sizes(starts), graph.sizes(ends)), shape, op)
    after = [size - end for size, end in zip(op.x.shape, ends, strict=True)]
    ones = graph("Expand", graph.constant(1, I32), graph.sizes(shape))
    is_new = graph("Equal", padded(graph, ones, starts, after), 1)
    return graph("Where", is_new, padded(graph, part, starts, after), op.x)
