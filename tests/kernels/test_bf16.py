"""The host option `precision`."""

import json
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.kernel_cases import network
from support.layers import Network, assert_close

import ir
from ir import text
from ir.dialects import dsp, nn
from ir.rewrite import manager
from ir.target.host import native_machine

BF16 = {"kind": "llvm", "precision": "bf16"}
needs_bf16 = pytest.mark.skipif(not native_machine().has("avx512bf16"), reason="needs a CPU extension: AVX512-BF16")


def rounded(array):
    return array.astype(ml_dtypes.bfloat16).astype(np.float64)


def dense_layer(rows):
    n = Network()
    weights = n.random.standard_normal((38, 21), np.float32)
    n.returning(n.build(nn.MatMul, n.input(rows, 38), nn.constant(n.build, weights)))
    return n, {"out0": (rounded(n.inputs["arg0"]) @ rounded(weights)).astype(np.float32)}


def test_the_kernel_rounds_both_operands_and_sums_in_f32():
    n, wanted = dense_layer(5)
    module = n.fused(BF16 | {"cpu": "znver4"})
    manager.run(module, "builtin.module(legalize)")
    assert list(module.find_all(dsp.DotBf16))
    assert_close(ir.interpret(module, n.inputs), wanted, 1e-6)


@needs_bf16
@pytest.mark.parametrize("rows", [1, 50])
def test_so_does_the_instruction(rows):
    n, wanted = dense_layer(rows)
    assert_close(ir.compile(n.module, target=BF16).run(n.inputs), wanted, 1e-6)


@needs_bf16
@pytest.mark.parametrize("name", ["wide groups", "clipped", "winograd", "computed weights", "attention", "one axis"])
def test_networks(name):
    network(name).check(BF16, threads=2, tolerance=2e-2)


@needs_bf16
def test_the_limits_of_a_check_follow(tmp_path):
    text.save(dense_layer(50)[0].module, tmp_path / "layer.mlir")
    command = ["ir-run", tmp_path / "layer.mlir", "--random-inputs", "--check", "--per-layer"]
    done = subprocess.run([*command, "--target", json.dumps(BF16)], capture_output=True, text=True, check=True)
    assert "with the limits of bfloat16" in done.stdout


def test_other_cpus_have_plain_code_for_the_op():
    sample, x = Path(__file__).parents[1] / "formats/2/bf16.mlir", np.arange(16, dtype=np.float32)[None]
    target = "x86-64" if native_machine().is_x86 else "llvm"
    assert_close(ir.compile(sample, target).run({"x": x}), ir.interpret(ir.load(sample), {"x": x}))


def test_a_cpu_without_the_instruction_is_refused():
    with pytest.raises(ir.Error, match=r"needs a CPU with AVX512-BF16.*'haswell' has none"):
        dense_layer(1)[0].fused(BF16 | {"cpu": "haswell"})
