"""Times `ir-opt` beside `xdsl-opt`, as whole processes: `python -m benchmarks.text`. Needs `pip install xdsl`."""

from __future__ import annotations

import argparse
import os
import random
import resource
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

_TINY = """\
func.func @double(%x: f32) -> f32 {
  %y = arith.addf %x, %x : f32
  return %y : f32
}
"""
_FLOAT_FLAGS, _INTEGER_FLAGS = "fastmath = #arith.fastmath<none>", "overflowFlags = #arith.overflow<none>"
_KINDS = {
    "f32": ("addf", "mulf", "subf"),
    "vector<8xf32>": ("addf", "mulf", "subf"),
    "tensor<1x64x56x56xf32>": ("addf", "mulf", "subf"),
    "i32": ("addi", "muli", "subi"),
    "index": ("addi", "muli", "subi"),
}


def generic_module(count: int) -> str:
    """One function of `count` generic ops of several types. One in ten is a constant that is like no other."""
    chance = random.Random(0)
    types = list(_KINDS)
    values = {type: [f"%arg{index}"] for index, type in enumerate(types)}
    lines = []
    for index in range(count):
        type = "f32" if index % 10 == 0 else chance.choice(types)
        if index % 10 == 0:
            op = f'"arith.constant"() <{{value = {index}.5 : f32}}> : ()'
        else:
            operands = ", ".join(chance.choice(values[type][-8:]) for _ in range(2))
            flags = _FLOAT_FLAGS if "f32" in type else _INTEGER_FLAGS
            op = f'"arith.{chance.choice(_KINDS[type])}"({operands}) <{{{flags}}}> : ({type}, {type})'
        lines.append(f"    %{index} = {op} -> {type}\n")
        values[type].append(f"%{index}")
    arguments = ", ".join(f"%arg{index}: {type}" for index, type in enumerate(types))
    return (
        f'"builtin.module"() ({{\n  "func.func"() <{{function_type = ({", ".join(types)}) -> f32, '
        f'sym_name = "main"}}> ({{\n  ^bb0({arguments}):\n{"".join(lines)}'
        f'    "func.return"({values["f32"][-1]}) : (f32) -> ()\n  }}) : () -> ()\n}}) : () -> ()\n'
    )


def chain(count: int) -> str:
    """Each op reads the one before it."""
    type = "tensor<4xf32>"
    ops = "".join(f"  %{at + 1} = nn.add %{at}, %0 : ({type}, {type}) -> {type}\n" for at in range(count))
    return f"func.func @main(%0: {type}) -> {type} {{\n{ops}  return %{count} : {type}\n}}\n"


def _tool(name: str) -> str:
    path = shutil.which(name, path=os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")]))
    return path or sys.exit(f"{name} is not installed; pip install xdsl")


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="runs on a large file; a tiny one gets five times as many")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine: CPU time, not wall time")
    options = parser.parse_args()
    clock = _children_cpu if options.cpu_time else time.perf_counter
    ours, theirs = _tool("ir-opt"), _tool("xdsl-opt")

    with tempfile.TemporaryDirectory() as folder:
        # Both tools get compiled bytecode, as any installed package has.
        environment = os.environ | {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        source = Path(folder, "input.mlir")

        def medians(text: str, runs: int, *commands: list[str]) -> list[float]:
            source.write_text(text)
            seconds: list[list[float]] = [[] for _ in commands]
            for _ in range(runs):
                for command, taken in zip(commands, seconds, strict=True):
                    start = clock()
                    subprocess.run([*command, source], check=True, stdout=subprocess.DEVNULL, env=environment)
                    taken.append(clock() - start)
            return [statistics.median(taken) for taken in seconds]

        medians(generic_module(20), 1, [ours], [theirs])
        medians(chain(20), 1, [ours, "--canonicalize"])
        print("| Parse, verify and print | `ir-opt` | `xdsl-opt` | Faster by |\n|---|---|---|---|")
        for label, text, runs in (
            ("A file of four lines", _TINY, 5 * options.runs),
            ("20,000 ops in the generic form", generic_module(20_000), options.runs),
        ):
            mine, peer = medians(text, runs, [ours], [theirs])
            print(f"| {label} | {mine:.2f} s | {peer:.2f} s | {peer / mine:.1f}x |")
        print("\n| Ops | Time |\n|---|---|")
        for count in (25_000, 50_000, 100_000):
            (mine,) = medians(chain(count), 1, [ours, "--canonicalize"])
            print(f"| {count:,} | {mine:.1f} s |")


if __name__ == "__main__":
    main()
