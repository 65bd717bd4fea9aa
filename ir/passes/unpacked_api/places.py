"""Buffers as a base and an offset, which are added up only where a pointer is needed and may be."""

from __future__ import annotations

from typing import NamedTuple

from ir.core.builder import Builder
from ir.core.operation import Block, Value
from ir.core.operation import Region as Body
from ir.core.sizes import certainly
from ir.core.types import HOST, I1, I8, MemRefType
from ir.dialects import arith, memref, rt, scf
from ir.dialects.size import number
from ir.passes.unpacked_api.resources import OffloadedRegion, Resources


class Address(NamedTuple):
    base: Value
    """A pointer, or a device's handle for an allocation."""
    known: int = 0
    unknown: Value | None = None

    def advanced(self, build: Builder, known: int, unknown: Value | None) -> Address:
        total = build(arith.AddI, self.unknown, unknown) if self.unknown and unknown else self.unknown or unknown
        return Address(self.base, self.known + known, total)

    def pointer(self, build: Builder) -> Value:
        if self.known == 0 and not self.unknown:
            return self.base
        return build(rt.Advance, self.base, self.unknown, byte_offset=self.known)

    def offset(self, build: Builder) -> Value:
        if self.unknown and self.known == 0:
            return self.unknown
        known = number(build, self.known)
        return build(arith.AddI, self.unknown, known) if self.unknown else known

    def arguments(self, build: Builder, with_offset: bool) -> list[Value]:
        return [self.base, self.offset(build)] if with_offset else [self.pointer(build)]


def when(build: Builder, condition: Value) -> Builder:
    """A builder for what runs only if `condition` holds."""
    block = Block()
    build.op(scf.If, condition, regions=[Body([block]), Body()], result_types=())
    return Builder.before(Builder(block, None, build.location).op(scf.Yield, ()))


def unless_empty(build: Builder, count: int) -> Builder:
    """A builder for what runs only if a size is positive."""
    if certainly(count > 0):
        return build
    return when(build, build(arith.CmpI, number(build, count), number(build, 0), predicate="sgt"))


def is_set(build: Builder, pointer: Value) -> Value:
    return build(arith.XOrI, build(rt.IsNull, pointer), arith.constant(build, True, I1))


def stack_bytes(build: Builder, count: int) -> Value:
    return build(rt.PointerTo, build(memref.Alloca, (), (), alignment=8, result_types=[MemRefType((count,), I8)]))


def load_pointer(build: Builder, record: Value, offset: int) -> Value:
    return build(rt.Load, record, byte_offset=offset, result_types=[rt.POINTER])


def address_of(build: Builder, constant: memref.Global) -> Value:
    """Of the host's copy of a constant."""
    type = MemRefType(constant.memref_type.shape, constant.memref_type.element)
    return build(rt.PointerTo, build(memref.GetGlobal, symbol=constant.sym_name, result_types=[type]))


def uploaded(build: Builder, resources: Resources, state: Value, constant: memref.Global, device: str) -> Address:
    uploads = next(each for each in resources.uploads if each.device == device and constant in each.offsets)
    return Address(load_pointer(build, state, uploads.slot), uploads.offsets[constant])


def constant_arguments(
    build: Builder, resources: Resources, state: Value | None, region: OffloadedRegion
) -> list[Value]:
    if region.memory == HOST or state is None:
        return [address_of(build, constant) for constant in region.constants]
    places = [uploaded(build, resources, state, constant, region.memory) for constant in region.constants]
    return [argument for place in places for argument in place.arguments(build, region.takes_offsets)]
