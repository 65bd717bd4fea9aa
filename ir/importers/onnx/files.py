"""Reads a model and its weights, and says what is wrong with a file that holds neither."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message

from ir.core.dtypes import to_dtype
from ir.importers.dimensions import check_shape
from ir.importers.impostors import LFS_POINTER, impostor_complaint
from ir.importers.onnx.dtypes import ELEMENTS, element_type
from ir.importers.onnx.wire import Span, split_weights
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import Error, UnsupportedError
from ir.support.files import PathLike
from ir.support.held_files import Snapshot
from ir.support.lazy import Array
from ir.support.pages import weight_room
from ir.support.rounding import divide_up


class InvalidModel(DiagnosticError):
    """The model is at fault whatever its shapes are, and whichever of its branches run."""


OnnxSource = PathLike | Snapshot | onnx.ModelProto


class ModelFile:
    """A model's graph, and access to its weights."""

    def __init__(self, source: OnnxSource) -> None:
        self._file = None if isinstance(source, onnx.ModelProto) else Snapshot.of(source)
        self._spans: dict[str, Span] = {}
        self._read = _read
        self.label = "the model" if self._file is None else self._file.label
        self.proto = source if isinstance(source, onnx.ModelProto) else self._parse()
        if not self.proto.graph.output:
            lack = "its graph has no outputs" if self.proto.HasField("graph") else "it has no graph"
            raise Error(f"{self.label} is not a complete ONNX model: {lack}")

    @contextmanager
    def reading_once(self) -> Iterator[None]:
        """For a graph that is converted several times. Afterwards only its constants keep the weights alive."""
        self._read = cache(_read)
        try:
            yield
        finally:
            self._read = _read

    def _parse(self) -> onnx.ModelProto:
        if not (data := self._file):
            raise Error(f"{self.label} is empty")
        if complaint := impostor_complaint(data[:256]):
            raise Error(f"{self.label} {complaint}")
        if data[4:8] == b"TFL3":
            raise Error(f"{self.label} is a TFLite model; give it the extension .tflite")
        try:
            stripped, spans = split_weights(data)
            proto: onnx.ModelProto = onnx.ModelProto.FromString(stripped)
        except EOFError:
            raise Error(f"{self.label} is truncated or not an ONNX model: a field runs past its end") from None
        except DecodeError:
            raise Error(f"{self.label} is damaged or not an ONNX model: its fields are not ONNX's") from None
        self._spans = {proto.graph.initializer[position].name: span for position, span in spans.items()}
        return proto

    def array(self, tensor: onnx.TensorProto | onnx.SparseTensorProto) -> Array:
        """A stored tensor's elements. Types that only weights may have, such as int4, come in `ml_dtypes` form."""
        if isinstance(tensor, onnx.SparseTensorProto):
            return self._densified(tensor)
        what, shape = f"tensor '{tensor.name}'", tuple(tensor.dims)
        check_shape(shape, what)
        count, is_plain = math.prod(shape), tensor.data_type in ELEMENTS
        if not is_plain and not _narrow_bits(tensor.data_type):
            element_type(tensor.data_type)
        dtype = to_dtype(ELEMENTS[tensor.data_type]) if is_plain else None
        size = divide_up(count * (dtype.itemsize * 8 if dtype else _narrow_bits(tensor.data_type)), 8)
        raw = self._raw_bytes(tensor, what, size)
        if raw is not None and dtype is not None:
            return (raw != 0 if dtype.kind == "b" else raw.view(dtype)).reshape(shape)
        if raw is not None:
            tensor = onnx.TensorProto(dims=shape, data_type=tensor.data_type, raw_data=raw.tobytes())
        try:
            if tensor.data_type in (onnx.TensorProto.FLOAT, onnx.TensorProto.INT64):
                return np.array(tensor.float_data or tensor.int64_data, dtype).reshape(shape)
            return onnx.numpy_helper.to_array(tensor)
        except (ValueError, TypeError, OverflowError):
            raise InvalidModel(f"{what} does not hold the {count} elements of its shape {list(shape)}") from None

    def _densified(self, tensor: onnx.SparseTensorProto) -> Array:
        what, shape = f"tensor '{tensor.values.name}'", tuple(tensor.dims)
        check_shape(shape, what)
        values, indices = self.array(tensor.values), self.array(tensor.indices)
        dense = np.zeros(shape, values.dtype)
        try:
            dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)] = values
        except (ValueError, IndexError, TypeError):
            raise InvalidModel(f"the indices of sparse {what} do not fit shape {list(shape)}") from None
        return dense

    def _raw_bytes(self, tensor: onnx.TensorProto, what: str, size: int) -> Array | None:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            return self._external_bytes(tensor, what, size)
        if tensor.HasField("raw_data"):
            raw = np.frombuffer(tensor.raw_data, np.uint8)
            _check_size(what, raw.size, size)
            return raw
        is_stripped = tensor.name in self._spans and not _has_typed_data(tensor)
        if self._file is None or not is_stripped or 0 in tensor.dims:
            return None
        start, end = self._spans[tensor.name]
        _check_size(what, end - start, size)
        return self._read(self._file, start, end - start)

    def weights_file(self, tensor: onnx.TensorProto) -> Snapshot:
        """The file of a tensor that is stored outside the model. The model's own snapshot holds on to it."""
        what = f"tensor '{tensor.name}'"
        location = {entry.key: entry.value for entry in tensor.external_data}.get("location", "")
        if self._file is None or (self._file.is_in_memory and location not in self._file.side_files):
            raise InvalidModel(
                f"{what} is stored in the file '{location}'; pass the model's path, so that it can be found"
            )
        if location not in self._file.side_files:
            path = _weights_path(self._file.path, location, what)
            try:
                self._file.side_files[location] = Snapshot(path)
            except Error as failure:
                raise InvalidModel(f"{failure}; {what} is stored there") from None
        return self._file.side_files[location]

    def _external_bytes(self, tensor: onnx.TensorProto, what: str, size: int) -> Array:
        file, entries = self.weights_file(tensor), {entry.key: entry.value for entry in tensor.external_data}
        try:
            offset, length = int(entries.get("offset") or 0), int(entries.get("length") or 0) or size
        except ValueError:
            raise InvalidModel(f"{what} has an offset or a length in '{file.path}' that is not a number") from None
        if file[: len(LFS_POINTER)] == LFS_POINTER:
            raise InvalidModel(f"the weights file '{file.path}' is a Git LFS pointer; fetch it with 'git lfs pull'")
        if offset < 0 or length < 0 or offset + length > len(file):
            raise InvalidModel(
                f"the weights file '{file.path}' does not match the model: it has {len(file)} bytes, "
                f"and {what} needs bytes {offset} to {offset + length}"
            )
        _check_size(f"the weights file '{file.path}' does not match the model: {what}", length, size)
        return self._read(file, offset, length)


