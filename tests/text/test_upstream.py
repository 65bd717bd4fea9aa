"""IR moves between Graft and the real `mlir-opt`, in both directions."""

import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from support import random_ir, tflite_cases, tflite_models
from support.effort import effort
from support.upstream import GENERIC, mlir_opt, needs_mlir

from ir import api, text
from ir.driver.lowering import lower, module_of
from ir.driver.options import Options
from ir.rewrite.passes import DEFAULT_PIPELINE
from ir.support.location import UNKNOWN
from ir.support.plugins import temporary_plugin

pytestmark = needs_mlir

LIT = Path(__file__).parents[1] / "lit"
NPU = Path(__file__).parents[2] / "examples" / "npu" / "graft_npu" / "backend.py"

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


def through_graft(source, **options):
    return text.to_text(text.parse(source, allow_unregistered=True), text.PrintOptions(**options))


@pytest.mark.parametrize("name", ["builtin", "structure", "forms"])
def test_both_tools_read_the_same_module(name):
    source = (LIT / "text" / f"{name}.mlir").read_text("utf-8")
    for start in (source, mlir_opt(source, GENERIC, "--mlir-print-elementsattrs-with-hex-if-larger=0")):
        for generic in (False, True):
            assert mlir_opt(through_graft(start, generic=generic), GENERIC) == mlir_opt(start, GENERIC)


@pytest.mark.parametrize(
    "module", ["gpu.module @a [#nvvm.target] {}", "gpu.module @b <#gpu.select_object<1>> attributes {toy.note} {}"]
)
def test_gpu_forms_go_both_ways(module):
    source = (LIT / "dialects" / "gpu" / "ops.mlir").read_text("utf-8") + module
    assert mlir_opt(through_graft(mlir_opt(source)), GENERIC) == mlir_opt(source, GENERIC)


def test_branches_go_both_ways():
    source = (LIT / "dialects" / "cf" / "ops.mlir").read_text("utf-8")
    wanted = mlir_opt(source, GENERIC)
    for start, generic in ((mlir_opt(source), False), (wanted, False), (source, True)):
        assert mlir_opt(through_graft(start, generic=generic), GENERIC) == wanted


@pytest.mark.parametrize("lowering", LOWERINGS)
def test_unmodelled_dialects_come_back_with_their_locations(lowering):
    flags = GENERIC, "--mlir-print-debuginfo"
    source = mlir_opt(OTHER_DIALECTS, *LOWERINGS[lowering], *flags)
    assert mlir_opt(through_graft(source, generic=True, debuginfo=True), *flags) == mlir_opt(source, *flags)


@settings(
    max_examples=effort(8, 25), derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(random_ir.modules())
def test_random_modules(module):
    for op in module.walk():
        op.location = UNKNOWN
    ours = text.to_text(module, text.PrintOptions(generic=True))
    theirs = mlir_opt(ours, GENERIC, "--mlir-print-elementsattrs-with-hex-if-larger=4")
    assert through_graft(theirs, generic=True) == ours


def int8_model(folder):
    model = tflite_models.Model()
    tflite_cases.network(model)
    return model.save(folder / "model.tflite")


def on_npu(host):
    return json.dumps({"kind": "composite", "host": host, "devices": [{"kind": "npu", "weigh_costs": False}]})


STAGED = {
    "float": (False, "llvm", "rt.launch"),
    "float, in C": (False, "c", "dev.call"),
    "float, on a device": (False, on_npu({"kind": "llvm"}), "dev.copy"),
    "int8": (True, "llvm", "nn.requantize"),
    "int8, on a microcontroller and a device": (True, on_npu({"kind": "llvm", "cpu": "cortex-m4"}), "dev.copy"),
}


@pytest.mark.parametrize("case", effort([case for case in STAGED if "," in case], STAGED))
def test_every_stage_is_accepted(case, tmp_path):
    is_int8, target, telltale = STAGED[case]
    module = module_of(int8_model(tmp_path)) if is_int8 else text.parse(MODEL)
    seen = set()
    with temporary_plugin():
        api.load_plugin(NPU)
        for name in DEFAULT_PIPELINE:
            lower(module, Options(target=target), until=name)
            names = [op.name for op in module.walk()]
            seen.update(names)
            custom, generic = (text.to_text(module, text.PrintOptions(generic=generic)) for generic in (False, True))
            assert through_graft(custom, generic=True) == generic, name
            assert [op.name for op in text.parse(mlir_opt(generic, GENERIC)).walk()] == names, name
    assert telltale in seen


@pytest.mark.parametrize("local_scope", [[], ["--mlir-print-local-scope"]], ids=["aliases", "in place"])
def test_many_dialects_come_back(local_scope):
    flags = "--split-input-file", "--mlir-print-debuginfo", "--mlir-print-elementsattrs-with-hex-if-larger=0"
    generic = mlir_opt((Path(__file__).parent / "other_dialects.mlir").read_text(), GENERIC, *flags, *local_scope)
    chunks = generic.split("// -----")
    assert len(chunks) == 10
    for form in (False, True):
        ours = "// -----\n".join(through_graft(chunk, generic=form, debuginfo=True) for chunk in chunks)
        assert mlir_opt(ours, *flags) == mlir_opt(generic, *flags)
