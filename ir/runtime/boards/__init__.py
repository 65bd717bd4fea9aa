"""The boards on which QEMU runs code for a microcontroller host. Files and the exit status pass by semihosting."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_FOLDER = Path(__file__).parent
_MIB = 1 << 20
_VECTORS = 1024


@dataclass(frozen=True)
class Board:
    machine: str
    """QEMU's name for it."""
    megahertz: int
    """Of the counter that a program can read."""
    memories: Mapping[str, tuple[int, int]]
    """Each one's start and size, by its name in the linker script."""
    options: Sequence[str] = ()
    """For QEMU."""
    family: str = "cortex_m"
    """Names the linker script in this folder, and any start-up code."""
    emulator: str = "qemu-system-arm"
    c_library: Sequence[str] = ("--specs=rdimon.specs",)

    def missing(self) -> str | None:
        return None if shutil.which(self.emulator) else f"'{self.emulator}' was not found: install QEMU"

    @property
    def link_arguments(self) -> list[str]:
        """For the C compiler, to make a program that starts on this board."""
        symbols = (
            f"-Wl,--defsym={name}_start={start:#x},--defsym={name}_size={size:#x}"
            for name, (start, size) in self.memories.items()
        )
        files = [f"-T{_FOLDER / self.family}.ld", *map(str, _FOLDER.glob(f"{self.family}.c"))]
        return [*self.c_library, "-Wl,--gc-sections,-z,noexecstack", *symbols, *files]

    def command(self, program: str, arguments: Sequence[str] = ()) -> list[str]:
        """Runs a program. Each instruction takes one nanosecond of the board's time."""
        # Newlib takes the first word for the program's name, and Picolibc makes one up.
        words = "".join(f",arg={word}" for word in (*["main"] * (self.family == "cortex_m"), *arguments))
        options = ["-nographic", "-icount", "shift=0", "-semihosting-config", f"enable=on{words or ',arg='}"]
        return [self.emulator, "-M", self.machine, *self.options, *options, "-kernel", program]


def _cortex_m(machine: str, megahertz: int, ram: int, boot: int = 0, options: tuple[str, ...] = ()) -> Board:
    """With flash straight after the vector table."""
    flash = (boot + _VECTORS, 4 * _MIB - _VECTORS)
    return Board(machine, megahertz, {"boot": (boot, _VECTORS), "flash": flash, "ram": (ram, 16 * _MIB)}, options)


_AN547 = Board(
    "mps3-an547", 32, {"boot": (0, _VECTORS), "flash": (0x28000000, 8 * _MIB), "ram": (0x60000000, 16 * _MIB)}
)
_ROOMY_MICROBIT = ("-global", f"nrf51-soc.flash-size={4 * _MIB}", "-global", f"nrf51-soc.sram-size={16 * _MIB}")

BOARDS = {
    "cortex-m0": _cortex_m("microbit", 16, 0x20000000, options=_ROOMY_MICROBIT),
    "cortex-m3": _cortex_m("mps2-an385", 25, 0x21000000),
    "cortex-m4": _cortex_m("mps2-an386", 25, 0x21000000),
    "cortex-m7": _cortex_m("mps2-an500", 25, 0x60000000),
    "cortex-m33": _cortex_m("mps2-an505", 20, 0x80000000, boot=0x10000000),
    "cortex-m55": _AN547,
    "cortex-m85": _AN547,  # QEMU has no M85, and Graft uses no instruction that an M55 lacks.
    "riscv32": Board(
        "virt",
        1000,
        {"flash": (0x80000000, 8 * _MIB), "ram": (0x80800000, 16 * _MIB)},
        ("-bios", "none", "-cpu", "rv32,f=off,d=off"),
        family="riscv",
        emulator="qemu-system-riscv32",
        c_library=("--oslib=semihost", "--crt0=semihost"),
    ),
}
"""By host."""
