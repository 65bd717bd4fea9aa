"""Slices, and operators that read or write at places that the data chooses."""

from __future__ import annotations

from ir.core.sizes import certainly
from ir.core.types import I64
from ir.dialects import nn
from ir.importers.tflite.node import Converters, Node
from ir.importers.tflite.quantization import dequantized, parameters_of
from ir.importers.tflite.stored import Damaged
from ir.importers.vocabulary.positions import flat_offsets, row_offsets
from ir.importers.vocabulary.tensor import Tensor
from ir.support.errors import UnsupportedError

converts = Converters()

_MASKS = ("Begin", "End", "ShrinkAxis", "NewAxis", "Ellipsis")


@converts("SLICE")
def slice_by_size(node: Node) -> Tensor:
    """The starts may be computed."""
    x, starts, sizes = node.input(), node.input(1).entries("the starts"), node.integers(2)
    if not len(starts) == len(sizes) == x.rank or any(size < -1 for size in sizes):
        raise Damaged(f"it cannot take sizes {sizes} at {starts} from shape {list(x.shape)}")
    for axis, (start, size) in enumerate(zip(starts, sizes, strict=True)):
        if not isinstance(start, Tensor):
            count = x.shape[axis] - start if size == -1 else size
            x = x.slice(axis, 0, 0) if certainly(count <= 0) else x.slice(axis, start, count)
        elif size == -1:
            raise UnsupportedError("a slice from a computed start to the end")
        else:
            x = x.take(start + node.emit.iota(size), axis)
    return x


@converts("STRIDED_SLICE")
def strided_slice(node: Node) -> Tensor:
    """With every mask. An axis that is dropped may be picked by a computed index."""
    x, steps = node.input(), node.integers(3)
    begins, ends = (node.input(position).entries("a bound") for position in (1, 2))
    if not len(begins) == len(ends) == len(steps) or 0 in steps:
        raise Damaged(f"it cannot go from {begins} to {ends} by {steps} in shape {list(x.shape)}")
    masks = [[node.option(f"{mask}Mask", 0) >> at & 1 for mask in _MASKS] for at in range(len(steps))]
    axis = 0
    for at, (begin, end, step) in enumerate(zip(begins, ends, steps, strict=True)):
        is_open, is_endless, drops, is_new, is_ellipsis = masks[at]
        if is_ellipsis:
            axis = x.rank - sum(not is_new for *_, is_new, _ in masks[at + 1 :])
        elif is_new:
            x, axis = x.unsqueeze(axis), axis + 1
        elif drops:
            index = (0 if step > 0 else -1) if is_open else begin
            x = x.take(index, axis) if isinstance(index, Tensor) else x.at(axis, range(x.shape[axis])[index])
        else:
            end = begin + end if node.option("Offset", False) else end
            x, axis = _strided(x, axis, None if is_open else begin, None if is_endless else end, step), axis + 1
    return x


def _strided(x: Tensor, axis: int, begin: Tensor | int | None, end: Tensor | int | None, step: int) -> Tensor:
    if isinstance(begin, Tensor) or isinstance(end, Tensor):
        raise UnsupportedError("bounds that are not constants")
    if step == 1 and begin in (None, 0) and end in (None, x.shape[axis]):
        return x  # Its size may be open.
    picks = range(x.shape[axis])[begin:end:step]
    return x.slice(axis, picks.start if picks else 0, len(picks), step)


@converts("GATHER")
def gather(node: Node) -> Tensor:
    x, indices, batch = node.input(0), node.input(1), node.option("BatchDims", 0)
    axis, batch = x.axis(node.option("Axis", 0)), batch + indices.rank if batch < 0 else batch
    if not batch:
        return x.take(indices, axis)
    rows, offsets = row_offsets(x.move_axis(axis, batch), indices.unsqueeze(-1), batch)
    y, between = rows.take(offsets), range(indices.rank, indices.rank + axis - batch)
    return y.transpose(*range(batch), *between, *range(batch, indices.rank), *range(between.stop, y.rank))


@converts("GATHER_ND")
def gather_nd(node: Node) -> Tensor:
    rows, offsets = row_offsets(node.input(0), node.input(1), 0)
    return rows.take(offsets)


@converts("EMBEDDING_LOOKUP")
def embedding_lookup(node: Node) -> Tensor:
    """A quantised table may give floats."""
    rows, table = node.input(0), node.stored(1)
    y = node.input(1).take(rows)
    if y.element == node.output.element:
        return y
    if table.scales.size <= 1 or table.quantized_axis:
        return dequantized(y, table)
    return y.apply(nn.Dequantize, *(node.emit.constant(each).take(rows) for each in parameters_of(table)))


@converts("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(node: Node) -> Tensor:
    x, update, starts = node.input(0), node.input(1), node.input(2).cast(I64)
    if update.rank != x.rank or any(part > whole for part, whole in zip(update.shape, x.shape, strict=True)):
        raise Damaged(f"it cannot put shape {list(update.shape)} in {list(x.shape)}")
    # The last axes that the update covers in full are copied as rows.
    rank = max((axis + 1 for axis in range(x.rank) if update.shape[axis] != x.shape[axis]), default=0)
    if not rank:
        return update
    places = [
        starts.at(0, axis).clip(0, x.shape[axis] - size) + node.emit.iota(size, axis, rank)
        for axis, size in enumerate(update.shape[:rank])
    ]
    offsets = flat_offsets(places, x.shape[:rank]).flattened()
    return x.flattened(0, rank).apply(nn.Scatter, offsets, update.flattened(0, rank)).reshape(*x.shape)
