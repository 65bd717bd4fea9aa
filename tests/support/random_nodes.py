"""The steps that grow a random graph. Each takes a tensor, and gives a new one, or None if it doesn't apply."""

import math

import numpy as np
from onnx import TensorProto

from .onnx_graphs import Graph

SIZES = (1, 1, 2, 3, 3, 4, 5, 7, 8, 9, 13, 16, 17, 24, 31, 33)
CHANNELS = (1, 2, 3, 4, 6, 7, 8, 12, 15, 16, 17, 24, 32, 33, 40, 48, 64, 67, 96)
MOST_ELEMENTS = 100_000


class RandomGraph(Graph):
    def __init__(self, seed):
        super().__init__(seed=seed)
        self.opset = self.pick([13, 17, 19, 21])
        self.values = []

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, share=0.5):
        return bool(self.random.random() < share)

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def axis(self, x):
        return self.between(-len(x.shape), len(x.shape) - 1)

    def weights(self, *shape, terms=1):
        """Mostly a constant, sometimes an input."""
        array = self.normal(*shape) / np.float32(math.sqrt(max(terms, 1)))
        return self.input(array) if self.chance(0.1) else array

    def partner(self, x):
        """Something that broadcasts against `x`: an earlier value, an input or a constant."""
        earlier = [each for each in self.values if each.shape == x.shape]
        if earlier and self.chance():
            return self.pick(earlier)
        shape = [size if self.chance() else 1 for size in x.shape][self.between(0, len(x.shape)) :]
        return self.input(self.normal(*shape)) if self.chance(0.3) else self.normal(*shape)

    def reduce(self, op, x, axes, **attributes):
        if self.opset >= 18 or op == "ReduceSum":
            return self.node(op, x, axes, **attributes)
        return self.node(op, x, axes=axes, **attributes)

    def finished(self):
        """The model that gives the values which nothing reads, and a few of the others."""
        read = {name for node in self.nodes for name in node.input}
        return self.model(*(value for value in self.values if value.name not in read or self.chance(0.1)))


def unary(g, x):
    op = g.pick(
        [
            "Relu",
            "Relu",
            "Sigmoid",
            "Tanh",
            "Abs",
            "Neg",
            "Erf",
            "Softplus",
            "LeakyRelu",
            "HardSigmoid",
            "Elu",
            "Softsign",
            "Clip",
            "Exp",
            "Sqrt",
        ]
    )
    if op == "Clip":
        return g.Clip(x, g.pick([0.0, -0.5, None]), g.pick([6.0, 0.75]))
    if op in ("Exp", "Sqrt"):
        return g.Exp(g.Tanh(x)) if op == "Exp" else g.node(g.pick(["Sqrt", "Log"]), g.Add(g.Abs(x), 0.5))
    return g.node(op, x)


def binary(g, x):
    op, other = g.pick(["Add", "Add", "Sub", "Mul", "Div", "Max", "Min"]), g.partner(x)
    if op == "Div":
        return g.Div(x, g.Add(g.Abs(other), 0.5))
    return g.node(op, *((x, other) if g.chance(0.7) else (other, x)))


def select(g, x):
    """The condition comes straight from an input, since rounding could flip one that is computed."""
    numbers = g.input(g.random.integers(-3, 4, [size if g.chance() else 1 for size in x.shape]).astype(np.int32))
    return g.Where(g.node(g.pick(["Less", "Equal"]), numbers, np.int32(0)), x, g.partner(x))


def integers(g, x):
    dtype = g.pick([np.int32, np.int64, np.int32, np.uint8, np.int8])
    a, b = (g.random.integers(-100, 100, shape).astype(dtype) for shape in (x.shape, x.shape[-1:]))
    op = g.pick(["Add", "Mul", "Div", "Mod", "Max"] if g.opset > 13 or np.dtype(dtype).itemsize > 1 else ["Mod"])
    y = g.node(op, g.input(a), g.input(np.where(b == 0, 7, b).astype(dtype)))
    return g.Add(x, g.Mul(g.Cast(y, to=TensorProto.FLOAT), 0.01))


