"""What a device allows, asked while compiling. Without the device, nothing is known."""

from __future__ import annotations

import ctypes
from contextlib import ExitStack
from ctypes import byref, c_char_p, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any, NamedTuple

from ir.backends.opencl import device as opencl
from ir.backends.opencl.device import MOST_LISTED, Info

_FUNCTION_NAME, _KERNEL_WORK_GROUP_SIZE = 0x1190, 0x11B0


class Limits(NamedTuple):
    work_group_size: int
    local_bytes: int


def _find(index: int) -> tuple[ctypes.CDLL, c_void_p] | None:
    """The loader and the device, which is counted as `create` counts it."""
    if opencl.missing_driver():
        return None
    loader, devices = ctypes.CDLL(opencl.LIBRARY), list[c_void_p]()
    platforms = _listed(loader.clGetPlatformIDs)
    for kinds in opencl.KINDS_IN_ORDER:
        for platform in platforms:
            devices += _listed(loader.clGetDeviceIDs, platform, c_uint64(kinds))
    return (loader, devices[index]) if index < len(devices) else None


def _listed(function: Any, *arguments: object, most: int = MOST_LISTED) -> list[c_void_p]:
    items, count = (c_void_p * most)(), c_uint()
    return [] if function(*arguments, most, items, byref(count)) else list(map(c_void_p, items[: count.value]))


def _query(function: Any, *arguments: object) -> Any:
    """The words of an answer."""
    answer = (c_uint64 * 64)()
    function(*arguments, c_size_t(ctypes.sizeof(answer)), answer, None)
    return answer


def device_limits(index: int) -> Limits | None:
    if (found := _find(index)) is None:
        return None
    loader, device = found
    questions = Info.MAX_WORK_GROUP_SIZE, Info.MAX_WORK_ITEM_SIZES, Info.LOCAL_MEM_SIZE
    group, along_x, local_bytes = (_query(loader.clGetDeviceInfo, device, question)[0] for question in questions)
    return Limits(min(group, along_x), local_bytes)


def kernel_work_group_sizes(index: int, source: str) -> dict[str, int] | None:
    """The most threads that each kernel can have, given its registers. None also where the source doesn't build.

    It is built with the options that loading uses, so that the driver's cache serves the second build.
    """
    if (found := _find(index)) is None:
        return None
    loader, device = found
    loader.clCreateContext.restype = loader.clCreateProgramWithSource.restype = c_void_p
    is_able = _query(loader.clGetDeviceInfo, device, Info.SINGLE_FP_CONFIG)[0] & opencl.ROUNDS_CORRECTLY
    with ExitStack() as held:
        context = c_void_p(loader.clCreateContext(None, 1, byref(device), None, None, None))
        held.callback(loader.clReleaseContext, context)
        program = c_void_p(loader.clCreateProgramWithSource(context, 1, byref(c_char_p(source.encode())), None, None))
        held.callback(loader.clReleaseProgram, program)
        options = opencl.ROUNDING_OPTION.encode() if is_able else None
        if loader.clBuildProgram(program, 1, byref(device), options, None, None):
            return None
        sizes = {}
        for kernel in _listed(loader.clCreateKernelsInProgram, program, most=source.count("__kernel")):
            held.callback(loader.clReleaseKernel, kernel)
            name = ctypes.string_at(_query(loader.clGetKernelInfo, kernel, _FUNCTION_NAME)).decode()
            sizes[name] = _query(loader.clGetKernelWorkGroupInfo, kernel, device, _KERNEL_WORK_GROUP_SIZE)[0]
        return sizes
