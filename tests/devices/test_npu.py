"""The back end of examples/npu."""

import json
import shutil
import sys

import numpy as np
import pytest
from support.c_programs import Library, missing_tool
from support.effort import effort
from support.kernel_cases import convolution, products, residual
from support.layers import Network
from support.offloading import EXAMPLES, NPU_PLUGIN, install, left_to_host, network_of, run_network, run_program
from support.tflite_cases import CASES, combined_case
from support.tflite_models import micro, mlperf_model

import ir
from ir.dialects import nn


def _clamped_sum(n):
    product = n.linear(n.input(2, 3, 131, 19), 37)
    return n.build(nn.Clamp, n.build(nn.Add, n.input(3, 131, 1), product), low=-0.5, high=1e300)


TAKEN = {
    "rows and lanes in several tiles": convolution((2, 5, 23, 19), 70, size=3, pad=1),
    "a row in several tiles": convolution((1, 2, 3, 300), 3, size=(1, 5), stride=(1, 2), pad=(0, 3, 2, 1)),
    "a sum in several parts": convolution((1, 150, 9, 9), 8, size=3, stride=2, bias=False),
    "the largest window": convolution((1, 3, 12, 270), 4, size=11, stride=2, pad=5),
    "a tile wholly in the padding": convolution((1, 2, 2, 130), 2, pad=(2, 0, 1, 200)),
    "residual": residual((1, 12, 10, 10)),
    "long matmul": lambda n: n.linear(n.input(3, 1000), 33),
    "batched matmul with a broadcast addend": _clamped_sum,
}


@pytest.mark.parametrize("name", TAKEN)
def test_float_tiling(npu, name):
    with np.errstate(over="ignore"):
        assert left_to_host(run_network(network_of(TAKEN[name]), npu).report) == []


def test_nan_and_infinity_pass_through(npu):
    n = Network()
    x = n.input(values=np.array([[np.nan, 1], [np.inf, 1], [-np.inf, 1], [2, 3]], np.float32))
    assert left_to_host(run_network(n.returning(n.relu(n.linear(x, 5))), npu).report) == []


LIMITS = {
    "dilation 2 is not supported": convolution((1, 2, 8, 8), 2, size=3, dilation=2),
    "a convolution in 2 groups is not supported": convolution((1, 4, 8, 8), 4, groups=2),
    "stride 3 is over the limit of 2": convolution((1, 2, 8, 8), 2, stride=3),
    "a window of 12 is over the limit of 11": convolution((1, 2, 12, 12), 2, size=12),
    "only 2-D convolutions are supported, and this one is 1-D": convolution((1, 2, 8), 2),
    "the weights must be constant": products((3, 4), (4, 5)),
    "the weights must be one matrix, not a batch": lambda n: n.build(nn.MatMul, n.input(2, 3, 4), n.weights(2, 4, 5)),
    "it cannot broadcast a product to a larger shape": (
        lambda n: n.build(nn.Add, n.build(nn.MatMul, n.input(1, 4), n.weights(4, 5)), n.input(3, 5))
    ),
}


def test_limits_give_reasons(npu):
    report = run_network(network_of(*LIMITS.values()), npu).report
    assert {reason for _, reason in left_to_host(report)} == set(LIMITS)


def test_other_types_are_declined(npu):
    report = run_network(network_of(convolution((1, 2, 4, 4), 2), dtype=np.float64), npu).report
    assert "this is f64 by f64" in left_to_host(report)[0][1]


def test_only_a_large_region_repays_its_copies(npu):
    network = network_of(lambda n: n.linear(n.input(1, 8), 8), convolution((1, 32, 16, 16), 32, size=3))
    left = left_to_host(run_network(network, "npu").report)
    assert [kind for kind, _ in left] == ["nn.matmul", "nn.add"]
    assert "does not repay its copies" in left[0][1]


def test_two_instances_share_independent_regions(npu):
    report = run_network(network_of(*[convolution((1, 32, 16, 16), 32, size=3)] * 2), "npu:0,npu:1").report
    assert sorted(op["device"] for op in report["ops"]) == ["npu:0", "npu:0", "npu:1", "npu:1"]


def test_an_instance_that_does_not_exist(npu):
    with pytest.raises(ir.Error, match="there is no npu:16; the last one is npu:15"):
        ir.compile(EXAMPLES / "layer.mlir", "npu:16")


@pytest.mark.parametrize("cpu", ["jit", *effort([], ["native"]), "cortex-m4"])
def test_int8_is_bit_exact_with_tflite_micro(npu, tmp_path, cpu):
    names = ["conv_first_layer", "conv_one_channel", "conv_odd", "conv_valid", "conv_amplifying", "dense_odd"]
    if cpu == "jit":
        names = [name[:-5] for name in CASES if name.startswith(("conv_", "dense", "network")) and "int8" in name]
    model = combined_case([f"{name}-int8" for name in names])
    path, inputs = model.save(tmp_path / "model.tflite"), model.sample_inputs()
    if cpu == "jit":
        compiled = ir.compile(path, npu, threads=1)
        found, report = compiled.run(inputs).values(), compiled.report
    else:
        if reason := missing_tool(cpu):
            pytest.skip(reason)
        flags = ("--target", json.dumps(npu | {"host": {"kind": "llvm", "cpu": cpu}}), "--report", tmp_path / "r.json")
        found = Library(path, tmp_path, cpu, *flags).run(*inputs.values()).outputs
        report = json.loads((tmp_path / "r.json").read_text())
    assert sum(op["op"] == "nn.requantize" and op["backend"] == "npu" for op in report["ops"]) >= len(names)
    for actual, expected in zip(found, micro(path, len(names))(*inputs.values()), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("name", ["ic_int8", "kws_int8"])
def test_mlperf_tiny_is_bit_exact(npu, name):
    path, random = mlperf_model(name), np.random.default_rng(0)
    model, oracle = ir.compile(path, npu, threads=1), micro(path)
    assert any(op["backend"] == "npu" for op in model.report["ops"])
    for _ in range(5):
        x = random.integers(-128, 128, model.interface.inputs[0].shape, np.int8)
        np.testing.assert_array_equal(model(x), oracle(x)[0], strict=True)


def test_ir_backend_check_passes(tmp_path):
    status, printed = run_program("ir-backend", "check", "npu", "--plugin", NPU_PLUGIN, "--graphs", 12, folder=tmp_path)
    assert (status, "NOT TESTED" in printed) == (0, False), printed


def test_the_package_installs_and_is_found_by_its_entry_point(tmp_path):
    source, site = shutil.copytree(EXAMPLES / "npu", tmp_path / "source"), tmp_path / "site"
    install(source, site)
    shutil.rmtree(source)
    command = ("ir-run", EXAMPLES / "letters.mlir", "--target", "npu", "--random-inputs", "--check", "--explain")
    status, printed = run_program(*command, folder=tmp_path, PYTHONPATH=str(site))
    assert (status, "2 on npu:0" in printed) == (0, True), printed
    status, printed = run_program(sys.executable, EXAMPLES / "demo.py", PYTHONPATH=str(site))
    assert status == 0, printed
