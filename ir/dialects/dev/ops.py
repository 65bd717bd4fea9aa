"""Calls, copies and waits. A device does its calls and copies in order, perhaps later than they are issued."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core.builder import Builder
from ir.core.codecs import INTS, STRINGS, SYMBOL
from ir.core.constraints import BUFFER
from ir.core.facts import Access
from ir.core.fields import attribute, operands, results
from ir.core.module import ModuleOp
from ir.core.operation import Executor, Op, Value
from ir.core.sizes import names_in
from ir.core.sizing import names_used_in
from ir.core.symbols import lookup
from ir.core.types import HOST, FunctionType, MemRefType, ShapedType, TensorType, Type, join_types
from ir.dialects import func, rt
from ir.dialects.dev.devices import check_alignment, check_instance, dialect
from ir.dialects.producer import Producer
from ir.dialects.rt.buffers import RegionCall
from ir.dialects.rt.simulator import device_named, issue_copy
from ir.support.lazy import np
from ir.target.compiled import BACKEND, backend_of, compiled_of

KERNELS = "dev.kernels"
"""On a region: the module whose `@main` does its work, from `build-kernels` until `compile-regions`."""


def _as_tensors(types: Sequence[Type]) -> list[Type]:
    """Without what bufferization and placement change."""
    return [TensorType(type.shape, type.element) if isinstance(type, ShapedType) else type for type in types]


@dialect.op("call")
class Call(RegionCall):
    """Run the offloaded region `callee` on `device`."""

    alignment = attribute(int, default=1)
    """Of each of its buffers."""
    pools = attribute(STRINGS, default=())
    """The only pools that it can reach, if it can't reach all."""
    lifetimes = attribute(INTS, default=())
    """For each input, output and temporary, the first and the last of the region's steps that use it."""

    @property
    def kernels(self) -> ModuleOp | None:
        name = self.region.attributes.get(KERNELS)
        found = lookup(self, SYMBOL.decode(name)) if name and SYMBOL.accepts(name) else None
        if name and not isinstance(found, ModuleOp):
            raise self.region.error(f"attribute '{KERNELS}' must reference a module, but got {name}")
        return found if isinstance(found, ModuleOp) else None

    def buffer_alignment(self) -> int:
        return self.alignment

    def reachable_pools(self) -> tuple[str, ...] | None:
        return self.pools or None

    def operand_lifetimes(self) -> Sequence[tuple[int, int]]:
        # A device that shares the host's memory may be at any step for as long as the host goes on.
        is_shared = self.queue() is not None and any(value.device != self.device for value in self.operands)
        if not self.lifetimes or (is_shared and not self.is_awaited_at_once):
            return ()
        pairs = list(zip(self.lifetimes[::2], self.lifetimes[1::2], strict=True))
        return pairs + [(0, max(self.lifetimes))] * (self.scratch != 0)

    @property
    def is_awaited_at_once(self) -> bool:
        return isinstance(self.next, Wait) and self.next.device == self.device

    def verify(self) -> None:
        super().verify()
        check_instance(self, self.device)
        check_alignment(self, self.alignment)
        count, times = len(self.inputs) + len(self.outputs) + len(self.temporaries), self.lifetimes
        are_spans = all(0 <= first <= last < 2 * count for first, last in zip(times[::2], times[1::2], strict=False))
        if times and not (len(times) == 2 * count and are_spans):
            raise self.error(f"needs `lifetimes` with a first and a last step for each of its {count} buffers")
        region = self.region
        if backend_of(region) is None or region.is_declaration:
            raise self.error(f"calls @{self.callee}, which is not a region: it needs a body and a '{BACKEND}'")
        names = compiled.sizes if (compiled := compiled_of(region)) else names_used_in(region)
        if not names_in(*self.sizes).issuperset(names):
            raise self.error(f"needs `sizes` = {list(names)}, the names that @{self.callee} mentions")
        type = region.function_type
        for noun, values, wanted in (("takes", self.inputs, type.inputs), ("gives", self.outputs, type.results)):
            found = [value.type for value in values]
            if _as_tensors(found) != _as_tensors(wanted):
                raise self.error(f"{noun} ({join_types(found)}), but @{self.callee} {noun} ({join_types(wanted)})")
        if self.kernels:
            ports = tuple(MemRefType(value.shape, value.element) for value in (*self.inputs, *self.outputs))
            main = lookup(self.kernels, "main")
            if not isinstance(main, func.Func) or main.is_declaration or main.function_type != FunctionType(ports, ()):
                raise self.kernels.error(f"needs a @main that takes ({join_types(ports)}), and returns nothing")

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        if self.results and self.kernels:
            outputs = self.fresh_results(executor, operands)
            inputs = [np.require(operand, requirements="C") for operand in operands]
            executor.call(executor.symbol(self.kernels, "main"), [*inputs, *outputs])
            return outputs
        if self.results:
            return executor.call(executor.symbol(self, self.callee), operands)
        return super().execute(executor, operands)

    def lower(self, build: Builder) -> Sequence[Value]:
        if self.device != HOST:
            build.op(rt.Hook, device=self.device, hook="open")
            build, cleanup = rt.protect(build)
            cleanup.op(rt.Hook, device=self.device, hook="close")
        sizes: dict[str, Any] = {"outs": self.outs, "scratch": self.scratch, "sizes": self.sizes}
        sizes |= {"temporaries": self.temporaries}
        build.op(rt.Offload, self.operands, callee=self.callee, device=self.device, result_types=[], **sizes)
        return ()


@dialect.op("copy")
class Copy(Producer):
    """Copy between the host and a device, or within one device."""

    def queue(self) -> str | None:
        return next((value.device for value in (*self.inputs, *self.outputs) if value.device != HOST), None)

    def verify(self) -> None:
        super().verify()
        if len(self.inputs) != 1 or len(self.outputs) != 1:
            raise self.error("expects one source and one destination")
        source, destination = self.inputs[0].shaped, self.outputs[0].shaped
        if _as_tensors([source]) != _as_tensors([destination]):
            raise self.error(f"cannot copy '{source}' to '{destination}': only the device may differ")
        if len({source.device, destination.device} - {HOST}) > 1:
            raise self.error(f"cannot copy from {source.device} straight to {destination.device}; go through the host")

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        if self.results:
            return operands
        issue_copy(device_named(executor, self, self.queue() or HOST), *operands)
        return ()

    def lower(self, build: Builder) -> Sequence[Value]:
        build.op(rt.Copy, *self.operands)
        return ()


@dialect.op("wait")
class Wait(Op):
    """Wait for everything that was issued to `device`. The results are the operands, now safe to use."""

    pending = operands(BUFFER, Access.NONE)
    device = attribute(str)
    ready = results(BUFFER, view_of=pending)

    def infer(self) -> Sequence[Type]:
        return [value.type for value in self.pending]

    def verify(self) -> None:
        check_instance(self, self.device)

    def pass_through(self, value: Value) -> Value:
        """Add an operand, and give its result."""
        self.operands += (value,)
        value.users[self] = value.users.get(self, 0) + 1
        self.results += (Value(value.type, self, len(self.results)),)
        return self.results[-1]

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        device_named(executor, self, self.device).wait()
        return operands

    def lower(self, build: Builder) -> Sequence[Value]:
        build.op(rt.Hook, device=self.device, hook="wait")
        return self.operands
