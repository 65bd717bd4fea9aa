"""The fields of an op definition. They give the accessors, the constructor and the structural checks."""

from __future__ import annotations

from typing import Any, TypeVar

from ir.core.codecs import FOR_PYTHON_TYPE, Codec
from ir.core.constraints import ANY, Constraint
from ir.core.descriptors import (
    REQUIRED,
    AttributeField,
    OperandField,
    RegionField,
    ResultField,
)
from ir.core.facts import Access
from ir.core.operation import Region, Value

T = TypeVar("T")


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


def region(may_be_empty: bool = False, single_block: bool = True) -> RegionField[Region]:
    return RegionField(may_be_empty, single_block)


def more_regions() -> RegionField[Region]:
    """Any number of last regions, of one block each. The op reads them from `regions`."""
    return RegionField(may_be_empty=False, single_block=True, repeats=True)
