"""The pieces that the printers of custom forms share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ir.core import attributes as builtin
from ir.core.descriptors import AttributeField
from ir.core.operation import Op, Value
from ir.text import flags
from ir.text.printer import Printer

DYNAMIC_INDEX = -(1 << 63)
"""In a static list of positions, stands for the next operand."""


def field_by_key(kind: type[Op], key: str) -> AttributeField[Any] | None:
    return next((field for field in kind.attribute_fields.values() if field.key == key), None)


def plain(op: Op, key: str, default: Any = None) -> Any:
    return builtin.from_attribute(op.attributes[key]) if key in op.attributes else default


def symbol(op: Op) -> str:
    return str(builtin.SymbolRefAttr(plain(op, "sym_name")))


def groups(op: Op) -> list[tuple[Value, ...]]:
    return [field.values(op) for field in op.operand_fields]


def spaced(text: str) -> str:
    return f" {text}" if text else ""


def typed_values(p: Printer, values: Sequence[Value]) -> str:
    return f" {p.values(values)} : {p.types(values)}" if values else ""


def decoded(op: Op, key: str) -> Any:
    field = field_by_key(type(op), key)
    return field.read(op) if field and key in op.attributes else None


def flags_and_attributes(p: Printer, op: Op, *left_out: str) -> str:
    """The flags, and then the other attributes."""
    if not op.attributes:
        return ""
    words = {flags.EXACT: "exact" if decoded(op, flags.EXACT) else None, flags.ROUNDING: decoded(op, flags.ROUNDING)}
    for key in flags.FLAG_SETS:
        if (members := decoded(op, key)) is not None:
            words[key] = flags.format_flags(key, members)
    shown = {key: word for key, word in words.items() if word}
    return spaced(" ".join(shown.values())) + p.dictionary(op, *shown, *left_out)


def access(p: Printer, base: Value, indices: Sequence[Value]) -> str:
    return f"{p.value(base)}[{p.values(indices)}]"


def conversion(p: Printer, op: Op, keyword: str, *left_out: str) -> str:
    """The attributes, and then the first operand's type, `keyword` and the first result's type."""
    return f"{p.dictionary(op, *left_out)} : {p.type(op.operands[0].type)} {keyword} {p.type(op.results[0].type)}"


def mixed(p: Printer, op: Op, key: str, dynamic: Iterator[Value], brackets: str = "[]") -> str:
    static = plain(op, key).values
    entries = [p.value(next(dynamic)) if at == DYNAMIC_INDEX else str(at) for at in static]
    return ", ".join(entries).join(brackets)
