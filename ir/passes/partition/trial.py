"""A block that is rewritten for one back end, on trial.

Each rewrite is a `Change`. Where the back end declines what a change made, the block is put back as it was, and
rewritten without that change. So what the back end doesn't take is the model's own op, and never a copy of it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from ir.core.builder import Builder
from ir.core.facts import Trait
from ir.core.kernel import Movement
from ir.core.module import ModuleOp, enclosing_module
from ir.core.operation import Block, Op, Value
from ir.core.sizes import typical_value
from ir.core.sizing import record_dimensions, recorded_dimensions
from ir.dialects import func, nn
from ir.passes.partition.costs import work_of
from ir.rewrite.rules import built_before, erase_dead

CONVERSIONS = (nn.Cast, nn.Quantize, nn.Dequantize, nn.Requantize)
MOVES = (Movement, nn.Pad)
CONVERSION = "a conversion"
"""The note on an op that only brings a value to a back end's precision or layout, or back."""


class Change(NamedTuple):
    step: Hashable
    """Which rule, pass or conversion."""
    subject: Hashable
    """The `Lineage.key` of the op that it rewrites."""
    kind: type[Op]
    """That op's class."""


@dataclass(frozen=True)
class Lineage:
    """How an op came from one of the model's."""

    source: Op
    key: Hashable
    """The same each time that the block is rewritten."""
    changes: tuple[Change, ...] = ()
    notes: tuple[str, ...] = ()
    """For the report."""


class _Hidden(Op):
    """Stands for an op that no rewrite may look into. It has effects, so it stays where it is."""

    name = "partition.hidden"


