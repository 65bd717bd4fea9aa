"""Reads a `.tflite` flatbuffer into plain records. Nothing that it returns points outside the file."""

from __future__ import annotations

import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ir.importers.impostors import impostor_complaint
from ir.support.errors import Error, UnsupportedError
from ir.support.lazy import Array
from ir.support.location import short_name

SCHEMA_VERSION = 3
MAX_RANK = 8
MAX_ELEMENTS = (1 << 31) - 1
DTYPES = {
    name.upper(): np.dtype(name)
    for name in ("float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16", "bool")
}
ENUM_FIELDS = {
    "FusedActivationFunction": "ActivationFunctionType",
    "Padding": "Padding",
    "WeightsFormat": "FullyConnectedOptionsWeightsFormat",
}
NUMBER_FIELDS = (
    "StrideH", "StrideW", "DilationHFactor", "DilationWFactor", "FilterHeight", "FilterWidth", "KeepNumDims",
    "KeepDims", "Axis", "Beta", "BeginMask", "EndMask", "ShrinkAxisMask", "NewAxisMask", "EllipsisMask", "Offset",
)  # fmt: skip
LIST_FIELDS = ("NewShape", "SqueezeDims")
CALLERS = ("IF", "WHILE", "CALL", "CALL_ONCE", "STABLEHLO_COMPOSITE", "STABLEHLO_WHILE")
"""The operators that run another subgraph."""
_BUILTIN_CODE_SLOT = 10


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
            raise UnsupportedError(f"{self} holds {self.type_name.lower()} values")
        return DTYPES[self.type_name]


@dataclass(frozen=True)
class StoredOperator:
    kind: str
    inputs: tuple[StoredTensor | None, ...]
    outputs: tuple[StoredTensor, ...]
    options: Mapping[str, Any]
    """By the schema's field names. An enumeration's value is its name."""

    @property
    def name(self) -> str:
        """Operators have no names in the format, so each goes by its first output's."""
        return self.outputs[0].name if self.outputs else self.kind


@dataclass(frozen=True)
class StoredModel:
    inputs: tuple[StoredTensor, ...]
    outputs: tuple[StoredTensor, ...]
    operators: tuple[StoredOperator, ...]
    called: tuple[StoredOperator, ...]
    """Those of the other subgraphs, if this one runs any."""


class _CheckedBytes(bytes):
    """Flatbuffers slices strings out of the file, and a plain slice would hide a length that runs past its end."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) and key.stop is not None and key.stop > len(self):
            raise IndexError(key)
        return super().__getitem__(key)


def read_model(content: bytes) -> StoredModel:
    """The first subgraph, which is the model's entry."""
    if not content:
        raise Damaged("the file is empty")
    if content[4:8] != b"TFL3":
        raise Damaged("it " + (impostor_complaint(content[:256]) or "lacks the identifier 'TFL3'"))
    try:
        import tflite
    except ImportError:
        raise Error("reading a TFLite model needs the 'tflite' package: pip install 'graft-ir[tflite]'") from None
    reader = _Reader(tflite, _CheckedBytes(content))
    try:
        return reader.model()
    except (struct.error, IndexError, TypeError, ValueError, OverflowError):
        raise Damaged(f"an offset in {reader.place} points outside the file; it may be truncated") from None


