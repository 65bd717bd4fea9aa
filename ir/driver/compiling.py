"""`ir.compile`: the cache, or else the default pipeline and LLVM."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from ir.driver import stored
from ir.driver.files import LIBRARY, ModelFile, Origin, Shapes, checked_shapes
from ir.driver.model import FixedModel, Model, OpenModel, from_library, from_program
from ir.driver.module import Module, Source, as_module, copy_of, load_plugins, op_of, origin_of
from ir.driver.options import Options, usable_cores
from ir.support.collector import collection_paused
from ir.support.errors import Error
from ir.support.files import PathLike, read_bytes
from ir.support.progress import doing, showing_progress

if TYPE_CHECKING:
    from ir.core.module import ModuleOp


def compile(
    module: Source,
    target: Mapping[str, Any] | PathLike | None = None,
    threads: int | None = None,
    *,
    shapes: Shapes | None = None,
    pools: str | Sequence[str] | None = None,
    entry: str | None = None,
    plugins: Iterable[PathLike] = (),
) -> Model:
    """Compile a module, or the model at a path, for this process.

    `target` is a comma list, a tag or JSON, and `threads` is by default the number of cores. A model with open
    dimensions and no `shapes` is compiled for each new set of shapes that it is called with. A library from
    `ir-compile --shared` is loaded as it is.
    """
    load_plugins(plugins)
    options = Options(target, threads, pools, entry, default_threads=usable_cores())
    return compile_model(module, checked_shapes(shapes), options)


def compile_model(source: Source, shapes: Shapes, options: Options) -> Model:
    if given := as_module(source):
        return _compile_module(given, shapes, options)
    file = ModelFile(source)  # type: ignore[arg-type]
    if file.format == LIBRARY:
        if shapes or options != Options(default_threads=options.default_threads):
            raise Error(f"'{file.given}' is compiled already: give its target, threads, shapes and pools to ir-compile")
        return from_library(read_bytes(file.given), f"'{file.given}'")
    if file.is_text:
        if not shapes and (model := _cached(file.origin({}), options)):
            return model
        return _compile_module(Module(*file.read({})), shapes, options, is_own=True)
    if not shapes and (names := stored.open_inputs(file)):
        stored.key_for(file.origin({}), options)  # A bad target is an error now, not at the first call.
        return OpenModel(names, partial(_specialise_file, file, options))
    return _specialise_file(file, options, shapes)


def _specialise_file(file: ModelFile, options: Options, shapes: Shapes) -> FixedModel:
    with showing_progress():
        return _cached(file.origin(shapes), options) or _build(*file.read(shapes), options)


def _compile_module(module: Module, shapes: Shapes, options: Options, is_own: bool = False) -> Model:
    from ir.driver.lowering import signature_for
    from ir.driver.shapes import open_inputs

    if shapes:
        return _specialise_module(module, options, shapes)
    if names := open_inputs(op_of(module), signature_for(op_of(module), options.entry).function):
        return OpenModel(names, partial(_specialise_module, module, options))
    origin = origin_of(module)
    return _cached(origin, options) or _build(op_of(module) if is_own else copy_of(module), origin, options)


def _specialise_module(module: Module, options: Options, shapes: Shapes) -> FixedModel:
    from ir.driver.lowering import module_of

    return _build(module_of(module, shapes, options.entry), None, options)


def _cached(origin: Origin | None, options: Options) -> FixedModel | None:
    key = stored.key_for(origin, options)
    found = stored.fetch(key, origin) if key and origin else None
    return from_program(*found) if found else None


def _build(module: ModuleOp, origin: Origin | None, options: Options) -> FixedModel:
    """Takes `module` apart."""
    with showing_progress(), collection_paused():
        from ir.analysis.report import report_of
        from ir.driver.lowering import lower
        from ir.runtime.building import build

        report = report_of(lower(module, options))
        program = build(module)
        doing("loading")
        model = from_program(program, report)
        if origin and (key := stored.key_for(origin, options)):
            stored.store(key, origin, program, report)
    return model
