"""`KernelBuilder` for every device: arithmetic on scalars and vectors, as `arith`, `math` and `vector` ops."""

from __future__ import annotations

import math as python_math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple, cast

from ir.core.attributes import Attribute, FloatAttr, IntegerAttr
from ir.core.floats import bits_to_float, float_to_bits
from ir.core.index import Index, Position, Variable, unflatten
from ir.core.kernel import LONGEST_SUM, Function, KernelBuilder, Lanes, Number, Operator, Predicate, Reader
from ir.core.operation import Block, Op, Value
from ir.core.sizes import Size, certainly, names_in
from ir.core.types import BF16, F16, F32, I1, I8, I32, I64, INDEX, UI8, FloatType, IntegerType, Type, VectorType
from ir.dialects import arith, dsp, math, rt, vector
from ir.kernels import approximations
from ir.kernels.builder.code import Code, attributes_of
from ir.support.location import UNKNOWN, Location
from ir.support.rounding import divide_up

# The ops for floats, signed integers and unsigned integers.
_OPERATORS: dict[str, tuple[type[Op], ...]] = {
    "add": (arith.AddF, arith.AddI, arith.AddI),
    "sub": (arith.SubF, arith.SubI, arith.SubI),
    "mul": (arith.MulF, arith.MulI, arith.MulI),
    "div": (arith.DivF, arith.DivSI, arith.DivUI),
    "rem": (arith.RemF, arith.RemSI, arith.RemUI),
    "max": (arith.MaximumF, arith.MaxSI, arith.MaxUI),
    "min": (arith.MinimumF, arith.MinSI, arith.MinUI),
    "pow": (math.PowF,),
    "and": (arith.AndI,) * 3,
    "or": (arith.OrI,) * 3,
    "xor": (arith.XOrI,) * 3,
    "shl": (arith.ShLI,) * 3,
    "shr": (arith.ShRSI, arith.ShRSI, arith.ShRUI),
}
OpKind = type[Op]

_SUBTOTAL_LEVELS, _MOST_SUBTOTALS = 2, 128
"""Together they keep the error of a sum of millions of floats as small as that of a short one."""

_FEWEST_LOOK_UPS = 8
"""For which shuffles beat loads."""

ROUNDER = 1.5 * 2**23
"""Adding this float rounds a small one to even, and leaves that integer in the low bits of the sum."""

_APPROXIMATED: dict[str, Callable[[KernelBuilder, Lanes], Lanes]] = {
    "exp": approximations.exp,
    "erf": approximations.erf,
    "tanh": approximations.tanh,
}


class InstructionSet(NamedTuple):
    """What the choice of ops depends on."""

    vector_bytes: int
    has_fma: bool
    has_extremes: bool
    """Whether the maximum of two floats that keeps a NaN is one instruction."""
    table_bytes: int = 0
    """The longest table in which one instruction looks up a vector of bytes."""


class NotVectorizable(Exception):
    """The lanes of a vector would have to part ways. The generator tries another schedule."""

    def __init__(self, period: int = 1) -> None:
        self.period = period
        """It may help to start vectors only at multiples of this."""


@cache
def register_type(element: Type, width: int = 1) -> Type:
    """How `width` elements are held while computing: signless, and half-precision floats as `f32`."""
    scalar = IntegerType(element.width) if isinstance(element, IntegerType) else element
    scalar = F32 if scalar in (F16, BF16) else scalar
    return scalar if width == 1 else VectorType((width,), scalar)


def width_of(value: Value) -> int:
    type = value.type
    return type.shape[0] if isinstance(type, VectorType) else 1


def _family(type: Type) -> int:
    """The column of `_OPERATORS`."""
    return 1 + type.is_unsigned if isinstance(type, IntegerType) else 0


