"""Constants, shapes, and ops that only move elements."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence

import numpy as np
import onnx

from ir.core.dtypes import from_dtype
from ir.core.sizes import UNBOUNDED, Size, certainly, equal, exact_quotient, maximum, minimum, possibly
from ir.core.types import F32, F64, I64
from ir.importers.onnx.dtypes import element_type
from ir.importers.onnx.node import AtLeast, Converters, Item, Node
from ir.importers.onnx.ops import computed_shapes as computed
from ir.importers.onnx.ops.computed_shapes import foreseen
from ir.importers.vocabulary.tensor import Tensor, TensorBuilder, concat, pad_with
from ir.support.errors import Error, UnsupportedError

converts = Converters()

_FAR = 10**9
"""Exporters write a number from here up for "to the end"."""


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
    return node.emit.full(node.sizes(0, "shape"), value, from_dtype(value.dtype))


@converts("Range")
def number_range(node: Node) -> Tensor:
    node.ignore("stash_type")
    first, limit, delta = (node.scalar(at, name) for at, name in enumerate(("start", "limit", "delta")))
    node.emit.check(delta.differs(0), "its step is 0")
    if first.is_float:
        steps = ((limit.widened() - first.widened()) / delta.widened()).math("ceil").maximum(0).cast(I64)
    else:
        span, stride = limit.cast(I64) - first.cast(I64), delta.cast(I64)
        steps = ((-span).where(stride < 0, span).maximum(0) + abs(stride) - 1) / abs(stride)
    (count,), wide = steps.as_sizes("a range"), F64 if first.is_float else I64
    return (node.emit.iota(count, element=wide) * delta.cast(wide) + first.cast(wide)).cast(first.element).settled()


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
    x, entries, copies = node.input(), node.entries(1, "shape", since=5), not node.flag("allowzero")
    emit, wanted = node.emit, foreseen(entries)
    if wanted is None:
        return computed.reshaped(x, entries, copies)
    sizes, fault = list(wanted), f"cannot reshape {list(x.shape)} to {wanted}"
    for axis, size in enumerate(wanted):
        old = x.shape[axis] if copies and axis < x.rank else 0
        if size == 0:
            sizes[axis] = old
        elif isinstance(size, Size):
            # A 0 would stand for the old size, and a -1 for all that is left.
            least = 0 if exact_quotient(old, size) is not None or emit.depends_on_data(size) else 1
            emit.require(size >= least, f"axis {axis} of the new shape is less than {least}", assumed=True)
    if sizes.count(-1) == 1 and possibly(-math.prod(sizes) > 0):
        count, others = _cancelled(x.shape, [size for size in sizes if size != -1])
        sizes[sizes.index(-1)] = count // others
    if any(certainly(size < 0) for size in sizes):
        raise Error(fault)
    count, new_count = _cancelled(x.shape, sizes)
    if possibly(equal(count, new_count)):
        # Where an axis that both shapes share is empty, the others needn't match.
        emit.require(equal(count, new_count), fault, assumed=not emit.facts.implies(equal(x.count, 0), equal(count, 0)))
    elif x.count != 0 or math.prod(sizes) != 0:
        raise Error(fault)
    return x.reshape(*sizes)


def _cancelled(first: Sequence[int], second: Sequence[int]) -> tuple[int, int]:
    """The products of two shapes, without the named sizes that divide both."""
    a, b = math.prod(first), math.prod(second)
    for size in (*first, *second):
        if isinstance(size, Size):
            left, right = exact_quotient(a, size // size.content), exact_quotient(b, size // size.content)
            a, b = (a, b) if left is None or right is None else (left, right)
    return a, b


@converts("Flatten")
def flatten(node: Node) -> Tensor:
    x, axis = node.input(), node.int("axis", 1)
    axis = axis if axis == x.rank else x.axis(axis)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@converts("Squeeze")
def squeeze(node: Node) -> Tensor:
    x = node.input()
    if node.has_input(1) and foreseen(entries := node.entries(1, "axes")) is None:
        return computed.squeezed(x, entries)
    axes = node.static_ints(1, "axes", since=13, default=None)
    if axes is None:
        axes = [axis for axis, size in enumerate(x.shape) if node.emit.is_one(size, f"the size of axis {axis}")]
    return x.squeeze(*axes)


@converts("Unsqueeze")
def unsqueeze(node: Node) -> Tensor:
    x, entries = node.input(), node.entries(1, "axes", since=13)
    if (axes := foreseen(entries)) is None:
        return computed.unsqueezed(x, entries)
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
    x, wanted = node.input(), foreseen(node.entries(1, "shape"))
    if wanted is None:
        return computed.expanded(x, node.input(1))
    wanted, rank = [1] * (x.rank - len(wanted)) + wanted, max(x.rank, len(wanted))
    given = [1] * (rank - x.rank) + list(x.shape)
    fault = f"cannot broadcast {list(x.shape)} to {wanted}"

    def expanded(old: int, new: int) -> int:
        if not isinstance(old, Size) and isinstance(new, Size) and old != 1:
            node.emit.require(equal((new - 1) * (new - old), 0), fault)
            return old
        if isinstance(old, Size) and new != 1:
            return node.emit.broadcast_size(old, new, fault)
        return old if new == 1 else new

    return x.broadcast(*map(expanded, given, wanted))


@converts("Tile")
def tile(node: Node) -> Tensor:
    x, repeats = node.input(), node.sizes(1, "repeats")
    if len(repeats) != x.rank:
        raise Error(f"it needs {x.rank} repeats, one for each axis, but has {repeats}")
    pairs = list(zip(repeats, x.shape, strict=True))
    spread = x.reshape(*(each for size in x.shape for each in (1, size)))
    return spread.broadcast(*(each for pair in pairs for each in pair)).reshape(*map(math.prod, pairs))


@converts("Concat")
def concatenate(node: Node) -> Tensor:
    joined = concat(node.inputs, node.int("axis"))
    return computed.with_short_size(joined, joined.axis(node.int("axis")))


def split_by(x: Tensor, axis: int, sizes: list[int]) -> list[Tensor]:
    x.emit.require(equal(sum(sizes), x.shape[axis]), f"cannot split an axis of size {x.shape[axis]} into {sizes}")
    starts = itertools.accumulate(sizes, initial=0)
    return [x.slice(axis, start, size) for start, size in zip(starts, sizes, strict=False)]


@converts("Split")
def split(node: Node) -> list[Tensor]:
    x = node.input()
    axis, parts = x.axis(node.int("axis", 0)), len(node.proto.output)
    if node.int("num_outputs", parts) != parts:
        raise Error(f"num_outputs is {node.int('num_outputs')}, but it has {parts} outputs")
    sizes = node.sizes(1, "split", since=13, default=None, most=x.shape[axis])
    return split_by(x, axis, sizes or _even_parts(node, x.shape[axis], parts))


def _even_parts(node: Node, size: int, parts: int) -> list[int]:
    if isinstance(size, Size) and node.version < 18:
        node.emit.require(equal(size % parts, 0), f"cannot split {size} into {parts} equal parts", assumed=True)
        return [size // parts] * parts
    chunk = (size + parts - 1) // parts
    ends = [node.emit.facts.simplified(minimum(size, part * chunk)) for part in range(parts)] + [size]
    return [end - start for start, end in itertools.pairwise(ends)]


@converts("Slice")
def slice_axes(node: Node) -> Tensor:
    x = node.input()
    starts, ends = node.entries(1, "starts", since=10), node.entries(2, "ends", since=10)
    axes = node.entries(3, "axes", since=10, default=range(len(starts)))
    steps = node.entries(4, "steps", default=[1] * len(starts))
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise Error(f"it cannot go from {starts} to {ends} by {steps} on axes {list(axes)}")
    for axis, entries in computed.by_axis(x, axes, (starts, 0), (ends, UNBOUNDED), (steps, 1)):
        known = foreseen(entries)
        if known is None or isinstance(known[2], Size) or any(_has_unknown_sign(node.emit, n) for n in known):
            x = computed.sliced(x, axis, *entries)
        else:
            first, count = _picked(node.emit, x.shape[axis], *known)
            x = x.slice(axis, 0 if count == 0 else first, count, 1 if count in (0, 1) else known[2])
    return x


def _has_unknown_sign(emit: TensorBuilder, place: int) -> bool:
    """Nothing may be assumed of data, since compiling again for the inputs' shapes would not mend it."""
    return emit.depends_on_data(place) and not emit.facts.proves(place >= 0) and not emit.facts.proves(place < 0)


