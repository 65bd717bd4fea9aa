"""Model files as sources."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ir.driver.carry import paired
from ir.driver.dims import Bounds, Declared, Dims, bounds_of, check_allowed, lists_of
from ir.driver.source import ModuleSource, Shapes, Source
from ir.support import cache
from ir.support.errors import Error, UnsupportedError
from ir.support.files import PathLike
from ir.support.held_files import Snapshot
from ir.support.plugins import loaded_plugins
from ir.support.progress import doing

if TYPE_CHECKING:
    from ir.core.module import ModuleOp


def is_file(path: PathLike) -> bool:
    """Not a pipe, nor "-", which stands for the standard input."""
    return os.fspath(path) != "-" and os.path.isfile(path)


class LibraryFile(Source):
    def __init__(self, content: bytes, label: str) -> None:
        self.content, self.label = content, label

    def module(self, shapes: Shapes, entry: str | None = None, dims: Dims | None = None) -> ModuleOp:
        raise Error(f"{self.label} is machine code, with no IR in it; ir.compile and ir-run can run it")


class TextFile(ModuleSource):
    """It is parsed only if the cache does not have the model."""

    def __init__(self, path: str) -> None:
        self._path, self._side_files = path, {}
        self._key = self._current_key()

    def _current_key(self) -> str | None:
        if not is_file(self._path):
            return None
        # Errors quote the file's name. Its weights are named by their content, but may be missing or damaged.
        parts: list[object] = ["mlir", Snapshot(self._path).digest, self._path]
        for weights in sorted(Path(self._path).resolve().parent.glob("*.safetensors")):
            with suppress(OSError):
                parts.append((weights.name, weights.stat().st_size, weights.stat().st_mtime_ns))
        return cache.digest(repr(parts))

    @cached_property
    def op(self) -> ModuleOp:
        from ir import text

        doing(f"reading {Path(self._path).name}")
        module = text.read(self._path)
        if self._key != self._current_key():
            self._key = None  # What was parsed may not be what the key stands for.
        return module

    def key(self) -> str | None:
        # Plug-ins give ops their meaning.
        return None if loaded_plugins() else self._key


class ImportedFile(Source):
    """It is imported anew for each set of shapes, from the files as they were when they were first opened."""

    def __init__(self, file: Snapshot) -> None:
        self._file = file

    def key(self) -> str | None:
        if loaded_plugins():
            from ir.importers.custom import CUSTOM_OPS

            if CUSTOM_OPS.from_plugins():
                return None  # The file's digest says nothing of how a plug-in converts its ops.
        falls_back = bool(self.target and self.target.has_onnxruntime)
        return cache.digest(f"{type(self).__name__} {self._file.digest} {falls_back}")

    def side_files(self) -> Mapping[str, str]:
        return {name: file.digest for name, file in self._file.side_files.items()}

    def has_side_files(self, digests: Mapping[str, str]) -> bool:
        return self._file.hold_side_files(digests)

    def byte_size(self) -> int:
        return len(self._file) + sum(map(len, self._file.side_files.values()))

    def module(self, shapes: Shapes, entry: str | None = None, dims: Dims | None = None) -> ModuleOp:
        doing(f"reading {self._file.path.name}")
        with self._file.unchanged():
            if shapes and dims and (declared := self.declared({}, dims)):
                check_allowed(shapes, dims, declared)
            if dims and lists_of(dims):
                return self._import_versions(shapes, entry, dims)
            return self._import_carrying(
                shapes, entry, None if dims is None and not self.carry else bounds_of(dims or {})
            )

    def _import_carrying(self, shapes: Shapes, entry: str | None, bounds: Mapping[str, Bounds] | None) -> ModuleOp:
        from ir.driver.carrying import apply_carry

        module = self._import(shapes, entry, bounds)
        apply_carry(module, self.carry)
        return module

    def _import_versions(self, shapes: Shapes, entry: str | None, dims: Dims) -> ModuleOp:
        """Where one import will not serve all the listed sizes, each version is imported with its own shapes."""
        from ir.driver.versions import apply_lists, join_versions

        lists = lists_of(dims)
        try:
            module = self._import_carrying(shapes, entry, bounds_of(dims))
            apply_lists(module, lists)
        except UnsupportedError:
            declared = self.declared(shapes, dims)
            if not declared or self.carry or {each.name for each in declared.dims} != lists.keys():
                raise
            if any(port.shape is None for port in declared.inputs):
                raise
            others = {name: bounds for name, bounds in bounds_of(dims).items() if name not in lists}
            lists = {each.name: lists[each.name] for each in declared.dims}
            return join_versions(declared.inputs, lists, lambda fixed: self._import(fixed, entry, others))
        return module

    def _import(self, shapes: Shapes, entry: str | None, bounds: Mapping[str, Bounds] | None) -> ModuleOp:
        raise NotImplementedError


class TfliteFile(ImportedFile):
    def _import(self, shapes: Shapes, entry: str | None, bounds: Mapping[str, Bounds] | None) -> ModuleOp:
        from ir.importers import tflite

        return tflite.import_model(self._file, shapes, bounds, entry)


class OnnxFile(ImportedFile):
    _typical: Mapping[str, int] = {}

    def open_inputs(self, entry: str | None) -> list[str] | None:
        from ir.importers import onnx

        carried = self.declared({}, {}).carried if self.carry else ()
        declared = [each for each in onnx.declared_inputs(self._file) if each.name not in carried]
        if all(each.is_static for each in declared):
            return None
        with self._file.unchanged():
            try:
                onnx.import_model(self._file, target=self.target)
            except UnsupportedError:
                raise  # No shape would help.
            except Error:
                onnx.hold_weights_files(self._file)
        return [each.name for each in declared]

    def declared(self, shapes: Shapes, dims: Dims) -> Declared:
        from ir.importers.onnx.declaring import declared_ports

        inputs, outputs, names = declared_ports(self._file, shapes, bounds_of(dims))
        lists = lists_of(dims)
        listed = (
            replace(each, sizes=tuple(sizes), typical=sizes[-1]) if (sizes := lists.get(each.name)) else each
            for each in names
        )
        pairs = paired(self.carry, [port.name for port in outputs], [port.name for port in inputs])
        inputs = tuple(port for port in inputs if port.name not in pairs.values())
        outputs = tuple(port for port in outputs if port.name not in pairs)
        return Declared(inputs, outputs, tuple(listed), carried=tuple(pairs.values()))

    def _import(self, shapes: Shapes, entry: str | None, bounds: Mapping[str, Bounds] | None) -> ModuleOp:
        """Models often give one name to dimensions that may differ, so that is a fault only where an op finds one."""
        from ir.importers import onnx

        try:
            return onnx.import_model(self._file, shapes, dims=bounds, target=self.target, typical=self._typical)
        except Error as failure:
            if isinstance(failure, UnsupportedError) or len(shapes) < 2:
                raise
            first: dict[str, tuple[str, int]] = {}
            for each in onnx.declared_inputs(self._file):
                for label, size in zip(each.dimensions or (), shapes.get(each.name, ()), strict=False):
                    other, known = first.setdefault(str(label), (each.name, size))
                    if isinstance(label, str) and label != "?" and known != size:
                        clash = f"dimension '{label}' is {known} in input '{other}' but {size} in '{each.name}'"
                        raise Error(f"{clash}; {failure}") from None
            raise
