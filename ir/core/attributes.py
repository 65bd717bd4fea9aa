"""The builtin attributes, apart from arrays of elements (see `elements`)."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ir.core.attribute_base import Attribute as Attribute
from ir.core.attribute_base import StringAttr as StringAttr
from ir.core.attribute_base import quote, quote_if_needed
from ir.core.floats import bits_to_float, float_to_bits, format_float
from ir.core.types import F64, I1, I64, FloatType, Type
from ir.support.location import UNKNOWN, CallSiteLocation, FileLocation, FusedLocation, Location, NameLocation


@dataclass(frozen=True, slots=True)
class IntegerAttr(Attribute):
    """An integer, an index or, with type `i1`, a boolean."""

    value: int
    type: Type = I64

    def __str__(self) -> str:
        if self.type == I1:
            return "true" if self.value else "false"
        return f"{self.value} : {self.type}"

    def brief(self) -> str:
        return str(self).removesuffix(" : i64")


@dataclass(frozen=True, slots=True)
class FloatAttr(Attribute):
    """Held as bits, so that NaNs and signed zeros compare and print exactly."""

    bits: int
    type: FloatType = F64

    @staticmethod
    def of(value: float, type: FloatType = F64) -> FloatAttr:
        return FloatAttr(float_to_bits(value, type), type)

    @property
    def value(self) -> float:
        return bits_to_float(self.bits, self.type)

    def __str__(self) -> str:
        return f"{format_float(self.bits, self.type)} : {self.type}"

    def brief(self) -> str:
        text = str(self)
        return text if text.startswith("0x") else text.removesuffix(" : f64")


@dataclass(frozen=True, slots=True)
class UnitAttr(Attribute):
    def __str__(self) -> str:
        return "unit"


@dataclass(frozen=True, slots=True)
class TypeAttr(Attribute):
    value: Type

    def __str__(self) -> str:
        return str(self.value)


@dataclass(frozen=True, slots=True)
class SymbolRefAttr(Attribute):
    name: str
    nested: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "::".join(f"@{quote_if_needed(name)}" for name in (self.name, *self.nested))


@dataclass(frozen=True, slots=True)
class ArrayAttr(Attribute):
    items: tuple[Attribute, ...]

    def __str__(self) -> str:
        return f"[{', '.join(item.brief() for item in self.items)}]"


@dataclass(frozen=True, slots=True)
class DenseArrayAttr(Attribute):
    """`array<i32: 1, 2>`. Floats are held as bits."""

    element: Type
    values: tuple[int, ...]

    def __str__(self) -> str:
        if isinstance(self.element, FloatType):
            items = [format_float(bits, self.element) for bits in self.values]
        else:
            items = [str(bool(value)).lower() if self.element == I1 else str(value) for value in self.values]
        return f"array<{self.element}: {', '.join(items)}>" if items else f"array<{self.element}>"


@dataclass(frozen=True, slots=True)
class DictAttr(Attribute):
    """Entries are sorted by key."""

    entries: tuple[tuple[str, Attribute], ...]

    @staticmethod
    def of(mapping: Mapping[str, Attribute]) -> DictAttr:
        return DictAttr(tuple(sorted(mapping.items())))

    def get(self, key: str) -> Attribute | None:
        return next((value for name, value in self.entries if name == key), None)

    def __str__(self) -> str:
        return format_entries(self.entries, str)


def format_entries(entries: Iterable[tuple[str, Attribute]], show: Callable[[Attribute], str]) -> str:
    items = [
        quote_if_needed(key) + ("" if isinstance(value, UnitAttr) else f" = {show(value)}") for key, value in entries
    ]
    return f"{{{', '.join(items)}}}"


@dataclass(frozen=True, slots=True)
class StridedLayoutAttr(Attribute):
    """A memref's layout, in elements. None is written `?`."""

    strides: tuple[int | None, ...]
    offset: int | None = 0

    def __str__(self) -> str:
        strides = ", ".join("?" if stride is None else str(stride) for stride in self.strides)
        offset = "" if self.offset == 0 else f", offset: {'?' if self.offset is None else self.offset}"
        return f"strided<[{strides}]{offset}>"


