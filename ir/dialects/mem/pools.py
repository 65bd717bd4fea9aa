"""Pools, and buffers that are planned in them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core.builder import Builder
from ir.core.codecs import SIZE, SYMBOL
from ir.core.facts import Access, Trait
from ir.core.fields import attribute, operand, optional_attribute, result
from ir.core.operation import Executor, Op, Value
from ir.core.sizes import certainly
from ir.core.symbols import lookup
from ir.core.types import HOST, I8, MemRefType, ShapedType
from ir.dialects import rt
from ir.dialects.mem.base import dialect
from ir.dialects.memref.base import ALIGNMENT
from ir.dialects.rt.base import SIZED
from ir.dialects.rt.simulator import bytes_of, pool_memory, typed
from ir.support.lazy import Array

POISON = 0xFF
"""Floats made of this byte are NaN."""


@dialect.op("pool", traits=[Trait.SYMBOL])
class Pool(Op):
    """Writable memory on one device, owned by the caller. `lower_bound` is the peak of its live bytes.

    `size` may have names that are known on entry. `lower_bound` is then for their typical values.
    """

    sym_name = attribute(str)
    device = attribute(str, default=HOST)
    size = attribute(SIZE)
    alignment = attribute(ALIGNMENT)
    lower_bound = attribute(int)

    def verify(self) -> None:
        if certainly(self.size < 0):
            raise self.error(f"has a negative size, {self.size}")


class InPool(Op):
    """An op on the bytes at `offset` in `pool`."""

    pool = attribute(SYMBOL)
    offset = attribute(SIZE)

    @property
    def extent(self) -> ShapedType:
        """The type that the bytes hold."""
        raise NotImplementedError

    @property
    def definition(self) -> Pool:
        found = lookup(self, self.pool)
        if not isinstance(found, Pool):
            raise self.error(f"'{self.pool}' does not reference a pool")
        return found

    def verify(self) -> None:
        start, end, size = self.offset, self.offset + self.extent.byte_size, self.definition.size
        if certainly(start < 0) or certainly(end < start) or certainly(end > size):
            raise self.error(f"is out of bounds: bytes {start} to {end} of the {size} in @{self.pool}")

    def contents(self, executor: Executor) -> Array:
        memory = bytes_of(pool_memory(executor, self, self.pool, executor.size(self.definition.size)))
        type = self.extent.with_shape(map(executor.size, self.extent.shape))
        return typed(self, memory, executor.size(self.offset), type)


@dialect.op("place")
class Place(InPool):
    """A buffer at `offset` bytes into `pool`. It holds nothing until it is written.

    `alignment` is what the program asked for.
    """

    alignment = optional_attribute(ALIGNMENT)
    buffer = result(SIZED)

    @property
    def extent(self) -> ShapedType:
        return self.buffer.shaped

    def verify(self) -> None:
        super().verify()
        if self.buffer.device != self.definition.device:
            raise self.error(f"puts a buffer of {self.buffer.device} in a pool of {self.definition.device}")

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        return (self.contents(executor),)

    def lower(self, build: Builder) -> Value:
        return rt.pool_view(build, self.pool, self.offset, self.buffer.shaped)


@dialect.op("release")
class Release(Op):
    """The end of a planned buffer that a function may have kept: what is left of its `memref.dealloc`."""

    buffer = operand(SIZED, Access.FREE)

    def evaluate(self, buffer: Array) -> None:
        return None

    def lower(self, build: Builder) -> tuple[()]:
        return ()


@dialect.op("poison")
class Poison(InPool):
    """Overwrite `size` dead bytes of a pool on the host, so that a later read of them shows."""

    size = attribute(SIZE)

    @property
    def extent(self) -> ShapedType:
        return MemRefType((self.size,), I8)

    def verify(self) -> None:
        super().verify()
        if self.definition.device != HOST:
            raise self.error(f"needs a pool on the host, but @{self.pool} is on {self.definition.device}")

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        bytes_of(self.contents(executor)).fill(POISON)
        return ()

    def lower(self, build: Builder) -> tuple[()]:
        build.op(rt.Fill, rt.pool_view(build, self.pool, self.offset, self.extent), byte=POISON)
        return ()
