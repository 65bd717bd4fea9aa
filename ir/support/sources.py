"""Text files as people save them, and diagnostics shown with their source line."""

from __future__ import annotations

import json
import re
import unicodedata
from pathlib import Path

from ir.support.diagnostics import Diagnostic, DiagnosticError
from ir.support.errors import Error
from ir.support.location import FileLocation, short_name

_BINARY_FORMATS = (
    (b"ML\xefR", "MLIR bytecode; convert it to text with 'mlir-opt --mlir-print-op-generic'"),
    (b"\x1f\x8b", "compressed with gzip; unpack it first"),
    (b"PK\x03\x04", "a zip archive; unpack it first"),
)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f]")
_SHOWN_COLUMNS = 200
_QUOTED_FILE_BYTES = 64 << 20

_unreadable_again: dict[str, str] = {}


def normalise(text: str) -> str:
    """Without a byte-order mark, and with every line ended by a line feed alone."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _encoding(data: bytes) -> str:
    return json.detect_encoding(data).removesuffix("-sig")  # `normalise` drops the mark.


def decode(data: bytes, filename: str) -> str:
    """The text of a file in UTF-8, UTF-16 or UTF-32."""
    for magic, description in _BINARY_FORMATS:
        if data.startswith(magic):
            raise Error(f"'{filename}' is {description}")
    encoding = _encoding(data)
    start = data[:4096].decode(encoding, "replace")
    binary = Error(f"'{filename}' is a binary file, not text; a model must be a file named *.onnx or *.tflite")
    if _CONTROL.match(start):
        raise binary
    try:
        return normalise(data.decode(encoding))
    except UnicodeDecodeError as failure:
        if _CONTROL.search(start):
            raise binary from None
        before = normalise(data[: failure.start].decode(encoding, "replace"))
        place = FileLocation(filename, before.count("\n") + 1, len(before) - before.rfind("\n"))
        guess = "; the file may be in Latin-1 or Windows-1252" if encoding == "utf-8" else ""
        message = f"byte 0x{data[failure.start]:02X} is not valid {encoding.upper()}{guess}: save it as UTF-8"
        raise DiagnosticError(message, place) from None


def remember(filename: str, text: str) -> None:
    """Keep a text for `render` to quote, where it can't be read a second time, as stdin can't."""
    _unreadable_again[filename] = text


def _source_line(place: FileLocation) -> str | None:
    text = _unreadable_again.get(place.file)
    if text is None:
        try:
            path = Path(place.file)
            if not path.is_file() or path.stat().st_size > _QUOTED_FILE_BYTES:
                return None
            data = path.read_bytes()
        except (OSError, ValueError):
            return None
        text = normalise(data.decode(_encoding(data), "replace"))
    lines = text.split("\n", min(place.line, len(text)))
    return lines[place.line - 1] if 1 <= place.line <= len(lines) else None


def _blank(character: str) -> str:
    """Takes as much room on a terminal as `character`."""
    if character == "\t":
        return character
    if unicodedata.combining(character):
        return ""
    return "  " if unicodedata.east_asian_width(character) in "WF" else " "


def _quote(place: FileLocation) -> list[str]:
    line = _source_line(place)
    if line is None:
        return []
    column = max(place.column - 1, 0)
    if len(line) > _SHOWN_COLUMNS:
        start = max(0, column - _SHOWN_COLUMNS // 2)
        end = start + _SHOWN_COLUMNS
        prefix = "..." if start else ""
        line = prefix + line[start:end] + ("..." if end < len(line) else "")
        column += len(prefix) - start
    line = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", line)
    return [line, "".join(map(_blank, line[:column])) + "^"]


def render(diagnostic: Diagnostic, tool: str | None = None) -> str:
    """`file:line:col: severity: message` and, but for a remark, the source line and a caret. Notes follow.

    Where a location has no file, the prefix is `mlir-opt`'s `<unknown>:0:`. Given a `tool`, it is the place where the
    op is written, or else the tool's name.
    """
    lines = []
    quoted = None
    notes = list(diagnostic.notes)
    if not tool and not diagnostic.location.position and (written_at := diagnostic.location.text_position):
        notes.insert(0, Diagnostic("note", "the op is written here", written_at))
    for part in (diagnostic, *notes):
        place, names = part.location.position or (part.location.text_position if tool else None), part.location.names
        prefix = f"{place.file}:{place.line}:{place.column}:" if place else f"{tool or '<unknown>:0'}:"
        node = f"node '{short_name(names[0])}': " if names and part is diagnostic else ""
        lines.append(f"{prefix} {part.severity}: {node}{part.message}")
        if place and place != quoted and diagnostic.severity != "remark":
            lines += _quote(place)
        quoted = place
    return "\n".join(lines)
