"""Reshape, Slice, Expand and Pad by numbers that only a run knows. Kernels work out each size, which gets a name."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ir.core.sizes import Size, equal, names_in
from ir.core.types import F64, I64
from ir.dialects import nn
from ir.importers.vocabulary.tensor import Entry, Tensor, stack

_SMALL_PLAN = 1 << 16
"""So many elements are planned for without a thought."""
_MOST_NAMES = 8
_FARTHEST = 1 << 61


def _numbers(x: Tensor, entries: Sequence[Entry]) -> list[Tensor]:
    return [each if isinstance(each, Tensor) else x.emit.constant(each, I64) for each in entries]


def foreseen(entries: Sequence[Entry]) -> list[int] | None:
    """The entries, unless one depends on data."""
    known = [each for each in entries if not isinstance(each, Tensor)]
    return known if len(known) == len(entries) else None


def with_short_size(x: Tensor, axis: int) -> Tensor:
    """A sum of many counts, such as a detector's boxes of all classes, gets one name for later ops to work with."""
    emit, size = x.emit, x.shape[axis]
    if len(names_in(size) & emit.defined.keys()) <= _MOST_NAMES:
        return x
    if (key := (emit.build.block, size)) not in emit.made:
        emit.made[key] = emit.define(emit.fresh_name("size"), emit.constant(size).value, emit.upper_bound(size))
    shape = [*x.shape[:axis], emit.made[key], *x.shape[axis + 1 :]]
    return Tensor(emit, emit.build(nn.EnsureShape, x.value, shape=shape))


def reshaped(x: Tensor, wanted: Sequence[Entry], copies_zeros: bool) -> Tensor:
    emit, fault = x.emit, f"cannot reshape {list(x.shape)} to the shape that it is given"
    numbers, sizes = _numbers(x, wanted), list(wanted)
    for axis, old in enumerate(x.shape[: len(wanted)] if copies_zeros else ()):
        numbers[axis] = numbers[axis].where(numbers[axis].differs(0), old)
        sizes[axis] = old if sizes[axis] == 0 else sizes[axis]
    shape = stack(numbers, 0)
    is_rest = shape.equals(-1)
    shape = (shape.like(x.count) / abs(shape).reduce("mul", [0])).where(is_rest, shape)
    # A product in floats can't wrap round to the right number.
    fits = shape.cast(F64).reduce("mul", [0]).equals(x.count) & (shape.reduce("min", [0]) >= 0)
    emit.check(fits & (is_rest.cast(I64).reduce("add", [0]) <= 1), fault)
    unknown = [axis for axis, size in enumerate(sizes) if isinstance(size, Tensor) or size == -1]
    others = math.prod(size for axis, size in enumerate(sizes) if axis not in unknown and not isinstance(size, Tensor))
    most = None if others == 0 else x.count // others
    if most is not None and len(unknown) == 1:
        found = {unknown[0]: most}
    else:
        # Memory is planned for the product of the bounds, which capacities keep near the product of the sizes.
        typical = max(1, round(emit.typical(x.count) ** (1 / len(sizes))))
        is_small = most is not None and not isinstance(most, Size) and 0 < most ** len(unknown) <= _SMALL_PLAN
        found = {
            axis: shape.at(0, axis).as_size(f"size{axis}", most if is_small else None, typical) for axis in unknown
        }
    result = [found[axis] if isinstance(size, Tensor) or size == -1 else size for axis, size in enumerate(sizes)]
    if names_in(*result) or len(unknown) == 1:
        emit.check(shape.equals(emit.constant(result, I64)), fault)
    return x.reshape(*result)


def _places(x: Tensor, axes: Sequence[Entry], rank: int) -> Tensor:
    """For each of `rank` axes, a row that says which of `axes` name it."""
    given = stack(_numbers(x, axes), 0)
    is_named = x.emit.iota(rank, 0, 2).equals((given + rank).where(given < 0, given))
    counts = is_named.cast(I64)
    is_valid = counts.reduce("add", [0, 1]).equals(len(axes)) & (counts.reduce("add", [1]) <= 1)
    x.emit.check(is_valid, f"its axes must be different ones of {rank}")
    return is_named


def by_axis(x: Tensor, axes: Sequence[Entry], *lists: tuple[Sequence[Entry], int]) -> list[tuple[int, list[Entry]]]:
    """The entries of `lists` for each axis that `axes` may name. Each list comes with the value for an unnamed axis."""
    known = [x.axis(axis) for axis in axes if not isinstance(axis, Tensor)]
    if len(known) == len(axes):
        return [(axis, [entries[at] for entries, _ in lists]) for at, axis in enumerate(known)]
    is_named = _places(x, axes, x.rank)
    is_any = is_named.cast(I64).reduce("add", [1]) > 0
    spread = [
        stack(_numbers(x, entries), 0).where(is_named, 0).reduce("add", [1]).where(is_any, default)
        for entries, default in lists
    ]
    return [(axis, [each.at(0, axis).reshape() for each in spread]) for axis in range(x.rank)]


