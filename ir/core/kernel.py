"""How an op states its computation once, for a CPU loop, a matmul's epilogue and a GPU kernel alike."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, Literal

from ir.core.facts import Trait
from ir.core.index import Index, Position, broadcast_position
from ir.core.operation import Op
from ir.core.sizes import Condition, certainly, possibly
from ir.core.types import I1, I32, I64, FloatType, IntegerType, TensorType, Type
from ir.support.rounding import even_piece

Function = Literal[
    "abs", "ceil", "floor", "round", "trunc", "sqrt", "exp", "expm1", "log", "log1p", "erf", "tanh",
    "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh",
]  # fmt: skip
"""`round` rounds halves to even. All but `abs` take floats."""

Operator = Literal["add", "sub", "mul", "div", "rem", "pow", "max", "min", "and", "or", "xor", "shl", "shr"]
"""Integers wrap; their `div` and `rem` truncate, and give 0 for a zero divisor. `max` and `min` keep NaN.
A shift by a negative count, or by the width or more, shifts every bit out. `pow` takes floats."""

Predicate = Literal["eq", "ne", "lt", "le", "gt", "ge"]
Reduction = Literal["add", "mul", "max", "min"]

LONGEST_SUM = 384
"""A running total of n floats may be off by 2.2e-8 * n of itself, so longer sums are made of shorter ones."""
_MOST_SUBTOTALS = 32


class Lanes:
    """One element, or a vector of them, while a kernel is being built. Python numbers mix in freely."""

    __slots__ = ("builder", "type", "value")

    def __init__(self, builder: KernelBuilder, value: Any, type: Type) -> None:
        self.builder = builder
        self.value = value
        """The builder's own handle."""
        self.type = type
        """The element type, as the tensor has it."""

    def __add__(self, other: Number) -> Lanes:
        return self.builder.binary("add", self, other)

    def __sub__(self, other: Number) -> Lanes:
        return self.builder.binary("sub", self, other)

    def __rsub__(self, other: float) -> Lanes:
        return self.builder.binary("sub", other, self)

    def __mul__(self, other: Number) -> Lanes:
        return self.builder.binary("mul", self, other)

    def __truediv__(self, other: Number) -> Lanes:
        return self.builder.binary("div", self, other)

    def __rtruediv__(self, other: float) -> Lanes:
        return self.builder.binary("div", other, self)

    def __and__(self, other: Number) -> Lanes:
        return self.builder.binary("and", self, other)

    def __or__(self, other: Number) -> Lanes:
        return self.builder.binary("or", self, other)

    def __xor__(self, other: Number) -> Lanes:
        return self.builder.binary("xor", self, other)

    def __lshift__(self, other: Number) -> Lanes:
        return self.builder.binary("shl", self, other)

    def __rshift__(self, other: Number) -> Lanes:
        return self.builder.binary("shr", self, other)

    def __neg__(self) -> Lanes:
        return self * -1

    def __invert__(self) -> Lanes:
        assert isinstance(self.type, IntegerType)
        return self ^ (self.type.bounds[1] if self.type.is_unsigned else -1)

    def __lt__(self, other: Number) -> Lanes:
        return self.builder.compare("lt", self, other)

    def __le__(self, other: Number) -> Lanes:
        return self.builder.compare("le", self, other)

    def __gt__(self, other: Number) -> Lanes:
        return self.builder.compare("gt", self, other)

    def __ge__(self, other: Number) -> Lanes:
        return self.builder.compare("ge", self, other)

    __radd__ = __add__
    __rmul__ = __mul__


Number = Lanes | float
Reader = Callable[[Position], Lanes]
"""Gives an operand's element at a position, which must lie inside it."""


