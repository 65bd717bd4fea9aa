"""The descriptors that `fields` makes. `Op` is defined in terms of them, so they take ops and give values untyped."""

from __future__ import annotations

from functools import cache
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
        self._shares: dict[type, slice] = {}
        """By op class, since subclasses share a field. Fields are read too often to work this out each time."""

    def values(self, op: Any) -> tuple[Any, ...]:
        raise NotImplementedError

    def read(self, op: Any) -> Any:
        values = self.values(op)
        if self.arity == "many":
            return values
        return values[0] if values else None

    def _find_share(self, op: Any, fields: tuple[ValueField[Any], ...]) -> slice:
        """This field's part of the values, where at most one of `fields` varies in length."""
        position = fields.index(self)
        # Past the one that varies, places count from the end.
        start, stop = (
            at if all(field.arity == "one" for field in fields[:at]) else at - len(fields) or None
            for at in (position, position + 1)
        )
        return self._shares.setdefault(type(op), slice(start, stop))


class OperandField(ValueField[T]):
    def __init__(self, constraint: Constraint, arity: Arity, access: Access) -> None:
        super().__init__(constraint, arity)
        self.access = access

    def values(self, op: Any) -> tuple[Any, ...]:
        operands: tuple[Any, ...] = op.operands
        segments = op.attributes.get(SEGMENT_SIZES)
        if isinstance(segments, DenseArrayAttr) and has_segments(type(op)):
            position = op.operand_fields.index(self)
            start = sum(segments.values[:position])
            return operands[start : start + segments.values[position]]
        return operands[self._shares.get(type(op)) or self._find_share(op, op.operand_fields)]


class ResultField(ValueField[T]):
    def __init__(self, constraint: Constraint, arity: Arity, view_of: OperandField[Any] | None) -> None:
        super().__init__(constraint, arity)
        self.view_of = view_of

    def values(self, op: Any) -> tuple[Any, ...]:
        results: tuple[Any, ...] = op.results
        return results[self._shares.get(type(op)) or self._find_share(op, op.result_fields)]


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
    return _count_varying(kind.operand_fields) > 1


@cache
def _count_varying(fields: tuple[ValueField[Any], ...]) -> int:
    return sum(field.arity != "one" for field in fields)
