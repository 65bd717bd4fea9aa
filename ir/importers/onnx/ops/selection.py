"""Ops whose data decide how many elements they give. Each fills a list of the greatest length, and names its count."""

from __future__ import annotations

import math

import numpy as np

from ir.core.operation import Op
from ir.core.sizes import certainly, equal, minimum
from ir.core.types import F32, I1, I64, UI8, row_major_strides
from ir.dialects import nn
from ir.importers.onnx.node import Converters, Node
from ir.importers.onnx.ops.unrolling import repeated
from ir.importers.vocabulary.steps import Stepped
from ir.importers.vocabulary.tensor import Tensor, TensorBuilder, concat, stack

converts = Converters()


def _counted(emit: TensorBuilder, op: Op) -> Tensor:
    """The filled part of an op's list."""
    positions, count = emit.tensors(op.results)
    return positions.slice(0, 0, emit.define(emit.fresh_name("count"), count.value, positions.count))


def true_positions(x: Tensor) -> Tensor:
    """The flat positions at which `x` is not zero."""
    emit, key = x.emit, (x.emit.build.block, x.value)
    if key not in emit.made:
        known = np.zeros(0) if x.count == 0 else x.known
        if known is None:
            emit.made[key] = _counted(emit, emit.build.op(nn.NonZero, x.cast(I1).flattened().value))
        else:
            emit.made[key] = emit.constant(np.flatnonzero(known), I64)
    found: Tensor = emit.made[key]
    return found


def _coordinates(positions: Tensor, shape: tuple[int, ...]) -> list[Tensor]:
    coordinates = []
    for axis, (size, stride) in enumerate(zip(shape, row_major_strides(shape), strict=True)):
        leading = positions if stride == 1 else positions / stride
        if size == 1:
            coordinates.append(positions.emit.full(positions.shape, 0, I64))
        else:
            coordinates.append(leading if math.prod(shape[:axis]) == 1 else leading.apply(nn.Rem, size))
    return coordinates


@converts("NonZero")
def non_zero(node: Node) -> Tensor:
    x = node.input()
    positions = true_positions(x)
    if not x.rank:
        return node.emit.full([0, positions.count], 0, I64)
    return stack(_coordinates(positions, x.shape), 0).settled()


@converts("Compress", ranks=[None, 1])
def compress(node: Node) -> Tensor:
    x, axis = node.input(), node.int("axis", None)
    return (x.flattened() if axis is None else x).take(true_positions(node.input(1)), axis or 0)


def _ascending(keys: Tensor) -> Tensor:
    """The positions that sort a list. Equal keys keep their order."""
    return keys.cast(UI8 if keys.element == I1 else keys.element).apply(nn.TopK, count=keys.count, smallest=True)


def _sorted_rows(node: Node, rows: Tensor) -> Tensor:
    """The positions that put a matrix's rows in dictionary order: by a stable sort for each column, last first."""
    count, width = rows.shape
    if width == 1:
        return _ascending(rows.flattened())

    def step(number: Tensor, states: list[Tensor]) -> Stepped:
        (order,) = states
        return [order.take(_ascending(rows.take(width - 1 - number, 1).take(order)))], []

    return repeated(node.scope, width, [node.emit.iota(count)], step)[0][0]


@converts("Unique")
def unique(node: Node) -> list[Tensor]:
    emit, axis, is_sorted = node.emit, node.int("axis", None), node.flag("sorted", True)
    x, axis = (node.input().flattened(), 0) if axis is None else (node.input(), axis)
    items = x.move_axis(axis, 0)
    count = items.shape[0]
    if count == 0:
        return [x, *[emit.full([0], 0, I64)] * 3]
    rows = items.reshape(count, math.prod(items.shape[1:]))
    order, ranks = _sorted_rows(node, rows), emit.iota(count)
    ordered = rows.take(order)
    previous = ordered.take((ranks - 1).maximum(0))
    differs = ordered.differs(previous)
    if x.is_float:
        differs = differs & (ordered.equals(ordered) | previous.equals(previous))  # All NaNs count as one value.
    is_first = differs.cast(UI8).reduce("max", [1]).flattened().cast(I1) | ranks.equals(0)
    starts = true_positions(is_first)
    counts = concat([starts, emit.constant([count], I64)], 0).slice(0, 1, starts.count) - starts
    firsts, groups = order.take(starts), is_first.cast(I64).apply(nn.Cumulative, kind="add", axis=0) - 1
    if not is_sorted:
        by_appearance = _ascending(firsts)
        firsts, counts = firsts.take(by_appearance), counts.take(by_appearance)
        groups = _inverse(by_appearance).take(groups)
    return [x.take(firsts, axis), firsts, groups.take(_inverse(order)), counts]


def _inverse(permutation: Tensor) -> Tensor:
    emit = permutation.emit
    return emit.full(permutation.shape, 0, I64).apply(nn.Scatter, permutation, emit.iota(permutation.count))


@converts("NonMaxSuppression", ranks=[3, 3])
def non_max_suppression(node: Node) -> Tensor:
    emit, boxes, scores = node.emit, node.input(0).cast(F32), node.input(1).cast(F32)
    images, _, size = scores.shape
    boxes = boxes.ensure_shape([images, size, 4], f"boxes of shape {list(boxes.shape)} do not fit {list(scores.shape)}")
    first, second = boxes.slice(2, 0, 2), boxes.slice(2, 2, 2)
    if node.flag("center_point_box"):
        corners = concat([first - second / 2, first + second / 2], 2)
    else:
        corners = concat([first.minimum(second), first.maximum(second)], 2)

    def given(position: int, name: str) -> list[Tensor]:
        is_given = node.has_input(position) and not certainly(equal(node.input(position).count, 0))
        return [node.scalar(position, name)] if is_given else []

    (limit,) = given(2, "max_output_boxes_per_class") or [emit.constant(0, I64)]
    (overlap,) = given(3, "iou_threshold") or [emit.constant(0, F32)]
    emit.check((overlap >= 0) & (overlap <= 1), "'iou_threshold' must lie from 0 to 1")
    known = limit.known
    most = size if known is None else emit.facts.simplified(minimum(size, max(int(known), 0)))
    if most == 0 or scores.count == 0:
        return emit.full([0, 3], 0, I64)
    operands = [corners, scores, limit.cast(I64), overlap.cast(F32)]
    floor = [each.cast(F32).value for each in given(4, "score_threshold")]
    op = emit.build.op(nn.NonMaxSuppression, *(each.value for each in operands), floor, most=most)
    return stack(_coordinates(_counted(emit, op), scores.shape), 1)
