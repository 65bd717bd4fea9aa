"""The skeleton of a kernel: blocks, loops, branches and index arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from ir.core.attributes import Attribute, IntegerAttr
from ir.core.index import Atom, Division, Index, Variable
from ir.core.operation import Block, Op, Region, Value
from ir.core.types import I1, INDEX, Type
from ir.dialects import arith, scf

T = TypeVar("T")


def attributes_of(kind: type[Op], /, **values: Any) -> dict[str, Attribute]:
    stored: dict[str, Attribute] = {}
    for name, value in values.items():
        kind.attribute_fields[name].store(stored, value)
    return stored


class Code:
    """Appends ops to the innermost open block. Ops are made unchecked, since a model has tens of thousands.

    A loop or a branch joins its parent block only when it is complete. So whatever it needs from outside can
    still be appended there, and index arithmetic lands in the outermost block that knows its variables.
    """

    def __init__(self, entry: Block) -> None:
        self._blocks = [entry]
        self._memos: list[dict[Hashable, Any]] = [{}]
        self._constants: dict[Attribute, Value] = {}
        self._numbers: dict[int, Value] = {}
        self._sums: dict[tuple[tuple[Atom, int], ...], tuple[Value, int]] = {}

    def emit(
        self,
        kind: type[Op],
        operands: Sequence[Value],
        type: Type,
        attributes: dict[str, Attribute] | None = None,
        depth: int = -1,
    ) -> Value:
        """Append an op with one result, to the open block at `depth`."""
        return self._blocks[depth].insert(kind(operands, (type,), attributes), None).results[0]

    def append(self, op: Op) -> None:
        self._blocks[-1].insert(op, None)

    def literal(self, value: Attribute, type: Type) -> Value:
        if value not in self._constants:
            self._constants[value] = self.emit(arith.Constant, (), type, {"value": value}, depth=0)
        return self._constants[value]

    def recall(self, key: Hashable) -> Any:
        """What `remember` stored in a block that is still open, or None."""
        for memo in reversed(self._memos):
            if (found := memo.get(key)) is not None:
                return found
        return None

    def remember(self, key: Hashable, value: Any) -> None:
        self._memos[-1][key] = value

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gave for `key` before, if that code is sure to have run by now."""
        found: T | None = self.recall(key)
        if found is None:
            found = make()
            self.remember(key, found)
        return found

    # Indices.

    def number(self, value: int) -> Value:
        if value not in self._numbers:
            self._numbers[value] = self.literal(IntegerAttr(value, INDEX), INDEX)
        return self._numbers[value]

    def variable(self, value: Value, low: int, high: int) -> Index:
        """An `index` value of the innermost block, known to lie from `low` to `high`."""
        return Index.of(Variable(low, high, (value, len(self._blocks) - 1)))

    def index_value(self, index: Index | int) -> Value:
        if not isinstance(index, Index):
            return self.number(index)
        if not index.terms:
            return self.number(index.constant)
        total, _ = self._sum(index.terms)
        # The constant is added next to its use, where it becomes part of an address.
        return self.emit(arith.AddI, (total, self.number(index.constant)), INDEX) if index.constant else total

    def _sum(self, terms: tuple[tuple[Atom, int], ...]) -> tuple[Value, int]:
        """A sum's value, and the depth of the block that computes it."""
        found = self._sums.get(terms)
        if found is None:
            found = self._sums[terms] = self._term(*terms[0]) if len(terms) == 1 else self._add_innermost(terms)
        return found

    def _add_innermost(self, terms: tuple[tuple[Atom, int], ...]) -> tuple[Value, int]:
        last = max(reversed(terms), key=lambda term: self._sum((term,))[1])
        addend, depth = self._sum((last,))
        rest, _ = self._sum(tuple(term for term in terms if term is not last))
        return self.emit(arith.AddI, (rest, addend), INDEX, depth=depth), depth

    def _term(self, atom: Atom, factor: int) -> tuple[Value, int]:
        if factor != 1:
            value, depth = self._sum(((atom, 1),))
            return self.emit(arith.MulI, (value, self.number(factor)), INDEX, depth=depth), depth
        if isinstance(atom, Variable):
            defined: tuple[Value, int] = atom.value
            return defined
        assert isinstance(atom, Division)
        value, depth = self._sum(atom.dividend.terms)
        if atom.dividend.constant:
            value = self.emit(arith.AddI, (value, self.number(atom.dividend.constant)), INDEX, depth=depth)
        kind = arith.RemUI if atom.is_remainder else arith.DivUI
        return self.emit(kind, (value, self.number(atom.divisor)), INDEX, depth=depth), depth

    def clamp(self, index: Index, low: int, high: int) -> Index:
        if index.high <= low or low == high:
            return Index(low)
        if index.low >= high:
            return Index(high)
        if low <= index.low and index.high <= high:
            return index
        value = self.index_value(index)
        if index.low < low:
            value = self.emit(arith.MaxSI, (value, self.number(low)), INDEX)
        if index.high > high:
            value = self.emit(arith.MinSI, (value, self.number(high)), INDEX)
        return self.variable(value, max(low, index.low), min(high, index.high))

    def is_below(self, index: Index, bound: int) -> Value:
        operands = (self.index_value(index), self.number(bound))
        return self.emit(arith.CmpI, operands, I1, attributes_of(arith.CmpI, predicate="slt"))

    # Control flow.

    @contextmanager
    def _inside(self, block: Block) -> Iterator[None]:
        self._blocks.append(block)
        self._memos.append({})
        try:
            yield
        finally:
            self._blocks.pop()
            self._memos.pop()

    @contextmanager
    def loop(self, stop: Index | int, start: Index | int = 0) -> Iterator[Index]:
        first, end = Index.of(start), Index.of(stop)
        if end - first == Index(1):
            yield first
            return
        bounds = (self.index_value(first), self.index_value(end), self.number(1))
        body = Block([INDEX])
        with self._inside(body):
            yield self.variable(body.arguments[0], first.low, max(first.low, end.high - 1))
        body.append(scf.Yield())
        self.append(scf.For(bounds, regions=[Region([body])]))

    def carry(
        self, count: Index | int, initial: Sequence[Value], step: Callable[[Index, Sequence[Value]], Sequence[Value]]
    ) -> Sequence[Value]:
        """A loop that passes values from each iteration to the next."""
        if isinstance(count, int) and count <= 1:
            return step(Index(), initial) if count else initial
        types = [value.type for value in initial]
        body = Block([INDEX, *types])
        with self._inside(body):
            carried = step(self.variable(body.arguments[0], 0, Index.of(count).high - 1), body.arguments[1:])
        body.append(scf.Yield(carried))
        bounds = (self.number(0), self.index_value(count), self.number(1))
        op = scf.For((*bounds, *initial), types, regions=[Region([body])])
        self.append(op)
        return op.results

    def choose(
        self,
        condition: Value,
        then: Callable[[], Sequence[Value] | None],
        otherwise: Callable[[], Sequence[Value] | None] | None = None,
    ) -> Sequence[Value]:
        regions = [Region(), Region()]
        for region, side in zip(regions, (then, otherwise), strict=True):
            if side is not None:
                with self._inside(region.append(Block())):
                    values = side() or ()
                region.block.append(scf.Yield(values))
        op = scf.If((condition,), [value.type for value in values], regions=regions)
        self.append(op)
        return op.results

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        body = Block()
        with self._inside(body):
            yield
        body.append(scf.Yield())
        self.append(scf.If((condition,), regions=[Region([body]), Region()]))

    def if_below(
        self, index: Index, bound: int, then: Callable[[], None], otherwise: Callable[[], None] | None = None
    ) -> None:
        """Branch on `index < bound`, at compile time where its range allows."""
        if index.high < bound:
            then()
        elif index.low < bound:
            self.choose(self.is_below(index, bound), then, otherwise)
        elif otherwise is not None:
            otherwise()

    def piece(self, number: Index, count: int, size: int, body: Callable[[Index, int], None]) -> None:
        """Call `body(start, length)` for piece `number` of `count`: in one branch if it is whole, else in another."""
        whole, rest = divmod(count, size)
        self.if_below(number, whole, lambda: body(number * size, size), lambda: body(Index(whole * size), rest))

    def in_pieces(self, count: int, size: int, body: Callable[[Index, int], None], skipped: Index | int = 0) -> None:
        """Call `body(start, length)` for the whole pieces of `count` past the `skipped` ones, and for any rest."""
        if count >= size:
            with self.loop(count // size, skipped) as piece:
                body(piece * size, size)
        if count % size:
            body(Index(count - count % size), count % size)
