"""The calls into the CUDA driver API. The `_v2` names are what `cuda.h` maps the plain ones to."""

from __future__ import annotations

import ctypes

from ir.backends.gpu.device import Handle, Word, i32
from ir.backends.gpu.streams import Functions, StreamDevice

LIBRARY = "libcuda.so.1"

_DLPACK_CUDA = 2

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


def missing_driver() -> str | None:
    driver = _driver()
    if driver is None:
        return f"there is no CUDA driver ({LIBRARY}): install NVIDIA's driver; the CUDA toolkit is not needed"
    if status := driver.cuInit(0):
        return f"the CUDA driver cannot start: {_describe(status) or status}"
    return None


class CudaDevice(StreamDevice):
    """A GPU's primary context, which PyTorch and cuBLAS use too, and one stream of our own in it.

    A handle starts with `{CUcontext context; CUstream stream; CUdevice device;}`. The context is current during a call.
    """

    name = "cuda"
    dlpack_type = _DLPACK_CUDA
    functions = Functions(
        create_stream="cuStreamCreate",
        destroy_stream="cuStreamDestroy_v2",
        finish_stream="cuStreamSynchronize",
        finish_all="cuCtxSynchronize",
        allocate="cuMemAlloc_v2",
        free="cuMemFree_v2",
        find_allocation="cuMemGetAddressRange_v2",
        copy_in="cuMemcpyHtoDAsync_v2",
        copy_out="cuMemcpyDtoHAsync_v2",
        copy="cuMemcpyDtoDAsync_v2",
        load="cuModuleLoadData",
        unload="cuModuleUnload",
        find_kernel="cuModuleGetFunction",
        launch="cuLaunchKernel",
    )

    @property
    def library(self) -> str:
        return LIBRARY

    def describe(self, status: int) -> str | None:
        return _describe(status)

    def write_connect(self, handle: Handle, index: str) -> None:
        code = handle.code
        code.check("cuInit", i32(0))
        code.check("cuDeviceGet", handle.address(Word.DEVICE), index)
        code.check("cuDevicePrimaryCtxRetain", handle.address(Word.CONTEXT), handle.get(Word.DEVICE, "i32"))
        code.on_failure("cuDevicePrimaryCtxRelease_v2", handle.get(Word.DEVICE, "i32"))
        self.write_create_stream(handle)

    def write_disconnect(self, handle: Handle) -> None:
        handle.code.on_exit("cuDevicePrimaryCtxRelease_v2", handle.get(Word.DEVICE, "i32"))
        super().write_disconnect(handle)

    def write_enter(self, handle: Handle) -> None:
        self.write_open(handle)
        handle.code.on_exit("cuCtxPopCurrent_v2", handle.code.slot())

    def write_open(self, handle: Handle) -> None:
        handle.code.check("cuCtxPushCurrent_v2", handle.get(Word.CONTEXT))

    def write_close(self, handle: Handle) -> None:
        handle.code.check("cuCtxPopCurrent_v2", handle.code.slot())
