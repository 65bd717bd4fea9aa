"""A stand-in for NVIDIA's driver and cuBLAS, as strict as their documentation allows.

Device pointers fault if the host follows them. A stream does nothing until it is awaited, and then runs the real PTX
on `ptx_machine`. Every breach of the rules is kept in `faults`.
"""

import bisect
import ctypes
import itertools
import re
import subprocess
import threading
from collections import Counter, defaultdict
from functools import partial

import numpy as np
from support import ptx_machine

# A letter for each parameter: `i` has 32 bits, and `p` has 64.
SIGNATURES = {
    "cuInit": "i",
    "cuGetErrorName": "ip",
    "cuDeviceGet": "pi",
    "cuDevicePrimaryCtxRetain": "pi",
    "cuDevicePrimaryCtxRelease_v2": "i",
    "cuCtxPushCurrent_v2": "p",
    "cuCtxPopCurrent_v2": "p",
    "cuCtxSynchronize": "",
    "cuStreamCreate": "pi",
    "cuStreamDestroy_v2": "p",
    "cuStreamSynchronize": "p",
    "cuMemAlloc_v2": "pp",
    "cuMemFree_v2": "p",
    "cuMemGetAddressRange_v2": "ppp",
    "cuMemcpyHtoDAsync_v2": "pppp",
    "cuMemcpyDtoHAsync_v2": "pppp",
    "cuMemcpyDtoDAsync_v2": "pppp",
    "cuModuleLoadData": "pp",
    "cuModuleUnload": "p",
    "cuModuleGetFunction": "ppp",
    "cuLaunchKernel": "piiiiiiippp",
    "cublasCreate_v2": "p",
    "cublasDestroy_v2": "p",
    "cublasSetStream_v2": "pp",
    "cublasSgemmStridedBatched": "piiiiippippipppipi",
}

ERRORS = {
    1: b"CUDA_ERROR_INVALID_VALUE",
    2: b"CUDA_ERROR_OUT_OF_MEMORY",
    100: b"CUDA_ERROR_NO_DEVICE",
    101: b"CUDA_ERROR_INVALID_DEVICE",
    218: b"CUDA_ERROR_INVALID_PTX",
    700: b"CUDA_ERROR_ILLEGAL_ADDRESS",
    999: b"CUDA_ERROR_UNKNOWN",
}
_NAMES = {status: ctypes.create_string_buffer(name) for status, name in ERRORS.items()}

SONAME = "libcuda_stand_in.so.1"
DEVICES, ARCHITECTURE = 2, 90
FIRST_CONTEXT = 0xC0
_FIRST_ADDRESS = 1 << 60


class Library:
    """A shared library whose functions call the methods of `driver`."""

    def __init__(self, folder, soname=SONAME, signatures=SIGNATURES, further_source=""):
        self.path, self.driver = folder / soname.removesuffix(".1"), None
        source = [further_source]
        for name, letters in signatures.items():
            parameters = ", ".join(f"{'int' if kind == 'i' else 'long'} a{n}" for n, kind in enumerate(letters))
            arguments = ", ".join(f"a{n}" for n in range(len(letters)))
            source.append(f"int (*to_{name})({parameters});")
            source.append(f"int {name}({parameters}) {{ return to_{name}({arguments}); }}")
        command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{soname}", "-xc", "-", "-o", self.path]
        subprocess.run(command, input="\n".join(source), text=True, check=True)
        self._loaded, self._callbacks = ctypes.CDLL(self.path), []
        for name, letters in signatures.items():
            types = [ctypes.c_int if kind == "i" else ctypes.c_uint64 for kind in letters]
            self._callbacks.append(ctypes.CFUNCTYPE(ctypes.c_int, *types)(partial(self._call, name)))
            pointer = ctypes.c_void_p.in_dll(self._loaded, f"to_{name}")
            pointer.value = ctypes.cast(self._callbacks[-1], ctypes.c_void_p).value

    def _call(self, name, *arguments):
        return self.driver.call(name, *arguments)


def _host(address, size):
    assert address < _FIRST_ADDRESS, "a device pointer where a host one belongs"
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


