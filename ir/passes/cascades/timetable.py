"""The turns that a cascade's stages take, and the rows that each result must hold meanwhile."""

from __future__ import annotations

import itertools
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ir.core.operation import Value
from ir.passes.cascades.stages import Stage


class Turn(NamedTuple):
    stage: int
    stripe: int
    step: int
    """In a step, each stage has at most one turn, and they come in their order."""
    oldest: int
    """The first row of the stage's result that is still to be read or written."""


@dataclass
class RollingBuffer:
    """When a stripe has no room at its end, the rows that are still needed slide to its start."""

    rows: int
    readers: list[int]
    origins: dict[int, int] = field(default_factory=dict)
    """The first row that it holds, from each step on in which it is written."""
    slid_rows: int = 0
    lasts: bool = False
    """Whether it holds rows from one step to the next."""


class _Reading(NamedTuple):
    reader: int
    source: int
    spans: list[tuple[int, int]]
    oldest: list[int]
    """The first row that a stripe or any later one reads."""


class Timetable:
    """A stage takes a turn only when a later one can't go on without it, so buffers hold no more than they must."""

    def __init__(self, stages: Sequence[Stage], kept: Container[Value]) -> None:
        """The results that are `kept` are needed whole afterwards."""
        self.stages = stages
        self.turns: list[Turn] = []
        self._done = [0] * len(stages)
        self._by_reader: list[list[_Reading]] = [[] for _ in stages]
        self._by_source: list[list[_Reading]] = [[] for _ in stages]
        self._read_at: list[list[tuple[int, int]]] = [[] for _ in stages]
        """For each result: the step of each reading, and the first row that it reads."""
        self._link()
        ends = [number for number, readings in enumerate(self._by_source) if not readings]
        self._finish(ends)
        self._finish([number for number, stage in enumerate(stages) if stage.result in kept])
        self.steps = self.turns[-1].step + 1
        self.buffers = {
            number: self._buffer(number)
            for number, stage in enumerate(stages)
            if stage.result not in kept and number not in ends
        }

    def _link(self) -> None:
        numbers = {stage.result: number for number, stage in enumerate(self.stages)}
        for reader, stage in enumerate(self.stages):
            for position, operand in enumerate(stage.group.operands):
                if (source := numbers.get(operand)) is not None:
                    spans, beyond = stage.reads(position, self.stages[source]), self.stages[source].all_rows
                    oldest = list(itertools.accumulate((first for first, _ in reversed(spans)), min, initial=beyond))
                    reading = _Reading(reader, source, spans, oldest[::-1])
                    self._by_reader[reader].append(reading)
                    self._by_source[source].append(reading)

    def _finish(self, numbers: Sequence[int]) -> None:
        """Keep these stages abreast of each other."""
        while rest := [number for number in numbers if self._done[number] < len(self.stages[number].written)]:
            pending = [min(rest, key=lambda number: self._done[number] / len(self.stages[number].written))]
            while pending:
                if (source := self._awaited_by(pending[-1])) is None:
                    self._take_turn(pending.pop())
                else:
                    pending.append(source)

    def _awaited_by(self, number: int) -> int | None:
        for _, source, spans, _ in self._by_reader[number]:
            done = self._done[source]
            if not done or self.stages[source].written[done - 1][1] < spans[self._done[number]][1]:
                return source
        return None

    def _take_turn(self, number: int) -> None:
        stripe, last = self._done[number], self.turns[-1] if self.turns else None
        step = last.step + (number <= last.stage) if last else 0
        unread = (reading.oldest[self._done[reading.reader]] for reading in self._by_source[number])
        self.turns.append(Turn(number, stripe, step, min([self.stages[number].written[stripe][0], *unread])))
        for reading in self._by_reader[number]:
            self._read_at[reading.source].append((step, reading.spans[stripe][0]))
        self._done[number] += 1

    def _buffer(self, number: int) -> RollingBuffer:
        stage, turns = self.stages[number], [turn for turn in self.turns if turn.stage == number]
        rows = max(stage.written[turn.stripe][1] - turn.oldest for turn in turns) if stage.may_roll else stage.all_rows
        buffer, origin = RollingBuffer(rows, [reading.reader for reading in self._by_source[number]]), 0
        tops = {}
        for turn in turns:
            top, end = stage.written[turn.stripe]
            if end - origin > rows:
                origin, buffer.slid_rows = turn.oldest, buffer.slid_rows + top - turn.oldest
            buffer.origins[turn.step], tops[turn.step] = origin, top
        buffer.lasts = any(step not in tops or first < tops[step] for step, first in self._read_at[number])
        return buffer
