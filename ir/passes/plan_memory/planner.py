"""Turns lifetimes into requests for memory, and the answers into ops."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from ir.analysis import plan
from ir.analysis.aliases import Aliases, unawaited_operands
from ir.analysis.lifetimes import Lifetime, Timeline
from ir.analysis.packing import Item, Problem
from ir.analysis.pools import PoolSpec, Request, assign, assign_in_parts
from ir.analysis.rooms import Rooms
from ir.analysis.stacking import stack
from ir.core.builder import Builder
from ir.core.module import ModuleOp
from ir.core.operation import Op, Value
from ir.core.sizes import UnknownSize, names_in
from ir.core.sizes.envelopes import Envelope
from ir.core.symbols import SymbolTable, symbols_of
from ir.core.types import HOST
from ir.dialects import dev, func, mem, memref
from ir.dialects.size import Number
from ir.passes.plan_memory.poison import Death, poison_after
from ir.passes.plan_memory.prepare import is_plannable, planned_type
from ir.rewrite.passes import count
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import Error
from ir.support.interface import pool_name_on
from ir.support.location import Location, short_name
from ir.target.gpu import gpu_of
from ir.target.scratch import SCRATCH

DEFAULT_POOL = "workspace"
_LARGEST_PLAN = 1 << 56


class NeedsBound(DiagnosticError, UnknownSize):
    """There is a plan only if a name has a bound, or a value."""


class _Chain(NamedTuple):
    """Buffers that take one place in turn: each is written over the one before."""

    device: str
    request: Request
    members: list[Lifetime]


class Planner:
    """Collects the functions' buffers on one timeline, since no two of the functions run at once."""

    def __init__(self, module: ModuleOp, functions: Sequence[func.Func]) -> None:
        self._module, self._rooms = module, Rooms(module)
        allocations = (op for function in functions for op in function.find_all(memref.Alloc) if op.operands)
        self._unbounded: dict[str, tuple[Location, str]] = {}
        """For each device that is planned at the typical sizes: a buffer's place, and its name without a bound."""
        for op in filter(is_plannable, allocations):
            if self._rooms.largest(type := planned_type(op)) is None:
                self._unbounded.setdefault(type.device, (op.location, self._rooms.unbounded_in(*type.shape)[0]))
        self._moments: list[Op] = []
        self._chains: list[_Chain] = []
        self._frees: list[memref.Dealloc] = []
        self._memories: dict[str, mem.MemoryRules] = {}

    def size_of(self, buffer: Value) -> int:
        """The bytes that it is packed with."""
        largest = None if buffer.device in self._unbounded else self._rooms.largest(buffer.shaped)
        return self._rooms.typical(buffer.shaped) if largest is None else largest

    def add(self, function: func.Func, buffers: Sequence[Value], aliases: Aliases) -> None:
        timeline, start = Timeline(function, aliases, buffers), len(self._moments)
        self._moments += timeline.moments
        needs, planned = aliases.needed_alignments(), set(buffers)
        self._frees += [
            op for op in aliases.ops if isinstance(op, memref.Dealloc) and aliases.roots(op.memref)[0] in planned
        ]
        chains: dict[Lifetime, _Chain] = {}
        # One that is never read or written still needs an address for its views, and may have any.
        lifetimes = [timeline.lifetimes.get(buffer) or Lifetime(buffer, 0, 0) for buffer in buffers]
        for lifetime in sorted(lifetimes, key=lambda lifetime: (lifetime.first, lifetime.overwrites is not None)):
            buffer, reachable = lifetime.buffer, _reachable(lifetime)
            if not lifetime.users and all(isinstance(user, memref.Dealloc) for user in buffer.users):
                for op in list(buffer.users):
                    op.erase()
                _erase(_allocation(buffer))
                continue
            lifetime.first, lifetime.last = lifetime.first + start, lifetime.last + start
            alignment = max(needs.get(buffer, 1), self._usual_alignment(buffer))
            chain = chains.get(lifetime.overwrites) if lifetime.overwrites else None
            shared = _intersect(chain.request.reachable, reachable) if chain else None
            if chain is None or shared == frozenset() or chain.device != buffer.device:
                item = Item(lifetime.first, lifetime.last, self.size_of(buffer), alignment)
                chain = _Chain(
                    buffer.device,
                    Request(item, _name(lifetime, short_name), _allocation(buffer).location, reachable),
                    [],
                )
                self._chains.append(chain)
            else:
                item = chain.request.item
                size, alignment = max(item.size, self.size_of(buffer)), max(item.alignment, alignment)
                chain.request.item = item._replace(last=lifetime.last, size=size, alignment=alignment)
                chain.request.reachable = shared
                count("in-place updates")
            chain.members.append(lifetime)
            chains[lifetime] = chain

    def _usual_alignment(self, buffer: Value) -> int:
        type, op = buffer.shaped, _allocation(buffer)
        if type.device not in self._memories:
            self._memories[type.device] = mem.memory_of(self._module, type.device)
        asked = op.alignment or 1
        if asked.bit_count() != 1:
            raise op.error(f"needs an alignment that is a power of two, but got {asked}")
        return max(self._memories[type.device].buffer_alignment(self._rooms.largest(type)), asked)

    def finish(self, given: Sequence[PoolSpec], effort: float, poison: bool) -> None:
        """Pack the pools, and rewrite the module."""
        symbols = SymbolTable(self._module)
        limits = {name: device.allocation_limit for name, device in dev.declared_devices(self._module).items()}
        if gpu := gpu_of(self._module):
            limits[HOST] = gpu.allocation_limit  # The one memory of a region's kernels has no name.
        specs = self._pool_specs(given, symbols)
        if sum(chain.request.item.size for chain in self._chains) > _LARGEST_PLAN:
            names = names_in(*(self._rooms.on_entry(n) for c in self._chains for n in c.members[0].buffer.shape))
            advice = f"; lower the bounds of {', '.join(map(repr, sorted(names)))}" if names else ""
            raise Error(f"the buffers are too large to plan: over {_LARGEST_PLAN} bytes in all{advice}")
        for spec in given:
            self._require_bounds(spec.device, f"the pool '{spec.name}' has a limit")
        for chain in self._chains:
            if chain.members[0].is_kept:
                self._require_bounds(chain.device, f"a function may keep '{chain.request.name}', which cannot move")
                chain.members[0].first, chain.members[0].last = 0, len(self._moments) - 1
                chain.request.item = chain.request.item._replace(first=0, last=len(self._moments) - 1)
        for device in dict.fromkeys(chain.device for chain in self._chains):
            requests = [chain.request for chain in self._chains if chain.device == device]
            pools = [spec for spec in specs if spec.device == device]
            if (limit := limits.get(device)) and pools[0].capacity is None:
                specs += assign_in_parts(requests, pools[0], limit, symbols.fresh_name, effort)
            else:
                assign(requests, pools, effort)
        self._declare(specs, [self._settle(spec) for spec in specs])
        self._record(specs)
        if poison:
            self._poison()
        self._place()

    def _require_bounds(self, device: str, reason: str) -> None:
        if device in self._unbounded:
            location, name = self._unbounded[device]
            raise NeedsBound(f"dimension '{name}' needs an upper bound: it sizes this buffer, and {reason}", location)

    def _room(self, chain: _Chain) -> Envelope:
        return reduce(Envelope.__or__, (self._rooms.envelope(member.buffer.shaped) for member in chain.members))

    def _settle(self, pool: PoolSpec) -> int:
        """Make the offsets in `pool` hold for all sizes, and give its size."""
        chains = [chain for chain in self._chains if chain.request.pool == pool.name]
        requests = [chain.request for chain in chains]
        if pool.device in self._unbounded:
            return stack(requests, list(map(self._room, chains)), self._rooms.weight)
        return max((request.offset + request.item.size for request in requests), default=0)

    def _pool_specs(self, given: Sequence[PoolSpec], symbols: SymbolTable) -> list[PoolSpec]:
        """The given pools, then one without a limit for each device that has none."""
        taken = symbols_of(self._module)
        used = dict.fromkeys(sorted((chain.device for chain in self._chains), key=lambda device: device != HOST))
        declared = [op.instance for op in self._module.block if isinstance(op, dev.Device) and op.own_memory]
        devices = list(dict.fromkeys([HOST, *declared, *used]))
        for spec in given:
            if spec.name in taken:
                raise Error(f"the pool '{spec.name}' has the name of a symbol of the module; choose another")
            if spec.device not in devices:
                raise Error(
                    f"the pool '{spec.name}' is on {spec.device}, but the devices with memory of their own are "
                    f"{', '.join(devices)}"
                )
            symbols.fresh_name(spec.name)
        return [*given] + [
            PoolSpec(symbols.fresh_name(pool_name_on(device, DEFAULT_POOL)), device, None)
            for device in used
            if all(spec.device != device for spec in given)
        ]

    def _declare(self, specs: Sequence[PoolSpec], sizes: Sequence[int]) -> None:
        block = self._module.block
        build = Builder(block, next((op for op in block if not isinstance(op, dev.Device | mem.Pool)), None))
        for spec, size in zip(specs, sizes, strict=True):
            requests = [chain.request for chain in self._chains if chain.request.pool == spec.name]
            usual = mem.memory_of(self._module, spec.device).alignment
            build.op(
                mem.Pool,
                sym_name=spec.name,
                device=spec.device,
                size=size,
                alignment=max([usual, *(request.item.alignment for request in requests)]),
                lower_bound=_peak([request.item for request in requests]),
            )

    def _record(self, specs: Sequence[PoolSpec]) -> None:
        members = [member for chain in self._chains for member in chain.members]
        # A step is an op that uses a planned buffer.
        users = {user for member in members for user in member.users}
        ends = {moment for member in members for moment in (member.first, member.last)}
        steps = [moment for moment, op in enumerate(self._moments) if op in users or moment in ends]
        records: dict[str, list[plan.BufferRecord]] = {spec.name: [] for spec in specs}
        for _, request, chain in self._chains:
            offset = self._rooms.at_typical(request.offset)
            for previous, member in zip((None, *chain), chain, strict=False):
                reasons = [*request.passed_over, *["a function may keep it"] * member.is_kept]
                if previous:
                    reasons.append(f"written over {_name(previous)}")
                first, last = bisect.bisect_left(steps, member.first), bisect.bisect_left(steps, member.last)
                records[request.pool].append(
                    plan.BufferRecord(_name(member), offset, request.item.size, first, last, "; ".join(reasons))
                )
        if records:
            plan.record(self._module, records)

    def _poison(self) -> None:
        deaths = []
        for chain in self._chains:
            device, request, members = chain
            size = self._room(chain).floor() if device in self._unbounded else request.item.size
            op = self._moments[request.item.last]
            # What dies between a region's steps may hold another buffer by the time that the call has ended.
            is_amid = op in self._moments[request.item.last + 1 : request.item.last + 2] and not op.regions
            is_early = is_amid or any(each.device == device for each in unawaited_operands(op))
            if request.item.size and members[-1].users and not members[-1].is_kept and not is_early:
                deaths.append(Death(op, device, request.pool, request.offset, size))
        poison_after(self._module, deaths)

    def _place(self) -> None:
        ending = {self._moments[member.last] for chain in self._chains for member in chain.members}
        for free in self._frees:
            if free in ending:
                Builder.before(free).op(mem.Release, free.memref)
            if free.parent is not None:
                free.erase()
        for _, request, members in self._chains:
            for member in members:
                op = _allocation(member.buffer)
                attributes = {"pool": request.pool, "offset": request.offset, "alignment": op.alignment or None}
                op.output.replace_with(Builder.before(op)(mem.Place, result_types=[op.output.type], **attributes))
                _erase(op)
                count("buffers")


