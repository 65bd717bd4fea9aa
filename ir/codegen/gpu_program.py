"""`api.gpu`: a module of GPU kernels as a back end needs it, a list of launches and the source of their kernels."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal, NamedTuple

from ir.codegen.c import opencl
from ir.codegen.gpu_kernels import is_read_only, is_size
from ir.codegen.gpu_loops import check_long_loops
from ir.codegen.llvm import amdgpu, ptx
from ir.codegen.llvm.amdgpu import WAVEFRONTS
from ir.codegen.llvm.ptx import ARCHITECTURES
from ir.codegen.spirv import shader
from ir.codegen.spirv.shader import Shader
from ir.core.builder import Builder
from ir.core.module import ModuleOp
from ir.core.operation import Block, Op, Region, Value
from ir.core.sizes import Size, certainly
from ir.core.types import I32, INDEX, FunctionType, MemRefType, Type
from ir.dialects import arith, func, gpu, mem, memref, nn, rt, scf, size
from ir.kernels.gpu.catalogue import refusal
from ir.kernels.gpu.kernel import ARGUMENT_BYTES
from ir.passes.build_kernels import build_kernels
from ir.passes.regions import separate_outputs
from ir.target.gpu import Gpu, KernelBackend

__all__ = [
    "ARCHITECTURES",
    "MOST_PARAMETERS",
    "MOST_SIZES",
    "STATUS",
    "WAVEFRONTS",
    "Gpu",
    "Kernel",
    "KernelBackend",
    "Program",
    "Shader",
    "Temporary",
    "generate",
    "program_of",
    "refusal",
    "to_code_object",
    "to_opencl",
    "to_ptx",
    "to_spirv",
]

MOST_PARAMETERS = Gpu.most_inputs + 3
"""A kernel's inputs, partial sums, its result and the status."""
MOST_SIZES = ARGUMENT_BYTES // 4

Failure = Callable[[Op, str], int]
"""Gives the status that stands for a message about an op."""


@dataclass(eq=False)
class Temporary:
    """A buffer that only launches use."""

    byte_size: int
    offset: int = 0
    pool: int = 0
    """Where `plan-memory` put it: in which of the program's pools, and at what offset."""


STATUS = Temporary(I32.byte_size)
"""The device's status word. It holds 0 until a check fails, and then the status of the first that did."""


class Parameter(NamedTuple):
    """A buffer that a kernel is given, or an array that its work-group shares."""

    name: str
    element: Type
    size: int
    space: Literal["input", "output", "shared"]


class Kernel(NamedTuple):
    """Runs as `groups` work-groups of `threads` threads, in one dimension."""

    schedule: str
    groups: int
    threads: int
    parameters: tuple[Parameter, ...]
    shared: tuple[Parameter, ...]
    function: gpu.Func
    sizes: tuple[int, ...] = ()
    """What it takes after its `parameters`, in 32 bits each. With named sizes, `groups` may come to 0."""


class KernelLaunch(NamedTuple):
    kernel: Kernel
    buffers: tuple[Value | Temporary, ...]
    """One for each of the kernel's parameters. A value is an input, an output or a constant of the region."""


@dataclass
class Program:
    launches: list[KernelLaunch] = field(default_factory=list)
    kernels: dict[Kernel, str] = field(default_factory=dict)
    """Each distinct kernel, with its name."""
    pool_bytes: list[int] = field(default_factory=list)
    pool_alignment: int = 1
    origins: list[Op] = field(default_factory=list)
    """For each launch, the op that it was made from, which has the names of its nodes."""

    def lifetimes(self) -> dict[Value | Temporary, tuple[int, int]]:
        """The first and the last launch that use each buffer."""
        spans: dict[Value | Temporary, tuple[int, int]] = {}
        for time, launch in enumerate(self.launches):
            for buffer in launch.buffers:
                spans[buffer] = (spans[buffer][0] if buffer in spans else time, time)
        return spans


