"""Orders independent ops so that the peak of live bytes is low."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ir.support.graphs import postorder

_BEAM_STEPS = 40_000
"""About how many partial orders the search may extend."""
_WIDEST_BEAM = 128
_MOST_CHOICES = 16
"""Of the tasks that are ready, the search tries only the earliest."""


class Task(NamedTuple):
    after: frozenset[int]
    """The tasks that must come first; all are earlier in the given order."""
    buffers: tuple[int, ...]
    overwrites: tuple[tuple[int, int], ...] = ()
    """Pairs of buffers: if this is the first's last use, the second takes its memory."""


class TaskBuffer(NamedTuple):
    size: int
    live_before: bool = False
    live_after: bool = False


class _Partial(NamedTuple):
    peak: int
    live: int
    done: int
    """A bit for each task."""
    ready: tuple[int, ...]
    trail: tuple[int, _Partial] | None


class Scheduler:
    """A buffer is live from the first task that uses it to the last."""

    def __init__(self, tasks: Sequence[Task], buffers: Sequence[TaskBuffer]) -> None:
        self._tasks, self._buffers = tasks, buffers
        self._needs = [sum(1 << earlier for earlier in task.after) for task in tasks]
        self._followers: list[list[int]] = [[] for _ in tasks]
        self._users = [0] * len(buffers)
        for index, task in enumerate(tasks):
            for earlier in task.after:
                self._followers[earlier].append(index)
            for buffer in task.buffers:
                self._users[buffer] |= 1 << index
        self._initial = sum(buffer.size for buffer in buffers if buffer.live_before)

    def peak(self, order: Sequence[int]) -> int:
        peak, live, done = 0, self._initial, 0
        for task in order:
            during, live = self._step(task, done, live)
            peak, done = max(peak, during), done | 1 << task
        return peak

    def best_order(self) -> list[int]:
        """The given order, unless one with a lower peak is found."""
        best = list(range(len(self._tasks)))
        if all(index - 1 in task.after for index, task in enumerate(self._tasks) if index):
            return best
        lowest = self.peak(best)
        order = list(self.depth_first())
        if (peak := self.peak(order)) < lowest:
            best, lowest = order, peak
        return self._beam_search(lowest) or best

    def _step(self, index: int, done: int, live: int) -> tuple[int, int]:
        """The bytes that are live during a task, and after it."""
        task, after = self._tasks[index], done | 1 << index
        born, dying, freed = [], [], 0
        for number in task.buffers:
            buffer, users = self._buffers[number], self._users[number]
            if not buffer.live_before and not users & done:
                born.append(number)
                live += buffer.size
            if not buffer.live_after and users & after == users:
                dying.append(number)
                freed += buffer.size
        shared = sum(self._buffers[old].size for old, new in task.overwrites if old in dying and new in born)
        return live - shared, live - freed

    def depth_first(self) -> Iterator[int]:
        """Each task just before the first that needs it."""
        ends = [index for index, followers in enumerate(self._followers) if not followers]
        return postorder(ends, lambda index: sorted(self._tasks[index].after))

    def _beam_search(self, limit: int) -> list[int] | None:
        """An order whose peak is under `limit`. Orders of one set of tasks merge, so a narrow graph is exact."""
        count = len(self._tasks)
        ready = tuple(index for index, task in enumerate(self._tasks) if not task.after)
        beam = [_Partial(0, self._initial, 0, ready, None)]
        for _ in range(count):
            extended: dict[int, tuple[int, int, int, _Partial]] = {}
            for partial in beam:
                for task in partial.ready[:_MOST_CHOICES]:
                    during, live = self._step(task, partial.done, partial.live)
                    peak, done = max(partial.peak, during), partial.done | 1 << task
                    if peak < limit and (done not in extended or peak < extended[done][0]):
                        extended[done] = peak, live, task, partial
            if not extended:
                return None
            choices = min(len(beam[0].ready), _MOST_CHOICES)
            width = max(1, min(_WIDEST_BEAM, _BEAM_STEPS // (count * choices)))
            kept = heapq.nsmallest(width, extended.values(), key=lambda entry: (entry[0] + entry[1], entry[1]))
            beam = [self._extend(*entry) for entry in kept]
        order, partial = [], beam[0]
        while partial.trail:
            task, partial = partial.trail
            order.append(task)
        return order[::-1]

    def _extend(self, peak: int, live: int, task: int, partial: _Partial) -> _Partial:
        done, at = partial.done | 1 << task, partial.ready.index(task)
        freed = [later for later in self._followers[task] if self._needs[later] & done == self._needs[later]]
        # What a task makes ready goes first, so that the choices that are tried include finishing its branch.
        return _Partial(peak, live, done, (*freed, *partial.ready[:at], *partial.ready[at + 1 :]), (task, partial))
