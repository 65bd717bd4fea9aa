"""The calls into the CUDA driver API. The `_v2` names are what `cuda.h` maps the plain ones to."""

from __future__ import annotations

import ctypes

from ir import api
from ir.backends.gpu.device import NULL, SUCCESS, GpuDevice, Handle, Word, i32, i64

LIBRARY = "libcuda.so.1"

_DLPACK_CUDA = 2
_STREAM_DEFAULT = 0
"""Such a stream waits for the legacy default stream, where a caller that names no stream has made its inputs."""

SPARES = 8
"""Freed buffers that a handle keeps. An output on the GPU is new for each run, and mapping memory is slow."""
LARGEST_SPARE = 32 << 20

_UNLOADABLE = "the option 'architecture' may be newer than this GPU or its driver"
_ADVICE = {
    "CUDA_ERROR_NOT_INITIALIZED": "CUDA can't be used in a process that was forked after it started",
    "CUDA_ERROR_STUB_LIBRARY": "the toolkit's stub of the driver was loaded; take it out of LD_LIBRARY_PATH",
    "CUDA_ERROR_NO_DEVICE": "there is no GPU, or CUDA_VISIBLE_DEVICES hides it",
    "CUDA_ERROR_INVALID_DEVICE": "no GPU has that index",
    "CUDA_ERROR_NO_BINARY_FOR_GPU": _UNLOADABLE,
    "CUDA_ERROR_INVALID_PTX": _UNLOADABLE,
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION": "the option 'architecture' needs a newer driver",
    "CUDA_ERROR_JIT_COMPILER_NOT_FOUND": "install the driver's libnvidia-ptxjitcompiler",
}


def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(LIBRARY)
    except OSError:
        return None


def _describe(status: int) -> str | None:
    driver, name = _driver(), ctypes.c_char_p()
    if driver is None or driver.cuGetErrorName(status, ctypes.byref(name)) or not name.value:
        return None
    text = name.value.decode()
    return f"{text} ({_ADVICE[text]})" if text in _ADVICE else text


def _size_of(code: api.HostFunction, buffer: str) -> str:
    """0 where the driver can't tell."""
    size = code.holding(i64(0))
    code.call("cuMemGetAddressRange_v2", code.slot(), size, buffer)
    return code.load("i64", size)


def _free_unless_null(code: api.HostFunction, buffer: str) -> None:
    with code.when(code.compare("ne", buffer, NULL)):
        code.check("cuMemFree_v2", buffer)


def missing_driver() -> str | None:
    driver = _driver()
    if driver is None:
        return f"there is no CUDA driver ({LIBRARY}): install NVIDIA's driver; the CUDA toolkit is not needed"
    if status := driver.cuInit(0):
        return f"the CUDA driver cannot start: {_describe(status) or status}"
    return None


