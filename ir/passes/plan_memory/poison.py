"""The debug mode that overwrites each buffer as it dies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ir.core.builder import Builder
from ir.core.elements import elements
from ir.core.facts import Trait
from ir.core.module import ModuleOp
from ir.core.operation import Block, Op, Region, Value
from ir.core.sizes import certainly, possibly
from ir.core.symbols import SymbolTable
from ir.core.types import HOST, I8, INDEX, MemRefType
from ir.dialects import dev, func, mem, memref, scf
from ir.dialects.mem.pools import POISON
from ir.dialects.size import as_index

_LARGEST_COPY = 1 << 16


class Death(NamedTuple):
    last_user: Op
    device: str
    pool: str
    offset: int
    size: int


def poison_after(module: ModuleOp, deaths: Sequence[Death]) -> None:
    """A device has no way to fill memory, so it copies from a constant, in order with its other work."""
    deaths = [death for death in deaths if Trait.TERMINATOR not in death.last_user.traits]
    can_copy = {op.instance for op in module.block if isinstance(op, dev.Device) and "copy" in op.hooks}
    sources = {
        device: _source(module, device, max(_piece(death.size) for death in deaths if death.device == device))
        for device in sorted(can_copy & {death.device for death in deaths})
    }
    for op, device, pool, offset, size in deaths:
        build = Builder.after(op)
        if device == HOST:
            build.op(mem.Poison, pool=pool, offset=offset, size=size)
        elif source := sources.get(device):
            whole = build(memref.GetGlobal, symbol=source.sym_name, result_types=[source.type])
            dead = build(mem.Place, pool=pool, offset=offset, result_types=[whole.shaped.with_shape([size])])
            _fill(build, dead, whole)


def _piece(size: int) -> int:
    return size if certainly(size <= _LARGEST_COPY) else _LARGEST_COPY


def _fill(build: Builder, buffer: Value, source: Value) -> None:
    (size,), (step,) = buffer.shape, source.shape
    if possibly(size > step):
        rest, body = size % step, Builder(Block([INDEX]), location=build.location)
        piece = body(mem.View, buffer, body.block.arguments[0], shape=[step])
        body.op(dev.Copy, [source, piece], outs=1, result_types=[])
        body.op(scf.Yield, [])
        bounds = [as_index(build, bound) for bound in (0, size - rest, step)]
        build.op(scf.For, *bounds, [], regions=[Region([body.block])])
        buffer = build(mem.View, buffer, shape=[rest], byte_offset=size - rest)
    build.op(dev.Copy, [build(mem.View, source, shape=buffer.shape), buffer], outs=1, result_types=[])


def _source(module: ModuleOp, device: str, size: int) -> memref.Global:
    return Builder(module.block, next(op for op in module.block if isinstance(op, func.Func))).op(
        memref.Global,
        sym_name=SymbolTable(module).fresh_name("poison"),
        sym_visibility="private",
        type=MemRefType((size,), I8).on(device),
        initial_value=elements(np.full(size, POISON, np.uint8).view(np.int8)),
        constant=True,
    )
