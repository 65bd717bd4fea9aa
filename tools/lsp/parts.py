"""A document as the parts between its `// -----` lines. Each is read and verified alone, as a lit test's are."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from lsprotocol import types

from ir.support.collector import collection_paused
from ir.support.diagnostics import Diagnostic, handling
from ir.support.errors import Error
from ir.support.location import FileLocation
from ir.text.read_text import ALLOW_FLAG, TextInput
from ir.text.reading import parse_top_level
from ir.text.recovery.faults import MAX_FAULTS, as_diagnostic, verifier_faults
from ir.text.recovery.parsing import Reading, read_despite_faults
from ir.text.recovery.words import line_end, terminal, words

from ..opt.expectations import find_expectations, mismatches
from ..opt.splitting import SPLIT_MARKER, split
from .positions import Lines

_FILENAME = "<document>"
_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


class Part:
    def __init__(self, source: TextInput, document: Lines, checkpoint: Callable[[], None]) -> None:
        self._source, self._checkpoint = source, checkpoint
        self._start = FileLocation(_FILENAME, source.first_line, 1)
        self._reading: Reading | None = read_despite_faults(source, checkpoint)
        self.names = self._reading.names
        self.lines = Lines(self.names.text, document.codec, source.first_line - 1)

    def verify(self, uri: str) -> list[types.Diagnostic]:
        """All its faults. This lets go of the IR, so it is called once."""
        reading, self._reading = self._reading, None
        assert reading is not None
        if expected := self._expected_error():
            return [self._converted(Diagnostic("remark", f"expected: {expected.message}", expected.location), uri)]
        faults = reading.faults
        faulty_lines = set(map(self._line, faults))
        with collection_paused(), handling(faults.append):
            found = verifier_faults(reading.module, reading.broken_symbols, self._checkpoint)
        faults += [fault for fault in found if self._line(fault) not in faulty_lines]
        faults.sort(key=self._offset)
        if len(faults) > MAX_FAULTS:
            faults[MAX_FAULTS:] = [Diagnostic("remark", "more errors are not shown", faults[MAX_FAULTS].location)]
        return [self._converted(fault, uri) for fault in faults]

    def _expected_error(self) -> Diagnostic | None:
        """The error that `ir-opt` would stop at, if an `expected-error` comment asks for it."""
        text, filename, first_line, allow_unregistered, folders = self._source
        if "expected-error" not in text:
            return None
        try:
            expectations = find_expectations(text, filename, first_line)
        except Error:
            return None
        try:
            parse_top_level(
                text, filename=filename, first_line=first_line, folders=folders, allow_unregistered=allow_unregistered
            )
        except Exception as failure:
            fault = as_diagnostic(failure, self._start)
            unmet = list(mismatches(expectations, [Diagnostic("error", fault.message, fault.location)], filename, True))
            return fault if len(unmet) < len(expectations) else None
        return None

    def _line(self, fault: Diagnostic) -> int:
        return (fault.location.position or self._start).line

    def _offset(self, fault: Diagnostic) -> int:
        return self.lines.offset_of(fault.location.position or self._start)

    def _range(self, fault: Diagnostic) -> types.Range:
        """Of the word at its place. It is empty where something is missing."""
        text, start = self.lines.text, self._offset(fault)
        if type := re.compile(terminal("FLAT_TYPE")).match(text, start):
            return self.lines.range(start, type.end())
        word = next(words(text, start, line_end(text, start)), None)
        return self.lines.range(start, word.end if word and word.start == start else start)

    def _converted(self, fault: Diagnostic, uri: str) -> types.Diagnostic:
        notes = [
            types.DiagnosticRelatedInformation(
                types.Location(uri, self._range(note if note.location.position else fault)), note.message
            )
            for note in fault.notes
        ]
        severity = _SEVERITIES.get(fault.severity, types.DiagnosticSeverity.Information)
        return types.Diagnostic(self._range(fault), fault.message, severity, source="graft", related_information=notes)


def read_parts(
    document: Lines, folders: Sequence[Path], allow_unregistered: bool, checkpoint: Callable[[], None]
) -> list[Part]:
    allow_unregistered |= re.search(f"// *RUN:.*{ALLOW_FLAG[1:]}", document.text) is not None
    with collection_paused():
        return [
            Part(TextInput(text, _FILENAME, first_line, allow_unregistered, folders), document, checkpoint)
            for text, first_line in split(document.text, SPLIT_MARKER)
        ]
