"""A region on a GPU: its kernels' source, which `init` loads, and a function that launches them in order."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import ClassVar

from ir import api
from ir.backends.gpu.device import GpuDevice, Handle, Word, i32, i64
from ir.backends.gpu.sizes import size_reader


def _generates(match: api.Match) -> api.Miss | None:
    reason = api.gpu.refusal(match.root)
    return None if reason is None else api.Miss(reason)


@dataclass(frozen=True)
class GpuBackend(api.gpu.KernelBackend, ABC):
    multiprocessors: int = 128
    """Tiles and splits are chosen to keep this many busy. It changes the speed, and the order of sums."""

    takes_runtime_sizes = True

    suffix: ClassVar[str]
    """Of the file in which `--save-stages` leaves a region's kernels."""

    def __post_init__(self) -> None:
        self.gpu(None).check(f"back end '{self.name}'")

    def gpu(self, device: api.Device | None) -> api.gpu.Gpu:
        return api.gpu.Gpu(self.multiprocessors, allocation_limit=(device and device.allocation_limit) or 0)

    @property
    def patterns(self) -> Sequence[api.Pattern]:
        return (
            api.pattern("kernel", api.TensorOp, check=_generates, reads=("clamps", *api.nn.Attention.opt_in_fields)),
        )

    @abstractmethod
    def render(self, kernels: Mapping[api.gpu.Kernel, str]) -> str: ...

    def translate(self, region: api.Region) -> tuple[api.gpu.Program, str]:
        """The region's launches, and the source of their kernels."""
        assert region.kernels is not None
        program = api.gpu.program_of(region.kernels, region.block, region.failure)
        return program, self.render(program.kernels)

    def codegen(self, region: api.Region) -> api.Artifact:
        if region.machine.is_microcontroller:
            raise api.Error(f"back end '{self.name}' needs a 64-bit host")
        assert region.device is not None
        program, source = self.translate(region)
        region.listings[self.suffix] = source
        places = {each: region.buffer(each) for each in program.lifetimes() if isinstance(each, api.Value)}
        alignment = _take_scratch(region, program)
        region.keeps_state = True
        module, buffer_types = api.HostModule(), ["ptr"] if region.device.pointer_arithmetic else ["ptr", "i64"]
        _define_life(module, region, program, source, buffer_types)
        _define_run(module, region, program, places, buffer_types, alignment)
        return api.LLVMSource(module.text)


def _take_scratch(region: api.Region, program: api.gpu.Program) -> int:
    """The first pool is the region's scratch space. Gives the alignment for which there is room in it."""
    assert region.device is not None
    if all(size == 0 for size in program.pool_bytes):
        return 1
    size, slack = program.pool_bytes[0], max(0, program.pool_alignment - region.alignment)
    has_room = isinstance(size, api.Size) or size + slack <= (region.device.allocation_limit or math.inf)
    region.scratch(size + slack * has_room)
    return program.pool_alignment if has_room else 1


def _define_life(
    module: api.HostModule, region: api.Region, program: api.gpu.Program, source: str, types: list[str]
) -> None:
    """The region's state holds its loaded kernels, and then each pool after the first."""
    assert isinstance(region.device, GpuDevice)
    prefix, count, pools = region.device.prefix, i64(len(program.kernels)), program.pool_bytes[1:]
    with module.define(f"{region.symbol}_init", *types * len(region.constants), "ptr", "ptr") as code:
        result, handle = code.parameters[-2:]
        state = code.allocate(i64(1 + len(pools)), region.device.out_of_host_memory)
        for number, size in enumerate(pools, 1):
            code.check(f"{prefix}_allocate", i64(size), code.word(state, number), handle)
            code.on_failure(f"{prefix}_free", code.load("ptr", code.word(state, number)), handle)
        names = module.pointers([module.string(name) for name in program.kernels.values()])
        code.check(f"{prefix}_load", module.string(source), names, count, state, handle)
        code.store(state, result)
    with module.define(f"{region.symbol}_deinit", "ptr", "ptr") as code:
        state, handle = code.parameters
        code.on_exit("free", state)
        for number, _ in enumerate(pools, 1):
            code.on_exit(f"{prefix}_free", code.load("ptr", code.word(state, number)), handle)
        code.check(f"{prefix}_unload", code.load("ptr", state), count, handle)


