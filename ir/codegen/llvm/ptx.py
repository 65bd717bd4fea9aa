"""A `gpu.module` as PTX, through LLVM's NVPTX target."""

from __future__ import annotations

from ir.codegen.llvm import device_code
from ir.codegen.llvm.emitter import Emitter, Emitters
from ir.codegen.llvm.objects import assembly
from ir.dialects import gpu
from ir.support.errors import Error

ARCHITECTURES = tuple(f"sm_{number}" for number in (60, 61, 70, 75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121))

EMITTERS = Emitters(device_code.EMITTERS)

_REGISTERS = {gpu.ThreadId: "tid", gpu.BlockId: "ctaid", gpu.BlockDim: "ntid", gpu.GridDim: "nctaid"}
_MOST_SHARED_BYTES = 48 * 1024


@EMITTERS.add(*_REGISTERS)
def _coordinate(e: Emitter, op: gpu.Coordinate) -> str:
    return e.call(f"llvm.nvvm.read.ptx.sreg.{_REGISTERS[type(op)]}.{op.dimension}", e.index)


@EMITTERS.add(gpu.Barrier)
def _barrier(e: Emitter, op: gpu.Barrier) -> None:
    e.call("llvm.nvvm.barrier.cta.sync.aligned.all", "void", ("i32", "0"))


def _bounds(kernel: gpu.Func) -> str:
    """With these, ptxas may take as many registers as the resident work-groups can each have before it spills."""
    sizes, resident = kernel.known_block_size, kernel.resident_groups
    return f'"nvvm.maxntid"="{",".join(map(str, sizes))}" "nvvm.minctasm"="{resident}"' if sizes else ""


def to_ptx(module: gpu.Module, architecture: str) -> str:
    """One PTX module, which the driver compiles for `architecture` or any later one."""
    if architecture not in ARCHITECTURES:  # LLVM ends the process on some names.
        raise Error(f"there is no architecture '{architecture}'; there are {', '.join(ARCHITECTURES)}")
    device_code.check_limits(module, "CUDA", _MOST_SHARED_BYTES)
    machine = device_code.gpu_machine("nvptx64-nvidia-cuda", architecture)
    return assembly(device_code.device_text(module, machine, EMITTERS, "ptx_kernel", _bounds), machine)
