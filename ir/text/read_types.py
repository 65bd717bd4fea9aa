"""Builds types as the parser reduces them."""

from __future__ import annotations

import math
import re
from typing import Any

from lark import Token

from ir.core.attributes import AffineMapAttr, Attribute, IntegerAttr, StridedLayoutAttr
from ir.core.sizing import with_named_sizes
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
from ir.text.limits import MAX_RANK, MAX_TYPE_BYTES
from ir.text.read_text import TextInput, TextReader, part_of

_MAX_INTEGER_WIDTH = (1 << 24) - 1
_SIZES = re.compile(r"\[?\s*([0-9]+|[?*])")
_FLAT_SHAPE = re.compile(r"(\w+)<((?:[^a-z]+x\s*)*)(\w+)>")
SCALARS = (IntegerType, FloatType, IndexType)


def is_dialect_type(type: Type) -> bool:
    return isinstance(type, OpaqueType) and type.text.startswith("!")


def _byte_size(type: ShapedType) -> int:
    """Counting each `?` as 1."""
    shape, part = type.shape, type.element
    if isinstance(part, VectorType):
        shape, part = shape + part.shape, part.element
    count = math.prod(max(size, 1) for size in shape)
    return count * (part.byte_size if isinstance(part, (*SCALARS, ComplexType)) else 1)


class TypeReader(TextReader):
    def __init__(self, source: TextInput) -> None:
        super().__init__(source)
        self._flat_types: dict[str, Type] = {"index": INDEX, "none": OpaqueType("none")}
        """By their text, so that a type that is written many times is one object."""

    def on_dialect_type(self, name: Token, body: str | None) -> Any:
        if body is None and "." not in name.value:
            return self.aliased(name)
        return OpaqueType(self.dialect_text(name, body, "type"))

    def on_FLAT_TYPE(self, token: Token) -> Type:
        """A scalar type, or a shape of them such as `tensor<4x8xf32>`."""
        text = token.value
        if text not in self._flat_types:
            if parts := _FLAT_SHAPE.fullmatch(text):
                keyword, dimensions, element = (part_of(token, parts, group) for group in (1, 2, 3))
                self._flat_types[text] = self.on_shaped_type(keyword, dimensions or None, self.on_FLAT_TYPE(element))
            else:
                self._flat_types[text] = FloatType(text) if text in FLOAT_WIDTHS else self._integer_type(token)
        return self._flat_types[text]

    def _integer_type(self, token: Token) -> Type:
        sign, _, digits = token.partition("i")
        width = self.integer(token, digits)
        if width > _MAX_INTEGER_WIDTH:
            raise self.error(f"an integer type may have at most {_MAX_INTEGER_WIDTH} bits", token)
        return IntegerType(width, "u" if sign == "u" else "s" if sign else "")

    def on_function_type(self, inputs: list[Type] | None, results: list[Type]) -> Type:
        return FunctionType(tuple(inputs or ()), tuple(results))

    def on_complex_type(self, keyword: Token, part: Type) -> Type:
        if not isinstance(part, IntegerType | FloatType):
            raise self.error(f"a complex number is made of integers or floats, not of '{part}'", keyword)
        return ComplexType(part)

    def on_tuple_type(self, members: list[Type]) -> Type:
        return OpaqueType(f"tuple<{join_types(members)}>")

    def on_shaped_type(self, keyword: Token, dimensions: Token | None, element: Type, suffix: Any = None) -> Type:
        if keyword == "vector":
            type = self._vector(keyword, dimensions, element)
        else:
            type = (self._tensor if keyword == "tensor" else self._memref)(keyword, dimensions, element, suffix)
        if isinstance(type, ShapedType) and _byte_size(type) > MAX_TYPE_BYTES:
            raise self.error(f"this type is too large: the limit is {MAX_TYPE_BYTES >> 40} TiB", keyword)
        sized = with_named_sizes(type) if isinstance(type, TensorType | MemRefType) else type
        if sized is None:
            raise self.error("`sizes` needs a string for each '?', with an expression of names in it", keyword)
        return sized

    def _tensor(self, keyword: Token, dimensions: Token | None, element: Type, encoding: Attribute | None) -> Type:
        if not isinstance(element, (*SCALARS, ComplexType, VectorType)) and not is_dialect_type(element):
            raise self.error(f"a tensor cannot hold elements of type '{element}'", keyword)
        shape = self._shape(dimensions)
        if shape is not None:
            return TensorType(shape, element, encoding)
        if encoding is not None:
            raise self.error("an unranked tensor cannot have an encoding", keyword)
        return OpaqueType(f"tensor<*x{element}>")

    def _memref(
        self, keyword: Token, dimensions: Token | None, element: Type, attributes: list[Attribute] | None
    ) -> Type:
        is_unranked_memref = isinstance(element, OpaqueType) and element.text.startswith("memref<")
        is_plain = isinstance(element, (*SCALARS, ComplexType, VectorType, MemRefType))
        if not (is_plain or is_unranked_memref or is_dialect_type(element)):
            raise self.error(f"a memref cannot hold elements of type '{element}'", keyword)
        shape, attributes = self._shape(dimensions), attributes or []
        has_layout = len(attributes) > 1 or (
            attributes and isinstance(attributes[0], StridedLayoutAttr | AffineMapAttr)
        )
        layout = attributes.pop(0) if has_layout else None
        space = attributes.pop(0) if attributes else None
        if attributes or isinstance(space, StridedLayoutAttr | AffineMapAttr):
            raise self.error("a memref takes at most one layout, and then at most one memory space", keyword)
        if isinstance(space, IntegerAttr) and space.value == 0:
            space = None
        if shape is None:
            if layout is not None:
                raise self.error("an unranked memref cannot have a layout", keyword)
            return OpaqueType(f"memref<*x{element}{'' if space is None else f', {space.brief()}'}>")
        rank = len(shape)
        if (isinstance(layout, StridedLayoutAttr) and len(layout.strides) != rank) or (
            isinstance(layout, AffineMapAttr) and layout.dimensions != rank
        ):
            raise self.error(f"the layout {layout} does not fit a memref of rank {rank}", keyword)
        if layout == AffineMapAttr.minor_identity(rank, rank):
            layout = None
        return MemRefType(shape, element, layout, space)

    def _vector(self, keyword: Token, dimensions: Token | None, element: Type) -> Type:
        if not isinstance(element, SCALARS) and not is_dialect_type(element):
            raise self.error(f"a vector cannot hold elements of type '{element}'", keyword)
        shape = self._shape(dimensions, may_scale=True)
        if shape is None or any(size <= 0 for size in shape):
            raise self.error("a vector's sizes must be known and positive", dimensions or keyword)
        sizes = dimensions.split("x") if dimensions else ()
        scalable = tuple(axis for axis, size in enumerate(sizes) if "[" in size)
        return VectorType(shape, element, scalable)

    def _shape(self, dimensions: Token | None, may_scale: bool = False) -> tuple[int, ...] | None:
        """None for `*x`."""
        if dimensions is None:
            return ()
        if dimensions.count("x") > MAX_RANK:
            raise self.error(f"a type may have at most {MAX_RANK} dimensions", dimensions)
        sizes = _SIZES.findall(dimensions)
        if sizes == ["*"]:
            return None
        if "*" in sizes:
            raise self.error("'*' stands for the whole shape; write '?' for one unknown size", dimensions)
        if "[" in dimensions and not may_scale:
            raise self.error("only a vector can have a scalable size", dimensions)
        return tuple(DYNAMIC if size == "?" else self.integer(dimensions, size) for size in sizes)
