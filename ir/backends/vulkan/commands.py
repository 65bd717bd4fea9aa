"""The batch, which takes all work until the next wait, and the barriers between commands."""

from __future__ import annotations

from ctypes import sizeof
from functools import partial, reduce
from typing import NamedTuple

from ir import api
from ir.backends.gpu.device import NULL, Word, i32, i64
from ir.backends.vulkan import structures as vk
from ir.backends.vulkan.handle import WINDOW_CAPACITY, Access, VulkanHandle, Window, define
from ir.backends.vulkan.records import Record


class Scope(NamedTuple):
    """One side of a barrier."""

    stages: int
    reads: int
    writes: int


KERNELS = Scope(vk.STAGE_COMPUTE_SHADER, vk.ACCESS_SHADER_READ, vk.ACCESS_SHADER_WRITE)
COPIES = Scope(vk.STAGE_TRANSFER, vk.ACCESS_TRANSFER_READ, vk.ACCESS_TRANSFER_WRITE)
HOST = Scope(vk.STAGE_HOST, vk.ACCESS_HOST_READ, 0)
_KERNELS_AND_COPIES = Scope(*(a | b for a, b in zip(KERNELS, COPIES, strict=True)))


def barrier(handle: VulkanHandle, commands: str, before: Scope, after: Scope) -> None:
    masks = {"srcAccessMask": before.writes, "dstAccessMask": after.reads | after.writes}
    memory = Record.new(handle.code, vk.MemoryBarrier).set(**masks)
    stages, none = (i32(before.stages), i32(after.stages)), (i32(0), NULL)
    handle.command("vkCmdPipelineBarrier", commands, *stages, i32(0), i32(1), memory.pointer, *none, *none)


def _conflict(code: api.HostFunction, a: Record, b: Record) -> str:
    def starts_before_end(x: Record, y: Record) -> str:
        return code.compare("ult", x["span.offset"], code.binary("add", y["span.offset"], y["span.range"]))

    tests = code.compare("eq", a["span.buffer"], b["span.buffer"]), starts_before_end(a, b), starts_before_end(b, a)
    overlap = reduce(partial(code.binary, "and"), tests)
    meet = reduce(partial(code.binary, "or"), (code.compare("eq", x["span.buffer"], NULL) for x in (a, b)), overlap)
    return code.binary("and", meet, code.compare("ne", code.binary("or", a["is_written"], b["is_written"]), i64(0)))


def order(handle: VulkanHandle, commands: str, window: str, scope: Scope, accesses: Record, count: str) -> None:
    """Before a command with these accesses, add a barrier if one conflicts with any since the last barrier.

    It compares the ranges that are bound, so it is exact with run-time sizes, and where two buffers are one.
    """
    code, since = handle.code, Record(handle.code, Window, handle.own.address(window))
    earlier = since.part("accesses")
    is_needed = code.holding(code.compare("ugt", code.binary("add", since["count"], count), i64(WINDOW_CAPACITY)))
    with code.repeat(count) as new, code.repeat(since["count"]) as old:
        conflicts = _conflict(code, accesses.at(new), earlier.at(old))
        code.store(code.binary("or", code.load("i1", is_needed), conflicts), is_needed)
    with code.when(code.load("i1", is_needed)):
        barrier(handle, commands, scope, scope)
        since.set(count=0)
    size = code.binary("mul", count, i64(sizeof(Access)))
    code.call("memcpy", earlier.at(since["count"]).pointer, accesses.pointer, size, result="ptr")
    since.set(count=code.binary("add", since["count"], count))


def allocate_commands(handle: VulkanHandle, level: int, result: str) -> None:
    pool = handle.own["command_pool"]
    wanted = Record.new(handle.code, vk.CommandBuffers, commandPool=pool, level=level, commandBufferCount=1)
    handle.code.check("vkAllocateCommandBuffers", handle.device, wanted.pointer, result)


def define_batch(module: api.HostModule) -> None:
    """`PREFIX_enqueue(accesses, count, handle)` readies the batch for one command. `PREFIX_finish` runs it."""
    with define(module, "enqueue", "ptr", "i64") as (handle, (accesses, count)):
        code, own = handle.code, handle.own
        with code.when(code.compare("eq", own["batch_is_open"], i64(0))):
            begin = Record.new(code, vk.Begin, flags=vk.ONE_TIME_SUBMIT)
            code.check("vkBeginCommandBuffer", own["batch"], begin.pointer)
            own.set(batch_is_open=1, batches=code.binary("add", own["batches"], i64(1)))
        # The window outlasts a wait, so that no write depends on a submission to become visible.
        order(handle, own["batch"], "batch_window", _KERNELS_AND_COPIES, Record(code, Access, accesses), count)
    with define(module, "finish") as (handle, _), handle.code.when(is_open(handle)):
        code, own = handle.code, handle.own
        own.set(batch_is_open=0, staged_bytes=0)
        code.check("vkEndCommandBuffer", own["batch"])
        submit = Record.new(code, vk.Submit, commandBufferCount=1, pCommandBuffers=own.address("batch"))
        code.check("vkQueueSubmit", handle.get(Word.QUEUE), i32(1), submit.pointer, NULL)
        code.check("vkQueueWaitIdle", handle.get(Word.QUEUE))


def is_open(handle: VulkanHandle) -> str:
    return handle.code.compare("ne", handle.own["batch_is_open"], i64(0))
