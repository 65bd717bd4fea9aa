"""Checks that a module's text says all that the module holds."""

from __future__ import annotations

from itertools import zip_longest

from ir.core.module import ModuleOp
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import Error
from ir.text.printer import PrintOptions
from ir.text.reading import parse
from ir.text.writing import render, to_text

_REFERENCE = PrintOptions(generic=True)


def check_round_trip(module: ModuleOp) -> None:
    """Raise an error unless the custom and the generic form both parse back as the same module."""
    wanted = render(module, _REFERENCE).text
    for form in ("custom", "generic"):
        text = to_text(module, PrintOptions(generic=form == "generic"))
        try:
            found = render(parse(text, filename=f"<{form} form>", allow_unregistered=True), _REFERENCE).text
        except Error as failure:
            raise DiagnosticError(f"the {form} form doesn't parse back: {failure}", module.location) from None
        for before, after in zip_longest(wanted.split("\n"), found.split("\n"), fillvalue=""):
            if before != after:
                error = DiagnosticError(f"the {form} form parses back as another module", module.location)
                error.with_note(f"before: {before.strip()}", module.location)
                raise error.with_note(f"after: {after.strip()}", module.location)
