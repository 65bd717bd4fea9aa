"""Ops between a DequantizeLinear and a QuantizeLinear must become integer ops that round as ONNX does."""

import numpy as np
import pytest
from support.onnx_graphs import Graph, canonical_ops, run_both, run_peer

from ir.core.types import FloatType


def silu_in_steps(g, a, b):
    gate = g.DequantizeLinear(g.QuantizeLinear(g.Sigmoid(a), 1 / 255, np.uint8(0)), 1 / 255, np.uint8(0))
    return g.Mul(a, gate)


EXACT = {
    "add": (lambda g, a, b: g.Add(a, b), ["quantized_add"]),
    "add relu": (lambda g, a, b: g.Relu(g.Add(a, b)), ["quantized_add"]),
    "sub": (lambda g, a, b: g.Sub(a, b), ["quantized_add"]),
    "max pool": (lambda g, a, b: g.Relu(g.MaxPool(a, kernel_shape=[3, 3], pads=[1] * 4)), None),
    "concat": (lambda g, a, b: g.Concat(a, g.Relu(b), axis=1), None),
    "movements": (lambda g, a, b: g.Pad(g.Flatten(g.Transpose(a, perm=[0, 2, 3, 1])), [0, 1, 0, 2], 0.7), None),
    "leaky": (lambda g, a, b: g.LeakyRelu(a), ["gather"]),
    "hard swish": (lambda g, a, b: g.HardSwish(a), ["gather"]),
    "silu in steps": (silu_in_steps, ["gather"]),
}
ROUNDED = {
    "mul": lambda g, a, b: g.Mul(a, b),
    "global average": lambda g, a, b: g.GlobalAveragePool(a),
    "average": lambda g, a, b: g.AveragePool(a, kernel_shape=[2, 2], strides=[2, 2]),
    "ragged average": lambda g, a, b: g.AveragePool(a, kernel_shape=[3, 3], pads=[1] * 4),
    "padded average": lambda g, a, b: g.AveragePool(a, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1),
}


def differences(middle, dtype, scales=(0.0312, 0.0173, 0.0291)):
    """The canonical ops, and how far the compiled model is from ONNX Runtime's plain steps, on every pair of bytes."""
    g, least = Graph(), np.iinfo(dtype).min
    pairs = (np.stack(np.divmod(g.random.permutation(1 << 16), 256)) + least).astype(dtype)
    a, b = (
        g.DequantizeLinear(g.input(x.reshape(1, 64, 32, 32)), scale, dtype(least + zero))
        for x, scale, zero in zip(pairs, scales, (140, 17), strict=False)
    )
    model = g.model(g.QuantizeLinear(middle(g, a, b), scales[2], dtype(least + 101)))
    ops = canonical_ops(model)
    assert [op.name for op in ops if isinstance(op.result.element, FloatType)] == []
    (found,) = run_both(model, g.feeds)[1]
    return [op.name.removeprefix("nn.") for op in ops], abs(found.astype(int) - run_peer(model, g.feeds)[0])


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("case", EXACT)
def test_exact(case, dtype):
    middle, wanted = EXACT[case]
    names, steps = differences(middle, dtype)
    assert not steps.any()
    assert wanted in (None, names)


def test_a_sum_rounds_halves_to_even():
    assert not differences(EXACT["add"][0], np.int8, scales=(0.25, 0.5, 0.5))[1].any()


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("case", ROUNDED)
def test_only_halves_may_differ(case, dtype):
    _, steps = differences(ROUNDED[case], dtype)
    assert steps.max() <= 1 and steps.mean() < 0.005


@pytest.mark.parametrize(("weight", "is_integer"), [(0, True), (100, False)])
def test_a_bias_that_nearly_fills_an_i32_stays_integer_where_no_sum_can_overflow(weight, is_integer):
    g, scales = Graph(), np.array([1e-9, 0.01], "f4")
    x = g.DequantizeLinear(g.input(np.full((1, 16, 8, 8), 255, "u1")), 0.5, np.uint8(0))
    weights = np.stack([np.full((16, 3, 3), weight), np.ones((16, 3, 3))]).astype("i1")
    bias = g.DequantizeLinear(np.array([2**31 - 9999, 7], "i4"), scales / 2, axis=0)
    y = g.Conv(x, g.DequantizeLinear(weights, scales, axis=0), bias, pads=[1] * 4)
    model = g.model(g.QuantizeLinear(y, 0.75, np.uint8(0)))
    assert ("nn.requantize" in [op.name for op in canonical_ops(model)]) == is_integer
    for (found,) in run_both(model, g.feeds):
        np.testing.assert_array_equal(found, run_peer(model, g.feeds)[0])
