"""The `build-kernels` pass."""

from __future__ import annotations

from dataclasses import dataclass

from ir.core.attributes import SymbolRefAttr
from ir.core.builder import Builder
from ir.core.module import ModuleOp
from ir.core.operation import Block, Value
from ir.core.symbols import SymbolTable
from ir.core.types import HOST
from ir.dialects import arith, dev, func, gpu, mem, memref
from ir.passes.bufferize import Bufferize
from ir.passes.fuse import Fuse
from ir.passes.legalize import Legalize
from ir.passes.plan_memory import PlanMemory
from ir.passes.regions import prepared, uncompiled_regions
from ir.rewrite.passes import Pass
from ir.rewrite.staging import run_pass
from ir.support.diagnostics import remark
from ir.target.compiled import backend_of
from ir.target.gpu import Gpu, KernelBackend, gpu_of
from ir.target.instances import engine_for
from ir.target.target import target_of

CACHE_LINE = 128
"""Each intermediate starts on one, so that a warp's reads don't straddle two needlessly."""


@dataclass(frozen=True)
class BuildKernels(Pass):
    """Give each GPU region a module of kernels and launches: `fuse` to `plan-memory`, run on a copy of its body.

    `compile-regions` runs this first, and then translates those modules.
    """

    name = "build-kernels"

    def run(self, module: ModuleOp) -> None:
        if not (regions := uncompiled_regions(module)):
            return
        target, symbols = target_of(module), SymbolTable(module)
        for region, (call, *_) in regions.items():
            engine = engine_for(target, backend_of(region) or "", call.device)
            if not isinstance(engine.backend, KernelBackend):
                continue
            wanted = engine.backend.gpu(engine.device)
            if call.kernels is not None:
                built_for = gpu_of(call.kernels) or wanted
                if built_for == built_for.within(wanted.work_group_size, wanted.local_memory):
                    continue
                remark(f"building the kernels of @{region.sym_name} again: they exceed {call.device}'s limits")
                call.kernels.erase()
            kernels = build_kernels(prepared(region, engine.backend), wanted)
            symbols.add(kernels, f"{region.sym_name}_kernels", region.next)
            region.attributes[dev.KERNELS] = SymbolRefAttr(kernels.sym_name or "")


def build_kernels(body: Block, hardware: Gpu) -> ModuleOp:
    """A module whose `@main` takes the inputs and outputs of `body`, and launches kernels that compute the latter."""
    module = ModuleOp.empty()
    hardware.record(module)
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
        allocation.alignment = CACHE_LINE
    run_pass(module, PlanMemory())
    for launch in main.find_all(dev.Launch):
        _lower(launch)
    return module


def _lower(launch: dev.Launch) -> None:
    build = Builder.before(launch)

    def flat(buffer: Value, like: Value) -> Value:
        return buffer if buffer.type == like.type else build(mem.View, buffer, shape=like.shape, dtype=like.element)

    numbers = {size: arith.index(build, size) for size in dict.fromkeys(launch.sizes)}
    arguments = list(map(flat, launch.operands, launch.function.parameters))
    gpu.launch_func(build, launch.kernel, [numbers[size] for size in launch.sizes], arguments)
    launch.erase()
