"""Runs MLIR's own tools."""

import shutil
import subprocess
from pathlib import Path

import pytest

import ir
from ir import text

needs_mlir = pytest.mark.skipif(
    not (shutil.which("mlir-opt-22") and shutil.which("mlir-runner-22")),
    reason="needs mlir-opt-22 and mlir-runner-22 (Debian's mlir-22-tools)",
)

GENERIC = "--mlir-print-op-generic"

_TO_LLVM = (
    "scf-forall-to-for,func.func(lower-vector-multi-reduction),convert-math-to-funcs,arith-expand,"
    "convert-vector-to-scf,expand-strided-metadata,lower-affine,convert-scf-to-cf,convert-vector-to-llvm,"
    "convert-to-llvm,reconcile-unrealized-casts"
)


def _output(command, source):
    run = subprocess.run(command, input=source, capture_output=True, encoding="utf-8")
    assert run.returncode == 0, run.stderr[:3000]
    return run.stdout


def mlir_opt(source, *flags):
    return _output(["mlir-opt-22", "--allow-unregistered-dialect", *flags], source)


def as_branches(module):
    """With `cf` in place of `scf`."""
    result = mlir_opt(text.to_text(module, text.PrintOptions(generic=True)), "--convert-scf-to-cf", GENERIC)
    assert '"cf.cond_br"' in result and '"scf.' not in result
    return ir.parse(result)


def mlir_runner(source):
    """What the program's `main` prints."""
    libraries = Path(shutil.which("mlir-runner-22")).resolve().parents[1] / "lib"
    printing = min(libraries.glob("libmlir_c_runner_utils.so*"))
    lowered = mlir_opt(source, f"--pass-pipeline=builtin.module({_TO_LLVM})")
    return _output(["mlir-runner-22", "-e", "main", "--entry-point-result=void", f"--shared-libs={printing}"], lowered)
