"""Writes ONNX models with open dimensions: by hand, and at random from blocks that suit inputs of any size."""

import numpy as np
from onnx import TensorProto, helper

from .onnx_graphs import Edge, Graph

END = 2**63 - 1


class OpenGraph(Graph):
    """Only its inputs have declared shapes, which may hold names."""

    def open_input(self, *shape, dtype=np.float32):
        self.inputs.append(Edge(f"x{len(self.inputs)}", shape, np.dtype(dtype)))
        return self.inputs[-1]

    def node(self, op, *operands, outputs=1, **attributes):
        edges = [each if each is None or isinstance(each, Edge) else self.constant(each) for each in operands]
        name = f"{op.lower()}_{len(self.nodes)}"
        names = [name + f"_{position}" * (outputs > 1) for position in range(outputs)]
        self.nodes.append(helper.make_node(op, [e.name if e else "" for e in edges], names, name, **attributes))
        results = [Edge(name, None, np.dtype(np.float32)) for name in names]
        return results[0] if outputs == 1 else results

    def size(self, x, axis):
        """As a list of one."""
        return self.Gather(self.Shape(x), [axis])

    def list(self, *parts):
        return self.Concat(*([part] if isinstance(part, int) else part for part in parts), axis=0)

    def floats(self, x):
        return self.Cast(x, to=TensorProto.FLOAT)

    def count_to(self, size):
        return self.Range(np.int64(0), self.Squeeze(size), np.int64(1))

    def weights(self, *shape):
        return self.normal(*shape) / np.float32(np.sqrt(np.prod(shape[1:]) if len(shape) > 2 else shape[0]))

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def feeds_for(self, **sizes):
        def array(edge):
            shape = [sizes.get(size, size) for size in edge.shape]
            if edge.dtype.kind == "f":
                return self.normal(*shape, dtype=edge.dtype)
            return (self.random.random(shape) < 0.8).astype(edge.dtype)

        return {edge.name: array(edge) for edge in self.inputs}


# Blocks on `[batch, channels, height, width]`. Each keeps the channels.


