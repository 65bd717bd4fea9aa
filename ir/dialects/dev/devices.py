"""Declaring devices, and pinning ops to them."""

from __future__ import annotations

import re

from ir.core.codecs import RECORD, STRINGS
from ir.core.constraints import tensor
from ir.core.dialect import Dialect
from ir.core.facts import Access, Trait
from ir.core.fields import attribute, operand, optional_attribute, result
from ir.core.module import ModuleOp
from ir.core.operation import Op
from ir.core.types import HOST, Type
from ir.support.lazy import Array
from ir.target.device import HOOKS

dialect = Dialect("dev", "Devices, and calls, copies and waits on them.")

_INSTANCE = re.compile(r"[A-Za-z]\w*:\d+", re.ASCII)


def check_instance(op: Op, instance: str) -> None:
    if not _INSTANCE.fullmatch(instance):
        raise op.error(f'expects a device such as "npu:0", but got "{instance}"')


def check_alignment(op: Op, alignment: int) -> None:
    if alignment < 1 or alignment & (alignment - 1):
        raise op.error(f"alignment must be a power of two, but got {alignment}")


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
    allocation_limit = optional_attribute(int)
    """The bytes beyond which its pool and its constants are split into several allocations."""
    dlpack_type = optional_attribute(int)
    artifact = optional_attribute(RECORD)
    """The code that defines the hooks."""
    statuses = optional_attribute(RECORD)
    """What each status means, by its decimal text."""

    def verify(self) -> None:
        check_instance(self, self.instance)
        check_alignment(self, self.alignment)
        if not isinstance(self.parent_op, ModuleOp):
            raise self.error("expects parent op 'builtin.module'")
        if self.instance == HOST:
            raise self.error(f"cannot declare {HOST}, which is the host")
        if not (self.prefix.isidentifier() and self.prefix.isascii()):
            raise self.error(f'prefix "{self.prefix}" is not a C identifier')
        if unknown := [hook for hook in self.hooks if hook not in HOOKS]:
            raise self.error(f"has an unknown hook '{unknown[0]}'; the hooks are {', '.join(HOOKS)}")
        if declared_devices(self.parent_op)[self.instance] is not self:
            raise self.error(f"declares {self.instance} twice")


def declared_devices(module: ModuleOp) -> dict[str, Device]:
    return {op.instance: op for op in module.block if isinstance(op, Device)}


def memory_name(declaration: Device | None) -> str:
    """The device whose name stands in the types of the values that a device works on."""
    return declaration.instance if declaration and declaration.own_memory else HOST


@dialect.op("pin", traits=[Trait.PURE])
class Pin(Op):
    """Has `partition` give the op that produces `x` to `to`: a back end, such as "llvm", or a device."""

    x = operand(tensor(), Access.NONE)
    to = attribute(str)
    y = result(tensor(), view_of=x)

    def infer(self) -> Type:
        return self.x.type

    def evaluate(self, x: Array) -> Array:
        return x
