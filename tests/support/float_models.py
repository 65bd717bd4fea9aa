"""Small float models to quantise."""

import numpy as np
from support.onnx_graphs import Graph

import ir
from ir.driver.module import op_of
from ir.importers.onnx import import_model


def converted(g, *outputs):
    return ir.Module(import_model(g.model(*outputs)))


def convnet_graph():
    """With a residual sum, a depthwise layer, SiLU, a gate, a concatenation and each kind of pool."""
    g = Graph()
    x = g.Relu(g.Conv(g.input(g.normal(2, 3, 12, 12)), g.normal(8, 3, 3, 3) / 5, g.normal(8), pads=[1] * 4))
    x = g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    x = g.Relu(g.Add(x, g.Conv(x, g.normal(8, 1, 3, 3) / 3, group=8, pads=[1] * 4)))
    wide = g.Conv(x, g.normal(8, 8, 1, 1) / 3, g.normal(8))
    wide = g.Mul(wide, g.Sigmoid(wide))
    wide = g.Mul(wide, g.Sigmoid(g.Conv(g.GlobalAveragePool(wide), g.normal(8, 8, 1, 1) / 8)))
    x = g.Concat(wide, g.AveragePool(x, kernel_shape=[3, 3], pads=[1] * 4), axis=1)
    return g, g.Gemm(g.Flatten(g.GlobalAveragePool(x)), g.normal(10, 16) / 4, g.normal(10), transB=1)


def convnet():
    g, y = convnet_graph()
    return g, converted(g, y)


def encoder():
    """The feed-forward part of a transformer, with two open dimensions."""
    g = Graph()
    x = g.input(g.normal(2, 7, 64))
    hidden = g.Gelu(g.Add(g.MatMul(x, g.normal(64, 80) / 8), g.normal(80)))
    model = g.model(g.LayerNormalization(g.Add(x, g.MatMul(hidden, g.normal(80, 64) / 9)), g.normal(64)))
    for port in (*model.graph.input, *model.graph.output):
        for axis, name in zip(port.type.tensor_type.shape.dim, ("batch", "length"), strict=False):
            axis.dim_param = name
    return g, ir.Module(import_model(model, dims={}))


def samples_for(g, count=16):
    return [{name: g.normal(*array.shape) for name, array in g.feeds.items()} for _ in range(count)]


def ops_of(module):
    return [op for op in op_of(module).walk() if op.name.startswith("nn.") and op.name != "nn.constant"]


def error(model, original, feeds):
    """Of a module or a compiled model, relative to the size of the original's output."""
    (found,) = (ir.interpret(model, feeds) if isinstance(model, ir.Module) else model.run(feeds)).values()
    (wanted,) = ir.interpret(original, feeds).values()
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    return np.linalg.norm(found.astype("f8") - wanted) / np.linalg.norm(wanted.astype("f8"))
