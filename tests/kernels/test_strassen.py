"""Strassen's method mixes rows and terms. None of that may show in a result."""

import numpy as np
import pytest
from support.layers import Network, assert_close
from support.open_networks import N, built

import ir
from ir.dialects import nn
from ir.kernels.fusion.body import computing_ops

ROWS, DEPTH, COLUMNS = 301, 768, 1024
LIMIT = 6e-6


def layer(weights, values):
    n = Network()
    return n.returning(n.build(nn.MatMul, n.input(values=values), nn.constant(n.build, weights)))


def normal(*shape):
    return np.random.default_rng(len(shape) + shape[0]).standard_normal(shape, np.float32)


def test_each_row_keeps_to_itself():
    weights, values = normal(DEPTH, COLUMNS), normal(ROWS, DEPTH)
    values *= np.float32(10) ** np.random.default_rng(0).integers(-30, 30, (ROWS, 1)).astype(np.float32)
    values[4], values[7, 100], values[10, 500] = 0, np.nan, np.inf
    n = layer(weights, values)
    assert n.kernels() == ["strassen"]
    (found,) = ir.compile(n.module).run(n.inputs).values()
    assert np.isnan(found[[7, 10]]).all()
    others = np.isfinite(values).all(1)
    wanted = values[others].astype(np.float64) @ weights
    assert (abs(found[others] - wanted) <= LIMIT * abs(wanted).max(1, keepdims=True)).all()


def multiplied(weights, values):
    n = layer(weights, values)
    assert n.kernels() == ["strassen"]
    (found,) = ir.compile(n.module).run(n.inputs).values()
    return found, values.astype(np.float64) @ weights


def test_each_column_keeps_to_itself():
    weights = normal(DEPTH, COLUMNS) * np.logspace(-30, 30, COLUMNS, dtype=np.float32)
    weights[:, 3], weights[8, 20] = 0, 1e20
    found, wanted = multiplied(weights, normal(ROWS, DEPTH))
    assert (abs(found - wanted) <= LIMIT * abs(wanted).max(0)).all()


def test_outliers_and_inputs_that_the_weights_make_up_for():
    sizes = np.logspace(-6, 6, DEPTH, dtype=np.float32)
    values = normal(ROWS, DEPTH)
    values[::3, 17] = 1e6
    found, wanted = multiplied(normal(DEPTH, COLUMNS) * sizes[:, None], values / sizes)
    assert (abs(found - wanted) <= LIMIT * abs(wanted).max(1, keepdims=True)).all()


def test_no_bit_depends_on_another_item_of_the_batch():
    values = normal(3, 101, DEPTH)
    n = layer(normal(DEPTH, COLUMNS), values)
    assert n.kernels() == ["strassen"]
    model, changed = ir.compile(n.module), values.copy()
    changed[1] = normal(101, DEPTH)
    assert np.array_equal(model(values)[::2], model(changed)[::2])


def test_the_scales_only_describe_the_weights():
    n = layer(normal(DEPTH, COLUMNS) * np.logspace(-2, 2, COLUMNS, dtype=np.float32), normal(ROWS, DEPTH))
    module = n.fused()
    (group,) = module.find_all(nn.Fused)
    assert [type(op) for op in computing_ops(group)] == [nn.MatMul]
    assert_close(ir.interpret(module, n.inputs), ir.interpret(n.module, n.inputs))


@pytest.mark.parametrize("change", ["block diagonal", "infinite", "half precision"])
def test_weights_that_it_leaves_alone(change):
    weights = normal(DEPTH, COLUMNS)
    if change == "half precision":
        weights = weights.astype(np.float16).astype(np.float32)
    elif change == "block diagonal":
        weights[: DEPTH // 2, COLUMNS // 2 :] = weights[DEPTH // 2 :, : COLUMNS // 2] = 0
    else:
        weights[5] *= np.inf
    assert layer(weights, normal(ROWS, DEPTH)).kernels() == ["product"]


def test_named_rows_take_it_only_if_they_are_always_many():
    assert built(lambda n: n.linear(n.input(N, DEPTH), COLUMNS), opens_images=False).kernels("haswell") == ["product"]
    n = built(lambda n: n.linear(n.input(N, 197, DEPTH), COLUMNS), opens_images=False)
    assert n.kernels("haswell") == ["strassen"]
    n.check_at([(1, 1, 1), (0, 1, 1), (2, 1, 1), (5, 1, 1)], threads=2)
