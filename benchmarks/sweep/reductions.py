"""Ops that combine, normalise, order or transform the elements along some axes."""

from collections.abc import Iterator

import numpy as np

from benchmarks.sweep.case import Case, f16, f32, f64, flags, i8, i32, i64, u8


def cases(scale: int) -> Iterator[Case]:
    for family in (_reductions, _normalisations, _scans, _selections, _transforms):
        yield from family(scale)


def _reductions(scale: int) -> Iterator[Case]:
    matrix, image = (256 * scale, 768), (2, 64 * scale, 56, 56)
    for op in ("Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSum", "LogSumExp", "Prod"):
        yield from (Case(f"Reduce{op}", f32(*matrix).within(0.99, 1.01), [axis]) for axis in (0, 1))
    for op in ("ReduceSum", "ReduceMax"):
        yield from (Case(op, f32(*image), axes) for axes in ([0], [1], [2], [3], [2, 3], [0, 2, 3], [1, 3], [1, 2, 3]))
        yield Case(op, f32(*image))
        yield from (Case(op, f32(20000 * scale, width), [axis]) for width in (2, 3, 10, 21) for axis in (0, 1))
        yield from (Case(op, make(*matrix), [axis]) for make in (f16, f64, i32, i64) for axis in (0, 1))
    yield from (Case("ReduceMax", make(*matrix), [1]) for make in (u8, flags))
    yield Case("ReduceMean", f32(scale, 2048, 7, 7), [2, 3], keepdims=0)
    yield Case("ReduceMean", f32(scale, 56, 56, 96), [1, 2])
    for op in ("ArgMax", "ArgMin"):
        yield Case(op, f32(1, 50257 * scale), axis=1)
        yield Case(op, f32(scale, 21, 128, 128), axis=1)
    yield from (Case("ArgMax", f32(*matrix), axis=axis) for axis in (0, 1))
    yield from (Case("ArgMax", f32(8400 * scale, width), axis=1, keepdims=0) for width in (2, 10, 80))
    yield from (Case("ArgMax", make(*matrix), axis=1) for make in (f16, f64, i32, i8))
    yield Case("ArgMax", f32(*matrix), axis=1, select_last_index=1)
    yield Case("Hardmax", f32(*matrix))


def _normalisations(scale: int) -> Iterator[Case]:
    for op in ("Softmax", "LogSoftmax"):
        yield from (Case(op, f32(*shape)) for shape in ((1, 50257 * scale), (12 * scale, 197, 197)))
        yield from (Case(op, f32(8400 * scale, width)) for width in (2, 10, 81))
        yield Case(op, f32(scale, 21, 128, 128), axis=1)
        yield Case(op, f32(256 * scale, 768), axis=0)
        yield from (Case(op, make(128 * scale, 768)) for make in (f16, f64))
    yield Case(
        "com.microsoft.QLinearSoftmax",
        u8(128 * scale, 768),
        0.05,
        np.uint8(50),
        1 / 256,
        np.uint8(0),
        axis=-1,
        opset=13,
    )
    for make, rows, width in ((f32, 128, 768), (f32, 3136, 96), (f32, 8192, 8), (f16, 128, 768), (f64, 128, 768)):
        yield Case("LayerNormalization", make(rows * scale, width), *[make(width).constant] * 2)
    yield Case("LayerNormalization", f32(scale, 64, 28, 28), *[f32(64, 28, 28).constant] * 2, axis=1)
    for shape in ((scale, 64, 56, 56), (scale, 512, 7, 7), (scale, 256, 1000), (scale, 32, 16, 16, 16)):
        channels = f32(shape[1]).within(0.5, 2).constant
        yield Case("BatchNormalization", f32(*shape), *[channels] * 4)
        yield Case("InstanceNormalization", f32(*shape), channels, channels)
        yield Case("GroupNormalization", f32(*shape), channels, channels, num_groups=8)
    yield Case("BatchNormalization", f32(256 * scale, 512), *[f32(512).within(0.5, 2).constant] * 4)
    yield from (Case("LpNormalization", f32(256 * scale, 768), axis=axis, p=p) for axis, p in ((1, 2), (1, 1), (0, 2)))
    yield Case("MeanVarianceNormalization", f32(2 * scale, 64, 28, 28))
    yield Case("LRN", f32(scale, 96, 55, 55), size=5)
    for op in ("SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"):
        yield Case(op, f32(128 * scale, 1000), i64(128 * scale))
        yield Case(op, f32(scale, 21, 64, 64), i64(scale, 64, 64).within(0, 21), reduction="none")


