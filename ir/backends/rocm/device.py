"""The calls into HIP's runtime that have no twin in CUDA's driver API."""

from __future__ import annotations

import ctypes

from ir.backends.gpu.device import Handle, Word, i32
from ir.backends.gpu.streams import Functions, StreamDevice

LIBRARIES = ("libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so")
"""The first that is installed is used, and else the last is named."""

_DLPACK_ROCM = 10

_UNLOADABLE = "the option 'architecture' must be exactly this GPU's, which `rocminfo` shows"
_ADVICE = {
    "hipErrorNoDevice": "there is no AMD GPU, or HIP_VISIBLE_DEVICES hides it",
    "hipErrorInvalidDevice": "no AMD GPU has that index, or this user may not open /dev/kfd",
    "hipErrorNoBinaryForGpu": _UNLOADABLE,
    "hipErrorInvalidImage": _UNLOADABLE,
    "hipErrorSharedObjectInitFailed": _UNLOADABLE,
}


def _runtime() -> tuple[str, ctypes.CDLL | None]:
    for name in LIBRARIES:
        try:
            return name, ctypes.CDLL(name)
        except OSError:
            continue
    return LIBRARIES[-1], None


def _describe(status: int) -> str | None:
    if (runtime := _runtime()[1]) is None:
        return None
    runtime.hipGetErrorName.restype = ctypes.c_char_p
    text = (runtime.hipGetErrorName(status) or b"").decode()
    if text in ("", "hipErrorUnknown"):
        return None
    return f"{text} ({_ADVICE[text]})" if text in _ADVICE else text


def missing_driver() -> str | None:
    name, runtime = _runtime()
    if runtime is None:
        return (
            f"there is no HIP runtime ({name}): install ROCm 5.3 or later, and put its lib folder on the loader's path"
        )
    if status := runtime.hipInit(0):
        return f"the HIP runtime cannot start: {_describe(status) or status}"
    return None


class RocmDevice(StreamDevice):
    """An AMD GPU, and one stream of our own on it.

    A handle starts with `{int64_t reserved; hipStream_t stream; int device;}`. The device is current during a call.
    """

    name = "rocm"
    dlpack_type = _DLPACK_ROCM
    functions = Functions(
        create_stream="hipStreamCreateWithFlags",
        destroy_stream="hipStreamDestroy",
        finish_stream="hipStreamSynchronize",
        finish_all="hipDeviceSynchronize",
        allocate="hipMalloc",
        free="hipFree",
        find_allocation="hipMemGetAddressRange",
        copy_in="hipMemcpyHtoDAsync",
        copy_out="hipMemcpyDtoHAsync",
        copy="hipMemcpyDtoDAsync",
        load="hipModuleLoadData",
        unload="hipModuleUnload",
        find_kernel="hipModuleGetFunction",
        launch="hipModuleLaunchKernel",
    )

    @property
    def library(self) -> str:
        return _runtime()[0]

    def describe(self, status: int) -> str | None:
        return _describe(status)

    def write_connect(self, handle: Handle, index: str) -> None:
        handle.code.check("hipInit", i32(0))
        handle.code.store(index, handle.address(Word.DEVICE))
        self.write_create_stream(handle)

    # HIP has a current device for each thread, and no stack of them. The caller's is put back.

    def _switch(self, handle: Handle, callers: str) -> None:
        handle.code.check("hipGetDevice", callers)
        handle.code.check("hipSetDevice", handle.get(Word.DEVICE, "i32"))

    def write_enter(self, handle: Handle) -> None:
        self._switch(handle, callers := handle.code.slot())
        handle.code.on_exit("hipSetDevice", handle.code.load("i32", callers))

    def write_open(self, handle: Handle) -> None:
        self._switch(handle, handle.address(Word.CONTEXT))

    def write_close(self, handle: Handle) -> None:
        handle.code.check("hipSetDevice", handle.get(Word.CONTEXT, "i32"))
