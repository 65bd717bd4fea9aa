"""`--verify-diagnostics`: compares what was reported with the `expected-` comments."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ir.support.diagnostics import Diagnostic, DiagnosticError
from ir.support.errors import did_you_mean
from ir.support.location import FileLocation

_SEVERITIES = ("error", "warning", "remark", "note")
_ANY_SEVERITY = "|".join(_SEVERITIES)
# What is meant as a directive, though it may be malformed: it has a designator or a text, or starts a comment.
_MENTION = re.compile(rf"\b(expected-\w+)(?:-re)?\s*(?:@|\{{)|//\s*(expected-(?:{_ANY_SEVERITY}))\b")
_DIRECTIVE = re.compile(r"expected-(\w+)(-re)?\s*(?:@([+-][0-9]{1,9}|above|below|unknown))?\s*\{\{(.*)\}\}\s*")
_SHAPE = "expected-SEVERITY[-re] [@+N | @-N | @above | @below | @unknown] {{text}}"


class Expectation(NamedTuple):
    severity: str
    line: int | None
    """None for a diagnostic with no position."""
    text: str
    pattern: re.Pattern[str]
    place: FileLocation


def _pattern(text: str, has_expressions: bool, place: FileLocation) -> re.Pattern[str]:
    # A `}` just before the closing pair belongs to the expression: `{{[0-9]{2}}}`.
    parts = re.split(r"\{\{(.*?)\}\}(?!\})", text) if has_expressions else [text]
    if has_expressions and any("{{" in part for part in parts[::2]):
        raise DiagnosticError("found start of regex with no end '}}'", place)
    try:
        return re.compile("".join(f"(?:{part})" if at % 2 else re.escape(part) for at, part in enumerate(parts)))
    except re.error as fault:
        raise DiagnosticError(f"invalid regex: {fault}", place) from None


def find_expectations(text: str, filename: str, first_line: int) -> list[Expectation]:
    lines = dict(enumerate(text.split("\n"), first_line))
    mentions = {
        number: mention
        for number, line in lines.items()
        if "expected-" in line and "//" in line and (mention := _MENTION.search(line, line.index("//")))
    }
    expectations = []
    for number, mention in mentions.items():
        column = mention.start(mention.lastindex or 0)
        place = FileLocation(filename, number, column + 1)
        directive = _DIRECTIVE.fullmatch(lines[number], column)
        if directive is None:
            raise DiagnosticError(f"malformed expectation; write '{_SHAPE}', at the end of its line", place)
        severity, is_regex, designator, wanted = directive.groups()
        if severity not in _SEVERITIES:
            raise DiagnosticError(f"unknown severity '{severity}'{did_you_mean(severity, _SEVERITIES)}", place)
        target = number
        if designator in ("above", "below"):
            while target in mentions:
                target += 1 if designator == "below" else -1
        elif designator not in (None, "unknown"):
            target += int(designator)
        line = None if designator == "unknown" else target
        expectations.append(Expectation(severity, line, wanted, _pattern(wanted, bool(is_regex), place), place))
    return expectations


def mismatches(
    expectations: list[Expectation], diagnostics: Iterable[Diagnostic], filename: str, only_expected: bool
) -> Iterator[Diagnostic]:
    """An error for each diagnostic that no comment expects, and for each comment that nothing met."""
    met: set[Expectation] = set()
    for found in (part for diagnostic in diagnostics for part in (diagnostic, *diagnostic.notes)):
        place = found.location.position
        near = [
            expectation
            for expectation in expectations
            if (expectation.line is None if place is None else (filename, expectation.line) == (place.file, place.line))
            and expectation.pattern.search(found.message)
        ]
        exact = [expectation for expectation in near if expectation.severity == found.severity]
        if exact:
            met.add(next((expectation for expectation in exact if expectation not in met), exact[0]))
        elif near and not only_expected:
            message = f"'{found.severity}' diagnostic emitted when expecting a '{near[0].severity}'"
            yield Diagnostic("error", message, near[0].place)
        elif not only_expected:
            yield Diagnostic("error", f"unexpected {found.severity}: {found.message}", found.location)
    for expectation in expectations:
        if expectation not in met:
            message = f'expected {expectation.severity} "{expectation.text}" was not produced'
            yield Diagnostic("error", message, expectation.place)
