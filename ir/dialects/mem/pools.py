"""Pools, and buffers that are planned in them."""

from __future__ import annotations

from ir.core.codecs import SYMBOL
from ir.core.constraints import MEMREF
from ir.core.facts import Trait
from ir.core.fields import attribute, result
from ir.core.operation import Op
from ir.core.types import HOST
from ir.dialects.mem.base import dialect


@dialect.op("pool", traits=[Trait.SYMBOL])
class Pool(Op):
    """Writable memory on one device, owned by the caller. `lower_bound` is the peak of its live bytes."""

    sym_name = attribute(str)
    device = attribute(str, default=HOST)
    size = attribute(int)
    alignment = attribute(int)
    lower_bound = attribute(int)


@dialect.op("place")
class Place(Op):
    """A buffer at `offset` bytes into `pool`."""

    pool = attribute(SYMBOL)
    offset = attribute(int)
    buffer = result(MEMREF)
