"""The `vulkan` back end: generated kernels as SPIR-V, on any Vulkan 1.2 device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ir import api
from ir.backends.gpu.backend import GpuBackend
from ir.backends.gpu.call import RegionCall
from ir.backends.vulkan import pipelines, recording
from ir.backends.vulkan.device import VulkanDevice
from ir.backends.vulkan.limits import Limits, device_limits, missing_driver

_PUSH_CONSTANTS = 32
"""The words that every device takes. The first is the number of work-groups."""
_OTHER_BUFFERS = api.gpu.MOST_PARAMETERS - api.gpu.Gpu.most_inputs
_LEAST = {"storage_buffers": _OTHER_BUFFERS + 1, "buffer_range": 1}


def _objection(limits: Limits, type: api.types.Type) -> str | None:
    """To a tensor that a kernel would be bound to, or to a scalar that it would compute."""
    if isinstance(type, api.types.TensorType):
        if api.certainly(type.byte_size > limits.buffer_range):
            return f"a tensor has {type.byte_size} bytes, and a kernel can be bound to at most {limits.buffer_range}"
        type = api.types.I8 if type.element == api.types.I1 else type.element
    if type in (api.types.I1, api.types.INDEX) or getattr(limits, f"int{8 * type.byte_size}", True):
        return None
    return f"the device has no integers of {8 * type.byte_size} bits, which this op's kernel needs"


@dataclass(frozen=True)
class Vulkan(GpuBackend):
    """Any Vulkan 1.2 device. Its limits are those of the device that is there while compiling; options lower them."""

    work_group_size: int | None = None
    """The most threads of a work-group."""
    local_memory: int | None = None
    """The most bytes that a work-group shares."""
    storage_buffers: int | None = None
    """The most buffers of a kernel."""
    buffer_range: int | None = None
    """The most bytes of each."""
    int8: bool | None = None
    """Whether kernels may use 8-bit integers, as tensors of booleans do too."""
    int16: bool | None = None
    """Likewise 16-bit ones, which also hold `f16` and `bf16`."""
    int64: bool | None = None

    name = "vulkan"
    device = VulkanDevice
    suffix = ".spv"
    checks_loops = True

    def __post_init__(self) -> None:
        for option, least in _LEAST.items():
            if getattr(self.limits(None), option) < least:
                raise api.Error(f"option '{option}' of back end 'vulkan' must be at least {least}")
        super().__post_init__()

    def limits(self, device: api.Device | None) -> Limits:
        asked = device_limits(device.index) if device and device.may_call_driver() else None
        options = {name: value for name in Limits._fields if (value := getattr(self, name)) is not None}
        if asked is None:
            return Limits(**options)
        return asked._replace(**{name: min(value, getattr(asked, name)) for name, value in options.items()})

    def gpu(self, device: api.Device | None) -> api.gpu.Gpu:
        limits = self.limits(device)
        gpu = super().gpu(device).within(limits.work_group_size, limits.local_memory)
        inputs = min(gpu.most_inputs, limits.storage_buffers - _OTHER_BUFFERS)
        return replace(gpu, most_inputs=inputs, most_sizes=_PUSH_CONSTANTS - 1, alignment=VulkanDevice.alignment)

    def refusal(self, op: api.Op, device: api.Device | None) -> str | None:
        return api.gpu.refusal(op, partial(_objection, self.limits(device)), self.gpu(device))

    def render(self, kernels: Mapping[api.gpu.Kernel, str]) -> bytes:
        return pipelines.pack(kernels)

    def listings(self, program: api.gpu.Program, source: str | bytes) -> Mapping[str, str | bytes]:
        assert isinstance(source, bytes)
        suffixes = [f".{name}{self.suffix}" for name in program.kernels.values()]
        return dict(zip(suffixes, pipelines.unpack(source, len(suffixes)), strict=True))

    def write_launches(self, call: RegionCall, numbers: Sequence[int]) -> None:
        recording.write_launches(call, numbers)

    def missing(self) -> str | None:
        return missing_driver()
