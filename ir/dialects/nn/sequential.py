"""Ops whose elements are made in order: each step reads what earlier ones wrote."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from ir.core.codecs import SIZE, choice
from ir.core.constraints import INTEGER, NUMBER, tensor
from ir.core.fields import attribute, operand, result
from ir.core.index import ZERO, Index, Position, unflatten
from ir.core.kernel import LONGEST_SUM, KernelBuilder, Lanes, Reader, TensorOp, Writer, identity_of
from ir.core.sizes import Condition, certainly, possibly
from ir.core.types import F32, F64, I64, FloatType, Type
from ir.dialects.nn.base import as_result, check_axis, combiner_of, dialect, for_sums, widened
from ir.dialects.nn.movement import check_indices, checked_index
from ir.dialects.nn.sorting import Sorter, sort_key
from ir.support.lazy import Array, np

_BLOCK = LONGEST_SUM // 3
_COMPARISON_WORK = 16
"""Looking at an element takes about as long as this many operations inside a matrix product."""


def _compensated_sum(k: KernelBuilder, term: Lanes, total: Lanes, excess: Lanes) -> list[Lanes]:
    """One step of Kahan's summation: the next total, and what its rounding added. An infinite total has no excess."""
    term = term - excess
    following = total + term
    return [following, k.select(k.function("abs", following) < math.inf, (following - total) - term, 0)]


@dialect.op("cumulative")
class Cumulative(TensorOp):
    """The running sum or product along `axis`, each element's own included."""

    x = operand(tensor(NUMBER, min_rank=1))
    kind = attribute(choice("add", "mul"))
    axis = attribute(int)
    y = result(tensor())

    def infer(self) -> Type:
        check_axis(self, self.axis, len(self.x.shape))
        return self.x.type

    def evaluate(self, x: Array) -> Array:
        x = for_sums(x)
        return as_result(self, combiner_of(self.kind).accumulate(x, self.axis, x.dtype))

    def generate(self, k: KernelBuilder, operands: Sequence[Reader], results: Sequence[Writer]) -> None:
        (x,), (y,), shape, element = operands, results, self.x.shape, self.x.element
        kind: Any = self.kind

        axis, length = self.axis, shape[self.axis]
        is_long_sum = kind == "add" and isinstance(element, FloatType) and possibly(length > LONGEST_SUM)

        def one_line(outer: Position, inner: Position) -> None:
            def run(first: Index, count: int, base: Lanes | None, start: Lanes) -> Lanes:
                def step(along: Position, total: Sequence[Lanes]) -> list[Lanes]:
                    at = (*outer, first + along[0], *unflatten(inner[0], shape[axis + 1 :]))
                    following = k.binary(kind, total[0], x(at))
                    y[at] = following if base is None else base + following
                    return [following]

                return k.fold([count], [start], step)[0]

            def one_block(number: Position, totals: Sequence[Lanes]) -> list[Lanes]:
                """A short sum goes on top of a base. What rounding takes from the next base starts the next sum."""
                base, rest = totals[0], run(number[0] * _BLOCK, _BLOCK, *totals)
                following, excess = _compensated_sum(k, rest, base, start)
                return [following, -excess]

            start = k.constant(identity_of(kind, element), element)
            if is_long_sum:
                whole, rest = divmod(length, _BLOCK)
                run(Index(whole * _BLOCK), rest, *k.fold([whole], [start, start], one_block))
            else:
                run(ZERO, length, None, start)

        k.each_task(shape[:axis], lambda outer: k.each_apart([math.prod(shape[axis + 1 :])], partial(one_line, outer)))


@dialect.op("scatter")
class Scatter(TensorOp):
    """`x`, with `updates[i]` put at `indices[i]` of its first axis, or combined with what is there, in order.

    A negative index counts from the end; one out of range stops the run.
    """

    x = operand(tensor(min_rank=1))
    indices = operand(tensor(INTEGER))
    updates = operand(tensor())
    kind = attribute(choice("replace", "add", "mul", "max", "min"), default="replace")
    y = result(tensor())

    def infer(self) -> Type:
        if len(self.indices.shape) != 1:
            raise self.error(f"expects indices of rank 1, got {self.indices.type}")
        wanted = self.x.shaped.with_shape((*self.indices.shape, *self.x.shape[1:]))
        if (self.updates.shape, self.updates.element) != (wanted.shape, wanted.element):
            raise self.error(f"expects updates of type {wanted}, got {self.updates.type}")
        if self.kind != "replace" and not NUMBER.accepts(self.x.element):
            raise self.error("combines numbers only")
        return self.x.type

    def evaluate(self, x: Array, indices: Array, updates: Array) -> Array:
        check_indices(self, indices, len(x))
        if self._is_long_sum:
            x, updates = for_sums(x), for_sums(updates)
        y = np.array(x)
        if self.kind == "replace":
            y[indices] = updates
        else:
            combiner_of(self.kind).at(y, indices, updates)
        return as_result(self, y)

    @property
    def _is_long_sum(self) -> bool:
        """Whether one element could take too many terms for a running total. Importers widen halves first."""
        return self.kind == "add" and self.x.element in (F32, F64) and possibly(self.indices.shape[0] > LONGEST_SUM)

    def generate(self, k: KernelBuilder, operands: Sequence[Reader], results: Sequence[Writer]) -> None:
        k.each_apart(self.x.shape, lambda at: results[0].__setitem__(at, operands[0](at)))
        self.generate_in_place(k, operands, results)

    def generate_in_place(self, k: KernelBuilder, operands: Sequence[Reader], results: Sequence[Writer]) -> None:
        (_, indices, updates), (y,) = operands, results
        kind: Any = self.kind
        excess = k.temporary(self.x.shape, self.x.element) if self._is_long_sum and k.has_temporaries else None
        if excess is not None:
            k.each_apart(self.x.shape, lambda at: excess.__setitem__(at, k.constant(0, self.x.element)))

        def one_row(update: Position) -> None:
            row = checked_index(k, indices(update), self.x.shape[0])

            def store(rest: Position) -> None:
                at, new = (row, *rest), updates((*update, *rest))
                if excess is not None:
                    y[at], excess[at] = _compensated_sum(k, new, y[at], excess[at])
                else:
                    y[at] = new if kind == "replace" else k.binary(kind, y[at], new)

            k.each_apart(self.x.shape[1:], store)

        k.each(self.indices.shape, one_row)