def _padding(g, size):
    if g.random.random() < 0.4:
        return {"auto_pad": g.pick("SAME_UPPER", "SAME_LOWER")}
    return {"pads": [g.pick(size // 2, size // 2, 0) for _ in range(4)]}


def conv(g, x, c):
    size, groups = g.pick(1, 2, 3, 3, 5), g.pick(1, 1, 2, c)
    strides = [g.pick(1, 1, 2, 3)] * 2
    y = g.Conv(x, g.weights(c, c // groups, size, size), group=groups, strides=strides, **_padding(g, size))
    y = g.BatchNormalization(y, g.normal(c), g.normal(c), g.normal(c), 1 + abs(g.normal(c)))
    return g.pick(g.Relu, g.HardSwish, g.Identity)(y)


def quantized_conv(g, x, c):
    """The input is a whole number of steps, so that no rounding can differ."""
    steps = g.QuantizeLinear(g.Sign(g.Round(g.Mul(x, 0.01))), 0.25, np.uint8(100))
    ramp = g.Cast(g.Mod(g.count_to(g.size(x, 3)), np.int64(7)), to=TensorProto.UINT8)
    weights = g.random.integers(-60, 60, (c, c, 3, 3), np.int8)
    left, right = (
        g.DequantizeLinear(g.Add(steps, ramp), 0.25, np.uint8(100)),
        g.DequantizeLinear(weights, 0.01, np.int8(0)),
    )
    y = g.Conv(left, right, strides=[g.pick(1, 2)] * 2, auto_pad=g.pick("SAME_UPPER", "SAME_LOWER"))
    return g.Mul(y, g.GlobalAveragePool(x))


def conv_transpose(g, x, c):
    size, stride, pad = g.pick((2, 2, 0), (4, 2, 1), (3, 2, 1), (3, 1, 1), (3, 3, 0))
    extra = [g.pick(0, stride - 1)] * 2
    return g.ConvTranspose(
        x, g.weights(c, c, size, size), g.normal(c), strides=[stride] * 2, pads=[pad] * 4, output_padding=extra
    )


def pool(g, x, c):
    size, stride = g.pick((2, 2), (3, 2), (3, 1), (4, 3))
    window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, **_padding(g, size)}
    window |= {"ceil_mode": g.pick(0, 1)} if "pads" in window else {}
    return g.MaxPool(x, **window) if g.pick(0, 1) else g.AveragePool(x, count_include_pad=g.pick(0, 1), **window)


def resize(g, x, c):
    scales = np.float32([1, 1, g.pick(2, 2, 0.5, 1.5, 1), g.pick(2, 2, 0.5, 3, 0.75)])
    mode = g.pick("nearest", "nearest", "linear", "cubic")
    transform = g.pick("asymmetric", "half_pixel", *["align_corners", "pytorch_half_pixel"] * (mode != "nearest"))
    return g.Resize(x, None, scales, mode=mode, coordinate_transformation_mode=transform, nearest_mode="floor")


def skip_connection(g, x, c):
    low = g.Conv(x, g.weights(c, c, 3, 3), strides=[2, 2], pads=[1] * 4)
    way = g.pick("to size", "crop", "exact")
    if way == "to size":
        high = g.Resize(low, None, None, g.Shape(x), mode="linear")
    else:
        high = g.Resize(low, None, np.float32([1, 1, 2, 2]), mode="nearest")
        high = g.Slice(high, [0, 0], g.Shape(x, start=2), [2, 3]) if way == "crop" else high
    return g.Add(x, high) if g.pick(0, 1) else g.Conv(g.Concat(x, high, axis=1), g.weights(c, 2 * c, 1, 1))


def patches(g, x, c):
    """Pads to whole patches, as a Swin transformer does."""
    short = [g.Mod(g.Neg(g.size(x, axis)), [2]) for axis in (2, 3)]
    x = g.Pad(x, g.list(0, 0, 0, 0, 0, 0, *short), mode=g.pick("constant", "edge"))
    y = g.Conv(g.SpaceToDepth(x, blocksize=2), g.weights(4 * c, 4 * c, 1, 1))
    return g.DepthToSpace(y, blocksize=2, mode=g.pick("DCR", "CRD"))


def border(g, x, c):
    pads = [0, 0, g.pick(0, 1), g.pick(0, 1), 0, 0, g.pick(0, 1), 1]
    return g.Pad(x, pads, mode=g.pick("constant", "edge", "reflect", "wrap"))


def crop(g, x, c):
    return _some_slice(g, x, g.pick(0, 2, 3))


def _some_slice(g, x, axis):
    half = g.Div(g.size(x, axis), [2])
    rounded_up = g.Cast(g.Ceil(g.Div(g.floats(g.size(x, axis)), 3.0)), to=TensorProto.INT64)
    start, end, step = g.pick(
        ([1], [END], 1), ([0], [-1], 1), ([0], [END], 2), ([1], [END], 3), ([-1], [-END], -1), ([-2], [0], -2),
        ([-3], [END], 1), ([0], [4], 1), ([-1], [END], 1), (half, [END], 1), ([0], rounded_up, 1),
        (g.Neg(half), [END], 1),
    )  # fmt: skip
    return g.Slice(x, start, end, [axis], [step])


def normalisation(g, x, c):
    if g.pick(0, 1):
        return g.InstanceNormalization(x, g.normal(c), g.normal(c), epsilon=0.1)
    return g.GroupNormalization(x, g.normal(c), g.normal(c), num_groups=2, epsilon=0.1)


def squeeze_and_excite(g, x, c):
    gate = g.Sigmoid(g.Gemm(g.Flatten(g.GlobalAveragePool(x)), g.weights(c, c), g.normal(c)))
    return g.Mul(x, g.Unsqueeze(gate, [2, 3]))


def coordinates(g, x, c):
    rows, columns = (g.Div(g.floats(g.count_to(g.size(x, axis))), g.floats(g.size(x, axis))) for axis in (2, 3))
    return g.Add(x, g.Expand(g.Sub(g.Unsqueeze(rows, [1]), columns), g.Shape(x)))


def pixels_as_tokens(g, x, c):
    tokens = g.Transpose(g.Reshape(x, g.list(0, c, g.Mul(g.size(x, 2), g.size(x, 3)))), perm=[0, 2, 1])
    tokens = g.pick(feed_forward, attention)(g, tokens, c)
    return g.Reshape(g.Transpose(tokens, perm=[0, 2, 1]), g.Shape(x))


IMAGE_BLOCKS = (
    conv, conv, conv, quantized_conv, conv_transpose, pool, pool, resize, skip_connection, patches, border, crop,
    normalisation, squeeze_and_excite, coordinates, pixels_as_tokens,
)  # fmt: skip


# Blocks on `[batch, length, width]`. Each keeps the width.


def feed_forward(g, x, d):
    centred = g.Sub(x, g.ReduceMean(x, [-1]))
    y = g.Div(centred, g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), [-1]), 0.01)))
    y = g.Add(g.MatMul(g.Add(g.Mul(y, g.normal(d)), g.normal(d)), g.weights(d, 2 * d)), g.normal(2 * d))
    rows = g.Gemm(g.Reshape(g.Gelu(y), [-1, 2 * d]), g.weights(2 * d, d), g.normal(d))
    return g.Add(x, g.Reshape(rows, g.Shape(x)))


