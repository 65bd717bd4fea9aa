"""What a GPU's schedules depend on, and the back ends whose regions become kernels."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace

from ir.core import metadata
from ir.core.module import ModuleOp
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import Error
from ir.target.backend import Backend
from ir.target.device import Device

GPU = "graft.gpu"
"""On a module whose tensor ops become GPU kernels, not the host's."""

INDEX_LIMIT = 1 << 31
"""An `index` has 32 bits on a GPU."""
TOO_LARGE = "the GPU kernels count elements in 31 bits"

_LEAST = {
    "multiprocessors": 1, "work_group_size": 1, "local_memory": 1024, "allocation_limit": 0, "most_inputs": 1,
    "most_sizes": 0, "alignment": 1,
}  # fmt: skip


@dataclass(frozen=True)
class Gpu:
    """The default limits are also the most that the schedules are tuned for."""

    multiprocessors: int = 128
    work_group_size: int = 256
    local_memory: int = 32 * 1024
    """Bytes that a work-group can share."""
    allocation_limit: int = 0
    """Unless it is 0, the bytes beyond which intermediates are planned in several pools."""
    most_inputs: int = 48
    """Of a kernel. With a result, partial sums and the status, they fit the arguments that all OpenCL devices take."""
    most_sizes: int = 256
    """That a kernel is passed."""
    alignment: int = 128
    """Of each intermediate: a cache line, so that a warp's reads don't straddle two needlessly."""

    def check(self, owner: str) -> None:
        for name, value in asdict(self).items():
            if not isinstance(value, int) or value < _LEAST[name]:
                raise Error(f"option '{name}' of {owner} must be at least {_LEAST[name]}")

    def within(self, work_group_size: int, local_memory: int) -> Gpu:
        threads, shared = min(self.work_group_size, work_group_size), min(self.local_memory, local_memory)
        return replace(self, work_group_size=threads, local_memory=shared)

    def runs(self, other: Gpu) -> bool:
        """Whether the kernels that were built for `other` keep to its limits."""
        limits = ("work_group_size", "local_memory", "most_inputs", "most_sizes")
        is_aligned = other.alignment % self.alignment == 0
        return is_aligned and all(getattr(other, name) <= getattr(self, name) for name in limits)

    def record(self, module: ModuleOp) -> None:
        metadata.write(module, GPU, asdict(self))


def gpu_of(module: ModuleOp) -> Gpu | None:
    record = metadata.read(module, GPU, dict)
    if record is None:
        return None
    if not record.keys() <= _LEAST.keys():
        raise DiagnosticError(f"module attribute '{GPU}' takes only {', '.join(_LEAST)}", module.location)
    gpu = Gpu(**record)
    gpu.check(f"module attribute '{GPU}'")
    return gpu


class KernelBackend(Backend):
    """`build-kernels` turns each of its regions into GPU kernels, which `codegen` finds in `region.kernels`."""

    def gpu(self, device: Device | None) -> Gpu:
        """What to schedule them for."""
        return Gpu()
