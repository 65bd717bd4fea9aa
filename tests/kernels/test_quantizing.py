"""Quantising shares a kernel with its neighbours, and gives the bytes that the interpreter does."""

import numpy as np
import pytest
from support.c_programs import Library, missing_tool
from support.layers import Network
from support.onnx_graphs import Graph, host_kernels, run_both

import ir
from ir.dialects import nn
from ir.kernels.fusion.body import computing_ops
from ir.rewrite import manager
from ir.text import save

PRODUCERS = {
    "attention": lambda n, x: n.transpose(n.build(nn.Attention, x, x, x), 0, 2, 1, 3),
    "layer norm": lambda n, x: n.build(nn.LayerNorm, x, n.weights(32), n.weights(32), epsilon=1e-5),
    "rms norm": lambda n, x: n.build(nn.RmsNorm, x, n.weights(32), epsilon=1e-5),
    "softmax": lambda n, x: n.build(nn.Softmax, x, axis=3),
    "elementwise": lambda n, x: n.build(nn.Mul, x, n.build(nn.Sigmoid, x)),
    "matmul": lambda n, x: n.build(nn.Gelu, n.linear(x, 48)),
    "pool": lambda n, x: n.pool(nn.AveragePool, x, 2, stride=2),
}


@pytest.mark.parametrize("name", PRODUCERS)
def test_a_fixed_scale_is_applied_by_the_producer(name):
    n = Network()
    y = PRODUCERS[name](n, n.input(1, 2, 20, 32))
    n.returning(n.build(nn.Quantize, y, *(nn.constant(n.build, each) for each in (np.float32(0.05), np.uint8(99)))))
    (group,) = (each for each in n.fused().find_all(nn.Fused) if list(each.find_all(nn.Quantize)))
    assert any(not isinstance(op, nn.Quantize | nn.Transpose | nn.Reshape) for op in computing_ops(group))


def special_rows(length):
    n = Network()
    x = n.random.standard_normal((9, length)).astype(np.float32)
    x[0], x[1], x[2] = abs(x[0]), -abs(x[1]), x[2] * np.float32(1e-42)
    x[3, -1], x[4, 0], x[5, length // 2], x[6, -1], x[7] = np.nan, -np.nan, np.inf, -np.inf, -0.0
    return n.returning(n.build(nn.Extremes, n.input(values=x), axis=1)), x


@pytest.mark.parametrize("target", ["llvm", "x86-64"])
@pytest.mark.parametrize("length", [1, 37, 301])
def test_extremes_of_special_values(length, target):
    n, x = special_rows(length)
    np.testing.assert_array_equal(ir.compile(n.module, target)(x), [x.min(1), x.max(1)])


@pytest.mark.parametrize("cpu", ["c99-clang", "cortex-m55"])
def test_extremes_on_other_hosts(tmp_path, cpu):
    if reason := missing_tool(cpu):
        pytest.skip(reason)
    n, x = special_rows(45)
    save(n.module, tmp_path / "model.mlir")
    np.testing.assert_array_equal(
        Library(tmp_path / "model.mlir", tmp_path, cpu).run(x).outputs, [[x.min(1), x.max(1)]]
    )


def test_extremes_of_other_floats():
    n = Network(np.float64)
    n.returning(n.build(nn.Extremes, n.input(3, 4, 5), axis=1)).check(tolerance=0)


@pytest.mark.parametrize("shape", [(1, 70), (2, 61, 131)])
def test_a_range_takes_one_pass_and_the_product_quantises(shape):
    g, random = Graph(), np.random.default_rng(0)
    x, _, zero_point = g.DynamicQuantizeLinear(g.input(random.standard_normal(shape, np.float32)), outputs=3)
    model = g.model(g.MatMulInteger(x, g.constant(random.integers(-128, 128, (shape[-1], 200), np.int8)), zero_point))
    np.testing.assert_array_equal(*run_both(model, g.feeds))
    assert host_kernels(model).count("extremes") == 1


def test_the_range_of_an_image_with_its_channels_last():
    g = Graph()
    x = g.Transpose(g.input(np.random.default_rng(0).standard_normal((2, 5, 7, 19), np.float32)), perm=[0, 3, 1, 2])
    model = g.model(*g.DynamicQuantizeLinear(x, outputs=3))
    for found, wanted in zip(*run_both(model, g.feeds), strict=True):
        np.testing.assert_array_equal(found, wanted)
    assert "extremes" in host_kernels(model)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_range_for_each_row(threads):
    n = Network()
    n.returning(n.linear(n.input(2, 61, 131), 200))
    manager.run(n.module, "builtin.module(quantize{scheme=int8-dynamic})")
    (product,) = (group for group in n.fused().find_all(nn.Fused) if list(group.find_all(nn.MatMul)))
    assert list(product.find_all(nn.Quantize))
    assert "extremes" in n.kernels()
    n.check(threads=threads, tolerance=1e-6)
