"""Between offsets in a text and the protocol's positions, whose columns count UTF-16 units unless agreed otherwise.

pygls's own documents end a line wherever Python does, as at a form feed, and so fall out of step with the editor's.
"""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from functools import cached_property
from itertools import accumulate

from lsprotocol import types
from pygls.workspace import PositionCodec

from ir.support import sources
from ir.support.location import FileLocation
from ir.text.recovery.words import line_starts


def normalise(text: str) -> str:
    """Every character keeps its line and its column."""
    return sources.normalise(re.sub("^\ufeff", " ", text))


class Lines:
    """A normalised text, which may be a part of a document."""

    def __init__(self, text: str, codec: PositionCodec, first: int = 0) -> None:
        self.text, self.codec, self.first = text, codec, first

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _starts(self) -> list[int]:
        return line_starts(self.text)

    def offset(self, position: types.Position) -> int:
        """A position past the end of its line, or of the text, means that end."""
        number = position.line - self.first
        if number >= len(self.lines):
            return len(self.text)
        line, column = self.lines[number], position.character
        if not line.isascii():
            column = bisect_left(list(accumulate(map(self.codec.client_num_units, line), initial=0)), column)
        return self._starts[number] + min(column, len(line))

    def offset_of(self, place: FileLocation) -> int:
        number = min(max(place.line - 1 - self.first, 0), len(self.lines) - 1)
        return self._starts[number] + min(place.column - 1, len(self.lines[number]))

    def position(self, offset: int) -> types.Position:
        number = bisect_right(self._starts, offset) - 1
        before = self.text[self._starts[number] : offset]
        column = len(before) if before.isascii() else self.codec.client_num_units(before)
        return types.Position(self.first + number, column)

    def range(self, start: int, end: int) -> types.Range:
        return types.Range(self.position(start), self.position(end))

    def edited(self, change: types.TextDocumentContentChangeEvent) -> Lines:
        if not isinstance(change, types.TextDocumentContentChangePartial):
            return Lines(normalise(change.text), self.codec)
        start, end = self.offset(change.range.start), self.offset(change.range.end)
        return Lines(self.text[:start] + normalise(change.text) + self.text[end:], self.codec)

    def same_position_in(self, other: Lines, position: types.Position) -> types.Position | None:
        """In another version of the document. None unless its line comes before or after all that has changed."""
        if self.lines[: position.line + 1] == other.lines[: position.line + 1]:
            return position
        from_end = len(self.lines) - position.line
        if 0 < from_end <= len(other.lines) and self.lines[-from_end:] == other.lines[-from_end:]:
            return types.Position(len(other.lines) - from_end, position.character)
        return None
