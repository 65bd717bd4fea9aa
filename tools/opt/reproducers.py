"""Reproducers: the input, followed by the pipeline that ran on it."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from ir.core.attribute_base import quote
from ir.core.module import ModuleOp
from ir.core.operation import Op
from ir.rewrite.manager import Observer
from ir.rewrite.passes import Pass
from ir.rewrite.pipeline import Nested, Step, format_pipeline, parse_pipeline
from ir.support.diagnostics import DiagnosticError
from ir.text import PrintOptions, writing
from ir.text.extras import REPRODUCER, extras_of
from ir.text.literals import unquote


def stored_pipeline(top: Op) -> tuple[list[Step], bool]:
    """The pipeline in the input's trailer, and whether to verify after each pass."""
    settings = extras_of(top).resources.get(REPRODUCER, {})
    if not settings.get("pipeline", "").startswith('"'):
        raise DiagnosticError(
            "--run-reproducer needs an input that ends with an mlir_reproducer pipeline", top.location
        )
    return parse_pipeline(unquote(settings["pipeline"])), settings.get("verify_each") != "false"


def forget_pipeline(top: Op) -> None:
    """The pipeline belongs to the input, not to the result."""
    extras_of(top).resources.pop(REPRODUCER, None)


class Recorder(Observer):
    """Notes the passes that flags brought in, since a reproducer's pipeline is strict."""

    def __init__(self, options: argparse.Namespace, module: ModuleOp, steps: Sequence[Step]) -> None:
        self._options = options
        self._input = module.clone()
        self._steps = list(steps)
        self._position = 0
        self._local: tuple[Op, list[Step]] | None = None

    def before(self, step: Pass, op: Op) -> None:
        *inner, top = op, *op.ancestors()
        if not inner:
            planned = [at for at in range(self._position, len(self._steps)) if isinstance(self._steps[at], Pass)]
            if planned and self._steps[planned[0]] is step:
                self._position = planned[0]
            else:
                self._steps.insert(self._position, step)
            self._position += 1
        if self._options.mlir_pass_pipeline_local_reproducer:
            alone: Step = step
            for anchor in inner:
                alone = Nested(anchor.name, [alone])
            self._local = top.clone(), [alone]

    def finish(self, failed: bool) -> str | None:
        """Write the files that were asked for. Gives the crash reproducer's path, if there is one."""
        if path := self._options.mlir_generate_reproducer:
            self._write(path, self._input, self._steps)
        if failed and (path := self._options.mlir_pass_pipeline_crash_reproducer):
            self._write(path, *self._local or (self._input, self._steps))
            return str(path)
        return None

    def _write(self, path: str, module: Op, steps: Sequence[Step]) -> None:
        settings = {
            "pipeline": quote(format_pipeline(steps)),
            "disable_threading": str(self._options.mlir_disable_threading).lower(),
            "verify_each": str(self._options.verify_each).lower(),
        }
        writing.write(writing.render(module, PrintOptions(debuginfo=True), resources={REPRODUCER: settings}), path)
