"""What the model needs from its caller, and the layout of what lasts between runs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from ir.analysis.carried import formula
from ir.core import metadata
from ir.core.attributes import Attribute, StringAttr, TypeAttr, to_attribute
from ir.core.builder import Builder
from ir.core.elements import ElementsAttr
from ir.core.module import ModuleOp
from ir.core.operation import Op, Value
from ir.core.sizes import Size, certainly
from ir.core.symbols import SymbolTable, lookup
from ir.core.types import HOST, I32, FunctionType, MemRefType
from ir.dialects import carry, dev, func, mem, memref, rt, size
from ir.dialects.rt.calls import MAX_THREADS, thread_pool_bytes
from ir.dialects.rt.simulator import SIMULATES
from ir.passes.unpacked_api.dims import Dims
from ir.passes.unpacked_api.survey import HANDLE, POOL, SIZES, STATE, FunctionSurvey, Need, is_on_device
from ir.support.graphs import reachable
from ir.support.interface import STATE_POOL, CallerPool
from ir.support.rounding import round_up
from ir.target.compiled import Compiled, compiled_of
from ir.target.host import host_of

STATE_NEED: Need = (STATE, "")
SIZES_NEED: Need = (SIZES, "")


@dataclass
class Uploads:
    """Constants that share a buffer on a device."""

    device: str
    slot: int
    offsets: dict[memref.Global, int] = field(default_factory=dict)
    size: int = 0


@dataclass
class OffloadedRegion:
    """An offloaded region on one device."""

    function: func.Func
    code: Compiled
    device: dev.Device | None
    """None for a back end that runs on the host."""
    constants: list[memref.Global]
    slot: int | None
    """Holds its state; the slot after that is null until its `init` has succeeded."""

    @property
    def memory(self) -> str:
        return dev.memory_name(self.device)

    @property
    def takes_offsets(self) -> bool:
        return bool(self.device and self.device.own_memory and not self.device.pointer_arithmetic)


class Resources:
    """The state pool holds the thread pool, any count of runs, and then slots of one pointer each, known by offset."""

    def __init__(self, module: ModuleOp, functions: dict[func.Func, FunctionSurvey], dims: Dims) -> None:
        self.module, self.dims = module, dims
        self.symbols = SymbolTable(module)
        self.machine = host_of(module).machine
        self.largest_index = (1 << self.machine.index_bits - 1) - 1
        self.devices = dev.declared_devices(module)
        self.pools = {op.sym_name: op for op in module.block if isinstance(op, mem.Pool)}
        launches = [launch for function in functions.values() for launch in function.find(rt.Launch)]
        self._thread_limit = min(metadata.thread_count(module), MAX_THREADS)
        self.threads = max(map(self.threads_for, launches), default=1)
        self.counts_runs = any(function.find(rt.RunCount) for function in functions.values())
        self.run_count_at = thread_pool_bytes(self.threads) if self.threads > 1 else 0
        self.first_slot = self.state_bytes = self.run_count_at + 8 * self.counts_runs
        self.pool_slots = {
            name: self._slots(2)
            for name, pool in self.pools.items()
            if pool.device != HOST and not isinstance(pool.size, Size)
        }
        """Holds the pool; the slot after that holds it too if `init` allocated it."""
        self.uploads: list[Uploads] = []
        self.regions: dict[tuple[str, str], OffloadedRegion] = {}
        self._constants: dict[Attribute | None, memref.Global] = {
            op.initial_value: op
            for op in module.block
            if isinstance(op, memref.Global) and op.constant and not is_on_device(op.type)
        }
        for function in functions.values():
            function.needs = {need for op in function.ops for need in self._needs(op)}
            if dims.table and (not function.is_kernel or any(op.dialect is size.dialect for op in function.ops)):
                function.needs.add(SIZES_NEED)
        for function in functions.values():
            for callee in reachable(function.callees, lambda caller: caller.callees):
                function.needs |= callee.needs

    def threads_for(self, launch: rt.Launch) -> int:
        """As many as have tasks, and scratch space."""
        limits = [self._thread_limit, launch.tasks, *[launch.useful_threads] * (launch.useful_threads != 0)]
        threads = min(limit for limit in limits if not isinstance(limit, Size))
        room = launch.scratch_buffer.shaped.byte_size if launch.scratch_buffer else 0
        while threads > 1 and not certainly(threads * launch.scratch <= room):
            threads -= 1
        return max(1, threads)

    def device(self, user: Op, instance: str) -> dev.Device:
        if instance not in self.devices:
            raise user.error(f"uses the device '{instance}', which no 'dev.device' declares")
        return self.devices[instance]

    @property
    def pool_bytes(self) -> dict[str, int]:
        """By name, in the order of the caller's struct, which has only the state pool after them."""
        carried = self.dims.carried
        planned = {name: pool.size for name, pool in self.pools.items()}
        return planned | {carried.pool_name(device): size for device, size in carried.pool_bytes.items()}

    def caller_pools(self) -> tuple[CallerPool, ...]:
        pools = [
            CallerPool(name, pool.device, formula(pool.size), pool.alignment, self.dims.largest.get(name, ""))
            for name, pool in self.pools.items()
        ]
        pools += self.dims.carried.pools()
        if self.state_bytes:
            name = STATE_POOL
            while name in self.pools:
                name += "_"
            pools.append(CallerPool(name, HOST, self.state_bytes, self.machine.alignment))
        return tuple(pools)

    def call_c(self, build: Builder, name: str, arguments: Sequence[Value], **simulates: object) -> rt.Call:
        """Call a C function of the device interface, declaring it first if need be."""
        type = FunctionType(tuple(value.type for value in arguments), (I32,))
        declared = lookup(self.module, name)
        if declared is None:
            declared = func.Func.create(name, type.inputs, type.results, declaration=True)
            declared.attributes[SIMULATES] = to_attribute(simulates)
            self.symbols.add(declared, name)
        if SIMULATES not in declared.attributes or declared.attributes["function_type"] != TypeAttr(type):
            raise declared.error(f"takes the name @{name}, which a device's or a region's C function needs")
        return build.op(rt.Call, arguments, result_types=(), callee=name)

    def call_hook(self, build: Builder, device: dev.Device, hook: str, *arguments: Value) -> None:
        """The last argument is the handle."""
        if hook in device.hooks:
            self.call_c(build, f"{device.prefix}_{hook}", arguments, hook=hook)
        elif len(arguments) > 1:
            raise device.error(f"needs the hook '{hook}'")

    def _slots(self, count: int) -> int:
        self.state_bytes += count * self.machine.pointer_bytes
        return self.state_bytes - count * self.machine.pointer_bytes

    def _needs(self, op: Op) -> list[Need]:
        match op:
            case rt.PoolBytes():
                return [STATE_NEED if op.pool in self.pool_slots else (POOL, op.pool)]
            case carry.Read():
                return [(POOL, self.dims.carried.pool_name(op.value.device))]
            case rt.RunCount():
                return [STATE_NEED]
            case rt.Launch() if self.threads_for(op) > 1:
                return [STATE_NEED]
            case memref.GetGlobal() if is_on_device(op.output.type):
                self._upload(op.definition, self.device(op, op.output.device), op.definition.alignment or 1)
                return [STATE_NEED]
            case rt.Hook() | rt.Copy() if op.device != HOST:
                return [(HANDLE, self.device(op, op.device).instance)]
            case rt.Offload():
                region = self._region(op)
                uses_state = region.slot is not None or (region.constants and region.memory != HOST)
                return [STATE_NEED] * bool(uses_state) + [(HANDLE, op.device)] * bool(region.device)
        return []

    def _upload(self, constant: memref.Global, device: dev.Device, alignment: int) -> None:
        if not constant.constant or not isinstance(constant.initial_value, ElementsAttr):
            raise constant.error(f"must be a constant to be stored on {device.instance}")
        alignment = max(alignment, device.alignment, constant.memref_type.element.byte_size)
        length, own = constant.memref_type.byte_size, [each for each in self.uploads if each.device == device.instance]
        if any(constant in each.offsets and each.offsets[constant] % alignment == 0 for each in own):
            return
        for each in own:
            each.offsets.pop(constant, None)
        limit = device.allocation_limit or math.inf
        uploads = next((each for each in own if round_up(each.size, alignment) + length <= limit), None)
        if uploads is None:
            self.uploads.append(uploads := Uploads(device.instance, self._slots(1)))
        uploads.offsets[constant] = round_up(uploads.size, alignment)
        uploads.size = uploads.offsets[constant] + length

    def _region(self, call: rt.Offload) -> OffloadedRegion:
        key = call.callee, call.device
        if key not in self.regions:
            function = call.region
            code = compiled_of(function)
            if code is None:
                raise call.error(f"calls @{call.callee}, which 'compile-regions' has not compiled")
            device = None if call.device == HOST else self.device(call, call.device)
            constants = [self.constant(value, code.alignment) for value in code.constants]
            region = OffloadedRegion(function, code, device, constants, self._slots(2) if code.keeps_state else None)
            for constant in constants if device and device.own_memory else ():
                self._upload(constant, self.devices[call.device], code.alignment)
            self.regions[key] = region
        return self.regions[key]

    def constant(self, value: ElementsAttr, alignment: int) -> memref.Global:
        if value not in self._constants:
            constant = memref.Global(attributes={"sym_visibility": StringAttr("private")})
            constant.type = MemRefType(value.type.shape, value.type.element)
            constant.initial_value, constant.constant = value, True
            self._constants[value] = self.symbols.add(constant, "region_constant")
        constant = self._constants[value]
        constant.alignment = max(constant.alignment or 1, alignment)
        return constant
