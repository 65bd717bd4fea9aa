"""Vector loads and stores. They assume no more than an element's alignment."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ir.codegen.llvm.emitter import Emitter, Emitters, mangle, splat
from ir.codegen.llvm.ops.buffers import access_suffix, element_bytes
from ir.codegen.llvm.ops.descriptors import address, from_stored, offset, stored_type, to_stored, unpack
from ir.codegen.llvm.ops.integers import resized
from ir.codegen.llvm.ops.vectors import below, both, constant_vector, repeated, shuffle
from ir.core.operation import Value
from ir.core.types import INDEX, ShapedType, VectorType
from ir.dialects import vector
from ir.dialects.memref.base import memref_type

EMITTERS = Emitters()


class _Lanes(NamedTuple):
    """Where a vector's lanes are in memory."""

    type: ShapedType
    stored: str
    """The LLVM vector that memory holds."""
    pointer: str
    """To the first lane, or, if `is_scattered`, a vector with a pointer to each."""
    is_scattered: bool


def _locate(
    e: Emitter, base: Value, indices: Sequence[Value], type: ShapedType, axes: Sequence[int | None] | None = None
) -> _Lanes:
    """`axes` are those of the buffer that the vector's run along; by default the last ones."""
    element, count = e.module.storage(base.element), type.count
    stored = stored_type(e, type)
    if base.element == type:
        return _Lanes(type, stored, address(e, base, element, indices), False)
    if axes is None:
        if len(type.shape) < 2 and not (indices and memref_type(base).layout):
            return _Lanes(type, stored, address(e, base, element, indices), False)
        axes = range(len(indices) - type.rank, len(indices))
    buffer = unpack(e, base)
    pointer = offset(e, buffer, element, [e.values[index] for index in indices])
    strides = [0 if axis is None else buffer.strides[axis] for axis in axes]
    if count == 1 or strides == [1]:
        return _Lanes(type, stored, pointer, False)
    steps, total = f"<{count} x {e.index}>", "zeroinitializer"
    for positions, stride in zip(np.indices(type.shape), strides, strict=True):
        scale = repeated(e, count, e.index, str(stride))
        term = e.compute(f"mul {steps} {constant_vector(e.index, positions.flat)}, {scale}")
        total = e.compute(f"add {steps} {total}, {term}")
    return _Lanes(type, stored, e.compute(f"getelementptr {element}, ptr {pointer}, {steps} {total}"), True)


def _masked(e: Emitter, lanes: _Lanes, mask: str | None, operand: str, is_load: bool) -> str:
    """A masked load, with `operand` for the lanes that are off, or a masked store of `operand`."""
    count, stored = lanes.type.count, lanes.stored
    pointers = f"<{count} x ptr>" if lanes.is_scattered else "ptr"
    where = (f"{pointers} align {element_bytes(e, lanes.type.element)}", lanes.pointer)
    which = (f"<{count} x i1>", mask or splat(count, "i1", "true"))
    name = (("store", "load"), ("scatter", "gather"))[lanes.is_scattered][is_load]
    arguments = (where, which, (stored, operand)) if is_load else ((stored, operand), where, which)
    return e.call(f"llvm.masked.{name}.{mangle(stored)}.{mangle(pointers)}", stored if is_load else "void", *arguments)


def _read(e: Emitter, lanes: _Lanes, suffix: str, mask: str | None = None, otherwise: str | None = None) -> str:
    if mask is None and not lanes.is_scattered:
        loaded = e.compute(f"load {lanes.stored}, ptr {lanes.pointer}, {suffix}")
    else:
        otherwise = to_stored(e, otherwise or "poison", lanes.type, lanes.stored)
        loaded = _masked(e, lanes, mask, otherwise, is_load=True)
    return from_stored(e, loaded, lanes.type, lanes.stored)


def _write(e: Emitter, lanes: _Lanes, suffix: str, value: Value, mask: str | None = None) -> None:
    operand = to_stored(e, e.values[value], lanes.type, lanes.stored)
    if mask is None and not lanes.is_scattered:
        e.emit(f"store {lanes.stored} {operand}, ptr {lanes.pointer}, {suffix}")
    else:
        _masked(e, lanes, mask, operand, is_load=False)


