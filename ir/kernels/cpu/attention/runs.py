"""Attention for a few queries, such as a decoder's next token, where the time goes to reading keys and values.

A task weighs one run of keys for all the heads of a group, reading them once and where they lie. It leaves the run's
greatest score, its denominator and its weighted sum. A second launch combines those, so threads can share one head.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from ir.core.index import ZERO, Index, Position, broadcast_position, flatten, unflatten
from ir.core.kernel import Lanes
from ir.core.operation import Value
from ir.core.sizes import maximum, minimum, possibly
from ir.core.types import F32, I64
from ir.dialects import nn
from ir.kernels import approximations
from ir.kernels.builder.memory import Memory
from ir.kernels.cpu.attention.scores import as_weight, greater, masked, sink_of, span
from ir.kernels.cpu.kernel import HostKernel
from ir.support.rounding import balanced_piece, divide_up, round_up
from ir.target.host import Cpu

_HALVINGS = 7
_LONGEST_RUN = 1 << _HALVINGS
"""Weights are scaled down by this, so that a sum overflows only where the mean does."""
_MOST_HEADS = 4
"""That are weighed together. The rest of a group finds the run in the cache."""
_KEYS_AHEAD = 16
_LOWEST = -3.4028234663852886e38
"""The peak of a run whose keys are all hidden. With -inf, its weights would be NaN instead of zeros."""


class Runs:
    """The layout of the partial sums, and the code of the two launches."""

    def __init__(self, op: nn.Attention, few: int, machine: Cpu) -> None:
        self.op, self.few, lanes = op, few, machine.lanes(F32)
        keys, self.columns = op.value.shape[-2:]
        keys = minimum(keys, op.window) if op.window and not op.masked_band else keys
        self.count = maximum(1, divide_up(keys, _LONGEST_RUN))
        self.length = round_up(divide_up(keys, self.count), lanes)
        # A run's peak and denominator follow its sums.
        self._shape = (*op.query.shape[:-2], minimum(op.query.shape[-2], few), self.count)
        self._pitch = round_up(self.columns + 2, lanes)
        self.partials = math.prod(self._shape) * self._pitch

    def address(self, query: Position, run: Index) -> Index:
        return flatten((*query, run), self._shape) * self._pitch

    def weigh(self, k: HostKernel, partials: Memory) -> None:
        op, length = self.op, self.op.query.shape[-2]
        grid = (*op.key.shape[:-2], self.count)
        with k.tasks(math.prod(grid)) as (number, _):
            *head, run = unflatten(number, grid)
            # There are none to do here if there are many.
            with k.loop(minimum(length, maximum(0, self.few * (self.few + 1 - length)))) as query:
                leader = (*head[:-1], head[-1] * op.group) if op.grouped else tuple(head)
                first, end = span(k, op, leader, op.group, query, 1)
                first += run * self.length
                count = k.clamp(k.clamp(end - first, 0, self.length), 0, _LONGEST_RUN)
                weighing = _Weighing(k, op, tuple(head), first, count)

                def weigh_heads(member: Index, together: int) -> None:
                    queries = [(*head, query)]
                    if op.grouped:
                        queries = [(*head[:-1], leader[-1] + member + n, query) for n in range(together)]
                    weighing.emit(queries, partials, [self.address(each, run) for each in queries])

                k.in_pieces(op.group, balanced_piece(op.group, _MOST_HEADS), weigh_heads)

    def combine(self, k: HostKernel, partials: Memory, head: Position) -> None:
        op, shares = self.op, k.scratch(self.count)
        with k.loop(op.query.shape[-2]) as query:

            def of_run(run: Index, column: Index | int) -> Lanes:
                return partials.load(self.address((*head, query), run) + column)

            def denominator(at: Position) -> Lanes:
                share = approximations.exp(k, of_run(at[0], self.columns) - peak, may_overflow=False)
                shares.store(at[0], share)
                return share * of_run(at[0], self.columns + 1)

            def finish(start: Index, width: int) -> None:
                with k.lanes(width) as lane:
                    mean = k.reduce("add", F32, [self.count], lambda at: of_run(at[0], start + lane) * shares.load(*at))
                    k.finish(op.y, (*head, query, start + lane), mean)

            peak = k.reduce("max", F32, [self.count], lambda at: of_run(at[0], self.columns))
            if op.sinks:
                peak = greater(k, sink_of(k, op, head), peak)
            total = k.reduce("add", F32, [self.count], denominator)
            if op.sinks:
                total += approximations.exp(k, sink_of(k, op, head) - peak, may_overflow=False, halvings=_HALVINGS)
            with k.loop(self.count) as run:
                share = shares.load(run) / total
                if op.drops_nan:
                    share = k.select(total > 0, share, 0)
                elif possibly(op.key.shape[-2] < 1):
                    share = k.select(k.constant(op.key.shape[-2], I64) > 0, share, 0)
                shares.store(run, share)
            k.in_pieces(self.columns, math.gcd(self.columns, 4 * k.native_width()), finish)


class _Weighing:
    """The `count` keys from `first` on, of one `head` of keys."""

    def __init__(self, k: HostKernel, op: nn.Attention, head: Position, first: Index, count: Index) -> None:
        self.k, self.op, self.head, self.first, self.count = k, op, head, first, count

    def emit(self, queries: Sequence[Position], partials: Memory, addresses: Sequence[Index]) -> None:
        k, columns = self.k, self.op.value.shape[-1]
        scores = [k.scratch(_LONGEST_RUN + k.native_width()) for _ in queries]
        self._score(queries, scores)
        for own, address in zip(scores, addresses, strict=True):
            for offset, number in enumerate(self._exponentiate(own)):
                partials.store(address + columns + offset, number)
        width = math.gcd(columns, k.native_width())
        vectors = balanced_piece(columns // width, max(1, (k.machine.registers - 4) // len(queries)))

        def panel(start: Index, count: int) -> None:
            cells = [(row, start + offset) for offset in range(0, count, width) for row in range(len(queries))]

            def add_key(at: Position, sums: Sequence[Lanes]) -> list[Lanes]:
                self._prefetch(self.op.value, at[0], start, count)
                weights = [own.load(at[0]) for own in scores]
                values = (self._read(self.op.value, at[0], column + lane) for _, column in cells)
                return list(map(k.multiply_add, values, (weights[row] for row, _ in cells), sums))

            with k.lanes(width) as lane:
                sums = k.fold([self.count], [k.constant(0, F32)] * len(cells), add_key)
                for (row, column), total in zip(cells, sums, strict=True):
                    partials.store(addresses[row] + column + lane, total)

        k.in_pieces(columns, vectors * width, panel)

    def _read(self, tensor: Value, key: Index, column: Index) -> Lanes:
        return self.k.cast(self.k.read(tensor, (*self.head, self.first + key, column)), F32)

    def _prefetch(self, tensor: Value, key: Index, start: Index, count: int) -> None:
        if (view := self.k.strided(tensor)) and view.strides[-1] == 1:
            row = self.first + key + _KEYS_AHEAD
            for column in range(0, count, view.memory.line):
                view.memory.prefetch(view.address((*self.head, row, start + column)), level=1)

    def _score(self, queries: Sequence[Position], scores: Sequence[Memory]) -> None:
        k, op, depth = self.k, self.op, self.op.key.shape[-1]
        width = math.gcd(depth, k.native_width())
        starts = range(0, depth, width)
        with k.lanes(width) as lane:
            vectors = [
                [k.cast(k.read(op.query, (*query, lane + start)), F32) * op.scales[0] for start in starts]
                for query in queries
            ]

        def products(key: Index, count: int) -> list[Lanes]:
            """For each query, a vector whose lane `n` is part of the sum for key `n % count`."""
            if count > 1:
                halves = products(key, count // 2), products(key + count // 2, count // 2)
                return list(map(partial(_add_pairs, k, width, count // 2), *halves))
            self._prefetch(op.key, key, ZERO, depth)
            with k.lanes(width) as lane:
                parts = [self._read(op.key, key, lane + start) for start in starts]
            totals = [own[0] * parts[0] for own in vectors]
            for at in range(1, len(parts)):
                totals = [k.multiply_add(own[at], parts[at], total) for own, total in zip(vectors, totals, strict=True)]
            return totals

        def keep(key: Index, count: int) -> None:
            for query, own, product in zip(queries, scores, products(key, count), strict=True):
                product = product if count == width else k.across(Lanes.__add__, k.widened(product, width))
                with k.lanes(count) as lane:
                    at = (*query, self.first + key + lane)
                    score = masked(k, op, product, lambda mask: k.read(mask, broadcast_position(at, mask.shape)))  # noqa: B023
                    own.store(key + lane, score)

        whole = self.count // width
        with k.loop(whole) as number:
            keep(number * width, width)
        with k.loop(self.count, whole * width) as key:
            keep(key, 1)

    def _exponentiate(self, scores: Memory) -> tuple[Lanes, Lanes]:
        """Turn scores into weights. Gives their peak, and the weights' sum."""
        k, lanes = self.k, self.k.native_width()
        vectors = [(self.count + lanes - 1) // lanes]

        def add_weights(at: Position, total: Sequence[Lanes]) -> list[Lanes]:
            address = at[0] * lanes + lane
            power = approximations.exp(k, scores.load(address) - peak, may_overflow=False, halvings=_HALVINGS)
            scores.store(address, as_weight(k, self.op, power))
            return [total[0] + power]

        def find_peaks(at: Position, peaks: Sequence[Lanes]) -> list[Lanes]:
            return [greater(k, scores.load(at[0] * lanes + lane), peaks[0])]

        with k.lanes(lanes) as lane:
            scores.store(self.count + lane, k.constant(-math.inf, F32))
            peak = k.across(partial(greater, k), k.fold(vectors, [k.constant(_LOWEST, F32)], find_peaks)[0])
            return peak, k.across(Lanes.__add__, k.fold(vectors, [k.constant(0, F32)], add_weights)[0])


def _add_pairs(k: HostKernel, width: int, distance: int, a: Lanes, b: Lanes) -> Lanes:
    """Add the lanes that are `distance` apart. The sums of `a` take the first place of each pair, `b`'s the other."""
    a, b, lanes = k.widened(a, width), k.widened(b, width), range(width)
    kept = k.shuffle(a, b, [lane + width if lane & distance else lane for lane in lanes])
    return kept + k.shuffle(a, b, [lane + width - distance if lane & distance else lane + distance for lane in lanes])
