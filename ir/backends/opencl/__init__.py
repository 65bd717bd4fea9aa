"""The `opencl` back end: generated kernels as OpenCL C, on any OpenCL 1.2 device."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ir import api
from ir.backends.gpu.backend import GpuBackend
from ir.backends.opencl.device import OpenCLDevice, missing_driver
from ir.backends.opencl.limits import device_limits, kernel_work_group_sizes


@dataclass(frozen=True)
class OpenCL(GpuBackend):
    """Any OpenCL 1.2 device. The driver compiles the kernels when the model is loaded."""

    work_group_size: int = api.gpu.Gpu.work_group_size
    """The most threads of a work-group. A device that is there while compiling may lower it."""
    local_memory: int = api.gpu.Gpu.local_memory
    """Likewise, the most bytes that a work-group shares."""

    name = "opencl"
    device = OpenCLDevice
    suffix = ".cl"

    def gpu(self, device: api.Device | None) -> api.gpu.Gpu:
        wanted = super().gpu(device).within(self.work_group_size, self.local_memory)
        limits = device and device.may_call_driver() and device_limits(device.index)
        return wanted.within(*limits) if limits else wanted

    def translate(self, region: api.Region) -> tuple[api.gpu.Program, str | bytes]:
        """Only once a kernel is built does the driver say how many threads its registers allow."""
        assert region.device is not None
        program, source = super().translate(region)
        while region.device.may_call_driver():
            allowed = kernel_work_group_sizes(region.device.index, str(source)) or {}
            too_few = [
                most for kernel, name in program.kernels.items() if 0 < (most := allowed.get(name, 0)) < kernel.threads
            ]
            if not too_few:
                break
            smaller = self.gpu(region.device).within(min(too_few), self.local_memory)
            program = api.gpu.generate(region.block, region.failure, smaller)
            source = self.render(program.kernels)
        return program, source

    def render(self, kernels: Mapping[api.gpu.Kernel, str]) -> str:
        return api.gpu.to_opencl(kernels)

    def missing(self) -> str | None:
        return missing_driver()
