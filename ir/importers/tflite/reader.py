"""Reads a `.tflite` flatbuffer into plain records. Nothing that it returns points outside the file."""

from __future__ import annotations

import functools
import math
import struct
from typing import Any

import numpy as np

from ir.importers.impostors import impostor_complaint
from ir.importers.tflite.packing import Level, densified, unpacked
from ir.importers.tflite.stored import (
    DTYPES,
    MAX_ELEMENTS,
    PACKED_BITS,
    Damaged,
    Entry,
    StoredGraph,
    StoredModel,
    StoredOperator,
    StoredTensor,
)
from ir.support.errors import Error, UnsupportedError
from ir.support.lazy import Array
from ir.support.location import short_name
from ir.support.rounding import divide_up

SCHEMA_VERSION = 3
MAX_RANK = 8
_ENUMERATIONS = {
    "FusedActivationFunction": "ActivationFunctionType",
    "Mode": "MirrorPadMode",
    "Padding": "Padding",
    "QuantizedBiasType": "TensorType",
    "WeightsFormat": "FullyConnectedOptionsWeightsFormat",
}
"""By the option that holds one."""
_NEWER_NAMES = {("TensorType", 19): "INT2"}
"""What the schema has gained since the last release of the `tflite` package."""
_BUILTIN_CODE_SLOT = 10
_MALFORMED = (struct.error, LookupError, TypeError, ValueError, OverflowError)


