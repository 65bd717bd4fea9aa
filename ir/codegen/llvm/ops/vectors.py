"""Ops on lanes. A vector of any rank is one flat LLVM vector."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ir.codegen.llvm.emitter import Emitter, Emitters, lanes_of, mangle, splat, vector_of
from ir.codegen.llvm.ops.floats import computed, flags, rounded
from ir.codegen.llvm.ops.halves import is_half, widen
from ir.core.operation import Value
from ir.core.types import FloatType, row_major_strides
from ir.dialects import vector
from ir.dialects.memref.base import mixed

EMITTERS = Emitters()

_INTEGER_KINDS = {"minui": "umin", "minsi": "smin", "maxui": "umax", "maxsi": "smax"}
_FLOAT_KINDS = {
    "minnumf": ("fmin", "minnum"),
    "maxnumf": ("fmax", "maxnum"),
    "minimumf": ("fminimum", "minimum"),
    "maximumf": ("fmaximum", "maximum"),
}


def constant_vector(element: str, numbers: Iterable[object]) -> str:
    return f"<{', '.join([f'{element} {number}' for number in numbers])}>"


def shuffle(e: Emitter, type: str, first: str, lanes: Iterable[int], second: str = "poison") -> str:
    """Lanes of two LLVM vectors of `type`. A negative lane is undefined."""
    mask = [lane if lane >= 0 else "poison" for lane in lanes]
    picks = f"<{len(mask)} x i32> {constant_vector('i32', mask)}"
    return e.compute(f"shufflevector {type} {first}, {type} {second}, {picks}")


def repeated(e: Emitter, lanes: int, element: str, operand: str) -> str:
    """A scalar in every lane."""
    if operand[0] != "%":
        return f"splat ({element} {operand})"
    type = f"<{lanes} x {element}>"
    first = e.compute(f"insertelement {type} poison, {element} {operand}, i32 0")
    return e.compute(f"shufflevector {type} {first}, {type} poison, <{lanes} x i32> zeroinitializer")


def below(e: Emitter, positions: list[int], bound: str) -> str:
    """The mask of the lanes whose position is less than the index `bound`."""
    largest = max(positions) + 1
    # Clamped, the bound fits in 32 bits, which takes half the registers.
    for clamp, limit in (("smin", largest), ("smax", 0)):
        bound = e.call(f"llvm.{clamp}.{e.index}", e.index, (e.index, bound), (e.index, str(limit)))
    if e.index != "i32":
        bound = e.compute(f"trunc {e.index} {bound} to i32")
    bounds = repeated(e, len(positions), "i32", bound)
    return e.compute(f"icmp slt <{len(positions)} x i32> {constant_vector('i32', positions)}, {bounds}")


def both(e: Emitter, lanes: int, mask: str | None, other: str) -> str:
    return other if mask is None else e.compute(f"and <{lanes} x i1> {mask}, {other}")


@EMITTERS.add(vector.Broadcast)
def _broadcast(e: Emitter, op: vector.Broadcast) -> str:
    source, type = op.operands[0], op.results[0].shaped
    e.type(type)
    if not lanes_of(source.type):
        return repeated(e, type.count, e.type(source.type), e.values[source])
    lanes = np.broadcast_to(np.arange(source.shaped.count).reshape(source.shape), type.shape)
    return shuffle(e, e.type(source.type), e.values[source], lanes.ravel().tolist())


def _first_lane(e: Emitter, whole: Value, op: vector.Extract | vector.Insert) -> tuple[int, str | None]:
    """Where the op's position starts in the flat vector: a constant, and an index to add to it, if any."""
    start, dynamic = 0, None
    position = mixed(op.static_position, op.dynamic_position)
    for entry, stride in zip(position, row_major_strides(whole.shape), strict=False):
        if isinstance(entry, int):
            start += max(entry, 0) * stride
        else:
            term = e.compute(f"mul {e.typed(entry)}, {stride}")
            dynamic = term if dynamic is None else e.compute(f"add {e.index} {dynamic}, {term}")
    return start, dynamic


def _lane(e: Emitter, lane: int, dynamic: str | None) -> str:
    return f"{e.index} {lane if dynamic is None else e.compute(f'add {e.index} {dynamic}, {lane}')}"


@EMITTERS.add(vector.Extract)
def _extract(e: Emitter, op: vector.Extract) -> str:
    source, type = op.operands[0], op.results[0].type
    start, dynamic = _first_lane(e, source, op)
    lanes = lanes_of(type)
    if not lanes:
        return e.compute(f"extractelement {e.typed(source)}, {_lane(e, start, dynamic)}")
    if dynamic is None:
        return shuffle(e, e.type(source.type), e.values[source], range(start, start + lanes))
    part = "poison"
    for lane in range(lanes):
        value = e.compute(f"extractelement {e.typed(source)}, {_lane(e, start + lane, dynamic)}")
        part = e.compute(f"insertelement {e.type(type)} {part}, {e.type(source.element)} {value}, i32 {lane}")
    return part


