"""A NumPy-like way to write a model's op in terms of `nn` ops. Shape arithmetic is folded as it is written."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

import numpy as np

from ir.core.kernel import Elementwise
from ir.core.operation import Block, Op, Value
from ir.core.sizes import Dimension, Size, equal, minimum, names_in, possibly
from ir.core.sizes.dimensions import DEFAULT_TYPICAL
from ir.core.sizing import names_used_by
from ir.core.types import BF16, F16, F32, I32, I64, FloatType, Type
from ir.dialects import mem, nn, rt
from ir.importers.dimensions import Bounds
from ir.importers.vocabulary.folding import FoldingBuilder, are_sizes
from ir.importers.vocabulary.formulas import is_number
from ir.importers.vocabulary.ranges import greatest, lies_within, origin
from ir.support.errors import Error, UnsupportedError
from ir.support.lazy import Array

_MOST_TABLE_ENTRIES = 1 << 26
_LONGEST_LIST = 1 << 20
_TYPICAL_AMONG_OTHERS = 4
"""The first capacity of one of several sizes. Memory is planned for their product."""


class DependsOnInputs(UnsupportedError):
    """A value that must be known at compile time is computed from the block arguments `sources`."""

    def __init__(self, message: str, sources: Sequence[Value] = ()) -> None:
        super().__init__(message)
        self.sources = sources

    def __reduce__(self) -> tuple[object, ...]:
        """The sources would take their whole module along."""
        return type(self), self.args


def table_size(count: int) -> int:
    """`count`, if a table of so many entries, or so many steps, can be made at compile time."""
    if count > _MOST_TABLE_ENTRIES:
        raise UnsupportedError(f"a compile-time table of {count} entries is not supported")
    return count


def release_operands(block: Block) -> None:
    """Make a block that is thrown away let go of the values around it."""
    for op in block:
        for inner in op.walk():
            inner.set_operands(())


class TensorBuilder(FoldingBuilder):
    """Makes `Tensor`s at the end of a block."""

    def __init__(self, block: Block, dimensions: Sequence[Dimension] = (), bounds: Mapping[str, Bounds] = {}) -> None:
        super().__init__(block, dimensions)
        self.bounds = bounds
        """All that the caller gave: they may also be for sizes that depend on data."""

    @contextmanager
    def inside(self, block: Block, pinned: Sequence[Value] = ()) -> Iterator[None]:
        """Build in `block` for a while, with more values `pinned`. If that fails, it is thrown away."""
        outer = self.build.block, self.facts, self.pinned
        self.build.block, self.pinned = block, self.pinned.union(pinned)
        try:
            with self.forgetting_on_failure():
                yield
        except Error:
            release_operands(block)
            raise
        finally:
            self.build.block, self.facts, self.pinned = outer

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Build as usual, but leave nothing behind on failure."""
        with self.inside(block := Block()):
            yield
            facts = self.facts
        self.facts = facts
        self.splice(block)

    @contextmanager
    def undoing_on_failure(self) -> Iterator[None]:
        """Like `attempt`, but in the block itself, so that the ops share its named sizes. Constants are kept."""
        block, facts, made = self.build.block, self.facts, dict(self.made)
        start = block.last
        try:
            with self.forgetting_on_failure():
                yield
        except UnsupportedError:
            self.facts, self.made, discarded = facts, made, Block()
            for op in list(takewhile(lambda op: op is not start, reversed(list(block)))):
                if not isinstance(op, nn.Constant):
                    discarded.append(op.detach())
            release_operands(discarded)
            raise

    def splice(self, block: Block) -> None:
        for op in list(block):
            self.build.block.append(op.detach())

    def check(self, condition: Tensor, message: str) -> None:
        """Stop a run in which an element of `condition` is false."""
        known = condition.known
        if known is not None and not known.all():
            raise Error(message)
        if known is None:
            holds = condition if condition.count == 1 else condition.cast(I32).reduce("min", range(condition.rank)) > 0
            self.build.op(rt.Check, self.build(mem.ToScalar, holds.value), message=message)

    def tensors(self, values: Iterable[Value]) -> list[Tensor]:
        return [Tensor(self, value) for value in values]

    def constant(self, value: Array | float | Sequence[float], element: Type | None = None) -> Tensor:
        """`value` may hold sizes."""
        return Tensor(self, self.build_constant(np.asarray(value), element))

    def full(self, shape: Sequence[int], value: Array | float, element: Type) -> Tensor:
        return Tensor(self, self.build_full(shape, value, element))

    def iota(self, size: int, axis: int = 0, rank: int = 1, element: Type = I64) -> Tensor:
        """0, 1, 2... along `axis` of a tensor whose other axes have size 1."""
        shape = [size if each == axis else 1 for each in range(rank)]
        if isinstance(size, Size):
            return self.op(nn.Iota, count=size).cast(element).reshape(*shape)
        return self.constant(np.arange(table_size(size)).reshape(shape), element)

    def op(self, kind: type[Op], /, *operands: Tensor | Sequence[Tensor] | None, **attributes: Any) -> Tensor:
        groups = [[given.value] if isinstance(given, Tensor) else values_of(given or ()) for given in operands]
        if self.defined and issubclass(kind, Elementwise | nn.MatMul):
            values = [value for group in groups for value in group]
            groups = [[value] for value in self.stretched(values, 2 if kind is nn.MatMul else 0)]
        return Tensor(self, self.build_op(kind, groups, attributes))


