"""Tells a model's format, and opens it as the source for that."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from ir.driver.files import LibraryFile, OnnxFile, TextFile, TfliteFile, is_file
from ir.driver.pytorch import open_archive
from ir.driver.source import Source
from ir.support.errors import Error
from ir.support.files import PathLike, read_bytes
from ir.support.held_files import Snapshot

if TYPE_CHECKING:
    import onnx

ONNX, TFLITE, PYTORCH, TEXT, LIBRARY = "onnx", "tflite", "pt2", "mlir", "so"


def format_of(path: PathLike) -> str:
    """By the extension, or else by the first bytes."""
    suffix = Path(path).suffix.lower()[1:]
    if suffix in (ONNX, TFLITE, PYTORCH, TEXT, LIBRARY):
        return suffix
    if not is_file(path):
        return TEXT
    try:
        with open(path, "rb") as file:
            start = file.read(8)
    except OSError as failure:
        raise Error(f"cannot read '{path}': {failure.strerror}") from None
    return _format_by_start(start)


def _format_by_start(start: bytes) -> str:
    if start[4:8] == b"TFL3":
        return TFLITE
    if start.startswith(b"PK\x03\x04"):
        return PYTORCH
    # An ONNX model starts with its `ir_version` field.
    return LIBRARY if start.startswith(b"\x7fELF") else ONNX if start.startswith(b"\x08") else TEXT


def open_file(path: PathLike) -> Source:
    if "\0" in os.fspath(path):
        raise Error(f"cannot read {os.fspath(path)!r}: a path has no null character")
    if (format := format_of(path)) == TEXT:
        return TextFile(os.fspath(path))
    if format == LIBRARY:
        return LibraryFile(read_bytes(path), f"'{os.fspath(path)}'")
    if format == PYTORCH:
        return open_archive(read_bytes(path), f"'{os.fspath(path)}'")
    return (OnnxFile if format == ONNX else TfliteFile)(Snapshot(path))


def open_bytes(content: bytes) -> Source:
    """What a model's file would hold. Whatever is of no other format is left for ONNX's reader to judge."""
    if (format := _format_by_start(content)) == LIBRARY:
        return LibraryFile(content, "the library")
    if format == PYTORCH:
        return open_archive(content, "the model")
    return (TfliteFile if format == TFLITE else OnnxFile)(Snapshot("the model", content))


def open_proto(model: onnx.ModelProto) -> Source:
    """As bytes, so that it has a key in the cache, and a later change to `model` changes nothing."""
    from google.protobuf.message import EncodeError

    try:
        return OnnxFile(Snapshot("the model", model.SerializeToString()))
    except (EncodeError, ValueError):
        advice = "save it with onnx.save(..., save_as_external_data=True), and pass its path"
        raise Error(f"the model is over protobuf's limit of 2 GiB; {advice}") from None
