"""The order in which a tensor's axes are stored."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ir.core.builder import Builder
from ir.core.operation import Value
from ir.dialects import nn


@dataclass(frozen=True, order=True)
class Layout:
    axes: tuple[int, ...]
    """Outermost first. An image with its channels last has (0, 2, 3, 1)."""

    @staticmethod
    def row_major(value: Value) -> Layout:
        return Layout(tuple(range(len(value.shape))))

    @property
    def is_row_major(self) -> bool:
        return list(self.axes) == sorted(self.axes)

    def with_innermost(self, innermost: int) -> Layout:
        return Layout((*(axis for axis in self.axes if axis != innermost), innermost))

    def transposed(self, permutation: Sequence[int]) -> Layout:
        """The layout in which the same memory holds the tensor's transpose."""
        return Layout(tuple(map(permutation.index, self.axes)))

    def stored_shape(self, value: Value) -> list[int]:
        return [value.shape[axis] for axis in self.axes]

    def to_stored(self, build: Builder, value: Value) -> Value:
        """The row-major tensor whose memory holds `value` in this layout."""
        return value if self.is_row_major else build(nn.Transpose, value, permutation=self.axes)

    def from_stored(self, build: Builder, stored: Value) -> Value:
        return Layout.row_major(stored).transposed(self.axes).to_stored(build, stored)