class Arithmetic(Code, KernelBuilder):
    """Values that are the same in every lane stay scalars until they meet a vector."""

    def __init__(self, entry: Block, instructions: InstructionSet) -> None:
        super().__init__(entry)
        self._instructions = instructions
        self.lane: Variable | None = None
        """Stands for the lane number in indices, inside `lanes`."""
        self.width = 1
        self.node: Location = UNKNOWN
        """The node that a failed check names."""
        self.has_checks = False
        self.may_scatter = True
        """Whether lanes that aren't neighbours, or that part ways, are handled one by one or `NotVectorizable`."""
        self.may_shuffle = True
        """Whether a vector may be put together from a few runs of elements, or straddle the edge of a tensor."""
        self.speculates = False
        """Whether some lanes may lie outside the tensors that are read. What they hold is then discarded."""
        self._lanes: dict[int, Variable] = {}
        self._known: dict[Value, float] = {}
        self._index_of: dict[Value, Index] = {}

    def native_width(self, element: Type = F32) -> int:
        """How many elements fill a vector register."""
        return max(1, self._instructions.vector_bytes // register_type(element).byte_size)

    @contextmanager
    def lanes(self, width: int) -> Iterator[Index]:
        """Compute `width` elements at once; yields the lane number, to add to an index."""
        saved = self.lane, self.width
        lane = self._lanes.setdefault(width, Variable(0, width - 1))
        self.lane, self.width = (lane if width > 1 else None), width
        try:
            yield Index.of(lane)
        finally:
            self.lane, self.width = saved

    def spread(self, value: Value, width: int) -> Value:
        """`value` as a vector of `width` lanes."""
        if width == 1 or isinstance(value.type, VectorType):
            return value
        found: Value | None = self.recall((value, width))
        if found is None:
            if value in self._known:
                found = self.emit(vector.Broadcast, (value,), VectorType((width,), value.type), depth=0)
                self._memos[0][value, width] = found
            else:
                found = self.emit(vector.Broadcast, (value,), VectorType((width,), value.type))
                self.remember((value, width), found)
        return found

    def apply(
        self, kind: OpKind, operands: Sequence[Lanes], type: Type, attributes: dict[str, Attribute] | None = None
    ) -> Lanes:
        """An op on the lanes of `operands`, with a result of element `type`."""
        width = max([width_of(operand.value) for operand in operands])
        values = [self.spread(operand.value, width) for operand in operands]
        return Lanes(self, self.emit(kind, values, register_type(type, width), attributes), type)

    def shuffle(self, a: Lanes, b: Lanes, picks: Sequence[int]) -> Lanes:
        """Lanes picked from those of the vector `a` followed by those of `b`."""
        if len(picks) == 1:
            source, lane = (a, picks[0]) if picks[0] < width_of(a.value) else (b, picks[0] - width_of(a.value))
            position = attributes_of(vector.Extract, static_position=[lane])
            return Lanes(self, self.emit(vector.Extract, (source.value,), register_type(a.type), position), a.type)
        type, mask = register_type(a.type, len(picks)), attributes_of(vector.Shuffle, mask=picks)
        return Lanes(self, self.emit(vector.Shuffle, (a.value, b.value), type, mask), a.type)

    def gathered(self, scalars: Sequence[Lanes]) -> Lanes:
        """A vector with a lane for each."""
        values, type = [x.value for x in scalars], scalars[0].type
        if len(set(values)) == 1:
            return self.widened(scalars[0], len(values))
        return Lanes(self, self.emit(vector.FromElements, values, register_type(type, len(values))), type)

    def joined(self, vectors: Sequence[Lanes]) -> Lanes:
        """The lanes of one after another. They are equally wide, and their number is a power of two."""
        if len(vectors) == 1:
            return vectors[0]
        low, high = self.joined(vectors[: len(vectors) // 2]), self.joined(vectors[len(vectors) // 2 :])
        return self.shuffle(low, high, range(2 * width_of(low.value)))

    def first_lanes(self, x: Lanes, count: int) -> Lanes:
        return x if width_of(x.value) in (1, count) else self.shuffle(x, x, range(count))

    def widened(self, x: Lanes, count: int) -> Lanes:
        """`x` as a vector of `count` lanes; any new ones repeat its last."""
        width = width_of(x.value)
        if width in (1, count):
            return Lanes(self, self.spread(x.value, count), x.type)
        return self.shuffle(x, x, [min(lane, width - 1) for lane in range(count)])

    def across(self, combine: Callable[[Lanes, Lanes], Lanes], x: Lanes) -> Lanes:
        """Combine the lanes of `x`, whose number is a power of two, into a scalar."""
        while (width := width_of(x.value)) > 1:
            x = combine(self.shuffle(x, x, range(width // 2)), self.shuffle(x, x, range(width // 2, width)))
        return x

    def lane_bits(self, flags: Lanes) -> Lanes:
        """An `i64` whose bit `n` is lane `n` of the booleans `flags`."""
        width = width_of(flags.value)
        if width == 1:
            return self.cast(flags, I64)
        bits = IntegerType(max(8, 1 << (width - 1).bit_length()), "u")
        packed = self.emit(
            vector.Bitcast, (self.widened(flags, bits.width).value,), VectorType((1,), register_type(bits))
        )
        word = self.cast(self.shuffle(Lanes(self, packed, bits), flags, [0]), I64)
        return word & (1 << width) - 1 if width < bits.width else word

    def _pair(self, a: Number, b: Number) -> tuple[Lanes, Lanes]:
        if isinstance(a, Lanes):
            return a, b if isinstance(b, Lanes) else self.constant(b, a.type)
        if isinstance(b, Lanes):
            return self.constant(a, b.type), b
        type = F32 if isinstance(a, float) or isinstance(b, float) else I64
        return self.constant(a, type), self.constant(b, type)

    def constant(self, value: float, type: Type) -> Lanes:
        if isinstance(value, Size):
            return self.from_index(Index(value), type)
        scalar = register_type(type)
        literal: Attribute
        if isinstance(scalar, IntegerType):
            assert isinstance(type, IntegerType)
            if python_math.isinf(value):
                value = type.bounds[value > 0]
            half = 1 << scalar.width - 1
            literal = IntegerAttr(int(bool(value)) if scalar == I1 else (int(value) + half) % (2 * half) - half, scalar)
        else:
            assert isinstance(scalar, FloatType)
            literal = FloatAttr.of(value, scalar)
        held = self.literal(literal, scalar)
        self._known[held] = value
        return Lanes(self, held, type)

    def function(self, name: Function, x: Lanes) -> Lanes:
        if name in _APPROXIMATED and register_type(x.type) == F32:
            return Lanes(self, _APPROXIMATED[name](self, Lanes(self, x.value, F32)).value, x.type)
        return self.library_function(name, x)

    def library_function(self, name: Function, x: Lanes) -> Lanes:
        """As one op. In C source, a call reads better than a polynomial."""
        if name == "abs":
            return x if _family(x.type) == 2 else self.apply(math.AbsI if _family(x.type) else math.AbsF, [x], x.type)
        return self.apply(math.dialect.ops["math.roundeven" if name == "round" else f"math.{name}"], [x], x.type)

    def binary(self, operator: Operator, a: Number, b: Number) -> Lanes:
        a, b = self._pair(a, b)
        family = _family(a.type)
        if operator in ("max", "min") and family == 0 and not self._instructions.has_extremes:
            return self._extreme_by_comparison(operator, a, b)
        operator = "or" if operator == "add" and a.type == I1 else operator
        outcome = self.apply(_OPERATORS[operator][family], (a, b), a.type)
        if operator in ("shl", "shr") and isinstance(a.type, IntegerType):
            bits = a.type.width
            if not 0 <= self._known.get(b.value, -1) < bits:
                emptied = a >> bits - 1 if operator == "shr" and family == 1 else 0
                return self.select(self.bitcast(b, IntegerType(bits, "u")) < bits, outcome, emptied)
        return outcome

    def _extreme_by_comparison(self, operator: Operator, a: Lanes, b: Lanes) -> Lanes:
        """x86 does this comparison and choice in one instruction, which keeps a NaN in `a` but not one in `b`."""
        if a.value in self._known:
            a, b = b, a
        chosen = self.select(b > a if operator == "max" else b < a, b, a)
        if not python_math.isnan(self._known.get(b.value, python_math.nan)):
            return chosen
        return self.select(self.compare("ne", b, b), b, chosen)

    def multiply_add(self, a: Lanes, b: Number, addend: Number) -> Lanes:
        if _family(a.type) or not self._instructions.has_fma:
            return a * b + addend
        return self.apply(math.Fma, (*self._pair(a, b), self._pair(a, addend)[1]), a.type)

    def nearest_integer(self, x: Lanes) -> Lanes:
        return self.bitcast(x + ROUNDER, I32) - float_to_bits(ROUNDER, F32)

    def with_floats(self, integers: Lanes, floats: Callable[[], Lanes]) -> Lanes:
        self.remember(("floats", integers.value, integers.type), floats)
        return integers

    def look_up(self, table: Reader, byte: Lanes) -> Lanes:
        """Each piece of the table is one `dsp.look_up`, and the high bits of a byte choose among those."""
        size, width, one = self._instructions.table_bytes, width_of(byte.value), super().look_up
        if not size or width == 1:
            return one(table, byte)
        if width < _FEWEST_LOOK_UPS or width.bit_count() > 1:  # LLVM may never finish combining a ragged shuffle.
            with self.lanes(1):
                return self.gathered([one(table, self.shuffle(byte, byte, [lane])) for lane in range(width)])
        unsigned = Lanes(self, byte.value, UI8)

        def among(start: int, count: int) -> Lanes:
            if count > size:
                is_high = Lanes(self, (unsigned << 9 - count.bit_length()).value, I8) < 0
                low = among(start, count // 2)
                return self.select(is_high, among(start + count // 2, count // 2), low)
            with self.lanes(size) as lane:
                piece = self.widened(table((lane + start,)), size)
            return Lanes(self, self.emit(dsp.LookUp, (piece.value, byte.value), byte.value.type), piece.type)

        return among(0, 256)

    def multiply_high(self, a: Lanes, fraction: Number) -> Lanes:
        return self.apply(dsp.MultiplyHigh, self._pair(a, fraction), a.type)

    def compare(self, predicate: Predicate, a: Number, b: Number) -> Lanes:
        a, b = self._pair(a, b)
        if predicate == "lt" and (uniform := self._same_in_every_lane(a, b)) is not None:
            a = uniform
        family = _family(a.type)
        if family == 0:
            name = "une" if predicate == "ne" else f"o{predicate}"
            return self.apply(arith.CmpF, (a, b), I1, attributes_of(arith.CmpF, predicate=name))
        name = predicate if predicate in ("eq", "ne") else "su"[family - 1] + predicate
        return self.apply(arith.CmpI, (a, b), I1, attributes_of(arith.CmpI, predicate=name))

    def _same_in_every_lane(self, a: Lanes, bound: Lanes) -> Lanes | None:
        """The first lane of an index, if no vector of it can straddle 0 or `bound`."""
        index = self._index_of.get(a.value)
        if index is None or self.lane is None or bound.value not in self._known or index.stride(self.lane) != 1:
            return None
        first = index.substitute(self.lane, 0)
        steps = (first.constant, int(self._known[bound.value]), *(factor for _, factor in first.terms))
        return None if any(step % self.width != 0 for step in steps) else self.from_index(first, a.type)

    def select(self, condition: Lanes, a: Number, b: Number) -> Lanes:
        a, b = self._pair(a, b)
        return self.apply(arith.Select, (condition, a, b), a.type)

    def cast(self, x: Lanes, type: Type) -> Lanes:
        if type == x.type:
            return x
        if type == I1:
            return self.compare("ne", x, 0)
        if type == F32 and isinstance(x.type, IntegerType) and (floats := self.recall(("floats", x.value, x.type))):
            return cast(Lanes, floats())
        source, target = register_type(x.type), register_type(type)
        if isinstance(type, FloatType) and type != target:
            if x.value in self._known:
                return self.constant(bits_to_float(float_to_bits(self._known[x.value], type), type), type)
            wide = x if isinstance(source, FloatType) else self.cast(x, F32)
            width = width_of(wide.value)
            rounded = self.emit(arith.TruncF, (wide.value,), type if width == 1 else VectorType((width,), type))
            return Lanes(self, self.emit(arith.ExtF, (rounded,), register_type(type, width)), type)
        if source == target:
            return Lanes(self, x.value, type)
        kind: OpKind
        if isinstance(source, IntegerType):
            unsigned = _family(x.type) == 2
            if not isinstance(target, IntegerType):
                kind = arith.UIToFP if unsigned else arith.SIToFP
            else:
                kind = arith.TruncI if target.width < source.width else arith.ExtUI if unsigned else arith.ExtSI
        elif isinstance(target, IntegerType):
            # Narrow integers wrap, as they do in C and NumPy, by way of a wider one.
            if target.width < 32 or (target.width == 32 and _family(type) == 2):
                return self.cast(self.cast(x, I32 if target.width < 32 else I64), type)
            kind = arith.FPToUI if _family(type) == 2 else arith.FPToSI
        else:
            kind = arith.TruncF if target.byte_size < source.byte_size else arith.ExtF
        return self.apply(kind, [x], type)

    def bitcast(self, x: Lanes, type: Type) -> Lanes:
        if register_type(x.type) == register_type(type):
            return Lanes(self, x.value, type)
        return self.apply(arith.Bitcast, [x], type)

    def each_lane(self, index: Index) -> list[Index]:
        assert self.lane is not None
        return [index.substitute(self.lane, lane) for lane in range(self.width)]

    def from_index(self, index: Index, type: Type) -> Lanes:
        if not isinstance(type, IntegerType):
            return self.cast(self.from_index(index, I64), type)
        if self.lane is None or not index.mentions(self.lane):
            return Lanes(self, self.emit(arith.IndexCast, (self.index_value(index),), register_type(type)), type)
        stride = index.stride(self.lane)
        if stride is None:
            return self._uneven_lanes(index, type)
        numbers = self.emit(vector.Step, (), VectorType((self.width,), INDEX))
        lanes = Lanes(self, self.emit(arith.IndexCast, (numbers,), register_type(type, self.width)), type)
        steps = lanes * stride + self.from_index(index.substitute(self.lane, 0), type)
        self._index_of[steps.value] = index
        return steps

    def _uneven_lanes(self, index: Index, type: Type) -> Lanes:
        assert self.lane is not None
        places = self.each_lane(index) if self.may_shuffle else []
        offsets = [offset for place in places if (offset := (place - places[0]).number) is not None]
        if len(offsets) < self.width:
            raise NotVectorizable(index.period(self.lane))
        return self.gathered([self.constant(offset, type) for offset in offsets]) + self.from_index(places[0], type)

    def to_index(self, x: Lanes, extent: int) -> Index:
        if width_of(x.value) > 1:
            raise NotVectorizable
        kind = arith.IndexCastUI if _family(x.type) == 2 else arith.IndexCast
        return self.variable(self.emit(kind, (x.value,), INDEX), 0, extent - 1 if extent != 0 else 0)

    def fold(
        self,
        extents: Sequence[Index | int],
        initial: Sequence[Lanes],
        step: Callable[[Position, Sequence[Lanes]], Sequence[Lanes]],
    ) -> Sequence[Lanes]:
        widths = [max(self.width, width_of(lanes.value)) for lanes in initial]

        def wrap(values: Sequence[Value]) -> list[Lanes]:
            return [Lanes(self, value, like.type) for value, like in zip(values, initial, strict=True)]

        def unwrap(carried: Sequence[Lanes]) -> list[Value]:
            return [self.spread(lanes.value, width) for lanes, width in zip(carried, widths, strict=True)]

        def nest(outer: Position, values: Sequence[Value]) -> Sequence[Value]:
            if len(outer) == len(extents):
                return unwrap(step(outer, wrap(values)))
            return self.carry(extents[len(outer)], values, lambda index, inner: nest((*outer, index), inner))

        return wrap(nest((), unwrap(initial)))

    def repeat(
        self, initial: Sequence[Lanes], condition: Callable[..., Lanes], step: Callable[..., Sequence[Lanes]]
    ) -> Sequence[Lanes]:
        def wrap(values: Sequence[Value]) -> list[Lanes]:
            return [Lanes(self, value, like.type) for value, like in zip(values, initial, strict=True)]

        def following(values: Sequence[Value]) -> list[Value]:
            return [x.value for x in step(*wrap(values))]

        return wrap(self.carry_while([x.value for x in initial], lambda held: condition(*wrap(held)).value, following))

    def fold_sums(
        self,
        extents: Sequence[int],
        totals: Sequence[Lanes],
        step: Callable[[Position, Sequence[Lanes]], Sequence[Lanes]],
        most: int = LONGEST_SUM,
        levels: int = _SUBTOTAL_LEVELS,
    ) -> Sequence[Lanes]:
        """Where only the run knows the length, there are always `levels` of subtotals."""
        if not names_in(*extents):
            return super().fold_sums(extents, totals, step, most)
        if not levels or not isinstance(totals[0].type, FloatType) or certainly(python_math.prod(extents) <= most):
            return self.fold(extents, totals, step)
        most = max(1, most)
        axis = next(axis for axis in range(len(extents)) if certainly(python_math.prod(extents[axis + 1 :]) <= most))
        inner = extents[axis + 1 :]
        size = most // next(n for n in range(1, most + 1) if certainly(python_math.prod(inner) <= n))
        grid = [*extents[:axis], divide_up(extents[axis], size)]

        def add_block(at: Position, sums: Sequence[Lanes]) -> list[Lanes]:
            *outer, number = unflatten(at[0], grid)
            counts: list[Index | int] = [self.clamp(extents[axis] - number * size, 0, size), *inner]
            zeros = [self._zero_like(total) for total in sums]
            block = self.fold(counts, zeros, lambda at, part: step((*outer, number * size + at[0], *at[1:]), part))
            return [total + subtotal for total, subtotal in zip(sums, block, strict=True)]

        return self.fold_sums([python_math.prod(grid)], totals, add_block, _MOST_SUBTOTALS, levels - 1)

    def _zero_like(self, x: Lanes) -> Lanes:
        return self.widened(self.constant(0, x.type), width_of(x.value))

    def branch(
        self, condition: Lanes, then: Callable[[], Sequence[Lanes]], otherwise: Callable[[], Sequence[Lanes]]
    ) -> Sequence[Lanes]:
        if width_of(condition.value) > 1:
            raise NotVectorizable
        types: list[Type] = []

        def side(body: Callable[[], Sequence[Lanes]]) -> list[Value]:
            outcome = body()
            types[:] = [lanes.type for lanes in outcome]
            return [self.spread(lanes.value, self.width) for lanes in outcome]

        values = self.choose(condition.value, lambda: side(then), lambda: side(otherwise))
        return [Lanes(self, value, type) for value, type in zip(values, types, strict=True)]

    def check(self, condition: Lanes, message: str) -> None:
        if width_of(condition.value) > 1 or self.speculates:
            raise NotVectorizable
        self.has_checks = True
        self.append(rt.Check((condition.value,), (), attributes_of(rt.Check, message=message), location=self.node))
