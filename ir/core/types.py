"""Types. They are immutable and compare by value; `str` gives the text form."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from ir.core.attribute_base import Attribute, StringAttr
from ir.core.sizes import Size

__all__ = [
    "BF16", "DYNAMIC", "F16", "F32", "F64", "FLOAT_WIDTHS", "HOST", "I1", "I8", "I16", "I32", "I64", "INDEX", "UI8",
    "UI16", "UI32", "UI64", "ComplexType", "FloatType", "FunctionType", "IndexType", "IntegerType", "MemRefType",
    "OpaqueType", "ShapedType", "TensorType", "Type", "VectorType", "buffer_type", "element_of", "format_results",
    "join_types", "row_major_strides",
]  # fmt: skip

DYNAMIC = -1
"""A dimension written `?` that has no name. Any other is a number, or a `Size`."""

HOST = "cpu:0"
"""The device of a type that names none."""

FLOAT_WIDTHS = {
    "f4E2M1FN": 4, "f6E2M3FN": 6, "f6E3M2FN": 6, "f8E5M2": 8, "f8E4M3": 8, "f8E4M3FN": 8, "f8E5M2FNUZ": 8,
    "f8E4M3FNUZ": 8, "f8E4M3B11FNUZ": 8, "f8E3M4": 8, "f8E8M0FNU": 8,
    "f16": 16, "bf16": 16, "tf32": 19, "f32": 32, "f64": 64, "f80": 80, "f128": 128,
}  # fmt: skip


class Type:
    __slots__ = ()

    @property
    def byte_size(self) -> int:
        """Bytes that a value of this type takes in memory. An `i1` takes a whole byte."""
        raise TypeError(f"type {self} has no size")


@dataclass(frozen=True, slots=True)
class IntegerType(Type):
    """A signless integer counts as signed in the `nn` dialect, and `i1` as a boolean."""

    width: int
    signedness: Literal["", "s", "u"] = ""

    @property
    def byte_size(self) -> int:
        return 1 << max(0, (self.width - 1).bit_length() - 3)

    @property
    def is_unsigned(self) -> bool:
        return self.signedness == "u" or self.width == 1

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and the greatest value."""
        if self.is_unsigned or not self.width:
            return 0, (1 << self.width) - 1
        return -(1 << self.width - 1), (1 << self.width - 1) - 1

    def __str__(self) -> str:
        return f"{self.signedness}i{self.width}"


@dataclass(frozen=True, slots=True)
class FloatType(Type):
    name: str

    @property
    def width(self) -> int:
        return FLOAT_WIDTHS[self.name]

    @property
    def byte_size(self) -> int:
        return (self.width + 7) // 8

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True)
class IndexType(Type):
    @property
    def byte_size(self) -> int:
        return 8

    def __str__(self) -> str:
        return "index"


@dataclass(frozen=True, slots=True)
class ComplexType(Type):
    part: Type

    @property
    def byte_size(self) -> int:
        return 2 * self.part.byte_size

    def __str__(self) -> str:
        return f"complex<{self.part}>"


@dataclass(frozen=True, slots=True)
class OpaqueType(Type):
    """A type that is known only by its text, such as `!rt.ptr`, `tuple<i32>` or `tensor<*xf32>`."""

    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class FunctionType(Type):
    inputs: tuple[Type, ...]
    results: tuple[Type, ...]

    def __str__(self) -> str:
        return f"({join_types(self.inputs)}) -> {format_results(self.results)}"


