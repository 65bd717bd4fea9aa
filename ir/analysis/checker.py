"""Proves a memory plan from the planned IR alone.

It shares with the planner only what ops say about themselves. Where the planner reasons about allocations on a
timeline, the checker traces a run: each time that a `mem.place` runs is a new buffer, and loops iterate until what they
carry stops changing.

With named sizes, the typical ones give the order of the live buffers. Each is then proved to end where the next starts
or earlier, whatever the sizes.
"""

from __future__ import annotations

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from ir.analysis.aliases import Facts, graph_functions
from ir.analysis.rooms import Rooms
from ir.core.facts import Access, Trait
from ir.core.module import ModuleOp
from ir.core.operation import Block, Op, Value
from ir.core.sizes import Size, certainly, maximum, names_in
from ir.core.sizes.envelopes import above, below
from ir.dialects import dev, func, mem
from ir.dialects.mem.pools import InPool
from ir.support.diagnostics import DiagnosticError

_FOREVER = 1 << 62


@dataclass(eq=False)
class _Allocation:
    place: InPool
    pool: str
    bottom: int
    top: int
    level: int | Fraction
    """Where it starts at the typical sizes."""
    bytes: int
    """What it counts for in the peak."""
    largest: int | None
    """Its bytes at the bounds."""
    first: int = _FOREVER
    last: int = -1
    is_kept: bool = False


class _PendingUse(NamedTuple):
    """A buffer that `device` may use at any time until it is awaited."""

    device: str
    buffer: _Allocation
    issuer: Op


def check_plan(module: ModuleOp) -> dict[str, int]:
    """Raise unless live buffers are disjoint, aligned and inside their pools. Gives each pool's peak of live bytes."""
    trace = _Trace(module)
    functions = graph_functions(module)
    called = {call.callee for function in functions for call in function.find_all(func.Call)}
    for function in functions:
        if not function.is_public and function.sym_name in called:
            continue
        trace.run(function)
    by_pool: defaultdict[str, list[_Allocation]] = defaultdict(list)
    for buffer in trace.buffers:
        if buffer.is_kept:
            buffer.first, buffer.last = 0, _FOREVER
        if buffer.first <= buffer.last and buffer.largest != 0:
            by_pool[buffer.pool].append(buffer)
    return {name: _sweep(by_pool[name], trace.handovers, trace.rooms) for name in trace.pools}


