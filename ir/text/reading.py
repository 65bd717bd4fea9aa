"""From text to a verified module."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, cast

from ir.core import metadata
from ir.core.attributes import Attribute
from ir.core.module import ModuleOp
from ir.core.operation import Op
from ir.core.types import Type
from ir.core.verifier import verify
from ir.support import sources
from ir.support.collector import collection_paused
from ir.support.errors import Error
from ir.support.files import PathLike
from ir.support.plugins import blaming_plugins
from ir.text import parser
from ir.text.limits import MAX_FILE_BYTES
from ir.text.read_operations import OperationReader
from ir.text.read_text import TextInput

STDIN = "-"

_CHUNK_BYTES = 1 << 24


def _too_large(filename: str) -> Error:
    return Error(f"'{filename}' is too large: the limit is {MAX_FILE_BYTES >> 30} GiB of text")


def parse_top_level(
    text: str,
    *,
    filename: str = "<string>",
    first_line: int = 1,
    folders: Sequence[Path] = (Path(),),
    allow_unregistered: bool = False,
    implicit_module: bool = True,
) -> tuple[ModuleOp, Op]:
    """The module and the file's top-level op. They differ if no module is written or to be implied."""
    if not isinstance(text, str):
        raise Error(f"expected the text of a module, but got a {type(text).__name__}")
    if len(text) > MAX_FILE_BYTES:
        raise _too_large(filename)
    if not text.isascii() and re.search("[\ud800-\udc7f\udd00-\udfff]", text):
        raise Error(f"'{filename}' is not valid Unicode: it has half of a surrogate pair")
    with collection_paused(), blaming_plugins():
        reader = OperationReader(TextInput(sources.normalise(text), filename, first_line, allow_unregistered, folders))
        parser.run(reader, "file")
        module, top = reader.finish(implicit_module)
        metadata.check_version(module)
        verify(module)
    return module, top


def parse(text: str, *, filename: str = "<string>", allow_unregistered: bool = False) -> ModuleOp:
    """Large constants are looked for in the safetensors files of the current folder, and then in the cache."""
    return parse_top_level(text, filename=filename, allow_unregistered=allow_unregistered)[0]


def _parse_part(start: str, text: str, allow_unregistered: bool) -> Any:
    return parser.run(OperationReader(TextInput(text, allow_unregistered=allow_unregistered)), start)


def parse_type(text: str, *, allow_unregistered: bool = False) -> Type:
    return cast(Type, _parse_part("type", text, allow_unregistered))


def parse_attribute(text: str, *, allow_unregistered: bool = False) -> Attribute:
    return cast(Attribute, _parse_part("attribute", text, allow_unregistered))


def read_stream(stream: BinaryIO, filename: str) -> str:
    data = bytearray()
    while chunk := stream.read(_CHUNK_BYTES):
        data += chunk
        if len(data) > MAX_FILE_BYTES:
            raise _too_large(filename)
    return sources.decode(bytes(data), filename)


def name_of(path: PathLike) -> str:
    """As diagnostics give it."""
    return "<stdin>" if path == STDIN else str(path)


def read_source(path: PathLike) -> str:
    if path == STDIN:
        if sys.stdin.isatty():
            end = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"
            print(f"(reading from the terminal; press {end} to end, or Ctrl-C to give up)", file=sys.stderr)
        text = read_stream(sys.stdin.buffer, name_of(path))
        sources.remember(name_of(path), text)
        return text
    try:
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise _too_large(str(path))
        with open(path, "rb") as stream:
            return read_stream(stream, str(path))
    except OSError as failure:
        raise Error(f"cannot read '{path}': {failure.strerror}") from None


def weights_folders(path: PathLike) -> list[Path]:
    """Beside the file, and beside its target if it is a link. For a pipe, the current folder."""
    file = Path("/dev/stdin" if path == STDIN else path)
    # macOS doesn't say which file a descriptor stands for.
    if not file.is_file() or file.resolve().is_relative_to("/dev/fd"):
        return [Path.cwd()]
    return list(dict.fromkeys([file.resolve().parent, file.parent.resolve()]))


def read(path: PathLike, *, allow_unregistered: bool = False) -> ModuleOp:
    """Parse a file. Its weights are read, and checked, when they are first used."""
    text, folders = read_source(path), weights_folders(path)
    return parse_top_level(text, filename=name_of(path), folders=folders, allow_unregistered=allow_unregistered)[0]
