"""Random graphs on back ends with random `prepare`, precisions and layouts.

`python -m support.random_prepared FIRST LAST`, in `tests`, tries a range of seeds.
"""

import random
import sys

import numpy as np

import ir
from ir import api
from ir.api import nn, types
from ir.importers.onnx import import_model
from ir.support.plugins import temporary_plugin

from .accelerators import backend, lowered
from .random_graphs import case
from .random_offload import random_module

OPENABLE = (nn.Conv, nn.Attention, nn.LayerNorm, nn.Softmax, nn.Gelu)
KINDS = (nn.Conv, nn.MatMul, nn.Add, nn.Mul, nn.Sub, nn.Relu, nn.Cast, nn.Transpose, nn.MaxPool, nn.Reduce, nn.Patches)
LAYOUTS = (api.Layout(), api.Layout(), api.CHANNELS_LAST, api.Layout(tiles={-1: 3}), api.Layout((0,), {1: 2, 0: 4}))


@api.rule
def negate_by_multiplying(op: nn.Neg, build):
    return build(nn.Mul, op.x, nn.constant(build, -1, op.x.element))


def random_backend(draw, name, precision):
    salt = draw.randrange(100)

    def check(match):
        return api.Miss("not this one") if (sum(match.root.label.encode()) + salt) % 7 == 0 else None

    def review(self, matches):
        return [
            (match, api.Miss("after all")) for match in matches if (sum(match.root.label.encode()) + salt) % 11 == 0
        ]

    chains = [(api.optional(api.Elementwise), api.optional(nn.Add), nn.MatMul), *zip(draw.sample(KINDS, 5))]
    patterns = [
        api.pattern(f"p{at}", *chain, check=check, layouts=draw.choice(LAYOUTS)) for at, chain in enumerate(chains)
    ]
    prepare = (*map(api.expand, draw.sample(OPENABLE, 3)), negate_by_multiplying)
    return backend(name, *patterns, prepare=prepare, precision=precision, review=review, stepwise=draw.random() < 0.5)


def check_seed(seed):
    """After `partition` and after `compile-regions`, the text gives the model's results."""
    draw = random.Random(seed)
    if seed % 3:
        model, feeds = case(seed)
        source = ir.Module(import_model(model))
    else:
        source, numbers = random_module(draw), np.random.default_rng(seed)
        feeds = {f"arg{at}": numbers.uniform(-1, 1, (4, 4)).astype("f") for at in range(2)}
    precision = draw.choice((None, None, types.F16))
    with temporary_plugin(random_backend(draw, "one", precision), random_backend(draw, "two", None)):
        stages = [
            ir.parse(str(ir.Module(lowered(source, "one,two", until)))) for until in ("partition", "compile-regions")
        ]
    for stage in stages:
        found = ir.interpret(stage, feeds)
        for name, expected in ir.interpret(source, feeds).items():
            limit = (3e-2 if precision else 1e-4) * abs(expected[np.isfinite(expected)].astype("f8")).max(initial=1)
            np.testing.assert_allclose(found[name], expected, atol=limit, strict=True)


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        print(seed, flush=True)
        check_seed(seed)
