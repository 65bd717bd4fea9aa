"""Gives carried values their memory: an update happens in it, and any other value is copied there last."""

from __future__ import annotations

from ir.core.builder import Builder
from ir.core.operation import Block, Value
from ir.core.types import ShapedType, buffer_type
from ir.dialects import carry, mem
from ir.passes.bufferize.control import Rewriter
from ir.passes.bufferize.destinations import Destinations, Slot, is_tensor
from ir.support.diagnostics import remark


class CarriedBuffers:
    """Those of one block."""

    def __init__(self, block: Block, destinations: Destinations) -> None:
        self._reads = [op for op in block if isinstance(op, carry.Read) and is_tensor(op.value)]
        self._writes = [op for op in block if isinstance(op, carry.Write)]
        self.buffers = {op.value: _memory(Builder.before(op), op.symbol, op.value.shaped) for op in self._reads}
        """For each tensor that is read."""
        tensors = {op.symbol: op.value for op in self._reads}
        for op in self._reads:
            if tensors[op.symbol] is not op.value or not any(write.symbol == op.symbol for write in self._writes):
                raise op.error(f"must be the only read of @{op.symbol} in a block that also writes it")
        for write in self._writes:
            maker, old = mem.origin_of(write.value).root.producer, tensors.get(write.symbol)
            if write.in_place and old is not None and isinstance(maker, mem.Producer) and maker.updates:
                destinations.claim(write, 0, Slot.of(self.buffers[old], old))

    def store(self, build: Builder, rewriter: Rewriter) -> None:
        """Once the rest of the block has been rewritten. Nothing can fail from here on."""
        pending = []
        for write in self._writes:
            origin = mem.origin_of(source := write.value)
            if isinstance(read := origin.root.producer, carry.Read):
                if read.symbol == write.symbol and origin.offset == 0 and not origin.shifts:
                    continue
                source = rewriter.duplicate(build, source)
            elif isinstance(read, mem.EnsureZeroOffset):
                source = rewriter.duplicate(build, source)
            if write.in_place:
                remark(f"'{write.declaration.input}' cannot be updated in place, so each run copies it", write.location)
            pending.append((write, source))
        for write, source in pending:
            rewriter.copy(build, source, _memory(build, write.symbol, source.shaped))
        for op in (*self._writes, *self._reads):
            op.erase()


def _memory(build: Builder, symbol: str, type: ShapedType) -> Value:
    return build(carry.Read, symbol=symbol, result_types=[buffer_type(type)])
