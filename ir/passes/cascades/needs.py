"""Which rows of each value of a group's body the stripes of its result are computed from."""

from __future__ import annotations

from typing import NamedTuple

from ir.core.index import Index, symbolic_position
from ir.core.kernel import Elementwise, Movement
from ir.core.operation import Op, Value
from ir.dialects import nn
from ir.kernels.cpu.stripes import Stripes
from ir.kernels.fusion.body import constant_of
from ir.support.lazy import Array, np


class Need(NamedTuple):
    """Stripe `i` of an image reads that image, from `first[i]` up to `end[i]` on `axis`. None stands for everything."""

    axis: int
    image_axis: int | None
    """None if there is only one image."""
    first: Array
    end: Array

    def shifted(self, by: int, extent: int) -> Need:
        """It keeps at least one row."""
        first = (self.first + by).clip(0, extent - 1)
        return self._replace(first=first, end=(self.end + by).clip(first + 1, extent))

    def spanning(self, first: Array, count: Array, extent: int) -> Need:
        """For rows that reach into the padding, a kernel may read as many more on the other side."""
        count = np.minimum(count, extent)
        first = first.clip(0, extent - count)
        return self._replace(first=first, end=first + count)

    def through(self, sources: Array) -> Need:
        """Where row `i` comes from row `sources[i]`."""
        spans = [sources[first:end] for first, end in zip(self.first, self.end, strict=True)]
        return self._replace(first=np.array([*map(np.min, spans)]), end=np.array([*map(np.max, spans)]) + 1)


def trace_needs(group: nn.Fused, stripes: Stripes) -> dict[Value, Need | None]:
    *ops, end = group.body.block
    tops = np.array(stripes.tops)
    bottoms = np.minimum(tops + stripes.rows, stripes.height)
    needs: dict[Value, Need | None] = {
        end.operands[0]: Need(stripes.axis, 0 if stripes.images > 1 else None, tops, bottoms)
    }
    for op in reversed(ops):
        wanted = needs.get(op.results[0])
        for position, operand in enumerate(op.operands):
            need = wanted and _of_operand(op, position, wanted)
            if need and need.image_axis is not None and operand.shape[need.image_axis] != stripes.images:
                need = None
            needs[operand] = _joined(needs[operand], need) if operand in needs else need
    return needs


def first_long_axis(shape: tuple[int, ...], start: int) -> int | None:
    return next((axis for axis in range(start, len(shape)) if shape[axis] > 1), None)


def _joined(a: Need | None, b: Need | None) -> Need | None:
    if a is None or b is None or a[:2] != b[:2]:
        return None
    return a._replace(first=np.minimum(a.first, b.first), end=np.maximum(a.end, b.end))


def _of_operand(op: Op, position: int, need: Need) -> Need | None:
    shape = op.operands[position].shape
    match op:
        case Elementwise():
            return _broadcast(need, shape, op.result.shape)
        case nn.Gather() if position == 1 and len(op.x.shape) == 1:
            return need
        case nn.Gather() if position == 0 and len(op.indices.shape) == 1 and need.image_axis != op.axis:
            return _picked(op, need) if need.axis == op.axis else need
        case nn.MatMul() if position == 0 and len(op.b.shape) == 2 and need.axis < len(shape) - 1:
            return need if need.image_axis in (None, 0) else None
        case nn.Windowed() if position == 0 and need.axis >= 2 and need.image_axis in (None, 0):
            return _windows(op, need)
        case nn.Pad() if shape[need.axis]:
            return need.spanning(need.first - op.low[need.axis], need.end - need.first, shape[need.axis])
        case nn.Concat() if shape[need.axis]:
            before = sum(part.shape[op.axis] for part in op.parts[:position])
            return need.shifted(-before if op.axis == need.axis else 0, shape[need.axis])
        case Movement() if position == 0:
            return _moved(op, need)
    return None


def _broadcast(need: Need, shape: tuple[int, ...], whole: tuple[int, ...]) -> Need | None:
    lacking = len(whole) - len(shape)
    if any(axis is not None and (axis < lacking or shape[axis - lacking] != whole[axis]) for axis in need[:2]):
        return None
    image_axis = None if need.image_axis is None else need.image_axis - lacking
    return need._replace(axis=need.axis - lacking, image_axis=image_axis)


def _windows(op: nn.Windowed, need: Need) -> Need:
    at = need.axis - 2
    span = (need.end - need.first - 1) * op.strides[at] + (op.window[at] - 1) * op.dilations[at] + 1
    return need.spanning(need.first * op.strides[at] - op.pads[at], span, op.x.shape[need.axis])


def _picked(op: nn.Gather, need: Need) -> Need | None:
    """As a resize does."""
    indices, extent = constant_of(op.indices), op.x.shape[op.axis]
    if indices is None or not 0 <= indices.min() <= indices.max() < extent:
        return None
    return need.through(indices.astype(np.int64))


def _moved(op: Movement, need: Need) -> Need | None:
    variables, position = symbolic_position(op.result.shape)
    source, row = op.source(position), variables[need.axis]
    others = [variable for variable in variables if variable is not row and variable.high > 0]
    follows = (
        axis for axis, index in enumerate(source) if index.mentions(row) and not any(map(index.mentions, others))
    )
    axis, image_axis = next(follows, None), None
    if need.image_axis is not None:
        if position[need.image_axis] not in source:
            return None
        image_axis = source.index(position[need.image_axis])
    if axis is None:
        return None
    if source[axis] != Index.of(row):
        need = need.through(np.array([source[axis].substitute(row, at).low for at in range(row.high + 1)]))
    return need._replace(axis=axis, image_axis=image_axis)
