"""Kernel launches, status checks, pointers and run-time calls."""

from ir.dialects.rt.base import POINTER, dialect, interface_of, record_interface
from ir.dialects.rt.buffers import Copy, Fill, Hook, Offload, PoolBytes, View, pool_view
from ir.dialects.rt.calls import Call, Parallel, Threads
from ir.dialects.rt.failures import Check, Protect, protect
from ir.dialects.rt.kernels import KERNEL, Launch
from ir.dialects.rt.pointers import Advance, AsMemRef, IsAligned, IsNull, Load, Null, PointerTo, Store
from ir.dialects.rt.run import RunCount, SizeTable

__all__ = [
    "KERNEL",
    "POINTER",
    "Advance",
    "AsMemRef",
    "Call",
    "Check",
    "Copy",
    "Fill",
    "Hook",
    "IsAligned",
    "IsNull",
    "Launch",
    "Load",
    "Null",
    "Offload",
    "Parallel",
    "PointerTo",
    "PoolBytes",
    "Protect",
    "RunCount",
    "SizeTable",
    "Store",
    "Threads",
    "View",
    "dialect",
    "interface_of",
    "pool_view",
    "protect",
    "record_interface",
]
