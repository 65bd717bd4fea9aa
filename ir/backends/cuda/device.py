"""The calls into the CUDA driver API. The `_v2` names are what `cuda.h` maps the plain ones to."""

from __future__ import annotations

import ctypes

from ir import api
from ir.backends.gpu.device import Field, GpuDevice, Hook
from ir.backends.gpu.host_code import NULL, i32, i64

LIBRARY = "libcuda.so.1"

_DLPACK_CUDA = 2
_STREAM_NON_BLOCKING = 1


def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(LIBRARY)
    except OSError:
        return None


def _error_name(status: int) -> str | None:
    driver, name = _driver(), ctypes.c_char_p()
    if driver is None or driver.cuGetErrorName(status, ctypes.byref(name)) or not name.value:
        return None
    return name.value.decode()


def missing_driver() -> str | None:
    driver = _driver()
    if driver is None:
        return f"there is no CUDA driver ({LIBRARY}): install NVIDIA's driver; the CUDA toolkit is not needed"
    if status := driver.cuInit(0):
        return f"the CUDA driver cannot start: {_error_name(status) or status}"
    return None


class CudaDevice(GpuDevice):
    """A GPU's primary context, which PyTorch and cuBLAS use too, and one stream of our own in it.

    A handle starts with `{CUcontext context; CUstream stream; CUdevice device;}`. The context is current during a call.
    """

    name = "cuda"
    dlpack_type = _DLPACK_CUDA
    out_of_host_memory = 2

    @property
    def library(self) -> str:
        return LIBRARY

    @property
    def pointer_arithmetic(self) -> bool:
        return True

    def describe(self, status: int) -> str | None:
        return _error_name(status)

    def stream(self, handle: int) -> int | None:
        return ctypes.c_void_p.from_address(handle + 8 * Field.QUEUE).value

    def write_connect(self, hook: Hook, index: str) -> None:
        code = hook.code
        code.check("cuInit", i32(0))
        code.check("cuDeviceGet", hook.address(Field.DEVICE), index)
        code.check("cuDevicePrimaryCtxRetain", hook.address(Field.CONTEXT), hook.get(Field.DEVICE, "i32"))
        code.on_failure("cuDevicePrimaryCtxRelease_v2", hook.get(Field.DEVICE, "i32"))
        self.write_enter(hook)
        code.check("cuStreamCreate", hook.address(Field.QUEUE), i32(_STREAM_NON_BLOCKING))
        code.on_failure("cuStreamDestroy_v2", hook.get(Field.QUEUE))

    def write_disconnect(self, hook: Hook) -> None:
        hook.code.on_exit("cuDevicePrimaryCtxRelease_v2", hook.get(Field.DEVICE, "i32"))
        self.write_enter(hook)
        hook.code.on_exit("cuStreamDestroy_v2", hook.get(Field.QUEUE))

    def write_enter(self, hook: Hook) -> None:
        self.write_open(hook)
        hook.code.on_exit("cuCtxPopCurrent_v2", hook.code.slot())

    def write_open(self, hook: Hook) -> None:
        hook.code.check("cuCtxPushCurrent_v2", hook.get(Field.CONTEXT))

    def write_close(self, hook: Hook) -> None:
        hook.code.check("cuCtxPopCurrent_v2", hook.code.slot())

    def write_allocate(self, hook: Hook, size: str, buffer: str) -> None:
        hook.code.check("cuMemAlloc_v2", buffer, size)

    def write_free(self, hook: Hook, buffer: str) -> None:
        # Another library may still be reading an output on its own stream, and freeing doesn't promise to wait.
        hook.code.on_exit("cuMemFree_v2", buffer)
        hook.code.check("cuCtxSynchronize")

    def write_copy_in(self, hook: Hook, to: str, offset: str, source: str, size: str) -> None:
        hook.code.check("cuMemcpyHtoDAsync_v2", hook.code.advance(to, offset), source, size, hook.get(Field.QUEUE))

    def write_copy_out(self, hook: Hook, to: str, source: str, offset: str, size: str) -> None:
        hook.code.check("cuMemcpyDtoHAsync_v2", to, hook.code.advance(source, offset), size, hook.get(Field.QUEUE))

    def write_copy(self, hook: Hook, to: str, offset: str, source: str, source_offset: str, size: str) -> None:
        ends = hook.code.advance(to, offset), hook.code.advance(source, source_offset)
        hook.code.check("cuMemcpyDtoDAsync_v2", *ends, size, hook.get(Field.QUEUE))

    def write_finish(self, hook: Hook) -> None:
        hook.code.check("cuStreamSynchronize", hook.get(Field.QUEUE))

    def write_load(self, hook: Hook, source: str, names: str, count: str, state: str) -> None:
        code = hook.code
        code.check("cuModuleLoadData", module := code.slot(), source)
        code.store(module := code.load("ptr", module), state)
        with code.repeat(count) as number:
            name = code.load("ptr", code.word(names, number))
            code.check("cuModuleGetFunction", code.word(code.word(state, 1), number), module, name)

    def write_unload(self, hook: Hook, state: str, count: str) -> None:
        module = hook.code.load("ptr", state)
        with hook.code.when(hook.code.compare("ne", module, NULL)):
            hook.code.check("cuModuleUnload", module)

    def write_launch(self, hook: Hook, kernel: str, groups: str, threads: str, buffers: str, count: str) -> None:
        code = hook.code
        # The driver takes the address of each argument.
        addresses = code.slot(api.gpu.MOST_PARAMETERS)
        with code.repeat(count) as number:
            pair = code.word(buffers, code.binary("mul", number, i64(2)))
            code.store(code.advance(code.load("ptr", pair), code.load("i64", code.word(pair, 1))), pair)
            code.store(pair, code.word(addresses, number))
        grid, block = ((code.convert("trunc", size, "i32"), i32(1), i32(1)) for size in (groups, threads))
        code.check("cuLaunchKernel", kernel, *grid, *block, i32(0), hook.get(Field.QUEUE), addresses, NULL)
