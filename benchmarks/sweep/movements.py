"""Ops that move elements, and control flow."""

from collections.abc import Iterator

import numpy as np
from onnx.parser import parse_graph

from benchmarks.sweep.case import Case, Operand, f16, f32, f64, flags, i32, i64, u8


def cases(scale: int) -> Iterator[Case]:
    for family in (_transposes, _pieces, _gathers, _scatters, _control):
        yield from family(scale)


def _transposes(scale: int) -> Iterator[Case]:
    yield from (Case("Transpose", make(512 * scale, 512)) for make in (f32, f16, f64, u8))
    for shape, order in [
        ((197, 771), (1, 0)),
        ((64, 56, 56), (1, 2, 0)),
        ((56, 56, 64), (2, 0, 1)),
        ((3, 224, 224), (1, 2, 0)),
        ((224, 224, 3), (2, 0, 1)),
        ((128, 12, 64), (1, 0, 2)),
        ((128, 12, 64), (1, 2, 0)),
        ((84, 8400), (1, 0)),
        ((3, 85, 40, 40), (0, 2, 3, 1)),
        ((2, 58, 28, 28), (1, 0, 2, 3)),
        ((8, 7, 8, 7, 96), (0, 2, 1, 3, 4)),
        ((3, 14, 16, 14, 16), (1, 3, 2, 4, 0)),
        ((32, 32, 32, 8), (3, 2, 1, 0)),
    ]:
        yield Case("Transpose", f32(scale, *shape), perm=[0, *(axis + 1 for axis in order)])
    yield Case("Transpose", u8(scale, 480, 640, 3), perm=[0, 3, 1, 2])
    for mode in ("DCR", "CRD"):
        yield from (Case("DepthToSpace", f32(scale, 144, 48, 48), blocksize=size, mode=mode) for size in (2, 3, 4))
    yield from (Case("SpaceToDepth", f32(scale, 3, 320, 320), blocksize=size) for size in (2, 4))


def _pieces(scale: int) -> Iterator[Case]:
    image, end = f32(scale, 64, 56, 56), 1 << 40
    yield from (Case("Reshape", image, [-1, 3136]), Case("Flatten", image), Case("Unsqueeze", image, [2]))
    yield Case("Squeeze", f32(1, 256 * scale, 768), [0])
    yield from (Case("Concat", image, image, image, axis=axis) for axis in range(4))
    yield from (
        Case("Concat", *[f32(20000 * scale, width)] * parts, axis=1) for parts, width in ((2, 1), (4, 1), (2, 2))
    )
    yield Case("Concat", f32(8400 * scale, 4), f32(8400 * scale, 1), f32(8400 * scale, 80), axis=1)
    yield Case("Concat", f16(1, 12, 511 * scale, 64), f16(1, 12, 1, 64), axis=2)
    yield Case("Concat", *[f32(32 * scale, 1, 64)] * 100, axis=1)
    yield Case(
        "com.microsoft.QLinearConcat", 0.03, np.uint8(9), *(u8(scale, 64, 56, 56), 0.02, np.uint8(5)) * 2, axis=1
    )
    yield from (Case("Split", image, axis=axis, num_outputs=4, outputs=4) for axis in (1, 2, 3))
    yield Case("Split", f32(20000 * scale, 4), axis=1, num_outputs=4, outputs=4)
    yield Case("Split", f32(8400 * scale, 85), [4, 1, 80], axis=1, outputs=3)
    yield from (Case("Slice", image, [3], [-3], [axis]) for axis in (1, 3))
    yield Case("Slice", f32(scale, 3, 320, 320), [1, 0], [end, end], [2, 3], [2, 2])
    yield from (Case("Slice", image, [-1], [-end], [axis], [-1]) for axis in (1, 3))
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield Case("Pad", image, [0, 0, 1, 1] * 2, mode=mode)
        yield Case("Pad", f32(1, 1, 160000 * scale), [0, 0, 200] * 2, mode=mode)
    yield Case("Pad", f32(scale, 224, 224, 3), [0, 3, 3, 0] * 2)
    yield Case("Pad", f32(scale, 512, 7, 7), [0, 0, 1, 1] * 2)
    yield Case("Pad", u8(scale, 3, 480, 640), [0, 0, 80, 0] * 2)
    yield Case("Pad", f32(scale, 16, 16, 32, 32), [0, 0, 1, 1, 1] * 2)
    yield Case("CenterCropPad", f32(256 * scale, 200, 3), [224 * scale, 224, 3])
    yield from (Case("Tile", f32(64 * scale, 100), repeats) for repeats in ([16, 1], [1, 16], [4, 4]))
    yield Case("Tile", f32(20000 * scale, 1), [1, 4])
    yield from (Case("Expand", f32(*shape), [256 * scale, 768]) for shape in ((768,), (256 * scale, 1)))
    yield Case("Expand", f32(3, 1, 512 * scale, 64), [3, 3, 512 * scale, 64])
    yield from (Case("Trilu", x, upper=0) for x in (f32(scale, 512, 512), flags(scale, 512, 512), i64(scale, 300, 300)))
    lengths = i64(32).within(1, 100)
    yield Case("ReverseSequence", f32(100 * scale, 32, 64), lengths, time_axis=0, batch_axis=1)
    yield Case("ReverseSequence", f32(32, 1000 * scale), lengths, time_axis=1, batch_axis=0)


