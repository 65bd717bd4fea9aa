"""The order of a step's transfers and tiles. While one tile is computed, the next is loaded and the last stored."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from ir.target.region import Buffer, Step
from ir.tiling.choosing import Choice, Limits, loads, room, span
from ir.tiling.code import CWriter, Number, Runner
from ir.tiling.nest import Access, Axis, Nest
from ir.tiling.tiles import Box, Engine, Tile


class _Stream(NamedTuple):
    """The tiles of one tensor, on their way through local memory."""

    access: Access
    buffer: Buffer | None
    strides: tuple[int, ...]
    """In the buffer."""
    period: int
    """For how many tiles of the nest each of its own stays."""
    address: int
    distance: int
    """To the second of the two places that its tiles take in turn, or 0 if there is one."""


class _Cut(NamedTuple):
    """One loop's share of a tile."""

    start: Number
    extent: Number
    padded: Number


class _Run(NamedTuple):
    """One axis of a transfer."""

    length: Number
    far_stride: Number
    near_stride: Number


class Tiling:
    """A step's tiles. It has asked the region for the step's buffers."""

    def __init__(self, step: Step, nest: Nest, limits: Limits, choice: Choice, transfer_axes: int) -> None:
        self._step, self._nest, self._limits, self._choice = step, nest, limits, choice
        self._transfer_axes = transfer_axes
        self._counts = [-(-loop.length // extent) for loop, extent in zip(nest.loops, choice.extents, strict=True)]
        self._total = math.prod(self._counts)
        self._used = 0
        self._sums = self._stream(nest.sums, None) if nest.sums else None
        *self._inputs, self._result = (self._stream(each, at) for at, each in enumerate((*nest.inputs, nest.result)))

    def run(self, engine: Engine) -> None:
        """Call the engine's methods for every tile."""
        self._follow(Runner(), engine)

    def c_statements(self, engine: Engine) -> list[str]:
        """A loop over the tiles, around the statements that the engine's methods return."""
        code = CWriter()
        self._follow(code, engine)
        return code.lines

    def _stream(self, access: Access, position: int | None) -> _Stream:
        """`position` is among the step's buffers. The sums have none."""
        changes = int(loads(access, self._counts, self._choice.order))
        size = room(access, self._choice.extents, self._limits.alignment)
        address, distance = self._used, size if position is not None and changes > 1 else 0
        self._used += size + distance
        buffer, order = (None, access.order) if position is None else self._stored(access, position)
        strides = _strides([axis.length for axis in access.axes], order, access.element.byte_size)
        return _Stream(access, buffer, strides, self._total // changes, address, distance)

    def _stored(self, access: Access, position: int) -> tuple[Buffer, Sequence[int]]:
        """Its buffer, and the order of the axes there. A constant is stored as local memory wants it."""
        step, shape = self._step, [axis.length for axis in access.axes]
        value = (*step.inputs, step.result)[position]
        if (known := value.constant) is not None:
            return step.region.constant(known.reshape(shape).transpose(access.order)), access.order
        added = len(shape) - len(value.shape)
        order = (added + axis for axis in step.layouts[position].order(len(value.shape)))
        return step.buffer(position), (*range(added), *order)

    def _follow(self, code: Runner, engine: Engine) -> None:
        def load(number: Number) -> None:
            cuts = self._cuts(code, number)
            for stream in self._inputs:
                code.when(number % stream.period < 1, partial(self._load, code, engine, stream, number, cuts))

        def store(number: Number) -> None:
            def body() -> None:
                cuts = self._cuts(code, number)
                self._transfer(code, self._result, self._local(code, self._result, number, cuts), cuts, engine.store)

            code.when((number + 1) % self._result.period < 1, body)

        def turn(number: Number) -> None:
            code.when(number < self._total, lambda: load(number))
            code.when(number > 1, lambda: store(code.let(number - 2)))
            code.when(number > 0, lambda: code.when(number <= self._total, lambda: compute(code.let(number - 1))))
            code.do(engine.wait)

        def compute(number: Number) -> None:
            code.do(engine.compute, self._tile(code, number))

        code.each(self._total + 2, turn)

    def _cuts(self, code: Runner, number: Number) -> list[_Cut]:
        """Where the tile of this number lies in each loop."""
        cuts, inside = {}, 1
        for loop in reversed(self._choice.order):
            count, full, granule = self._counts[loop], self._choice.extents[loop], self._limits.granules[loop]
            length = self._nest.loops[loop].length
            start = code.let(number // inside % count * full)
            extent = code.least(length - start, full) if length % full else full
            is_full = -length % full < granule
            cuts[loop] = _Cut(
                start, extent, full if is_full else code.let((extent + (granule - 1)) // granule * granule)
            )
            inside *= count
        return [cuts[loop] for loop in sorted(cuts)]

    def _local(self, code: Runner, stream: _Stream, number: Number, cuts: Sequence[_Cut]) -> Box:
        axes, element, order, _ = stream.access
        shape = tuple(
            axis.length if axis.loop is None else code.let(span(axis, cuts[axis.loop].padded)) for axis in axes
        )
        offset = code.let(stream.address + number // stream.period % 2 * stream.distance)
        return Box(None, offset, shape, _strides(shape, order, element.byte_size), element)

    def _tile(self, code: Runner, number: Number) -> Tile:
        cuts, parts = self._cuts(code, number), self._result.period
        axes = self._nest.result.axes
        return Tile(
            self._step,
            tuple(_start(axis, cuts) for axis in axes),
            tuple(1 if axis.loop is None else cuts[axis.loop].extent for axis in axes),
            self._local(code, self._result, number, cuts),
            self._local(code, self._sums, number, cuts) if self._sums else None,
            code.let(number % parts < 1),
            code.let((number + 1) % parts < 1),
            [_broadcast(self._local(code, each, number, cuts), each.access) for each in self._inputs],
        )

    def _load(self, code: Runner, engine: Engine, stream: _Stream, number: Number, cuts: Sequence[_Cut]) -> None:
        local = self._local(code, stream, number, cuts)
        size, count = local.element.byte_size, math.prod(local.shape)

        def fill(present: Number) -> None:
            whole = local._replace(shape=(count,), strides=(size,))
            code.when(present < count, lambda: code.do(engine.fill, whole, stream.access.fill))

        self._transfer(code, stream, local, cuts, engine.load, fill if self._has_padding(stream.access) else None)

    def _has_padding(self, access: Access) -> bool:
        moving = [(axis, axis.loop) for axis in access.axes if axis.loop is not None]
        return any(self._overhangs(a) or self._nest.loops[at].length % self._limits.granules[at] for a, at in moving)

    def _overhangs(self, axis: Axis) -> bool:
        """Whether a window reaches past either end of it."""
        return axis.loop is not None and bool(axis.pad or span(axis, self._nest.loops[axis.loop].length) > axis.length)

    def _transfer(
        self,
        code: Runner,
        stream: _Stream,
        local: Box,
        cuts: Sequence[_Cut],
        move: Callable[[Box, Box], object],
        fill: Callable[[Number], None] | None = None,
    ) -> None:
        """Move the part of a tile that lies inside its tensor. `fill` is first told how many elements that is."""
        far, near, runs = 0, local.offset, []
        for at in stream.access.order:
            axis = stream.access.axes[at]
            start = _start(axis, cuts)
            length = axis.length if axis.loop is None else span(axis, cuts[axis.loop].extent)
            if self._overhangs(axis):
                inside = code.most(start, 0)
                length = code.most(code.least(start + length, axis.length) - inside, 0)
                near, start = near + (inside - start) * local.strides[at], inside
            far += start * stream.strides[at]
            runs.append(_Run(code.let(length), stream.strides[at], local.strides[at]))
        present = math.prod(run.length for run in runs)
        if fill:
            fill(present)

        def issue(runs: Sequence[_Run], far: Number, near: Number) -> None:
            if len(runs) > self._transfer_axes:
                length, far_stride, near_stride = runs[0]
                code.each(length, lambda at: issue(runs[1:], far + at * far_stride, near + at * near_stride))
                return
            shape, far_strides, near_strides = zip(*runs, strict=True)
            outer = Box(stream.buffer, far, shape, far_strides, local.element)
            inner = Box(None, near, shape, near_strides, local.element)
            code.do(move, *((inner, outer) if stream is self._result else (outer, inner)))

        joined = _joined(runs, local.element.byte_size, self._transfer_axes)
        code.when(present > 0 if fill else True, lambda: issue(joined, far, near))


def _start(axis: Axis, cuts: Sequence[_Cut]) -> Number:
    if axis.loop is None:
        return 0
    return cuts[axis.loop].start * axis.stride - axis.pad + cuts[0].start * axis.per_group


def _broadcast(box: Box, access: Access) -> Box:
    """With a stride of 0 wherever one element serves the whole tile."""
    pairs = zip(access.axes, box.strides, strict=True)
    return box._replace(strides=tuple(0 if axis == Axis(1) else stride for axis, stride in pairs))


def _strides(shape: Sequence[Number], order: Sequence[int], size: int) -> tuple[Number, ...]:
    """Of a dense array whose axes lie in `order`."""
    return tuple(
        math.prod((shape[inner] for inner in order[order.index(at) + 1 :]), start=size) for at in range(len(shape))
    )


def _joined(runs: Sequence[_Run], size: int, least: int) -> list[_Run]:
    """The same elements in as few axes as can be, but at `least` so many.

    The innermost axis keeps its place even with one element, so that a contiguous transfer still looks like one.
    """
    joined = [*runs[-1:]] or [_Run(1, size, size)]
    for run in reversed(runs[:-1]):
        inner = joined[0]
        if isinstance(run.length, int) and run.length == 1:
            continue
        is_known = all(isinstance(number, int) for number in (*inner, *run[1:]))
        if is_known and run[1:] == (inner.length * inner.far_stride, inner.length * inner.near_stride):
            joined[0] = inner._replace(length=run.length * inner.length)
        else:
            joined.insert(0, run)
    return [_Run(1, 0, 0)] * (least - len(joined)) + joined
