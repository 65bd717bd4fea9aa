"""The pieces that the printers of custom forms share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ir.core import attributes as builtin
from ir.core.forms import Form
from ir.core.operation import Op, Value
from ir.text import form_rules
from ir.text.printer import Printer

Format = Callable[[Printer, Op], str | None]
"""Gives the text of a verified op, or None if only the generic form will do."""


class Formats(dict[Form, Format]):
    def add(self, *forms: Form) -> Callable[[Format], Format]:
        def register(function: Format) -> Format:
            self.update(dict.fromkeys(forms, function))
            return function

        return register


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
    field = form_rules.field_by_key(type(op), key)
    return field.read(op) if field and key in op.attributes else None


def flags_and_attributes(p: Printer, op: Op, *left_out: str) -> str:
    """The flags, and then the other attributes."""
    if not op.attributes:
        return ""
    words = {
        form_rules.EXACT: "exact" if decoded(op, form_rules.EXACT) else None,
        form_rules.ROUNDING: decoded(op, form_rules.ROUNDING),
    }
    for key in form_rules.FLAG_SETS:
        if (flags := decoded(op, key)) is not None:
            words[key] = form_rules.format_flags(key, flags)
    shown = {key: word for key, word in words.items() if word}
    return spaced(" ".join(shown.values())) + p.dictionary(op, *shown, *left_out)


def access(p: Printer, base: Value, indices: Sequence[Value]) -> str:
    return f"{p.value(base)}[{p.values(indices)}]"


def mixed(p: Printer, op: Op, key: str, dynamic: Iterator[Value], brackets: str = "[]") -> str:
    static = plain(op, key).values
    entries = [p.value(next(dynamic)) if at == form_rules.DYNAMIC_INDEX else str(at) for at in static]
    return ", ".join(entries).join(brackets)
