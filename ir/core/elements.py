"""Constant arrays: small ones stand in the text, large ones are named by their content."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ir.core.attribute_base import Attribute, quote_if_needed
from ir.core.dtypes import from_dtype, to_dtype
from ir.core.floats import format_float
from ir.core.types import I1, ComplexType, FloatType, IntegerType, ShapedType, TensorType, Type
from ir.support.errors import Error
from ir.support.lazy import Array, np

INLINE_BYTES = 256
"""The largest constant that a pass or an importer puts in the text."""

WEIGHT_PREFIX = "graft_"
"""Starts the name of every resource that lives in a weights file."""

HEX_ELEMENTS = 100
"""Above this many elements an inline constant prints as hex, as in MLIR."""

ELIDED = "__elided__"

_HASHED_BYTES = 256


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

    def literal(self, hex_larger_than: int = HEX_ELEMENTS) -> str:
        """`dense<...>`, without the type. A negative `hex_larger_than` never gives the hex form."""
        element = self.type.element
        part = element.part if isinstance(element, ComplexType) else element
        size = part.byte_size
        if 0 <= hex_larger_than < self.type.count and not self.is_splat and fills_its_bytes(part):
            return f'dense<"0x{self.data.hex().upper()}">'
        items = [format_element(self.data[at : at + size], part) for at in range(0, len(self.data), size)]
        if part is not element:
            items = [f"({real},{imaginary})" for real, imaginary in zip(items[::2], items[1::2], strict=True)]
        if len(items) > 1:
            for extent in reversed(self.type.shape):
                items = [f"[{', '.join(items[at : at + extent])}]" for at in range(0, len(items), extent)]
        return f"dense<{''.join(items)}>"

    def __str__(self) -> str:
        return f"{self.literal()} : {self.type}"


def fills_its_bytes(scalar: Type) -> bool:
    """Whether the bytes of a value mean the same here and in MLIR's hex form."""
    return not isinstance(scalar, IntegerType | FloatType) or scalar.width == 8 * scalar.byte_size


def format_element(data: bytes, scalar: Type) -> str:
    if isinstance(scalar, FloatType):
        return format_float(int.from_bytes(data, "little"), scalar)
    if scalar == I1:
        return "true" if data[0] else "false"
    is_unsigned = isinstance(scalar, IntegerType) and scalar.signedness == "u"
    return str(int.from_bytes(data, "little", signed=not is_unsigned))


class ResourceAttr(ElementsAttr):
    """`dense_resource<NAME>` from another tool, with its data, if any, at the end of the same file."""

    __slots__ = ("blobs", "name", "type")

    def __init__(self, type: ShapedType, name: str, blobs: Mapping[str, bytes]) -> None:
        """`blobs` are the file's resources. Each starts with four bytes that give its alignment."""
        self.type = type
        self.name = name
        self.blobs = blobs

    @property
    def array(self) -> Array:
        if self.name not in self.blobs:
            cause = "was elided when the module was printed" if self.name == ELIDED else "is not in the file"
            raise Error(f"the data of the constant {self} {cause}")
        data = memoryview(self.blobs[self.name])[4:]
        if len(data) != self.type.byte_size:
            raise Error(f"the constant {self} needs {self.type.byte_size} bytes, but has {len(data)}")
        return np.require(np.frombuffer(data, to_dtype(self.type.element)), requirements="A").reshape(self.type.shape)

    def __eq__(self, other: object) -> bool:
        # Elided constants share a name, whatever they held.
        return self is other or (
            isinstance(other, ResourceAttr)
            and self.name in self.blobs
            and (self.type, self.blobs[self.name]) == (other.type, other.blobs.get(other.name))
        )

    def __hash__(self) -> int:
        return hash(self.type)

    def __str__(self) -> str:
        return f"dense_resource<{quote_if_needed(self.name)}> : {self.type}"


class WeightAttr(ElementsAttr):
    """`dense_resource<graft_HASH>`: a large constant, stored outside the text.

    Hashing is slow beside compiling, so the name is computed only when it is asked for.
    """

    __slots__ = ("_array", "_load", "_name", "origin", "type")

    def __init__(
        self, type: ShapedType, source: Array | Callable[[], Array], name: str | None = None, origin: Path | None = None
    ) -> None:
        """`source` is a C-contiguous array, or a function that gives one when it is first needed."""
        self.type = type
        self.origin = origin
        """The weights file that this constant was read from."""
        self._name = name
        self._load: Callable[[], Array] | None = source if callable(source) else None
        self._array: Array | None = None if callable(source) else source

    @property
    def array(self) -> Array:
        # Another thread may be loading too, and clears `_load` only after it has set `_array`.
        if (load := self._load) is not None:
            self._array, self._load = load(), None
        assert self._array is not None
        return self._array

    @property
    def raw(self) -> Array:
        """The elements as a flat array of bytes."""
        return self.array.reshape(-1).view(np.uint8)

    @property
    def name(self) -> str:
        """Depends on the bytes alone, so that a reshaped constant is stored once."""
        if self._name is None:
            self._name = weight_name(self.raw.data)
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
        # Of a sample: a deep model has thousands of weights of one type. An odd step meets every byte of an element.
        raw = self.raw
        return hash(raw[:: raw.size // _HASHED_BYTES | 1].tobytes())

    def __str__(self) -> str:
        return f"dense_resource<{self.name}> : {self.type}"


def weight_name(data: memoryview) -> str:
    import hashlib

    return WEIGHT_PREFIX + hashlib.sha256(data).hexdigest()[:32]


def elements(array: Array, type: ShapedType | None = None) -> ElementsAttr:
    """The attribute that holds `array`, without a copy where it is large. Don't change it afterwards."""
    array = np.asarray(array)
    type = type or TensorType(array.shape, from_dtype(array.dtype))
    if array.size and not any(array.strides):
        return DenseAttr(type, array.flat[0].tobytes())
    if array.nbytes > INLINE_BYTES:
        stored = np.require(array, requirements=("C", "A")).view()
        stored.flags.writeable = False
        return WeightAttr(type, stored)
    data = array.tobytes()
    first = data[: array.itemsize]
    return DenseAttr(type, first if data == first * array.size else data)
