"""Modules as users hold them: values that no function changes."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from ir.driver.files import ModelFile, Origin, Shapes, checked_shapes
from ir.support.collector import collection_paused
from ir.support.errors import Error
from ir.support.files import PathLike
from ir.support.plugins import load_plugin, loaded_plugins

if TYPE_CHECKING:
    from collections.abc import Iterable

    from ir.core.module import ModuleOp


class Module:
    """A model as IR, at any stage. `str` gives its text."""

    def __init__(self, op: ModuleOp, origin: Origin | None = None) -> None:
        self._op, self._origin = op, origin

    def __str__(self) -> str:
        from ir import text

        return text.to_text(self._op)

    def __repr__(self) -> str:
        from ir.core import metadata

        stage = metadata.read(self._op, metadata.STAGE, str)
        return f"<ir.Module after {stage}>" if stage else "<ir.Module>"

    def save(self, path: PathLike) -> None:
        """Write the text to `path`, and any large constants to a safetensors file beside it."""
        from ir import text

        text.save(self._op, _checked_path(path))

    def __reduce__(self) -> tuple[Any, ...]:
        return _thawed_module, (freeze(self._op),)


Source: TypeAlias = "Module | ModuleOp | ModelFile | PathLike"


class Frozen(NamedTuple):
    """A module as the files that `save` writes, with the plug-ins that its ops and devices may need."""

    files: dict[str, bytes]
    plugins: list[str]


def freeze(module: ModuleOp) -> Frozen:
    from ir import text

    with tempfile.TemporaryDirectory() as folder:
        text.save(module, Path(folder, "module.mlir"))
        files = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
    return Frozen(files, [plugin.origin for plugin in loaded_plugins() if os.path.isfile(plugin.origin)])


def thaw(frozen: Frozen) -> ModuleOp:
    from ir import text

    load_plugins(filter(os.path.isfile, frozen.plugins))
    with tempfile.TemporaryDirectory() as folder:
        for name, content in frozen.files.items():
            Path(folder, name).write_bytes(content)
        return text.read(Path(folder, "module.mlir"))


def _thawed_module(frozen: Frozen) -> Module:
    return Module(thaw(frozen))


def _checked_path(path: object) -> PathLike:
    if not isinstance(path, str | os.PathLike):
        raise Error(f"expected a path, but got a {type(path).__name__}")
    if isinstance(path, str) and "\n" in path and "{" in path:
        raise Error("expected a path, but got the text of a module; pass it to ir.parse first")
    return path


def load_plugins(plugins: Iterable[PathLike] | PathLike) -> None:
    for path in [plugins] if isinstance(plugins, str | os.PathLike) else plugins:
        load_plugin(path)


def open_source(source: object) -> Module | ModelFile:
    if isinstance(source, Module | ModelFile):
        return source
    if isinstance(source, str | os.PathLike):
        return ModelFile(_checked_path(source))
    from ir.core.module import ModuleOp
    from ir.core.verifier import verify

    if not isinstance(source, ModuleOp):
        raise Error(f"expected a module or a model's path, but got a {type(source).__name__}")
    verify(source)
    return Module(source)


def op_of(module: Module) -> ModuleOp:
    """Not to be changed."""
    return module._op


def origin_of(module: Module) -> Origin | None:
    return module._origin


def copy_of(module: Module) -> ModuleOp:
    with collection_paused():
        return module._op.clone()


def load(path: PathLike, shapes: Shapes | None = None, *, plugins: Iterable[PathLike] = ()) -> Module:
    """Read an `.onnx`, `.tflite` or `.mlir` file. `shapes` fixes the open dimensions of inputs, by name."""
    load_plugins(plugins)
    return Module(*ModelFile(_checked_path(path)).read(checked_shapes(shapes)))


def parse(text: str, *, plugins: Iterable[PathLike] = ()) -> Module:
    """Read and verify a module's text."""
    from ir.text import parse as parse_text

    load_plugins(plugins)
    return Module(parse_text(text))


def run_passes(module: Module, pipeline: str, *, plugins: Iterable[PathLike] = ()) -> Module:
    """A new module, made by `pipeline`, which is written as for `ir-opt --pass-pipeline`."""
    from ir.rewrite import manager

    load_plugins(plugins)
    given = open_source(module)
    if isinstance(given, ModelFile) or not isinstance(pipeline, str):
        raise Error("ir.run_passes takes a module, from ir.load or ir.parse, and a pipeline's text")
    copy = copy_of(given)
    manager.run(copy, pipeline, verify_each=True)
    return Module(copy)
