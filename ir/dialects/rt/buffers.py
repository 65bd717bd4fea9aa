"""What the late hooks lower to: views, copies and device calls on memrefs.

On a device with memory of its own, a memref stands for a handle and an offset.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core.builder import Builder
from ir.core.codecs import SIZE, SIZES, STRINGS, SYMBOL, choice
from ir.core.constraints import INDEX_TYPE
from ir.core.facts import Access, Trait
from ir.core.fields import attribute, operand, optional_operand, result
from ir.core.operation import Executor, Op, Value
from ir.core.sizes import certainly
from ir.core.symbols import lookup
from ir.core.types import HOST, I8, MemRefType, ShapedType
from ir.dialects import func
from ir.dialects.producer import Producer
from ir.dialects.rt.base import DENSE, DENSE_ON_HOST, SIZED, dialect
from ir.dialects.rt.simulator import bytes_of, device_named, issue_copy, issue_region, pool_memory, typed
from ir.support.lazy import Array


def _pool_size(user: Op, name: str) -> int:
    pool = lookup(user, name)
    size = pool.attributes.get("size") if pool else None
    if size is None or not SIZE.accepts(size):
        raise user.error(f"'{name}' does not reference a pool")
    return SIZE.decode(size)


@dialect.op("pool_bytes", traits=[Trait.PURE])
class PoolBytes(Op):
    """All of `pool`."""

    pool = attribute(SYMBOL)
    memory = result(SIZED)

    def verify(self) -> None:
        size = _pool_size(self, self.pool)
        if (self.memory.shape, self.memory.element) != ((size,), I8):
            raise self.error(f"must give the {size} bytes of @{self.pool}, but gives '{self.memory.type}'")

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        return (pool_memory(executor, self, self.pool, executor.size(self.memory.shape[0])),)


@dialect.op("view", traits=[Trait.PURE])
class View(Op):
    """The bytes of `source` from `offset` plus `byte_offset`, as the result's type. The run checks nothing."""

    source = operand(DENSE, Access.NONE)
    offset = optional_operand(INDEX_TYPE)
    byte_offset = attribute(SIZE, default=0)
    view = result(SIZED, view_of=source)

    def verify(self) -> None:
        if self.source.device != self.view.device:
            raise self.error(f"cannot view memory of {self.source.device} as memory of {self.view.device}")
        source, start, end = self.source.shaped, self.byte_offset, self.byte_offset + self.view.shaped.byte_size
        if self.offset is None and source.is_sized and (certainly(start < 0) or certainly(end > source.byte_size)):
            raise self.error(f"is out of bounds: bytes {start} to {end} of {source.byte_size}")

    def evaluate(self, source: Array, offset: int = 0) -> Array:
        return typed(self, bytes_of(source), offset + self.byte_offset, self.view.shaped)


def pool_view(build: Builder, pool: str, offset: int, type: ShapedType) -> Value:
    """The buffer of `type` at `offset` bytes into `pool`."""
    user = build.block.parent_op
    assert user is not None
    whole = MemRefType((_pool_size(user, pool),), I8).on(type.device)
    return build(View, build(PoolBytes, pool=pool, result_types=[whole]), None, byte_offset=offset, result_types=[type])


@dialect.op("copy")
class Copy(Op):
    """Copy bytes on the host, between the host and a device, or within one device. A device may do it later."""

    source = operand(SIZED)
    destination = operand(SIZED, Access.WRITE)

    @property
    def device(self) -> str:
        """The device that does the copy."""
        return self.destination.device if self.source.device == HOST else self.source.device

    def verify(self) -> None:
        source, destination = self.source.shaped, self.destination.shaped
        if source.byte_size != destination.byte_size:
            raise self.error(f"cannot copy '{source}' to '{destination}', which has another size")
        if destination.device not in (HOST, self.device):
            raise self.error(f"cannot copy from {source.device} straight to {destination.device}")

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        issue_copy(device_named(executor, self, self.device), *operands)
        return ()


@dialect.op("fill")
class Fill(Op):
    """Set every byte of `buffer` to `byte`."""

    buffer = operand(DENSE_ON_HOST, Access.WRITE)
    byte = attribute(int)

    def verify(self) -> None:
        if not self.buffer.shaped.is_sized:
            raise self.error(f"needs a known shape, but got '{self.buffer.type}'")

    def evaluate(self, buffer: Array) -> None:
        bytes_of(buffer).fill(self.byte & 0xFF)


@dialect.op("hook")
class Hook(Op):
    """Call one of the hooks of `device` that take only its handle, if the device has it."""

    device = attribute(str)
    hook = attribute(choice("activate", "deactivate", "open", "close", "wait"))

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        if self.hook == "wait":
            device_named(executor, self, self.device).wait()
        return ()


class RegionCall(Producer):
    """Runs the offloaded region `callee` on `device`."""

    callee = attribute(SYMBOL)
    device = attribute(str, default=HOST)
    sizes = attribute(SIZES, default=())
    """Each name that the region mentions, in alphabetical order. Its buffers' types need not show them all."""
    temporaries = attribute(SIZES, default=())
    """The bytes of each buffer that the region uses only while it runs, apart from `scratch`."""
    labels = attribute(STRINGS, default=())
    """What the report calls those."""

    def temporary_buffers(self) -> Sequence[tuple[str, int]]:
        return list(zip(self.labels or [self.callee] * len(self.temporaries), self.temporaries, strict=True))

    def verify(self) -> None:
        if len(self.labels) not in (0, len(self.temporaries)) or any(certainly(size < 0) for size in self.temporaries):
            raise self.error("needs `temporaries` that are not negative, and `labels` for all of them or none")
        super().verify()

    @property
    def region(self) -> func.Func:
        return func.callee_of(self, self.callee)

    def queue(self) -> str | None:
        return None if self.device == HOST else self.device

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        device, reads = device_named(executor, self, self.device), len(self.inputs)
        region = executor.symbol(self, self.callee)
        issue_region(executor, device, region, operands[:reads], operands[reads:][: self.outs])
        return ()


@dialect.op("offload")
class Offload(RegionCall):
    """Call the compiled code of the region `callee` on `device`. `unpacked-api` adds its constants and state."""

    def verify(self) -> None:
        super().verify()
        type = self.region.function_type
        sizes = [value.shaped.byte_size for value in (*self.inputs, *self.outputs)]
        if self.results or sizes != [buffer.byte_size for buffer in (*type.inputs, *type.results)]:
            raise self.error(f"needs a memref for each argument and result of @{self.callee}, of type {type}")
