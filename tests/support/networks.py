"""Small networks that are built op by op, with a name for each node."""

import numpy as np

import ir
from ir import api
from ir.api import nn, types
from ir.core.module import ModuleOp
from ir.dialects import func
from ir.support.location import NameLocation


def module(layers, *shapes, element=types.F32):
    """`layers(at, *inputs)` gives the result, and `at(name)` is the builder for a node."""
    whole, inputs = ModuleOp.empty(), [types.TensorType(shape, element) for shape in shapes]
    main = whole.block.append(func.Func.create("main", inputs))
    result = layers(lambda name: api.Builder(main.block, location=NameLocation(name)), *main.block.arguments)
    api.Builder(main.block).op(func.Return, [result])
    main.function_type = types.FunctionType(tuple(inputs), (result.type,))
    return ir.Module(whole)


def weights(build, shape, element=types.F32):
    limit = 1 if isinstance(element, types.FloatType) else 100
    return nn.constant(build, np.random.default_rng(shape).uniform(-limit, limit, shape), element)


def conv(build, x, shape, **attributes):
    bias = weights(build, shape[:1], types.I32 if x.element == types.I8 else x.element)
    return build(nn.Conv, x, weights(build, shape, x.element), bias, **attributes)


def attention(build, x, *masks):
    return build(nn.Attention, x, x, x, masks, scale=0.125)


def placed(report, backend):
    """The node and the kind of each op that a back end runs."""
    return [(op["name"], op["op"]) for op in report["ops"] if op["backend"] == backend]
