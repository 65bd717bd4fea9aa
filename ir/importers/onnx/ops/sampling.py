"""Ops that interpolate an image at places that are known only at run time."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence

from ir.core.sizes import maximum
from ir.core.types import I64, row_major_strides
from ir.dialects import nn
from ir.importers.onnx.node import AtLeast, Converters, Node
from ir.importers.onnx.ops.windows import explicit_windows, tap_places
from ir.importers.vocabulary.positions import checked
from ir.importers.vocabulary.tensor import Tensor

converts = Converters()

Tap = tuple[Tensor, Tensor]
"""A whole coordinate, still as a float, and its weight."""

_CUBIC = -0.75
_TYPICAL_SAMPLES = 4


def _linear_taps(place: Tensor) -> list[Tap]:
    below = place.math("floor")
    return [(below, 1 - (place - below)), (below + 1, place - below)]


def _cubic_taps(place: Tensor) -> list[Tap]:
    (below, rest), (above, part) = _linear_taps(place)
    near = [((_CUBIC + 2) * d - (_CUBIC + 3)) * d * d + 1 for d in (part, rest)]
    far = [_CUBIC * (((d - 5) * d + 8) * d - 4) for d in (part + 1, rest + 1)]
    return [(below - 1, far[0]), (below, near[0]), (above, near[1]), (above + 1, far[1])]


def _nearest_taps(place: Tensor) -> list[Tap]:
    return [(place.math("round"), place.like(1))]


def _weighted_samples(images: Tensor, items: Tensor, taps: Sequence[Sequence[Tap]]) -> list[Tensor]:
    """A term for each combination of `taps`, which has a list for each spatial axis; outside the image it is 0.

    `images` is `[N, C, spatial...]`. `items` and the taps broadcast to some shape, and a term is `[that..., C]`.
    """
    extents, pixels = images.shape[2:], math.prod(images.shape[2:])
    rows = images.move_axis(1, -1).reshape(images.shape[0] * pixels, images.shape[1])
    axes = []
    for choices, extent, stride in zip(taps, extents, row_major_strides(extents), strict=True):
        tests = [(at >= 0) & (at <= extent - 1) for at, _ in choices]
        pairs = zip(choices, tests, strict=True)
        axes.append([(at.where(inside, 0).cast(I64) * stride, weight, inside) for (at, weight), inside in pairs])
    terms = []
    for combination in itertools.product(*axes):
        offsets, weights, tests = map(list, zip(*combination, strict=True))
        values = rows.take(functools.reduce(operator.add, offsets, items * pixels))
        weight, inside = functools.reduce(operator.mul, weights), functools.reduce(operator.and_, tests)
        terms.append((values * weight.unsqueeze(-1)).where(inside.unsqueeze(-1), 0))
    return terms


def _interpolated(images: Tensor, items: Tensor, taps: Sequence[Sequence[Tap]]) -> Tensor:
    return functools.reduce(operator.add, _weighted_samples(images, items, taps))


def _reflected(place: Tensor, extent: int, margin: float) -> Tensor:
    span = extent - 1 + int(2 * margin)
    mirrored = place.like(extent - 1) + margin - abs(abs(place + margin).apply(nn.Rem, 2 * span) - span)
    return mirrored.where(place.like(span) > 0, place * 0)


@converts("GridSample", ranks=[AtLeast(3), AtLeast(3)])
def grid_sample(node: Node) -> Tensor:
    given, corners = node.input(0), node.flag("align_corners")
    x = given.widened() if given.is_float else given.cast(node.input(1).widened().element)
    grid = node.input(1).cast(x.element)
    mode = node.choice("mode", "linear", "nearest", "cubic", "bilinear", "bicubic").removeprefix("bi")
    padding = node.choice("padding_mode", "zeros", "border", "reflection")
    fault = f"a grid of shape {list(grid.shape)} does not fit an input of shape {list(x.shape)}"
    node.emit.require(grid.rank == x.rank <= 5, fault)
    grid = grid.ensure_shape([x.shape[0], *grid.shape[1:-1], x.rank - 2], fault)
    taps_at: Callable[[Tensor], list[Tap]] = {"linear": _linear_taps, "cubic": _cubic_taps}.get(mode, _nearest_taps)

    def inside(place: Tensor, extent: int) -> Tensor:
        margin = 0 if corners else 0.5
        place = _reflected(place, extent, margin) if padding == "reflection" else place
        return place if padding == "zeros" else place.clip(0, extent - 1)

    taps = []
    for axis, extent in enumerate(x.shape[2:]):
        unit = grid.at(-1, x.rank - 3 - axis) + 1
        place = unit / 2 * (extent - 1) if corners else (unit * extent - 1) / 2
        if mode == "cubic":
            taps.append([(inside(at, extent), weight) for at, weight in taps_at(place)])
        else:
            taps.append(taps_at(inside(place, extent)))
    return _interpolated(x, node.emit.iota(x.shape[0], 0, x.rank - 1), taps).move_axis(-1, 1).cast(given.element)


@converts("AffineGrid", ranks=[3, 1], rounds_once=True)
def affine_grid(node: Node) -> Tensor:
    (batch, _, *extents), corners = node.sizes(1, "size"), node.flag("align_corners")
    rank = len(extents)
    theta = node.input().ensure_shape([batch, rank, rank + 1]).reshape(batch, *[1] * rank, rank, rank + 1)
    grid = theta.at(-1, rank)
    for axis, extent in enumerate(extents):
        steps = node.emit.iota(extent, 1 + axis, rank + 2, theta.element) * 2
        places = (steps / maximum(extent - 1, 1) if corners else (steps + 1) / extent) - 1
        grid = grid + places * theta.at(-1, rank - 1 - axis)
    return grid


@converts("RoiAlign", ranks=[4, 2, 1], rounds_once=True)
def roi_align(node: Node) -> Tensor:
    x, samples = node.input(0), node.int("sampling_ratio", 0)
    transform = node.choice("coordinate_transformation_mode", "half_pixel", "output_half_pixel")
    is_centred = node.version >= 16 and transform == "half_pixel"
    boxes = node.input(1) * node.float("spatial_scale", 1.0) - 0.5 * is_centred
    bins, taps, tests = [node.int("output_height", 1), node.int("output_width", 1)], [], []
    counts, wanted = [], []
    for axis, extent in enumerate(x.shape[2:]):
        start, end = (boxes.at(1, column + 1 - axis).along(0, 5) for column in (0, 2))
        step = (end - start if is_centred else (end - start).maximum(1)) / bins[axis]
        cell = node.emit.iota(bins[axis], 1 + axis, 5, x.element)
        if samples < 1:
            # Each region has its own number, so all take the greatest and leave some out.
            count = step.math("ceil").where(step > 0, 0)
            most = count.reduce("max", [0]).maximum(1).cast(I64).as_size(f"samples{axis}", typical=_TYPICAL_SAMPLES)
        else:
            count, most = step.like(samples), samples
        within = node.emit.iota(most, 3 + axis, 5, x.element) + 0.5
        place = start + cell * step + within * step / count.maximum(1)
        counts.append(count.maximum(1))
        wanted.append((within < count) | (within < 1))
        tests.append((place >= -1) & (place <= extent) & (within < count))
        taps.append(_linear_taps(place.clip(0, extent - 1)))
    terms = _weighted_samples(x, checked(node.input(2), x.shape[0]).along(0, 5), taps)
    is_mean = node.choice("mode", "avg", "max") == "avg"
    values = functools.reduce(operator.add if is_mean else Tensor.maximum, terms)
    values = values.where((tests[0] & tests[1]).unsqueeze(-1), 0)
    if is_mean:
        pooled = values.reduce("add", [3, 4]) / (counts[0] * counts[1]).unsqueeze(-1)
    else:
        pooled = values.where((wanted[0] & wanted[1]).unsqueeze(-1), -math.inf).reduce("max", [3, 4])
    return pooled.squeeze(3, 4).move_axis(-1, 1)


@converts("DeformConv", ranks=[AtLeast(3)] * 3, positive=["group", "offset_group"], rounds_once=True)
def deformable_conv(node: Node) -> Tensor:
    """Samples an image with a row for each window and a column for each tap, and convolves its whole rows."""
    node.ignore("kernel_shape")
    x, weights, offsets = (node.input(position) for position in range(3))
    windows, groups = explicit_windows(node, weights.shape[2:]), node.int("offset_group", 1)
    channels = weights.shape[1] * node.int("group", 1)
    batch, _, *extents = x.shape
    x = x.ensure_shape([batch, channels, *extents])
    steps = [window.steps(extent) for window, extent in zip(windows, extents, strict=True)]
    size, pixels = math.prod(weights.shape[2:]), math.prod(steps)
    fault = f"offsets of shape {list(offsets.shape)} do not fit its windows"
    offsets = offsets.ensure_shape([batch, groups * size * len(extents), *steps], fault)
    offsets = offsets.reshape(batch, groups, size, len(extents), pixels).transpose(3, 0, 4, 2, 1)
    places = (each.unsqueeze(-1).cast(x.element) for each in tap_places(node.emit, windows, extents))
    taps = [_linear_taps(offsets.at(0, axis) + place) for axis, place in enumerate(places)]
    images = x.reshape(batch * groups, channels // groups, *extents)
    samples = _interpolated(images, node.emit.iota(batch * groups).reshape(batch, 1, 1, groups), taps)
    if mask := node.optional(4):
        samples = samples * mask.reshape(batch, groups, size, pixels, 1).transpose(0, 3, 2, 1, 4)
    samples = samples.reshape(batch, pixels, size, channels).move_axis(-1, 1)
    row = weights.reshape(*weights.shape[:2], 1, size)
    y = node.emit.op(nn.Conv, samples, row, node.optional(3), groups=node.int("group", 1))
    return y.reshape(batch, weights.shape[0], *steps)
