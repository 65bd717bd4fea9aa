"""Finds the large weights in a serialised model, so that each is copied once, straight from the file.

Protobuf would copy them twice more, and can't parse a message over 2 GB.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from google.protobuf.message import DecodeError

from ir.support.held_files import HeldFile

_MODEL_GRAPH, _GRAPH_INITIALIZER, _TENSOR_RAW_DATA = 7, 5, 9
_NEXT_FIELD = {_MODEL_GRAPH: _GRAPH_INITIALIZER, _GRAPH_INITIALIZER: _TENSOR_RAW_DATA}
"""The way from a model down to its weights."""
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_LARGE_BYTES = 4096
_VARINT_BYTES = 10


class Span(NamedTuple):
    start: int
    end: int


def _read_varint(data: HeldFile, start: int, end: int) -> tuple[int, int]:
    value = 0
    for position, byte in enumerate(data[start : min(start + _VARINT_BYTES, end)]):
        value |= (byte & 0x7F) << 7 * position
        if byte < 0x80:
            return value, start + position + 1
    raise EOFError if end - start < _VARINT_BYTES else DecodeError


def _delimited(number: int, payload: bytes) -> bytes:
    header, length = bytearray([number << 3 | _LENGTH_DELIMITED]), len(payload)
    while length >= 0x80:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*header, length]) + payload


def _fields(data: HeldFile, span: Span, wanted: int) -> Iterator[tuple[Span, Span | None]]:
    """Each field of a message, with its payload if it is the length-delimited field `wanted`."""
    at, end = span
    while at < end:
        start, payload = at, None
        key, at = _read_varint(data, at, end)
        kind = key & 7
        if key < 8 or kind not in (_VARINT, _LENGTH_DELIMITED, *_FIXED_BYTES):
            raise DecodeError
        if kind in _FIXED_BYTES:
            at += _FIXED_BYTES[kind]
        else:
            length, at = _read_varint(data, at, end)
            if kind == _LENGTH_DELIMITED:
                payload = Span(at, at + length) if key >> 3 == wanted else None
                at += length
        if at > end:
            raise EOFError
        yield Span(start, at), payload


def split_weights(data: HeldFile) -> tuple[bytes, dict[int, Span]]:
    """The model without its large initializers' bytes, and where those lie, by the initializer's position.

    Raises `EOFError` if the data stops short, and `DecodeError` if it is not protobuf.
    """
    spans: dict[int, Span] = {}
    position = 0

    def stripped(message: Span, wanted: int) -> bytes:
        nonlocal position
        kept = []
        for field, payload in _fields(data, message, wanted):
            if payload and wanted in _NEXT_FIELD:
                kept.append(_delimited(wanted, stripped(payload, _NEXT_FIELD[wanted])))
                position += wanted == _GRAPH_INITIALIZER
            elif payload and payload.end - payload.start >= _LARGE_BYTES:
                spans[position] = payload
            else:
                kept.append(data[field.start : field.end])
        return b"".join(kept)

    return stripped(Span(0, len(data)), _MODEL_GRAPH), spans
