"""`ir.compile`: the cache, or else the default pipeline and LLVM."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ir.driver import stored
from ir.driver.carry import Carry
from ir.driver.dims import Declared, Dims, checked_dims
from ir.driver.files import ImportedFile, LibraryFile
from ir.driver.model import FixedModel, Model, from_image, from_library
from ir.driver.module import ModelLike, open_source
from ir.driver.options import MAX_THREADS, Options
from ir.driver.source import Shapes, Source, checked_shapes, load_plugins, load_present_plugins, plugin_files
from ir.driver.stored import Build, OpenInputs
from ir.support.collector import collection_paused
from ir.support.errors import CarryMismatch, Error, UnsupportedAtAnySize, did_you_mean, within_memory
from ir.support.files import PathLike
from ir.support.forking import postponing_forks
from ir.support.interface import INPUT, Interface
from ir.support.processor import check_host, check_jit, usable_cores
from ir.support.progress import doing, showing_progress

if TYPE_CHECKING:
    from ir.core.module import ModuleOp


@postponing_forks()
def compile(
    module: ModelLike,
    target: Mapping[str, Any] | PathLike | None = None,
    threads: int | None = None,
    *,
    shapes: Shapes | None = None,
    dims: Dims | None = None,
    carry: Carry | None = None,
    pools: str | Sequence[str] | None = None,
    entry: str | None = None,
    calibration: Iterable[Mapping[str, Any]] | None = None,
    example_inputs: Any = None,
    plugins: Iterable[PathLike] = (),
) -> Model:
    """Compile a module, or a model in a file or in memory, for this process.

    `target` is a comma list, a tag or JSON, and `threads` is by default the number of cores. Open dimensions that
    `shapes` does not fix may take any size, or those that `dims` allows. A library from `ir-compile --shared` is
    loaded as it is. With `calibration` samples, a back end that asks for int8 gets it; without one, the host does.
    `carry` names the outputs that a state keeps as the next run's inputs. A PyTorch module is traced on
    `example_inputs`, which are a tuple of `forward`'s arguments, or a dictionary of them by name.
    """
    check_host()
    load_plugins(plugins)
    cores = min(usable_cores(), MAX_THREADS)
    options = Options(target, threads, pools, entry, default_threads=cores, dims=checked_dims(dims))
    source, shapes = open_source(module, example_inputs).carrying(carry).for_target(options), checked_shapes(shapes)
    if calibration is not None:
        from ir.driver.quantized_source import QuantizedSource, Recipe

        source = QuantizedSource(source, Recipe.for_target(options), calibration, compile, shapes)
    return with_fallback(source, shapes, options, compile_source(source, shapes or None, options))


@postponing_forks()
def with_fallback(source: Source, shapes: Shapes, options: Options, found: FixedModel | OpenInputs) -> Model:
    """`found` itself if it serves all calls, or else a model that compiles again for those that it doesn't."""
    is_binding = bool(options.dims or shapes)
    if isinstance(found, OpenInputs):
        general, (declared, reason) = None, found
    else:
        general, interface, reason = found, found.interface, ""
        declared = Declared.by(interface)
        may_move = found.dlpack_devices and options.lets_inputs_move()
        if not may_move and not (isinstance(source, ImportedFile) and _may_refuse_right_inputs(interface, is_binding)):
            return found

    from ir.driver.specializing import SpecializingModel
    from ir.support.diagnostics import remark

    if reason:
        remark(f"the model will be compiled for each set of shapes that it is called with: {reason}")
    # What is left to the calls: the shapes, or which devices hold the inputs. They must not need the target's file.
    options = replace(options, target=options.target_json())
    specialize = _Specializer(source, shapes, options, tuple(each.name for each in declared.dims), plugin_files())
    declared = declared._replace(is_binding=is_binding)
    return SpecializingModel(declared, specialize, options.lets_inputs_move(), general, reason)


def _may_refuse_right_inputs(interface: Interface, is_binding: bool) -> bool:
    """Models often give one name to dimensions that may differ. A caller who gives sizes vouches for the names."""
    named_axes = sum(isinstance(size, str) for port in interface.inputs for size in port.shape)
    names = sum(each.role == INPUT for each in interface.dims)
    return (named_axes > names and not is_binding) or (names > 0 and any(site.assumed for site in interface.sites))


