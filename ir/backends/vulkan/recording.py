"""A region's command buffer. It is recorded at the first call, and again when its buffers or its sizes change."""

from __future__ import annotations

from collections.abc import Sequence
from ctypes import c_uint64 as u64
from ctypes import c_void_p as pointer

from ir import api
from ir.backends.gpu.call import RegionCall
from ir.backends.gpu.device import NULL, Word, i32, i64
from ir.backends.vulkan import commands
from ir.backends.vulkan import structures as vk
from ir.backends.vulkan.handle import Access, Allocation, VulkanHandle, define, divide_up
from ir.backends.vulkan.pipelines import Loaded
from ir.backends.vulkan.records import Record, structure

MOST_GROUPS = 65535
"""Along each axis of a dispatch, on every device."""

Recording = structure(
    "Recording",
    commands=pointer,
    descriptors=pointer,
    key=pointer,  # The handle's count of frees, and the buffers and sizes that it was recorded for.
    is_complete=u64,
    last_batch=u64,  # That replays it.
)


def write_launches(call: RegionCall, numbers: Sequence[int]) -> None:
    """The part of a region's function that runs those of its launches."""
    code, handle, launches = call.code, VulkanHandle.of(call.handle), call.program.launches
    words = [handle.own["frees"], i64(numbers[0]), *call.arguments]
    key, is_stale = code.slot(len(words)), code.slot()
    for position, word in enumerate(words):
        code.store(word, code.word(key, position))
    capacity = i32(len(launches)), i32(sum(len(launch.buffers) for launch in launches))
    handle.check("record", call.loaded_program, key, i64(8 * len(words)), *capacity, is_stale)
    accesses = Record.new(code, Access, count=max(len(launch.buffers) for launch in launches))
    constants = code.slot(1 + max(len(launch.kernel.sizes) for launch in launches))
    with code.when(code.load("i1", is_stale)), call.apart():
        for kernel, buffers in (launches[number] for number in numbers):
            for position, (buffer, parameter) in enumerate(zip(buffers, kernel.parameters, strict=True)):
                size = call.size(buffer.shaped.byte_size if isinstance(buffer, api.Value) else buffer.byte_size)
                for field, value in enumerate((*call.place(buffer), size, i64(int(parameter.space == "output")))):
                    code.store(value, code.word(accesses.pointer, 4 * position + field))
            for position, passed in enumerate((kernel.groups, *kernel.sizes)):
                code.store(code.convert("trunc", call.size(passed), "i32"), code.advance(constants, i64(4 * position)))
            bound = accesses.pointer, i64(len(buffers)), constants, i32(4 * (1 + len(kernel.sizes)))
            handle.check("dispatch", call.loaded_program, call.loaded(kernel), *bound)
    handle.check("replay", call.loaded_program)


def release(handle: VulkanHandle, recording: Record) -> None:
    pool, buffers = handle.own["command_pool"], recording.address("commands")
    handle.command("vkFreeCommandBuffers", handle.device, pool, i32(1), buffers)
    handle.destroy("DescriptorPool", recording["descriptors"])
    handle.command("free", recording["key"])


def define_recording(module: api.HostModule) -> None:
    with define(module, "record", "ptr", "ptr", "i64", "i32", "i32", "ptr") as (handle, (program, *parameters)):
        _begin_if_stale(handle, Record(handle.code, Recording, program), *parameters)
    with define(module, "dispatch", "ptr", "ptr", "ptr", "i64", "ptr", "i32") as (handle, parameters):
        layouts = Recording, Loaded, Access
        recording, kernel, accesses = (Record(handle.code, *pair) for pair in zip(layouts, parameters, strict=False))
        _dispatch(handle, recording, kernel, accesses, *parameters[3:])
    with define(module, "replay", "ptr") as (handle, (program,)):
        code, recording = handle.code, Record(handle.code, Recording, program)
        with code.when(code.compare("eq", recording["is_complete"], i64(0))):
            code.check("vkEndCommandBuffer", recording["commands"])
            recording.set(is_complete=1)
        handle.check("enqueue", Record.new(code, Access, is_written=1).pointer, i64(1))
        handle.command("vkCmdExecuteCommands", handle.own["batch"], i32(1), recording.address("commands"))
        recording.set(last_batch=handle.own["batches"])


