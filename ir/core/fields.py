"""The fields of an op definition. They give the accessors, the constructor and the structural checks."""

from __future__ import annotations

from typing import Any, Generic, Literal, Self, TypeVar, overload

from ir.core.attributes import DenseArrayAttr
from ir.core.codecs import FOR_PYTHON_TYPE, Codec
from ir.core.constraints import ANY, Constraint
from ir.core.facts import Access
from ir.core.operation import Op, Region, Value

T = TypeVar("T")
Arity = Literal["one", "optional", "many"]

SEGMENT_SIZES = "operandSegmentSizes"
"""The attribute that divides the operands of an op with more than one field of varying length."""

REQUIRED: Any = object()


class Field(Generic[T]):
    name = ""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def read(self, op: Op) -> T:
        raise NotImplementedError

    @overload
    def __get__(self, op: None, owner: type) -> Self: ...
    @overload
    def __get__(self, op: Op, owner: type) -> T: ...
    def __get__(self, op: Op | None, owner: type) -> Self | T:
        return self if op is None else self.read(op)


class ValueField(Field[T]):
    def __init__(self, constraint: Constraint, arity: Arity) -> None:
        self.constraint = constraint
        self.arity = arity

    def values(self, op: Op) -> tuple[Value, ...]:
        raise NotImplementedError

    def read(self, op: Op) -> Any:
        values = self.values(op)
        if self.arity == "many":
            return values
        return values[0] if values else None

    def _share(self, fields: tuple[ValueField[Any], ...], values: tuple[Value, ...]) -> tuple[Value, ...]:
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

    def values(self, op: Op) -> tuple[Value, ...]:
        segments = op.attributes.get(SEGMENT_SIZES)
        if isinstance(segments, DenseArrayAttr) and has_segments(type(op)):
            position = op.operand_fields.index(self)
            start = sum(segments.values[:position])
            return op.operands[start : start + segments.values[position]]
        return self._share(op.operand_fields, op.operands)


class ResultField(ValueField[T]):
    def __init__(self, constraint: Constraint, arity: Arity, view_of: OperandField[Any] | None) -> None:
        super().__init__(constraint, arity)
        self.view_of = view_of

    def values(self, op: Op) -> tuple[Value, ...]:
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

    def read(self, op: Op) -> Any:
        stored = op.attributes.get(self.key)
        return self.default if stored is None else self.codec.decode(stored)

    def store(self, attributes: dict[str, Any], value: T) -> None:
        """Defaults are left out, so that equal ops have equal attributes."""
        given = tuple(value) if isinstance(value, list) else value
        if given is None or (self.default is not REQUIRED and given == self.default):
            attributes.pop(self.key, None)
        else:
            attributes[self.key] = self.codec.encode(value)

    def __set__(self, op: Op, value: T) -> None:
        self.store(op.attributes, value)


class RegionField(Field[Region]):
    def __init__(self, may_be_empty: bool, single_block: bool, repeats: bool = False) -> None:
        self.repeats = repeats
        self.may_be_empty = may_be_empty
        self.single_block = single_block

    def read(self, op: Op) -> Region:
        return op.regions[op.region_fields.index(self)]


def has_segments(kind: type[Op]) -> bool:
    return sum(field.arity != "one" for field in kind.operand_fields) > 1


def operand(constraint: Constraint = ANY, access: Access = Access.READ) -> OperandField[Value]:
    return OperandField(constraint, "one", access)


def optional_operand(constraint: Constraint = ANY, access: Access = Access.READ) -> OperandField[Value | None]:
    return OperandField(constraint, "optional", access)


def operands(constraint: Constraint = ANY, access: Access = Access.READ) -> OperandField[tuple[Value, ...]]:
    return OperandField(constraint, "many", access)


def result(constraint: Constraint = ANY, view_of: OperandField[Any] | None = None) -> ResultField[Value]:
    """`view_of` is the operand whose memory the result may share."""
    return ResultField(constraint, "one", view_of)


def results(constraint: Constraint = ANY, view_of: OperandField[Any] | None = None) -> ResultField[tuple[Value, ...]]:
    return ResultField(constraint, "many", view_of)


def attribute(kind: Codec[T] | type[T], default: T = REQUIRED, key: str | None = None) -> AttributeField[T]:
    """`kind` is a codec, or one of `bool`, `int`, `float` and `str`. `key` is its name in the text."""
    return AttributeField(kind if isinstance(kind, Codec) else FOR_PYTHON_TYPE[kind], default, key)


def optional_attribute(kind: Codec[T] | type[T], key: str | None = None) -> AttributeField[T | None]:
    return AttributeField(kind if isinstance(kind, Codec) else FOR_PYTHON_TYPE[kind], None, key)


def region(may_be_empty: bool = False, single_block: bool = True) -> RegionField:
    return RegionField(may_be_empty, single_block)


def more_regions() -> RegionField:
    """Any number of last regions, of one block each. The op reads them from `regions`."""
    return RegionField(may_be_empty=False, single_block=True, repeats=True)