class _Trace:
    def __init__(self, module: ModuleOp) -> None:
        self.buffers: list[_Allocation] = []
        self.handovers: dict[tuple[_Allocation, _Allocation], int] = {}
        """When an op may write the second buffer over the first."""
        self.rooms = Rooms(module)
        self._facts = Facts()
        self.pools = {op.sym_name: op for op in module.block if isinstance(op, mem.Pool)}
        self._memories = {name: mem.memory_of(module, pool.device) for name, pool in self.pools.items()}
        self._now = 0
        self._held: dict[Value, frozenset[_Allocation]] = {}
        """The buffers that each value may be a part of, at this point of the run."""
        self._pending: list[_PendingUse] = []
        self._calls: list[func.Func] = []
        self._relevant: dict[Op, bool] = {}

    def run(self, function: func.Func) -> None:
        self._call(function, [frozenset()] * len(function.block.arguments))
        for use in self._pending:
            raise use.issuer.error(f"may still be using @{use.buffer.pool} at the end: no wait follows it")

    def _call(self, function: func.Func, arguments: list[frozenset[_Allocation]]) -> list[frozenset[_Allocation]]:
        caller, self._held = self._held, dict(zip(function.block.arguments, arguments, strict=True))
        self._calls.append(function)
        self._block(function.block)
        returned = [self._of(value) for value in function.block.terminator.operands]
        self._calls.pop()
        self._held = caller
        return returned

    def _of(self, value: Value) -> frozenset[_Allocation]:
        return self._held.get(value, frozenset())

    def _touch(self, buffer: _Allocation) -> None:
        buffer.first, buffer.last = min(buffer.first, self._now), max(buffer.last, self._now)

    def _block(self, block: Block) -> None:
        for op in block:
            self._now += 1
            if isinstance(op, InPool):
                self._place(op)
            elif isinstance(op, func.Call) and self._places_buffers(op.function):
                if op.function in self._calls:
                    raise op.error(f"calls @{op.callee} while its planned buffers are in use")
                returned = self._call(op.function, [self._of(value) for value in op.operands])
                self._held.update(zip(op.results, returned, strict=True))
            else:
                self._use(op)
                if op.regions:
                    self._regions(op)
                self._flow(op, op)
                self._check_alignments(op)

    def _place(self, op: InPool) -> None:
        name, offset = op.pool, op.offset
        size, rooms, type = (self.pools.get(name) or op.definition).size, self.rooms, op.extent
        if defined := rooms.defined_in(offset, size):
            raise op.error(f"needs a place that is known on entry, but the run defines '{min(defined)}'")
        level, largest = above(offset).at(rooms.weight) if isinstance(offset, Size) else offset, rooms.largest(type)
        counted = rooms.typical(type) if largest is None or isinstance(size, Size) else largest
        buffer = _Allocation(op, name, offset, offset + type.byte_size, level, counted, largest)
        if not (certainly(offset >= 0) and _ends_by(buffer, size, rooms)):
            verb = "may be" if names_in(offset, buffer.top, size) else "is"
            raise op.error(f"{verb} out of bounds: bytes {offset} to {buffer.top} of @{name}")
        self.buffers.append(buffer)
        if isinstance(op, mem.Place):
            self._held[op.buffer] = frozenset([buffer])
            usual = self._memories[name].buffer_alignment(largest)
            self._require_alignment(buffer, max(op.alignment or 1, usual))
            self._check_alignments(op)
        else:
            self._touch(buffer)

    def _check_alignments(self, op: Op) -> None:
        for value, alignment in self._facts.alignments(op):
            for buffer in self._of(value):
                self._require_alignment(buffer, alignment)

    def _require_alignment(self, buffer: _Allocation, alignment: int) -> None:
        pool = self.pools[buffer.pool]
        if buffer.bottom % alignment != 0 or pool.alignment % alignment:
            raise buffer.place.error(
                f"needs alignment {alignment}, but is at offset {buffer.bottom} of a pool aligned to {pool.alignment}"
            )

    def _use(self, op: Op) -> None:
        for use in self._pending:
            self._touch(use.buffer)
        if isinstance(op, mem.Producer) and (spans := op.operand_lifetimes()):
            self._use_in_steps(op, spans)
            return
        if isinstance(op, dev.Wait):
            self._pending = [use for use in self._pending if use.device != op.device]
        for value, access in self._facts.effects(op) if op.operands else ():
            for buffer in self._of(value):
                if access == Access.FREE:
                    if buffer.is_kept and value.producer is buffer.place and op.parent is buffer.place.parent:
                        buffer.is_kept = False
                        self._touch(buffer)
                else:
                    self._touch(buffer)
                    buffer.is_kept |= Access.KEEP in access
        if isinstance(op, mem.Producer):
            self._check_reach(op)
            if (queue := op.queue()) is not None:
                foreign = [value for value in op.operands if value.device != queue]
                self._pending += [_PendingUse(queue, buffer, op) for value in foreign for buffer in self._of(value)]
            for output, position in zip(op.outputs, op.overwrites, strict=False):
                if position >= 0:
                    self._hand_over(op, op.inputs[position], output)

    def _use_in_steps(self, op: mem.Producer, spans: Sequence[tuple[int, int]]) -> None:
        self._check_reach(op)
        start = self._now
        for value, span in zip(op.operands, spans, strict=True):
            for buffer, step in itertools.product(self._of(value), span):
                self._now = start + step
                self._touch(buffer)
        self._now = start + max(last for _, last in spans)
        for use in self._pending:
            self._touch(use.buffer)

    def _check_reach(self, op: mem.Producer) -> None:
        reachable = op.reachable_pools()
        for buffer in (buffer for value in op.operands for buffer in self._of(value)) if reachable else ():
            if buffer.pool not in (reachable or ()):
                raise op.error(f"cannot reach @{buffer.pool}").with_note("its buffer is here", buffer.place.location)

    def _hand_over(self, op: Op, source: Value, target: Value) -> None:
        if len(self._of(source)) != 1 or len(self._of(target)) != 1:
            return
        (old,), (new,) = self._of(source), self._of(target)
        touched = [buffer for operand in op.operands for buffer in self._of(operand)]
        is_exact = (old.bottom, old.top) == (new.bottom, new.top) and old.top - old.bottom == source.shaped.byte_size
        if is_exact and touched.count(old) == 1 == touched.count(new):
            self.handovers[old, new] = self._now

    def _flow(self, op: Op, owner: Op | Block) -> None:
        """Bind the values that `owner` defines to the buffers that `op` says they may alias."""
        bound: dict[Value, frozenset[_Allocation]] = {}
        for value, source in self._facts.aliases(op):
            if value.owner is owner:
                bound[value] = bound.get(value, frozenset()) | self._of(source)
        self._held.update(bound)

    def _regions(self, op: Op) -> None:
        if not self._moves_buffers(op):
            return
        blocks = [block for region in op.regions for block in region.blocks]
        for nested in op.walk():
            # An earlier iteration of an outer loop has left its values behind.
            for value in (*nested.results, *(v for r in nested.regions for b in r.blocks for v in b.arguments)):
                self._held.pop(value, None)
        if Trait.RECURSIVE in op.traits and Trait.REPEATS not in op.traits:
            self._branches(op, blocks)
            return
        before, iterations, carried = list(self._pending), 0, None
        while True:
            for block in blocks:
                self._flow(op, block)
                self._block(block)
            iterations += 1
            earlier, carried = carried, [{b.place for b in self._of(v)} for block in blocks for v in block.arguments]
            if iterations >= 2 and carried == earlier:
                break
        # The loop may not run at all.
        self._pending = list(dict.fromkeys(before + self._pending))

    def _branches(self, op: Op, blocks: list[Block]) -> None:
        before, after = self._pending, [] if len(blocks) == len(op.regions) else list(self._pending)
        for block in blocks:
            self._pending = list(before)
            self._flow(op, block)
            self._block(block)
            after += self._pending
        self._pending = list(dict.fromkeys(after))

    def _moves_buffers(self, op: Op) -> bool:
        """Whether tracing the regions of `op` can tell anything."""
        return self._places_buffers(op) or any(
            isinstance(nested, dev.Wait) or any(map(self._of, nested.operands)) for nested in op.walk()
        )

    def _places_buffers(self, op: Op) -> bool:
        if op not in self._relevant:
            self._relevant[op] = any(isinstance(nested, InPool) for nested in op.walk())
            self._relevant[op] |= any(self._places_buffers(call.function) for call in op.find_all(func.Call))
        return self._relevant[op]


