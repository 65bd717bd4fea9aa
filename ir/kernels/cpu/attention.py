"""Attention for one block of queries at a time, so that the matrix of scores never exists.

The block's scores are held transposed, with a query in each lane. The softmax then needs no sums across lanes, and
keys and values are read where they lie.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ir.core.index import ZERO, Index, Position, broadcast_position, unflatten
from ir.core.kernel import LONGEST_SUM, Lanes
from ir.core.operation import Op, Value
from ir.core.sizes import Size, certainly, minimum, names_in, possibly
from ir.core.types import F32, F64
from ir.dialects import nn
from ir.kernels import approximations
from ir.kernels.builder.memory import Strided
from ir.kernels.contraction.geometry import Pair
from ir.kernels.contraction.layer import choose_microkernel, is_plain
from ir.kernels.contraction.patch import spread_pitch
from ir.kernels.contraction.tile import Left, Right, Sink, Step, TiledProduct
from ir.kernels.cpu import costs
from ir.kernels.cpu.generator import HostGenerator
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.fusion.body import linear_layout
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.generator import Schedule
from ir.kernels.microkernels import Microkernel
from ir.support.rounding import balanced_piece, divide_up, round_up
from ir.target.host import Cpu

_MOST_RUNS = 64
"""Of keys, whose sums are gathered in `f32`. More are gathered in `f64`."""

_Take = Callable[[Index, Index, Lanes], None]
_LEAST_TYPICAL = 96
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


def _microkernel(machine: Cpu, columns: int) -> Microkernel:
    found = choose_microkernel(machine, F32, F32, columns, is_plain)
    assert found is not None
    return found


class Attention(HostGenerator[AttentionSchedule]):
    name = "attention"
    schedule = AttentionSchedule
    anchors = (nn.Attention,)
    takes_named_sizes = True

    def accepts(self, op: Op) -> bool:
        assert isinstance(op, nn.Attention)
        if any(getattr(op, field) for field in op.opt_in_fields[1:]):
            return False
        is_open = names_in(op.operands[0].shape[-1], op.result.shape[-1])
        return not is_open and op.result.element != F64 and all(value.shaped.count != 0 for value in op.operands)

    def takes_prologue(self, op: Op, operand: int) -> bool:
        return operand == 0

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> AttentionSchedule:
        (op,) = anchors
        (queries, depth), (keys, columns) = op.operands[0].shape[-2:], op.operands[2].shape[-2:]
        is_open = isinstance(keys, Size)
        queries, keys = (max(_LEAST_TYPICAL, self.typical(n)) if isinstance(n, Size) else n for n in (queries, keys))
        machine, pitch = self.machine, F32.byte_size * spread_pitch(depth, self.machine, F32)
        scores = costs.choose_tile(_microkernel(machine, queries), keys, depth, pitch)
        block = scores.vectors * machine.lanes(F32)
        output = costs.choose_tile(_microkernel(machine, columns), min(queries, block), keys, F32.byte_size)
        # The values and scores of this many keys fit in the first cache.
        fitting = max(32, 3 * machine.l1_bytes // 4 // (F32.byte_size * (columns + block)))
        together = min(fitting, LONGEST_SUM) if is_open else balanced_piece(keys, min(fitting, LONGEST_SUM))
        return AttentionSchedule((scores.rows, scores.vectors), (output.rows, output.vectors), together)

    def emit(self, k: HostKernel, anchors: Sequence[Op], schedule: AttentionSchedule) -> None:
        (op,) = anchors
        assert isinstance(op, nn.Attention)
        _Emission(k, op, schedule).run()


class _Emission:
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

    def run(self) -> None:
        k, (*heads, length, _) = self.k, self.op.query.shape
        with k.tasks(math.prod(heads), divide_up(length, self.block)) as (number, blocks):
            head = unflatten(number, heads)
            keys, values = self._in_place(self.op.key, head), self._in_place(self.op.value, head)
            with k.staging():
                keys, values = keys or self._copy(self.op.key, head), values or self._copy(self.op.value, head)
            with blocks() as block:
                run, first = partial(self._block, head, keys, values), block * self.block
                if isinstance(length, Size):
                    run(first, k.size_of(k.clamp(length - first, 0, self.block)))
                else:
                    k.piece(block, length, self.block, run)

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

        def keep_score(key: Index, query: Index, score: Lanes) -> None:
            self.scores.store(key * self.block + query, score)

        left = Left(keys.memory, lambda key: keys.address((key, ZERO)), self.keys)
        steps = [Step(self.depth, 1, self.block)]
        right, microkernel = Right(self.queries, ZERO, padded), _microkernel(k.machine, self.op.query.shape[-2])
        TiledProduct(k, microkernel, left, right, steps, self.schedule.scores[0], Sink(keep_score)).emit()
        self._find_peaks(head, first, count, padded)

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
            self.totals.store(lane, zero)
        if (sums := self.sums) is None:
            weigh(finish, ZERO, self.keys)
            return

        def keep(query: Index, column: Index, part: Lanes) -> None:
            sums.store((query, column), sums.load((query, column)) + k.cast(part, self.sum_type))

        self._each_result(count, lambda query, column: sums.store((query, column), zero))
        if isinstance(self.keys, Size):
            runs = divide_up(self.keys, self.schedule.keys)
            length = divide_up(self.keys, runs)
            with k.loop(runs) as run:
                keys_left = k.clamp(self.keys - run * length, 0, length)
                weigh(keep, run * length, minimum(k.size_of(keys_left), self.schedule.keys))
        else:
            k.in_pieces(self.keys, self.schedule.keys, partial(weigh, keep))
        self._invert_totals(padded)
        self._each_result(count, lambda query, column: finish(query, column, sums.load((query, column))))

    def _weigh_values(self, values: Strided, first_key: Index, keys: int, queries: int, take: _Take) -> None:
        k, (rows, vectors) = self.k, self.schedule.output
        left = Left(self.scores, lambda query: first_key * self.block + query, queries)
        microkernel = _microkernel(k.machine, self.op.y.shape[-1])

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
        for tensor in self.op.operands[:3] if head and self.k.machine.l2_bytes else ():
            if view := self.k.strided(tensor):
                line = view.memory.line
                column = block % divide_up(tensor.shape[-1], line) * line
                view.memory.prefetch(view.address((*head[:-1], head[-1] + 1, row, column)))

    def _invert_totals(self, count: int) -> None:
        with self.k.lanes(count) as lane:
            total = self.totals.load(lane)
            # Only without keys is it zero, and then so is the result.
            self.totals.store(
                lane, self.k.select(total > 0, 1 / total, total) if isinstance(self.keys, Size) else 1 / total
            )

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

    def _find_peaks(self, head: Position, first: Index, count: int, padded: int) -> None:
        """Apply the masks to the scores, and keep each query's largest."""
        k, lanes, factor = self.k, self.k.native_width(), self.op.scales[1]
        starts = range(0, padded, lanes)
        queries = [first + k.clamp(Index(at), 0, count - 1) for at in range(padded if isinstance(count, Size) else 0)]

        def read(mask: Value, key: Index, start: int) -> Lanes:
            if queries:
                with k.lanes(1):
                    places = (broadcast_position((*head, at, key), mask.shape) for at in queries[start:][:lanes])
                    return k.gathered([k.read(mask, place) for place in places])
            with k.lanes(min(lanes, count - start)) as query:
                return k.widened(
                    k.read(mask, broadcast_position((*head, first + start + query, key), mask.shape)), lanes
                )

        def masked(key: Index, start: int) -> Lanes:
            with k.lanes(lanes) as lane:
                address = key * self.block + start + lane
                score = loaded = self.scores.load(address)
                if factor != 1:
                    score *= factor
                if self.op.visible:
                    score = k.select(read(self.op.visible, key, start), score, 0)
                if self.op.mask:
                    score += k.cast(read(self.op.mask, key, start), F32)
                if score is not loaded:
                    self.scores.store(address, score)
            return score

        def find_peaks(at: Position, peaks: Sequence[Lanes]) -> list[Lanes]:
            # A NaN may be dropped here: the exponentials spread it anyway.
            scores = [masked(at[0], start) for start in starts]
            return [k.select(score > peak, score, peak) for score, peak in zip(scores, peaks, strict=True)]

        with k.lanes(lanes) as lane:
            peaks = k.fold([self.keys], [k.constant(-math.inf, F32)] * len(starts), find_peaks)
            for start, peak in zip(starts, peaks, strict=True):
                self.peaks.store(lane + start, peak)

    def _exponentiate(self, first_key: Index, keys: int, count: int, meanwhile: Callable[[Index], None]) -> None:
        """Turn some keys' scores into the numerators of the softmax, and add them to the denominators.

        Both are scaled so that a denominator is at most 1, or a weighted sum could overflow where the mean does not.
        """
        k, halvings = self.k, _MOST_HALVINGS if isinstance(self.keys, Size) else (self.keys - 1).bit_length()
        with k.lanes(count) as lane:
            self.subtotals.store(lane, k.constant(0, F32))
            with k.loop(keys) as key:
                meanwhile(first_key + key)
                address = (first_key + key) * self.block + lane
                shifted = self.scores.load(address) - self.peaks.load(lane)
                power = approximations.exp(k, shifted, may_overflow=False, halvings=halvings)
                self.scores.store(address, power)
                self.subtotals.store(lane, self.subtotals.load(lane) + power)
            self.totals.store(lane, self.totals.load(lane) + k.cast(self.subtotals.load(lane), self.sum_type))
