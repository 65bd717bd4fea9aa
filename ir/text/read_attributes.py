"""Builds attributes and locations as the parser reduces them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from lark import Token

from ir.core import attributes as builtin
from ir.core.attribute_base import quote
from ir.core.attributes import Attribute, DictAttr, OpaqueAttr
from ir.core.elements import WEIGHT_PREFIX, ResourceAttr
from ir.core.types import F64, I64, ComplexType, FloatType, IntegerType, ShapedType, Type
from ir.support.errors import Error
from ir.support.location import UNKNOWN, CallSiteLocation, FileLocation, FusedLocation, Location, NameLocation
from ir.text import literals
from ir.text.limits import MAX_CONSTANT_BYTES, MAX_ELEMENT_BYTES
from ir.text.read_text import TextInput
from ir.text.read_types import SCALARS, TypeReader, is_dialect_type
from ir.text.weights import WeightFinder

T = TypeVar("T")


class ElementsLiteral(NamedTuple):
    """`dense<body>` or the like, which waits for its type."""

    keyword: Token
    text: str
    at: Token
    """Where the text is. A token holds two copies of its own, which is too much for a large constant."""


class DeferredLocation(Location):
    """`loc(#alias)` after an op, where MLIR defines the alias at the end of the file."""

    def __init__(self, alias: Token) -> None:
        self.alias = alias


class AttributeReader(TypeReader):
    def __init__(self, source: TextInput) -> None:
        super().__init__(source)
        self.blobs: dict[str, bytes] = {}
        self._weights = WeightFinder(source.folders)
        self._affine_names: dict[str, str] = {}

    def literal(self, at: Token, meaning: Callable[..., T], *arguments: Any) -> T:
        try:
            return meaning(*arguments)
        except literals.LiteralError as fault:
            raise self.error(str(fault), at) from None

    def name(self, token: Token) -> str:
        """The text of a word, a string or a symbol."""
        text: str = token.value.removeprefix("@")
        if not text.startswith('"'):
            return text
        return self.literal(token, literals.unquote, text) if "\\" in text else text[1:-1]

    def int64(self, token: Token) -> int:
        value = self.literal(token, literals.scalar, token.value, IntegerType(64, "s"))
        if value == -(1 << 63):
            raise self.error(f"integer {token} is out of range here", token)
        return value

    # Simple attributes.

    def on_signed(self, minus: Token | None, number: Token) -> Token:
        return minus.update(value="-" + number) if minus else number

    def on_typed_number(self, number: Token, type: Type | None) -> Attribute:
        type = type or (F64 if "." in number.value else I64)
        value = self.literal(number, literals.scalar, number.value, type)
        return builtin.FloatAttr(value, type) if isinstance(type, FloatType) else builtin.IntegerAttr(value, type)

    def on_boolean(self, token: Token) -> Attribute:
        return builtin.TRUE if token.value == "true" else builtin.FALSE

    def on_unit(self) -> Attribute:
        return builtin.UNIT

    def on_string(self, token: Token, type: Type | None) -> Attribute:
        text = self.name(token)
        return builtin.StringAttr(text) if type is None else OpaqueAttr(quote(text), type)

    def on_type_attribute(self, type: Type) -> Attribute:
        return builtin.TypeAttr(type)

    def on_symbol_reference(self, path: list[Token]) -> Attribute:
        return builtin.SymbolRefAttr(self.name(path[0]), tuple(map(self.name, path[1:])))

    def on_array(self, items: list[Attribute]) -> Attribute:
        return builtin.ArrayAttr(tuple(items))

    def on_dictionary(self, entries: list[tuple[Token, Attribute | None]] | None) -> DictAttr:
        found: dict[str, Attribute] = {}
        for token, value in entries or ():
            key = self.name(token)
            if not key:
                raise self.error("an attribute's name cannot be empty", token)
            if key in found:
                raise self.error(f"duplicate key '{key}' in dictionary attribute", token)
            found[key] = builtin.UNIT if value is None else value
        return DictAttr.of(found)

    def on_dense_array(self, keyword: Token, element: Type, items: list[Token] | None) -> Attribute:
        if not isinstance(element, IntegerType | FloatType) or (element.width % 8 and element.width != 1):
            raise self.error(f"an array holds i1, or integers or floats of whole bytes, not '{element}'", keyword)
        values = [self.literal(item, literals.scalar, item.value, element) for item in items or ()]
        return builtin.DenseArrayAttr(element, tuple(values))

    def on_strided(self, strides: list[Token | None], offset: tuple[Token | None] | None) -> Attribute:
        def size(token: Token | None) -> int | None:
            return None if token is None else self.int64(token)

        return builtin.StridedLayoutAttr(tuple(map(size, strides)), size(offset[0]) if offset else 0)

    def on_distinct(self, number: Token, value: Attribute | None) -> Attribute:
        return OpaqueAttr(f"distinct[{self.integer(number)}]<{'' if value in (None, builtin.UNIT) else value}>")

    def on_dialect_attribute(self, name: Token, body: str | None, type: Type | None = None) -> Any:
        if body is not None or "." in name.value:
            return OpaqueAttr(self.dialect_text(name, body, "attribute"), type)
        if type is not None:
            raise self.error(f"the alias '{name}' cannot take a type", name)
        return self.aliased(name)

    # Arrays of elements.

    def on_elements(self, keyword: Token, body: Token | None) -> ElementsLiteral:
        if keyword == "dense_resource" and body:
            return ElementsLiteral(keyword, body.value, body)
        return ElementsLiteral(keyword, body.value if body else "", (body or keyword).update(value=""))

    def on_typed_elements(self, elements: ElementsLiteral, type: Type) -> Attribute:
        keyword, text, at = elements
        if is_dialect_type(type):
            return OpaqueAttr(f"{keyword}<{text}>", type)
        if not isinstance(type, ShapedType) or not type.is_static:
            raise self.error(f"a {keyword} literal needs a type with a static shape, not '{type}'", keyword)
        if keyword == "sparse" or not isinstance(type.element, (*SCALARS, ComplexType)):
            if keyword == "dense":
                self.literal(at, literals.split_elements, text, type)
            return OpaqueAttr(f"{keyword}<{text}>", type)
        if type.byte_size > MAX_CONSTANT_BYTES:
            limit = f"the limit is {MAX_CONSTANT_BYTES >> 30} GiB"
            raise self.error(f"a constant of type '{type}' is too large: {limit}", keyword)
        if type.element.byte_size > MAX_ELEMENT_BYTES:
            raise self.error(f"a constant's elements may have at most {8 * MAX_ELEMENT_BYTES} bits", keyword)
        if keyword == "dense":
            return self.literal(at, literals.dense, text, type)
        name = self.name(at)
        if not name.startswith(WEIGHT_PREFIX):
            return ResourceAttr(type, name, self.blobs)
        try:
            return self._weights.find(name, type)
        except Error as failure:
            raise self.error(str(failure), at) from None

    # Affine maps and sets. Their expressions stay text, with the names that MLIR would give.

    def on_affine_names(self, dimensions: list[Token], symbols: list[Token] | None) -> tuple[int, int]:
        self._affine_names = {}
        for prefix, tokens in (("d", dimensions), ("s", symbols or [])):
            for index, token in enumerate(tokens):
                if token.value in self._affine_names:
                    raise self.error(f"redefinition of identifier '{token}'", token)
                self._affine_names[token.value] = f"{prefix}{index}"
        return len(dimensions), len(symbols or ())

    def on_affine_name(self, token: Token) -> str:
        if token.value not in self._affine_names:
            raise self.error(f"use of undeclared identifier '{token}'", token)
        return self._affine_names[token.value]

    def on_affine_constant(self, token: Token) -> str:
        return str(self.int64(token))

    def on_affine_negation(self, minus: Token, term: str) -> str:
        return "-" + term

    def on_affine_group(self, terms: list[str]) -> str:
        return f"({' '.join(terms)})"

    def on_affine_operation(self, terms: list[str], operator: Token, term: str) -> list[str]:
        terms += operator.value, term
        return terms

    def on_affine_constraint(self, left: list[str], relation: Token, right: list[str]) -> str:
        return " ".join([*left, f"{relation}=", *right])

    def on_affine_map(self, counts: tuple[int, int], results: list[list[str]]) -> Attribute:
        return builtin.AffineMapAttr(*counts, tuple(map(" ".join, results)))

    def on_affine_set(self, counts: tuple[int, int], constraints: list[str]) -> Attribute:
        return OpaqueAttr(f"affine_set<{builtin.format_affine_names(*counts)} : ({', '.join(constraints)})>")

    # Locations.

    def resolved(self, location: Location) -> Location:
        """`location`, which may be an alias only if that is defined by now."""
        if not isinstance(location, DeferredLocation):
            return location
        value = self.aliased(location.alias)
        if not isinstance(value, builtin.LocationAttr):
            raise self.error(f"expected a location, but '{location.alias}' is {value}", location.alias)
        return value.location

    def on_location_attribute(self, location: Location) -> Attribute:
        return builtin.LocationAttr(self.resolved(location))

    def on_unknown_location(self) -> Location:
        return UNKNOWN

    def on_aliased_location(self, alias: Token) -> Location:
        return DeferredLocation(alias)

    def on_name_location(self, name: Token, child: Location | None) -> Location:
        return NameLocation(self.name(name), self.resolved(child or UNKNOWN))

    def on_file_location(self, file: Token, *numbers: Token | None) -> Location:
        line, column, end_line, end_column = (None if token is None else self.integer(token) for token in numbers)
        start = line or 0, column or 0
        end = None if end_column is None else (start[0] if end_line is None else end_line, end_column)
        return FileLocation(self.name(file), *start, end)

    def on_callsite_location(self, callee: Location, caller: Location) -> Location:
        return CallSiteLocation(self.resolved(callee), self.resolved(caller))

    def on_fused_location(self, metadata: Attribute | None, parts: list[Location]) -> Location:
        return FusedLocation(tuple(map(self.resolved, parts)), metadata)
