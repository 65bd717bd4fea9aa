"""The forms that `fuse` gives ops for the host's sake: they are made where they should be, and mean the same."""

import numpy as np
import pytest
from support.layers import Network
from support.onnx_graphs import Graph, host_kernels, run_both, run_peer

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


@pytest.mark.parametrize(
    ("shape", "outputs", "window"),
    [
        ((2, 5, 131), 19, {"pad": (2, 0)}),
        ((1, 6, 13, 11), 27, {"groups": 3, "bias": False}),
        ((2, 2, 31, 21), 37, {"size": 3, "stride": (2, 1), "pad": (1, 0, 2, 1), "dilation": (1, 2)}),
    ],
)
def test_a_light_convolution_from_argument_to_result_stays_in_planes(shape, outputs, window):
    n = Network()
    n.returning(n.relu(n.conv(n.input(*shape), outputs, **window))).check()
    assert not fused_ops(n, nn.Conv)


def test_a_convolution_that_feeds_another_keeps_its_channels_innermost():
    n = Network()
    assert len(fused_ops(n.returning(n.conv(n.relu(n.conv(n.input(1, 4, 16, 16), 32)), 32, 3)), nn.Conv)) == 2


@pytest.mark.parametrize(
    ("shape", "taps", "given"),
    [
        ((2, 70, 131), (1, 16), {"strides": [8], "pads": [3, 0], "output_padding": [5]}),
        ((1, 100, 5, 6), (1, 3, 2), {"strides": [2, 1], "dilations": [1, 3], "pads": [1, 0, 0, 2], "group": 2}),
    ],
)
def test_a_transposed_convolution_to_few_channels_sums_its_taps_afterwards(shape, taps, given):
    g, random = Graph(), np.random.default_rng(0)
    x, weights = (random.standard_normal(each, np.float32) for each in (shape, (shape[1], *taps)))
    model = g.model(g.ConvTranspose(g.input(x), weights, **given))
    np.testing.assert_allclose(run_both(model, g.feeds)[1], run_peer(model, g.feeds), atol=1e-4)


@pytest.mark.parametrize("window", [{"size": (1, 19)}, {"size": (2, 1), "stride": (2, 1)}])
def test_a_pool_that_shrinks_an_argument_reads_it_in_planes(window):
    n = Network()
    n.returning(n.pool(nn.MaxPool, n.input(1, 32, 6, 19), **window)).check(tolerance=0)
    assert n.kernels() == ["loops"]
