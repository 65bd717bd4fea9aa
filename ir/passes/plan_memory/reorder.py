"""Reorders runs of kernel launches where that lowers the peak."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from ir.analysis.aliases import Aliases, unawaited_operands
from ir.analysis.lifetimes import Timeline, overwritable
from ir.analysis.schedule import Scheduler, Task, TaskBuffer
from ir.core.facts import Access, Trait
from ir.core.operation import Block, Op, Value
from ir.core.sizes import names_in, possibly
from ir.dialects import func, mem, memref
from ir.rewrite.passes import count
from ir.support.graphs import reachable

_MOST_NAMES = 8
"""In an offset that is worth comparing with all the others."""
_ANYWHERE = "memory from elsewhere"
"""Stands for all memory that is not known to be distinct."""


class _Touch(NamedTuple):
    task: int
    span: tuple[int, int] | None = None
    """From which byte to which, if not all."""


def reorder(function: func.Func, aliases: Aliases, buffers: Sequence[Value], size_of: Callable[[Value], int]) -> None:
    """Only producers and copies move. Any other op with an effect, a wait or a region keeps its place among them."""
    blocks = [block for op in (function, *aliases.ops) for region in op.regions for block in region.blocks]
    runs = [run for block in blocks for run in _runs(block) if sum(map(_is_task, run)) > 2]
    if not runs:
        return
    timeline = Timeline(function, aliases, buffers)
    times = {op: time for time, op in enumerate(timeline.moments)}
    moved = []
    for run in runs:
        ops = list(filter(_is_task, run))
        order = _scheduler(ops, aliases, timeline, times[run[0]], times[run[-1]], size_of).best_order()
        if order != sorted(order):
            _arrange(run, [ops[index] for index in order])
            moved.append(run)
    if moved:
        before, after = timeline.peaks(size_of), Timeline(function, aliases, buffers).peaks(size_of)
        if after != before and all(after[device] <= before[device] for device in before):
            count("reordered runs", len(moved))
        else:
            # The model's own order is the likelier to keep data in cache.
            for run in moved:
                _arrange(run, run)


def _is_task(op: Op) -> bool:
    if isinstance(op, mem.EnsureZeroOffset):
        return op.spare is not None
    return isinstance(op, memref.Copy) or (isinstance(op, mem.Producer) and not unawaited_operands(op))


def _runs(block: Block) -> Iterator[list[Op]]:
    run: list[Op] = []
    for op in block:
        is_free = Trait.PURE in op.traits or Trait.ALLOCATES in op.traits or isinstance(op, mem.EnsureZeroOffset)
        if (is_free or _is_task(op)) and not op.regions and op.next is not None:
            run.append(op)
        elif run:
            yield run
            run = []


def _scheduler(
    ops: list[Op], aliases: Aliases, timeline: Timeline, first: int, last: int, size_of: Callable[[Value], int]
) -> Scheduler:
    numbers: dict[Value, int] = {}
    indices = {op: index for index, op in enumerate(ops)}
    reads: defaultdict[Hashable, list[_Touch]] = defaultdict(list)
    writes: defaultdict[Hashable, list[_Touch]] = defaultdict(list)
    tasks = []
    for index, op in enumerate(ops):
        after = {indices[source] for source in _sources(op) if source in indices}
        used: dict[int, None] = {}
        for value, access in aliases.effects[op]:
            for root in aliases.roots(value):
                lifetime = timeline.lifetimes.get(root)
                if lifetime is not None:
                    used[numbers.setdefault(root, len(numbers))] = None
                is_distinct = not lifetime.is_kept if lifetime else _is_distinct(root)
                key, touch = (root, _touch(index, value, root)) if is_distinct else (_ANYWHERE, _touch(index, value))
                conflicts = (*writes[key], *reads[key]) if Access.WRITE in access else writes[key]
                after.update(other.task for other in conflicts if _may_meet(touch, other))
                if Access.WRITE not in access:
                    reads[key].append(touch)
                elif touch.span is None:
                    reads[key], writes[key] = [], [touch]
                else:
                    writes[key].append(touch)
        pairs = overwritable(op, aliases) if isinstance(op, mem.Producer) else []
        overwrites = tuple((numbers[old], numbers[new]) for old, new in pairs if old in numbers and new in numbers)
        tasks.append(Task(frozenset(after - {index}), tuple(used), overwrites))
    lifetimes = [timeline.lifetimes[root] for root in numbers]
    return Scheduler(
        tasks,
        [
            TaskBuffer(size_of(life.buffer), life.is_kept or life.first < first, life.is_kept or life.last > last)
            for life in lifetimes
        ],
    )


def _is_distinct(root: Value) -> bool:
    """Whether no write through another root can change `root`."""
    op = root.producer
    if isinstance(op, memref.GetGlobal):
        return op.definition.constant
    return op is None and mem.starts_buffer(root)


def _touch(task: int, value: Value, root: Value | None = None) -> _Touch:
    origin = mem.origin_of(value)
    if origin.root is not root or origin.shifts or value is root or not value.shaped.is_sized:
        return _Touch(task)
    if len(names_in(origin.offset)) > _MOST_NAMES:
        return _Touch(task)
    return _Touch(task, (origin.offset, origin.offset + value.shaped.byte_size))


def _may_meet(a: _Touch, b: _Touch) -> bool:
    return a.span is None or b.span is None or (possibly(a.span[0] < b.span[1]) and possibly(b.span[0] < a.span[1]))


def _sources(op: Op) -> list[Op]:
    """The ops of its block that `op` takes values from, through all but tasks."""

    def producers(user: Op) -> list[Op]:
        return [source for operand in user.operands if (source := operand.producer) and source.parent is op.parent]

    return reachable(producers(op), lambda source: () if _is_task(source) else producers(source))


def _arrange(run: list[Op], order: Sequence[Op]) -> None:
    """Put the ops of `order` in that order, each after the ops of `run` that it takes values from."""
    block, positions = run[0].parent, {op: position for position, op in enumerate(run)}
    assert block is not None
    anchor: Op | None = run[0]
    while anchor in positions:
        anchor = anchor.next if anchor else None
    for op in (*order, *run):
        for due in sorted(filter(positions.__contains__, (op, *_sources(op))), key=positions.__getitem__):
            del positions[due]
            block.insert(due.detach(), anchor)
