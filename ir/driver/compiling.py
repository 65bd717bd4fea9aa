"""`ir.compile`: the cache, or else the default pipeline and LLVM."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ir.driver import stored
from ir.driver.files import LibraryFile
from ir.driver.model import FixedModel, Model, from_image, from_library
from ir.driver.module import Module, open_source
from ir.driver.options import MAX_THREADS, Options
from ir.driver.source import Shapes, Source, checked_shapes, load_plugins
from ir.driver.specializing import SpecializingModel
from ir.driver.stored import Build, OpenInputs
from ir.support.collector import collection_paused
from ir.support.errors import Error, within_memory
from ir.support.files import PathLike
from ir.support.forking import postponing_forks
from ir.support.processor import check_host, usable_cores
from ir.support.progress import doing, showing_progress

if TYPE_CHECKING:
    from ir.core.module import ModuleOp


@postponing_forks()
def compile(
    module: Module | ModuleOp | PathLike,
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
    check_host()
    load_plugins(plugins)
    options = Options(target, threads, pools, entry, default_threads=min(usable_cores(), MAX_THREADS))
    source, shapes = open_source(module), checked_shapes(shapes)
    found = compile_source(source, shapes or None, options)
    if isinstance(found, FixedModel) and not (found.dlpack_devices and options.lets_inputs_move()):
        return found

    # What is left to the calls: the shapes, or which devices hold the inputs. They must not need the target's file.
    on_host = found if isinstance(found, FixedModel) else None
    options = replace(options, target=options.target_json(), shares_weights=on_host is None)
    specialize = partial(_specialize, source, shapes, options)
    return SpecializingModel(found.input_names, specialize, options.lets_inputs_move(), on_host)


@postponing_forks()
def compile_source(source: Source, shapes: Shapes | None, options: Options) -> FixedModel | OpenInputs:
    """The model for one set of shapes. With None for them, a model that needs some gives its inputs instead."""
    if isinstance(source, LibraryFile):
        if shapes or options != Options(default_threads=options.default_threads):
            raise Error(f"{source.label} is compiled already, so it takes no target, threads, shapes or pools")
        return from_library(source.content, source.label)
    # The IR lives and dies within one pause, so the first collection after it frees the weights that it refers to.
    with showing_progress(), collection_paused(), within_memory("compiling the model"):
        found = stored.fetch(source, shapes, options)
        if found is None:
            names = source.open_inputs(options.entry) if shapes is None else None
            found = OpenInputs(names) if names else _build(source.module(shapes or {}, options.entry), options)
            stored.store(source, shapes, options, found)
        doing("loading")
        return found if isinstance(found, OpenInputs) else from_image(*found)


def _build(module: ModuleOp, options: Options) -> Build:
    """Takes `module` apart."""
    from ir.analysis.report import report_of
    from ir.driver.lowering import lower
    from ir.runtime.building import build

    report = report_of(lower(module, replace(options, all_sizes=True)))
    return Build(build(module), report)


def compile_fixed(source: Source, shapes: Shapes, options: Options) -> FixedModel:
    """For a model whose open dimensions, if it has any, `shapes` fixes."""
    model = compile_source(source, shapes, options)
    assert isinstance(model, FixedModel)
    return model


def _specialize(
    source: Source, given: Shapes, options: Options, shapes: Shapes, devices: Mapping[str, str]
) -> FixedModel:
    return compile_fixed(source, given or shapes, options.with_inputs_on(devices) if devices else options)
