"""Graphs that fire the rules of `canonicalize`, on NaN, infinities, zeros, halves, and tiny and huge values."""

import math

import numpy as np
from onnx import TensorProto, helper
from support.onnx_graphs import Graph

BFLOAT16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
TYPES = {  # The greatest value, a large one whose square overflows, the least, and the tolerance.
    np.dtype(np.float32): (3e38, 1e30, 1e-45, 1e-5),
    np.dtype(np.float16): (6e4, 300, 6e-8, 4e-3),
    BFLOAT16: (3e38, 1e30, 1e-40, 3e-2),
}


class SpecialGraph(Graph):
    """Its numbers are those of `drawn_as`, held as `dtype`."""

    def __init__(self, seed, drawn_as, dtype):
        super().__init__(22, seed)
        self.drawn_as, self.dtype = drawn_as, dtype
        self.element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def number(self, value):
        return np.asarray(value).astype(self.drawn_as).astype(self.dtype)

    def w(self, *shape):
        """Ordinary numbers of one magnitude, with special ones among them."""
        greatest, large, least, _ = TYPES[self.drawn_as]
        special = [np.nan, np.inf, 0, 0.5, 1, 1.5, 2.5, greatest, large, 1 / large, least]
        picks = self.random.choice(special, shape) * self.random.choice([1, -1], shape)
        ordinary = self.random.standard_normal(shape) * self.random.choice([1, 1, 1, large, 1 / large])
        return self.number(np.where(self.random.random(shape) < self.random.choice([0, 0.05, 0.5]), picks, ordinary))

    def x(self, *shape):
        return self.input(self.w(*shape))

    def flags(self, *shape):
        return self.input(self.random.random(shape) < 0.6)

    def one_of(self, *values):
        return self.number(self.random.choice(values))

    def integers(self, *shape, dtype=np.int8):
        return self.random.integers(-128, 128, shape).astype(dtype)

    def scale(self):
        """A power of two, so that halves are exact and every integer result must stay as it is."""
        return np.float32(2.0 ** self.random.choice([-90, -2, -1, -1, 0, 0, 1, 90]))

    def dequantized(self, *shape):
        return self.DequantizeLinear(self.input(self.integers(*shape)), self.scale(), self.integers())

    def quantized(self, x):
        return self.QuantizeLinear(x, self.scale(), self.integers())


def identities(g):
    x, zero, one = g.x(40), g.one_of(0.0, -0.0), g.number(1)
    same = g.Add(zero, x), g.Sub(x, zero), g.Mul(x, zero), g.Mul(x, one), g.Div(x, one), g.Pow(x, one), g.Sub(x, x)
    # A reciprocal shows the sign of a zero.
    return [*map(g.Reciprocal, same), g.Sub(x, g.w(40)), g.Div(x, g.w()), g.Pow(x, g.one_of(2, 3))]


def bounds(g):
    x, low, high = g.x(40), g.w(), g.w()
    relu = g.Relu(g.Clip(x, g.number(0), g.number(np.inf)))
    return [g.Min(g.Max(x, low), high), g.Max(g.Min(g.Neg(x), high), low), g.Min(g.Relu(g.x(9)), high), relu]


def clamp_without_top(g):
    return [g.Min(g.Relu(g.x(40)), g.number(np.inf))]


def choices(g):
    x, known = g.x(40), np.array(g.random.random() < 0.5)
    wide = g.Cast(g.Cast(x, to=TensorProto.DOUBLE), to=g.element)
    return [g.Where(g.And(g.flags(40), known), x, g.x(40)), g.Where(g.flags(40), x, x), wide]


def reductions(g):
    x = g.x(2, 9, 3)
    pools = g.AveragePool(x, kernel_shape=[3]), g.MaxPool(x, kernel_shape=[3])
    return [*pools, g.ReduceMax(g.x(9, 1), [1]), g.LogSoftmax(x)]


def movements(g):
    turned = g.Transpose(g.x(2, 3, 4), perm=[2, 0, 1])
    joined = g.Concat(g.Concat(g.x(2), g.x(3), axis=0), g.x(1), axis=0)
    return [
        g.Transpose(g.Mul(turned, g.w(4, 1, 3)), perm=[1, 2, 0]),
        g.Reshape(g.Transpose(g.Reshape(g.x(2, 3), [2, 3, 1])), [3, 2]),
        g.Transpose(g.x(1, 6)),
        g.Neg(g.Expand(g.x(5), [3, 5])),
        g.Gather(joined, [1, 3, 5]),
    ]


