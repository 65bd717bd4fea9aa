"""A stand-in for HIP's runtime, on the one for NVIDIA's driver; and a reader of code objects.

Nothing here runs AMD's machine code. A code object is checked against its launches, and the PTX of its kernels runs.
"""

import ctypes
import re
import struct
import threading
from collections import defaultdict

from support import cuda_driver, ptx_machine

from ir.backends.cuda.device import CudaDevice
from ir.backends.rocm.device import RocmDevice

TWINS = dict(zip(RocmDevice.functions, CudaDevice.functions, strict=True)) | {"hipInit": "cuInit"}
SIGNATURES = {name: cuda_driver.SIGNATURES[twin] for name, twin in TWINS.items()}
SIGNATURES |= {"hipGetDevice": "p", "hipSetDevice": "i"}

ERROR_NAMES = """const char *hipGetErrorName(int status) {
    return status == 2 ? "hipErrorOutOfMemory" : status == 101 ? "hipErrorInvalidDevice"
        : status == 209 ? "hipErrorNoBinaryForGpu" : "hipErrorUnknown";
}"""
ARCHITECTURE = b"gfx90a"


def metadata(code):
    """For each kernel, the numbers in the code object's note. That is MessagePack, with its keys in order."""

    def numbers(key):
        for found in re.findall(re.escape(f".{key}").encode() + rb"([\0-\x7f]|\xcc.|\xcd..|\xce....)", code, re.S):
            yield int.from_bytes(found[1:] or found)

    keys = (
        "kernarg_segment_size", "max_flat_workgroup_size", "private_segment_fixed_size", "sgpr_spill_count",
        "vgpr_count", "vgpr_spill_count", "wavefront_size",
    )  # fmt: skip
    names = re.findall(rb"\.symbol(?:\xd9.|.)(\w+)\.kd", code, re.S)
    rows = zip(names, *map(numbers, keys), strict=True)
    return {name.decode(): dict(zip(keys, row, strict=True)) for name, *row in rows}


def spills(kernel):
    """The bytes that a thread keeps in memory, or in registers of another kind, since it ran out of one."""
    return max(kernel["private_segment_fixed_size"], 4 * (kernel["sgpr_spill_count"] + kernel["vgpr_spill_count"]))


class Runtime(cuda_driver.Driver):
    first_calls = ("hipInit",)

    def __init__(self, ptx_by_code):
        super().__init__()
        self._ptx_by_code, self._devices = ptx_by_code, defaultdict(int)
        for name, twin in TWINS.items():
            if not hasattr(self, name):
                setattr(self, name, getattr(self, twin))

    def _current(self):
        return cuda_driver.FIRST_CONTEXT + self._devices[threading.get_ident()]

    def leaks(self):
        return super().leaks() + ["current device" for device in self._devices.values() if device]

    def hipGetDevice(self, result):
        ctypes.c_int.from_address(result).value = self._devices[threading.get_ident()]

    def hipSetDevice(self, device):
        if not 0 <= device < cuda_driver.DEVICES:
            return 101
        self._devices[threading.get_ident()] = device

    def hipModuleLoadData(self, result, image):
        # As HIP does, it finds the end from the table of sections, which comes last.
        table, entry_bytes, entries = struct.unpack_from("<Q10xHH", ctypes.string_at(image, 64), 40)
        code = ctypes.string_at(image, table + entry_bytes * entries)
        if b"amdgcn-amd-amdhsa--" + ARCHITECTURE not in code:
            return 209
        entries, described = ptx_machine.parse(self._ptx_by_code[code]), metadata(code)
        assert entries.keys() == described.keys()
        for name, entry in entries.items():
            assert described[name]["max_flat_workgroup_size"] == entry.most_threads
            assert described[name]["kernarg_segment_size"] <= 8 * len(entry.parameters), "it has hidden arguments"
        self._add("module", entries, result)
