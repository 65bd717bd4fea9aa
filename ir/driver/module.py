"""Modules as users hold them: values that no function changes."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from ir.driver.carry import Carry
from ir.driver.dims import Dims, checked_dims
from ir.driver.files import OnnxFile, TextFile
from ir.driver.opening import open_bytes, open_file, open_proto
from ir.driver.options import Options
from ir.driver.pytorch import open_module, open_program
from ir.driver.source import ModuleSource, Shapes, Source, checked_shapes, load_plugins
from ir.support import cache
from ir.support.errors import Error
from ir.support.files import PathLike
from ir.support.forking import postponing_forks

if TYPE_CHECKING:
    import onnx
    import torch

    from ir.core.module import ModuleOp

ModelLike: TypeAlias = (
    "Module | Source | ModuleOp | PathLike | bytes | onnx.ModelProto | torch.nn.Module | torch.export.ExportedProgram"
)


class Module:
    """A model as IR, at any stage. `str` gives its text."""

    def __init__(self, op: ModuleOp | ModuleSource) -> None:
        self._source = op if isinstance(op, ModuleSource) else ModuleSource(op)

    @postponing_forks()
    def __str__(self) -> str:
        from ir import text

        return text.to_text(op_of(self))

    def __repr__(self) -> str:
        from ir.core import metadata

        stage = metadata.read(op_of(self), metadata.STAGE, str)
        return f"<ir.Module after {stage}>" if stage else "<ir.Module>"

    def __sizeof__(self) -> int:
        return super().__sizeof__() + self._source.byte_size()

    @postponing_forks()
    def save(self, path: PathLike) -> None:
        """Write the text to `path`, and any large constants to a safetensors file beside it."""
        from ir import text

        text.save(op_of(self), _checked_path(path))


def op_of(module: Module) -> ModuleOp:
    """Not to be changed."""
    return module._source.op


def _checked_path(path: object) -> PathLike:
    if not isinstance(path, str | os.PathLike):
        raise Error(f"expected a path, but got a {type(path).__name__}")
    if isinstance(path, str) and "\n" in path and "{" in path:
        raise Error("expected a path, but got the text of a module; pass it to ir.parse first")
    return path


def _is_instance(given: object, library: str, name: str) -> bool:
    """Without importing the library: one who holds such an object has done so."""
    return isinstance(given, getattr(sys.modules.get(library), name, ()))


def needs_examples(given: object) -> bool:
    return _is_instance(given, "torch.nn", "Module")


def open_source(given: Any, example_inputs: Any = None) -> Source:
    """For any `ModelLike`."""
    if needs_examples(given):
        return open_module(given, example_inputs)
    if example_inputs is not None:
        raise Error(f"example_inputs are only for a torch.nn.Module, not for a {type(given).__name__}")
    if _is_instance(given, "torch.export", "ExportedProgram"):
        return open_program(given)
    if isinstance(given, Source):
        return given
    if isinstance(given, Module):
        return given._source
    if isinstance(given, str | os.PathLike):
        return open_file(_checked_path(given))
    if isinstance(given, bytes | bytearray | memoryview):
        return open_bytes(bytes(given))
    if _is_instance(given, "onnx", "ModelProto"):
        return open_proto(given)
    from ir.core.module import ModuleOp
    from ir.core.verifier import verify

    if not isinstance(given, ModuleOp):
        kinds = "a model's path, bytes or onnx.ModelProto, a torch.nn.Module or an ExportedProgram"
        raise Error(f"expected a module, or {kinds}, but got a {type(given).__name__}")
    verify(given)
    return ModuleSource(given)


@postponing_forks()
def load(
    path: ModelLike,
    shapes: Shapes | None = None,
    *,
    dims: Dims | None = None,
    carry: Carry | None = None,
    entry: str | None = None,
    target: Mapping[str, Any] | PathLike | None = None,
    example_inputs: Any = None,
    plugins: Iterable[PathLike] = (),
) -> Module:
    """Read a model, from a file or from memory. `shapes` fixes inputs, and `dims` bounds what stays open.

    `entry` chooses one of a TFLite model's signatures. With `onnxruntime` in `target`, the nodes that Graft lacks
    are kept for it. The module is not bound to that target. A PyTorch module is traced on `example_inputs`.
    """
    from ir.core.sizes import UnknownSize

    load_plugins(plugins)
    file = open_source(path, example_inputs).carrying(carry).for_target(Options(target))
    shapes, dims = checked_shapes(shapes), checked_dims(dims)
    is_as_written = not (shapes or dims or carry)
    try:
        op = file.op if isinstance(file, TextFile) and is_as_written else file.module(shapes, entry, dims)
    except UnknownSize as failure:
        if isinstance(file, OnnxFile) and "shapes=" not in str(failure):
            advice = "Fix the inputs with shapes=, or give ir.compile the model itself, to compile for each shape."
            failure.args = (f"{failure}\n{advice}",)
        raise
    if (key := file.key()) and (shapes or dims or carry or entry):
        key = cache.digest(f"{key} {shapes} {dims} {file.carry} {entry}")
    return Module(ModuleSource(op, key, file.side_files()))


@postponing_forks()
def parse(text: str, *, plugins: Iterable[PathLike] = ()) -> Module:
    """Read and verify a module's text."""
    from ir.text import parse as parse_text

    load_plugins(plugins)
    return Module(parse_text(text))


@postponing_forks()
def run_passes(module: Module, pipeline: str, *, plugins: Iterable[PathLike] = ()) -> Module:
    """A new module, made by `pipeline`, which is written as for `ir-opt --pass-pipeline`."""
    from ir.rewrite import manager

    load_plugins(plugins)
    if isinstance(module, str | os.PathLike) or not isinstance(pipeline, str):
        raise Error("ir.run_passes takes a module, from ir.load or ir.parse, and a pipeline's text")
    copy = open_source(module).module({})
    manager.run(copy, pipeline, verify_each=True)
    return Module(copy)
