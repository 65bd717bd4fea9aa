"""Small TFLite models that between them reach every operator and every path of the integer kernels."""

import numpy as np
from support.tflite_models import Model, listed

_PAIR = {"Axis": 1, "ValuesCount": 2}


def _mean(m, axes, keep):
    x = m.input((2, 5, 7, 6))
    shape = np.zeros(x.shape).sum(tuple(axes), keepdims=keep).shape
    m.op("MEAN", [x, m.integers(axes)], m.tensor(shape, scale=x.scale and x.scale / 3), KeepDims=keep)


def _pad(m, with_value):
    x = m.input((1, 4, 5, 3))
    value = [m.constant(m.sample([1]), scale=x.scale, zero_point=x.zero_point)] if with_value else []
    amounts = m.integers([[0, 0], [1, 2], [0, 3], [1, 0]])
    m.op("PADV2" if with_value else "PAD", [x, amounts, *value], m.like(x, (1, 7, 8, 4)))


def _concatenation(m):
    x = m.input((2, 3, 5))
    y = m.input((2, 3, 2), scale=x.scale, zero_point=x.zero_point)
    m.op("CONCATENATION", [x, y, x], m.like(x, (2, 3, 12)), Axis=-1)


def _shapes(m):
    x = m.input((2, 1, 3, 4))
    x = m.op("SQUEEZE", [x], m.like(x, (2, 3, 4)), SqueezeDims=[1])
    x = m.op("TRANSPOSE", [x, m.integers([2, 0, 1])], m.like(x, (4, 2, 3)))
    x = m.op("EXPAND_DIMS", [x, m.integers([-1])], m.like(x, (4, 2, 3, 1)))
    m.op("RESHAPE", [m.reshape(x, (-1, 6))], m.like(x, (3, 8)), NewShape=[3, 8])


def _global_maximum(m):
    x = m.input((2, 2, 3, 19))
    m.op("REDUCE_MAX", [x, m.integers([1, 2])], m.like(x, (2, 19)), KeepDims=False)


def _slices(m):
    x = m.input((3, 6, 7))
    x = m.op("SLICE", [x, m.integers([0, 1, 2]), m.integers([3, -1, 4])], m.like(x, (3, 5, 4)))
    bounds = [m.integers(values) for values in ([-2, 3, -1], [0, 99, 0], [1, 2, -1])]
    x = m.op("STRIDED_SLICE", [x, *bounds], m.like(x, (3, 4)), BeginMask=2, EndMask=4, ShrinkAxisMask=1)
    m.op("PACK", [x, m.input(x.shape, scale=x.scale, zero_point=x.zero_point)], m.like(x, (3, 2, 4)), **_PAIR)


def _unary(m, kind, rescales=False):
    x = m.input((4, 200))
    if kind == "TANH" and m.dtype != np.float32:
        steps = 1 << np.iinfo(m.dtype).bits - 1
        return m.op(kind, [x], m.tensor(x.shape, scale=1 / steps, zero_point=128 * (m.dtype == np.uint8)))
    return m.op(kind, [x], m.tensor(x.shape) if rescales else m.like(x))


def _conversions(m):
    x = m.input((3, 300), np.float32)
    q = m.op("QUANTIZE", [x], m.tensor(x.shape, np.int8, 1 / 64, 3))
    q = m.op("QUANTIZE", [q], m.tensor(x.shape, np.uint8, 0.011, 120))
    q = m.op("QUANTIZE", [q], m.tensor(x.shape, np.int8, 0.027, -9))
    m.op("DEQUANTIZE", [q], m.tensor(x.shape, np.float32))


def _amplifying(m):
    """Scales near 1, so that some channels shift left and some not at all."""
    m.conv(m.input((1, 8, 8, 1), zero_point=3), 12, (1, 1), gain=120, bias=False)
    m.tensors[-2].data = np.sign(m.tensors[-2].data)


def network(m):
    x = m.conv(m.input((1, 12, 10, 3)), 8, activation="RELU")
    y = m.conv(m.conv(x, 8, depthwise=True, activation="RELU6"), 8, (1, 1))
    x = m.conv(m.binary("ADD", x, y, "RELU"), 20, strides=(2, 2))
    x = m.pool("AVERAGE_POOL_2D", x, (6, 5), padding="VALID")
    m.fraction("SOFTMAX", m.dense(m.reshape(x, (-1, 20)), 7), Beta=1.0)


def _residual(m, kind, first):
    x = m.input((1, 7, 6, 20))
    y = m.conv(x, 20)
    m.binary(kind, *((y, x) if first else (x, y)), "RELU6")