def transpose(g, x):
    return g.Transpose(x, perm=g.random.permutation(len(x.shape)).tolist()) if x.shape else None


def reshape(g, x):
    left, shape = math.prod(x.shape), []
    for _ in range(g.between(0, 3)):
        shape.append(g.pick([size for size in range(1, 70) if left % size == 0]))
        left //= shape[-1]
    return g.Reshape(x, g.random.permutation([*shape, left])) if left else None


def slice_(g, x):
    if not x.shape:
        return None
    axis, step = g.axis(x), g.pick([1, 1, 1, 2, 3, -1, -2])
    ends = sorted(g.between(0, x.shape[axis]) for _ in range(2))
    start, end = (ends[0], ends[1] + g.chance(0.97)) if step > 0 else (ends[1], -(2**40))
    return g.Slice(x, [min(start, x.shape[axis] - 1)], [end], [axis], [step])


def concat(g, x):
    if not x.shape:
        return None
    axis = g.axis(x) % len(x.shape)
    fits = [y for y in g.values if len(y.shape) == len(x.shape) and all(np.delete(np.equal(y.shape, x.shape), axis))]
    return g.Concat(x, *(g.pick(fits) for _ in range(g.between(1, 3))), axis=axis)


def pad(g, x):
    mode = g.pick(["constant", "constant", "edge", "reflect"])
    if not x.shape or 0 in x.shape:
        return None
    pads = [min(g.between(0, 2), size - 1) * (axis >= len(x.shape) - 2) for axis, size in enumerate(x.shape)]
    return g.Pad(x, pads + [each * g.chance() for each in pads], g.pick([0.0, 1.5]), mode=mode)


def expand(g, x):
    shape = [g.between(1, 3)] * (len(x.shape) < 4) + [g.between(1, 5) if size == 1 else 1 for size in x.shape]
    return g.Expand(x, shape) if g.chance(0.7) or not x.shape else g.Tile(x, [g.between(1, 2) for _ in x.shape])


def gather(g, x):
    if not x.shape or 0 in x.shape:
        return None
    axis, op = g.axis(x), g.pick(["Gather", "Gather", "GatherElements"])
    shape = x.shape if op == "GatherElements" else g.pick([(), (1,), (3,), (9,), (2, 2)])
    indices = np.asarray(g.random.integers(-x.shape[axis], x.shape[axis], shape))
    return g.node(op, x, g.input(indices) if g.chance() else indices, axis=axis)


def reduction(g, x):
    if not x.shape or 0 in x.shape:
        return None
    op = g.pick(["ReduceMean", "ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceL2", "CumSum"])
    if op == "CumSum":
        return g.CumSum(x, np.array(g.axis(x)), reverse=g.chance(), exclusive=g.chance())
    return g.reduce(op, x, sorted({g.axis(x) % len(x.shape) for _ in range(2)}), keepdims=g.chance(0.7))


def softmax(g, x):
    return g.node(g.pick(["Softmax", "Softmax", "LogSoftmax"]), x, axis=g.pick([-1, g.axis(x)])) if x.shape else None


def layer_norm(g, x):
    if not x.shape or x.shape[-1] < 3 or 0 in x.shape:
        return None
    scale, bias = g.weights(x.shape[-1]), g.weights(x.shape[-1])
    if g.opset >= 17 and g.chance():
        return g.LayerNormalization(x, scale, bias, epsilon=1e-2)
    centred = g.Sub(x, g.reduce("ReduceMean", x, [-1]))
    deviation = g.Sqrt(g.Add(g.reduce("ReduceMean", g.Pow(centred, 2.0), [-1]), 1e-2))
    return g.Add(g.Mul(g.Div(centred, deviation), scale), bias)


