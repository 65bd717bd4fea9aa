"""Random graphs of the blocks that real networks have, which is what the fused kernels are chosen for.

Their sizes are odd, and large enough for several tiles, bands and cache blocks.
"""

import math

import numpy as np
from onnx import TensorProto

from . import random_nodes as nodes
from .random_nodes import CHANNELS, RandomGraph

MOST_ELEMENTS = 250_000
MOST_PRODUCTS = 150_000_000


def activation(g, x):
    kind = g.pick(["none", "Relu", "Relu", "relu6", "silu", "HardSwish", "gelu"])
    if kind == "relu6" or (kind == "HardSwish" and g.opset < 14):
        return g.Clip(x, 0.0, 6.0)
    if kind in ("silu", "gelu"):
        return g.Mul(x, g.Sigmoid(x)) if kind == "silu" else nodes.gelu(g, x)
    return x if kind == "none" else g.node(kind, x)


def layer(g, x, outputs, size=1, stride=1, dilation=1, groups=1):
    depth, pad = x.shape[1] // groups, size // 2 * dilation
    pads = [pad] * 4
    if size > 1 and min(x.shape[2:]) > 2 * pad and g.chance(0.3):
        pads = g.pick([[0] * 4, [pad - 1, pad - 1, pad, pad], [pad, 0, 0, pad]])
    weights = g.normal(outputs, depth, size, size) / np.float32(math.sqrt(depth * size * size))
    geometry = {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": pads}
    return g.Conv(x, weights, g.normal(outputs) if g.chance(0.8) else None, group=groups, **geometry)


def _with_shortcut(g, x, y):
    return activation(g, g.Add(*((x, y) if g.chance() else (y, x)))) if x.shape == y.shape else y


def _width(g, x, taps):
    """A number of channels that a layer on `x` can afford."""
    pixels = x.shape[0] * math.prod(x.shape[2:])
    most = min(MOST_ELEMENTS // pixels, MOST_PRODUCTS // (pixels * x.shape[1] * taps))
    return g.pick([size for size in (*CHANNELS, 64, 128, 144, 200, 256, 515) if size <= max(most, 1)][-14:])


def residual(g, x):
    stride, dilation = g.pick([(1, 1)] * 4 + [(2, 1), (1, 2), (1, 4)])
    y = activation(g, layer(g, x, _width(g, x, 9), 3, stride, dilation))
    y = layer(g, y, x.shape[1], 3)
    return _with_shortcut(g, layer(g, x, x.shape[1], 1, stride) if stride > 1 else x, y)


def bottleneck(g, x):
    groups = g.pick([1, 1, 2, 3, 8, 32])
    width = max(_width(g, x, 4) // groups, 1) * groups
    y = activation(g, layer(g, activation(g, layer(g, x, width)), width, 3, g.pick([1, 1, 2]), groups=groups))
    return _with_shortcut(g, x, layer(g, y, x.shape[1]))


def inverted_residual(g, x):
    y = activation(g, layer(g, x, _width(g, x, 1), g.pick([1, 1, 1, 3]))) if g.chance(0.8) else x
    stride, dilation = g.pick([(1, 1), (1, 1), (2, 1), (1, 2), (3, 1)])
    y = activation(g, layer(g, y, y.shape[1], g.pick([3, 3, 5, 7]), stride, dilation, groups=y.shape[1]))
    if g.chance(0.25):
        gate = layer(g, g.Relu(layer(g, g.GlobalAveragePool(y), g.pick(CHANNELS))), y.shape[1])
        y = g.Mul(y, g.Sigmoid(gate))
    return _with_shortcut(g, x, layer(g, y, g.pick([x.shape[1], g.pick(CHANNELS)])))


def stem(g, x):
    size = g.pick([3, 5, 7] if x.shape[1] < 20 else [1, 3])
    y = activation(g, layer(g, x, _width(g, x, size * size), size, g.pick([1, 2, 2, 4])))
    y = nodes.pool(g, y) or y
    return layer(g, y, g.pick(CHANNELS)) if g.chance(0.3) else y


def dense(g, x):
    channels = x.shape[1]
    y = g.BatchNormalization(x, *(g.normal(channels) for _ in range(3)), abs(g.normal(channels)) + 0.5)
    y = layer(g, g.Relu(y), g.pick(CHANNELS), g.pick([1, 3]))
    return g.Concat(x, y, axis=1) if x.shape[2:] == y.shape[2:] else y


def shuffle(g, x):
    batch, channels, *plane = x.shape
    if channels % 2:
        return None
    kept, changed = (g.Slice(x, [start], [start + channels // 2], [1]) for start in (0, channels // 2))
    y = g.Reshape(g.Concat(kept, g.Relu(layer(g, changed, channels // 2)), axis=1), [batch, 2, -1, *plane])
    return g.Reshape(g.Transpose(y, perm=[0, 2, 1, 3, 4]), x.shape)


def feed_forward(g, x):
    depth, width = x.shape[-1], g.pick([37, 100, 256, 513, 1100, 1536, 2100])
    y = g.Add(g.MatMul(nodes.layer_norm(g, x) or x, g.weights(depth, width, terms=depth)), g.weights(width))
    return g.Add(x, g.MatMul(activation(g, y), g.weights(width, depth, terms=width)))


def self_attention(g, x):
    y = nodes.attention(g, x)
    return y and g.Add(x, g.MatMul(y, g.weights(y.shape[-1], x.shape[-1], terms=y.shape[-1])))


def _bytes(g, shape, dtype, reach=128):
    middle = 128 * (dtype == np.uint8)
    return np.asarray(g.random.integers(middle - reach, middle + reach, shape)).astype(dtype)


def integer_product(g, x):
    """Its bytes come straight from an input, since rounding could flip ones that are computed."""
    is_conv = len(x.shape) == 4
    if is_conv:
        usual = [3, 3], {"pads": [g.between(0, 1) if min(x.shape[2:]) > 2 else 1] * 4}
        groups, (sizes, attributes) = g.pick([1, 1, x.shape[1]]), usual if g.chance(0.4) else nodes.random_windows(g, x)
        outputs = _width(g, x, math.prod(sizes)) if groups == 1 else groups * g.pick([1, 1, 2])
        shape, attributes["group"] = (outputs, x.shape[1] // groups, *sizes), groups
    else:
        outputs, attributes = g.pick((*CHANNELS, 130, 384)), {}
        shape = (x.shape[-1], outputs)
    # ONNX Runtime's AVX2 kernels saturate on signed weights of full range, and take no signed data with unsigned ones.
    data, stored, reach = g.pick([(np.uint8, np.uint8, 128), (np.uint8, np.int8, 64), (np.int8, np.int8, 64)])
    q, weights, zero = g.input(_bytes(g, x.shape, data)), _bytes(g, shape, stored, reach), _bytes(g, (), data, 40)
    weights_zero = _bytes(g, (), stored, 9) if stored == np.uint8 else stored(0)
    unit = np.float32(2 ** -round(math.log2(50 * math.sqrt(weights.size / outputs))))
    weights = g.input(weights) if not is_conv and g.chance(0.4) else weights
    if g.chance(0.3):
        zero = g.input(zero) if g.chance() else zero
        total = g.node("ConvInteger" if is_conv else "MatMulInteger", q, weights, zero, weights_zero, **attributes)
        return g.Mul(g.Cast(total, to=TensorProto.FLOAT), unit / 64)
    scale = unit * np.asarray(g.random.uniform(0.5, 1, g.pick([(), (outputs,)])), np.float32)
    given = [q, 1.0, zero, weights, scale, np.full(scale.shape, weights_zero), 1.0, _bytes(g, (), data, 40)]
    if is_conv:
        y = g.QLinearConv(*given, g.random.integers(-5000, 5000, outputs, np.int32), **attributes)
    else:
        y = g.QLinearMatMul(*given)
    return g.DequantizeLinear(y, 1 / 64, given[-1])


VISION = (residual, residual, bottleneck, inverted_residual, inverted_residual, stem, dense, shuffle, nodes.conv)
LANGUAGE = (feed_forward, self_attention)


def random_network(seed):
    """A model, and inputs for it."""
    g = RandomGraph(seed)
    steps, batch = g.pick([VISION, VISION, VISION, LANGUAGE]), g.pick([1, 1, 1, 2, 3])
    if steps is VISION:
        side = g.pick([4, 8, 16, 32, 32, 64, 120])
        plane = [g.between(side // 2, side) for _ in range(2)]
        fitting = [size for size in (*CHANNELS, 128, 260, 512) if size * batch * math.prod(plane) <= MOST_ELEMENTS]
        shape = [batch, g.pick(fitting), *plane]
    else:
        shape = [batch, g.between(1, g.pick([8, 70, 200])), g.pick([24, 50, 64, 129, 384, 520])]
    g.values.append(g.input(g.normal(*shape)))
    for _ in range(g.between(1, 3)):
        mark = len(g.nodes)
        y = (integer_product if g.chance(0.25) else g.pick(steps))(g, g.values[-1])
        if y is not None and 0 < math.prod(y.shape) <= MOST_ELEMENTS:
            g.values.append(y)
        else:
            del g.nodes[mark:]
    return g.finished(), g.feeds
