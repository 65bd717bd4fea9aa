"""A region on a GPU: its kernels' source, which `init` loads, and a function that launches them in order."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import ClassVar

from ir import api
from ir.backends.gpu.call import RegionCall
from ir.backends.gpu.device import GpuDevice, Word, i32, i64


@dataclass(frozen=True)
class GpuBackend(api.gpu.KernelBackend, ABC):
    multiprocessors: int = 128
    """Tiles and splits are chosen to keep this many busy. It changes the speed, and the order of sums."""

    takes_runtime_sizes = True

    suffix: ClassVar[str]
    """Of the file in which `--save-stages` leaves a region's kernels."""
    checks_loops: ClassVar[bool] = False
    """Whether a driver may cut a long loop short."""

    def __post_init__(self) -> None:
        self.gpu(None).check(f"back end '{self.name}'")

    def gpu(self, device: api.Device | None) -> api.gpu.Gpu:
        return api.gpu.Gpu(self.multiprocessors, allocation_limit=(device and device.allocation_limit) or 0)

    @property
    def patterns(self) -> Sequence[api.Pattern]:
        def check(match: api.Match) -> api.Miss | None:
            reason = self.refusal(match.root, match.device)
            return None if reason is None else api.Miss(reason)

        fields = ("clamps", "half_even", *api.nn.Attention.opt_in_fields)
        return (api.pattern("kernel", api.TensorOp, check=check, reads=fields),)

    def refusal(self, op: api.Op, device: api.Device | None) -> str | None:
        return api.gpu.refusal(op)

    @abstractmethod
    def render(self, kernels: Mapping[api.gpu.Kernel, str]) -> str | bytes:
        """What the device's `load` is given."""

    def listings(self, program: api.gpu.Program, source: str | bytes) -> Mapping[str, str | bytes]:
        return {self.suffix: source}

    def translate(self, region: api.Region) -> tuple[api.gpu.Program, str | bytes]:
        """The region's launches, and the source of their kernels."""
        assert region.kernels is not None
        program = api.gpu.program_of(region.kernels, region.block, region.failure, checks_loops=self.checks_loops)
        return program, self.render(program.kernels)

    def codegen(self, region: api.Region) -> api.Artifact:
        if region.machine.is_microcontroller:
            raise api.Error(f"back end '{self.name}' needs a 64-bit host")
        assert region.device is not None
        program, source = self.translate(region)
        region.listings |= self.listings(program, source)
        places = {each: region.buffer(each) for each in program.lifetimes() if isinstance(each, api.Value)}
        alignment = _take_scratch(region, program)
        region.keeps_state = True
        module, buffer_types = api.HostModule(), ["ptr"] if region.device.pointer_arithmetic else ["ptr", "i64"]
        _define_life(module, region, program, source, buffer_types)
        types = *buffer_types * len(region.parameters), *["i64"] * len(region.sizes), "ptr", "ptr"
        with module.define(region.symbol, *types) as code:
            call = RegionCall(code, region, program, places, alignment)
            for mark, numbers in _stretches(region, program):
                if mark:
                    code.check(f"{call.prefix}_wait", call.handle.pointer)
                    code.mark(mark)
                if any(api.gpu.STATUS in program.launches[number].buffers for number in numbers):
                    code.store(i32(1), call.handle.address(Word.MUST_READ_STATUS))
                self.write_launches(call, numbers)
        return api.LLVMSource(module.text)

    def write_launches(self, call: RegionCall, numbers: Sequence[int]) -> None:
        """Run those of the program's launches. By default, on a `LaunchingDevice`."""
        code, launches = call.code, [call.program.launches[number] for number in numbers]
        arguments = code.slot(max(2 * len(buffers) + len(kernel.sizes) for kernel, buffers in launches))
        for kernel, buffers in launches:
            words = [word for buffer in buffers for word in call.place(buffer)]
            words += [code.convert("trunc", call.size(passed), "i32") for passed in kernel.sizes]
            for position, word in enumerate(words):
                code.store(word, code.word(arguments, position))
            groups = call.size(kernel.groups)
            launch = (call.loaded(kernel), groups, i64(kernel.threads), arguments, i64(len(buffers)))
            if kernel.sizes or isinstance(kernel.groups, api.Size):
                with code.when(code.compare("sgt", groups, i64(0))):
                    code.check(f"{call.prefix}_launch_sized", *launch, i64(len(kernel.sizes)), call.handle.pointer)
            else:
                code.check(f"{call.prefix}_launch", *launch, call.handle.pointer)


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
    module: api.HostModule, region: api.Region, program: api.gpu.Program, source: str | bytes, types: list[str]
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


def _stretches(region: api.Region, program: api.gpu.Program) -> Iterator[tuple[api.Mark, list[int]]]:
    """The launches, by number, cut where a profile reads the clock. Those of one group of nodes are timed together."""
    labelled = [(op.label, op) for op in region.ops]
    for location, group in groupby(range(len(program.launches)), lambda number: program.origins[number].location):
        names, numbers = set(location.names), list(group)
        mark = region.mark(*[op for name, op in labelled if name in names] or [program.origins[numbers[0]]])
        yield mark, numbers if mark else list(range(len(program.launches)))
        if not mark:
            return
