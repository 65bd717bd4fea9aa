"""The calls into OpenCL 1.2."""

from __future__ import annotations

import ctypes
from enum import IntEnum

from ir import api
from ir.backends.gpu.device import NULL, SUCCESS, Handle, LaunchingDevice, Word, i32, i64
from ir.backends.opencl.statuses import DEVICE_NOT_FOUND, INVALID_BUFFER_SIZE, OUT_OF_HOST_MEMORY, STATUSES

LIBRARY = "libOpenCL.so.1"

_CPU, _GPU, _ACCELERATOR = 2, 4, 8
KINDS_IN_ORDER = (_GPU, _CPU | _ACCELERATOR)
_READ_WRITE = 1
_BUILD_LOG = 0x1183
ROUNDS_CORRECTLY, ROUNDING_OPTION = 1 << 7, "-cl-fp32-correctly-rounded-divide-sqrt"
MOST_LISTED = 64
"""Platforms, or devices of one kind on a platform."""

_TOO_LARGE = "if it was compiled for a larger device, lower the options 'work_group_size' and 'local_memory'"

_NOT_BLOCKING = i32(0)
_NO_EVENTS = (i32(0), NULL, NULL)


class Info(IntEnum):
    """What `clGetDeviceInfo` can be asked."""

    MAX_WORK_GROUP_SIZE = 0x1004
    MAX_WORK_ITEM_SIZES = 0x1005
    MAX_MEM_ALLOC_SIZE = 0x1010
    SINGLE_FP_CONFIG = 0x101B
    LOCAL_MEM_SIZE = 0x1023


def missing_driver() -> str | None:
    try:
        loader = ctypes.CDLL(LIBRARY)
    except OSError:
        return f"there is no OpenCL loader ({LIBRARY}): install ocl-icd-libopencl1, and your device's OpenCL driver"
    count = ctypes.c_uint()
    if loader.clGetPlatformIDs(0, None, ctypes.byref(count)) or not count.value:
        return "there is no OpenCL driver: install your device's, or pocl-opencl-icd to run on the CPU"
    return None


def _create(code: api.HostFunction, name: str, *arguments: str) -> str:
    """Call a function that returns an object, and its status through a last argument."""
    made = code.call(name, *arguments, status := code.slot(), result="ptr")
    code.check_status(code.load("i32", status))
    return made


def _listed(code: api.HostFunction, count: str) -> str:
    found = code.convert("zext", code.load("i32", count), "i64")
    return code.select(code.compare("ult", found, i64(MOST_LISTED)), found, i64(MOST_LISTED))


def _device_info(handle: Handle, question: Info) -> str:
    handle.code.check(
        "clGetDeviceInfo", handle.get(Word.DEVICE), i32(question), i64(8), answer := handle.code.slot(), NULL
    )
    return handle.code.load("i64", answer)


def _build_options(handle: Handle) -> str:
    """By default a quotient may be 2.5 units in the last place out, which changes how a quantized value rounds."""
    code = handle.code
    is_able = code.binary("and", _device_info(handle, Info.SINGLE_FP_CONFIG), i64(ROUNDS_CORRECTLY))
    return code.select(code.compare("ne", is_able, i64(0)), code.module.string(ROUNDING_OPTION), NULL)


def _build(handle: Handle, program: str) -> None:
    code, options = handle.code, _build_options(handle)
    status = code.call("clBuildProgram", program, i32(1), handle.address(Word.DEVICE), options, NULL, NULL)
    with code.when(code.compare("ne", status, SUCCESS)):
        # The driver gives the log only to a buffer that takes all of it.
        question = program, handle.get(Word.DEVICE), i32(_BUILD_LOG)
        code.call("clGetProgramBuildInfo", *question, i64(0), NULL, size := code.holding(i64(0)))
        log = code.call("calloc", size := code.binary("add", code.load("i64", size), i64(1)), i64(1), result="ptr")
        code.fail_if(code.compare("eq", log, NULL), status)
        code.call("clGetProgramBuildInfo", *question, size, log, NULL)
        handle.explain("the compiler's log is:\n%s", log)
        code.call("free", log, result="void")
    code.check_status(status)