def generate(block: Block, failure: Failure, processors: int | Gpu) -> Program:
    """The kernels that compute what `block` returns, for a GPU or for one with that many multiprocessors.

    It rewrites `block`: each returned value is made by an op of its own, and repacked constants are added.
    """
    separate_outputs(block)
    hardware = processors if isinstance(processors, Gpu) else Gpu(processors)
    return program_of(build_kernels(block, hardware), block, failure)


def program_of(module: ModuleOp, block: Block, failure: Failure, *, checks_loops: bool = False) -> Program:
    """Take apart what `build-kernels` made of the region `block`, which gains the constants that the kernels read.

    With `checks_loops`, a kernel whose loops may be long reports a failure if the driver ends one early.
    """
    main, program = next(op for op in func.host_functions(module) if op.sym_name == "main"), Program()
    ports = (*block.arguments, *block.terminator.operands)
    buffers: dict[Value, Value | Temporary] = dict(zip(main.block.arguments, ports, strict=True))
    pools = [op for op in module.block if isinstance(op, mem.Pool)]
    program.pool_bytes = [pool.size for pool in pools]
    program.pool_alignment = max((pool.alignment for pool in pools), default=1)
    made: dict[Hashable, Kernel] = {}

    def kernel_for(launch: gpu.LaunchFunc) -> Kernel:
        function, sizes = launch.function, _sizes(launch)
        if (key := (function, sizes)) not in made:
            if checks_loops:
                check_long_loops(function := function.clone(), launch.location)
            elif any(kernel.function is function for kernel in program.kernels):
                function = function.clone()
            made[key] = kernel = _kernel(function, *sizes, failure)
            program.kernels[kernel] = f"{kernel.schedule}_{len(program.kernels)}"
        return made[key]

    for op in map(_unguarded, main.block):
        match op:
            case mem.Place():
                buffers[op.buffer] = Temporary(op.buffer.shaped.byte_size, op.offset, pools.index(op.definition))
            case memref.GetGlobal() if op.definition.constant:
                buffers[op.output] = nn.constant(Builder(block, block.first), op.definition.contents())
            case mem.View() if op.is_whole:
                buffers[op.view] = buffers[op.source]
            case gpu.LaunchFunc():
                kernel = kernel_for(op)
                passed = [buffers[value] for value in op.arguments if not is_size(value)]
                reports = [STATUS] * (len(kernel.parameters) - len(passed))
                program.launches.append(KernelLaunch(kernel, (*passed, *reports)))
                program.origins.append(op)
            case _ if not isinstance(op, arith.Constant | arith.CmpI | size.Number | size.Require | func.Return):
                raise op.error("cannot be compiled in a region: it has only launches on whole buffers")
    return program


def _size_of(value: Value) -> int | None:
    return value.producer.size if isinstance(value.producer, size.Number) else arith.known_integer(value)


def _unguarded(op: Op) -> Op:
    """The launch, for a branch that only skips one with no work-groups."""
    if isinstance(op, scf.If) and not op.regions[1].blocks:
        test, (launch, *rest) = op.operands[0].producer, op.regions[0].block
        if isinstance(test, arith.CmpI) and isinstance(launch, gpu.LaunchFunc) and len(rest) == 1:
            is_guard = (test.lhs, test.predicate, _size_of(test.rhs)) == (launch.grid_x, "sgt", 0)
            return launch if is_guard else op
    return op


