"""Kernels that compute one stripe of their result's rows in each call, for a cascade."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ir.core.index import Index, Position, with_axis
from ir.core.kernel import Lanes
from ir.kernels.builder.memory import Memory


class StripeRules(NamedTuple):
    """What a schedule asks of its stripes."""

    granule: int = 1
    """Their first rows and their heights must be multiples of this, or the result's bits would change."""
    tile_pixels: int = 1
    """A stripe whose pixels aren't a multiple of this ends in a slower tile."""


class Held(NamedTuple):
    """The part of a tensor that a rolling buffer has room for."""

    rows: int
    row_elements: int


@dataclass(frozen=True)
class Stripes:
    """How a result, as it is stored, is cut. Any axis before `axis` but the first, the images, is taken whole."""

    axis: int
    images: int
    height: int
    rows: int
    """Of each stripe."""
    granule: int = 1
    held: tuple[Held | None, ...] = ()
    """For each operand and then the result, if any of them lies in a rolling buffer."""

    @property
    def last_top(self) -> int:
        """A last stripe that would overhang by a granule is moved back, and repeats some rows."""
        return self.height + -self.height % self.granule - self.rows

    @property
    def tops(self) -> list[int]:
        """The first row of each stripe of an image."""
        return [*range(0, self.last_top, self.rows), self.last_top]

    def cut(self, shape: Sequence[int]) -> list[int]:
        """The extents of one stripe, from those of the result or of its first axes."""
        return [1, *shape[1 : self.axis], self.rows, *shape[self.axis + 1 :]]


class Stripe(NamedTuple):
    """The one that a call computes."""

    of: Stripes
    image: Index
    top: Index

    def placed(self, position: Position) -> Position:
        """In the result, from a position in the stripe."""
        return with_axis((self.image, *position[1:]), self.of.axis, position[self.of.axis] + self.top)


class RollingMemory(Memory):
    """Holds only a tensor's elements from `origin` on, and is addressed like the whole of it."""

    origin: Index

    def load(self, index: Index) -> Lanes:
        return super().load(index - self.origin)

    def store(self, index: Index, lanes: Lanes) -> None:
        super().store(index - self.origin, lanes)

    def prefetch(self, index: Index, level: int = 2, is_write: bool = False) -> None:
        """What was just written is still in the cache."""
