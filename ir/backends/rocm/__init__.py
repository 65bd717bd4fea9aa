"""The `rocm` back end: generated kernels as code objects for AMD GPUs, launched through HIP's module API."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ir import api
from ir.backends.gpu.backend import GpuBackend
from ir.backends.rocm.device import RocmDevice, missing_driver


@dataclass(frozen=True)
class Rocm(GpuBackend):
    """AMD GPUs. Compiling needs `ld.lld`, and running needs HIP's runtime."""

    architecture: str = "gfx90a"
    """The GPU's, exactly: the code is machine code."""
    wavefront: int | None = None
    """32 or 64 threads. By default 64 on gfx9, which has no other, and 32 on later GPUs."""

    name = "rocm"
    device = RocmDevice
    suffix = ".hsaco"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.architecture not in api.gpu.WAVEFRONTS:
            known = ", ".join(api.gpu.WAVEFRONTS)
            raise api.Error(f"back end 'rocm' has no architecture '{self.architecture}'; it has {known}")
        if self.wavefront not in (None, *(sizes := api.gpu.WAVEFRONTS[self.architecture])):
            allowed = " or ".join(map(str, sizes))
            raise api.Error(f"option 'wavefront' of back end 'rocm' must be {allowed} on {self.architecture}")

    def render(self, kernels: Mapping[api.gpu.Kernel, str]) -> bytes:
        wavefront = self.wavefront or api.gpu.WAVEFRONTS[self.architecture][0]
        return api.gpu.to_code_object(kernels, self.architecture, wavefront)

    def missing(self) -> str | None:
        return missing_driver()
