"""The skeleton of a kernel: blocks, loops, branches and index arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from ir.core.attributes import Attribute, IntegerAttr
from ir.core.builder import Builder
from ir.core.index import Atom, Division, Index, Scaled, Variable
from ir.core.operation import Block, Op, Region, Value
from ir.core.sizes import Size, certainly, maximum, minimum, named, names_in, possibly
from ir.core.sizes.algebra import Operation
from ir.core.types import I1, INDEX, Type
from ir.dialects import arith, scf
from ir.dialects.size import size_operation

T = TypeVar("T")

_FINER_PIECE = 8


def attributes_of(kind: type[Op], /, **values: Any) -> dict[str, Attribute]:
    stored: dict[str, Attribute] = {}
    for name, value in values.items():
        kind.attribute_fields[name].store(stored, value)
    return stored


def _last(first: int, end: int) -> int:
    """The greatest value of a loop's counter, in whatever iterations there are."""
    return first if certainly(end <= first) else end - 1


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
        self.size_names: dict[str, Value] = {}
        """The named sizes that the code reads, each with a value that must become a parameter."""
        self._locals: dict[str, tuple[Value, int]] = {}
        """Sizes that the kernel itself computes, each with the depth of its block."""
        self._sums: dict[tuple[tuple[Atom, int], ...], tuple[Value, int]] = {}
        self.division_depth = 0
        """That of the innermost block that divides an index."""

    @property
    def depth(self) -> int:
        """That of the innermost open block."""
        return len(self._blocks) - 1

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
            if isinstance(value, Size):
                self._numbers[value], _ = value.fold(lambda n: (self.number(n), 0), self._named, self._operate)
            else:
                self._numbers[value] = self.literal(IntegerAttr(value, INDEX), INDEX)
        return self._numbers[value]

    def _named(self, name: str) -> tuple[Value, int]:
        if name in self._locals:
            return self._locals[name]
        if name not in self.size_names:
            self.size_names[name] = Value(INDEX, self._blocks[0], -1)
        return self.size_names[name], 0

    def _operate(self, operation: Operation, a: tuple[Value, int], b: tuple[Value, int]) -> tuple[Value, int]:
        depth, key = max(a[1], b[1]), (operation, a[0], b[0])
        if key not in self._memos[depth]:
            self._memos[depth][key] = size_operation(Builder(self._blocks[depth]), operation, a[0], b[0])
        return self._memos[depth][key], depth

    def _depth_of(self, *sizes: int) -> int:
        return max((self._locals[name][1] for name in names_in(*sizes) if name in self._locals), default=0)

    def size_of(self, index: Index) -> int:
        """An index that is never negative as an extent, for use in the innermost block."""
        if not index.terms:
            return index.constant
        # No name of the model's has a backslash.
        name = f"\\{len(self._locals)}"
        self._locals[name] = self.index_value(index), self.depth
        return named(name)

    def variable(self, value: Value, low: int, high: int) -> Index:
        """An `index` value of the innermost block, known to lie from `low` to `high`."""
        return Index.of(Variable(low, high, (value, self.depth)))

    def index_value(self, index: Index | int) -> Value:
        if not isinstance(index, Index):
            return self.number(index)
        if not index.terms:
            return self.number(index.constant)
        total, _ = self._sum(index.terms)
        # The constant is added next to its use, where it becomes part of an address.
        return self.emit(arith.AddI, (total, self.number(index.constant)), INDEX) if index.constant != 0 else total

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
        if isinstance(atom, Scaled):
            value, depth = self._sum(((atom.atom, 1),))
            depth = max(depth, self._depth_of(atom.extent))
            return self.emit(arith.MulI, (value, self.number(atom.extent)), INDEX, depth=depth), depth
        assert isinstance(atom, Division)
        value, depth = self._sum(atom.dividend.terms)
        depth = max(depth, self._depth_of(atom.dividend.constant, atom.divisor))
        if atom.dividend.constant != 0:
            value = self.emit(arith.AddI, (value, self.number(atom.dividend.constant)), INDEX, depth=depth)
        self.division_depth = max(self.division_depth, depth)
        kind = arith.RemUI if atom.is_remainder else arith.DivUI
        # This may be hoisted out of a loop over an extent of zero.
        return self.emit(kind, (value, self.number(maximum(atom.divisor, 1))), INDEX, depth=depth), depth

    def clamp(self, index: Index, low: int, high: int) -> Index:
        if certainly(index.high <= low) or low == high:
            return Index(low)
        if certainly(index.low >= high):
            return Index(high)
        if not index.terms:
            return Index(minimum(maximum(index.constant, low), high))
        is_low, is_high = possibly(index.low < low), possibly(index.high > high)
        if not is_low and not is_high:
            return index
        value = self.index_value(index)
        if is_low:
            value = self.emit(arith.MaxSI, (value, self.number(low)), INDEX)
        if is_high:
            value = self.emit(arith.MinSI, (value, self.number(high)), INDEX)
        return self.variable(value, low if is_low else index.low, high if is_high else index.high)

    def is_below(self, index: Index, bound: Index | int) -> Value:
        operands = (self.index_value(index), self.index_value(bound))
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
            yield self.variable(body.arguments[0], first.low, _last(first.low, end.high))
        body.append(scf.Yield())
        self.append(scf.For(bounds, regions=[Region([body])]))

    def carry(
        self, count: Index | int, initial: Sequence[Value], step: Callable[[Index, Sequence[Value]], Sequence[Value]]
    ) -> Sequence[Value]:
        """A loop that passes values from each iteration to the next."""
        if (known := Index.of(count).number) is not None and known <= 1:
            return step(Index(), initial) if known else initial
        types = [value.type for value in initial]
        body = Block([INDEX, *types])
        with self._inside(body):
            carried = step(self.variable(body.arguments[0], 0, Index.of(count).high - 1), body.arguments[1:])
        body.append(scf.Yield(carried))
        bounds = (self.number(0), self.index_value(count), self.number(1))
        op = scf.For((*bounds, *initial), types, regions=[Region([body])])
        self.append(op)
        return op.results

    def carry_while(
        self,
        initial: Sequence[Value],
        condition: Callable[[Sequence[Value]], Value],
        step: Callable[[Sequence[Value]], Sequence[Value]],
    ) -> Sequence[Value]:
        types = [value.type for value in initial]
        before, after = Block(types), Block(types)
        with self._inside(before):
            self.append(scf.Condition((condition(before.arguments), *before.arguments)))
        with self._inside(after):
            self.append(scf.Yield(step(after.arguments)))
        op = scf.While(initial, types, regions=[Region([before]), Region([after])])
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
        self, index: Index, bound: Index | int, then: Callable[[], None], otherwise: Callable[[], None] | None = None
    ) -> None:
        """Branch on `index < bound`, at compile time where its range allows."""
        excess = index - bound
        if certainly(excess.high < 0):
            then()
        elif possibly(excess.low < 0):
            self.choose(self.is_below(index, bound), then, otherwise)
        elif otherwise is not None:
            otherwise()

    def piece(self, number: Index, count: int, size: int, body: Callable[[Index, int], None]) -> None:
        """Call `body(start, length)` for piece `number` of `count`: in one branch if it is whole, else in another."""
        whole, rest = divmod(count, size)
        last = partial(self._rest, Index(whole * size), Index(rest), body) if rest != 0 else None
        if last is None:
            body(number * size, size)
        else:
            self.if_below(number, whole, lambda: body(number * size, size), last)

    def in_pieces(
        self, count: Index | int, size: int, body: Callable[[Index, int], None], skipped: Index | int = 0
    ) -> None:
        """Call `body(start, length)` for the whole pieces of `count` past the `skipped` ones, and for any rest."""
        whole, rest = divmod(Index.of(count), size)
        if possibly(whole.high > 0):
            with self.loop(whole, skipped) as piece:
                body(piece * size, size)
        self._rest(whole * size, rest, body)

    def _rest(self, start: Index, count: Index, body: Callable[[Index, int], None]) -> None:
        """Code is made for a length, so a rest whose length only the run knows goes in smaller pieces."""
        if count.number is None:
            size = _FINER_PIECE if possibly(count.high >= 2 * _FINER_PIECE) else 1
            self.in_pieces(count, size, lambda offset, length: body(start + offset, length))
        elif count.number:
            body(start, count.number)