def attention(g, x, d, memory=None, mask=None):
    def heads(source, order):
        shape = g.pick(lambda: [0, 0, 2, d // 2], lambda: g.list(g.Shape(source, end=2), 2, -1))()
        return g.Transpose(g.Reshape(g.MatMul(source, g.weights(d, d)), shape), perm=order)

    memory = memory or x
    scores = g.Div(g.MatMul(heads(x, [0, 2, 1, 3]), heads(memory, [0, 2, 3, 1])), float(np.sqrt(d / 2)))
    length, total = g.size(x, 1), g.size(memory, 1)
    if mask:
        scores = g.Add(scores, g.Mul(g.Sub(1.0, g.floats(g.Unsqueeze(mask, [1, 2]))), -4.0))
    if (kind := g.pick("none", "trilu", "ranges")) == "trilu":
        ones = g.ConstantOfShape(g.list(length, total), value=helper.make_tensor("one", TensorProto.FLOAT, [1], [1]))
        scores = g.Add(scores, g.Mul(g.Trilu(ones, g.Squeeze(g.Add(g.Sub(total, length), [1]))), -1e4))
    elif kind == "ranges":
        places = g.Range(g.Squeeze(g.Sub(total, length)), g.Squeeze(total), np.int64(1))
        scores = g.Where(g.LessOrEqual(g.count_to(total), g.Unsqueeze(places, [1])), scores, -3e38)
    mixed = g.Transpose(g.MatMul(g.Softmax(scores), heads(memory, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    return g.Add(x, g.Reshape(mixed, g.Shape(x)))


def cached_attention(g, x, d):
    memory = g.Concat(g.open_input("batch", "past", d), x, axis=1)
    return attention(g, x, d, memory, g.open_input("batch", "total", dtype=np.int64))


def positions(g, x, d):
    table = g.normal(g.pick(20, 400), d)
    if g.pick(0, 1):
        return g.Add(x, g.Gather(table, g.count_to(g.size(x, 1))))
    return g.Add(x, g.Slice(table, [0], g.size(x, 1), [0]))


def window(g, x, d):
    return _some_slice(g, x, 1)


def differences(g, x, d):
    return g.Sub(g.Slice(x, [1], [END], [1]), g.Slice(x, [0], [-1], [1]))


def along_time(g, x, d):
    kind = g.pick("sum", "softmax", "mean", "max", "first", "best")
    if kind == "best":
        return g.TopK(x, g.Min(g.size(x, 1), [3]), axis=1, outputs=2)[0]
    if kind in ("sum", "softmax"):
        return g.Tanh(g.CumSum(x, np.int64(1), reverse=g.pick(0, 1))) if kind == "sum" else g.Softmax(x, axis=1)
    return g.Sub(
        x, g.Gather(x, [g.pick(0, -1)], axis=1) if kind == "first" else g.node(f"Reduce{kind.title()}", x, [1])
    )


def rearranged(g, x, d):
    kind = g.pick("tile", "split", "pairs", "einsum")
    if kind == "tile":
        return g.Tile(x, [g.pick(1, 2), 2, 1])
    if kind == "split":
        part = g.Div(g.size(x, 1), [3])
        return g.Concat(*g.Split(x, g.list(part, g.Sub(g.size(x, 1), part)), axis=1, outputs=2)[::-1], axis=1)
    if kind == "pairs":
        return g.MatMul(g.Reshape(x, [0, -1, 2 * d]), g.weights(2 * d, d))
    return g.Tanh(g.Einsum(g.Tanh(g.Einsum(x, x, equation="bsd,btd->bst")), x, equation="bst,btd->bsd"))


def recurrent(g, x, d):
    kind, gates = g.pick(("LSTM", 4), ("GRU", 3), ("RNN", 1))
    weights = [g.weights(d, 2, gates * d // 2).transpose(1, 2, 0), g.weights(2, gates * d // 2, d // 2)]
    y = g.node(kind, g.Transpose(x, perm=[1, 0, 2]), *weights, hidden_size=d // 2, direction="bidirectional")
    return g.Reshape(g.Transpose(y, perm=[2, 0, 1, 3]), [0, 0, d])


def temporal_conv(g, x, d):
    y = g.Conv(
        g.Transpose(x, perm=[0, 2, 1]),
        g.weights(d, d, 3),
        strides=[g.pick(1, 2)],
        pads=[2, g.pick(0, 2)],
        dilations=[g.pick(1, 2)],
    )
    return g.Transpose(g.Relu(y), perm=[0, 2, 1])


SEQUENCE_BLOCKS = (
    feed_forward, feed_forward, attention, attention, positions, window, window, differences, along_time, along_time,
    rearranged, recurrent, temporal_conv,
)  # fmt: skip


def random_open_graph(seed):
    """The graph, its model, and the values to try for its names."""
    g = OpenGraph(seed=seed)
    width, is_image = g.pick(4, 6, 16), seed % 2
    x = g.open_input("batch", width, "height", "width") if is_image else g.open_input("batch", "length", width)
    outputs = [cached_attention(g, x, width)] if seed % 6 == 0 else [x]
    for _ in range(g.pick(1, 2, 3, 4)):
        outputs.append(g.pick(*(IMAGE_BLOCKS if is_image else SEQUENCE_BLOCKS))(g, outputs[-1], width))
    shape = g.floats(g.Shape(outputs[-1]))
    model = g.model(outputs[-1], *[shape] * g.pick(0, 1), *outputs[1:-1][: g.pick(0, 0, 1)])
    names = ("batch", "height", "width") if is_image else ("batch", "length", "past")
    trials = [
        dict(zip(names, (g.pick(1, 2, 3), *map(int, g.random.integers(2, 19, 2) * g.pick(1, 2))), strict=True))
        for _ in range(3)
    ]
    trials += [dict.fromkeys(names, 1), trials[0] | {g.pick(*names): 0}, trials[1] | {g.pick(*names[1:]): 1}]
    return g, model, [each | {"total": each.get("past", 0) + each.get("length", 0)} for each in trials]
