"""Reads a model and its weights, and says what is wrong with a file that holds neither."""

from __future__ import annotations

import math
import mmap
import os
import re
import stat
from contextlib import ExitStack
from io import BufferedReader
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from ir.core.dtypes import to_dtype
from ir.importers.onnx.dtypes import ELEMENTS, check_shape, element_type
from ir.importers.onnx.wire import Bytes, Span, split_weights
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import Error, UnsupportedError
from ir.support.files import PathLike
from ir.support.lazy import Array
from ir.support.pages import weight_room
from ir.support.rounding import divide_up

_LFS_POINTER = b"version https://git-lfs"
_IMPOSTORS = {
    _LFS_POINTER: "is a Git LFS pointer, not the model; fetch the model with 'git lfs pull'",
    b"<": "is an HTML or XML page, not a model; download the raw file instead",
    b"PK\x03\x04": "is a zip archive, perhaps a PyTorch checkpoint; export or unpack the ONNX model",
    b"\x1f\x8b": "is compressed with gzip; unpack it first",
    b"{": "is JSON text, not an ONNX model",
}


class InvalidModel(DiagnosticError):
    """The model is at fault whatever its shapes are, and whichever of its branches run."""


class ModelFile:
    """A model's graph, and access to its weights. Use it in a `with`: the file stays open to read them from."""

    def __init__(self, source: PathLike | onnx.ModelProto, opened: set[Path] | None = None) -> None:
        self._opened = set() if opened is None else opened
        self._resources = ExitStack()
        self._file: BufferedReader | None = None
        self._spans: dict[str, Span] = {}
        self.path = None if isinstance(source, onnx.ModelProto) else Path(source)
        self.label = f"'{self.path}'" if self.path else "the model"
        try:
            self.proto = source if isinstance(source, onnx.ModelProto) else self._parse(Path(source))
            if not self.proto.graph.output:
                lack = "its graph has no outputs" if self.proto.HasField("graph") else "it has no graph"
                raise Error(f"{self.label} is not a complete ONNX model: {lack}")
        except BaseException:
            self._resources.close()
            raise

    def __enter__(self) -> ModelFile:
        return self

    def __exit__(self, *unused: object) -> None:
        self._resources.close()

    def _parse(self, path: Path) -> onnx.ModelProto:
        data: Bytes
        try:
            file = self._resources.enter_context(path.open("rb"))
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode) and status.st_size:
                data = self._resources.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
                self._file = file
            else:
                data = file.read() if stat.S_ISFIFO(status.st_mode) else b""
        except OSError as failure:
            raise Error(f"cannot read {self.label}: {failure.strerror}") from None
        if not len(data):
            raise Error(f"{self.label} is empty")
        start = data[:256].removeprefix(b"\xef\xbb\xbf").lstrip()
        for mark, complaint in _IMPOSTORS.items():
            if start.startswith(mark):
                raise Error(f"{self.label} {complaint}")
        if data[4:8] == b"TFL3":
            raise Error(f"{self.label} is a TFLite model; give it the extension .tflite")
        try:
            stripped, spans = split_weights(data)
            proto: onnx.ModelProto = onnx.ModelProto.FromString(stripped if self._file else bytes(data))
        except EOFError:
            raise Error(f"{self.label} is truncated or not an ONNX model: a field runs past its end") from None
        except DecodeError:
            raise Error(f"{self.label} is damaged or not an ONNX model: its fields are not ONNX's") from None
        if self._file:
            self._spans = {proto.graph.initializer[position].name: span for position, span in spans.items()}
        return proto

    def array(self, tensor: onnx.TensorProto | onnx.SparseTensorProto) -> Array:
        """A stored tensor's elements. Types that only weights may have, such as int4, come in `ml_dtypes` form."""
        if isinstance(tensor, onnx.SparseTensorProto):
            return self._densified(tensor)
        what, shape = f"tensor '{tensor.name}'", tuple(tensor.dims)
        check_shape(shape, what)
        is_plain = tensor.data_type in ELEMENTS
        if not is_plain and not _narrow_bits(tensor.data_type):
            element_type(tensor.data_type)
        dtype = to_dtype(ELEMENTS[tensor.data_type]) if is_plain else None
        size = divide_up(math.prod(shape) * (dtype.itemsize * 8 if dtype else _narrow_bits(tensor.data_type)), 8)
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
            raise InvalidModel(
                f"{what} does not hold the {math.prod(shape)} elements of its shape {list(shape)}"
            ) from None

    def _densified(self, tensor: onnx.SparseTensorProto) -> Array:
        shape = tuple(tensor.dims)
        check_shape(shape, f"tensor '{tensor.values.name}'")
        values, indices = self.array(tensor.values), self.array(tensor.indices)
        dense = np.zeros(shape, values.dtype)
        try:
            dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)] = values
        except (ValueError, IndexError, TypeError):
            raise InvalidModel(
                f"the indices of sparse tensor '{tensor.values.name}' do not fit shape {list(shape)}"
            ) from None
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
        return _read(self._file, start, end - start, self.label)

    def _external_bytes(self, tensor: onnx.TensorProto, what: str, size: int) -> Array:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        if self.path is None:
            raise InvalidModel(
                f"{what} is stored in the file '{location}'; pass the model's path, so that it can be found"
            )
        path = _weights_path(self.path, location, what)
        self._opened.add(path)
        try:
            offset, length = int(entries.get("offset") or 0), int(entries.get("length") or 0) or size
        except ValueError:
            raise InvalidModel(f"{what} has an offset or a length in '{path}' that is not a number") from None
        try:
            with path.open("rb") as file:
                total = os.fstat(file.fileno()).st_size
                if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                    raise InvalidModel(f"the weights file '{path}' is a Git LFS pointer; fetch it with 'git lfs pull'")
                if offset < 0 or length < 0 or offset + length > total:
                    raise InvalidModel(
                        f"the weights file '{path}' does not match the model: it has {total} bytes, "
                        f"and {what} needs bytes {offset} to {offset + length}"
                    )
                _check_size(f"the weights file '{path}' does not match the model: {what}", length, size)
                return _read(file, offset, length, f"'{path}'")
        except OSError as failure:
            raise InvalidModel(f"cannot read the weights file '{path}': {failure.strerror}") from None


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


def _read(file: BufferedReader, offset: int, length: int, label: str) -> Array:
    """A copy, not a mapping: the model must not change, or fault, when someone rewrites the file."""
    file.seek(offset)
    raw = weight_room(length)
    if file.readinto(raw.data) != length:
        raise InvalidModel(f"{label} changed while it was read")
    return raw


def widened(array: Array) -> Array:
    """The same values in a type that `nn` has, where `array` is of int4, float8 or the like."""
    if array.dtype.name.startswith(("int4", "int2", "uint4", "uint2")):
        return array.astype(np.int8)
    if array.dtype.name.startswith(("float8", "float4")):
        return array.astype(np.float32)
    raise UnsupportedError(f"element type {array.dtype} is not supported")
