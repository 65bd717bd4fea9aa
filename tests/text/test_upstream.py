"""IR moves between Graft and the real `mlir-opt`, in both directions."""

import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from support import random_ir

from ir import text
from ir.rewrite import manager
from ir.rewrite.passes import DEFAULT_PIPELINE
from ir.support.location import UNKNOWN

pytestmark = pytest.mark.skipif(not shutil.which("mlir-opt-22"), reason="needs mlir-opt-22 (Debian's mlir-22-tools)")

LIT = Path(__file__).parents[1] / "lit"
GENERIC = "--mlir-print-op-generic"

OTHER_DIALECTS = """
#set = affine_set<(i)[n] : (i - 10 >= 0, n - i == 0)>
func.func private @print(memref<*xf32>) attributes {llvm.emit_c_interface}
func.func @f(%a: memref<8x8xf32>, %m: memref<100x?xf32>, %n: index) {
  linalg.matmul ins(%a, %a : memref<8x8xf32>, memref<8x8xf32>) outs(%a : memref<8x8xf32>)
  affine.for %i = 0 to 100 {
    affine.if #set(%i)[%n] {
      %v = affine.load %m[%i, %i floordiv 2 + 1] : memref<100x?xf32>
      affine.store %v, %m[%i, %n] : memref<100x?xf32>
    }
  }
  %u = memref.cast %m : memref<100x?xf32> to memref<*xf32>
  call @print(%u) : (memref<*xf32>) -> ()
  return
}
"""
TO_BRANCHES = ["--convert-linalg-to-loops", "--lower-affine", "--convert-scf-to-cf"]
LOWERINGS = {
    "as written": [],
    "gpu": ["--convert-linalg-to-parallel-loops", "--gpu-map-parallel-loops", "--convert-parallel-loops-to-gpu",
            "--gpu-kernel-outlining"],
    "branches": TO_BRANCHES,
    "llvm with debug info": [*TO_BRANCHES, "--convert-to-llvm", "--ensure-debug-info-scope-on-llvm-func"],
}  # fmt: skip

MODEL = """
!image = tensor<1x8x6x6xf32>
!rows = tensor<8x36xf32>
func.func @main(%x: !image, %w: tensor<8x8x3x3xf32>) -> !rows {
  %c = nn.conv %x, %w {pads = [1, 1, 1, 1], strides = [1, 1], dilations = [1, 1]}
    : (!image, tensor<8x8x3x3xf32>) -> !image loc("conv")
  %r = nn.relu %c : (!image) -> !image loc("relu")
  %f = nn.reshape %r {shape = [8, 36]} : (!image) -> !rows
  %k = nn.constant {value = dense<[RAMP]> : tensor<36x36xf32>} : () -> tensor<36x36xf32>
  %m = nn.matmul %f, %k : (!rows, tensor<36x36xf32>) -> !rows loc("matmul")
  %y = nn.softmax %m {axis = 1} : (!rows) -> !rows loc("softmax")
  return %y : !rows
}
""".replace("RAMP", ", ".join(str([row + column / 64 for column in range(36)]) for row in range(36)))


def mlir_opt(source, *flags):
    command = ["mlir-opt-22", "--allow-unregistered-dialect", *flags]
    run = subprocess.run(command, input=source, capture_output=True, encoding="utf-8")
    assert run.returncode == 0, run.stderr[:3000]
    return run.stdout


def through_graft(source, **options):
    return text.to_text(text.parse(source, allow_unregistered=True), text.PrintOptions(**options))


@pytest.mark.parametrize("name", ["builtin", "structure", "forms"])
def test_both_tools_read_the_same_module(name):
    source = (LIT / "text" / f"{name}.mlir").read_text("utf-8")
    for start in (source, mlir_opt(source, GENERIC, "--mlir-print-elementsattrs-with-hex-if-larger=0")):
        for generic in (False, True):
            assert mlir_opt(through_graft(start, generic=generic), GENERIC) == mlir_opt(start, GENERIC)


@pytest.mark.parametrize("lowering", LOWERINGS)
def test_unmodelled_dialects_come_back_with_their_locations(lowering):
    flags = GENERIC, "--mlir-print-debuginfo"
    source = mlir_opt(OTHER_DIALECTS, *LOWERINGS[lowering], *flags)
    assert mlir_opt(through_graft(source, generic=True, debuginfo=True), *flags) == mlir_opt(source, *flags)


@settings(max_examples=25, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(random_ir.modules())
def test_random_modules(module):
    for op in module.walk():
        op.location = UNKNOWN
    ours = text.to_text(module, text.PrintOptions(generic=True))
    theirs = mlir_opt(ours, GENERIC, "--mlir-print-elementsattrs-with-hex-if-larger=4")
    assert through_graft(theirs, generic=True) == ours


@pytest.mark.parametrize("target", ["llvm", "c"])
def test_every_stage_is_accepted(target):
    module = text.parse(MODEL)
    for name in DEFAULT_PIPELINE:
        manager.run(module, f"partition{{target={target}}}" if name == "partition" else name)
        for generic in (True, False):
            printed = text.to_text(module, text.PrintOptions(generic=generic))
            assert through_graft(printed, generic=generic) == printed, name
        back = mlir_opt(text.to_text(module, text.PrintOptions(generic=True)), GENERIC)
        assert [op.name for op in text.parse(back).walk()] == [op.name for op in module.walk()], name
