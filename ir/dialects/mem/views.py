"""Views of tensors and memrefs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ir.core.builder import Builder
from ir.core.codecs import FLAG, SIZE, SIZES, TYPE
from ir.core.constraints import BUFFER, INDEX_TYPE, SCALAR, tensor
from ir.core.dtypes import to_dtype
from ir.core.facts import Access, Trait
from ir.core.fields import attribute, operand, operands, optional_attribute, optional_operand, result
from ir.core.operation import Executor, Op, Value
from ir.core.sizes import certainly, equal, possibly
from ir.core.types import DYNAMIC, HOST, INDEX, MemRefType, Type
from ir.dialects import arith, dev, memref, rt
from ir.dialects.arith import index
from ir.dialects.mem.base import dialect, starts_buffer
from ir.dialects.rt.simulator import bytes_of
from ir.dialects.size import as_index, require
from ir.support.diagnostics import DiagnosticError
from ir.support.lazy import Array, np

_OUTSIDE = "the view does not lie inside its operand"
_PARTIAL = "the view is not the whole of its operand"
_MISALIGNED = "the view is not aligned to its element"


@dialect.op("view", traits=[Trait.PURE])
class View(Op):
    """The bytes of `source` from an offset, with another `shape` or `dtype`. An omitted field is the source's.

    The offset is `byte_offset` plus the operand `offset`, from the start of `source`. The view must lie inside
    `source` and be aligned to its element: what the verifier can't tell is checked when the program runs.

    A `whole` view has all of `source`, though their sizes may be written differently.
    """

    source = operand(BUFFER, Access.NONE)
    offset = optional_operand(INDEX_TYPE)
    shape = optional_attribute(SIZES)
    dtype = optional_attribute(TYPE)
    byte_offset = optional_attribute(SIZE)
    whole = attribute(FLAG, default=False)
    view = result(BUFFER, view_of=source)

    def infer(self) -> Type:
        source, shape, dtype = self.source.shaped, self.shape, self.dtype
        if shape is not None and any(certainly(size < 0) for size in shape):
            raise self.error(f"shape {list(shape)} has a negative size")
        if dtype is not None and not (SCALAR.accepts(dtype) or dtype == INDEX):
            raise self.error(f"dtype must be an integer or a float type, but got '{dtype}'")
        return source.with_shape(source.shape if shape is None else shape).with_element(dtype or source.element)

    @property
    def start(self) -> int:
        """`byte_offset`, or 0."""
        return 0 if self.byte_offset is None else self.byte_offset

    @property
    def is_whole(self) -> bool:
        """Whether the view is known to have all the bytes of its source."""
        return self.offset is None and self.byte_offset in (None, 0) and (self.whole or self._slack == 0)

    @property
    def _slack(self) -> int | None:
        """The greatest offset that keeps the view inside its source."""
        source, view = self.source.shaped, self.view.shaped
        return source.byte_size - view.byte_size if source.is_sized and view.is_sized else None

    def verify(self) -> None:
        source, view = self.source.shaped, self.view.shaped
        if isinstance(source, MemRefType) and source.layout is not None:
            raise self.error(f"needs a dense source, but got '{source}'")
        if not (SCALAR.accepts(source.element) or source.element == INDEX):
            raise self.error(f"needs a source of integers or floats, but got '{source}'")
        if source.device != view.device:
            raise self.error(f"cannot move data from '{source.device}' to '{view.device}'")
        slack, start = self._slack, self._own_offset()
        if start is not None and certainly(start < 0):
            raise self.error(f"has a negative offset, {start}")
        if slack is not None and certainly((0 if start is None else start) > slack):
            raise self.error(
                f"does not lie inside its operand: {view.byte_size} bytes"
                f"{'' if start is None else f' at offset {start}'}, in {source.byte_size} bytes"
            )
        if self.whole and (slack is None or start != 0 or not possibly(equal(slack, 0))):
            raise self.error(f"cannot be the whole of '{source}'")
        origin = origin_of(self.view)
        if not origin.shifts and not possibly(equal(origin.offset % view.element.byte_size, 0)):
            raise self.error(
                f"is not aligned to its element: offset {origin.offset} is not a multiple of "
                f"{view.element.byte_size}, the size of {view.element}"
            )

    def _own_offset(self) -> int | None:
        shift = 0 if self.offset is None else arith.known_integer(self.offset)
        return None if shift is None else shift + self.start

    def evaluate(self, source: Array, offset: int = 0) -> Array:
        return self._window(source, offset + self.start, self.shape)

    def _window(self, source: Array, start: int, shape: Sequence[int] | None) -> Array:
        shape, dtype = source.shape if shape is None else shape, to_dtype(self.view.element)
        end = start + math.prod(shape) * dtype.itemsize
        if start < 0 or end > source.nbytes or min(shape, default=0) < 0:
            raise DiagnosticError(f"{_OUTSIDE}: bytes {start} to {end} of {source.nbytes}", self.location)
        return bytes_of(np.ascontiguousarray(source))[start:end].view(dtype).reshape(shape)

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        shape = None if self.shape is None else list(map(executor.size, self.shape))
        window = self._window(operands[0], sum(operands[1:]) + executor.size(self.start), shape)
        if self.whole and window.nbytes != operands[0].nbytes:
            raise DiagnosticError(_PARTIAL, self.location)
        if self.offset is not None:
            executor.state[View, self.offset] = operands[1]
        origin = origin_of(self.view)
        start = executor.size(origin.offset) + sum(executor.state[View, shift] for shift in origin.shifts)
        if start % window.itemsize:
            raise DiagnosticError(f"{_MISALIGNED}: offset {start}", self.location)
        if self._may_start_anywhere(origin) and window.size and window.ctypes.data % window.itemsize:
            raise DiagnosticError(_MISALIGNED, self.location)
        return (window,)

    def lower(self, build: Builder) -> Value:
        if not self.view.shaped.is_sized:
            if self._own_offset() == 0 and self.view.type == self.source.type:
                return self.source
            raise self.error("needs a `shape` where its source's is not known")
        self._check_bounds(build)
        origin, width = origin_of(self.view), self.view.element.byte_size
        if origin.shifts and width > 1:
            build.op(rt.Check, is_multiple(build, origin.total(build), width), message=_MISALIGNED)
        else:
            require(build, equal(origin.offset % width, 0), _MISALIGNED)
        view = build(rt.View, self.source, self.offset, byte_offset=self.start, result_types=[self.view.type])
        if self._may_start_anywhere(origin) and self.view.shaped.count != 0:
            build.op(rt.Check, build(rt.IsAligned, build(rt.PointerTo, view), alignment=width), message=_MISALIGNED)
        return view

    def _may_start_anywhere(self, origin: Origin) -> bool:
        """Whether only its address can tell that it is aligned: a caller, a loop or a branch hands its root in."""
        root = origin.root
        if not isinstance(root.type, MemRefType) or root.device != HOST:
            return False
        return self.view.element.byte_size > root.element.byte_size and not starts_buffer(root)

    def _check_bounds(self, build: Builder) -> None:
        source, slack, start = self.source.shaped, self._slack, self._own_offset()
        for length in self.shape or ():
            require(build, length >= 0, _OUTSIDE)
        if slack is not None and start is not None:
            require(build, start >= 0, _OUTSIDE)
            require(build, start <= slack, _OUTSIDE)
            return
        size = index(build, source.element.byte_size)
        for axis, known in enumerate(source.shape):
            count = build(memref.Dim, self.source, index(build, axis)) if known == DYNAMIC else as_index(build, known)
            size = build(arith.MulI, size, count)
        spare = build(arith.SubI, size, as_index(build, self.view.shaped.byte_size))
        offset = Origin(self.source, self.start, self.operands[1:]).total(build)
        above = build(arith.CmpI, offset, index(build, 0), predicate="sge")
        below = build(arith.CmpI, offset, spare, predicate="sle")
        build.op(rt.Check, build(arith.AndI, above, below), message=_OUTSIDE)


@dialect.op("join", traits=[Trait.PURE])
class Join(Op):
    """The elements of `parts`, one after another, as `shape`. `bufferize` has their producers write in place."""

    parts = operands(tensor())
    shape = attribute(SIZES)
    whole = result(tensor())

    def infer(self) -> Type:
        if not self.parts:
            raise self.error("needs at least one part")
        first = self.parts[0].shaped
        for part in self.parts:
            if (part.element, part.device) != (first.element, first.device) or not part.shaped.is_sized:
                raise self.error(f"needs static parts of one element type and device, but got '{part.type}'")
        whole, count = first.with_shape(self.shape), sum(part.shaped.count for part in self.parts)
        if any(certainly(size < 0) for size in self.shape) or whole.count != count:
            raise self.error(f"cannot give {count} elements the shape {list(self.shape)}")
        return whole

    def evaluate(self, *parts: Array) -> Array:
        return np.concatenate([part.reshape(-1) for part in parts]).reshape(self.shape)


class Origin(NamedTuple):
    """Where a value starts: `offset` bytes, plus each of `shifts`, into `root`."""

    root: Value
    offset: int = 0
    shifts: tuple[Value, ...] = ()
    """Offsets that only the run knows."""

    def total(self, build: Builder) -> Value:
        """The whole offset, as an index."""
        total = as_index(build, self.offset)
        for shift in self.shifts:
            total = build(arith.AddI, total, shift)
        return total


def origin_of(value: Value) -> Origin:
    """Follow views and waits back to the value that `value` is certainly a part of."""
    offset, shifts = 0, []
    while True:
        match op := value.producer:
            case View() | rt.View() if not isinstance(op.operands[0].producer, rt.PoolBytes):
                offset += 0 if op.byte_offset is None else op.byte_offset
                for shift in op.operands[1:]:
                    if (known := arith.known_integer(shift)) is None:
                        shifts.append(shift)
                    else:
                        offset += known
                value = op.operands[0]
            case dev.Wait():
                value = op.operands[value.index]
            case _:
                return Origin(value, offset, tuple(shifts))


def is_multiple(build: Builder, number: Value, of: int) -> Value:
    remainder = build(arith.RemUI, number, index(build, of))
    return build(arith.CmpI, remainder, index(build, 0), predicate="eq")
