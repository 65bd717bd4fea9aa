"""The `mem` dialect object, and what its ops need to know about a device's memory."""

from __future__ import annotations

from typing import NamedTuple

from ir.core.dialect import Dialect
from ir.core.module import ModuleOp
from ir.core.types import HOST
from ir.dialects import dev
from ir.target.host import host_of

dialect = Dialect("mem", "Views, pools and planned allocations.")


class Memory(NamedTuple):
    alignment: int
    pointer_arithmetic: bool
    """Whether the host may add an offset to one of its pointers."""


def memory_of(module: ModuleOp, device: str) -> Memory:
    """The rules of a device's memory. One that the module does not declare is opaque."""
    if device == HOST:
        return Memory(host_of(module).machine.alignment, True)
    for op in module.block:
        if isinstance(op, dev.Device) and op.instance == device:
            return Memory(op.alignment, op.pointer_arithmetic)
    return Memory(1, False)
