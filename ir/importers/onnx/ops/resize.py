"""Resize. Its geometry is known at compile time, so each axis is a weighted sum of a few gathers."""

from __future__ import annotations

import functools
import math
import operator
from dataclasses import dataclass

import numpy as np

from ir.core.types import F32, I1, IntegerType
from ir.importers.onnx.node import Converters, Node
from ir.importers.onnx.tensor import Tensor, table_size
from ir.support.errors import Error
from ir.support.lazy import Array

converts = Converters()

_TRANSFORMS = (
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize",
    "tf_half_pixel_for_nn",
)  # fmt: skip


@dataclass(frozen=True)
class _Axis:
    axis: int
    old: int
    new: int
    scale: float
    start: float
    end: float
    """`start` and `end` bound the region of interest, as fractions of the axis."""

    def sources(self, transform: str) -> Array:
        """The place in the input that each output shows."""
        at, last = np.arange(table_size(self.new), dtype=np.float64), self.old - 1
        share = at / max(self.new - 1, 1)
        match transform:
            case "asymmetric":
                return at / self.scale
            case "align_corners":
                return share * last
            case "tf_crop_and_resize":
                return (self.start + (share if self.new > 1 else at + 0.5) * (self.end - self.start)) * last
            case "tf_half_pixel_for_nn":
                return (at + 0.5) / self.scale
            case "pytorch_half_pixel" if self.new == 1:
                return at
        offset = (self.old - self.new / self.scale) / 2 if transform == "half_pixel_symmetric" else 0
        return offset + (at + 0.5) / self.scale - 0.5


def _cubic_weight(distance: Array, a: float) -> Array:
    """Keys' cubic kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _plan_axes(node: Node, x: Tensor, crops: bool) -> list[_Axis]:
    axes = [x.axis(axis) for axis in node.ints("axes", range(x.rank))]
    old, sizes = [x.shape[axis] for axis in axes], node.static_ints(3, "sizes", default=[])
    policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    region = node.static(1, "roi").tolist() if crops and node.has_input(1) else []
    region = region or [0] * len(axes) + [1] * len(axes)
    if not sizes:
        is_attribute = node.proto.op_type == "Upsample" and node.version < 9
        scales = node.floats("scales") if is_attribute else node.static(1 + (node.version > 10), "scales").tolist()
        sizes = [math.floor(np.float32(size) * np.float32(scale)) for size, scale in zip(old, scales, strict=False)]
    else:
        scales = [new / size if size else 1 for size, new in zip(old, sizes, strict=False)]
        if policy != "stretch":
            scales = [(min if policy == "not_larger" else max)(scales)] * len(scales)
            sizes = [int(size * scales[0] + 0.5) for size in old]
    if len(scales) != len(axes) or len(region) != 2 * len(axes) or not all(scale > 0 for scale in scales):
        raise Error(f"it needs a positive scale or size for each of {len(axes)} axes")
    return [_Axis(*each) for each in zip(axes, old, sizes, scales, region, region[len(axes) :], strict=False)]


@converts("Resize", "Upsample")
def resize(node: Node) -> Tensor:
    given, is_old = node.input(), node.version < 11
    mode = node.choice("mode", "nearest", "linear", "cubic", "bilinear").removeprefix("bi")
    transform = "asymmetric" if is_old else node.choice("coordinate_transformation_mode", *_TRANSFORMS)
    rounding = node.choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    weighting = _Filter(mode, node.float("cubic_coeff_a", -0.75), node.flag("antialias"), node.flag("exclude_outside"))
    crops, beyond = transform == "tf_crop_and_resize", node.float("extrapolation_value", 0.0)
    x = given if mode == "nearest" else given.widened() if given.is_float else given.cast(F32)
    masks = []
    # Axes that shrink go first, to leave less work for the others.
    for plan in sorted(_plan_axes(node, given, crops), key=lambda plan: plan.scale):
        if (plan.old, plan.scale, plan.start, plan.end) == (plan.new, 1, 0, 1):
            continue
        sources = plan.sources(transform)
        if mode == "nearest":
            x = _nearest(x, plan, sources, ("ceil" if plan.scale < 1 else "floor") if is_old else rounding)
        else:
            x = weighting.resample(x, plan, sources)
        if crops:
            is_inside = (sources >= 0) & (sources <= plan.old - 1)
            masks.append(node.emit.constant(is_inside, I1).along(plan.axis, x.rank))
    if isinstance(given.element, IntegerType) and x.is_float:
        x = (x if mode == "linear" and not weighting.antialias else x.math("round")).clip(*given.element.bounds)
    for mask in masks:
        x = x.where(mask, beyond)
    return x.cast(given.element)


def _nearest(x: Tensor, plan: _Axis, sources: Array, rounding: str) -> Tensor:
    # A scale is an f32, so a place that is whole to that precision is meant to be whole.
    places = sources.astype(np.float32).astype(np.float64)
    shift = 0.5 * rounding.startswith("round")
    rounded = np.ceil(places - shift) if rounding in ("ceil", "round_prefer_floor") else np.floor(places + shift)
    picks, times = np.clip(rounded, 0, plan.old - 1).astype(np.int64), plan.new // max(plan.old, 1)
    if times and plan.new == times * plan.old and np.array_equal(picks, np.arange(plan.new) // times):
        before, after = x.shape[: plan.axis], x.shape[plan.axis + 1 :]
        return x.unsqueeze(plan.axis + 1).broadcast(*before, plan.old, times, *after).reshape(*before, plan.new, *after)
    return x.take(picks, plan.axis)


@dataclass(frozen=True)
class _Filter:
    mode: str
    cubic_coefficient: float
    antialias: bool
    exclude_outside: bool

    def resample(self, x: Tensor, plan: _Axis, sources: Array) -> Tensor:
        squeeze = min(plan.scale, 1) if self.antialias else 1
        reach = math.ceil((2 if self.mode == "cubic" else 1) / squeeze)
        table_size(2 * reach * max(plan.new, 1 << 13))
        taps = np.floor(sources) + np.arange(1 - reach, reach + 1)[:, None]
        distance = abs(taps - sources) * squeeze
        weights = _cubic_weight(distance, self.cubic_coefficient) if self.mode == "cubic" else (1 - distance).clip(0)
        if self.exclude_outside:
            weights = weights * ((taps >= 0) & (taps < plan.old))
        weights = weights / weights.sum(0)
        picks = taps.clip(0, plan.old - 1).astype(np.int64)
        terms = (
            x.take(pick, plan.axis) * x.like(weight).along(plan.axis, x.rank)
            for pick, weight in zip(picks, weights, strict=True)
            if weight.any() or not plan.new
        )
        return functools.reduce(operator.add, terms)
