"""A small TFLite model for each operator that `tflite_cases` leaves out, in whatever type it is built with."""

from functools import partial

import numpy as np

INT32, BOOL = np.int32, np.bool_


def _positive(m, shape):
    """An input whose real values are above zero."""
    x = m.input(shape)
    if x.scale:
        x.sample = lambda: m.random.integers(x.zero_point + 1, np.iinfo(x.dtype).max, shape)
    else:
        x.sample = lambda: abs(m.sample(shape)) + (1 if m.dtype == INT32 else 0.1)
    return x


def _indices(m, shape, end, start=0):
    return m.input(shape, INT32, sample=lambda: m.random.integers(start, end, shape))


def unary(kind, positive=False, gain=1, **options):
    def describe(m):
        x, y = _positive(m, (5, 401)) if positive else m.input((5, 401)), m.tensor((5, 401))
        y.scale = y.scale and y.scale * gain
        m.op(kind, [x], y, **options)

    return describe


def binary(kind, dtype=None, gain=1, keeps_scale=False, **options):
    def describe(m):
        a, b = m.input((3, 5, 67)), _positive(m, (5, 67)) if "DIV" in kind or "MOD" in kind else m.input((5, 67))
        y = m.like(a) if keeps_scale else m.tensor(a.shape, dtype)
        y.scale = y.scale and y.scale * gain
        if kind.endswith("EQUAL") and m.dtype != BOOL:
            b.scale, b.zero_point = a.scale and a.scale * 2, a.zero_point
            a.sample, b.sample = (partial(m.random.integers, x.zero_point, x.zero_point + 5, x.shape) for x in (a, b))
        if kind == "DIV" and a.scale:
            # For a dividend within a step of zero, TFLite shifts by more than C defines.
            a.sample = lambda: np.where(abs((q := m.sample(a.shape)).astype(int) - a.zero_point) < 4, 127, q)
        m.op(kind, [a, b], y, **options)

    return describe


def moved(kind, shape, result, *lists, **options):
    """An operator that takes one tensor and some constant lists, and keeps its scale."""

    def describe(m):
        x = m.input(shape)
        y = [m.like(x, each) for each in result] if isinstance(result, list) else m.like(x, result)
        m.op(kind, [x, *map(m.integers, lists)], y, **options)

    return describe


def _prelu(m):
    x, slopes = m.input((2, 4, 5, 19)), m.constant(m.sample((1, 1, 19), np.int8 if m.dtype == np.int16 else None))
    slopes.scale = slopes.scale and slopes.scale / 8
    m.op("PRELU", [x, slopes], m.tensor(x.shape))


def _add_n(m):
    x = m.input((3, 101))
    others = [m.input(x.shape, scale=x.scale, zero_point=x.zero_point) for _ in range(2)]
    m.op("ADD_N", [x, *others], m.tensor(x.shape, scale=x.scale and x.scale * 4))


def _summed(m, kind, shape, axes, **options):
    x = m.input((3, 6, 19))
    m.op(kind, [x, m.integers(axes)], m.tensor(shape, scale=x.scale and x.scale * 5), **options)


def _arg(m, kind):
    m.op(kind, [m.input((3, 50, 7)), m.integers([1])], m.tensor((3, 7), INT32), OutputType="INT32")


def _fixed_output(m, kind, shape, scale, zero_point, dtype=None, **options):
    quantization = {} if m.dtype == np.float32 else {"scale": scale, "zero_point": zero_point}
    m.op(kind, [m.input(shape)], m.tensor(shape, dtype, **quantization), **options)


def _transpose_conv(m, window, strides, padding, bias=True, weights=None):
    x = m.input((2, 4, 5, 6))
    axes = zip(x.shape[1:3], window, strides, strict=True)
    shape = (2, *(size * step if padding == "SAME" else (size - 1) * step + taps for size, taps, step in axes), 7)
    options = {"Padding": padding, "StrideH": strides[0], "StrideW": strides[1], "FusedActivationFunction": "RELU6"}
    m.layer("TRANSPOSE_CONV", x, (7, *window, 6), shape, 0, bias, m.dtype != np.uint8, 2, weights, **options)
    inputs = m.operators[-1][1]
    inputs[:] = m.integers(shape), inputs[1], x, *[inputs[2]] * bias