def _binary(kind: type[Op], **attributes: Any) -> Callable[[Tensor, Operand], Tensor]:
    """The method of `Tensor` that applies the op `kind`."""
    return lambda x, other: x.apply(kind, other, **attributes)


class Tensor:
    """A value of the function being built. Python numbers and NumPy arrays mix in, taking its element type."""

    __slots__ = ("emit", "value")
    __array_ufunc__ = None

    def __init__(self, emit: TensorBuilder, value: Value) -> None:
        self.emit = emit
        self.value = value

    def __repr__(self) -> str:
        """As it stands in a message, among numbers that are known."""
        return "?"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @property
    def rank(self) -> int:
        return len(self.value.shape)

    @property
    def count(self) -> int:
        return math.prod(self.value.shape)

    @property
    def element(self) -> Type:
        return self.value.element

    @property
    def is_float(self) -> bool:
        return isinstance(self.element, FloatType)

    def static(self, what: str = "a value") -> Array:
        """The elements, computed now. Raises `DependsOnInputs` where they are known only at run time."""
        arrays: dict[Value, Array] = {}
        pending, order, sources, seen = [(self.value, False)], [], [], set()
        while pending:
            value, is_ready = pending.pop()
            op = value.producer
            if is_ready and op:
                order.append(op)
            elif value not in seen:
                seen.add(value)
                if op is None or op.regions or not op.is_pure or names_used_by(op):
                    sources.append(value)
                else:
                    pending += [(value, True), *((operand, False) for operand in op.operands)]
        if sources:
            raise DependsOnInputs(f"{what} that is known only at run time is not supported", sources)
        for op in order:
            if op.operands:
                table_size(op.result.shaped.count)
            arrays[op.result] = np.asarray(op.evaluate(*(arrays[operand] for operand in op.operands)))
        return arrays[self.value]

    @property
    def known(self) -> Array | None:
        """The elements, if they depend on no input."""
        try:
            return self.static()
        except DependsOnInputs:
            return None

    def settled(self) -> Tensor:
        """As one constant, if it can be."""
        known = self.known
        return self if known is None else self.emit.constant(known)

    @property
    def sizes(self) -> Array | None:
        """The elements as numbers and expressions of names, if they are integers that follow from shapes alone."""
        found = self.emit.formulas.get(self.value)
        if found is not None and are_sizes(found):
            return found
        known = self.known
        return None if known is None else known.astype(object)

    def entries(self, what: str) -> list[Entry]:
        """The elements of a list of integers."""
        if self.count > _LONGEST_LIST:
            raise Error(f"{what} has too many elements")
        found = self.sizes
        if found is None:
            self.check_not_pinned(what)
            found = self.emit.formulas.get(self.value, np.full(self.shape, None))

        def entry(position: int, formula: Any) -> Entry:
            if isinstance(formula, Size):
                return self.emit.facts.simplified(formula)
            return int(formula) if is_number(formula) else self._element(position)

        return [entry(*each) for each in enumerate(found.flat)]

    def check_not_pinned(self, what: str) -> None:
        """Raises `DependsOnInputs` if this follows from values that could be given as constants."""
        try:
            self.static(what)
        except DependsOnInputs as unknown:
            if self.emit.pinned.issuperset(unknown.sources):
                raise

    def _element(self, position: int) -> Tensor:
        value, position = origin(self.value, position)
        return Tensor(self.emit, value).flattened().at(0, position).cast(I64)

    def as_sizes(self, what: str, most: int | None = None) -> list[int]:
        """The elements of a list of sizes. One that only a run knows gets a name, and must lie from 0 to `most`."""
        entries = self.entries(what)
        return [self.size_at(at, most) if isinstance(each, Tensor) else each for at, each in enumerate(entries)]

    def size_at(self, position: int, most: int | None = None) -> int:
        key = self.emit.build.block, origin(self.value, position)
        if key not in self.emit.made:
            role, typical = ("size", DEFAULT_TYPICAL) if self.count == 1 else (f"size{position}", _TYPICAL_AMONG_OTHERS)
            self.emit.made[key] = self._element(position).as_size(role, most, typical)
        found: int = self.emit.made[key]
        return found

    def as_size(self, role: str, most: int | None = None, typical: int = DEFAULT_TYPICAL) -> int:
        """This one integer. If it needs a name, that is the node's with `role`; without a bound it has a capacity."""
        (entry,) = self.entries("a size")
        if not isinstance(entry, Tensor):
            return entry
        bounds = [bound for bound in (most, greatest(entry.value)) if bound is not None]
        return self.emit.define(self.emit.fresh_name(role), entry.value, minimum(*bounds) if bounds else None, typical)

    def ensure_shape(self, shape: Sequence[int], message: str = "", assumed: bool = False) -> Tensor:
        """This tensor, with other expressions for its sizes. A run checks that they come to the same."""
        message = message or f"it needs shape {list(shape)}, not {list(self.shape)}"
        return Tensor(self.emit, self.emit.ensure_shape(self.value, shape, message, assumed))

    def axis(self, axis: int, extra: int = 0) -> int:
        """An axis that may count from the end, of this tensor with `extra` more axes."""
        rank = self.rank + extra
        if not -rank <= axis < rank:
            raise Error(f"axis {axis} is out of range for rank {rank}")
        return axis % rank

    def like(self, other: Operand) -> Tensor:
        return other if isinstance(other, Tensor) else self.emit.constant(other, self.element)

    def apply(self, kind: type[Op], /, *others: Operand, **attributes: Any) -> Tensor:
        return self.emit.op(kind, self, *map(self.like, others), **attributes)

    __add__ = __radd__ = _binary(nn.Add)
    __sub__ = _binary(nn.Sub)
    __mul__ = __rmul__ = _binary(nn.Mul)
    __truediv__ = _binary(nn.Div)
    __matmul__ = _binary(nn.MatMul)
    __and__ = _binary(nn.And)
    __or__ = _binary(nn.Or)
    __lshift__ = _binary(nn.ShiftLeft)
    __rshift__ = _binary(nn.ShiftRight)
    __lt__ = _binary(nn.Compare, predicate="lt")
    __le__ = _binary(nn.Compare, predicate="le")
    __gt__ = _binary(nn.Compare, predicate="gt")
    __ge__ = _binary(nn.Compare, predicate="ge")
    equals = _binary(nn.Compare, predicate="eq")
    differs = _binary(nn.Compare, predicate="ne")
    maximum = _binary(nn.Maximum)
    minimum = _binary(nn.Minimum)

    def __rsub__(self, other: Operand) -> Tensor:
        return self.like(other) - self

    def __rtruediv__(self, other: Operand) -> Tensor:
        return self.like(other) / self

    def __neg__(self) -> Tensor:
        return self.apply(nn.Neg)

    def __abs__(self) -> Tensor:
        return self.apply(nn.Abs)

    def __invert__(self) -> Tensor:
        return self.apply(nn.Xor, -1)

    def clip(self, low: Operand, high: Operand) -> Tensor:
        return self.maximum(low).minimum(high)

    def modulo(self, other: Tensor) -> Tensor:
        """The remainder with the divisor's sign."""
        remainder = self.apply(nn.Rem, other)
        return (remainder + other).where(remainder.differs(0) & (remainder < 0).differs(other < 0), remainder)

    def math(self, function: str) -> Tensor:
        return self.apply(nn.Math, function=function)

    def where(self, condition: Tensor, otherwise: Operand) -> Tensor:
        """This tensor where `condition` holds."""
        return self.emit.op(nn.Select, condition, self, self.like(otherwise))

    def cast(self, element: Type) -> Tensor:
        return self if element == self.element else self.apply(nn.Cast, to=element)

    def widened(self) -> Tensor:
        """Half-precision floats as `f32`, for a computation of several steps."""
        return self.cast(F32) if self.element in (F16, BF16) else self

    def reshape(self, *shape: int) -> Tensor:
        return self if shape == self.shape else self.apply(nn.Reshape, shape=shape)

    def flattened(self, first: int = 0, end: int | None = None) -> Tensor:
        """The axes from `first` up to `end` as one. By default, that is all of them."""
        end = self.rank if end is None else end
        return self.reshape(*self.shape[:first], math.prod(self.shape[first:end]), *self.shape[end:])

    def unsqueeze(self, axis: int) -> Tensor:
        axis = self.axis(axis, extra=1)
        return self.reshape(*self.shape[:axis], 1, *self.shape[axis:])

    def squeeze(self, *axes: int) -> Tensor:
        dropped = {self.axis(axis) for axis in axes}
        for axis in dropped:
            self.emit.require(
                equal(self.shape[axis], 1), f"cannot remove axes {sorted(dropped)} of shape {list(self.shape)}"
            )
        return self.reshape(*(size for axis, size in enumerate(self.shape) if axis not in dropped))

    def along(self, axis: int, rank: int) -> Tensor:
        """These elements laid along `axis`, to broadcast against a tensor of `rank`."""
        return self.reshape(self.count, *[1] * (rank - axis - 1))

    def transpose(self, *permutation: int) -> Tensor:
        is_identity = permutation == tuple(range(self.rank))
        return self if is_identity else self.apply(nn.Transpose, permutation=permutation)

    def move_axis(self, source: int, destination: int) -> Tensor:
        order = [axis for axis in range(self.rank) if axis != self.axis(source)]
        order.insert(self.axis(destination), self.axis(source))
        return self.transpose(*order)

    def broadcast(self, *shape: int) -> Tensor:
        x, message = self, f"cannot broadcast {list(self.shape)} to {list(shape)}"
        if names_in(*self.shape, *shape) and len(shape) >= self.rank:
            for axis in range(-self.rank, 0):
                if shape[axis] != 1 and self.emit.are_unrelated(self.shape[axis], shape[axis]):
                    x = Tensor(self.emit, self.emit.stretch(x.value, axis, shape[axis]))
            pairs = list(zip(x.shape, shape[len(shape) - self.rank :], strict=True))
            for old, new in pairs:
                if old != 1:
                    self.emit.common_size(old, new, message, broadcasts=new != 1)
            x = x.ensure_shape([new if self.emit.facts.equates(old, new) and old != 1 else 1 for old, new in pairs])
        return x if shape == x.shape else x.apply(nn.Broadcast, shape=shape)

    def slice(self, axis: int, start: int, size: int, step: int = 1) -> Tensor:
        axis = self.axis(axis)
        if (start, size, step) == (0, self.shape[axis], 1):
            return self
        starts, sizes, steps = [0] * self.rank, list(self.shape), [1] * self.rank
        starts[axis], sizes[axis], steps[axis] = start, size, step
        return self.apply(nn.Slice, starts=starts, sizes=sizes, steps=steps)

    def at(self, axis: int, index: int) -> Tensor:
        return self.slice(axis, index, 1).squeeze(axis)

    def flip(self, axis: int) -> Tensor:
        return self.slice(axis, self.shape[axis] - 1, self.shape[axis], -1) if possibly(self.shape[axis] > 1) else self

    def pad(self, low: Sequence[int], high: Sequence[int], value: float = 0) -> Tensor:
        """Pad the last axes. A negative amount crops."""
        low, high = ([0] * (self.rank - len(amounts)) + list(amounts) for amounts in (low, high))
        x, positive = self, self.emit.positive_part
        before, after = list(map(positive, low)), list(map(positive, high))
        if any(amount != 0 for amount in before + after):
            x = x.apply(nn.Pad, low=before, high=after, value=float(value))
        for axis, (first, last) in enumerate(zip(low, high, strict=True)):
            x = x.slice(axis, positive(-first), self.shape[axis] + first + last)
        return x

    def take(self, indices: Tensor | Array, axis: int = 0) -> Tensor:
        picks = indices if isinstance(indices, Tensor) else self.emit.constant(indices, I64)
        axis = self.axis(axis)
        return self.emit.op(nn.Gather, self, picks, axis=axis, clamps=picks.are_found_on(self.shape[axis]))

    def are_found_on(self, size: int) -> bool:
        """Whether these are positions that the data chose on an axis of `size`, and so need no check."""
        return size != 0 and self.emit.depends_on_data(*self.shape) and lies_within(self.value, size)

    def reduce(self, kind: str, axes: Iterable[int]) -> Tensor:
        """The axes stay, with size 1."""
        ordered = sorted({self.axis(axis) for axis in axes})
        return self.apply(nn.Reduce, kind=kind, axes=ordered) if ordered else self


Operand = Tensor | Array | float
Entry = Tensor | int
"""One of a list of sizes: a number or an expression of names, or else an `i64` that only a run knows."""


def values_of(tensors: Sequence[Tensor]) -> list[Value]:
    return [tensor.value for tensor in tensors]


def types_of(tensors: Sequence[Tensor]) -> list[Type]:
    return [tensor.value.type for tensor in tensors]


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    axis = parts[0].axis(axis)
    filled = [part for part in parts if part.shape != (0,)] or parts[:1]
    return filled[0] if len(filled) == 1 else filled[0].emit.op(nn.Concat, filled, axis=axis)


def stack(parts: Sequence[Tensor], axis: int) -> Tensor:
    return concat([part.unsqueeze(axis) for part in parts], axis)


def pad_with(x: Tensor, low: list[int], high: list[int], fill: Tensor) -> Tensor:
    known = fill.value.constant
    if known is not None and (x.is_float or abs(known.item()) < 2**53):
        return x.pad(low, high, known.item())
    is_original = x.emit.constant(True).broadcast(*x.shape).pad(low, high)
    return x.pad(low, high).where(is_original, fill)
