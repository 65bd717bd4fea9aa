"""Runs passes on a module."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ir.core.facts import Trait
from ir.core.module import ModuleOp
from ir.core.operation import Op
from ir.core.verifier import verify
from ir.rewrite import staging
from ir.rewrite.passes import Pass
from ir.rewrite.pipeline import ANY_ANCHOR, Nested, Step, parse_pipeline, runs_nested
from ir.support.collector import collection_paused
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import within_memory
from ir.support.plugins import blaming_plugins


class Observer:
    """Is told of each pass that runs. `op` is the module, or a function under a nested pipeline."""

    def before(self, step: Pass, op: Op) -> None:
        pass

    def after(self, step: Pass, op: Op) -> None:
        pass

    def failed(self, step: Pass, op: Op) -> None:
        """The pass raised an exception, or left `op` invalid."""


def run(
    module: ModuleOp,
    pipeline: str | Iterable[Step],
    *,
    strict: bool = True,
    verify_each: bool = False,
    observers: Sequence[Observer] = (),
) -> None:
    """Run `pipeline` on `module`, in place.

    A pass that needs an earlier one of the default pipeline is an error if `strict`; otherwise that pass
    runs first, with a remark.
    """
    steps = parse_pipeline(pipeline) if isinstance(pipeline, str) else pipeline
    with collection_paused(), within_memory("a pass"), blaming_plugins():
        _Run(strict, verify_each, observers).steps(steps, module)


class _Run(NamedTuple):
    strict: bool
    verify_each: bool
    observers: Sequence[Observer]

    def steps(self, steps: Iterable[Step], op: Op) -> None:
        for step in steps:
            if isinstance(step, Nested):
                for child in _anchored(step.anchor, op):
                    self.steps(step.steps, child)
                continue
            if isinstance(op, ModuleOp):
                for earlier in staging.prerequisites(op, step.name, self.strict):
                    self.one(earlier, op)
            self.one(step, op)

    def one(self, step: Pass, op: Op) -> None:
        if not isinstance(op, ModuleOp) and not runs_nested(type(step)):
            raise DiagnosticError(f"pass '{step.name}' runs on a whole module, not on '{op.name}'", op.location)
        for observer in self.observers:
            observer.before(step, op)
        try:
            if isinstance(op, ModuleOp):
                staging.run_pass(op, step)
            else:
                step.run_nested(op)
            if self.verify_each:
                _verify_after(step, op)
        except Exception:
            for observer in reversed(self.observers):
                observer.failed(step, op)
            raise
        for observer in reversed(self.observers):
            observer.after(step, op)


def _anchored(anchor: str, parent: Op) -> list[Op]:
    children = (op for region in parent.regions for block in region.blocks for op in block)
    return [op for op in children if Trait.ISOLATED in op.traits and anchor in (op.name, ANY_ANCHOR)]


def _verify_after(step: Pass, op: Op) -> None:
    try:
        verify(op)
    except DiagnosticError as failure:
        raise failure.with_note(f"pass '{step.name}' left the IR invalid", op.location) from None
