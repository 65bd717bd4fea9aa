"""Networks that between them reach every path of the host's float kernels."""

import numpy as np
from support.layers import Network

from ir.dialects import nn


def convolution(shape, outputs, **options):
    def case(n):
        return n.relu(n.conv(n.input(*shape), outputs, **options))

    return case


def computed_weights(shape, weights, **options):
    return lambda n: n.build(nn.Conv, n.input(*shape), n.input(*weights), n.input(weights[0]), **options)


def pooling(kind, shape, **options):
    return lambda n: n.pool(kind, n.input(*shape), **options)


def residual(shape):
    def case(n):
        x = n.conv(n.input(*shape), shape[1])
        y = n.conv(n.relu(n.conv(x, shape[1], 3, pad=1)), shape[1], 3, pad=1)
        return n.conv(n.relu(n.build(nn.Add, y, x)), 8)

    return case


def inverted_residual(shape, expanded, size=3, stride=1):
    def case(n):
        x = n.conv(n.input(*shape), shape[1])
        y = n.conv(n.relu(n.conv(x, expanded)), expanded, size, stride, size // 2, groups=expanded)
        y = n.conv(n.build(nn.Mul, y, n.build(nn.Sigmoid, y)), shape[1])
        return n.build(nn.Add, y, x) if stride == 1 else y

    return case


def rectified(shape, outputs, **options):
    def case(n):
        x = n.relu(n.conv(n.input(shape[0], 3, *shape[2:]), shape[1]))
        y = n.conv(x, outputs, **options)
        return n.relu(n.build(nn.Add, y, n.conv(x, outputs, **options)))

    return case


def stem(n):
    return n.pool(nn.MaxPool, n.relu(n.conv(n.input(2, 3, 122, 117), 72, 7, 2, 3)), 3, 2, 1)


def dense_block(n):
    x = n.conv(n.input(1, 5, 9, 9), 21)
    joined = n.build(nn.Concat, [x, n.conv(x, 32, 3, pad=1), n.conv(x, 7)], axis=1)
    return n.conv(n.relu(n.build(nn.Mul, joined, n.weights(60, 1, 1))), 16), n.pool(nn.AveragePool, joined, 2, 2)


def channel_shuffle(n):
    x = n.reshape(n.conv(n.input(1, 4, 6, 6), 36), 1, 3, 12, 6, 6)
    return n.conv(n.reshape(n.transpose(x, 0, 2, 1, 3, 4), 1, 36, 6, 6), 36, 3, pad=1, groups=36)


def classifier(n):
    features = n.build(nn.Reduce, n.conv(n.input(3, 4, 7, 7), 70), kind="mean", axes=[2, 3])
    return n.build(nn.Softmax, n.linear(n.reshape(features, 3, 70), 101), axis=1)


def products(left, right, transposed=False):
    def case(n):
        a, b = n.input(*left), n.input(*right)
        return n.build(
            nn.MatMul, a, n.transpose(b, *range(len(right) - 2), len(right) - 1, len(right) - 2) if transposed else b
        )

    return case


def encoder(batch, length, heads, depth, mask_shape=None):
    def case(n):
        width = heads * depth
        x = n.input(batch, length, width)
        split = [n.transpose(n.reshape(n.linear(x, width), batch, length, heads, depth), 0, 2, 1, 3) for _ in range(3)]
        mask = None
        if mask_shape:
            values = np.where(n.random.random(mask_shape) < 0.3, -np.inf, 0).astype(n.dtype)
            values[..., 0] = 0
            mask = n.input(values=values)
        mixed = n.build(nn.Attention, *split, mask, scale=depth**-0.5)
        y = n.build(nn.Add, n.linear(n.reshape(n.transpose(mixed, 0, 2, 1, 3), batch, length, width), width), x)
        y = n.build(nn.LayerNorm, y, n.weights(width), n.weights(width), epsilon=1e-5)
        return n.build(nn.Gelu, n.linear(y, 50))

    return case


def reductions(n):
    x = n.input(5, 37, 150)
    kinds = (("add", [2]), ("max", [1]), ("min", [0, 2]), ("mean", [0, 1, 2]))
    return (*(n.build(nn.Reduce, x, kind=kind, axes=axes) for kind, axes in kinds), n.build(nn.Softmax, x, axis=1))


def ragged_reductions(n):
    """Each leaves over a few vectors and a part of one."""
    x = n.input(3, 95, 63)
    return n.build(nn.Reduce, x, kind="max", axes=[1]), n.build(nn.Softmax, n.transpose(x, 0, 2, 1), axis=2)


def movements(n):
    x = n.input(4, 19, 33)
    padded = n.build(nn.Pad, n.relu(x), low=[0, 1, 2], high=[1, 0, 16], value=3.0)
    backwards = n.build(nn.Slice, x, starts=[3, 0, 32], sizes=[2, 19, 11], steps=[-2, 1, -3])
    picked = n.build(nn.Gather, x, n.input(values=np.array([[32, -1], [0, 5]])), axis=2)
    return padded, backwards, n.linear(picked, 9), n.transpose(x, 2, 0, 1), n.build(nn.Concat, [x, n.relu(x)], axis=0)


def shuffles(n):
    """Fused whole, these would need an index with billions of divisions."""
    x = n.linear(n.input(2, 3, 5, 7, 11, 4), 8)
    for turn in range(16):
        x = n.reshape(n.transpose(x, 3, 1, 4, 0, 2, 5), *np.roll([2, 3, 5, 7, 11], turn).tolist(), 8)
    return x


CASES = {
    "pointwise": convolution((2, 19, 9, 11), 53),
    "normalised planes": lambda n: n.conv(n.relu(n.build(nn.Mul, n.input(2, 19, 5, 21), n.weights(19, 1, 1))), 8, 2),
    "strided pointwise": convolution((1, 32, 15, 15), 24, stride=2, bias=False),
    "first layer": convolution((1, 3, 33, 31), 32, size=3, stride=2, pad=1),
    "uneven window": convolution((2, 17, 12, 13), 20, size=(1, 5), stride=(2, 1), pad=(0, 3, 2, 1)),
    "dilated": convolution((1, 16, 14, 14), 16, size=3, pad=4, dilation=4),
    "clipped": convolution((2, 20, 14, 15), 37, size=3, pad=12, dilation=12),
    "clipped in parts": lambda n: n.conv(n.conv(n.input(1, 4, 11, 17), 1024), 70, 3, (2, 1), (9, 7, 8, 7), (9, 7)),
    "clipped to nothing": convolution((1, 32, 4, 30), 64, size=(2, 3), stride=(1, 2), pad=9, dilation=9, groups=2),
    "unpadded": convolution((1, 6, 10, 9), 5, size=3),
    "one axis": convolution((2, 20, 301), 35, size=3, stride=2, pad=1),
    "three axes": convolution((1, 3, 5, 6, 7), 4, size=2, pad=1),
    "volume winograd": convolution((2, 16, 3, 13, 12), 32, size=3, pad=1),
    "strided volume": convolution(
        (1, 20, 7, 9, 18), 24, size=(3, 2, 3), stride=2, pad=(2, 0, 1, 1, 1, 0), dilation=(2, 1, 1)
    ),
    "grouped volume": convolution((2, 18, 4, 5, 9), 20, size=(2, 3, 1), pad=1, groups=2),
    "frames": lambda n: n.conv(n.conv(n.input(1, 5, 4, 3, 9), 19), 21, size=(3, 1, 1), pad=(1, 0, 0, 1, 0, 0)),
    "four axes": convolution((2, 3, 4, 3, 5, 6), 9, size=2, stride=(1, 2, 1, 1), pad=1),
    "computed weights": computed_weights((2, 10, 9, 11), (38, 5, 3, 2), groups=2, pads=(1, 0, 1, 1)),
    "computed volume weights": computed_weights((1, 7, 4, 5, 6), (70, 7, 2, 3, 2)),
    "wide groups": convolution((1, 48, 9, 9), 60, size=3, pad=1, groups=3),
    "narrow groups": convolution((1, 40, 9, 9), 40, size=3, pad=1, groups=10),
    "strided narrow groups": convolution((1, 24, 11, 13), 24, size=5, stride=2, pad=2, groups=3),
    "depth multiplier": convolution((1, 6, 9, 9), 12, size=3, pad=1, groups=6),
    "depthwise": convolution((2, 83, 21, 20), 83, size=5, stride=2, pad=2, groups=83),
    "winograd": residual((1, 32, 24, 24)),
    "ragged winograd": residual((2, 35, 27, 22)),
    "dilated winograd": convolution((2, 32, 30, 23), 40, size=3, pad=(2, 1, 0, 3), dilation=(2, 3)),
    "sparse": rectified((2, 200, 9, 11), 107),
    "sparse in one block": rectified((1, 61, 20, 20), 96, stride=2, bias=False),
    "sparse window": rectified((2, 139, 11, 9), 100, size=(3, 2), stride=2, pad=(1, 2, 2, 0), dilation=(1, 2)),
    "sparse column": rectified((1, 128, 7, 8), 96, size=(3, 1), stride=(1, 2), pad=1),
    "sparse matmul": lambda n: n.linear(n.relu(n.linear(n.input(2, 25, 8), 257)), 144),
    "max pool": pooling(nn.MaxPool, (1, 21, 13, 13), size=3, stride=2, pad=(1, 0, 1, 2)),
    "average pool": pooling(nn.AveragePool, (2, 70, 9, 8), size=3, pad=1),
    "large pool": pooling(nn.AveragePool, (1, 8, 40, 40), size=33, stride=4, pad=2, count_include_pad=True),
    "stem": stem,
    "inverted residual": inverted_residual((1, 24, 57, 56), 144),
    "strided inverted residual": inverted_residual((2, 11, 45, 47), 67, size=5, stride=2),
    "dense block": dense_block,
    "channel shuffle": channel_shuffle,
    "classifier": classifier,
    "strassen": lambda n: n.linear(n.build(nn.Tanh, n.input(1, 403, 768)), 1046),
    "deep strassen": lambda n: n.conv(n.conv(n.input(1, 2, 14, 14), 2048), 1024),
    "tall matmul": lambda n: n.linear(n.input(1031, 67), 45),
    "batched matmul": products((2, 1, 37, 29), (3, 29, 51)),
    "short matmul": products((3, 40), (40, 21)),
    "transposed matmul": products((2, 33, 20), (2, 35, 20), transposed=True),
    "one column": products((37, 150), (150, 1)),
    "one row, transposed": products((1, 150), (37, 150), transposed=True),
    "few rows, transposed": products((5, 150), (137, 150), transposed=True),
    "attention": encoder(1, 64, 2, 32),
    "masked attention": encoder(2, 37, 3, 12, (2, 1, 1, 37)),
    "full mask": encoder(1, 50, 2, 20, (50, 50)),
    "long attention": encoder(1, 301, 2, 44, (1, 1, 1, 301)),
    "one token": encoder(1, 1, 2, 8),
    "reductions": reductions,
    "movements": movements,
    "shuffles": shuffles,
    "ragged reductions": ragged_reductions,
}


def network(name, dtype=np.float32):
    n = Network(dtype)
    results = CASES[name](n)
    return n.returning(*(results if isinstance(results, tuple) else (results,)))
