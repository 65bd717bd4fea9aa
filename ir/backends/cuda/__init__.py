"""The `cuda` back end: generated kernels as PTX, launched through the driver API."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ir import api
from ir.backends.cuda.device import CudaDevice, missing_driver
from ir.backends.gpu.backend import GpuBackend


@dataclass(frozen=True)
class Cuda(GpuBackend):
    """NVIDIA GPUs. Compiling needs nothing installed, and running needs only the driver."""

    architecture: str = "sm_75"
    """The oldest GPU that the code must run on. The driver compiles it for any later one."""

    name = "cuda"
    device = CudaDevice
    suffix = ".ptx"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.architecture not in api.gpu.ARCHITECTURES:
            known = ", ".join(api.gpu.ARCHITECTURES)
            raise api.Error(f"back end 'cuda' has no architecture '{self.architecture}'; it has {known}")

    def render(self, kernels: Mapping[api.gpu.Kernel, str]) -> str:
        return api.gpu.to_ptx(kernels, self.architecture)

    def missing(self) -> str | None:
        return missing_driver()
