"""Convolutions, pools and matrix products, all seen as a window that slides over images of rows and columns."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache, wraps
from typing import NamedTuple, ParamSpec, TypeVar

from ir.core.index import ZERO, Index, Position, broadcast_position, unflatten
from ir.core.kernel import Elementwise
from ir.core.operation import Op, Value
from ir.core.sizes import Dimension, Size, certainly, maximum, names_in, typical_value, value_range
from ir.core.types import IntegerType
from ir.dialects import nn
from ir.kernels.cpu.stripes import Stripe, Stripes
from ir.kernels.fusion.body import linear_layout
from ir.target.host import Cpu

_Arguments = ParamSpec("_Arguments")
_Plan = TypeVar("_Plan")

Pair = tuple[int, int]
"""Vertical, then horizontal."""

_SMALL_LAYER = 64 * 1024
_SMALL_SCRATCH = (512, 8192)
"""For a pointwise layer, and for one that stages the pixels at a block's edge twice."""
_SCARCE_SCRATCH = (512, 2048)
"""The same on a microcontroller, for each byte of an element."""
_LEAST_TYPICAL_LINE, _LEAST_TYPICAL_SIDE = 192, 24


class PlaneAxis(NamedTuple):
    """A spatial axis before the last two."""

    window: int
    stride: int
    dilation: int
    pad: int