class _CheckedBytes(bytes):
    """Flatbuffers slices strings out of the file, and a plain slice would hide a length that runs past its end."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) and key.stop is not None and key.stop > len(self):
            raise IndexError(key)
        return super().__getitem__(key)


def read_model(content: bytes) -> StoredModel:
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
    except _MALFORMED:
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
        graphs, tensors = [], []
        for index in range(self.root.SubgraphsLength()):
            graphs.append(self.subgraph(index))
            tensors.append(self.tensors)
        self.place, signatures = "a signature", {}
        for stored in map(self.root.SignatureDefs, range(self.root.SignatureDefsLength())):
            index = self.check_index("subgraph", stored.SubgraphIndex(), len(graphs))
            self.graph, self.tensors = self.root.Subgraphs(index), tensors[index]
            ports = self.ports(stored, "Inputs"), self.ports(stored, "Outputs")
            signatures[_text(stored.SignatureKey())] = Entry(graphs[index], *ports)
        return StoredModel(tuple(graphs), signatures)

    def ports(self, signature: Any, side: str) -> tuple[tuple[str, StoredTensor], ...]:
        return tuple((_text(each.Name()), self.tensor(each.TensorIndex())) for each in _tables(signature, side))

    def subgraph(self, index: int) -> StoredGraph:
        self.place = f"subgraph {index}"
        self.graph, self.tensors = self.root.Subgraphs(index), {}
        operators = tuple(map(self.operator, range(self.graph.OperatorsLength())))
        self.place = f"subgraph {index}"
        inputs, outputs = (tuple(map(self.tensor, _vector(self.graph, side))) for side in ("Inputs", "Outputs"))
        return StoredGraph(inputs, outputs, operators)

    def name_in(self, enumeration: str, number: int) -> str:
        names = (name for name, value in vars(getattr(self.schema, enumeration)).items() if value == number)
        return next(names, _NEWER_NAMES.get((enumeration, number), f"#{number}"))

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
        inputs = tuple(None if index == -1 else self.tensor(index) for index in _vector(stored, "Inputs"))
        outputs = tuple(self.tensor(index) for index in _vector(stored, "Outputs") if index != -1)
        if kind != "CUSTOM":
            return StoredOperator(kind, inputs, outputs, self.options(stored), None)
        raw = _vector(stored, "CustomOptions").tobytes()
        return StoredOperator(_text(code.CustomCode()), inputs, outputs, _flexbuffer_map(raw), raw)

    def options(self, stored: Any) -> dict[str, Any]:
        kind = getattr(self.schema, self.name_in("BuiltinOptions", stored.BuiltinOptionsType()), None)
        table = stored.BuiltinOptions()
        if kind is None or table is None:
            return {}
        options = kind()
        options.Init(table.Bytes, table.Pos)
        return {field: self.option(options, field) for field in _fields(kind)}

    def option(self, options: Any, field: str) -> Any:
        if hasattr(options, f"{field}Length"):
            return tuple(_vector(options, field).tolist())
        found = getattr(options, field)()
        if field in _ENUMERATIONS:
            return self.name_in(_ENUMERATIONS[field], found)
        return _text(found) if isinstance(found, bytes) else found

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
        type_name = self.name_in("TensorType", stored.Type()).lower()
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
            self.data(stored, shape, type_name) if type_name in DTYPES else None,
            stored.IsVariable(),
        )

    def data(self, stored: Any, shape: tuple[int, ...], type_name: str) -> Array | None:
        if stored.Buffer() == 0:
            return None
        buffer = self.root.Buffers(self.check_index("buffer", stored.Buffer(), self.root.BuffersLength()))
        # A model over 2 GB keeps its weights after the flatbuffer, at offsets from the start of the file.
        if buffer.Offset() > 1:
            raw = np.frombuffer(self.content, np.uint8, buffer.Size(), buffer.Offset())
        else:
            raw = _vector(buffer, "Data")
        count, dtype = math.prod(shape), DTYPES[type_name]
        bits = PACKED_BITS.get(type_name, 8 * dtype.itemsize)
        if (sparsity := stored.Sparsity()) is not None:
            return self.sparse_data(raw, dtype, shape, sparsity)
        if not raw.size:
            return None if count else np.zeros(shape, dtype)
        if raw.size != (wanted := divide_up(count * bits, 8)):
            raise Damaged(f"{self.place} has {raw.size} bytes of data, but shape {list(shape)} needs {wanted}")
        values = unpacked(raw, bits, count) if bits < 8 else raw != 0 if dtype == np.bool_ else raw.view(dtype)
        return values.reshape(shape)

    def sparse_data(self, raw: Array, dtype: np.dtype[Any], shape: tuple[int, ...], sparsity: Any) -> Array:
        def numbers(level: Any, field: str) -> Array:
            kind = getattr(self.schema, self.name_in("SparseIndexVector", getattr(level, f"{field}Type")()), None)
            if kind is None or (table := getattr(level, field)()) is None:
                return _vector(None, field)
            vector = kind()
            vector.Init(table.Bytes, table.Pos)
            return _vector(vector, "Values")

        def level(axis: int, stored: Any) -> Level:
            segments = None if stored.Format() == self.schema.DimensionType.DENSE else numbers(stored, "ArraySegments")
            return Level(axis, stored.DenseSize(), segments, numbers(stored, "ArrayIndices"))

        levels = list(map(level, _vector(sparsity, "TraversalOrder").tolist(), _tables(sparsity, "DimMetadata")))
        try:
            return densified(raw.view(dtype), shape, levels, _vector(sparsity, "BlockMap").tolist())
        except (ValueError, LookupError):
            raise Damaged(f"the indices of sparse {self.place} do not fit its data and shape {list(shape)}") from None


@functools.cache
def _fields(kind: type) -> list[str]:
    """Of a class that the schema's compiler wrote, which also has methods that are not fields."""
    others = ("Init", "AsNumpy", "Length", "IsNone", "HasIdentifier")
    return [name for name in vars(kind) if not name.startswith(("_", "GetRootAs")) and not name.endswith(others)]


def _flexbuffer_map(raw: bytes) -> dict[str, Any]:
    """Empty for other bytes: a custom operator may keep its options in any form."""
    from flatbuffers import flexbuffers

    try:
        root = flexbuffers.GetRoot(raw)
        return dict(root.AsMap.Value) if root.IsMap and len(root.AsMap) < len(raw) else {}
    except (*_MALFORMED, RecursionError):
        return {}


def _tables(table: Any, field: str) -> list[Any]:
    return [getattr(table, field)(position) for position in range(getattr(table, f"{field}Length")())]


def _vector(table: Any, field: str) -> Array:
    """A vector of numbers; an absent one is empty."""
    if table is None or not getattr(table, f"{field}Length")():
        return np.zeros(0, np.int32)
    return np.asarray(getattr(table, f"{field}AsNumpy")())


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")