class _Reader:
    def __init__(self, schema: Any, content: bytes) -> None:
        self.schema = schema
        self.content = content
        self.place = "the header"
        self.tensors: dict[int, StoredTensor] = {}
        self.root: Any = None
        self.graph: Any = None

    def model(self) -> StoredModel:
        self.root = self.schema.Model.GetRootAs(self.content, 0)
        if self.root.Version() != SCHEMA_VERSION:
            raise Damaged(f"it has schema version {self.root.Version()}, not {SCHEMA_VERSION}")
        if not self.root.SubgraphsLength():
            raise Damaged("it has no subgraph")
        operators = self.subgraph(0)
        self.place = "the subgraph"
        inputs, outputs = (tuple(map(self.tensor, _vector(self.graph, side))) for side in ("Inputs", "Outputs"))
        others = range(1, self.root.SubgraphsLength()) if any(each.kind in CALLERS for each in operators) else ()
        return StoredModel(inputs, outputs, operators, tuple(each for index in others for each in self.subgraph(index)))

    def subgraph(self, index: int) -> tuple[StoredOperator, ...]:
        self.place = f"subgraph {index}"
        self.graph, self.tensors = self.root.Subgraphs(index), {}
        return tuple(map(self.operator, range(self.graph.OperatorsLength())))

    def name_in(self, enumeration: str, number: int) -> str:
        names = (name for name, value in vars(getattr(self.schema, enumeration)).items() if value == number)
        return next(names, f"#{number}")

    def check_index(self, noun: str, index: int, count: int) -> int:
        if not 0 <= index < count:
            raise Damaged(f"{self.place} refers to {noun} {index}, but there are {count}")
        return int(index)

    def operator(self, position: int) -> StoredOperator:
        self.place = f"operator {position}"
        stored = self.graph.Operators(position)
        index = self.check_index("operator code", stored.OpcodeIndex(), self.root.OperatorCodesLength())
        code = self.root.OperatorCodes(index)
        # The code is the greater of two fields. The package's `BuiltinCode()` ignores the newer one below 127.
        offset = code._tab.Offset(_BUILTIN_CODE_SLOT)
        newer = struct.unpack_from("<i", self.content, code._tab.Pos + offset)[0] if offset else 0
        kind = self.name_in("BuiltinOperator", max(newer, code.DeprecatedBuiltinCode()))
        if kind == "CUSTOM":
            kind = f"custom op '{_text(code.CustomCode())}'"
        inputs, outputs, options = _vector(stored, "Inputs"), _vector(stored, "Outputs"), self.options(stored)
        present = tuple(None if index == -1 else self.tensor(index) for index in inputs)
        return StoredOperator(kind, present, tuple(self.tensor(index) for index in outputs if index != -1), options)

    def options(self, stored: Any) -> dict[str, Any]:
        kind = getattr(self.schema, self.name_in("BuiltinOptions", stored.BuiltinOptionsType()), None)
        table = stored.BuiltinOptions()
        if kind is None or table is None:
            return {}
        options = kind()
        options.Init(table.Bytes, table.Pos)
        found = {field: getattr(options, field)() for field in (*NUMBER_FIELDS, *ENUM_FIELDS) if hasattr(kind, field)}
        names = {field: self.name_in(enum, found[field]) for field, enum in ENUM_FIELDS.items() if field in found}
        return found | names | {field: self.sizes(options, field) for field in LIST_FIELDS if hasattr(kind, field)}

    def sizes(self, table: Any, field: str) -> tuple[int, ...]:
        sizes = _vector(table, field)
        if len(sizes) > MAX_RANK:
            raise UnsupportedError(f"{self.place} has {len(sizes)} dimensions, and the limit is {MAX_RANK}")
        return tuple(sizes.tolist())

    def tensor(self, index: int) -> StoredTensor:
        index = self.check_index("tensor", index, self.graph.TensorsLength())
        if index not in self.tensors:
            outer, self.place = self.place, f"tensor {index}"
            self.tensors[index] = self.new_tensor(self.graph.Tensors(index), index)
            self.place = outer
        return self.tensors[index]

    def new_tensor(self, stored: Any, index: int) -> StoredTensor:
        name = _text(stored.Name()) or f"tensor{index}"
        self.place = f"tensor '{short_name(name)}'"
        declared, signature = self.sizes(stored, "Shape"), self.sizes(stored, "ShapeSignature")
        # Converters from before signatures mark an open size in the shape itself.
        shape = tuple(1 if size == -1 else size for size in declared)
        if min(shape, default=0) < 0 or math.prod(max(size, 1) for size in shape) > MAX_ELEMENTS:
            raise Damaged(f"{self.place} has the absurd shape {list(shape)}")
        type_name = self.name_in("TensorType", stored.Type())
        if stored.Sparsity() is not None:
            type_name = f"sparse {type_name}"
        quantization = stored.Quantization()
        scales = _vector(quantization, "Scale")
        return StoredTensor(
            name,
            type_name,
            shape,
            signature if len(signature) == len(shape) else declared,
            scales if scales.any() else scales[:0],  # A scale of 0 is how some writers say "not quantised".
            _vector(quantization, "ZeroPoint"),
            quantization.QuantizedDimension() if quantization else 0,
            self.data(stored.Buffer(), shape, DTYPES[type_name]) if type_name in DTYPES else None,
            stored.IsVariable(),
        )

    def data(self, index: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array | None:
        if index == 0:
            return None
        buffer = self.root.Buffers(self.check_index("buffer", index, self.root.BuffersLength()))
        # A model over 2 GB keeps its weights after the flatbuffer, at offsets from the start of the file.
        if buffer.Offset() > 1:
            raw = np.frombuffer(self.content, np.uint8, buffer.Size(), buffer.Offset())
        else:
            raw = _vector(buffer, "Data")
        wanted = math.prod(shape) * dtype.itemsize
        if raw.size and raw.size != wanted:
            raise Damaged(f"{self.place} has {raw.size} bytes of data, but shape {list(shape)} needs {wanted}")
        if not raw.size:
            return None if wanted else np.zeros(shape, dtype)
        return (raw != 0 if dtype == np.bool_ else raw.view(dtype)).reshape(shape)


def _vector(table: Any, field: str) -> Array:
    """A vector of numbers; an absent one is empty."""
    if table is None or not getattr(table, f"{field}Length")():
        return np.zeros(0, np.int32)
    return np.asarray(getattr(table, f"{field}AsNumpy")())


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")
