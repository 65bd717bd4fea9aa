"""The `symbol-dce` pass."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ir.core.attributes import StringAttr
from ir.core.facts import Trait
from ir.core.module import ModuleOp
from ir.core.operation import Op, UnregisteredOp
from ir.core.symbols import referenced_symbols, symbol_name
from ir.rewrite.passes import Pass, count
from ir.target.compiled import backend_of

_PRIVATE = StringAttr("private")


@dataclass(frozen=True)
class SymbolDCE(Pass):
    """Remove the private functions and globals that nothing reaches. The entry and back ends' regions stay."""

    name = "symbol-dce"

    def run(self, module: ModuleOp) -> None:
        for table in module.find_all(ModuleOp)[::-1]:
            unused = unreachable_symbols(table)
            for op in unused:
                op.erase()
            count("num-dce'd", len(unused))


def _references(root: Op) -> Iterator[str]:
    for op in root.walk():
        yield from referenced_symbols(op)
        if isinstance(op, UnregisteredOp):
            # Another dialect's attribute is only text, and may name a symbol too.
            text = " ".join(map(str, [op.properties, *op.attributes.values()]))
            yield from (bare or quoted for bare, quoted in re.findall(r'@(?:([\w$.]+)|"([^"]*)")', text))


def unreachable_symbols(module: ModuleOp) -> list[Op]:
    """The private symbols that no other op and no attribute of the module leads to."""
    candidates: dict[str | None, Op] = {}
    reached = list(referenced_symbols(module))
    for op in module.block:
        is_private = op.attributes.get("sym_visibility") == _PRIVATE
        is_symbol = Trait.SYMBOL in op.traits or isinstance(op, ModuleOp)
        if is_symbol and is_private and symbol_name(op) not in ("main", None) and backend_of(op) is None:
            candidates[symbol_name(op)] = op
        else:
            reached += _references(op)
    while reached:
        if used := candidates.pop(reached.pop(), None):
            reached += _references(used)
    return list(candidates.values())
