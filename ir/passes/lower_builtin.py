"""The `lower-builtin` pass."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ir.core.module import ModuleOp
from ir.core.operation import Op
from ir.dialects import func
from ir.rewrite.passes import Pass, count
from ir.rewrite.rules import built_before
from ir.support.errors import UnsupportedError

_MAX_DEPTH = 50
"""Of hooks that make ops with hooks."""


@dataclass(frozen=True)
class LowerBuiltin(Pass):
    """Apply each op's `lower` method: views, copies and planned buffers become address arithmetic or run-time calls."""

    name = "lower-builtin"

    def run(self, module: ModuleOp) -> None:
        for function in func.host_functions(module):
            _lower([function], 0)

    @classmethod
    def pending(cls, module: ModuleOp) -> str | None:
        ops = (op for function in func.host_functions(module) for op in function.walk())
        return next((f"'{op.name}' is not lowered" for op in ops if op.defines("lower")), None)


def _lower(roots: Iterable[Op], depth: int) -> None:
    for op in [op for root in roots for op in root.walk() if type(op).lower is not Op.lower]:
        if op.parent is None:
            continue
        if depth > _MAX_DEPTH:
            raise op.error("is lowered without end: its late hook keeps making ops that have one")
        try:
            replacement, made = built_before(op, op.lower)
        except UnsupportedError as failure:
            raise op.error(f"cannot be lowered: {failure}") from None
        if replacement is None:
            continue
        op.replace_with(replacement)
        count("ops lowered")
        _lower(made, depth + 1)
