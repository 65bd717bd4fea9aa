"""Whatever else an int8 back end takes or declines, it gets every layer, and the host keeps none in integers."""

import random
from functools import cache

import pytest
from support.accelerators import backend, lowered
from support.effort import effort
from support.float_models import convnet, encoder, error, samples_for

import ir
from ir import api
from ir.api import nn, types
from ir.dialects import func
from ir.driver.compiling import compile
from ir.driver.module import open_source
from ir.driver.quantized_source import QuantizedSource, Recipe

OTHERS = (nn.MaxPool, nn.QuantizedAdd, nn.Gather, nn.Concat, nn.Reshape, nn.Relu, nn.Requantize, nn.Reduce, nn.Mul)


@cache
def calibrated(network):
    g, source = network()
    shapes = {name: array.shape for name, array in g.feeds.items()}
    samples = [g.feeds, *samples_for(g, 3)]
    module = QuantizedSource(open_source(source), Recipe(None), samples, compile, shapes).op
    return g.feeds, source, ir.Module(module)


@pytest.mark.parametrize("seed", range(effort(4, 12)))
def test_random_back_ends(plug, seed):
    draw = random.Random(seed)
    feeds, source, module = calibrated(encoder if seed % 4 == 3 else convnet)
    end, opens = draw.choice((nn.Requantize, api.optional(nn.Requantize))), draw.random() < 0.5
    layouts = draw.choice((api.Layout(), api.CHANNELS_LAST))
    layer = api.pattern("layer", end, api.optional(nn.Add), nn.Conv | nn.MatMul, layouts=layouts)
    others = [api.pattern(kind.name, kind, reads=["half_even"]) for kind in OTHERS if draw.random() < 0.4]
    names = ("symmetric", "per_tensor", "powers_of_two", "fixed_point", "unsigned")
    constraints = api.Quantization(**{name: draw.random() < 0.3 for name in names})
    prepare = (api.expand(nn.Conv),) * opens
    plug(backend("sim", layer, *others, prepare=prepare, precision=types.I8, quantization=constraints))
    partitioned = lowered(module, "sim", "partition")
    on_host = [op for each in func.host_functions(partitioned) for op in each.walk()]
    assert [op.label for op in on_host if isinstance(op, nn.Conv | nn.MatMul)] == []
    assert error(ir.Module(partitioned), source, feeds) < 0.1