def gelu(g, x):
    if g.chance():
        return g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, math.sqrt(2))), 1.0)), 0.5)
    inner = g.Mul(g.Add(x, g.Mul(g.Pow(x, 3.0), 0.044715)), math.sqrt(2 / math.pi))
    return g.Mul(g.Mul(0.5, x), g.Add(1.0, g.Tanh(inner)))


def matmul(g, x):
    if not x.shape or x.shape[-1] > 2000:
        return None
    depth, width = x.shape[-1], g.pick((*CHANNELS, 130, 257))
    if len(x.shape) == 2 and g.chance():
        return g.Gemm(x, g.weights(width, depth, terms=depth), g.weights(width), transB=1, alpha=g.pick([1.0, 0.5]))
    leading = [size if g.chance() else 1 for size in x.shape[:-2]] if g.chance(0.3) else []
    y = g.MatMul(x, g.weights(*leading, depth, width, terms=depth))
    return g.Add(y, g.weights(width)) if g.chance() else y


def attention(g, x):
    if len(x.shape) != 3 or 0 in x.shape or x.shape[1] > 200:
        return None
    (batch, length, depth), heads, size = x.shape, g.between(1, 4), g.pick([1, 3, 8, 16, 20, 32, 64])
    memory = g.input(g.normal(batch, g.pick((*SIZES, 70, 129)), depth)) if g.chance(0.3) else x

    def project(source, order, size):
        flat = g.MatMul(source, g.weights(depth, heads * size, terms=depth))
        return g.Transpose(g.Reshape(flat, [batch, -1, heads, size]), perm=order)

    query, key = project(x, [0, 2, 1, 3], size), project(memory, [0, 2, 3, 1], size)
    if g.chance():
        scores = g.MatMul(g.Mul(query, size**-0.25), g.Mul(key, size**-0.25))
    else:
        scores = g.Div(g.MatMul(query, key), math.sqrt(size))
    if g.chance():
        shape = [each if g.chance() else 1 for each in scores.shape[:-1]] + [scores.shape[-1]]
        mask = np.where(g.random.random(shape) < 0.3, g.pick([-np.inf, -1e4]), 0).astype(np.float32)
        mask[..., g.between(0, shape[-1] - 1)] = 0
        scores = g.Add(scores, g.input(mask) if g.chance() else mask)
    weights = g.Softmax(scores, axis=-1)
    weights = g.Where(g.IsNaN(weights), 0.0, weights) if g.chance(0.2) else weights
    mixed = g.MatMul(weights, project(memory, [0, 2, 1, 3], g.pick([size, size, 5])))
    return g.Reshape(g.Transpose(mixed, perm=[0, 2, 1, 3]), [batch, length, -1])