@dataclass(frozen=True, slots=True)
class OpaqueAttr(Attribute):
    """An attribute that is known only by its text, such as `#arith.fastmath<none>`."""

    text: str
    type: Type | None = None

    def __str__(self) -> str:
        return self.text if self.type is None else f"{self.text} : {self.type}"


@dataclass(frozen=True, slots=True)
class AffineMapAttr(Attribute):
    """Each result is the text of an expression in `d0`, `d1`... and `s0`, `s1`..."""

    dimensions: int
    symbols: int
    results: tuple[str, ...]

    @staticmethod
    def minor_identity(dimensions: int, rank: int) -> AffineMapAttr:
        """The map onto the last `rank` dimensions."""
        axes = range(max(dimensions - rank, 0), dimensions)
        return AffineMapAttr(dimensions, 0, tuple(f"d{axis}" for axis in axes))

    def __str__(self) -> str:
        return f"affine_map<{format_affine_names(self.dimensions, self.symbols)} -> ({', '.join(self.results)})>"


def format_affine_names(dimensions: int, symbols: int) -> str:
    text = f"({', '.join(f'd{index}' for index in range(dimensions))})"
    return f"{text}[{', '.join(f's{index}' for index in range(symbols))}]" if symbols else text


@dataclass(frozen=True, slots=True)
class LocationAttr(Attribute):
    location: Location

    def __str__(self) -> str:
        return f"loc({format_location(self.location)})"


def format_location(location: Location) -> str:
    match location:
        case FileLocation(file=file, line=line, column=column, end=None):
            return f"{quote(file)}:{line}:{column}"
        case FileLocation(file=file, line=line, column=column, end=(end_line, end_column)):
            return f"{quote(file)}:{line}:{column} to {'' if end_line == line else end_line}:{end_column}"
        case NameLocation(name=name, child=child):
            return quote(name) if child is UNKNOWN else f"{quote(name)}({format_location(child)})"
        case CallSiteLocation(callee=callee, caller=caller):
            return f"callsite({format_location(callee)} at {format_location(caller)})"
        case FusedLocation(parts=parts, metadata=metadata):
            return f"fused{'' if metadata is None else f'<{metadata}>'}[{', '.join(map(format_location, parts))}]"
    return "unknown"


UNIT = UnitAttr()
TRUE, FALSE = IntegerAttr(1, I1), IntegerAttr(0, I1)


def to_attribute(value: object) -> Attribute:
    """Encode JSON-like data, types and attributes. Dictionary entries that are None are left out."""
    match value:
        case Attribute():
            return value
        case bool():
            return TRUE if value else FALSE
        case int():
            return IntegerAttr(value)
        case float():
            return FloatAttr.of(value)
        case str():
            return StringAttr(value)
        case Type():
            return TypeAttr(value)
        case list() | tuple():
            return ArrayAttr(tuple(map(to_attribute, value)))
        case Mapping():
            return DictAttr.of({key: to_attribute(item) for key, item in value.items() if item is not None})
    raise TypeError(f"cannot store a {type(value).__name__} in an attribute")


def from_attribute(attribute: Attribute) -> Any:
    """The inverse of `to_attribute`. Attributes of other kinds are returned as they are."""
    match attribute:
        case IntegerAttr():
            return bool(attribute.value) if attribute.type == I1 else attribute.value
        case FloatAttr() | StringAttr() | TypeAttr():
            return attribute.value
        case ArrayAttr():
            return [from_attribute(item) for item in attribute.items]
        case DictAttr():
            return {key: from_attribute(item) for key, item in attribute.entries}
    return attribute
