"""Loads and stores on a kernel's flat memrefs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ir.core.attributes import Attribute, FloatAttr, IntegerAttr
from ir.core.index import Index, Position, flatten
from ir.core.kernel import Lanes, Writer
from ir.core.operation import Value
from ir.core.sizes import Size, maximum
from ir.core.types import DYNAMIC, I1, I8, I32, FloatType, IntegerType, MemRefType, Type, VectorType
from ir.dialects import arith, memref, vector
from ir.dialects.memref.base import DYNAMIC_INDEX
from ir.kernels.builder.arithmetic import Arithmetic, NotVectorizable, register_type
from ir.kernels.builder.code import attributes_of
from ir.kernels.builder.runs import Run, covering_runs

CACHE_LINE = 64
"""In bytes."""
_STREAM_BYTES = 8192
"""How far ahead to ask for data that is read once: more than memory delivers while one request is on its way."""


def storage_type(element: Type) -> Type:
    """The element of the memref that holds a tensor: signless, and a byte for a boolean."""
    if isinstance(element, IntegerType):
        return I8 if element == I1 else IntegerType(element.width)
    return element


def flat_type(count: int, element: Type) -> MemRefType:
    """A kernel is told its extents, and never asks a memref for them."""
    return MemRefType((DYNAMIC if isinstance(count, Size) else count,), storage_type(element))


def _zero_of(element: Type) -> Attribute:
    return FloatAttr.of(0, element) if isinstance(element, FloatType) else IntegerAttr(0, element)


class Memory:
    """A flat memref. An index that mentions the current lane reads or writes a vector."""

    def __init__(self, k: Arithmetic, value: Value, element: Type, count: int | None = None) -> None:
        """With its `count` of elements, it can be read while the builder speculates."""
        self.k = k
        self._count = count
        self.value = value
        self.element = element
        self._stored = storage_type(element)
        self._converts = self._stored != register_type(element)

    @property
    def line(self) -> int:
        """The elements in a cache line."""
        return CACHE_LINE // self._stored.byte_size

    def _type(self, width: int) -> Type:
        return self._stored if width == 1 else VectorType((width,), self._stored)

    def _first_lane(self, index: Index) -> tuple[Index, int | None]:
        """The index of lane 0, and the distance between lanes."""
        lane = self.k.lane
        stride = 0 if lane is None else index.stride(lane)
        if stride == 1:
            index = Index(index.constant, tuple([term for term in index.terms if term[0] is not lane]))
        return index, stride

    def hints(self, index: Index) -> dict[str, Attribute] | None:
        """The attributes of a load or a store at `index`."""
        return None

    def _load(self, index: Index, width: int) -> Value:
        kind = memref.Load if width == 1 else vector.Load
        return self.k.emit(kind, (self.value, self.k.index_value(index)), self._type(width), self.hints(index))

    def _load_run(self, start: Index, width: int) -> Value:
        """While the builder speculates, what lies outside the memref reads as zero."""
        k, count = self.k, self._count
        if not k.speculates:
            return self._load(start, width)
        if count is None:
            raise NotVectorizable
        room = maximum(count - width + 1, 0)
        if start.lies_in(room):
            return self._load(start, width)

        def insert(lane: Index, held: Sequence[Value]) -> list[Value]:
            operands = (self._load_run(start + lane, 1), held[0], k.index_value(lane))
            position = attributes_of(vector.Insert, static_position=[DYNAMIC_INDEX])
            return [k.emit(vector.Insert, operands, self._type(width), position)]

        zeros = [k.spread(k.literal(_zero_of(self._stored), self._stored), width)]
        is_inside = attributes_of(arith.CmpI, predicate="ult")
        fits = k.emit(arith.CmpI, (k.index_value(start), k.number(room)), I1, is_inside)
        at_the_edge = partial(k.carry, width, zeros, insert) if width > 1 else lambda: zeros
        return k.choose(fits, lambda: [self._load(start, width)], at_the_edge)[0]

    def _load_apart(self, index: Index) -> Value:
        """Lanes that are not neighbours: picked from a few runs where that is possible, and else loaded one by one."""
        k = self.k
        assert k.lane is not None
        places = k.each_lane(index) if k.may_shuffle else []
        runs = covering_runs(places, max(k.width, k.native_width(self.element)))
        if places and 2 * len(runs) <= k.width:
            return self._shuffled(runs)
        if not k.may_scatter:
            raise NotVectorizable(index.period(k.lane))
        return k.emit(vector.FromElements, [self._load_run(at, 1) for at in k.each_lane(index)], self._type(k.width))

    def _shuffled(self, runs: Sequence[Run]) -> Value:
        k, width = self.k, self.k.width
        total: Value | None = None
        for run in runs:
            part = self._load_run(run.start, run.length)
            if run.length == 1:
                part = k.spread(part, 2)
            if total is None:
                operands, picks = (part, part), [run.picks.get(lane, 0) for lane in range(width)]
            else:
                operands = total, part
                picks = [width + run.picks[lane] if lane in run.picks else lane for lane in range(width)]
            total = k.emit(vector.Shuffle, operands, self._type(width), attributes_of(vector.Shuffle, mask=picks))
        assert total is not None
        return total

    def load(self, index: Index) -> Lanes:
        k = self.k
        first, stride = self._first_lane(index)
        width = 1 if stride == 0 else k.width
        value = self._load_run(first, width) if stride in (0, 1) else self._load_apart(index)
        if not self._converts:
            return Lanes(k, value, self.element)
        if self.element == I1:
            return k.cast(Lanes(k, value, I8), I1)
        return Lanes(k, k.emit(arith.ExtF, (value,), register_type(self.element, width)), self.element)

    def load_run(self, start: Index, count: int) -> Lanes:
        with self.k.lanes(count) as lane:
            return self.load(start + lane)

    def load_words(self, start: Index, count: int) -> Lanes:
        """The bits of narrower elements as they lie, in `count` lanes of `i32`."""
        k, stored = self.k, self._load_run(start, count * I32.byte_size // self._stored.byte_size)
        words = Lanes(k, k.emit(vector.Bitcast, (stored,), VectorType((count,), I32)), I32)
        return words if count > 1 else k.shuffle(words, words, [0])

    def store(self, index: Index, lanes: Lanes) -> None:
        k = self.k
        first, stride = self._first_lane(index)
        width = 1 if stride == 0 else k.width
        value = k.spread(lanes.value, width)
        if self._converts:
            kind = arith.TruncF if isinstance(self.element, FloatType) else arith.ExtUI
            value = k.emit(kind, (value,), self._type(width))
        if stride in (0, 1):
            store = memref.Store if width == 1 else vector.Store
            k.append(store((value, self.value, k.index_value(first)), (), self.hints(first)))
            return
        if not k.may_scatter:
            raise NotVectorizable
        for lane, at in enumerate(k.each_lane(index)):
            one = k.emit(vector.Extract, (value,), self._stored, attributes_of(vector.Extract, static_position=[lane]))
            k.append(memref.Store((one, self.value, k.index_value(at))))

    def prefetch(self, index: Index, level: int = 2, is_write: bool = False) -> None:
        """Ask for the line at `index` in the cache of that `level`. It may lie outside the memref."""
        hints = attributes_of(memref.Prefetch, is_write=is_write, locality=4 - level, is_data=True)
        self.k.append(memref.Prefetch((self.value, self.k.index_value(index)), (), hints))

    def stream(self, start: Index, count: int, share: float = 1) -> None:
        """For a loop that reads on by `count` elements each time: ask for those that it will soon need.

        This memory has that `share` of the bytes that the loop reads.
        """
        ahead = int(_STREAM_BYTES * share) // self._stored.byte_size
        for offset in range(0, count, self.line):
            self.prefetch(start + ahead + offset, level=1)


@dataclass(frozen=True)
class Strided:
    """A tensor whose elements lie in `memory` at a fixed distance along each axis."""

    memory: Memory
    offset: Index
    strides: tuple[int, ...]

    def address(self, position: Position) -> Index:
        total = self.offset
        for index, stride in zip(position, self.strides, strict=True):
            total += index * stride
        return total.recombined()

    def load(self, position: Position) -> Lanes:
        return self.memory.load(self.address(position))

    def store(self, position: Position, lanes: Lanes) -> None:
        self.memory.store(self.address(position), lanes)


class Dense(Writer):
    """A row-major tensor that fills `memory`."""

    def __init__(self, memory: Memory, shape: Sequence[int]) -> None:
        self._memory, self._shape = memory, shape

    def __getitem__(self, position: Position) -> Lanes:
        return self._memory.load(flatten(position, self._shape))

    def __setitem__(self, position: Position, value: Lanes) -> None:
        self._memory.store(flatten(position, self._shape), value)
