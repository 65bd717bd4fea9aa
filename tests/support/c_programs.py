"""Builds C programs around the libraries of `ir-compile`, and runs them here or under QEMU."""

import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes  # noqa: F401  (gives NumPy the name bfloat16)
import numpy as np

from ir.runtime.boards import BOARDS, Board
from ir.target.host import MACHINES
from ir.target.toolchain import Toolchain

HERE = Path(__file__).parent
STRICT = ("-Wall", "-Wextra", "-Werror", "-pedantic")


@dataclass(frozen=True)
class Platform:
    compiler: str
    flags: tuple = ()
    emulator: str | None = None
    board: Board | None = None


def _emulated(cpu, board):
    tools = Toolchain(MACHINES[cpu])
    return Platform(f"{tools.prefix}gcc", (*tools.flags, *board.link_arguments), board.emulator, board)


def _checked(compiler, *flags):
    """For the host `c99`. These builds differ in the compiler, the width of a pointer and the sign of a `char`."""
    checks = ("-std=c99", *STRICT, "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")
    return Platform(compiler, (*checks, *flags))


SOURCE_PLATFORMS = {
    "c99": _checked("gcc", "-O0"),
    "c99-clang": _checked("clang", "-O0", "-funsigned-char"),
    "c99-32": _checked("clang", "-O0", "-m32", "-msse2"),
    "c99-x87": Platform("gcc", ("-std=c99", *STRICT, "-m32")),
}
PLATFORMS = {
    "native": Platform("cc"),
    **dict.fromkeys(("aarch64", "aarch64-dotprod"), Platform("aarch64-linux-gnu-gcc", ("-static",), "qemu-aarch64")),
    **{cpu: _emulated(cpu, board) for cpu, board in BOARDS.items()},
    **SOURCE_PLATFORMS,
}


def host_for(cpu):
    return "c99" if cpu in SOURCE_PLATFORMS else cpu


def missing_tool(cpu):
    """A reason to skip what needs `cpu`, or None."""
    platform = PLATFORMS[cpu]
    absent = [tool for tool in (platform.compiler, platform.emulator) if tool and not shutil.which(tool)]
    return f"needs {' and '.join(absent)}" if absent else None


def run_command(command, folder=None, with_errors=False):
    done = subprocess.run(
        list(map(str, command)), cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, f"{command[0]} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr * with_errors


@dataclass(frozen=True)
class Outcome:
    """The last two are measured on a microcontroller only. Instructions are exact to one tick: about 40."""

    printed: str
    outputs: tuple = ()
    instructions: int | None = None
    stack_bytes: int | None = None


class Program:
    """C sources, libraries and flags, built for `cpu`. `measured` is a function of up to four pointers that is
    called from another file than its own."""

    def __init__(self, path, arguments, cpu="native", measured=None):
        self.path, self.platform = Path(path), PLATFORMS[cpu]
        if measured and self.platform.board:
            arguments = [HERE / "measure.c", f"-DMEASURED={measured}", f"-Wl,--wrap={measured}", *arguments]
        run_command([self.platform.compiler, "-O2", *self.platform.flags, *arguments, "-lm", "-o", self.path])

    def run(self, *arguments):
        """Run in the program's own folder."""
        platform = self.platform
        if platform.board:
            command = platform.board.command(self.path.resolve(), arguments)
        else:
            command = [*filter(None, [platform.emulator]), self.path.resolve(), *arguments]
        # QEMU sends the console of RISC-V's C library to its own standard error.
        printed = run_command(command, self.path.parent, with_errors=bool(platform.board))
        found = re.search(r"measured: ticks (-?\d+) stack (\d+)", printed)
        if not found:
            return Outcome(printed)
        ticks, stack = map(int, found.groups())
        return Outcome(printed, (), ticks * 1000 // platform.board.megahertz if ticks >= 0 else None, stack)


class Library:
    """A model put through `ir-compile` into `folder`, and run by the `main.c` that comes with it."""

    def __init__(self, model, folder, cpu="native", *flags, name="model", devices=(), host=None):
        """With the `host` "c99", the source is built for `cpu`."""
        from ir.tools.compile import main

        self.folder, self.name, self.cpu = Path(folder), name, cpu
        target = ",".join([*devices, host or host_for(cpu)])
        arguments = [model, "--name", name, "-o", folder, *([] if "--target" in flags else ["--target", target])]
        assert main([*map(str, [*arguments, *flags])]) == 0
        self.header = (self.folder / f"{name}.h").read_text()
        self.archive = self.folder / f"lib{name}.a"
        command = re.search(r"Without CMake: cc main.c (.*)", (self.folder / "CMakeLists.txt").read_text())
        words = (
            self.folder / word if word.endswith((".c", self.archive.name)) else word for word in shlex.split(command[1])
        )
        self.link_arguments = [f"-I{self.folder}", *words]
        self._program = None

    def sizes(self, role):
        """The bytes of each "INPUT", "OUTPUT" or "POOL"."""
        return [int(size) for size in re.findall(rf"#define {self.name.upper()}_{role}_\w+_BYTES (\d+)", self.header)]

    @property
    def section_bytes(self):
        """The archive's (code and constants, initialised data, zeroed data). The first two go in flash."""
        totals = run_command([re.sub(r"g?cc$", "size", PLATFORMS[self.cpu].compiler), "-t", self.archive])
        return tuple(map(int, totals.splitlines()[-1].split()[:3]))

    def run(self, *inputs):
        if self._program is None:
            sources = [self.folder / "main.c", *self.link_arguments]
            self._program = Program(self.folder / "main", sources, self.cpu, f"{self.name}_run")
        declared = re.findall(rf'": (\w+)\[([\d, ]*)\].*\n#define {self.name.upper()}_OUTPUT_', self.header)
        files = [f"i{at}" for at in range(len(inputs))] + [f"o{at}" for at in range(len(declared))]
        for file, array in zip(files, inputs, strict=False):
            (self.folder / file).write_bytes(np.asarray(array).tobytes())
        outcome = self._program.run(*files)
        outputs = tuple(
            np.fromfile(self.folder / file, dtype).reshape([int(size) for size in re.findall(r"\d+", shape)])
            for file, (dtype, shape) in zip(files[len(inputs) :], declared, strict=True)
        )
        return Outcome(outcome.printed, outputs, outcome.instructions, outcome.stack_bytes)
