"""Positions in a tensor that are worked out from data."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from ir.core.types import I32, I64, row_major_strides
from ir.importers.vocabulary.tensor import Tensor


def checked(indices: Tensor, size: int) -> Tensor:
    """`indices` counted from the start. Each axis is checked alone, since a flat offset could hide one that is out."""
    return indices.cast(I64) if indices.are_found_on(size) else indices.emit.iota(size).take(indices)


def flat_offsets(coordinates: Sequence[Tensor], shape: Sequence[int]) -> Tensor:
    pairs = zip(coordinates, row_major_strides(shape), strict=True)
    return functools.reduce(operator.add, (coordinate * stride for coordinate, stride in pairs))


def element_offsets(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """For each of `indices`, the flat position in `x` that has its own coordinates on every axis but `axis`."""
    axis = x.axis(axis)
    fault = f"indices of shape {list(indices.shape)} do not fit data of shape {list(x.shape)}"
    x.emit.require(indices.rank == x.rank, fault)
    for at in range(x.rank):
        x.emit.require(at == axis or indices.shape[at] <= x.shape[at], fault)
    coordinates = [x.emit.iota(size, at, x.rank) for at, size in enumerate(indices.shape)]
    coordinates[axis] = checked(indices, x.shape[axis])
    return flat_offsets(coordinates, x.shape)


def row_offsets(x: Tensor, indices: Tensor, batch: int) -> tuple[Tensor, Tensor]:
    """`x` with the axes that the tuples in `indices` cover as one, and the position on it that each names."""
    covered = batch + int(indices.shape[-1])
    fault = f"indices of shape {list(indices.shape)} do not fit data of shape {list(x.shape)}"
    x.emit.require(0 <= batch < indices.rank and covered <= x.rank, fault)
    indices = indices.ensure_shape([*x.shape[:batch], *indices.shape[batch:]], fault)
    coordinates = [x.emit.iota(x.shape[axis], axis, indices.rank - 1) for axis in range(batch)]
    coordinates += [checked(indices.at(-1, axis - batch), x.shape[axis]) for axis in range(batch, covered)]
    offsets = flat_offsets(coordinates, x.shape[:covered]) if coordinates else x.emit.constant(0, I64)
    return x.flattened(0, covered), offsets.broadcast(*indices.shape[:-1])


def position_of(x: Tensor, kind: str, axis: int, last: bool = False) -> Tensor:
    """Where the "max" or "min" lies along `axis`, which stays with size 1. A NaN counts as the extreme."""
    is_extreme = x.equals(x.reduce(kind, [axis]))
    if x.is_float:
        is_extreme |= x.differs(x)
    size = x.shape[axis]
    positions = x.emit.iota(size, axis, x.rank, I32).where(is_extreme, -1 if last else size)
    return positions.reduce("max" if last else "min", [axis]).cast(I64)
