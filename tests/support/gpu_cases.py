"""Small graphs that between them reach every GPU schedule, at sizes that no tile divides."""

import numpy as np

from ir import text
from ir.core.builder import Builder
from ir.core.dtypes import from_dtype
from ir.core.module import ModuleOp
from ir.core.operation import Block
from ir.core.types import BF16, F16, F32, I1, I8, I32, I64, UI8, TensorType
from ir.dialects import func, nn
from ir.interp import Interpreter


class Graph:
    """Builds a function of `nn` ops, with seeded values for its inputs."""

    def __init__(self, build, seed=0):
        self.block, self.arrays, self.random = Block(), [], np.random.default_rng(seed)
        self.builder = Builder(self.block)
        outputs = build(self)
        self.builder.op(func.Return, outputs if isinstance(outputs, list) else [outputs])

    def __call__(self, kind, /, *operands, **attributes):
        return self.builder(kind, *operands, **attributes)

    def given(self, array):
        self.arrays.append(array)
        return self.block.add_argument(TensorType(array.shape, from_dtype(array.dtype)))

    def input(self, *shape):
        return self.given(self.random.standard_normal(shape, np.float32))

    def integers(self, dtype, *shape):
        return self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    def constant(self, value, element=None):
        return nn.constant(self.builder, value, element)

    def weight(self, *shape):
        return self.constant(self.random.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:]) ** 0.5))

    def conv(self, x, filters, size, stride=1, dilation=1, groups=1, pads=None):
        rank = len(x.shape) - 2
        weights = self.weight(filters, x.shape[1] // groups, *[size] * rank)
        geometry = {"strides": [stride] * rank, "dilations": [dilation] * rank, "pads": pads or [size // 2] * 2 * rank}
        return self(nn.Conv, x, weights, self.weight(filters), groups=groups, **geometry)

    def pool(self, kind, x, size, stride, pad=0):
        return self(kind, x, kernel_shape=[size] * 2, strides=[stride] * 2, dilations=[1, 1], pads=[pad] * 4)

    def linear(self, x, width):
        return self(nn.Add, self(nn.MatMul, x, self.weight(x.shape[-1], width)), self.weight(width))

    def layer_norm(self, x):
        return self(nn.LayerNorm, x, self.weight(x.shape[-1]), self.weight(x.shape[-1]), epsilon=1e-5)

    def module(self):
        """A new copy."""
        module = ModuleOp.empty()
        types = ([value.type for value in values] for values in (self.block.arguments, self.block.terminator.operands))
        body = module.block.append(func.Func.create("main", *types)).regions[0].block
        copies = dict(zip(self.block.arguments, body.arguments, strict=True))
        for op in self.block:
            body.append(op.clone(copies))
        return module

    def save(self, path):
        text.save(self.module(), path)

    @property
    def inputs(self):
        return {f"arg{number}": array for number, array in enumerate(self.arrays)}

    def check(self, outputs, tolerance=2e-5):
        """Compare with the interpreter."""
        module = self.module()
        with np.errstate(all="ignore"):
            expected = Interpreter(module).call(module.block.first, self.arrays)
        for actual, wanted in zip(outputs, expected, strict=True):
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
            if wanted.dtype.kind in "biu":
                np.testing.assert_array_equal(actual, wanted)
            else:
                bound = tolerance if wanted.itemsize == 4 else 1e-2
                np.testing.assert_allclose(actual.astype(np.float32), wanted.astype(np.float32), bound, bound)


def encoder_layer(g, x, mask, heads):
    batch, length, width = x.shape

    def by_head():
        split = g(nn.Reshape, g.linear(x, width), shape=[batch, length, heads, width // heads])
        return g(nn.Transpose, split, permutation=[0, 2, 1, 3])

    mixed = g(nn.Attention, by_head(), by_head(), by_head(), mask, scale=(width // heads) ** -0.5)
    mixed = g(nn.Reshape, g(nn.Transpose, mixed, permutation=[0, 2, 1, 3]), shape=x.shape)
    x = g.layer_norm(g(nn.Add, g.linear(mixed, width), x))
    return g.layer_norm(g(nn.Add, g.linear(g(nn.Gelu, g.linear(x, 4 * width)), width), x))


def encoder(g, length=19, width=24, heads=3, layers=1, words=50):
    ids, attended = g.given(g.random.integers(-words, words, (1, length))), g.given(np.arange(length)[None] % 7)
    x = g.layer_norm(g(nn.Add, g(nn.Gather, g.weight(words, width), ids), g.weight(length, width)))
    ignored = g(nn.Cast, g(nn.Compare, attended, g.constant(0, I64), predicate="eq"), to=F32)
    mask = g(nn.Reshape, g(nn.Mul, ignored, g.constant(-1e4, F32)), shape=[1, 1, 1, length])
    for _ in range(layers):
        x = encoder_layer(g, x, mask, heads)
    return x


def residual_network(g, size=18, width=8, stages=(1,), classes=10):
    x = g.pool(nn.MaxPool, g(nn.Relu, g.conv(g.input(1, 3, size, size), width, 7, 2)), 3, 2, 1)
    for stage, blocks in enumerate(stages):
        for block in range(blocks):
            inner, stride = width << stage, 2 if stage and not block else 1
            y = g.conv(g(nn.Relu, g.conv(g(nn.Relu, g.conv(x, inner, 1)), inner, 3, stride)), 4 * inner, 1)
            x = g(nn.Relu, g(nn.Add, y, x if block else g.conv(x, 4 * inner, 1, stride)))
    return g.linear(g(nn.Reshape, g(nn.Reduce, x, kind="mean", axes=[2, 3]), shape=x.shape[:2]), classes)


def hidden_keys(g):
    keys, visible = g.random.standard_normal((2, 9, 4)).astype(np.float32), np.arange(9) < 6
    keys[:, 6:] = [[np.nan], [np.inf], [3e38]]
    mask = g.given(np.where(visible, 0, -np.inf).astype(np.float32))
    return g(nn.Attention, g.input(2, 5, 4), g.given(keys), g.input(2, 9, 3), mask, g.given(visible), scale=2.0)


def matmuls(g):
    transposed = g(nn.Transpose, g.input(2, 1, 21, 9), permutation=[0, 1, 3, 2])
    return [
        g(nn.MatMul, g.input(3, 5, 9), transposed),
        g.linear(g.input(2, 35, 33), 67),
        g(nn.MatMul, g.input(40, 1), g.input(1, 3)),
        g(nn.MatMul, g.input(70, 19), g.input(19, 1)),
    ]


def split_sum(g):
    return g(nn.Tanh, g.linear(g(nn.Mul, g.input(3, 1001), g.constant(0.05, F32)), 37))


def convolutions(g):
    return [
        g.conv(g.input(2, 6, 9, 11), 10, 3, stride=2, dilation=2, groups=2, pads=[2, 0, 1, 3]),
        g.conv(g.input(1, 32, 7, 7), 20, 3),
        g.conv(g.input(2, 3, 31), 5, 5),
        g.conv(g.input(1, 2, 4, 5, 3), 3, 2),
        g(nn.Conv, g.input(1, 4, 6, 6), g.input(5, 4, 2, 3), strides=[1, 2], dilations=[1, 1], pads=[0, 1, 0, 1]),
    ]


def depthwise(g):
    return [
        g(nn.Clamp, g.conv(g.input(2, 5, 7, 7), 5, 3, groups=5), low=0.0, high=6.0),
        g.conv(g.input(1, 3, 71, 75), 6, 5, stride=2, dilation=2, groups=3, pads=[1, 2, 3, 0]),
    ]


def pools(g):
    x = g.input(2, 3, 13, 9)
    return [g.pool(nn.AveragePool, x, 4, 2, 1), g.pool(nn.AveragePool, x, 7, 3, 2), g.pool(nn.MaxPool, x, 9, 1)]


def reductions(g):
    x, counts = g.input(3, 45, 70), g.given(g.integers(np.int64, 5, 3000))
    axes = {"max": [2], "mean": [0, 2], "add": [1], "min": [0, 1, 2]}
    some = g(nn.Reduce, g(nn.Compare, x, g.constant(2.5, F32), predicate="gt"), kind="max", axes=[1])
    totals = [g(nn.Reduce, x, kind=kind, axes=chosen) for kind, chosen in axes.items()]
    return [*totals, some, g(nn.Reduce, counts, kind="add", axes=[1])]


def long_reductions(g):
    mean = g(nn.Reduce, g(nn.Abs, g.input(3, 23, 907)), kind="mean", axes=[1, 2])
    columns = g(nn.Reduce, g.given(g.integers(np.int8, 1031, 2, 19)), kind="min", axes=[0])
    halves = g(nn.Reduce, g(nn.Cast, g.input(16411), to=F16), kind="add", axes=[0])
    some = g(nn.Reduce, g.given(np.arange(2 * 16411).reshape(2, -1) == 16410), kind="max", axes=[1])
    return [g(nn.Sqrt, mean), columns, halves, some]


def normalisations(g):
    scores = g.random.standard_normal((5, 130), np.float32) * 50
    scores[1, 3], scores[2, 4:] = np.nan, -np.inf
    return [
        g(nn.Softmax, g.given(scores), axis=1),
        g(nn.Softmax, g.input(2, 21, 5, 7), axis=1),
        g(nn.Log, g(nn.Softmax, g.input(2, 2600), axis=1)),
        g.layer_norm(g(nn.Add, g.input(3, 5, 77), g.constant(3, F32))),
    ]


def movement(g):
    x = g.input(4, 5, 6)
    sliced = g(nn.Slice, g(nn.Neg, x), starts=[3, 0, 1], sizes=[4, 5, 2], steps=[-1, 1, 3])
    joined = g(nn.Concat, [x, sliced, g(nn.Broadcast, g.input(5, 1), shape=[4, 5, 3])], axis=2)
    padded = g(nn.Pad, g(nn.Transpose, joined, permutation=[2, 0, 1]), low=[1, 0, 2], high=[0, 3, 1], value=7.0)
    return g(nn.Gather, padded, g.given(np.array([[0, -1], [6, -7]], np.int32)), axis=1)


def shared_values(g):
    x = g.conv(g.input(1, 4, 5, 5), 4, 1)
    gated = g(nn.Mul, x, g(nn.Sigmoid, x))
    squeezed = g(nn.Sqrt, g(nn.Abs, g(nn.Reduce, gated, kind="mean", axes=[2, 3])))
    return [g(nn.Div, gated, squeezed), gated]


def integers(g):
    a, b = (g.integers(np.int32, 40) >> np.arange(40, dtype=np.int32) % 31 for _ in range(2))
    a[:3], b[:3] = (-(2**31), 5, 9), (-1, 0, -1)
    a, b, small = g.given(a), g.given(b), g.given(g.integers(np.uint8, 40))
    mixed = g(nn.Xor, g(nn.Add, g(nn.Div, a, b), g(nn.Rem, b, a)), g(nn.Mul, g(nn.Abs, a), b))
    shifted = g(nn.ShiftRight, g(nn.Mul, small, small), g(nn.And, small, g.constant(15, UI8)))
    chosen = g(nn.Select, g(nn.Cast, shifted, to=I1), g(nn.Cast, mixed, to=I8), g(nn.Cast, small, to=I8))
    return [mixed, g(nn.Cast, chosen, to=I64), g(nn.Cast, g(nn.Mul, g.input(40), g.constant(99, F32)), to=I32)]


def quantized(g):
    x, weights = g.given(g.integers(np.uint8, 1, 5, 6, 6)), g.constant(g.integers(np.int8, 7, 5, 3, 3))
    geometry = {"strides": [1, 1], "dilations": [1, 1], "pads": [1] * 4}
    sums = g(nn.Conv, x, weights, g.constant(np.arange(7, dtype=np.int32)), zero_point=120, **geometry)
    scale, shift = g.constant(1_500_000_000, I32), g.constant(-8, I32)
    return [
        g(nn.Requantize, sums, g.constant(0.002, F32), to=UI8, zero_point=100),
        g(nn.Requantize, sums, scale, shift, to=I8, rounding="double"),
    ]


def half_precision(g):
    def product(element):
        a, b = (g(nn.Cast, g.input(*shape), to=element) for shape in ((9, 20), (20, 7)))
        return g(nn.Softmax, g(nn.MatMul, a, b), axis=1)

    return [product(F16), product(BF16)]


CASES = {
    case.__name__: case
    for case in (
        encoder, residual_network, matmuls, split_sum, convolutions, depthwise, pools, reductions, normalisations,
        long_reductions, movement, shared_values, integers, quantized, half_precision, hidden_keys,
    )
}  # fmt: skip