class CudaDevice(GpuDevice):
    """A GPU's primary context, which PyTorch and cuBLAS use too, and one stream of our own in it.

    A handle starts with `{CUcontext context; CUstream stream; CUdevice device;}`. The context is current during a call.
    """

    name = "cuda"
    dlpack_type = _DLPACK_CUDA
    out_of_host_memory = 2
    pointer_arithmetic = True
    own_words = SPARES

    @property
    def library(self) -> str:
        return LIBRARY

    def describe(self, status: int) -> str | None:
        return _describe(status)

    def stream(self, handle: int) -> int | None:
        return ctypes.c_void_p.from_address(handle + 8 * Word.QUEUE).value

    def write_connect(self, handle: Handle, index: str) -> None:
        code = handle.code
        code.check("cuInit", i32(0))
        code.check("cuDeviceGet", handle.address(Word.DEVICE), index)
        code.check("cuDevicePrimaryCtxRetain", handle.address(Word.CONTEXT), handle.get(Word.DEVICE, "i32"))
        code.on_failure("cuDevicePrimaryCtxRelease_v2", handle.get(Word.DEVICE, "i32"))
        self.write_enter(handle)
        code.check("cuStreamCreate", handle.address(Word.QUEUE), i32(_STREAM_DEFAULT))
        code.on_failure("cuStreamDestroy_v2", handle.get(Word.QUEUE))
        code.on_failure(f"{self.prefix}_free_spares", handle.pointer)

    def write_disconnect(self, handle: Handle) -> None:
        handle.code.on_exit("cuDevicePrimaryCtxRelease_v2", handle.get(Word.DEVICE, "i32"))
        self.write_enter(handle)
        handle.code.on_exit("cuStreamDestroy_v2", handle.get(Word.QUEUE))
        handle.code.on_exit(f"{self.prefix}_free_spares", handle.pointer)

    def write_enter(self, handle: Handle) -> None:
        self.write_open(handle)
        handle.code.on_exit("cuCtxPopCurrent_v2", handle.code.slot())

    def write_open(self, handle: Handle) -> None:
        handle.code.check("cuCtxPushCurrent_v2", handle.get(Word.CONTEXT))

    def write_close(self, handle: Handle) -> None:
        handle.code.check("cuCtxPopCurrent_v2", handle.code.slot())

    # An output may be freed on any thread, even during a run, so a spare changes hands only by an atomic exchange.

    def _define_memory(self, module: api.HostModule) -> None:
        super()._define_memory(module)
        with self._define(module, "free_spares", enter=False) as (handle, _), handle.code.repeat(i64(SPARES)) as number:
            place = handle.code.word(handle.address(Word.OWN), number)
            _free_unless_null(handle.code, handle.code.atomic("xchg", NULL, place))

    def write_allocate(self, handle: Handle, size: str, buffer: str) -> None:
        code = handle.code
        code.store(NULL, buffer)
        with code.repeat(i64(SPARES)) as number, code.when(code.compare("eq", code.load("ptr", buffer), NULL)):
            spare = code.atomic("xchg", NULL, place := code.word(handle.address(Word.OWN), number))
            with code.when(code.compare("ne", spare, NULL)):
                fits = code.compare("eq", _size_of(code, spare), size)
                code.store(code.select(fits, spare, NULL), buffer)
                _free_unless_null(code, code.atomic("xchg", code.select(fits, NULL, spare), place))
        with code.when(code.compare("eq", code.load("ptr", buffer), NULL)):
            code.check("cuMemAlloc_v2", buffer, size)

    def write_free(self, handle: Handle, buffer: str) -> None:
        code = handle.code
        # Another library may still be reading an output, on a stream of its own.
        status, surplus = code.call("cuCtxSynchronize"), code.holding(buffer)
        is_small = code.compare("ule", _size_of(code, buffer), i64(LARGEST_SPARE))
        # Each spare moves one place on, until a place is empty or the oldest drops out.
        with (
            code.when(code.binary("and", code.compare("eq", status, SUCCESS), is_small)),
            code.repeat(i64(SPARES)) as number,
            code.when(code.compare("ne", moving := code.load("ptr", surplus), NULL)),
        ):
            code.store(code.atomic("xchg", moving, code.word(handle.address(Word.OWN), number)), surplus)
        _free_unless_null(code, code.load("ptr", surplus))
        code.check_status(status)

    def write_copy_in(self, handle: Handle, to: str, offset: str, source: str, size: str) -> None:
        handle.code.check("cuMemcpyHtoDAsync_v2", handle.code.advance(to, offset), source, size, handle.get(Word.QUEUE))

    def write_copy_out(self, handle: Handle, to: str, source: str, offset: str, size: str) -> None:
        handle.code.check("cuMemcpyDtoHAsync_v2", to, handle.code.advance(source, offset), size, handle.get(Word.QUEUE))

    def write_copy(self, handle: Handle, to: str, offset: str, source: str, source_offset: str, size: str) -> None:
        ends = handle.code.advance(to, offset), handle.code.advance(source, source_offset)
        handle.code.check("cuMemcpyDtoDAsync_v2", *ends, size, handle.get(Word.QUEUE))

    def write_finish(self, handle: Handle) -> None:
        handle.code.check("cuStreamSynchronize", handle.get(Word.QUEUE))

    def write_load(self, handle: Handle, source: str, names: str, count: str, state: str) -> None:
        code = handle.code
        code.check("cuModuleLoadData", module := code.slot(), source)
        code.store(module := code.load("ptr", module), state)
        with code.repeat(count) as number:
            name = code.load("ptr", code.word(names, number))
            code.check("cuModuleGetFunction", code.word(code.word(state, 1), number), module, name)

    def write_unload(self, handle: Handle, state: str, count: str) -> None:
        module = handle.code.load("ptr", state)
        with handle.code.when(handle.code.compare("ne", module, NULL)):
            handle.code.check("cuModuleUnload", module)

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
        code.check("cuLaunchKernel", kernel, *grid, *block, i32(0), handle.get(Word.QUEUE), addresses, NULL)