def _sizes(launch: gpu.LaunchFunc) -> tuple[int, int, tuple[int, ...]]:
    """Its work-groups, their threads, and the sizes that it passes."""
    groups, *grid, threads, block_y, block_z = (0 if n is None else n for n in map(_size_of, launch.operands[:6]))
    is_empty = certainly(groups < 1) or isinstance(threads, Size) or threads < 1
    if not launch.is_plain or is_empty or {*grid, block_y, block_z} != {1}:
        raise launch.error("cannot be compiled: it needs constant sizes, along x only")
    if launch.function.threads not in (None, threads):
        raise launch.error(f"has work-groups of {threads}, for which {launch.kernel} was not made")
    buffers = list(takewhile(lambda value: isinstance(value.type, MemRefType), launch.arguments))
    rest = launch.arguments[len(buffers) :]
    sizes = tuple(known for value in rest if is_size(value) and (known := _size_of(value)) is not None)
    if len(buffers) >= MOST_PARAMETERS or len(sizes) < len(rest) or len(sizes) > MOST_SIZES:
        raise launch.error(
            f"cannot be compiled: it may pass only memrefs, and fewer than {MOST_PARAMETERS}; "
            f"and then up to {MOST_SIZES} sizes"
        )
    return groups, threads, sizes


def _kernel(function: gpu.Func, groups: int, threads: int, sizes: tuple[int, ...], failure: Failure) -> Kernel:
    if checks := function.find_all(rt.Check):
        _report_through_status(function, checks, failure)
    parameters = tuple(
        Parameter(f"p{value.index}", value.element, value.shaped.count, "input" if is_read_only(value) else "output")
        for value in function.parameters
        if not is_size(value)
    )
    shared = tuple(
        Parameter(f"s{number}", array.element, array.shaped.count, "shared")
        for number, array in enumerate(function.shared)
    )
    schedule = re.sub(r"\W", "_", re.sub(r"_\d+$", "", function.sym_name), flags=re.ASCII)
    return Kernel(schedule, groups, threads, parameters, shared, function, sizes)


def _report_through_status(function: gpu.Func, checks: list[rt.Check], failure: Failure) -> None:
    """A thread can't stop the run. It leaves a status in a last buffer, which the host reads when it waits."""
    word = Value(MemRefType((1,), I32), function.block, -1)
    parameters = sorted([*function.parameters, word], key=is_size)
    function.block.set_arguments([*parameters, *function.block.arguments[len(function.parameters) :]])
    function.function_type = FunctionType(tuple(value.type for value in parameters), ())
    sites = {(check.location, check.message): check for check in checks}
    statuses = {site: failure(check, check.message) for site, check in sites.items()}
    for check in checks:
        passed, failed = Builder(Block()), Builder(Block())
        first = arith.constant(failed, 0, INDEX)
        earlier = failed(memref.Load, word, [first])
        is_clear = failed(arith.CmpI, earlier, arith.constant(failed, 0, I32), predicate="eq")
        status = arith.constant(failed, statuses[check.location, check.message], I32)
        failed.op(memref.Store, failed(arith.Select, is_clear, status, earlier), word, [first])
        for side in (passed, failed):
            side.op(scf.Yield, [])
        sides = [Region([passed.block]), Region([failed.block])]
        Builder.before(check).op(scf.If, check.condition, result_types=[], regions=sides)
        check.erase()


def _module_of(kernels: Mapping[Kernel, str]) -> gpu.Module:
    module = gpu.Module.create("kernels")
    for kernel, name in kernels.items():
        module.block.append(kernel.function.detach()).sym_name = name
    return module


def to_opencl(kernels: Mapping[Kernel, str]) -> str:
    """One program, from kernels and their names."""
    return opencl.to_opencl(_module_of(kernels))


def to_ptx(kernels: Mapping[Kernel, str], architecture: str) -> str:
    """One module, from kernels and their names. The driver compiles it for `architecture` or any later one."""
    return ptx.to_ptx(_module_of(kernels), architecture)


def to_code_object(kernels: Mapping[Kernel, str], architecture: str, wavefront: int) -> bytes:
    """One shared object for an AMD GPU, from kernels and their names. It needs `ld.lld`."""
    return amdgpu.to_code_object(_module_of(kernels), architecture, wavefront)


def to_spirv(kernels: Mapping[Kernel, str]) -> dict[str, Shader]:
    """A compute shader for each of the kernels, by its name."""
    return shader.to_spirv(_module_of(kernels))
