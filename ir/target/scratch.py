"""A region's scratch buffers: each is a parameter of its own, or else part of the one block named `scratch`.

`plan-memory` places the first kind like any other buffer. The block is for code that counts on the offsets in it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ir.target.c_sizes import c_size
from ir.target.first_fit import Lifetime, ScratchSlots, ScratchSpace

BLOCK = "scratch"
SCRATCH = " (scratch)"
"""In the report, ends the name of an op's scratch space."""
_MOST_SEPARATE = 200
"""Any more go in the block: `ctypes` can pass only 1,024 words."""

_ISSUED = re.compile(rf"{BLOCK}(?:, {BLOCK}_offset)? \+ .*? \+ 0 \* (\d+)")
_BLOCK_NAME = re.compile(rf"(?<![\w.>]){BLOCK}(?:_offset)?\b")

Packer = Callable[[Sequence["Temporary"], int], Sequence[int]]
"""Gives offsets that are multiples of the second argument, for buffers of known sizes."""


@dataclass(eq=False)
class Temporary:
    """One scratch buffer."""

    owner: Scratch
    number: int
    size: int
    live: Lifetime | None
    label: str
    """Its name in the report."""
    name: str = BLOCK
    """The C parameter that holds it."""
    offset: int = 0
    """In the block. It is chosen as late as possible, since buffers pack best together."""


class Scratch:
    def __init__(self, alignment: int, has_names: bool, pack: Packer, may_separate: bool, is_stepwise: bool) -> None:
        self._alignment, self._has_names, self._pack = alignment, has_names, pack
        self._may_separate = may_separate
        self._separates = may_separate and is_stepwise
        self._is_pinned = False
        """Whether the generator has seen where something lies in the block, other than through `c_address`."""
        self._issued: dict[str, tuple[Temporary, bool]] = {}
        self._all: list[Temporary] = []
        self._place_afresh()

    def _place_afresh(self) -> None:
        self.separate: list[Temporary] = []
        self._waiting: list[Temporary] = []
        self._space = (ScratchSlots if self._has_names else ScratchSpace)(self._alignment)
        for temporary in self._all:
            self._admit(temporary)

    def _admit(self, temporary: Temporary) -> None:
        if self._separates and len(self.separate) < _MOST_SEPARATE:
            temporary.name, temporary.offset = f"{BLOCK}{len(self.separate)}", 0
            self.separate.append(temporary)
        else:
            self._waiting.append(temporary)

    def take(self, size: int, live: Lifetime | None, label: str) -> Temporary:
        self._all.append(temporary := Temporary(self, len(self._all), size, live, label))
        self._admit(temporary)
        return temporary

    def _settle(self) -> None:
        waiting, self._waiting = self._waiting, []
        space, is_first = self._space, self._space.size == 0
        for temporary in waiting:
            temporary.offset = space.take(temporary.size, temporary.live)
        if is_first and len(waiting) > 2 and not self._has_names:
            packed, offsets = ScratchSpace(self._alignment), self._pack(waiting, self._alignment)
            for temporary, offset in zip(waiting, offsets, strict=True):
                packed.hold(offset, temporary.size, temporary.live)
            if packed.size < space.size:
                self._space = packed
                for temporary, offset in zip(waiting, offsets, strict=True):
                    temporary.offset = offset

    def offset_of(self, temporary: Temporary) -> int:
        self._is_pinned = True
        self._settle()
        return temporary.offset

    def block_bytes(self) -> int:
        """0 only if no buffer is in the block."""
        if len(self._all) == len(self.separate):
            return 0
        self._is_pinned = True
        self._settle()
        return 1 if self._space.size == 0 else self._space.size

    def c_address(self, temporary: Temporary, is_pointer: bool) -> str:
        """A pointer to bytes, or `base, offset`. One in the block ends in a mark that `relocate` knows it by."""
        text = self._address(temporary, is_pointer)
        if temporary.name == BLOCK and not self._is_pinned:
            text += f" + 0 * {temporary.number}"
            self._issued[text] = temporary, is_pointer
        return text

    def _address(self, temporary: Temporary, is_pointer: bool) -> str:
        self._settle()
        start = temporary.name if is_pointer else f"{temporary.name}, {temporary.name}_offset"
        return f"{start} + {c_size(temporary.offset)}" if temporary.name == BLOCK else start

    def relocate(self, statements: list[str]) -> list[str]:
        """Take the buffers out of the block, if these statements are sure to be all that knows where they are.

        So a generator that only passes `c_argument`s to `c_function` need not ask for separate buffers.
        """
        found = {match[0] for statement in statements for match in _ISSUED.finditer(statement)}
        is_movable = not self._is_pinned and found == self._issued.keys()
        if is_movable and not any(_BLOCK_NAME.search(_ISSUED.sub("", statement)) for statement in statements):
            self._separates = self._may_separate
            self._place_afresh()
        self._is_pinned = True

        def address(match: re.Match[str]) -> str:
            return self._address(*self._issued[match[0]]) if match[0] in self._issued else match[0]

        return [_ISSUED.sub(address, statement) for statement in statements]
