"""What CUDA and HIP share: device pointers, one stream, and modules of kernels. Only the functions' names differ."""

from __future__ import annotations

import ctypes
from abc import ABC
from typing import ClassVar, NamedTuple

from ir import api
from ir.backends.gpu.device import NULL, SUCCESS, Handle, LaunchingDevice, Word, i32, i64

SPARES = 8
"""Freed buffers that a handle keeps. An output on the GPU is new for each run, and mapping memory is slow."""
LARGEST_SPARE = 32 << 20

_STREAM_DEFAULT = 0
"""Such a stream waits for the legacy default stream, where a caller that names no stream has made its inputs."""


class Functions(NamedTuple):
    """A driver's name for each."""

    create_stream: str
    destroy_stream: str
    finish_stream: str
    finish_all: str
    allocate: str
    free: str
    find_allocation: str
    copy_in: str
    copy_out: str
    copy: str
    load: str
    unload: str
    find_kernel: str
    launch: str


class StreamDevice(LaunchingDevice, ABC):
    functions: ClassVar[Functions]

    out_of_host_memory = 2
    pointer_arithmetic = True
    own_words = SPARES

    def stream(self, handle: int) -> int | None:
        return ctypes.c_void_p.from_address(handle + 8 * Word.QUEUE).value

    def write_create_stream(self, handle: Handle) -> None:
        """The last step of `write_connect`."""
        self.write_enter(handle)
        handle.code.check(self.functions.create_stream, handle.address(Word.QUEUE), i32(_STREAM_DEFAULT))
        handle.code.on_failure(self.functions.destroy_stream, handle.get(Word.QUEUE))
        handle.code.on_failure(f"{self.prefix}_free_spares", handle.pointer)

    def write_disconnect(self, handle: Handle) -> None:
        self.write_enter(handle)
        handle.code.on_exit(self.functions.destroy_stream, handle.get(Word.QUEUE))
        handle.code.on_exit(f"{self.prefix}_free_spares", handle.pointer)

    def _size_of(self, code: api.HostFunction, buffer: str) -> str:
        """0 where the driver can't tell."""
        size = code.holding(i64(0))
        code.call(self.functions.find_allocation, code.slot(), size, buffer)
        return code.load("i64", size)

    def _free_unless_null(self, code: api.HostFunction, buffer: str) -> None:
        with code.when(code.compare("ne", buffer, NULL)):
            code.check(self.functions.free, buffer)

    # An output may be freed on any thread, even during a run, so a spare changes hands only by an atomic exchange.

    def _define_memory(self, module: api.HostModule) -> None:
        super()._define_memory(module)
        with self._define(module, "free_spares", enter=False) as (handle, _), handle.code.repeat(i64(SPARES)) as number:
            place = handle.code.word(handle.address(Word.OWN), number)
            self._free_unless_null(handle.code, handle.code.atomic("xchg", NULL, place))

    def write_allocate(self, handle: Handle, size: str, buffer: str) -> None:
        code = handle.code
        code.store(NULL, buffer)
        with code.repeat(i64(SPARES)) as number, code.when(code.compare("eq", code.load("ptr", buffer), NULL)):
            spare = code.atomic("xchg", NULL, place := code.word(handle.address(Word.OWN), number))
            with code.when(code.compare("ne", spare, NULL)):
                fits = code.compare("eq", self._size_of(code, spare), size)
                code.store(code.select(fits, spare, NULL), buffer)
                self._free_unless_null(code, code.atomic("xchg", code.select(fits, NULL, spare), place))
        with code.when(code.compare("eq", code.load("ptr", buffer), NULL)):
            code.check(self.functions.allocate, buffer, size)

    def write_free(self, handle: Handle, buffer: str) -> None:
        code = handle.code
        # Another library may still be reading an output, on a stream of its own.
        status, surplus = code.call(self.functions.finish_all), code.holding(buffer)
        is_small = code.compare("ule", self._size_of(code, buffer), i64(LARGEST_SPARE))
        # Each spare moves one place on, until a place is empty or the oldest drops out.
        with (
            code.when(code.binary("and", code.compare("eq", status, SUCCESS), is_small)),
            code.repeat(i64(SPARES)) as number,
            code.when(code.compare("ne", moving := code.load("ptr", surplus), NULL)),
        ):
            code.store(code.atomic("xchg", moving, code.word(handle.address(Word.OWN), number)), surplus)
        self._free_unless_null(code, code.load("ptr", surplus))
        code.check_status(status)

    def write_copy_in(self, handle: Handle, to: str, offset: str, source: str, size: str) -> None:
        handle.code.check(self.functions.copy_in, handle.code.advance(to, offset), source, size, handle.get(Word.QUEUE))

    def write_copy_out(self, handle: Handle, to: str, source: str, offset: str, size: str) -> None:
        handle.code.check(
            self.functions.copy_out, to, handle.code.advance(source, offset), size, handle.get(Word.QUEUE)
        )

    def write_copy(self, handle: Handle, to: str, offset: str, source: str, source_offset: str, size: str) -> None:
        ends = handle.code.advance(to, offset), handle.code.advance(source, source_offset)
        handle.code.check(self.functions.copy, *ends, size, handle.get(Word.QUEUE))

    def write_finish(self, handle: Handle) -> None:
        handle.code.check(self.functions.finish_stream, handle.get(Word.QUEUE))

    def write_load(self, handle: Handle, source: str, names: str, count: str, state: str) -> None:
        code = handle.code
        code.check(self.functions.load, module := code.slot(), source)
        code.store(module := code.load("ptr", module), state)
        with code.repeat(count) as number:
            name = code.load("ptr", code.word(names, number))
            code.check(self.functions.find_kernel, code.word(code.word(state, 1), number), module, name)

    def write_unload(self, handle: Handle, state: str, count: str) -> None:
        module = handle.code.load("ptr", state)
        with handle.code.when(handle.code.compare("ne", module, NULL)):
            handle.code.check(self.functions.unload, module)

    def write_launch(
        self, handle: Handle, kernel: str, groups: str, threads: str, buffers: str, count: str, sizes: str
    ) -> None:
        code = handle.code
        # The driver takes the address of each argument.
        addresses = code.slot(api.gpu.MOST_PARAMETERS + api.gpu.MOST_SIZES)
        with code.repeat(count) as number:
            pair = code.word(buffers, code.binary("mul", number, i64(2)))
            code.store(code.advance(code.load("ptr", pair), code.load("i64", code.word(pair, 1))), pair)
            code.store(pair, code.word(addresses, number))
        with code.repeat(sizes) as number:
            position = code.binary("add", count, number)
            code.store(code.word(buffers, code.binary("add", count, position)), code.word(addresses, position))
        grid, block = ((code.convert("trunc", size, "i32"), i32(1), i32(1)) for size in (groups, threads))
        code.check(self.functions.launch, kernel, *grid, *block, i32(0), handle.get(Word.QUEUE), addresses, NULL)
