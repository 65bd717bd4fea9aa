"""What the structured ops share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ir.core.builder import Builder
from ir.core.dialect import Dialect
from ir.core.operation import Block, Op, Region, Value
from ir.core.types import Type, join_types

dialect = Dialect("scf", "Loops and conditionals.", upstream=True)


def types_of(values: Iterable[Value]) -> list[Type]:
    return [value.type for value in values]


def require_types(op: Op, what: str, values: Sequence[Value], wanted: Sequence[Value]) -> None:
    if types_of(values) != types_of(wanted):
        raise op.error(f"expects {what} ({join_types(types_of(wanted))}), but got ({join_types(types_of(values))})")


def terminator_of(op: Op, name: str, region: Region, kind: type[Op]) -> Op:
    last = region.block.terminator
    if not isinstance(last, kind):
        raise op.error(f"expects its '{name}' region to end with '{kind.name}'")
    return last


def flows(targets: Sequence[Value], *sources: Sequence[Value]) -> list[tuple[Value, Value]]:
    return [pair for source in sources for pair in zip(targets, source, strict=True)]


def inline(
    build: Builder, block: Block, arguments: Sequence[Value] = (), copies: dict[Value, Value] | None = None
) -> list[Value]:
    """Insert a copy of the block's ops, and give what its terminator would. `copies` gains the new values."""
    copies = {} if copies is None else copies
    copies.update(zip(block.arguments, arguments, strict=True))
    *body, last = block
    for op in body:
        build.insert(op.clone(copies))
    return [copies.get(value, value) for value in last.operands]
