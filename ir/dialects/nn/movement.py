"""Ops that move elements without changing them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from ir.core.codecs import INTS, SIZES
from ir.core.constraints import INTEGER, tensor
from ir.core.fields import attribute, operand, operands, result
from ir.core.index import Index, Position, broadcast_position, reshaped, with_axis
from ir.core.kernel import KernelBuilder, Lanes, Movement, Reader, TensorOp, broadcast_shapes
from ir.core.operation import Op
from ir.core.sizes import Condition, certainly, equal, maximum, possibly
from ir.core.types import I8, I32, I64, UI8, UI64, Type, row_major_strides
from ir.dialects.nn.base import as_result, check_axis, check_fits, dialect
from ir.support.diagnostics import DiagnosticError
from ir.support.lazy import Array, np


def _has_negative(sizes: Sequence[int]) -> bool:
    return any(certainly(size < 0) for size in sizes)


@dialect.op("reshape")
class Reshape(Movement):
    """The same elements, in row-major order, with another `shape`."""

    x = operand(tensor())
    shape = attribute(SIZES)
    y = result(tensor())

    def infer(self) -> Type:
        if _has_negative(self.shape) or not possibly(equal(math.prod(self.shape), self.x.shaped.count)):
            raise self.error(f"cannot reshape {list(self.x.shape)} to {list(self.shape)}")
        return self.x.shaped.with_shape(self.shape)

    def evaluate(self, x: Array) -> Array:
        return x.reshape(self.shape)

    def requirements(self) -> Iterator[tuple[Condition | bool, str]]:
        yield from super().requirements()
        fault = f"cannot reshape {list(self.x.shape)} to {list(self.shape)}"
        yield equal(self.x.shaped.count, self.y.shaped.count), fault

    def source(self, at: Position) -> Position:
        return reshaped(at, self.y.shape, self.x.shape)

    def destination(self, at: Position) -> Position:
        return reshaped(at, self.x.shape, self.y.shape)

    def view_offset(self) -> int:
        return 0


@dialect.op("ensure_shape")
class EnsureShape(Movement):
    """`x` itself, with other expressions for its sizes. They must come to the same numbers."""

    x = operand(tensor())
    shape = attribute(SIZES)
    y = result(tensor())

    def infer(self) -> Type:
        if len(self.shape) != len(self.x.shape) or not all(map(possibly, map(equal, self.shape, self.x.shape))):
            raise self.error(f"expects shape {list(self.shape)}, but got {list(self.x.shape)}")
        return self.x.shaped.with_shape(self.shape)

    def requirements(self) -> Iterator[tuple[Condition | bool, str]]:
        for axis, sizes in enumerate(zip(self.x.shape, self.shape, strict=True)):
            yield equal(*sizes), f"the operands differ on axis {axis}"

    def evaluate(self, x: Array) -> Array:
        return x

    def source(self, at: Position) -> Position:
        return at

    destination = source

    def view_offset(self) -> int:
        return 0


@dialect.op("transpose")
class Transpose(Movement):
    """Axis `i` of the result is axis `permutation[i]` of `x`."""

    x = operand(tensor())
    permutation = attribute(INTS)
    y = result(tensor())

    def infer(self) -> Type:
        if sorted(self.permutation) != list(range(len(self.x.shape))):
            raise self.error(f"{list(self.permutation)} is not a permutation of {len(self.x.shape)} axes")
        return self.x.shaped.with_shape(self.x.shape[axis] for axis in self.permutation)

    def evaluate(self, x: Array) -> Array:
        return x.transpose(self.permutation)

    def source(self, at: Position) -> Position:
        return tuple(index for _, index in sorted(zip(self.permutation, at, strict=True)))

    def destination(self, at: Position) -> Position:
        return tuple(at[axis] for axis in self.permutation)

    def view_offset(self) -> int | None:
        moved = [axis for axis in self.permutation if self.x.shape[axis] != 1]
        return 0 if moved == sorted(moved) else None


@dialect.op("broadcast")
class Broadcast(Movement):
    """Repeat `x` to fill `shape`, as NumPy does."""

    x = operand(tensor())
    shape = attribute(SIZES)
    y = result(tensor())

    def infer(self) -> Type:
        if _has_negative(self.shape) or broadcast_shapes(self, [self.x.shape, self.shape]) != self.shape:
            raise self.error(f"cannot broadcast {list(self.x.shape)} to {list(self.shape)}")
        return self.x.shaped.with_shape(self.shape)

    def evaluate(self, x: Array) -> Array:
        return np.broadcast_to(x, self.shape)

    def source(self, at: Position) -> Position:
        return broadcast_position(at, self.x.shape)

    def view_offset(self) -> int | None:
        return 0 if self.x.shaped.count == self.y.shaped.count else None


@dialect.op("slice")
class Slice(Movement):
    """On each axis, `sizes[i]` elements from `starts[i]`, `steps[i]` apart. A step may be negative."""

    x = operand(tensor())
    starts = attribute(SIZES)
    sizes = attribute(SIZES)
    steps = attribute(INTS)
    y = result(tensor())

    def infer(self) -> Type:
        shape = self.x.shape
        if not len(self.starts) == len(self.sizes) == len(self.steps) == len(shape):
            raise self.error(f"expects a start, a size and a step for each of {len(shape)} axes")
        for holds, fault in self.requirements():
            if not possibly(holds):
                raise self.error(fault)
        return self.x.shaped.with_shape(self.sizes)

    def requirements(self) -> Iterator[tuple[Condition | bool, str]]:
        for axis, (start, size, step) in enumerate(zip(self.starts, self.sizes, self.steps, strict=True)):
            fault = f"reaches outside axis {axis}, which has size {self.x.shape[axis]}"
            yield step != 0 and size >= 0, fault
            first, last = (start, start + (size - 1) * step)[:: 1 if step > 0 else -1]
            for margin in (first, self.x.shape[axis] - 1 - last):
                # A slice of nothing may start anywhere.
                yield maximum(margin, -size) >= 0, fault

    def evaluate(self, x: Array) -> Array:
        starts = tuple(slice(start, None, step) for start, step in zip(self.starts, self.steps, strict=True))
        return np.asarray(x[starts][tuple(slice(size) for size in self.sizes)])

    def source(self, at: Position) -> Position:
        return tuple(index * step + start for index, start, step in zip(at, self.starts, self.steps, strict=True))

    def view_offset(self) -> int | None:
        strides = row_major_strides(self.x.shape)
        axes = zip(self.sizes, self.steps, strides, row_major_strides(self.sizes), strict=True)
        if 0 in self.sizes or any(size != 1 and step * stride != packed for size, step, stride, packed in axes):
            return None
        return sum(start * stride for start, stride in zip(self.starts, strides, strict=True))


@dialect.op("concat")
class Concat(TensorOp):
    """Join `parts` along `axis`."""

    parts = operands(tensor(min_rank=1))
    axis = attribute(int)
    y = result(tensor())

    def infer(self) -> Type:
        if not self.parts:
            raise self.error("expects at least one operand")
        first, axis = self.parts[0].shaped, self.axis
        check_axis(self, axis, first.rank)
        others = {(part.element, len(part.shape), part.shape[:axis], part.shape[axis + 1 :]) for part in self.parts}
        if len(others) > 1:
            raise self.error(f"expects operands that differ only on axis {axis}")
        total = sum(part.shape[axis] for part in self.parts)
        return first.with_shape((*first.shape[:axis], total, *first.shape[axis + 1 :]))

    def evaluate(self, *parts: Array) -> Array:
        return np.concatenate(parts, self.axis)

    def compute(self, k: KernelBuilder, at: Position, *parts: Reader) -> Lanes:
        index, spans, start = at[self.axis], [], 0
        for read, part in zip(parts, self.parts, strict=True):
            end = start + part.shape[self.axis]
            if start != end and possibly(start <= index.high) and possibly(index.low < end):
                spans.append((start, read))
            start = end

        def choose(spans: Sequence[tuple[int, Reader]]) -> Sequence[Lanes]:
            if len(spans) == 1:
                return [spans[0][1](with_axis(at, self.axis, index - spans[0][0]))]
            half = len(spans) // 2
            is_early = k.from_index(index, I64) < spans[half][0]
            return k.branch(is_early, lambda: choose(spans[:half]), lambda: choose(spans[half:]))

        return choose(spans)[0]


@dialect.op("pad")
class Pad(TensorOp):
    """Put `low[i]` elements before axis `i` and `high[i]` after it, all equal to `value`."""

    x = operand(tensor())
    low = attribute(SIZES)
    high = attribute(SIZES)
    value = attribute(float, default=0.0)
    y = result(tensor())

    def infer(self) -> Type:
        if not len(self.low) == len(self.high) == len(self.x.shape) or _has_negative(self.low + self.high):
            raise self.error(f"expects two amounts that are not negative for each of {len(self.x.shape)} axes")
        check_fits(self, "a value", self.value, self.x.element)
        return self.x.shaped.with_shape(map(sum, zip(self.low, self.x.shape, self.high, strict=True)))

    def requirements(self) -> Iterator[tuple[Condition | bool, str]]:
        return ((amount >= 0, "the padding would be negative") for amount in self.low + self.high)

    def evaluate(self, x: Array) -> Array:
        padded = np.full(self.y.shape, as_result(self, np.asarray(self.value)))
        padded[tuple(slice(low, low + size) for low, size in zip(self.low, x.shape, strict=True))] = x
        return padded

    def compute(self, k: KernelBuilder, at: Position, x: Reader) -> Lanes:
        source = tuple(index - low for index, low in zip(at, self.low, strict=True))
        return k.inside(source, self.x.shape, lambda: x(source), k.constant(self.value, self.y.element))


@dialect.op("gather")
class Gather(TensorOp):
    """Pick from `axis` of `x` by `indices`. A negative index counts from the end; one out of range stops the run.

    With `clamps`, an index outside the axis picks the nearest end instead, so that the kernel cannot fail.
    """

    x = operand(tensor(min_rank=1))
    indices = operand(tensor(INTEGER))
    axis = attribute(int, default=0)
    clamps = attribute(bool, default=False)
    y = result(tensor())
    opt_in_fields = ("clamps",)

    def infer(self) -> Type:
        shape = self.x.shape
        check_axis(self, self.axis, len(shape))
        if self.clamps and shape[self.axis] == 0 and certainly(self.indices.shaped.count > 0):
            raise self.error("cannot clamp to an empty axis")
        return self.x.shaped.with_shape((*shape[: self.axis], *self.indices.shape, *shape[self.axis + 1 :]))

    def requirements(self) -> Iterator[tuple[Condition | bool, str]]:
        yield from super().requirements()
        if self.clamps:
            yield maximum(self.x.shape[self.axis] - 1, -self.indices.shaped.count) >= 0, _out_of_range(0)

    @property
    def is_byte_table(self) -> bool:
        """Whether it is a function from bytes to bytes."""
        return self.x.shape == (256,) and not self.clamps and {self.x.element, self.indices.element} <= {I8, UI8}

    def evaluate(self, x: Array, indices: Array) -> Array:
        if self.clamps:
            indices = indices.astype(np.int64).clip(0, x.shape[self.axis] - 1)
        check_indices(self, indices, x.shape[self.axis])
        return np.asarray(np.take(x, indices.astype(np.int64), self.axis))

    def compute(self, k: KernelBuilder, at: Position, x: Reader, indices: Reader) -> Lanes:
        end = self.axis + len(self.indices.shape)
        given, size = indices(at[self.axis : end]), self.x.shape[self.axis]
        if self.is_byte_table:
            return k.look_up(x, given)
        if self.clamps:
            is_short = given.type == I32 and certainly(size < 1 << 31)
            index = k.to_index(k.minimum(k.maximum(given if is_short else k.cast(given, I64), 0), size - 1), size)
        else:
            index = checked_index(k, given, size)
        return x((*at[: self.axis], index, *at[end:]))


def _out_of_range(size: int) -> str:
    return f"an index is out of range for an axis of size {size}"


def check_indices(op: Op, indices: Array, size: int) -> None:
    if indices.size and not -size <= int(indices.min()) <= int(indices.max()) < size:
        raise DiagnosticError(_out_of_range(size), op.location)


def checked_index(k: KernelBuilder, given: Lanes, size: int) -> Index:
    """The place on an axis of `size` that `given` names. One that lies outside stops the run."""
    if given.type in (I8, UI8) and size == 256:
        return k.to_index(k.cast(given, I32) & 255, size)  # A table of a function of bytes has an entry for each.
    index = k.cast(given, I64)
    if given.type != UI64:
        index = k.select(index < 0, index + size, index)
    k.check((index >= 0) & (index < size), _out_of_range(size))
    return k.to_index(index, size)