class Trial:
    def __init__(self, block: Block, offered: Iterable[Op], on_replace: Callable[[Value, Value], object]) -> None:
        self.block = block
        self.on_replace = on_replace
        """Is told each value that is about to be replaced, and its replacement."""
        self._offered = {op: Lineage(op, op) for op in offered}
        self.lineages = dict(self._offered)
        self.barred: dict[Change, str] = {}
        """The changes that are not to be made again, each with the reason."""
        self._saved = {op: (op.location, dict(op.attributes)) for op in block}
        self._operands = {inner: inner.operands for op in block for inner in op.walk()}

    @property
    def ops(self) -> list[Op]:
        """Those on offer, in order."""
        return [op for op in self.block if op in self.lineages]

    def is_new(self, op: Op | None) -> bool:
        return op in self.lineages and op not in self._offered

    def is_glue(self, op: Op) -> bool:
        """Whether `op` only carries values between the back end's ops, and is no part of the model's work."""
        lineage = self.lineages[op]
        is_added = self.is_new(op) and type(op) is not type(lineage.source)
        return CONVERSION in lineage.notes or (is_added and isinstance(op, (*CONVERSIONS, *MOVES)))

    def change(self, step: Hashable, op: Op) -> Change:
        return Change(step, self.lineages[op].key, type(op))

    def allows(self, step: Hashable, op: Op) -> bool:
        return op in self.lineages and self.change(step, op) not in self.barred

    def record(self, step: Hashable, old: Sequence[Op], new: Iterable[Op], note: str | None = None) -> None:
        """Note that `step` has made `new` from `old`. Without a step, the change is one that is always kept."""
        parents = [self.lineages[op] for op in old]
        own = [] if step is None else [self.change(step, op) for op in old]
        changes = tuple(dict.fromkeys([*(change for parent in parents for change in parent.changes), *own]))
        notes = tuple(dict.fromkeys(filter(None, (*parents[0].notes, note))))
        for number, op in enumerate(new):
            if Trait.CONSTANT not in op.traits:
                self.lineages[op] = Lineage(parents[0].source, (step, parents[0].key, number), changes, notes)

    def keep(self, step: Hashable, op: Op, note: str) -> None:
        """Note that `step` has changed `op` in place, or added ops for its sake."""
        lineage = self.lineages[op]
        self.lineages[op] = replace(lineage, changes=(*lineage.changes, self.change(step, op)))
        self.annotate(op, note)

    def add_conversions(self, new: Iterable[Op], served: Op) -> None:
        parent = self.lineages[served]
        for op in new:
            self.lineages[op] = Lineage(parent.source, op, notes=(CONVERSION,))

    def annotate(self, op: Op, note: str) -> None:
        notes = (note,) if note == CONVERSION else (*self.lineages[op].notes, note)
        self.lineages[op] = replace(self.lineages[op], notes=notes)

    def replace(self, step: Hashable, op: Op, make: Callable[[Builder], Sequence[Value]]) -> list[Op]:
        """Put what `make` builds in place of `op`, and give the new ops."""
        values, created = built_before(op, make)
        self.record(step, [op], created)
        producers = [value.producer for value in op.operands if value.producer]
        for old, new in zip(op.results, values, strict=True):
            self.on_replace(old, new)
        op.replace_with(values)
        erase_dead(producers)
        return created

    def settle(self, taken: Collection[Op], reason: Callable[[Op], str]) -> bool:
        """Whether the back end has taken the costliest op of each change. If not, bar those, and restore the block."""
        made: dict[Change, list[Op]] = {}
        for op in self.ops:
            for change in self.lineages[op].changes:
                made.setdefault(change, []).append(op)
        failed = {}
        for change, ops in made.items():
            main = max(ops, key=lambda op: (self._importance(op, change), op in taken))
            if main not in taken and change not in self.barred:
                source = self.lineages[main].source
                part = f"it would become {main.name}, which is declined: " if main.name != source.name else ""
                failed[change] = (part if change.subject is source else "") + reason(main)
        if failed:
            self.barred |= failed
            self.restore()
        return not failed

    def _importance(self, op: Op, change: Change) -> tuple[int, int]:
        """Conversions count for nothing and moves for little, unless the change was made to one of their kind."""
        is_own = type(op) is change.kind
        if CONVERSION in self.lineages[op].notes or (isinstance(op, CONVERSIONS) and not is_own):
            return 0, 0
        return 1 if isinstance(op, MOVES) and not is_own else 2, typical_value(work_of(op), ())

    def restore(self) -> None:
        """Put the block back as it was."""
        for op in self.block:
            op.detach().set_operands(())
        for op, (location, attributes) in self._saved.items():
            op.location, op.attributes = location, dict(attributes)
            self.block.append(op)
        for op, operands in self._operands.items():
            op.set_operands(operands)
        self.lineages = dict(self._offered)

    @contextmanager
    def isolated(self, hidden: Collection[Op] = ()) -> Iterator[ModuleOp]:
        """A module to rewrite, in which the block shows only its constants and the ops on offer, less `hidden`."""
        owner, region, end = self.block.parent_op, self.block.parent, self.block.terminator
        assert owner is not None and region is not None
        module = ModuleOp.empty()
        record_dimensions(module, recorded_dimensions(enclosing_module(owner)))
        function = module.block.append(func.Func.create("main", ()))
        function.body.blocks[0], self.block.parent = self.block, function.body
        stand_ins = {
            op: self._hide(op)
            for op in self.block
            if Trait.CONSTANT not in op.traits and (op not in self.lineages or op in hidden)
        }
        # What lies outside the block must outlive the trial.
        outer = (value for operands in self._operands.values() for value in operands if value.block is not self.block)
        anchor = _Hidden(value for value in outer if value.block)
        self.block.append(func.Return())
        try:
            yield module
        finally:
            self.block.parent = region
            anchor.erase()
        self.block.terminator.erase()
        for op, stand_in in stand_ins.items():
            _swap(stand_in, op)
            stand_in.erase()
        assert self.block.last is end

    def _hide(self, op: Op) -> Op:
        stand_in = _Hidden(_values_read(op), [result.type for result in op.results], location=op.location)
        for old, new in zip(op.results, stand_in.results, strict=True):
            self.on_replace(old, new)
        return _swap(op, stand_in)


def _values_read(op: Op) -> list[Value]:
    return [value for inner in op.walk() for value in inner.operands]


def _swap(old: Op, new: Op) -> Op:
    """Put `new` where `old` is. `old` goes on reading its operands, and so follows them when they are replaced."""
    Builder.before(old).insert(new)
    for before, after in zip(old.results, new.results, strict=True):
        before.replace_with(after)
    old.detach()
    return new