def constants(g):
    hidden = g.RNN(g.w(70, 1, 1), g.number([[[0.5]]]), g.number([[[0.5]]]), hidden_size=1)
    return [g.Mul(g.w(99), g.w(99)), hidden, g.Add(g.x(3), g.w(3))]


def layer_norm(g):
    x = g.x(6, 4)
    centred = g.Sub(x, g.ReduceMean(x, [1]))
    deviation = g.Sqrt(g.Add(g.ReduceMean(g.Mul(centred, centred), [1]), g.number(1e-3)))
    return [g.Add(g.Mul(g.Div(centred, deviation), g.w(4)), g.w(4))]


def gelu(g):
    x, n = g.x(40), g.number
    cubic = g.Mul(g.Add(x, g.Mul(g.Pow(x, n(3)), n(0.044715))), n(math.sqrt(2 / math.pi)))
    curves = g.Erf(g.Div(x, n(math.sqrt(2)))), g.Tanh(cubic)
    # The sum keeps the result away from zero, where `1 + curve` cancels to noise and `nn.gelu` does not.
    return [g.Sub(g.Mul(g.Mul(x, n(0.5)), g.Add(curve, n(1))), g.input(n(3))) for curve in curves]


def attention(g):
    keys, visible = g.number(g.normal(2, 3, 6)), g.random.random(6) < 0.6
    keys = np.where(visible, keys, g.w(2, 3, 6))
    scale = g.one_of(0.25, 2, 1 / TYPES[g.drawn_as][1])
    scores = g.Mul(g.MatMul(g.Mul(g.input(g.number(g.normal(2, 4, 3))), scale), g.input(keys)), scale)
    scores = g.Where(g.input(visible), scores, g.one_of(-np.inf, -TYPES[g.drawn_as][0]))
    scores = g.Add(scores, g.number(np.where(g.random.random((4, 6)) < 0.2, -np.inf, 0)))
    return [g.MatMul(g.Softmax(scores), g.Abs(g.x(2, 6, 5)))]


def convolution(g):
    def layer(*bias):
        return g.Conv(g.Pad(g.x(1, 1, 9), [0, 0, 1, 0, 0, 1]), g.w(3, 1, 1), *bias)

    return [g.Mul(layer(), g.w(3, 1)), g.Div(layer(g.w(3)), g.w(3, 1)), g.Add(layer(g.w(3)), g.w(3, 1))]


def dense_layer(g):
    def product():
        return g.MatMul(g.x(9, 1), g.w(1, 3))

    biased = g.Add(g.Add(product(), g.w(3)), g.w(3))
    return [g.Mul(product(), g.w(3)), g.Div(product(), g.w()), biased, g.MatMul(g.x(2, 1), g.w(1, 1, 3))]


def quantized(g):
    def scale():
        return np.float32(g.random.choice([0.5, 0.25, 2.0**-90, 2.0**90]))

    def integers(*shape, dtype=np.int8):
        return g.random.integers(-9, 9, shape).astype(dtype)

    zero, same, sparse = np.int8(0), scale(), integers(16, 2) * (np.arange(16) < 5)[:, None]
    again = g.QuantizeLinear(g.DequantizeLinear(g.input(integers(40)), same, zero), same, zero)
    sums = g.QuantizeLinear(g.Relu(g.DequantizeLinear(g.input(integers(40, dtype=np.int32)), scale())), scale(), zero)
    x = g.input(integers(3, 4))
    for weights in (integers(4, 16), sparse):
        x = g.QLinearMatMul(x, 0.5, zero, weights, 0.5, zero, 1.0, zero)
    return [again, sums, x]


def softmax_in_f32(g):
    return [g.Cast(g.Softmax(g.Cast(g.x(9, 4), to=TensorProto.FLOAT)), to=g.element)]


def rms_norm(g):
    def deviation(x):
        return g.Sqrt(g.Add(g.ReduceMean(g.Pow(x, g.number(2)), [1]), g.number(1e-3)))

    x, y = g.x(6, 4), g.x(6, 4)
    return [g.Mul(g.Div(x, deviation(x)), g.w(4)), g.Mul(y, g.Reciprocal(deviation(y)))]


