"""Buffers as a base and an offset, which are added up only where a pointer is needed and may be."""

from __future__ import annotations

from typing import NamedTuple

from ir.core.builder import Builder
from ir.core.operation import Value
from ir.core.types import HOST, I1, MemRefType
from ir.dialects import arith, memref, rt
from ir.dialects.arith import index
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
        if not self.known and not self.unknown:
            return self.base
        return build(rt.Advance, self.base, self.unknown, byte_offset=self.known)

    def offset(self, build: Builder) -> Value:
        if self.unknown and not self.known:
            return self.unknown
        known = index(build, self.known)
        return build(arith.AddI, self.unknown, known) if self.unknown else known

    def arguments(self, build: Builder, with_offset: bool) -> list[Value]:
        return [self.base, self.offset(build)] if with_offset else [self.pointer(build)]


def is_set(build: Builder, pointer: Value) -> Value:
    return build(arith.XOrI, build(rt.IsNull, pointer), arith.constant(build, True, I1))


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