class KernelBuilder(ABC):
    """Emits the code of a kernel. Arithmetic on `f16` and `bf16` is done in `f32`, and rounded by `cast`."""

    _has_short_indices = False
    """Whether every index is known to fit 31 bits."""

    @abstractmethod
    def constant(self, value: float, type: Type) -> Lanes: ...

    @abstractmethod
    def function(self, name: Function, x: Lanes) -> Lanes: ...

    @abstractmethod
    def binary(self, operator: Operator, a: Number, b: Number) -> Lanes: ...

    @abstractmethod
    def compare(self, predicate: Predicate, a: Number, b: Number) -> Lanes:
        """With a NaN, only `ne` holds."""

    @abstractmethod
    def select(self, condition: Lanes, a: Number, b: Number) -> Lanes: ...

    @abstractmethod
    def cast(self, x: Lanes, type: Type) -> Lanes:
        """Convert by value. Floats truncate towards zero and must fit, integers wrap, and `i1` means "not zero"."""

    def bitcast(self, x: Lanes, type: Type) -> Lanes:
        """The same bits as another type of 32 or 64 bits, or as an integer of the other signedness."""
        raise NotImplementedError

    @abstractmethod
    def from_index(self, index: Index, type: Type) -> Lanes: ...

    @abstractmethod
    def to_index(self, x: Lanes, extent: int) -> Index:
        """An integer that is known to lie in `range(extent)`, as an index."""

    @abstractmethod
    def fold(
        self,
        extents: Sequence[int],
        initial: Sequence[Lanes],
        step: Callable[[Position, Sequence[Lanes]], Sequence[Lanes]],
    ) -> Sequence[Lanes]:
        """Carry values through every position of `extents`, in row-major order."""

    @abstractmethod
    def branch(
        self, condition: Lanes, then: Callable[[], Sequence[Lanes]], otherwise: Callable[[], Sequence[Lanes]]
    ) -> Sequence[Lanes]:
        """Unlike `select`, runs only the side that is chosen."""

    @abstractmethod
    def check(self, condition: Lanes, message: str) -> None:
        """Stop the run with an error that names the node, unless `condition` holds."""

    def repeat(
        self, initial: Sequence[Lanes], condition: Callable[..., Lanes], step: Callable[..., Sequence[Lanes]]
    ) -> Sequence[Lanes]:
        """Replace values by `step(*values)` while `condition(*values)`, a scalar, holds."""
        raise NotImplementedError

    @property
    def has_temporaries(self) -> bool:
        """A back end's own builder need not."""
        return type(self).temporary is not KernelBuilder.temporary

    def temporary(self, shape: Sequence[int], type: Type) -> Writer:
        """Working space for `TensorOp.generate`. It starts as garbage."""
        raise NotImplementedError

    def any_of(self, count: int, test: Callable[[Index], Lanes]) -> Lanes:
        """Whether `test` holds for any index below `count`, a small power of two. Several may be tried at once."""
        return self.fold([count], [self.constant(0, I1)], lambda at, found: [found[0] | test(at[0])])[0]

    def maximum(self, a: Number, b: Number) -> Lanes:
        return self.binary("max", a, b)

    def minimum(self, a: Number, b: Number) -> Lanes:
        return self.binary("min", a, b)

    def multiply_add(self, a: Lanes, b: Number, addend: Number) -> Lanes:
        """`a * b + addend`, with one rounding where the target can."""
        return a * b + addend

    def multiply_high(self, a: Lanes, fraction: Number) -> Lanes:
        """`a * fraction / 2**31` on `i32`, with halves rounded up. `fraction` is not negative."""
        wide = self.cast(fraction, I64) if isinstance(fraction, Lanes) else fraction
        return self.cast((self.cast(a, I64) * wide + (1 << 30)) >> 31, I32)

    def nearest_integer(self, x: Lanes) -> Lanes:
        """The `i32` nearest to an `f32` above -2**22, with halves to even. From 2**22 on, any that is no less."""
        return self.cast(self.function("round", self.minimum(x, 1 << 22)), I32)

    def with_floats(self, integers: Lanes, floats: Callable[[], Lanes]) -> Lanes:
        """`integers`, where `floats` is a shorter way to the same numbers as `f32`, should those be wanted."""
        return integers

    def look_up(self, table: Reader, byte: Lanes) -> Lanes:
        """One of 256 bytes, by the bits of `byte`."""
        return table((self.to_index(self.cast(byte, I32) & 255, 256),))

    def reduce(self, kind: Reduction, type: Type, extents: Sequence[int], term: Reader) -> Lanes:
        """Combine `term` over every position of `extents`, in any order."""
        start = self.constant(identity_of(kind, type), type)

        def step(at: Position, total: Sequence[Lanes]) -> list[Lanes]:
            return [self.binary(kind, total[0], term(at))]

        if kind == "add":
            return self.fold_sums(extents, [start], step, most=LONGEST_SUM // 3)[0]
        return self.fold(extents, [start], step)[0]

    def fold_sums(
        self,
        extents: Sequence[int],
        totals: Sequence[Lanes],
        step: Callable[[Position, Sequence[Lanes]], Sequence[Lanes]],
        most: int = LONGEST_SUM,
    ) -> Sequence[Lanes]:
        """A `fold` whose `step` only adds to `totals`. Floats take at most `most` steps to a subtotal."""
        if math.prod(extents) <= max(1, most) or not isinstance(totals[0].type, FloatType):
            return self.fold(extents, totals, step)
        axis = next(axis for axis in range(len(extents)) if math.prod(extents[axis + 1 :]) <= max(1, most))
        inner = extents[axis + 1 :]
        size = even_piece(extents[axis], max(1, most) // math.prod(inner))
        whole, rest = divmod(extents[axis], size)

        def add_block(outer: Position, start: Index, count: int, sums: Sequence[Lanes]) -> list[Lanes]:
            zeros = [self._zero_like(total) for total in sums]
            block = self.fold([count, *inner], zeros, lambda at, part: step((*outer, start + at[0], *at[1:]), part))
            return [total + subtotal for total, subtotal in zip(sums, block, strict=True)]

        totals = self.fold_sums(
            [*extents[:axis], whole],
            totals,
            lambda at, sums: add_block(at[:-1], at[-1] * size, size, sums),
            _MOST_SUBTOTALS,
        )
        if not rest:
            return totals
        last = Index(whole * size)
        return self.fold_sums(extents[:axis], totals, lambda at, sums: add_block(at, last, rest, sums), _MOST_SUBTOTALS)

    def _zero_like(self, x: Lanes) -> Lanes:
        return self.constant(0, x.type)

    def inside(self, position: Position, shape: Sequence[int], then: Callable[[], Lanes], otherwise: Lanes) -> Lanes:
        """`then()` where `position` lies inside `shape`, else `otherwise`."""
        condition: Lanes | None = None
        for index, size in zip(position, shape, strict=True):
            if certainly(index.high < 0) or certainly(index.low >= size):
                return otherwise
            if possibly(index.low < 0) or possibly(index.high >= size):
                # A negative index is a huge unsigned one, so one comparison checks both ends.
                ends = (-index.low, index.high, size)
                width = 32 if self._has_short_indices or all(certainly(end < 1 << 31) for end in ends) else 64
                fits = self.from_index(index, IntegerType(width, "u")) < size
                condition = fits if condition is None else condition & fits
        return then() if condition is None else self._read_if(condition, then, otherwise)

    def _read_if(self, condition: Lanes, then: Callable[[], Lanes], otherwise: Lanes) -> Lanes:
        return self.branch(condition, lambda: [then()], lambda: [otherwise])[0]

    def each(self, extents: Sequence[int], body: Callable[[Position], object]) -> None:
        """Run `body` at every position of `extents`, in row-major order."""
        self.fold(extents, (), lambda position, nothing: (body(position), nothing)[1])

    def each_apart(self, extents: Sequence[int], body: Callable[[Position], object]) -> None:
        """Like `each`, where no position reads what another writes, so that several may be done at once."""
        self.each(extents, body)

    def each_task(self, extents: Sequence[int], body: Callable[[Position], object]) -> None:
        """Like `each`, as a kernel's one outermost loop, which threads may share. Each has its own temporaries."""
        self.each(extents, body)


def identity_of(kind: Reduction, type: Type) -> float:
    if kind in ("add", "mul"):
        return int(kind == "mul")
    if isinstance(type, FloatType):
        return float("-inf") if kind == "max" else float("inf")
    assert isinstance(type, IntegerType)
    return type.bounds[0] if kind == "max" else type.bounds[1]


class TensorOp(Op):
    """A pure op on tensors. Defining `compute`, `generate` or `legalize` lets every target compile it."""

    traits = frozenset({Trait.PURE, Trait.STATIC_SHAPES})
    opt_in_fields: ClassVar[tuple[str, ...]] = ()
    """Fields that change the op's meaning, and that a back end may not know. A pattern must say it `reads` them."""

    def compute(self, k: KernelBuilder, at: Position, /, *operands: Any, **unused: Any) -> Lanes:
        """The result's element `at` a position, from a `Reader` for each operand that is present."""
        raise NotImplementedError

    def generate(self, k: KernelBuilder, operands: Sequence[Reader], results: Sequence[Writer]) -> None:
        """For what `compute` can't say (a scan, a scatter, several results): fill the results, in order."""
        raise NotImplementedError

    def generate_in_place(self, k: KernelBuilder, operands: Sequence[Reader], results: Sequence[Writer]) -> None:
        """`generate`, where the result holds the first operand already. In a loop, that saves a copy."""
        raise NotImplementedError

    def requirements(self) -> Iterator[tuple[Condition | bool, str]]:
        """What `infer` could not check of named sizes, each with what it means if it fails."""
        for result in self.results:
            for axis, size in enumerate(result.shape):
                yield size >= 0, f"axis {axis} of the result would have a negative size"

    @classmethod
    def examples(cls) -> Iterable[tuple[Sequence[Any], dict[str, Any]]]:
        """Valid uses, for `ir-backend check`: an array (or a list, or None) for each operand, and some attributes."""
        return ()

    def view_offset(self) -> int | None:
        """Where the result is a contiguous run of the first operand's elements: the index of its first."""
        return None

    def work(self) -> int:
        """Arithmetic operations, counting a multiply-add as two."""
        return sum(result.shaped.count for result in self.results)

    @classmethod
    def defines(cls, hook: str) -> bool:
        return getattr(cls, hook, None) is not getattr(TensorOp, hook, None)


class Writer(ABC):
    """A result that `TensorOp.generate` fills, and may read back."""

    @abstractmethod
    def __getitem__(self, position: Position) -> Lanes: ...

    @abstractmethod
    def __setitem__(self, position: Position, value: Lanes) -> None: ...


class Movement(TensorOp):
    """An op whose every result element is one element of its only operand. Kernels fold these away."""

    def source(self, at: Position) -> Position:
        """The operand's position that the result's position `at` holds."""
        raise NotImplementedError

    def destination(self, at: Position) -> Position | None:
        """The inverse of `source`, for an op that neither drops nor repeats elements."""
        return None

    def compute(self, k: KernelBuilder, at: Position, x: Reader) -> Lanes:
        return x(self.source(at))


class Elementwise(TensorOp):
    """An op that applies `element` at every position, broadcasting its operands as NumPy does."""

    def element(self, k: KernelBuilder, /, *operands: Any, **unused: Any) -> Lanes:
        raise NotImplementedError

    def result_element(self) -> Type:
        """By default, the element type that all the operands must share."""
        first = self.operands[0].element
        for other in self.operands:
            if other.element != first:
                raise self.error(f"expects operands of one element type, got {first} and {other.element}")
        return first

    def infer(self) -> TensorType:
        shape = broadcast_shapes(self, [operand.shape for operand in self.operands])
        return TensorType(shape, self.result_element()).on(self.operands[0].device)

    def compute(self, k: KernelBuilder, at: Position, *operands: Reader) -> Lanes:
        pairs = zip(operands, self.operands, strict=True)
        return self.element(k, *(read(broadcast_position(at, value.shape)) for read, value in pairs))


def broadcast_shapes(op: Op, shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    rank = max(map(len, shapes))
    sizes = [set(column) - {1} for column in zip(*((1,) * (rank - len(s)) + s for s in shapes), strict=True)]
    if any(len(choices) > 1 for choices in sizes):
        raise op.error(f"cannot broadcast shapes {' and '.join(str(list(shape)) for shape in shapes)}")
    return tuple(choices.pop() if choices else 1 for choices in sizes)
