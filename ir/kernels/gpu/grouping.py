"""Decides which ops share a kernel.

A group has one *root*, which decides the schedule. Light ops that feed it are computed where they are read, and an
*epilogue* of light ops is applied to each of its elements before the one store.
"""

from __future__ import annotations

import heapq
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field

from ir.core.index import Index, Variable, flatten
from ir.core.kernel import Elementwise, Movement
from ir.core.operation import Op, Value
from ir.dialects import nn

MOST_BUFFERS = 48
"""That a kernel reads."""

MOST_PARAMETERS = MOST_BUFFERS + 3
"""With its result, partial sums and the status. They fit the 1,024 bytes of arguments that all OpenCL devices take."""

MOST_OPS = 48
"""In a group: ops that feed one another are built by recursion."""


@dataclass(eq=False)
class Group:
    root: Op
    epilogue: list[Op] = field(default_factory=list)
    inlined: set[Op] = field(default_factory=set)

    @property
    def result(self) -> Value:
        return (self.epilogue[-1] if self.epilogue else self.root).result

    @property
    def ops(self) -> list[Op]:
        return [*self.inlined, self.root, *self.epilogue]

    def has_room_for(self, op: Op) -> bool:
        ops = [op, *self.ops]
        read = {operand for member in ops for operand in member.operands if operand.producer not in ops}
        return len(ops) <= MOST_OPS and len(read) <= MOST_BUFFERS


def group_ops(ops: Sequence[Op], outputs: Collection[Value]) -> list[Group]:
    """The groups for `ops`, in an order in which they can run. Ops that no output needs are in none."""
    order = {op: number for number, op in enumerate(ops)}
    groups: dict[Op, Group] = {}
    for op in ops:
        if not _is_light(op):
            group = _with_epilogue(op, order, outputs, groups)
            groups.update(dict.fromkeys(group.ops, group))

    # A reading is a group and the chain of ops that moved the position, or None where elements are read many times.
    readings: dict[Value, set[tuple[Group, Hashable]]] = {}
    needed: list[Group] = []
    for op in reversed(ops):
        wanted = readings.get(op.result, set())
        if op not in groups and op.result not in outputs and _can_inline(op, wanted):
            for reader, path in wanted:
                reader.inlined.add(op)
                _note_readings(op, reader, path, readings)
            continue
        group = groups.get(op) or Group(op)
        if group.result is op.result and (wanted or op.result in outputs):
            needed.append(group)
            _note_readings(group.root, group, (), readings)
            stage: Op = group.root
            for member in group.epilogue:
                stage = member if isinstance(member, Movement) else stage
                _note_readings(member, group, ("after", stage), readings)
    return needed[::-1]


def _is_light(op: Op) -> bool:
    return isinstance(op, Elementwise | Movement | nn.Concat | nn.Pad | nn.Gather)


def _can_inline(op: Op, readings: set[tuple[Group, Hashable]]) -> bool:
    """Moving costs nothing; anything else must not be computed twice."""
    if not isinstance(op, Movement) and (len(readings) > 1 or any(path is None for _, path in readings)):
        return False
    return all(group.has_room_for(op) for group, _ in readings)


def _note_readings(op: Op, group: Group, path: Hashable, readings: dict[Value, set[tuple[Group, Hashable]]]) -> None:
    for number, operand in enumerate(op.operands):
        if path is None or not _reads_once(op, operand):
            reading = None
        else:
            reading = path if isinstance(op, Elementwise) else (path, op, number)
        readings.setdefault(operand, set()).add((group, reading))


def _reads_once(op: Op, operand: Value) -> bool:
    if isinstance(op, Elementwise | Movement):
        return operand.shaped.count >= op.result.shaped.count
    if isinstance(op, nn.Reduce | nn.Softmax | nn.LayerNorm):
        return operand.shape == op.operands[0].shape
    return isinstance(op, nn.Concat | nn.Pad)


def _with_epilogue(root: Op, order: dict[Op, int], outputs: Collection[Value], taken: Collection[Op]) -> Group:
    """Follow the root's users in order, and keep the longest run of them from which only the last value escapes."""
    group, kept = Group(root), 0
    waiting: list[tuple[int, Op]] = []
    while group.result not in outputs:
        for user in group.result.users:
            if (order[user], user) not in waiting:
                heapq.heappush(waiting, (order[user], user))
        if not waiting:
            break
        _, op = heapq.heappop(waiting)
        follows = isinstance(op, Elementwise) and op.result.shape == group.result.shape
        moves = isinstance(op, Movement) and not waiting and _stores_well(op, op.result in outputs)
        if op in taken or not (follows or moves) or not group.has_room_for(op):
            break
        group.epilogue.append(op)
        if not waiting:
            kept = len(group.epilogue)
    del group.epilogue[kept:]
    return group


def _stores_well(op: Movement, is_output: bool) -> bool:
    """Whether each element has one place to go, and neighbours stay neighbours or a kernel is saved."""
    shape = op.operands[0].shape
    variables = [Variable(0, size - 1) for size in shape]
    place = op.destination(tuple(map(Index.of, variables)))
    if place is None:
        return False
    moving = [variable for variable in variables if variable.high]
    return is_output or not moving or flatten(place, op.result.shape).stride(moving[-1]) == 1
