"""From LLVM IR to machine code. Kernels are explicit vector code, so no optimisation pass runs."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from ir.support.errors import Error
from ir.support.forking import LLVM_LOCK, in_parallel
from ir.support.lazy import LazyModule
from ir.target.host import Cpu

# A loaded library asks its back ends about their devices, and they import this file.
binding, ffi = LazyModule("llvmlite.binding"), LazyModule("llvmlite.binding.ffi")

UNOPTIMISED = "\n; Generate this module without optimisation.\n"
"""A line that a text may hold."""

_GPUS = ("nvptx", "amdgcn")
_IMPLIED = (
    "gfni avxvnni avxifma avxneconvert avxvnniint8 avxvnniint16 "
    "avx512vbmi avx512vbmi2 avx512bitalg avx512vpopcntdq avx512ifma avx512fp16"
)
"""What LLVM would use on some x86 CPUs that it knows by name. AMD's SSE4a gains nothing, so it is never used."""


@cache
def _target(triple: str) -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding.Target.from_triple(triple)


@contextmanager
def _tuned_for(machine: Cpu) -> Iterator[None]:
    """Turn off what makes LLVM spill the accumulators of a tile that fills the registers.

    With a model of latencies it hoists loads until every register is taken, which an x86 core has no need of. It
    also lifts an epilogue's constants above the tile's loop. The switches belong to the whole process.
    """

    def switch(latencies: bool, hoisting: bool) -> None:
        binding.set_option("", f"-schedmodel={str(latencies).lower()}")
        binding.set_option("", f"-disable-post-ra={str(not latencies).lower()}")
        binding.set_option("", f"-disable-machine-licm={str(not hoisting).lower()}")

    with LLVM_LOCK:
        _target(machine.triple)
        switch(latencies=not machine.is_x86, hoisting=machine.is_microcontroller or machine.triple.startswith(_GPUS))
        try:
            yield
        finally:
            switch(latencies=True, hoisting=True)


def _features(machine: Cpu) -> tuple[str, ...]:
    """Code may use only the extensions that its loader checks for, and a CPU's name implies more to LLVM."""
    if not machine.is_x86:
        return machine.features
    return (*machine.features, *(f"-{name}" for name in _IMPLIED.split() if not machine.has(name)), "-sse4a")


def _generate(text: str, machine: Cpu, as_object: bool) -> bytes:
    """Has a context and a code generator of its own, so that it shares nothing with other calls, past or present."""
    generator = _target(machine.triple).create_target_machine(
        cpu=machine.cpu,
        features=",".join(_features(machine)),
        opt=0 if UNOPTIMISED in text else 2,
        reloc="static" if machine.is_microcontroller else "pic",
        codemodel="small",
    )
    with generator, binding.create_context() as context:
        try:
            with binding.parse_assembly(f'target datalayout = "{generator.target_data}"\n{text}', context) as module:
                # Code generation aborts the process on IR that is not valid.
                module.verify()
                return _emit(generator, module, as_object)
        except RuntimeError as failure:
            raise Error(f"LLVM refuses the generated code: {str(failure).strip()[:1000]}") from None


def _emit(generator: Any, module: Any, as_object: bool) -> bytes:
    """`TargetMachine.emit_object`, without the lock that llvmlite takes around every call."""
    with ffi.OutputString() as message:
        buffer = ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn(generator, module, int(as_object), message)
        if not buffer:
            raise RuntimeError(str(message))
    try:
        return ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)


def object_codes(texts: Sequence[str], machine: Cpu) -> tuple[bytes, ...]:
    """A relocatable object for each text, made on all cores. They are position-independent, but for bare metal."""
    with _tuned_for(machine):
        return tuple(in_parallel(lambda text: _generate(text, machine, as_object=True), texts))


def object_code(text: str, machine: Cpu) -> bytes:
    return object_codes([text], machine)[0]


def assembly(text: str, machine: Cpu) -> str:
    with _tuned_for(machine):
        return _generate(text, machine, as_object=False).decode()