@dataclass(frozen=True, slots=True)
class ShapedType(Type):
    """Base of ranked tensors, memrefs and vectors."""

    shape: tuple[int, ...]
    element: Type

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_static(self) -> bool:
        """Whether every dimension is a number."""
        return DYNAMIC not in self.shape and Size not in map(type, self.shape)

    @property
    def is_sized(self) -> bool:
        """Whether every dimension is a number or an expression of names."""
        return DYNAMIC not in self.shape

    @property
    def count(self) -> int:
        """The number of elements of a type that `is_sized`."""
        return math.prod(self.shape)

    @property
    def byte_size(self) -> int:
        return self.count * self.element.byte_size

    @property
    def device(self) -> str:
        return HOST

    def on(self, device: str) -> Self:
        """This type, stored on `device`."""
        raise TypeError(f"type {self} cannot be placed")

    def with_shape(self, shape: Iterable[int]) -> Self:
        return replace(self, shape=tuple(size if isinstance(size, Size) else int(size) for size in shape))

    def with_element(self, element: Type) -> Self:
        return replace(self, element=element)

    def _text(self, keyword: str, *extras: Attribute | None) -> str:
        """Named sizes go in the last extra, as a dictionary, which is a form that MLIR's tools pass through."""
        dimensions = "".join("?x" if size == DYNAMIC or isinstance(size, Size) else f"{size}x" for size in self.shape)
        texts = [extra and extra.brief() for extra in extras]
        if Size in map(type, self.shape):
            open_sizes = (size for size in self.shape if size == DYNAMIC or isinstance(size, Size))
            sizes = ", ".join(StringAttr("?" if size == DYNAMIC else str(size)).brief() for size in open_sizes)
            texts[-1] = "{" + (f"device = {texts[-1]}, " if texts[-1] else "") + f"sizes = [{sizes}]}}"
        return f"{keyword}<{dimensions}{self.element}{''.join(f', {text}' for text in texts if text)}>"


def _placement(device: str) -> Attribute | None:
    return None if device == HOST else StringAttr(device)


@dataclass(frozen=True, slots=True)
class TensorType(ShapedType):
    encoding: Attribute | None = None

    @property
    def device(self) -> str:
        return self.encoding.value if isinstance(self.encoding, StringAttr) else HOST

    def on(self, device: str) -> Self:
        return replace(self, encoding=_placement(device))

    def __str__(self) -> str:
        return self._text("tensor", self.encoding)


@dataclass(frozen=True, slots=True)
class MemRefType(ShapedType):
    layout: Attribute | None = None
    memory_space: Attribute | None = None

    @property
    def device(self) -> str:
        return self.memory_space.value if isinstance(self.memory_space, StringAttr) else HOST

    def on(self, device: str) -> Self:
        return replace(self, memory_space=_placement(device))

    def __str__(self) -> str:
        return self._text("memref", self.layout, self.memory_space)


@dataclass(frozen=True, slots=True)
class VectorType(ShapedType):
    scalable: tuple[int, ...] = ()
    """The axes whose size is written `[4]`."""

    def __str__(self) -> str:
        sizes = (f"[{size}]x" if axis in self.scalable else f"{size}x" for axis, size in enumerate(self.shape))
        return f"vector<{''.join(sizes)}{self.element}>"


def join_types(types: Iterable[Type]) -> str:
    return ", ".join(map(str, types))


def format_results(types: Sequence[Type]) -> str:
    if len(types) == 1 and not isinstance(types[0], FunctionType):
        return str(types[0])
    return f"({join_types(types)})"


def element_of(type: Type) -> Type:
    """The element of a shaped type; any other type is its own."""
    return type.element if isinstance(type, ShapedType) else type


def buffer_type(type: ShapedType) -> MemRefType:
    """The memref that holds a tensor, on the same device."""
    return MemRefType(type.shape, type.element).on(type.device)


def row_major_strides(shape: Sequence[int]) -> tuple[int, ...]:
    """In elements."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


I1, I8, I16, I32, I64 = (IntegerType(width) for width in (1, 8, 16, 32, 64))
UI8, UI16, UI32, UI64 = (IntegerType(width, "u") for width in (8, 16, 32, 64))
F16, BF16, F32, F64 = (FloatType(name) for name in ("f16", "bf16", "f32", "f64"))
INDEX = IndexType()
