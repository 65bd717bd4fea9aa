"""Large constants, stored by the name of their content in safetensors files.

The text names no file. A constant is looked for in the files beside the text, and then in the cache.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ir.core.dtypes import to_dtype
from ir.core.elements import WeightAttr, weight_name
from ir.core.types import ShapedType
from ir.support import cache
from ir.support.errors import Error
from ir.support.files import replacing
from ir.support.formats import FORMAT_VERSION, check_version
from ir.support.held_files import HeldFile
from ir.support.lazy import Array

SUFFIX = ".safetensors"

_ALIGNMENT = 64
_LENGTH_BYTES = 8
_MAX_HEADER_BYTES = 100_000_000
_METADATA = {"format": "graft", "version": str(FORMAT_VERSION)}
_SHARED_PREFIX = "weights-"


class WeightsFile:
    """A constant is copied out when it is first used. Its name is its hash, so a later change to the file shows."""

    def __init__(self, path: Path) -> None:
        import json

        self.path, self._data = path, HeldFile(path)
        try:
            length = int.from_bytes(self._data[:_LENGTH_BYTES], "little")
            start = _LENGTH_BYTES + length
            if length > _MAX_HEADER_BYTES or start > len(self._data):
                raise ValueError
            header = json.loads(self._data[_LENGTH_BYTES:start])
            notes = header.pop("__metadata__", None) or {}
            if notes.get("format") == _METADATA["format"]:
                check_version(f"weights file '{path}'", int(notes.get("version", 1)))
            self.spans: dict[str, tuple[int, int]] = {}
            for name, entry in header.items():
                first, last = (start + int(offset) for offset in entry["data_offsets"])
                if not start <= first <= last <= len(self._data):
                    raise Error(f"weights file '{path}' is cut short")
                self.spans[name] = first, last
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
            raise Error(f"weights file '{path}' is not a valid safetensors file") from None
        self._copies: dict[str, Array] = {}

    def read(self, name: str, type: ShapedType) -> Array:
        if (raw := self._copies.get(name)) is None:
            raw = self._copies[name] = self._copy(name)
        return raw.view(to_dtype(type.element)).reshape(type.shape)

    def _copy(self, name: str) -> Array:
        from ir.support.pages import weight_room

        first, last = self.spans[name]
        raw = weight_room(last - first)
        self._data.read_into(raw.data, first)
        if weight_name(raw.data) != name:
            if self.path == _cached(name):
                with contextlib.suppress(OSError):
                    self.path.unlink()
            raise Error(f"weights file '{self.path}' is damaged: the data of '{name}' has changed")
        raw.flags.writeable = False
        return raw


def _cached(name: str) -> Path:
    return cache.directory() / "weights" / f"{name}{SUFFIX}"


def _files_in(folder: Path, prefix: str = "") -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if path.name.startswith(prefix) and path.suffix == SUFFIX)
    except OSError:
        return []


class WeightFinder:
    """Finds the constants of one text. It opens only as many files as it must."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders
        self._unopened: list[Path] | None = None
        self._files: dict[str, WeightsFile] = {}
        self._faults: list[str] = []

    def _candidates(self, name: str) -> Iterator[Path]:
        if self._unopened is None:
            self._unopened = [path.absolute() for folder in self._folders for path in _files_in(folder)][::-1]
        while self._unopened:
            yield self._unopened.pop()
        if name.isidentifier() and os.path.exists(_cached(name)):
            yield _cached(name)

    def _file_with(self, name: str) -> WeightsFile:
        candidates = self._candidates(name)
        while name not in self._files:
            path = next(candidates, None)
            if path is None:
                beside = f"in a {SUFFIX} file in '{self._folders[0]}' or " if self._folders else ""
                cause = self._faults[0] if self._faults else "keep the text and its weights file in one folder"
                raise Error(f"cannot find the weights '{name}' {beside}in the cache: {cause}")
            try:
                if path.is_file():
                    file = WeightsFile(path)
                    self._files = dict.fromkeys(file.spans, file) | self._files
            except Error as fault:
                self._faults.append(str(fault))
        return self._files[name]

    def find(self, name: str, type: ShapedType) -> WeightAttr:
        file = self._file_with(name)
        first, last = file.spans[name]
        if last - first != type.byte_size:
            raise Error(f"'{name}' has {last - first} bytes in '{file.path}', but type '{type}' needs {type.byte_size}")
        return WeightAttr(type, lambda: file.read(name, type), name, file.path)


def write(path: Path, weights: Mapping[str, WeightAttr]) -> None:
    """The format allows no gaps, so tensors named `padding_N` keep each constant aligned."""
    import json

    header: dict[str, Any] = {"__metadata__": _METADATA}
    chunks: list[bytes | memoryview] = []
    offset = 0

    def add(name: str, data: bytes | memoryview) -> None:
        nonlocal offset
        header[name] = {"dtype": "U8", "shape": [len(data)], "data_offsets": [offset, offset + len(data)]}
        chunks.append(data)
        offset += len(data)

    for name, weight in weights.items():
        if offset % _ALIGNMENT:
            add(f"padding_{offset}", bytes(-offset % _ALIGNMENT))
        add(name, weight.raw.data)
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-(_LENGTH_BYTES + len(text)) % _ALIGNMENT)
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.writelines([len(text).to_bytes(_LENGTH_BYTES, "little"), text, *chunks])


def _spans(path: Path) -> Mapping[str, object]:
    """The constants in a file; none if it is damaged."""
    try:
        return WeightsFile(path).spans
    except Error:
        return {}


def store_beside(text_path: Path, weights: Mapping[str, WeightAttr]) -> None:
    path = text_path.with_suffix(SUFFIX)
    if path == text_path or (path.exists() and not _was_written_here(path)):
        # `model.safetensors` is a common name for a model's original weights.
        path = text_path.with_suffix(f".graft{SUFFIX}")
    write(path, weights)


def _was_written_here(path: Path) -> bool:
    """Also true of such a file that is damaged further on."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(64)[_LENGTH_BYTES:].startswith(b'{"__metadata__":{"format":"graft"')
    return False


def store_shared(folder: Path, weights: Mapping[str, WeightAttr]) -> None:
    """Add a file for those that the folder lacks. It is named by its content, so no later one replaces it."""
    present = {name for path in _files_in(folder, _SHARED_PREFIX) for name in _spans(path)}
    if missing := {name: weight for name, weight in weights.items() if name not in present}:
        digest = weight_name(memoryview("".join(missing).encode()))[-12:]
        write(folder / f"{_SHARED_PREFIX}{digest}{SUFFIX}", missing)


def store_in_cache(weights: Mapping[str, WeightAttr]) -> None:
    """A constant that is in a file already gets a hard link to that file, where it can."""
    held: dict[int, Mapping[str, object]] = {}

    def holds(path: Path, name: str) -> bool:
        try:
            identity = path.stat().st_ino
        except OSError:
            return False
        if identity not in held:
            held[identity] = _spans(path)
        return name in held[identity]

    for name, weight in weights.items():
        path = _cached(name)
        if holds(path, name):
            continue
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as failure:
            raise Error(
                f"cannot keep large constants in '{path.parent}': {failure.strerror}; set IR_CACHE_DIR"
            ) from None
        if weight.origin and holds(weight.origin, name):
            with contextlib.suppress(OSError):
                os.link(weight.origin, path)
                continue
        write(path, {name: weight})
