"""The CPU that runs whatever no back end takes: its options, and a model of its registers and caches."""

from __future__ import annotations

import json
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import Literal

from ir.core import metadata
from ir.core.module import ModuleOp
from ir.core.types import Type
from ir.support import processor
from ir.support.errors import Error, did_you_mean

NATIVE = "native"
C99 = "c99"
KIB = 1024

Precision = Literal["f32", "bf16"]


@dataclass(frozen=True)
class Cpu:
    triple: str
    cpu: str
    """LLVM's name for it."""
    features: tuple[str, ...]
    """LLVM's features, such as `+avx2`."""
    vector_bytes: int
    """0 where there are no vector registers."""
    registers: int
    """Vector registers, or else floating-point ones."""
    l1_bytes: int
    l2_bytes: int
    precision: Precision = "f32"
    """To which the user lets products round their operands."""

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features

    def lanes(self, element: Type) -> int:
        """How many fill a vector register."""
        return max(1, self.vector_bytes // element.byte_size)

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_c99(self) -> bool:
        """Any CPU at all: the model becomes C source, and is planned as for a microcontroller."""
        return self.triple == C99

    @property
    def is_microcontroller(self) -> bool:
        """Memory is scarce and has no caches to speak of, and there is no operating system."""
        return self.triple.startswith(("thumb", "riscv32", C99))

    @property
    def has_fma(self) -> bool:
        return self.has("fma") or not (self.is_x86 or self.is_microcontroller) or self.triple.endswith("eabihf")

    @property
    def is_thumb1(self) -> bool:
        """Armv6-M: most instructions reach only eight registers, and no product has 64 bits."""
        return self.triple.startswith("thumbv6m")

    @property
    def table_bytes(self) -> int:
        """The longest table in which one instruction looks up a vector of bytes; 0 where none does."""
        return 128 if self.has("avx512vbmi") else 64 if self.has("neon") else 16 if self.has("avx2") else 0

    @property
    def has_dsp(self) -> bool:
        """Arm's DSP extension."""
        return self.has("dsp")

    @property
    def has_mve(self) -> bool:
        """Arm's vector extension for Cortex-M, Helium."""
        return self.has("mve")

    @property
    def pointer_bytes(self) -> int:
        """The room that a pointer gets. In C source, that is enough for any CPU's."""
        return 4 if self.is_microcontroller and not self.is_c99 else 8

    @property
    def index_bits(self) -> int:
        """The width that every size and offset must fit in."""
        return 32 if self.is_microcontroller else 64

    @property
    def alignment(self) -> int:
        """For planned buffers and constants. Kernels are right with any, and fastest with this one."""
        return 8 if self.is_microcontroller else 64


def _x86(cpu: str, features: tuple[str, ...], l2_bytes: int) -> Cpu:
    width = 64 if "+avx512f" in features else 32 if "+avx" in features else 16
    return Cpu("x86_64-unknown-linux-gnu", cpu, features, width, 32 if width == 64 else 16, 32 * KIB, l2_bytes)


_HELIUM = ("+dsp", "+mve", "+mve.fp")
_IN_ORDER = ("+disable-latency-sched-heuristic", "+disable-misched-load-clustering")
"""Otherwise LLVM makes all of a tile's products, and spills them, before it adds any."""
_SSE4 = ("+sse4.2",)
_AVX2 = (*_SSE4, "+avx", "+avx2", "+fma", "+f16c")
_AVX512 = (*_AVX2, "+avx512f", "+avx512bw", "+avx512dq", "+avx512vl")
_X86_FAMILIES = (
    ((), 256, "x86-64"),
    (_SSE4, 256, "x86-64-v2 nehalem westmere silvermont goldmont tremont"),
    ((*_SSE4, "+avx"), 256, "sandybridge ivybridge"),
    (_AVX2, 256, "x86-64-v3 haswell broadwell skylake"),
    (_AVX2, 512, "znver1 znver2 znver3"),
    ((*_AVX2, "+avxvnni"), 1280, "alderlake raptorlake meteorlake arrowlake lunarlake sierraforest"),
    (_AVX512, 1024, "x86-64-v4 skylake-avx512"),
    ((*_AVX512, "+avx512vnni"), 512, "icelake-client rocketlake"),
    ((*_AVX512, "+avx512vnni"), 1024, "cascadelake icelake-server tigerlake"),
    ((*_AVX512, "+avx512vnni", "+avx512bf16"), 1024, "cooperlake znver4 znver5"),
    ((*_AVX512, "+avx512vnni", "+avx512bf16"), 2048, "sapphirerapids emeraldrapids graniterapids"),
)

MACHINES = {cpu: _x86(cpu, features, l2 * KIB) for features, l2, cpus in _X86_FAMILIES for cpu in cpus.split()} | {
    "aarch64": Cpu("aarch64-unknown-linux-gnu", "generic", ("+neon",), 16, 32, 32 * KIB, 512 * KIB),
    "aarch64-dotprod": Cpu("aarch64-unknown-linux-gnu", "generic", ("+neon", "+dotprod"), 16, 32, 32 * KIB, 512 * KIB),
    "cortex-m0": Cpu("thumbv6m-unknown-none-eabi", "cortex-m0", ("+strict-align",), 0, 8, 0, 0),
    "cortex-m3": Cpu("thumbv7m-unknown-none-eabi", "cortex-m3", (), 0, 8, 0, 0),
    "cortex-m4": Cpu("thumbv7em-unknown-none-eabihf", "cortex-m4", ("+dsp",), 0, 32, 0, 0),
    # Many an M7 has an FPU for single precision only.
    "cortex-m7": Cpu("thumbv7em-unknown-none-eabihf", "cortex-m7", ("+dsp", "-fp64"), 0, 32, 0, 0),
    "cortex-m33": Cpu("thumbv8m.main-unknown-none-eabihf", "cortex-m33", ("+dsp",), 0, 32, 0, 0),
    "cortex-m55": Cpu("thumbv8.1m.main-unknown-none-eabihf", "cortex-m55", _HELIUM, 16, 8, 0, 0),
    "cortex-m85": Cpu("thumbv8.1m.main-unknown-none-eabihf", "cortex-m85", _HELIUM, 16, 8, 0, 0),
    C99: Cpu(C99, C99, (), 0, 16, 0, 0),
    "riscv32": Cpu("riscv32-unknown-none-elf", "generic-rv32", ("+m", "+c", *_IN_ORDER), 0, 8, 0, 0),
}


def _cache_bytes(level: int) -> int | None:
    for folder in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*")):
        try:
            kind, found, size = ((folder / name).read_text().strip() for name in ("type", "level", "size"))
            if kind != "Instruction" and int(found) == level:
                return int(size.removesuffix("K")) * KIB
        except (OSError, ValueError):
            continue
    return None


@cache
def native_machine() -> Cpu:
    native = processor.detect()
    features = tuple(("+" if is_present else "-") + name for name, is_present in sorted(native.features.items()))
    like = _x86(native.name, features, 512 * KIB) if native.triple.startswith("x86_64") else MACHINES["aarch64"]
    caches = _cache_bytes(1) or like.l1_bytes, _cache_bytes(2) or like.l2_bytes
    return Cpu(native.triple, native.name, features, like.vector_bytes, like.registers, *caches)


@dataclass(frozen=True)
class Host:
    """The options of the `llvm` kind."""

    cpu: str = NATIVE
    """"native", an x86-64 CPU by LLVM's name, or another key of `MACHINES`, such as "aarch64" or "cortex-m4"."""
    winograd: bool = True
    """Whether 3 x 3 convolutions may use Winograd's method, which rounds differently."""
    skip_zeros: bool = True
    """Whether products may skip the zeros that a ReLU leaves, which makes their time depend on the data."""
    strassen: bool = True
    """Whether large matrix products may use Strassen's method, which rounds differently and has larger weights."""
    precision: Precision = "f32"
    """With "bf16", products with constant weights may round both operands to that type. They still sum in `f32`."""

    def __post_init__(self) -> None:
        if self.cpu != NATIVE and self.cpu not in MACHINES:
            hint = did_you_mean(self.cpu, MACHINES) or f"; the known ones are {', '.join(sorted(MACHINES))}"
            raise Error(f"unknown CPU '{self.cpu}'{hint}")
        if self.precision == "bf16" and not self.machine.has("avx512bf16"):
            cpu = "this machine's CPU" if self.cpu == NATIVE else f"'{self.cpu}'"
            raise Error(f"precision 'bf16' needs a CPU with AVX512-BF16, such as 'znver4', and {cpu} has none")

    @property
    def machine(self) -> Cpu:
        machine = native_machine() if self.cpu == NATIVE else MACHINES[self.cpu]
        return machine if self.precision == machine.precision else replace(machine, precision=self.precision)


def host_of(module: ModuleOp) -> Host:
    """The host of the module's target; this machine where it names none."""
    target = metadata.read(module, metadata.TARGET, str)
    try:
        options = json.loads(target)["host"] if target else {}
        return Host(**{field.name: options[field.name] for field in fields(Host) if field.name in options})
    except (ValueError, KeyError, TypeError):
        raise Error(f"module attribute '{metadata.TARGET}' is not a target: {target}") from None
