"""Adding to a cache, and changing a part of a tensor where it lies."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from ir.core.codecs import SIZES
from ir.core.constraints import tensor
from ir.core.fields import attribute, operand, optional_operand, result
from ir.core.index import Index, Position, with_axis
from ir.core.kernel import KernelBuilder, Lanes, Reader, TensorOp, Writer
from ir.core.operation import Op, Value
from ir.core.sizes import Condition, possibly
from ir.core.types import I64, Type
from ir.dialects.nn.base import dialect
from ir.support.lazy import Array, np


def _check_lengths(op: Op, x: Value, lengths: Value, axis: int) -> None:
    if not 0 < axis < len(x.shape) or (lengths.shape, lengths.element) != (x.shape[:1], I64):
        raise op.error("expects an i64 length for each place on the first axis, along a later axis")


def _length_at(k: KernelBuilder, lengths: Reader, at: Position, most: int) -> Index:
    return k.to_index(k.minimum(k.maximum(lengths(at[:1]), 0), most), most + 1)


def _put_by_row(window: Array, part: Array, lengths: Array, axis: int) -> None:
    """`window` ends where the part of a full row does."""
    rows, count = np.moveaxis(window, axis, 1), part.shape[axis]
    for row, new, length in zip(rows, np.moveaxis(part, axis, 1), lengths.clip(0, rows.shape[1] - count), strict=True):
        row[length : length + count] = new
        row[length + count :] = 0


@dialect.op("append")
class Append(TensorOp):
    """`x` and `part` joined along `axis`, for a batch that is padded on the right.

    Row `b` of the first axis keeps only `lengths[b]` entries of `x`, clamped to those that it has. Its `part` follows
    them, and zeros make up the rest.
    """

    x = operand(tensor())
    part = operand(tensor())
    lengths = operand(tensor())
    axis = attribute(int)
    y = result(tensor())

    def infer(self) -> Type:
        _check_lengths(self, self.x, self.lengths, self.axis)
        before, (old, *after) = self.x.shape[: self.axis], self.x.shape[self.axis :]
        new = self.part.shape[self.axis : self.axis + 1]
        if (self.part.element, self.part.shape) != (self.x.element, (*before, *new, *after)) or not new:
            raise self.error(f"expects a part that differs from its first operand only on axis {self.axis}")
        return self.x.shaped.with_shape((*before, old + new[0], *after))

    def evaluate(self, x: Array, part: Array, lengths: Array) -> Array:
        y = np.concatenate([x, part], self.axis)
        _put_by_row(y, part, lengths, self.axis)
        return y

    def compute(self, k: KernelBuilder, at: Position, x: Reader, part: Reader, lengths: Reader) -> Lanes:
        offset = at[self.axis] - _length_at(k, lengths, at, self.x.shape[self.axis])

        def added() -> list[Lanes]:
            source = with_axis(at, self.axis, offset)
            is_new = k.from_index(offset, I64) < self.part.shape[self.axis]
            return [*k.branch(is_new, lambda: [part(source)], lambda: [k.constant(0, self.y.element)])]

        return k.branch(k.from_index(offset, I64) < 0, lambda: [x(at)], added)[0]


@dialect.op("update")
class Update(TensorOp):
    """`x`, with `part` put at `starts`. It appends to a [carried value](state.md) that has room to grow.

    The result takes the memory of `x`, so the op costs only what it changes. An `x` that is still needed is copied.

    With `lengths` it does what `nn.append` does: in row `b` the part starts at `lengths[b]` on `axis`, if that is
    earlier, and zeros follow it up to where it would have ended.
    """

    x = operand(tensor(min_rank=1))
    part = operand(tensor())
    lengths = optional_operand(tensor())
    starts = attribute(SIZES)
    axis = attribute(int, default=0)
    y = result(tensor())

    def infer(self) -> Type:
        if self.part.element != self.x.element or not len(self.part.shape) == len(self.starts) == len(self.x.shape):
            raise self.error(f"expects a part of {self.x.element} with {len(self.x.shape)} axes, and a start for each")
        if self.lengths:
            _check_lengths(self, self.part, self.lengths, self.axis)
        for holds, fault in self.requirements():
            if not possibly(holds):
                raise self.error(fault)
        return self.x.type

    def requirements(self) -> Iterator[tuple[Condition | bool, str]]:
        for axis, (start, count, extent) in enumerate(zip(self.starts, self.part.shape, self.x.shape, strict=True)):
            for margin in (start, extent - start - count):
                yield margin >= 0, f"reaches outside axis {axis}, which has size {extent}"

    def evaluate(self, x: Array, part: Array, lengths: Array | None = None) -> Array:
        y = np.array(x)
        window = [slice(start, start + count) for start, count in zip(self.starts, part.shape, strict=True)]
        if lengths is None:
            y[tuple(window)] = part
        elif part.size:
            window[self.axis] = slice(window[self.axis].stop)
            _put_by_row(y[tuple(window)], part, lengths, self.axis)
        return y

    def put(
        self, k: KernelBuilder, at: Position, operands: Sequence[Reader], store: Callable[[Position, Lanes], None]
    ) -> None:
        """Store the element of `part` at a position, and its share of any zeros."""
        place = tuple(index + start for index, start in zip(at, self.starts, strict=True))
        if self.lengths:
            start, count = self.starts[self.axis], self.part.shape[self.axis]
            first = _length_at(k, operands[2], at, start) + at[self.axis]
            place = with_axis(place, self.axis, first)
            zeros = k.to_index((k.from_index(start - 1 - first, I64) + count) / count, start + 1)

            def clear(step: Position) -> None:
                store(with_axis(place, self.axis, first + (step[0] + 1) * count), k.constant(0, self.y.element))

            k.each([zeros], clear)  # type: ignore[list-item]
        store(place, operands[1](at))

    def generate(self, k: KernelBuilder, operands: Sequence[Reader], results: Sequence[Writer]) -> None:
        k.each_apart(self.x.shape, lambda at: results[0].__setitem__(at, operands[0](at)))
        self.generate_in_place(k, operands, results)

    def generate_in_place(self, k: KernelBuilder, operands: Sequence[Reader], results: Sequence[Writer]) -> None:
        k.each_apart(self.part.shape, lambda at: self.put(k, at, operands, results[0].__setitem__))

    def work(self) -> int:
        return self.part.shaped.count
