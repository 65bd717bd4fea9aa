"""Decides, before a block is rewritten, which of its tensors are written straight into a buffer that wants them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ir.analysis.aliases import unawaited_operands
from ir.analysis.rooms import Rooms, names_defined_by
from ir.core.builder import Builder
from ir.core.facts import Trait
from ir.core.operation import Block, Op, Value
from ir.core.sizes import names_in
from ir.core.types import MemRefType, ShapedType, TensorType, buffer_type
from ir.dialects import dev, func, mem
from ir.support.graphs import reachable


@dataclass(eq=False)
class Storage:
    """A buffer that exists, or one that is allocated where it is first written."""

    type: MemRefType
    buffer: Value | None = None
    occupant: Value | None = None
    """The tensor that a loop carries in it, which must be dead before the next one is written."""


class Slot(NamedTuple):
    """Where a tensor is to be written."""

    storage: Storage
    offset: int = 0

    @staticmethod
    def fresh(type: ShapedType) -> Slot:
        return Slot(Storage(buffer_type(type)))

    @staticmethod
    def of(buffer: Value, occupant: Value | None = None) -> Slot:
        return Slot(Storage(buffer_type(buffer.shaped), buffer, occupant))

    def is_aligned_to(self, alignment: int) -> bool:
        buffer = self.storage.buffer
        if buffer is None:
            return self.offset % alignment == 0
        origin = mem.origin_of(buffer)
        if mem.starts_buffer(origin.root):
            return (origin.offset + self.offset) % alignment == 0
        return alignment <= buffer.element.byte_size and self.offset % alignment == 0

    def materialize(self, build: Builder, type: ShapedType) -> Value:
        if self.storage.buffer is None:
            self.storage.buffer = allocate(build, self.storage.type)
        whole = self.storage.buffer
        if self.offset == 0 and whole.type == buffer_type(type):
            return whole
        return build(
            mem.View,
            whole,
            shape=None if type.shape == whole.shape else type.shape,
            dtype=None if type.element == whole.element else type.element,
            byte_offset=None if self.offset == 0 else self.offset,
        )


def allocate(build: Builder, type: ShapedType) -> Value:
    return mem.allocate(build, buffer_type(type))


def handed_type(type: ShapedType, writer: Op, rooms: Rooms) -> MemRefType:
    """Of the buffer in which `writer` gives a tensor. If it defines some of the sizes, that is just room."""
    names = rooms.defined_in(*type.shape)
    return rooms.buffer_for(type) if names and names & names_defined_by(writer) else buffer_type(type)


def is_tensor(value: Value) -> bool:
    return isinstance(value.type, TensorType)


def join_slots(join: mem.Join, whole: Slot) -> Iterator[tuple[Value, Slot]]:
    offset = whole.offset
    for part in join.parts:
        yield part, Slot(whole.storage, offset)
        offset += part.shaped.byte_size


class Destinations:
    """The slot of each tensor that a block makes. A tensor has one; whoever else wants it gets a copy."""

    def __init__(self, block: Block, rooms: Rooms) -> None:
        self._block, self._rooms = block, rooms
        self._positions = {op: position for position, op in enumerate(block)}
        self._slots: dict[Value, Slot] = {}
        self.in_place: set[tuple[Op, int]] = set()
        """Each user and operand position whose tensor is written where the user wants it."""

    def slot_of(self, value: Value) -> Slot:
        if value not in self._slots:
            self._slots[value] = Slot.fresh(value.shaped)
        return self._slots[value]

    def claim(self, user: Op, position: int, slot: Slot) -> None:
        """Have an operand of `user` written into `slot`, if its producer can."""
        value = user.operands[position]
        while isinstance(op := value.producer, dev.Wait) or (isinstance(op, mem.View) and op.is_whole):
            value = op.operands[value.index]
        if (
            op is not None
            and op.parent is self._block
            and value not in self._slots
            and _takes_destinations(op)
            and slot.is_aligned_to(_needed_alignment(value))
            and self._is_free_for(value, slot)
            and self._is_known_before(op, slot.offset, *value.shape)
        ):
            storage = slot.storage
            if storage.buffer is None and not self._is_known_before(op, *storage.type.shape):
                storage.type = self._rooms.buffer_for(storage.type)
            self._slots[value] = slot
            self.in_place.add((user, position))

    def claim_joins(self) -> None:
        """Last first, so that a join of joins has one buffer."""
        for op in reversed(self._block):
            if isinstance(op, mem.Join):
                for position, (_, slot) in enumerate(join_slots(op, self.slot_of(op.whole))):
                    self.claim(op, position, slot)

    def sharing(self, value: Value) -> list[Value]:
        """`value`, and the tensors of this block that may share its memory."""

        def derived(member: Value) -> list[Value]:
            users = (user for user in member.users if user.parent is self._block and not _takes_destinations(user))
            return [result for user in users for result in user.results if is_tensor(result)]

        return reachable([value], derived)

    @cached_property
    def _definitions(self) -> dict[str, int]:
        """For each name that the block defines, the position of the op that does."""
        return {name: position for op, position in self._positions.items() for name in names_defined_by(op)}

    def _is_known_before(self, op: Op, *sizes: int) -> bool:
        return all(self._definitions.get(name, -1) < self._positions[op] for name in names_in(*sizes))

    def _is_free_for(self, value: Value, slot: Slot) -> bool:
        occupant, writer = slot.storage.occupant, value.producer
        if occupant is None:
            return True
        assert writer is not None
        sharing = self.sharing(occupant)
        readers = [user for member in sharing for user in member.users]
        for reader in readers:
            if reader is writer and isinstance(writer, mem.Producer) and writer.updates:
                continue
            if unawaited_operands(reader) or (
                reader is not writer and self._position(reader) >= self._position(writer)
            ):
                return False
        if writer not in readers:
            return True
        if not isinstance(writer, mem.Producer) or not writer.overwrites or slot.offset != 0:
            return False
        read = [position for position, operand in enumerate(writer.operands) if operand in sharing]
        return read == [writer.overwrites[value.index]] and mem.origin_of(writer.operands[read[0]]) == (occupant, 0, ())

    def _position(self, op: Op) -> int:
        return next(self._positions[outer] for outer in (op, *op.ancestors()) if outer.parent is self._block)


def _takes_destinations(op: Op) -> bool:
    if isinstance(op, func.Call):
        return not op.function.is_declaration
    return isinstance(op, mem.Producer | mem.Join | mem.FromScalar) or Trait.RECURSIVE in op.traits


def _needed_alignment(value: Value) -> int:
    """Of the place where `value` is stored, for its producer, its readers and its views."""
    needs = [value.element.byte_size]
    for op in (value.producer, *value.users):
        if isinstance(op, mem.Producer):
            needs.append(op.buffer_alignment() or 1)
        elif op is None or (op is value.producer and Trait.REPEATS not in op.traits):
            continue
        elif isinstance(op, mem.View | dev.Wait):
            needs += [_needed_alignment(result) for result, source in op.aliases() if source is value]
        elif op.regions or isinstance(op, func.Call):
            needs.append(_WIDEST_ELEMENT)
    return max(needs)


_WIDEST_ELEMENT = 8
"""What a view of a tensor may need, in a function or a loop that it is passed to."""
