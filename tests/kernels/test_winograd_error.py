"""The rounding error of Winograd's method, which docs/performance.md states."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.layers import Network

import ir
from ir.dialects import nn


def exact_convolution(image, weights):
    windows = sliding_window_view(np.pad(image.astype("f8"), [(0, 0), (1, 1), (1, 1)]), (3, 3), (1, 2))
    return np.tensordot(weights.astype("f8"), windows, ([1, 2, 3], [0, 3, 4]))


@pytest.mark.parametrize(("channels", "size"), [(64, 56), (512, 28)])
def test_error_against_float64(channels, size):
    n = Network()
    x = n.input(1, channels, size, size)
    weights = n.random.standard_normal((channels, channels, 3, 3), np.float32)
    n.returning(
        n.build(nn.Conv, x, nn.constant(n.build, weights), None, strides=(1, 1), dilations=(1, 1), pads=(1,) * 4)
    )
    assert "winograd" in n.kernels()

    image = n.inputs["arg0"]
    exact = exact_convolution(image[0], weights)
    models = (ir.compile(n.module, {"kind": "llvm", "winograd": is_on}, threads=1) for is_on in (True, False))
    winograd, direct = (abs(model(image)[0] - exact).max() / abs(exact).max() for model in models)
    print(f"\n| {channels} | {size} x {size} | {winograd:.1e} | {direct:.1e} |")
    assert winograd < 2e-5
    assert direct < 1e-6