def _word(address):
    return ctypes.c_uint64.from_address(address)


class Driver:
    first_calls = ("cuInit", "cuGetErrorName")

    def __init__(self, watch_races=True):
        self.watch_races = watch_races
        self.faults, self.calls = [], []
        self.failures = {}
        """The status that a call returns instead of working, by its number in `calls`, or by its name."""
        self._started = False
        self._retained = Counter()
        self._stacks = defaultdict(list)
        self._objects = {}
        """Each handle or allocation: its kind, its context, and what it holds."""
        self._starts = []
        self._next_address, self._handles = _FIRST_ADDRESS, itertools.count(0x1000, 16)

    def call(self, name, *arguments):
        self.calls.append(name)
        try:
            assert self._started or name in self.first_calls, f"{self.first_calls[0]} comes first"
            failure = self.failures.get(len(self.calls) - 1) or self.failures.get(name)
            return failure or getattr(self, name)(*arguments) or 0
        except Exception as error:
            self.faults.append(f"{name}: {error!r}")
            return 999

    def leaks(self):
        kinds = [kind for kind, _, _ in self._objects.values() if kind != "function"]
        return kinds + ["context"] * self._retained.total() + ["push"] * sum(map(len, self._stacks.values()))

    # Contexts and handles.

    def _current(self):
        stack = self._stacks[threading.get_ident()]
        assert stack and self._retained[stack[-1]], "no context is current"
        return stack[-1]

    def _add(self, kind, content, result):
        _word(result).value = handle = next(self._handles)
        self._objects[handle] = (kind, self._current(), content)

    def _get(self, kind, handle):
        assert self._objects.get(handle, (None,))[0] == kind, f"{handle:#x} is not a live {kind}"
        assert self._objects[handle][1] == self._current(), f"the {kind} belongs to another context"
        return self._objects[handle][2]

    def _remove(self, kind, handle):
        self._get(kind, handle)
        del self._objects[handle]

    def cuInit(self, flags):
        assert flags == 0
        self._started = True

    def cuGetErrorName(self, status, result):
        _word(result).value = ctypes.addressof(_NAMES[status]) if status in _NAMES else 0
        return int(status not in _NAMES)

    def cuDeviceGet(self, result, index):
        if not 0 <= index < DEVICES:
            return 101
        ctypes.c_int.from_address(result).value = index

    def cuDevicePrimaryCtxRetain(self, result, device):
        _word(result).value = FIRST_CONTEXT + device
        self._retained[FIRST_CONTEXT + device] += 1

    def cuDevicePrimaryCtxRelease_v2(self, device):
        assert self._retained[FIRST_CONTEXT + device], "the context is not retained"
        self._retained[FIRST_CONTEXT + device] -= 1

    def cuCtxPushCurrent_v2(self, context):
        assert self._retained[context], "the context is not retained"
        self._stacks[threading.get_ident()].append(context)

    def cuCtxPopCurrent_v2(self, result):
        _word(result).value = self._stacks[threading.get_ident()].pop()

    # Streams.

    def cuStreamCreate(self, result, flags):
        assert flags == 0, "the stream would not wait for inputs that are made on the default stream"
        self._add("stream", [], result)

    def cuStreamDestroy_v2(self, stream):
        self.cuStreamSynchronize(stream)
        self._remove("stream", stream)

    def cuStreamSynchronize(self, stream):
        queue = self._get("stream", stream)
        while queue:
            queue.pop(0)()

    def cuCtxSynchronize(self):
        for handle, (kind, context, _) in list(self._objects.items()):
            if (kind, context) == ("stream", self._current()):
                self.cuStreamSynchronize(handle)

    # Memory.

    def allocate(self, size, device=0):
        """Also for a test that plays another library on the device. New memory holds NaNs."""
        address = self._next_address
        self._next_address += ptx_machine.SPACING
        self._objects[address] = ("allocation", FIRST_CONTEXT + device, np.full(size, 0xFF, np.uint8))
        self._starts.append(address)
        return address

    def free(self, address):
        del self._objects[address]

    def memory(self, address, size):
        start, content = self._find(address, check_context=False)
        assert address + size <= start + len(content), "an access beyond an allocation"
        return content[address - start :][:size]

    def _find(self, address, check_context=True):
        assert self._starts and address >= self._starts[0], f"{address:#x} is not device memory"
        start = self._starts[bisect.bisect(self._starts, address) - 1]
        assert start in self._objects, "the memory has been freed"
        return start, self._get("allocation", start) if check_context else self._objects[start][2]

    def _own(self, address, size):
        self._find(address)
        return self.memory(address, size)

    def cuMemAlloc_v2(self, result, size):
        if size == 0:
            return 1
        _word(result).value = self.allocate(size, self._current() - FIRST_CONTEXT)

    def cuMemGetAddressRange_v2(self, base, size, address):
        start, content = self._find(address)
        _word(base).value, _word(size).value = start, len(content)

    def cuMemFree_v2(self, address):
        self._remove("allocation", address)

    def cuMemcpyHtoDAsync_v2(self, to, source, size, stream):
        self._get("stream", stream).append(lambda: np.copyto(self._own(to, size), _host(source, size)))

    def cuMemcpyDtoHAsync_v2(self, to, source, size, stream):
        self._get("stream", stream).append(lambda: np.copyto(_host(to, size), self._own(source, size)))

    def cuMemcpyDtoDAsync_v2(self, to, source, size, stream):
        assert abs(to - source) >= size, "the ends of a copy overlap"
        self._get("stream", stream).append(lambda: np.copyto(self._own(to, size), self._own(source, size)))

    # Kernels.

    def cuModuleLoadData(self, result, image):
        ptx = ctypes.string_at(image).decode()
        if int(re.search(r"\.target sm_(\d+)", ptx)[1]) > ARCHITECTURE:
            return 218
        self._add("module", ptx_machine.parse(ptx), result)

    def cuModuleUnload(self, module):
        self._remove("module", module)

    def cuModuleGetFunction(self, result, module, name):
        self._add("function", (module, self._get("module", module)[ctypes.string_at(name).decode()]), result)

    def cuLaunchKernel(self, function, groups, *rest):
        *grid, threads, height, depth, shared, stream, addresses, extra = rest
        module, entry = self._get("function", function)
        assert (*grid, height, depth, shared, extra) == (1, 1, 1, 1, 0, 0), "only launches in one dimension are known"
        assert groups >= 1 and 1 <= threads <= min(1024, entry.most_threads), "a launch beyond the limits"
        assert sum(entry.shared.values()) <= 48 * 1024, "too much shared memory"
        assert 8 * len(entry.parameters) <= 4096, "too many arguments"
        arguments = [_word(_word(addresses + 8 * number).value).value for number in range(len(entry.parameters))]

        def run():
            self._get("module", module)
            ptx_machine.launch(entry, groups, threads, arguments, self._find, self.watch_races)

        self._get("stream", stream).append(run)

    # cuBLAS, whose matrices are stored by columns.

    def cublasCreate_v2(self, result):
        self._add("cublas", {}, result)

    def cublasDestroy_v2(self, handle):
        self._remove("cublas", handle)

    def cublasSetStream_v2(self, handle, stream):
        self._get("cublas", handle)["stream"] = stream

    def cublasSgemmStridedBatched(self, handle, transpose_a, transpose_b, m, n, k, alpha, *rest):
        a, b, (beta, *c, batches) = rest[:3], rest[3:6], rest[6:]
        factors = [ctypes.c_float.from_address(address).value for address in (alpha, beta)]
        assert (transpose_a, transpose_b, *factors) == (0, 0, 1, 0), "only plain products are known"

        def matrix(address, leading, stride, batch, rows, columns):
            assert leading >= rows
            stored = self._own(address + 4 * stride * batch, 4 * leading * columns).view(np.float32)
            return stored.reshape(columns, leading)[:, :rows].T

        def run():
            for batch in range(batches):
                matrix(*c, batch, m, n)[:] = matrix(*a, batch, m, k) @ matrix(*b, batch, k, n)

        self._get("stream", self._get("cublas", handle)["stream"]).append(run)
