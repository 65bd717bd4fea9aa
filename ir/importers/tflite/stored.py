"""What a `.tflite` file holds, as plain records."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ir.core.dtypes import from_dtype
from ir.core.types import TensorType, Type
from ir.support.errors import Error, UnsupportedError
from ir.support.lazy import Array
from ir.support.location import short_name

MAX_ELEMENTS = (1 << 31) - 1
PACKED_BITS = {"int4": 4, "int2": 2}
"""The types of which a byte holds several. They are read as `int8`."""
DTYPES = {
    name: np.dtype(name)
    for name in (
        "float16",
        "float32",
        "float64",
        "int8",
        "int16",
        "int32",
        "int64",
        "uint8",
        "uint16",
        "uint32",
        "bool",
    )
} | dict.fromkeys(PACKED_BITS, np.dtype("int8"))


class Damaged(Error):
    """The file breaks the format's own rules."""


@dataclass(frozen=True, eq=False)
class StoredTensor:
    name: str
    type_name: str
    shape: tuple[int, ...]
    signature: tuple[int, ...]
    """The shape, with -1 for each open size. In `shape`, such a size is only a placeholder."""
    scales: Array
    zero_points: Array
    quantized_axis: int
    data: Array | None
    is_variable: bool

    def __str__(self) -> str:
        return f"tensor '{short_name(self.name)}'"

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.type_name not in DTYPES:
            raise UnsupportedError(f"{self} holds {self.type_name} values")
        return DTYPES[self.type_name]

    @property
    def element(self) -> Type:
        return from_dtype(self.dtype)

    @property
    def type(self) -> TensorType:
        return TensorType(self.shape, self.element)


@dataclass(frozen=True, eq=False)
class StoredOperator:
    kind: str
    """The name of a builtin operator, or a custom one's own."""
    inputs: tuple[StoredTensor | None, ...]
    outputs: tuple[StoredTensor, ...]
    options: Mapping[str, Any]
    """By the schema's field names, where an enumeration's value is its name; or else a custom operator's FlexBuffer."""
    custom_options: bytes | None
    """None for a builtin operator."""

    @property
    def name(self) -> str:
        """Operators have no names in the format, so each goes by its first output's."""
        return self.outputs[0].name if self.outputs else self.kind


@dataclass(frozen=True)
class StoredGraph:
    inputs: tuple[StoredTensor, ...]
    outputs: tuple[StoredTensor, ...]
    operators: tuple[StoredOperator, ...]


@dataclass(frozen=True)
class Entry:
    """A subgraph that users call, with the names by which they know its tensors."""

    graph: StoredGraph
    inputs: tuple[tuple[str, StoredTensor], ...]
    outputs: tuple[tuple[str, StoredTensor], ...]


@dataclass(frozen=True)
class StoredModel:
    graphs: tuple[StoredGraph, ...]
    signatures: Mapping[str, Entry]
