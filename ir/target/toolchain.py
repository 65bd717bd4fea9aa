"""The C compiler and binary tools for a CPU."""

from __future__ import annotations

import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from ir.support.errors import Error, UnsupportedError
from ir.support.processor import SUPPORTED_HOSTS
from ir.target.host import Cpu, native_machine

_X86_FEATURES = ("sse4.2", "avx", "avx2", "fma", "f16c", "avx512f", "avx512bw", "avx512dq", "avx512vl")
_CROSS = {
    "x86_64": ("x86_64-linux-gnu-", "gcc-x86-64-linux-gnu"),
    "aarch64": ("aarch64-linux-gnu-", "gcc-aarch64-linux-gnu and libc6-dev-arm64-cross"),
    "thumb": ("arm-none-eabi-", "gcc-arm-none-eabi and libnewlib-arm-none-eabi"),
    "riscv32": ("riscv64-unknown-elf-", "gcc-riscv64-unknown-elf and picolibc-riscv64-unknown-elf"),
}
_FLAGS = {
    "cortex-m0": "-mcpu=cortex-m0 -mthumb -mfloat-abi=soft",
    "cortex-m3": "-mcpu=cortex-m3 -mthumb -mfloat-abi=soft",
    "cortex-m7": "-mcpu=cortex-m7 -mthumb -mfloat-abi=hard -mfpu=fpv5-sp-d16",
    # GCC knows the M85 by name only from version 13. It has all the M55's instructions.
    "cortex-m85": "-mcpu=cortex-m55 -mthumb -mfloat-abi=hard",
    "generic-rv32": "-march=rv32imc -mabi=ilp32",
}
_SHOWN_LINES = 30


class Toolchain:
    """`CC` names the compiler for this machine, and `CROSS_COMPILE` is the prefix of the tools for any other."""

    def __init__(self, machine: Cpu) -> None:
        self.machine = machine
        family = next((family for family in _CROSS if machine.triple.startswith(family)), None)
        if family is None:
            raise UnsupportedError(f"Graft has no C tools for {machine.triple}: it runs on {SUPPORTED_HOSTS}")
        self.is_cross = (family, "linux") != (platform.machine(), sys.platform)
        prefix, packages = _CROSS[family]
        self.prefix = os.environ.get("CROSS_COMPILE", prefix) if self.is_cross else ""
        self._advice = (
            f"install {packages} (Debian's names), or set CROSS_COMPILE to the prefix of your tools"
            if self.is_cross
            else "install a C compiler and binutils (on Debian, build-essential), or set CC"
        )

    def tool(self, *names: str) -> str:
        """The path of the first of `names`, such as "ar", that is installed."""
        for name in names:
            if found := shutil.which(self.prefix + name):
                return found
        raise Error(f"'{self.prefix}{names[0]}' was not found: {self._advice}")

    @cached_property
    def compiler(self) -> list[str]:
        chosen = [] if self.is_cross else shlex.split(os.environ.get("CC", ""))
        if chosen:
            return [self.tool(chosen[0]), *chosen[1:]]
        return [self.tool("gcc", "clang") if self.is_cross else self.tool("cc", "gcc", "clang")]

    @property
    def flags(self) -> list[str]:
        """Those that choose the CPU and its calling convention."""
        machine = self.machine
        if machine.is_microcontroller:
            flags = _FLAGS.get(machine.cpu, f"-mcpu={machine.cpu} -mthumb -mfloat-abi=hard").split()
            # Debian's compiler for RISC-V finds a C library only if it is told which.
            return flags + ["--specs=picolibc.specs"] * (self.prefix == _CROSS["riscv32"][0])
        # Features rather than the CPU's name, which an older compiler may not know.
        return ["-fPIC", *(f"-m{feature}" for feature in _X86_FEATURES if machine.is_x86 and machine.has(feature))]


def missing_compiler() -> str | None:
    """For `Backend.missing`: what to install, if this machine has no C compiler."""
    try:
        _ = Toolchain(native_machine()).compiler
    except Error as failure:
        return str(failure)
    return None


def run_tool(
    command: Sequence[str], inputs: Mapping[str, bytes], doing: str, output: str, timeout: float | None = None
) -> dict[str, bytes]:
    """Run a compiler or a linker in a new folder of `inputs`, and give that folder's files by name.

    A failure, or a missing `output`, shows the start of what it printed.
    """
    try:
        with tempfile.TemporaryDirectory(prefix="graft-") as folder:
            for name, content in inputs.items():
                Path(folder, name).write_bytes(content)
            finished = subprocess.run(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=timeout,
            )
            made = {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}
    except subprocess.TimeoutExpired:
        raise Error(f"{doing} did not finish in {timeout} s") from None
    except OSError as failure:
        raise Error(f"cannot run '{command[0]}': {failure.strerror}") from None
    if finished.returncode or output not in made:
        lines = (finished.stdout + finished.stderr).strip().splitlines()
        shown = "\n".join(lines[:_SHOWN_LINES] + (["..."] if len(lines) > _SHOWN_LINES else []))
        raise Error(f"{doing} failed:\n{shown or f'{command[0]} exited with status {finished.returncode}'}")
    return made
