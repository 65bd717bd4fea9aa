"""The descriptors that `fields` makes. `Op` is defined in terms of them, so they take ops and give values untyped."""

from __future__ import annotations

from typing import Any, Generic, Literal, Self, TypeVar, overload

from ir.core.attributes import DenseArrayAttr
from ir.core.codecs import Codec
from ir.core.constraints import Constraint
from ir.core.facts import Access

T = TypeVar("T")
Arity = Literal["one", "optional", "many"]

SEGMENT_SIZES = "operandSegmentSizes"
"""The attribute that divides the operands of an op with more than one field of varying length."""

REQUIRED: Any = object()


class Field(Generic[T]):
    name = ""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def read(self, op: Any) -> T:
        raise NotImplementedError

    @overload
    def __get__(self, op: None, owner: type) -> Self: ...
    @overload
    def __get__(self, op: object, owner: type) -> T: ...
    def __get__(self, op: object, owner: type) -> Self | T:
        return self if op is None else self.read(op)


class ValueField(Field[T]):
    def __init__(self, constraint: Constraint, arity: Arity) -> None:
        self.constraint = constraint
        self.arity = arity

    def values(self, op: Any) -> tuple[Any, ...]:
        raise NotImplementedError

    def read(self, op: Any) -> Any:
        values = self.values(op)
        if self.arity == "many":
            return values
        return values[0] if values else None

    def _share(self, fields: tuple[ValueField[Any], ...], values: tuple[Any, ...]) -> tuple[Any, ...]:
        """This field's part of `values`, where at most one of `fields` varies in length."""
        start = 0
        for field in fields:
            length = 1 if field.arity == "one" else len(values) - len(fields) + 1
            if field is self:
                return values[start : start + length]
            start += length
        raise AssertionError(f"field {self.name} is not part of this op")


class OperandField(ValueField[T]):
    def __init__(self, constraint: Constraint, arity: Arity, access: Access) -> None:
        super().__init__(constraint, arity)
        self.access = access

    def values(self, op: Any) -> tuple[Any, ...]:
        segments = op.attributes.get(SEGMENT_SIZES)
        if isinstance(segments, DenseArrayAttr) and has_segments(type(op)):
            position = op.operand_fields.index(self)
            start = sum(segments.values[:position])
            return tuple(op.operands[start : start + segments.values[position]])
        return self._share(op.operand_fields, op.operands)


class ResultField(ValueField[T]):
    def __init__(self, constraint: Constraint, arity: Arity, view_of: OperandField[Any] | None) -> None:
        super().__init__(constraint, arity)
        self.view_of = view_of

    def values(self, op: Any) -> tuple[Any, ...]:
        return self._share(op.result_fields, op.results)


class AttributeField(Field[T]):
    def __init__(self, codec: Codec[Any], default: Any, key: str | None) -> None:
        self.codec = codec
        self.default = default
        self.key = key or ""
        """The attribute's name in the text."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        self.key = self.key or name

    def read(self, op: Any) -> Any:
        stored = op.attributes.get(self.key)
        return self.default if stored is None else self.codec.decode(stored)

    def store(self, attributes: dict[str, Any], value: T) -> None:
        """Defaults are left out, so that equal ops have equal attributes."""
        given = tuple(value) if isinstance(value, list) else value
        if given is None or (self.default is not REQUIRED and given == self.default):
            attributes.pop(self.key, None)
        else:
            attributes[self.key] = self.codec.encode(value)

    def __set__(self, op: Any, value: T) -> None:
        self.store(op.attributes, value)


class RegionField(Field[T]):
    def __init__(self, may_be_empty: bool, single_block: bool, repeats: bool = False) -> None:
        self.repeats = repeats
        self.may_be_empty = may_be_empty
        self.single_block = single_block

    def read(self, op: Any) -> Any:
        return op.regions[op.region_fields.index(self)]


def has_segments(kind: Any) -> bool:
    return sum(field.arity != "one" for field in kind.operand_fields) > 1