def _scans(scale: int) -> Iterator[Case]:
    yield from (Case("CumSum", make(1, 50257 * scale).within(0, 2), 1) for make in (f32, f64, i64))
    yield from (Case("CumSum", f32(256 * scale, 768), axis) for axis in (0, 1))
    yield from (Case("CumSum", f32(scale, 64, 56, 56), axis) for axis in (1, 2, 3))
    yield Case("CumSum", i32(64 * scale, 512), 1, reverse=1, exclusive=1)
    yield from (Case("CumProd", f32(256 * scale, 192).within(0.99, 1.01), axis, version=26) for axis in (0, 1))
    yield Case("LogCumSumExp", f32(64 * scale, 128), axis=1, version=29)


def _selections(scale: int) -> Iterator[Case]:
    size = 50257 * scale
    yield from (Case("TopK", f32(1, size), [count], outputs=2) for count in (1, 5, 50, 1000, size))
    for rows, width, count in ((4096, 8, 2), (1024, 64, 6), (512, 1024, 20), (64, 1000, 5), (256, 256, 256)):
        yield Case("TopK", f32(rows * scale, width), [count], outputs=2)
    yield from (Case("TopK", make(1, size), [300], outputs=2, largest=0) for make in (f16, f64, i64))
    yield Case("TopK", f32(scale, 80, 32, 32), [3], axis=1, outputs=2)
    rising = f32(1, size).filled(lambda random, shape: np.sort(random.standard_normal(shape)))
    yield Case("TopK", rising, [16], outputs=2)
    yield from (Case("Unique", i64(size).within(0, kinds), outputs=4, sorted=1) for kinds in (100, 30000))
    yield Case("Unique", f32(size), sorted=0)
    yield Case("Unique", i64(5000 * scale, 3).within(0, 12), axis=0, outputs=2)
    yield from (Case("NonZero", x) for x in (flags(size), flags(256 * scale, 256), f32(scale, 3, 128, 128)))
    yield Case("NonZero", flags(256 * scale, 1024).filled(lambda random, shape: random.random(shape) < 0.001))
    yield Case("Compress", f32(size), flags(size))
    yield from (
        Case("Compress", f32(1000 * scale, 256), flags(length), axis=axis)
        for axis, length in enumerate((1000 * scale, 256))
    )

    def corners(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        low = random.uniform(0, 600, (*shape[:-1], 2))
        return np.concatenate([low, low + random.uniform(20, 200, low.shape)], -1)

    for count, classes, limit, floor in ((8400, 80, 100, 0.99), (3000, 1, 3000, 0.0), (1000, 20, 200, 0.05)):
        boxes, scores = f32(1, count * scale, 4).filled(corners), f32(1, classes, count * scale).within(0, 1)
        yield Case("NonMaxSuppression", boxes, scores, [limit], [0.5], [floor])


def _transforms(scale: int) -> Iterator[Case]:
    yield from (Case("DFT", f32(scale, length, 1)) for length in (256, 400, 4096, 8192, 65536))
    # ONNX Runtime itself is this far off, for a great length that is not a power of two.
    yield from (Case("DFT", x, tolerance=3e-2) for x in (f32(scale, 4099, 1), f32(1, 4096 * scale, 2)))
    yield from (Case("DFT", f32(100 * scale, length, 1), onesided=1) for length in (16, 400, 512))
    yield from (Case("DFT", make(64 * scale, 1024, 2), inverse=1) for make in (f32, f64))
    yield Case("DFT", f32(64 * scale, 513, 2), inverse=1, onesided=1)
    yield Case("DFT", f32(8 * scale, 64, 64, 2), None, 1)
    for length, step in ((400, 160), (512, 128), (2048, 512), (20, 5)):
        yield Case("STFT", f32(1, 16000 * scale, 1), step, f32(length).within(0, 1).constant, length)