def hold_weights_files(model: Snapshot) -> None:
    """Open every file that the model's weights are in, so that it can be imported later whatever becomes of them."""
    file = ModelFile(model)
    for tensor in tensors_in(file.proto):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            file.weights_file(tensor)


def tensors_in(message: Message) -> Iterator[onnx.TensorProto]:
    """Initializers and attributes, in subgraphs and functions too."""
    if isinstance(message, onnx.TensorProto):
        yield message
    elif not isinstance(message, onnx.ValueInfoProto):
        for field, value in message.ListFields():
            if field.message_type:
                for part in [value] if isinstance(value, Message) else value:
                    yield from tensors_in(part)


def _weights_path(model: Path, location: str, what: str) -> Path:
    if not isinstance(location, str) or not location or "\0" in location:
        raise InvalidModel(f"{what} is stored outside the model, but names no file")
    path = model.parent / location
    # Download caches link the model and its weights into one store, so the model's real folder counts too.
    folders = (os.path.realpath(model.parent), Path(os.path.realpath(model)).parent)
    is_inside = any(Path(os.path.realpath(path)).is_relative_to(folder) for folder in folders)
    if os.path.isabs(location) or ".." in Path(os.path.normpath(location)).parts or not is_inside:
        raise InvalidModel(f"{what} is stored in '{location}', which is outside the model's folder")
    if not os.path.isfile(path):
        raise InvalidModel(f"the weights file '{path}' is missing; {what} is stored there")
    return path


def _narrow_bits(code: int) -> int:
    """The width of a type that only weights may have, or 0."""
    name = onnx.TensorProto.DataType.Name(code) if code in onnx.TensorProto.DataType.values() else ""
    found = re.match(r"FLOAT([48])|U?INT([24])", name)
    return int(found[1] or found[2]) if found else 0


def _has_typed_data(tensor: onnx.TensorProto) -> bool:
    return any((tensor.float_data, tensor.int32_data, tensor.int64_data, tensor.double_data, tensor.uint64_data))


def _check_size(what: str, found: int, wanted: int) -> None:
    if found != wanted:
        raise InvalidModel(f"{what} holds {found} bytes, but its shape and type need {wanted}")


def _read(file: Snapshot, offset: int, length: int) -> Array:
    raw = weight_room(length)
    file.read_into(raw.data, offset)
    return raw


def widened(array: Array) -> Array:
    """The same values in a type that `nn` has, where `array` is of int4, float8 or the like."""
    if array.dtype.name.startswith(("int4", "int2", "uint4", "uint2")):
        return array.astype(np.int8)
    if array.dtype.name.startswith(("float8", "float4")):
        return array.astype(np.float32)
    raise UnsupportedError(f"element type {array.dtype} is not supported")
