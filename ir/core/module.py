"""The top-level op."""

from __future__ import annotations

from ir.core.dialect import Dialect
from ir.core.facts import Trait
from ir.core.fields import optional_attribute, region
from ir.core.operation import Block, Op, Region

dialect = Dialect("builtin", "The module.", upstream=True)


@dialect.op("module", syntax="module", traits=[Trait.ISOLATED, Trait.SYMBOL_TABLE, Trait.NO_TERMINATOR])
class ModuleOp(Op):
    """Holds functions, globals, pools and devices. Its `graft.*` attributes describe the model."""

    sym_name = optional_attribute(str)
    sym_visibility = optional_attribute(str)
    body = region()

    @staticmethod
    def empty() -> ModuleOp:
        return ModuleOp(regions=[Region([Block()])])

    @property
    def block(self) -> Block:
        return self.body.block

    def verify(self) -> None:
        if self.block.arguments:
            raise self.error("region should have no arguments")


def enclosing_module(op: Op) -> ModuleOp:
    return next(parent for parent in (op, *op.ancestors()) if isinstance(parent, ModuleOp))
