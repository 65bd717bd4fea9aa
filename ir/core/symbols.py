"""Finding and naming symbols."""

from __future__ import annotations

from collections.abc import Iterator
from weakref import WeakKeyDictionary, ref

from ir.core.attributes import ArrayAttr, Attribute, DictAttr, StringAttr, SymbolRefAttr
from ir.core.facts import Trait
from ir.core.operation import Op, OpT, UnregisteredOp

# Only a cache, and checked on every hit: without it, resolving each call in a module is quadratic.
_last_seen: WeakKeyDictionary[Op, dict[str, ref[Op]]] = WeakKeyDictionary()


def symbol_name(op: Op) -> str | None:
    name = op.attributes.get("sym_name")
    return name.value if isinstance(name, StringAttr) else None


def symbols_of(table: Op) -> dict[str, Op]:
    ops = (op for block in table.regions[0].blocks for op in block)
    return {name: op for op in ops if (name := symbol_name(op)) is not None}


def lookup(user: Op, name: str) -> Op | None:
    """The symbol `name` in the nearest symbol table at or around `user`."""
    inner: Op | None = user
    while inner is not None and Trait.SYMBOL_TABLE not in inner.traits:
        outer = inner.parent_op
        # An unregistered op that holds a symbol, as `spirv.module` does, may be a table.
        if isinstance(outer, UnregisteredOp) and _is_named(inner) and (found := _find(outer, name)):
            return found
        inner = outer
    return None if inner is None else _find(inner, name)


def _is_named(op: Op) -> bool:
    properties = getattr(op, "properties", None)
    return "sym_name" in op.attributes or (isinstance(properties, DictAttr) and properties.get("sym_name") is not None)


def _find(table: Op, name: str) -> Op | None:
    remembered = _last_seen.get(table, {}).get(name)
    found = remembered() if remembered else None
    if found is not None and found.parent_op is table and symbol_name(found) == name:
        return found
    symbols = symbols_of(table)
    _last_seen[table] = {key: ref(op) for key, op in symbols.items()}
    return symbols.get(name)


def referenced_symbols(op: Op) -> Iterator[str]:
    """The root names of the symbol references among the op's own attributes."""
    pending: list[Attribute] = list(op.attributes.values())
    if (properties := getattr(op, "properties", None)) is not None:
        pending.append(properties)
    while pending:
        match pending.pop():
            case SymbolRefAttr(name=name):
                yield name
            case ArrayAttr(items=items):
                pending += items
            case DictAttr(entries=entries):
                pending += [value for _, value in entries]


class SymbolTable:
    """Adds symbols to a module under names that are free."""

    def __init__(self, table: Op) -> None:
        self._block = table.regions[0].block
        self._taken = set(symbols_of(table))
        self._suffixes: dict[str, int] = {}

    def fresh_name(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._suffixes[stem] = self._suffixes.get(stem, 0) + 1
            name = f"{stem}_{self._suffixes[stem]}"
        self._taken.add(name)
        return name

    def add(self, op: OpT, stem: str, before: Op | None = None) -> OpT:
        op.attributes["sym_name"] = StringAttr(self.fresh_name(stem))
        return self._block.insert(op, before)