def _aligned(code: api.HostFunction, base: str, offset: str, is_pointer: bool, alignment: int) -> tuple[str, str]:
    """The device asks little alignment of its buffers, so that most views are free. Scratch space gets more here."""
    start = code.convert("ptrtoint", base, "i64") if is_pointer else offset
    return base, code.binary("add", offset, code.binary("and", code.binary("sub", i64(0), start), i64(alignment - 1)))


def _marks(region: api.Region, program: api.gpu.Program) -> Iterator[api.Mark | None]:
    """For each launch. Those of one group of nodes, such as a product and its partial sums, are timed together."""
    labelled = [(op.label, op) for op in region.ops]
    for location, (first, *others) in groupby(program.origins, lambda launch: launch.location):
        names = set(location.names)
        yield region.mark(*[op for name, op in labelled if name in names] or [first])
        yield from [None] * len(others)


def _define_run(
    module: api.HostModule,
    region: api.Region,
    program: api.gpu.Program,
    places: Mapping[api.Value, api.Buffer],
    types: list[str],
    alignment: int,
) -> None:
    assert region.device is not None
    prefix = region.device.prefix
    with module.define(
        region.symbol, *types * len(region.parameters), *["i64"] * len(region.sizes), "ptr", "ptr"
    ) as code:
        given = iter(code.parameters)
        parameters = {
            buffer.name: (next(given), i64(0) if buffer.is_pointer else next(given)) for buffer in region.parameters
        }
        if "scratch" in parameters:
            parameters["scratch"] = _aligned(code, *parameters["scratch"], region.device.pointer_arithmetic, alignment)
        size = size_reader(code, {name: next(given) for name in region.sizes})
        state, handle = next(given), Handle(code, next(given))
        numbers = {kernel: number for number, kernel in enumerate(program.kernels, 1)}
        arguments = code.slot(max(2 * len(buffers) + len(kernel.sizes) for kernel, buffers in program.launches))
        for (kernel, buffers), mark in zip(program.launches, _marks(region, program), strict=True):
            if mark:
                code.check(f"{prefix}_wait", handle.pointer)
                code.mark(mark)
            for position, buffer in enumerate(buffers):
                if buffer is api.gpu.STATUS:
                    base, offset = handle.get(Word.STATUS_BUFFER), i64(0)
                    code.store(i32(1), handle.address(Word.MUST_READ_STATUS))
                elif isinstance(buffer, api.gpu.Temporary) and buffer.pool:
                    base, offset = code.load("ptr", code.word(state, buffer.pool)), i64(buffer.offset)
                elif isinstance(buffer, api.gpu.Temporary):
                    base, offset = parameters["scratch"]
                    offset = code.binary("add", offset, size(buffer.offset))
                else:
                    base, offset = parameters[places[buffer].name]
                code.store(base, code.word(arguments, 2 * position))
                code.store(offset, code.word(arguments, 2 * position + 1))
            loaded = code.load("ptr", code.word(code.load("ptr", state), numbers[kernel]))
            for position, passed in enumerate(kernel.sizes, 2 * len(buffers)):
                code.store(code.convert("trunc", size(passed), "i32"), code.word(arguments, position))
            groups = size(kernel.groups)
            launch = (loaded, groups, i64(kernel.threads), arguments, i64(len(buffers)))
            if kernel.sizes or isinstance(kernel.groups, api.Size):
                with code.when(code.compare("sgt", groups, i64(0))):
                    code.check(f"{prefix}_launch_sized", *launch, i64(len(kernel.sizes)), handle.pointer)
            else:
                code.check(f"{prefix}_launch", *launch, handle.pointer)