@dataclass(frozen=True)
class Geometry:
    """A matrix is one image, one pixel wide. So is a pointwise convolution, when it is `flat`.

    A volume is a stack of `planes`. Each plane of the result is an image, whose input has the channels of all the
    planes under its window.
    """

    op: Op
    x: Value
    """The image, without any padding."""
    images: int
    height: int
    width: int
    channels: int
    """Of the input, in each group."""
    columns: int
    """Channels of the result, in each group."""
    groups: int = 1
    in_size: Pair = (0, 0)
    window: Pair = (1, 1)
    strides: Pair = (1, 1)
    dilations: Pair = (1, 1)
    pads: Pair = (0, 0)
    """At the top and on the left."""
    flat: bool = False
    input_strides: tuple[int, ...] | None = None
    """Where the input is a plain view of memory."""
    padding: float = 0
    is_turned: bool = False
    """Whether rows and columns are exchanged, against the op's."""
    planes: tuple[PlaneAxis, ...] = ()
    has_weights_by_column: bool = True
    """Whether the weights of each column lie together as they are given, and not those of each step."""

    @property
    def out_size(self) -> Pair:
        return self.height, self.width

    @property
    def channel_axis(self) -> int:
        return -1 if isinstance(self.op, nn.MatMul) else 1

    @property
    def depth(self) -> int:
        """Products summed into each element of the result."""
        return math.prod(self.window) * self.channels

    @property
    def plane_taps(self) -> int:
        return math.prod(axis.window for axis in self.planes)

    def span(self, axis: int, outputs: int) -> int:
        """How many input rows (axis 0) or columns (axis 1) that many neighbouring outputs cover."""
        return (outputs - 1) * self.strides[axis] + (self.window[axis] - 1) * self.dilations[axis] + 1

    def staged(self, axis: int, outputs: int) -> int:
        """How many of those are staged. A window of one tap leaves out what its stride skips."""
        return outputs if self.window[axis] == 1 else self.span(axis, outputs)

    def overhang(self, axis: int) -> int:
        """The padding at the bottom or on the right that is really read."""
        covered = self.span(axis, self.out_size[axis])
        return maximum(0, covered - self.pads[axis] - self.in_size[axis])

    @cached_property
    def is_padded(self) -> bool:
        return any(amount != 0 for amount in (*self.pads, self.overhang(0), self.overhang(1)))

    @cached_property
    def has_residual(self) -> bool:
        """Whether the result is next combined with another tensor of its type, which it might overwrite."""
        result = self.op.result
        users = (user for user in result.users if isinstance(user, Elementwise))
        return any(other is not result and other.type == result.type for user in users for other in user.operands)

    @property
    def signature(self) -> Hashable:
        """All that a plan depends on, without the op itself."""
        sizes = (getattr(self, field.name) for field in fields(self) if field.name not in ("op", "x", "padding"))
        return (type(self.op), *(value.element for value in self.op.operands), self.has_residual, *sizes)

    @property
    def footprint(self) -> int:
        """The bytes of the input, the weights and a result of the input's type."""
        pixels = math.prod(self.in_size) * self.channels + self.height * self.width * self.columns
        return self.x.element.byte_size * self.groups * (self.images * pixels + self.depth * self.columns)

    def scratch_budget(self, machine: Cpu) -> int | None:
        """The bytes of input worth staging, where staging what suits the caches would be much of the model's memory."""
        overlaps = self.window != (1, 1)
        if machine.is_microcontroller:
            return _SCARCE_SCRATCH[overlaps] * self.x.element.byte_size
        is_tiny_model = isinstance(self.x.element, IntegerType) and certainly(self.footprint < _SMALL_LAYER)
        return _SMALL_SCRATCH[overlaps] if is_tiny_model else None

    def typical(self, dimensions: Sequence[Dimension]) -> Geometry:
        """With numbers to plan for. An extent is tiny only if its bounds are, since its blocks must suit all sizes."""
        if self.is_static:
            return self

        bounds = {each.name: (each.low, each.high) for each in dimensions if each.high is not None}

        def number(size: int, least: int = 1) -> int:
            if not isinstance(size, Size):
                return size
            _, most = value_range(size, bounds)
            likely = max(least, typical_value(size, dimensions))
            return likely if isinstance(most, Size) else max(1, min(likely, most))

        least = _LEAST_TYPICAL_LINE if 1 in self.out_size else _LEAST_TYPICAL_SIDE
        height, width = (number(size, least) for size in self.out_size)
        spans = (self.span(0, height), self.span(1, width))
        rows, columns = (
            spans[axis] - 2 * self.pads[axis] if isinstance(self.in_size[axis], Size) else self.in_size[axis]
            for axis in (0, 1)
        )
        return replace(
            self,
            images=number(self.images),
            height=height,
            width=width,
            channels=number(self.channels),
            columns=number(self.columns),
            in_size=(max(1, rows), max(1, columns)),
            input_strides=self.input_strides and tuple(number(stride, 2) for stride in self.input_strides),
        )

    @property
    def is_static(self) -> bool:
        sizes = (self.images, *self.out_size, *self.in_size, self.channels, self.columns, self.groups)
        return not names_in(*sizes, *self.input_strides or ())

    def turned(self) -> Geometry:
        """An image of one column as one row, along which windows are contiguous. Any other stays as it is."""
        if not self.width == self.in_size[1] == self.window[1] == 1 or self.pads[1] or self.is_turned:
            return self
        pairs = {name: getattr(self, name)[::-1] for name in ("in_size", "window", "strides", "dilations", "pads")}
        return replace(self, height=1, width=self.height, is_turned=True, **pairs)

    def cut(self, stripes: Stripes) -> Geometry:
        """With the images and the extents of one stripe of the result. Stripes are cut across its first long axis."""
        extent = stripes.rows * self._pixels_to_a_row(stripes)
        return replace(self, images=1, width=extent) if self.height == 1 else replace(self, images=1, height=extent)

    def corner_of(self, stripe: Stripe) -> tuple[Index, Index, Index]:
        """Its image, its top and its left."""
        image, row = (ZERO, stripe.image * stripe.of.height + stripe.top) if self.flat else (stripe.image, stripe.top)
        first = row * self._pixels_to_a_row(stripe.of)
        return (image, ZERO, first) if self.height == 1 else (image, first, ZERO)

    def _pixels_to_a_row(self, stripes: Stripes) -> int:
        return self.height * self.width // (stripes.images * stripes.height) if self.flat else 1

    def input_position(self, image: Index, y: Index, x: Index, channel: Index, tap: Index = ZERO) -> Position:
        """`tap` picks one of the planes under the window, and `channel` is one of that plane's."""
        shape = self.x.shape
        if isinstance(self.op, nn.MatMul):
            return broadcast_position(self.result_position(image, y, x, channel), (*shape[:-1], 0))
        batch, channel, *place = self._position(image, y, x, channel)
        taps = unflatten(tap, [axis.window for axis in self.planes])
        for number, (axis, at) in enumerate(zip(self.planes, taps, strict=True)):
            place[number] = place[number] * axis.stride + at * axis.dilation - axis.pad
        return (batch, channel, *place)

    def result_position(self, image: Index, y: Index, x: Index, channel: Index) -> Position:
        shape = self.op.result.shape
        if isinstance(self.op, nn.MatMul):
            y = x if self.is_turned else y
            rows = unflatten(y, shape[:-1]) if self.flat else (*unflatten(image, shape[:-2]), y)
            return (*rows, channel)
        return self._position(image, y, x, channel)

    def _position(self, image: Index, y: Index, x: Index, channel: Index) -> Position:
        shape = self.op.result.shape
        y, x = (x, y) if self.is_turned else (y, x)
        if self.flat:
            image, *pixel = unflatten(y, (shape[0], *shape[2:]))
            return (image, channel, *pixel)
        image, *plane = unflatten(image, (shape[0], *shape[2:-2])) if self.planes else (image,)
        return (image, channel, *plane, y, x)[: len(shape)]


