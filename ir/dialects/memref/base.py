"""What the ops on buffers share: layouts, and the checks on indices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core.attributes import IntegerAttr, StridedLayoutAttr
from ir.core.codecs import INT, Codec
from ir.core.constraints import Constraint
from ir.core.dialect import Dialect
from ir.core.operation import Op, Value
from ir.core.types import DYNAMIC, MemRefType
from ir.dialects.arith.base import is_unranked
from ir.support.lazy import Array

dialect = Dialect("memref", "Buffers: allocation, access and views.", upstream=True)

ANY_MEMREF = Constraint("a memref", lambda type: isinstance(type, MemRefType) or is_unranked(type, "memref"))

ALIGNMENT: Codec[int] = Codec(
    "a power of two",
    lambda stored: isinstance(stored, IntegerAttr) and stored.value > 0 and stored.value.bit_count() == 1,
    INT.decode,
    INT.encode,
)

DYNAMIC_INDEX = -(2**63)
"""In a list of static indices, stands for the next operand."""


def mixed(static: Sequence[int], dynamic: Sequence[Any]) -> list[Any]:
    """`static`, with each `DYNAMIC_INDEX` replaced by the next of `dynamic`."""
    pending = iter(dynamic)
    return [next(pending) if entry == DYNAMIC_INDEX else entry for entry in static]


def known(entry: int) -> int | None:
    return None if entry == DYNAMIC_INDEX else entry


def times(a: int | None, b: int | None) -> int | None:
    if a == 0 or b == 0:
        return 0
    return None if a is None or b is None else a * b


def memref_type(value: Value) -> MemRefType:
    assert isinstance(value.type, MemRefType), value.type
    return value.type


def layout_of(type: MemRefType) -> StridedLayoutAttr | None:
    """The strides and the offset, or None for a layout given in another way."""
    if type.layout is not None:
        return type.layout if isinstance(type.layout, StridedLayoutAttr) else None
    strides: list[int | None] = []
    stride: int | None = 1
    for size in reversed(type.shape):
        strides.append(stride)
        stride = None if stride is None or size == DYNAMIC else stride * size
    return StridedLayoutAttr(tuple(reversed(strides)))


def require_indices(op: Op, buffer: Value, count: int) -> None:
    rank = buffer.shaped.rank
    if count != rank:
        raise op.error(f"requires {rank} indices for '{buffer.type}', but got {count}")


def out_of_bounds(op: Op, indices: Sequence[Any], memory: Array, what: str = "index") -> Exception:
    return op.error(f"is out of bounds: {what} {[int(index) for index in indices]} in shape {list(memory.shape)}")


def check_bounds(op: Op, memory: Array, indices: Sequence[int]) -> None:
    for index, size in zip(indices, memory.shape, strict=False):
        if not 0 <= index < size:
            raise out_of_bounds(op, indices, memory)


def check_writable(op: Op, memory: Array) -> None:
    if not memory.flags.writeable:
        raise op.error("writes to read-only memory")
