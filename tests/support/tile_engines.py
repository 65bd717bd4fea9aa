"""Engines for `api.LocalMemory`: a simulator that is as unkind as the rules allow, and one that writes C."""

import itertools
import random
from collections import Counter

import numpy as np

from ir import api
from ir.api import nn


def windows(op, x, shape):
    """Each place in the window, with what the tile's windows hold there."""
    for tap in itertools.product(*map(range, op.window)):
        axes = zip(tap, op.dilations, op.strides, shape[2:], strict=True)
        yield tap, x[:, :, *(slice(at * apart, at * apart + (n - 1) * step + 1, step) for at, apart, step, n in axes)]


def convolved(op, x, weights, shape):
    is_depthwise = 1 < op.groups == op.x.shape[1] == op.y.shape[1]
    formula = "nc...,cd->nc..." if is_depthwise else "nc...,oc->no..."
    return sum(np.einsum(formula, seen, weights[:, :, *tap]) for tap, seen in windows(op, x, shape))


def pooled(op, x, tile):
    seen = np.array([values for _, values in windows(op, x, tile.result.shape)])
    if isinstance(op, nn.MaxPool):
        return seen.max(0)
    counts = sum(values for _, values in op.taps(np.ones((1, 1, *op.x.shape[2:])), op.count_include_pad))
    counts = np.pad(counts, [(0, 0)] * 2 + [(0, size) for size in tile.result.shape[2:]], constant_values=1)
    here = (slice(at, at + size) for at, size in zip(tile.origin[2:], tile.result.shape[2:], strict=True))
    return seen.sum(0, np.float64) / counts[:, :, *here]


class LateEngine:
    """Puts everything off until `wait`, and then does it in a random order. Only fills come first."""

    def __init__(self, memory, buffers, counts):
        self.memory, self.buffers, self.counts = memory, buffers, counts
        self.local = np.full(memory.size, 0xFF, np.uint8)
        self.fills, self.queue, self.random = [], [], random.Random(0)

    def view(self, box):
        if box.buffer is None:
            return box.view(self.local)
        whole = self.buffers[box.buffer.name].reshape(-1).view(np.uint8)
        return box.view(whole[box.buffer.offset :][: box.buffer.type.byte_size])

    def load(self, source, target):
        assert len(source.shape) == self.memory.transfer_axes and min(source.shape) > 0
        self.counts["bytes"] += self.view(source).nbytes
        self.queue.append(lambda: np.copyto(self.view(target), self.view(source)))

    store = load

    def fill(self, target, value):
        self.fills.append(lambda: self.view(target).fill(value))

    def compute(self, tile):
        self.counts.update(tiles=1, overlapped=bool(self.queue), partial=not tile.is_last)
        self.queue.append(lambda: self.evaluate(tile))

    def wait(self):
        self.random.shuffle(self.queue)
        with np.errstate(all="ignore"):
            for work in self.fills + self.queue:
                work()
        self.fills, self.queue = [], []

    def evaluate(self, tile):
        known = {}
        for op in tile.step.ops:
            boxes = tile.operands(op)
            assert not any(box.offset % self.memory.alignment for box in (*boxes, tile.result) if box)
            arrays = [self.view(box) if box else known.get(v) for box, v in zip(boxes, op.operands, strict=True)]
            if isinstance(op, nn.MatMul | nn.Conv):
                result = self.accumulate(op, tile, *arrays)
                if not tile.is_last:
                    return
            elif isinstance(op, nn.Reduce):
                sums, combine = self.view(tile.sums), {"max": np.maximum, "mean": np.add}[op.kind]
                part = combine.reduce(*arrays, op.axes, keepdims=True)
                sums[...] = part if tile.is_first else combine(sums, part)
                if not tile.is_last:
                    return
                result = sums / np.prod(op.extents) if op.kind == "mean" else sums
            elif isinstance(op, api.Elementwise):
                result = op.evaluate(*arrays)
            else:
                result = pooled(op, *arrays, tile)
            known[op.result] = np.asarray(result).astype(api.to_dtype(op.result.element))
        self.view(tile.result)[...] = known[tile.step.result]

    def accumulate(self, op, tile, x, weights, bias=None):
        sums, is_matmul = self.view(tile.sums), isinstance(op, nn.MatMul)
        x, weights = x.astype(sums.dtype) - op.zero_point, weights.astype(sums.dtype)
        rows, columns = sums.shape[-2:] if is_matmul else (sums.shape[-1], sums.shape[1])
        assert rows % self.memory.granule[0] == 0 == columns % self.memory.granule[2]
        assert not is_matmul or x.shape[-1] % self.memory.granule[1] == 0
        assert columns <= (self.memory.largest[2] or columns)
        assert sums.size // columns <= (self.memory.largest[0] or sums.size)
        if tile.is_first:
            sums[...] = 0 if bias is None else bias.reshape(-1, *[1] * (sums.ndim - 2))
        sums += x @ weights if is_matmul else convolved(op, x, weights, sums.shape)
        return sums


def patterns(memory, **options):
    any_op = api.optional(api.Elementwise)
    anchor = nn.MatMul | nn.Conv | nn.MaxPool | nn.AveragePool | nn.Reduce
    return (
        api.pattern("layer", any_op, any_op, anchor, check=memory.check, **options),
        api.pattern("chain", any_op, any_op, api.Elementwise, check=memory.check),
    )


def simulated(memory, **members):
    """A back end named `tiled`. Its `counts` say what its engine has done."""

    def codegen(self, region):
        tilings = [memory.tile(step) for step in region.steps]
        names = [buffer.name for buffer in region.parameters]

        def run(*arrays):
            engine = LateEngine(memory, dict(zip(names, arrays, strict=True)), self.counts)
            for tiling in tilings:
                tiling.run(engine)
                assert not engine.queue

        return api.PythonFunction(run)

    own = {"name": "tiled", "stepwise": True, "patterns": patterns(memory), "codegen": codegen, "counts": Counter()}
    return type("Tiled", (api.Backend,), own | members)


class Log:
    """Writes down the numbers of each action: at once, or as C that prints them."""

    def __init__(self):
        self.lines = []

    def note(self, kind, *numbers):
        self.lines.append(f"{kind} {' '.join(map(str, numbers))}")
        return f'printf("{kind}{" %ld" * len(numbers)}\\n"{"".join(f", (long){number}" for number in numbers)});'

    def load(self, source, target):
        return self.note("move", source.offset, target.offset, *source.shape, *source.strides, *target.strides)

    store = load

    def fill(self, target, value):
        return self.note("fill", target.offset, *target.shape)

    def compute(self, tile):
        boxes = [tile.result, *(box for op in tile.step.ops for box in tile.operands(op) if box)]
        numbers = [number for box in boxes for number in (box.offset, *box.shape, *box.strides)]
        return self.note("tile", tile.is_first, tile.is_last, *tile.origin, *tile.shape, *numbers)

    def wait(self):
        return [self.note("wait", 0)]
