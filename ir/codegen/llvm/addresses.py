"""Strength reduction of addresses, for x86.

LLVM's own pass takes twice as long on unrolled kernels as all the rest of code generation. Kernels index flat
buffers by sums of loop counters and constants, so little is needed: an innermost loop steps a pointer for each
stream of accesses, and each access adds a constant to one. A `freeze` hides counters and pointers from LLVM's pass.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

Terms = tuple[tuple[str, int], ...]
"""LLVM names with their factors, sorted."""

Sum = tuple[Terms, int]

_MOST_TERMS = 8
_MOST_POINTERS = 6
"""In one loop. Further streams share an offset instead, so that what doesn't fit in registers is only read."""


def sum_of(operand: str) -> Sum:
    return (((operand, 1),), 0) if operand[0] == "%" else ((), int(operand))


def scaled(value: Sum, factor: int) -> Sum:
    terms, constant = value
    return tuple([(name, _wrapped(scale * factor)) for name, scale in terms]), _wrapped(constant * factor)


def added(a: Sum, b: Sum) -> Sum | None:
    """None where the sum is too long to be worth keeping."""
    terms = a[0] or b[0]
    if a[0] and b[0]:
        merged = dict(a[0])
        for name, scale in b[0]:
            merged[name] = _wrapped(merged.get(name, 0) + scale)
        terms = tuple(sorted(merged.items()))
    return (terms, _wrapped(a[1] + b[1])) if len(terms) <= _MOST_TERMS else None


def _wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


class _Stream(NamedTuple):
    """A pointer or an offset that every iteration moves by `distance` bytes."""

    name: str
    type: str
    first: str
    distance: int


@dataclass
class InnerLoop:
    """An innermost loop, and the lines that its pointers add to it."""

    counter: str
    lower: str
    step: int
    before: list[str] = field(default_factory=list)
    streams: list[_Stream] = field(default_factory=list)
    shared: dict[object, str] = field(default_factory=dict)

    def is_outside(self, operand: str) -> bool:
        """Whether an operand is defined before the loop. Names are numbered in order."""
        return operand[0] != "%" or int(operand[2:]) < int(self.counter[2:])

    def heads(self, entry: str, latch: str) -> list[str]:
        """What follows the loop's own phis."""
        phis = [
            f"{name}.now = phi {type} [{first}, %{entry}], [{name}.next, %{latch}]"
            for name, type, first, _ in self.streams
        ]
        return phis + [f"{name} = freeze {type} {name}.now" for name, type, _, _ in self.streams]

    def steps(self) -> list[str]:
        return [
            f"{name}.next = {f'getelementptr i8, ptr {name}, i64' if type == 'ptr' else f'add i64 {name},'} {distance}"
            for name, type, _, distance in self.streams
        ]


class Addresses:
    """The sums that a function's indices are, and the pointers made from them."""

    def __init__(self, lines: list[str], fresh_name: Callable[[], str]) -> None:
        self._sums: dict[str, Sum] = {}
        self.loop: InnerLoop | None = None
        self._lines = lines
        self._name = fresh_name
        self._bases: dict[tuple[str, str, Terms, int], str] = {}

    def _sum(self, operand: str) -> Sum:
        return self._sums.get(operand) or sum_of(operand)

    def record(self, name: str, instruction: str, lhs: str, rhs: str) -> None:
        """Note the result of an instruction on 64-bit integers, if it is a sum."""
        a, b = self._sum(lhs), self._sum(rhs)
        if instruction == "mul" and not (a[0] and b[0]):
            self._sums[name] = scaled(a, b[1]) if a[0] else scaled(b, a[1])
        elif instruction in ("add", "sub") and (total := added(a, b if instruction == "add" else scaled(b, -1))):
            self._sums[name] = total

    def element(self, block: str, buffer: str, index: str, size: int) -> str:
        """The address of element `index` of `size` bytes, for use in the block being written."""
        terms, constant = self._sum(index)
        key = (block, buffer, terms, size)
        base = self._bases.get(key)
        if base is None:
            base = self._bases[key] = self._base(buffer, scaled((terms, 0), size)[0])
        return self._offset(self._lines, base, ((), _wrapped(constant * size)))

    def _base(self, buffer: str, terms: Terms) -> str:
        loop = self.loop
        if loop is None or not loop.is_outside(buffer):
            return self._offset(self._lines, buffer, (terms, 0))
        fixed = tuple(term for term in terms if loop.is_outside(term[0]))
        irregular = tuple(term for term in terms if term not in fixed and term[0] != loop.counter)
        pace = dict(terms).get(loop.counter, 0)
        key = (buffer, fixed, pace)
        if key not in loop.shared:
            start = added((fixed, 0), scaled(sum_of(loop.lower), pace))
            if start is None:
                return self._offset(self._lines, buffer, (terms, 0))
            loop.shared[key] = self._offset(loop.before, buffer, start)
            if pace and len(loop.streams) < _MOST_POINTERS:
                loop.shared[key] = self._stream(loop, "ptr", loop.shared[key], pace)
        pointer = loop.shared[key]
        if pace and all(pointer != stream.name for stream in loop.streams):
            if pace not in loop.shared:
                loop.shared[pace] = self._stream(loop, "i64", "0", pace)
            irregular += ((loop.shared[pace], 1),)
        return self._offset(self._lines, pointer, (irregular, 0))

    def _stream(self, loop: InnerLoop, type: str, first: str, pace: int) -> str:
        loop.streams.append(_Stream(self._name(), type, first, _wrapped(pace * loop.step)))
        return loop.streams[-1].name

    def _offset(self, lines: list[str], pointer: str, distance: Sum) -> str:
        terms, constant = distance
        for name, scale in (*terms, *([(str(constant), 1)] if constant else ())):
            if scale != 1:
                name, factor = self._name(), name
                lines.append(f"{name} = mul i64 {factor}, {scale}")
            pointer, base = self._name(), pointer
            lines.append(f"{pointer} = getelementptr i8, ptr {base}, i64 {name}")
        return pointer
