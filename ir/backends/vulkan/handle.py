"""What a handle holds beyond the words of every GPU's, and how the driver's own functions are written."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from ctypes import c_uint32 as u32
from ctypes import c_uint64 as u64
from ctypes import c_void_p as pointer
from ctypes import sizeof

from ir import api
from ir.backends.gpu.device import NULL, Handle, Word, i64
from ir.backends.vulkan import structures as vk
from ir.backends.vulkan.records import Layout, Record, structure

PREFIX = "graft_vulkan"

Allocation = structure("Allocation", buffer=pointer, memory=pointer)
"""What `allocate` gives a pointer to."""
Access = structure("Access", span=vk.BufferRange, is_written=u64)
"""Without a buffer, it stands for all of the device's memory."""

WINDOW_CAPACITY = 256
Window = structure("Window", count=u64, accesses=Access * WINDOW_CAPACITY)
"""What the commands since the last barrier access."""

Own = structure(
    "Own",
    mutex=u64 * 8,  # Room for a `pthread_mutex_t`. A buffer may be freed on any thread, even during a run.
    instance=pointer,
    properties=vk.Properties,
    memory_types=vk.MemoryProperties,
    integer_widths=u32,  # The sum of those that the device has.
    command_pool=pointer,
    batch=pointer,  # The command buffer that takes all work until the next wait.
    batch_is_open=u64,
    batches=u64,  # How many have been begun.
    batch_window=Window,
    region_window=Window,
    frees=u64,  # A recording that is older than a free may name a buffer that is gone.
    staging=pointer,  # The allocation through which copies from and to the host pass.
    mapped=pointer,
    staged_bytes=u64,
)


class VulkanHandle(Handle):
    def __init__(self, code: api.HostFunction, pointer: str) -> None:
        super().__init__(code, pointer)
        self.own = Record(code, Own, self.address(Word.OWN))

    @staticmethod
    def of(handle: Handle) -> VulkanHandle:
        return VulkanHandle(handle.code, handle.pointer)

    @property
    def device(self) -> str:
        return self.get(Word.CONTEXT)

    def check(self, name: str, *arguments: str) -> None:
        """Call one of the driver's own functions."""
        self.code.check(f"{PREFIX}_{name}", *arguments, self.pointer)

    def command(self, name: str, *arguments: str) -> None:
        """Call a function of Vulkan's that returns nothing."""
        self.code.call(name, *arguments, result="void")

    def create(self, kind: str, description: Record, result: str) -> None:
        """`result` stays null if it fails."""
        self.code.check(f"vkCreate{kind}", self.device, description.pointer, NULL, made := self.code.slot())
        self.code.store(self.code.load("ptr", made), result)

    def destroy(self, kind: str, made: str) -> None:
        """It may be null."""
        self.command(f"vkDestroy{kind}", self.device, made, NULL)

    def allocate(self, layout: Layout) -> Record:
        """On the heap. It is freed if the function fails."""
        return Record(self.code, layout, self.code.allocate(i64(sizeof(layout) // 8), vk.OUT_OF_HOST_MEMORY))

    def when_set(self, pointer: str) -> AbstractContextManager[None]:
        return self.code.when(self.code.compare("ne", pointer, NULL))


@contextmanager
def define(module: api.HostModule, name: str, *types: str) -> Iterator[tuple[VulkanHandle, list[str]]]:
    """A function that takes the handle last. Its caller holds the handle's lock."""
    with module.define(f"{PREFIX}_{name}", *types, "ptr") as code:
        yield VulkanHandle(code, code.parameters[-1]), code.parameters[:-1]


def lesser(code: api.HostFunction, a: str, b: str) -> str:
    return code.select(code.compare("ult", a, b), a, b)


def divide_up(code: api.HostFunction, a: str, b: str) -> str:
    return code.binary("udiv", code.binary("sub", code.binary("add", a, b), i64(1)), b)
