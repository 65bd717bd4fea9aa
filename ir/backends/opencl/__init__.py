"""The `opencl` back end: generated kernels as OpenCL C, on any OpenCL 1.2 device."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ir import api
from ir.backends.gpu.backend import GpuBackend
from ir.backends.opencl.device import OpenCLDevice, missing_driver


@dataclass(frozen=True)
class OpenCL(GpuBackend):
    """Any OpenCL 1.2 device. The driver compiles the kernels when the model is loaded."""

    name = "opencl"
    device = OpenCLDevice
    suffix = ".cl"

    def render(self, kernels: Mapping[api.gpu.Kernel, str]) -> str:
        return api.gpu.to_opencl(kernels)

    def missing(self) -> str | None:
        return missing_driver()