def _batch_matmul(m, is_constant, transposes):
    a, shape = m.input((2, 3, 40, 5) if transposes else (2, 3, 5, 40)), (3, 7, 40) if transposes else (1, 40, 7)
    b = m.constant(m.sample(shape)) if is_constant else m.input(shape)
    y = m.tensor((2, 3, 5, 7), scale=a.scale and a.scale * b.scale * 15 * np.iinfo(m.dtype).max)
    m.op("BATCH_MATMUL", [a, b], y, AdjX=transposes, AdjY=transposes)


def _long_sum(m):
    """Weights and inputs of one sign, so that the sums of `int16` pass 32 bits."""
    x = _positive(m, (3, 2500))
    m.dense(x, 9, gain=0.02)
    weights = m.operators[-1][1][1]
    weights.data = abs(weights.data)


def _split(m):
    x = m.input((2, 6, 5))
    m.op("SPLIT", [m.integers(-2), x], [m.like(x, (2, 2, 5)) for _ in range(3)], NumSplits=3)


def _select(m):
    x = m.input((4, 33))
    m.op("SELECT_V2", [m.input((4, 1), BOOL), x, m.input((33,), scale=x.scale, zero_point=x.zero_point)], m.like(x))


def _gather(m, shape, result, **options):
    x = m.input((3, 4, 6, 5))
    m.op("GATHER", [x, _indices(m, shape, 6)], m.like(x, result), Axis=2, **options)


def _gather_nd(m):
    x = m.input((4, 6, 5))
    m.op("GATHER_ND", [x, _indices(m, (3, 2, 2), 4)], m.like(x, (3, 2, 5)))


def _embedding(m, dtype):
    table = m.constant(m.sample((9, 12), dtype), zero_point=0)
    m.op("EMBEDDING_LOOKUP", [_indices(m, (5,), 9), table], m.like(table, (5, 12)) if not dtype else m.tensor((5, 12)))


def _update(m):
    x = m.input((4, 6, 5))
    update = m.input((2, 3, 5), scale=x.scale, zero_point=x.zero_point)
    m.op("DYNAMIC_UPDATE_SLICE", [x, update, _indices(m, (3,), 6, -1)], m.like(x))


def _computed_slice(m):
    x = m.input((7, 9))
    m.op("SLICE", [x, _indices(m, (2,), 4), m.integers([3, 5])], m.like(x, (3, 5)))


def _filled(m):
    x = m.input((3, 4))
    zeros = m.op("ZEROS_LIKE", [x], m.like(x))
    full = m.op("FILL", [m.integers([3, 4]), m.input((), scale=x.scale, zero_point=x.zero_point)], m.like(x))
    m.op("CONCATENATION", [x, zeros, full], m.like(x, (9, 4)), Axis=0)


def _broadcast_args(m):
    a, b = m.input((4,), sample=lambda: [5, 1, 3, 1]), m.input((3,), sample=lambda: [7, 3, 2])
    m.op("BROADCAST_ARGS", [a, b], m.tensor((4,)))


def _resize(kind, size, **options):
    return moved(f"RESIZE_{kind}", (2, 5, 6, 9), (2, *size, 9), size, **{"AlignCorners": False, **options})


def _converted(m, kind, dtype):
    x = m.input((3, 200))
    if kind == "CAST":
        x.sample = lambda: m.random.uniform(0, 100, x.shape) * (m.random.random(x.shape) < 0.8)
        return m.op(kind, [x], m.tensor(x.shape, dtype))
    x.scale = x.scale or (2e-3 if m.dtype == INT32 else None)
    return m.op(kind, [x], m.tensor(x.shape, dtype, 1e-3 if dtype == INT32 else None))


