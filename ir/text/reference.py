"""An op's documentation in Markdown, from its definition. The op reference and `ir-lsp` both show it."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any

from ir.core.descriptors import REQUIRED, AttributeField, ValueField
from ir.core.operation import Op

_ARITY = {"one": "", "optional": " (optional)", "many": " (any number)"}


def row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def table(*headings: str) -> list[str]:
    return [row(*headings), "|" + "---|" * len(headings)]


def doc(kind: type) -> str:
    return inspect.getdoc(kind) or ""


def _value_row(role: str, field: ValueField[Any]) -> str:
    source = getattr(field, "view_of", None)
    sharing = f"; may share the memory of `{source.name}`" if source else ""
    return row(f"`{field.name}`", role + _ARITY[field.arity], field.constraint.description + sharing)


def _attribute_row(field: AttributeField[Any]) -> str:
    note = "" if field.default is REQUIRED else " (optional)"
    has_default = field.default is not REQUIRED and field.default not in (None, "", (), {})
    default = f"; default `{field.codec.encode(field.default).brief()}`" if has_default and field.default else ""
    return row(f"`{field.key}`", "attribute" + note, field.codec.description + default)


@cache
def _member_docs(kind: type) -> dict[str, str]:
    """The string under each assignment in a class. Python drops those, so they are read from the source."""
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(kind))).body[0]
    except Exception:  # A plug-in's file may be gone or half edited, and `inspect` then fails in many ways.
        return {}
    found = {}
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.Assign(targets=[ast.Name(id=name)]), ast.Expr(value=ast.Constant(value=str(text))):
                found[name] = " ".join(text.split())
    return found


def _attribute_notes(kind: type[Op]) -> Iterator[str]:
    for name, field in kind.attribute_fields.items():
        owner = next(base for base in kind.__mro__ if name in vars(base))
        if note := _member_docs(owner).get(name):
            yield f"- `{field.key}`: {note}"


def describe_op(kind: type[Op]) -> Iterator[str]:
    """The lines of its meaning, its fields and its traits."""
    yield from (doc(kind), "")
    rows = [_value_row("operand", field) for field in kind.operand_fields]
    rows += map(_attribute_row, kind.attribute_fields.values())
    rows += [row(f"`{field.name}`", "region", "may be empty" * field.may_be_empty) for field in kind.region_fields]
    rows += [_value_row("result", field) for field in kind.result_fields]
    if rows:
        yield from (*table("Name", "Role", "Must be"), *rows, "")
    if notes := list(_attribute_notes(kind)):
        yield from (*notes, "")
    if kind.traits:
        yield from ("Traits: " + ", ".join(sorted(t.name.lower().replace("_", " ") for t in kind.traits)) + ".", "")
