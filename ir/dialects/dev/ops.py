"""Devices, and calls, copies and waits on them."""

from __future__ import annotations

from ir.core.codecs import RECORD, STRINGS, SYMBOL
from ir.core.constraints import BUFFER
from ir.core.dialect import Dialect
from ir.core.facts import Access
from ir.core.fields import attribute, operands, optional_attribute, results
from ir.core.operation import Op
from ir.core.types import HOST
from ir.dialects.mem import Producer

dialect = Dialect("dev", "Devices, and calls, copies and waits on them.")


@dialect.op("device")
class Device(Op):
    """Declares a device instance, such as `npu:0`, at the top of the module, in the order of the handles."""

    instance = attribute(str)
    prefix = attribute(str)
    """Starts the C names of its hooks."""
    hooks = attribute(STRINGS, default=())
    own_memory = attribute(bool, default=False)
    """Without memory of its own, its values are the host's."""
    alignment = attribute(int, default=1)
    pointer_arithmetic = attribute(bool, default=False)
    """Whether the host may add to its pointers."""
    artifact = optional_attribute(RECORD)
    """The code that defines the hooks."""


@dialect.op("call")
class Call(Producer):
    """Run the offloaded region `callee` on `device`."""

    callee = attribute(SYMBOL)
    device = attribute(str, default=HOST)

    def queue(self) -> str | None:
        return None if self.device == HOST else self.device


@dialect.op("copy")
class Copy(Producer):
    """Copy between the host and a device, or within one device."""

    def queue(self) -> str | None:
        return next((value.device for value in (*self.inputs, *self.outputs) if value.device != HOST), None)


@dialect.op("wait")
class Wait(Op):
    """Wait for everything that was issued to `device`. The results are the operands, now safe to use."""

    pending = operands(BUFFER, Access.NONE)
    device = attribute(str)
    ready = results(BUFFER, view_of=pending)