class OpenCLDevice(LaunchingDevice):
    """One device, with a context and an in-order queue of its own. GPUs are numbered first, over all platforms.

    A handle starts with `{cl_context context; cl_command_queue queue; cl_device_id device;}`.
    """

    name = "opencl"
    out_of_host_memory = OUT_OF_HOST_MEMORY
    allocation_limit = 128 << 20
    """The least that OpenCL 1.2 allows. The actual device is not asked, since the code may run on another."""

    @property
    def library(self) -> str:
        return LIBRARY

    def describe(self, status: int) -> str | None:
        name = STATUSES.get(status)
        return f"{name} ({_TOO_LARGE})" if name in ("CL_INVALID_WORK_GROUP_SIZE", "CL_OUT_OF_RESOURCES") else name

    def _write_find(self, handle: Handle, index: str) -> None:
        code = handle.code
        platforms, devices, count, to_skip = code.slot(MOST_LISTED), code.slot(MOST_LISTED), code.slot(), code.slot()
        code.check("clGetPlatformIDs", i32(MOST_LISTED), platforms, count)
        platform_count = _listed(code, count)
        code.store(index, to_skip)
        for kinds in KINDS_IN_ORDER:
            with code.repeat(platform_count) as number:
                platform = code.load("ptr", code.word(platforms, number))
                status = code.call("clGetDeviceIDs", platform, i64(kinds), i32(MOST_LISTED), devices, count)
                with code.when(code.compare("eq", status, SUCCESS)), code.repeat(_listed(code, count)) as place:
                    remaining = code.load("i32", to_skip)
                    with code.when(code.compare("eq", remaining, i32(0))):
                        code.store(code.load("ptr", code.word(devices, place)), handle.address(Word.DEVICE))
                    code.store(code.binary("sub", remaining, i32(1)), to_skip)
        code.fail_if(code.compare("eq", handle.get(Word.DEVICE), NULL), i32(DEVICE_NOT_FOUND))

    def write_connect(self, handle: Handle, index: str) -> None:
        code = handle.code
        self._write_find(handle, index)
        context = _create(code, "clCreateContext", NULL, i32(1), handle.address(Word.DEVICE), NULL, NULL)
        code.on_failure("clReleaseContext", context)
        queue = _create(code, "clCreateCommandQueue", context, handle.get(Word.DEVICE), i64(0))
        code.on_failure("clReleaseCommandQueue", queue)
        code.store(context, handle.address(Word.CONTEXT))
        code.store(queue, handle.address(Word.QUEUE))

    def write_disconnect(self, handle: Handle) -> None:
        handle.code.on_exit("clReleaseContext", handle.get(Word.CONTEXT))
        handle.code.on_exit("clReleaseCommandQueue", handle.get(Word.QUEUE))

    def write_close(self, handle: Handle) -> None:
        # Until it is flushed, a queue may hold its work back.
        handle.code.check("clFlush", handle.get(Word.QUEUE))

    def write_allocate(self, handle: Handle, size: str, buffer: str) -> None:
        code, context = handle.code, handle.get(Word.CONTEXT)
        made = code.call("clCreateBuffer", context, i64(_READ_WRITE), size, NULL, status := code.slot(), result="ptr")
        with code.when(code.compare("eq", status := code.load("i32", status), i32(INVALID_BUFFER_SIZE))):
            most = _device_info(handle, Info.MAX_MEM_ALLOC_SIZE)
            handle.explain("a tensor needs a buffer of %llu bytes, and this device allows at most %llu", size, most)
        code.check_status(status)
        code.store(made, buffer)

    def write_free(self, handle: Handle, buffer: str) -> None:
        handle.code.check("clReleaseMemObject", buffer)

    def write_copy_in(self, handle: Handle, to: str, offset: str, source: str, size: str) -> None:
        queue = handle.get(Word.QUEUE)
        handle.code.check("clEnqueueWriteBuffer", queue, to, _NOT_BLOCKING, offset, size, source, *_NO_EVENTS)

    def write_copy_out(self, handle: Handle, to: str, source: str, offset: str, size: str) -> None:
        queue = handle.get(Word.QUEUE)
        handle.code.check("clEnqueueReadBuffer", queue, source, _NOT_BLOCKING, offset, size, to, *_NO_EVENTS)

    def write_copy(self, handle: Handle, to: str, offset: str, source: str, source_offset: str, size: str) -> None:
        queue = handle.get(Word.QUEUE)
        handle.code.check("clEnqueueCopyBuffer", queue, source, to, source_offset, offset, size, *_NO_EVENTS)

    def write_finish(self, handle: Handle) -> None:
        handle.code.check("clFinish", handle.get(Word.QUEUE))

    def write_load(self, handle: Handle, source: str, names: str, count: str, state: str) -> None:
        code, context = handle.code, handle.get(Word.CONTEXT)
        program = _create(code, "clCreateProgramWithSource", context, i32(1), code.holding(source), NULL)
        code.store(program, state)
        _build(handle, program)
        with code.repeat(count) as number:
            kernel = _create(code, "clCreateKernel", program, code.load("ptr", code.word(names, number)))
            code.store(kernel, code.word(code.word(state, 1), number))

    def write_unload(self, handle: Handle, state: str, count: str) -> None:
        code = handle.code
        with code.repeat(count) as number:
            kernel = code.load("ptr", code.word(code.word(state, 1), number))
            with code.when(code.compare("ne", kernel, NULL)):
                code.check("clReleaseKernel", kernel)
        with code.when(code.compare("ne", program := code.load("ptr", state), NULL)):
            code.check("clReleaseProgram", program)

    def write_launch(
        self, handle: Handle, kernel: str, groups: str, threads: str, buffers: str, count: str, sizes: str
    ) -> None:
        code = handle.code
        words = code.binary("mul", count, i64(2))
        with code.repeat(code.binary("add", words, sizes)) as number:
            position = code.convert("trunc", number, "i32")
            width = code.select(code.compare("ult", number, words), i64(8), i64(4))
            code.check("clSetKernelArg", kernel, position, width, code.word(buffers, number))
        extents = code.holding(code.binary("mul", groups, threads)), code.holding(threads)
        code.check("clEnqueueNDRangeKernel", handle.get(Word.QUEUE), kernel, i32(1), NULL, *extents, *_NO_EVENTS)
