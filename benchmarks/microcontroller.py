"""Memory, stack, flash and instructions of the MLPerf Tiny int8 models on emulated microcontrollers.

Run as `python -m benchmarks.microcontroller`, with IR_TEST_DATA naming the folder that holds `mlperf-tiny` and
`cmsis-nn`. The peer is Arm's CMSIS-NN, as `examples/cmsis_nn.py` calls it.
With `--every-core` it counts each host's instructions, and those of the host `c99` beside `plain_loops.h`.
Every result is checked against the interpreter.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

import ir
from benchmarks.models import public_data
from benchmarks.plain_loops import PlainC
from benchmarks.tiny import INT8_MODELS, model_path
from ir.core.metadata import signature_of
from ir.core.module import ModuleOp
from ir.dialects import nn
from ir.importers.tflite import import_model
from ir.runtime.boards import BOARDS
from ir.support.lazy import Array
from tests.support.c_programs import Library, missing_tool

CPUS = ("cortex-m4", "cortex-m55")
C99_CPUS = ("cortex-m0", "cortex-m4", "riscv32")
ARENA = """import sys
from tflite_micro.python.tflite_micro import runtime
runtime.Interpreter.from_file(sys.argv[1], arena_size=1 << 20).print_allocations()
"""
PLUGIN = Path(__file__).parents[1] / "examples" / "cmsis_nn.py"


def arena_bytes(name: str) -> int:
    """TFLite Micro's whole arena, in its build for this machine. It prints that from C, so it gets a process."""
    done = subprocess.run([sys.executable, "-c", ARENA, model_path(name)], capture_output=True, text=True, check=True)
    return int(re.findall(r"Arena allocation total (\d+)", done.stdout + done.stderr)[0])


def ram_bytes(library: Library) -> int:
    return sum(size for role in ("POOL", "INPUT", "OUTPUT") for size in library.sizes(role))


@cache
def trial(name: str) -> tuple[ModuleOp, Array, Array]:
    """The model, an input and the interpreter's output."""
    module = import_model(model_path(name))
    (port,) = signature_of(module).inputs
    x = np.random.default_rng(0).integers(-128, 128, port.type.shape, np.int8)
    (wanted,) = ir.interpret(module, {port.name: x}).values()
    return module, x, wanted


def instructions(name: str, cpu: str, code: str) -> int:
    """On `cpu`, of the `code` of a host or else of "plain" loops."""
    module, x, wanted = trial(name)
    with tempfile.TemporaryDirectory() as folder:
        if code == "plain":
            found, count = PlainC(module, x).measure(Path(folder), cpu)
        else:
            outcome = Library(model_path(name), folder, cpu, host=code).run(x)
            (found,), count = outcome.outputs, outcome.instructions
    np.testing.assert_array_equal(found, wanted)
    return count


def print_every_core(models: Sequence[str], cpus: Sequence[str]) -> None:
    print(f"| Core | Code | {' | '.join(models)} |\n|---|---|" + "--:|" * len(models))
    for cpu in cpus:
        print(f"| {cpu} | Its own | {' | '.join(f'{instructions(name, cpu, cpu):,}' for name in models)} |", flush=True)
        if cpu in C99_CPUS:
            pairs = ((instructions(name, cpu, "c99"), instructions(name, cpu, "plain")) for name in models)
            cells = (f"{ours:,} ({ours / plain:.2f})" for ours, plain in pairs)
            print(f"| {cpu} | `c99` | {' | '.join(cells)} |", flush=True)


def measure(name: str, cpu: str, folder: Path) -> str:
    module, x, wanted = trial(name)
    products = sum(op.work() for op in module.walk() if isinstance(op, nn.Conv | nn.MatMul)) // 2
    peer = {"kind": "composite", "host": cpu, "devices": [{"kind": "cmsis_nn", "path": str(public_data("cmsis-nn"))}]}
    library = Library(model_path(name), folder / "graft", cpu)
    theirs = Library(model_path(name), folder / "peer", cpu, "--plugin", PLUGIN, "--target", json.dumps(peer))
    outcomes = library.run(x), theirs.run(x)
    for outcome in outcomes:
        np.testing.assert_array_equal(outcome.outputs[0], wanted)
    counts = (ram_bytes(library), ram_bytes(theirs), arena_bytes(name), outcomes[0].stack_bytes)
    counts += (sum(library.section_bytes[:2]), outcomes[0].instructions)
    ratios = (f"{outcome.instructions / products:.2f}" for outcome in outcomes)
    return " | ".join(["", name, cpu, *(f"{count:,}" for count in counts), *ratios, ""]).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=INT8_MODELS)
    parser.add_argument("--every-core", nargs="*", choices=BOARDS, metavar="CORE", help="or only these")
    options = parser.parse_args()
    models, cpus = options.models, CPUS if options.every_core is None else options.every_core or list(BOARDS)
    for reason in filter(None, map(missing_tool, cpus)):
        raise SystemExit(f"this benchmark {reason}")
    if options.every_core is not None:
        print_every_core(models, cpus)
        return
    memory = "RAM | With CMSIS-NN | TFLite Micro's arena | Stack | Flash"
    print(f"| Model | Core | {memory} | Instructions | Per MAC | CMSIS-NN, per MAC |")
    print("|---|---|" + "--:|" * 8)
    for name in models:
        for cpu in CPUS:
            with tempfile.TemporaryDirectory() as folder:
                print(measure(name, cpu, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
