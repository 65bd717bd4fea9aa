"""The bytes of the host's pools that are live at each op of a block, before it has been bufferized."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ir.analysis.schedule import Scheduler, Task, TaskBuffer
from ir.core.facts import Trait
from ir.core.operation import Block, Op, Value
from ir.core.types import HOST, TensorType
from ir.dialects import carry, dev, mem, nn


class Demand(NamedTuple):
    """What an op needs while it runs."""

    scratch: int = 0
    overwrites: Value | None = None
    """The operand whose memory its result may take."""


class Footprint:
    """Views and the parts of a join count as the tensor that holds their bytes, their home."""

    def __init__(self, block: Block, size_of: Callable[[Value], int], demands: Mapping[Op, Demand]) -> None:
        self.ops = [op for op in block if Trait.CONSTANT not in op.traits and op is not block.terminator]
        self._demands, self._homes = demands, dict[Value, Value]()
        for op in self.ops:
            if isinstance(op, mem.Join):
                self._homes.update((home, op.whole) for home in map(self.home, op.parts) if home.producer in demands)
            elif isinstance(op, mem.View | mem.EnsureZeroOffset | dev.Wait):
                self._homes.update(zip(op.results, op.operands, strict=False))
        returned = {self.home(value) for value in block.terminator.operands}
        self.sizes = {
            value: size_of(value)
            for op in self.ops
            for value in op.results
            if _is_planned(value) and value not in self._homes and value not in returned
        }
        self._touched = {op: self._homes_touched_by(op) for op in self.ops}

    def home(self, value: Value) -> Value:
        while value in self._homes:
            value = self._homes[value]
        return value

    def _homes_touched_by(self, op: Op) -> list[Value]:
        values = (*_all_operands(op), *op.results)
        return [home for home in dict.fromkeys(map(self.home, values)) if home in self.sizes]

    def along(self, order: Sequence[Op]) -> Profile:
        firsts: dict[Value, int] = {}
        lasts: dict[Value, int] = {}
        for time, op in enumerate(order):
            for home in self._touched[op]:
                firsts.setdefault(home, time)
                lasts[home] = time
        born, dying = [0] * len(order), [0] * len(order)
        for home, first in firsts.items():
            born[first] += self.sizes[home]
            dying[lasts[home]] += self.sizes[home]
        before = list(itertools.accumulate((new - old for new, old in zip(born, dying, strict=True)), initial=0))
        during = []
        for time, op in enumerate(order):
            old, new = self._overwriting(op) or (None, None)
            shared = self.sizes[old] if old and new and lasts[old] == time == firsts[new] else 0
            during.append(before[time] + born[time] - shared + self._demands.get(op, Demand()).scratch)
        return Profile(order, before, born, during)

    def _overwriting(self, op: Op) -> tuple[Value, Value] | None:
        source = self._demands.get(op, Demand()).overwrites
        if source is None or (old := self.home(source)) not in self.sizes or op.results[0] not in self.sizes:
            return None
        return (old, op.results[0]) if self.sizes[old] == self.sizes[op.results[0]] else None

    def orders(self) -> list[list[Op]]:
        """The block's own, the one with the lowest peak, and one that finishes each branch before the next."""
        numbers = {op: number for number, op in enumerate(self.ops)}
        buffers = {home: number for number, home in enumerate(self.sizes)}
        tasks, barrier = [], -1
        for number, op in enumerate(self.ops):
            after = {numbers[value.producer] for value in _all_operands(op) if value.producer in numbers}
            after.update([barrier] * (barrier >= 0))
            if not isinstance(op, nn.Fused | mem.View | mem.Join):
                after, barrier = after | {*range(barrier + 1, number)}, number
            pairs = [(buffers[pair[0]], buffers[pair[1]])] if (pair := self._overwriting(op)) else []
            tasks.append(Task(frozenset(after), tuple(map(buffers.__getitem__, self._touched[op])), tuple(pairs)))
        scheduler = Scheduler(tasks, list(map(TaskBuffer, self.sizes.values())))
        found = dict.fromkeys(map(tuple, (range(len(tasks)), scheduler.best_order(), scheduler.depth_first())))
        return [[self.ops[number] for number in order] for order in found]


class Profile(NamedTuple):
    """Bytes, for each op in an order."""

    order: Sequence[Op]
    before: list[int]
    """Those that are live as it starts."""
    born: list[int]
    during: list[int]


def _all_operands(op: Op) -> Sequence[Value]:
    return op.operands if isinstance(op, nn.Fused) else [value for inner in op.walk() for value in inner.operands]


def _is_planned(value: Value) -> bool:
    type = value.type
    return (
        isinstance(type, TensorType)
        and type.is_sized
        and type.device == HOST
        and not isinstance(value.producer, carry.Read)
    )
