"""Ops that read or write at computed positions. All become `nn.gather` or `nn.scatter` on flattened axes."""

from __future__ import annotations

import math

from ir.core.types import F64, I1, I32, I64, UI8
from ir.dialects import nn
from ir.importers.onnx.node import AtLeast, Converters, Node
from ir.importers.onnx.ops.windows import explicit_windows
from ir.importers.vocabulary.positions import checked, element_offsets, flat_offsets, row_offsets
from ir.importers.vocabulary.tensor import Tensor
from ir.importers.vocabulary.windows import AxisWindow, overlap_added
from ir.support.errors import Error, UnsupportedError

converts = Converters()


def scatter(rows: Tensor, offsets: Tensor, updates: Tensor, kind: str = "replace") -> Tensor:
    shape = [*offsets.shape, *rows.shape[1:]]
    updates = updates.ensure_shape(shape, f"it needs updates of shape {shape}, not {list(updates.shape)}")
    if offsets.count == 0:
        return rows
    if kind == "mean":
        return _scattered_mean(rows, offsets, updates)
    flat, element = updates.reshape(offsets.count, *rows.shape[1:]), rows.element
    if element == I1 and kind != "replace":
        rows, flat, kind = rows.cast(UI8), flat.cast(UI8), {"add": "max", "mul": "min"}.get(kind, kind)
    elif kind in ("add", "mul"):
        rows, flat = rows.widened(), flat.widened()
    return rows.apply(nn.Scatter, offsets.flattened(), flat, kind=kind).cast(element)


def _scattered_mean(rows: Tensor, offsets: Tensor, updates: Tensor) -> Tensor:
    """Sums in a wider type, so that a mean that fits is right. Integers round down."""
    if not rows.is_float and rows.element.byte_size == 8:
        raise UnsupportedError("the mean of 64-bit integers is not supported")
    wide, full = F64 if rows.is_float else I64, rows.emit.full
    total = scatter(rows.cast(wide), offsets, updates.cast(wide), "add")
    counts = scatter(full(rows.shape[:1], 1, wide), offsets, full(offsets.shape, 1, wide), "add").along(0, rows.rank)
    return ((total if rows.is_float else (total - (counts - 1)).where(total < 0, total)) / counts).cast(rows.element)


def _reduction(node: Node) -> str:
    return node.choice("reduction", "none", "add", "mul", "max", "min", "mean").replace("none", "replace")


@converts("GatherElements")
def gather_elements(node: Node) -> Tensor:
    x = node.input(0)
    return x.flattened().take(element_offsets(x, node.input(1), node.int("axis", 0)))


@converts("GatherND", ranks=[None, AtLeast(1)])
def gather_nd(node: Node) -> Tensor:
    rows, offsets = row_offsets(node.input(0), node.input(1), node.int("batch_dims", 0))
    return rows.take(offsets)


@converts("ScatterElements", "Scatter")
def scatter_elements(node: Node) -> Tensor:
    x = node.input(0)
    offsets = element_offsets(x, node.input(1), node.int("axis", 0))
    return scatter(x.flattened(), offsets, node.input(2), _reduction(node)).reshape(*x.shape)


@converts("ScatterND", ranks=[None, AtLeast(1)])
def scatter_nd(node: Node) -> Tensor:
    rows, offsets = row_offsets(node.input(0), node.input(1), 0)
    return scatter(rows, offsets, node.input(2), _reduction(node)).reshape(*node.input(0).shape)


@converts("TensorScatter")
def tensor_scatter(node: Node) -> Tensor:
    cache, update, starts = node.input(0), node.input(1), node.optional(2)
    axis = cache.axis(node.int("axis", -2))
    size, places = cache.shape[axis], node.emit.iota(update.shape[axis])
    places = places + starts.along(0, axis + 1) if starts else places
    if node.choice("mode", "linear", "circular") == "circular":
        places = places.apply(nn.Rem, size)
    leading = [node.emit.iota(extent, at, axis + 1) for at, extent in enumerate(cache.shape[:axis])]
    offsets = flat_offsets([*leading, checked(places, size)], cache.shape[: axis + 1])
    return scatter(cache.flattened(0, axis + 1), offsets, update).reshape(*cache.shape)


@converts("TopK")
def top_k(node: Node) -> list[Tensor]:
    node.ignore("sorted")
    axis = node.int("axis", -1)
    rows = node.input().move_axis(axis, -1)
    count = node.size(1, "k", since=10, most=rows.shape[-1])
    positions = rows.apply(nn.TopK, count=count, smallest=not node.flag("largest", True))
    values = rows.flattened().take(element_offsets(rows, positions, -1))
    return [values.move_axis(-1, axis), positions.move_axis(-1, axis)]


@converts("OneHot")
def one_hot(node: Node) -> Tensor:
    indices, depth, values = (
        node.input(0).cast(I64),
        node.scalar(1, "depth").cast(I64).as_sizes("'depth'")[0],
        node.input(2),
    )
    axis = indices.axis(node.int("axis", -1), extra=1)
    if node.version >= 11:
        indices = (indices + depth).where(indices < 0, indices)
    is_hot = indices.unsqueeze(axis).equals(node.emit.iota(depth, axis, indices.rank + 1))
    return values.at(0, 1).where(is_hot, values.at(0, 0))


@converts("ReverseSequence", ranks=[AtLeast(2)])
def reverse_sequence(node: Node) -> Tensor:
    """Reverses the first `lengths[b]` steps of each batch item `b`."""
    x, time_axis, batch_axis = node.input(0), node.int("time_axis", 0), node.int("batch_axis", 1)
    if {time_axis, batch_axis} != {0, 1}:
        raise Error("time_axis and batch_axis must be 0 and 1, in either order")
    steps, lengths = x.emit.iota(x.shape[time_axis], time_axis, 2), node.input(1).cast(I64).along(batch_axis, 2)
    sources = checked((lengths - 1 - steps).where(steps < lengths, steps), x.shape[time_axis])
    items = x.emit.iota(x.shape[batch_axis], batch_axis, 2)
    offsets = flat_offsets([items, sources] if time_axis else [sources, items], x.shape[:2])
    return x.flattened(0, 2).take(offsets)


@converts("MaxUnpool")
def max_unpool(node: Node) -> Tensor:
    x, windows = node.input(), explicit_windows(node, node.ints("kernel_shape"))
    pairs = zip(windows, x.shape[2:], strict=True)
    natural = [*x.shape[:2], *((size - 1) * w.stride + w.size - w.before - w.after for w, size in pairs)]
    shape = node.sizes(2, "output_shape", default=natural)
    return scatter(node.emit.full([math.prod(shape)], 0, x.element), node.input(1), x).reshape(*shape)


@converts("Col2Im", ranks=[3])
def columns_to_image(node: Node) -> Tensor:
    x, extents = node.input(), node.sizes(1, "image_shape")
    windows = explicit_windows(node, node.static_ints(2, "block_shape"))
    if len(extents) != len(windows):
        raise Error(f"its blocks have {len(windows)} axes, but its image has {len(extents)}")
    taps, steps = [window.size for window in windows], list(map(AxisWindow.steps, windows, extents))
    columns = x.cast(I32) if x.element == I1 else x.widened()
    columns = columns.reshape(x.shape[0], x.shape[1] // math.prod(taps), *taps, *steps)
    return overlap_added(columns, windows, extents).cast(x.element)
