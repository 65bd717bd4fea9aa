"""Small models of what LiteRT runs and TFLite Micro doesn't."""

from functools import partial

import numpy as np
from support.tflite_operators import moved, unary
from support.tflite_stateful import detector, lstm, svdf

BYTES = np.int8


def _sparse(m, blocked):
    """Half of the weights, or of their blocks of 1 x 4, are zeros."""
    x, width = m.input((3, 12)), 4 if blocked else 1
    is_kept = m.random.random((5, 12 // width)) < 0.5
    segments, indices = np.cumsum([0, *is_kept.sum(1)]), np.nonzero(is_kept)[1]
    layout = ([0, 1, 2], [1], [5, (segments, indices), 4]) if blocked else ([0, 1], [], [5, (segments, indices)])
    stored = m.tensor((5, 12), np.float16, data=m.sample([is_kept.sum() * width], np.float16), sparsity=layout)
    weights = m.op("DEQUANTIZE", [m.op("DENSIFY", [stored], m.like(stored))], m.tensor((5, 12)))
    m.op("FULLY_CONNECTED", [x, weights, None], m.tensor((3, 5)), KeepNumDims=False)


def _sliced(result, begins, ends, steps, **masks):
    return moved("STRIDED_SLICE", (4, 5, 6, 3), result, begins, ends, steps, **masks)


def _mixed_concatenation(m):
    m.op("CONCATENATION", [m.input((2, 200)), m.input((1, 200))], m.tensor((3, 200)), Axis=0)


def _range(m):
    rank = m.op("RANK", [x := m.input((2, 3, 4), np.int32)], m.tensor((), np.int32))
    steps = m.op("RANGE", [m.integers(10), m.integers(-1), m.op("NEG", [rank], m.like(rank))], m.tensor((4,), np.int32))
    m.op("MUL", [x, steps], m.like(x), FusedActivationFunction="NONE")


def _power(m):
    m.op("POW", [m.op("ABS", [x := m.input((4, 30))], m.like(x)), m.input((30,))], m.like(x))


def _select_rows(m):
    m.op("SELECT", [m.input((6,), np.bool_), x := m.input((6, 6)), m.input((6, 6))], m.like(x))


DYNAMIC_RANGE = {
    "dense": lambda m: m.dense(m.input((3, 40)), 9, weights=BYTES, activation="RELU"),
    "dense_asymmetric": lambda m: m.dense(
        m.input((3, 40)), 9, weights=BYTES, per_channel=True, AsymmetricQuantizeInputs=True
    ),
    "conv": lambda m: m.conv(m.input((2, 6, 5, 7)), 9, weights=BYTES),
    "conv_one_scale": lambda m: m.conv(m.input((2, 6, 5, 7)), 9, weights=BYTES, per_channel=False),
    "depthwise": lambda m: m.conv(m.input((2, 6, 5, 7)), 7, weights=BYTES, depthwise=True),
    "lstm": partial(lstm, weights=BYTES, AsymmetricQuantizeInputs=True),
    "svdf": partial(svdf, weights=BYTES),
}
LITERT = {
    **{f"dynamic_{name}": (describe, [np.float32]) for name, describe in DYNAMIC_RANGE.items()},
    "lstm_relu": (partial(lstm, FusedActivationFunction="RELU"), [np.float32]),
    "sparse": (partial(_sparse, blocked=False), [np.float32]),
    "sparse_blocks": (partial(_sparse, blocked=True), [np.float32]),
    "ellipsis": (_sliced((2, 5, 6), [1, 0, -1], [3, 0, 0], [1, 1, 1], EllipsisMask=2, ShrinkAxisMask=4), [np.int8]),
    "new_axes": (
        _sliced(
            (1, 4, 5, 3, 1, 2),
            [0, 0, 5, 0, 1],
            [0, 0, 0, 0, 0],
            [1, 1, -2, 1, 1],
            NewAxisMask=9,
            EllipsisMask=2,
            EndMask=16,
        ),
        [np.int8],
    ),
    "offsets": (_sliced((2, 3, 6, 3), [1, 2, 0, 0], [2, 3, 6, 3], [1, 1, 1, 1], Offset=True), [np.int8]),
    "mixed_concatenation": (_mixed_concatenation, [np.uint8]),
    "gelu": (unary("GELU", Approximate=True), [np.float32, np.int8]),
    "relu_0_to_1": (unary("RELU_0_TO_1"), [np.float32, np.int8]),
    "relu_n1_to_1": (unary("RELU_N1_TO_1"), [np.float32, np.int8]),
    "tile": (moved("TILE", (2, 3, 4), (4, 3, 12), [2, 1, 3]), [np.int8]),
    "reduce_prod": (moved("REDUCE_PROD", (4, 3, 9), (4, 9), [1], KeepDims=False), [np.float32]),
    "reduce_any": (moved("REDUCE_ANY", (9, 2, 9), (9, 9), [1], KeepDims=False), [np.bool_]),
    "range": (_range, [np.int32]),
    "pow": (_power, [np.float32]),
    "select_rows": (_select_rows, [np.float32]),
    "detector_two_classes": (partial(detector, classes_per_box=2), [np.float32, np.uint8]),
}
