"""Attention for one block of queries at a time, so that the matrix of scores never exists.

The block's scores are held transposed, with a query in each lane. The softmax then needs no sums across lanes, and
keys and values are read where they lie.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from ir.core.index import ZERO, Index, Position, broadcast_position, unflatten
from ir.core.kernel import Lanes
from ir.core.operation import Value
from ir.core.sizes import Size, certainly, minimum, possibly
from ir.core.types import F32, F64, I32, UI32
from ir.dialects import nn
from ir.kernels import approximations
from ir.kernels.builder.memory import Strided
from ir.kernels.contraction.geometry import Pair
from ir.kernels.contraction.layer import choose_microkernel, is_plain
from ir.kernels.contraction.patch import spread_pitch
from ir.kernels.contraction.tile import Left, Right, Sink, Step, TiledProduct
from ir.kernels.cpu.attention.scores import as_weight, band, greater, key_head, masked, sink_of, span
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.fusion.body import linear_layout
from ir.kernels.fusion.generator import Schedule
from ir.kernels.microkernels import Microkernel
from ir.support.rounding import divide_up, round_up
from ir.target.host import Cpu

_MOST_RUNS = 64
"""Of keys, whose sums are gathered in `f32`. More are gathered in `f64`."""

_Take = Callable[[Index, Index, Lanes], None]
_NO_WINDOW = 1 << 31
"""How far behind a query a later key seems to be, at least, as an unsigned number."""
_MOST_HALVINGS = 24
"""Enough for as many keys as there can be."""


def transposed(k: HostKernel, vectors: Sequence[Lanes]) -> list[Lanes]:
    """Transpose a square of vectors by interleaving its halves, once for each bit of their number."""
    count = len(vectors)
    low = [pick for lane in range(count // 2) for pick in (lane, lane + count)]
    halves = (low, [pick + count // 2 for pick in low])
    rows = list(vectors)
    for _ in range(count.bit_length() - 1):
        rows = [k.shuffle(rows[at], rows[at + count // 2], picks) for at in range(count // 2) for picks in halves]
    return rows


@dataclass(frozen=True)
class AttentionSchedule(Schedule):
    scores: Pair
    output: Pair
    """The register tiles of the two products."""
    keys: int
    """How many are weighed at a time."""
    few: int
    """Up to this many queries are done by runs of keys instead, unless it is 0."""


class _Span(NamedTuple):
    """The keys that some query of a block sees. Scores are kept for these alone."""

    first: Index
    keys: int


def microkernel_for(machine: Cpu, columns: int) -> Microkernel:
    found = choose_microkernel(machine, F32, F32, columns, is_plain)
    assert found is not None
    return found


class Blocks:
    def __init__(self, k: HostKernel, op: nn.Attention, schedule: AttentionSchedule) -> None:
        self.k, self.op, self.schedule = k, op, schedule
        self.block = schedule.scores[1] * k.native_width()
        self.keys, self.depth = op.key.shape[-2:]
        self.queries = k.scratch(self.depth * self.block)
        self.scores = k.scratch(self.keys * self.block)
        self.peaks = k.scratch(self.block)
        self.subtotals = k.scratch(self.block)
        """Of the run of keys that is being exponentiated."""
        self.sum_type = F32 if certainly(self.keys <= _MOST_RUNS * schedule.keys) else F64
        self.totals = k.scratch(self.block, self.sum_type)
        """The denominators of the softmax, and in the end their reciprocals."""
        self.sums: Strided | None = None
        if possibly(schedule.keys < self.keys):
            self.sums = Strided(k.scratch(self.block * op.y.shape[-1], self.sum_type), ZERO, (op.y.shape[-1], 1))

    def emit(self, if_few: Callable[[Position], None] | None = None) -> None:
        """`if_few` takes each head instead, in a run that has few queries."""
        k, op, (*heads, length, _) = self.k, self.op, self.op.query.shape
        with k.tasks(math.prod(heads), divide_up(length, self.block)) as (number, blocks):
            head = unflatten(number, heads)

            def by_blocks() -> None:
                shared = key_head(op, head)
                keys, values = self._in_place(op.key, shared), self._in_place(op.value, shared)
                with k.staging():
                    keys, values = keys or self._copy(op.key, shared), values or self._copy(op.value, shared)
                with blocks() as block:
                    run, first = partial(self._block, head, keys, values), block * self.block
                    if isinstance(length, Size):
                        run(first, k.size_of(k.clamp(length - first, 0, self.block)))
                    else:
                        k.piece(block, length, self.block, run)

            def combined() -> None:
                assert if_few is not None
                with blocks() as block:
                    k.if_below(block, 1, partial(if_few, head))

            if if_few is None:
                by_blocks()
            else:
                k.if_below(Index(length), self.schedule.few + 1, combined, by_blocks)

    def _in_place(self, tensor: Value, head: Position) -> Strided | None:
        """One head's keys or values where they lie, if their rows are close together or are read only once."""
        k, columns = self.k, tensor.shape[-1]
        layout, is_reused = linear_layout(tensor), possibly(self.op.query.shape[-2] > self.block)
        if layout is None or tensor.element != F32 or layout[2][-1] != 1 or (is_reused and layout[2][-2] != columns):
            return None
        view = k.strided(tensor)
        assert view is not None
        return Strided(view.memory, view.address((*head, ZERO, ZERO)), view.strides[-2:])

    def _copy(self, tensor: Value, head: Position) -> Strided:
        k, (rows, columns) = self.k, tensor.shape[-2:]
        pitch = spread_pitch(columns, k.machine, F32)
        copy = Strided(k.scratch(rows * pitch), ZERO, (pitch, 1))

        def store(row: Index, start: Index, width: int) -> None:
            with k.lanes(width) as lane:
                copy.store((row, start + lane), k.read(tensor, (*head, row, start + lane)))

        with k.loop(rows) as row:
            k.in_pieces(columns, k.native_width(), partial(store, row))
        return copy

    def _block(self, head: Position, keys: Strided, values: Strided, first: Index, count: int) -> None:
        k, lanes = self.k, self.k.native_width()
        padded = self.block if isinstance(count, Size) else round_up(count, lanes)
        self._transpose_queries(head, first, count, padded)
        if k.threads > 1:
            with k.loop(count) as query, k.loop(divide_up(self.op.y.shape[-1], k.outputs[0].line)) as line:
                k.prefetch_result(self.op.y, (*head, first + query, line * k.outputs[0].line))

        start, end = span(k, self.op, head, 1, first, count)
        seen = _Span(start, k.size_of(end - start))
        self._score(keys, seen, padded)
        self._find_peaks(head, first, count, padded, seen)
        values = Strided(values.memory, values.address((seen.first, ZERO)), values.strides)

        def finish(query: Index, column: Index, sums: Lanes) -> None:
            mean = k.cast(sums, self.sum_type) * self.totals.load(query)
            k.finish(self.op.y, (*head, first + query, column), k.cast(mean, F32))

        def weigh(take: _Take, first_key: Index, keys: int) -> None:
            self._exponentiate(first_key, keys, padded, partial(self._prefetch_next_head, head, first // self.block))
            if take is finish:
                self._invert_totals(padded)
            self._weigh_values(values, first_key, keys, count, take)

        zero = k.constant(0, self.sum_type)
        with k.lanes(padded) as lane:
            share = self._power(sink_of(k, self.op, head), lane) if self.op.sinks else zero
            self.totals.store(lane, k.cast(share, self.sum_type))
        if (sums := self.sums) is None:
            weigh(finish, ZERO, seen.keys)
            return

        def keep(query: Index, column: Index, part: Lanes) -> None:
            sums.store((query, column), sums.load((query, column)) + k.cast(part, self.sum_type))

        self._each_result(count, lambda query, column: sums.store((query, column), zero))
        if isinstance(seen.keys, Size):
            runs = divide_up(seen.keys, self.schedule.keys)
            length = divide_up(seen.keys, runs)
            with k.loop(runs) as run:
                keys_left = k.clamp(seen.keys - run * length, 0, length)
                weigh(keep, run * length, minimum(k.size_of(keys_left), self.schedule.keys))
        else:
            k.in_pieces(seen.keys, self.schedule.keys, partial(weigh, keep))
        self._invert_totals(padded)
        self._each_result(count, lambda query, column: finish(query, column, sums.load((query, column))))

    def _score(self, keys: Strided, seen: _Span, padded: int) -> None:
        k = self.k
        left = Left(keys.memory, lambda key: keys.address((seen.first + key, ZERO)), seen.keys)
        right, microkernel = Right(self.queries, ZERO, padded), microkernel_for(k.machine, self.op.query.shape[-2])
        sink = Sink(lambda key, query, score: self.scores.store(key * self.block + query, score))
        TiledProduct(
            k, microkernel, left, right, [Step(self.depth, 1, self.block)], self.schedule.scores[0], sink
        ).emit()

    def _weigh_values(self, values: Strided, first_key: Index, keys: int, queries: int, take: _Take) -> None:
        k, (rows, vectors) = self.k, self.schedule.output
        left = Left(self.scores, lambda query: first_key * self.block + query, queries)
        microkernel = microkernel_for(k.machine, self.op.y.shape[-1])

        def panel(start: Index, width: int) -> None:
            right = Right(values.memory, values.address((first_key, start)), width, padded=False)
            sink = Sink(lambda query, column, sums: take(query, start + column, sums))
            TiledProduct(k, microkernel, left, right, [Step(keys, self.block, values.strides[0])], rows, sink).emit()

        k.in_pieces(self.op.y.shape[-1], vectors * microkernel.lanes, panel)

    def _each_result(self, queries: int, body: Callable[[Index, Index], None]) -> None:
        """Call `body` with each query and each vector of columns."""
        k = self.k

        def vector(query: Index, start: Index, width: int) -> None:
            with k.lanes(width) as lane:
                body(query, start + lane)

        with k.loop(queries) as query:
            k.in_pieces(self.op.y.shape[-1], k.native_width(), partial(vector, query))

    def _prefetch_next_head(self, head: Position, block: Index, row: Index) -> None:
        """Rows lie too far apart for the CPU to foresee. Each block of queries asks for another line of each."""
        for tensor in self.op.operands[:3] if head and self.k.machine.l2_bytes and not self.op.grouped else ():
            if view := self.k.strided(tensor):
                line = view.memory.line
                column = block % divide_up(tensor.shape[-1], line) * line
                view.memory.prefetch(view.address((*head[:-1], head[-1] + 1, row, column)))

    def _invert_totals(self, count: int) -> None:
        with self.k.lanes(count) as lane:
            total = self.totals.load(lane)
            if self.op.drops_nan:
                inverse = self.k.select(total > 0, 1 / total, 0)
            else:
                # Only without keys is it zero, and then so is the result.
                inverse = self.k.select(total > 0, 1 / total, total) if isinstance(self.keys, Size) else 1 / total
            self.totals.store(lane, inverse)

    def _transpose_queries(self, head: Position, first: Index, count: int, padded: int) -> None:
        """Lanes past the last query repeat it."""
        k, lanes = self.k, self.k.native_width()

        def square(query: Index, start: Index, width: int) -> None:
            with k.lanes(width) as lane:
                rows = [first + k.clamp(query + row, 0, count - 1) for row in range(lanes)]
                loaded = [k.cast(k.read(self.op.query, (*head, row, start + lane)), F32) for row in rows]
            columns = transposed(k, [k.widened(vector * self.op.scales[0], lanes) for vector in loaded])
            with k.lanes(lanes) as lane:
                for offset, column in enumerate(columns[:width]):
                    self.queries.store((start + offset) * self.block + query + lane, column)

        with k.loop(padded // lanes) as vector:
            k.in_pieces(self.depth, lanes, partial(square, vector * lanes))

    def _find_peaks(self, head: Position, first: Index, count: int, padded: int, seen: _Span) -> None:
        """Apply the masks to the scores, and keep each query's largest."""
        k, op, lanes = self.k, self.op, self.k.native_width()
        starts = range(0, padded, lanes)
        queries = [first + k.clamp(Index(at), 0, count - 1) for at in range(padded if isinstance(count, Size) else 0)]

        def read(key: Index, start: int, mask: Value) -> Lanes:
            if queries:
                with k.lanes(1):
                    places = (broadcast_position((*head, at, key), mask.shape) for at in queries[start:][:lanes])
                    return k.gathered([k.read(mask, place) for place in places])
            with k.lanes(min(lanes, count - start)) as query:
                return k.widened(
                    k.read(mask, broadcast_position((*head, first + start + query, key), mask.shape)), lanes
                )

        def score_of(key: Index, start: int) -> Lanes:
            with k.lanes(lanes) as lane:
                address = key * self.block + start + lane
                loaded = self.scores.load(address)
                score = masked(k, op, loaded, partial(read, seen.first + key, start))
                if op.causal and not op.masked_band:
                    behind = k.from_index(lane + start, I32) + k.from_index(own_key - seen.first - key, I32)
                    is_seen = k.bitcast(behind, UI32) < min(op.window or _NO_WINDOW, _NO_WINDOW)
                    score = k.select(is_seen, score, -math.inf)
                if score is not loaded:
                    self.scores.store(address, score)
            return score

        def find_peaks(at: Position, peaks: Sequence[Lanes]) -> list[Lanes]:
            return [greater(k, score_of(at[0], start), peak) for start, peak in zip(starts, peaks, strict=True)]

        own_key = band(k, op, head, first)[1] - 1
        with k.lanes(lanes) as lane:
            peaks = k.fold([seen.keys], [k.widened(sink_of(k, op, head), lanes)] * len(starts), find_peaks)
            for start, peak in zip(starts, peaks, strict=True):
                self.peaks.store(lane + start, peak)

    def _power(self, score: Lanes, query: Index) -> Lanes:
        """Scaled so that the keys' powers sum to at most 1, or a weighted sum could overflow where the mean doesn't."""
        halvings = _MOST_HALVINGS if isinstance(self.keys, Size) else (self.keys - 1).bit_length()
        return approximations.exp(self.k, score - self.peaks.load(query), may_overflow=False, halvings=halvings)

    def _exponentiate(self, first_key: Index, keys: int, count: int, meanwhile: Callable[[Index], None]) -> None:
        """Turn some keys' scores into the numerators of the softmax, and add them to the denominators."""
        k = self.k
        with k.lanes(count) as lane:
            self.subtotals.store(lane, k.constant(0, F32))
            with k.loop(keys) as key:
                meanwhile(first_key + key)
                address = (first_key + key) * self.block + lane
                power = self._power(self.scores.load(address), lane)
                self.scores.store(address, as_weight(k, self.op, power))
                self.subtotals.store(lane, self.subtotals.load(lane) + power)
            self.totals.store(lane, self.totals.load(lane) + k.cast(self.subtotals.load(lane), self.sum_type))