def _gathers(scale: int) -> Iterator[Case]:
    yield from (Case("Gather", make(8000, 384).constant, i64(512 * scale).within(0, 8000)) for make in (f32, f16))
    yield from (Case("Gather", f32(20000, *row), i64(20000 * scale).within(0, 20000)) for row in ((), (3,), (4,)))
    yield from (Case("Gather", f32(scale, 64, 56, 56), i32(40).within(-56, 56), axis=axis) for axis in (1, 2, 3))
    yield Case("Gather", f32(20000 * scale, 6), 4, axis=1)
    yield Case("Gather", u8(256).constant, i32(scale, 3, 224, 224))
    for axis in range(3):
        yield Case("GatherElements", f32(32 * scale, 64, 64), i64(32 * scale, 64, 64).within(0, 32), axis=axis)
    yield Case("GatherElements", f32(1, 50257 * scale), i64(1, 50257 * scale).within(0, 50257 * scale), axis=1)
    yield from (Case("GatherND", f32(100, 100, *row), i64(5000 * scale, 2)) for row in ((), (64,)))
    yield Case("GatherND", f32(8, 100, 256), i64(8, 80 * scale, 1), batch_dims=1)
    yield from (Case("OneHot", i64(2000 * scale), 100, [0.0, 1.0], axis=axis) for axis in (-1, 0))
    yield Case("OneHot", i64(16 * scale), 30000, [0.0, 1.0])


def _distinct(size: int, *shape: int) -> Operand:
    """Indices with no repeats, which would leave the result open."""
    return i64(*shape).filled(lambda random, shape: random.permutation(size)[: np.prod(shape)].reshape(shape))


def _scatters(scale: int) -> Iterator[Case]:
    size, edges = 50257 * scale, 4000 * scale
    yield Case("ScatterElements", f32(1, size), _distinct(size, 1, size), f32(1, size), axis=1)
    yield Case("Scatter", f32(1, size), _distinct(size, 1, 100), f32(1, 100), axis=1, version=10)
    yield Case("ScatterElements", f32(512 * scale, 256), i64(512 * scale, 1), f32(512 * scale, 1), axis=1)
    for reduction in ("add", "max"):
        yield Case("ScatterElements", f32(1000, 32), i64(edges, 32), f32(edges, 32), reduction=reduction)
        yield Case("ScatterND", f32(1000, 64), i64(edges, 1), f32(edges, 64), reduction=reduction)
    yield Case("ScatterND", f32(edges, 64), _distinct(edges, 500, 1), f32(500, 64))
    yield Case("ScatterND", f32(512 * scale, 512), i64(edges, 2), f32(edges), reduction="add")
    yield Case("TensorScatter", f32(1, 8, 512 * scale, 64), f32(1, 8, 1, 64), i64(1), version=24)


def _control(scale: int) -> Iterator[Case]:
    steps = 200 * scale
    sides = {
        f"{side}_branch": parse_graph(f"g () => (float[{steps}, 256] z) {{ z = {op}(x1) }}")
        for side, op in (("then", "Relu"), ("else", "Neg"))
    }
    yield _If("If", flags(), f32(steps, 256), **sides)
    body = """g (int64 i, bool go, float[256] h) => (bool on, float[256] next, float[256] kept) {
        on = Identity(go)  next = Tanh(h)  kept = Neg(next) }"""
    yield Case("Loop", steps, True, f32(256), body=parse_graph(body), outputs=2)
    body = "g (float[256] h, float[256] x) => (float[256] next, float[256] kept) { next = Add(h, x)  kept = Neg(next) }"
    yield Case("Scan", f32(256), f32(steps, 256), body=parse_graph(body), num_scan_inputs=1, outputs=2)


class _If(Case):
    """Its second operand is what the branches read."""

    def build(self):
        model, feeds = super().build()
        del model.graph.node[0].input[1]
        return model, feeds
