"""Constants, shapes, and ops that only move elements."""

from __future__ import annotations

import math

import numpy as np
import onnx

from ir.core.dtypes import from_dtype
from ir.core.types import F32, I64
from ir.importers.onnx.dtypes import element_type
from ir.importers.onnx.node import AtLeast, Converters, Item, Node
from ir.importers.onnx.tensor import Tensor, concat, table_size
from ir.support.errors import Error, UnsupportedError
from ir.support.rounding import divide_up

converts = Converters()


@converts("Constant")
def constant(node: Node) -> Tensor:
    for name, kind in (("value", onnx.AttributeProto.TENSOR), ("sparse_value", onnx.AttributeProto.SPARSE_TENSOR)):
        if (stored := node.attribute(name, kind, None)) is not None:
            element_type((stored if name == "value" else stored.values).data_type)
            return node.emit.constant(node.scope.file.array(stored))
    for name, read in (("int", node.int), ("ints", node.ints), ("float", node.float), ("floats", node.floats)):
        if f"value_{name}" in node.attributes:
            return node.emit.constant(read(f"value_{name}"), I64 if "int" in name else F32)
    if node.attributes.keys() & {"value_string", "value_strings"}:
        raise UnsupportedError("element type string is not supported")
    raise Error("it has no value")


@converts("ConstantOfShape")
def constant_of_shape(node: Node) -> Tensor:
    stored = node.attribute("value", onnx.AttributeProto.TENSOR, None)
    if stored is not None:
        element_type(stored.data_type)
    value = np.zeros((), np.float32) if stored is None else node.scope.file.array(stored).reshape(())
    return node.emit.full(node.static_ints(0, "shape"), value, from_dtype(value.dtype))


