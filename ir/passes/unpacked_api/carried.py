"""What the entry points do with the carried pool: they clear, check and advance its header."""

from __future__ import annotations

from typing import NamedTuple

from ir.core.builder import Builder
from ir.core.operation import Value
from ir.core.sizes import named
from ir.core.types import HOST, I64, buffer_type
from ir.dialects import arith, memref, rt, size
from ir.passes.unpacked_api.places import Address, is_set, load_pointer, when
from ir.passes.unpacked_api.resources import Resources
from ir.passes.unpacked_api.sites import Sites
from ir.passes.unpacked_api.survey import POOL


class Held(NamedTuple):
    """The header, as a run finds it."""

    is_fresh: Value
    sizes: dict[str, Value]


class CarriedHeader:
    def __init__(self, resources: Resources) -> None:
        self._resources, self._layout = resources, resources.dims.carried
        self.need = (POOL, self._layout.pool_name(HOST))
        self._offsets = {name: 8 * position for position, name in enumerate(self._layout.held, 1)}

    def pool_in(self, build: Builder, struct: Value) -> Value:
        position = list(self._resources.pool_bytes).index(self.need[1])
        return load_pointer(build, struct, position * self._resources.machine.pointer_bytes)

    def clear(self, build: Builder, pool: Value) -> None:
        zero = arith.constant(build, 0, I64)
        for offset in range(0, self._layout.header_bytes, 8):
            build.op(rt.Store, zero, pool, byte_offset=offset)

    def held(self, build: Builder, struct: Value, sites: Sites) -> Held:
        """From the struct of pools, ahead of all other checks."""
        sites.require(build, is_set(build, struct), "the struct of pools is NULL, but the model needs it")
        pool = self.pool_in(build, struct)
        sites.require(build, is_set(build, pool), f"the pool '{self.need[1]}' is NULL")
        return Held(_is_fresh(build, pool), {name: _word(build, pool, at) for name, at in self._offsets.items()})

    def start_values(self, build: Builder, pool: Value) -> None:
        """Only a run knows the values' shapes, so the first one does this."""
        build = when(build, _is_fresh(build, pool))
        for each in (each for each in self._layout.declarations if each.axis is None):
            type, address = buffer_type(each.tensor_type), Address(pool, self._layout.offsets[each])
            buffer = build(rt.AsMemRef, address.pointer(build), (), result_types=[type])
            if each.initial is None:
                build.op(rt.Fill, buffer, byte=0)
            else:
                symbol = self._resources.constant(each.initial, 1).sym_name
                build.op(memref.Copy, build(memref.GetGlobal, symbol=symbol, result_types=[type]), buffer)

    def commit(self, build: Builder, pool: Value) -> None:
        """After a run that has succeeded."""
        build.op(rt.Store, arith.constant(build, 1, I64), pool)
        for name, offset in self._offsets.items():
            length = self._layout.lengths.get(name)
            value = size.number(build, length.after if length else named(name))
            build.op(rt.Store, build(arith.IndexCast, value, result_types=[I64]), pool, byte_offset=offset)


def _word(build: Builder, pool: Value, offset: int) -> Value:
    return build(rt.Load, pool, byte_offset=offset, result_types=[I64])


def _is_fresh(build: Builder, pool: Value) -> Value:
    return build(arith.CmpI, _word(build, pool, 0), arith.constant(build, 0, I64), predicate="eq")
