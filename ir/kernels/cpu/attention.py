"""Attention for one block of queries at a time, so that the matrix of scores never exists.

The block's scores are held transposed, with a query in each lane. The softmax then needs no sums across lanes, and
keys and values are read where they lie.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from ir.core.index import ZERO, Index, Position, broadcast_position, unflatten
from ir.core.kernel import Lanes
from ir.core.operation import Op, Value
from ir.core.types import F32
from ir.dialects import nn
from ir.kernels import approximations
from ir.kernels.cpu import costs
from ir.kernels.cpu.band import spread_pitch
from ir.kernels.cpu.body import linear_layout
from ir.kernels.cpu.gemm import Left, Right, Sink, Step, multiply
from ir.kernels.cpu.generator import Draft, Generator, Schedule
from ir.kernels.cpu.kernel import Kernel
from ir.kernels.cpu.memory import Strided
from ir.kernels.cpu.product import is_single_precision
from ir.target.host import Machine


def transposed(k: Kernel, vectors: Sequence[Lanes]) -> list[Lanes]:
    """Transpose a square of vectors by interleaving its halves, once for each bit of their number."""
    count = len(vectors)
    low = [pick for lane in range(count // 2) for pick in (lane, lane + count)]
    halves = (low, [pick + count // 2 for pick in low])
    rows = list(vectors)
    for _ in range(count.bit_length() - 1):
        rows = [k.shuffle(rows[at], rows[at + count // 2], picks) for at in range(count // 2) for picks in halves]
    return rows


class Attention(Generator):
    name = "attention"
    anchors = (nn.Attention,)

    def accepts(self, op: Op, machine: Machine) -> bool:
        return is_single_precision(op)

    def takes_prologue(self, op: Op, operand: int) -> bool:
        return operand == 0

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> Schedule:
        (op,) = anchors
        (queries, depth), (keys, columns) = op.operands[0].shape[-2:], op.operands[2].shape[-2:]
        lanes = costs.lanes_of(draft.machine)
        scores = costs.choose_tile(draft.machine, keys, queries, depth, 4 * spread_pitch(depth, lanes))
        output = costs.choose_tile(draft.machine, min(queries, scores.vectors * lanes), columns, keys, 4)
        return {"scores": [scores.rows, scores.vectors], "output": [output.rows, output.vectors]}

    def emit(self, k: Kernel, anchors: Sequence[Op], schedule: Schedule) -> None:
        (op,) = anchors
        assert isinstance(op, nn.Attention)
        _Emission(k, op, schedule).run()


class _Emission:
    def __init__(self, k: Kernel, op: nn.Attention, schedule: Schedule) -> None:
        self.k, self.op, self.schedule = k, op, schedule
        self.block = schedule["scores"][1] * k.native_width()
        self.keys, self.depth = op.key.shape[-2:]
        self.queries = k.scratch(self.depth * self.block)
        self.scores = k.scratch(self.keys * self.block)
        self.factors = k.scratch(self.block)

    def run(self) -> None:
        k, (*heads, length, _) = self.k, self.op.query.shape
        with k.tasks(math.prod(heads), costs.divide_up(length, self.block)) as (number, blocks):
            head = unflatten(number, heads)
            keys, values = self._in_place(self.op.key, head), self._in_place(self.op.value, head)
            with k.staging():
                keys, values = keys or self._copy(self.op.key, head), values or self._copy(self.op.value, head)
            with blocks() as block:
                k.piece(block, length, self.block, partial(self._block, head, keys, values))

    def _in_place(self, tensor: Value, head: Position) -> Strided | None:
        """One head's keys or values where they lie, if their rows are close together or are read only once."""
        k, columns = self.k, tensor.shape[-1]
        layout = linear_layout(tensor)
        is_reused = self.op.query.shape[-2] > self.block
        if (
            layout is not None
            and layout[2][-1] == 1
            and (layout[2][-2] == columns or not is_reused)
            and tensor.element == F32
        ):
            view = k.strided(tensor)
            assert view is not None
            return Strided(view.memory, view.address((*head, ZERO, ZERO)), view.strides[-2:])
        return None

    def _copy(self, tensor: Value, head: Position) -> Strided:
        k, (rows, columns) = self.k, tensor.shape[-2:]
        pitch = spread_pitch(columns, k.native_width())
        copy = Strided(k.scratch(rows * pitch), ZERO, (pitch, 1))

        def store(row: Index, start: Index, width: int) -> None:
            with k.lanes(width) as lane:
                copy.store((row, start + lane), k.read(tensor, (*head, row, start + lane)))

        with k.loop(rows) as row:
            k.in_pieces(columns, k.native_width(), partial(store, row))
        return copy

    def _block(self, head: Position, keys: Strided, values: Strided, first: Index, count: int) -> None:
        k, lanes = self.k, self.k.native_width()
        padded = count + -count % lanes
        self._transpose_queries(head, first, count, padded)

        def keep_score(key: Index, query: Index, score: Lanes) -> None:
            self.scores.store(key * self.block + query, score)

        left = Left(keys.memory, lambda key: keys.address((key, ZERO)), self.keys)
        steps = [Step(self.depth, 1, self.block)]
        multiply(k, left, Right(self.queries, ZERO, padded), steps, self.schedule["scores"][0], Sink(keep_score))
        self._exponentiate(head, first, count)

        def output(start: Index, columns: int) -> None:
            def store(query: Index, column: Index, sums: Lanes) -> None:
                k.finish(self.op.y, (*head, first + query, start + column), sums * self.factors.load(query))

            right = Right(values.memory, values.address((ZERO, start)), columns, padded=False)
            steps = [Step(self.keys, self.block, values.strides[0])]
            multiply(
                k, Left(self.scores, lambda query: query, count), right, steps, self.schedule["output"][0], Sink(store)
            )

        k.in_pieces(self.op.y.shape[-1], self.schedule["output"][1] * lanes, output)

    def _transpose_queries(self, head: Position, first: Index, count: int, padded: int) -> None:
        """Lanes past the last query repeat it."""
        k, lanes = self.k, self.k.native_width()

        def square(query: Index, start: Index, width: int) -> None:
            with k.lanes(width) as lane:
                rows = [first + k.clamp(query + row, 0, count - 1) for row in range(lanes)]
                loaded = [k.cast(k.read(self.op.query, (*head, row, start + lane)), F32) for row in rows]
            columns = transposed(k, [k.widened(vector * self.op.scale, lanes) for vector in loaded])
            with k.lanes(lanes) as lane:
                for offset, column in enumerate(columns[:width]):
                    self.queries.store((start + offset) * self.block + query + lane, column)

        with k.loop(padded // lanes) as vector:
            k.in_pieces(self.depth, lanes, partial(square, vector * lanes))

    def _exponentiate(self, head: Position, first: Index, count: int) -> None:
        """Turn the scores into the numerators of the softmax, and keep the reciprocals of the denominators."""
        k, lanes, mask = self.k, self.k.native_width(), self.op.mask
        starts = range(0, count, lanes)

        def masked(key: Index, start: int) -> Lanes:
            with k.lanes(lanes) as lane:
                address = key * self.block + start + lane
                score = self.scores.load(address)
                if mask:
                    with k.lanes(min(lanes, count - start)) as query:
                        term = k.read(mask, broadcast_position((*head, first + start + query, key), mask.shape))
                    score += k.widened(k.cast(term, F32), lanes)
                    self.scores.store(address, score)
            return score

        def find_peaks(at: Position, peaks: Sequence[Lanes]) -> list[Lanes]:
            # A NaN may be dropped here: the exponentials spread it anyway.
            scores = [masked(at[0], start) for start in starts]
            return [k.select(score > peak, score, peak) for score, peak in zip(scores, peaks, strict=True)]

        with k.lanes(lanes) as lane:
            peaks = k.fold([self.keys], [k.constant(-math.inf, F32)] * len(starts), find_peaks)

            def power(key: Index, start: int, peak: Lanes) -> Lanes:
                address = key * self.block + start + lane
                value = approximations.exp(k, self.scores.load(address) - peak, may_overflow=False)
                self.scores.store(address, value)
                return value

            def add_powers(at: Position, sums: Sequence[Lanes]) -> list[Lanes]:
                return [
                    total + power(at[0], start, peak) for total, start, peak in zip(sums, starts, peaks, strict=True)
                ]

            sums = k.fold([self.keys], [k.constant(0, F32)] * len(starts), add_powers)
            for start, total in zip(starts, sums, strict=True):
                self.factors.store(lane + start, 1 / total)
