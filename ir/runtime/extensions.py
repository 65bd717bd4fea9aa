"""Which of the extensions that a shared library may use this CPU has, by LLVM's names but without loading LLVM.

An x86 CPU is asked itself: `/proc/cpuinfo` leaves out newer extensions, and under an emulator it describes another CPU.
"""

from __future__ import annotations

import ctypes
import mmap
from collections.abc import Callable
from functools import cache

import numpy as np

from ir.runtime.shared_objects import memory_file
from ir.support import processor
from ir.support.errors import Error
from ir.support.pages import address_of

_CPUID = bytes.fromhex(
    "53 4989d0"  # push rbx; mov r8, rdx
    "89f8 89f1 0fa2"  # mov eax, edi; mov ecx, esi; cpuid
    "418900 41895804 41894808 4189500c"  # mov [r8], eax; and so on for ebx, ecx and edx
    "5b c3"  # pop rbx; ret
)
_XGETBV = bytes.fromhex("31c9 0f01d0 c3")  # xor ecx, ecx; xgetbv; ret

_EAX, _EBX, _ECX, _EDX = range(4)
_EXTENDED, _AVX10_LEAF, _HAS_XGETBV = 0x8000_0000, 0x24, 27
_XMM, _YMM, _ZMM = 0, 0x06, 0xE6
"""The bits by which the system says that it saves the registers of each width."""


def _avx512(**bits: int) -> dict[str, int]:
    return {f"avx512{name}": bit for name, bit in bits.items()}


_X86_BITS = {
    # Leaf, subleaf, register, and the width that the instructions need.
    (1, 0, _ECX, _XMM): {"sse4.1": 19, "sse4.2": 20},
    (1, 0, _ECX, _YMM): {"fma": 12, "avx": 28, "f16c": 29},
    (7, 0, _EBX, _XMM): {"bmi": 3, "bmi2": 8},
    (7, 0, _ECX, _XMM): {"gfni": 8},
    (7, 0, _EBX, _YMM): {"avx2": 5},
    (7, 0, _EBX, _ZMM): _avx512(f=16, dq=17, ifma=21, cd=28, bw=30, vl=31),
    (7, 0, _ECX, _ZMM): _avx512(vbmi=1, vbmi2=6, vnni=11, bitalg=12, vpopcntdq=14),
    (7, 0, _EDX, _ZMM): _avx512(vp2intersect=8, fp16=23),
    (7, 1, _EAX, _YMM): {"avxvnni": 4, "avxifma": 23},
    (7, 1, _EAX, _ZMM): _avx512(bf16=5),
    (7, 1, _EDX, _YMM): {"avxvnniint8": 4, "avxneconvert": 5, "avxvnniint16": 10},
    (7, 1, _EDX, _ZMM): {"avx10.1": 19},
    (_EXTENDED + 1, 0, _ECX, _YMM): {"fma4": 16},
}

Cpuid = Callable[[int, int], list[int]]


@cache
def present() -> frozenset[str]:
    if processor.architecture() == "aarch64":
        return frozenset(name for name, is_present in processor.arm_features().items() if is_present)
    try:
        # From a file, like the library itself: a system may forbid memory that is both written and run.
        with memory_file(_CPUID + _XGETBV) as file:
            code = np.frombuffer(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ | mmap.PROT_EXEC), np.uint8)
    except OSError as failure:
        raise Error(f"this process may not load machine code: {failure.strerror}") from None

    def cpuid(leaf: int, subleaf: int) -> list[int]:
        registers = (ctypes.c_uint32 * 4)()
        ctypes.CFUNCTYPE(None)(address_of(code))(ctypes.c_uint32(leaf), ctypes.c_uint32(subleaf), registers)
        return list(registers)

    return x86_extensions(cpuid, ctypes.CFUNCTYPE(ctypes.c_uint32)(address_of(code) + len(_CPUID)))


def x86_extensions(cpuid: Cpuid, xgetbv: Callable[[], int]) -> frozenset[str]:
    """From the answers of those two instructions."""

    @cache
    def ask(leaf: int, subleaf: int) -> list[int]:
        """Past the last leaf, a CPU repeats another's answer."""
        is_known = leaf <= cpuid(leaf & _EXTENDED, 0)[_EAX] and (not subleaf or subleaf <= ask(leaf, 0)[_EAX])
        return cpuid(leaf, subleaf) if is_known else [0] * 4

    saved = xgetbv() if ask(1, 0)[_ECX] >> _HAS_XGETBV & 1 else 0
    found = {
        name
        for (leaf, subleaf, register, width), bits in _X86_BITS.items()
        for name, bit in bits.items()
        if saved & width == width and ask(leaf, subleaf)[register] >> bit & 1
    }
    if "avx10.1" in found:
        found |= {f"avx10.{version + 1}" for version in range(ask(_AVX10_LEAF, 0)[_EBX] & 0xFF)}
    return frozenset(found)