def planned_once(plan: Callable[_Arguments, _Plan]) -> Callable[_Arguments, _Plan]:
    """Remember plans, since networks repeat their layers. The cache keeps no op alive."""

    @lru_cache(maxsize=1024)
    def slot(key: Hashable) -> list[_Plan]:
        return []

    @wraps(plan)
    def remembered(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Plan:
        found = slot((*(getattr(each, "signature", each) for each in arguments), *options.items()))
        if not found:
            found.append(plan(*arguments, **options))
        return found[0]

    return remembered


def geometry_of(op: Op, may_flatten: bool = True) -> Geometry:
    x = op.operands[0]
    if isinstance(op, nn.Conv) and isinstance(pad := x.producer, nn.Pad) and _pads_image(pad, op):
        geometry = replace(_windowed(op, pad.x, pad.low[2:]), padding=pad.value)
    else:
        geometry = replace(_dimensions(op, may_flatten), padding=-math.inf if isinstance(op, nn.MaxPool) else 0)
    layout = linear_layout(geometry.x)
    return replace(geometry, input_strides=layout[2] if layout else None)


def _pads_image(pad: nn.Pad, op: nn.Conv) -> bool:
    """Whether it is the padding of an integer convolution, as `fold_zero_point` spells that out."""
    return isinstance(pad.x.element, IntegerType) and not any((*op.pads, *pad.low[:2], *pad.high[:2]))


def _dimensions(op: Op, may_flatten: bool) -> Geometry:
    if isinstance(op, nn.MatMul):
        *batch, rows, columns = op.y.shape
        flat = math.prod(op.b.shape[:-2]) == 1
        images, height = (1, math.prod(batch) * rows) if flat else (math.prod(batch), rows)
        geometry = Geometry(op, op.a, images, height, 1, op.a.shape[-1], columns, in_size=(height, 1), flat=flat)
        return replace(geometry, has_weights_by_column=_is_transposed(op.b))
    assert isinstance(op, nn.Windowed)
    geometry = _windowed(op, op.x, op.pads[: len(op.window)])
    if may_flatten and {*op.window, *op.strides} == {1} and not any(op.pads):
        pixels = geometry.images * geometry.height * geometry.width
        return replace(geometry, images=1, height=pixels, width=1, in_size=(pixels, 1), flat=True, planes=())
    return geometry


def _is_transposed(matrix: Value) -> bool:
    if layout := linear_layout(matrix):
        return layout[2][-2] == 1 != layout[2][-1]
    return isinstance(op := matrix.producer, nn.Transpose) and op.permutation[-2] == len(matrix.shape) - 1


def _windowed(op: nn.Windowed, x: Value, pads: tuple[int, ...]) -> Geometry:
    def pair(values: tuple[int, ...], missing: int = 1) -> Pair:
        return (values[-2], values[-1]) if len(values) > 1 else (values[0], missing)

    batch, outputs, *spatial = op.y.shape
    groups = op.groups if isinstance(op, nn.Conv) else outputs
    return Geometry(
        op,
        x,
        batch * math.prod(spatial[:-2]),
        *pair(op.y.shape[2:]),
        x.shape[1] // groups * math.prod(op.window[:-2]),
        outputs // groups,
        groups,
        pair(x.shape[2:]),
        pair(op.window),
        pair(op.strides),
        pair(op.dilations),
        pair(pads, missing=0),
        planes=tuple(map(PlaneAxis, op.window[:-2], op.strides, op.dilations, pads)),
    )