@dialect.op("top_k")
class TopK(TensorOp):
    """The positions of the `count` greatest elements along the last axis, best first; with `smallest`, of the least.

    Equal elements keep their order, and NaN is greater than any number.
    """

    x = operand(tensor(NUMBER, min_rank=1))
    count = attribute(SIZE)
    smallest = attribute(bool, default=False)
    positions = result(tensor())

    def infer(self) -> Type:
        if certainly(self.count < 0) or certainly(self.count > self.x.shape[-1]):
            raise self.error(f"cannot take {self.count} of {self.x.shape[-1]} elements")
        return self.x.shaped.with_shape((*self.x.shape[:-1], self.count)).with_element(I64)

    def requirements(self) -> Iterator[tuple[Condition | bool, str]]:
        yield from super().requirements()
        yield self.count <= self.x.shape[-1], f"cannot take {self.count} of {self.x.shape[-1]} elements"

    def evaluate(self, x: Array) -> Array:
        x = widened(x)
        if self.smallest:
            return as_result(self, np.argsort(x, -1, kind="stable")[..., : self.count])
        order = np.argsort(x[..., ::-1], -1, kind="stable")[..., ::-1]
        return as_result(self, x.shape[-1] - 1 - order[..., : self.count])

    def generate(self, k: KernelBuilder, operands: Sequence[Reader], results: Sequence[Writer]) -> None:
        (self._sort if k.has_temporaries else self._insert)(k, operands[0], results[0])

    def _sort(self, k: KernelBuilder, x: Reader, best: Writer) -> None:
        sorter = Sorter(k, self.x.shape[-1], self.count, self.x.element)

        def one_row(row: Position) -> None:
            def offer(at: Index) -> tuple[Lanes, None]:
                key = sort_key(k, x((*row, at)))
                return key if self.smallest else ~key, None

            def store(rank: Position) -> None:
                best[(*row, *rank)] = position_of(k.from_index(rank[0], I64))

            _, position_of = sorter.least(k.constant(self.count, I64), offer)
            k.each([self.count], store)

        k.each_task(self.x.shape[:-1], one_row)

    def _insert(self, k: KernelBuilder, x: Reader, best: Writer) -> None:
        """For a builder with no working space: an insertion sort that keeps only the best, in the result itself."""
        size, count = self.x.shape[-1], self.count

        def one_row(row: Position) -> None:
            def beats(challenger: Lanes, holder: Lanes) -> Lanes:
                """Whether a later position goes before an earlier one, or before -1, an empty place."""
                new, old = (x((*row, k.to_index(k.maximum(at, 0), size))) for at in (challenger, holder))
                high, low = (old, new) if self.smallest else (new, old)
                return (holder < 0) | (high > low) | (k.compare("ne", high, high) & k.compare("eq", low, low))

            def clear(place: Position) -> None:
                best[(*row, *place)] = k.constant(-1, I64)

            def offer(at: Position) -> None:
                challenger = k.from_index(at[0], I64)

                def displace(place: Position, carried: Sequence[Lanes]) -> Sequence[Lanes]:
                    holder = best[(*row, *place)]
                    moves = beats(challenger, holder)
                    best[(*row, *place)] = k.select(moves, carried[0], holder)
                    return [k.select(moves, holder, carried[0])]

                is_in = beats(challenger, best[(*row, Index(count - 1))])
                k.branch(is_in, lambda: k.fold([count], [challenger], displace), lambda: [challenger])

            k.each([count], clear)
            k.each([size], offer)

        k.each(self.x.shape[:-1], one_row)

    def work(self) -> int:
        return _COMPARISON_WORK * self.x.shaped.count
