"""`mem.ensure_zero_offset`, for code that cannot take a view at just any offset."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from ir.core.builder import Builder
from ir.core.constraints import BUFFER, MEMREF
from ir.core.facts import Access
from ir.core.fields import operand, optional_attribute, optional_operand, result
from ir.core.module import enclosing_module
from ir.core.operation import Block, Executor, Op, Region, Value
from ir.core.sizes import certainly, equal, possibly
from ir.core.types import TensorType, Type
from ir.dialects import arith, rt, scf
from ir.dialects.mem.base import dialect, memory_of, starts_buffer
from ir.dialects.mem.views import View, is_multiple, origin_of
from ir.dialects.memref.base import ALIGNMENT
from ir.dialects.rt.simulator import device_named, issue_copy
from ir.support.graphs import reachable
from ir.support.lazy import Array


@dialect.op("ensure_zero_offset")
class EnsureZeroOffset(Op):
    """The contents of `source`, to be read from the start of a buffer.

    It is an alias where the offset of `source` is 0, or where the host may add to the device's pointers and the
    offset keeps the device's alignment (and `alignment`). Otherwise it is a copy on that device, into `spare`, which
    `bufferize` adds wherever a copy may be needed.
    """

    source = operand(BUFFER)
    spare = optional_operand(MEMREF, Access.WRITE)
    alignment = optional_attribute(ALIGNMENT)
    rebased = result(BUFFER)

    def infer(self) -> Type:
        return self.source.type

    def verify(self) -> None:
        if self.spare is not None and self.spare.type != self.source.type:
            raise self.error(f"needs a spare buffer of type '{self.source.type}', but got '{self.spare.type}'")
        if self.source.device != self.rebased.device:
            raise self.error(f"cannot move data from '{self.source.device}' to '{self.rebased.device}'")

    @property
    def is_pure(self) -> bool:
        return isinstance(self.rebased.type, TensorType)

    def aliases(self) -> list[tuple[Value, Value]]:
        return [(self.rebased, buffer) for buffer in self.operands]

    def granularity(self) -> int | None:
        """The offsets that need no copy are the multiples of this; None if 0 is the only one."""
        memory = memory_of(enclosing_module(self), self.source.device)
        return max(memory.alignment, self.alignment or 1) if memory.pointer_arithmetic else None

    def outcome(self) -> Literal["alias", "copy", "either"]:
        """What the op does to a memref; "either" where the offset is a run-time value."""
        origin = origin_of(self.source)
        earlier = origin.root.producer
        step = self.granularity()
        is_rebased = isinstance(earlier, EnsureZeroOffset) and (earlier.granularity() or 0) >= (step or 0)
        if not (is_rebased or starts_buffer(origin.root)):
            return "copy"
        if origin.shifts:
            return "either"
        is_usable = equal(origin.offset % step if step else origin.offset, 0)
        return "alias" if certainly(is_usable) else "either" if possibly(is_usable) else "copy"

    def evaluate(self, source: Array) -> Array:
        return source

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        if self.spare is not None and self.outcome() != "alias":
            issue_copy(device_named(executor, self, self.source.device), *operands)
            return operands[1:]
        return operands[:1]

    def lower(self, build: Builder) -> Value:
        source, spare, outcome = self.source, self.spare, self.outcome()
        if spare is None or outcome == "alias":
            return source
        if outcome == "copy":
            build.op(rt.Copy, source, spare)
            return spare
        offset, step = origin_of(source).total(build), self.granularity()
        if step is None:
            usable = build(arith.CmpI, offset, arith.index(build, 0), predicate="eq")
        else:
            usable = is_multiple(build, offset, step)
        alias, copy = (Builder(Block(), location=self.location) for _ in range(2))
        alias.op(scf.Yield, source)
        copy.op(rt.Copy, source, spare)
        copy.op(scf.Yield, spare)
        return build(scf.If, usable, result_types=[source.type], regions=[Region([alias.block]), Region([copy.block])])


def realign(tensor: Value, build: Builder) -> None:
    """Keep the views of a tensor aligned, when it is about to become a view itself, at any multiple of its element."""
    views = [user for user in tensor.users if isinstance(user, View)]
    nested = reachable([tensor], lambda value: [user.view for user in value.users if isinstance(user, View)])
    if any(view.element.byte_size > tensor.element.byte_size for view in nested):
        rebased = build(EnsureZeroOffset, tensor)
        for view in views:
            view.replace_operand(tensor, rebased)
