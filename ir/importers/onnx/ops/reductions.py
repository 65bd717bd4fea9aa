"""Ops that combine, rank or accumulate the elements along some axes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ir.core.types import F64, I1, I32, I64
from ir.dialects import nn
from ir.importers.onnx.node import Converters, Node
from ir.importers.vocabulary.positions import position_of
from ir.importers.vocabulary.tensor import Tensor

converts = Converters()

_PLAIN = {"ReduceSum": "add", "ReduceProd": "mul", "ReduceMax": "max", "ReduceMin": "min"}


def _as_float(x: Tensor) -> Tensor:
    return x.widened() if x.is_float else x.cast(F64)


def _log_sum_exp(x: Tensor, axes: Sequence[int]) -> Tensor:
    peak = x.reduce("max", axes)
    peak = peak.where(abs(peak) < math.inf, 0)
    return (x - peak).apply(nn.Exp).reduce("add", axes).apply(nn.Log) + peak


def _reduced(kind: str, x: Tensor, axes: Sequence[int]) -> Tensor:
    match kind:
        case "ReduceMean" if x.is_float:
            return x.reduce("mean", axes)
        case "ReduceMean":
            total = x.cast(I64) if x.element == I32 else x
            return total.reduce("add", axes) / math.prod(x.shape[axis] for axis in axes)
        case "ReduceL1":
            return abs(x).reduce("add", axes)
        case "ReduceSumSquare":
            return (x.widened() * x.widened()).reduce("add", axes)
        case "ReduceL2":
            return _reduced("ReduceSumSquare", _as_float(x), axes).apply(nn.Sqrt)
        case "ReduceLogSum":
            return _as_float(x).reduce("add", axes).apply(nn.Log)
        case "ReduceLogSumExp":
            return _log_sum_exp(_as_float(x), axes)
    if x.element == I1 and x.count != 0:
        total = x.cast(I32).reduce(_PLAIN[kind], axes)
        return total if x.value.shaped.is_static else total > 0  # The greatest of no elements is negative.
    return x.reduce(_PLAIN[kind], axes)


@converts(*_PLAIN, "ReduceMean", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp")
def reduce(node: Node) -> Tensor:
    x, kind = node.input(), node.proto.op_type
    given = node.static_ints(1, "axes", since=13 if kind == "ReduceSum" else 18, default=[])
    everything = [] if node.flag("noop_with_empty_axes") else list(range(x.rank))
    axes = sorted({x.axis(axis) for axis in given}) or everything
    y = _reduced(kind, x, axes).cast(x.element)
    return y if node.flag("keepdims", True) else y.squeeze(*axes)


@converts("ArgMax", "ArgMin")
def arg_extreme(node: Node) -> Tensor:
    x = node.input()
    axis = x.axis(node.int("axis", 0))
    found = position_of(x, node.proto.op_type[3:].lower(), axis, node.flag("select_last_index"))
    return found if node.flag("keepdims", True) else found.squeeze(axis)


@converts("Softmax", "LogSoftmax", "Hardmax")
def softmax(node: Node) -> Tensor:
    given = x = node.input()
    axis = x.axis(node.int("axis", -1 if node.version >= 13 else 1))
    if node.version < 13:
        x = x.flattened(axis)
    if node.proto.op_type == "Softmax":
        y = x.apply(nn.Softmax, axis=axis)
    elif node.proto.op_type == "LogSoftmax":
        shifted = x.widened() - x.widened().reduce("max", [axis])
        y = shifted - shifted.apply(nn.Exp).reduce("add", [axis]).apply(nn.Log)
    else:
        y = node.emit.iota(x.shape[axis], axis, x.rank).equals(position_of(x, "max", axis))
    return y.cast(given.element).reshape(*given.shape)


@converts("CumSum", "CumProd")
def cumulative(node: Node) -> Tensor:
    x, is_sum = node.input(), node.proto.op_type == "CumSum"
    axis, reverse = x.axis(node.static_int(1, "axis")), node.flag("reverse")
    y = x.flip(axis) if reverse else x
    if node.flag("exclusive"):
        shift = [int(each == axis) for each in range(x.rank)]
        y = y.pad(shift, [-each for each in shift], 0 if is_sum else 1)
    y = y.widened().apply(nn.Cumulative, kind="add" if is_sum else "mul", axis=axis).cast(x.element)
    return y.flip(axis) if reverse else y
