"""What a device allows, asked while compiling."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import addressof, byref, c_uint32, c_void_p
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

from ir.backends.vulkan import device as vulkan
from ir.backends.vulkan import structures as vk
from ir.backends.vulkan.connection import KINDS_IN_ORDER, MOST_LISTED


class Limits(NamedTuple):
    """Each is also an option of the back end. The defaults are for a device that isn't there to be asked."""

    work_group_size: int = 128
    local_memory: int = 16 * 1024
    storage_buffers: int = 16
    buffer_range: int = 128 << 20
    int8: bool = True
    int16: bool = True
    int64: bool = True


def _loader() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(vulkan.LIBRARY)
    except OSError:
        return None


@contextmanager
def _devices(loader: ctypes.CDLL) -> Iterator[list[tuple[c_void_p, Any]]]:
    """Each with its properties, in the order in which `create` counts them."""
    application, instance = vk.Application(vk.Application.tag, apiVersion=vk.VERSION_1_2), c_void_p()
    wanted = vk.Instance(vk.Instance.tag, pApplicationInfo=addressof(application))
    if loader.vkCreateInstance(byref(wanted), None, byref(instance)):
        yield []
        return
    try:
        listed, count = (c_void_p * MOST_LISTED)(), c_uint32(MOST_LISTED)
        has_failed = loader.vkEnumeratePhysicalDevices(instance, byref(count), listed) < 0
        found = [(c_void_p(device), vk.Properties()) for device in listed[: 0 if has_failed else count.value]]
        for device, properties in found:
            loader.vkGetPhysicalDeviceProperties(device, byref(properties))
        yield [each for kind in KINDS_IN_ORDER for each in found if each[1].deviceType == kind]
    finally:
        loader.vkDestroyInstance(instance, None)


def _limits(loader: ctypes.CDLL, device: c_void_p, limits: Any) -> Limits:
    last = vk.Features12(vk.Features12.tag)
    middle = vk.Features11(vk.Features11.tag, addressof(last))
    first = vk.Features2(vk.Features2.tag, addressof(middle))
    loader.vkGetPhysicalDeviceFeatures2(device, byref(first))
    offered = {type(each): each for each in (first, middle, last)}
    int8, int16, int64 = (
        all(attrgetter(name)(offered[layout]) for layout, name in vk.INTEGER_FEATURES[width]) for width in (8, 16, 64)
    )
    threads = min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize)
    buffers = limits.maxPerStageDescriptorStorageBuffers, limits.maxStorageBufferRange
    return Limits(threads, limits.maxComputeSharedMemorySize, *buffers, int8, int16, int64)


@cache
def _limits_of_all(loader: str) -> list[Limits | None]:
    """None for a device that is too old. Starting an instance is slow, and every op's check asks."""
    library = ctypes.CDLL(loader)
    with _devices(library) as devices:
        return [
            _limits(library, device, properties.limits) if properties.apiVersion >= vk.VERSION_1_2 else None
            for device, properties in devices
        ]


def device_limits(index: int) -> Limits | None:
    known = _limits_of_all(vulkan.LIBRARY) if _loader() else []
    return known[index] if index < len(known) else None


def missing_driver() -> str | None:
    if _loader() is None:
        return f"there is no Vulkan loader ({vulkan.LIBRARY}): install libvulkan1, and your GPU's Vulkan driver"
    if not any(_limits_of_all(vulkan.LIBRARY)):
        return "there is no device with Vulkan 1.2: install your GPU's driver, or mesa-vulkan-drivers to run on the CPU"
    return None
