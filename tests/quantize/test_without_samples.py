"""The schemes that need no calibration."""

import numpy as np
import pytest
from support.float_models import converted, convnet, encoder, error, ops_of
from support.onnx_graphs import Graph

import ir
from ir.api import nn
from ir.core.types import F32, I32


def test_dynamic_rows_do_not_depend_on_each_other():
    g, original = encoder()
    module = ir.quantize(original, scheme="int8-dynamic")
    assert [op.result.element for op in ops_of(module) if isinstance(op, nn.MatMul)] == [I32] * 2
    model, x = ir.compile(module, threads=1), g.normal(1, 6, 64)
    assert error(model, original, {"x0": x}) < 0.015
    wild = x * np.array([1, 1e6, np.nan, 0, 1, 1], "f4")[:, None]
    np.testing.assert_array_equal(model(wild)[0, [0, 4, 5]], model(x)[0, [0, 4, 5]])
    assert np.isnan(model(wild)[0]).any(1).tolist() == [False, False, True, False, False, False]


def test_dynamic_convolutions():
    g, original = convnet()
    module = ir.quantize(original, scheme="int8-dynamic")
    assert [op.result.element for op in ops_of(module) if isinstance(op, nn.Conv)] == [I32, F32, I32, I32]
    assert error(ir.compile(module, threads=1), original, g.feeds) < 0.01


def test_int4():
    g, original = encoder()
    module = ir.quantize(original, scheme="int4")
    blocks = [op for op in ops_of(module) if isinstance(op, nn.DequantizeBlocks)]
    assert [(op.bits, op.codes.shape) for op in blocks] == [(4, (80, 2, 16)), (4, (64, 3, 16))]
    assert 0.01 < error(ir.compile(module, threads=1), original, g.feeds) < 0.09
    assert (
        sum(
            op.name == "nn.dequantize_blocks"
            for op in ops_of(ir.quantize(original, scheme="int4", keep_float="matmul_0"))
        )
        == 1
    )


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_int4_keeps_weights_that_fit_it(dtype):
    g = Graph()
    codes = np.vstack([np.full((1, 5), -8), g.random.integers(-8, 8, (31, 5))])
    weights = (codes * [1, -0.5, 0, 4, 0.125]).astype(dtype)
    original = converted(g, g.MatMul(g.input(np.eye(32, dtype=dtype)), weights))
    np.testing.assert_allclose(*ir.interpret(ir.quantize(original, scheme="int4"), g.feeds).values(), weights, 1e-6)


def test_an_embedding_keeps_eight_bits():
    g = Graph()
    rows = g.Gather(g.normal(2000, 40), g.input(np.array([[0, 1999, -3]])))
    original = converted(g, rows, g.MatMul(rows, g.normal(40, 4)))
    module = ir.quantize(original, scheme="int4")
    assert sorted(op.bits for op in ops_of(module) if isinstance(op, nn.DequantizeBlocks)) == [4, 8]
    found, wanted = (next(iter(ir.interpret(each, g.feeds).values())) for each in (module, original))
    np.testing.assert_allclose(found, wanted, atol=0.03)
