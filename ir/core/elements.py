"""Constant arrays: small ones stand in the text, large ones are named by their content."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ir.core.attribute_base import Attribute
from ir.core.dtypes import from_dtype, to_dtype
from ir.core.floats import format_float
from ir.core.types import I1, FloatType, IntegerType, ShapedType, TensorType
from ir.support.lazy import Array, np

INLINE_BYTES = 256
"""The largest constant that a pass or an importer puts in the text."""

WEIGHT_PREFIX = "graft_"
"""Starts the name of every resource that lives in a weights file."""


class ElementsAttr(Attribute):
    __slots__ = ()

    type: ShapedType

    @property
    def array(self) -> Array:
        """The elements. Read-only; a splat is a broadcast view that takes no memory."""
        raise NotImplementedError


@dataclass(frozen=True, slots=True)
class DenseAttr(ElementsAttr):
    """`dense<...>`. `data` is little-endian, `byte_size` bytes an element, and one element for a splat."""

    type: ShapedType
    data: bytes

    @property
    def is_splat(self) -> bool:
        return len(self.data) == self.type.element.byte_size

    @property
    def array(self) -> Array:
        flat = np.frombuffer(self.data, to_dtype(self.type.element))
        if self.is_splat:
            return np.broadcast_to(flat.reshape(()), self.type.shape)
        return flat.reshape(self.type.shape)

    def __str__(self) -> str:
        element, size = self.type.element, self.type.element.byte_size
        signed = not isinstance(element, FloatType) and not (
            isinstance(element, IntegerType) and element.is_unsigned
        )
        starts = range(0, len(self.data), size)
        values = [
            int.from_bytes(self.data[start : start + size], "little", signed=signed) for start in starts
        ]
        if isinstance(element, FloatType):
            items = [format_float(bits, element) for bits in values]
        else:
            items = [str(bool(value)).lower() if element == I1 else str(value) for value in values]
        if len(items) > 1:
            for extent in reversed(self.type.shape):
                items = [f"[{', '.join(items[at : at + extent])}]" for at in range(0, len(items), extent)]
        return f"dense<{''.join(items)}> : {self.type}"


class WeightAttr(ElementsAttr):
    """`dense_resource<graft_HASH>`: a large constant, stored outside the text.

    Hashing is slow beside compiling, so the name is computed only when it is asked for.
    """

    __slots__ = ("_array", "_load", "_name", "type")

    def __init__(
        self, type: ShapedType, source: Array | Callable[[], Array], name: str | None = None
    ) -> None:
        """`source` is a C-contiguous array, or a function that gives one when it is first needed."""
        self.type = type
        self._name = name
        self._load, self._array = (source, None) if callable(source) else (None, source)

    @property
    def array(self) -> Array:
        if self._array is None:
            assert self._load is not None
            self._array, self._load = self._load(), None
        return self._array

    @property
    def raw(self) -> Array:
        """The elements as a flat array of bytes."""
        return self.array.reshape(-1).view(np.uint8)

    @property
    def name(self) -> str:
        """Depends on the bytes alone, so that a reshaped constant is stored once."""
        if self._name is None:
            import hashlib

            self._name = WEIGHT_PREFIX + hashlib.sha256(self.raw.data).hexdigest()[:32]
        return self._name

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, WeightAttr) or self.type != other.type:
            return False
        if self is other:
            return True
        if self._name and other._name:
            return self._name == other._name
        mine, theirs = self.raw, other.raw
        return bool(np.array_equal(mine[:64], theirs[:64]) and np.array_equal(mine, theirs))

    def __hash__(self) -> int:
        return hash(self.type)

    def __str__(self) -> str:
        return f"dense_resource<{self.name}> : {self.type}"


def elements(array: Array, type: ShapedType | None = None) -> ElementsAttr:
    """The attribute that holds `array`, without a copy where it is large. Don't change it afterwards."""
    array = np.asarray(array)
    type = type or TensorType(array.shape, from_dtype(array.dtype))
    if array.size and not any(array.strides):
        return DenseAttr(type, array.flat[0].tobytes())
    if array.nbytes > INLINE_BYTES:
        stored = np.require(array, requirements="CA").view()
        stored.flags.writeable = False
        return WeightAttr(type, stored)
    data = array.tobytes()
    first = data[: array.itemsize]
    return DenseAttr(type, first if data == first * array.size else data)
