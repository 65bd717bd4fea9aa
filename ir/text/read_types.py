"""Builds types as the parser reduces them, and keeps the file's aliases."""

from __future__ import annotations

import re
from typing import Any, NamedTuple, TypeVar

from ir.core.attributes import AffineMapAttr, Attribute, IntegerAttr, StridedLayoutAttr
from ir.core.dialect import DIALECTS
from ir.core.types import (
    DYNAMIC,
    FLOAT_WIDTHS,
    INDEX,
    ComplexType,
    FloatType,
    FunctionType,
    IndexType,
    IntegerType,
    MemRefType,
    OpaqueType,
    ShapedType,
    TensorType,
    Type,
    VectorType,
    join_types,
)
from ir.support.errors import did_you_mean
from ir.text.driver import Driver, Token
from ir.text.limits import MAX_ALIAS_EXPANSION, MAX_INTEGER_DIGITS, MAX_RANK, MAX_TYPE_BYTES

ALLOW_FLAG = "--allow-unregistered-dialect"

_MAX_INTEGER_WIDTH = (1 << 24) - 1
_SIZES = re.compile(r"\[?\s*([0-9]+|[?*])")
SCALARS = (IntegerType, FloatType, IndexType)

Shaped = TypeVar("Shaped", bound=ShapedType)


class Alias(NamedTuple):
    value: Any
    depth: int
    length: int
    """Of its text, with the aliases in it written out."""


def is_dialect_type(type: Type) -> bool:
    return isinstance(type, OpaqueType) and type.text.startswith("!")


