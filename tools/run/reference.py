"""The values of the model as it was given, for the error so far of each compiled layer."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ir.core.kernel import Movement
from ir.core.operation import Op, Value
from ir.dialects import nn
from ir.driver.interpreting import run_entry
from ir.interp import Interpreter
from ir.passes.canonicalize.grids import Grid, grid_of
from ir.support.lazy import Array

from .layers import LayeredModel
from .limits import error_of, is_float

_KEEPING_VALUES = (Movement, nn.Cast, nn.Quantize, nn.Dequantize)


def _nodes(ops: Iterable[Op]) -> list[Hashable]:
    """What passes keep of where an op came from: the model's names for it, or else its place in the text."""
    return [node for op in ops for node in op.location.names or (op.location.position or op.name,)]


class Reference(Interpreter):
    """Passes fold, expand and convert ops, so a compiled value is paired with a value here by its nodes and shape."""

    def __init__(self, model: LayeredModel, inputs: Mapping[str, Any], entry: str | None) -> None:
        super().__init__(model.module)
        self.watched = {op for layer in model.layers for op in layer.ops}
        self._results: dict[Hashable, list[tuple[Op, Array]]] = {}
        run_entry(self, inputs, entry)

    def execute(self, op: Op, operands: Sequence[Any]) -> Sequence[Any]:
        results = super().execute(op, operands)
        for node in _nodes([op]) if op in self.watched else ():
            self._results.setdefault(node, []).extend((op, np.asarray(result)) for result in results)
        return results

    def errors(self, model: LayeredModel, compiled: Mapping[Value, Array]) -> dict[Value, float]:
        """For the values that have a counterpart: those of the same kind of op, and those that end a node's work."""
        errors: dict[Value, float] = {}
        later: set[str] = set()
        """The nodes that a later layer still computes for."""
        ahead: set[Hashable] = set()
        """Likewise, with the nodes that were merged into them. A move that bears one was made for that layer."""
        for layer in reversed(model.layers):
            only_moves = all(isinstance(op, _KEEPING_VALUES) for op in layer.ops)
            nodes = _nodes(layer.ops)
            if only_moves and ahead.intersection(nodes):
                continue
            for value in layer.root.results:
                found = [
                    error
                    for node in dict.fromkeys(nodes)
                    for op, array in self._results.get(node, ())
                    if layer.name not in later or (op.name, array.dtype) == (layer.root.name, compiled[value].dtype)
                    for error in _errors(compiled[value], array, _grid_of(value))
                ]
                if found:
                    errors[value] = min(found)
            if not only_moves:
                later.add(layer.name)
                ahead.update(nodes)
        return errors


def _grid_of(value: Value) -> Grid | None:
    """The scale and the zero point of bytes, if the op that makes them states those, or one that reads them."""
    op = value.producer
    if isinstance(op, nn.QuantizedAdd):
        return Grid(op.scale, op.zero_point, value.element)
    for user in value.users:
        if isinstance(user, nn.QuantizedAdd):
            stated = (user.a_scale, user.a_zero_point) if value is user.a else (user.b_scale, user.b_zero_point)
            return Grid(*stated, value.element)
    readers = (user for user in value.users if isinstance(user, nn.Dequantize))
    return grid_of(op if isinstance(op, nn.Quantize) else next(readers, None))


def _errors(found: Array, expected: Array, grid: Grid | None) -> Iterator[float]:
    """For each way in which `found` could stand for `expected`: with its channels moved, or quantised."""
    is_quantized = is_float(expected) and found.itemsize == 1 and found.dtype != bool and np.isfinite(expected).all()
    if is_quantized or is_float(found) == is_float(expected):
        for moved in _arrangements(found, expected.shape):
            yield error_of(_dequantized(moved, expected, grid) if is_quantized and moved.size else moved, expected)


def _arrangements(found: Array, shape: tuple[int, ...]) -> Iterator[Array]:
    """Those of `shape`. A matrix may have a row for each pixel or token."""
    if found.ndim == 2 < len(shape) and found.size == math.prod(shape):
        rows = (shape, (shape[0], *shape[2:], shape[1]))
        images = [found.reshape(each) for each in dict.fromkeys(rows) if each[-1] == found.shape[-1]]
    else:
        images = [found]
    for image in images:
        moved = [np.moveaxis(image, -1, 1), np.moveaxis(image, 1, -1)] if image.ndim > 2 else []
        yield from (each for each in (image, *moved) if each.shape == shape)


def _dequantized(codes: Array, like: Array, grid: Grid | None) -> Array:
    """Between products only ratios of scales are kept, so there the best fit is used."""
    if grid:
        return (codes.astype(np.float64) - grid.zero_point) * grid.scale
    centred, reals = codes - codes.mean(), like.astype(np.float64)
    return np.asarray(reals.mean() + centred * max((centred * reals).sum(), 0) / max((centred**2).sum(), 1))