@converts("Range")
def number_range(node: Node) -> Tensor:
    node.ignore("stash_type")
    start, limit, delta = (node.static_number(at, name) for at, name in enumerate(("start", "limit", "delta")))
    if delta == 0:
        raise Error("its step is 0")
    x = node.input().widened()
    steps = ((x.like(limit) - start) / delta).static().item() if x.is_float else -((start - limit) // delta)
    count = math.ceil(steps)
    return node.emit.constant(start + np.arange(table_size(max(count, 0))) * delta, node.input().element)


@converts("EyeLike", ranks=[2])
def eye_like(node: Node) -> Tensor:
    rows, columns = node.input().shape
    is_diagonal = (node.emit.iota(rows, 0, 2) + node.int("k", 0)).equals(node.emit.iota(columns))
    return is_diagonal.cast(node.element("dtype", node.input().element))


@converts("Trilu", ranks=[AtLeast(2)])
def triangle(node: Node) -> Tensor:
    x, offset = node.input(), node.optional(1)
    above = node.emit.iota(x.shape[-1]) - node.emit.iota(x.shape[-2], 0, 2)
    diagonal = offset.reshape() if offset else 0
    return x.where(above >= diagonal if node.flag("upper", True) else above <= diagonal, 0)


@converts("Identity", "OptionalGetElement")
def identity(node: Node) -> Item:
    return node.item(0)


@converts("Shape")
def shape(node: Node) -> Tensor:
    return node.emit.constant(node.input(widen=True).shape[node.int("start", 0) : node.int("end", None)], I64)


@converts("Size")
def size(node: Node) -> Tensor:
    return node.emit.constant(node.input(widen=True).count, I64)


@converts("Reshape")
def reshape(node: Node) -> Tensor:
    x, wanted = node.input(), node.static_ints(1, "shape", since=5)
    copies = not node.flag("allowzero")
    sizes = [x.shape[axis] if size == 0 and copies and axis < x.rank else size for axis, size in enumerate(wanted)]
    if sizes.count(-1) == 1 and (others := -math.prod(sizes)) > 0:
        sizes[sizes.index(-1)] = x.count // others
    if min(sizes, default=0) < 0 or math.prod(sizes) != x.count:
        raise Error(f"cannot reshape {list(x.shape)} to {wanted}")
    return x.reshape(*sizes)


@converts("Flatten")
def flatten(node: Node) -> Tensor:
    x, axis = node.input(), node.int("axis", 1)
    axis = axis if axis == x.rank else x.axis(axis)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@converts("Squeeze")
def squeeze(node: Node) -> Tensor:
    x = node.input()
    units = [axis for axis, size in enumerate(x.shape) if size == 1]
    return x.squeeze(*node.static_ints(1, "axes", since=13, default=units))


@converts("Unsqueeze")
def unsqueeze(node: Node) -> Tensor:
    x, axes = node.input(), node.static_ints(1, "axes", since=13)
    added, sizes = {x.axis(axis, extra=len(axes)) for axis in axes}, iter(x.shape)
    if len(added) < len(axes):
        raise Error(f"axes {axes} name one axis twice")
    return x.reshape(*(1 if axis in added else next(sizes) for axis in range(x.rank + len(axes))))


@converts("Transpose")
def transpose(node: Node) -> Tensor:
    x = node.input()
    return x.transpose(*map(x.axis, node.ints("perm", None) or range(x.rank)[::-1]))


@converts("Expand")
def expand(node: Node) -> Tensor:
    x, wanted = node.input(), node.static_ints(1, "shape")
    wanted, rank = [1] * (x.rank - len(wanted)) + wanted, max(x.rank, len(wanted))
    given = [1] * (rank - x.rank) + list(x.shape)
    return x.broadcast(*(old if new == 1 else new for old, new in zip(given, wanted, strict=True)))


@converts("Tile")
def tile(node: Node) -> Tensor:
    x, repeats = node.input(), node.static_ints(1, "repeats")
    if len(repeats) != x.rank:
        raise Error(f"it needs {x.rank} repeats, one for each axis, but has {repeats}")
    pairs = list(zip(repeats, x.shape, strict=True))
    spread = x.reshape(*(each for size in x.shape for each in (1, size)))
    return spread.broadcast(*(each for pair in pairs for each in pair)).reshape(*map(math.prod, pairs))


@converts("Concat")
def concatenate(node: Node) -> Tensor:
    return concat(node.inputs, node.int("axis"))


def split_by(x: Tensor, axis: int, sizes: list[int]) -> list[Tensor]:
    if sum(sizes) != x.shape[axis]:
        raise Error(f"cannot split an axis of size {x.shape[axis]} into {sizes}")
    starts = np.cumsum([0, *sizes]).tolist()
    return [x.slice(axis, start, size) for start, size in zip(starts, sizes, strict=False)]


@converts("Split")
def split(node: Node) -> list[Tensor]:
    x = node.input()
    axis, parts = x.axis(node.int("axis", 0)), len(node.proto.output)
    if node.int("num_outputs", parts) != parts:
        raise Error(f"num_outputs is {node.int('num_outputs')}, but it has {parts} outputs")
    chunk = divide_up(x.shape[axis], parts)
    even = [max(0, min(chunk, x.shape[axis] - part * chunk)) for part in range(parts)]
    return split_by(x, axis, node.static_ints(1, "split", since=13, default=None) or even)


@converts("Slice")
def slice_axes(node: Node) -> Tensor:
    x = node.input()
    starts, ends = node.static_ints(1, "starts", since=10), node.static_ints(2, "ends", since=10)
    axes = node.static_ints(3, "axes", since=10, default=range(len(starts)))
    steps = node.static_ints(4, "steps", default=[1] * len(starts))
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise Error(f"it cannot go from {starts} to {ends} by {steps} on axes {list(axes)}")
    for start, end, axis, step in zip(starts, ends, map(x.axis, axes), steps, strict=True):
        size = x.shape[axis]
        # Unlike Python, ONNX moves a start that lies before the axis onto its first element, even going backwards.
        picked = range(size)[max(start, -size) : end : step]
        x = x.slice(axis, picked[0] if picked else 0, len(picked), step if len(picked) > 1 else 1)
    return x


@converts("Gather")
def gather(node: Node) -> Tensor:
    return node.input(0).take(node.input(1), node.int("axis", 0))


@converts("Pad")
def pad(node: Node) -> Tensor:
    x, amounts = node.input(), node.static_ints(1, "pads", since=11)
    axes = [x.axis(axis) for axis in node.static_ints(3, "axes", default=range(x.rank))]
    if len(amounts) != 2 * len(axes):
        raise Error(f"it needs {2 * len(axes)} pads, but has {len(amounts)}")
    low, high = [0] * x.rank, [0] * x.rank
    for position, axis in enumerate(axes):
        low[axis], high[axis] = amounts[position], amounts[position + len(axes)]
    mode = node.choice("mode", "constant", "reflect", "edge", "wrap")
    fill = x.like(node.float("value", 0.0)) if node.version < 11 else node.optional(2)
    if mode == "constant":
        return pad_with(x, low, high, fill.reshape() if fill and fill.count else x.like(0))
    x = x.pad([min(each, 0) for each in low], [min(each, 0) for each in high])
    for axis, (before, after) in enumerate(zip(low, high, strict=True)):
        if max(before, after) > 0:
            table_size(x.shape[axis] + abs(before) + abs(after))
            x = x.take(np.pad(np.arange(x.shape[axis]), (max(before, 0), max(after, 0)), mode), axis)  # type: ignore[call-overload]
    return x


def pad_with(x: Tensor, low: list[int], high: list[int], fill: Tensor) -> Tensor:
    known = fill.value.constant
    if known is not None and (x.is_float or abs(known.item()) < 2**53):
        return x.pad(low, high, known.item())
    is_original = x.emit.constant(True).broadcast(*x.shape).pad(low, high)
    return x.pad(low, high).where(is_original, fill)


@converts("DepthToSpace", ranks=[4], positive=["blocksize"])
def depth_to_space(node: Node) -> Tensor:
    x, block = node.input(), node.int("blocksize")
    batch, channels, height, width = x.shape
    depth = channels // block**2
    if node.choice("mode", "DCR", "CRD") == "DCR":
        moved = x.reshape(batch, block, block, depth, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        moved = x.reshape(batch, depth, block, block, height, width).transpose(0, 1, 4, 2, 5, 3)
    return moved.reshape(batch, depth, height * block, width * block)


@converts("SpaceToDepth", ranks=[4], positive=["blocksize"])
def space_to_depth(node: Node) -> Tensor:
    x, block = node.input(), node.int("blocksize")
    batch, channels, height, width = x.shape
    order = (0, 3, 5, 1, 2, 4) if node.choice("mode", "DCR", "CRD") == "DCR" else (0, 1, 3, 5, 2, 4)
    moved = x.reshape(batch, channels, height // block, block, width // block, block).transpose(*order)
    return moved.reshape(batch, channels * block**2, height // block, width // block)
