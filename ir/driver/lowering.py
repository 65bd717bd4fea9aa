"""The default pipeline, from wherever a module stands."""

from __future__ import annotations

from pathlib import Path

from ir.analysis.plan import TRADE
from ir.core import metadata
from ir.core.module import ModuleOp
from ir.core.operation import Op
from ir.dialects import dev, func
from ir.driver.carry import Carry
from ir.driver.dims import Dims, checked_dims
from ir.driver.module import ModelLike, open_source
from ir.driver.options import Options
from ir.driver.shapes import open_inputs, signature_for
from ir.driver.source import Shapes, checked_shapes
from ir.driver.threads import set_threads
from ir.passes.fit_memory import FitMemory
from ir.passes.lift_cf_to_scf import LiftCfToScf
from ir.passes.plan_memory import PlanMemory
from ir.passes.symbol_dce import SymbolDCE
from ir.passes.unpacked_api import UnpackedApi
from ir.rewrite import manager
from ir.rewrite.passes import DEFAULT_PIPELINE, FIRST_STEPS, PASSES, Pass
from ir.rewrite.staging import has_passed, stages_done
from ir.support.errors import Error
from ir.support.files import PathLike, make_folder, write_atomically
from ir.support.progress import doing
from ir.target.host import host_of
from ir.target.parsing import parse_target
from ir.target.target import set_target


def module_of(
    model: ModelLike,
    shapes: Shapes | None = None,
    entry: str | None = None,
    dims: Dims | None = None,
    carry: Carry | None = None,
    target: str | None = None,
) -> ModuleOp:
    """A module of the caller's own, with `shapes` fixed. Without `dims`, a model file needs all its shapes."""
    source = open_source(model).carrying(carry).for_target(Options(target))
    return source.module(checked_shapes(shapes), entry, None if dims is None else checked_dims(dims))


def lower(module: ModuleOp, options: Options, until: str = DEFAULT_PIPELINE[-1]) -> ModuleOp:
    """Run the passes that `module` has yet to see, up to and including `until`, in place."""
    _choose_entry(module, options.entry)
    if names := open_inputs(module):
        raise Error(f"the model's inputs have open dimensions; fix them with --shape {names[0]}=... or shapes=")
    LiftCfToScf().run(module)
    choose_target(module, options)
    _choose_threads(module, options)
    if options.shares_weights:
        metadata.write(module, metadata.SHARES_WEIGHTS, True)
    if options.pool_list and has_passed(module, PlanMemory.name):
        raise Error("pools cannot be chosen now: the module's memory is planned already")
    stages = DEFAULT_PIPELINE[stages_done(module) : DEFAULT_PIPELINE.index(until) + 1]
    pools = options.pool_list
    chosen = {step.name: step for step in (FitMemory(pools), PlanMemory(pools), UnpackedApi(options.all_sizes))}
    steps = [
        chosen.get(name) or PASSES.get(name)()
        for stage in stages
        for name in (*(first for first, whole in FIRST_STEPS.items() if whole == stage), stage)
    ]
    observers = [_Progress(), *([_StageWriter(options.save_stages)] if options.save_stages is not None else [])]
    manager.run(module, steps, observers=observers)
    return module


def choose_target(module: ModuleOp, options: Options) -> None:
    if options.target is not None:
        set_target(module, parse_target(options.target))


def _choose_entry(module: ModuleOp, entry: str | None) -> None:
    """What the entry does not reach is dropped, so that it need not be fit to compile."""
    signature = signature_for(module, entry)
    if has_passed(module, "bufferize"):
        return
    signature.record(module)
    others = [function for function in func.host_functions(module) if function.sym_name != signature.function]
    for function in others:
        function.sym_visibility = "private"
    if others:
        SymbolDCE().run(module)


def _choose_threads(module: ModuleOp, options: Options) -> None:
    if options.threads is not None:
        set_threads(module, options.threads)
    elif metadata.THREADS not in module.attributes and not has_passed(module, "fuse"):
        set_threads(module, 1 if host_of(module).machine.is_microcontroller else options.default_threads)


def _number(step: Pass) -> int:
    return DEFAULT_PIPELINE.index(FIRST_STEPS.get(step.name, step.name)) + 1


class _Progress(manager.Observer):
    def before(self, step: Pass, op: Op) -> None:
        doing(f"compiling: {step.name} ({_number(step)} of {len(DEFAULT_PIPELINE)})")


class _StageWriter(manager.Observer):
    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        make_folder(folder)

    def after(self, step: Pass, op: Op) -> None:
        from ir import text
        from ir.codegen.artifacts import listings

        if step.name == "build-kernels" and not any(dev.KERNELS in each.attributes for each in op.regions[0].block):
            return
        if step.name == FitMemory.name and TRADE not in op.attributes:
            return
        path = self.folder / f"{_number(step):02}-{step.name}.mlir"
        text.save(op, path, share_weights=True)
        if step.name == "compile-regions" and isinstance(op, ModuleOp):
            for name, content in listings(op).items():
                write_atomically(self.folder / name, content)
