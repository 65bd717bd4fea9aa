"""Runs a graph as a C library, on the board that QEMU has for its host."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ir.codegen.library import build_library
from ir.core.module import ModuleOp
from ir.dialects import rt
from ir.driver.lowering import lower
from ir.driver.options import Options
from ir.runtime.boards import BOARDS
from ir.runtime.dlpack import numpy_dtype
from ir.support.errors import Error
from ir.support.lazy import Array
from ir.target.host import MACHINES, host_of
from ir.target.toolchain import Toolchain, run_tool

_GUARDS = Path(__file__).with_name("guards.c")


def check_emulator(host: str) -> None:
    if host not in BOARDS:
        raise Error(f"there is no board to run '{host}' on; --host takes {', '.join(BOARDS)}")
    _ = Toolchain(MACHINES[host]).compiler
    if reason := BOARDS[host].missing():
        raise Error(reason)


def run_on_board(module: ModuleOp, inputs: Sequence[Array], timeout: float) -> list[Array]:
    """The outputs of `module`, which is taken apart. A write outside a buffer, or any other failure, is an error."""
    host = host_of(module)
    board, tools = BOARDS[host.cpu], Toolchain(host.machine)
    interface = rt.interface_of(lower(module, Options()))
    files = build_library(module, "model")
    sizes = {
        "INPUTS": [(each.byte_size, each.alignment) for each in interface.inputs],
        "OUTPUTS": [(each.byte_size, each.alignment) for each in interface.outputs],
        "POOLS": [(each.bytes, each.alignment) for each in interface.pools],
    }
    defines = [f"-D{name}={''.join(f'{size},{unit},' for size, unit in pairs)}" for name, pairs in sizes.items()]
    (libraries,) = re.findall(r"Without CMake: cc main.c (.*)", files["CMakeLists.txt"].decode())
    command = [*tools.compiler, *tools.flags, "-O1", *board.link_arguments, "-Wl,--wrap=model_init,--wrap=model_run"]
    command += [*defines, "main.c", str(_GUARDS), *shlex.split(libraries), "-o", "main"]
    program = run_tool(command, files, f"linking for {host.cpu}", "main")["main"]
    given = {f"in{at}": array.tobytes() for at, array in enumerate(inputs)}
    made = [f"out{at}" for at in range(len(interface.outputs))]
    command = board.command("main", [*given, *made])
    written = run_tool(command, given | {"main": program}, "the run under QEMU", made[-1], timeout)
    ports = zip(made, interface.outputs, strict=True)
    return [np.frombuffer(written[name], numpy_dtype(port.dtype)).reshape(port.shape) for name, port in ports]