@EMITTERS.add(vector.Insert)
def _insert(e: Emitter, op: vector.Insert) -> str:
    part, dest = op.operands[:2]
    start, dynamic = _first_lane(e, dest, op)
    lanes, total, type, whole = lanes_of(part.type), dest.shaped.count, e.type(dest.type), e.values[dest]
    if not lanes:
        return e.compute(f"insertelement {type} {whole}, {e.typed(part)}, {_lane(e, start, dynamic)}")
    if dynamic is None:
        picks = [total + lane - start if start <= lane < start + lanes else lane for lane in range(total)]
        return shuffle(e, type, whole, picks, _padded(e, part, total))
    for lane in range(lanes):
        value = f"{e.type(dest.element)} {e.compute(f'extractelement {e.typed(part)}, i32 {lane}')}"
        whole = e.compute(f"insertelement {type} {whole}, {value}, {_lane(e, start + lane, dynamic)}")
    return whole


def _padded(e: Emitter, value: Value, total: int) -> str:
    lanes = value.shaped.count
    if lanes == total:
        return e.values[value]
    return shuffle(e, e.type(value.type), e.values[value], [*range(lanes), *[-1] * (total - lanes)])


@EMITTERS.add(vector.Shuffle)
def _shuffle(e: Emitter, op: vector.Shuffle) -> str:
    first, second = op.operands
    e.type(op.results[0].type)
    mask, split = op.mask, first.shaped.count
    row, total = op.results[0].shaped.count // len(mask), max(split, second.shaped.count)
    lanes = [entry * row + step if entry >= 0 else -1 for entry in mask for step in range(row)]
    picks = [lane if lane < split else lane - split + total for lane in lanes]
    type = vector_of(total, e.type(first.element))
    return shuffle(e, type, _padded(e, first, total), picks, _padded(e, second, total))


@EMITTERS.add(
    vector.Transpose, vector.ExtractStridedSlice, vector.InsertStridedSlice, vector.Interleave, vector.Deinterleave
)
def _rearrange(e: Emitter, op: vector.Rearrangement) -> None:
    for value in op.results:
        e.type(value.type)
    total = max(value.shaped.count for value in op.operands)
    numbered = [np.arange(v.shaped.count).reshape(v.shape) + at * total for at, v in enumerate(op.operands)]
    picked = op.evaluate(*numbered)
    type = vector_of(total, e.type(op.operands[0].element))
    first, *second = (_padded(e, value, total) for value in op.operands)
    for value, lanes in zip(op.results, picked if len(op.results) > 1 else [picked], strict=True):
        e.values[value] = shuffle(e, type, first, lanes.ravel().tolist(), *second)


@EMITTERS.add(vector.ShapeCast)
def _shape_cast(e: Emitter, op: vector.ShapeCast) -> str:
    e.type(op.results[0].type)
    return e.values[op.operands[0]]


@EMITTERS.add(vector.Reduction)
def _reduction(e: Emitter, op: vector.Reduction) -> str:
    if isinstance(op.output.type, FloatType):
        return _reduce_floats(e, op)
    kind = _INTEGER_KINDS.get(op.kind, op.kind)
    type, scalar = e.type(op.vector.type), e.type(op.output.type)
    reduced = e.call(f"llvm.vector.reduce.{kind}.{mangle(type)}", scalar, (type, e.values[op.vector]))
    if op.acc is None:
        return reduced
    if op.kind in _INTEGER_KINDS:
        return e.call(f"llvm.{kind}.{scalar}", scalar, (scalar, e.values[op.acc]), (scalar, reduced))
    return e.compute(f"{kind} {e.typed(op.acc)}, {reduced}")


def _reduce_floats(e: Emitter, op: vector.Reduction) -> str:
    type, (lanes,) = computed(e, op.vector)
    element, kind = op.output.type, op.kind
    scalar = "float" if is_half(element) else e.type(element)
    acc = None if op.acc is None else computed(e, op.acc)[1][0]
    if kind in _FLOAT_KINDS:
        reduce, combine = _FLOAT_KINDS[kind]
        total = e.call(f"llvm.vector.reduce.{reduce}.{mangle(type)}", scalar, (type, lanes), flags=flags(op))
        if acc is not None:
            total = e.call(f"llvm.{combine}.{mangle(scalar)}", scalar, (scalar, acc), (scalar, total))
        return rounded(e, total, element)
    total = acc or ("-0.0" if kind == "add" else "1.0")
    if not is_half(element):
        name = f"llvm.vector.reduce.f{kind}.{mangle(type)}"
        return e.call(name, scalar, (scalar, total), (type, lanes), flags=flags(op))
    for lane in range(op.vector.shaped.count):
        term = e.compute(f"extractelement {type} {lanes}, i32 {lane}")
        total = widen(e, rounded(e, e.compute(f"f{kind} float {total}, {term}"), element), element)
    return rounded(e, total, element)


@EMITTERS.add(vector.CreateMask)
def _create_mask(e: Emitter, op: vector.CreateMask) -> str:
    type = op.results[0].shaped
    e.type(type)
    mask = splat(type.count, "i1", "true")
    for axis, (positions, bound) in enumerate(zip(np.indices(type.shape or (1,)), op.operands, strict=True)):
        mask = both(e, type.count, mask if axis else None, below(e, positions.ravel().tolist(), e.values[bound]))
    return mask


@EMITTERS.add(vector.Step)
def _step(e: Emitter, op: vector.Step) -> str:
    e.type(op.output.type)
    return constant_vector(e.index, range(op.output.shaped.count))


@EMITTERS.add(vector.FromElements)
def _from_elements(e: Emitter, op: vector.FromElements) -> str:
    type, whole = e.type(op.results[0].type), "poison"
    for lane, value in enumerate(op.operands):
        whole = e.compute(f"insertelement {type} {whole}, {e.typed(value)}, i32 {lane}")
    return whole
