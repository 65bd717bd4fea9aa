"""Failing, and cleaning up after a failure."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core.builder import Builder
from ir.core.constraints import BOOL
from ir.core.facts import Trait
from ir.core.fields import attribute, operand, optional_attribute, region
from ir.core.operation import Block, Executor, Op, Region
from ir.dialects.rt.base import dialect
from ir.support.diagnostics import DiagnosticError


@dialect.op("check")
class Check(Op):
    """Unless `condition` holds, stop the run with `message`, naming this op's node.

    `unpacked-api` gives it a `status`, which the enclosing function then returns.
    """

    condition = operand(BOOL)
    message = attribute(str)
    status = optional_attribute(int)

    def evaluate(self, condition: bool) -> None:
        if not condition:
            raise DiagnosticError(self.message, self.location, self)


@dialect.op("protect", traits=[Trait.RECURSIVE, Trait.NO_TERMINATOR])
class Protect(Op):
    """Run `body`, and then `cleanup` even if the body fails; with `on_failure`, only if it does.

    A failure in `cleanup` skips none of its other ops. The first failure is the one that is passed on.
    """

    on_failure = attribute(bool, default=False)
    body = region(single_block=False)
    cleanup = region(single_block=False)

    def verify(self) -> None:
        if any(part.block.arguments for part in self.regions):
            raise self.error("regions take no arguments")

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        try:
            executor.run_region(self.body, ())
        except DiagnosticError:
            executor.run_region(self.cleanup, ())
            raise
        if not self.on_failure:
            executor.run_region(self.cleanup, ())
        return ()


def protect(build: Builder, on_failure: bool = False) -> tuple[Builder, Builder]:
    """Build an `rt.protect`, and give builders for its body and its cleanup."""
    body, cleanup = Block(), Block()
    build.op(Protect, regions=[Region([body]), Region([cleanup])], on_failure=on_failure)
    return Builder(body, None, build.location), Builder(cleanup, None, build.location)