def rotary(g):
    x, y = g.x(9, 4), g.x(9, 4)
    halves = g.Concat(g.Neg(g.Slice(x, [2], [4], [1])), g.Slice(x, [0], [2], [1]), axis=1)
    even, odd = g.Split(g.Reshape(y, [9, 2, 2]), axis=2, num_outputs=2, outputs=2)
    pairs = g.Reshape(g.Concat(g.Neg(odd), even, axis=2), [9, 4])
    return [g.Add(g.Mul(each, g.x(9, 4)), g.Mul(turned, g.x(9, 4))) for each, turned in ((x, halves), (y, pairs))]


def decoder_attention(g):
    def repeated(heads):
        return g.Reshape(g.Expand(g.Unsqueeze(g.input(heads), [1]), [2, 2, 6, 3]), [4, 6, 3])

    visible = np.tri(4, 6, 2, bool) & ~np.tri(4, 6, 2 - g.random.choice([4, 6]), bool)
    # Attention need not read what is hidden, so the special values lie where every query sees them.
    values = np.abs(np.where(visible.all(0)[:, None], g.w(2, 6, 3), g.number(g.normal(2, 6, 3))))
    keys = g.Transpose(repeated(g.w(2, 6, 3)), perm=[0, 2, 1])
    scores = g.Where(
        visible, g.MatMul(g.input(g.one_of(0.5, 1) * g.number(g.normal(4, 4, 3))), keys), g.number(-np.inf)
    )
    return [g.MatMul(g.Softmax(scores), repeated(values))]


def embeddings(g):
    def singles(*shape):
        return g.w(*shape).astype(np.float32)

    blocks = g.DequantizeLinear(g.integers(8, 64), singles(8, 2), g.integers(8, 2), axis=1, block_size=32)
    by_row, by_column = (g.DequantizeLinear(g.integers(130, 130), singles(130), axis=axis) for axis in (0, 1))
    wide = g.Cast(g.w(130, 130), to=TensorProto.DOUBLE)
    return [g.Gather(table, g.input([[0, -1], [5, 2]])) for table in (blocks, by_row, by_column, wide)]


def quantized_round_trip(g):
    grid = g.scale(), g.integers(dtype=np.int16)
    return [g.QuantizeLinear(g.DequantizeLinear(g.input(np.int16([-32768, -1, 0, 1, 32767])), *grid), *grid)]


def quantized_picking(g):
    def joined():
        return g.Concat(g.dequantized(9), g.input(g.w(40).astype(np.float32)), axis=0)

    padded = [g.Pad(g.dequantized(9), [1, 1], np.float32(fill)) for fill in (np.nan, -np.inf, g.w())]
    pooled = g.MaxPool(g.dequantized(1, 2, 9), kernel_shape=[2], pads=[1, 1])
    return [g.quantized(x) for x in (joined(), g.Relu(joined()), *padded, g.Relu(padded[0]), g.Relu(pooled))]


def quantized_arithmetic(g):
    results = [g.node(op, g.dequantized(40), g.dequantized(40)) for op in ("Add", "Sub", "Mul")]
    return [*map(g.quantized, results), g.quantized(g.Relu(results[0])), g.quantized(g.Abs(g.dequantized(40)))]


def quantized_sums(g):
    x, window = g.dequantized(1, 4, 4, 4), {"kernel_shape": [2, 2], "pads": [1, 1, 1, 1]}
    pools = (g.AveragePool(x, count_include_pad=flag, **window) for flag in (0, 1))
    return list(map(g.quantized, (g.ReduceMean(x, [2]), g.Relu(g.ReduceSum(x, [3])), *pools)))


def open_length(g):
    x = g.input(g.w(5, 4))
    g.inputs[-1] = x._replace(shape=("length", 4))
    length = g.Shape(x, end=1)
    places = g.Range(np.int64(0), g.Squeeze(length), np.int64(1))
    rows = g.Slice(g.w(9, 4), [0], length, [0])._replace(shape=x.shape)
    splat = g.Transpose(g.Expand(g.w(1, 1), g.Shape(x))._replace(shape=x.shape))
    nothing = g.Slice(x, [0], [0], [1])
    return [g.Gather(g.w(9, 4), places), g.Add(x, rows), splat, g.ReduceMax(nothing, [1])]


CASES = [
    identities, bounds, clamp_without_top, choices, reductions, movements, constants, layer_norm, gelu, attention,
    convolution, dense_layer, quantized, softmax_in_f32, rms_norm, rotary, decoder_attention, embeddings,
    quantized_round_trip, quantized_picking, quantized_arithmetic, quantized_sums, open_length,
]  # fmt: skip