@EMITTERS.add(vector.Load)
def _load(e: Emitter, op: vector.Load) -> str:
    type = op.results[0].shaped
    return _read(e, _locate(e, op.operands[0], op.operands[1:], type), access_suffix(e, op, type.element))


@EMITTERS.add(vector.Store)
def _store(e: Emitter, op: vector.Store) -> None:
    value, base, *indices = op.operands
    _write(e, _locate(e, base, indices, value.shaped), access_suffix(e, op, value.element), value)


@EMITTERS.add(vector.MaskedLoad)
def _masked_load(e: Emitter, op: vector.MaskedLoad) -> str:
    base, *indices, mask, pass_thru = op.operands
    return _read(e, _locate(e, base, indices, pass_thru.shaped), "", e.values[mask], e.values[pass_thru])


@EMITTERS.add(vector.MaskedStore)
def _masked_store(e: Emitter, op: vector.MaskedStore) -> None:
    base, *indices, mask, value = op.operands
    _write(e, _locate(e, base, indices, value.shaped), "", value, e.values[mask])


def _transfer(e: Emitter, op: vector.TransferRead | vector.TransferWrite, value: Value) -> tuple[_Lanes, str | None]:
    """The lanes, and the mask of those that touch memory, if not all do."""
    op.require_plain_elements(op.base, value)
    e.type(op.base.type)
    e.type(value.type)
    type, indices, mask = value.shaped, op.indices, None
    axes = op.axes(len(indices))
    if op.mask is not None:
        mask = shuffle(e, e.type(op.mask.type), e.values[op.mask], op.mask_lanes(len(indices), type.shape).flat)
    for axis, positions, in_bounds in zip(axes, np.indices(type.shape), op.in_bounds, strict=True):
        if axis is not None and not in_bounds:
            left = e.compute(f"sub {e.index} {unpack(e, op.base).sizes[axis]}, {e.values[indices[axis]]}")
            mask = both(e, type.count, mask, below(e, positions.ravel().tolist(), left))
    return _locate(e, op.base, indices, type, axes), mask


@EMITTERS.add(vector.TransferRead)
def _transfer_read(e: Emitter, op: vector.TransferRead) -> str:
    lanes, mask = _transfer(e, op, op.output)
    padding = repeated(e, lanes.type.count, e.type(op.padding.type), e.values[op.padding]) if mask else None
    return _read(e, lanes, f"align {element_bytes(e, lanes.type.element)}", mask, padding)


@EMITTERS.add(vector.TransferWrite)
def _transfer_write(e: Emitter, op: vector.TransferWrite) -> None:
    lanes, mask = _transfer(e, op, op.value)
    _write(e, lanes, f"align {element_bytes(e, lanes.type.element)}", op.value, mask)


def _indexed(e: Emitter, op: vector.Indexed) -> _Lanes:
    e.type(op.base.type)
    type, element, buffer = op.value.shaped, e.module.storage(op.base.element), unpack(e, op.base)
    wide, steps = f"<{type.count} x {e.index}>", resized(e, op.steps, VectorType(type.shape, INDEX))
    stride = repeated(e, type.count, e.index, str(buffer.strides[-1] if buffer.strides else 1))
    start = offset(e, buffer, element, [e.values[index] for index in op.indices])
    pointers = e.compute(f"getelementptr {element}, ptr {start}, {wide} {e.compute(f'mul {wide} {steps}, {stride}')}")
    return _Lanes(type, f"<{type.count} x {element}>", pointers, True)


@EMITTERS.add(vector.Gather)
def _gather(e: Emitter, op: vector.Gather) -> str:
    return _read(e, _indexed(e, op), "", e.values[op.mask], e.values[op.value])


@EMITTERS.add(vector.Scatter)
def _scatter(e: Emitter, op: vector.Scatter) -> None:
    _write(e, _indexed(e, op), "", op.value, e.values[op.mask])
