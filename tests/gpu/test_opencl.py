"""The same kernels as OpenCL C, on a real driver."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.gpu_cases import CASES, Graph

import ir
from ir import api
from ir.backends.opencl import device as opencl
from ir.backends.opencl.limits import device_limits, kernel_work_group_sizes
from ir.dialects import nn
from ir.runtime.tracing import tracing

pytestmark = pytest.mark.skipif(opencl.missing_driver() is not None, reason=str(opencl.missing_driver()))

ONLY_OPENCL = {"kind": "composite", "devices": ["opencl"], "fallback": False}


def check(graph, target=ONLY_OPENCL):
    model = ir.compile(graph.module(), target=target)
    graph.check(list(model.run(graph.inputs).values()))
    return model


# PoCL takes about a second for each kernel, so these are few. `python -m benchmarks.gpu_check` runs whole models.
@pytest.mark.parametrize("case", ["split_sum", "movement", "integers", "quantized"])
def test_values(case):
    check(Graph(CASES[case]))


def test_a_network_makes_one_copy_in_and_one_out():
    def build(g):
        x = g.pool(nn.MaxPool, g(nn.Relu, g.conv(g.input(1, 3, 9, 9), 6, 3)), 3, 2, 1)
        pooled = g(nn.Reduce, g.conv(x, 6, 3, groups=6), kind="mean", axes=[3])
        return g(nn.Cast, g(nn.Softmax, g.layer_norm(g(nn.Reshape, pooled, shape=[30])), axis=0), to=api.types.F16)

    copies = check(Graph(build)).report["copies"]
    assert [(copy["from"], copy["to"]) for copy in copies] == [("cpu:0", "opencl:0"), ("opencl:0", "cpu:0")]


def test_an_index_out_of_range_names_its_node():
    text = """func.func @main(%x: tensor<5xf32>, %i: tensor<2xi64>) -> tensor<2xf32> {
      %y = nn.gather %x, %i : (tensor<5xf32>, tensor<2xi64>) -> tensor<2xf32> loc("embedding")
      return %y : tensor<2xf32>
    }"""
    model, x = ir.compile(ir.parse(text), target=ONLY_OPENCL), np.arange(5, dtype=np.float32)
    with pytest.raises(ir.Error, match=r"embedding.*an index is out of range for an axis of size 5"):
        model(x, np.array([1, 1 << 40]))
    assert model(x, np.array([1, -1])).tolist() == [1, 4]


def test_a_custom_back_end_shares_the_device():
    api.load_plugin(Path(__file__).with_name("opencl_negate.py"))
    model = check(Graph(lambda g: g(nn.Neg, g(nn.Exp, g(nn.Neg, g.input(7, 9))))), "opencl_negate,opencl")
    assert [op["backend"] for op in model.report["ops"]] == ["opencl_negate", "opencl", "opencl_negate"]
    assert [copy["to"] for copy in model.report["copies"]] == ["opencl:0", "cpu:0"]


def test_what_it_declines_runs_on_the_host():
    model = check(Graph(lambda g: g(nn.Math, g(nn.Exp, g.input(7, 9)), function="sin")), "opencl")
    assert model.report["ops"][1]["declined"][0]["reason"] == "the GPU kernels have no 'sin' function"


def test_two_devices(tmp_path):
    graph = Graph(lambda g: g(nn.Neg, g(nn.Exp, g.input(7, 9))))
    graph.save(tmp_path / "model.mlir")
    target = '{"kind": "composite", "devices": [{"kind": "opencl", "exclude": ["nn.neg"]}, "opencl:1"]}'
    command = [Path(sys.executable).with_name("ir-run"), "model.mlir", "--target", target, "--random-inputs"]
    environment = {**os.environ, "POCL_DEVICES": "pthread basic"}
    done = subprocess.run(
        [*command, "--check", "--explain"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert all(device in done.stdout + done.stderr for device in ("opencl:0", "opencl:1"))


def test_errors_name_their_cause(monkeypatch):
    graph = Graph(lambda g: g(nn.Exp, g.input(7, 9)))
    with pytest.raises(ir.Error, match=r"opencl:99.*CL_DEVICE_NOT_FOUND"):
        check(graph, "opencl:99")
    monkeypatch.setattr(opencl, "LIBRARY", "libOpenCL_absent.so.1")
    with pytest.raises(ir.Error, match="install ocl-icd-libopencl1"):
        check(graph, "opencl:98")


def test_it_passes_the_back_end_check(tmp_path):
    command = [Path(sys.executable).with_name("ir-backend"), "check", "opencl", "--graphs=4"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "passed 4 graphs" in done.stdout, done.stdout + done.stderr


def test_the_limits_of_a_device_and_of_its_kernels():
    limits = device_limits(0)
    sizes = kernel_work_group_sizes(0, "__kernel void first() {}\n__kernel void second() {}")
    assert set(sizes) == {"first", "second"} and 1 <= sizes["first"] <= limits.work_group_size
    assert limits.local_bytes >= 1024
    assert device_limits(99) is None


def run_alone(tmp_path, graph, **environment):
    """PoCL reads its settings once for each process."""
    graph.save(tmp_path / "model.mlir")
    command = [Path(sys.executable).with_name("ir-run"), "model.mlir", "--target=opencl", "--random-inputs", "--check"]
    return subprocess.run(command, cwd=tmp_path, env={**os.environ, **environment}, capture_output=True, text=True)


def test_a_failed_build_shows_its_log(tmp_path):
    done = run_alone(
        tmp_path, Graph(lambda g: g(nn.Exp, g.input(3, 11))), POCL_EXTRA_BUILD_FLAGS="-D__kernel=no_such_type"
    )
    assert done.returncode == 1
    assert "no_such_type" in done.stderr.partition("CL_BUILD_PROGRAM_FAILURE: the compiler's log is:")[2]


def test_no_allocation_exceeds_the_limit(monkeypatch):
    def build(g):
        x = g.input(32, 32)
        kept = [x := g(nn.MatMul, x, g.weight(32, 32)) for _ in range(5)]
        return [g(nn.MatMul, each, g.input(32, 32)) for each in reversed(kept)]

    monkeypatch.setattr(opencl.OpenCLDevice, "allocation_limit", 4096)
    with tracing() as events:
        check(Graph(build))
    assert max(event.arguments[0] for event in events if event.name == "allocate") == 4096


def test_a_tensor_that_is_too_large_for_one_buffer(tmp_path):
    graph = Graph(lambda g: g(nn.Add, g.input(9000, 1), g.input(9000)))
    done = run_alone(tmp_path, graph, POCL_MEMORY_LIMIT="1")
    assert done.returncode == 1
    assert "a tensor needs a buffer of 324000000 bytes, and this device allows at most 268435456" in done.stderr


@pytest.mark.parametrize("path", sorted(Path(__file__).with_name("version1").glob("*.mlir")), ids=lambda p: p.stem)
def test_a_stage_of_format_version_1_runs(path):
    """The model of tests/formats, as the first release saved it for `opencl`. Never regenerate these."""
    x = np.arange(16, dtype=np.float32).reshape(1, 16) - 5
    weights = (np.arange(128, dtype=np.float32).reshape(16, 8) % 7 - 3) / 4
    np.testing.assert_array_equal(ir.compile(path)(x), np.maximum(x @ weights, 0).ravel() ** 2)