def squeezed(x: Tensor, axes: Sequence[Entry]) -> Tensor:
    is_kept = _places(x, axes, x.rank).cast(I64).reduce("add", [1]).flattened().equals(0)
    sizes, rank = x.emit.constant(x.shape, I64), x.rank - len(axes)
    x.emit.check(is_kept | sizes.equals(1), f"it can remove only axes of size 1 from shape {list(x.shape)}")
    if not rank:
        return x.reshape()
    kept = sizes.take(is_kept.cast(I64).apply(nn.TopK, count=rank))
    return reshaped(x, [kept.at(0, axis) for axis in range(rank)], copies_zeros=False)


def unsqueezed(x: Tensor, axes: Sequence[Entry]) -> Tensor:
    rank = x.rank + len(axes)
    is_old = 1 - _places(x, axes, rank).cast(I64).reduce("add", [1]).flattened()
    sizes = x.emit.constant([1, *x.shape], I64).take(is_old.apply(nn.Cumulative, kind="add", axis=0) * is_old)
    return reshaped(x, [sizes.at(0, axis) for axis in range(rank)], copies_zeros=False)


def sliced(x: Tensor, axis: int, start: Entry, end: Entry, step: Entry) -> Tensor:
    emit, size = x.emit, x.shape[axis]
    first, last, stride = _numbers(x, [start, end, step])
    emit.check(stride.differs(0), "its step is 0")
    first, last = ((place + size).where(place < 0, place) for place in (first, last))
    is_backwards, stride = stride < 0, stride.clip(-size - 1, size + 1)
    back = is_backwards.cast(I64)
    first, last = first.maximum(0).minimum(size - back), last.maximum(-back).minimum(size - back)
    steps = ((first - last).where(is_backwards, last - first).maximum(0) + abs(stride) - 1) / abs(stride)
    is_regular = not isinstance(step, Tensor | Size) and abs(step) < 1 << 31
    most = size
    if not isinstance(step, Tensor) and is_regular:
        most = (size + abs(step) - 1) // abs(step)
    count = steps.as_size(f"size{axis}", most)
    if isinstance(step, Tensor) or not is_regular:
        return x.take(emit.iota(count) * stride + first, axis)
    return x.slice(axis, first.maximum(0).as_size(f"start{axis}", size), count, step)


def expanded(x: Tensor, wanted: Tensor) -> Tensor:
    emit, entries = x.emit, wanted.entries("'shape'")
    x = x.reshape(*[1] * (len(entries) - x.rank), *x.shape)
    extra, shape = x.rank - len(entries), list(x.shape)
    for axis, (entry, number) in enumerate(zip(entries, _numbers(x, entries), strict=True), extra):
        old = shape[axis]
        if old == 1:
            shape[axis] = wanted.size_at(axis - extra) if isinstance(entry, Tensor) else entry
        elif entry not in (1, old):
            is_single, fault = number.equals(1), f"cannot broadcast {list(x.shape)} to the shape that it is given"
            emit.check(is_single | number.equals(old) | emit.constant(old, I64).equals(1), fault)
            if not emit.facts.refutes(equal(old, 1)):
                shape[axis] = number.where(~is_single, old).as_size(f"size{axis}")
                x = x.take(emit.iota(shape[axis]).minimum(old - 1), axis)
    return x.broadcast(*shape)


def padded(x: Tensor, axis: int, low: Entry, high: Entry, mode: str, fill: Tensor) -> Tensor:
    """A negative amount crops, and then the rest is padded."""
    emit, size = x.emit, x.shape[axis]
    before, after = _numbers(x, [low, high])
    amounts = stack([before, after], 0)
    emit.check((amounts > -_FARTHEST) & (amounts < _FARTHEST), "its pads would overflow a size")
    kept = size + before.minimum(0) + after.minimum(0)
    if mode != "constant":
        is_cropped = (before <= 0) & (after <= 0)
        emit.check(is_cropped | (kept > 0), f"an empty axis cannot be padded in mode '{mode}'")
    count = (before + after + size).as_size(f"size{axis}", typical=max(1, emit.typical(size)))
    at = emit.iota(count) - before.maximum(0)
    sources = padded_positions(at, kept, mode) - before.minimum(0)
    if mode != "constant":
        return x.take(sources, axis)
    # The element past the end gives even an empty axis something to read.
    longer = x.pad([0] * (x.rank - axis), [1] + [0] * (x.rank - axis - 1)) if not emit.facts.proves(size > 0) else x
    picked = longer.take(sources.clip(0, longer.shape[axis] - 1), axis)
    return picked.where(((at >= 0) & (at < kept)).along(axis, x.rank), fill)


def padded_positions(at: Tensor, size: Entry, mode: str) -> Tensor:
    """The element that each position shows, where those of the axis itself go from 0 up to `size`."""
    if mode == "wrap":
        return (at.apply(nn.Rem, size) + size).apply(nn.Rem, size)
    if mode == "reflect":
        return (size - 1) - abs(abs(at).apply(nn.Rem, 2 * size - 2) - (size - 1))
    return at.clip(0, size - 1)
