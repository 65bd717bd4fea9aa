"""An op on `f16` or `bf16` gives what it would in `f32`, rounded once, however many steps it is imported as."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from support.onnx_graphs import Graph, canonical_ops, check, run_both

BFLOAT16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)


def test_batch_norm_near_a_large_mean():
    for dtype, mean in ((np.float16, 1000), (np.float32, 1e6)):
        g = Graph()
        parameters = (np.array([each], dtype) for each in (1, 0, mean, 9))
        y = g.BatchNormalization(g.input(np.array([[mean + 1]], dtype)), *parameters)
        check(g, y, expected=[[[1 / 3]]], tolerance=1e-4)


def test_gemm_whose_product_alone_overflows():
    g = Graph()
    x, weights = g.input(np.float16([[300]])), np.float16([[300]])
    outputs = g.Gemm(x, weights, alpha=0.125), g.Gemm(x, weights, np.float16([-60000]))
    check(g, *outputs, expected=[np.float16([[11250]]), np.float16([[30000]])], tolerance=0)


def test_a_dense_layer_keeps_its_weights_small():
    g = Graph()
    x, weights, bias = (g.normal(*shape, dtype=np.float16) for shape in ((3, 8), (5, 8), (5,)))
    ops = canonical_ops(g.model(g.Gemm(g.input(x), weights, bias, transB=1)))
    assert {str(value.element) for op in ops for value in op.operands} == {"f16"}


# `x(*shape)` is an input, and `w(*shape)` a constant.
CASES = {
    "sum": lambda g, x, w: g.Sum(x(99), x(99), x(99), x(99)),
    "mean": lambda g, x, w: g.Mean(x(99), x(99), x(99)),
    "cube": lambda g, x, w: g.Pow(x(99), 3.0),
    "leaky relu": lambda g, x, w: g.LeakyRelu(x(99), alpha=0.3),
    "selu": lambda g, x, w: g.Selu(x(99)),
    "hard sigmoid": lambda g, x, w: g.HardSigmoid(x(99), alpha=0.03),
    "hard swish": lambda g, x, w: g.HardSwish(x(999)),
    "softsign": lambda g, x, w: g.Softsign(x(99)),
    "softplus": lambda g, x, w: g.Softplus(x(99)),
    "mish": lambda g, x, w: g.Mish(x(999)),
    "swish": lambda g, x, w: g.Swish(x(99), alpha=0.3),
    "gemm": lambda g, x, w: g.Gemm(x(9, 7), w(7, 8), w(9, 8), alpha=0.3, beta=0.7),
    "dense layer": lambda g, x, w: g.Gemm(x(7, 9), w(8, 7), w(8), transA=1, transB=1),
    "einsum of three": lambda g, x, w: g.Einsum(x(9, 7), x(7, 5), x(5, 8), equation="ij,jk,kl->il"),
    "einsum with a sum": lambda g, x, w: g.Einsum(x(9, 7), x(5, 8), equation="ij,kl->il"),
    "transposed conv": lambda g, x, w: g.ConvTranspose(x(1, 3, 9), w(3, 4, 3), w(4), strides=[2]),
    "batch norm": lambda g, x, w: g.BatchNormalization(x(2, 5, 9), w(5), w(5), w(5), g.Abs(w(5))),
    "instance norm": lambda g, x, w: g.InstanceNormalization(x(2, 5, 9), w(5), w(5)),
    "group norm": lambda g, x, w: g.GroupNormalization(x(2, 6, 9), w(6), w(6), num_groups=2),
    "layer norm by row": lambda g, x, w: g.LayerNormalization(x(9, 9), w(9, 9), w(9, 9)),
    "rms norm": lambda g, x, w: g.RMSNormalization(x(9, 9), w(9)),
    "mean and variance": lambda g, x, w: g.MeanVarianceNormalization(x(2, 3, 4, 5)),
    "softmax of columns": lambda g, x, w: g.Softmax(x(9, 30), axis=0),
    "running sum": lambda g, x, w: g.CumSum(x(99), 0),
    "scattered sum": lambda g, x, w: g.ScatterElements(x(20), np.arange(99) % 20, x(99), reduction="add"),
    "attention": lambda g, x, w: g.Attention(x(1, 2, 5, 3), x(1, 2, 6, 3), x(1, 2, 6, 4), scale=0.01),
    "rotation": lambda g, x, w: g.RotaryEmbedding(x(1, 2, 5, 8), x(1, 5, 4), x(1, 5, 4)),
}


def outputs_in(name, half, dtype):
    g = Graph(24)

    def w(*shape):
        return (8 * g.normal(*shape)).astype(half).astype(dtype)

    y = CASES[name](g, lambda *shape: g.input(w(*shape)), w)
    return [found.astype("f8") for (found,) in run_both(g.model(y), g.feeds)]


@pytest.mark.parametrize(
    ("name", "half", "precision"),
    [*((name, np.float16, 11) for name in CASES), *((name, BFLOAT16, 8) for name in ("sum", "gemm", "batch norm"))],
)
def test_rounds_once(name, half, precision):
    wanted, _ = outputs_in(name, half, np.float32)
    half_a_step = np.ldexp(0.5, np.frexp(wanted)[1] - precision)
    for found in outputs_in(name, half, half):
        assert (abs(found - wanted) <= half_a_step + 1e-6 * abs(wanted).max()).all()
