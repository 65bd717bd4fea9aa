"""The ops that say how a region stores a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core.builder import Builder
from ir.core.codecs import SIZES
from ir.core.fields import attribute
from ir.core.operation import Value
from ir.core.types import Type
from ir.dialects import nn
from ir.dialects.dev.devices import dialect
from ir.support.lazy import Array
from ir.target.layouts import Layout, LayoutMarker, Packing


def marker_fields(layout: Layout) -> dict[str, Any]:
    return {"innermost": layout.innermost, "tiled_axes": tuple(layout.tiles), "tiles": tuple(layout.tiles.values())}


def packed(build: Builder, x: Value, layout: Layout) -> Value:
    """`x` in `layout`, by ops that any device may run."""
    steps = Packing.of(layout, x.shape)
    if steps.padded != x.shape:
        amounts = [whole - size for whole, size in zip(steps.padded, x.shape, strict=True)]
        x = build(nn.Pad, x, low=[0] * len(amounts), high=amounts)
    return build(nn.Transpose, build(nn.Reshape, x, shape=steps.split), permutation=steps.permutation)


def unpacked(build: Builder, stored: Value, layout: Layout, shape: Sequence[int]) -> Value:
    steps = Packing.of(layout, shape)
    x = build(nn.Reshape, build(nn.Transpose, stored, permutation=steps.inverse), shape=steps.padded)
    if steps.padded == tuple(shape):
        return x
    return build(nn.Slice, x, starts=[0] * len(shape), sizes=shape, steps=[1] * len(shape))


def _stored_shape(op: LayoutMarker, shape: Sequence[int]) -> tuple[int, ...]:
    are_distinct = all(len(set(axes)) == len(axes) for axes in (op.innermost, op.tiled_axes))
    has_tiles = len(op.tiles) == len(op.tiled_axes) and min(op.tiles, default=1) > 0
    if not (are_distinct and has_tiles and op.layout.fits(len(shape))):
        raise op.error(f"does not describe a layout of {len(shape)} axes")
    return op.layout.shape(shape)


@dialect.op("pack")
class Pack(LayoutMarker):
    """`x` as the step of a region that computes it stores it.

    The axes `innermost` move to the end. Each of `tiled_axes` is padded with zeros to a multiple of its size in
    `tiles`, and counts whole tiles; the axes within a tile come last.
    """

    packs = True

    def infer(self) -> Type:
        return self.x.shaped.with_shape(_stored_shape(self, self.x.shape))

    def evaluate(self, x: Array) -> Array:
        return self.layout.pack(x)

    def legalize(self, build: Builder) -> Value:
        return packed(build, self.x, self.layout)


@dialect.op("unpack")
class Unpack(LayoutMarker):
    """The tensor of `shape` that a step of a region reads from `x`: the inverse of `dev.pack`."""

    shape = attribute(SIZES)
    packs = False

    def infer(self) -> Type:
        if (stored := _stored_shape(self, self.shape)) != self.x.shape:
            raise self.error(f"expects {list(self.shape)} to be stored as {list(stored)}, got {list(self.x.shape)}")
        return self.x.shaped.with_shape(self.shape)

    def evaluate(self, x: Array) -> Array:
        return self.layout.unpack(x, self.shape)

    def legalize(self, build: Builder) -> Value:
        return unpacked(build, self.x, self.layout, self.shape)