def _picked(emit: TensorBuilder, size: int, start: int, end: int, step: int) -> tuple[int, int]:
    """The first element of a slice, and how many it has."""

    def from_start(place: int) -> int:
        if isinstance(size, Size) and not isinstance(place, Size) and abs(place) >= _FAR:
            if abs(place) < UNBOUNDED:
                emit.require(size < abs(place), "the axis is longer than its slice", assumed=True)
            return size if place > 0 else -1
        if emit.depends_on_data(place):
            return place + size * emit.facts.simplified(minimum(maximum(-place, 0), 1))
        return place if emit.decide(place >= 0, "the sign of a slice's bound") else place + size

    start, end = from_start(start), from_start(end)
    if step > 0:
        first = maximum(start, 0)
        span = minimum(end, size) - first
    else:
        # Unlike Python, ONNX moves a start that lies before the axis onto its first element, even going backwards.
        first = minimum(maximum(start, 0), size - 1)
        span = first - maximum(end, -1)
    count = emit.positive_part(span if abs(step) == 1 else (span + abs(step) - 1) // abs(step))
    if isinstance(count, Size) and emit.facts.proves(count <= 1) and not emit.depends_on_data(count):
        # One element broadcasts, so later ops need to know.
        count = int(emit.decide(count >= 1, "the length of a slice"))
    return emit.facts.simplified(first), count


@converts("Gather")
def gather(node: Node) -> Tensor:
    return node.input(0).take(node.input(1), node.int("axis", 0))


@converts("Pad")
def pad(node: Node) -> Tensor:
    x, amounts = node.input(), node.entries(1, "pads", since=11)
    axes = node.entries(3, "axes", default=range(x.rank))
    if len(amounts) != 2 * len(axes):
        raise Error(f"it needs {2 * len(axes)} pads, but has {len(amounts)}")
    mode = node.choice("mode", "constant", "reflect", "edge", "wrap")
    given = x.like(node.float("value", 0.0)) if node.version < 11 else node.optional(2)
    fill = given.reshape() if given and given.count != 0 and mode == "constant" else x.like(0)
    low, high = [0] * x.rank, [0] * x.rank
    for axis, entries in computed.by_axis(x, axes, (amounts[: len(axes)], 0), (amounts[len(axes) :], 0)):
        if (known := foreseen(entries)) is None:
            x = computed.padded(x, axis, entries[0], entries[1], mode, fill)
        else:
            low[axis], high[axis] = known
    if mode == "constant":
        return pad_with(x, low, high, fill)
    before, after = ([node.emit.positive_part(each) for each in amounts] for amounts in (low, high))
    x = x.pad(list(map(operator.sub, low, before)), list(map(operator.sub, high, after)))
    for axis, added in enumerate(zip(before, after, strict=True)):
        if added != (0, 0):
            x = x.take(_padded_positions(node.emit, x.shape[axis], *added, mode), axis)
    return x


def _padded_positions(emit: TensorBuilder, size: int, before: int, after: int, mode: str) -> Tensor:
    emit.require(size >= 1, f"an empty axis cannot be padded in mode '{mode}'")
    return computed.padded_positions(emit.iota(before + size + after) - before, size, mode).settled()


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