BOTH = {
    "conv": lambda m: m.conv(m.input((1, 9, 8, 16)), 32, activation="RELU"),
    "conv_first_layer": lambda m: m.conv(m.input((1, 15, 17, 3)), 8, strides=(2, 2), activation="RELU6"),
    "conv_one_channel": lambda m: m.conv(m.input((1, 21, 10, 1)), 24, (10, 4), strides=(2, 2)),
    "conv_odd": lambda m: m.conv(m.input((2, 7, 9, 5)), 19, (2, 3), strides=(1, 2), bias=False),
    "conv_valid": lambda m: m.conv(m.input((1, 8, 9, 6)), 3, padding="VALID", activation="RELU_N1_TO_1"),
    "conv_dilated": lambda m: m.conv(m.input((1, 9, 11, 7)), 10, dilations=(2, 3), per_channel=False),
    "conv_grouped": lambda m: m.conv(m.input((1, 6, 5, 12)), 9, groups=3),
    "conv_pointwise": lambda m: m.conv(m.input((2, 5, 7, 24)), 70, (1, 1)),
    "conv_pointwise_strided": lambda m: m.conv(m.input((1, 7, 8, 9)), 16, (1, 1), strides=(2, 2)),
    "conv_amplifying": _amplifying,
    "depthwise": lambda m: m.conv(m.input((1, 9, 7, 32)), 32, depthwise=True, activation="RELU"),
    "depthwise_narrow": lambda m: m.conv(m.input((1, 6, 12, 8)), 8, depthwise=True),
    "depthwise_odd": lambda m: m.conv(m.input((2, 8, 9, 19)), 19, (5, 2), depthwise=True, strides=(2, 2)),
    "depthwise_dilated": lambda m: m.conv(m.input((1, 9, 9, 3)), 3, depthwise=True, dilations=(2, 2)),
    "depthwise_multiplier": lambda m: m.conv(m.input((1, 6, 7, 3)), 12, depthwise=True, padding="VALID"),
    "dense": lambda m: m.dense(m.input((1, 128)), 80, activation="RELU"),
    "dense_odd": lambda m: m.dense(m.input((7, 37)), 21, per_channel=True),
    "dense_kept_axes": lambda m: m.dense(m.input((2, 3, 10)), 2, keep=True, bias=False),
    "add": lambda m: m.binary("ADD", m.input((3, 333)), m.input((3, 333)), "RELU"),
    "add_broadcast": lambda m: m.binary("ADD", m.input((2, 5, 1, 9)), m.constant(m.sample((4, 9)))),
    "add_after_conv": lambda m: _residual(m, "ADD", first=True),
    "sub_after_conv": lambda m: _residual(m, "SUB", first=False),
    "sub": lambda m: m.binary("SUB", m.input((3, 333)), m.input((333,))),
    "mul": lambda m: m.binary("MUL", m.input((2, 6, 7, 9)), m.input((2, 1, 1, 9)), "RELU6", scale=0.2),
    "max_pool": lambda m: m.pool("MAX_POOL_2D", m.input((1, 7, 8, 19)), (3, 2), strides=(2, 1), activation="RELU6"),
    "average_pool": lambda m: m.pool("AVERAGE_POOL_2D", m.input((2, 7, 8, 19)), (3, 4), strides=(2, 2)),
    "average_pool_valid": lambda m: m.pool("AVERAGE_POOL_2D", m.input((1, 6, 6, 40)), (2, 3), padding="VALID"),
    "average_pool_wide": lambda m: m.pool("AVERAGE_POOL_2D", m.input((1, 9, 9, 8)), (6, 5)),
    "mean_spatial": lambda m: _mean(m, [1, 2], keep=True),
    "mean_last": lambda m: _mean(m, [-1], keep=False),
    "global_maximum": _global_maximum,
    "slices": _slices,
    "pad": lambda m: _pad(m, with_value=False),
    "pad_with_value": lambda m: _pad(m, with_value=True),
    "concatenation": _concatenation,
    "shapes": _shapes,
    "softmax": lambda m: m.fraction("SOFTMAX", m.input((60, 11)), Beta=1.0),
    "softmax_sharp": lambda m: m.fraction("SOFTMAX", m.input((2, 9, 70)), Beta=4.5),
    "logistic": lambda m: m.fraction("LOGISTIC", m.input((4, 200))),
    "tanh": lambda m: _unary(m, "TANH"),
    "relu": lambda m: _unary(m, "RELU", rescales=True),
    "relu6": lambda m: _unary(m, "RELU6"),
    "network": network,
}
CASES = {f"{name}-{dtype.__name__}": (BOTH[name], dtype) for name in BOTH for dtype in (np.int8, np.float32)} | {
    "conversions-int8": (_conversions, np.int8),
    "l2_pool-float32": (lambda m: m.pool("L2_POOL_2D", m.input((1, 7, 8, 3)), (3, 2)), np.float32),
}


def build_case(name, seed=0):
    describe, dtype = CASES[name]
    model = Model(dtype, seed)
    describe(model)
    return model


def combined_case(names, seed=0):
    """One model with an output for each of these cases of one dtype, where a program for each would be slow."""
    model = Model(CASES[names[0]][1], seed)
    for name in names:
        CASES[name][0](model)
        model.outputs += listed(model.operators[-1][2])
    return model
