"""The boards on which QEMU runs code for a microcontroller host. Files and the exit status pass by semihosting."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_FOLDER = Path(__file__).parent
_MIB = 1 << 20


@dataclass(frozen=True)
class Board:
    machine: str
    """QEMU's name for it."""
    megahertz: int
    memories: Mapping[str, tuple[int, int]]
    """Each one's start and size, by its name in the linker script."""
    family: str = "cortex_m"
    """Names the start-up code and the linker script in this folder."""
    emulator: str = "qemu-system-arm"
    c_library: str = "--specs=rdimon.specs"

    def missing(self) -> str | None:
        return None if shutil.which(self.emulator) else f"'{self.emulator}' was not found: install QEMU"

    @property
    def link_arguments(self) -> list[str]:
        """For the C compiler, to make a program that starts on this board."""
        symbols = (
            f"-Wl,--defsym={name}_start={start:#x},--defsym={name}_size={size:#x}"
            for name, (start, size) in self.memories.items()
        )
        files = [f"-Wl,-T,{_FOLDER / self.family}.ld", f"{_FOLDER / self.family}.c"]
        return [self.c_library, "-Wl,--gc-sections,-z,noexecstack", *symbols, *files]

    def command(self, program: str, arguments: Sequence[str] = ()) -> list[str]:
        """Runs a program. Each instruction takes one nanosecond of the board's time."""
        words = "".join(f",arg={word}" for word in ("main", *arguments))
        options = ["-nographic", "-icount", "shift=0", "-semihosting-config", f"enable=on{words}"]
        return [self.emulator, "-M", self.machine, *options, "-kernel", program]


BOARDS = {
    "cortex-m4": Board("mps2-an386", 25, {"flash": (0x400, 4 * _MIB - 0x400), "ram": (0x21000000, 16 * _MIB)}),
    "cortex-m55": Board("mps3-an547", 32, {"flash": (0x28000000, 8 * _MIB), "ram": (0x60000000, 16 * _MIB)}),
}
"""By host."""
