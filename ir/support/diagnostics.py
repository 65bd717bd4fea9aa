"""Errors, warnings and remarks that point at a place."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal

from ir.support.errors import Error
from ir.support.location import UNKNOWN, Location

Severity = Literal["error", "warning", "remark", "note"]


@dataclass
class Diagnostic:
    severity: Severity
    message: str
    location: Location = UNKNOWN
    notes: list[Diagnostic] = field(default_factory=list)
    op: object = None
    """The op at fault, for tools that show it."""

    def __str__(self) -> str:
        place = self.location.describe()
        lines = [f"{place}: {self.message}" if place else self.message]
        lines += [f"note: {note}" for note in self.notes]
        return "\n".join(lines)

    def __getstate__(self) -> dict[str, object]:
        """The op would take its whole module along."""
        return vars(self) | {"op": None}


class DiagnosticError(Error):
    """An error at a known place."""

    def __init__(self, message: str, location: Location = UNKNOWN, op: object = None) -> None:
        super().__init__(message, location)
        self.diagnostic = Diagnostic("error", message, location, op=op)

    def with_note(self, message: str, location: Location = UNKNOWN) -> DiagnosticError:
        self.diagnostic.notes.append(Diagnostic("note", message, location))
        return self

    def __str__(self) -> str:
        return str(self.diagnostic)


def _default_handler(diagnostic: Diagnostic) -> None:
    if diagnostic.severity == "warning":
        warnings.warn(str(diagnostic), stacklevel=4)


_handler: ContextVar[Callable[[Diagnostic], None]] = ContextVar("handler", default=_default_handler)


@contextmanager
def handling(handler: Callable[[Diagnostic], None]) -> Iterator[None]:
    """Send warnings and remarks to `handler`. By default warnings are Python's and remarks are dropped."""
    token = _handler.set(handler)
    try:
        yield
    finally:
        _handler.reset(token)


def warn(message: str, location: Location = UNKNOWN) -> None:
    _handler.get()(Diagnostic("warning", message, location))


def remark(message: str, location: Location = UNKNOWN) -> None:
    _handler.get()(Diagnostic("remark", message, location))
