"""A `gpu.module` as a code object for an AMD GPU, through LLVM's AMDGPU target and `lld`."""

from __future__ import annotations

import os
import shutil

from ir.codegen.llvm import device_code
from ir.codegen.llvm.emitter import Emitter, Emitters
from ir.codegen.llvm.objects import object_code
from ir.dialects import gpu
from ir.support.errors import Error
from ir.target.toolchain import run_tool

WAVEFRONTS = {
    **{f"gfx{number}": (64,) for number in ("900", "906", "908", "90a", "942", "950")},
    **{f"gfx{number}": (32, 64) for number in (1030, 1031, 1032, 1100, 1101, 1102, 1103, 1150, 1151, 1200, 1201)},
}
"""The sizes of wavefront that each architecture has, the usual one first."""

EMITTERS = Emitters(device_code.EMITTERS)

_REGISTERS = {gpu.ThreadId: "workitem", gpu.BlockId: "workgroup"}
_MOST_SHARED_BYTES = 64 * 1024
_LINKERS = (*(f"ld.lld-{version}" for version in range(24, 14, -1)), "ld.lld")
"""The newest first, since the plain name may be one that is older than the code object's version."""

# LLVM's own choice, version 6, needs ROCm 6.3.
_VERSION_5 = '!llvm.module.flags = !{!0}\n!0 = !{i32 1, !"amdhsa_code_object_version", i32 500}\n'
# Only the optimiser would find that these are not used. Each takes registers, or work from the driver at a launch.
_UNUSED = (
    "dispatch-ptr", "dispatch-id", "queue-ptr", "implicitarg-ptr", "hostcall-ptr", "heap-ptr", "multigrid-sync-arg",
    "default-queue", "completion-action", "lds-kernel-id", "flat-scratch-init",
)  # fmt: skip


@EMITTERS.add(*_REGISTERS)
def _coordinate(e: Emitter, op: gpu.Coordinate) -> str:
    return e.call(f"llvm.amdgcn.{_REGISTERS[type(op)]}.id.{op.dimension}", e.index)


@EMITTERS.add(gpu.Barrier)
def _barrier(e: Emitter, op: gpu.Barrier) -> None:
    # The instruction by itself orders no access to memory.
    e.emit('fence syncscope("workgroup") release')
    e.call("llvm.amdgcn.s.barrier", "void")
    e.emit('fence syncscope("workgroup") acquire')


def _attributes(kernel: gpu.Func) -> str:
    bounds = [f'"amdgpu-flat-work-group-size"="{kernel.threads},{kernel.threads}"'] if kernel.threads else []
    return " ".join([*bounds, *(f'"amdgpu-no-{name}"' for name in _UNUSED)])


def find_linker() -> str | None:
    folders = [*os.get_exec_path(), os.path.join(os.environ.get("ROCM_PATH", "/opt/rocm"), "llvm", "bin")]
    return next(filter(None, (shutil.which(name, path=os.pathsep.join(folders)) for name in _LINKERS)), None)


def to_code_object(module: gpu.Module, architecture: str, wavefront: int) -> bytes:
    """A shared object that HIP loads, on a GPU of exactly that architecture."""
    if wavefront not in WAVEFRONTS.get(architecture, ()):  # LLVM would end the process.
        raise Error(f"there is no architecture '{architecture}' with wavefronts of {wavefront}")
    device_code.check_limits(module, "ROCm", _MOST_SHARED_BYTES)
    if (linker := find_linker()) is None:
        raise Error("'ld.lld' was not found, and an AMD GPU's code needs it: install ROCm, or lld (Debian's lld-22)")
    command = [linker, "-shared", "--no-undefined", "kernels.o", "-o", "output"]
    machine = device_code.gpu_machine("amdgcn-amd-amdhsa", architecture, f"+wavefrontsize{wavefront}")
    text = device_code.device_text(module, machine, EMITTERS, "protected amdgpu_kernel", _attributes)
    inputs = {"kernels.o": object_code(text + _VERSION_5, machine)}
    return run_tool(command, inputs, f"linking the kernels for {architecture}", "output")["output"]
