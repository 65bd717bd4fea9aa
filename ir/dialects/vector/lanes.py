"""Ops that make vectors and take them apart."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from ir.core import codecs
from ir.core.attributes import OpaqueAttr
from ir.core.builder import Builder
from ir.core.constraints import INDEX_TYPE, VECTOR
from ir.core.dialect import Dialect
from ir.core.dtypes import to_dtype
from ir.core.facts import Trait
from ir.core.fields import attribute, operand, operands, result, results
from ir.core.operation import Op, Value
from ir.core.types import I1, INDEX, FloatType, IntegerType, ShapedType, Type, VectorType
from ir.dialects import arith
from ir.dialects.arith.base import SameTypeOp, as_value
from ir.dialects.math import multiply_add
from ir.dialects.memref.base import DYNAMIC_INDEX, check_bounds, mixed
from ir.support.lazy import Array, np

dialect = Dialect("vector", "Explicit SIMD: lanes, masks, loads and stores.", upstream=True)
dialect.make_constant = arith.constant

POISON = -1
"""A position or a shuffle index that gives an undefined value."""

_MAX_RESULTS = 1 << 16


def keyword(mnemonic: str, names: Collection[str]) -> codecs.Codec[str]:
    """One of `names`, stored as `#vector.MNEMONIC<name>`."""
    texts = {f"#vector.{mnemonic}<{name}>": name for name in names}
    return codecs.Codec(
        f"#vector.{mnemonic}<...> with one of {', '.join(names)}",
        lambda stored: isinstance(stored, OpaqueAttr) and stored.text in texts,
        lambda stored: texts[stored.text],
        lambda name: OpaqueAttr(f"#vector.{mnemonic}<{name}>"),
    )


def shape_of(type: Type) -> tuple[int, ...]:
    return type.shape if isinstance(type, VectorType) else ()


@dialect.op("broadcast", syntax="cast", traits=[Trait.PURE])
class Broadcast(Op):
    """Repeat a scalar, or a vector along new leading axes and its axes of size 1."""

    source = operand()
    output = result(VECTOR)

    def verify(self) -> None:
        (source,), (output,) = self.operands, self.results
        old, new = shape_of(source.type), output.shape
        if (
            (source.type.element if isinstance(source.type, VectorType) else source.type) != output.element
            or len(old) > len(new)
            or any(a not in (1, b) for a, b in zip(old[::-1], new[::-1], strict=False))
        ):
            raise self.error(f"cannot broadcast '{source.type}' to '{output.type}'")

    def evaluate(self, source: Any) -> Array:
        return np.full(self.results[0].shape, source)

    def simplify(self, build: Builder) -> Value | None:
        return self.source if self.source.type == self.output.type else None


@dialect.op("fma", syntax="same_type")
class Fma(SameTypeOp):
    """`lhs * rhs + acc`, rounded once where the machine has the instruction."""

    lhs = operand(VECTOR)
    rhs = operand(VECTOR)
    acc = operand(VECTOR)
    output = result(VECTOR)

    def verify(self) -> None:
        if not isinstance(self.results[0].element, FloatType):
            raise self.error(f"requires floating-point lanes, but got '{self.output.type}'")

    def evaluate(self, lhs: Array, rhs: Array, acc: Array) -> Any:
        return multiply_add(lhs, rhs, acc)


def _part_type(op: Op, whole: Value, position: Sequence[int], dynamic: int) -> Type:
    """The type of the part of `whole` at `position`."""
    type = whole.type
    assert isinstance(type, VectorType)
    if len(position) > type.rank or position.count(DYNAMIC_INDEX) != dynamic:
        raise op.error(f"expected at most {type.rank} positions, with an operand for each dynamic one")
    for entry, size in zip(position, type.shape, strict=False):
        if entry not in (DYNAMIC_INDEX, POISON) and not 0 <= entry < size:
            raise op.error(f"position {entry} is outside '{type}'")
    skipped = len(position)
    scalable = tuple(axis - skipped for axis in type.scalable if axis >= skipped)
    return VectorType(type.shape[skipped:], type.element, scalable) if skipped < type.rank else type.element


def _position(op: Op, vector: Array, static: Sequence[int], dynamic: Sequence[int]) -> tuple[int, ...]:
    position = tuple(0 if entry == POISON else entry for entry in mixed(static, dynamic))
    check_bounds(op, vector, position)
    return position


@dialect.op("extract", syntax="extract", traits=[Trait.PURE])
class Extract(Op):
    """The lane, or the smaller vector, at a position."""

    source = operand(VECTOR)
    dynamic_position = operands(INDEX_TYPE)
    static_position = attribute(codecs.dense_array())
    output = result()

    def infer(self) -> Type:
        return _part_type(self, self.operands[0], self.static_position, len(self.operands) - 1)

    def evaluate(self, source: Array, *dynamic: int) -> Any:
        return as_value(source[_position(self, source, self.static_position, dynamic)], self.results[0].type)

    def simplify(self, build: Builder) -> Value | None:
        inner = self.source.producer
        return inner.source if isinstance(inner, Broadcast) and inner.source.type == self.output.type else None


@dialect.op("insert", syntax="insert", traits=[Trait.PURE])
class Insert(Op):
    """`dest`, with `value` at a position."""

    value = operand()
    dest = operand(VECTOR)
    dynamic_position = operands(INDEX_TYPE)
    static_position = attribute(codecs.dense_array())
    output = result(VECTOR)

    def infer(self) -> Type:
        value, dest, *dynamic = self.operands
        wanted = _part_type(self, dest, self.static_position, len(dynamic))
        if value.type not in (wanted, VectorType((), wanted)):
            raise self.error(f"expected a value of type '{wanted}', but got '{value.type}'")
        return dest.type

    def evaluate(self, value: Any, dest: Array, *dynamic: int) -> Array:
        changed = dest.copy()
        changed[_position(self, dest, self.static_position, dynamic)] = value
        return changed


@dialect.op("shuffle", syntax="shuffle", traits=[Trait.PURE])
class Shuffle(Op):
    """The entries of `v1` followed by `v2` that `mask` lists, along the first axis. -1 is undefined."""

    v1 = operand(VECTOR)
    v2 = operand(VECTOR)
    mask = attribute(codecs.dense_array())
    output = result(VECTOR)

    def infer(self) -> Type:
        first, second = (value.shaped for value in self.operands)
        if (first.rank, first.shape[1:], first.element) != (second.rank, second.shape[1:], second.element):
            raise self.error(f"cannot shuffle '{first}' with '{second}'")
        mask, count = self.mask, sum(first.shape[:1] + second.shape[:1]) or 2
        if not mask or min(mask) < POISON or max(mask) >= count:
            raise self.error(f"requires a mask of one or more indices below {count}")
        return VectorType((len(mask), *first.shape[1:]), first.element)

    def evaluate(self, v1: Array, v2: Array) -> Array:
        return np.concatenate(np.atleast_1d(v1, v2))[list(self.mask)]


def _row_bits(type: ShapedType) -> int:
    width = type.element.width if isinstance(type.element, IntegerType | FloatType) else 64
    return width * (type.shape[-1] if type.shape else 1)


@dialect.op("bitcast", syntax="cast", traits=[Trait.PURE])
class Bitcast(Op):
    """The same bits, divided into other lanes along the last axis. The first lane is the lowest."""

    source = operand(VECTOR)
    output = result(VECTOR)

    def verify(self) -> None:
        old, new = self.source.shaped, self.output.shaped
        if (old.rank, old.shape[:-1], _row_bits(old)) != (new.rank, new.shape[:-1], _row_bits(new)):
            raise self.error(f"cannot cast '{old}' to '{new}': the last axes must hold the same number of bits")

    def evaluate(self, source: Array) -> Array:
        type = self.output.shaped
        flat = np.ascontiguousarray(source).reshape(-1)
        raw = np.packbits(flat, bitorder="little") if flat.dtype.kind == "b" else flat.view(np.uint8)
        if type.element == I1:
            raw = np.unpackbits(raw, count=type.count, bitorder="little")
        return raw.view(to_dtype(type.element)).reshape(type.shape)


@dialect.op("shape_cast", syntax="cast", traits=[Trait.PURE])
class ShapeCast(Op):
    """The same lanes in the same order, in another shape."""

    source = operand(VECTOR)
    output = result(VECTOR)

    def verify(self) -> None:
        old, new = self.source.shaped, self.output.shaped
        if (old.count, old.element) != (new.count, new.element):
            raise self.error(f"cannot cast '{old}' to '{new}': they must have the same lanes")

    def evaluate(self, source: Array) -> Array:
        return source.reshape(self.output.shape)


def _mask(shape: tuple[int, ...], bounds: Sequence[int]) -> Array:
    mask = np.zeros(shape or 1, np.bool_)
    mask[tuple(slice(max(0, bound)) for bound in bounds)] = True
    return mask.reshape(shape)


@dialect.op("create_mask", syntax="result_type", traits=[Trait.PURE])
class CreateMask(Op):
    """True in the lanes whose position is below `bounds` on every axis."""

    bounds = operands(INDEX_TYPE)
    output = result(VECTOR)

    def verify(self) -> None:
        if self.output.element != I1 or len(self.operands) != max(1, len(self.output.shape)):
            raise self.error("requires a vector of i1, and an operand for each of its axes")

    def evaluate(self, *bounds: int) -> Array:
        return _mask(self.results[0].shape, bounds)


@dialect.op("constant_mask", syntax="constant_mask", traits=[Trait.PURE])
class ConstantMask(Op):
    """Like `vector.create_mask`, with constant bounds."""

    bounds = attribute(codecs.dense_array(), key="mask_dim_sizes")
    output = result(VECTOR)

    def verify(self) -> None:
        shape, bounds = self.output.shape or (1,), self.bounds
        fits = len(bounds) == len(shape) and all(0 <= a <= b for a, b in zip(bounds, shape, strict=True))
        if self.output.element != I1 or not fits:
            raise self.error("requires a vector of i1, and a bound within each of its axes")

    def evaluate(self) -> Array:
        return _mask(self.output.shape, self.bounds)

    def lower(self, build: Builder) -> Value:
        return arith.constant(build, self.evaluate(), self.output.type)


@dialect.op("step", syntax="result_type", traits=[Trait.PURE])
class Step(Op):
    """The indices 0, 1, 2..."""

    output = result(VECTOR)

    def verify(self) -> None:
        if self.output.element != INDEX or len(self.output.shape) != 1:
            raise self.error(f"result must be a 1-D vector of index, but got '{self.output.type}'")

    def evaluate(self) -> Array:
        return np.arange(self.output.shape[0], dtype=np.int64)


@dialect.op("from_elements", syntax="result_type", traits=[Trait.PURE])
class FromElements(Op):
    """A vector with an operand for each lane."""

    elements = operands()
    output = result(VECTOR)

    def verify(self) -> None:
        type = self.output.shaped
        if [value.type for value in self.operands] != [type.element] * min(type.count, len(self.operands) + 1):
            raise self.error(f"requires {type.count} operands of type '{type.element}'")

    def evaluate(self, *elements: Any) -> Array:
        return np.array(elements, to_dtype(self.output.element)).reshape(self.output.shape)


@dialect.op("to_elements", syntax="operands", traits=[Trait.PURE])
class ToElements(Op):
    """A result for each lane."""

    source = operand(VECTOR)
    elements = results()

    def infer(self) -> list[Type]:
        type = self.source.shaped
        if type.count > _MAX_RESULTS:
            raise self.error(f"cannot have more than {_MAX_RESULTS} results")
        return [type.element] * type.count

    def evaluate(self, source: Array) -> Any:
        lanes = [as_value(lane, self.source.element) for lane in source.flat]
        return lanes[0] if len(lanes) == 1 else lanes

    def lower(self, build: Builder) -> list[Value]:
        return [build(Extract, self.source, (), static_position=at) for at in np.ndindex(self.source.shape)]