def _ends_by(buffer: _Allocation, limit: int, rooms: Rooms) -> bool:
    """Whether it is proved to end at `limit` or earlier, in every run."""
    bottom = buffer.bottom
    if not isinstance(limit, Size) and buffer.largest is not None:
        return certainly((rooms.at_bounds(bottom) if isinstance(bottom, Size) else bottom) + buffer.largest <= limit)
    type = buffer.place.extent
    if below(limit).covers(above(bottom) + rooms.envelope(type)):
        return True
    # A plan that is written by hand may leave no slack for an envelope.
    count = math.prod(maximum(rooms.on_entry(size), 0) for size in type.shape)
    return certainly(bottom + count * type.element.byte_size <= limit)


def _sweep(buffers: list[_Allocation], handovers: dict[tuple[_Allocation, _Allocation], int], rooms: Rooms) -> int:
    """Check that the buffers that are live together are disjoint, and give the peak of their bytes."""
    ending = sorted(buffers, key=lambda buffer: buffer.last, reverse=True)
    live: dict[int | Fraction, _Allocation] = {}
    levels: list[int | Fraction] = []
    in_use = peak = 0

    def retire(buffer: _Allocation) -> int:
        if live.get(buffer.level) is not buffer:
            return 0
        del live[buffer.level], levels[bisect.bisect_left(levels, buffer.level)]
        return buffer.bytes if isinstance(buffer.place, mem.Place) else 0

    for buffer in sorted(buffers, key=lambda buffer: (buffer.first, buffer.last)):
        while ending[-1].last < buffer.first:
            in_use -= retire(ending.pop())
        old = live.get(buffer.level)
        if old is not None and old.last == buffer.first == handovers.get((old, buffer)):
            in_use -= retire(old)
        at = bisect.bisect_left(levels, buffer.level)
        if at and not _ends_by(under := live[levels[at - 1]], buffer.bottom, rooms):
            raise _overlap(buffer, under)
        over = live[levels[at]] if at < len(levels) else None
        if over and (over.level == buffer.level or not _ends_by(buffer, over.bottom, rooms)):
            raise _overlap(buffer, over)
        levels.insert(at, buffer.level)
        live[buffer.level] = buffer
        if isinstance(buffer.place, mem.Place):
            in_use += buffer.bytes
            peak = max(peak, in_use)
    return peak


def _overlap(buffer: _Allocation, other: _Allocation) -> DiagnosticError:
    overlaps = "may overlap" if names_in(buffer.bottom, buffer.top, other.bottom, other.top) else "overlaps"
    error = buffer.place.error(
        f"{overlaps} a live buffer: bytes {buffer.bottom} to {buffer.top} of @{buffer.pool} meet "
        f"bytes {other.bottom} to {other.top}"
    )
    which = "its own from an earlier iteration of a loop" if other.place is buffer.place else "placed here"
    return error.with_note(f"the other buffer is {which}", other.place.location)
