"""Views, pools and planned allocations."""

from ir.dialects.mem.base import MemoryRules, allocate, dialect, memory_of, starts_buffer
from ir.dialects.mem.pools import Place, Poison, Pool, Release
from ir.dialects.mem.rebase import EnsureZeroOffset, realign
from ir.dialects.mem.scalars import FromScalar, ToScalar
from ir.dialects.mem.views import Join, Origin, View, origin_of
from ir.dialects.producer import Producer

__all__ = [
    "EnsureZeroOffset",
    "FromScalar",
    "Join",
    "MemoryRules",
    "Origin",
    "Place",
    "Poison",
    "Pool",
    "Producer",
    "Release",
    "ToScalar",
    "View",
    "allocate",
    "dialect",
    "memory_of",
    "origin_of",
    "realign",
    "starts_buffer",
]
