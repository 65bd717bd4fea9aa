"""`ir.compile`: the cache, or else the default pipeline and LLVM."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ir.driver import stored
from ir.driver.files import LIBRARY, ModelFile, Origin, Shapes, checked_shapes
from ir.driver.following import following
from ir.driver.model import FixedModel, Model, OpenModel, from_library, from_program
from ir.driver.module import Module, Source, load_plugins, op_of, open_source, origin_of
from ir.driver.options import Options, usable_cores
from ir.support.collector import collection_paused
from ir.support.errors import Error, within_memory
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
    source, fixed = open_source(module), checked_shapes(shapes)
    if isinstance(source, ModelFile) and source.is_text:
        if not fixed and (model := _cached(source.origin({}), options)):
            return following(model, partial(compile_fixed, source, {}), options)
        source = Module(*source.read({}))
    if not fixed and (names := open_inputs(source, entry)):
        if target is not None:
            from ir.target.parsing import parse_target

            # A bad target is an error now, and its file is not needed at the first call.
            options = replace(options, target=parse_target(target).to_json())
        return OpenModel(names, partial(_compile_for, source, options=replace(options, shares_weights=True)))
    return _compile_for(source, fixed, options)


def _compile_for(source: Module | ModelFile, shapes: Shapes, options: Options) -> Model:
    return following(compile_fixed(source, shapes, options), partial(compile_fixed, source, shapes), options)


def open_inputs(source: Module | ModelFile, entry: str | None) -> list[str] | None:
    """The names of all the model's inputs, if it needs shapes before it can be compiled."""
    if isinstance(source, ModelFile):
        return stored.open_inputs(source)
    from ir.driver import shapes

    return shapes.open_inputs(op_of(source), entry)


def compile_fixed(source: Module | ModelFile, shapes: Shapes, options: Options) -> FixedModel:
    """For a model whose open dimensions, if it has any, `shapes` fixes."""
    # The IR lives and dies within one pause, so the first collection after it frees the weights that it refers to.
    with showing_progress(), collection_paused(), within_memory("compiling the model"):
        return _load_or_build(source, shapes, options)


def _load_or_build(source: Module | ModelFile, shapes: Shapes, options: Options) -> FixedModel:
    if isinstance(source, Module):
        origin = None if shapes else origin_of(source)
        if model := _cached(origin, options):
            return model
        from ir.driver.lowering import module_of

        return _build(module_of(source, shapes, options.entry), origin, options)
    if source.format == LIBRARY:
        if shapes or options != Options(default_threads=options.default_threads):
            raise Error(f"'{source.given}' is compiled already, so it takes no target, threads, shapes or pools")
        return from_library(read_bytes(source.given), f"'{source.given}'")
    return _cached(source.origin(shapes), options) or _build(*source.read(shapes), options)


def _cached(origin: Origin | None, options: Options) -> FixedModel | None:
    key = stored.key_for(origin, options)
    found = stored.fetch(key, origin) if key and origin else None
    return from_program(*found) if found else None


def _build(module: ModuleOp, origin: Origin | None, options: Options) -> FixedModel:
    """Takes `module` apart."""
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
