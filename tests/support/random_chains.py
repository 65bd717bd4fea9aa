"""Seeded networks of layers that can run by rows, and a way to have all of them do so."""

import itertools
import random

import numpy as np
from support.onnx_graphs import Graph

import ir
from ir.core.facts import Trait
from ir.core.metadata import signature_of
from ir.core.symbols import lookup
from ir.dialects import nn
from ir.driver.module import op_of
from ir.importers.onnx import import_model
from ir.passes.cascades.stages import Stage
from ir.passes.fuse import generators_of


class Chain:
    """`shape` follows `x`, the newest tensor."""

    def __init__(self, seed, small=False):
        self.random, self.g = random.Random(seed), Graph(seed=seed)
        pick = self.random.choice
        self.widths = (3, 4, 8) if small else (3, 8, 16, 20, 32, 48)
        rows = self.random.randint(7, 12 if small else 33)
        spatial = pick([[rows, self.random.randint(3, 6 if small else 20)]] * 6 + [[rows], [1, rows], [rows, 1]])
        self.shape = [pick([1, 1, 2]), pick(self.widths), *spatial]
        self.x = self.g.input(self.g.normal(*self.shape))
        self.outputs = []

    def windows(self, same=False, most=5):
        """Attributes, and the extents that they lead to."""
        pick, axes = self.random.choice, []
        for size in self.shape[2:]:
            taps, dilation = min(most, pick([1, 2, 3, 3, 3, 3, 5])), pick([1, 1, 1, 1, 2])
            span, stride = (taps - 1) * dilation + 1, 1 if same or size < 6 else pick([1, 1, 1, 2, 2, 3])
            pads = [(span - 1) // 2, span // 2]
            if not same and size > span and self.random.random() < 0.4:
                pads = [self.random.randrange(taps) for _ in range(2)]
            axes.append((taps, dilation, stride, *pads, (size + sum(pads) - span) // stride + 1))
        taps, dilations, strides, low, high, extents = map(list, zip(*axes, strict=True))
        return {"kernel_shape": taps, "dilations": dilations, "strides": strides, "pads": low + high}, extents

    def convolve(self, channels, groups, attributes, extents):
        weights = self.g.normal(channels, self.shape[1] // groups, *attributes["kernel_shape"])
        y = self.g.Conv(self.x, weights / weights[0].size ** 0.5, self.g.normal(channels), group=groups, **attributes)
        self.x, self.shape = self.g.Relu(y) if self.random.random() < 0.6 else y, [self.shape[0], channels, *extents]

    def dense(self, channels=None, same=False):
        self.convolve(channels or self.random.choice(self.widths), 1, *self.windows(same))

    def square(self):
        """What Winograd's method takes."""
        rank, dilation = len(self.shape) - 2, self.random.choice([1, 1, 2])
        attributes = {"kernel_shape": [3] * rank, "dilations": [dilation] * rank, "pads": [dilation] * 2 * rank}
        self.convolve(self.widths[-1], 1, attributes, self.shape[2:])

    def pointwise(self, channels=None):
        taps = [1] * (len(self.shape) - 2)
        self.convolve(channels or self.random.choice(self.widths), 1, {"kernel_shape": taps}, self.shape[2:])

    def depthwise(self, same=False):
        self.convolve(
            self.shape[1] * (1 if same else self.random.choice([1, 1, 2])), self.shape[1], *self.windows(same)
        )

    def pool(self):
        attributes, extents = self.windows(most=3)
        if set(attributes["dilations"]) == {1}:
            self.x = self.random.choice([self.g.MaxPool, self.g.AveragePool])(self.x, **attributes)
            self.shape[2:] = extents

    def pad(self):
        low, high = ([0, 0] + [self.random.randrange(3) for _ in self.shape[2:]] for _ in range(2))
        self.x = self.g.Pad(self.x, np.array(low + high), np.float32(self.random.choice([0, 0.5])))
        self.shape = list(map(sum, zip(low, self.shape, high, strict=True)))

    def crop(self):
        if self.shape[2] > 5:
            start, end, step = self.random.choice([(1, self.shape[2] - 1, 1), (0, 99, 2), (self.shape[2], -99, -1)])
            self.x = self.g.Slice(self.x, *(np.array([each]) for each in (start, end, 2, step)))
            self.shape[2] = len(range(self.shape[2])[start:end:step])

    def resize(self):
        scales = [1, 1] + [self.random.choice([1, 1.5, 2]) for _ in self.shape[2:]]
        self.x = self.g.Resize(self.x, None, np.float32(scales), mode=self.random.choice(["nearest", "linear"]))
        self.shape = [int(size * scale) for size, scale in zip(self.shape, scales, strict=True)]

    def elementwise(self):
        shape = self.random.choice([self.shape[1:], [self.shape[1]] + [1] * (len(self.shape) - 2)])
        self.x = self.g.Mul(self.g.Sigmoid(self.x), self.g.normal(*shape))

    def residual(self):
        skip, channels = self.x, self.shape[1]
        self.pointwise()
        self.random.choice([self.depthwise, self.dense])(same=True)
        self.pointwise(channels)
        self.x = self.g.Add(skip, self.x)

    def branches(self):
        fork, shape = self.x, self.shape
        self.dense(same=True)
        first, channels = self.x, self.shape[1]
        self.x, self.shape = fork, shape
        axis = self.random.choice([1, 1, 2])
        self.pointwise(channels)
        self.x = self.g.Concat(first, self.x, axis=axis)
        self.shape = [size * (1 + (at == axis)) for at, size in enumerate(self.shape)]

    def tap(self):
        self.outputs.append(self.x)
        self.pointwise()


LAYERS = [Chain.dense, Chain.pointwise, *[Chain.square, Chain.depthwise] * 2, Chain.pool, Chain.pad, Chain.crop]
LAYERS += [Chain.elementwise, Chain.residual, Chain.branches, Chain.tap, Chain.resize]


def random_chain(seed, is_int8, small=False):
    """A module, and inputs for it."""
    chain = Chain(seed, small)
    chain.dense()
    for layer in chain.random.choices(LAYERS, k=3 if small else 5):
        layer(chain)
    module = ir.Module(import_model(chain.g.model(*chain.outputs, chain.x)))
    if is_int8:
        module = ir.quantize(module, [chain.g.feeds])
    return op_of(module).clone(), chain.g.feeds


def cascade_everything(module, seed):
    """Put each run of a fused module's groups in a cascade, with random heights. Gives the kernels of the stages."""
    choose, generators = random.Random(seed).choice, generators_of(module)
    block = lookup(module, signature_of(module).function).block
    for constant in [op for op in block if Trait.CONSTANT in op.traits]:
        block.insert(constant.detach(), block.first)
    kernels = []
    for can_be_cut, run in itertools.groupby(
        list(block), lambda op: isinstance(op, nn.Fused) and Stage.of(op, generators, 1) is not None
    ):
        if can_be_cut:
            groups = list(run)
            nn.Cascade.around(groups, [choose([1, 1, 2, 3, 5]) for _ in groups])
            kernels += [group.kernel for group in groups]
    return kernels
