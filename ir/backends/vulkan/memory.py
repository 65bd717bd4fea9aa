"""Buffers, and the copies between them and the host."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ir import api
from ir.backends.gpu.device import NULL, i32, i64
from ir.backends.vulkan import commands
from ir.backends.vulkan import structures as vk
from ir.backends.vulkan.handle import PREFIX, Access, Allocation, VulkanHandle, define, divide_up, lesser
from ir.backends.vulkan.records import Record

STAGING_BYTES = 8 << 20
"""A longer copy goes in parts, with a wait between them."""

_USAGE = vk.USAGE_STORAGE_BUFFER | vk.USAGE_TRANSFER_SRC | vk.USAGE_TRANSFER_DST
_MAPPABLE = vk.MEMORY_HOST_VISIBLE | vk.MEMORY_HOST_COHERENT


def define_buffers(module: api.HostModule) -> None:
    with define(module, "make_buffer", "i64", "i32", "i32", "ptr") as (handle, (size, preferred, required, result)):
        code, made = handle.code, handle.allocate(Allocation)
        code.on_failure(f"{PREFIX}_drop_buffer", made.pointer, handle.pointer)
        handle.create("Buffer", Record.new(code, vk.Buffer, size=size, usage=_USAGE), made.address("buffer"))
        needs = Record.new(code, vk.MemoryRequirements)
        handle.command("vkGetBufferMemoryRequirements", handle.device, made["buffer"], needs.pointer)
        kind = _memory_type(handle, needs["memoryTypeBits"], preferred, required)
        wanted = Record.new(code, vk.Memory, allocationSize=needs["size"], memoryTypeIndex=kind)
        code.check("vkAllocateMemory", handle.device, wanted.pointer, NULL, memory := code.slot())
        made.set(memory=code.load("ptr", memory))
        code.check("vkBindBufferMemory", handle.device, made["buffer"], made["memory"], i64(0))
        code.store(made.pointer, result)
    with define(module, "drop_buffer", "ptr") as (handle, (buffer,)):
        made = Record(handle.code, Allocation, buffer)
        handle.destroy("Buffer", made["buffer"])
        handle.command("vkFreeMemory", handle.device, made["memory"], NULL)


def _memory_type(handle: VulkanHandle, allowed: str, *choices: str) -> str:
    """The first allowed type with all the flags of the first choice that any has."""
    code, types = handle.code, handle.own.part("memory_types")
    found = code.holding(i32(-1))
    for flags in choices:
        with code.repeat(types.wide("memoryTypeCount")) as number:
            index = code.convert("trunc", number, "i32")
            has = code.binary("and", types.part("memoryTypes").at(number)["propertyFlags"], flags)
            is_allowed = code.convert("trunc", code.binary("lshr", allowed, index), "i1")
            with code.when(code.binary("and", is_allowed, code.compare("eq", has, flags))):
                code.store(
                    code.select(code.compare("slt", so_far := code.load("i32", found), i32(0)), index, so_far), found
                )
    code.fail_if(code.compare("slt", chosen := code.load("i32", found), i32(0)), i32(vk.OUT_OF_DEVICE_MEMORY))
    return chosen


def allocate(handle: VulkanHandle, size: str, result: str) -> None:
    handle.check("make_buffer", size, i32(vk.MEMORY_DEVICE_LOCAL), i32(0), result)


def free(handle: VulkanHandle, buffer: str) -> None:
    handle.code.on_exit("free", buffer)
    handle.code.on_exit(f"{PREFIX}_drop_buffer", buffer, handle.pointer)
    handle.own.set(frees=handle.code.binary("add", handle.own["frees"], i64(1)))
    handle.check("finish")


def map_staging(handle: VulkanHandle) -> None:
    own, size = handle.own, i64(STAGING_BYTES)
    handle.check("make_buffer", size, i32(_MAPPABLE | vk.MEMORY_HOST_CACHED), i32(_MAPPABLE), own.address("staging"))
    memory = Record(handle.code, Allocation, own["staging"])["memory"]
    handle.code.check("vkMapMemory", handle.device, memory, i64(0), size, i32(0), own.address("mapped"))


def copy(handle: VulkanHandle, to: str, offset: str, source: str, source_offset: str, size: str) -> None:
    code = handle.code
    accesses = Record.new(code, Access, count=2)
    ends = [Record(code, Allocation, end)["buffer"] for end in (source, to)]
    for is_written, (buffer, start) in enumerate(zip(ends, (source_offset, offset), strict=True)):
        accesses.at(i64(is_written)).set(is_written=is_written).part("span").set(
            buffer=buffer, offset=start, range=size
        )
    handle.check("enqueue", accesses.pointer, i64(2))
    region = Record.new(code, vk.BufferCopy, srcOffset=source_offset, dstOffset=offset, size=size)
    handle.command("vkCmdCopyBuffer", handle.own["batch"], *ends, i32(1), region.pointer)


@contextmanager
def _in_parts(handle: VulkanHandle, size: str) -> Iterator[tuple[str, str, str]]:
    """For each part of a copy: how far into the whole it starts, its size, and its place in the staging buffer."""
    code, own, most = handle.code, handle.own, i64(STAGING_BYTES)
    with code.repeat(divide_up(code, size, most)) as number:
        start = code.binary("mul", number, most)
        length = lesser(code, code.binary("sub", size, start), most)
        with code.when(code.compare("ugt", code.binary("add", own["staged_bytes"], length), most)):
            handle.check("finish")
        yield start, length, own["staged_bytes"]


def upload(handle: VulkanHandle, to: str, offset: str, source: str, size: str) -> None:
    code, own = handle.code, handle.own
    with _in_parts(handle, size) as (start, length, place):
        code.call("memcpy", code.advance(own["mapped"], place), code.advance(source, start), length, result="ptr")
        copy(handle, to, code.binary("add", offset, start), own["staging"], place, length)
        own.set(staged_bytes=code.binary("add", place, length))


def download(handle: VulkanHandle, to: str, source: str, offset: str, size: str) -> None:
    """It waits, since only then can the host move the bytes on."""
    code, own = handle.code, handle.own
    with _in_parts(handle, size) as (start, length, place):
        copy(handle, own["staging"], place, source, code.binary("add", offset, start), length)
        commands.barrier(handle, own["batch"], commands.COPIES, commands.HOST)
        handle.check("finish")
        code.call("memcpy", code.advance(to, start), code.advance(own["mapped"], place), length, result="ptr")
