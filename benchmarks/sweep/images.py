"""Ops that pool, resize or sample the spatial axes."""

from collections.abc import Iterator

import numpy as np

from benchmarks.sweep.case import Case, f16, f32, f64, i64, u8


def cases(scale: int) -> Iterator[Case]:
    for family in (_pools, _resizes, _samples):
        yield from family(scale)


def _pools(scale: int) -> Iterator[Case]:
    for op in ("MaxPool", "AveragePool"):
        for shape, size, stride, pad in [
            ((64, 112, 112), 3, 2, 1),
            ((64, 56, 56), 2, 2, 0),
            ((192, 28, 28), 3, 1, 1),
            ((256, 20, 20), 13, 1, 6),
            ((512, 60, 60), 30, 30, 0),
            ((3, 224, 224), 2, 2, 0),
            ((1, 256, 256), 9, 1, 4),
            ((128, 2000), 4, 4, 0),
            ((7, 4000), 25, 1, 12),
            ((1, 160000), 400, 160, 0),
            ((32, 16, 32, 32), 2, 2, 0),
            ((16, 8, 28, 28), 3, 1, 1),
        ]:
            rank = len(shape) - 1
            yield Case(
                op, f32(scale, *shape), kernel_shape=[size] * rank, strides=[stride] * rank, pads=[pad] * 2 * rank
            )
    image, window = (scale, 64, 56, 56), {"kernel_shape": [3, 3], "strides": [2, 2]}
    yield from (Case("MaxPool", make(*image), **window) for make in (f16, f64, u8))
    yield Case("MaxPool", f32(*image), **window, outputs=2)
    yield Case("MaxPool", f32(*image), **window, dilations=[2, 2], ceil_mode=1)
    yield Case("AveragePool", f32(*image), **window, pads=[1] * 4, count_include_pad=1, ceil_mode=1)
    yield Case("MaxPool", f32(scale, 64, 256, 32), kernel_shape=[1, 32])
    yield Case("MaxPool", f32(scale, 128, 16, 200), kernel_shape=[2, 1], strides=[2, 1])
    yield Case("LpPool", f32(*image), **window)
    for op in ("GlobalAveragePool", "GlobalMaxPool"):
        yield from (
            Case(op, f32(scale, *shape)) for shape in ((2048, 7, 7), (32, 112, 112), (512, 300), (64, 8, 14, 14))
        )
    yield Case("GlobalLpPool", f32(*image))
    quantized = (u8(*image), 0.02, np.uint8(5), 0.03, np.uint8(9))
    yield Case("com.microsoft.QLinearAveragePool", *quantized, **window)
    yield Case("com.microsoft.QLinearGlobalAveragePool", *quantized, channels_last=0)
    places = i64(*image).filled(lambda _, shape: 4 * np.arange(np.prod(shape)).reshape(shape))
    yield Case("MaxUnpool", f32(*image), places, kernel_shape=[2, 2], strides=[2, 2])
    yield Case("Col2Im", f32(scale, 16 * 9, 56 * 56), [56, 56], [3, 3], pads=[1] * 4)
    yield Case("Col2Im", f32(scale, 3 * 256, 196), [224, 224], [16, 16], strides=[16, 16])
    yield Case("Col2Im", f32(scale, 1024, 200), [1, 199 * 256 + 1024], [1, 1024], strides=[1, 256])


def _resizes(scale: int) -> Iterator[Case]:
    for mode in ("nearest", "linear", "cubic"):
        yield Case("Resize", f32(scale, 64, 40, 40), None, [1.0, 1.0, 2.0, 2.0], mode=mode)
        yield Case("Resize", f32(scale, 3, 480, 640), None, None, [scale, 3, 224, 224], mode=mode)
        corners = {"mode": mode, "coordinate_transformation_mode": "align_corners"}
        yield Case("Resize", f32(scale, 21, 33, 33), None, None, [scale, 21, 129, 129], **corners)
    for mode in ("nearest", "linear"):
        yield Case("Resize", f32(scale, 8, 16, 16, 16), None, [1.0, 1.0, 2.0, 2.0, 2.0], mode=mode)
        yield Case("Resize", f32(scale, 64, 500), None, [1.0, 1.0, 8.0], mode=mode)
        yield Case("Resize", f32(scale, 40, 40, 64), None, [1.0, 2.0, 2.0, 1.0], mode=mode)
    for mode in ("linear", "cubic"):
        yield Case("Resize", f32(scale, 3, 480, 640), None, None, [scale, 3, 224, 224], mode=mode, antialias=1)
    floored = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    yield from (Case("Resize", make(scale, 128, 20, 20), None, [1.0, 1.0, 2.0, 2.0], **floored) for make in (f32, u8))
    yield Case("Resize", u8(scale, 480, 640, 3), None, None, [scale, 224, 224, 3])
    yield Case("Upsample", f32(scale, 64, 40, 40), [1.0, 1.0, 4.0, 4.0], version=9)


def _samples(scale: int) -> Iterator[Case]:
    grid = f32(scale, 64, 64, 2).within(-1.1, 1.1)
    yield from (Case("GridSample", f32(scale, 32, 64, 64), grid, mode=mode) for mode in ("nearest", "linear", "cubic"))
    for padding in ("zeros", "border", "reflection"):
        wide = f32(scale, 192, 192, 2).within(-1.1, 1.1)
        yield Case("GridSample", f32(scale, 3, 192, 192), wide, padding_mode=padding, align_corners=1)
    yield Case("GridSample", f32(8 * scale, 32, 40, 40), f32(8 * scale, 300, 4, 2).within(-1, 1))
    yield Case("GridSample", f32(scale, 4, 24, 24, 24), f32(scale, 24, 24, 24, 3).within(-1, 1))
    yield Case("AffineGrid", f32(scale, 2, 3), [scale, 3, 192, 192])
    yield Case("AffineGrid", f32(scale, 3, 4), [scale, 1, 32, 32, 32])
    count = 50 * scale
    boxes = f32(count, 4).filled(lambda random, shape: random.uniform(0, 24, shape) + np.array([0, 0, 25, 25]))
    for mode, size, ratio in (("avg", 7, 2), ("avg", 7, 0), ("avg", 14, 2), ("max", 7, 2)):
        bins = {"mode": mode, "output_height": size, "output_width": size, "sampling_ratio": ratio}
        yield Case("RoiAlign", f32(1, 64, 50, 50), boxes, i64(count).within(0, 1), **bins, version=16)