def _quantized_at(m, kind, scale):
    x = m.input((4, 1000), scale=scale)
    m.op(kind, [x], m.tensor(x.shape, scale=2**-15))


def _shuffles(m):
    x = m.input((2, 4, 6, 3))
    x = m.op("SPACE_TO_DEPTH", [x], m.like(x, (2, 2, 3, 12)), BlockSize=2)
    x = m.op("TRANSPOSE", [x, m.integers([0, 2, 1, 3])], m.like(x, (2, 3, 2, 12)))
    m.op("DEPTH_TO_SPACE", [x], m.like(x, (2, 6, 4, 3)), BlockSize=2)


_FUNCTIONS = ("ABS", "CEIL", "COS", "ELU", "EXP", "FLOOR", "HARD_SWISH", "LOGICAL_NOT", "NEG", "ROUND", "SIN", "SQUARE")
_COMPARISONS = ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")

OPERATORS = {
    **{kind.lower(): unary(kind) for kind in _FUNCTIONS},
    **{kind.lower(): unary(kind, positive=True) for kind in ("LOG", "SQRT", "RSQRT")},
    **{kind.lower(): binary(kind, BOOL) for kind in (*_COMPARISONS, "LOGICAL_AND", "LOGICAL_OR")},
    **{kind.lower(): binary(kind, keeps_scale=True) for kind in ("MAXIMUM", "MINIMUM", "FLOOR_DIV", "FLOOR_MOD")},
    **{kind.lower(): partial(_arg, kind=kind) for kind in ("ARG_MAX", "ARG_MIN")},
    **{f"cast_to_{to.__name__}": partial(_converted, kind="CAST", dtype=to) for to in (np.int8, INT32, np.float32)},
    **{
        f"quantize_to_{to.__name__}": partial(_converted, kind="QUANTIZE", dtype=to)
        for to in (np.int8, np.int16, INT32)
    },
    "dequantize": partial(_converted, kind="DEQUANTIZE", dtype=np.float32),
    "hard_swish_fine": unary("HARD_SWISH", gain=0.1),
    "leaky_relu": unary("LEAKY_RELU", Alpha=0.3),
    "leaky_relu_negative": unary("LEAKY_RELU", Alpha=-1.5),
    "logistic_power_of_two": partial(_quantized_at, kind="LOGISTIC", scale=2**-12),
    "logistic_255_steps": lambda m: _fixed_output(m, "LOGISTIC", (4, 200), 1 / 255, -128),
    "logistic_wide": partial(_quantized_at, kind="LOGISTIC", scale=5e-4),
    "tanh_power_of_two": partial(_quantized_at, kind="TANH", scale=2**-11),
    "prelu": _prelu,
    "div": binary("DIV", FusedActivationFunction="RELU6"),
    "div_signed": binary("DIV", gain=4, FusedActivationFunction="NONE"),
    "squared_difference": binary("SQUARED_DIFFERENCE", gain=20),
    "add_n": _add_n,
    "select": _select,
    "sum": partial(_summed, kind="SUM", shape=(3, 19), axes=[1], KeepDims=False),
    "mean_of_many": moved("MEAN", (1, 256, 256, 3), (1, 3), [1, 2], KeepDims=False),
    "cumsum": partial(_summed, kind="CUMSUM", shape=(3, 6, 19), axes=1, Exclusive=False),
    "cumsum_backwards": partial(_summed, kind="CUMSUM", shape=(3, 6, 19), axes=-2, Exclusive=True, Reverse=True),
    "reduce_min": moved("REDUCE_MIN", (4, 3, 9), (4, 1, 9), [1], KeepDims=True),
    "reduce_all": moved("REDUCE_ALL", (9, 2, 9), (9, 9), [1], KeepDims=False),
    "l2_normalization": lambda m: _fixed_output(
        m, "L2_NORMALIZATION", (90, 7), 2**-7, 128 * (m.dtype == np.uint8), FusedActivationFunction="NONE"
    ),
    "log_softmax": lambda m: _fixed_output(m, "LOG_SOFTMAX", (300, 9), 2**-4, 127),
    "softmax_to_int16": lambda m: _fixed_output(m, "SOFTMAX", (200, 9), 2**-16, -32768, np.int16, Beta=1.0),
    "transpose_conv": partial(_transpose_conv, window=(3, 4), strides=(2, 2), padding="SAME"),
    "transpose_conv_valid": partial(_transpose_conv, window=(3, 2), strides=(1, 3), padding="VALID", bias=False),
    "transpose_conv_gaps": partial(_transpose_conv, window=(1, 2), strides=(2, 3), padding="SAME"),
    "batch_matmul": partial(_batch_matmul, is_constant=False, transposes=False),
    "batch_matmul_transposed": partial(_batch_matmul, is_constant=True, transposes=True),
    "dense_long_sum": _long_sum,
    "dense_many": lambda m: m.dense(m.input((300, 8)), 300, gain=3),
    "dense_short_bias": lambda m: m.dense(m.input((5, 30)), 20, bias=INT32),
    "conv_short_bias": lambda m: m.conv(m.input((1, 5, 6, 4)), 9, bias=INT32),
    "dense_int4": lambda m: m.dense(m.input((3, 31)), 9, weights="INT4"),
    "conv_int4": lambda m: m.conv(m.input((1, 5, 6, 3)), 7, weights="INT4"),
    "depthwise_int4": lambda m: m.conv(m.input((1, 5, 6, 7)), 7, depthwise=True, weights="INT4"),
    "bilinear": _resize("BILINEAR", (10, 12), HalfPixelCenters=True),
    "bilinear_corners": _resize("BILINEAR", (7, 17), AlignCorners=True),
    "bilinear_smaller": _resize("BILINEAR", (3, 13)),
    "nearest": _resize("NEAREST_NEIGHBOR", (10, 18)),
    "nearest_centres": _resize("NEAREST_NEIGHBOR", (3, 14), HalfPixelCenters=True),
    "nearest_corners": _resize("NEAREST_NEIGHBOR", (9, 4), AlignCorners=True),
    "split": _split,
    "split_v": moved("SPLIT_V", (2, 9, 3), [(2, 2, 3), (2, 6, 3), (2, 1, 3)], [2, -1, 1], 1, NumSplits=3),
    "unpack": moved("UNPACK", (4, 2, 3), [(4, 3), (4, 3)], Num=2, Axis=-2),
    "reverse": moved("REVERSE_V2", (3, 4, 5), (3, 4, 5), [1, 2]),
    "broadcast_to": moved("BROADCAST_TO", (3, 1, 5), (2, 3, 4, 5), [2, 3, 4, 5]),
    "broadcast_args": _broadcast_args,
    "mirror_pad": moved("MIRROR_PAD", (3, 4, 5), (3, 7, 9), [[0, 0], [1, 2], [4, 0]], Mode="REFLECT"),
    "mirror_pad_symmetric": moved("MIRROR_PAD", (3, 4), (7, 6), [[1, 3], [0, 2]], Mode="SYMMETRIC"),
    "space_to_batch": moved("SPACE_TO_BATCH_ND", (2, 5, 7, 3), (12, 3, 3, 3), [2, 3], [[1, 0], [0, 2]]),
    "space_to_batch_1d": moved("SPACE_TO_BATCH_ND", (2, 5, 3), (6, 2, 3), [3], [[0, 1]]),
    "batch_to_space": moved("BATCH_TO_SPACE_ND", (12, 3, 3, 3), (2, 5, 7, 3), [2, 3], [[1, 0], [0, 2]]),
    "shuffles": _shuffles,
    "gather": partial(_gather, shape=(2, 2), result=(3, 4, 2, 2, 5)),
    "gather_batches": partial(_gather, shape=(3, 2), result=(3, 4, 2, 5), BatchDims=1),
    "gather_nd": _gather_nd,
    "embedding": partial(_embedding, dtype=None),
    "embedding_of_bytes": partial(_embedding, dtype=np.int8),
    "update": _update,
    "computed_slice": _computed_slice,
    "filled": _filled,
}
