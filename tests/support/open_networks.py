"""Small networks whose dimensions have names."""

import numpy as np
import pytest

import ir
from ir.core.dtypes import from_dtype, to_dtype
from ir.core.sizes import Dimension, named, substitute
from ir.core.sizing import record_dimensions
from ir.core.types import TensorType
from ir.dialects import nn
from ir.importers.onnx import import_model
from ir.rewrite import manager
from ir.support import diagnostics
from ir.text import to_text

from .accelerators import lowered
from .data_sizes import by_name, parsed
from .layers import Network, assert_close

N, H, W = map(named, "nhw")


def compiled_once(module, threads=None, target="llvm"):
    with diagnostics.handling(lambda remark: pytest.fail(remark.message)):
        return ir.compile(module, target, threads=threads)


class OpenNetwork(Network):
    """An image's batch and spatial axes get names, and are typically as the case has them."""

    def __init__(self, opens_images):
        super().__init__()
        self.opens_images, self.typical = opens_images, {}

    def input(self, *shape, values=None, dtype=None):
        if self.opens_images:
            self.typical = dict(zip("nhw", (shape[0], *shape[2:]), strict=False))
            shape = (N, shape[1], H, W)[: len(shape)]
        return self.function.block.add_argument(TensorType(shape, from_dtype(np.dtype(dtype or self.dtype))))

    def feeds(self, sizes):
        def values(type):
            shape, dtype = [substitute(size, sizes) for size in type.shape], to_dtype(type.element)
            scale = {"f": 1, "b": 1}.get(dtype.kind, 100)
            drawn = self.random.standard_normal(shape) * scale
            return drawn > -0.5 if dtype.kind == "b" else drawn.astype(np.int64 if scale > 1 else dtype).astype(dtype)

        return {f"arg{x.index}": values(x.type) for x in self.function.block.arguments}

    def check_at(self, points, threads=1, target="llvm"):
        model = compiled_once(self.module, threads, target)
        for point in points:
            feeds = self.feeds(dict(zip("nhw", point, strict=False)))
            assert_close(model.run(feeds), ir.interpret(self.module, feeds), 4e-5)
        return model


def built(case, opens_images):
    n = OpenNetwork(opens_images)
    results = case(n)
    n.returning(*(results if isinstance(results, tuple) else (results,)))
    record_dimensions(n.module, [Dimension(name, typical=size) for name, size in n.typical.items()])
    return n


def small_cnn(n):
    x = n.pool(nn.MaxPool, n.relu(n.conv(n.input(1, 3, 32, 32), 8, 3, 2, 1)), 3, 2, 1)
    x = n.build(nn.Add, n.conv(n.relu(n.conv(x, 8, 3, 1, 1, groups=8)), 8), x)
    return n.linear(n.reshape(n.build(nn.Reduce, x, kind="mean", axes=[2, 3]), N, 8), 5)


CHOSEN = """(float[n, 4] x, bool[n] keep) => (float[m, 4] y, float[n, 4] z) {
    z = Relu(x)
    rows = Compress<axis = 0>(z, keep)
    total = ReduceSum<keepdims = 0>(z)
    scaled = Mul(rows, total)
    y = Tanh(scaled)
}"""
"""ONNX text. `scaled` reads a value from before the definition of its size, and one from after it."""

GROWING = """(float[n, 3] x, int64 trips) => (float[m, 3] y) {
    y = Loop(trips, "", x) <body = step (int64 i, bool go, float[k, 3] rows) => (bool again, float[l, 3] more) {
        again = Identity(go)
        bent = Tanh(rows)
        joined = Concat<axis = 0>(rows, bent)
        more = Neg(joined)
    }>
}"""

DATA_TRIALS = {
    CHOSEN: [(np.linspace(-1, 1, 4 * len(keep), dtype=np.float32).reshape(-1, 4), np.array(keep, bool))
             for keep in ([1, 0, 1], [0, 0], [], [1] * 70)],
    GROWING: [(np.full((rows, 3), 0.5, np.float32), np.array(trips))
              for rows, trips in ((2, 1), (1, 0), (3, 9), (0, 2))],
}  # fmt: skip


def check_data_sizes(text, target):
    """Compile once, and compare with the interpreter. Gives the report."""
    source = parsed(text)
    module = import_model(source, dims={})
    model = compiled_once(module, 1, target)
    for trial in DATA_TRIALS[text]:
        feeds = by_name(source, trial)
        assert_close(model.run(feeds), ir.interpret(module, feeds))
    return model.report


def at_stage(n, target, stage):
    if stage != "build-kernels":
        return lowered(n.module.clone(), target, stage)
    module = at_stage(n, target, "place-devices")
    manager.run(module, stage, verify_each=True)
    return module


def check_stages(n, target, stages, points):
    """The text of each stage gives what the source does."""
    for stage in stages:
        module = ir.parse(to_text(at_stage(n, target, stage)))
        for point in points:
            feeds = n.feeds(dict(zip("nhw", point, strict=False)))
            assert_close(ir.interpret(module, feeds), ir.interpret(n.module, feeds), 4e-5)
