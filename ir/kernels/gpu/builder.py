"""Builds one kernel: its memory, its control flow and its index arithmetic."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ir.core.index import Atom, Division, Index, Position, Variable, unflatten
from ir.core.kernel import Lanes
from ir.core.types import I32, UI32, UI64, Type
from ir.kernels.gpu.arithmetic import Arithmetic, immediate, register_type, storage_type
from ir.kernels.gpu.kernel import (
    SHARED_ALIGNMENT,
    Address,
    Assign,
    Barrier,
    Body,
    Branch,
    Kernel,
    Load,
    Loop,
    Memory,
    Primitive,
    Register,
    Scalar,
    Statement,
    Store,
)
from ir.support.errors import UnsupportedError

T = TypeVar("T")

UNROLLED_TRIPS = 9
"""The longest loop that is written out: a 3 x 3 window."""

INDEX_LIMIT = 1 << 31


@dataclass
class _Scope:
    statements: list[Statement] = field(default_factory=list)
    known: dict[Hashable, Any] = field(default_factory=dict)


class GpuBuilder(Arithmetic):
    """Each pure value is made once, in the outermost scope that has its operands, so loops need no clean-up."""

    def __init__(self, schedule: str, groups: int, threads: int) -> None:
        self._schedule, self.groups, self.threads = schedule, groups, threads
        self._scopes = [_Scope()]
        self._depths: list[int] = []
        """The scope of each register."""
        self._divisions: dict[Atom, Scalar] = {}
        self._shared: list[Memory] = []
        self.parameters: dict[Any, Memory] = {}
        """By the buffer that a launch passes."""
        self.on_failure: Callable[[str], None] | None = None
        self.thread = Index.of(Variable(0, threads - 1, self.assign("thread", UI32)))
        self.group = Index.of(Variable(0, groups - 1, self.assign("group", UI32)))

    def finish(self) -> Kernel:
        (scope,) = self._scopes
        memories = tuple(self.parameters.values()), tuple(self._shared)
        return Kernel(self._schedule, self.groups, self.threads, *memories, tuple(scope.statements))

    # Values.

    def _register(self, type: Type, depth: int | None = None) -> Register:
        self._depths.append(len(self._scopes) - 1 if depth is None else depth)
        return Register(len(self._depths) - 1, type)

    def _depth(self, value: Scalar) -> int:
        return self._depths[value.number] if isinstance(value, Register) else 0

    def assign(self, primitive: Primitive, type: Type, *operands: Scalar) -> Register:
        depth = max(map(self._depth, operands), default=0)
        scope, key = self._scopes[depth], (primitive, type, operands)
        result: Register | None = scope.known.get(key)
        if result is None:
            result = scope.known[key] = self._register(type, depth)
            scope.statements.append(Assign(result, primitive, operands))
        return result

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gave for `key` before, if that code is sure to have run by now."""
        for scope in self._scopes:
            if key in scope.known:
                known: T = scope.known[key]
                return known
        made = self._scopes[-1].known[key] = make()
        return made

    # Indices.

    def _atom(self, atom: Atom) -> Scalar:
        if isinstance(atom, Variable):
            value: Scalar = atom.value
            return value
        assert isinstance(atom, Division)
        if atom not in self._divisions:
            operands = self._index(atom.dividend), immediate(atom.divisor, UI32)
            self._divisions[atom] = self.assign("rem" if atom.is_remainder else "div", UI32, *operands)
        return self._divisions[atom]

    def _index(self, index: Index) -> Scalar:
        if max(-index.low, index.high) >= INDEX_LIMIT:
            raise UnsupportedError("the GPU kernels count elements in 31 bits")
        terms = [
            self._atom(atom) if factor == 1 else self.assign("mul", UI32, self._atom(atom), immediate(factor, UI32))
            for atom, factor in index.terms
        ]
        terms.sort(key=self._depth)
        if index.constant or not terms:
            terms.append(immediate(index.constant, UI32))
        total = terms[0]
        for term in terms[1:]:
            total = self.assign("add", UI32, total, term)
        return total

    def from_index(self, index: Index, type: Type) -> Lanes:
        value = Lanes(self, self._index(index), UI32)
        return self.cast(value if type == UI32 or index.low >= 0 else self.cast(value, I32), type)

    def to_index(self, x: Lanes, extent: int) -> Index:
        # A failed check doesn't stop the other threads, or this one: stay inside the buffer regardless.
        unsigned = self.cast(x, UI64 if x.type.byte_size == 8 else UI32)
        return Index.of(Variable(0, extent - 1, self.cast(self.minimum(unsigned, extent - 1), UI32).value))

    def clamped(self, index: Index, extent: int) -> Index:
        """`index`, or the last of `extent` where it lies beyond. For threads whose result is not stored."""
        if index.high < extent:
            return index
        return self.once((index, extent), lambda: self.to_index(self.from_index(index, UI32), extent))

    def split(self, index: Index, shape: Sequence[int]) -> Position:
        """Like `unflatten`, giving plain variables, which keep later arithmetic short."""
        return tuple(self.named(part) for part in unflatten(index, shape))

    def named(self, index: Index, extent: int = INDEX_LIMIT) -> Index:
        """`index` as a plain variable. A test around this code may have shown that it is below `extent`."""
        return Index.of(Variable(index.low, min(index.high, extent - 1), self._index(index)))

    # Memory.

    def parameter(self, buffer: Hashable, element: Type, size: int, written: bool) -> Memory:
        if buffer not in self.parameters:
            name = f"p{len(self.parameters)}"
            self.parameters[buffer] = Memory(name, storage_type(element), size, "output" if written else "input")
        return self.parameters[buffer]

    def shared(self, element: Type, size: int) -> Memory:
        """An array for the work-group. Half-precision floats keep all their bits in it."""
        self._shared.append(Memory(f"s{len(self._shared)}", storage_type(register_type(element)), size, "shared"))
        return self._shared[-1]

    def _address(self, memory: Memory, index: Index) -> Address:
        alignment = width = memory.element.byte_size
        if memory.space == "shared":
            steps = (index.constant, *(factor for _, factor in index.terms))
            alignment = math.gcd(SHARED_ALIGNMENT, *(step * width for step in steps))
        return Address(memory, self._index(index - index.constant), index.constant, alignment)

    def load(self, memory: Memory, index: Index, element: Type) -> Lanes:
        address = self._address(memory, index)

        def read() -> Lanes:
            result = self._register(memory.element)
            self._scopes[-1].statements.append(Load(result, address))
            if memory.element == register_type(element):
                return Lanes(self, result, element)
            return self.from_storage(Lanes(self, result, memory.element), element)

        return self.once(address, read) if memory.space == "input" else read()

    def store(self, memory: Memory, index: Index, x: Lanes) -> None:
        value = x.value if x.value.type == memory.element else self.to_storage(x).value
        self._scopes[-1].statements.append(Store(self._address(memory, index), value))

    def barrier(self) -> None:
        """Every thread must reach it, so keep it out of branches."""
        self._scopes[-1].statements.append(Barrier())

    # Control flow.

    def _body(self, build: Callable[[], Sequence[Lanes]]) -> tuple[Body, Sequence[Lanes]]:
        self._scopes.append(_Scope())
        values = build()
        return Body(tuple(self._scopes.pop().statements), tuple(value.value for value in values)), values

    def _like(self, values: Sequence[Lanes], depth: int | None = None) -> list[Lanes]:
        return [Lanes(self, self._register(value.value.type, depth), value.type) for value in values]

    def loop(
        self, trips: int, initial: Sequence[Lanes], step: Callable[[Index, Sequence[Lanes]], Sequence[Lanes]]
    ) -> Sequence[Lanes]:
        """Like `fold` over one extent, and never written out."""
        if trips <= 1:
            return step(Index(), initial) if trips else initial
        depth = len(self._scopes)
        counter, carried = self._register(UI32, depth), self._like(initial, depth)
        body, _ = self._body(lambda: step(Index.of(Variable(0, trips - 1, counter)), carried))
        results = self._like(initial)
        loop = Loop(_values(results), counter, trips, _values(carried), _values(initial), body)
        self._scopes[-1].statements.append(loop)
        return results

    def fold(
        self,
        extents: Sequence[int],
        initial: Sequence[Lanes],
        step: Callable[[Position, Sequence[Lanes]], Sequence[Lanes]],
    ) -> Sequence[Lanes]:
        if math.prod(extents) <= UNROLLED_TRIPS:
            for position in itertools.product(*map(range, extents)):
                initial = step(tuple(map(Index, position)), initial)
            return initial

        def inner(index: Index, carried: Sequence[Lanes]) -> Sequence[Lanes]:
            return self.fold(extents[1:], carried, lambda rest, values: step((index, *rest), values))

        return self.loop(extents[0], initial, inner)

    def branch(
        self, condition: Lanes, then: Callable[[], Sequence[Lanes]], otherwise: Callable[[], Sequence[Lanes]]
    ) -> Sequence[Lanes]:
        (first, values), (second, _) = self._body(then), self._body(otherwise)
        results = self._like(values)
        self._scopes[-1].statements.append(Branch(_values(results), condition.value, first, second))
        return results

    def when(self, condition: Lanes, body: Callable[[], object]) -> None:
        self.branch(condition, lambda: (body(), ())[1], tuple)

    def when_inside(self, position: Position, shape: Sequence[int], body: Callable[[], object]) -> None:
        """Run `body` where `position`, which is never negative, lies inside `shape`."""
        axes = list(zip(position, shape, strict=True))
        if any(index.low >= size for index, size in axes):
            return
        tests = [self.from_index(index, UI32) < size for index, size in axes if index.high >= size]
        if not tests:
            body()
            return
        for test in tests[1:]:
            tests[0] &= test
        self.when(tests[0], body)

    def check(self, condition: Lanes, message: str) -> None:
        report = self.on_failure
        assert report is not None
        self.when(self.compare("eq", condition, 0), lambda: report(message))


def _values(lanes: Sequence[Lanes]) -> tuple[Any, ...]:
    return tuple(x.value for x in lanes)
