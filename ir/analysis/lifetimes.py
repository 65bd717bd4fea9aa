"""When each allocation of a function is live, on a timeline of its ops in the order of the text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from ir.analysis.aliases import Aliases, unawaited_operands
from ir.core.facts import Access, Trait
from ir.core.operation import Block, Op, Value
from ir.dialects import dev, func, mem


@dataclass(eq=False)
class Lifetime:
    """From the first use of a buffer to its last, both included."""

    buffer: Value
    first: int
    last: int
    users: list[Op] = field(default_factory=list)
    is_kept: bool = False
    """Whether something may use it at any time, in later runs too."""
    overwrites: Lifetime | None = None
    """The buffer whose memory its first writer may take."""


class Timeline:
    """The lifetimes of `buffers`. Both branches of a conditional count, and a loop counts once.

    A buffer from outside a loop that is used inside is live for the whole loop. One that a device may use later is
    live until the wait for that device.
    """

    def __init__(self, function: func.Func, aliases: Aliases, buffers: Iterable[Value]) -> None:
        self.moments: list[Op] = []
        """The op at each time. One with regions has a second moment, after them. One with steps has one for each."""
        self.lifetimes: dict[Value, Lifetime] = {}
        self._aliases = aliases
        self._buffers = set(buffers)
        self._allocated: dict[Value, int] = {}
        self._loops: list[tuple[int, set[Value]]] = []
        """For each loop around the current op: when it starts, and the earlier buffers that it uses."""
        self._visit(function.block)
        for now, op in enumerate(self.moments):
            if isinstance(op, mem.Producer):
                for source, target in overwritable(op, aliases):
                    old, new = self.lifetimes.get(source), self.lifetimes.get(target)
                    if old and new and old.last == now == new.first and not (old.is_kept or new.is_kept):
                        new.overwrites = old

    def peaks(self, size_of: Callable[[Value], int]) -> dict[str, int]:
        """The most bytes that are live at once on each device."""
        changes: defaultdict[str, list[int]] = defaultdict(lambda: [0] * (len(self.moments) + 1))
        for life in self.lifetimes.values():
            first, last = (0, len(self.moments) - 1) if life.is_kept else (life.first, life.last)
            change, size = changes[life.buffer.device], size_of(life.buffer)
            change[first + (life.overwrites is not None)] += size
            change[last + 1] -= size
        return {device: max(accumulate(change)) for device, change in changes.items()}

    def _visit(self, block: Block) -> dict[str, list[Value]]:
        """Gives the buffers that each device may still be using after the block."""
        in_flight: defaultdict[str, list[Value]] = defaultdict(list)
        for op in block:
            now = len(self.moments)
            self.moments.append(op)
            if op.results and op.results[0] in self._buffers:
                self._allocated[op.results[0]] = now
            if isinstance(op, mem.Producer) and (spans := op.operand_lifetimes()):
                self._visit_steps(op, spans)
                continue
            for value, access in self._aliases.effects[op]:
                for root in self._planned_roots(value):
                    self._use(root, op, access, value is root)
            if late := unawaited_operands(op):
                assert isinstance(op, mem.Producer)
                in_flight[op.queue() or ""] += [root for value in late for root in self._planned_roots(value)]
            if isinstance(op, dev.Wait):
                for root in in_flight.pop(op.device, ()):
                    self._extend(root, now, now)
            if op.regions:
                self._visit_regions(op, in_flight)
        return in_flight

    def _visit_steps(self, op: Op, spans: Sequence[tuple[int, int]]) -> None:
        start = len(self.moments) - 1
        uses = [
            (root, span) for value, span in zip(op.operands, spans, strict=True) for root in self._planned_roots(value)
        ]
        for root, (first, last) in uses:
            self._extend(root, start + first, start + last).users.append(op)
            self._note_loops(root)
        self.moments += [op] * max(last for _, last in spans)

    def _visit_regions(self, op: Op, in_flight: defaultdict[str, list[Value]]) -> None:
        start = len(self.moments) - 1
        # What is not known to run its regions at most once may repeat them.
        repeats = Trait.REPEATS in op.traits or Trait.RECURSIVE not in op.traits
        if repeats:
            self._loops.append((start, set()))
        for region in op.regions:
            for block in region.blocks:
                for device, roots in self._visit(block).items():
                    in_flight[device] += roots
        self.moments.append(op)
        for root in self._loops.pop()[1] if repeats else ():
            self._extend(root, start, len(self.moments) - 1)

    def _planned_roots(self, value: Value) -> list[Value]:
        return [root for root in self._aliases.roots(value) if root in self._buffers]

    def _use(self, root: Value, op: Op, access: Access, is_certain: bool) -> None:
        now, lifetime = len(self.moments) - 1, self.lifetimes.get(root)
        if access == Access.FREE:
            if lifetime and lifetime.is_kept and is_certain and op.parent is root.block:
                lifetime.is_kept = False
                self._extend(root, now, now)
            return
        lifetime = self._extend(root, now, now)
        lifetime.users.append(op)
        lifetime.is_kept |= Access.KEEP in access
        self._note_loops(root)

    def _note_loops(self, root: Value) -> None:
        for start, earlier in self._loops:
            if self._allocated.get(root, start) < start:
                earlier.add(root)
                break

    def _extend(self, root: Value, first: int, last: int) -> Lifetime:
        lifetime = self.lifetimes.get(root)
        if lifetime is None:
            lifetime = self.lifetimes[root] = Lifetime(root, first, last)
        lifetime.first, lifetime.last = min(lifetime.first, first), max(lifetime.last, last)
        return lifetime


def overwritable(op: mem.Producer, aliases: Aliases) -> list[tuple[Value, Value]]:
    """Pairs of whole buffers, an input and an output, that may be the same memory if the input dies at `op`."""
    pairs: dict[Value, Value] = {}
    if not op.overwrites:
        return []
    touched = [root for operand in op.operands for root in aliases.roots(operand)]
    for output, position in zip(op.outputs, op.overwrites, strict=True):
        if position >= 0:
            source, target = _whole_root(op.inputs[position]), _whole_root(output)
            if source is not None and target is not None and touched.count(source) == 1 == touched.count(target):
                pairs.setdefault(source, target)
    return list(pairs.items())


def _whole_root(value: Value) -> Value | None:
    root = mem.origin_of(value).root
    return root if root.shaped.is_sized and root.shaped.byte_size == value.shaped.byte_size else None
