"""The error of a sum must not grow with its length, in a kernel or in the interpreter."""

import numpy as np
import pytest
from support.effort import effort
from support.onnx_graphs import Graph, run_both

import ir

TENTH = float(np.float32(0.1))


def tenths(g, *shape):
    return g.input(np.full(shape, 0.1, np.float32))


def one_peak(g, count, *shape):
    """Scores whose exponentials are 1, and then a tenth for ever."""
    scores = np.full((count, *shape), np.log(0.1), np.float32)
    scores[0] = 0
    return g.input(scores), np.exp(scores.astype("f8")) / np.exp(scores.astype("f8")).sum(0)


def softmax(g, n, *shape):
    scores, weights = one_peak(g, n, *shape)
    return g.Softmax(scores, axis=0), weights


def log_softmax(g, n):
    scores, weights = one_peak(g, n)
    return g.LogSoftmax(scores), np.log(weights)


def attention(g, n):
    scores = g.MatMul(g.input(np.ones((3, 1), "f4")), g.Reshape(one_peak(g, n)[0], [1, n]))
    return g.MatMul(g.Softmax(scores), tenths(g, n, 2)), TENTH


def layer_norm(g, n):
    x = g.input(np.resize(np.float32([0.1, 0.3]), n))
    return g.LayerNormalization(x, np.ones(n, "f4"), epsilon=0.0), np.resize([-1, 1], n)


CASES = {
    "sum": lambda g, n: (g.ReduceSum(tenths(g, n)), n * TENTH),
    "sum of columns": lambda g, n: (g.ReduceSum(tenths(g, n, 3), [0]), n * TENTH),
    "mean of two axes": lambda g, n: (g.ReduceMean(tenths(g, n // 64, 2, 64), [0, 2]), TENTH),
    "norm": lambda g, n: (g.ReduceL2(tenths(g, n)), n**0.5 * TENTH),
    "global pool": lambda g, n: (g.GlobalAveragePool(tenths(g, 1, 2, n // 64, 64)), TENTH),
    "running sum": lambda g, n: (g.CumSum(tenths(g, n), 0), np.arange(1, n + 1) * TENTH),
    "scatter": lambda g, n: (
        g.ScatterElements(tenths(g, 2), g.input(np.arange(n) % 2), tenths(g, n), reduction="add"),
        (n // 2 + 1) * TENTH,
    ),
    "scatter of rows": lambda g, n: (
        g.ScatterND(tenths(g, 1, 3), np.zeros((n, 1), "i8"), tenths(g, n, 3), reduction="add"),
        (n + 1) * TENTH,
    ),
    "softmax": softmax,
    "softmax of columns": lambda g, n: softmax(g, n, 2),
    "log softmax": log_softmax,
    "layer norm": layer_norm,
    "attention": attention,
}


def check_error(g, y, exact):
    for who, (found,) in zip(("interpreter", "JIT"), run_both(g.model(y), g.feeds), strict=True):
        assert abs(found.astype("f8") / exact - 1).max() < 1e-5, who


@pytest.mark.parametrize("window", [[16, 24], [100, 100], [5000]])
def test_average_pool(window):
    g = Graph()
    check_error(g, g.AveragePool(tenths(g, 1, 2, *(size + 1 for size in window)), kernel_shape=window), TENTH)


@pytest.mark.parametrize("count", [1024, *effort([], [150_528]), 2_000_000])
@pytest.mark.parametrize("name", CASES)
def test_error(name, count):
    g = Graph()
    check_error(g, *CASES[name](g, count))


def ones(*shape):
    return np.ones(shape, np.float32)


PRODUCTS = {
    "row": lambda g, n: (g.MatMul(tenths(g, 1, n), ones(n, 1)), n),
    "matrix": lambda g, n: (g.MatMul(tenths(g, 13, n), ones(n, 40)), n),
    "two inputs": lambda g, n: (g.MatMul(tenths(g, 14, n), g.input(ones(n, 19))), n),
    "rectified": lambda g, n: (g.MatMul(g.Relu(tenths(g, 30, n // 10)), ones(n // 10, 96)), n // 10),
    "strided": lambda g, n: (g.Conv(tenths(g, 1, n // 49, 9, 9), ones(9, n // 49, 7, 7), strides=[2, 2]), n // 49 * 49),
    "3 x 3": lambda g, n: (g.Conv(tenths(g, 1, n // 9, 10, 10), ones(16, n // 9, 3, 3)), n // 9 * 9),
    "filter": lambda g, n: (g.Conv(tenths(g, 1, 1, n + 20), ones(3, 1, n)), n),
    "depthwise": lambda g, n: (g.Conv(tenths(g, 1, 2, n + 3), ones(2, 1, n), group=2), n),
}


@pytest.mark.parametrize("count", [1021, 150_528])
@pytest.mark.parametrize("name", PRODUCTS)
def test_products(name, count):
    g = Graph()
    y, terms = PRODUCTS[name](g, count)
    check_error(g, y, terms * TENTH)


def test_a_long_running_sum_keeps_an_infinity():
    g = Graph()
    y = g.CumSum(g.input(np.float32([1, np.inf, *[1] * 500])), 0)
    for (found,) in run_both(g.model(y), g.feeds):
        assert found.tolist() == [1, *[np.inf] * 501]


def test_a_scatter_of_halves_rounds_each_step_in_a_kernel_as_in_the_interpreter():
    module = ir.parse("""
    func.func @main(%x: tensor<1xf16>, %at: tensor<900xi64>, %terms: tensor<900xf16>) -> tensor<1xf16> {
      %y = nn.scatter %x, %at, %terms {kind = "add"}
        : (tensor<1xf16>, tensor<900xi64>, tensor<900xf16>) -> tensor<1xf16>
      return %y : tensor<1xf16>
    }""")
    inputs = {"arg0": np.zeros(1, "f2"), "arg1": np.zeros(900, "i8"), "arg2": np.full(900, 0.1, "f2")}
    np.testing.assert_equal(ir.compile(module).run(inputs), ir.interpret(module, inputs))
