"""Each spelling becomes the op that kernels match, and keeps its meaning; near misses stay as they are."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.effort import effort
from support.onnx_graphs import Graph, canonical_ops, check, host_kernels, run_peer

import ir
from ir.importers.onnx import import_model
from ir.passes.canonicalize import Canonicalize


def names(g, *outputs):
    return [op.name.removeprefix("nn.") for op in canonical_ops(g.model(*outputs))]


def test_channels_last_block_keeps_only_its_outer_transposes():
    g = Graph()

    def conv(x):
        y = g.Conv(g.Transpose(g.Pad(x, [0, 1, 1, 0, 0, 1, 1, 0]), perm=[0, 3, 1, 2]), g.normal(4, 4, 3, 3))
        return g.Add(g.Div(g.Transpose(y, perm=[0, 2, 3, 1]), abs(g.normal(4)) + 1), g.normal(4))

    x = g.Relu(conv(g.input(g.normal(1, 5, 6, 4))))
    y = g.ReduceMean(g.Clip(g.Add(conv(x), x), 0.0, 6.0), [1, 2], keepdims=0)
    assert names(g, y) == ["transpose", "conv", "relu", "conv", "add", "clamp", "reduce", "reshape"]
    check(g, y)


GELUS = {
    "half last": lambda g, x: g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, math.sqrt(2))), 1.0)), 0.5),
    "half first": lambda g, x: g.Mul(g.Mul(0.5, x), g.Add(1.0, g.Erf(g.Mul(x, math.sqrt(0.5))))),
    "half inside": lambda g, x: g.Mul(x, g.Mul(0.5, g.Add(g.Erf(g.Div(x, math.sqrt(2))), 1.0))),
    "cube": lambda g, x: g.Mul(
        g.Mul(x, 0.5), g.Add(g.Tanh(g.Mul(g.Add(x, g.Mul(g.Pow(x, 3.0), 0.044715)), math.sqrt(2 / math.pi))), 1.0)
    ),
    "factored": lambda g, x: g.Mul(
        g.Mul(x, 0.5), g.Add(g.Tanh(g.Mul(g.Mul(x, 0.7978845608), g.Add(1.0, g.Mul(g.Mul(0.044715, x), x)))), 1.0)
    ),
    "miss: factor": lambda g, x: g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, 1.41)), 1.0)), 0.5),
    "miss: other value": lambda g, x: g.Mul(g.Mul(g.Neg(x), g.Add(g.Erf(g.Div(x, math.sqrt(2))), 1.0)), 0.5),
}


@pytest.mark.parametrize("spelling", GELUS)
def test_gelu(spelling):
    g = Graph()
    y = GELUS[spelling](g, g.input(g.normal(3, 7) * 2))
    assert (names(g, y) == ["gelu"]) != spelling.startswith("miss")
    check(g, y)


def test_layer_norm_only_on_the_last_axis():
    def spelled(axis):
        g = Graph(11)
        x = g.input(g.normal(6, 6))
        centred = g.Sub(x, g.ReduceMean(x, axes=[axis]))
        deviation = g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), axes=[axis]), 1e-5))
        y = g.Add(g.Mul(g.normal(6), g.Div(centred, deviation)), g.input(g.normal(1, 6)))
        check(g, y)
        return names(g, y)

    assert spelled(-1) == ["reshape", "layer_norm"]
    assert "layer_norm" not in spelled(0)


def _flat_heads(g, scores, keep):
    masked = g.Add(g.Reshape(g.Reshape(scores, [6, 4, 5]), [2, 3, 4, 5]), g.Where(keep, 0.0, -1e4))
    return g.Softmax(masked)


def _guarded(g, scores, keep):
    weights = g.Softmax(g.Add(scores, g.Where(keep, 0.0, -math.inf)))
    return g.Where(g.IsNaN(weights), 0.0, weights)


WEIGHTS = {
    "plain": lambda g, scores, keep: g.Softmax(g.Div(scores, 3.0)),
    "scale after mask": lambda g, scores, keep: g.Softmax(g.Mul(g.Add(g.normal(5), scores), 0.3)),
    "select": lambda g, scores, keep: g.Softmax(g.Add(g.Where(keep, g.Div(scores, 2.0), -3.4e38), g.normal(4, 5))),
    "flat heads": _flat_heads,
    "guarded": _guarded,
    "miss: weak select": lambda g, scores, keep: g.Softmax(g.Where(keep, scores, -5.0)),
    "miss: axis": lambda g, scores, keep: g.Softmax(scores, axis=-2),
}


@pytest.mark.parametrize("spelling", WEIGHTS)
def test_attention(spelling):
    g = Graph()
    keep, value = g.random.random((2, 1, 4, 5)) < 0.7, g.normal(2, 1, 5, 6)
    keep[1, 0, 2], value[1, 0, 3, 1] = False, np.nan
    query, key = g.Mul(g.input(g.normal(2, 3, 4, 8)), 0.5), g.Mul(g.input(g.normal(2, 3, 5, 8)), 0.7)
    scores = g.MatMul(query, g.Transpose(key, perm=[0, 1, 3, 2]))
    y = g.MatMul(WEIGHTS[spelling](g, scores, g.input(keep)), g.input(value))
    found = names(g, y)
    assert ("attention" in found and "transpose" not in found) != spelling.startswith("miss")
    check(g, y, tolerance=1e-3 if spelling == "flat heads" else 1e-5)


HIDINGS = {
    "alone": lambda g, scores, keep: g.Where(keep, scores, -math.inf),
    "inverted": lambda g, scores, keep: g.Where(g.Not(keep), -3.4e38, g.Mul(scores, 4.0)),
    "between sums": lambda g, scores, keep: g.Add(g.Where(keep, g.Add(scores, g.normal(5)), -3.4e38), g.normal(19, 5)),
    "twice": lambda g, scores, keep: g.Where(np.tri(19, 5, dtype=bool), g.Where(keep, scores, -math.inf), -math.inf),
}


@pytest.mark.parametrize("spelling", HIDINGS)
def test_hidden_keys_may_hold_anything(spelling):
    g = Graph()
    keys = g.normal(2, 8, 5)
    keys[:, :, 2:] = np.nan, np.inf, 3e38
    scores = g.MatMul(g.input(g.normal(2, 19, 8)), g.input(keys))
    y = g.MatMul(g.Softmax(HIDINGS[spelling](g, scores, g.input(np.arange(5) < 2))), g.input(g.normal(2, 5, 6)))
    assert host_kernels(g.model(y)).count("attention") == 1
    assert np.isfinite(run_peer(g.model(y), g.feeds)).all()
    check(g, y)


@pytest.mark.parametrize(("opset", "dtype"), [(23, np.float16), (24, np.float32), (25, np.float64)])
@pytest.mark.parametrize("is_causal", [False, True])
def test_attention_op_ignores_hidden_keys(opset, dtype, is_causal):
    g = Graph(opset)
    rows = [2], [1, np.nan, np.inf, np.finfo(dtype).max], [5, 7, 8, 9]
    query, key, value = (g.input(np.array(each, dtype).reshape(1, 1, -1, 1)) for each in rows)
    y = g.Attention(query, key, value, *[] if is_causal else [g.input([np.arange(4) < 1])], is_causal=is_causal)
    assert "attention" in names(g, y)
    check(g, y, expected=[np.full((1, 1, 1, 1), 5)])


@pytest.mark.parametrize(("query", "key", "scale"), [(1, 1, 1), (3e38, 2e-38, 4), (1e20, 1e20, 1e-5)])
def test_attention_overflows_only_if_its_result_does(query, key, scale):
    g = Graph()
    query, keys = g.input(np.float32([[query]])), g.input(np.float32([[key] * 3]))
    scores = g.Mul(g.MatMul(query, keys), float(scale)) if scale > 1 else g.MatMul(g.Mul(query, float(scale)), keys)
    y = g.MatMul(g.Softmax(scores), g.input(np.float32([[3e38]] * 3)))
    assert "attention" in names(g, y)
    check(g, y, expected=[[[3e38]]])


def test_batch_norm_folds_into_a_convolution():
    g = Graph()
    conv = g.Conv(g.input(g.normal(1, 2, 4)), g.normal(80, 2, 3))
    y = g.BatchNormalization(conv, g.normal(80), g.normal(80), g.normal(80), abs(g.normal(80)) + 1)
    assert names(g, y) == ["conv"]
    check(g, y)


def test_attention_weights_that_are_returned_stay():
    g = Graph()
    x = g.input(g.normal(4, 4))
    weights = g.Softmax(g.MatMul(x, x))
    assert "attention" not in names(g, g.MatMul(weights, x), weights)


@settings(max_examples=effort(50, 150), deadline=None, derandomize=True, database=None)
@given(st.data())
def test_chains_of_reshapes_and_transposes_keep_their_meaning(data):
    def shape():
        factors = data.draw(st.permutations([1, 1, 2, 2, 2, 3, 3]))
        cuts = [0, *sorted(data.draw(st.sets(st.integers(1, 6), max_size=4))), 7]
        return [math.prod(factors[start:end]) for start, end in itertools.pairwise(cuts)]

    g = Graph()
    expected = np.arange(72).reshape(shape())
    y = g.input(expected)
    for is_reshape in data.draw(st.lists(st.booleans(), min_size=2, max_size=6)):
        if is_reshape:
            expected = expected.reshape(shape())
            y = g.Reshape(y, expected.shape)
        else:
            order = data.draw(st.permutations(range(expected.ndim)))
            expected, y = expected.transpose(order), g.Transpose(y, perm=order)
    module = import_model(g.model(y))
    Canonicalize().run(module)
    np.testing.assert_array_equal(ir.interpret(module, g.feeds)[y.name], expected, strict=True)