class TypeReader(Driver):
    def __init__(self, text: str, filename: str, first_line: int, allow_unregistered: bool) -> None:
        super().__init__(text, filename, first_line)
        self.allow_unregistered = allow_unregistered
        self.aliases: dict[str, Alias] = {}
        self._expansion = 0
        self._scalars: dict[str, Type] = {"index": INDEX, "none": OpaqueType("none")}

    def integer(self, token: Token, digits: str | None = None) -> int:
        digits = token.text if digits is None else digits
        if len(digits) > MAX_INTEGER_DIGITS:
            raise self.error(f"an integer may have at most {MAX_INTEGER_DIGITS} digits", token)
        return int(digits, 16 if digits.startswith("0x") else 10)

    # Aliases.

    def on_alias_name(self, token: Token) -> tuple[str, int]:
        name = token.text[:-1].rstrip()
        if name in self.aliases:
            raise self.error(f"redefinition of alias '{name}'")
        if "." in name:
            raise self.error(f"an alias cannot have a '.' in its name, which is how dialects' names look: '{name}'")
        # A remembered text would hide its depth.
        self.remembered.clear()
        self.deepest = 0
        return name, self._expansion

    def on_type_alias(self, head: tuple[str, int], value: object) -> None:
        name, expansion_before = head
        self.aliases[name] = Alias(value, self.deepest, self.end - self.start + self._expansion - expansion_before)

    on_attribute_alias = on_type_alias

    def aliased(self, token: Token) -> Any:
        alias = self.aliases.get(token.text)
        if alias is None:
            raise self.error(f"undefined alias '{token.text}'{did_you_mean(token.text, self.aliases)}", token)
        self.nest(self.depth + alias.depth, token.start)
        self.forgettable = token.start
        self._expansion += alias.length
        if self._expansion > MAX_ALIAS_EXPANSION + len(self.text):
            raise self.error(f"the aliases in this file stand for more than {MAX_ALIAS_EXPANSION >> 20} MiB", token)
        return alias.value

    def dialect_text(self, name: Token, body: Token | None, noun: str) -> str:
        dialect = name.text[1:].partition(".")[0]
        if not re.fullmatch(r"[A-Za-z_][\w$]*", dialect):
            raise self.error(f"'{dialect}' is not a valid name for a dialect", name)
        if not self.allow_unregistered and DIALECTS.find(dialect) is None:
            hint = did_you_mean(dialect, DIALECTS.names()) or f"; pass {ALLOW_FLAG} to keep it as it is"
            raise self.error(f"{noun} '{name.text}' belongs to the unregistered dialect '{dialect}'{hint}", name)
        return name.text + (body.text if body else "")

    # Types.

    def on_dialect_type(self, name: Token, body: Token | None) -> Any:
        if body is None and "." not in name.text:
            return self.aliased(name)
        return OpaqueType(self.dialect_text(name, body, "type"))

    def on_scalar_type(self, token: Token) -> Type:
        name = token.text
        if name in FLOAT_WIDTHS:
            return self._scalars.get(name) or self._scalars.setdefault(name, FloatType(name))
        if name not in self._scalars:
            sign, _, digits = name.partition("i")
            width = self.integer(token, digits)
            if width > _MAX_INTEGER_WIDTH:
                raise self.error(f"an integer type may have at most {_MAX_INTEGER_WIDTH} bits")
            self._scalars[name] = IntegerType(width, "u" if sign == "u" else "s" if sign else "")
        return self._scalars[name]

    def on_function_type(self, inputs: list[Type], results: list[Type]) -> Type:
        return FunctionType(tuple(inputs), tuple(results))

    def on_complex_type(self, part: Type) -> Type:
        if not isinstance(part, IntegerType | FloatType):
            raise self.error(f"a complex number is made of integers or floats, not of '{part}'")
        return ComplexType(part)

    def on_tuple_type(self, members: list[Type]) -> Type:
        return OpaqueType(f"tuple<{join_types(members)}>")

    def on_tensor_type(self, dimensions: Token | None, element: Type, encoding: Attribute | None) -> Type:
        if not isinstance(element, (*SCALARS, ComplexType, VectorType)) and not is_dialect_type(element):
            raise self.error(f"a tensor cannot hold elements of type '{element}'")
        shape = self._shape(dimensions)
        if shape is not None:
            return self._within_limits(TensorType(shape, element, encoding))
        if encoding is not None:
            raise self.error("an unranked tensor cannot have an encoding")
        return OpaqueType(f"tensor<*x{element}>")

    def on_memref_type(self, dimensions: Token | None, element: Type, extras: list[Attribute] | None) -> Type:
        is_unranked_memref = isinstance(element, OpaqueType) and element.text.startswith("memref<")
        is_plain = isinstance(element, (*SCALARS, ComplexType, VectorType, MemRefType))
        if not (is_plain or is_unranked_memref or is_dialect_type(element)):
            raise self.error(f"a memref cannot hold elements of type '{element}'")
        shape, extras = self._shape(dimensions), extras or []
        has_layout = len(extras) > 1 or (extras and isinstance(extras[0], StridedLayoutAttr | AffineMapAttr))
        layout = extras.pop(0) if has_layout else None
        space = extras.pop(0) if extras else None
        if extras or isinstance(space, StridedLayoutAttr | AffineMapAttr):
            raise self.error("a memref takes at most one layout, and then at most one memory space")
        if isinstance(space, IntegerAttr) and space.value == 0:
            space = None
        if shape is None:
            if layout is not None:
                raise self.error("an unranked memref cannot have a layout")
            return OpaqueType(f"memref<*x{element}{'' if space is None else f', {space.brief()}'}>")
        rank = len(shape)
        if (isinstance(layout, StridedLayoutAttr) and len(layout.strides) != rank) or (
            isinstance(layout, AffineMapAttr) and layout.dimensions != rank
        ):
            raise self.error(f"the layout {layout} does not fit a memref of rank {rank}")
        if layout == AffineMapAttr.minor_identity(rank, rank):
            layout = None
        return self._within_limits(MemRefType(shape, element, layout, space))

    def on_vector_type(self, dimensions: Token | None, element: Type) -> Type:
        if not isinstance(element, SCALARS) and not is_dialect_type(element):
            raise self.error(f"a vector cannot hold elements of type '{element}'")
        shape = self._shape(dimensions, may_scale=True)
        if shape is None or any(size <= 0 for size in shape):
            raise self.error("a vector's sizes must be known and positive", dimensions)
        sizes = dimensions.text.split("x") if dimensions else ()
        scalable = tuple(axis for axis, size in enumerate(sizes) if "[" in size)
        return self._within_limits(VectorType(shape, element, scalable))

    def _shape(self, dimensions: Token | None, may_scale: bool = False) -> tuple[int, ...] | None:
        """None for `*x`."""
        if dimensions is None:
            return ()
        if dimensions.text.count("x") > MAX_RANK:
            raise self.error(f"a type may have at most {MAX_RANK} dimensions", dimensions)
        sizes = _SIZES.findall(dimensions.text)
        if sizes == ["*"]:
            return None
        if "*" in sizes:
            raise self.error("'*' stands for the whole shape; write '?' for one unknown size", dimensions)
        if "[" in dimensions.text and not may_scale:
            raise self.error("only a vector can have a scalable size", dimensions)
        return tuple(DYNAMIC if size == "?" else self.integer(dimensions, size) for size in sizes)

    def _within_limits(self, type: Shaped) -> Shaped:
        size, part = 1, type.element
        shapes = [type.shape]
        if isinstance(part, VectorType):
            shapes, part = [type.shape, part.shape], part.element
        for shape in shapes:
            for extent in shape:
                size *= max(extent, 1)
        if size * (part.byte_size if isinstance(part, (*SCALARS, ComplexType)) else 1) > MAX_TYPE_BYTES:
            raise self.error(f"this type is too large: the limit is {MAX_TYPE_BYTES >> 40} TiB")
        return type
