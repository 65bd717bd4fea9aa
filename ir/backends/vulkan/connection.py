"""Finding a device and opening it, and closing it again."""

from __future__ import annotations

from functools import reduce

from ir import api
from ir.backends.gpu.device import NULL, Word, i32, i64
from ir.backends.vulkan import commands, memory
from ir.backends.vulkan import structures as vk
from ir.backends.vulkan.handle import PREFIX, VulkanHandle, define
from ir.backends.vulkan.records import Layout, Record

KINDS_IN_ORDER = (
    vk.DEVICE_DISCRETE_GPU, vk.DEVICE_INTEGRATED_GPU, vk.DEVICE_VIRTUAL_GPU, vk.DEVICE_CPU, vk.DEVICE_OTHER,
)  # fmt: skip
MOST_LISTED = 64
"""Devices, or a device's families of queues."""

_MUTEX_RECURSIVE = 1


def connect(handle: VulkanHandle, index: str) -> None:
    code, own = handle.code, handle.own
    code.check("pthread_mutexattr_init", attributes := code.slot(2))
    code.check("pthread_mutexattr_settype", attributes, i32(_MUTEX_RECURSIVE))
    code.check("pthread_mutex_init", own.address("mutex"), attributes)
    code.on_failure(f"{PREFIX}_disconnect", handle.pointer)
    application = Record.new(code, vk.Application, pEngineName=code.module.string("Graft"), apiVersion=vk.VERSION_1_2)
    wanted = Record.new(code, vk.Instance, pApplicationInfo=application)
    code.check("vkCreateInstance", wanted.pointer, NULL, instance := code.slot())
    own.set(instance=code.load("ptr", instance))
    _find(handle, index)
    _inspect(handle)
    family = _compute_family(handle)
    queue = Record.new(
        code, vk.Queue, queueFamilyIndex=family, queueCount=1, pQueuePriorities=code.holding("float 1.0")
    )
    wanted = Record.new(code, vk.Device, pNext=_features(handle), queueCreateInfoCount=1, pQueueCreateInfos=queue)
    code.check("vkCreateDevice", handle.get(Word.DEVICE), wanted.pointer, NULL, device := code.slot())
    code.store(code.load("ptr", device), handle.address(Word.CONTEXT))
    handle.command("vkGetDeviceQueue", handle.device, family, i32(0), handle.address(Word.QUEUE))
    pool = Record.new(code, vk.CommandPool, flags=vk.POOL_RESET_COMMAND_BUFFER, queueFamilyIndex=family)
    handle.create("CommandPool", pool, own.address("command_pool"))
    commands.allocate_commands(handle, vk.LEVEL_PRIMARY, own.address("batch"))
    memory.map_staging(handle)


def define_disconnect(module: api.HostModule) -> None:
    """It releases as much as `connect` got."""
    with define(module, "disconnect") as (handle, _):
        own = handle.own
        with handle.when_set(own["staging"]):
            handle.check("drop_buffer", own["staging"])
            handle.command("free", own["staging"])
        with handle.when_set(handle.device):
            handle.destroy("CommandPool", own["command_pool"])
            handle.command("vkDestroyDevice", handle.device, NULL)
        handle.command("vkDestroyInstance", own["instance"], NULL)
        handle.code.call("pthread_mutex_destroy", own.address("mutex"))


def _find(handle: VulkanHandle, index: str) -> None:
    code, properties = handle.code, Record.new(handle.code, vk.Properties)
    devices, count, to_skip = code.slot(MOST_LISTED), code.holding(i32(MOST_LISTED)), code.holding(index)
    status = code.call("vkEnumeratePhysicalDevices", handle.own["instance"], count, devices)
    code.fail_if(code.compare("slt", status, i32(0)), status)
    for kind in KINDS_IN_ORDER:
        with code.repeat(code.convert("zext", code.load("i32", count), "i64")) as number:
            device = code.load("ptr", code.word(devices, number))
            handle.command("vkGetPhysicalDeviceProperties", device, properties.pointer)
            with code.when(code.compare("eq", properties["deviceType"], i32(kind))):
                with code.when(code.compare("eq", remaining := code.load("i32", to_skip), i32(0))):
                    code.store(device, handle.address(Word.DEVICE))
                code.store(code.binary("sub", remaining, i32(1)), to_skip)
    code.fail_if(code.compare("eq", handle.get(Word.DEVICE), NULL), i32(vk.INITIALIZATION_FAILED))


def _inspect(handle: VulkanHandle) -> None:
    code, own, device = handle.code, handle.own, handle.get(Word.DEVICE)
    handle.command("vkGetPhysicalDeviceProperties", device, own.address("properties"))
    code.fail_if(code.compare("ult", own["properties.apiVersion"], i32(vk.VERSION_1_2)), i32(vk.INCOMPATIBLE_DRIVER))
    floats = Record.new(code, vk.FloatControls)
    handle.command("vkGetPhysicalDeviceProperties2", device, Record.new(code, vk.Properties2, pNext=floats).pointer)
    drops_nan = code.compare("eq", floats["shaderSignedZeroInfNanPreserveFloat32"], i32(0))
    code.fail_if(drops_nan, i32(vk.INCOMPATIBLE_DRIVER))
    handle.command("vkGetPhysicalDeviceMemoryProperties", device, own.address("memory_types"))


def _compute_family(handle: VulkanHandle) -> str:
    """The first that has compute queues, which can also copy."""
    code, families = handle.code, Record.new(handle.code, vk.QueueFamily, count=MOST_LISTED)
    count, found = code.holding(i32(MOST_LISTED)), code.holding(i32(-1))
    handle.command("vkGetPhysicalDeviceQueueFamilyProperties", handle.get(Word.DEVICE), count, families.pointer)
    with code.repeat(i64(MOST_LISTED)) as step:
        number = code.binary("sub", i64(MOST_LISTED - 1), step)
        computes = code.binary("and", families.at(number)["queueFlags"], i32(vk.QUEUE_COMPUTE))
        with code.when(code.compare("ne", computes, i32(0))):
            code.store(code.convert("trunc", number, "i32"), found)
    code.fail_if(code.compare("slt", family := code.load("i32", found), i32(0)), i32(vk.INCOMPATIBLE_DRIVER))
    return family


def _features(handle: VulkanHandle) -> Record:
    """Those to turn on: of the ones that kernels may need, all that the device has."""
    code = handle.code

    def chain() -> dict[Layout, Record]:
        last = Record.new(code, vk.Features12)
        middle = Record.new(code, vk.Features11, pNext=last)
        return {each.layout: each for each in (Record.new(code, vk.Features2, pNext=middle), middle, last)}

    offered, wanted, widths = chain(), chain(), i32(0)
    handle.command("vkGetPhysicalDeviceFeatures2", handle.get(Word.DEVICE), offered[vk.Features2].pointer)
    for width, features in vk.INTEGER_FEATURES.items():
        flags = (offered[layout][name] for layout, name in features)
        has_all = reduce(lambda a, b: code.binary("and", a, b), flags, i32(1))
        for layout, name in features:
            wanted[layout].set(**{name: has_all})
        widths = code.binary("or", widths, code.binary("mul", has_all, i32(width)))
    handle.own.set(integer_widths=widths)
    return wanted[vk.Features2]
