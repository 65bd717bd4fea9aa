"""Resize. Each axis is a weighted sum of a few gathers. For fixed sizes, their places and weights are constants."""

from __future__ import annotations

import functools
import math
import operator
from dataclasses import dataclass, replace

import numpy as np

from ir.core.sizes import Size, exact_quotient, maximum, minimum
from ir.core.types import F32, F64, I64, IntegerType
from ir.importers.onnx.node import Converters, Node
from ir.importers.vocabulary.tensor import Tensor, TensorBuilder, stack, table_size
from ir.support.errors import Error

converts = Converters()

_TRANSFORMS = (
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize",
    "tf_half_pixel_for_nn",
)  # fmt: skip
_OF_THE_WHOLE_AXIS = ("half_pixel_symmetric", "align_corners", "tf_crop_and_resize")
_SAMPLE = 4


@dataclass(frozen=True)
class _Axis:
    """The tensors are `f64` scalars."""

    axis: int
    old: int
    new: int
    scale: Tensor
    start: Tensor
    end: Tensor
    """`start` and `end` bound the region of interest, as fractions of the axis."""

    @property
    def fixed_scale(self) -> float | None:
        known = self.scale.known
        return None if known is None else known.item()

    @property
    def is_identity(self) -> bool:
        return self.old == self.new and self.fixed_scale == 1 and bool(self.start.known == 0 and self.end.known == 1)

    def sources(self, transform: str) -> Tensor:
        """The place in the input that each output shows."""
        at = self.scale.emit.iota(self.new, element=F64)
        old, new, last = at.like(self.old), at.like(self.new), at.like(self.old - 1)
        share = at / maximum(self.new - 1, 1)
        match transform:
            case "asymmetric":
                return at / self.scale
            case "align_corners":
                return share * last
            case "tf_crop_and_resize":
                return (self.start + share.where(new > 1, 0.5) * (self.end - self.start)) * last
            case "tf_half_pixel_for_nn":
                return ((at + 0.5) / self.scale).where(self.scale.differs(1), at)
            case "half_pixel_symmetric":
                return (old - new / self.scale) / 2 + (at + 0.5) / self.scale - 0.5
        centres = (at + 0.5) / self.scale - 0.5
        return centres.where(new.differs(1), 0) if transform == "pytorch_half_pixel" else centres


def _cubic_weight(distance: Tensor, a: float) -> Tensor:
    """Keys' cubic kernel."""
    near = ((a + 2) * distance - (a + 3)) * (distance * distance) + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return near.where(distance <= 1, far.where(distance < 2, 0))


def _plan_axes(node: Node, x: Tensor, crops: bool) -> list[_Axis]:
    axes, emit = [x.axis(axis) for axis in node.ints("axes", range(x.rank))], node.emit
    old, sizes = [x.shape[axis] for axis in axes], node.sizes(3, "sizes", default=[])
    policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    region = _numbers(node.input(1)) if crops and node.has_input(1) else []
    region = region or _numbers(emit.constant([0] * len(axes) + [1] * len(axes)))
    if not sizes:
        is_attribute = node.proto.op_type == "Upsample" and node.version < 9
        scales = _numbers(emit.constant(node.floats("scales")) if is_attribute else node.input(1 + (node.version > 10)))
        lengths = [scale.cast(F32) * size for size, scale in zip(old, scales, strict=False)]
    else:
        scales, lengths = [_ratio(emit, new, size) for size, new in zip(old, sizes, strict=False)], []
        if policy != "stretch":
            common = functools.reduce(Tensor.minimum if policy == "not_larger" else Tensor.maximum, scales)
            scales, lengths = [common] * len(scales), [common * size + 0.5 for size in old]
    is_positive = all(scale.known is None or 0 < scale.static() < math.inf for scale in scales)
    if len(scales) != len(axes) or len(region) != 2 * len(axes) or not is_positive:
        raise Error(f"it needs a positive scale or size for each of {len(axes)} axes")
    if lengths:
        emit.check(stack(scales, 0) > 0, "its scales must be positive")
        sizes = list(map(_scaled_size, axes, old, scales, lengths))
    return [_Axis(*each) for each in zip(axes, old, sizes, scales, region, region[len(axes) :], strict=False)]


def _scaled_size(axis: int, old: int, scale: Tensor, length: Tensor) -> int:
    known = scale.known
    if known is not None and known == 1:
        return old
    most = None if known is None else old * math.ceil(known)
    return length.cast(I64).as_size(f"size{axis}", most, typical=max(1, length.emit.typical(old)))


def _numbers(x: Tensor) -> list[Tensor]:
    return [x.flattened().at(0, place).cast(F64) for place in range(table_size(x.count))]