@postponing_forks()
def compile_source(source: Source, shapes: Shapes | None, options: Options) -> FixedModel | OpenInputs:
    """One compilation. A model that needs more `shapes` than it is given says what its inputs are instead."""
    if isinstance(source, LibraryFile):
        is_plain = replace(options, dims=None) == Options(default_threads=options.default_threads)
        if shapes or options.dims or source.carry or not is_plain:
            choices = "target, threads, shapes, dims, carry or pools"
            raise Error(f"{source.label} is compiled already, so it takes no {choices}")
        return from_library(source.content, source.label)
    check_jit()
    # The IR lives and dies within one pause, so the first collection after it frees the weights that it refers to.
    with showing_progress(), collection_paused(), within_memory("compiling the model"):
        found = stored.fetch(source, shapes, options)
        if found is None:
            found = _build_if_possible(source, shapes, options)
            stored.store(source, shapes, options, found)
        doing("loading")
        return found if isinstance(found, OpenInputs) else from_image(*found)


def _build_if_possible(source: Source, shapes: Shapes | None, options: Options) -> Build | OpenInputs:
    from ir.driver.shapes import declared_by, open_inputs

    entry, dims, declared = options.entry, options.dims, None
    if dims is None and shapes is None and source.open_inputs(entry) and (declared := source.declared({}, {})):
        return OpenInputs(declared)
    try:
        module = source.module(shapes or {}, entry, dims)
        if shapes is None and open_inputs(module, entry):
            return OpenInputs(declared_by(module, entry))
        declared = declared_by(module, entry) if _can_take_shapes(module, entry) else None
        return _build(module, options)
    except Error as failure:
        # Any failure may come of the names; but one who gives bounds wants to know at once.
        is_final = isinstance(failure, CarryMismatch | UnsupportedAtAnySize)
        if dims is None or is_final or (dims and not _needs_numbers(failure)):
            raise
        with suppress(Error):
            declared = declared or source.declared(shapes or {}, dims)
        if declared is None or all(port.shape is not None and port.is_static for port in declared.inputs):
            raise
        source.open_inputs(entry)  # It raises an error if no shapes would help.
        names = [each.name for each in declared.dims]
        for name in dims:
            if name not in names and (hint := did_you_mean(str(name), names)):
                raise Error(f"bounds are given for '{name}', but the model has no such dimension{hint}") from None
        return OpenInputs(declared, str(failure))


def _can_take_shapes(module: ModuleOp, entry: str | None) -> bool:
    """Whether it has names that numbers can still replace."""
    from ir.core.sizes import names_in
    from ir.driver.bounds import keeps_names
    from ir.driver.shapes import signature_for

    sizes = (size for port in signature_for(module, entry).inputs for size in port.type.shape)
    return bool(names_in(*sizes)) and not keeps_names(module)


def _needs_numbers(failure: BaseException | None) -> bool:
    from ir.core.sizes import UnknownSize

    return failure is not None and (isinstance(failure, UnknownSize) or _needs_numbers(failure.__context__))


def _build(module: ModuleOp, options: Options) -> Build:
    """Takes `module` apart."""
    from ir.analysis.report import report_of
    from ir.driver.lowering import lower
    from ir.runtime.building import build

    report = report_of(lower(module, replace(options, all_sizes=True)))
    return Build(build(module), report)


def compile_fixed(source: Source, shapes: Shapes, options: Options) -> FixedModel:
    """For a model that needs no more shapes than these."""
    model = compile_source(source, shapes, options)
    if isinstance(model, OpenInputs):
        raise Error(model.reason)
    return model


@dataclass(frozen=True)
class _Specializer:
    """Compiles the versions of a `SpecializingModel`, in this process or in one that it is pickled for."""

    source: Source
    given: Shapes
    options: Options
    names: tuple[str, ...]
    """The inputs', which a call's shapes leave no more of."""
    plugins: list[str]

    def __call__(self, shapes: Shapes | None, devices: Mapping[str, str]) -> FixedModel:
        load_present_plugins(self.plugins)
        options = self.options
        if shapes is not None:
            dims = {name: bounds for name, bounds in (options.dims or {}).items() if name not in self.names}
            options = replace(options, dims=dims, shares_weights=True)
        return compile_fixed(self.source, shapes or self.given, options.with_inputs_on(devices) if devices else options)

    def __sizeof__(self) -> int:
        return self.source.byte_size()
