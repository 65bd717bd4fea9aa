"""`ir-run`: compile a model, or interpret it, and run it."""

from __future__ import annotations

import argparse
import ctypes
import os
from collections.abc import Sequence

from ir.support.errors import Error

from .. import cli
from ..model_flags import add_compile_flags


def _parser() -> cli.ArgumentParser:
    parser = cli.ArgumentParser("ir-run", "Compile a model and run it. Without -o, the outputs are printed.")
    add = parser.add_argument
    add("model", metavar="MODEL", help=".onnx, .tflite, .pt2, .mlir at any stage (- for stdin), or .so from ir-compile")
    add("--input", action="append", default=[], metavar="NAME=FILE.npy", help="one input, or NAME=[1,2]; may repeat")
    add("--inputs", action="append", default=[], metavar="FILE.npz", help="inputs by name; may repeat")
    add("--random-inputs", action="store_true", help="make up the inputs that are not given")
    add("--seed", type=int, default=0, metavar="N", help="the seed of --random-inputs; by default 0")
    add("-o", dest="output", metavar="OUT.npz", help="write the outputs by name; a single one may go to OUT.npy")
    add_compile_flags(parser, "one for each core")
    add("--shared-libs", action="append", default=[], metavar="LIB.so,...", help="libraries with external functions")
    add("--interpret", action="store_true", help="run the interpreter instead of compiling")
    add("--check", action="store_true", help="compare the outputs with the interpreter's")
    add("--per-layer", action="store_true", help="with --check: each node's own error, and the error so far")
    add("--tolerance", type=float, metavar="X", help="the error to allow, as a share of an output's largest value")
    add("--bench", action="store_true", help="time the run, and show the median and the spread")
    add("--profile", action="store_true", help="show the time and the GFLOP/s of each kernel")
    add("--measure", action="store_true", help="time placements on the target's back ends, and keep the fastest")
    add("--save-target", metavar="FILE.json", help="with --measure: write that placement, for --target")
    add("--runs", type=int, metavar="N", help="how many runs --bench and --profile time; by default a second's worth")
    return parser


def _check_flags(flags: argparse.Namespace) -> None:
    if flags.interpret and flags.profile:
        raise cli.UsageError("--profile times compiled kernels, so it cannot go with --interpret")
    if flags.interpret and flags.check:
        raise cli.UsageError("--check compares compiled code with the interpreter, so it cannot go with --interpret")
    if flags.measure and (flags.interpret or not flags.target):
        raise cli.UsageError("--measure times compiled code on the back ends of a --target, and not with --interpret")
    if flags.save_target and not flags.measure:
        raise cli.UsageError("--save-target goes with --measure")
    if flags.per_layer and not flags.check:
        raise cli.UsageError("--per-layer goes with --check")
    for flag, least in (("runs", 1), ("seed", 0), ("tolerance", 0)):
        if (value := getattr(flags, flag)) is not None and not value >= least:
            raise cli.UsageError(f"--{flag} must be at least {least}")
    # Found now, not after a long compilation.
    for path in filter(None, (flags.output, flags.report, flags.save_target)):
        folder = os.path.dirname(path) or "."
        if os.path.isdir(path):
            raise Error(f"cannot write '{path}': it is a folder")
        if not os.path.isdir(folder) and os.path.normpath(folder) != os.path.normpath(flags.save_stages or "."):
            raise Error(f"cannot write '{path}': there is no folder '{folder}'")


def _load_libraries(lists: Sequence[str]) -> None:
    for name in (name for names in lists for name in names.split(",")):
        try:
            ctypes.CDLL(os.path.abspath(name) if os.path.exists(name) else name, ctypes.RTLD_GLOBAL)
        except OSError as failure:
            raise Error(f"cannot load '{name}': {failure}") from None


def _run(arguments: Sequence[str] | None) -> None:
    flags = _parser().parse(arguments)
    _check_flags(flags)
    _load_libraries(flags.shared_libs)
    # After the flags, so that --help and a mistyped flag need no NumPy.
    from .job import Job

    Job(flags).run()


def main(arguments: Sequence[str] | None = None) -> int:
    return cli.run("ir-run", lambda: _run(arguments))