def _ratio(emit: TensorBuilder, new: int, old: int) -> Tensor:
    """A constant wherever the sizes are in proportion."""
    for number, unit in (new, old), (old, new):
        times = None if unit == 0 else exact_quotient(number, unit)
        if isinstance(times, int) and times:
            return emit.constant(times if unit == old else 1 / times, F64)
    return emit.constant(1, F64) if old == 0 else emit.constant(new, F64) / old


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
    for plan in sorted(_plan_axes(node, given, crops), key=_urgency):
        if plan.is_identity:
            continue
        node.emit.require(minimum(plan.new, 1) <= plan.old, f"axis {plan.axis} is empty, so it cannot be resized")
        if mode == "nearest":
            x = _nearest(x, plan, transform, "old" if is_old else rounding)
        else:
            x = weighting.resample(x, plan, plan.sources(transform).settled())
        if crops:
            sources = plan.sources(transform)
            masks.append(((sources >= 0) & (sources <= plan.old - 1)).settled().along(plan.axis, x.rank))
    if isinstance(given.element, IntegerType) and x.is_float:
        x = (x if mode == "linear" and not weighting.antialias else x.math("round")).clip(*given.element.bounds)
    for mask in masks:
        x = x.where(mask, beyond)
    return x.cast(given.element)


def _urgency(plan: _Axis) -> tuple[bool, int]:
    """Axes that shrink go first, to leave less work for the others. The last axis, the slowest, gets the least."""
    grows = (plan.fixed_scale or 1) >= 1
    return grows, -plan.axis if grows else plan.axis


def _picks(plan: _Axis, transform: str, rounding: str) -> Tensor:
    # A scale is an f32, so a place that is whole to that precision is meant to be whole.
    places, shift = plan.sources(transform).cast(F32).cast(F64), 0.5 * rounding.startswith("round")
    up, down = (places - shift).math("ceil"), (places + shift).math("floor")
    if rounding == "old":
        rounded = up.where(plan.scale < 1, down)
    else:
        rounded = up if rounding in ("ceil", "round_prefer_floor") else down
    return rounded.clip(0, plan.old - 1).cast(I64).settled()


def _nearest(x: Tensor, plan: _Axis, transform: str, rounding: str) -> Tensor:
    """A whole scale usually repeats each element, and its inverse takes evenly spaced ones."""
    sample, scale = plan, plan.fixed_scale
    if isinstance(plan.old, Size) and scale and transform not in _OF_THE_WHOLE_AXIS:
        # The pattern repeats, so a short axis shows it.
        if scale.is_integer() and plan.new == int(scale) * plan.old:
            sample = replace(plan, old=_SAMPLE, new=_SAMPLE * int(scale))
        elif (1 / scale).is_integer() and plan.new == plan.old // int(1 / scale) and transform != "pytorch_half_pixel":
            step = int(1 / scale)
            picks = _picks(replace(plan, old=_SAMPLE * step, new=_SAMPLE), transform, rounding).static()
            if picks[0] < step and (np.diff(picks) == step).all():
                return x.slice(plan.axis, int(picks[0]), plan.new, step)
    known = _picks(sample, transform, rounding).known
    times = 0 if known is None else sample.new // max(sample.old, 1)
    if times and sample.new == times * sample.old and np.array_equal(np.asarray(known), np.arange(sample.new) // times):
        before, after = x.shape[: plan.axis], x.shape[plan.axis + 1 :]
        return x.unsqueeze(plan.axis + 1).broadcast(*before, plan.old, times, *after).reshape(*before, plan.new, *after)
    return x.take(_picks(plan, transform, rounding), plan.axis)


@dataclass(frozen=True)
class _Filter:
    mode: str
    cubic_coefficient: float
    antialias: bool
    exclude_outside: bool

    def resample(self, x: Tensor, plan: _Axis, sources: Tensor) -> Tensor:
        emit, squeeze = x.emit, plan.scale.minimum(1) if self.antialias else plan.scale.like(1)
        reach = ((2 if self.mode == "cubic" else 1) / squeeze).math("ceil").cast(I64).as_size("reach", typical=2)
        if not isinstance(reach, Size):
            table_size(2 * reach << 13)
        taps = sources.math("floor") + (emit.iota(2 * reach, 0, 2) + (1 - reach)).cast(F64)
        distance = abs(taps - sources) * squeeze
        weights = _cubic_weight(distance, self.cubic_coefficient) if self.mode == "cubic" else (1 - distance).maximum(0)
        if self.exclude_outside:
            weights = weights.where((taps >= 0) & (taps < plan.old), 0)
        if self.exclude_outside or self.antialias:
            weights = weights / weights.reduce("add", [0])
        weights = weights.cast(x.element).settled()
        picks, known = taps.clip(0, plan.old - 1).cast(I64).settled(), weights.known
        if isinstance(reach, Size):
            spread = weights.reshape(*weights.shape, *[1] * (x.rank - plan.axis - 1))
            return (x.take(picks, plan.axis) * spread).reduce("add", [plan.axis]).squeeze(plan.axis)
        terms = (
            x.take(picks.at(0, tap).settled(), plan.axis) * weights.at(0, tap).settled().along(plan.axis, x.rank)
            for tap in range(2 * reach)
            if known is None or known[tap].any() or plan.new == 0
        )
        return functools.reduce(operator.add, terms)
