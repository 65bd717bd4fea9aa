"""The `.npy` and `.npz` files of `ir-run`, and its random inputs."""

from __future__ import annotations

import io
import json
import math
import os
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from ir.runtime.dlpack import numpy_dtype
from ir.support.errors import Error
from ir.support.files import write_atomically
from ir.support.interface import Tensor
from ir.support.lazy import Array

from ..cli import UsageError

_NPY, _ZIP = b"\x93NUMPY", b"PK"
_UNIX = 3
_IMPOSTORS = {
    _ZIP: "is an .npz archive; pass it with --inputs",
    b"\x80": "is a pickle, which could run any code; save the array with np.save",
    b"version https://git-lfs": "is a Git LFS pointer; fetch the file with 'git lfs pull'",
}


@contextmanager
def _opened(path: str) -> Iterator[IO[bytes]]:
    """Seekable, even for a pipe."""
    try:
        with open(path, "rb") as file:
            yield file if file.seekable() else io.BytesIO(file.read())
    except OSError as failure:
        raise Error(f"cannot read '{path}': {failure.strerror or failure}") from None


def _read_array(file: IO[bytes], size: int, label: str) -> Array:
    """The header is checked against the file's size before any memory is taken."""
    start = file.read(32)
    if not start.startswith(_NPY):
        complaints = (text for mark, text in _IMPOSTORS.items() if start.startswith(mark))
        raise Error(f"{label} {next(complaints, 'is not an .npy file' if start else 'is empty')}")
    try:
        file.seek(0)
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        with warnings.catch_warnings(action="ignore"):
            shape, _, dtype = read_header(file)
            if dtype.hasobject:
                raise Error(f"{label} holds pickled Python objects, which could run any code; save plain numbers")
            needed, left = math.prod(shape) * dtype.itemsize, size - file.tell()
            if needed > left:
                raise Error(f"{label} is truncated: shape {shape} needs {needed} bytes, and it has {left}")
            file.seek(0)
            array: Array = npy.read_array(file, allow_pickle=False)
    except (ValueError, TypeError, SyntaxError, OverflowError, RecursionError, tokenize.TokenError):
        raise Error(f"{label} is a damaged .npy file: its header does not describe an array") from None
    # NumPy saves bfloat16, which it has no name for, as two raw bytes.
    return array.view(numpy_dtype("bfloat16")) if array.dtype == np.dtype("V2") else array


def read_npy(path: str) -> Array:
    with _opened(path) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        return _read_array(file, size, f"'{path}'")


def read_npz(path: str, for_one_array: str = "pass it with --input NAME=FILE") -> dict[str, Array]:
    with _opened(path) as file:
        start = file.read(len(_NPY))
        if not start.startswith(_ZIP):
            kind = f"is one array; {for_one_array}" if start == _NPY else "is not an .npz file"
            raise Error(f"'{path}' {kind if start else 'is empty'}")
        arrays = {}
        try:
            with zipfile.ZipFile(file) as archive:
                for member in archive.infolist():
                    name = member.filename.removesuffix(".npy")
                    with archive.open(member) as content:
                        arrays[name] = _read_array(content, member.file_size, f"'{name}' in '{path}'")
        except RuntimeError:
            raise Error(f"'{path}' is encrypted, or compressed in a way that np.savez does not use") from None
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError):
            raise Error(f"'{path}' is a truncated or damaged .npz file") from None
        return arrays


def _named_input(flag: str) -> tuple[str, Any]:
    """Names and paths may both hold an equals sign, so it is the one before a file that exists."""
    splits = [(flag[:at], flag[at + 1 :]) for at, character in enumerate(flag) if character == "=" and at]
    if not splits:
        raise UsageError(f"--input takes NAME=FILE.npy, not '{flag}'")
    for name, path in splits:
        if os.path.exists(path):
            return name, read_npy(path)
    name, text = splits[-1]
    try:
        literal = json.loads(text)
    except (ValueError, RecursionError):
        literal = None
    return name, literal if isinstance(literal, bool | int | float | list) else read_npy(splits[0][1])


def read_inputs(archives: Sequence[str], flags: Sequence[str]) -> dict[str, Any]:
    """A `--input` replaces an archive's array of the same name."""
    inputs: dict[str, Any] = {}
    for path in archives:
        inputs |= read_npz(path)
    named = [_named_input(flag) for flag in flags]
    names = [name for name, _ in named]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"--input gives '{twice[0]}' twice")
    return inputs | dict(named)


def random_input(port: Tensor, shape: Sequence[int], generator: np.random.Generator) -> Array:
    """Wide integers are usually indices or masks, so they are 0 or 1."""
    if -1 in shape:
        raise Error(f"input '{port.name}' has shape {port.shape_text}; fix it with --shape {port.name}=...")
    dtype = numpy_dtype(port.dtype)
    if "float" in port.dtype:
        return np.asarray(generator.standard_normal(shape)).astype(dtype)
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if port.dtype in ("int8", "uint8") else (0, 1)
    return np.asarray(generator.integers(low, high + 1, shape)).astype(dtype)


def write_arrays(path: str, outputs: Mapping[str, Array]) -> None:
    """Not by `np.savez`, which takes some names for its own options."""
    is_single = Path(path).suffix.lower() == ".npy"
    if is_single and len(outputs) != 1:
        raise Error(f"'{path}' can hold one array, but the model has {len(outputs)} outputs; use an .npz file")
    content = io.BytesIO()
    if is_single:
        npy.write_array(content, next(iter(outputs.values())))
    else:
        with zipfile.ZipFile(content, "w") as archive:
            for name, array in outputs.items():
                entry = zipfile.ZipInfo(f"{name}.npy")
                entry.create_system = _UNIX  # The same bytes on every system.
                with archive.open(entry, "w", force_zip64=True) as member:
                    npy.write_array(member, array)
    write_atomically(path, content.getvalue())
