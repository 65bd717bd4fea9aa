"""How an op's attribute field converts between an attribute and a plain Python value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from ir.core.attributes import (
    UNIT,
    ArrayAttr,
    Attribute,
    DenseArrayAttr,
    DictAttr,
    FloatAttr,
    IntegerAttr,
    StringAttr,
    SymbolRefAttr,
    TypeAttr,
    UnitAttr,
    from_attribute,
    to_attribute,
)
from ir.core.elements import ElementsAttr
from ir.core.sizes import Condition, Size, parse_condition, parse_size
from ir.core.types import I1, I64, Type

__all__ = [
    "ANY_ATTRIBUTE", "BOOLEAN", "CONDITION", "ELEMENTS", "FLAG", "FOR_PYTHON_TYPE", "INT", "INTS", "REAL", "REALS",
    "RECORD", "SIZE", "SIZES", "STRING", "STRINGS", "SYMBOL", "TYPE", "Codec", "choice", "dense_array", "list_of",
    "raw",
]  # fmt: skip

T = TypeVar("T")
A = TypeVar("A", bound=Attribute)


class Codec(Generic[T]):
    def __init__(
        self,
        description: str,
        accepts: Callable[[Attribute], bool],
        decode: Callable[[Any], T] = from_attribute,
        encode: Callable[[T], Attribute] = to_attribute,
    ) -> None:
        self.description = description
        self.accepts = accepts
        self.decode = decode
        self.encode = encode


def _is(kind: type[Attribute]) -> Callable[[Attribute], bool]:
    return lambda attribute: isinstance(attribute, kind)


def raw(kind: type[A], description: str) -> Codec[A]:
    """The attribute itself."""
    return Codec(description, _is(kind), lambda attribute: attribute)


def list_of(item: Codec[T], description: str) -> Codec[tuple[T, ...]]:
    return Codec(
        description,
        lambda attribute: isinstance(attribute, ArrayAttr) and all(map(item.accepts, attribute.items)),
        lambda attribute: tuple(map(item.decode, attribute.items)),
        lambda values: ArrayAttr(tuple(map(item.encode, values))),
    )


def choice(*options: str) -> Codec[str]:
    return Codec(
        "one of " + ", ".join(f'"{option}"' for option in options),
        lambda attribute: isinstance(attribute, StringAttr) and attribute.value in options,
    )


def dense_array(element: Type = I64) -> Codec[tuple[int, ...]]:
    return Codec(
        f"an array<{element}>",
        lambda attribute: isinstance(attribute, DenseArrayAttr) and attribute.element == element,
        lambda attribute: attribute.values,
        lambda values: DenseArrayAttr(element, tuple(values)),
    )


BOOLEAN: Codec[bool] = Codec(
    "true or false",
    lambda attribute: isinstance(attribute, IntegerAttr) and attribute.type == I1,
    encode=lambda value: to_attribute(bool(value)),
)
INT: Codec[int] = Codec(
    "an integer",
    lambda attribute: isinstance(attribute, IntegerAttr) and attribute.type != I1,
    lambda attribute: attribute.value,
    lambda value: IntegerAttr(int(value)),
)
REAL: Codec[float] = Codec("a float", _is(FloatAttr), encode=lambda value: FloatAttr.of(float(value)))
STRING: Codec[str] = Codec("a string", _is(StringAttr))
FLAG: Codec[bool] = Codec("a unit attribute", _is(UnitAttr), lambda attribute: True, lambda value: UNIT)
"""Present or absent; declare it with `default=False`."""
TYPE: Codec[Type] = Codec("a type", _is(TypeAttr))
SYMBOL: Codec[str] = Codec(
    "a symbol reference",
    lambda attribute: isinstance(attribute, SymbolRefAttr) and not attribute.nested,
    lambda attribute: attribute.name,
    SymbolRefAttr,
)
RECORD: Codec[dict[str, Any]] = Codec("a dictionary", _is(DictAttr))
INTS = list_of(INT, "a list of integers")


def _read_size(attribute: Attribute) -> Any:
    if isinstance(attribute, StringAttr):
        return parse_size(attribute.value)
    return INT.decode(attribute) if INT.accepts(attribute) else None


SIZE: Codec[int] = Codec(
    "an integer, or an expression of named sizes in a string",
    lambda attribute: _read_size(attribute) is not None,
    _read_size,
    lambda value: StringAttr(str(value)) if isinstance(value, Size) else IntegerAttr(int(value)),
)
SIZES = list_of(SIZE, "a list of integers, or of expressions of named sizes in strings")
CONDITION: Codec[Any] = Codec(
    "a string with two sizes, and `==` or `>=` between them",
    lambda attribute: isinstance(attribute, StringAttr) and parse_condition(attribute.value) is not None,
    lambda attribute: parse_condition(attribute.value),
    lambda value: StringAttr(str(value) if isinstance(value, Condition) else f"0 == {int(not value)}"),
)
REALS = list_of(REAL, "a list of floats")
STRINGS = list_of(STRING, "a list of strings")
ELEMENTS = raw(ElementsAttr, "a dense array of elements")
ANY_ATTRIBUTE = raw(Attribute, "an attribute")

FOR_PYTHON_TYPE: dict[type, Codec[Any]] = {bool: BOOLEAN, int: INT, float: REAL, str: STRING}
