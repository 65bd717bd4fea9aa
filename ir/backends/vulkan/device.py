"""The hooks of a Vulkan 1.2 device."""

from __future__ import annotations

import ctypes

from ir import api
from ir.backends.gpu.device import NULL, GpuDevice, Handle, i32, i64
from ir.backends.vulkan import commands, connection, memory, pipelines, recording
from ir.backends.vulkan import structures as vk
from ir.backends.vulkan.handle import PREFIX, Own, VulkanHandle
from ir.backends.vulkan.records import Layout, Record

LIBRARY = "libvulkan.so.1"

_ERRORS = """
    OUT_OF_HOST_MEMORY OUT_OF_DEVICE_MEMORY INITIALIZATION_FAILED DEVICE_LOST MEMORY_MAP_FAILED LAYER_NOT_PRESENT
    EXTENSION_NOT_PRESENT FEATURE_NOT_PRESENT INCOMPATIBLE_DRIVER TOO_MANY_OBJECTS FORMAT_NOT_SUPPORTED FRAGMENTED_POOL
    UNKNOWN
"""
_STATUSES = {-number: f"VK_ERROR_{name}" for number, name in enumerate(_ERRORS.split(), 1)}
_ADVICE = {
    vk.INITIALIZATION_FAILED: "perhaps no device has that index",
    vk.INCOMPATIBLE_DRIVER: "the device needs Vulkan 1.2, a compute queue, and floats that keep NaN and infinity",
}


def _new_at(code: api.HostFunction, layout: Layout, place: str) -> Record:
    """On the heap. Whoever holds `place` frees it, after a failure too."""
    code.store(made := code.call("calloc", i64(1), i64(ctypes.sizeof(layout)), result="ptr"), place)
    code.fail_if(code.compare("eq", made, NULL), i32(vk.OUT_OF_HOST_MEMORY))
    return Record(code, layout, made)


class VulkanDevice(GpuDevice):
    """One device, with an instance and a queue of its own. Discrete GPUs are numbered first, and the CPU last.

    A handle starts with `{VkDevice device; VkQueue queue; VkPhysicalDevice physical;}`. What `allocate` gives points to
    `{VkBuffer buffer; VkDeviceMemory memory;}`.
    """

    name = "vulkan"
    out_of_host_memory = vk.OUT_OF_HOST_MEMORY
    own_words = ctypes.sizeof(Own) // 8
    # Every device allows these two. The actual one is not asked, since the code may run on another.
    alignment = 256
    allocation_limit = 128 << 20

    @property
    def library(self) -> str:
        return LIBRARY

    def describe(self, status: int) -> str | None:
        return f"{_STATUSES[status]} ({_ADVICE[status]})" if status in _ADVICE else _STATUSES.get(status)

    def define_own(self, module: api.HostModule) -> None:
        commands.define_batch(module)
        memory.define_buffers(module)
        connection.define_disconnect(module)
        recording.define_recording(module)

    def write_connect(self, handle: Handle, index: str) -> None:
        connection.connect(VulkanHandle.of(handle), index)

    def write_disconnect(self, handle: Handle) -> None:
        handle.code.on_exit(f"{PREFIX}_disconnect", handle.pointer)

    def write_enter(self, handle: Handle) -> None:
        self.write_open(handle)
        handle.code.on_exit("pthread_mutex_unlock", VulkanHandle.of(handle).own.address("mutex"))

    def write_open(self, handle: Handle) -> None:
        handle.code.check("pthread_mutex_lock", VulkanHandle.of(handle).own.address("mutex"))

    def write_close(self, handle: Handle) -> None:
        handle.code.check("pthread_mutex_unlock", VulkanHandle.of(handle).own.address("mutex"))

    def write_allocate(self, handle: Handle, size: str, buffer: str) -> None:
        memory.allocate(VulkanHandle.of(handle), size, buffer)

    def write_free(self, handle: Handle, buffer: str) -> None:
        memory.free(VulkanHandle.of(handle), buffer)

    def write_copy_in(self, handle: Handle, to: str, offset: str, source: str, size: str) -> None:
        memory.upload(VulkanHandle.of(handle), to, offset, source, size)

    def write_copy_out(self, handle: Handle, to: str, source: str, offset: str, size: str) -> None:
        memory.download(VulkanHandle.of(handle), to, source, offset, size)

    def write_copy(self, handle: Handle, to: str, offset: str, source: str, source_offset: str, size: str) -> None:
        memory.copy(VulkanHandle.of(handle), to, offset, source, source_offset, size)

    def write_finish(self, handle: Handle) -> None:
        VulkanHandle.of(handle).check("finish")

    def write_load(self, handle: Handle, source: str, names: str, count: str, state: str) -> None:
        """The program is the region's recording."""
        code, own = handle.code, VulkanHandle.of(handle)
        program = _new_at(code, recording.Recording, state)
        commands.allocate_commands(own, vk.LEVEL_SECONDARY, program.address("commands"))
        with code.repeat(count) as number:
            loaded = _new_at(code, pipelines.Loaded, code.word(code.word(state, 1), number))
            entry, name = Record(code, pipelines.Entry, source).at(number), code.load("ptr", code.word(names, number))
            pipelines.load(own, source, entry, name, loaded)

    def write_unload(self, handle: Handle, state: str, count: str) -> None:
        code, own = handle.code, VulkanHandle.of(handle)
        with own.when_set(program := code.load("ptr", state)):
            recording.release(own, Record(code, recording.Recording, program))
            own.command("free", program)
        kernels = code.word(state, 1)
        with code.repeat(count) as number, own.when_set(kernel := code.load("ptr", code.word(kernels, number))):
            pipelines.unload(own, Record(code, pipelines.Loaded, kernel))
            own.command("free", kernel)
