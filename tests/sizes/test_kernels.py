"""The host's tuned kernels, each compiled once and compared with the interpreter at several sizes."""

import numpy as np
import pytest
from support.accelerators import lowered
from support.effort import effort
from support.kernel_cases import CASES, computed_weights, encoder, products
from support.open_networks import H, N, W, built, compiled_once

from ir.core.sizes import Dimension
from ir.core.sizing import record_dimensions
from ir.dialects import arith, nn, scf
from ir.target import host


def integer_conv(channels, outputs, size, stride=1, groups=1, rectified=False):
    def case(n):
        x = n.input(1, channels, 40, 40, dtype=np.uint8)
        if rectified:
            scale = nn.constant(n.build, np.float32(1.5))
            x = n.build(nn.Requantize, x, scale, to=x.element, input_zero_point=128, zero_point=77, low=77)
        shape = (outputs, channels // groups, size, size)
        weights = nn.constant(n.build, n.random.integers(-128, 128, shape, np.int8))
        window = {"strides": [stride] * 2, "pads": [size // 2] * 4, "groups": groups}
        return n.build(nn.Conv, x, weights, None, zero_point=77, **window)

    return case


IMAGES = {
    "product": [
        "pointwise",
        "strided pointwise",
        "first layer",
        "uneven window",
        "unpadded",
        "one axis",
        "wide groups",
    ],
    "winograd": ["ragged winograd", "dilated winograd"],
    "clipped": ["clipped"],
    "sparse": ["sparse", "sparse in one block", "sparse window"],
    "chain": ["depthwise", "average pool", "stem", "inverted residual", "strided inverted residual"],
    "loops": ["dense block", "max pool"],
}
INTEGERS = [
    ("product", integer_conv(3, 20, 3, stride=2)),
    ("product", integer_conv(40, 24, 1)),
    ("winograd", integer_conv(48, 40, 3)),
    ("integer_depthwise", integer_conv(21, 21, 3, stride=2, groups=21)),
    ("chain", integer_conv(75, 75, 3, groups=75)),
]
IMAGE_CASES = [
    *(
        pytest.param(kernel, CASES[name], id=name)
        for kernel, names in IMAGES.items()
        for name in names[:: effort(2, 1)]
    ),
    *(pytest.param(kernel, case, id=f"integer {kernel}") for kernel, case in INTEGERS),
]


@pytest.mark.parametrize(("kernel", "case"), IMAGE_CASES)
def test_images(kernel, case):
    n = built(case, opens_images=True)
    assert kernel in n.kernels("haswell")
    n.check_at([(1, 5, 7), (2, 13, 6), (0, 9, 9), (1, 61, 83), (3, 8, 37), (1, 130, 9)], threads=1 + len(kernel) % 3)


@pytest.mark.parametrize(("size", "stride"), [(1, 1), (3, 2)])
def test_integers_with_zeros(size, stride):
    if not host.native_machine().has("avx2"):
        pytest.skip("needs an x86-64 CPU with AVX2")
    n = built(integer_conv(250, 96, size, stride, rectified=True), opens_images=True)
    assert "sparse" in n.kernels("haswell")
    n.check_at([(1, 5, 7), (0, 9, 9), (2, 13, 41)], target="haswell", threads=2)


@pytest.mark.parametrize(
    ("kernel", "case"),
    [
        ("winograd", lambda n: n.conv(n.input(N, 16, H, W, 12), 32, 3, pad=1)),
        ("product", computed_weights((N, 6, H + 2, W + 2), (20, 6, 3, 2))),
    ],
)
def test_volumes_and_computed_weights(kernel, case):
    n = built(case, opens_images=False)
    assert kernel in n.kernels("haswell")
    n.check_at([(1, 1, 1), (2, 3, 7), (0, 3, 3), (1, 4, 37)], threads=2)


def masked_attention(mask_shape, visible=False):
    def case(n):
        query, key, value = n.input(N, 2, H, 12), n.input(N, 2, W, 12), n.input(N, 2, W, 20)
        masks = [n.input(*mask_shape), n.input(*mask_shape, dtype=bool) if visible else None]
        return n.build(nn.Attention, query, key, value, *masks, scale=0.3)

    return case


def integer_matrices(n):
    return n.build(nn.MatMul, n.input(N, H, W, dtype=np.uint8), n.input(N, W, H + 1, dtype=np.int8), zero_point=9)


def running(n):
    x = n.input(N, H, W)
    return n.build(nn.Cumulative, x, kind="add", axis=1), n.build(nn.Reduce, x, kind="add", axes=[1, 2])


SEQUENCES = {
    "encoder": ("attention", encoder(N, H, 3, 16)),
    "padded keys": ("attention", masked_attention((N, 1, 1, W))),
    "full mask": ("attention", masked_attention((H, W), visible=True)),
    "deep matmul": ("product", lambda n: n.linear(n.input(N, H, 3072), 40)),
    "open depth": ("product", products((N, H, W), (W, 24))),
    "open columns": ("product", products((N, H, 20), (N, W, 20), transposed=True)),
    "integer matrices": ("product", integer_matrices),
    "softmax": ("rows", lambda n: n.build(nn.Softmax, n.input(N, H, W), axis=2)),
    "range of rows": ("extremes", lambda n: n.build(nn.Extremes, n.input(N, H, W), axis=2)),
    "whole range": ("extremes", lambda n: n.build(nn.Extremes, n.transpose(n.input(N, H, W), 2, 0, 1), axis=0)),
    "sums": ("sequential", running),
}


@pytest.mark.parametrize("name", SEQUENCES)
def test_sequences(name):
    kernel, case = SEQUENCES[name]
    n = built(case, opens_images=False)
    assert kernel in n.kernels("haswell")
    points = [(1, 1, 1), (2, 19, 7), (0, 3, 3), (2, 0, 3), (1, 4, 0), (1, 48, 96), (3, 131, 421)]
    n.check_at(points, threads=1 + len(name) % 3)


def test_blocks_are_no_larger_than_the_bounds():
    n = built(lambda n: n.linear(n.input(H, 64), 48), opens_images=False)
    record_dimensions(n.module, [Dimension("h", high=5)])
    (group,) = n.fused("haswell").find_all(nn.Fused)
    assert group.schedule["block"] == [1, 5]
    n.check_at([(1, rows) for rows in range(6)], threads=1)


@pytest.mark.parametrize("count", [100, 1021, 2_000_000])
def test_long_sums(count):
    def case(n):
        x = n.input(2, W)
        return n.build(nn.Reduce, x, kind="add", axes=[1]), n.build(nn.MatMul, x, n.input(W, 3))

    feeds = {"arg0": np.full((2, count), 0.1, np.float32), "arg1": np.ones((count, 3), np.float32)}
    for total in compiled_once(built(case, opens_images=False).module).run(feeds).values():
        np.testing.assert_allclose(total, count * float(np.float32(0.1)), rtol=1e-5)


def growing_cache(n):
    new = n.build(nn.Transpose, n.input(N, W, 3, 64), permutation=[0, 2, 1, 3])
    return n.build(nn.Concat, [n.input(N, 3, H, 64), new], axis=2)


def padded_image(n):
    return n.build(nn.Pad, n.input(N, 3, H, W), low=[0, 0, 1, 1], high=[0, 0, 1, 1])


@pytest.mark.parametrize("case", [growing_cache, padded_image])
def test_innermost_loops_do_not_divide_by_named_sizes(case):
    n = built(case, opens_images=False)
    n.check_at([(2, 5, 3), (1, 0, 4), (1, 9, 1)], threads=2)
    loops = [op for op in lowered(n.module.clone(), "haswell", "legalize").walk() if isinstance(op, scf.For)]
    innermost = [loop for loop in loops if sum(isinstance(op, scf.For) for op in loop.walk()) == 1]
    divisions = [op for loop in innermost for op in loop.walk() if isinstance(op, arith.DivUI | arith.RemUI)]
    assert innermost
    assert all(isinstance(op.operands[1].producer, arith.Constant) for op in divisions)
