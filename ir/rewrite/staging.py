"""Keeps the passes of the default pipeline in order, by the stage that the module records."""

from __future__ import annotations

from collections.abc import Iterator

from ir.core import metadata
from ir.core.module import ModuleOp
from ir.rewrite.passes import DEFAULT_PIPELINE, FIRST_STEPS, LIFTING, PASSES, Pass
from ir.support.diagnostics import DiagnosticError, remark

IMPORTED = "import"
"""The stage of a model that an importer has just written."""

_CLEANUP = DEFAULT_PIPELINE[0]
"""Never required, and welcome at any stage."""


def stages_done(module: ModuleOp) -> int:
    """How many passes of the default pipeline lie behind the module."""
    stage = metadata.read(module, metadata.STAGE, str)
    if stage is None or stage == IMPORTED:
        return 0
    if stage not in DEFAULT_PIPELINE:
        raise DiagnosticError(f"module attribute '{metadata.STAGE}' names no stage: '{stage}'", module.location)
    return DEFAULT_PIPELINE.index(stage) + 1


def has_passed(module: ModuleOp, name: str) -> bool:
    return stages_done(module) > DEFAULT_PIPELINE.index(name)


def prerequisites(module: ModuleOp, name: str, strict: bool) -> Iterator[Pass]:
    """The earlier passes that must run before the pass `name`. Run each before asking for the next."""
    place = FIRST_STEPS.get(name, name)
    is_staged = place in DEFAULT_PIPELINE and name != _CLEANUP
    if is_staged or name == "quantize":
        yield from _if_needed(module, LIFTING, PASSES.get(LIFTING).pending(module), name, strict)
    if not is_staged:
        return
    if has_passed(module, place):
        stage = metadata.read(module, metadata.STAGE, str)
        reason = "it has already run" if stage == name else f"it must run before '{stage}', which has run"
        raise DiagnosticError(f"pass '{name}' comes too late: {reason}", module.location)
    for earlier in DEFAULT_PIPELINE[stages_done(module) : DEFAULT_PIPELINE.index(place)]:
        if earlier == _CLEANUP:
            fresh = not strict and metadata.read(module, metadata.STAGE, str) == IMPORTED
            need = "the model is as it was imported" if fresh else None
        else:
            need = PASSES.get(earlier).pending(module)
        yield from _if_needed(module, earlier, need, name, strict)


def _if_needed(module: ModuleOp, earlier: str, need: str | None, name: str, strict: bool) -> Iterator[Pass]:
    if need is None:
        return
    if strict:
        raise DiagnosticError(f"pass '{name}' needs '{earlier}' to run first: {need}", module.location)
    remark(f"running '{earlier}' before '{name}': {need}", module.location)
    yield PASSES.get(earlier)()


def run_pass(module: ModuleOp, step: Pass) -> None:
    """Run one pass, and record the stage that the module has reached."""
    step.run(module)
    if step.name == _CLEANUP and metadata.read(module, metadata.STAGE, str) != IMPORTED:
        return
    if step.name in DEFAULT_PIPELINE:
        metadata.write(module, metadata.STAGE, step.name)
