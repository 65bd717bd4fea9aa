"""The forms that `fuse` gives ops for the host's sake: they are made where they should be, and mean the same."""

import numpy as np
import pytest
from support.layers import Network
from support.onnx_graphs import Graph, host_kernels, run_both

from ir.dialects import nn


def fused_ops(n, kind):
    return list(n.fused().find_all(kind))


@pytest.mark.parametrize("kind", [nn.MaxPool, nn.AveragePool])
@pytest.mark.parametrize(
    ("shape", "window", "passes"),
    [
        ((1, 2, 5, 9, 21), {"size": 3, "pad": (1, 0, 2, 1, 1, 0)}, 3),
        ((2, 17, 19, 23), {"size": 7, "pad": 3, "dilation": (1, 2), "stride": (2, 1)}, 2),
        ((1, 1, 12, 41), {"size": 3, "stride": 2, "pad": 1}, 1),
    ],
)
def test_overlapping_windows_take_an_axis_at_a_time(kind, shape, window, passes):
    n = Network()
    n.returning(n.pool(kind, n.input(*shape), **window)).check()
    assert len(fused_ops(n, kind)) == passes


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
@pytest.mark.parametrize("amounts", [(1, 1), (0, 2), (5, 3)])
def test_runs_of_indices_are_slices(mode, amounts):
    n = Network()
    indices = nn.constant(n.build, np.pad(np.arange(19), amounts, mode))
    n.returning(n.build(nn.Gather, n.input(2, 19), indices, axis=1)).check(tolerance=0)
    assert not fused_ops(n, nn.Gather)


def test_a_log_softmax_is_one_kernel_and_keeps_a_value_near_zero():
    g = Graph()
    x = np.float32([[1e4] * 50 + [-np.inf], [30] + [0] * 50, np.arange(51)])
    y = g.LogSoftmax(g.input(x))
    shifted = x.astype(np.float64) - x.max(1, keepdims=True)
    _, (found,) = run_both(g.model(y), g.feeds)
    np.testing.assert_allclose(found, shifted - np.logaddexp.reduce(shifted, 1, keepdims=True), 2e-6)
    assert host_kernels(g.model(y)) == ["rows"]


@pytest.mark.parametrize(("picks", "kernels"), [(30, 2), (5, 1)])
def test_a_table_that_is_picked_from_often_is_turned_first(picks, kernels):
    n = Network()
    indices = n.input(values=np.arange(picks) % 11)
    n.returning(n.build(nn.Gather, n.input(20, 11), indices, axis=1)).check(tolerance=0)
    assert len(n.kernels()) == kernels