def random_windows(g, x, dilates=True):
    """Attributes for windows that fit `x`. Half the time they are the usual ones, which have kernels of their own."""
    rank = len(x.shape) - 2
    if g.chance():
        size = g.pick([1, 3, 3, 3, 5, 7])
        return [size] * rank, {"strides": [g.pick([1, 1, 2])] * rank, "pads": [size // 2] * 2 * rank}
    dilations = [g.pick([1, 1, 2, 3]) if dilates else 1 for _ in range(rank)]
    sizes = [
        g.between(1, min(5, (extent - 1) // apart + 1)) for extent, apart in zip(x.shape[2:], dilations, strict=True)
    ]
    pads = [g.between(0, size - 1) for size in sizes * 2]
    attributes = {"strides": [g.between(1, 3) for _ in sizes], "pads": pads}
    return sizes, attributes | ({"dilations": dilations} if dilates else {})


def _is_image(x):
    return 3 <= len(x.shape) <= 5 and 0 not in x.shape and x.shape[1] <= 300


def conv(g, x):
    if not _is_image(x):
        return None
    channels, (sizes, attributes) = x.shape[1], random_windows(g, x)
    groups = g.pick([1, 1, channels, g.pick([size for size in range(1, channels + 1) if channels % size == 0])])
    outputs = (
        g.pick(CHANNELS) if groups == 1 else groups * g.pick([1, 1, 2, 3] if groups == channels else [1, 4, 5, 16])
    )
    weights = g.weights(outputs, channels // groups, *sizes, terms=channels // groups * math.prod(sizes))
    y = g.Conv(x, weights, g.weights(outputs) if g.chance() else None, group=groups, **attributes)
    if g.chance(0.3):
        y = g.BatchNormalization(y, *(g.normal(outputs) for _ in range(3)), abs(g.normal(outputs)) + 0.5)
    return g.Relu(y) if g.chance(0.4) else y


def conv_transpose(g, x):
    if not _is_image(x) or len(x.shape) > 4:
        return None
    (sizes, attributes), groups = random_windows(g, x), g.pick([1, x.shape[1]])
    attributes["pads"] = [
        min(amount, (size - 1) // 2) for amount, size in zip(attributes["pads"], sizes * 2, strict=True)
    ]
    weights = g.weights(x.shape[1], g.between(1, 3), *sizes, terms=x.shape[1] // groups)
    extra = [g.between(0, stride - 1) for stride in attributes["strides"]]
    return g.ConvTranspose(x, weights, group=groups, output_padding=extra, **attributes)


def pool(g, x):
    if not _is_image(x):
        return None
    if g.chance(0.2):
        return g.node(g.pick(["GlobalAveragePool", "GlobalMaxPool"]), x)
    is_max = g.chance()
    sizes, attributes = random_windows(g, x, dilates=is_max)
    if is_max and "dilations" in attributes and max(attributes["dilations"]) > 1:
        attributes["pads"] = [0] * 2 * len(sizes)
    attributes |= {} if is_max else {"count_include_pad": g.chance()}
    return g.node("MaxPool" if is_max else "AveragePool", x, kernel_shape=sizes, **attributes)


def resize(g, x):
    if len(x.shape) != 4 or 0 in x.shape:
        return None
    scales = np.array([1, 1, *(g.pick([2, 2, 3, 1.5] + [0.5] * (size > 1)) for size in x.shape[2:])], np.float32)
    transform = g.pick(["half_pixel", "asymmetric", "pytorch_half_pixel"])
    return g.Resize(x, None, scales, mode=g.pick(["nearest", "linear"]), coordinate_transformation_mode=transform)


GENERAL = (
    unary, unary, binary, binary, binary, select, integers, transpose, transpose, reshape, reshape, slice_, concat, pad,
    expand, gather, reduction, softmax, layer_norm, gelu, matmul,
)  # fmt: skip
VISION = (*[conv] * 12, pool, pool, pool, binary, binary, binary, unary, concat, pad, slice_, conv_transpose, resize)
LANGUAGE = (attention, attention, matmul, matmul, matmul, layer_norm, layer_norm, gelu, binary, binary, softmax)


def random_graph(seed):
    """A model, and inputs for it."""
    g = RandomGraph(seed)
    steps, batch = g.pick([GENERAL, VISION, VISION, LANGUAGE]), g.pick([1, 1, 2, 3])
    if steps is VISION:
        rank = g.pick([2] * 8 + [1, 3])
        shape = [batch, g.pick(CHANNELS), *(g.pick(SIZES[: 9 if rank == 3 else None]) for _ in range(rank))]
    elif steps is LANGUAGE:
        shape = [batch, g.pick((*SIZES, 64, 77)), g.pick((*CHANNELS, 200, 384))]
    else:
        shape = [g.pick(SIZES[:13]) for _ in range(g.between(0, 4))]
    g.values.append(g.input(g.normal(*shape)))
    for _ in range(g.between(2, 12)):
        x, mark = g.values[-1] if g.chance(0.8) else g.pick(g.values), len(g.nodes)
        y = g.pick(steps if g.chance(0.85) else GENERAL)(g, x)
        if y is not None and math.prod(y.shape) <= MOST_ELEMENTS and len(y.shape) <= 5:
            g.values.append(y)
        else:
            del g.nodes[mark:]
    return g.finished(), g.feeds