def _allocation(buffer: Value) -> memref.Alloc:
    assert isinstance(buffer.producer, memref.Alloc)
    return buffer.producer


def _erase(allocation: memref.Alloc) -> None:
    sources = dict.fromkeys(size.producer for size in allocation.operands)
    allocation.erase()
    for source in sources:
        if isinstance(source, Number) and not source.number.users:
            source.erase()


def _name(lifetime: Lifetime, shown: Callable[[str], str] = str) -> str:
    """A fused kernel's result is that of its last node."""
    location = _allocation(lifetime.buffer).location
    place = f"line {location.position.line}" if location.position else str(lifetime.buffer.type)
    name = shown(location.names[-1]) if location.names else place
    is_scratch = any(isinstance(op, mem.Producer) and op.scratch_buffer is lifetime.buffer for op in lifetime.users[:1])
    return name + SCRATCH if is_scratch else name


def _reachable(lifetime: Lifetime) -> frozenset[str] | None:
    reachable = None
    for user in lifetime.users:
        if isinstance(user, mem.Producer) and (names := user.reachable_pools()):
            reachable = _intersect(reachable, frozenset(names))
    return reachable


def _intersect(first: frozenset[str] | None, second: frozenset[str] | None) -> frozenset[str] | None:
    return second if first is None else first if second is None else first & second


def _peak(items: Sequence[Item]) -> int:
    problem = Problem(items)
    return int(problem.load(problem.size).max(initial=0))
