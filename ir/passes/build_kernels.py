"""The `build-kernels` pass."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ir.analysis.rooms import Rooms
from ir.core.attributes import SymbolRefAttr
from ir.core.builder import Builder
from ir.core.module import ModuleOp
from ir.core.operation import Block, Region, Value
from ir.core.sizes import Size, named, possibly
from ir.core.sizes.envelopes import bound_on
from ir.core.sizing import names_used_by, record_dimensions, recorded_dimensions
from ir.core.symbols import SymbolTable
from ir.core.types import HOST
from ir.dialects import arith, dev, func, gpu, mem, memref, scf, size
from ir.passes.bufferize import Bufferize
from ir.passes.canonicalize.requirements import record_requirements
from ir.passes.fuse import Fuse
from ir.passes.legalize import Legalize
from ir.passes.plan_memory import PlanMemory
from ir.passes.regions import prepared, uncompiled_regions
from ir.rewrite.passes import Pass
from ir.rewrite.staging import run_pass
from ir.support.diagnostics import remark
from ir.target.compiled import backend_of
from ir.target.gpu import INDEX_LIMIT, TOO_LARGE, Gpu, KernelBackend, gpu_of
from ir.target.instances import engine_for
from ir.target.target import target_of


@dataclass(frozen=True)
class BuildKernels(Pass):
    """Give each GPU region a module of kernels and launches: `fuse` to `plan-memory`, run on a copy of its body.

    `compile-regions` runs this first, and then translates those modules.
    """

    name = "build-kernels"

    def run(self, module: ModuleOp) -> None:
        if not (regions := uncompiled_regions(module)):
            return
        target, symbols, rooms = target_of(module), SymbolTable(module), Rooms(module)
        is_limited = False
        for region, calls in regions.items():
            call = calls[0]
            engine = engine_for(target, backend_of(region) or "", call.device)
            if not isinstance(engine.backend, KernelBackend):
                continue
            wanted = engine.backend.gpu(engine.device)
            if call.kernels is not None:
                if wanted.runs(gpu_of(call.kernels) or wanted):
                    continue
                remark(f"building the kernels of @{region.sym_name} again: they exceed {call.device}'s limits")
                call.kernels.erase()
            kernels = build_kernels(prepared(region, engine.backend), wanted)
            symbols.add(kernels, f"{region.sym_name}_kernels", region.next)
            region.attributes[dev.KERNELS] = SymbolRefAttr(kernels.sym_name or "")
            is_limited |= _move_limits(kernels, calls, rooms)
        for function in func.host_functions(module) if is_limited else ():
            record_requirements(function)


def _move_limits(kernels: ModuleOp, calls: Sequence[dev.Call], rooms: Rooms) -> bool:
    """Have the host check what the kernels need of the sizes. Says whether they need anything.

    Beyond a limit, the JIT compiles for the shapes at hand, and the host then takes the ops that are too large.
    """
    limits = kernels.find_all(size.Require)
    for limit in limits:
        limit.assumed = not rooms.defined_in(*map(named, names_used_by(limit)))
        for call in calls:
            Builder.before(call).insert(limit.clone())
        limit.erase()
    return bool(limits)


def build_kernels(body: Block, hardware: Gpu) -> ModuleOp:
    """A module whose `@main` takes the inputs and outputs of `body`, and launches kernels that compute the latter."""
    module = ModuleOp.empty()
    owner = body.parent_op and body.parent_op.parent_op
    record_dimensions(module, recorded_dimensions(owner) if isinstance(owner, ModuleOp) else [])
    rooms = Rooms(module)
    # Further pools are allocated at load, so there can be none whose size has no bound.
    is_bounded = not rooms.unbounded_in(*(named(name) for op in body for name in names_used_by(op)))
    (hardware if is_bounded else replace(hardware, allocation_limit=0)).record(module)
    inputs, outputs = ([v.shaped.on(HOST) for v in values] for values in (body.arguments, body.terminator.operands))
    main = module.block.append(func.Func.create("main", inputs, outputs))
    copies = dict(zip(body.arguments, main.block.arguments, strict=True))
    for op in body:
        # The module has one memory, the device's, so its types name none.
        for result in main.block.append(op.clone(copies)).results:
            result.type = result.shaped.on(HOST)
    for step in (Fuse(), Legalize(), Bufferize()):
        run_pass(module, step)
    for allocation in main.find_all(memref.Alloc):
        allocation.alignment = hardware.alignment
    run_pass(module, PlanMemory())
    launches = main.find_all(dev.Launch)
    _require_short_indices(launches, main.block, rooms)
    for launch in launches:
        _lower(launch)
    return module


def _require_short_indices(launches: Sequence[dev.Launch], block: Block, rooms: Rooms) -> None:
    """One check for them all, which names the node that typically reaches furthest."""
    if doubtful := [launch for launch in launches if possibly(rooms.at_bounds(launch.reach) >= INDEX_LIMIT)]:
        furthest = max(doubtful, key=lambda launch: rooms.weight(launch.reach))
        fits = bound_on(launch.reach for launch in doubtful) < INDEX_LIMIT
        size.require(Builder(block, block.first, furthest.location), fits, TOO_LARGE)


def _lower(launch: dev.Launch) -> None:
    build = Builder.before(launch)

    def flat(buffer: Value, like: Value) -> Value:
        return buffer if buffer.type == like.type else build(mem.View, buffer, shape=like.shape, dtype=like.element)

    numbers = {each: size.number(build, each) for each in dict.fromkeys((*launch.extents, *launch.sizes))}
    arguments = [*map(flat, launch.operands, launch.function.parameters), *(numbers[each] for each in launch.sizes)]
    if isinstance(launch.groups, Size):
        has_work = build(arith.CmpI, numbers[launch.groups], arith.index(build, 0), predicate="sgt")
        then = Block()
        build.op(scf.If, has_work, result_types=[], regions=[Region([then]), Region()])
        build = Builder(then, then.append(scf.Yield()), launch.location)
    gpu.launch_func(build, launch.kernel, [numbers[each] for each in launch.extents], arguments)
    launch.erase()
