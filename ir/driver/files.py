"""Model files: their formats, their content's digest, and reading them into modules."""

from __future__ import annotations

import io
import os
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from ir.support import cache
from ir.support.errors import Error, UnsupportedError
from ir.support.files import PathLike
from ir.support.plugins import loaded_plugins
from ir.support.progress import doing

if TYPE_CHECKING:
    from ir.core.module import ModuleOp

Shapes = Mapping[str, Sequence[int]]

ONNX, TFLITE, TEXT, LIBRARY = "onnx", "tflite", "mlir", "so"


class Origin(NamedTuple):
    """Stands for a module in the cache's keys, without the module."""

    key: str
    folder: Path
    """The model's."""
    side_files: dict[str, str | None]
    """The digest of each weights file that was read, by its path from `folder`."""


def _is_file(path: PathLike) -> bool:
    """Not a pipe, nor "-", which stands for the standard input."""
    return os.fspath(path) != "-" and os.path.isfile(path)


def format_of(path: PathLike) -> str:
    """By the extension, or else by the first bytes."""
    suffix = Path(path).suffix.lower()[1:]
    if suffix in (ONNX, TFLITE, TEXT, LIBRARY):
        return suffix
    if not _is_file(path):
        return TEXT
    try:
        with open(path, "rb") as file:
            start = file.read(8)
    except OSError as failure:
        raise Error(f"cannot read '{path}': {failure.strerror}") from None
    if start[4:] == b"TFL3":
        return TFLITE
    # An ONNX model starts with its `ir_version` field.
    return LIBRARY if start.startswith(b"\x7fELF") else ONNX if start.startswith(b"\x08") else TEXT


def checked_shapes(shapes: Shapes | None) -> dict[str, tuple[int, ...]]:
    if shapes is None:
        return {}
    if not isinstance(shapes, Mapping):
        raise Error(f"shapes must be a dictionary of shapes by input name, not a {type(shapes).__name__}")
    checked = {}
    for name, shape in shapes.items():
        try:
            checked[name] = tuple(size.__index__() for size in shape)
        except (TypeError, AttributeError):
            raise Error(f"the shape of input '{name}' must be a sequence of integers, not {shape!r}") from None
        if any(size < 0 for size in checked[name]):
            raise Error(f"the shape of input '{name}' has a negative size: {checked[name]}")
    return checked


class ModelFile:
    """A model's file as it was when this was made. It is held open, so it may be moved or deleted."""

    def __init__(self, path: PathLike) -> None:
        if "\0" in os.fspath(path):
            raise Error(f"cannot read {os.fspath(path)!r}: a path has no null character")
        self.given, self.path = os.fspath(path), Path(path).absolute()
        self.format = format_of(path)
        self._held: BinaryIO | None = None
        self.digest: str | None = None
        """None for a pipe, and for what cannot be read."""
        if _is_file(path) and os.access(path, os.R_OK):
            self._held = open(path, "rb", buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._held.close)
            self.digest = cache.stream_digest(self._held)
        self._stamp = self._current_stamp()

    @property
    def is_text(self) -> bool:
        return self.format == TEXT

    def _current_stamp(self) -> tuple[int, ...] | None:
        try:
            status = os.stat(self.path)
        except OSError:
            return None
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _is_in_place(self) -> bool:
        return self._held is None or self._stamp == self._current_stamp() or cache.file_digest(self.path) == self.digest

    def content(self) -> bytes:
        assert self._held is not None
        self._held.seek(0)
        content = self._held.read()
        if cache.digest(content) != self.digest:
            raise Error(f"'{self.given}' has changed since it was loaded; load it again")
        return content

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_held": self._held and io.BytesIO(self.content()), "_stamp": ()}

    def _name(self) -> str:
        """The path as the user wrote it, unless the working directory has changed since."""
        return self.given if Path(self.given).absolute() == self.path else str(self.path)

    def origin(self, shapes: Shapes) -> Origin | None:
        """None where the module depends on more than the cache can tell."""
        if self.digest is None or not cache.capacity():
            return None
        parts: list[object] = [self.format, self.digest, sorted(shapes.items(), key=str)]
        if self.format == TEXT:
            # Plug-ins give ops their meaning, and errors quote the file's name. Its weights are named by content.
            if loaded_plugins():
                return None
            weights = [
                (path.name, path.stat())
                for path in sorted(self.path.resolve().parent.glob("*.safetensors"))
                if path.is_file()
            ]
            parts += [self.given, [(name, status.st_size, status.st_mtime_ns) for name, status in weights]]
        return Origin(cache.digest(repr(parts)), self.path.parent, {})

    def _onnx_source(self) -> Any:
        import onnx

        return self._name() if self._is_in_place() else onnx.ModelProto.FromString(self.content())

    def open_inputs(self) -> list[str] | None:
        """The names of all its inputs, if it is an ONNX model that leaves a dimension open."""
        if self.format != ONNX:
            return None
        from ir.importers.onnx import declared_inputs, import_model

        declared = declared_inputs(self._onnx_source())
        if all(each.is_static for each in declared):
            return None
        try:
            import_model(self._onnx_source())
        except UnsupportedError:
            raise  # No shape would help.
        except Error:
            pass
        return [each.name for each in declared]

    def read(self, shapes: Shapes) -> tuple[ModuleOp, Origin | None]:
        doing(f"reading {self.path.name}")
        opened: set[Path] = set()
        source: Any = self._onnx_source() if self.format == ONNX else self._name()
        if self.format == ONNX:
            module = _import_onnx(source, shapes, opened)
        elif self.format == TFLITE:
            from ir.importers import tflite

            module = tflite.import_model(source, shapes)
        elif self.format == TEXT:
            from ir import text
            from ir.driver.shapes import fix_shapes

            module = text.read(source)
            fix_shapes(module, shapes)
        else:
            raise Error(f"'{self.given}' is machine code, with no IR in it; ir.compile and ir-run can run it")
        # A file that changed while it was read must not be cached under its old digest.
        origin = self.origin(shapes) if not isinstance(source, str) or self._is_in_place() else None
        if origin:
            origin.side_files.update({os.path.relpath(path, origin.folder): cache.file_digest(path) for path in opened})
        return module, origin


def _import_onnx(source: Any, shapes: Shapes, opened: set[Path]) -> ModuleOp:
    """Models often give one name to dimensions that may differ, so that is a fault only where an op finds it one."""
    from ir.importers.onnx import declared_inputs, import_model

    try:
        return import_model(source, shapes, opened=opened)
    except Error as failure:
        if (
            isinstance(failure, UnsupportedError)
            or len(shapes) < 2
            or (isinstance(source, str) and not _is_file(source))
        ):
            raise
        first: dict[str, tuple[str, int]] = {}
        for each in declared_inputs(source):
            for label, size in zip(each.dimensions or (), shapes.get(each.name, ()), strict=False):
                if isinstance(label, str) and label != "?" and first.setdefault(label, (each.name, size))[1] != size:
                    other, known = first[label]
                    raise Error(
                        f"dimension '{label}' is {known} in input '{other}' but {size} in '{each.name}'; {failure}"
                    ) from None
        raise