def _begin_if_stale(handle: VulkanHandle, recording: Record, *parameters: str) -> None:
    code, (key, key_bytes, sets, descriptors, is_stale) = handle.code, parameters
    with code.when(code.compare("eq", recording["key"], NULL)):
        recording.set(key=code.call("calloc", key_bytes, i64(1), result="ptr"))
        code.fail_if(code.compare("eq", recording["key"], NULL), i32(vk.OUT_OF_HOST_MEMORY))
    differs = code.compare("ne", code.call("memcmp", recording["key"], key, key_bytes), i32(0))
    must_record = code.binary("or", differs, code.compare("eq", recording["is_complete"], i64(0)))
    code.store(must_record, is_stale)
    with code.when(must_record):
        # A loop may have put the old recording in the batch already.
        with code.when(code.compare("eq", recording["last_batch"], handle.own["batches"])):
            handle.check("finish")
        recording.set(is_complete=0)
        code.call("memcpy", recording["key"], key, key_bytes, result="ptr")
        with code.when(code.compare("eq", recording["descriptors"], NULL)):
            size = Record.new(code, vk.PoolSize, type=vk.DESCRIPTOR_STORAGE_BUFFER, descriptorCount=descriptors)
            pool = Record.new(code, vk.DescriptorPool, maxSets=sets, poolSizeCount=1, pPoolSizes=size)
            handle.create("DescriptorPool", pool, recording.address("descriptors"))
        code.check("vkResetCommandBuffer", recording["commands"], i32(0))
        code.check("vkResetDescriptorPool", handle.device, recording["descriptors"], i32(0))
        begin = Record.new(code, vk.Begin, flags=vk.SIMULTANEOUS_USE, pInheritanceInfo=Record.new(code, vk.Inheritance))
        code.check("vkBeginCommandBuffer", recording["commands"], begin.pointer)
        handle.own.part("region_window").set(count=0)


def _dispatch(handle: VulkanHandle, recording: Record, kernel: Record, accesses: Record, *parameters: str) -> None:
    code, (count, constants, constant_bytes) = handle.code, parameters
    with code.when(code.compare("sgt", groups := code.load("i32", constants), i32(0))):
        buffer, point, layout = recording["commands"], i32(vk.BIND_POINT_COMPUTE), kernel["layout"]
        descriptors = _describe(handle, recording, kernel, accesses, count)
        commands.order(handle, buffer, "region_window", commands.KERNELS, accesses, count)
        handle.command("vkCmdBindPipeline", buffer, point, kernel["pipeline"])
        handle.command("vkCmdBindDescriptorSets", buffer, point, layout, i32(0), i32(1), descriptors, i32(0), NULL)
        stage = i32(vk.SHADER_STAGE_COMPUTE)
        handle.command("vkCmdPushConstants", buffer, layout, stage, i32(0), constant_bytes, constants)
        rows = divide_up(code, groups := code.convert("zext", groups, "i64"), i64(MOST_GROUPS))
        extents = (code.convert("trunc", extent, "i32") for extent in (divide_up(code, groups, rows), rows))
        handle.command("vkCmdDispatch", buffer, *extents, i32(1))


def _describe(handle: VulkanHandle, recording: Record, kernel: Record, accesses: Record, count: str) -> str:
    """The address of a new descriptor set. In each access, the allocation gives way to its `VkBuffer`."""
    code, result = handle.code, handle.code.slot()
    wanted = Record.new(code, vk.DescriptorSets, descriptorPool=recording["descriptors"], descriptorSetCount=1)
    wanted.set(pSetLayouts=kernel.address("set_layout"))
    code.check("vkAllocateDescriptorSets", handle.device, wanted.pointer, result)
    write = Record.new(code, vk.DescriptorWrite, descriptorCount=1, descriptorType=vk.DESCRIPTOR_STORAGE_BUFFER)
    with code.repeat(count) as number:
        span, most = accesses.at(number).part("span"), handle.own.wide("properties.limits.maxStorageBufferRange")
        with code.when(is_too_long := code.compare("ugt", span["range"], most)):
            handle.explain("a kernel needs a buffer of %llu bytes, and this device allows %llu", span["range"], most)
        code.fail_if(is_too_long, i32(vk.OUT_OF_DEVICE_MEMORY))
        # A range can't be empty. The kernel doesn't touch such a buffer, so any other will do.
        with code.when(code.compare("eq", span["range"], i64(0))):
            span.set(buffer=handle.get(Word.STATUS_BUFFER), offset=0, range=4)
        span.set(buffer=Record(code, Allocation, span["buffer"])["buffer"])
        write.set(dstSet=code.load("ptr", result), dstBinding=number, pBufferInfo=span)
        handle.command("vkUpdateDescriptorSets", handle.device, i32(1), write.pointer, i32(0), NULL)
    return result
