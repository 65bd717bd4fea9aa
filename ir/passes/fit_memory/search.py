"""Finds the cascades that bring the peak of live bytes under a limit for the least added work."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ir.core.operation import Op
from ir.passes.cascades.stages import Stage
from ir.passes.cascades.timetable import Timetable
from ir.passes.fit_memory import costs
from ir.passes.fit_memory.footprint import Footprint, Profile

HEIGHTS = (1, 2, 3, 4, 8, 16)
"""The most rows in a stripe. All the stages of a cascade have the same."""
_MOST_STAGES = 32


class Cut(NamedTuple):
    """A stage, with what it costs."""

    stage: Stage
    scratch: int
    overhead: float


class Span(NamedTuple):
    """Neighbouring ops that run as one: a cascade, or else a single op as it is."""

    first: int
    end: int
    peak: int
    added_work: float = 0
    cuts: Sequence[Cut] = ()


class Choice(NamedTuple):
    added_work: float
    peak: int
    order: Sequence[Op]
    cascades: Sequence[Span]


Cutter = Callable[[Op, int], Cut | None]
"""Cuts an op into stripes of at most so many rows, if it can be."""


class Search:
    def __init__(self, footprint: Footprint, cutter: Cutter) -> None:
        self._profiles = list(map(footprint.along, footprint.orders()))
        self.own_order = self._profiles[0].order
        self.whole_peak = max(self._profiles[0].during, default=0)
        self._spans = [_spans_by_end(profile, footprint, cutter) for profile in self._profiles]
        self.least_peak = min(map(_least_peak, self._spans))

    def cheapest(self, limit: int) -> Choice:
        """Of those with the least added work, the one with the lowest peak. No limit is below `least_peak`."""
        limit, choices = max(limit, self.least_peak), []
        for profile, spans_by_end in zip(self._profiles, self._spans, strict=True):
            best: list[tuple[float, int, Span | None]] = [(0, 0, None)]
            for spans in spans_by_end:
                options = (
                    (best[span.first][0] + span.added_work, max(best[span.first][1], span.peak), span)
                    for span in spans
                    if span.peak <= limit
                )
                best.append(min(options, key=lambda option: option[:2], default=(math.inf, 0, None)))
            chosen, end = [], len(spans_by_end)
            while span := best[end][2]:
                chosen.append(span)
                end = span.first
            choices.append(Choice(*best[-1][:2], profile.order, [span for span in reversed(chosen) if span.cuts]))
        return min(choices, key=lambda choice: choice[:2])

    def ladder(self, limit: int) -> Iterator[Choice]:
        """From the cheapest under `limit`, each time the cheapest with a lower peak."""
        while True:
            yield (choice := self.cheapest(limit))
            if choice.peak <= self.least_peak:
                return
            limit = choice.peak - 1


def _least_peak(spans_by_end: Sequence[Sequence[Span]]) -> int:
    peaks = [0]
    for spans in spans_by_end:
        peaks.append(min(max(peaks[span.first], span.peak) for span in spans))
    return peaks[-1]


def _spans_by_end(profile: Profile, footprint: Footprint, cutter: Cutter) -> list[list[Span]]:
    found = [[Span(time, time + 1, size)] for time, size in enumerate(profile.during)]
    for rows in HEIGHTS:
        run: list[Cut] = []
        for time, cut in enumerate([*(cutter(op, rows) for op in profile.order), None]):
            if cut:
                run.append(cut)
            elif run:
                for span in _cascades_in(profile, footprint, time - len(run), run):
                    found[span.end - 1].append(span)
                run = []
    return found


def _cascades_in(profile: Profile, footprint: Footprint, start: int, cuts: Sequence[Cut]) -> Iterator[Span]:
    """Those that save memory. The timetable of the whole run tells what each buffer takes in any part of it."""
    stages = [cut.stage for cut in cuts]
    groups = {stage.group for stage in stages}
    results = (stage.result for stage in stages)
    kept = {value for value in results if value not in footprint.sizes or not groups.issuperset(value.users)}
    ending_at: list[list[int]] = [[] for _ in stages]
    buffers = Timetable(stages, kept).buffers
    for number, buffer in buffers.items():
        ending_at[max(buffer.readers)].append(number)
    for first in range(len(stages)):
        lasting, passing, work, whole_peak = profile.before[start + first], [], 0.0, 0
        for last in range(first, min(len(stages), first + _MOST_STAGES)):
            lasting, work = lasting + profile.born[start + last], work + cuts[last].overhead
            passing.append(cuts[last].scratch)
            for number in (number for number in ending_at[last] if number >= first):
                stage, buffer = stages[number], buffers[number]
                size = buffer.rows * stage.row_bytes
                lasting += size * buffer.lasts - footprint.sizes[stage.result]
                work += costs.copy_work(buffer.slid_rows * stage.row_bytes, stage.generator.machine)
                for time in range(number - first, len(passing)) if not buffer.lasts else ():
                    passing[time] += size
            whole_peak = max(whole_peak, profile.during[start + last])
            if (peak := lasting + max(passing)) < whole_peak:
                yield Span(start + first, start + last + 1, peak, work, cuts[first : last + 1])
