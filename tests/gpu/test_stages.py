"""Kernels as text: in the interpreter, which watches bounds and races, in `mlir-opt`, and on a driver."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.effort import crossed
from support.gpu_cases import CASES, Graph
from support.upstream import mlir_opt, needs_mlir

import ir
from ir import text
from ir.backends import opencl
from ir.backends.opencl.device import missing_driver
from ir.backends.opencl.limits import Limits
from ir.dialects import gpu, nn
from ir.kernels.gpu import tiling
from ir.rewrite import manager
from ir.target.gpu import Gpu
from ir.target.parsing import parse_target
from ir.target.target import set_target

needs_opencl = pytest.mark.skipif(missing_driver() is not None, reason=str(missing_driver()))


def built(graph, kind="cuda", **options):
    module = graph.module()
    set_target(module, parse_target({"kind": "composite", "devices": [{"kind": kind, **options}], "fallback": False}))
    manager.run(module, "partition,place-devices,build-kernels", verify_each=True)
    return module


def interpret(module, graph):
    return list(ir.interpret(module, graph.inputs).values())


def small_network(g):
    words = g(nn.Gather, g.weight(7, 20), g.given(np.array([1, -2, 5])))
    return g(nn.Softmax, g(nn.Relu, g.linear(words, 40)), axis=1)


@pytest.mark.parametrize("name", CASES)
def test_kernels_run_from_their_text(name):
    graph = Graph(CASES[name])
    graph.check(interpret(ir.parse(text.to_text(built(graph))), graph))


@pytest.mark.parametrize("until", ["fuse", "legalize", "bufferize", "plan-memory"])
def test_each_pass_leaves_a_module_that_runs(until):
    graph = Graph(small_network)
    module = graph.module()
    Gpu().record(module)
    manager.run(module, until, strict=False)
    graph.check(interpret(ir.parse(text.to_text(module)), graph))
    assert bool(module.find_all(gpu.Func)) == (until != "fuse")


@needs_mlir
@pytest.mark.parametrize("name", ["encoder", "depthwise", "long_reductions", "integers", "half_precision"])
def test_mlir_opt_verifies_them(name):
    graph = Graph(CASES[name])
    generic = text.to_text(built(graph), text.PrintOptions(generic=True))
    assert mlir_opt(generic).count("gpu.launch_func") == generic.count("gpu.launch_func") > 0


def test_a_failed_check_names_its_node():
    source = """func.func @main(%x: tensor<5xf32>, %i: tensor<2xi64>) -> (tensor<2xf32>, tensor<2xf32>) {
      %c = nn.neg %i : (tensor<2xi64>) -> tensor<2xi64>
      %a = nn.gather %x, %c : (tensor<5xf32>, tensor<2xi64>) -> tensor<2xf32> loc("first")
      %b = nn.gather %x, %i : (tensor<5xf32>, tensor<2xi64>) -> tensor<2xf32> loc("second")
      return %a, %b : tensor<2xf32>, tensor<2xf32>
    }"""
    module = text.parse(source)
    manager.run(module, "partition{target=cuda},place-devices,build-kernels")
    with pytest.raises(ir.Error, match=r"second.*out of range"):
        ir.interpret(ir.parse(text.to_text(module)), {"arg0": np.zeros(5, "f4"), "arg1": np.array([0, 5])})


@needs_opencl
def test_an_edited_kernel_is_what_runs():
    graph = Graph(lambda g: g(nn.Add, g.input(40), g.input(40)))
    edited = ir.parse(text.to_text(built(graph, "opencl")).replace("arith.addf", "arith.subf"))
    a, b = graph.arrays
    np.testing.assert_array_equal(interpret(edited, graph)[0], a - b)
    np.testing.assert_array_equal(ir.compile(edited)(a, b), a - b)


@pytest.mark.parametrize(
    ("before", "after", "complaint"),
    [("constant 64 : index", "constant 32 : index", "was not made"), ("constant 1 :", "constant 2 :", "along x only")],
)
def test_a_launch_that_cannot_be_compiled(before, after, complaint):
    stage = text.to_text(built(Graph(lambda g: g(nn.Neg, g.input(40)))))
    with pytest.raises(ir.Error, match=complaint):
        manager.run(text.parse(stage.replace(before, after)), "compile-regions")


# Long sums.

TENTH = float(np.float32(0.1))


def tenths(g, *shape):
    return g.given(np.full(shape, 0.1, np.float32))


def ones(g, *shape):
    return g.given(np.ones(shape, np.float32))


def convolution(g):
    geometry = {"strides": [1, 1], "dilations": [1, 1], "pads": [0] * 4}
    return g(nn.Conv, tenths(g, 1, 455, 4, 4), ones(g, 2, 455, 3, 3), **geometry)


@pytest.mark.parametrize("multiprocessors", [1, 128])
@pytest.mark.parametrize(
    ("build", "terms"),
    [
        (lambda g: g(nn.MatMul, tenths(g, 3, 20_000), ones(g, 20_000, 2)), 20_000),
        (convolution, 4095),
        (lambda g: g(nn.Reduce, tenths(g, 150_528, 2), kind="add", axes=[0]), 150_528),
    ],
    ids=["matmul", "convolution", "reduction"],
)
def test_the_error_of_a_sum_does_not_grow_with_its_length(build, terms, multiprocessors):
    graph = Graph(build)
    (total,) = interpret(built(graph, multiprocessors=multiprocessors), graph)
    np.testing.assert_allclose(total, terms * TENTH, rtol=1e-5)


@needs_opencl
def test_a_long_product_without_a_split_keeps_its_precision_and_its_infinities(monkeypatch):
    monkeypatch.setattr(tiling, "choose", lambda *_: (tiling.TILES[-1], 1))
    x = np.full((4, 150_528), 0.1, np.float32)
    x[1, 5], x[2, [5, 9000]], x[3] = np.inf, (np.inf, -np.inf), 1e36
    graph = Graph(lambda g: g(nn.MatMul, g.given(x), ones(g, 150_528, 1)))
    total = ir.compile(graph.module(), target="opencl")(*graph.arrays)
    np.testing.assert_allclose(total.ravel(), [150_528 * TENTH, np.inf, np.nan, np.inf], rtol=1e-5)


# A device's limits.


def within(module, threads, local_memory):
    return all(
        kernel.threads <= threads and sum(array.shaped.byte_size for array in kernel.shared) <= local_memory
        for kernel in module.find_all(gpu.Func)
    )


def wide_integers(g):
    x = g.given(g.random.integers(-99, 99, (70, 900)))
    return [g(nn.MatMul, x, g(nn.Transpose, x, permutation=[1, 0])), g(nn.Reduce, x, kind="max", axes=[1])]


LIMITS = [(48, 4096), (256, 1024), (3, 1024), (128, 32768)]
LIMITED = [wide_integers, *map(CASES.get, ["matmuls", "depthwise", "pools", "normalisations"])]


@pytest.mark.parametrize(("build", "limits"), crossed(LIMITED, LIMITS))
def test_schedules_keep_to_the_limits(build, limits):
    graph, (threads, local_memory) = Graph(build), limits
    module = built(graph, "opencl", work_group_size=threads, local_memory=local_memory)
    assert within(module, threads, local_memory)
    graph.check(interpret(module, graph))


def test_the_device_is_asked_and_a_stage_for_a_larger_one_is_built_again(monkeypatch):
    graph = Graph(CASES["split_sum"])
    monkeypatch.setattr(opencl, "device_limits", lambda index: None)
    module = built(graph, "opencl")
    assert not within(module, 32, 2048)
    monkeypatch.setattr(opencl, "device_limits", lambda index: Limits(32, 2048))
    manager.run(module, "build-kernels")
    assert within(module, 32, 2048)
    graph.check(interpret(module, graph))


def test_a_kernel_whose_registers_limit_it_is_made_smaller(monkeypatch):
    sources = []
    monkeypatch.setattr(opencl, "kernel_work_group_sizes", lambda _, source: sources.append(source) or {"gemm_0": 64})
    manager.run(built(Graph(lambda g: g.linear(g.input(64, 16), 64)), "opencl"), "compile-regions")
    assert ["reqd_work_group_size(128" in source for source in sources] == [True, False]


@pytest.mark.parametrize("option", ["multiprocessors", "work_group_size", "local_memory"])
def test_limits_that_are_too_low_are_refused(option):
    with pytest.raises(ir.Error, match=f"option '{option}' of back end 'opencl' must be at least"):
        built(Graph(small_network), "opencl", **{option: 0})


@needs_opencl
def test_a_saved_stage_runs_on_a_driver_with_small_work_groups(tmp_path):
    graph = Graph(small_network)
    graph.save(tmp_path / "model.mlir")
    np.savez(tmp_path / "in.npz", **graph.inputs)

    def run(*arguments):
        command = [Path(sys.executable).with_name("ir-run"), *arguments, "--inputs", "in.npz", "-o", "out.npz"]
        subprocess.run(command, cwd=tmp_path, env=os.environ | {"POCL_MAX_WORK_GROUP_SIZE": "32"}, check=True)
        graph.check(list(np.load(tmp_path / "out.npz").values()))

    run("model.mlir", "--target", "opencl", "--save-stages", "stages")
    assert within(text.read(tmp_path / "stages" / "04-build-kernels.mlir"), 32, 32768)
    run("stages/04-build-kernels.mlir")
